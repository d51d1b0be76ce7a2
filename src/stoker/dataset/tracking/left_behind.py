"""Objects that a step leaves where they are, in the cases that its schema does not show."""

from contextlib import suppress

import numpy as np

from stoker.columns.action import Step
from stoker.columns.history import Training
from stoker.columns.kinds import Kind, Plain
from stoker.columns.objects.groups import image_of, with_owner
from stoker.columns.objects.kinds import Boxes, Objects, PerObject
from stoker.columns.objects.uncast import check_sides, is_undeclared, kind_seen, left_behind, uncast_boxes
from stoker.columns.pairs.apart import bound_to
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.node import Draw, Read, Wanted

_PROBE, _UNKNOWN = "probe.boxes", Plain()


def watched_for_boxes(read: Read, step: Step, schema: Schema, wanted: Wanted) -> Read:
    """The reader of a step's input, which refuses a batch with boxes that the step would leave behind."""
    # A label or a path is no box, and corners come in fours.
    others = (name for name, kind in schema.items() if kind.shape != () or "box" in name.lower())
    if not (schema.stale or len(wanted or ()) > 3 or any(is_undeclared(schema[name]) for name in others)):
        return read
    is_settled = False

    def watched(rows: Indices, draw: Draw) -> Batch:
        nonlocal is_settled
        batch = read(rows, draw)
        if not is_settled:
            known = {name: schema.get(name, _UNKNOWN) for name in batch}
            kinds = {
                name: kind_seen(batch[name]) if schema.stale or kind.shape is None else kind
                for name, kind in known.items()
                if is_undeclared(kind)
            }
            if (found := uncast_boxes(kinds, schema, wanted or ())) and _moves_pixels(step, schema):
                if not (describe(step) == "Resize" and _are_shares(batch[found[0]])):
                    work.enter(describe(step))
                    raise left_behind(describe(step), *found)
            else:
                # An empty list has not shown what its column holds.
                is_settled = all(kind.shape != (None,) for kind in kinds.values())
        return batch

    return watched


def check_past(data: Training, name: str, kind: Kind) -> None:
    """Refuse to cast objects that were stacked wrongly, or whose image has already been moved without them."""
    if not isinstance(kind, Objects) or isinstance(kind, PerObject) or isinstance(data.schema.get(name), Objects):
        return
    for step, _, _ in data.tree.past(name).steps[-1:] if name in data.schema else ():
        if isinstance(kind, Boxes) and describe(step) == "Stack":
            check_sides(name, kind, list(step.columns))
    try:
        image = image_of(name, Schema({**data.schema, name: with_owner(name, kind, data.schema)}))
    except DataError:
        return
    # A column's past ends at the last map, which may have made the objects for the image as it was then.
    for step, given, _ in data.tree.past(image).steps:
        if _moves_pixels(step, given.schema):
            raise Refusal(
                f"{describe(step)} has already moved {image!r}, and {name!r} did not follow. Add and cast the column "
                "before that transform. If it is for the moved image, return it from a map after the transform."
            )


def _moves_pixels(step: Step, schema: Schema) -> bool:
    """Such a step refuses boxes that were never cast."""
    try:
        bound_to(step, Schema({_PROBE: Plain((None, 4)), **schema}, schema))
    except DataError as error:
        return _PROBE in str(error) and isinstance(error, Refusal)
    return False


def _are_shares(values: list[object]) -> bool:
    """Shares of an image's size hold for it at any size."""
    with suppress(TypeError, ValueError):
        return not any((np.asarray(value, float) > 1.5).any() for value in values)
    return False
