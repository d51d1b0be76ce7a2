"""Going through a dataset's rows on all cores, and past those that fail."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from stoker.columns.kinds import Raster
from stoker.columns.pending import Pending
from stoker.core.errors import reason
from stoker.core.progress import progress
from stoker.core.values import Batch, Indices
from stoker.dataset.dataset import Dataset
from stoker.devices.cpus import cpu_share
from stoker.kernels.codecs.options import AS_BANDS
from stoker.kernels.encoded import Encoded

_BYTES_AT_ONCE = 8 << 20
_MOST_ROWS = 4096
_MOST_PICTURES = 128
#: A piece that fails is read again as this many.
_PIECES = 16


def visit(
    data: Dataset, names: Sequence[str], rows: Indices, task: Callable[[Indices, Batch], int], description: str
) -> dict[int, str]:
    """Call `task(rows, batch)`, which returns the bytes that it went through. Gives why each failing row fails.

    A task that fails is called again on fewer rows. With no `names`, a batch has all the columns.
    """
    failures: dict[int, str] = {}
    most = _MOST_PICTURES if data.schema.named(Raster) else _MOST_ROWS

    def attempt(piece: Indices) -> int:
        try:
            return task(piece, data.tree.read(piece, *names))
        except ImportError:
            raise
        except Exception as error:
            if len(piece) == 1:
                failures[int(piece[0])] = reason(error)
                return 0
        return sum(map(attempt, np.array_split(piece, min(len(piece), _PIECES))))

    def done(pool: ThreadPoolExecutor, ahead: int) -> Iterator[int]:
        started: deque[tuple[int, Future[int]]] = deque()
        start, count = 0, 1
        while start < len(rows) or started:
            if start < len(rows) and len(started) < ahead:
                piece = rows[start : start + count]
                started.append((len(piece), pool.submit(attempt, piece)))
                start += len(piece)
                continue
            length, future = started.popleft()
            count = max(1, min(8 * length, most, length * _BYTES_AT_ONCE // max(1, future.result())))
            yield from range(length)

    threads = cpu_share()
    with ThreadPoolExecutor(threads, "stoker-doctor") as pool:
        deque(progress(done(pool, 2 * threads), description, len(rows)), 0)
    return failures


def files_in(values: object) -> list[str] | list[bytes] | None:
    """The paths or bytes of a batch's pictures, if none of them is decoded yet and each is one whole picture."""
    if not isinstance(values, Pending) or values.is_mask:
        return None
    items: dict[int, Any] = {}
    for part in values.parts:
        if not isinstance(part.pictures, Encoded) or part.pictures.pages is not None:
            return None
        if part.pictures.options.bands or part.pictures.options.pages in AS_BANDS:
            return None
        items.update(zip(part.slots.tolist(), part.pictures.items, strict=True))
    ordered = [items[slot] for slot in range(len(items))]
    return ordered if len(set(map(type, ordered))) == 1 else None


def decoding_of(pictures: Pending) -> Encoded:
    """How the files that `files_in` gives are decoded."""
    first = pictures.parts[0].pictures
    assert isinstance(first, Encoded)
    return first
