"""The source of tar shards: a row a sample, and a column a suffix."""

import io
import json
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Mask, Plain
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, counted, reason, some
from stoker.core.extras import require
from stoker.core.values import Array, Batch, Indices, stacked_pictures
from stoker.readers.images.format import PICTURES
from stoker.readers.npy.header import plain_header
from stoker.readers.sharded import Decoding, ShardedSource, check_alike
from stoker.readers.webdataset.format import is_tar
from stoker.readers.webdataset.index import BLOCK, FORMAT, WHOLE_NUMBERS, scan
from stoker.readers.webdataset.samples import columns_of, doubtful_name, holders, is_dotted, keys_of, split_folders_in
from stoker.storage.cache.index_store import Index
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import gunzipped

_KEY = "__key__"


def _array(content: bytes) -> Array:
    if header := plain_header(content, len(content)):
        return np.ndarray(header.shape, header.dtype, content, header.size).astype(header.dtype.newbyteorder("="))
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _message(content: bytes) -> Any:
    return require("msgpack", "webdataset").unpackb(content, strict_map_key=False)


_DECODERS: dict[str, tuple[Kind, Callable[[bytes], Any]]] = {
    **dict.fromkeys(WHOLE_NUMBERS, (Plain((), "int64"), np.int64)),
    **dict.fromkeys(("txt", "text", "transcript"), (Plain((), "str"), lambda content: content.decode("utf-8-sig"))),
    **dict.fromkeys(("json", "jsn"), (Plain(dtype=object), json.loads)),
    **dict.fromkeys(("mp", "msg", "msgpack"), (Plain(dtype=object), _message)),
    "npy": (Plain(), _array),
}


