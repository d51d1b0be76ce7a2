"""Parcels over a socket. No shared memory is used, so none can run out or be left behind."""

import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

_SIZE = struct.Struct("<Q")
#: What a worker sends when it takes a job up, which tells that job from one that was only waiting.
BEGUN = b"!"


def send(line: socket.socket, parcel: Sequence[Any]) -> None:
    line.sendall(struct.pack(f"<{len(parcel) + 1}Q", len(parcel), *map(len, parcel)) + bytes(parcel[0]))
    for part in parcel[1:]:
        line.sendall(part)


def receive(line: socket.socket, allocate: Callable[[int], Any] = bytearray) -> list[Any]:
    """Raises `EOFError` or `OSError` once the other end is gone."""
    count = _SIZE.unpack(filled(line, bytearray(_SIZE.size)))[0]
    sizes = struct.unpack(f"<{count}Q", filled(line, bytearray(count * _SIZE.size)))
    return [filled(line, allocate(size)) for size in sizes]


def filled(line: socket.socket, buffer: Any) -> Any:
    rest = memoryview(buffer)
    while rest:
        # One call for the whole buffer takes the GIL back once, not once a packet.
        count = line.recv_into(rest, 0, socket.MSG_WAITALL)
        if not count:
            raise EOFError
        rest = rest[count:]
    return buffer
