"""Keeping a pair of another resolution on exactly the area of its image."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.kinds import Kind
from stoker.columns.pairs.kinds import Measured, Paired
from stoker.columns.records import Crop, Pad, Record, Resize, Warp
from stoker.columns.schema import Schema
from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.kernels.geometry import same_shape


def grid_of(schema: Schema, name: str) -> int:
    """The least number of an image's pixels that is a whole number of pixels in all its pairs."""
    return math.lcm(*(kind.coarser for kind in schema.values() if isinstance(kind, Paired) and kind.of == name))


def on_grid(draw: Draw, grid: int, sizes: Array, slots: Indices) -> Iterator[Record | Recolour]:
    """The changes of `draw`, with each crop moved up and left to a multiple of `grid`."""
    for change in draw(sizes, slots):
        yield replace(change, corner=change.corner // grid * grid) if isinstance(change, Crop) else change


def after_step(step: str, name: str, kind: Paired, size: tuple[int | None, ...], is_resized: bool) -> Paired:
    """The kind of a pair that has followed its image to this size. A cut has to be a whole number of its pixels."""
    if not (is_resized or isinstance(kind, Measured)) and any(side and side % kind.coarser for side in size):
        raise Refusal(
            f"{step} gives {kind.of!r} the size {size}, and each pixel of {name!r} spans {kind.coarser} of its own. "
            f"Choose a multiple of {kind.coarser}."
        )
    return replace(kind, is_flush=True)


def scaled(
    changes: list[Record | Recolour], name: str, kind: Kind, owner: str, sizes: Array, slots: Indices
) -> Iterator[Record | Recolour]:
    """The owner's changes, for a column that shows the same area in these sizes."""
    is_first = True
    for change in changes:
        if isinstance(change, Recolour):
            yield change.take(slots)
            continue
        record = change.take(slots)
        sizes = sizes[-len(record.before) :]
        is_alike = np.array_equal(sizes, record.before)
        if is_first and len(sizes) == 2 and not is_alike:
            for theirs, own in zip(record.before.T.tolist(), sizes.T.tolist(), strict=True):
                _check_same_area(name, kind, own, owner, theirs)
        is_scaled = isinstance(kind, Paired) and not is_alike
        records = _followed(record, sizes, kind) if is_scaled else [record.scaled(sizes)]  # type: ignore[arg-type]
        sizes, is_first = records[-1].after, False
        yield from records


def _check_same_area(name: str, kind: Kind, own: list[int], owner: str, theirs: list[int]) -> None:
    (height, width), (low, narrow) = sorted((own, theirs), reverse=True)
    factor = round(height / low)
    spare = max(abs(height - factor * low), abs(width - factor * narrow))
    if not same_shape(theirs, own):
        problem = "They differ in shape, so they do not show the same area."
    elif type(kind) is Paired and not kind.is_flush and 0 < spare < (factor if factor > 1 else 4):
        problem = (
            f"That is just off {factor} to 1, so their pixels may not line up. If the larger was trimmed before it "
            f"was shrunk, as in the benchmarks of super-resolution, cut it to {factor} times the smaller in a map. "
            "If all of it was shrunk, pass stretch_masks=True to the reader."
        )
    else:
        return
    sides = f"{name!r} is {own[1]}x{own[0]} and belongs to {owner!r}, which is {theirs[1]}x{theirs[0]}"
    raise Refusal(f"{sides}. {problem}")


def ratios_of(kind: Kind, theirs: Array, sizes: Array) -> Array:
    """`sizes / theirs`, but for rounding, which would give pairs of several sizes to images of one."""
    scale = kind.scale if isinstance(kind, Paired) else 0
    return np.where((abs(theirs * scale - sizes) <= 0.5).all(axis=0), scale, sizes / theirs)


def _followed(record: Record, sizes: Array, kind: Paired) -> list[Record]:
    """Where the edges of a crop or padding fall inside the pair's pixels, those around it are cut and resampled."""
    size = np.rint(record.after * ratios_of(kind, record.before, sizes)).astype(np.int64).clip(1)
    if not isinstance(record, Crop | Pad):
        return [Resize(sizes, size, record.interpolation) if isinstance(record, Resize) else record.scaled(sizes)]
    corner = record.corner if isinstance(record, Crop) else -record.start
    start, stop = corner * sizes / record.before, (corner + record.after) * sizes / record.before
    first, last = np.floor(start).astype(np.int64), np.ceil(stop).astype(np.int64)
    outer = Crop(sizes, last - first, first)
    whole = replace(record, before=sizes, start=-first, end=last - sizes) if isinstance(record, Pad) else outer
    if not (between := ((first != start) | (last != stop) | (size != outer.size)).any(axis=0)).any():
        return [whole]
    step = (stop - start) / size
    (down, across), (top, left), zero = step, start - first + step / 2, np.zeros(len(between))
    matrix = np.array([[across, zero, left], [zero, down, top]])
    # Blending would invent depths at the edges of things, and where none was measured.
    filter = "nearest" if isinstance(kind, Measured) else "bicubic"
    return [whole, Warp(outer.size, size, matrix, between, filter, "nearest")]
