"""Objects as bytes, between a loader and its own workers. Nothing here is ever stored.

A parcel is a pickle and the arrays that it refers to. They stay apart, so that they can be used where they lie.
"""

import io
import mmap
import os
import pickle
import struct
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import numpy as np

from stoker.core.values import Array

#: How to pickle the values of some types, in place of their own way.
Reducers = Mapping[type, Callable[[Any], tuple[Any, ...]]]

_ALIGNMENT = 64
_SMALL_BYTES = 4096
# Classes of a script or notebook travel whole. Coming back that way, their methods would replace the live ones.
_SENT: "weakref.WeakValueDictionary[int, type]" = weakref.WeakValueDictionary()
_RECEIVED: "weakref.WeakKeyDictionary[type, int]" = weakref.WeakKeyDictionary()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, parcel: list[Any], file: io.BytesIO, shares_files: bool, reducers: Reducers) -> None:
        def in_band(buffer: pickle.PickleBuffer) -> bool:
            small = buffer.raw().nbytes < _SMALL_BYTES
            parcel.extend(() if small else (buffer.raw(),))
            return small

        super().__init__(file, 5, in_band)
        self.classes: list[tuple[type, int]] = []
        self._shares_files, self._reducers = shares_files, reducers

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            if value in _RECEIVED:
                return _sent_class, (_RECEIVED[value],)
            if value.__module__ == "__main__" or "<locals>" in value.__qualname__:
                _SENT[id(value)] = value
                self.classes.append((value, id(value)))
        elif type(value) in self._reducers:
            return self._reducers[type(value)](value)
        elif name := _global_generator(value):
            return resolve_name, (name,)
        elif self._shares_files and isinstance(value, np.ndarray) and (place := _place_in_file(value)):
            return _mapped, (*place, value.shape, value.dtype, value.strides)
        elif isinstance(value, np.ndarray) and value.nbytes >= _SMALL_BYTES and not value.flags.forc:
            return np.ascontiguousarray(value).__reduce_ex__(5)
        elif "torch" in sys.modules and _is_plain_tensor(value):
            return sys.modules["torch"].from_numpy, (value.numpy(),)
        return super().reducer_override(value)


def packed(value: Any, shares_files: bool = False, reducers: Reducers | None = None) -> list[Any]:
    """The pickle, then its arrays' memory. With `shares_files`, a mapped array is only named."""
    file, arrays = io.BytesIO(), list[Any]()
    pickler = _Pickler(arrays, file, shares_files, reducers or {})
    pickler.dump((value, pickler.classes))
    return [file.getbuffer(), *arrays]


def unpacked(parcel: Sequence[Any], in_worker: bool = False) -> Any:
    value, classes = pickle.loads(parcel[0], buffers=parcel[1:])
    if in_worker:
        _RECEIVED.update(classes)
    return value


def flattened(parcel: Sequence[Any]) -> Iterator[Any]:
    """A parcel as pieces to be written one after another."""
    for part in parcel:
        yield struct.pack("<Q", len(part)).ljust(_ALIGNMENT, b"\0")
        yield part
        yield bytes(-len(part) % _ALIGNMENT)


def unflattened(memory: Any) -> list[memoryview]:
    rest, parcel = memoryview(memory), []
    while rest:
        size = struct.unpack_from("<Q", rest)[0]
        parcel.append(rest[_ALIGNMENT : _ALIGNMENT + size])
        rest = rest[_ALIGNMENT + size + -size % _ALIGNMENT :]
    return parcel


def _sent_class(number: int) -> type:
    return _SENT[number]


def _global_generator(value: Any) -> str | None:
    """Its name. A function that was imported from `random` would otherwise take a copy along."""
    if type(value).__name__ in ("Random", "RandomState", "Generator"):
        for name in ("random:_inst", "numpy.random.mtrand:_rand", "torch:default_generator"):
            if name.partition(":")[0] in sys.modules and value is resolve_name(name):
                return name
    return None


def _is_plain_tensor(value: Any) -> bool:
    torch = sys.modules["torch"]
    if type(value) is not getattr(torch, "Tensor", None) or value.requires_grad or vars(value):
        return False
    known = (torch.float16, torch.float32, torch.float64, torch.uint8, torch.int32, torch.int64, torch.bool)
    return value.is_cpu and value.layout == torch.strided and value.dtype in known and not value.is_neg()


def _place_in_file(array: Array) -> tuple[str, int] | None:
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    mapped = isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap) and whole.mode != "c"
    if not (mapped and array.size and whole.filename and os.path.exists(whole.filename)):
        return None
    return os.fspath(whole.filename), whole.offset + array.ctypes.data - whole.ctypes.data


def _mapped(path: str, offset: int, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
