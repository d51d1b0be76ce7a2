"""Moving an image's pairs through Albumentations, and refusing to leave them behind."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.columns.pairs.kinds import Measured, Paired
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Batch

_ADVICE = "Move them with stoker's transforms, and wrap only those that move no pixel."


def check_not_parted(step: str, schema: Schema, names: Sequence[str]) -> None:
    """For a library's transform that may move the pixels of these columns."""
    for name in schema.named(Paired):
        if (owner := schema[name].of) and (name in names) != (owner in names):
            raise DataError(
                f"{step} may move pixels, and would part {owner!r} from {name!r}. {_ADVICE} "
                "Albumentations moves a pair of one size if columns= is left out."
            )


class WithPairs:
    """A copy of an Albumentations transform that takes these pairs as further targets. Measurements go as masks."""

    def __init__(self, transform: Any, pairs: dict[str, Any]) -> None:
        self._transform = copy.deepcopy(transform)
        self._maps = {name for name, kind in pairs.items() if isinstance(kind, Measured)}
        self._transform.add_targets({f"pair {name}": "mask" if name in self._maps else "image" for name in pairs})

    def set_random_state(self, *generators: Any) -> None:
        if hasattr(self._transform, "set_random_state"):
            self._transform.set_random_state(*generators)

    def __call__(self, pairs: Batch, **pictures: Any) -> tuple[Batch, Batch]:
        for name, values in pairs.items():
            if (size := values.shape[:2]) != pictures["image"].shape[:2]:
                sizes = f"{name!r} is {size} and its image {pictures['image'].shape[:2]}"
                raise Refusal(f"Albumentations moves only pairs of one size, and {sizes}. {_ADVICE}")
            pictures[f"pair {name}"] = np.array(values[..., 0] if name in self._maps else values)
        made = self._transform(**pictures)
        return {name: made[f"pair {name}"] for name in pairs}, made
