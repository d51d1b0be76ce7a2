"""The source that reads another library's dataset, an item or a batch at a time."""

import contextlib
import sys
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stoker.columns.kinds import Image, Kind, Plain
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, SampleError, reason, some
from stoker.core.locks import Lock
from stoker.core.nested import UNCHANGING, tensor_type
from stoker.core.progress import progress
from stoker.core.sample_columns import SampleColumns
from stoker.core.values import Array, Batch, Indices, adopted, is_tensor, stacked_pictures
from stoker.dataset.nodes.node import Draw
from stoker.dataset.sources.arrays import Arrays, taker
from stoker.integrations.generators.users_code import UsersCode
from stoker.integrations.lazy_pictures import LazyPictures
from stoker.readers.foreign.in_place_changes import first_item
from stoker.readers.foreign.introspection import (
    class_lists,
    has_batches,
    identity,
    is_concat,
    is_image_folder,
    is_subset,
    listed_classes,
    listed_labels,
    stored_item,
    stored_samples,
    unwrapped,
)
from stoker.readers.foreign.lookups import Column, looked_up

T = TypeVar("T")
_LABELS_AT_ONCE = 256
# Two datasets made from one object share its lock.
_LOCKS: "weakref.WeakValueDictionary[int, Lock]" = weakref.WeakValueDictionary()


