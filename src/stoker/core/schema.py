"""What columns hold. A column's kind tells steps how to treat it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from stoker.core.arguments import nearest, settle
from stoker.core.counting import counted
from stoker.core.errors import DataError, some


@dataclass(frozen=True, repr=False)
class Kind:
    """The shape and type of one sample's value, where known; None stands for a size that varies."""

    shape: tuple[int | None, ...] | None = None
    dtype: Any = None
    classes: tuple[str, ...] | None = field(default=None, kw_only=True)

    #: Whether `dtype` was given as big-endian. The values in a batch are always in the machine's order.
    _big_endian = False
    #: The tokens that its numbers stand for, if a Vocabulary made them.
    _tokens = ()
    #: Some samples were uint8, and others of a wider type that they now share.
    _mixed_scales = False
    #: For bytes of which some are serialized tensors: a function that finds the header of one.
    _header_of: ClassVar[Any] = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            settle(self, shape=tuple(None if size in (None, -1) else int(size) for size in self.shape))
        if self.dtype is not None:
            dtype = np.dtype(self.dtype)
            settle(self, _big_endian=dtype.byteorder == ">")
            settle(self, dtype={"U": "str", "T": "str", "S": "bytes"}.get(dtype.kind, dtype.name))
        if isinstance(self.classes, str | set | frozenset):
            raise TypeError(f"classes must be a list, whose order numbers them; got {self.classes!r}.")
        if self.classes is not None:
            settle(self, classes=tuple(self.classes))

    def __repr__(self) -> str:
        parts = [f"shape={self.shape}"] if self.shape else []
        parts += [f"dtype={self.dtype!r}"] if self.dtype else []
        parts += [counted(len(self.classes), "class", "classes")] if self.classes else []
        return f"{type(self).__name__}({', '.join(parts)})"


class Plain(Kind):
    """Numbers, text or objects that steps leave alone unless they are named."""


class Image(Kind):
    """A picture, shaped (height, width, channels)."""


class Mask(Kind):
    """Class numbers for the pixels of an image or the voxels of a volume, with no channel axis."""


class Volume(Kind):
    """A scan, shaped (depth, height, width, channels)."""


class Sequence(Kind):
    """An array whose first axis varies in length. Batches pad it."""


class Schema(Mapping[str, Kind]):
    """Column names and their kinds.

    It is `open` after the user's own code, which may add columns that only running it reveals.
    """

    def __init__(self, kinds: Mapping[str, Kind], *after: "Schema", open: bool | None = None) -> None:
        """`after` are the schemas that the kinds come from. It is open if one of them is, unless `open` is given."""
        self._kinds = dict(kinds)
        self.open: bool = any(schema.open for schema in after) if open is None else open
        #: The user's code may have changed shapes and types. Choosing columns closes a schema, but this stays.
        self._stale: bool = self.open or any(schema._stale for schema in after)

    def __getitem__(self, name: str) -> Kind:
        return self._kinds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    def __repr__(self) -> str:
        return repr(self._kinds)

    def kind(self, name: str) -> Kind:
        """The kind of a column that has to exist."""
        if name not in self._kinds and not self.open:
            raise no_column(name, self)
        return self._kinds.get(name, Plain())

    def named(self, *kinds: type[Kind]) -> tuple[str, ...]:
        """The columns of these kinds."""
        return tuple(name for name, kind in self.items() if isinstance(kind, kinds))


def no_column(name: str, present: Iterable[str]) -> DataError:
    names = list(dict.fromkeys(present))
    return DataError(f"there is no column {name!r}; the columns are {some(names, 30)}.{nearest(name, names)}")
