"""How raw columns become a model's inputs, in a form that JSON can hold."""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Mask, Plain, Sequence, Volume
from stoker.core.errors import DataError, Refusal, StokerError
from stoker.dataset.dataset import Dataset
from stoker.dataset.series.times import ranks_of
from stoker.train.serving.archive import VERSION
from stoker.train.serving.series import out_of_order
from stoker.transforms.saving import as_released, from_json

_KINDS = {kind.__name__: kind for kind in (Plain, Image, Mask, Volume, Sequence)}
_BEHAVIOUR = ("follow", "follow_batch", "collate", "channels_first")


class LackingError(DataError):
    """The input lacks a column of the recipe."""


@dataclass(frozen=True)
class Column:
    """A raw column, as training read it."""

    kind: Kind
    #: It comes from the recipe's `reader`, and not from a table or an array.
    in_files: bool = False
    #: It is text that a number cannot stand for, such as 007.
    numerals: bool = False
    #: It is text with spaces around it, which a data frame keeps and a file loses.
    spaces: bool = False
    #: How a table spelt it, as in `Spelling`, and that table's further spellings of a missing cell.
    decimal: str | None = None
    unit: str | None = None
    dates: str | None = None
    grouped: bool = False
    missing_values: list[str] | None = None
    #: The mode that its pictures were decoded in, where neither the kind nor the reader tells.
    mode: str | None = None


@dataclass(frozen=True)
class Recipe:
    """Each of the `steps` is a dict of one item: a method of `Dataset`, and its arguments."""

    columns: dict[str, Column] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)
    #: The `name` of the function that reads the files, and its `options`.
    reader: dict[str, Any] | None = None
    #: The `options` that the table was read with, its `header`, and the `choices` that its content settled.
    table: dict[str, Any] | None = None
    #: The table's column or pattern that names the files.
    on: str | None = None
    #: The arguments that pictures were decoded with, whichever reader found them.
    pixels: dict[str, Any] | None = None
    #: The raw columns of times that training's windows followed. An input may lack them.
    times: list[str] = field(default_factory=list)
    #: Whether the first of those had the day before the month, if it was text that showed.
    day_first: bool | None = None
    #: The version of the bundle, whose readers' defaults are those that training had.
    version: int = VERSION

    @property
    def pictures(self) -> list[str]:
        return [name for name, column in self.columns.items() if isinstance(column.kind, Image)]

    def applied(self, data: Dataset) -> Dataset:
        ways = data.tree.times(self.times[0]) if self.times else []
        if len(ways) == 2 and self.day_first is not None:
            ways = [ways[not self.day_first]]
            data = data.with_columns(**{self.times[0]: ways[0]})
        steps_back = bool(ways) and all((np.diff(ranks_of(way[way == way])) < 0).any() for way in ways)
        for step in self.steps:
            match step:
                case {"transform": saved}:
                    steps = from_json(json.dumps(saved))
                    data = data.transform(*map(as_released, steps) if self.version == 1 else steps)
                case {"cast": kinds}:
                    data = data.cast(**{name: kind_from(kind) for name, kind in kinds.items()})
                case {"rename": names}:
                    kept = [name for name in data.schema if name in names or name not in names.values()]
                    data = data.select(*kept).rename(**names)
                case {"windows": arguments}:
                    data = self._windows(data, arguments, steps_back)
                case {"segments": arguments}:
                    data = data.segments(**arguments)
                case {"spread": arguments}:
                    data = data.spread(**arguments)
                case _:
                    raise ValueError(f"there is no step {step!r}")
        return data

    def _windows(self, data: Dataset, arguments: dict[str, Any], steps_back: bool) -> Dataset:
        # A forecast starts from the newest row. Bundles before version 3 cut from the oldest.
        windows = partial(data.tree.windows, **arguments, from_end=self.version > 2)
        # Version 1 has neither `by` nor `times`, and took the rows as they stood.
        if not (arguments.get("by") or steps_back):
            return windows(by=False)
        # Training has settled what the series are, from more rows and columns than an input may have.
        windows = partial(windows, known_series=True)
        if arguments.get("by"):
            return windows()
        try:
            return windows(by=None)
        except Refusal:
            raise out_of_order(self.times[0]) from None

    @property
    def windows(self) -> dict[str, Any]:
        """The arguments of its first windows, if it has any."""
        return next((step["windows"] for step in self.steps if "windows" in step), {})

    def ungrouped(self) -> "Recipe":
        """The recipe for a single series."""
        columns = {name: column for name, column in self.columns.items() if name != self.windows["group"]}
        steps = [{"windows": step["windows"] | {"group": None}} if "windows" in step else step for step in self.steps]
        return replace(self, columns=columns, steps=steps)

    def to_dict(self) -> dict[str, Any]:
        columns = {name: {**vars(column), "kind": kind_to(column.kind)} for name, column in self.columns.items()}
        return {**vars(self), "columns": columns}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Recipe":
        columns = {name: Column(**{**c, "kind": kind_from(c["kind"])}) for name, c in saved["columns"].items()}
        return cls(**{"version": 1, **saved, "columns": columns})


def kind_to(kind: Kind) -> dict[str, Any]:
    name = next((name for name, known in _KINDS.items() if isinstance(kind, known)), "Plain")
    known = _KINDS[name]
    if any(getattr(type(kind), own) != getattr(known, own) for own in _BEHAVIOUR):
        raise StokerError(
            f"cannot export a column of kind {type(kind).__name__}: the kind has Python code, and a bundle holds none. "
            "Export a model that does not take that column, or prepare it outside the bundle and leave it Plain."
        )
    saved: dict[str, Any] = {"name": name, "shape": kind.shape, "dtype": kind.dtype}
    saved["classes"] = kind.classes and [str(label) for label in kind.classes]
    return {**saved, "of": kind.of} if kind.of else saved


def kind_from(saved: dict[str, Any]) -> Kind:
    return _KINDS[saved["name"]](saved["shape"], saved["dtype"], classes=saved["classes"], of=saved.get("of"))
