"""The arrays that a model takes and gives, and running it on a batch of any size."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from stoker.columns.pad import Pad
from stoker.core.conversion import converted
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch
from stoker.dataset.dataset import Dataset
from stoker.loading.loader import Loader

#: Runs a model on its named inputs, and gives its outputs in a flat list.
Runner = Callable[[Batch], list[Array]]

LENGTH = "_length"
_USUAL_BATCH, _VALUES_A_BATCH = 32, 1 << 14


@dataclass(frozen=True)
class Input:
    dtype: str
    #: A batch's shape, with None on the batch's axis and wherever sizes vary.
    shape: list[int | None]
    axis: int


@dataclass(frozen=True)
class Output:
    #: The axis that counts samples.
    axis: int
    #: Samples differ in shape.
    varies: bool = False
    #: For each of a sample's axes, the padded column whose length it has, if any.
    follows: list[str | None] = field(default_factory=list)


@dataclass(frozen=True)
class Signature:
    #: The inputs' names, nested as the model takes them.
    nesting: Any
    pads: dict[str, Pad]
    channels: str
    #: The type that the loader rounded each of these pictures to, such as bfloat16.
    rounded: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    #: The outputs' numbers, nested as the model gives them.
    structure: Any = 0
    #: The batch sizes that the saved model takes. Other batches are filled or cut.
    fewest: int = 1
    most: int | None = None
    #: Samples cannot share a batch: they differ in size and are not padded, or would change each other's results.
    alone: bool = False
    #: The model needs sequences of this length, so shorter ones get more padding.
    padded_to: int = 0
    #: On an axis that is shorter, the saved model would not give the live model's result.
    shortest: int = 0

    @property
    def usual_batch_size(self) -> int:
        """Rows of a few numbers go in large batches, since calling the model costs more than they do."""
        shapes = [form.shape[: form.axis] + form.shape[form.axis + 1 :] for form in self.inputs.values()]
        if any(None in shape for shape in shapes) or any(form.dtype == "object" for form in self.inputs.values()):
            return _USUAL_BATCH
        return max(_USUAL_BATCH, _VALUES_A_BATCH // max(4, sum(math.prod(filter(None, shape)) for shape in shapes)))

    def loader(self, data: Dataset, batch_size: int) -> Loader:
        """Batches of the inputs, and of the length of each that is padded."""
        names = [*leaves(self.nesting), *(name + LENGTH for name in self.pads)]
        size, named = 1 if self.alone else min(batch_size, self.most or batch_size), {name: name for name in names}
        return Loader(data, size, fields=named, collate=self.pads, channels=self.channels, world_size=1)

    def conformed(self, batch: Batch) -> Batch:
        """The inputs, as the model was exported for."""
        inputs = {name: _conformed(name, as_input(batch[name]), form) for name, form in self.inputs.items()}
        return inputs | {name: self._long_enough(name, inputs[name]) for name in self.pads if name in inputs}

    def _long_enough(self, name: str, values: Array) -> Array:
        pad, axis = self.pads[name], 1 - self.inputs[name].axis
        if pad.length or (lacking := self.padded_to - values.shape[axis]) <= 0:
            return values
        widths = [(0, 0)] * values.ndim
        widths[axis] = (lacking, 0) if pad.side == "left" else (0, lacking)
        return np.pad(values, widths, constant_values=pad.value)

    def count(self, inputs: Batch) -> int:
        name, form = next(iter(self.inputs.items()))
        return int(inputs[name].shape[form.axis])

    def taken(self, inputs: Batch, rows: Any) -> Batch:
        return {name: inputs[name].take(rows, form.axis) for name, form in self.inputs.items()}

    def run(self, runner: Runner, batch: Batch) -> list[Any]:
        """Each output with a row a sample: an array, or a list without the padding."""
        inputs = self.conformed(batch)
        for name, given in self.inputs.items():
            shape = inputs[name].shape
            if any(shape[n] < self.shortest for n, size in enumerate(given.shape) if not size and n != given.axis):
                raise DataError(
                    f"the model takes another branch for {name!r} of shape {shape}, which was not exported."
                )
        count = self.count(inputs)
        if count < self.fewest:
            inputs = self.taken(inputs, np.arange(self.fewest) % count)
        results: list[Any] = []
        for form, values in zip(self.outputs, runner(inputs), strict=True):
            if values.ndim <= form.axis or values.shape[form.axis] != max(count, self.fewest):
                raise DataError(f"the model gave an output of shape {values.shape} for {count} samples.")
            rows = np.moveaxis(values, form.axis, 0)[:count]
            results.append([self._cut(row, form, batch, n) for n, row in enumerate(rows)] if form.varies else rows)
        return results

    def _cut(self, row: Array, form: Output, batch: Batch, slot: int) -> Array:
        spans = []
        for size, name in zip(row.shape, form.follows, strict=True):
            length = size if name is None else int(batch[name + LENGTH][slot])
            spans.append(slice(size - length, size) if name and self.pads[name].side == "left" else slice(length))
        return row[tuple(spans)].copy()

    def to_dict(self) -> dict[str, Any]:
        saved = asdict(self)
        for pad in saved["pads"].values():
            value = np.asarray(pad["value"]).item()
            pad["value"] = value if np.isfinite(value) else str(value)
        return saved

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Signature":
        pads = {
            name: Pad(**{**pad, "value": float(pad["value"])} if isinstance(pad["value"], str) else pad)
            for name, pad in saved["pads"].items()
        }
        inputs = {name: Input(**form) for name, form in saved["inputs"].items()}
        return cls(**{**saved, "pads": pads, "inputs": inputs, "outputs": [Output(**o) for o in saved["outputs"]]})


def identifier(name: str) -> str:
    """A column's name as TensorFlow takes it for an input."""
    return re.sub("[^A-Za-z0-9_]", "_", name)


def as_input(values: Any) -> Array:
    return values if isinstance(values, np.ndarray) else np.array(values, object)


def leaves(nest: Any) -> Iterator[Any]:
    """What is in a nesting of tuples, lists, dicts and dataclasses. Keys are sorted, as TensorFlow sorts them."""
    parts = _parts(nest)
    if parts is None:
        yield nest
    else:
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from leaves(part)


def mapped(nest: Any, change: Callable[[Any], Any], sequence: type = tuple) -> Any:
    """The nesting as plain dicts and sequences, with each leaf changed in the order of `leaves`."""
    parts = _parts(nest)
    if isinstance(parts, dict):
        return {key: mapped(part, change, sequence) for key, part in parts.items()}
    return change(nest) if parts is None else sequence([mapped(part, change, sequence) for part in parts])


def _parts(nest: Any) -> dict[str, Any] | list[Any] | None:
    if is_dataclass(nest) and not isinstance(nest, Mapping):
        nest = {part.name: getattr(nest, part.name) for part in fields(nest)}
    if isinstance(nest, Mapping):
        return {str(key): nest[key] for key in sorted(nest) if nest[key] is not None}
    return [part for part in nest if part is not None] if isinstance(nest, list | tuple) else None


def _conformed(name: str, values: Array, form: Input) -> Array:
    sizes = zip(form.shape, values.shape, strict=False)
    if values.ndim != len(form.shape) or any(size not in (None, found) for size, found in sizes):
        raise DataError(f"the model takes {name!r} in batches of shape {tuple(form.shape)}; got {values.shape}.")
    return converted(values, form.dtype, f"the model's input {name!r}", rounding=True)
