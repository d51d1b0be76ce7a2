"""From whatever `predict` is given to the raw columns that the recipe starts with."""

import os
import string
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL.Image import Image as Picture

from stoker.columns.kinds import Image, Kind, Plain, Volume
from stoker.core.errors import DataError, some
from stoker.core.values import adopted, is_missing, is_tensor
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.row_names import where
from stoker.dataset.joining.unmatched import files_named
from stoker.readers.arrays import from_arrays
from stoker.readers.detect import format_by_files
from stoker.readers.foreign import from_dataset
from stoker.readers.foreign.huggingface import HuggingFace, gives_its_table, is_huggingface
from stoker.readers.images.format import PICTURES
from stoker.readers.images.table import names_and_files
from stoker.readers.table import TABLES
from stoker.train.serving.raw_datasets import as_trained
from stoker.train.serving.raw_files import format_of_recipe, mode_of, pixel_options, read_files
from stoker.train.serving.raw_pictures import reopened, uploaded
from stoker.train.serving.raw_table import holds_lists, read_raw_table
from stoker.train.serving.recipe import LackingError, Recipe


def read_raw(raw: Any, recipe: Recipe, root: Any) -> Dataset:
    """The recipe's columns with their kinds of training, and any `path` and times, in the order given."""
    return with_kinds(_dataset(raw, recipe, root), recipe)


def with_kinds(data: Dataset, recipe: Recipe) -> Dataset:
    if lacking := [name for name in recipe.columns if name not in data.schema]:
        raise LackingError(
            f"the input lacks {some(map(repr, lacking), 30)}, which the model needs; it has {some(data.schema, 30)}."
            + (f" Pass a table that has them, and names the files by {recipe.on or 'path'!r}." if recipe.reader else "")
        )
    telling = [name for name in ("path", *recipe.times) if name in data.schema]
    data = data.select(*dict.fromkeys([*recipe.columns, *telling]))
    for name, column in recipe.columns.items():
        if isinstance(column.kind, Image | Volume) and not isinstance(data.schema[name], Image | Volume):
            data = data.cast(**{name: type(column.kind)()})
        data = reopened(data, recipe, name)
        if _needs_cast(data, name, column.kind):
            data = data.cast(**{name: column.kind})
    return data


def _needs_cast(data: Dataset, name: str, trained: Kind) -> bool:
    given = data.schema[name]
    if given.dtype and trained.dtype and not trained.classes:
        was, now = (np.dtype(kind.dtype).kind for kind in (trained, given))
        # Steps divide whole pixels by 255 and floats by nothing, so neither can stand for the other.
        pixels = isinstance(trained, Image | Volume) and (was == "f") != (now == "f")
        if pixels or (was == "U") != (now == "U"):
            raise DataError(f"{name!r} was {trained.dtype} in training, and is {given.dtype} here. Pass raw values.")
        if was in "biu" and now == "f" and type(trained) is Plain and trained.shape == given.shape == ():
            # Fractions and gaps stay as they are, for steps such as Impute.
            values = data.tree.stored(name)
            if values is not None and values.dtype.kind == "f" and (values != np.trunc(values)).any():
                return False
    shape = given.shape or ()
    fits = trained.shape is None or (
        given.shape is not None
        and len(shape) == len(trained.shape)
        and all(size in (None, found) for size, found in zip(trained.shape, shape, strict=True))
    )
    same = type(given) is type(trained) and trained.dtype in (None, given.dtype) and given.classes == trained.classes
    # A list of words has no shape or type that a cast could change.
    words = trained.dtype in ("str", "bytes") and not trained.classes
    return not ((fits and same) or words)


