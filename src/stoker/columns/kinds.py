"""What columns hold. A kind says how its values follow a crop or flip, and how they are put into a batch."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from stoker.columns.pad import Pad
from stoker.columns.pending import Pending
from stoker.columns.records import Record, as_batch
from stoker.core import work
from stoker.core.arguments import settle
from stoker.core.errors import counted


@dataclass(frozen=True, repr=False)
class Kind:
    """What a column holds. Subclass it for values that have to move with an image, and write `follow`.

    Options of your own are fields of a frozen dataclass: `@dataclass(frozen=True, kw_only=True)`.

    Args:
        shape: The shape of one sample's value, if it is known. None stands for a size that varies.
        dtype: Its NumPy type, or "str" or "bytes".
        classes: The names that its class numbers stand for, in their order.
        of: The image or volume column that it belongs to. The default is the only one, or the one named `image`.

    >>> import stoker
    >>> class Points(Kind):
    ...     def follow(self, points, record):
    ...         return record.move(points)
    >>> data = stoker.from_arrays(image=np.zeros((1, 40, 100, 3), "uint8"), eyes=[[[10.0, 5.0]]])
    >>> data.cast(image=Image(), eyes=Points()).transform(stoker.transforms.Resize(20))[0]["eyes"]
    array([[5. , 2.5]])
    """

    shape: tuple[int | None, ...] | None = None
    dtype: Any = None
    classes: tuple[str, ...] | None = field(default=None, kw_only=True)
    of: str | None = field(default=None, kw_only=True)

    #: Makes a batch of a list of values: `stoker.Pad(...)`, or a method. By default they are stacked.
    collate: ClassVar[Any] = None

    #: Whether `dtype` was given as big-endian. The values in a batch are always in the machine's order.
    big_endian = False
    #: The tokens that its numbers stand for, if a Vocabulary made them.
    tokens = ()
    #: Some samples were uint8, and others of a wider type that they now share.
    mixed_scales = False
    #: For bytes of which some are serialized tensors: a function that finds the header of one.
    header_of: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        # Transforms copy a kind by its fields, so other options would fall back to their defaults unseen.
        own = vars(cls).keys()
        if "__init__" in own and "__dataclass_fields__" not in own and _has_own_follow(cls):
            raise TypeError(
                f"{cls.__name__} has an __init__, whose arguments would be lost when a transform copies the kind. "
                "Make them fields, with @dataclass(frozen=True, kw_only=True)."
            )

    def __post_init__(self) -> None:
        if self.shape is not None:
            settle(self, shape=tuple(None if size in (None, -1) else int(size) for size in self.shape))
        if self.dtype is not None:
            dtype = np.dtype(self.dtype)
            settle(self, big_endian=dtype.byteorder == ">")
            settle(self, dtype=_name(dtype))
        if isinstance(self.classes, str | set | frozenset):
            raise TypeError(f"classes must be a list, whose order numbers them; got {self.classes!r}.")
        if self.classes is not None:
            settle(self, classes=tuple(self.classes))
        if not isinstance(self.of, str | None):
            raise TypeError(f'of names a column, as in of="image"; got {self.of!r}.')

    def __repr__(self) -> str:
        parts = [f"shape={self.shape}"] if self.shape else []
        parts += [f"dtype={self.dtype!r}"] if self.dtype else []
        parts += [counted(len(self.classes), "class", "classes")] if self.classes else []
        parts += [f"of={self.of!r}"] if self.of else []
        return f"{type(self).__name__}({', '.join(parts)})"

    def follow(self, value: Any, record: Record) -> Any:
        """One sample's value after a change to its image. By default it stays as it is.

        It is also called for a sample that a flip or warp has not `chosen`, or that `RandomApply` skips. Return the
        same type for every record, so that all batches have it.

        Args:
            value: The value so far, which must not be written to.
            record: This sample's crop, resize, flip, pad or warp, from `stoker.geometry`.
        """
        return value

    def follow_batch(self, values: Any, record: Record) -> Any:
        """`follow` for a whole batch. Write this one instead where a loop over the samples is too slow.

        Args:
            values: An array or a list, with a value for each sample.
            record: The change, for all of them. `record.take(i)` is that of one sample.
        """
        return [self.follow(value, record.take(slot)) for slot, value in enumerate(values)]

    def channels_first(self, values: Any) -> Any:
        """A batch's values for a loader that delivers channels first, as it does to torch. By default, unchanged.

        Args:
            values: An array or a list, with a value for each sample.
        """
        return values


@lru_cache(maxsize=256)
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy takes long to name a type, and a wide table makes thousands of kinds."""
    return {"U": "str", "T": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


def follows(kind: Kind) -> bool:
    """Whether a kind has code of its own to move its values. Pixels are moved by the fused kernel."""
    return _has_own_follow(type(kind)) and not isinstance(kind, Raster)


def _has_own_follow(kind: type[Kind]) -> bool:
    return (kind.follow, kind.follow_batch) != (Kind.follow, Kind.follow_batch)


class Plain(Kind):
    """Numbers, text or objects that transforms leave alone unless they are named.

    Args:
        shape, dtype, classes, of: As in `Kind`.
    """


class Sequence(Kind):
    """An array whose first axis varies in length. Batches pad it.

    Args:
        shape, dtype, classes, of: As in `Kind`.
    """

    collate = Pad()


class Raster(Kind):
    """Pixels or voxels. Geometric steps draw from their sizes, and the fused kernel moves them."""

    #: How many axes come before the channels. A mask has those of what it lies on.
    _axes: ClassVar[int | None] = None

    def __init_subclass__(cls) -> None:
        for method in vars(cls).keys() & {"follow", "follow_batch", "channels_first"}:
            raise TypeError(
                f"{cls.__name__}.{method} would not be called, since images, volumes and masks are moved as they are "
                "decoded. Subclass stoker.Kind, whose follow can call stoker.Image().follow(value, record)."
            )

    def follow(self, value: Any, record: Record) -> Any:
        column = Pending.around([value], self._axes is None, self._axes or np.ndim(value))
        return column.then(as_batch(record), work.current().stage).realize()[0]

    def channels_first(self, values: Any) -> Any:
        if self._axes is None:
            return values
        if isinstance(values, list):
            return [self.channels_first(np.asarray(value)[None])[0] for value in values]
        if values.ndim == self._axes + 1:
            return values[:, None]
        moved = np.moveaxis(values, -1, 1)
        if moved.flags.c_contiguous:
            return moved
        if self._axes == 2 and is_quick_to_turn(values):
            stage, turned = work.current().stage, Pending.around(values).realize(channels_first=True)
            work.enter(stage)
            return turned
        out = work.allocate(moved.shape, moved.dtype)
        out[...] = moved
        return out


def is_quick_to_turn(values: Any) -> bool:
    """Whether these are images that the fused kernel turns channels first, many times as fast as NumPy."""
    is_stack = isinstance(values, np.ndarray) and values.ndim == 4 and values.size > 0
    return is_stack and values.dtype == np.uint8 and values.shape[3] <= 4


class Image(Raster):
    """An image, shaped (height, width, channels).

    Args:
        shape, dtype, classes: As in `Kind`.
        of: Another image that shows the same area, at any resolution. Both then get the same crop, each at its scale.
    """

    _axes = 2


class Volume(Raster):
    """A scan, shaped (depth, height, width, channels).

    Args:
        shape, dtype, classes: As in `Kind`.
        of: Another volume that shows the same place, at any resolution. Both then get the same crop, each at its scale.
    """

    _axes = 3


class Mask(Raster):
    """Class numbers for the pixels of an image or the voxels of a volume, with no channel axis.

    Args:
        shape, dtype, classes: As in `Kind`.
        of: The image or volume that it lies on. Naming it lets the mask have another resolution.
    """
