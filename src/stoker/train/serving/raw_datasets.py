"""A dataset at serving has been read by the user's own call, which knew nothing of training's choices."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Image
from stoker.core.errors import DataError, Refusal, some
from stoker.core.protocols import describe
from stoker.dataset.dataset import Dataset
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Tabular
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.foreign.introspection import is_image_folder, stored_item
from stoker.readers.foreign.source import Foreign
from stoker.readers.images.reader import read_unlabelled
from stoker.readers.saved_options import pixels_of, reader_of
from stoker.train.serving.recipe import Column, Recipe

#: The options of pictures that change a sample's values, and leave nothing to tell by.
_OF_PIXELS = ("exif", "background", "bands")


def as_trained(data: Dataset, recipe: Recipe) -> Dataset:
    """The dataset with the values that training's reader gives for its samples, or a `Refusal`."""
    if steps := list(map(describe, data.tree.steps())):
        raise DataError(f"a bundle runs its own steps, so it takes raw data; this has been through {some(steps)}.")
    if recipe.version < 3:
        return data
    cached = data.tree.has_cache()
    for source in data.tree.sources():
        names = [name for name in recipe.columns if name in source.schema]
        # Pictures are `reopened`, unless a cache holds their pixels.
        if not names or (not cached and pixels_of(source) and "volume" not in source.schema):
            continue
        if isinstance(source, Tabular):
            for name in names:
                _check_column(source, name, recipe.columns[name])
        elif differing := _differing(source, recipe):
            raise _read_otherwise(some(f"{name}={value!r}" for name, value in differing.items()))
    return _renumbered(_from_their_files(data, recipe), recipe)


def _read_otherwise(arguments: str) -> Refusal:
    return Refusal(
        f"training's data was read with {arguments}, and this dataset was not, so its values may differ. "
        "Pass what it was read from, or read it with those arguments."
    )


def _differing(source: Any, recipe: Recipe) -> dict[str, Any]:
    """Training's value of each argument that the source has another for."""
    reader = reader_of(source, ())
    same_reader = reader and recipe.reader and reader["name"] == recipe.reader["name"]
    own = json.loads(json.dumps((reader["options"] if reader else {}) | (pixels_of(source) or {})))
    trained = (recipe.reader["options"] if recipe.reader and same_reader else {}) | (recipe.pixels or {})
    for options in (own, trained):
        options.update({"exif": options["exif"] is not False} if "exif" in options else {})
    deciding = (*_OF_PIXELS, *(source.format.value_options if reader else ()))
    compared = [name for name in deciding if name in own and name in trained]
    # Where training's scans were of several orientations, it turned none.
    return {n: trained[n] for n in compared if own[n] != trained[n] and (n, trained[n]) != ("orient", None)}


def _from_their_files(data: Dataset, recipe: Recipe) -> Dataset:
    """torchvision's folders have decoded their pictures in Pillow's way, which need not be training's."""
    names = [name for name in recipe.columns if isinstance(data.schema.get(name), Image)]
    sources = [source for source in data.tree.sources() if type(source) is not Arrays]
    if not (recipe.pixels and len(names) == 1 and sources and all(map(_is_plain_folder, sources))):
        return data
    paths = [data.tree.locate(row) for row in range(len(data))]
    if None in paths:
        return data
    pictures = read_unlabelled(paths, None, False, PixelOptions(pages="first")).select("image")
    return data.tree.beside(pictures.rename(image=names[0]).tree)


def _is_plain_folder(source: Any) -> bool:
    folder: Any = stored_item(source.obj, 0)[0] if isinstance(source, Foreign) else None
    own_loader = getattr(getattr(folder, "loader", None), "__module__", None) == type(folder).__module__
    return is_image_folder(folder) and own_loader and folder.transform is None


def _check_column(source: Tabular, name: str, column: Column) -> None:
    table = source.table
    mark = table.spellings[name].decimal if name in table.spellings else None
    # With no other mark in the table to go by, a point was taken for a decimal one.
    if (column.decimal, mark, table.choices.decimal) == (",", ".", None) and table.choices.separator != ",":
        raise _read_otherwise('decimal=","')
    marks = [mark for mark in column.missing_values or () if mark not in table.options.missing_values]
    if marks and source.schema[name].shape == ():
        cells = {str(cell).removesuffix(".0") for cell in set(source.stored(name).tolist())}
        if cells.intersection(mark.removesuffix(".0") for mark in marks):
            raise _read_otherwise(f"missing_values={column.missing_values}")


def _renumbered(data: Dataset, recipe: Recipe) -> Dataset:
    """Class numbers are turned into their names, where training numbered those otherwise."""
    for name, column in recipe.columns.items():
        own = data.schema[name].classes if name in data.schema else None
        if not own or not column.kind.classes or list(map(str, own)) == list(column.kind.classes[: len(own)]):
            continue
        numbers = data.tree.stored(name)
        if numbers is None or numbers.ndim > 1 or numbers.dtype.kind not in "iu" or (numbers < 0).any():
            raise Refusal(f"{name!r} has the classes {some(own)}, and training had {some(column.kind.classes)}.")
        data = data.with_columns(**{name: np.array(own, str)[numbers].tolist()})
        data = data.cast(**{name: replace(column.kind, dtype=None)})
    return data
