"""The code that declares a table's columns of boxes, so that they move with their pictures."""

import re
from collections.abc import Iterator

import numpy as np

from stoker.columns.objects.uncast import is_undeclared
from stoker.doctor.data.box_columns import are_objects, box_columns
from stoker.doctor.data.part import Part
from stoker.doctor.data.wording import keyword, quoted
from stoker.doctor.report import Finding

_LOW, _CENTRE = "(.*[-_ /.])?{0}([-_ ]?(min|[01]))?|{1}", "(.*[-_ /.])?({0}[-_ ]?cent(er|re)|(c|center_|centre_){0})"
_HIGH, _EXTENT = "(.*[-_ /.])?{0}[-_ ]?(max|[12])|{2}", "(b?box[-_ ]?)?({3})"
_FORMATS = {"xyxy": (_LOW, _HIGH), "cxcywh": (_CENTRE, _EXTENT), "xywh": (_LOW, _EXTENT)}
_AXES = ("x", "left", "right", "w|width"), ("y", "top", "bottom", "h|height")


def check_uncast(part: Part) -> Iterator[Finding]:
    if code := _casting(part):
        columns = quoted(box_columns(part.labelling.table.raw if part.labelling else part.raw))
        message = (
            f"The boxes{part.where}, in {columns}, are plain numbers, which crops and flips would leave behind. "
            "Cast them. Their format is a guess, so check the result with the doctor and with stoker.preview."
        )
        yield Finding("uncast_boxes", "note", message, (), code)


def _casting(part: Part) -> str | None:
    """Code for the pictures with their objects declared, if some columns are boxes whose form can be told."""
    table = part.labelling.table if part.labelling else part
    schema, boxes = table.schema, [name for name in box_columns(table.raw) if is_undeclared(table.schema[name])]
    # Steps may have dealt with them.
    if (
        len(part.pictures) != 1
        or part.groups
        or part.data.tree.has_steps()
        or not boxes
        or not (found := _columns(table, boxes))
    ):
        return None
    format, placed = found
    stored = [table.raw.tree.stored(name) for name in placed]
    try:
        cells = [np.ravel(np.asarray(cell, float)) for own in stored if own is not None for cell in own[:1000]]
    except (TypeError, ValueError):
        cells = []
    numbers = np.nan_to_num(np.concatenate([[], *cells]))
    if (
        len(placed) == 1
        and numbers.size % 4 == 0
        and (numbers.reshape(-1, 4)[:, 2:] < numbers.reshape(-1, 4)[:, :2]).any()
    ):
        format = "xywh"
    kind = f"stoker.Boxes({format!r}{', normalized=True' * bool(0 < numbers.max(initial=0) <= 1.01)})"
    if part.labelling:
        code = f"boxed = {part.labelling.join(part.variable)}"
        others = [name for name in schema if name not in (*placed, "path") and name not in part.labelling.on]
    else:
        code = f"boxed = {part.variable}"
        others = [name for name in schema if name not in placed and _goes_with(part, name, placed[0])]
    are_lists = bool(part.labelling) or schema[placed[0]].shape != ()
    into = placed[0] if len(placed) == 1 else "boxes"
    code += f".transform(stoker.transforms.Stack({placed!r}, into='boxes', per_item={are_lists}))" * (len(placed) > 1)
    texts = [name for name in others if schema[name].dtype == "str" and part.labelling]
    # A detector needs numbers for its labels.
    named = {name: f", classes=sorted(set(table.column({name!r})) - {{'', None}})" for name in texts}
    kinds = [keyword(name, f"stoker.PerObject(of={into!r}{named.get(name, '')})") for name in others]
    return f"{code}.cast({', '.join([keyword(into, kind), *kinds])})"


def _columns(table: Part, boxes: list[str]) -> tuple[str, list[str]] | None:
    """The format, and its one column or its four in their order."""
    for name in boxes:
        shape = table.schema[name].shape
        if "box" in name.lower() and len(boxes) < 4 and (not shape or shape[-1] in (4, None)):
            return "xyxy", [name]
    for format, patterns in _FORMATS.items():
        placed: list[str] = []
        for pattern in (pattern.format(*axis) for pattern in patterns for axis in _AXES):
            placed += [n for n in sorted(table.schema) if n not in placed and re.fullmatch(pattern, n.lower())][:1]
        if len(placed) == 4:
            return format, placed
    return None


def _goes_with(part: Part, name: str, boxes: str) -> bool:
    """Whether a column has a list that is as long as that of the boxes in every row."""
    own, theirs = (part.raw.tree.stored(each) for each in (name, boxes))
    if own is None or theirs is None or not are_objects(part.raw, name):
        return False
    return all(np.ndim(a) and np.ndim(b) and len(a) == len(b) for a, b in zip(own, theirs, strict=True))
