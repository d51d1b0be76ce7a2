"""Telling where rows or lists describe the objects in a picture, of which it may have any number."""

import re

import numpy as np

from stoker.core.schema import Sequence
from stoker.core.values import Array
from stoker.doctor.data.part import Part

_SHAPE = re.compile(r"(.*[-_ /.])?(b?box(es)?|segmentation|polygons?|rle|encodedpixels)([-_ /.].*)?")
_SIDE = re.compile(r"(?:.*[-_ /.])?(?:([xy])[-_ ]?(?:m(?:in|ax)|[012]|cent(?:er|re))|(?:c|center_|centre_)([xy]))")
_SIZES = ({"x", "y", "w", "h"}, {"x", "y", "width", "height"}, {"left", "top", "width", "height"})


def box_columns(part: Part) -> list[str]:
    """Those that say where an object lies, such as xmin and ymin, or bbox."""
    names = {name: name.lower() for name in part.node.schema}
    sides = {name: found[1] or found[2] for name in names if (found := _SIDE.fullmatch(names[name]))}
    # x1 and x2 without a y1 are features.
    columns = list(sides) if len(set(sides.values())) == 2 else []
    placed = next((words for words in _SIZES if words <= set(names.values())), set())
    return columns or [name for name in names if names[name] in placed or _SHAPE.fullmatch(names[name])]


def without_objects(table: Part) -> Array:
    """For each row, whether it has no box at all, as the row of a picture without objects does."""
    columns = [table.cheap[name] for name in box_columns(table) if name in table.cheap]
    empty = [[value is None or value != value for value in values.tolist()] for values in columns]
    return np.all(empty, axis=0) if empty else np.zeros(table.node.length, bool)


def are_objects(part: Part, name: str) -> bool:
    """Whether a column has a list for each sample that is rightly of any length, or empty."""
    kind = part.node.schema[name]
    is_list = isinstance(kind, Sequence) or kind.shape is None or kind.shape[:1] == (None,)
    return is_list and name not in part.pictures and bool(part.pictures or box_columns(part))
