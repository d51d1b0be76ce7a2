"""Large images in memory go to the fused kernel where they lie. Gathering them first would be a second copy."""

from typing import Any

import numpy as np

from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.node import Draw, Read, Wanted
from stoker.kernels.pictures import InMemory

#: Smaller ones are quicker as one array.
_LEAST_BYTES = 32 << 10


def viewing(node: Any, wanted: Wanted) -> Read | None:
    """The reader of a step's node, if all that the step does is to declare such an array to be images."""
    step, parent = node.step, node.parents[0]
    if not (isinstance(step, Declare) and type(step.kind) is Image) or node.schema.open:
        return None
    name, names = step.column, [name for name in node.schema if wanted is None or name in wanted]
    old = parent.schema[name]
    if name not in names or None in (old.shape or [None]) or not step.only_names_the_kind(old):
        return None
    # A column has a slicer only if no step has changed it.
    images = parent.stored(name) if parent.slicer(name) and all(below.same_rows for below in parent.walk()) else None
    if images is None or images.ndim != 4 or images[:1].nbytes < _LEAST_BYTES or not images.flags.c_contiguous:
        return None
    read_rest, images = parent.reader(frozenset(names) - {name}), np.asarray(images)

    def read(rows: Indices, draw: Draw) -> Batch:
        views = InMemory(list(map(images.__getitem__, rows.tolist())), is_borrowed=True)
        column = Pending.of(views, len(rows)) if len(rows) else images[rows]
        return only({**read_rest(rows, draw), name: column}, names)

    return read
