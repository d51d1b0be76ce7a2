"""A compressed member of an .npz, which has no random access."""

import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from stoker.core.cache_folder import room
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, extent, within
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans
from stoker.storage.cache.derived_files import inflated_path, keep
from stoker.storage.cache.home import announce, size_text
from stoker.storage.files.found import Files

#: What zipfile raises for a damaged archive.
DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_SMALL_BYTES = 4 << 20
_MOST_AT_ONCE = 1 << 30
# Deflate cannot do better, so a member that claims to is damaged.
_BEST_RATIO = 1032


@dataclass(eq=False)
class Packed:
    """Inflated in memory when it is read whole or is small, and otherwise once into the cache folder.

    No view of the copy gets out, since only the archive is checked after views are used.
    """

    file: Spans
    member: zipfile.ZipInfo
    #: Where its compressed bytes lie in the archive, and its values among the inflated ones.
    start: int
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool
    _copy: Flat | None = None

    def take(self, rows: Indices) -> Array:
        copy = self._inflated()
        return self._unchanged(copy, copy.take(rows))

    def box(self, box: Box) -> Array:
        if extent(box) != self.shape and self.member.file_size > _SMALL_BYTES:
            copy = self._inflated()
            return self._unchanged(copy, copy.box(box).copy())
        count = math.prod(self.shape)
        size = self.offset + count * self.dtype.itemsize
        content = self._at_once() if self.member.file_size == size else None
        if content is None:
            with self._opened() as stream:
                # One byte more makes it reach the member's end, where the checksum is verified.
                values = np.frombuffer(stream.read(size + 1), self.dtype, count, self.offset)
        else:
            values = np.frombuffer(content, self.dtype, count, self.offset)
        return within(values.reshape(self.shape, order="F" if self.fortran else "C"), box)

    def _at_once(self) -> bytearray | None:
        """libdeflate is several times as fast as zipfile, which is left other codecs, and to say what is damaged."""
        import deflate

        size, packed = self.member.file_size, self.member.compress_size
        if self.member.compress_type == zipfile.ZIP_DEFLATED and size <= min(_MOST_AT_ONCE, _BEST_RATIO * packed):
            with suppress(deflate.DeflateError, DataError):
                (data,) = self.file.read([self.start], [min(packed, 2 * size)])
                content: bytearray = deflate.deflate_decompress(data, size)
                if len(content) == size and deflate.crc32(content) == self.member.CRC:
                    return content
        return None

    def _unchanged(self, copy: Flat, values: Array) -> Array:
        if copy.file.changed():
            raise DataError(f"{copy.file.name}, inflated from {self.file.name}, changed while it was read.")
        return values

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.file.files.open(self.file.row) as file, zipfile.ZipFile(file) as archive:
                yield archive.open(self.member.filename)
        except DAMAGE as error:
            raise DataError(f"{self.member.filename} in {self.file.name} is damaged: {error}.") from error

    def _inflated(self) -> Flat:
        if self._copy is None or self._copy.file.changed():
            files, row = self.file.files, self.file.row
            path = inflated_path(files.root, f"{files.name(row)}/{self.member.filename}", files.version(row))
            try:
                if path.exists() and path.stat().st_size != self.member.file_size:
                    path.unlink(missing_ok=True)
                if not path.exists():
                    keep(path, files.root, self.file.name, self._write)
            except OSError as error:
                raise DataError(
                    f"cannot inflate {self.file.name} into {path.parents[2]}: {error.strerror or error}. "
                    "Set STOKER_CACHE to another folder."
                ) from error
            copy = Spans(Files.named(str(path.parent), [path.name]), 0, may_map=True)
            self._copy = Flat(copy, self.offset, self.shape, self.dtype, self.fortran)
        return self._copy

    def _write(self, draft: Path) -> None:
        size = size_text(self.member.file_size)
        if self.member.file_size > room(draft.parent):
            raise OSError(f"it takes {size}, and the disk is too full")
        announce(f"inflating {self.member.filename} of {self.file.name} ({size}) into {draft.parents[2]}, once.")
        with open(draft, "wb") as out:
            out.writelines(self._pieces())

    def _pieces(self) -> Iterator[bytes]:
        """A failure to write one is not taken for damage."""
        with self._opened() as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")
