"""The classes of objects: those that a split lacks, and lists that differ between splits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.errors import counted
from stoker.doctor.data.objects.written import Written
from stoker.doctor.data.part import MOST_LISTED, Part
from stoker.doctor.data.wording import keyword, quoted, short
from stoker.doctor.report import Finding, Severity


@dataclass(frozen=True, eq=False)
class Classes:
    """A part's column of labels, its list of classes, and the objects."""

    part: Part
    column: str
    listed: tuple[str, ...]
    written: Sequence[Written]

    def counts(self) -> Counter[Any]:
        """The number of objects of each class that has any."""
        counts = Counter[Any]()
        for each in self.written:
            sizes = np.bincount(each.codes[each.codes >= 0], minlength=len(each.names)).tolist()
            for name, size in zip(each.names, sizes, strict=False):
                counts[name] += size
        return +counts

    def places(self, names: Sequence[Any]) -> list[str]:
        places = []
        for each in self.written:
            objects = np.flatnonzero(np.isin(each.codes, [n for n, name in enumerate(each.names) if name in names]))
            places += list(map(short, each.places(objects)))
        return places[:MOST_LISTED]


def check_splits(splits: Sequence[Classes]) -> Iterator[Finding]:
    for ours in splits:
        held = [each for each in splits if each.part in ours.part.held_out and each.counts()]
        # One list for all splits, so that the fixes hold together.
        new = [name for each in held for name in each.listed if name and name not in ours.listed]
        for theirs in held:
            yield from _numbering(ours, theirs, list(dict.fromkeys(new)))
            yield from _missing(ours, theirs)


def _numbering(ours: Classes, theirs: Classes, new: list[str]) -> Iterator[Finding]:
    train, held, used = ours.part, theirs.part, theirs.counts()
    moved = [name for at, name in enumerate(theirs.listed) if name in used and ours.listed[at : at + 1] != (name,)]
    if not (ours.listed and moved):
        return
    number = theirs.listed.index(moved[0])
    there = repr(ours.listed[number]) if any(ours.listed[number : number + 1]) else "no class"
    message = (
        f"{train.name} and {held.name} have different lists of classes, so {quoted(moved)} would be scored wrongly: "
        f"label {number} is {moved[0]!r} in {held.name}, and {there} in {train.name}. Number both by one list."
    )
    fix = f"classes = list(dict.fromkeys([*filter(None, {train.variable}.schema[{ours.column!r}].classes), *{new!r}]))"
    fix += "".join(f"; {_renumbering(each)}" for each in ((ours, theirs) if new or not all(ours.listed) else (theirs,)))
    yield Finding("split_classes", "error", message, theirs.places(moved), fix)


def _renumbering(own: Classes) -> str:
    """Code that numbers the labels by `classes`. A column keeps its classes, so a new one takes its place."""
    data, column = own.part.variable, own.column
    named = f"lambda s, names={data}.schema[{column!r}].classes: {{'named': [names[x] for x in s[{column!r}]]}}"
    others = f"*(name for name in {data}.schema if name != {column!r})"
    kind = f"stoker.PerObject(of={own.part.data.schema.kind(column).of or 'boxes'!r}, classes=classes)"
    return (
        f"{data} = {data}.map({named}, reads={column!r}).select({others}, 'named')"
        f".rename(named={column!r}).cast({keyword(column, kind)})"
    )


def _missing(ours: Classes, theirs: Classes) -> Iterator[Finding]:
    for having, lacking in ((theirs, ours), (ours, theirs)):
        counts, others = having.counts(), lacking.counts()
        if names := [name for name in counts if name not in others]:
            outcome = "learnt" if lacking is ours else "scored"
            message = (
                f"{lacking.part.name} has no object of {counted(len(names), 'class', 'classes')} that "
                f"{having.part.name} has, which therefore cannot be {outcome}: {quoted(names)}. Move some of their "
                f"pictures to {lacking.part.name}, or label more."
            )
            fix = f"lacking = {names!r}  # until then, leave these out of the mean over classes"
            severity: Severity = "warning" if lacking is ours else "note"
            yield Finding("missing_classes", severity, message, having.places(names), fix)
