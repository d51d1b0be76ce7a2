"""Kinds that steps leave behind for the steps after them."""

from dataclasses import dataclass, field, replace
from typing import Any

from stoker.columns.kinds import Kind, Plain, follows
from stoker.columns.objects.kinds import PerObject
from stoker.columns.records import Record
from stoker.core.errors import DataError


@dataclass(frozen=True, repr=False)
class _Named(Plain):
    categories: tuple[str, ...] = field(default=(), kw_only=True)


class Codes(_Named):
    """Numbers that stand for `categories`."""


class Indicators(_Named):
    """One-hot vectors, with a place on the last axis for each of `categories`."""


class Weights(Plain):
    """A weight for each sample's label, which is mixed when the labels are."""


class PerPixel(Plain):
    """Values made from a picture or a mask, pixel by pixel. They would stay behind if it moved."""


class PixelIndicators(PerPixel):
    """One-hot vectors made from a mask."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Unmovable(Plain):
    """Values made from a column that follows an image. They belong to that image too, and no code can move them."""

    collate: Any = None  # type: ignore[misc]
    #: The kind that they would have otherwise, which lays them out.
    like: Kind = field(default=Plain(), compare=False)

    def follow(self, value: Any, record: Record) -> Any:
        raise DataError("these values were made from a column that follows an image, and cannot follow it themselves.")

    def channels_first(self, values: Any) -> Any:
        return self.like.channels_first(values)


def made_from(source: Kind, kind: Kind) -> Kind:
    """`kind`, for what a step has made of a column, unless that column follows an image."""
    if not follows(source):
        return kind
    if isinstance(source, PerObject):
        names = kind.classes or (kind.categories if isinstance(kind, _Named) else None)
        return replace(source, shape=kind.shape, dtype=kind.dtype, classes=names)
    collate = source.collate or kind.collate
    return Unmovable(kind.shape, kind.dtype, classes=kind.classes, of=source.of, collate=collate, like=kind)
