"""Running the live model on a few real samples, to learn its shapes and to check what is exported."""

import itertools
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.errors import SampleError, StokerError, reason, some, warn
from stoker.core.extras import require
from stoker.core.values import Array, Batch, common_shape, evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.train.exporting.sizes import Size, Sizes
from stoker.train.serving.signature import (
    LENGTH,
    Input,
    Output,
    Runner,
    Signature,
    as_input,
    identifier,
    leaves,
    mapped,
)

_LOOKED_AT, _RUN = 32, 4
_MOST_PADDING = 128


class Probes:
    """Some rows together, one of them alone, and each alone if their shapes differ."""

    def __init__(self, data: Dataset, signature: Signature) -> None:
        #: The rows that are run, longest first as packed sequences need, and each as a batch of one.
        self.rows, self.singles = _chosen(data, signature)
        names = list(dict.fromkeys(leaves(signature.nesting)))
        differing = {name for name in names if len({as_input(one[name]).shape for one in self.singles}) > 1}
        signature = replace(signature, alone=not differing.issubset(signature.pads))
        rows = self.rows[:1] if signature.alone else self.rows
        together = data.tree.taken(np.sort(np.arange(_RUN) % len(rows)).choose(rows))
        whole = replace(signature, alone=False).loader(together, _RUN).batch(0, 0)
        inputs = {name: _input(name, [whole, *self.singles], signature) for name in names}
        self.signature = replace(signature, inputs=inputs)
        self.example = self.signature.conformed(whole)
        first = {name: values[:1] for name, values in whole.items()} | self.signature.taken(self.example, [0])
        self._batches = [whole, first, *(self.singles if differing or signature.pads else ())]
        self._expected: list[list[Any]] = []
        self.sizes = Sizes(self.signature, [self.signature.conformed(batch) for batch in self._batches])

    def learn(self, call: Callable[[Batch], Any]) -> Signature:
        """The signature with its outputs. A lone row is given twice, since models often squeeze its axis away."""
        signature = self.signature
        inputs = [signature.conformed(batch) for batch in self._batches]
        inputs[1:] = [signature.taken(one, [0, 0]) for one in inputs[1:]]
        self._call = call
        try:
            results = [call(one) for one in inputs]
            again = list(leaves(call(inputs[1])))
        except Exception as error:
            given = some(f"{name!r} as {values.dtype} {values.shape}" for name, values in inputs[0].items())
            raise StokerError(
                f"cannot export: the model fails on {given}. If those are not its inputs, name them with inputs=.\n"
                f"  {reason(error)}"
            ) from error
        flat = [list(leaves(result)) for result in results]
        if not all(map(_agree, flat[1], again)):
            raise StokerError(
                "cannot export: the model gives another result each time, even in evaluation mode. "
                "A dropout function needs the model's training flag."
            )
        outputs = [self._output([each[number] for each in flat], inputs) for number in range(len(flat[0]))]
        numbers = itertools.count()
        structure = mapped(results[0], lambda _: next(numbers), list)
        self.signature = signature = replace(signature, outputs=outputs, structure=structure)
        doubled = replace(signature, fewest=2)
        self._expected = [doubled.run(lambda _: each, batch) for each, batch in zip(flat, self._batches, strict=True)]  # noqa: B023
        self._axes = [output.ndim for output in flat[0]]
        if self._heeds_batch_mates():
            cause = "It seems not to mask the padding" if signature.pads else "It seems to mix a batch's rows"
            warn(f"the model's result for a sample depends on the rest of its batch, so each is served alone. {cause}.")
            self.signature = replace(signature, alone=True)
        return self.signature

    @property
    def outputs(self) -> list[Any]:
        """Each of the live model's outputs for some rows, once `learn` has run."""
        return self._expected[0]

    def check(self, signature: Signature, runner: Runner) -> None:
        """Raise unless `runner` gives what the live model gave."""
        for batch, expected in zip(self._batches, self._expected, strict=True):
            for found, wanted in zip(signature.run(runner, batch), expected, strict=True):
                if not all(map(_agree, found, wanted)):
                    shapes = some(as_input(batch[name]).shape for name in signature.inputs)
                    raise StokerError(f"its results differ from the live model's, on a batch of shape {shapes}.")

    def check_sizes(self, runner: Runner, sizes: Iterable[Size]) -> None:
        """Raise unless `runner` gives the live model's result at each of the sizes that the model takes."""
        for size in dict.fromkeys(sizes):
            inputs = self.sizes.inputs(size)
            if (expected := self._live(inputs)) is not None and not _same(_attempt(runner, inputs), expected):
                raise StokerError(
                    f"it does not give the live model's results on a batch of shape "
                    f"{some(values.shape for values in inputs.values())}. The model seems to branch on a size. "
                    "Use operations that need no branch, or give it one size with stoker.Pad(length=...) or T.Resize."
                )

    def for_short_inputs(self, signature: Signature, runner: Runner) -> Signature:
        """Tracing takes every size for 2 or more, and leaves no guard against 1 or 0."""
        sizes, ways = self.sizes, self.sizes.ways[1:]
        if ways and signature.pads and self._live(sizes.inputs(sizes.changed(ways[-1], 1))) is None:
            lengths = range(2, min(max(sizes.usual[1:]), _MOST_PADDING) + 1)
            taken = (n for n in lengths if _attempt(runner, self._inputs(signature, ways[-1], n)) is not None)
            return replace(signature, padded_to=next(taken, 0))
        for number, way in itertools.product((1, 0) if signature.pads else (1,), ways):
            inputs = self._inputs(signature, way, number)
            found, expected = _attempt(runner, inputs), self._live(inputs)
            if found is not None and expected is not None and not _same(found, expected):
                return replace(signature, shortest=number + 1)
        return signature

    def _inputs(self, signature: Signature, way: tuple[int, ...], number: int) -> Batch:
        return self.sizes.inputs((max(2, signature.fewest), *self.sizes.changed(way, number)[1:]))

    def _live(self, inputs: Batch) -> list[Array] | None:
        """None if the model does not take this size, or squeezes an axis of one away."""
        outputs = _attempt(lambda given: list(leaves(self._call(given))), inputs)
        return outputs if outputs and [output.ndim for output in outputs] == self._axes else None

    def _output(self, results: list[Array], inputs: list[Batch]) -> Output:
        whole, pair = results[0].shape, results[1].shape
        axes = [axis for axis, sizes in enumerate(zip(whole, pair, strict=False)) if sizes == (_RUN, 2)]
        if len(axes) != 1 or len(whole) != len(pair):
            raise StokerError(
                f"cannot export: an output has shape {whole} for {_RUN} samples and {pair} for 2, "
                "so it has no row for each sample. Return predictions only, and no loss."
            )
        widths = {
            name: [one[name].shape[1 - self.signature.inputs[name].axis] for one in inputs]
            for name in self.signature.pads
            if name in inputs[0]
        }
        sizes = np.delete(np.array([result.shape for result in results]), axes[0], 1).T.tolist()
        varying = [len(set(found)) > 1 for found in sizes]
        follows = [
            next((name for name in widths if varies and widths[name] == found), None)
            for varies, found in zip(varying, sizes, strict=True)
        ]
        return Output(axes[0], any(varying), follows)

    def _heeds_batch_mates(self) -> bool:
        whole, first, *singles = self._expected
        slots = np.sort(np.arange(_RUN) % (1 if self.signature.alone else len(self.rows)))
        pairs = [(0, first), *((slot, singles[row]) for slot, row in enumerate(slots) if singles)]
        return not all(_agree(one[n][0], rows[slot]) for slot, one in pairs for n, rows in enumerate(whole))


