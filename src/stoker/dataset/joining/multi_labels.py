"""Several labels a sample, as a multi-hot `label`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stoker.columns.kinds import Plain
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.joining.label_cells import JOINT, label_cells
from stoker.dataset.joining.row_names import stored_column, where
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.pieces import pieces_of

_SEPARATORS = ",;|+/ "
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "n": 0, "y": 1}


class MultiHot:
    """float32 zeros and ones, as losses take them. Only the ones are kept, since there may be thousands of classes."""

    in_memory = True

    def __init__(self, numbers: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
        self.schema = {"label": Plain((len(classes),), "float32", classes=tuple(classes))}
        self._width = len(classes)
        self._numbers = np.array([number for own in numbers for number in own], np.int64)
        self._offsets = np.cumsum([0, *map(len, numbers)])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        starts = self._offsets[rows]
        slots, places = pieces_of(self._offsets[rows + 1] - starts, 1, 1)
        labels = np.zeros((len(rows), self._width), np.float32)
        labels[slots, self._numbers[starts[slots] + places]] = 1
        return {"label": labels}

    def stored(self, name: str) -> Array:
        return np.asarray(self.read(np.arange(len(self)), [name])[name])

    def fingerprint(self) -> str:
        return digest(self._width, self._numbers, self._offsets)

    stamp = fingerprint


def split_cell(separator: str | None, cell: str) -> list[str]:
    """The labels in a cell. A list may be written as Python prints it, which is how pandas saves one.

    >>> split_cell(",", "rust, leaf spot"), split_cell(",", "['rust', 'scab']"), split_cell(" ", "")
    (['rust', 'leaf spot'], ['rust', 'scab'], [])
    """
    if separator is None:
        return [label for label in cell.split(JOINT) if label]
    printed = cell.startswith("[") and cell.endswith("]")
    labels = (label.strip() for label in (cell[1:-1] if printed else cell).replace(JOINT, separator).split(separator))
    return [label.strip("'\"") if printed else label for label in labels if label]


def check_one_label(cells: Sequence[str], what: str) -> None:
    """Refuse cells that look like several labels each: most of those that have parts are made of other labels."""
    counts = Counter(cells)
    for separator in (mark for mark in _SEPARATORS if any(mark in cell for cell in counts)):
        parts = {cell: split_cell(separator, cell) for cell in counts}
        alone = {labels[0] for labels in parts.values() if len(labels) == 1}
        several = [cell for cell, labels in parts.items() if len(labels) > 1]
        made = [cell for cell in several if alone.issuperset(parts[cell]) or cell.startswith(("['", '["'))]
        combinations = {frozenset(parts[cell]) for cell in made}
        if len(combinations) > 1 and 2 * sum(counts[cell] for cell in made) > sum(counts[cell] for cell in several):
            raise Refusal(
                f"{what} has cells such as {some(map(repr, made[:3]))}, which may be several labels or one class each. "
                f"Pass label_separator={separator!r} for a multi-hot label, or name every class in classes=[...]."
            )


def flag_columns(table: Node, columns: Sequence[str]) -> Array | None:
    """A multi-hot label from a column for each class. None if the columns hold the names of classes instead."""
    flags = [_flags(table, name) for name in columns]
    if all(values is None for values in flags):
        return None
    for name, values in zip(columns, flags, strict=True):
        if values is None:
            raise DataError(f"column {name!r} holds text, but the other columns of labels= hold 0 or 1.")
    stacked = np.stack([values for values in flags if values is not None], axis=1)
    # As in CelebA. Beside zeros or gaps, as in CheXpert, -1 means "uncertain".
    stacked = stacked.clip(0) if (abs(stacked) == 1).all() else stacked
    wrong = np.argwhere(~((stacked >= 0) & (stacked <= 1)))
    if len(wrong):
        row, column = wrong[0].tolist()
        held = "no value" if np.isnan(stacked[row, column]) else f"{stacked[row, column]:g}"
        raise Refusal(
            f"column {columns[column]!r} has {held} at {where(table, row)}, but in a list of columns each says whether "
            "its class applies, from 0 to 1. Set such cells first, with read_table(...).with_columns. "
            "For several numbers to predict, leave out labels= and use T.Stack."
        )
    return stacked.astype(np.float32)


def _flags(table: Node, name: str) -> Array | None:
    values = stored_column(table, name)
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return values.astype(np.float64)
    cells = [cell.lower() for cell in label_cells(table, [name])]
    are_flags = any(cells) and set(cells) <= {*_FLAGS, ""}
    return np.array([_FLAGS.get(cell, np.nan) for cell in cells], np.float64) if are_flags else None
