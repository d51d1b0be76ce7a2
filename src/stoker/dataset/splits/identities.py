"""Recognising the same stored samples in sources that were opened apart."""

import os
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from stoker.core.values import Indices
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.tabular import Tabular


class Span(NamedTuple):
    """Some rows of a node, and their numbers in a `store`. Equal numbers in equal stores are one sample."""

    rows: slice
    store: Hashable
    numbers: Indices


def spans_of(nodes: list[Node]) -> dict[Node, list[Span]]:
    """Where the rows of each node are stored."""
    files: dict[str, int] = {}
    if len(nodes) == 1:
        return {nodes[0]: [Span(slice(None), nodes[0], np.arange(nodes[0].length))]}
    return {node: list(_spans(node, files)) for node in nodes}


def _spans(node: Node, files: dict[str, int]) -> Iterator[Span]:
    rows = np.arange(node.length)
    if not isinstance(node, Leaf) or not node.length:
        yield Span(slice(None), node, rows)
    elif isinstance(node.source, Tabular):
        yield from _tables(node.source)
    elif (paths := _a_file_a_row(node)) is not None:
        # Folders are resolved and not files, which would take a system call each.
        real = cache(_real)
        names = (real(folder) + "/" + name for folder, _, name in (path.rpartition(os.sep) for path in paths))
        yield Span(slice(None), "files", np.array([files.setdefault(name, len(files)) for name in names], np.int64))
    elif (first := node.locate(0)) and ("://" in first or os.path.isfile(first)):
        yield from _runs(node)
    else:
        yield Span(slice(None), getattr(node.source, "samples_origin", id(node.source)), rows)


def _runs(leaf: Leaf) -> Iterator[Span]:
    """The rows of each file in turn. One file may hold several datasets, which their columns tell apart."""
    start, columns = 0, frozenset(leaf.schema)
    while start < leaf.length:
        path = leaf.locate(start)
        stop = _end_of_run(leaf, start, path)
        yield Span(slice(start, stop), (_real(path), columns) if path else (leaf, start), np.arange(stop - start))
        start = stop


def _end_of_run(leaf: Leaf, start: int, path: str | None) -> int:
    step = 1
    while start + step < leaf.length and leaf.locate(start + step) == path:
        step *= 2
    rows = range(leaf.length)
    return bisect_left(rows, True, start + 1, min(start + step, leaf.length), key=lambda row: leaf.locate(row) != path)


def _tables(source: Tabular) -> Iterator[Span]:
    table = source.table
    starts = [*table.origin.starts.tolist()[: len(table.origin.paths)], len(source)]
    part = table.options.sheet, table.options.key, table.options.skip_rows, frozenset(source.schema)
    for path, start, stop in zip(table.origin.paths, starts, starts[1:], strict=False):
        store = id(source) if table.folder is None else (_real(path), part)
        yield Span(slice(start, stop), store, np.arange(stop - start))


def _a_file_a_row(leaf: Leaf) -> list[str] | None:
    files = getattr(leaf.source, "files", None)
    is_listing = files is not None and hasattr(files, "paths") and len(files) == leaf.length
    return files.paths(np.arange(leaf.length)) if files is not None and is_listing else None


def _real(path: str) -> str:
    return path if "://" in path else os.path.realpath(path)
