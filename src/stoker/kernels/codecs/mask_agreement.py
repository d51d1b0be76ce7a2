"""Whether the masks of one dataset mean the same by their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from stoker.core.errors import Refusal, some
from stoker.core.values import Array
from stoker.kernels.codecs.blurred_masks import distinct
from stoker.kernels.codecs.page import Page

#: How a mask of two classes writes the second: as a number, or as white.
_OBJECT = ({1}, {254}, {255}, {65535})
#: Class numbers up to this may have been spread over the grey levels, to be seen.
_FEW_CLASSES = 15
_LEAST_STEP = 25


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
        numbers = tuple(distinct(mask))
        if page.palette is None:
            return cls(file, numbers, ())
        colours, used = _colours(page.palette.tobytes(), page.palette.shape[1])
        return cls(file, numbers, colours[: max(numbers[-1] + 1, used)])

    @property
    def marks(self) -> set[float]:
        return set(self.numbers) - {0}


@lru_cache(64)
def _colours(palette: bytes, channels: int) -> tuple[tuple[tuple[int, ...], ...], int]:
    """A palette's colours, and how many come before the black that pads it."""
    colours = tuple(tuple(palette[at : at + 3]) for at in range(0, len(palette), channels))
    return colours, max((count for count, colour in enumerate(colours, 1) if any(colour)), default=0)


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
    _check_one_scale(mask, sample)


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


def _check_one_scale(mask: Coding, sample: Sequence[Coding]) -> None:
    """Refuse 0, 1, 2 beside 0, 127, 255, if every mask is of one kind or the other. The first may also hold 255."""
    if not mask.marks or any(len(each.numbers) > _FEW_CLASSES + 2 for each in (mask, *sample)):
        return
    marked = [each for each in (mask, *sample) if each.marks]
    bright = [each for each in marked if min(each.marks) > _FEW_CLASSES]
    dark = [each for each in marked if min(each.marks) <= _FEW_CLASSES]
    levels, numbers = ({mark for each in kind for mark in each.marks} for kind in (bright, dark))
    if not dark or not numbers <= {*range(1, _FEW_CLASSES + 1), 255} or not all(level % 1 == 0 for level in levels):
        return
    places = _even_places(levels, int(max(numbers - {255}))) if len(levels) > 1 else None
    if places is None or all(each.palette for each in marked):
        return
    other = max(dark if mask in bright else bright, key=lambda each: len(each.marks))
    apart = {int(value): int(value) for value in sorted({0, *numbers, *levels})}
    raise Refusal(
        f"the mask marks its objects with {_listed(mask)}, and {other.file} with {_listed(other)}. If these are the "
        f"same classes, pass mask_colors={apart | places} to the reader; if not, mask_colors={apart}."
    )


def _even_places(levels: set[float], classes: int) -> dict[int, int] | None:
    """The class that each level stands for, if they are evenly spaced.

    >>> _even_places({85, 255}, 3), _even_places({40, 255}, 3)
    ({85: 1, 255: 3}, None)
    """
    # Smaller steps would be met by chance among the numbers of many classes.
    for count in range(min(max(classes, len(levels)), int(max(levels)) // _LEAST_STEP), 1, -1):
        step = max(levels) / count
        places = {int(level): round(level / step) for level in sorted(levels)}
        if len(set(places.values())) > 1 and all(abs(level - step * at) <= 1 for level, at in places.items()):
            return places
    return None


def _listed(mask: Coding) -> str:
    return some(f"{mark:g}" for mark in sorted(mask.marks))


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
