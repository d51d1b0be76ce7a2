"""`stoker inspect`: what a reader finds."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.cli.opening import ReaderOptions, format_for, hinting, opened, parsed, splits_of
from stoker.cli.reporting import AsJson, DataPath, collected_warnings, show
from stoker.columns.objects.kinds import PerObject
from stoker.core.errors import Refusal, SplitsRefusal, counted
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.opening.calls import Call

_CLASSES_SHOWN = 20


def command(path: DataPath, option: ReaderOptions = None, as_json: AsJson = False) -> None:
    """Show what is found at PATH, or in each of its splits: samples, columns, classes, and what is left out."""
    from stoker.doctor.data.opening.layout import layout_splits

    options = parsed(option)
    with collected_warnings() as warnings, hinting():
        format = format_for(path, options)
        calls = layout_splits(call := Call(format, path, options))
        try:
            data = opened(next(iter(calls.values()), call))
            calls = calls if len(calls) > 1 else {}
        except Refusal as error:
            if calls or not (calls := _splits(error, call)):
                raise
        splits = {name: _split(own) for name, own in calls.items()}
    if splits:
        found = _together([split for split, _ in splits.values()])
        found["splits"] = {name: split for name, (split, _) in splits.items()}
        lines = [f"{path}: {counted(found['samples'], 'sample')} in {len(splits)} parts, which are read one at a time"]
        for name, (_, own) in splits.items():
            lines += ["", f"{name}: {own[0]}", *(f"  {line}".rstrip() for line in own[1:])]
    else:
        found = _found(data)
        lines = [f"{path}: {counted(len(data), 'sample')}", f"Read with stoker.{format.reader_name}"]
        lines += _lines(data, found)
    report = {"path": path, "reader": format.reader_name, **found, "warnings": warnings}
    show(report, [*lines, *([""] if warnings and not found["notes"] else [])], as_json)


def _splits(error: Refusal, call: Call) -> dict[str, Call]:
    """The call for each split: of a folder, or of one file's arrays or sheets."""
    from stoker.doctor.data.opening.within_files import choices_after, splits_within

    if isinstance(error, SplitsRefusal):
        return splits_of(error, call)
    format, path, options = call.format, str(call.where), call.options
    choices = [] if "columns" in options else splits_within(format, path) or choices_after(error, format, path)
    return {site.name: replace(call, options=options | own) for site, own in choices if site.name}


def _split(call: Call) -> tuple[dict[str, Any], list[str]]:
    """One split's report and lines."""
    data, code = opened(call), call.code()
    found = {"call": code, **_found(data)}
    return found, [counted(len(data), "sample"), f"Read with {code}", *_lines(data, found)]


def _found(data: Dataset) -> dict[str, Any]:
    classes, notes = _class_sizes(data), data.tree.notes()
    if len(data.classes or ()) == len(classes) == 1 and "label" in data.schema:
        notes.append(f"The only class is {next(iter(classes))}. For labels from a table, read its folder and use join.")
    columns = {
        name: {"kind": type(kind).__name__.lower(), "shape": kind.shape, "dtype": kind.dtype}
        for name, kind in data.schema.items()
    }
    return {"samples": len(data), "columns": columns, "classes": classes, "notes": notes}


def _together(splits: list[dict[str, Any]]) -> dict[str, Any]:
    """The totals, with the columns of the first split."""
    classes = Counter[str]()
    for split in splits:
        classes.update(split["classes"])
    return {
        "samples": sum(split["samples"] for split in splits),
        "columns": splits[0]["columns"],
        "classes": dict(classes),
        "notes": [note for split in splits for note in split["notes"]],
    }


def _lines(data: Dataset, found: dict[str, Any]) -> list[str]:
    classes: dict[str, int] = found["classes"]
    width = max(map(len, [*data.schema, *list(classes)[:_CLASSES_SHOWN]]))
    lines = ["", "Columns", *(f"  {name:{width}}  {kind}" for name, kind in data.schema.items())]
    if classes:
        least, most = min(classes.values()), max(classes.values())
        sizes = f"{least:,} to " * (least < most) + counted(
            most, "sample" if _object_labels(data) is None else "object"
        )
        lines += ["", f"{counted(len(classes), 'class', 'classes')}, of {sizes}"]
        lines += [f"  {name:{width}}  {count:>9,}" for name, count in list(classes.items())[:_CLASSES_SHOWN]]
    if len(classes) > _CLASSES_SHOWN:
        lines.append(f"  and {len(classes) - _CLASSES_SHOWN:,} more, which --json lists")
    return [*lines, *([""] if found["notes"] else []), *found["notes"]]


def _class_sizes(data: Dataset) -> dict[str, int]:
    """A multi-hot sample counts for each of its classes. Ids that no sample has, as between 4 and 250, are left out."""
    column = _object_labels(data) or "label"
    names = data.schema[column].classes if column in data.schema else None
    labels = data.tree.stored(column) if names else None
    if not names or labels is None:
        return {}
    labels = labels if column == "label" else np.concatenate([np.empty(0, int), *labels])
    if labels.dtype.kind == "f" and labels.shape[1:] == (len(names),):
        return dict(zip(names, (labels > 0).sum(axis=0).tolist(), strict=True))
    if labels.dtype.kind not in "iu":
        return {}
    sizes = zip(names, np.bincount(labels[labels >= 0], minlength=len(names)).tolist(), strict=False)
    return {name: size for number, (name, size) in enumerate(sizes) if size or name not in ("", str(number))}


def _object_labels(data: Dataset) -> str | None:
    return next((name for name in data.schema.named(PerObject) if data.schema[name].classes), None)
