"""Whether the masks of one dataset mean the same by their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels.codecs.blurred_masks import runs
from stoker.kernels.codecs.page import Page

#: How a mask of two classes writes the second: as a number, or as white.
_OBJECT = ({1}, {255}, {65535})


@dataclass(frozen=True)
class Coding:
    """How one mask writes its classes."""

    file: str
    #: The numbers that it holds, in rising order.
    numbers: tuple[float, ...]
    #: Its palette, without the black that pads it; empty if it has none.
    palette: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, file: str, page: Page, mask: Array) -> "Coding":
        numbers = tuple(np.unique(runs(mask)[0]).tolist())
        if page.palette is None:
            return cls(file, numbers, ())
        last = max([numbers[-1], *np.flatnonzero(page.palette[:, :3].any(axis=1))[-1:]])
        return cls(file, numbers, tuple(map(tuple, page.palette[: last + 1, :3].tolist())))

    @property
    def marks(self) -> set[float]:
        return set(self.numbers) - {0}


def check_agreement(mask: Coding, sample: Sequence[Coding]) -> None:
    """Refuse a mask that writes a class otherwise than the sample of the dataset does."""
    are_binary = all(not other.marks or other.marks in _OBJECT for other in sample)
    for other in sample:
        if mask.palette and other.palette:
            _check_palettes(mask, other)
        elif are_binary and mask.marks in _OBJECT and other.marks and mask.marks != other.marks:
            low, high = sorted(map(int, mask.marks | other.marks))
            raise Refusal(
                f"the mask marks its object with {max(mask.marks):g}, and {other.file} with {max(other.marks):g}. If "
                f"both mean one class, pass mask_colors={{0: 0, {low}: 1, {high}: 1}} to the reader; if {high} is to "
                f"be ignored, mask_colors={{0: 0, {low}: 1, {high}: {high}}}."
            )


def commonest(sample: Sequence[Coding], masks: Sequence[Coding]) -> list[Coding]:
    """Those of the sample that agree with one another and with most of the masks."""
    if all(_agrees(coding, sample) for coding in sample):
        return list(sample)
    kept: list[Coding] = []
    for coding in sorted(sample, key=lambda coding: -sum(_agrees(mask, [coding]) for mask in masks)):
        kept += [coding] * _agrees(coding, kept)
    return kept


def _agrees(mask: Coding, sample: Sequence[Coding]) -> bool:
    try:
        check_agreement(mask, sample)
    except Refusal:
        return False
    return True


def _check_palettes(mask: Coding, other: Coding) -> None:
    """Palettes may differ as decoration. They may not if they are one set reordered, or were fitted to each file."""
    if mask.palette == other.palette:
        return
    is_fitted = len(mask.palette) == len(mask.numbers)
    for number in map(int, mask.numbers):
        colour, there = mask.palette[number : number + 1], other.palette[number : number + 1]
        if colour and colour != there and (colour[0] in other.palette or (there and is_fitted)):
            used = {each.palette[int(n)] for each in (mask, other) for n in each.numbers if n < len(each.palette)}
            classes = {colour: at for at, colour in enumerate(sorted(used))}
            raise Refusal(
                f"the mask's palette has {colour[0]} at {number}, and that of {other.file} has not, so one number "
                f"may be two classes. Give the reader each colour's class, as in mask_colors={classes}."
            )