class Foreign:
    def __init__(
        self, obj: Any, names: Sequence[str] | None, thread_safe: bool, replaced: Collection[str] = ()
    ) -> None:
        if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")):
            raise DataError(f"{type(obj).__name__} has no length or no indexing; a stream is not a dataset.")
        if not len(obj):
            raise DataError(f"the {type(obj).__name__} is empty.")
        self.obj, self._length, self._thread_safe = obj, len(obj), thread_safe
        self._lock, self.users_code = _lock_of(obj), UsersCode(obj)
        self._pictures = LazyPictures()
        try:
            first = self._pictures.tried(partial(first_item, obj), self._probing)
        except Refusal:
            raise
        except Exception as error:
            raise DataError(f"cannot read item 0 of the {type(obj).__name__}: {reason(error)}") from error
        self._names = (names,) if isinstance(names, str) else tuple(names or _default_names(obj, first))
        parts = self._parts(first)
        self.schema: dict[str, Kind] = {name: Image() if _is_picture(v) else Plain() for name, v in parts.items()}
        #: The library that each column's values came from, as in "torch", for a collator that is written for them.
        self.column_libraries = {name: _library(value) for name, value in parts.items()}
        self._scalars = [name for name, value in parts.items() if _is_scalar(value)]
        self._kept: Arrays | None = None
        #: Whether each item is asked for by itself, and so cannot depend on the others in its batch.
        self.by_sample = not (has_batches(obj) and self._lists_items(parts))

        self._label = self._names[1] if len(self._names) == 2 else "label"
        self._labels = listed_labels(obj) if self._label in self._scalars else None
        if self._labels is not None and not np.array_equal(self._labels[0], _value(parts[self._label])):
            self._labels = None
        classes = listed_classes(unwrapped(obj))
        if self._labels is not None and isinstance(classes, list | tuple):
            self.schema[self._label] = Plain(classes=tuple(map(str, classes)))
        self._checks_labels = self._labels is not None and self._label not in replaced
        self._clash = _clash(class_lists(obj), self._label) if self._checks_labels else None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=_lock_of(state["obj"]))

    def __len__(self) -> int:
        return self._length

    @property
    def samples_origin(self) -> int:
        """Two sources of one object hold the same samples."""
        return id(self.obj)

    @property
    def repeats_samples(self) -> bool:
        """Whether a Subset or a ConcatDataset holds some sample twice."""
        if not (is_subset(self.obj) or is_concat(self.obj)):
            return False
        return len(np.unique(stored_samples(self.obj, {}))) < self._length

    def read_whole(self, rows: Indices, names: Sequence[str]) -> Batch:
        return self.read(rows, names, whole=True)

    def read(self, rows: Indices, names: Sequence[str], whole: bool = False) -> Batch:
        if self._clash and self._label in names:
            raise Refusal(self._clash)
        with contextlib.nullcontext() if self._thread_safe else self._lock:
            batch = self._gathered(rows, names) or self._items(rows.tolist(), tuple(names), whole)
        checked = self._checks_labels and self._label in batch
        if checked and not np.array_equal(batch[self._label], self._labels[rows]):  # type: ignore[index]
            raise DataError(
                f"the item's label is not the one in the dataset's list of targets. "
                f"Give the true labels, as columns={{{self._label!r}: labels}}."
            )
        return batch

    def _gathered(self, rows: Indices, names: Sequence[str]) -> Batch | None:
        """The rows a column at a time, if items are only looked up."""
        found, rows = looked_up(self.obj, rows) if self.by_sample else (None, rows)
        if type(found) is tuple and len(found) == len(self._names):
            found = self._parts(found)
        if type(found) is not dict or found.keys() != self.schema.keys():
            return None
        try:
            return {name: _taken(found[name], rows) for name in names}
        except IndexError:
            # The dataset words this in its own way.
            return None

    def _items(self, rows: list[int], names: tuple[str, ...], whole: bool) -> Batch:
        items, numbers = self.obj, rows
        if not self.by_sample:
            items = self._pictures.call(items.__getitems__, rows)
            numbers = list(range(len(items := list(items))))
        columns = SampleColumns(len(numbers), _value)
        # Items that have just the wanted parts need not be taken apart.
        width, keys = len(names) if names == self._names else None, set(names)
        arrays = np.ndarray, tensor_type()

        def add(slot: int) -> None:
            item = items[numbers[slot]]
            if type(item) is tuple and len(item) == width:
                columns.add(slot, zip(names, item))  # noqa: B905
            elif type(item) is dict and item.keys() == keys:
                columns.add(slot, item.items())
            elif width == 1 and (type(item) in UNCHANGING or type(item) in arrays):
                columns.add(slot, [(names[0], item)])
            else:
                columns.add(slot, self._wanted(item, names, whole))

        self._pictures.each_sample(add, len(numbers), shared=self._thread_safe and self.by_sample)
        return {name: columns[name] for name in names}

    def _wanted(self, item: Any, names: Sequence[str], whole: bool) -> list[tuple[str, Any]]:
        parts = self._parts(item)
        if whole and len(parts) > len(names):
            raise Refusal(
                f"an item has {some(repr(key) for key in parts if key not in names)}, which item 0 lacks. Give "
                f"every item the same keys, or keep the shared ones with select({', '.join(map(repr, names))})."
            )
        return [(name, parts[name]) for name in names]

    def stored(self, name: str) -> Array | None:
        if name == self._label and self._labels is not None:
            if self._clash:
                raise Refusal(self._clash)
            return self._labels
        if name not in self._scalars:
            return None
        if self._kept is None:
            rows, batches = range(self._length), []
            for row in progress(rows, "Reading labels", self._length):
                if not row % _LABELS_AT_ONCE:
                    batches += self._scalars_of(rows[row : row + _LABELS_AT_ONCE])
            self._kept = Arrays({name: _joined([batch[name] for batch in batches]) for name in self._scalars})
        return self._kept.stored(name)

    def locate(self, row: int) -> str | None:
        obj, row = stored_item(self.obj, row)
        return str(obj.samples[row][0]) if is_image_folder(obj) else None

    def fingerprint(self) -> str:
        # The items themselves may be random, or slow.
        return digest(identity(self.obj), list(self.schema), self._labels)

    def item(self, row: int) -> Mapping[str, Any]:
        """An item's parts by name, as the object gives them, read outside any batch."""
        return self._parts(self._probing(lambda: self.obj[row], row))

    def _probing(self, read: Callable[[], T], *rows: int) -> T:
        """A read outside any batch, which leaves the program's generators alone too."""

        def locked() -> T:
            with self._lock:
                return read()

        return self.users_code.run(locked, lambda: Draw(0, 0, np.array(rows)).keys("probe"), None)

    def _lists_items(self, first: Mapping[str, Any]) -> bool:
        """Whether `__getitems__` gives a list of items. Some give a finished batch, for a collate_fn to pass on."""
        try:
            items = self._probing(lambda: self.obj.__getitems__([0]), 0)
            if not isinstance(items, list) or len(items) != 1:
                return False
            return _axes(self._parts(items[0])) == _axes(first)
        except Exception:
            return False

    def _scalars_of(self, rows: range) -> list[Batch]:
        """One batch; or if that fails, one for each row, so as to name the row at fault."""
        try:
            return [self._probing(lambda: self.read(np.arange(rows.start, rows.stop), self._scalars), *rows)]
        except Exception as error:
            if len(rows) == 1:
                message = f"read failed on row {rows[0]}.\n  {reason(error)}"
                raise SampleError(message, index=rows[0], file=self.locate(rows[0]), step="read") from error
        return [batch for row in rows for batch in self._scalars_of(range(row, row + 1))]

    def _parts(self, item: Any) -> Mapping[str, Any]:
        if isinstance(item, Mapping):
            return item
        parts = item if isinstance(item, tuple) or (isinstance(item, list) and len(self._names) > 1) else (item,)
        if len(parts) != len(self._names):
            raise DataError(f"an item has {len(parts)} part(s), but the names are {self._names}.")
        return dict(zip(self._names, parts, strict=True))


