"""Where the datasets lie in a file of HDF5's first format, which is the one that h5py writes by default.

What their types and filters mean is left to h5py, and so is any file with more to it than groups and arrays.
The names of the structures are those of the HDF5 File Format Specification.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from stoker.readers.hdf5.chunks import FEW_CHUNKS
from stoker.readers.hdf5.conventions import MEANINGFUL
from stoker.storage.files.reading import read_at

# A superblock of version 0, with addresses and lengths of eight bytes.
_START = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0"
_SUPERBLOCK = struct.Struct("<16s8xQ8xQq8xQ")
_HEADER, _MESSAGE = struct.Struct("<B7xI4x"), struct.Struct("<HHB3x")
_NODE, _HEAP = struct.Struct("<5sBH16x"), struct.Struct("<5s3xQ8xQ")
_SYMBOLS, _SYMBOL = struct.Struct("<6sH"), struct.Struct("<QQI20x")
_PAIR = struct.Struct("<QQ")

_NIL, _DATASPACE, _DATATYPE, _OLD_FILL, _FILL, _LAYOUT, _FILTERS, _ATTRIBUTE = 0, 1, 3, 4, 5, 8, 11, 12
_CONTINUATION, _SYMBOL_TABLE, _TIME = 16, 17, 18
_OF_A_DATASET = {_DATASPACE, _DATATYPE, _OLD_FILL, _FILL, _LAYOUT, _FILTERS}
_SHARED, _SOFT_LINK = 2, 2
_CONTIGUOUS, _CHUNKED = b"\3\1", b"\3\2"
_HEAD_BYTES, _MOST_BYTES, _MOST_READS = 8 << 10, 64 << 10, 512


class Stored(NamedTuple):
    name: str
    #: What has to be the same for another dataset to be read in the same way: all but its sizes and places.
    form: tuple[object, ...]
    shape: tuple[int, ...]
    #: The shape of a chunk, and then the size of a value. None if it has no chunks.
    sides: tuple[int, ...] | None
    #: For the array, or for each chunk in C order: its offset, stored size, skipped filters and first index.
    pieces: list[tuple[int, ...]]


def skeleton(descriptor: int, size: int) -> list[Stored] | None:
    """The datasets, depth first. None if the file is of another kind, is large in structure, or seems damaged."""
    try:
        return list(_File(descriptor, size).datasets())
    except (ValueError, LookupError, RecursionError, struct.error):
        return None


def _expect(is_usual: object) -> None:
    if not is_usual:
        raise ValueError


class _File:
    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor, self._size, self._reads = descriptor, size, 0
        self._head = read_at(descriptor, 0, min(size, _HEAD_BYTES))

    def datasets(self) -> Iterator[Stored]:
        start, base, end, driver, root = _SUPERBLOCK.unpack_from(self._head)
        _expect((start, base, end, driver) == (_START, 0, self._size, -1))
        return self._members(self._messages(root)[_SYMBOL_TABLE], "")

    def _read(self, start: int, size: int) -> bytes:
        # Counting ends a walk in circles.
        self._reads += 1
        _expect(self._reads <= _MOST_READS and size <= _MOST_BYTES and start + size <= self._size)
        is_near = start + size <= len(self._head)
        return self._head[start : start + size] if is_near else read_at(self._descriptor, start, size)

    def _messages(self, address: int) -> dict[int, bytes]:
        """Those of an object's header that bear on its values."""
        version, size = _HEADER.unpack(self._read(address, _HEADER.size))
        _expect(version == 1)
        found: dict[int, bytes] = {}
        blocks = [self._read(address + _HEADER.size, size)]
        for block in blocks:
            at = 0
            while at < len(block):
                kind, size, flags = _MESSAGE.unpack_from(block, at)
                at += _MESSAGE.size + size
                body = block[at - size : at]
                _expect(at <= len(block) and not flags & _SHARED and kind not in found)
                if kind == _CONTINUATION:
                    blocks.append(self._read(*_PAIR.unpack_from(body)))
                elif kind == _ATTRIBUTE:
                    name = body[8 + (body[0] == 3) :].partition(b"\0")[0]
                    _expect(body[0] <= 3 and name.decode() not in MEANINGFUL)
                elif kind not in (_NIL, _TIME):
                    found[kind] = body
        return found

    def _members(self, table: bytes, prefix: str) -> Iterator[Stored]:
        tree, heap = _PAIR.unpack_from(table)
        start, size, address = _HEAP.unpack(self._read(heap, _HEAP.size))
        _expect(start == b"HEAP\0")
        names = self._read(address, size)
        for _, node in self._leaves(tree, b"TREE\0", "<QQ"):
            start, count = _SYMBOLS.unpack(self._read(node, _SYMBOLS.size))
            _expect(start == b"SNOD\1\0")
            for at, header, kind in _SYMBOL.iter_unpack(self._read(node + _SYMBOLS.size, count * _SYMBOL.size)):
                _expect(kind != _SOFT_LINK)
                name, messages = prefix + names[at : names.index(0, at)].decode(), self._messages(header)
                if messages.keys() == {_SYMBOL_TABLE}:
                    yield from self._members(messages[_SYMBOL_TABLE], f"{name}/")
                else:
                    yield self._dataset(name, messages)

    def _dataset(self, name: str, messages: dict[int, bytes]) -> Stored:
        _expect(messages.keys() <= _OF_A_DATASET)
        space, layout = messages.pop(_DATASPACE), messages.pop(_LAYOUT)
        _expect(space[0] == 1 and layout[:2] in (_CONTIGUOUS, _CHUNKED))
        # Messages are moved about as attributes are added, and their padding with them.
        form = name, space[:8], layout[:2], *sorted((kind, body.rstrip(b"\0")) for kind, body in messages.items())
        shape = struct.unpack_from(f"<{space[1]}Q", space, 8)
        if layout[:2] == _CONTIGUOUS:
            return Stored(name, form, shape, None, [_PAIR.unpack_from(layout, 2)])
        tree, *sides = struct.unpack_from(f"<Q{layout[2]}I", layout, 3)
        _expect(len(sides) == len(shape) + 1 and all(sides))
        chunks = self._leaves(tree, b"TREE\1", f"<II{len(shape)}Q8xQ")
        return Stored(name, form, shape, tuple(sides), [(chunk[-1], *chunk[:-1]) for chunk in chunks])

    def _leaves(self, address: int, signature: bytes, entry: str) -> list[tuple[int, ...]]:
        """The keys of a B-tree, each with the address of its child."""
        start, level, count = _NODE.unpack(self._read(address, _NODE.size))
        _expect(start == signature)
        entries = list(struct.iter_unpack(entry, self._read(address + _NODE.size, count * struct.calcsize(entry))))
        if not level:
            return entries
        leaves: list[tuple[int, ...]] = []
        for *_, child in entries:
            leaves += self._leaves(child, signature, entry)
            _expect(len(leaves) <= FEW_CHUNKS)
        return leaves
