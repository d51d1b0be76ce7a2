"""Pictures that come to `predict` as Pillow images or as their files' bytes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from PIL.Image import Image as Picture

from stoker.core.values import Batch, Indices
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.encoded import Encoded
from stoker.kernels.pending import Pending
from stoker.train.raw_files import mode_of, pixel_options
from stoker.train.recipe import Recipe


def pixels_of_upload(picture: Any, recipe: Recipe, name: str) -> Any:
    """A Pillow picture or a file's content, turned and in training's mode, as the file itself would be."""
    mode, options = mode_of(recipe, name), _options(recipe)
    if isinstance(picture, Picture):
        return pillow.upright(picture, mode, options)
    return pillow.decode(picture, mode, options=options) if isinstance(picture, bytes) else picture


def decodes_fast(pictures: Sequence[Any], recipe: Recipe) -> bool:
    fast = recipe.version > 2 and recipe.reader and recipe.reader["options"].get("fast_decode")
    return bool(fast) and all(isinstance(picture, bytes) for picture in pictures)


class Uploads:
    """Files' contents under `fast_decode`, whose pixels depend on the size that the steps ask for."""

    def __init__(self, contents: Sequence[bytes], recipe: Recipe, name: str) -> None:
        self._contents, self._mode, self._options = list(contents), mode_of(recipe, name), _options(recipe)
        self.schema = {name: recipe.columns[name].kind}

    def __len__(self) -> int:
        return len(self._contents)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        pictures = Encoded([self._contents[row] for row in rows.tolist()], self._mode, True, self._options)
        return {name: Pending.of(pictures, len(rows)) for name in names}


def _options(recipe: Recipe) -> PixelOptions:
    options = pixel_options(recipe)
    # One picture is one sample, so one of several pages is refused and not cut to its first.
    return replace(options, pages=None) if options.pages == "rows" else options
