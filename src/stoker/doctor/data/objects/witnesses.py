"""What else a COCO file says of where each object lies, which shows a wrong box even inside its picture."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.doctor.data.objects.formats import Witness
from stoker.doctor.data.opening.calls import Call
from stoker.readers.annotated.annotations import Annotations
from stoker.readers.annotated.source import Annotated
from stoker.readers.caught_warnings import caught_warnings

#: A box and that of its outline share at least this much of their union, once both have grown by a pixel.
_LEAST_OVERLAP = 0.5


def witnesses(own: Annotations, objects: Indices, call: Call | None) -> tuple[Witness | None, Witness | None]:
    """The polygons of these objects, and their stated areas. A `call` reads those that `own` lacks."""
    full = _with_all(call) or own
    if own.numbers is None or full.numbers is None or not len(full.numbers):
        return None, None
    places = np.full(max(own.numbers.max(initial=0), full.numbers.max()) + 1, -1)
    places[full.numbers] = np.arange(len(full.numbers))
    places = places[own.numbers[objects]]
    bounds, stated = _bounds(full), full.per_object.get("area")

    def by_outline(at: Indices, corners: Array) -> Array:
        assert bounds is not None
        pair = np.stack([corners, bounds[places[at]]]) + np.array([-1, -1, 1, 1])
        shared = (pair[..., 2:].min(axis=0) - pair[..., :2].max(axis=0)).clip(0).prod(axis=1)
        union = (pair[..., 2:] - pair[..., :2]).prod(axis=2).sum(axis=0) - shared
        return np.asarray((shared < _LEAST_OVERLAP * union) & (places[at] >= 0))

    def by_area(at: Indices, corners: Array) -> Array:
        assert stated is not None
        extent = corners[:, 2:] - corners[:, :2]
        return np.asarray((np.abs(extent.prod(axis=1) - stated[places[at]]) > extent.sum(axis=1)) & (places[at] >= 0))

    return None if bounds is None else by_outline, None if stated is None else by_area


def _with_all(call: Call | None) -> Annotations | None:
    for options in ({"masks": True, "missing": "drop"}, {}) if call else ():
        # The file may have no masks, and they need an extra.
        with suppress(DataError, ModuleNotFoundError), caught_warnings([]):
            assert call is not None
            sources = replace(call, options=call.options | options | {"area": True}).open().tree.sources()
            return next(source.annotations for source in sources if isinstance(source, Annotated))
    return None


def _bounds(own: Annotations) -> Array | None:
    """The box around each object's polygons, which is NaN if it has none."""
    if own.points is None or own.point_starts is None or own.polygon_starts is None or not len(own.points):
        return None
    starts = own.point_starts[own.polygon_starts]
    bounds, has = np.full((len(starts) - 1, 4), np.nan), np.diff(starts) > 0
    bounds[has] = np.hstack([each.reduceat(own.points, starts[:-1][has]) for each in (np.minimum, np.maximum)])
    return bounds
