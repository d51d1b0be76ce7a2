"""A model's inputs at other sizes than it was traced at. Tracing follows one branch, and keeps no other."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from stoker.core.values import Batch
from stoker.train.serving.signature import LENGTH, Signature

#: The batch size, and then the size of each axis that may vary.
Size = tuple[int, ...]

# Attention takes memory by the square of a length, so larger inputs are not run.
_LONGEST, _MOST_VALUES = 4200, 1 << 21
_SCANNED = 2048


class Sizes:
    def __init__(self, signature: Signature, batches: list[Batch]) -> None:
        self._signature, self._example = signature, batches[0]
        # Inputs that were always of one size on an axis, as tokens and their mask are, change together.
        tied: dict[object, list[tuple[str, int]]] = {"batch": []}
        for name, form in signature.inputs.items():
            for axis in (axis for axis, size in enumerate(form.shape) if size is None):
                seen = axis, *(batch[name].shape[axis] for batch in batches)
                tied.setdefault("batch" if axis == form.axis else seen, []).append((name, axis))
        self._axes = list(tied.values())
        self.usual: Size = (2, *(max(2, self._example[name].shape[axis]) for (name, axis), *_ in self._axes[1:]))
        #: The places in a size that are changed at once: the batch's, each other, and all the others.
        others = range(1, len(self.usual))
        self.ways = list(dict.fromkeys([(0,), *((place,) for place in others), tuple(others) or (0,)]))

    def changed(self, way: tuple[int, ...], number: int) -> Size:
        return tuple(number if place in way else size for place, size in enumerate(self.usual))

    def shapes(self, size: Size) -> dict[str, list[int]]:
        shapes = {name: list(values.shape) for name, values in self._example.items()}
        for axes, number in zip(self._axes, size, strict=True):
            for name, axis in axes:
                shapes[name][axis] = number
        return shapes

    def inputs(self, size: Size) -> Batch:
        """The example, cut short or repeated."""
        inputs, shapes = {}, self.shapes(size)
        for name, values in self._example.items():
            places = (np.arange(wanted) % max(1, own) for wanted, own in zip(shapes[name], values.shape, strict=True))
            inputs[name] = values[np.ix_(*places)] if values.size else np.zeros(shapes[name], values.dtype)
        for name, pad in self._signature.pads.items():
            if name in inputs and name + LENGTH in inputs and pad.length is None:
                inputs[name + LENGTH][:] = shapes[name][0 if pad.time_major else 1]
        return inputs

    def can_run(self, size: Size) -> bool:
        def values(of: Size) -> int:
            return sum(map(math.prod, self.shapes(of).values()))

        short = all(number <= max(_LONGEST, 2 * usual) for number, usual in zip(size, self.usual, strict=True))
        return short and values(size) <= max(_MOST_VALUES, 20 * values(self.usual))

    def spread(self, large: bool) -> list[Size]:
        """The smallest sizes, an odd and an even one, and if `large` some that are far beyond the usual."""
        sizes = [self.changed((0,), number) for number in (1, 3, 33)]
        for way in self.ways[1:]:
            usual = self.usual[way[0]]
            sizes += [self.changed(way, number) for number in (1, 2, usual + 1, usual + 2)]
        sizes += [self.changed(self.ways[-1], number) for number in (65, 257, 1025) if large and len(self.usual) > 1]
        return list(filter(self.can_run, sizes))

    def breaking(self, holds: Callable[[dict[str, list[int]]], bool], numbers: Iterable[int]) -> list[Size]:
        """For each way, the nearest sizes at which a condition fails and one twice as large. It names `numbers`."""
        near = {number + step for number in numbers for step in (-1, 0, 1) if number > 1}
        tried = {*range(1, _SCANNED), *(2**power for power in range(31)), *near}
        sizes = []
        for way in self.ways:
            failing = [number for number in tried if not holds(self.shapes(self.changed(way, number)))]
            nearest = sorted(failing, key=lambda number: abs(number - self.usual[way[0]]))[:2]
            sizes += [self.changed(way, number) for number in nearest]
            sizes += filter(self.can_run, (self.changed(way, 2 * number) for number in nearest[:1]))
        return sizes
