"""Duplicates, duplicates with different labels, and what training shares with the splits that are held out."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from stoker.core.values import Array, Indices
from stoker.doctor.data.labels import label_options, labels_of
from stoker.doctor.data.part import MOST_LISTED, NAMED_IN_A_FIX, Part
from stoker.doctor.data.scanning.identity import (
    confirm_glimpses,
    differing_columns,
    identities,
    is_among,
    is_table_with_ids,
)
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.report import Finding, Severity
from stoker.storage.files.split_names import SPLIT_COLUMN

#: Where a larger share of the training rows repeat, equal rows may be different samples.
_CHANCE = 0.01


def check_duplicates(scans: list[Scan]) -> Iterator[Finding]:
    confirm_glimpses(scans)
    for scan in scans:
        (digests,) = identities([scan])
        if digests is not None:
            yield from _within(scan, digests)
    training = [scan for scan in scans if scan.part.role == "training"]
    held_out = [scan for scan in scans if scan.part.role == "held out"]
    # What validation shares with the test set is taken out of validation.
    among_held = combinations(sorted(held_out, key=lambda scan: scan.part.variable != "val"), 2)
    for first, second in (*product(training, held_out), *among_held):
        yield from _leaks(first, second)


def _within(scan: Scan, digests: Array) -> Iterator[Finding]:
    part = scan.part
    ordered = np.sort(digests)
    slots = np.flatnonzero(is_among(digests, ordered[1:][ordered[1:] == ordered[:-1]]))
    if part.labelling:
        # The copy that stays has to be one that the table labels.
        slots = slots[np.argsort(part.labelling.rows_of_samples[scan.rows[slots]] < 0, kind="stable")]
    slots = slots[np.argsort(digests[slots], kind="stable")]
    rows, digests = scan.rows[slots], digests[slots]
    firsts = rows[digests.searchsorted(digests)]
    if part.may_repeat_files:
        locate = part.raw.tree.locate
        apart = [locate(a) != locate(b) for a, b in zip(rows.tolist(), firsts.tolist(), strict=True)]
        kept = np.isin(firsts, firsts[apart]) & (np.array(apart, bool) | (rows == firsts))
        rows, firsts = rows[kept], firsts[kept]
    if not len(rows):
        return
    order = np.argsort(firsts, kind="stable")
    rows, firsts = rows[order], firsts[order]
    same = "the same pixels" if part.pictures else "the same values"
    labels, torn = labels_of(part), np.zeros(len(rows), bool)
    if labels and labels.codes is not None and not part.repeats:
        codes = labels.codes
        differs = (codes[rows] != codes[firsts]) & (codes[rows] >= 0) & (codes[firsts] >= 0)
        torn = np.isin(firsts, firsts[differs])
        if torn.any():
            pair = (int(each[differs.argmax()]) for each in (firsts, rows))
            example = " and ".join(f"{part.place(row)} is {labels.names[codes[row]]!r}" for row in pair)
            message = f"{part.count(rows[torn])} have {same} as another, but a different {part.label!r}: {example}."
            sure = bool(part.heavy) and _add_nothing(part, rows[torn], firsts[torn])
            fix = part.leaving_out("conflicting_labels", rows[torn], label_options(part), sure)
            severity: Severity = "error" if part.heavy else "warning"
            yield Finding("conflicting_labels", severity, message, part.places(rows[torn]), fix)
    copies = ~torn & (rows != firsts)
    if copies.any():
        copy, original = (part.place(int(each[copies.argmax()])) for each in (rows, firsts))
        message = (
            f"{part.saying(rows[copies], 'has')} {same} as an earlier one: "
            f"{copy} repeats {original}. A random split could put them on both sides."
        )
        are_many = (rows != firsts).sum() > max(NAMED_IN_A_FIX, _CHANCE * len(scan.rows))
        by_chance = is_table_with_ids(part) or (are_many and not part.heavy)
        sure = not by_chance and _add_nothing(part, rows[copies], firsts[copies])
        fix = part.leaving_out("duplicates", rows[copies], label_options(part), sure)
        yield Finding("duplicates", "warning", message, part.places(rows[~torn]), fix)


def _add_nothing(part: Part, copies: Indices, firsts: Indices) -> bool:
    """Whether no box, mask or caption would be lost with these copies of a picture."""
    if part.labelling and part.labelling.gathers and (part.labelling.rows_of_samples[copies] >= 0).any():
        return False
    others = differing_columns(part, copies, firsts)
    return not set(others) - {part.label, *filter(SPLIT_COLUMN.fullmatch, others)}


def _leaks(training: Scan, held_out: Scan) -> Iterator[Finding]:
    ours, theirs = identities([training, held_out], mirrored=True)
    if ours is None or theirs is None:
        return
    order = np.argsort(ours)
    ordered = ours[order]
    leaked = np.flatnonzero(is_among(theirs, ordered))
    if not len(leaked):
        return
    train, held = training.part, held_out.part
    rows, twins = held_out.rows[leaked], training.rows[order[ordered.searchsorted(theirs[leaked])]]
    first, twin = held.place(int(rows[0])), train.place(int(twins[0]))
    mirrors = _mirror_images(training, held_out, leaked)
    message = (
        f"{held.saying(rows, 'is')} also in {train.name}"
        f"{f', {mirrors:,} of them as a mirror image' * bool(mirrors)}: "
        f"{first if first == twin else f'{first} is {twin}'}."
    )
    by_chance = not train.heavy and len(ordered) > 1 and (ordered[1:] == ordered[:-1]).mean() > _CHANCE
    if by_chance:
        message += f" Rows repeat within {train.name} too, so these may be different samples with equal values."
    else:
        message += f" Scores on {held.name} will look better than they are."
    shared = training.rows[is_among(ours, np.sort(theirs[leaked]))]
    fix = train.leaving_out("leak", shared, {"validation": held.variable, **label_options(train)}, not by_chance)
    severity: Severity = "warning" if by_chance or train.role == "held out" else "error"
    yield Finding("leak", severity, message, _paired(held, rows, train, twins), fix)


def _mirror_images(training: Scan, held_out: Scan, leaked: Indices) -> int:
    """How many of the leaked samples have no exact twin."""
    if all(seen.mirrored is None for seen in training.columns.values()):
        return 0
    ours, theirs = map(np.asarray, identities([training, held_out]))
    return int((~is_among(theirs[leaked], np.sort(ours))).sum())


def _paired(first: Part, rows: Indices, second: Part, twins: Indices) -> list[str]:
    first.show(rows)
    second.show(twins)
    pairs = zip(rows[: MOST_LISTED // 2].tolist(), twins.tolist(), strict=False)
    return list(dict.fromkeys(place for row, twin in pairs for place in (first.place(row), second.place(twin))))
