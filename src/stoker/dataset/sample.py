"""Reading samples without a loader, and saying which sample failed."""

import sys
from collections.abc import Iterator

import numpy as np

from stoker.columns.deferred import realized
from stoker.core.errors import SampleError, reason
from stoker.core.values import Batch
from stoker.core.work import CURRENT, Work
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.node import Draw, Node, Read
from stoker.integrations.call_stack import called_from
from stoker.integrations.generators.standins import CALL

_SCANNED_BYTES = 16 << 20
_SCANNED_ROWS = 1 << 16


def read_sample(node: Node, row: int) -> Batch:
    # Another loader asks for the same row in every epoch, and has seeded the generators in its own way.
    keyed = CALL.get() is None and not called_from("torch.utils.data._utils.fetch")
    batch = _read_run(node, node.reader(None), None, range(row, row + 1), keyed)
    return {name: values[0] for name, values in batch.items()}


def scanned(node: Node, names: tuple[str, ...]) -> Iterator[Batch]:
    """Every row in order. Batches start at one row, and grow while the last one was small in bytes."""
    read, start, count = node.reader(frozenset(names) or None), 0, 1
    while start < node.length:
        batch = _read_run(node, read, names or None, range(start, min(start + count, node.length)))
        start += count
        count = max(1, min(2 * count, _SCANNED_ROWS, count * _SCANNED_BYTES // max(1, _size(list(batch.values())))))
        yield batch


def _read_run(node: Node, read: Read, names: tuple[str, ...] | None, rows: range, keyed: bool = True) -> Batch:
    work = Work()
    work.keyed = keyed
    token = CURRENT.set(work)
    try:
        batch = read(np.arange(rows.start, rows.stop), Draw(0, 0, rows))
        return {name: realized(values) for name, values in (only(batch, names) if names else batch).items()}
    except Exception as error:
        if len(rows) == 1:
            raise sample_error(node, rows[0], work.stage, error) from error
        cause = error
    finally:
        CURRENT.reset(token)
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        _read_run(node, read, names, half)
    message = f"{work.stage} failed on rows {rows[0]} to {rows[-1]} together.\n  {reason(cause)}"
    raise SampleError(message, step=work.stage) from cause


def _size(values: object) -> int:
    if isinstance(values, list):
        return sum(map(_size, values))
    return values.nbytes if isinstance(values, np.ndarray) else sys.getsizeof(values)


def sample_error(node: Node, row: int, stage: str, cause: Exception, when: str = "") -> SampleError:
    file = node.locate(row)
    step = stage.partition(":")[0]
    error = SampleError(
        f"{step} failed on {name_row(node, row)}{when}.\n  {reason(cause)}", index=row, file=file, step=step
    )
    error.__cause__ = cause
    return error


def name_row(node: Node, row: int) -> str:
    file = node.locate(row)
    return f"{file} (row {row})" if file else f"row {row}"
