"""Telling where rows or lists describe the objects in a picture, of which it may have any number."""

import re

import numpy as np

from stoker.columns.kinds import Image, Sequence, Volume, follows
from stoker.columns.objects.uncast import side_columns
from stoker.core.values import Array
from stoker.dataset.dataset import Dataset

_SHAPE = re.compile(r"(.*[-_ /.])?(b?box(es)?|segmentation|polygons?|rle|encodedpixels)([-_ /.].*)?")


def box_columns(data: Dataset) -> list[str]:
    """Those that say where an object lies, such as xmin and ymin, or bbox."""
    return side_columns(data.schema) or [name for name in data.schema if _SHAPE.fullmatch(name.lower())]


def stored_boxes(table: Dataset) -> dict[str, Array]:
    return {name: values for name in box_columns(table) if (values := table.tree.stored(name)) is not None}


def without_objects(table: Dataset) -> Array:
    """For each row, whether its box is missing, empty or all zeros, as in the row of a picture without objects."""
    empty = [list(map(_is_blank, values.tolist())) for values in stored_boxes(table).values()]
    return np.all(empty, axis=0) if empty else np.zeros(len(table), bool)


def _is_blank(value: object) -> bool:
    return all(map(_is_blank, value)) if isinstance(value, list | np.ndarray) else not value or value != value


def are_objects(data: Dataset, name: str) -> bool:
    """Whether a column has a list for each sample that is rightly of any length, or empty."""
    kind = data.schema[name]
    is_list = isinstance(kind, Sequence) or kind.shape is None or kind.shape[:1] == (None,)
    pictures = data.schema.named(Image, Volume)
    return is_list and name not in pictures and bool(pictures or follows(kind) or box_columns(data))
