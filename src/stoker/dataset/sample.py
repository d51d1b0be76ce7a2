"""Reading samples without a loader, and saying which sample failed."""

import sys
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from stoker.columns.deferred import realized_together
from stoker.columns.further_rows import culprit_of
from stoker.core.errors import SampleError, reason
from stoker.core.values import Batch
from stoker.core.work import CURRENT, Work
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.node import Draw, Node, Read
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.union import Union
from stoker.integrations.generators.standins import CALL
from stoker.integrations.torch_loader import fetched_by_torch

_SCANNED_BYTES = 16 << 20
_SCANNED_ROWS = 1 << 16
#: A sample that is kept holds on to the arrays of those that it was read with.
_ROWS_TOGETHER = 64


def read_sample(node: Node, row: int, read: Read | None = None) -> Batch:
    """`read` is the node's reader, if it `is_plain`."""
    # Another loader asks for the same row in every epoch, and has seeded the generators in its own way.
    keyed = read is not None or (CALL.get() is None and not fetched_by_torch())
    batch = _read_run(node, read or node.reader(None), None, range(row, row + 1), keyed)
    return {name: values[0] for name, values in batch.items()}


def is_plain(node: Node) -> bool:
    """Whether its rows are in memory, and come out the same whenever and in whatever company they are read."""
    if not (node.cheap and node.steady_so_far) or node.schema.stale:
        return False
    nodes = list(node.walk())
    # Values of no fixed type would take that of their neighbours.
    is_typed = all(kind.dtype for kind in node.schema.values())
    is_as_stored = not node.step_counts and all(below.same_rows or type(below) is Rows for below in nodes)
    return (is_typed or is_as_stored) and not any(getattr(below, "code", None) for below in nodes)


def plain_samples(node: Node, read: Read) -> Iterator[Batch]:
    """Every sample of a node that `is_plain`, read some at a time."""
    for start in range(0, node.length, _ROWS_TOGETHER):
        rows = range(start, min(start + _ROWS_TOGETHER, node.length))
        try:
            batch = _read_run(node, read, None, rows)
        except SampleError:
            # The samples before the one that fails are still due.
            yield from (read_sample(node, row, read) for row in rows)
        else:
            yield from map(dict, map(zip, repeat(tuple(batch)), zip(*batch.values(), strict=True)))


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

    def make() -> Batch:
        batch = read(np.arange(rows.start, rows.stop), Draw(0, 0, rows))
        return realized_together(only(batch, names) if names else batch)

    try:
        return make()
    except Exception as error:
        if len(rows) == 1:
            raise sample_error(node, rows[0], work.stage, error, again=make) from error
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


def sample_error(
    node: Node, row: int, stage: str, cause: Exception, when: str = "", again: Callable[[], object] | None = None
) -> SampleError:
    """The error for a row that has failed. `again` makes the sample again, to see whether a further row is to blame."""
    index: int | None = row
    file, subject = node.locate(row), name_row(node, row)
    culprit = culprit_of(again) if again and (node.askers or any(n.looks_elsewhere for n in node.walk())) else None
    if culprit is not None and type(culprit.__cause__) is type(cause):
        start = _start_of(culprit.node, node, row)
        index = None if start is None else start + culprit.row
        file, stage = culprit.node.locate(culprit.row), culprit.stage
        failed = name_row(culprit.node, culprit.row) if index is None else name_row(node, index)
        subject = f"{failed}, which {culprit.asker} asked for with {subject}"
        index = row if culprit.is_beside else index
    step = stage.partition(":")[0]
    error = SampleError(f"{step} failed on {subject}{when}.\n  {reason(cause)}", index=index, file=file, step=step)
    error.__cause__ = cause
    return error


def _start_of(part: Node, node: Node, row: int) -> int | None:
    """Where the rows of `part`, which `row` comes from, begin among those of `node`; None if they were rearranged."""
    start = 0
    while node is not part:
        if isinstance(node, Union):
            node, offset = node.part_of(row - start)
            start += offset
        elif node.parents and node.same_rows:
            node = node.parents[0]
        else:
            return None
    return start


def name_row(node: Node, row: int) -> str:
    file = node.locate(row)
    return f"{file} (row {row})" if file else f"row {row}"