def check_onnx(path: Path, probes: Probes, sizes: list[Size]) -> None:
    """An ONNX file has no guards, so it must give the model's results at these other sizes too."""
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def run(inputs: Batch) -> list[Array]:
        named = {identifier(name): values for name, values in inputs.items()} | inputs
        return session.run(None, {given.name: named[given.name] for given in session.get_inputs()})

    probes.check(probes.signature, run)
    probes.check_sizes(run, sizes)


def _attempt(runner: Runner, inputs: Batch) -> list[Array] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return runner(inputs)
    except Exception:
        return None


def _same(found: list[Array] | None, expected: list[Array]) -> bool:
    return found is not None and all(map(_agree, found, expected))


def _chosen(data: Dataset, signature: Signature) -> tuple[list[int], list[Batch]]:
    """Rows from all over the data, with the largest and the smallest of those looked at."""
    rows = evenly_spread(len(data), _LOOKED_AT)
    loader, found, failures = signature.loader(data.tree.taken(rows), 1), {}, []
    for number, row in enumerate(rows.tolist()):
        try:
            found[row] = loader.batch(0, number)
        except SampleError as error:
            failures.append(error)
    if not found:
        raise failures[0]

    def size(row: int) -> list[int]:
        lengths = [int(found[row][name + LENGTH][0]) for name in signature.pads]
        return [*lengths, sum(as_input(values).size for values in found[row].values())]

    ranked = sorted(found, key=size, reverse=True)
    chosen = [ranked[place] for place in evenly_spread(len(ranked), _RUN)]
    return chosen, [found[row] for row in chosen]


def _input(name: str, batches: list[Batch], signature: Signature) -> Input:
    arrays, pad = [as_input(batch[name]) for batch in batches], signature.pads.get(name)
    if arrays[0].dtype.kind not in "biufc" and not all(isinstance(value, str) for value in arrays[0].flat):
        raise StokerError(
            f"cannot export: the input {name!r} holds a {type(arrays[0].flat[0]).__name__}, not numbers or text. "
            "Give each of its arrays a column, and nest those with fields=."
        )
    shape = list(common_shape(array.shape for array in arrays))
    axis = int(pad is not None and pad.time_major)
    shape[axis] = None
    if pad is not None and pad.length is None:
        shape[1 - axis] = None
    return Input(arrays[0].dtype.name, shape, axis)


def _agree(found: Array, wanted: Array) -> bool:
    found, wanted = np.asarray(found), np.asarray(wanted)
    if found.shape != wanted.shape or wanted.dtype.kind not in "fc":
        return np.array_equal(found, wanted)
    share = 2e-2 if wanted.dtype == np.float16 else 1e-3
    scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return bool(np.allclose(found, wanted, 0, share * scale + 1e-5, equal_nan=True))
