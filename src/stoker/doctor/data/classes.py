"""Imbalance, tiny classes, and splits that differ in their classes or share groups."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker.core.counting import counted
from stoker.core.errors import some
from stoker.doctor.data.labels import Labels, column_of, joined, labels_of, renumbering
from stoker.doctor.data.part import Part, keyword, quoted, verb
from stoker.doctor.findings import Finding

#: The ratio of the largest class to another from which that one is small; it is tiny if it also has few samples.
_RATIO, _FEW = 5, 10
_GROUP = re.compile(r"(patient|subject|speaker)[-_ ]?(id)?", re.IGNORECASE)


def class_counts(part: Part) -> dict[str, int]:
    labels = labels_of(part)
    return {str(name): count for name, count in _present(labels).items()} if labels else {}


def check_classes(parts: list[Part], group: str | None) -> Iterator[Finding]:
    for part in parts:
        if part.role != "held out" and (labels := labels_of(part)):
            yield from _balance(part, labels)
    for train in (part for part in parts if part.role == "training"):
        for held in (part for part in parts if part.role == "held out"):
            yield from _differences(train, held)
            shared = [name for name in _columns(train) if name in _columns(held)]
            for name in filter(_GROUP.fullmatch, shared) if group is None else {group}.intersection(shared):
                yield from _shared_groups(train, held, name, asked=group is not None)


def _present(labels: Labels) -> dict[Any, int]:
    return {name: count for name, count in zip(labels.names, labels.counts.tolist(), strict=True) if count}


def _columns(part: Part) -> list[str]:
    return list({**part.cheap, **(part.labelling.table.cheap if part.labelling else {})})


def _of_classes(part: Part, labels: Labels, names: list[Any]) -> list[str]:
    if labels.codes is None:
        return []
    chosen = set(names)
    return part.places(np.flatnonzero(np.array([name in chosen for name in labels.names] + [False])[labels.codes]))


def _balance(part: Part, labels: Labels) -> Iterator[Finding]:
    counts = _present(labels)
    if len(counts) < 2:
        return
    column, noun = str(part.label), "row" if labels.codes is None else "sample"
    largest, smallest = (choose(counts, key=counts.__getitem__) for choose in (max, min))
    source = joined(part, column) if labels.codes is not None else "table"
    tiny = sorted(
        (n for n, count in counts.items() if count < _FEW and _RATIO * count <= counts[largest]), key=counts.__getitem__
    )
    if tiny:
        message = (
            f"{counted(len(tiny), 'class', 'classes')} of {column!r}{part.where} {verb(len(tiny), 'has', 'have')} "
            f"fewer than {_FEW} {noun}s, where the largest has {counts[largest]:,}: "
            f"{some((f'{name!r} ({counts[name]})' for name in tiny), 5)}."
        )
        owner = part.variable if source == part.variable else "table"
        sizes = (
            f"np.unique(np.array({owner}.column({column!r}).tolist(), str), return_inverse=True, return_counts=True)"
        )
        least = max(counts[name] for name in tiny)
        fix = f"_, of_row, sizes = {sizes}; {owner} = {owner}.subset(sizes[of_row.ravel()] > {least})"
        yield Finding("tiny_classes", "warning", message, _of_classes(part, labels, tiny), fix)
    if counts[largest] >= max(_FEW, _RATIO * counts[smallest]):
        message = (
            f"The classes of {column!r}{part.where} are imbalanced: {largest!r} has {counted(counts[largest], noun)} "
            f"and {smallest!r} has {counts[smallest]:,}, a ratio of {counts[largest] / counts[smallest]:,.1f}."
        )
        fix = f"loader = stoker.Loader({source}, 32, order=stoker.Balanced({column!r}))"
        yield Finding("imbalance", "warning", message, (), fix)


def _differences(train: Part, held: Part) -> Iterator[Finding]:
    ours, theirs = labels_of(train), labels_of(held)
    if not ours or not theirs or not theirs.counts.any():
        return
    known, tested = _present(ours), _present(theirs)
    unseen, untested = [name for name in tested if name not in known], [name for name in known if name not in tested]
    column, val = str(held.label), held.variable
    numbered = all(joined(p, str(p.label)) == p.variable and p.node.schema[str(p.label)].classes for p in (train, held))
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
    renamed, owner = f"{respelt!r}.get(x, x)" if respelt else "x", val if joined(held, column) == val else "table"
    if numbered and (moved or unseen):
        fix = renumbering(held, column, renamed, f"{train.variable}.schema[{train.label!r}].classes")
    elif respelt:
        values = f"[{renamed} for x in {owner}.column({column!r}).tolist()]"
        fix = f"{owner} = {owner}.with_columns({keyword(column, values)})"
    elif unseen:
        fix = f"{owner} = {owner}.subset([name not in {unseen!r} for name in {owner}.column({column!r}).tolist()])"
    else:
        source = joined(train, str(train.label))
        if numbered and train.pictures and dict(train.data.schema) == dict(held.data.schema):
            source = f"stoker.concat({source}, {val})"
        fix = f"{train.variable}, {val} = {source}.split(0.8, 0.2, stratify={train.label!r})"
    files = _of_classes(held, theirs, unseen or moved)
    yield Finding("split_classes", "error" if unseen or moved else "warning", " ".join(sentences), files, fix)


def _plainly(name: Any) -> Any:
    return "".join(name.split()).casefold() if isinstance(name, str) else name


def _shared_groups(train: Part, held: Part, name: str, asked: bool) -> Iterator[Finding]:
    ours, theirs = column_of(train, name), column_of(held, name)
    known, tested = _present(ours), _present(theirs)
    shared = [group for group in tested if group in known and group != ""]
    # Anonymisers often give everyone one identifier.
    if not shared or (not asked and len({*known, *tested}) == 1):
        return
    count = sum(tested[group] for group in shared)
    message = (
        f"{counted(len(shared), 'value')} of {name!r} {verb(len(shared), 'is', 'are')} in both {train.name} and "
        f"{held.name}: {quoted(shared)}. That is {count:,} of the {held.node.length:,} samples in {held.name}."
    )
    data, tested_groups = train.variable, f"{joined(held, name)}.column({name!r})"
    fix = f"{data} = {data}.subset(~np.isin({data}.column({name!r}), {tested_groups}))"
    if joined(train, name) != data:
        fix = (
            f"rows = {joined(train, name)}; "
            f"leaked = rows.column('path')[np.isin(rows.column({name!r}), {tested_groups})]; "
            f"{data} = {data}.subset(~np.isin({data}.column('path'), leaked))"
        )
    yield Finding("group_leak", "error" if asked else "warning", message, _of_classes(held, theirs, shared), fix)
