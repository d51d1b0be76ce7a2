"""The limit on how far a compressed file may grow."""

import gzip
import io
from collections.abc import Iterator
from typing import Any

from stoker.core.errors import DataError

ALWAYS_BYTES = 256_000_000
MOST_GROWTH = 500

_PIECE_BYTES = 4 << 20


def check_growth(name: str, packed: int, inflated: int) -> None:
    if inflated > max(ALWAYS_BYTES, MOST_GROWTH * packed):
        raise DataError(
            f"{name} inflates past the limit of {ALWAYS_BYTES // 10**6} MB or {MOST_GROWTH} times its size, "
            "whichever is more. If it is genuine, store it uncompressed."
        )


def pieces(name: str, file: Any, stream: Any) -> Iterator[bytes]:
    """What a stream that inflates `file` gives. It is judged as it goes, so a long file is refused as quickly."""
    size = 0
    while piece := stream.read(_PIECE_BYTES):
        size += len(piece)
        check_growth(name, file.tell(), size)
        yield piece


def inflated(name: str, file: Any, stream: Any) -> bytes:
    # Closing frees the memory, which an error's traceback would keep.
    with io.BytesIO() as whole:
        whole.writelines(pieces(name, file, stream))
        return whole.getvalue()


def gunzipped(name: str, content: bytes) -> bytes:
    # Deflate grows 1,032 times at most, and the plain call is much the quicker for small contents.
    if 1032 * len(content) <= ALWAYS_BYTES:
        return gzip.decompress(content)
    file = io.BytesIO(content)
    return inflated(name, file, gzip.GzipFile(fileobj=file))
