"""Reading files at serving, so that they give the values that they would have given in training."""

from contextlib import suppress
from typing import Any

from stoker.columns.kinds import Image
from stoker.core.errors import DataError
from stoker.dataset.dataset import Dataset
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.format import Format, Trained
from stoker.readers.images.format import PICTURES
from stoker.readers.registry import format_read_by
from stoker.train.serving.recipe import Recipe

_VERSION_1_PIXELS = PixelOptions(exif=True, background=None, pages="first", version_1=True)


def format_of_recipe(recipe: Recipe) -> Format | None:
    """The format of training's files, if the bundle keeps their reader."""
    return format_read_by(recipe.reader["name"]) if recipe.reader else None


def pixel_options(recipe: Recipe) -> PixelOptions:
    return _VERSION_1_PIXELS if recipe.version == 1 else PixelOptions(**recipe.pixels or {})


def mode_of(recipe: Recipe, name: str) -> pillow.Mode:
    """The mode in which pictures give what this column held in training."""
    if recipe.reader and format_of_recipe(recipe) is PICTURES and recipe.columns[name].in_files:
        return recipe.reader["options"]["mode"]
    kind, mode = recipe.columns[name].kind, recipe.columns[name].mode
    if mode or (isinstance(kind, Image) and kind.shape is None):
        return mode
    mode = {1: "L", 3: "RGB"}.get((kind.shape or (0,))[-1] or 0)
    if not isinstance(kind, Image) or kind.dtype != "uint8" or mode is None:
        raise DataError(f"the model takes {name!r} as {kind}, which picture files do not give. Pass arrays.")
    return mode


def read_files(format: Format, paths: Any, recipe: Recipe, **options: Any) -> Dataset:
    """Files without their labels. If training read this format too, its options apply."""
    if recipe.reader and format_of_recipe(recipe) is format:
        options = recipe.reader["options"]
    # Pixels that records hold as plain arrays need no mode.
    mode: pillow.Mode = "RGB"
    with suppress(DataError):
        mode = mode_of(recipe, recipe.pictures[0]) if recipe.pictures and recipe.version > 2 else mode
    kinds = {name: column.kind for name, column in recipe.columns.items()}
    return format.read_as_trained(paths, Trained(options, kinds, mode, pixel_options(recipe), recipe.version))
