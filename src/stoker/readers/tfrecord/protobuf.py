"""Parsing tf.train.Example and SequenceExample messages.

The same field of every record is read in one NumPy operation, and values are left where they lie.
protobuf would make a Python object for every feature, and a copy of every picture.

    Example, SequenceExample   1: Features, 2: FeatureLists
    Features, FeatureLists     1: entry (repeated), holding 1: name, 2: Feature or FeatureList
    FeatureList                1: Feature (repeated)
    Feature                    1: bytes, 2: floats, 3: int64s, each holding 1: value (repeated, or packed)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices

KINDS = ("", "bytes", "float32", "int64")

_DELIMITED = 2
# The size of a field's value by its wire type, where that is fixed; -1 for types that do not exist.
_FIXED_SIZES = np.array([0, 8, 0, -1, -1, 4, -1, -1])
_LONGEST_NAME = 1024
# Up to this many bytes, picking each one is quicker than making a slice.
_SHORT_RUN = 128


class MalformedError(DataError):
    def __init__(self) -> None:
        super().__init__("it is not a tf.train.Example or SequenceExample")


class Fields(NamedTuple):
    """Fields of many messages, in the order in which they are stored."""

    owners: Indices
    numbers: Indices
    starts: Indices
    stops: Indices

    def where(self, chosen: Array) -> "Fields":
        return Fields(self.owners[chosen], self.numbers[chosen], self.starts[chosen], self.stops[chosen])


@dataclass(frozen=True, eq=False)
class Feature:
    """One feature of many records. An ordinary feature has one step in each record that has it."""

    buffer: Array
    #: The record of each step.
    records: Indices
    #: Runs of values: their `owners` are steps, and their `numbers` index KINDS.
    runs: Fields
    kinds: frozenset[str]

    @classmethod
    def of_runs(cls, runs: list[bytes], kind: str) -> "Feature":
        """From each record's packed numbers."""
        sizes, records = np.fromiter(map(len, runs), np.int64, len(runs)), np.arange(len(runs))
        stops = sizes.cumsum()
        fields = Fields(records, np.full(len(runs), KINDS.index(kind)), stops - sizes, stops)
        return cls(np.frombuffer(bytearray().join(runs), np.uint8), records, fields, frozenset([kind]))

    def items(self) -> list[memoryview]:
        view = self.buffer.data
        return [
            view[start:stop] for start, stop in zip(self.runs.starts.tolist(), self.runs.stops.tolist(), strict=True)
        ]

    @cached_property
    def counts(self) -> Indices:
        """How many values each step has."""
        sizes = self.runs.stops - self.runs.starts
        if "int64" in self.kinds:
            sizes = self._last_bytes.searchsorted(sizes.cumsum())
            sizes[1:] -= sizes[:-1].copy()
        weights = None if "bytes" in self.kinds else sizes // 4 if "float32" in self.kinds else sizes
        return np.bincount(self.runs.owners, weights, len(self.records)).astype(np.int64)

    def numbers(self, dtype: str) -> Array:
        """All the values, end to end."""
        data = self._joined
        if dtype == "float32" or not len(data):
            return data.view("<f4").astype(dtype, copy=False)
        return _packed_varints(data, self._last_bytes)

    @cached_property
    def _joined(self) -> Array:
        sizes = self.runs.stops - self.runs.starts
        total = int(sizes.sum())
        if total == len(self.buffer):
            return self.buffer
        if total < _SHORT_RUN * len(sizes):
            return self.buffer.take(np.repeat(self.runs.stops - sizes.cumsum(), sizes) + np.arange(total))
        return np.frombuffer(bytearray().join(self.items()), np.uint8)

    @cached_property
    def _last_bytes(self) -> Indices:
        return (self._joined < 0x80).nonzero()[0]


def _packed_varints(data: Array, last_bytes: Indices) -> Array:
    """Each varint is loaded as one word, from which the bits that only say "more" are squeezed out."""
    starts = np.empty(len(last_bytes), np.int64)
    starts[0] = 0
    np.add(last_bytes[:-1], 1, out=starts[1:])
    longest = int((last_bytes - starts).max()) + 1
    width = 4 if longest <= 4 else 8
    padded = np.concatenate([data, np.zeros(width + 2, np.uint8)])
    words = np.ndarray(len(data), f"<u{width}", padded, strides=(1,)).take(starts)

    def repeated(pattern: str) -> Any:
        return words.dtype.type(int((pattern * width)[-2 * width :], 16))

    # The first byte without its top bit is the last. What follows belongs to the next varint.
    ends = ~words & repeated("80")
    words &= (ends - 1) ^ ends
    words = words & repeated("007f") | (words & repeated("7f00")) >> 1
    words = words & repeated("00003fff") | (words & repeated("3fff0000")) >> 2
    if width == 8:
        words = words & 0xFFFFFFF | words >> 32 << 28
    values = words.astype(np.int64)
    for place in range(8, min(longest, 10)):
        values |= (padded[starts + place] & 0x7F).astype(np.int64) * (last_bytes - starts >= place) << 7 * place
    return values