def _dataset(raw: Any, recipe: Recipe, root: Any) -> Dataset:
    if isinstance(raw, Dataset):
        return as_trained(raw, recipe)
    if is_huggingface(raw):
        return _from_huggingface(raw, recipe, root) if gives_its_table(raw) else from_dataset(raw)
    if isinstance(raw, Mapping):
        return _from_mapping(raw, recipe, root)
    if hasattr(raw, "columns") or (hasattr(raw, "__arrow_c_stream__") and hasattr(raw, "schema")):
        return _from_table(raw, recipe, root)
    if isinstance(raw, str | os.PathLike):
        return _from_paths(raw, recipe, root)
    raw = [raw] if isinstance(raw, Picture | bytes) else raw
    if not (isinstance(raw, list | tuple) or hasattr(raw, "__array__") or is_tensor(raw)):
        raise TypeError(f"predict takes paths, a table, a data frame or arrays; got {type(raw).__name__}.")
    if not len(raw):
        raise DataError("the input is empty.")
    first = next(iter(raw))
    if isinstance(first, Mapping):
        names = dict.fromkeys(name for record in raw for name in record)
        return _from_mapping({name: [record.get(name) for record in raw] for name in names}, recipe, root)
    takes_text = [column.kind.dtype for column in recipe.columns.values()] == ["str"]
    if isinstance(first, os.PathLike) or (isinstance(first, str) and not takes_text):
        return _from_paths(list(raw), recipe, root)
    if len(recipe.columns) > 1:
        raise DataError(f"the model needs {some(recipe.columns, 30)} by name. Pass a table, or a dict of columns.")
    return _from_mapping(dict.fromkeys(recipe.columns, raw), recipe, root)


def _from_huggingface(raw: Any, recipe: Recipe, root: Any) -> Dataset:
    data = Dataset(HuggingFace(raw, pixel_options(recipe)))
    if recipe.version < 3:
        return data
    kinds = {name: data.schema[name] for name in recipe.columns if name in data.schema}
    if recipe.table and not any(isinstance(kind, Image) or kind.classes for kind in kinds.values()):
        return _from_table(raw.with_format("arrow")[:], recipe, root)
    return as_trained(data, recipe)


def _from_paths(paths: Any, recipe: Recipe, root: Any) -> Dataset:
    listed = paths if isinstance(paths, list) else [paths]
    tables = all(os.fspath(path).lower().endswith(TABLES.suffixes) and not os.path.isdir(path) for path in listed)
    if tables or (recipe.table and not recipe.reader and not recipe.pictures):
        return _from_table(paths, recipe, root)
    # One format of arrays may stand for another.
    if (trained := format_of_recipe(recipe)) and not trained.named_arrays:
        return read_files(trained, paths, recipe)
    format = format_by_files(paths)
    if format is TABLES:
        return _from_table(paths, recipe, root)
    name, *others = recipe.columns
    options = {"mode": mode_of(recipe, name)} if format is PICTURES and not others else {}
    data = read_files(format, paths, recipe, **options)
    return (
        data.rename(**{format.column: name}) if format.column and format.column in data.schema and not others else data
    )


def _from_table(source: Any, recipe: Recipe, root: Any) -> Dataset:
    if not recipe.reader and len(recipe.pictures) == 1:
        return _with_pictures(source, recipe, root, recipe.pictures[0])
    if not recipe.reader or recipe.reader["options"].get("sample") == "row":
        return _table(source, recipe, list(recipe.columns))
    return _beside_files(source, recipe, root)


def _with_pictures(source: Any, recipe: Recipe, root: Any, name: str) -> Dataset:
    """Training's pictures were no files. A table may hold their contents, or name files in their column or `path`."""
    on = "path"
    with suppress(DataError):
        data, on = _table(source, recipe, list(recipe.columns)), name
        if data.schema[name].dtype != "str":
            return data
    reader = {"name": PICTURES.reader_name, "options": {"mode": mode_of(recipe, name)}}
    others = {other: column for other, column in recipe.columns.items() if other != name}
    return _beside_files(source, replace(recipe, columns=others, reader=reader, on=on), root).rename(image=name)


