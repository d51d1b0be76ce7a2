"""An examination: opening the data, and running every check on it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.arguments import whole
from stoker.core.errors import counted, some
from stoker.core.keys import key_of, permutation
from stoker.core.values import Indices
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.checks.classes import check_classes, class_counts
from stoker.doctor.data.checks.columns import check_columns
from stoker.doctor.data.checks.damage import check_damage
from stoker.doctor.data.checks.dicom import check_polarity, note_depths
from stoker.doctor.data.checks.duplicates import check_duplicates
from stoker.doctor.data.checks.label_table import are_folders_keys, match_table
from stoker.doctor.data.checks.masks import check_masks
from stoker.doctor.data.checks.reader_notes import remarks
from stoker.doctor.data.checks.sizes_and_modes import check_forms
from stoker.doctor.data.checks.steps import run_steps
from stoker.doctor.data.labels import column_of, guessed_label
from stoker.doctor.data.objects.checking import ObjectChecks
from stoker.doctor.data.objects.classes import Classes, check_splits
from stoker.doctor.data.objects.uncast import check_uncast
from stoker.doctor.data.opening.layout import tables_in
from stoker.doctor.data.opening.opener import Opener
from stoker.doctor.data.opening.split_column import divided
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.rescanning import scanned
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.scanning.thumbnails import thumbnails
from stoker.doctor.data.wording import shell_path
from stoker.doctor.report import Finding, Report
from stoker.readers.caught_warnings import caught_warnings
from stoker.readers.foreign import from_dataset
from stoker.readers.format import Reader
from stoker.readers.table import read_table
from stoker.storage.files.split_names import SPLIT_COLUMN, role_of, unsplit

#: Every kind of finding about data. Those of one severity are ranked in this order. What stops a join comes before
#: the findings whose fixes make one.
KINDS = (
    *("unreadable", "truncated", "empty_file", "damaged", "step_fails", "leak", "ambiguous_rows", "repeated_rows"),
    *("box_format", "stated_size", "bad_annotations", "annotations_without_pictures"),
    *("numbers_as_text", "group_leak", "wrong_labels", "conflicting_labels", "spelling", "split_classes"),
    *("files_without_rows", "rows_without_files", "pictures_without_masks", "masks_without_pictures", "mask_size"),
    *("empty_boxes", "boxes_outside", "repeated_boxes", "missing_classes", "pictures_without_objects"),
    *("mask_values", "odd_columns", "mixed_polarity", "infinite", "nan", "duplicates", "tiny_classes", "imbalance"),
    *("odd_size", "odd_bit_depth", "odd_mode", "constant", "reader_warning", "row_order", "unchecked_table"),
    *("uncast_boxes", "mixed_sizes", "reader_note"),
)


class Examination:
    """The data is opened and its labels are matched at once. No sample is read before `report`.

    `options` are arguments for the reader of a path.
    """

    def __init__(
        self,
        data: Any,
        *,
        validation: Any = None,
        table: Any = None,
        on: str | None = None,
        label_column: str | None = None,
        masks: str | os.PathLike[str] | None = None,
        group: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        if on is not None and table is None:
            raise ValueError("`on` says which column of the label table names the files, so it needs that table.")
        if masks is not None and not _is_path(data):
            raise ValueError("masks go with a path. For a dataset, give them to its reader.")
        self._group, self._warnings, self._opener = group, list[str](), Opener(options or {})
        self._title = os.fspath(data) if _is_path(data) else "The dataset"
        self.parts, self._table = self._opener.parts, None
        with caught_warnings(self._warnings):
            if _is_path(table):
                self._table = self._opener.table(os.fspath(table))
            elif table is not None:
                self._table = Part(table if isinstance(table, Dataset) else read_table(table), "table", "the table")
            asked = [name for name in (group, label_column) if name is not None]
            self._opener.tags = tuple(name for name in asked if not self._table or name not in self._table.schema)
            self._open(data, masks, None if validation is None else "train", "data")
            if validation is not None:
                self._open(validation, None, "val", "val")
            elif _is_path(data) and [part.role for part in self.parts] == ["alone"]:
                self._divide(on)
            self._label(on, label_column, asked)
        for part in (part for part in self.parts if part.role == "training"):
            part.held_out = [other for other in self.parts if other.role == "held out"]
        if (
            table is None
            and _is_path(data)
            and any("path" in p.schema and p.heavy and not p.groups for p in self.parts)
        ):
            self._opener.findings += _unchecked_tables(os.fspath(data))
        # Whoever names the folder of annotations expects no pictures in it.
        if _is_path(data) and os.path.isdir(data) and Path(data).name.lower() != "annotations":
            self._opener.findings += _lone_annotations(self.parts)
        if group is not None and self.parts and not any(part.role == "held out" for part in self.parts):
            raise ValueError("a group is compared between training and validation, so it needs a validation set.")

    def report(self, sample: int | None = None, draw: bool = True) -> Report:
        """`sample` is the most rows to read of each part. `draw` makes thumbnails."""
        findings, tables = list(self._opener.findings), [self._table] if self._table else []
        labelled: list[Classes] = []
        with caught_warnings(self._warnings):
            mirrors = any(part.role == "held out" for part in self.parts)
            scans, refused = scanned(self.parts, lambda part: Scan(part, _rows(part, sample), mirrors))
            self._opener.mended += [(finding, "readable", call) for finding, call in refused]
            findings += self._opener.mended_findings()
            for scan in [*scans, *(Scan(table, _rows(table, sample)) for table in tables)]:
                note_depths(scan)
                objects = ObjectChecks(scan)
                findings += [*objects.findings, *check_uncast(scan.part)]
                labelled += [objects.classes] if objects.classes else []
                flags, failures = run_steps(scan, objects.refused) if scan.part.data.tree.has_steps() else (None, [])
                findings += [*check_damage(scan), *failures, *check_forms(scan), *check_masks(scan)]
                findings += check_columns(scan, flags)
            findings += [*check_polarity(scans), *check_duplicates(scans), *check_classes(self.parts, self._group)]
            findings += check_splits(labelled)
        counts = {each.part: {str(name): n for name, n in each.counts().items()} for each in labelled}
        findings += remarks([*self.parts, *tables], self._warnings)
        with caught_warnings([]):
            pictures = thumbnails(self.parts) if draw else {}
        return Report(
            sorted(dict.fromkeys(findings), key=lambda finding: KINDS.index(finding.kind)),
            subject=self._subject(sample),
            setup=["import numpy as np, stoker", *self._opener.setup()],
            classes={part.name or "all": own for part, own in (counts or self._class_counts()).items() if own},
            unit="object" if counts else "sample",
            thumbnails=pictures,
        )

    def _class_counts(self) -> dict[Part, dict[str, int]]:
        return {part: class_counts(part) for part in self.parts}

    def _open(self, data: Any, masks: Any, name: str | None, variable: str) -> None:
        if _is_path(data):
            self._opener.open(os.path.expanduser(data), masks and os.path.expanduser(masks), name)
            return
        if not isinstance(data, Dataset):
            is_frame = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__dataframe__")
            reader: Reader = read_table if is_frame else from_dataset
            data = reader(data)
            self._opener.code.append(f"{variable} = stoker.{reader.__name__}({variable})")
        self.parts.append(Part(data, variable, name or "", role_of(name or "") or "alone"))

    def _divide(self, on: str | None) -> None:
        table = self._table
        if table and any(map(SPLIT_COLUMN.fullmatch, table.cheap)):
            match_table(self.parts, table, on)
        if found := divided(self.parts[0]):
            self.parts[:] = found[0]
            self._opener.code += found[1]

    def _label(self, on: str | None, column: str | None, asked: list[str]) -> None:
        table = self._table
        if table and self.parts:
            table.label = column if column in table.schema else None
            self._opener.findings += match_table(self.parts, table, on)
        for part in self.parts:
            theirs = table.label if table and part.labelling else None
            unlabelled = part.role == "held out" and column not in part.schema and column != theirs
            if column and unlabelled:
                # As y_test is to y_train.
                part.label = next((name for name in part.cheap if unsplit(name) == unsplit(column)), None)
            else:
                part.label = column or theirs or (None if are_folders_keys(part) else guessed_label(part))
        if self.parts and (not table or self.parts[0].labelling):
            for name in asked:
                column_of(self.parts[0], name)

    def _subject(self, sample: int | None) -> str:
        total = sum(part.length for part in self.parts)
        read = sum(min(part.length, sample or total) for part in self.parts)
        splits = ", ".join(f"{part.name} {part.length:,}" for part in self.parts if part.role != "alone")
        sampled = f", of which {read:,} were read" * (read < total)
        return f"{self._title}: {counted(total, 'sample')}{f' ({splits})' * bool(splits)}{sampled}"


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _rows(part: Part, sample: int | None) -> Indices:
    count = part.length
    if sample is None or whole("sample", sample, 1) >= count:
        return np.arange(count)
    return np.sort(permutation(key_of("doctor"), count)[:sample])


def _lone_annotations(parts: list[Part]) -> list[Finding]:
    """A COCO file that has none of its pictures is read as a table."""
    lone = (part for part in parts if {"image_id", "category_id", "bbox"} <= {*part.schema} and not part.pictures)
    if not (files := [part.path for part in lone if part.path and part.path.endswith(".json")]):
        return []
    message = f"None of the pictures of {some(files)} were found, so the annotations were checked only as a table."
    fix = f"stoker doctor {shell_path(files[0])} --option images=FOLDER"
    return [Finding("annotations_without_pictures", "error", message, files, fix)]


def _unchecked_tables(path: str) -> list[Finding]:
    if not (tables := tables_in(path)):
        return []
    message = f"{counted(len(tables), 'table')} beside the files may hold their labels, which were not checked."
    fix = f"stoker doctor {shell_path(path)} --table {shell_path(tables[0])}"
    return [Finding("unchecked_table", "note", message, tables, fix)]
