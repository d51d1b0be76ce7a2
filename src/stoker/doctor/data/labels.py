"""A part's class labels and groups, from its own columns or from its label table."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.doctor.data.checks.text import categories
from stoker.doctor.data.part import Part
from stoker.doctor.data.wording import keyword
from stoker.storage.files.split_names import SPLIT_COLUMN, unsplit
from stoker.tables.numbers import IDENTIFIER

_LABEL = re.compile(
    r"(.*[-_ /.])?(labels?|class|cls|category|species|diagnosis)([-_ ]?(id|index|name))?", re.IGNORECASE
)
_TARGET = re.compile(r"(.*[-_ /.])?(target|y)", re.IGNORECASE)
#: A target with more values than this is a quantity.
_MOST_TARGET_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Labels:
    names: list[Any]
    counts: Array
    #: Each sample's number among the names, or -1. None where a sample's rows in the table differ.
    codes: Indices | None

    @property
    def present(self) -> dict[Any, int]:
        """The count of each name that some sample has."""
        return {name: count for name, count in zip(self.names, self.counts.tolist(), strict=True) if count}


def guessed_label(part: Part, besides: tuple[str, ...] | None = None) -> str | None:
    """The column that is named like a label.

    Failing that, `besides` the columns that name a label table's files: its only text, or its only column if binary.
    """
    if "label" in part.cheap and part.schema["label"].classes:
        return "label"
    columns = {name: values for name, values in part.cheap.items() if name not in (besides or ())}
    for pattern in (_LABEL, _TARGET):
        for name in sorted((name for name in columns if pattern.fullmatch(unsplit(name))), key="label".__ne__):
            names = categories(columns[name])[0]
            whole = all(isinstance(_as_whole(each), str | int) for each in names)
            if whole and (pattern is _LABEL or len(names) <= _MOST_TARGET_CLASSES):
                return name
    if besides is None:
        return None
    others = [name for name in columns if not IDENTIFIER.fullmatch(name) and not SPLIT_COLUMN.fullmatch(name)]
    texts = [name for name in others if part.dtype_kind(name) == "T"]
    if len(texts) == 1 and 2 * len(categories(columns[texts[0]])[0]) <= part.length:
        return texts[0]
    return others[0] if len(others) == 1 and len(categories(columns[others[0]])[0]) == 2 else None


def labels_of(part: Part) -> Labels | None:
    return None if part.label is None else column_of(part, part.label)


def column_of(part: Part, name: str) -> Labels:
    """A column of categories. That of the label table comes before the dataset's own."""
    if part.labelling and name in part.labelling.table.cheap:
        table, rows = part.labelling.table, part.labelling.rows_of_samples
        whole = column_of(table, name)
        codes = np.asarray(whole.codes)
        used = codes[part.labelling.used_rows]
        counts = np.bincount(used[used >= 0], minlength=len(whole.names))
        agree = (used == codes[part.labelling.first_rows]).all()
        return Labels(whole.names, counts, np.where(rows >= 0, codes[rows], -1) if agree else None)
    return own_column(part, name)


def own_column(part: Part, name: str) -> Labels:
    if name not in part.cheap:
        part.schema.kind(name)
        raise DataError(f"column {name!r} must hold one label or group a sample, in memory. Add it with with_columns.")
    values, classes = part.cheap[name], part.schema[name].classes
    if classes and values.dtype.kind in "iu" and values.min(initial=0) >= 0 and values.max(initial=0) < len(classes):
        return Labels(list(classes), np.bincount(values, minlength=len(classes)), values)
    names, codes = categories(values)
    if classes and set(names) <= set(classes):
        numbers = np.array([*map(classes.index, names), -1])
        names, codes = list(classes), numbers[codes]
    return Labels(list(map(_as_whole, names)), np.bincount(codes[codes >= 0], minlength=len(names)), codes)


def _as_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def label_options(part: Part) -> dict[str, str]:
    """The arguments, as code, that give another check the same labels."""
    options = {"table": "table", "on": repr(part.labelling.on)} if part.labelling else {}
    return options | ({"label_column": repr(part.label)} if part.label not in (None, "label") else {})


def in_table(part: Part, name: str) -> bool:
    return part.labelling is not None and name in part.labelling.table.cheap


def joined(part: Part, name: str) -> str:
    """Code for the samples that have this column, with it."""
    return part.labelling.rows(part.variable) if part.labelling and in_table(part, name) else part.variable


def renumbering(part: Part, name: str, names: str, classes: str) -> str:
    """Code that numbers a column of classes anew. A row without a class gets -1.

    `names` is code for each row's class, given its present one as `x`, and `classes` is code for the new list.
    """
    data, values = part.variable, f"{part.variable}.column({name!r}).tolist()"
    if part.cheap[name].dtype.kind in "iuf":
        values = f"[{data}.schema[{name!r}].classes[int(x)] if x >= 0 else None for x in {values}]"
    numbers = keyword(name, "[classes.index(x) if x in classes else -1 for x in names]")
    return (
        f"names = [{names} for x in {values}]; classes = {classes}; "
        f"{data} = {data}.with_columns({numbers}).cast({keyword(name, 'stoker.Plain(classes=classes)')})"
    )