def _beside_files(source: Any, recipe: Recipe, root: Any) -> Dataset:
    format, on = format_of_recipe(recipe), recipe.on or "path"
    assert format
    cells = [name for name, column in recipe.columns.items() if not column.in_files]
    table = _table(source, recipe, [*_fields(on), *cells])
    cells = list(dict.fromkeys([*cells, *(name for name in recipe.times if name in table.schema)]))
    names, files = names_and_files(table.tree.root, on, root, format, False)
    every = np.arange(len(files))
    chosen = files_named(names, files, every, every, "raise", partial(where, table.tree.root))[1]
    data = read_files(format, [files.locate(row) for row in chosen.tolist()], recipe)
    return data.tree.beside(table.select(*cells).tree) if cells else data


def _table(source: Any, recipe: Recipe, names: list[str]) -> Dataset:
    """These columns, and as many of the recipe's times as the table has."""
    # A stream can be read only once.
    known = getattr(getattr(source, "schema", None), "names", None)
    times = [name for name in recipe.times if not isinstance(known, list) or name in known]
    for count in range(len(times), 0, -1):
        with suppress(DataError):
            return read_raw_table(source, recipe, list(dict.fromkeys([*names, *times[:count]])))
    return read_raw_table(source, recipe, list(dict.fromkeys(names)))


def _from_mapping(columns: Mapping[str, Any], recipe: Recipe, root: Any) -> Dataset:
    """A dict of columns, or one record. Single numbers and text are typed as a table's are."""
    if any(isinstance(values, str | bytes) or not np.iterable(values) for values in columns.values()):
        columns = {name: [value] for name, value in columns.items()}
    shaped = [name for name, column in recipe.columns.items() if column.kind.shape != () and name in columns]
    if not all(map(len, columns.values())):
        raise DataError("the input is empty.")
    arrays: dict[str, Any] = {}
    for name in shaped:
        first, in_files = next(iter(columns[name])), recipe.columns[name].in_files
        is_image, shape = isinstance(recipe.columns[name].kind, Image), list(getattr(columns[name], "shape", ()))
        if is_image and len(shape) == 3 and shape[2] <= 4:
            raise DataError(f"an array of shape {tuple(shape)} may be one picture or many. Pass a list of pictures.")
        if is_image and isinstance(first, Picture | bytes):
            arrays[name] = uploaded(columns[name], recipe, name)
        elif in_files and isinstance(first, bytes):
            raise DataError(f"{name!r} holds bytes. Pass the files' paths, or their decoded values.")
        elif (in_files or is_image) and isinstance(first, str | os.PathLike):
            recipe = replace(recipe, on=name)
        elif not _are_cells(columns[name], recipe, name):
            arrays[name] = columns[name]
    arrays |= {name: list(map(adopted, values)) for name, values in arrays.items() if isinstance(values, list | tuple)}
    return _with_cells(arrays, columns, recipe, root)


def _are_cells(values: Any, recipe: Recipe, name: str) -> bool:
    """Whether some of a column's lists are missing or written as text, as those of a table may be."""
    if recipe.version < 3 or not holds_lists(recipe.columns[name].kind) or not isinstance(values, list | tuple):
        return False
    return any(isinstance(value, str) or (not np.iterable(value) and is_missing(value)) for value in values)


def _with_cells(arrays: dict[str, Any], columns: Mapping[str, Any], recipe: Recipe, root: Any) -> Dataset:
    rest = {name: column for name, column in recipe.columns.items() if name not in arrays}
    if not rest:
        return from_arrays(**{name: columns[name] for name in recipe.times if name in columns} | arrays)
    cells = {name: adopted(v) if is_tensor(v) else v for name, v in columns.items() if name not in arrays}
    unread = [name for name, column in rest.items() if column.in_files and (name not in cells or name == recipe.on)]
    reader = recipe.reader if unread else None
    data = _from_table(cells, replace(recipe, columns=rest, reader=reader), root) if cells else None
    return from_arrays(**arrays) if data is None else data.with_columns(**arrays) if arrays else data


def _fields(on: str) -> list[str]:
    return [field for _, field, _, _ in string.Formatter().parse(on) if field] or [on]
