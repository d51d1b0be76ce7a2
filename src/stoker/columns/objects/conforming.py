"""Bringing what tables and the user's code hold of objects to the form that they have in a pipeline."""

import json
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred
from stoker.columns.objects.flat import flattened, split
from stoker.columns.objects.kinds import IN_LISTS, Boxes, Keypoints, Objects
from stoker.columns.objects.masks import ObjectMasks
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, as_array, in_one_type, is_missing


def conformed(name: str, kind: Objects, values: Any, stored: tuple[int | None, ...] | None = None) -> Any:
    """A batch's column as a list with the objects of each sample, in the kind's type and with its axes.

    `stored` is the shape that its values are known to have.
    """
    if isinstance(values, Deferred):
        return values
    if isinstance(kind, Boxes):
        if all(type(cell) is np.ndarray and cell.ndim == 2 and cell.shape[1] == 4 for cell in values):
            boxes, counts = flattened(values)
            if boxes.dtype.kind in "iuf" and not np.isnan(boxes).any():
                return split(boxes.astype(np.float32, copy=False), counts)
        return [_boxes(name, _numbers(name, cell)) for cell in values]
    if isinstance(kind, Keypoints):
        return _alike(name, [_points(name, _numbers(name, cell), kind.shape, stored) for cell in values])
    if isinstance(kind, ObjectMasks):
        return [_masks(name, cell) for cell in values]
    cells = list(map(items_of, values))
    firsts = [cell[0] for cell in cells if len(cell)]
    are_text = any(isinstance(first, str | bytes | dict | None) for first in firsts)
    if are_text or kind.dtype == "object" or (not firsts and kind.dtype in IN_LISTS):
        return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    arrays = [as_array(cell, f"column {name!r}") for cell in cells]
    # NumPy makes floats of an empty list.
    none = np.empty((0, *(size or 0 for size in (kind.shape or ())[1:])), kind.dtype or np.int64)
    arrays = [array if len(array) or array.ndim > 1 else none for array in arrays]
    return _alike(name, in_one_type(arrays, f"column {name!r}"))


def items_of(cell: Any) -> Any:
    """The list or array in a cell, which may be missing, JSON, or the value of its only object."""
    if isinstance(cell, list | tuple):
        return list(cell)
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        # Python writes lists with single quotes, and may write tuples.
        for text in (cell, cell.translate(str.maketrans("'()", '"[]'))):
            try:
                return json.loads(text)
            except (ValueError, RecursionError):
                continue
    if hasattr(cell, "shape") and len(cell.shape):
        return as_array(cell)
    return [] if is_missing(cell) or (isinstance(cell, str) and not cell.strip()) else [cell]


def corners(name: str, boxes: Array, format: str = "xyxy") -> Array:
    """Boxes shaped (objects, 4) as xyxy. Those that are no boxes in their format are refused."""
    first, second = boxes[:, :2], boxes[:, 2:]
    if format == "xyxy":
        made = boxes
    else:
        start = first if format == "xywh" else first - second / 2
        made = np.concatenate([start, start + second if format == "xywh" else first + second / 2], axis=1)
    if not np.isfinite(made).all():
        box = boxes[~np.isfinite(made).all(axis=1)][0]
        raise DataError(f"column {name!r} has the box {_shown(box)}, which lacks a number.")
    if (made[:, 2:] < made[:, :2]).any():
        box = boxes[(made[:, 2:] < made[:, :2]).any(axis=1)][0]
        raise Refusal(
            f"column {name!r} has the box {_shown(box)}, which as {format} ends before it starts. Its order has to "
            f'be x, y, x, y. For another format, name it, as in cast({name}=stoker.Boxes("xywh")).'
        )
    return made


def _shown(box: Array) -> str:
    return f"[{', '.join(f'{side:g}' for side in box.tolist())}]"


def _numbers(name: str, cell: Any) -> Array:
    if type(cell) is np.ndarray and cell.dtype.kind in "iuf" and cell.ndim:
        return cell
    items = items_of(cell)
    try:
        if len(items) and isinstance(items[0], str):
            # Each gathered row of a table holds one object's text.
            items = [items_of(item) if item and item.lstrip().startswith("[") else item for item in items]
        return np.array(items.tolist() if isinstance(items, np.ndarray) else items, np.float64)
    except (AttributeError, TypeError, ValueError):
        raise DataError(f"column {name!r} holds {cell!r:.80}, and not as many numbers for each object.") from None


