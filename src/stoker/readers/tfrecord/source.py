"""The source of TFRecord files: a row a record, and a column a feature."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Mask, Plain, Volume
from stoker.columns.kinds import Sequence as Ragged
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, counted
from stoker.core.values import Array, Batch, Indices
from stoker.readers.sharded import Decoding, ShardedSource, check_alike
from stoker.readers.tfrecord.columns import FeatureColumn
from stoker.readers.tfrecord.frames import HEAD, crc32c, plain_crcs, starts_a_record
from stoker.readers.tfrecord.index import FORMAT, Traits, key_of_feature, scan
from stoker.readers.tfrecord.protobuf import Feature, MalformedError, parse
from stoker.storage.cache.index_store import Index
from stoker.storage.files.found import Files

_RAREST_CHEAP = 16


class TFRecords(ShardedSource):
    """A damaged record keeps its row, which fails when it is read."""

    def __init__(self, files: Files, decoding: Decoding, lists: tuple[str, ...]) -> None:
        super().__init__(files, decoding, starts_a_record)
        self._lists = lists
        indexes = self._shards.indexes(FORMAT, scan)
        #: Each record's offset, size and checksum.
        self._places = np.concatenate([index.arrays["places"] for index in indexes])
        self._firsts = np.cumsum([0, *(len(index.arrays["places"]) for index in indexes)])
        self._faults: dict[int, str] = {}
        traits: dict[str, Traits] = {}
        for shard, index in enumerate(indexes):
            self._faults.update((int(self._firsts[shard]) + at, fault) for at, fault in index.facts["faults"])
            for key, seen in index.facts["traits"].items():
                traits.setdefault(key, Traits()).absorb(Traits(**seen), key.partition(":")[2], files.locate(shard))
        if not traits:
            if set(self._faults.values()) == {str(MalformedError())}:
                raise Refusal(f"{self._fault(0)} Only those can be read. Wrap other records with from_dataset.")
            why = f" It is damaged or not TFRecord; see {self._fault(min(self._faults))}" if self._faults else ""
            raise DataError(f"there are no features in {self._place}.{why}")

        self._intact = np.ones(len(self), bool)
        self._intact[list(self._faults)] = False
        self._columns: dict[str, FeatureColumn] = {}
        for key in sorted(traits):
            group, _, feature = key.partition(":")
            name = feature + "_steps" * (group == "list" and key_of_feature(feature, False) in traits)
            self._columns[name] = FeatureColumn.of(
                name, feature, group == "list", traits[key], len(self) - len(self._faults), decoding, name in lists
            )
        decoding.check(self._columns, lists)
        self.schema = {name: column.kind for name, column in self._columns.items()}
        #: The records that lack no label, picture or array.
        self.complete = np.ones(len(self), bool)
        self._check_gaps(indexes)
        #: Of features with one value a record: the values if they are small, and their places if they are bytes.
        self._cheap = {}
        self._spans: dict[str, Array] = {}
        for name in self._columns.keys() - lists:
            self._gather(name, indexes)
        for name in self._columns.keys() - self._cheap.keys() - self._spans.keys():
            self._gather_runs(name, indexes)
        self._as_arrays: dict[str, str] = {}
        unread = counted(len(self._faults), "record")
        self._opened(
            [f"{unread} cannot be read. The first is {self._fault(min(self._faults))}"] if self._faults else []
        )

    def _read(self, rows: Indices, names: Sequence[str]) -> Batch:
        if self._faults and not self._intact[rows].all():
            raise self._fault(int(rows[self._intact[rows].argmin()]))
        return super()._read(rows, names)

    def suited_to(self, kinds: Mapping[str, Kind]) -> "TFRecords":
        """The same records, with arrays as bytes even where they are all printable, and sequences as lists."""
        texts, lists = [], []
        for name in kinds.keys() & self._columns.keys():
            column, kind = self._columns[name], kinds[name]
            if _is_array(kind) and column.kind == Plain((), "str"):
                texts.append(name)
            elif isinstance(kind, Ragged) and column.traits.kind != "bytes" and column.has_gaps:
                lists.append(name)
        decoding = replace(self.decoding, raw=(*self.decoding.raw, *sorted(texts)))
        return TFRecords(self._files, decoding, (*self._lists, *sorted(lists))) if texts or lists else self

    def giving_arrays(self, kinds: Mapping[str, Kind]) -> "TFRecords":
        """The same records, with raw bytes of one length as flat arrays of the types that they are cast to."""
        typed = copy.copy(self)
        typed.schema, typed._as_arrays = dict(self.schema), dict(self._as_arrays)
        for name, kind in kinds.items():
            dtype = getattr(kind, "dtype", None)
            is_raw = name in self._spans and self.schema[name].dtype == "bytes" and not self.schema[name].header_of
            if is_raw and dtype not in (None, "str", "bytes"):
                sizes, width = np.unique(np.diff(self._spans[name])), np.dtype(dtype).itemsize
                if len(sizes) == 1 and sizes[0] and not sizes[0] % width:
                    typed._as_arrays[name] = str(dtype)
                    typed.schema[name] = Plain(None, dtype)
        return typed

    def fingerprint(self) -> str:
        return digest(self._places[:, 1:])

    def stamp(self) -> str:
        return digest(self._files.stamp(), self.fingerprint(), self.decoding, self._lists, self._as_arrays)

    def _check_gaps(self, indexes: list[Index]) -> None:
        needed = [name for name, column in self._columns.items() if column.lacks]
        for name in needed:
            held = self._holders(name, indexes) | ~self._intact
            self.complete &= held
            if self.decoding.missing == "raise" and self._columns[name].is_label:
                raise Refusal(
                    f"feature {name!r} is missing from {counted(int((~held).sum()), 'record')} of {len(self):,}, first "
                    f'from {self._name(int(held.argmin()))}. Pass missing="drop" to leave those out, missing="keep" '
                    f"to make it NaN or None there, or lists={name!r} if it is a list that may be empty."
                )
        if self.decoding.missing == "raise":
            check_alike(self._files, list(map(_in_all_records, indexes)), list(map(_in_any_record, indexes)), needed)

    def _holders(self, name: str, indexes: list[Index]) -> Array:
        """Which records have a value of a feature that is no feature list."""
        key, held = key_of_feature(self._columns[name].feature, False), self._intact.copy()
        for first, stop, index in zip(self._firsts, self._firsts[1:], indexes, strict=False):
            if key not in index.facts["traits"] or f"holders of {key}" in index.arrays:
                held[first:stop] = False
                held[first + index.arrays.get(f"holders of {key}", np.empty(0, np.int64))] = True
        return held

    def _gather(self, name: str, indexes: list[Index]) -> None:
        column = self._columns[name]
        is_bytes = column.traits.kind == "bytes"
        key = key_of_feature(column.feature, column.listed)
        into, pieces = self._cheap, _of_each(indexes, f"values of {key}")
        if is_bytes and (column.kind.dtype != "str" or sum(map(len, pieces)) != column.traits.values):
            into, pieces = self._spans, _of_each(indexes, f"spans of {key}")
        count, unwanted = sum(map(len, pieces)), column.lacks and self.decoding.missing == "drop"
        # A feature that few records have would cost far more memory than its values do.
        gaps_will_do = unwanted or (not is_bytes and column.kind.shape == () and _RAREST_CHEAP * count > len(self))
        if not count or count != column.traits.values or (column.has_gaps and not gaps_will_do):
            return
        values = np.concatenate([piece.astype("T") if piece.dtype.kind == "S" else piece for piece in pieces])
        held = self._holders(name, indexes) if count < len(self) else None
        if held is not None and column.has_gaps and not unwanted:
            values = column.spread(values, held)
        elif held is not None:
            # A row that is never delivered borrows a neighbour's value, so that orders take it for no class of its own.
            values = values[np.maximum(held.cumsum() - 1, 0)]
        into[name] = values

    def _gather_runs(self, name: str, indexes: list[Index]) -> None:
        """Where each record's list of numbers lies. One that it lacks is empty."""
        column = self._columns[name]
        key = key_of_feature(column.feature, column.listed)
        runs = [index.arrays.get(f"runs of {key}") for index in indexes]
        has_values = [index.facts["traits"].get(key, {}).get("values") for index in indexes]
        if any(own is None and has for own, has in zip(runs, has_values, strict=True)):
            return
        if _RAREST_CHEAP * sum(len(own) for own in runs if own is not None) > len(self):
            spans = self._spans[name] = np.zeros((len(self), 2), np.int32)
            for first, own in zip(self._firsts, runs, strict=False):
                if own is not None:
                    spans[first + own[:, 0]] = own[:, 1:]

    def _heavy(self, rows: Indices, names: list[str]) -> Batch:
        offsets, sizes, checksums = self._places[rows].T
        spans = {name: self._spans[name][rows].tolist() for name in names if name in self._spans}
        batch: Batch = {
            name: work.allocate((len(rows), own[0][1] - own[0][0]), np.uint8)
            if name in self._as_arrays
            else [b""] * len(rows)
            for name, own in spans.items()
        }
        unparsed = [b""] * len(rows) if len(spans) < len(names) else []
        crc, expected = crc32c(), plain_crcs(checksums)
        for slots, records in self._shards.read(self._shards_of(rows), offsets + HEAD, sizes):
            for slot, data in zip(slots, records, strict=True):
                if crc(data) != expected[slot]:
                    raise DataError(f"{self._name(rows[slot])}: its checksum (CRC) is not what it was at opening.")
            for name, own in spans.items():
                values, is_array = batch[name], name in self._as_arrays
                for slot, data in zip(slots, records, strict=True):
                    value = data[own[slot][0] : own[slot][1]]
                    values[slot] = np.frombuffer(value, np.uint8) if is_array else bytes(value)
            for slot, data in zip(slots, records, strict=True) if unparsed else ():
                unparsed[slot] = bytes(data)
        work.enter("parse")
        features = parse(unparsed) if unparsed else {}
        for name in names:
            column = self._columns[name]
            if name not in batch:
                batch[name] = column.values(features.get((column.feature, column.listed)), len(rows))
            elif column.traits.kind != "bytes":
                batch[name] = column.values(Feature.of_runs(batch[name], column.traits.kind), len(rows))
            elif column.kind.dtype == "str":
                batch[name] = [text.decode() for text in batch[name]]
        return {name: self._decoded(name, values, rows) for name, values in batch.items()}

    def _decoded(self, name: str, values: Any, rows: Indices) -> Any:
        column = self._columns[name]
        if name in self._as_arrays:
            return values.view(np.dtype(self._as_arrays[name]).newbyteorder("<"))
        if not column.is_picture and column.strings != "array":
            return values
        if column.lacks and None in values:
            raise Refusal(
                f"{self._name(int(rows[values.index(None)]))} has no {'picture' if column.is_picture else 'array'} in "
                f'feature {name!r}. To leave such records out, pass missing="drop".'
            )
        return self.decoding.pictures(name, values) if column.is_picture else column.arrays(values)

    def _name(self, row: int) -> str:
        number = row - self._firsts[self._shards_of(row)]
        return f"record {number} of {self.locate(row)}, at offset {self._places[row, 0]}"

    def _fault(self, row: int) -> DataError:
        return DataError(f"{self._name(row)}: {self._faults[row]}.")


def _of_each(indexes: list[Index], key: str) -> list[Array]:
    return [index.arrays[key] for index in indexes if key in index.arrays]


def _is_array(kind: Kind) -> bool:
    of_numbers = kind.dtype not in (None, "str", "bytes", "object") and not kind.classes
    return isinstance(kind, Image | Mask | Volume) or (of_numbers and (isinstance(kind, Ragged) or bool(kind.shape)))


def _in_any_record(index: Index) -> set[str]:
    return {key.partition(":")[2] for key in index.facts["traits"]}


def _in_all_records(index: Index) -> set[str]:
    """Nothing for a file of one record, which shows no rule."""
    count = len(index.arrays["places"]) - len(index.facts["faults"])
    traits = index.facts["traits"] if count > 1 else {}
    return {name for name in _in_any_record(index) if traits.get(key_of_feature(name, False), {}).get("steps") == count}
