"""The one store for listings and indexes: named arrays under a key, with a version.

An entry is one file: a CRC-32 of the rest, padded to 16 bytes, and then the arrays as `packing` lays them out. Nothing
is pickled. An entry is replaced whole, so readers need no lock. One that is damaged or outdated counts as missing.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.cache_folder import cache_home
from stoker.core.digest import digest
from stoker.core.values import Array
from stoker.storage.atomic import PRIVATE, atomic_path
from stoker.storage.cache.derived_files import keep, kept_path
from stoker.storage.cache.file_lock import locked
from stoker.storage.cache.packing import ALIGNMENT, pack, unpack
from stoker.storage.cache.permissions import make_folder
from stoker.storage.maps import Map

SUFFIX = ".index"

_FORMAT = 1
#: The name of the array that holds the version and the facts, as JSON.
_HEAD = ""
_CHECKED_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Index:
    """What a scan found: `facts` that fit JSON, and arrays."""

    facts: dict[str, Any]
    arrays: Mapping[str, Array]


def encoded(index: Index, version: str) -> tuple[bytes, bytes]:
    """An entry's bytes, in two pieces."""
    head = np.frombuffer(json.dumps([_FORMAT, version, index.facts]).encode(), np.uint8)
    packed = pack({**index.arrays, _HEAD: head})
    return zlib.crc32(packed).to_bytes(ALIGNMENT, "little"), packed


def decoded(content: memoryview, version: str, checksum: int | None = None) -> Index | None:
    """The index in an entry's bytes, with arrays that are views of them. None if it is damaged or another version."""
    packed = content[ALIGNMENT:]
    if int.from_bytes(content[:ALIGNMENT], "little") == (zlib.crc32(packed) if checksum is None else checksum):
        with contextlib.suppress(Exception):
            arrays = unpack(packed)
            *written_as, facts = json.loads(arrays.pop(_HEAD).tobytes())
            if written_as == [_FORMAT, version]:
                return Index(facts, arrays)
    return None


@dataclass(frozen=True)
class Entry:
    """The place of one index in the cache folder.

    A version is all that the index depends on: the layout of what is kept, and the state of the data. Only the latest
    is kept. Keys and versions are stored as hashes, so a secret in them is not written.
    """

    path: Path
    version: str
    #: The root of the file that it is made from, and that file. Without them it is private.
    origin: tuple[str, str] | None = None

    @classmethod
    def of_folder(cls, key: tuple[object, ...], version: object) -> "Entry":
        """For what is known of many files. `stoker cache` counts it among the listings."""
        return cls(cache_home() / "listings" / f"{digest(*key)}{SUFFIX}", digest(*key, version))

    @classmethod
    def of_file(cls, root: str, name: str, source: str, version: object) -> "Entry":
        """For the index of the file `source`, under a `name` that is its own within `root`.

        `stoker cache` lists it under that root. A shared cache folder shares it with those who may read the file.
        """
        return cls(kept_path("indexes", root, name + SUFFIX, [version]), digest(name, version), (root, source))

    def load(self) -> Index | None:
        try:
            with open(self.path, "rb") as file:
                content = np.empty(os.fstat(file.fileno()).st_size, np.uint8).data
                return decoded(content[: file.readinto(content)], self.version)
        except OSError:
            return None

    def mapped(self) -> Index | None:
        """`load` with arrays that are read-only views of the file, which cost memory only where they are read."""
        try:
            with open(self.path, "rb") as file:
                file.seek(ALIGNMENT)
                checksum = 0
                while piece := file.read(_CHECKED_AT_ONCE):
                    checksum = zlib.crc32(piece, checksum)
                return decoded(memoryview(Map.of(file.fileno())), self.version, checksum)
        except ValueError:
            return None
        except OSError:
            # Some drives cannot map.
            return self.load()

    @contextlib.contextmanager
    def in_turn(self) -> Iterator[None]:
        """Wait for others who are making this index, if its folder can be written to."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                make_folder(self.path.parent)
                stack.enter_context(locked(self.path.with_name(".making.lock")))
            yield

    def save(self, index: Index) -> None:
        def write(draft: Path) -> None:
            with open(draft, "wb") as file:
                file.writelines(encoded(index, self.version))

        # An index that cannot be kept only costs time.
        with contextlib.suppress(OSError):
            if self.origin is None:
                make_folder(self.path.parent)
                with atomic_path(self.path, PRIVATE, durable=False) as draft:
                    write(draft)
            else:
                # A damaged one would count as made.
                self.path.unlink(missing_ok=True)
                keep(self.path, *self.origin, write, durable=False)

    def get(self, make: Callable[[], Index]) -> Index:
        """The kept index, or else a new one, which is then kept."""
        index = self.load()
        if index is None:
            index = make()
            self.save(index)
        return index
