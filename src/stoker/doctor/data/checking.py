"""`check_data` and `without`."""

import os
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.examination import Examination
from stoker.doctor.report import Report

#: The kinds of finding that are about single samples.
_DROPPABLE = (
    *("unreadable", "truncated", "empty_file", "damaged", "step_fails", "leak", "conflicting_labels", "duplicates"),
    *("ambiguous_rows", "mask_size", "mask_values", "infinite", "nan", "odd_size", "odd_bit_depth", "odd_mode"),
    *("box_format", "stated_size", "bad_annotations", "empty_boxes", "boxes_outside", "repeated_boxes"),
    "pictures_without_objects",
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

    These layouts are recognised under a path. Files that do not fit together make a dataset for each kind.

    - Splits: `train/` beside `val/`, `train.csv` beside `test.csv`, a `split` column, or arrays, groups or sheets
      that are named for splits.
    - COCO, YOLO and VOC folders, with all their splits.
    - Images beside their masks, if most of them pair.
    - Up to eight unnumbered .npy files of one length, as columns.
    - One folder of samples beside tables and notes.

    Args:
        data: A folder, file, glob or URL; a stoker dataset; a data frame; or another library's dataset.
        validation: The validation set, in any of those forms, to compare with the data. It is not needed where the
            path holds its own splits.
        table: A table of labels with a row for each file: its path, a data frame or a dataset.
        on: The table's column, or a pattern of columns, that names the files. By default, what names the most.
        label_column: The column that holds the classes. By default, the class folders, or a column with a name like
            `label`, `class` or `target`.
        masks: Where the masks of a path's images or scans lie.
        group: A column, such as a patient's id, whose values must not be in both training and validation.
        sample: The most samples to read of each split. By default, all.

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
    """The dataset less the samples that `check_data` finds at fault. It reads every sample to find them.

    Args:
        data: A stoker dataset.
        *kinds: The kinds of finding whose samples to leave out, such as "unreadable", "duplicates" or "leak".
            Of duplicates the first stays.
        validation: The validation set, which "leak" needs: `data` loses what it shares with it.
        table: A table of labels with a row for each file, as in `check_data`.
        on: The table's column, or a pattern of columns, that names the files. By default, what names the most.
        label_column: The column that holds the classes. By default, the class folders, or a column with a name like
            `label`, `class` or `target`.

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
