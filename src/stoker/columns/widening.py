"""Giving one type to a column whose parts differ. Steps scale pixels by their type, so that can change a picture."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.core.arguments import settle
from stoker.core.errors import Refusal, warn


def check_widening(column: str, dtypes: Iterable[Any], axes: int, *, are_pictures: bool = False) -> bool:
    """Refuse to widen the uint8 pictures among others, and tell whether samples of so many `axes` may be such."""
    names = {np.dtype(dtype).name for dtype in dtypes}
    others = sorted(names - {"uint8"})
    if "uint8" not in names or not others:
        return False
    message = (
        f"{column} is uint8 in some samples and {others[-1]} in others. In one type, steps such as Normalize would "
        "not divide the uint8 ones by 255. Convert them to one type and scale first"
    )
    if are_pictures:
        raise Refusal(f"{message}.")
    # Masks often come in several types of integer, and lose nothing.
    doubtful = axes >= 2 and any(name.startswith("float") or name == "uint16" for name in others)
    if doubtful:
        warn(f"{message}, if they are pictures.")
    return doubtful


def with_mixed_scales(kind: Kind) -> Kind:
    """The kind of a column that `check_widening` doubts, of which `cast` makes no picture."""
    marked = copy.copy(kind)
    settle(marked, mixed_scales=True)
    return marked
