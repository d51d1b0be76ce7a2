"""A batch's masks, from the annotations' polygons and run lengths."""

from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from stoker.columns.objects.outlines import Outlines
from stoker.columns.records import Resize
from stoker.core.values import Array, Indices
from stoker.readers.annotated.annotations import Annotations


def outlines_of(annotations: Annotations, objects: list[Indices], frames: Array, sizes: Array) -> Outlines:
    """The undrawn masks of each sample's objects, given its frame and the size of its delivered picture."""
    are_shares = annotations.sizes is None
    scales = sizes[:, ::-1] if are_shares else [None] * len(sizes)
    segmentations = [_segmentations(annotations, own, scale) for own, scale in zip(objects, scales, strict=True)]
    given = np.where([[len(own) > 0 and not are_shares] for own in objects], frames[:, :2], sizes)
    outlines = Outlines.of(segmentations, given.T, frames[:, 2])
    if (outlines.sizes() == sizes.T).all():
        return outlines
    return outlines.then(Resize(outlines.sizes(), sizes.T, "nearest"))


def _segmentations(own: Annotations, objects: Indices, scale: Array | None) -> list[Any]:
    assert own.points is not None and own.point_starts is not None and own.polygon_starts is not None
    found: list[Any] = []
    firsts, lasts = own.polygon_starts[objects].tolist(), own.polygon_starts[objects + 1].tolist()
    for at, first, last in zip(objects.tolist(), firsts, lasts, strict=True):
        if first == last and own.runs is not None and own.run_starts is not None:
            text = own.runs[own.run_starts[at] : own.run_starts[at + 1]]
            found.append({"counts": msgspec.json.decode(text.data)} if len(text) else [])
        else:
            polygons = (own.points[start:stop] for start, stop in pairwise(own.point_starts[first : last + 1].tolist()))
            found.append([(points if scale is None else points * scale).ravel() for points in polygons])
    return found
