"""What columns hold. A column's kind tells steps how to treat it."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from stoker.core.arguments import settle
from stoker.core.counting import counted


@dataclass(frozen=True, repr=False)
class Kind:
    """The shape and type of one sample's value, where known; None stands for a size that varies."""

    shape: tuple[int | None, ...] | None = None
    dtype: Any = None
    classes: tuple[str, ...] | None = field(default=None, kw_only=True)

    #: Whether `dtype` was given as big-endian. The values in a batch are always in the machine's order.
    big_endian = False
    #: The tokens that its numbers stand for, if a Vocabulary made them.
    tokens = ()
    #: Some samples were uint8, and others of a wider type that they now share.
    mixed_scales = False
    #: For bytes of which some are serialized tensors: a function that finds the header of one.
    header_of: ClassVar[Any] = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            settle(self, shape=tuple(None if size in (None, -1) else int(size) for size in self.shape))
        if self.dtype is not None:
            dtype = np.dtype(self.dtype)
            settle(self, big_endian=dtype.byteorder == ">")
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
