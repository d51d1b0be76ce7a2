"""Choosing and reading the further rows that an action asks for, such as a mosaic's three other images."""

from collections.abc import Callable, Container
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from stoker.columns.action import NO_KEYS, Action
from stoker.columns.deferred import realized_together
from stoker.core import work
from stoker.core.arguments import no_column
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at, uniform
from stoker.core.values import Batch, Indices

#: Reads rows of a dataset in an epoch. Every random draw for a row follows from its key.
Fetch = Callable[[Indices, Keys, int], Batch]

_BLAMING = ContextVar("stoker_blaming", default=False)


class Draws(Protocol):
    """Where a batch's samples stand in the run."""

    @property
    def epoch(self) -> int: ...

    @property
    def positions(self) -> Any: ...

    def keys(self, purpose: int | str) -> Keys: ...


class Upstream(NamedTuple):
    """The dataset that a step is applied to."""

    #: Its node, by which the layer above finds a row's file.
    node: Any
    length: int
    #: Given the columns that are wanted, or None for all.
    reader: Callable[[frozenset[str] | None], Fetch]


class Culprit(BaseException):
    """The further `row` of `node`, which the step `asker` asked for, has failed in `stage`."""

    def __init__(self, node: Any, row: int, asker: str, stage: str, is_beside: bool) -> None:
        self.node, self.row, self.asker, self.stage = node, row, asker, stage
        #: It is part of the sample itself, which can therefore never be made.
        self.is_beside = is_beside


def further_reader(
    asker: str, action: Action, number: int, upstream: Upstream, names: tuple[str, ...] | None, guides: Container[str]
) -> Callable[[Batch, Indices, Draws], list[Batch]]:
    """A function from an action's inputs to its further rows: a batch of the first of each sample, and so on.

    `number` counts the earlier steps that ask for rows. The columns are `names`, of which `guides` stay unread.
    """
    fetch, purpose = upstream.reader(None if names is None else frozenset(names)), f"further {number}"

    def columns(rows: Indices, keys: Keys, epoch: int, eager: bool) -> Batch:
        batch = fetch(rows, keys, epoch)
        for name in names or ():
            if name not in batch:
                raise no_column(name, batch)
        batch = batch if names is None else {name: batch[name] for name in names}
        return batch | realized_together({name: batch[name] for name in batch if eager and name not in guides})

    def read(inputs: Batch, rows: Indices, draw: Draws) -> list[Batch]:
        # A substitute takes a failed sample's position. With the row in the key, it does not take its further rows too.
        keys = draw.keys(purpose) ^ keys_at(key_of("row"), rows)
        make = partial(columns, epoch=draw.epoch, eager=not action.deferred)
        return [
            blaming(partial(make, further, keys_at(key_of("further", place), keys)), upstream.node, further, asker)
            for place, further in enumerate(_chosen(action, inputs, keys, upstream.length))
        ]

    return read


def blaming(read: Callable[[], Batch], node: Any, rows: Indices, asker: str, is_beside: bool = False) -> Batch:
    """`read()`, which gives these rows of `node`. Within `culprit_of`, its failure names the first of them."""
    if _BLAMING.get():
        try:
            realized_together(read())
        except Exception as error:
            raise Culprit(node, int(rows[0]), asker, work.current().stage, is_beside) from error
    return read()


def culprit_of(read: Callable[[], object]) -> Culprit | None:
    """The further row that makes `read` fail, if one does. `read` makes one sample.

    Deferred rows fail only when they are decoded, with others, so this time each is decoded as soon as it is read.
    """
    token = _BLAMING.set(True)
    try:
        read()
    except Culprit as culprit:
        return culprit
    except Exception:
        return None
    finally:
        _BLAMING.reset(token)
    return None


def _chosen(action: Action, inputs: Batch, keys: Keys, length: int) -> Indices:
    """Row numbers, shaped (further rows, samples)."""
    if not callable(action.further):
        return (uniform(keys, action.further) * length).astype(np.int64)
    rows = np.asarray(action.further(inputs, keys if action.random else NO_KEYS, length))
    if rows.ndim != 2 or rows.shape[1] != len(keys) or rows.dtype.kind not in "iu":
        raise DataError(
            f"further must return row numbers shaped (further rows, {len(keys)}); "
            f"got {rows.dtype} of shape {rows.shape}."
        )
    if (outside := (rows < 0) | (rows >= length)).any():
        raise DataError(f"it asks for row {rows[outside][0]}, and the dataset has {length:,} rows.")
    return rows.astype(np.int64)
