"""Declaring a column's kind."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import Deferred
from stoker.columns.kinds import Image, Kind, Mask, Plain, Volume
from stoker.columns.objects.uncast import declared
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.columns.widening import check_widening
from stoker.core import work
from stoker.core.arguments import nearest
from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal, some
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch, as_array, is_missing, stacked, stacked_pictures
from stoker.dataset.joining.names import composed
from stoker.dataset.sources.masks import laid_on, picture_under, reopened_as_masks
from stoker.kernels.encoded import Encoded

_TEXT = ("str", "bytes")


@dataclass(frozen=True)
class Declare:
    """Give a column a kind, and bring its values to the kind's shape and type."""

    column: str
    kind: Kind
    #: The user's code has regrouped the labels, so the classes that the column had no longer count.
    regrouped: bool = False

    __name__ = "cast"

    def bind(self, schema: Schema) -> Action:
        if not isinstance(self.kind, Kind):
            raise TypeError(f"cast takes kinds, as in cast({self.column}=stoker.Image()); got {self.kind!r}.")
        old, new = schema.kind(self.column), self.kind
        old = replace(old, classes=None) if self.regrouped else old
        if new.big_endian:
            raise ValueError(
                f"cast reads raw bytes as little-endian. Declare {self.column!r} as {new.dtype!r}, "
                "and call byteswap() on it in map_batch."
            )
        self.check_classes(old)
        if old.mixed_scales and isinstance(new, Image | Volume) and not schema.stale:
            check_widening(f"column {self.column!r}", ("uint8", old.dtype), 2, are_pictures=True)
        known = Kind() if schema.stale or old.dtype == "bytes" else old
        shape, dtype = known.shape if new.shape is None else new.shape, new.dtype or known.dtype
        # A mask loses the channel axis of the picture that it was.
        drops_channel = isinstance(new, Mask) and new.shape is None and isinstance(old, Image | Volume)
        if drops_channel:
            shape, dtype = shape and shape[:-1], new.dtype
        if shape is not None and len(shape) == self._axes_without_channels:
            shape = (*shape, 1)
        numbers_classes = bool(new.classes) and not old.classes and not isinstance(new, Image | Mask | Volume)
        if numbers_classes and not new.dtype and (old.dtype in _TEXT or (dtype, shape) == ("bool", ())):
            dtype = "int64"
        said = old if getattr(old, "__declared__", False) else new
        kind = declared(replace(new, shape=shape, dtype=dtype, classes=new.classes or old.classes), [said])
        unchanged = self.only_names_the_kind(known) and type(old) is type(new)
        in_files = isinstance(new, Mask) and (isinstance(old, Image) or old.dtype in ("bytes", None))
        after = {**schema, self.column: kind}
        under = picture_under(self.column, after) if in_files else None
        axes_with_channel = (3 if isinstance(old, Image) else 4) if drops_channel else None
        run = partial(self._run, axes_with_channel, unchanged, numbers_classes, under)
        if old.header_of and new.dtype not in (None, "object", *_TEXT):
            if not schema.stale:
                raise self._serialized()
            run = partial(self._run_without_headers, old.header_of, run)
        decodes = isinstance(new, Image | Mask) and new.dtype is None and known.dtype is None
        reads = (self.column, under) if under else (self.column,)
        if decodes and isinstance(new, Image) and not isinstance(old, Image):
            masks = {n: k for n, k in after.items() if isinstance(k, Mask) and picture_under(n, after) == self.column}
            if masks:
                run = partial(self._run_under, tuple(masks), run)
                return Action(run, (self.column, *masks), {self.column: kind, **masks}, deferred=True, cheap=False)
        return Action(run, reads, {self.column: kind}, deferred=True, cheap=not decodes)

    def check_classes(self, old: Kind) -> None:
        new = self.kind
        # An empty name stands where a number has no class, as among COCO's.
        names = [name for name in new.classes or () if name != ""]
        if new.classes and (len(set(names)) < len(names) or new.dtype in _TEXT):
            raise ValueError(f"classes are different names, and make {self.column!r} numbers; got {some(new.classes)}.")
        if new.classes and old.classes not in (None, new.classes):
            raise DataError(
                f"column {self.column!r} has the classes {some(old.classes or ())}. Give others to its reader."
            )

    def _run_without_headers(self, header_of: Any, run: Any, batch: Batch, keys: Keys) -> Any:
        """The user's code may have parsed the tensors, or left them as they were."""
        if any(isinstance(value, bytes) and header_of(value) for value in batch[self.column]):
            raise self._serialized()
        return run(batch, keys)

    def _serialized(self) -> Refusal:
        return Refusal(
            f"column {self.column!r} holds serialized tensors, and not all are of a type that can be read. "
            f"To take their bytes, headers included, give read_tfrecord raw={self.column!r}."
        )

    def _run_under(self, masks: tuple[str, ...], run: Any, batch: Batch, keys: Keys) -> Batch:
        """Masks that were declared before their picture turn with it too."""
        pictures = run(batch, keys)
        return {**pictures, **{name: laid_on(batch[name], pictures[self.column]) for name in masks}}

    def only_names_the_kind(self, old: Kind) -> bool:
        """Whether values of the `old` kind pass unchanged."""
        new = self.kind
        adds_channels = self._axes_without_channels and len(old.shape or ()) <= self._axes_without_channels
        drops_channel = isinstance(new, Mask) and isinstance(old, Image | Volume)
        same = new.shape in (None, old.shape) and new.dtype in (None, old.dtype)
        return same and not (adds_channels or drops_channel or new.classes or old.dtype == "bytes")

    @property
    def _axes_without_channels(self) -> int | None:
        return 2 if isinstance(self.kind, Image) else 3 if isinstance(self.kind, Volume) else None

    def _run(
        self, axes: int | None, unchanged: bool, numbers_classes: bool, under: str | None, batch: Batch, keys: Keys
    ) -> Batch:
        values, is_mask = batch[self.column], isinstance(self.kind, Mask)
        if isinstance(self.kind, Image | Mask) and self.kind.dtype is None and _all(bytes, values):
            values = Pending.of(Encoded(values), len(values))
            unchanged = self.kind.shape is None and not is_mask
        if isinstance(values, Deferred):
            if is_mask and isinstance(values, Pending) and (masks := reopened_as_masks(values)) is not None:
                values = laid_on(masks, batch[under] if under else None)
                axes, unchanged = None, self.kind.shape is None and self.kind.dtype is None
            if unchanged:
                return {self.column: values}
            values = values.realize()
            work.enter("cast")
        # A map may have dropped the channel axis already.
        if len(values) and axes == getattr(values[0], "ndim", -1):
            values = self._grey(values) if isinstance(values, np.ndarray) else list(map(self._grey, values))
        return {self.column: self.converted(values, numbers_classes)}

    def converted(self, values: Any, numbers_classes: bool) -> Any:
        return self._column(self._numbered(values) if numbers_classes else values)

    def _numbered(self, values: Any) -> Any:
        """Class numbers, from names, lists of names, or numbers that may themselves be the names."""
        if isinstance(values, list) and set(map(type, values)) == {str}:
            with suppress(KeyError):
                return np.fromiter(map(self._class_numbers.__getitem__, values), np.int64, len(values))
        if _all(str | None, values) or (self.kind.dtype is None and _all(bytes, values)):
            return np.array([self._class_number(name) for name in self._text(values)], np.int64)
        if _all(list, values) and all(_all(str, names) for names in values):
            return stacked(list(map(self._numbered, values)))
        if not isinstance(values, np.ndarray) or values.ndim > 1 or values.dtype.kind not in "biuf":
            return values
        if values.dtype == bool:
            flags = {name.lower(): number for name, number in self._class_numbers.items()}
            return np.where(values, flags.get("true", 1), flags.get("false", 0))
        if all(str(name).lstrip("-").isdecimal() for name in self.kind.classes or ()):
            names = [str(value).removesuffix(".0") for value in values.tolist()]
            return self._numbered(names).astype(values.dtype)
        # Negative numbers pass, since losses take them for "no label".
        if (beyond := values >= (count := len(self.kind.classes or ()))).any():
            raise DataError(
                f"column {self.column!r} holds {values[beyond][0]}, but its {count} classes are numbered from 0."
            )
        return values

    def _grey(self, values: Array) -> Array:
        if values.shape[-1] > 1 and (values != values[..., :1]).any():
            raise DataError(f"column {self.column!r} has channels that differ, and a mask has one number a pixel.")
        return values[..., 0]

    def _column(self, values: Any) -> Any:
        if self.kind.dtype in _TEXT:
            return self._text(values)
        if _all(str | None, values):
            if self.kind.dtype is None:
                return values
            values = self._parsed(values)
        elif _all(bytes, values) and len(set(map(len, values))) == 1:
            values = self._unpacked(values)
        if isinstance(values, np.ndarray):
            return self._conformed(values)
        stack = stacked_pictures if isinstance(self.kind, Image | Volume) else stacked
        if self._conform_already(values):
            return stack(values)
        rows = (self._unpacked([value]) if isinstance(value, bytes) else as_array(value)[None] for value in values)
        try:
            return stack([self._conformed(row)[0] for row in rows])
        except ValueError:
            # Lists of uneven depth make no array, and a bare `Plain()` asks for none.
            if self.kind != Plain() or not _all(list | None, values):
                raise
            return values

    def _conform_already(self, values: Any) -> bool:
        """Whether they are arrays that differ only in a length that is free, and the first is as declared."""
        if not isinstance(values, list) or set(map(type, values)) != {np.ndarray} or (self.kind.shape or [None])[0]:
            return False
        first = values[0][None]
        if self.kind.shape == () or len({(value.dtype, value.ndim, value.shape[1:]) for value in values}) > 1:
            return False
        return first.ndim > 1 and first.dtype.kind in "biufc" and self._conformed(first) is first

    def _text(self, values: Any) -> list[Any]:
        # `tolist` makes whole numbers of nanoseconds.
        items = values.tolist() if isinstance(values, np.ndarray) and values.dtype.name[-4:] != "[ns]" else values
        if self.kind.dtype == "bytes":
            return [item.encode() if isinstance(item, str) else item for item in items]
        return [item.decode() if isinstance(item, bytes) else None if is_missing(item) else str(item) for item in items]

    def _class_number(self, name: str | None) -> int:
        number = None if name is None else self._class_numbers.get(composed(name))
        if number is None:
            classes = list(self._class_numbers)
            raise DataError(
                f"column {self.column!r} holds {name!r}; the classes are {some(classes)}.{nearest(name, classes)}"
            )
        return number

    def _number(self, cell: Any) -> float:
        try:
            if is_missing(cell):
                return np.nan
            text = str(cell).strip()
            return int(text) if text.lstrip("+-").isdecimal() else float(cell)
        except (TypeError, ValueError):
            raise DataError(f"column {self.column!r} holds {cell!r}, which is not a number.") from None

    @cached_property
    def _class_numbers(self) -> dict[str, int]:
        names = self.kind.classes or ()
        has_gaps = names.count("") > 1
        return {composed(str(name)): number for number, name in enumerate(names) if name != "" or not has_gaps}

    def _unpacked(self, values: list[bytes]) -> Array:
        """Raw little-endian values of one length, each copied once."""
        if self.kind.dtype is None:
            raise DataError(f"column {self.column!r} holds raw bytes, so its kind needs a dtype and a shape.")
        dtype, size = np.dtype(self.kind.dtype).newbyteorder("<"), len(values[0])
        if size % dtype.itemsize:
            raise DataError(f"column {self.column!r} holds {size:,} bytes, which is no whole number of {dtype.name}.")
        block = work.allocate((len(values), size), np.uint8)
        memory = block.reshape(-1).data
        for slot, value in enumerate(values):
            memory[slot * size : (slot + 1) * size] = value
        return block.view(dtype)

    def _conformed(self, rows: Array) -> Array:
        shape, dtype = self.kind.shape, self.kind.dtype
        if shape is not None:
            rows = self._shaped(rows, shape)
        if rows.ndim - 1 == self._axes_without_channels:
            rows = rows[..., None]
        if self._axes_without_channels not in (None, rows.ndim - 2):
            kind = type(self.kind).__name__
            raise DataError(
                f"column {self.column!r} has shape {rows.shape[1:]}, which is no {kind}. Give the kind a shape."
            )
        if dtype in (None, "object") or rows.dtype == dtype:
            return rows if dtype is None else rows.astype(dtype, copy=False)
        if rows.dtype.kind in "OUT":
            rows = self._parsed(rows.ravel().tolist()).reshape(rows.shape)
        return converted(rows, dtype, f"column {self.column!r}", rounding=True)

    def _parsed(self, cells: list[Any]) -> Array:
        """Text and other objects as the numbers or times that they stand for."""
        dtype, what = np.dtype(self.kind.dtype), f"column {self.column!r}"
        if dtype.kind in "mM":
            return np.array([None if is_missing(cell) else cell for cell in cells], dtype)
        numbers = list(map(self._number, cells))
        if dtype.kind in "fc":
            return np.array(numbers, np.result_type(dtype, np.float64))
        # One float among them would round the others.
        if (found := as_array([int(n) if float(n).is_integer() else n for n in numbers], what)).dtype == object:
            raise Refusal(f"{what} holds {max(numbers, key=abs)}, which {dtype} cannot.")
        return found

    def _shaped(self, rows: Array, shape: tuple[int | None, ...]) -> Array:
        have = rows.shape[1:]
        if len(have) == len(shape) and all(size in (None, actual) for size, actual in zip(shape, have, strict=True)):
            return rows
        # Only flat values are folded: reshaping (3, h, w) to (h, w, 3) would scramble it.
        sides = [size for size in have if size != 1]
        if len(sides) <= 1 or sides == [size for size in shape if size != 1]:
            try:
                return rows.reshape(len(rows), *(-1 if size is None else size for size in shape))
            except ValueError:
                pass
        raise DataError(
            f"column {self.column!r} is declared with shape {shape}, but holds {rows.dtype} of shape {have}."
        )


def _all(kind: Any, values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