def _boxes(name: str, cell: Array) -> Array:
    # A table may give an image without objects rows of blanks.
    if np.isnan(cell).all():
        return np.empty((0, 4), np.float32)
    if cell.shape[-1] != 4 or cell.ndim > 2:
        raise Refusal(f"column {name!r} has shape {cell.shape}, and boxes have (objects, 4), or (4,) for one.")
    return cell.reshape(-1, 4).astype(np.float32, copy=False)


def _points(name: str, cell: Array, shape: Any, stored: Any) -> Array:
    each = point_shape(name, cell.shape, shape, stored) if cell.size > 1 or cell.ndim > 1 else None
    if cell.size <= 1:
        known = each or point_shape(name, None, shape, stored)
        return np.empty((0, known[0] if known else 0, 3), np.float32)
    points = cell.reshape(-1, *each or ()).astype(np.float32)
    if points.shape[2] == 2:
        # Without a visibility, files mark a point that is absent with -1.
        points = np.concatenate([points, (points >= 0).all(axis=2, keepdims=True)], axis=2, dtype=np.float32)
    points[~np.isfinite(points).all(axis=2) | (points[..., 2] <= 0)] = 0
    return points


def point_shape(name: str, found: Any, declared: Any, stored: Any) -> tuple[int, int] | None:
    """The (points, 2 or 3) of each object in a value of the shape `found`, or if that is None, in any of `stored`."""
    have: Any = found or stored or ()
    if len(have) == 3 and have[2] in (2, 3) and have[1] is not None:
        return have[1], have[2]
    if declared and len(declared) > 1 and declared[-2] and declared[-1] in (2, 3):
        size = declared[-2] * declared[-1]
        if not found or found[-2:] == declared[-2:] or found[-1] == size or not all(found):
            return declared[-2], declared[-1]
    elif len(have) == 2 and have[1] in (2, 3):
        # Lists of any length hold a point for each object, as in counting. Others are the points of one object.
        return (1, have[1]) if stored and stored[0] is None else have[0] and (have[0], have[1])
    elif len(have) in (1, 2) and have[-1] and (have[-1] % 2 == 0) != (have[-1] % 3 == 0):
        axes = 3 if have[-1] % 3 == 0 else 2
        return have[-1] // axes, axes
    if found and all(found):
        raise Refusal(
            f"column {name!r} has shape {found}, which does not tell its objects and points apart. Give the number of "
            f"points, and 2 or 3 for the values of each, as in cast({name}=stoker.Keypoints(shape=(None, 17, 3)))."
        )
    return None


def _masks(name: str, cell: Any) -> Array:
    masks = as_array(cell if hasattr(cell, "shape") and len(cell.shape) else items_of(cell), f"column {name!r}")
    if masks.ndim < 3 and not masks.size:
        return np.empty((0, 0, 0), np.uint8)
    if masks.ndim not in (2, 3) or masks.dtype.kind not in "biuf":
        raise Refusal(f"column {name!r} has {masks.dtype} of shape {masks.shape}, and not (objects, height, width).")
    masks = masks if masks.ndim == 3 else masks[None]
    if masks.dtype == bool or not masks.size or (masks.dtype == np.uint8 and masks.max() <= 1):
        return masks.astype(np.uint8, copy=False)
    inside = masks != 0
    if (inside & (masks != masks.max(axis=(1, 2), keepdims=True))).any():
        raise Refusal(
            f"column {name!r} has a mask with several values besides 0. Give each object a mask of its own, "
            "or for class numbers, cast the column to stoker.Mask()."
        )
    return inside.view(np.uint8)


def _alike(name: str, cells: list[Array]) -> list[Array]:
    """Samples without objects take the shape and type of the others."""
    filled = {cell.shape[1:]: cell for cell in cells if len(cell)}
    if len(filled) > 1:
        raise Refusal(f"column {name!r} has objects of shape {' and '.join(map(str, filled))}, which must be alike.")
    return [cell if len(cell) else like[:0] for like in filled.values() for cell in cells] or cells
