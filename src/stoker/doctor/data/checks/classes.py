"""Imbalance, tiny classes, and splits that differ in their classes or share groups."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker.core.errors import counted, some
from stoker.doctor.data.box_columns import box_columns
from stoker.doctor.data.labels import Labels, column_of, in_table, joined, labels_of, renumbering
from stoker.doctor.data.part import Part
from stoker.doctor.data.wording import keyword, quoted, verb
from stoker.doctor.report import Finding

#: The ratio of the largest class to another from which that one is small; it is tiny if it also has few samples.
_RATIO, _FEW = 5, 10
_GROUP = re.compile(r"(patient|subject|speaker)[-_ ]?(id)?", re.IGNORECASE)


def class_counts(part: Part) -> dict[str, int]:
    labels = labels_of(part)
    return {str(name): count for name, count in labels.present.items()} if labels else {}


def check_classes(parts: list[Part], group: str | None) -> Iterator[Finding]:
    for part in parts:
        if part.role != "held out" and (labels := labels_of(part)):
            yield from _balance(part, labels)
    for train in parts:
        for held in train.held_out:
            yield from _differences(train, held)
            shared = [name for name in _columns(train) if name in _columns(held)]
            for name in filter(_GROUP.fullmatch, shared) if group is None else {group}.intersection(shared):
                yield from _shared_groups(train, held, name, asked=group is not None)


def _columns(part: Part) -> list[str]:
    return list({**part.cheap, **(part.labelling.table.cheap if part.labelling else {})})


def _of_classes(part: Part, labels: Labels, names: list[Any]) -> list[str]:
    if labels.codes is None:
        return []
    chosen = set(names)
    return part.places(np.flatnonzero(np.array([name in chosen for name in labels.names] + [False])[labels.codes]))


def _balance(part: Part, labels: Labels) -> Iterator[Finding]:
    counts = labels.present
    if len(counts) < 2:
        return
    column = str(part.label)
    several = in_table(part, column) and part.labelling is not None and part.labelling.gathers
    noun, fix = "sample", f"loader = stoker.Loader({joined(part, column)}, 32, order=stoker.Balanced({column!r}))"
    if several or box_columns(part.raw):
        # Pictures are drawn, not their objects. The classes are counted anew, since earlier fixes may merge some.
        cells = f"(x for cell in {joined(part, column)}.column({column!r}) for x in np.ravel(cell).tolist())"
        sizes = f"from collections import Counter; sizes = Counter(x for x in {cells} if x is not None and x == x)"
        weights = "{name: sizes.total() / len(sizes) / size for name, size in sizes.items()}"
        noun, fix = "row", f"{sizes}; class_weights = {weights}  # for the loss"
    ranked = sorted(counts, key=counts.__getitem__)
    largest, smallest = max(counts, key=counts.__getitem__), ranked[0]
    tiny = [name for name in ranked if counts[name] < _FEW and _RATIO * counts[name] <= counts[largest]]
    if tiny:
        message = (
            f"{counted(len(tiny), 'class', 'classes')} of {column!r}{part.where} {verb(len(tiny), 'has')} "
            f"fewer than {_FEW} {noun}s, where the largest has {counts[largest]:,}: "
            f"{some((f'{name!r} ({counts[name]})' for name in tiny), 5)}."
        )
        yield Finding("tiny_classes", "warning", message, _of_classes(part, labels, tiny), fix)
    if counts[largest] >= max(_FEW, _RATIO * counts[smallest]):
        message = (
            f"The classes of {column!r}{part.where} are imbalanced: {largest!r} has {counted(counts[largest], noun)} "
            f"and {smallest!r} has {counts[smallest]:,}, a ratio of {counts[largest] / counts[smallest]:,.1f}."
        )
        yield Finding("imbalance", "warning", message, (), fix)


def _differences(train: Part, held: Part) -> Iterator[Finding]:
    ours, theirs = labels_of(train), labels_of(held)
    if not ours or not theirs or not theirs.counts.any():
        return
    known, tested = ours.present, theirs.present
    unseen, untested = [name for name in tested if name not in known], [name for name in known if name not in tested]
    column, val = str(held.label), held.variable
    numbered = all(not in_table(p, str(p.label)) and p.schema[str(p.label)].classes for p in (train, held))
    moved = [name for at, name in enumerate(theirs.names) if name in known and ours.names[at : at + 1] != [name]]
    moved = moved if numbered else []
    if not (unseen or untested or moved):
        return
    sentences = [f"{train.name} and {held.name} differ in their classes."]
    sentences += [f"Only {held.name} has {quoted(unseen)}."] * bool(unseen)
    sentences += [f"Only {train.name} has {quoted(untested)}."] * bool(untested)
    if moved:
        numbers = ours.names.index(moved[0]), theirs.names.index(moved[0])
        sentences.append(f"{moved[0]!r} is class {numbers[0]} in {train.name}, but {numbers[1]} in {held.name}.")
    # Leaving out a class that is only spelt another way would lose good samples.
    spellings = {_plainly(name): name for name in sorted(known, key=known.__getitem__)}
    respelt = {name: spellings[_plainly(name)] for name in unseen if _plainly(name) in spellings}
    renamed, owner = f"{respelt!r}.get(x, x)" if respelt else "x", "table" if in_table(held, column) else val
    if numbered and (moved or unseen):
        data, new = train.variable, [name for name in unseen if name not in respelt]
        classes = f"{data}.schema[{train.label!r}].classes"
        fix = renumbering(held, column, renamed, f"list(dict.fromkeys([*{classes}, *{new!r}]))" if new else classes)
        fix += f"; {renumbering(train, str(train.label), 'x', 'classes')}" * bool(new)
    elif respelt:
        values = f"[{renamed} for x in {owner}.column({column!r}).tolist()]"
        fix = f"{owner} = {owner}.with_columns({keyword(column, values)})"
    else:
        fix = f"classes = {sorted({*known, *tested}, key=str)!r}  # number both splits by this list"
    files = _of_classes(held, theirs, unseen or moved)
    yield Finding("split_classes", "error" if unseen or moved else "warning", " ".join(sentences), files, fix)


def _plainly(name: Any) -> Any:
    return "".join(name.split()).casefold() if isinstance(name, str) else name


def _shared_groups(train: Part, held: Part, name: str, asked: bool) -> Iterator[Finding]:
    ours, theirs = column_of(train, name), column_of(held, name)
    known, tested = ours.present, theirs.present
    shared = [group for group in tested if group in known and group != ""]
    # Anonymisers often give everyone one identifier.
    if not shared or (not asked and len({*known, *tested}) == 1):
        return
    count = sum(tested[group] for group in shared)
    message = (
        f"{counted(len(shared), 'value')} of {name!r} {verb(len(shared), 'is')} in both {train.name} and "
        f"{held.name}: {quoted(shared)}. That is {count:,} of the {held.length:,} samples in {held.name}."
    )
    data = train.variable
    # A row without a group belongs to none.
    held_groups = f"x for each in {joined(held, name)}.column({name!r}) for x in np.ravel(each).tolist()"
    fix = f"groups = {{{held_groups} if x or x == 0}}; "
    if in_table(train, name):
        leaked = f"[not groups.isdisjoint(np.ravel(each).tolist()) for each in rows.column({name!r})]"
        fix += f"rows = {joined(train, name)}; leaked = rows.column('path')[{leaked}]; "
        fix += f"{data} = {data}.subset(~np.isin({data}.column('path'), leaked))"
    else:
        fix += f"{data} = {data}.subset([x not in groups for x in {data}.column({name!r}).tolist()])"
    yield Finding("group_leak", "error" if asked else "warning", message, _of_classes(held, theirs, shared), fix)
