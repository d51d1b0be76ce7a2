"""What a layer was given in a trial, and why it refuses that."""

from dataclasses import dataclass
from typing import Any

from stoker.core.errors import reason
from stoker.doctor.report import Finding

_FORWARD = "stoker.doctor.check_batches(loader, model, forward=lambda model, batch: model(batch[0]))  # as you call it"


@dataclass
class LayerCall:
    #: The layer, as messages name it.
    name: str
    layer: Any
    given: Any
    ended: bool = False


def wrong_width(layer: str, wanted: int, shape: tuple[int, ...], axis: int, first: bool, fix: str) -> Finding:
    """`axis` is where the layer looks for its `wanted` features or channels."""
    other = -1 if axis == 1 else 1
    if len(shape) > 2 and shape[other] == wanted:
        ends = ("first", "last") if axis == 1 else ("last", "first")
        message = f"{layer} takes {wanted} channels {ends[0]}, but is given shape {shape}, with channels {ends[1]}."
        move = "x.movedim(-1, 1)" if axis == 1 else "np.moveaxis(x, 1, -1)"
        return Finding("channel_order", "error", message, fix=f"x = {move}  # or Loader(..., channels={ends[0]!r})")
    what = "channels" if len(shape) > 3 or axis == 1 else "features"
    message = f"{layer} takes {wanted} {what}, but is given {shape[axis]}, in shape {shape}."
    if not first:
        message += " This width comes from earlier layers, and may depend on the size of the input."
    elif what == "features":
        message += " One-hot encoding is a common cause, since it makes a column of each category."
    return Finding("feature_width", "error", message, fix=fix)


def failed(error: Exception, layer: str | None, shape: tuple[int, ...], guessed: bool) -> Finding:
    """`guessed` says that the fault may lie in how the model was called."""
    cause = reason(error).strip()[:400]
    if guessed:
        message = f"it is not clear how the model takes a batch, so it was not checked. The call gave {cause}"
        return Finding("partly_checked", "note", message, fix=_FORWARD)
    where = f", in {layer}" if layer else ""
    message = f"the model fails on an input of shape {shape}{where}: {cause}"
    return Finding("model_failed", "error", message, fix=_FORWARD)
