"""The operations that AutoAugment and timm's RandAugment pick from. On uint8 they give Pillow's very pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stoker.columns.deferred import Recolour
from stoker.columns.records import PillowWarp, Record
from stoker.core.values import Array
from stoker.kernels.blur import blur_as_pillow
from stoker.kernels.colour import ADJUSTMENTS, adjust
from stoker.kernels.levels import Fill

MOVES = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_COLOURS = ("identity", "blur", *ADJUSTMENTS)
_NUMBERS = {name: number for number, name in enumerate(_COLOURS)}


class Operation(NamedTuple):
    """One of `MOVES` or `ADJUSTMENTS`, "blur" or "identity".

    A shift's amount is in pixels towards the top left, a rotation's in degrees anticlockwise, and a blur's its sigma.
    """

    name: str = "identity"
    amount: float = 0.0
    filter: str = "nearest"


INVERT = Operation("solarize", -1.0)


def changes(
    sizes: Array, turn: Sequence[Operation], filters: Sequence[str], fill: Fill, mask_fill: int
) -> Iterator[Record | Recolour]:
    """What gives each picture its own operation, of which the moves have one of `filters`."""
    yield Recolour(_adjusted, np.array([(_NUMBERS.get(name, 0), amount) for name, amount, _ in turn]).T)
    moves = np.tile([1.0, 0, 0, 0, 1, 0], (len(turn), 1))
    chosen = np.zeros((len(filters), len(turn)), bool)
    for slot, (operation, size) in enumerate(zip(turn, sizes.T.tolist(), strict=True)):
        if operation.name in MOVES:
            moves[slot] = _coefficients(operation, *size)
            chosen[filters.index(operation.filter), slot] = True
    for own, filter in zip(chosen, filters, strict=True):
        yield PillowWarp.of(sizes, moves.T.reshape(2, 3, -1), own, filter, fill, mask_fill)


def _coefficients(operation: Operation, height: int, width: int) -> tuple[float, ...]:
    amount = operation.amount
    match operation.name:
        case "shear_x":
            return 1, amount, 0, 0, 1, 0
        case "shear_y":
            return 1, 0, 0, amount, 1, 0
        case "translate_x":
            return 1, 0, amount, 0, 1, 0
        case "translate_y":
            return 1, 0, 0, 0, 1, amount
    # Rounded and added up as `Image.rotate` does it, since the last bit can decide a pixel.
    angle, x, y = -math.radians(amount % 360), width / 2, height / 2
    cos, sin = round(math.cos(angle), 15), round(math.sin(angle), 15)
    return cos, sin, cos * -x + sin * -y + x, -sin, cos, sin * x + cos * -y + y


def _adjusted(pictures: list[Array], turn: Array) -> list[Array]:
    names = [_COLOURS[number] for number in turn[0].astype(int).tolist()]
    results = adjust(pictures, names, turn[1])
    for slot, name in enumerate(names):
        if name == "blur":
            results[slot] = blur_as_pillow(pictures[slot], float(turn[1, slot]))
    return results
