"""What column a feature becomes, from what all the records hold of it."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from stoker.columns import kinds
from stoker.columns.kinds import Image, Kind, Mask, Plain
from stoker.core.arguments import settle
from stoker.core.conversion import converted
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices, Ragged, stacked
from stoker.readers.sharded import Decoding
from stoker.readers.tfrecord.arrays import array_of, described
from stoker.readers.tfrecord.index import Traits
from stoker.readers.tfrecord.protobuf import Feature

_LABEL = re.compile(r"(?<![a-z])(y|labels?|targets?|class|cls|category)(?![a-z])", re.IGNORECASE)
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])")
# The Object Detection API and TFDS keep a value an object under such names, and a picture may have none.
_OF_OBJECTS = re.compile(r"(?<![a-z])(objects?|b?box(es)?)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class FeatureColumn:
    feature: str
    #: Whether it is a SequenceExample's feature list.
    listed: bool
    traits: Traits
    kind: Kind
    #: What its byte strings become: "text", "array", or "bytes", as those of pictures stay.
    strings: str = "bytes"
    #: Whether some records have no value, and whether a sample is of no use without it, as without its picture.
    has_gaps: bool = False
    needed: bool = False

    @classmethod
    def of(
        cls, name: str, feature: str, listed: bool, traits: Traits, records: int, decoding: Decoding, is_list: bool
    ) -> "FeatureColumn":
        least, most = traits.widths or (0, 0)
        gaps = not listed and (traits.steps < records or not least)
        column = partial(cls, feature, listed, traits, has_gaps=gaps)
        if traits.kind == "bytes":
            strings = "text" if traits.is_text and name not in decoding.raw else "bytes"
            if listed or most > 1 or is_list:
                return column(Plain(), strings)
            if name in decoding.masks or (2 * traits.pictures > traits.values and name not in decoding.raw):
                return column(decoding.picture_kind(name), needed=True)
            if traits.arrays == traits.values > 0 and "" not in traits.dtypes and name not in decoding.raw:
                return column(_kind_of_arrays(traits), "array", needed=True)
            # Text such as class/name or label_note is often beside the label, and may be absent.
            is_label = strings == "text" and bool(_LABEL.fullmatch(name.rpartition("/")[2]))
            needed = is_label and decoding.missing != "keep"
            kind = Plain((), "str" if strings == "text" else "bytes")
            if traits.arrays and strings == "bytes" and name not in decoding.raw:
                settle(kind, header_of=described)
            return column(kind, strings, needed=needed)
        if name in (*decoding.masks, *decoding.raw):
            raise DataError(f"masks and raw name features of bytes, but {name!r} holds numbers. Use cast instead.")
        dtype, shape = traits.kind or "float32", () if most == 1 else (most,)
        if listed:
            return column(kinds.Sequence((None, *shape), dtype) if least == most else Plain())
        # An empty list among longer ones is a list. Among single numbers it is how TFX writes a null.
        if is_list or not most or (least != most > 1) or (gaps and _OF_OBJECTS.search(name)):
            return column(kinds.Sequence((None,), dtype))
        needed = decoding.missing != "keep" and bool(_LABEL.search(_NEW_WORD.sub("_", name)))
        return column(Plain(shape, "float64" if gaps and not needed and dtype == "int64" else dtype), needed=needed)

    @property
    def lacks(self) -> bool:
        return self.needed and self.has_gaps

    @property
    def is_label(self) -> bool:
        return self.needed and not self.is_picture and self.strings != "array"

    @property
    def is_picture(self) -> bool:
        return isinstance(self.kind, Image | Mask)

    def spread(self, numbers: Array, holders: Array) -> Array:
        """A row for each record, from those of the records that hold one. The others get NaN."""
        what = f"feature {self.feature!r}, which needs NaN where records lack it unless lists= names it,"
        numbers = converted(numbers.reshape(-1, *self.kind.shape or ()), self.kind.dtype, what)
        if len(numbers) == len(holders):
            return numbers
        rows = np.full((len(holders), *numbers.shape[1:]), np.nan, numbers.dtype)
        rows[holders] = numbers
        return rows

    def values(self, feature: Feature | None, count: int) -> Any:
        """The values of so many parsed records. A single string is None where a record has none."""
        is_dense = self.traits.kind != "bytes" and not (self.listed or self.has_gaps)
        if is_dense and feature is not None and not isinstance(self.kind, kinds.Sequence):
            return feature.numbers(self.traits.kind).reshape(count, *self.kind.shape or ())
        records = np.empty(0, np.int64) if feature is None else feature.records
        counts = records if feature is None else feature.counts
        ends = np.concatenate([[0], counts.cumsum()])
        steps = records.searchsorted(np.arange(count + 1))
        flat: Any
        if self.traits.kind == "bytes":
            items = [] if feature is None else feature.items()
            flat = [str(item, "utf-8") for item in items] if self.strings == "text" else list(map(bytes, items))
        else:
            dtype = self.traits.kind or "float32"
            flat = np.empty(0, dtype) if feature is None else feature.numbers(dtype)

        if self.strings != "array":
            if self.listed and self.kind.dtype is None and self.traits.widths != [1, 1]:
                return _cut(_cut(flat, ends), steps)
            if isinstance(self.kind, kinds.Sequence):
                if self.listed:
                    return list(Ragged(flat.reshape(len(counts), *(self.kind.shape or ())[1:]), steps))
                return _cut(flat, ends[steps])
            if self.traits.kind != "bytes":
                return self.spread(flat, np.diff(ends[steps]) > 0)
            if self.kind == Plain():
                return _cut(flat, ends[steps])
        return flat if len(flat) == count else [own[0] if own else None for own in _cut(flat, ends[steps])]

    def arrays(self, contents: list[bytes]) -> Array | list[Any]:
        arrays = list(map(array_of, contents))
        return arrays if isinstance(self.kind, kinds.Sequence) or not self.kind.dtype else stacked(arrays)


def _kind_of_arrays(traits: Traits) -> Kind:
    dtype = traits.dtypes[0] if len(traits.dtypes) == 1 else None
    if len(traits.shapes) > 1:
        return Plain(None, dtype)
    (shape,) = traits.shapes
    return (kinds.Sequence if shape[:1] == [None] and None not in shape[1:] else Plain)(tuple(shape), dtype)


def _cut(values: Any, bounds: Indices) -> list[Any]:
    return [values[start:stop] for start, stop in pairwise(bounds.tolist())]
