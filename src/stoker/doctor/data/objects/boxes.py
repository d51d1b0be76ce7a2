"""Boxes that are outside, empty or repeated, or in another format or scale than they are read in."""

from collections.abc import Iterator

import numpy as np

from stoker.columns.objects.groups import Group
from stoker.columns.objects.labels import label_column
from stoker.core.errors import counted
from stoker.core.values import Array, Indices
from stoker.doctor.data.objects.formats import ORDERS, Reading, likelier
from stoker.doctor.data.objects.written import Written
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.digests import combined
from stoker.doctor.data.wording import keyword, shell_path, short, verb
from stoker.doctor.report import Finding, Severity

#: With this share of the boxes outside, they were drawn on other pictures.
_MOST_OUTSIDE, _LEAST_JUDGED = 0.5, 5


def check_boxes(part: Part, group: Group, written: Written) -> Iterator[Finding]:
    numbers, sides = written.numbers, written.sides
    if numbers is None or not len(numbers):
        return
    given = Reading(written.kind.format, written.kind.normalized)
    scaled, empty, outside = given.faults(numbers, sides)
    bad = scaled | empty | outside

    def finding(kind: str, severity: Severity, objects: Indices, says: str, advice: str, fix: str = "") -> Finding:
        first, rows = int(objects[0]), np.unique(written.rows[objects])
        files = list(map(short, written.places(objects)))
        part.show_boxes(files, written.rows[objects], given.corners(numbers[objects], sides[objects]), group.image)
        size = " in a picture of {:g}x{:g}".format(*sides[first]) * bool(np.isfinite(sides[first]).all())
        box = ", ".join(f"{number:.6g}" for number in numbers[first])
        message = f"{counted(len(objects), 'box', 'boxes')}{part.where} {says}. {files[0]}: [{box}]{size}. {advice}"
        trimming = part.leaving_out(kind, rows, sure=False)
        return Finding(kind, severity, message, files, fix or trimming)

    rewrite = f"Write them as {given}" if written.source else "Correct them where they are stored"
    again = f"stoker doctor {shell_path(part.path)}" if part.path else ""
    if meant := likelier(given, numbers, sides, bad):
        says = f"of {len(bad):,} cannot be {given}, as they are read, while they fit {meant}"
        advice = f"{rewrite}, and check again." if written.source else "Change their cast, or their source's schema."
        fix = again if written.source else _cast(group.anchor, meant)
        yield finding("box_format", "error", np.flatnonzero(bad), says, advice, fix)
        return
    if len(objects := np.flatnonzero(scaled)):
        says = f"{verb(len(objects), 'has')} " + ("numbers of pixels" if given.normalized else "only numbers up to 1")
        yield finding("box_format", "error", objects, f"{says}, and all are read as {given}", f"{rewrite}.")
    if len(objects := np.flatnonzero(empty)):
        corners = given.corners(numbers[objects], sides[objects])
        # A cast refuses a box that ends before it starts.
        severity: Severity = "error" if not written.source and (corners[:, 2:] < corners[:, :2]).any() else "warning"
        says = f"{verb(len(objects), 'is')} empty, with a width or height of 0 or less"
        advice = "No model can learn such an object. Correct or delete them."
        fix = "" if written.source or severity == "error" else _sanitizing(part)
        yield finding("empty_boxes", severity, objects, says, advice, fix)
    if len(objects := np.flatnonzero(outside)):
        says = f"{verb(len(objects), 'lies')} partly or wholly outside the picture"
        if len(objects) >= max(_LEAST_JUDGED, _MOST_OUTSIDE * len(bad)):
            reach = (given.corners(numbers, sides)[:, 2:] / sides).max()
            advice = (
                f"They reach {reach:.2g} times as far as the pictures, which were probably resized. Scale them too."
            )
            yield finding("box_format", "error", objects, f"of {len(bad):,} {says}", advice, again)
        else:
            who = "Batches clip" if written.source else "The first geometric transform clips"
            advice = f"{who} such boxes, and an object with nothing left is dropped. Correct those that are slips."
            yield finding("boxes_outside", "warning", objects, says, advice)
    if len(objects := _repeats(written.rows, written.codes, numbers, ~bad)):
        says = f"{verb(len(objects), 'repeats')} an earlier one of the same picture and class"
        advice = "A model is taught to find such an object twice. Delete the copies."
        yield finding("repeated_boxes", "warning", objects, says, advice, _keeping_firsts(part, group))


def _repeats(rows: Indices, codes: Indices, numbers: Array, judged: Array) -> Indices:
    digests = combined(rows.astype(np.uint64), codes.astype(np.uint64))
    for column in np.ascontiguousarray(numbers.T + 0.0).view(np.uint64):
        digests = combined(digests, column)
    order = np.argsort(digests, kind="stable")
    later = np.sort(order[1:][digests[order[1:]] == digests[order[:-1]]])
    return np.asarray(later[judged[later]])


def _cast(name: str, meant: Reading) -> str:
    order = ORDERS.get(meant.format)
    kind = f"stoker.Boxes({'xyxy' if order else meant.format!r}{', normalized=True' * meant.normalized})"
    return f"kind = {kind}  # for cast({keyword(name, 'kind')})" + f", after taking boxes[:, {order}]" * bool(order)


def _sanitizing(part: Part) -> str:
    return f"{part.variable} = {part.variable}.transform(stoker.transforms.SanitizeBoundingBoxes())"


def _keeping_firsts(part: Part, group: Group) -> str:
    """Code that drops the copies from all the objects' columns."""
    same = ", ".join(f"s[{name!r}]" for name in (group.anchor, label_column(group)) if name)
    firsts = f"np.sort(np.unique(np.c_[{same}], axis=0, return_index=True)[1])"
    kept = f"lambda s: {{name: np.asarray(value)[{firsts}] for name, value in s.items()}}"
    return f"{part.variable} = {part.variable}.map({kept}, reads={list(group.kinds)!r})"
