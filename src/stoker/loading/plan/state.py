"""The loader's saved state.

Version 1 is a JSON object: `version`; `seed`, `epoch` and `position`, which say where to go on;
`batch_size` (global) and `drops`, on which a batch-wise order's plan depends; and `order`, `samples`
and `data` (a fingerprint), which say what the position is a position in. In the middle of an
epoch whose order asked for the shards, there is also `shards`, a fingerprint of their bounds.
"""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.values import object_array

VERSION = 1
MENDED = (
    "If an earlier release of stoker saved it, a default that has been mended since may have changed the data's rows "
    "or labels; CHANGELOG.md lists those."
)


@dataclasses.dataclass(frozen=True)
class State:
    seed: int
    epoch: int
    position: int
    batch_size: int
    drops: bool
    order: str
    samples: int
    data: str
    shards: str = ""

    def to_dict(self) -> dict[str, Any]:
        state = {"version": VERSION, **dataclasses.asdict(self)}
        if not self.shards:
            del state["shards"]
        return state

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "State":
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise DataError("this is not a loader's state: pass what loader.state_dict() gave.")
        if saved["version"] != VERSION:
            raise DataError(f"the state has version {saved['version']!r}; this stoker reads {VERSION}. Upgrade stoker.")
        fields, saved = dataclasses.fields(cls), {"shards": "", **saved}
        for field in fields:
            value = saved.get(field.name)
            if type(value) is not field.type or (field.name in ("epoch", "position") and saved[field.name] < 0):
                raise DataError(f"the loader's state is damaged: {field.name} is {value!r}.")
        return cls(**{field.name: saved[field.name] for field in fields})

    def check_against(self, own: "State") -> None:
        if self.order != own.order:
            raise DataError(f"the state was saved with the order {self.order}, but this loader has {own.order}.")
        if (self.samples, self.data) != (own.samples, own.data):
            raise DataError(
                f"the state is from other data: it was saved on {self.samples:,} samples, and this dataset has "
                + ("as many, with other files or values." if self.samples == own.samples else f"{own.samples:,}.")
                + f" {MENDED} To go on with this data from the start of that epoch, "
                + f"call loader.set_epoch({self.epoch}) in place of load_state_dict."
            )


def order_name(order: Any) -> str:
    """The order's class, and its simple arguments that are not defaults, so a new option leaves it the same."""
    shown = []
    for name, parameter in inspect.signature(type(order).__init__).parameters.items():
        text = _shown(getattr(order, name, getattr(order, "_" + name, parameter.default)))
        if text is not None and text != _shown(parameter.default):
            shown.append(f"{name}={text}")
    return f"{type(order).__name__}({', '.join(shown)})"


def _shown(value: Any) -> str | None:
    """None for objects whose text may differ from run to run."""
    if isinstance(value, np.ndarray | list | tuple | range):
        return digest(value if isinstance(value, np.ndarray) else object_array([_shown(item) for item in value]))
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value) if isinstance(value, str | int | float | None) else None
