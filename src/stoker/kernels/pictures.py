"""The fused kernel's input: pictures whose sizes are known and whose pixels are yet to be made."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices, counting
from stoker.kernels import native, plain
from stoker.kernels.geometry import FILTERS, changes_nothing

#: Arrays of three axes. One array that holds them all spares the making of a view of each.
Arrays = list[Array] | Array


class Finish(NamedTuple):
    """The last stages of a pass: `pixel * scale + bias` for each channel in float32, and the layout.

    In their place, uint8 pixels can become `lookup[channel, pixel]`, which keeps another library's rounding.
    """

    filter: str
    scale: Array | None = None
    bias: Array | None = None
    channels_first: bool = False
    lookup: Array | None = None

    def native_arguments(self) -> tuple[int, bytes, bytes, bytes, bool]:
        return (
            FILTERS.index(self.filter),
            _floats(self.scale),
            _floats(self.bias),
            _floats(self.lookup),
            self.channels_first,
        )

    def write(self, picture: Array, out: Array) -> None:
        """The plain twin of these stages."""
        if self.scale is not None and self.bias is not None:
            # In the output, and along whole rows: NumPy is slow on a short innermost axis.
            self._place(picture, out)
            for change, values in ((np.multiply, self.scale), (np.add, self.bias)):
                change(out, values[:, None, None] if self.channels_first else np.tile(values, (out.shape[1], 1)), out)
            return
        if self.lookup is not None:
            picture = self.lookup[np.arange(len(self.lookup)), picture]
        self._place(picture, out)

    def _place(self, picture: Array, out: Array) -> None:
        is_usual = self.channels_first and len(out) == 3 and picture.dtype == out.dtype == np.float32
        if is_usual and picture.flags.c_contiguous and picture.flags.aligned and (kernels := native.augment_kernels()):
            kernels.to_planes(picture, out)
        else:
            out[...] = picture.transpose(2, 0, 1) if self.channels_first else picture


def _floats(values: Array | None) -> bytes:
    return b"" if values is None else np.asarray(values, np.float32).tobytes()


class Group(Protocol):
    """Opened pictures of one type and number of channels."""

    #: Heights and widths, shaped (pictures, 2).
    sizes: Array
    channels: int
    dtype: np.dtype[Any]

    def render(self, table: Array, finish: Finish, outs: Any) -> None:
        """Write each picture, as its row of the geometry table says, to its contiguous output among the `Arrays`."""
        ...

    def some(self, chosen: slice) -> "Group":
        """A run of these pictures, which is valid as long as they are."""
        ...


class Pictures(Protocol):
    """A batch's pictures or volumes, not opened yet.

    One that can tell sizes cheaply also has `sizes(rows)`, and one that gains from opening more at once, if they are
    resized as they are decoded, has `large_groups(rows)`.
    """

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        """Open these rows, a bounded amount at a time. A group is valid until the next is asked for."""
        ...


class Decoded:
    """A group of (height, width, channels) arrays, or one volume."""

    def __init__(self, arrays: Arrays, sizes: Array | None = None) -> None:
        """Give `sizes` where they are known: asking each array shows in batches of small pictures."""
        self.arrays = arrays
        self.sizes = np.array([array.shape[:-1] for array in arrays], np.int64) if sizes is None else sizes
        first = arrays[0]
        self.channels, self.dtype = first.shape[-1], first.dtype

    def some(self, chosen: slice) -> "Decoded":
        return Decoded(self.arrays[chosen], self.sizes[chosen])

    def render(self, table: Array, finish: Finish, outs: Arrays) -> None:
        work.enter("resize")
        engine = native.engine()
        if engine is not None and self.dtype == np.uint8 and self.channels <= 4:
            engine.render_arrays(self.arrays, table, outs, *finish.native_arguments())
            return
        unchanged = changes_nothing(table, self.sizes)
        for array, axes, out in zip(self.arrays, table, outs, strict=True):
            work.checkpoint()
            finish.write(array if unchanged else plain.reshape(array, axes, finish.filter), out)


def views_at(stacked: Array, rows: Indices) -> Arrays:
    """These rows of an array, without a copy."""
    if len(rows) == len(stacked) and rows is counting(0, len(rows)):
        return stacked
    first = rows.item(0)
    is_run = rows.tolist() == list(range(first, first + len(rows)))
    return stacked[first : first + len(rows)] if is_run else list(map(stacked.__getitem__, rows.tolist()))


def decoded_groups(rows: Sequence[int], arrays: Sequence[Array]) -> Iterator[tuple[Indices, Decoded]]:
    """Sort arrays into groups. A volume is a group by itself."""
    alike: dict[object, list[int]] = {}
    for slot, array in enumerate(arrays):
        alike.setdefault((array.shape[2], array.dtype) if array.ndim == 3 else slot, []).append(slot)
    for slots in alike.values():
        yield np.array([rows[slot] for slot in slots]), Decoded([arrays[slot] for slot in slots])


@dataclass(frozen=True, eq=False)
class InMemory:
    """Images, volumes or masks that are arrays already. They are only read, so they may be views of a memory map."""

    arrays: Sequence[Array] | Array
    is_mask: bool = False
    #: Called once they have been read, to raise if their map has not held still.
    check: Callable[[], object] | None = None
    axes: int = 2
    #: They are views of what the dataset holds anyway.
    is_borrowed: bool = False

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        arrays = self.arrays
        if self.axes == 2 and isinstance(arrays, np.ndarray) and arrays.dtype != object:
            # They are all as the first is.
            stacked = arrays if self._picture(arrays[0]).ndim < arrays.ndim else arrays[..., None]
            sizes = np.empty((len(rows), 2), np.int64)
            sizes[:] = arrays.shape[1:3]
            yield rows, Decoded(views_at(stacked, rows), sizes)
        else:
            yield from decoded_groups(rows.tolist(), [self._picture(arrays[row]) for row in rows.tolist()])
        if self.check is not None:
            self.check()

    def _picture(self, array: Array) -> Array:
        fits = isinstance(array, np.ndarray) and self.axes <= array.ndim <= self.axes + (not self.is_mask)
        if not fits or not array.size:
            what = "a mask" if self.is_mask else "an image" if self.axes == 2 else "a volume"
            sides = "depth, " * (self.axes == 3) + "height, width" + ", channels" * (not self.is_mask)
            raise DataError(f"expected {what} shaped ({sides}); got {getattr(array, 'shape', type(array).__name__)}.")
        return array if array.ndim > self.axes else array[..., None]


@dataclass(frozen=True, eq=False)
class Some:
    """Those of the pictures at `rows`, which ascend."""

    pictures: Pictures
    rows: Indices

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        return ((self.rows.searchsorted(found), group) for found, group in self.pictures.groups(self.rows[rows]))


def unwrapped(pictures: Pictures, rows: Indices) -> tuple[Pictures, Indices]:
    """The source behind any `Some`, and these rows' numbers there."""
    while isinstance(pictures, Some):
        rows, pictures = pictures.rows[rows], pictures.pictures
    return pictures, rows


def sizes_of(pictures: Pictures, rows: Indices) -> Array:
    """The sizes of these rows, which ascend, shaped (rows, axes)."""
    pictures, rows = unwrapped(pictures, rows)
    if hasattr(pictures, "sizes"):
        return np.asarray(pictures.sizes(rows))
    return in_order((found, group.sizes) for found, group in pictures.groups(rows))


def in_order(pieces: Iterable[tuple[Indices, Array]]) -> Array:
    """The values of some rows at a time, by rising row."""
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    return np.asarray(values[rows.argsort()])
