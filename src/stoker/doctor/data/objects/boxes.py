"""Boxes that are outside, empty or repeated, or in another format or scale than they are read in."""

from collections.abc import Iterator

import numpy as np

from stoker.columns.objects.groups import Group
from stoker.columns.objects.labels import label_column
from stoker.core.errors import counted
from stoker.core.values import Array, Indices
from stoker.doctor.data.objects.formats import ORDERS, Reading, Witness, likelier
from stoker.doctor.data.objects.written import Written
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.digests import combined
from stoker.doctor.data.wording import keyword, shell_path, short, verb
from stoker.doctor.report import Finding, Severity

#: Boxes were drawn on larger pictures if this share is outside, or the smaller share over the right and bottom alone.
_MOST, _MANY, _LEAST_JUDGED = 0.5, 0.2, 5
#: They were drawn on smaller ones if so many different boxes fill the corner, and none reaches further than this.
_LEAST_HUDDLED, _HUDDLED = 15, 0.7


def check_boxes(part: Part, group: Group, written: Written) -> Iterator[Finding]:
    numbers, sides = written.numbers, written.sides
    if numbers is None or not len(numbers):
        return
    given = Reading(written.kind.format, written.kind.normalized)
    scaled, empty, outside = given.faults(numbers, sides)
    corners, bad = given.corners(numbers, sides), scaled | empty | outside

    def astray(witness: Witness | None) -> Array:
        return witness(np.arange(len(bad)), corners) if witness else np.zeros_like(bad)

    def finding(kind: str, severity: Severity, flags: Array, says: str, advice: str, fix: str = "") -> Finding:
        objects = np.flatnonzero(flags)
        first, rows = int(objects[0]), written.rows[objects]
        files = list(map(short, written.places(objects)))
        part.show_boxes(files, rows, np.hstack([corners[objects], sides[objects]]), group.image)
        size = " in a picture of {:g}x{:g}".format(*sides[first]) * bool(np.isfinite(sides[first]).all())
        box = ", ".join(f"{number:.6g}" for number in numbers[first])
        which = f"{len(objects):,} of {counted(len(bad), 'box', 'boxes')}{part.where}"
        does, _, rest = says.partition(" ")
        message = f"{which} {verb(len(objects), does)} {rest}. {files[0]}: [{box}]{size}. {advice}"
        trimming = part.leaving_out(kind, np.unique(rows), sure=False)
        return Finding(kind, severity, message, files, fix or trimming)

    rewrite = f"Write them as {given}." if written.source else "Correct them where they are stored."
    again = f"stoker doctor {shell_path(part.path)}" if part.path else ""
    evidence = {" and their polygons": written.outlines, " and their stated areas": written.areas}
    for what, witness in [*((what, each) for what, each in evidence.items() if each), ("", None)]:
        if meant := likelier(given, numbers, sides, witness):
            says = f"makes no sense in the format that is read. Their pictures{what} fit {meant}"
            advice = rewrite if written.source else f"They are read as {given}. Change their cast, or their schema."
            fix = again if written.source else _cast(group.anchor, meant)
            yield finding("box_format", "error", bad | astray(witness), says, advice, fix)
            return
    if scaled.any():
        says = "has numbers far above 1, such as pixels" if given.normalized else "has only numbers up to 1"
        yield finding("box_format", "error", scaled, says, rewrite)
    if empty.any():
        # A cast refuses a box that ends before it starts.
        is_grave = empty.sum() >= max(_LEAST_JUDGED, _MOST * len(bad)) or (
            not written.source and (corners[empty, 2:] < corners[empty, :2]).any()
        )
        says, advice = "is empty, with a width or height of 0 or less", "No model can learn such an object."
        fix = "" if written.source or is_grave else _sanitizing(part)
        yield finding("empty_boxes", "error" if is_grave else "warning", empty, says, advice, fix)
    shares = (corners / np.tile(sides, 2))[~scaled & ~empty & np.isfinite(sides).all(axis=1)]
    reach = f"They reach {shares[:, 2:].max(initial=0):.2g} times as far as the pictures, which were probably resized."
    says, apart = "lies partly or wholly outside the picture", astray(written.outlines) & ~bad
    if _are_for_larger(shares, int(outside.sum()), len(bad)):
        yield finding("box_format", "error", outside, says, f"{reach} Scale them too.", again)
    elif _are_for_smaller(shares):
        severity: Severity = "error" if apart.mean() > _MOST else "warning"
        advice = f"{reach} Look at them with stoker preview, and if so, scale them too."
        yield finding("box_format", severity, ~bad, "lies towards the top left corner", advice, again)
    else:
        if outside.any():
            who = "Batches clip" if written.source else "The first geometric transform clips"
            advice = f"{who} such boxes, and an object with nothing left is dropped. Correct those that are slips."
            yield finding("boxes_outside", "warning", outside, says, advice)
        if apart.any():
            says, advice = "differs widely from the box around the object's polygons", "Correct the one that is wrong."
            yield finding("box_format", "warning", apart, says, advice)
    if (copies := _repeats(written.rows, written.codes, numbers) & ~bad).any():
        says = "repeats an earlier one of the same picture and class"
        advice = "A model is taught to find such an object twice. Delete the copies."
        yield finding("repeated_boxes", "warning", copies, says, advice, _keeping_firsts(part, group))


def _are_for_larger(shares: Array, outside: int, count: int) -> bool:
    """Boxes that include what the frame cuts off, as those of pedestrians do, cross the left and top edges too."""
    left, top, right, bottom = np.hstack([shares[:, :2] < -0.01, shares[:, 2:] > 1.01]).sum(axis=0)
    is_one_sided = min(right, bottom) > max(5 * (left + top), outside / 10)
    return bool(outside >= max(_LEAST_JUDGED, (_MANY if is_one_sided else _MOST) * count))


def _are_for_smaller(shares: Array) -> bool:
    """Objects that keep to the middle leave as much room before them as after them."""
    if len(shares) < _LEAST_HUDDLED or shares.max() > _HUDDLED:
        return False
    is_cornered = (shares[:, :2].min(axis=0) < (1 - shares[:, 2:].max(axis=0)) / 2).all()
    return bool(is_cornered) and len(np.unique(shares, axis=0)) >= _LEAST_HUDDLED


def _repeats(rows: Indices, codes: Indices, numbers: Array) -> Array:
    digests = combined(rows.astype(np.uint64), codes.astype(np.uint64))
    for column in np.ascontiguousarray(numbers.T + 0.0).view(np.uint64):
        digests = combined(digests, column)
    return np.bincount(np.unique(digests, return_index=True)[1], minlength=len(digests)) == 0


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
