"""Is the data right?"""

import os
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.examination import Examination
from stoker.doctor.report.findings import Report

#: The kinds of finding that are about single samples.
_DROPPABLE = (
    *("unreadable", "truncated", "empty_file", "damaged", "step_fails", "leak", "conflicting_labels", "duplicates"),
    *("ambiguous_rows", "mask_size", "mask_values", "infinite", "nan", "odd_size", "odd_bit_depth", "odd_mode"),
)


def check_data(
    data: Any,
    *,
    validation: Any = None,
    table: Any = None,
    on: str | None = None,
    label_column: str | None = None,
    masks: str | os.PathLike[str] | None = None,
    group: str | None = None,
    sample: int | None = None,
) -> Report:
    """Read every sample of a path or a dataset, and report what is wrong. Nothing is changed.

    `validation` is compared with the data, unless the path holds its own splits, and `group` is a column whose values
    must not be in both. `table` holds labels, and is matched to the files by the column or pattern `on`. That and
    `label_column`, which holds the classes, are guessed if they are left out. `masks` is where the masks of a path's
    pictures lie. `sample` reads only so many samples of each split.

    >>> import stoker
    >>> report = check_data(stoker.from_arrays(x=[1.0, 2.0, float("inf")]))
    >>> [(finding.kind, finding.files) for finding in report.findings]
    [('infinite', ('row 2',))]
    """
    examination = Examination(
        data, validation=validation, table=table, on=on, label_column=label_column, masks=masks, group=group
    )
    return examination.report(sample)


def without(
    data: Dataset,
    *kinds: str,
    validation: Any = None,
    table: Any = None,
    on: str | None = None,
    label_column: str | None = None,
) -> Dataset:
    """The dataset less the samples that `check_data` finds for these kinds. It reads every sample to find them.

    Of duplicates the first stays. For "leak", `data` loses what it shares with `validation`.

    >>> import stoker
    >>> without(stoker.from_arrays(x=[1, 2, 1]), "duplicates").column("x")
    array([1, 2])
    """
    if not isinstance(data, Dataset) or not kinds:
        raise TypeError('without takes a dataset and kinds of finding, as in without(data, "duplicates").')
    for kind in kinds:
        one_of("kind", kind, _DROPPABLE)
    if "leak" in kinds and validation is None:
        raise TypeError('"leak" needs the validation set, as validation=.')
    examination = Examination(data, validation=validation, table=table, on=on, label_column=label_column)
    examination.report(draw=False)
    kept = np.ones(len(data), bool)
    for kind in set(kinds) & examination.parts[0].faulty.keys():
        kept[examination.parts[0].faulty[kind]] = False
    return data.subset(kept)
