"""Samples of an odd size, colour mode or bit depth."""

import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from stoker.columns.kinds import Mask, Sequence, follows
from stoker.core.errors import some
from stoker.core.values import Array, Indices
from stoker.doctor.data.box_columns import are_objects, box_columns
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.digests import combined
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.report import Finding, Severity

#: The share that must agree in size before the rest are odd. Where those are a few pictures, a smaller one does.
_AGREEING, _AGREEING_BUT_FEW, _FEW = 0.9, 0.75, 5
#: Among pictures of many sizes, a side this many times longer or shorter than the median one is odd.
_FAR = 6
_NAMES = {"RGB": "RGB", "L": "grey"}


def check_forms(scan: Scan) -> Iterator[Finding]:
    for name, seen in scan.columns.items():
        rows = scan.rows if seen.codes[scan.rows].all() else scan.rows[seen.codes[scan.rows] > 0]
        may_vary = scan.is_optional(name) or are_objects(scan.part.raw, name)
        if len(rows) > 1 and not may_vary and not isinstance(scan.part.schema[name], Mask):
            # A paired picture is resized with the one that it belongs to.
            if scan.part.schema[name].of not in scan.part.pictures:
                yield from _sizes(scan, name, rows)
            if name in scan.part.pictures:
                yield from _modes(scan, name, rows, "odd_mode", 0)
                yield from _modes(scan, name, rows, "odd_bit_depth", 1)


def size_text(size: Array, is_picture: bool = True) -> str:
    """A picture's width by its height, as viewers give it, and any other shape as NumPy does."""
    sides = np.trim_zeros(size, "b").tolist() or [0]
    return "x".join(map(str, sides[::-1])) if is_picture and len(sides) == 2 else str(tuple(sides))


def _sizes(scan: Scan, name: str, rows: Indices) -> Iterator[Finding]:
    part, sizes = scan.part, scan.columns[name].sizes
    is_picture = name in part.pictures
    keys = combined(sizes[rows, 0].astype(np.uint64) << np.uint64(32) | sizes[rows, 1], sizes[rows, 2])
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) == 1:
        return
    few = is_picture and len(rows) - counts.max() <= _FEW
    # Detectors take pictures of any size.
    if not part.groups and counts.max() >= len(rows) * (_AGREEING_BUT_FEW if few else _AGREEING):
        agrees = keys == distinct[counts.argmax()]
        usual, odd = sizes[rows[agrees.argmax()]], rows[~agrees]
        rule = f"the other {counts.max():,} are {size_text(usual, is_picture)}"
    elif is_picture:
        usual = np.array([np.median(sizes[rows, axis]) for axis in range(3)], np.int64)
        far = ((sizes > _FAR * usual) | (sizes < usual / _FAR)).any(axis=1)
        odd, rule = rows[far[rows]], f"the median is {size_text(usual)}"
    else:
        return
    if len(odd):
        examples = some(dict.fromkeys(size_text(sizes[row], is_picture) for row in odd[:1000]), 4)
        noun = "picture" if is_picture else f"{name!r} value"
        message = f"{part.saying(odd, 'is', noun)} of an odd size: {examples}, where {rule}."
        # Sequences are padded, so they may well differ.
        fix = part.leaving_out("odd_size", odd, sure=not isinstance(part.schema[name], Sequence))
        fix = _resizing(part, name, usual) if is_picture else fix
        yield Finding("odd_size", "warning", message, part.places(odd, name), fix)
    elif part.role != "held out" and not part.data.tree.has_steps():
        message = f"The pictures{part.where} come in {len(distinct):,} sizes, so a batch needs a resize or a crop."
        yield Finding("mixed_sizes", "note", message, (), _resizing(part, name, usual))


def _resizing(part: Part, name: str, size: Array) -> str:
    data, labelling = part.variable, part.labelling
    unmoved = [column for column in box_columns(part.raw) if not follows(part.schema[column])]
    if unmoved or (labelling and box_columns(labelling.table.raw)):
        source = labelling.join(data) if labelling else data
        return f"loader = stoker.Loader({source}, 32, collate={{{name!r}: list}})  # a resize would not move the boxes"
    if part.groups:
        # Detectors halve a picture five times.
        step = f"stoker.transforms.Letterbox({-(-int(size.max()) // 32) * 32})"
        return f"{data} = {data}.transform({step})  # Detection needs this only for its style 'yolo'"
    return f"{data} = {data}.transform(stoker.transforms.Resize({tuple(np.trim_zeros(size).tolist())}))"


def _modes(scan: Scan, name: str, rows: Indices, kind: str, side: int) -> Iterator[Finding]:
    """`side` picks the colours or the depth from each form."""
    part, seen = scan.part, scan.columns[name]
    by_code, counts = np.bincount(seen.codes[rows], minlength=len(seen.forms) + 1), Counter[str]()
    for form, code in seen.forms.items():
        counts[form[side]] += int(by_code[code])
    (usual, most), *others = sorted((+counts).items(), key=lambda item: (-item[1], item[0]))
    if not others:
        return
    odd = rows[np.isin(seen.codes[rows], [code for form, code in seen.forms.items() if form[side] != usual])]
    listed = some(f"{count:,} {form}" for form, count in others)
    message = f"{part.saying(odd, 'differs', 'picture')} from the {most:,} {usual} ones: {listed}."
    shape, files, fix = part.schema[name].shape, part.places(odd, name), part.leaving_out(kind, odd, sure=False)
    severity: Severity = "warning"
    if seen.glimpsed and shape:
        mode = "RGB" if shape[-1] == 3 else "L"
        message += f" stoker gives them all as 8-bit {_NAMES[mode]}; other code may not."
        if {form for form, _ in others} | {usual} <= {"RGB", "grey", "palette"}:
            # Nothing of these is lost, as alpha or deep pixels would be.
            severity = "note"
        # Pillow's conversion would clip deep pixels.
        if kind == "odd_mode" and os.path.isfile(files[0]):
            fix = f"from PIL import Image; picture = Image.open({files[0]!r}).convert({mode!r})"
    yield Finding(kind, severity, message, files, fix)