def _clash(lists: list[list[str]], label: str) -> str | None:
    """Why a ConcatDataset's labels cannot be used. Its pictures alone still can."""
    longest = max(lists, key=len, default=[])
    other = next((names for names in lists if names != longest[: len(names)]), None)
    if other is None:
        return None
    return (
        "the parts of the ConcatDataset number their classes differently, so one number would mean two things.\n"
        f"  One has {some(longest)}; another has {some(other)}.\n"
        f"  Renumber a part with target_transform, or give the true labels, as columns={{{label!r}: labels}}."
    )


def _lock_of(obj: Any) -> Lock:
    return _LOCKS.setdefault(id(unwrapped(obj)), Lock())


def _axes(parts: Mapping[str, Any]) -> dict[str, int]:
    return {name: getattr(part, "ndim", 0) for name, part in parts.items()}


def _default_names(obj: Any, first: Any) -> Sequence[str]:
    if not isinstance(first, tuple | list) or len(first) == 1:
        return ("image" if _is_picture(first) else "value",)
    if hasattr(first, "_fields"):
        return tuple(first._fields)
    if len(first) == 2:
        return ("image" if _is_picture(first[0]) or hasattr(unwrapped(obj), "targets") else "input", "label")
    raise DataError(f"items have {len(first)} parts. Name them, as in names=('image', 'mask', 'label').")


def _library(value: Any) -> str | None:
    return "numpy" if isinstance(value, np.ndarray | np.generic) else "torch" if is_tensor(value) else None


def _is_picture(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _is_scalar(part: Any) -> bool:
    value = adopted(part)
    return not _is_picture(part) and (value.size == 1 if isinstance(value, np.ndarray) else np.isscalar(value))


def _value(part: Any) -> Any:
    value = adopted(part)
    return value[..., None] if type(value) is np.ndarray and value.ndim == 2 and _is_picture(part) else value


def _joined(parts: list[Any]) -> Array | list[Any]:
    if all(type(part) is np.ndarray for part in parts) and len({(part.dtype, part.shape[1:]) for part in parts}) == 1:
        return np.concatenate(parts)
    return [value for part in parts for value in part]


def _taken(column: Column, rows: Indices) -> Any:
    if not isinstance(column, list):
        return taker(column)(rows)
    cells = [column[row] for row in rows.tolist()]
    return stacked_pictures([cell if type(cell) in UNCHANGING else _value(cell) for cell in cells])
