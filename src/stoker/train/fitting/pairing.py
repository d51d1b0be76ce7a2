"""Giving a loss or a metric the output in a shape in which it compares each row with its own target.

Arithmetic broadcasts (N, 1) against (N,), and compares every row with every other. But a function may mend the shapes
itself, and would then broadcast ones that were mended here. So it is tried both ways, on two rows.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from stoker.train.checkpoints import random_state


class Pairing:
    """Finds out once which shape a function of (output, target) needs."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function
        is_torchs = getattr(function, "__module__", None) in (nn.MSELoss.__module__, functional.__name__)
        self._reshapes: bool | None = is_torchs or None

    def output_for(self, output: Any, target: Any) -> Any:
        if not (torch.is_tensor(output) and torch.is_tensor(target)):
            return output
        if output.shape == target.shape or output.squeeze().shape != target.squeeze().shape:
            return output
        if self._reshapes is None and output.shape[:1] == target.shape[:1]:
            self._reshapes = self._needs_targets_shape(output.detach(), target)
        return output.reshape(target.shape) if self._reshapes or not output.ndim else output

    def _needs_targets_shape(self, output: torch.Tensor, target: torch.Tensor) -> bool | None:
        """None while all targets are equal, when broadcasting changes no mean."""
        # A function with a tolerance notices only targets that are far apart.
        numbers = target.real.float().reshape(len(target), -1).nan_to_num(0)
        distances = (numbers - numbers[0]).abs().sum(1)
        if not distances.any():
            return None
        rows = [0, int(distances.argmax())]
        output, target, numbers = output[rows], target[rows], numbers[rows]
        # Guesses that are right, and that lean the right way, since the first may be infinitely sure.
        close = [target, (output.reshape(target.shape) + target) / 2]
        # As logits, those may all be on one side of a threshold.
        sure = [10 * (numbers - numbers.flip(0)).sign()]
        for guesses in (close, sure):
            as_it_is, reshaped = (
                sum(self._cost_of_swapping(guess.to(output.dtype).reshape(shape), target) for guess in guesses)
                for shape in (output.shape, target.shape)
            )
            if as_it_is or reshaped:
                break
        return reshaped > 1.01 * as_it_is

    def _cost_of_swapping(self, output: torch.Tensor, target: torch.Tensor) -> float:
        """A function that broadcasts does not notice when the targets change places."""
        try:
            right, swapped = self._trial(output, target), self._trial(output, target.flip(0))
        except Exception:
            return 0
        # Adding the same terms in another order moves the last bits.
        noticed = math.isfinite(right - swapped) and not math.isclose(right, swapped, rel_tol=1e-5)
        return abs(right - swapped) if noticed else 0

    def _trial(self, output: torch.Tensor, target: torch.Tensor) -> float:
        with random_state.kept(output.device), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            return float(torch.as_tensor(self._function(output.clone(), target.clone())).double().mean())
