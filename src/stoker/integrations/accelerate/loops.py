"""Making a loop known to Accelerate, as one over a loader that it has prepared is.

`gather_for_metrics` learns from the active loader which rows are padding, and `accumulate` when the epoch ends.
"""

import sys
from collections.abc import Callable
from typing import Any

from stoker.devices.ranks import find_rank
from stoker.integrations.call_stack import called_within
from stoker.integrations.patching import wrap


class ActiveLoop:
    """What Accelerate's `GradientState` reads of a loader."""

    def __init__(self, state_class: Any, batch_size: int, world_size: int) -> None:
        self._state_class, self.batch_size = state_class, batch_size
        self._gathers_this = world_size == find_rank(None, None)[1]
        self._last = False
        #: How many rows of the gathered batch are real; 0 for all.
        self.remainder = 0
        #: Each rank's number of rows, in a short batch that is not padded.
        self.shares: list[int] = []

    @classmethod
    def start(cls, batch_size: int, world_size: int) -> "ActiveLoop | None":
        """None unless the program has made an Accelerator."""
        state_class = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
        if not getattr(state_class, "_shared_state", None):
            return None
        if world_size > 1:
            # Every public way of gathering ends here, under whichever name the program holds it.
            wrap("accelerate.utils.operations", "_gpu_gather", _gather)
        return cls(state_class, batch_size, world_size)

    @property
    def end_of_dataloader(self) -> bool:
        # Accelerate cuts padding only at the end, but batch-wise orders have it anywhere. Claiming the end
        # there would also cut a round of gradient accumulation short.
        if self._last or not self.remainder:
            return self._last
        return self._state_class().num_steps == 1 or not sys.modules["torch"].is_grad_enabled()

    def deliver(self, real: int, rows: int, shares: list[int], last: bool) -> None:
        """The ranks' batches hold `rows` rows together, of which the first `real` are not padding."""
        self._last, self.remainder, self.shares = last, real if real < rows and self._gathers_this else 0, shares
        state = self._state_class()
        if state.active_dataloader is not self:
            state._remove_dataloader(self)
            state._add_dataloader(self)

    def end(self) -> None:
        if self._state_class._shared_state:
            self._state_class()._remove_dataloader(self)


def _gather(gather: Callable[..., Any], tensor: Any) -> Any:
    """Accelerate gathers only tensors of one shape, so those of a batch that is shared unevenly are padded for it.

    It has no hook for that, and the job would hang or crash. `gather_for_metrics` promises to cut the excess rows and
    `gather` does not, yet both come here with the same arguments, so the stack tells them apart.
    """
    loop = sys.modules["accelerate.state"].GradientState().active_dataloader
    if not isinstance(loop, ActiveLoop) or not loop.shares:
        return gather(tensor)
    torch = sys.modules["torch"]
    of_rows = called_within("gather_for_metrics")

    def joined(part: Any) -> Any:
        if not part.ndim:
            return gather(part)
        lengths = gather(torch.tensor([len(part)], device=part.device)).tolist()
        # Programs repeat a loss for a full batch, or pad the rows themselves, and count on the excess being cut.
        if of_rows and lengths in ([size] * len(loop.shares) for size in (loop.batch_size, max(loop.shares))):
            lengths = loop.shares
        padded = torch.cat([part, part.new_zeros(max(0, max(lengths) - len(part)), *part.shape[1:])])
        pieces = gather(padded).chunk(len(lengths))
        return torch.cat([piece[:length] for piece, length in zip(pieces, lengths, strict=True)])

    return sys.modules["accelerate.utils"].recursively_apply(joined, tensor, error_on_other_type=True)
