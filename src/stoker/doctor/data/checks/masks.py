"""Masks of the wrong size, or with stray values."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from stoker.columns.kinds import Mask
from stoker.core.errors import some
from stoker.doctor.data.checks.sizes_and_modes import size_text
from stoker.doctor.data.scanning.mask_values import IGNORED
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.wording import verb
from stoker.doctor.report import Finding


def check_masks(scan: Scan) -> Iterator[Finding]:
    for name in scan.part.schema.named(Mask):
        yield from _sizes(scan, name)
        yield from _values(scan, name)


def _sizes(scan: Scan, name: str) -> Iterator[Finding]:
    part = scan.part
    # A mask that names its image may have any resolution.
    if not part.pictures or part.schema[name].of:
        return
    owner = "image" if "image" in part.pictures else part.pictures[0]
    masks, pictures = scan.columns[name].sizes, scan.columns[owner].sizes
    rows = scan.rows[(masks != pictures).any(axis=1)[scan.rows]]
    if len(rows):
        first = int(rows[0])
        message = (
            f"{part.count(rows, 'mask')} {verb(len(rows), 'differs in size from its', 'differ in size from their')} "
            f"picture. {part.place(first, name)} is {size_text(masks[first])}, "
            f"and {part.place(first, owner)} is {size_text(pictures[first])}."
        )
        yield Finding("mask_size", "error", message, part.places(rows, name), part.leaving_out("mask_size", rows))


def _values(scan: Scan, name: str) -> Iterator[Finding]:
    part, found = scan.part, scan.columns[name].mask_values
    classes = part.schema[name].classes
    blends = found.blends()
    allowed = {*range(len(classes or ())), IGNORED}
    strays = sorted(found.values.keys() - allowed) if classes else blends or found.rarities()
    if not strays:
        return
    rows, usual = found.rows(strays), sorted(found.values.keys() - strays)
    message = f"{part.saying(rows, 'holds', 'mask')} {some(strays)}"
    if classes:
        message += f", but the {len(classes):,} classes are numbered from 0 to {len(classes) - 1}."
    elif blends:
        message += f" along the edges between {some(usual)}, as a smooth resize or JPEG leaves them."
    else:
        message += f". The other masks hold only {some(usual)}."
    if blends and not classes:
        borders = [(low + high) / 2 for low, high in pairwise(usual)]
        nearest = f"np.array({usual}, s[{name!r}].dtype)[np.searchsorted({borders}, s[{name!r}])]"
        fix = f"{part.variable} = {part.variable}.map(lambda s: {{{name!r}: {nearest}}}, reads={name!r})"
    else:
        fix = part.leaving_out("mask_values", np.asarray(rows, np.int64), sure=bool(classes))
    yield Finding("mask_values", "error" if classes else "warning", message, part.places(rows, name), fix)