class Tars(ShardedSource):
    def __init__(self, files: Files, decoding: Decoding, dot: str | None) -> None:
        super().__init__(files, decoding, is_tar)
        indexes, columns = self._grouped(dot) if dot else self._grouped_as_the_names_show()
        self._firsts = np.cumsum([0, *(index.facts["samples"] for index in indexes)])
        if not columns:
            raise DataError(f"there are no samples in {self._place}. Members are named key.suffix, as in 0001.jpg.")
        decoding.check([suffix for suffixes in columns.values() for suffix in suffixes])
        masks = [name for name, suffixes in columns.items() if not set(suffixes).isdisjoint(decoding.masks)]
        self.decoding = replace(decoding, masks=tuple(masks))
        self._cheap = {_KEY: np.concatenate([np.array(keys_of(index), "T") for index in indexes])}
        self._places: dict[str, Array] = {}
        self.schema = {_KEY: Plain((), "str"), **{name: self._kind(name) for name in columns}}
        self._needed = [name for name in columns if self.schema[name].dtype not in ("str", "bytes", "object")]
        if decoding.missing == "raise":
            self._check_alike(indexes, columns)
        notes = []
        for name, suffixes in columns.items():
            self._places[name] = np.maximum.reduce([_joined(indexes, f"places:{own}", (3,)) for own in suffixes])
            lacking = int((self._places[name][:, 0] < 0).sum())
            counted_all = all(f"numbers:{name}" in i.arrays for i in indexes if name in i.facts["suffixes"])
            if counted_all and name not in decoding.raw and (not lacking or decoding.missing == "drop"):
                self._cheap[name] = _joined(indexes, f"numbers:{name}", ())
            if len(suffixes) > 1:
                notes.append(f"The column {name} holds the {some(suffixes)} members.")
            if lacking:
                notes.append(f"{lacking:,} of {len(self):,} samples have no {name} member.")
        if unnamed := sum(index.facts["others"][0] for index in indexes):
            examples = [name for index in indexes for name in index.facts["others"][1]][:3]
            notes.append(f"Left out {counted(unnamed, 'member')} of no sample, such as {some(examples)}.")
        self._opened(notes)

    def _heavy(self, rows: Indices, names: list[str]) -> Batch:
        offsets, sizes, checksums = np.concatenate([self._places[name][rows] for name in names]).T
        shards = np.tile(self._shards_of(rows), len(names))
        there = np.flatnonzero(offsets >= 0)
        contents: list[bytes | None] = [None] * len(offsets)
        slots, expected = there.tolist(), checksums[there].tolist()
        for group, members in self._shards.read(shards[there], offsets[there] - BLOCK, sizes[there] + BLOCK):
            for number, data in zip(group, members, strict=True):
                if zlib.crc32(data[:BLOCK]) != expected[number]:
                    raise self._files.changed(int(shards[slots[number]]))
                contents[slots[number]] = bytes(data[BLOCK:])
        work.enter("parse")
        size = len(rows)
        return {name: self._values(name, contents[at * size : (at + 1) * size], rows) for at, name in enumerate(names)}

    def fingerprint(self) -> str:
        return digest(*self._cheap.values(), *(places[:, 1] for places in self._places.values()))

    def stamp(self) -> str:
        return digest(self._files.stamp(), self.fingerprint(), self.decoding)

    def complete(self) -> Indices:
        """The samples that have every picture, class number and array."""
        held = [self._places[name][:, 0] >= 0 for name in self._needed]
        return np.flatnonzero(np.logical_and.reduce([np.ones(len(self), bool), *held]))

    def check_one_split(self) -> None:
        if folders := split_folders_in(self._cheap[_KEY]):
            raise Refusal(
                f"{self._place} holds members in {some(folders)}, which look like splits, and would be mixed. Name it "
                f"in a list to read them all, and take one from that: data = read_webdataset([{self._place!r}]); "
                f"data = data.subset(np.strings.startswith(data.column({_KEY!r}), {folders[0]!r}))"
            )

    def _grouped(self, dot: str) -> tuple[list[Index], dict[str, list[str]]]:
        indexes = self._shards.indexes(f"{FORMAT}-{dot}", partial(scan, dot=dot))
        suffixes = {suffix for index in indexes for suffix in index.facts["suffixes"]}.difference(self.decoding.raw)
        return indexes, columns_of(indexes, {suffix for suffix in suffixes if f".{suffix}".endswith(PICTURES.suffixes)})

    def _grouped_as_the_names_show(self) -> tuple[list[Index], dict[str, list[str]]]:
        indexes, columns = self._grouped("first")
        name = doubtful_name(indexes, columns)
        if name is None:
            return indexes, columns
        # Names without a dot show what a sample holds. If the others then hold just the same, their dots are their own.
        plain = {suffix for own in columns.values() for suffix in own if not is_dotted(suffix)}
        if plain:
            indexes, columns = self._grouped("last")
            if all(plain.intersection(own) and holders(i, own).all() for own in columns.values() for i in indexes):
                return indexes, columns
        raise Refusal(
            f"{self._place} holds {name}, whose first dot may be part of its name or begin its suffix. Pass "
            'dot="last" if names have dots in them, or dot="first" if a sample is all that shares the name before it.'
        )

    def _check_alike(self, indexes: list[Index], columns: dict[str, list[str]]) -> None:
        homes = {suffix: name for name, suffixes in columns.items() for suffix in suffixes}
        anywhere = [{homes[suffix] for suffix in index.facts["suffixes"]} for index in indexes]
        # A file of one sample shows no rule.
        everywhere = [
            {name for name in names if index.facts["samples"] > 1 and holders(index, columns[name]).all()}
            for index, names in zip(indexes, anywhere, strict=True)
        ]
        check_alike(self._files, everywhere, anywhere, self._needed)

    def _kind(self, suffix: str) -> Kind:
        if suffix not in self.decoding.raw:
            if suffix in self.decoding.masks or f".{_format(suffix)}" in PICTURES.suffixes:
                return self.decoding.picture_kind(suffix)
            if _format(suffix) in _DECODERS:
                return _DECODERS[_format(suffix)][0]
        return Plain((), "bytes")

    def _values(self, suffix: str, contents: list[bytes | None], rows: Indices) -> Any:
        kind, values = self.schema[suffix], list[Any]()
        is_picture = isinstance(kind, Image | Mask)
        numeric = kind.dtype == "int64" or (kind == Plain() and _format(suffix) == "npy")
        is_raw, is_packed = suffix in self.decoding.raw, suffix.endswith(".gz")
        decode = None if is_raw or is_picture or kind.dtype == "bytes" else _DECODERS[_format(suffix)][1]
        for row, content in zip(rows.tolist(), contents, strict=True):
            if content is None and (is_picture or numeric):
                raise Refusal(
                    f"sample {self._cheap[_KEY][row]} has no {suffix} member. "
                    'To leave such samples out, pass missing="drop".'
                )
            try:
                if content is not None and not is_raw:
                    content = gunzipped("it", content) if is_packed else content
                    content = content if decode is None else decode(content)
            except ImportError:
                raise
            except Exception as error:
                # A name or a fraction where a class number belongs is no damage.
                raise (Refusal if kind.dtype == "int64" and content and content.isascii() else DataError)(
                    f"cannot decode member {self._cheap[_KEY][row]}.{suffix} ({reason(error)}). "
                    f"To get its bytes, pass raw={suffix!r}."
                ) from error
            values.append(content)
        if is_picture:
            return self.decoding.pictures(suffix, values)
        return stacked_pictures(values) if numeric else values


def _joined(indexes: list[Index], key: str, shape: tuple[int, ...]) -> Array:
    """An array of all the files' indexes, with -1 for the samples of a file that has none."""
    return np.concatenate([i.arrays.get(key, np.broadcast_to(-1, (i.facts["samples"], *shape))) for i in indexes])


def _format(suffix: str) -> str:
    return suffix.removesuffix(".gz").rpartition(".")[2]
