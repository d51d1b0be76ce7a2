"""Pictures that come to `predict` in any form but as files, decoded as training's were."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image as Picture

from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.values import Batch, Indices
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.encoded import Encoded
from stoker.train.serving.raw_files import mode_of, pixel_options
from stoker.train.serving.recipe import Recipe


def uploaded(pictures: Any, recipe: Recipe, name: str) -> list[Any]:
    """Pillow pictures and files' contents as the pixels of their files, unless `reopened` will see to that."""
    if recipe.version > 2 and recipe.pixels and all(isinstance(picture, bytes) for picture in pictures):
        return list(pictures)
    mode, options = mode_of(recipe, name), _options(recipe)

    def pixels(picture: Any) -> Any:
        if isinstance(picture, Picture):
            return np.asarray(picture.convert("RGB")) if mode == "pillow" else pillow.upright(picture, mode, options)
        return pillow.decode(picture, mode, options=options) if isinstance(picture, bytes) else picture

    return list(map(pixels, pictures))


def reopened(data: Dataset, recipe: Recipe, name: str) -> Dataset:
    """A column of pictures that are yet to be decoded gets training's options, whatever it was read with."""
    kind = recipe.columns[name].kind
    if recipe.version < 3 or not isinstance(kind, Image) or not (recipe.pixels or kind.shape) or not len(data):
        return data
    first = data.tree.read([0], name)[name]
    if not (isinstance(first, Pending) and isinstance(first.parts[0].pictures, Encoded)):
        return data
    try:
        return Dataset(_Reopened(data.tree.root, recipe, name))
    except DataError:
        return data  # Training's arrays were in no mode of a file's, so only their kind can be checked.


class _Reopened(Node):
    def __init__(self, parent: Node, recipe: Recipe, name: str) -> None:
        schema = Schema({**parent.schema, name: recipe.columns[name].kind}, parent.schema)
        super().__init__(parent.length, schema, parent)
        self._name, self._mode = name, mode_of(recipe, name)
        self._options = _options(recipe) if recipe.pixels else None
        self._fast = bool(recipe.reader and recipe.reader["options"].get("fast_decode"))

    def reader(self, wanted: Wanted) -> Read:
        read_parent = self.parents[0].reader(wanted)

        def read(rows: Indices, draw: Draw) -> Batch:
            batch = read_parent(rows, draw)
            if isinstance(values := batch.get(self._name), Pending):
                parts = tuple(replace(part, pictures=self._as_trained(part.pictures)) for part in values.parts)
                return {**batch, self._name: replace(values, parts=parts)}
            return batch

        return read

    def arguments(self) -> object:
        return self._name, self._mode, self._fast, self._options

    def _as_trained(self, pictures: Any) -> Any:
        if not isinstance(pictures, Encoded):
            return pictures
        options = self._options or pictures.options
        # Which pages are samples is the dataset's own matter.
        options = replace(options, pages=pictures.options.pages or options.pages)
        return replace(pictures, mode=self._mode, fast_decode=self._fast, options=options)


def _options(recipe: Recipe) -> PixelOptions:
    options = pixel_options(recipe)
    # One picture is one sample, so one of several pages is refused and not cut to its first.
    return replace(options, pages=None) if options.pages == "rows" else options