def parse(messages: list[bytes]) -> dict[tuple[str, bool], Feature]:
    """The messages' features, by their names and whether they are feature lists. Places count through all messages."""
    buffer, bounds = np.frombuffer(b"".join(messages), np.uint8), np.cumsum([0, *map(len, messages)])
    starts, stops = bounds[:-1], bounds[1:]
    groups = _fields(buffer, starts, stops, 2)
    entries = _fields(buffer, groups.starts, groups.stops, 1)
    records, listed = groups.owners[entries.owners], groups.numbers[entries.owners] == 2
    parts = _fields(buffer, entries.starts, entries.stops, 2)
    labels, codes = _names(buffer, parts.where(parts.numbers == 1), listed)
    # Where a record has a name twice, the last one stands.
    last = np.zeros(len(codes), bool)
    last[len(codes) - 1 - np.unique((records * len(labels) + codes)[::-1], return_index=True)[1]] = True
    steps = parts.where((parts.numbers == 2) & last[parts.owners])
    if listed.any():
        lists, single = steps.where(listed[steps.owners]), steps.where(~listed[steps.owners])
        inner = _fields(buffer, lists.starts, lists.stops, 1)
        steps = Fields(
            *map(np.concatenate, zip(single, inner._replace(owners=lists.owners[inner.owners]), strict=True))
        )
    steps = steps.where(np.argsort(codes[steps.owners], kind="stable"))
    kinds = _fields(buffer, steps.starts, steps.stops, 3)
    runs = _fields(buffer, kinds.starts, kinds.stops, 1, scalars=True)
    runs = Fields(kinds.owners[runs.owners], kinds.numbers[runs.owners], runs.starts, runs.stops)
    sizes = runs.stops - runs.starts
    if (sizes[runs.numbers == 2] % 4).any() or (buffer[runs.stops[(runs.numbers == 3) & (sizes > 0)] - 1] > 127).any():
        raise MalformedError

    features = {}
    bounds = codes[steps.owners].searchsorted(np.arange(len(labels) + 1))
    run_bounds, kind_bounds = runs.owners.searchsorted(bounds).tolist(), kinds.owners.searchsorted(bounds).tolist()
    for code, label in enumerate(labels):
        own = runs.where(np.arange(*run_bounds[code : code + 2]))
        # An empty list of any kind fits a feature of every kind.
        found = own.numbers if len(own.numbers) else kinds.numbers[slice(*kind_bounds[code : code + 2])][:1]
        features[label] = Feature(
            buffer,
            records[steps.owners[bounds[code] : bounds[code + 1]]],
            own._replace(owners=own.owners - bounds[code]),
            frozenset(KINDS[number] for number in set(found.tolist())),
        )
    return features


def _fields(buffer: Array, starts: Indices, stops: Indices, most: int, scalars: bool = False) -> Fields:
    """The fields numbered up to `most` of each message. Each round takes the next field of all that have one."""
    owners = np.flatnonzero(starts < stops)
    at, ends = starts[owners], stops[owners]
    rounds = []
    while len(owners):
        tags, at = _varints(buffer, at)
        lengths, after = _varints(buffer, at, tags & 5 == 0)
        if (tags & 7 == _DELIMITED).all():
            first, at = after, after + lengths
        else:
            types = tags & 7
            lengths = np.where(types == _DELIMITED, lengths, np.where(types == 0, after - at, _FIXED_SIZES[types]))
            first = np.where(types == _DELIMITED, after, at)
            at = first + lengths
            if not scalars and ((types != _DELIMITED) & (tags >> 3 <= most)).any():
                raise MalformedError
        if lengths.min() < 0 or tags.min() < 8 or (lengths > ends - first).any():
            raise MalformedError
        rounds.append((owners, tags >> 3, first, at))
        going = at < ends
        owners, at, ends = owners[going], at[going], ends[going]
    fields = Fields(*map(np.concatenate, zip(*rounds, strict=True))) if rounds else Fields(*[owners] * 4)
    if len(rounds) > 1:
        fields = fields.where(np.argsort(fields.owners, kind="stable"))
    return fields if fields.numbers.max(initial=0) <= most else fields.where(fields.numbers <= most)


def _varints(buffer: Array, at: Indices, present: Array | bool = True) -> tuple[Indices, Indices]:
    """The varint at each place, and where it ends."""
    byte = buffer.take(at, mode="clip").astype(np.int64)
    values, more, at = byte & 0x7F, (byte >> 7) & present, at + 1
    for shift in range(7, 70, 7):
        if not more.any():
            return values, at
        byte = buffer.take(at, mode="clip") * more
        values, at, more = values | (byte & 0x7F) << shift, at + more, byte >> 7
    if more.any():
        raise MalformedError
    return values, at


def _names(buffer: Array, keys: Fields, listed: Array) -> tuple[list[tuple[str, bool]], Indices]:
    """The distinct names, and which one each entry has."""
    sizes = keys.stops - keys.starts
    if not np.array_equal(keys.owners, np.arange(len(listed))) or sizes.max(initial=0) > _LONGEST_NAME:
        raise MalformedError
    # Names are compared with zeros after them.
    if not buffer[keys.stops[sizes > 0] - 1].all():
        raise MalformedError
    places = np.arange(sizes.max(initial=0))
    table = np.empty((len(sizes), 1 + len(places)), np.uint8)
    table[:, 0] = listed + 1
    table[:, 1:] = buffer.take(keys.starts[:, None] + places, mode="clip") * (places < sizes[:, None])
    names, codes = np.unique(table.view(f"S{table.shape[1]}")[:, 0], return_inverse=True)
    return [(name[1:].decode(errors="replace"), name[0] == 2) for name in names.tolist()], codes
