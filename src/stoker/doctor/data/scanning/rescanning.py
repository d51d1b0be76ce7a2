"""Samples that are intact, but refused for want of an argument. They are scanned again with it."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker.doctor.data.opening.advice import advised_options
from stoker.doctor.data.opening.calls import Call, spelt
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.mask_colours import drawn_colours
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.wording import verb, without_cwd
from stoker.doctor.report import Finding


class _Remedy(NamedTuple):
    argument: str
    refusal: re.Pattern[str]
    kind: str


_REMEDIES = [
    _Remedy("pages", re.compile(r"it has [\d,]+ pages"), "reader_warning"),
    _Remedy("exif", re.compile("has the EXIF orientation"), "reader_warning"),
    _Remedy("orient", re.compile("the axes of"), "reader_warning"),
    _Remedy("background", re.compile("on white nothing is left|wholly transparent"), "reader_warning"),
    _Remedy("mode", re.compile("mode=None"), "reader_warning"),
    _Remedy("stretch_masks", re.compile("stretch_masks=True"), "mask_size"),
    _Remedy("align", re.compile('align="voxels"'), "mask_size"),
    _Remedy("mask_colors", re.compile("mask_colors="), "mask_values"),
]
#: Masks that are unlike the rest are faults, and are better left out, if they are no more than this share.
_FEW = {"mask_size": 0.5, "mask_values": 0.25}
#: Of the values that a refusal offers, those that suit any file.
_SAFEST = {"pages": "first", "mode": None}


def scanned(parts: list[Part], scan: Callable[[Part], Scan]) -> tuple[list[Scan], list[tuple[Finding, Call]]]:
    """The scans, and for each argument that was added a finding with the call that has it.

    All splits get the same argument, since they feed one model.
    """
    scans, findings = list(map(scan, parts)), []
    for remedy in _REMEDIES:
        free = [each for each in scans if each.part.call and remedy.argument not in each.part.call.options]
        refused = {each: rows for each in free if (rows := _refused(each, remedy))}
        count, total = sum(map(len, refused.values())), sum(len(each.rows) + len(each.failures) for each in free)
        if not refused or count <= _FEW.get(remedy.kind, 0) * total:
            continue
        first, (row, *_) = next(iter(refused.items()))
        call = first.part.call
        assert call is not None
        alike = [each.part for each in free if each.part.call and each.part.call.format is call.format]
        if options := _options(remedy, call, first.failures[row][1], alike):
            findings.append((_finding(remedy, refused, options), call))
            for part in alike:
                part.reopen(options)
            scans = [scan(each.part) if each.part in alike else each for each in scans]
    return scans, findings


def _refused(scan: Scan, remedy: _Remedy) -> list[int]:
    return sorted(row for row, (_, why) in scan.failures.items() if remedy.refusal.search(why))


def _options(remedy: _Remedy, call: Call, why: str, parts: list[Part]) -> dict[str, Any] | None:
    advised = next((each for each in advised_options(call, why) if remedy.argument in each), None)
    # The first page of such an array may be only the first row of its picture.
    if advised and remedy.argument in _SAFEST and "axes are not named" not in why:
        return {remedy.argument: _SAFEST[remedy.argument]}
    # Its advice names only one file's colours, except where two values stand for one class.
    if advised and remedy.argument == "mask_colors" and "marks its object" not in why:
        return {"mask_colors": drawn_colours(parts) or advised["mask_colors"]}
    return advised


def _finding(remedy: _Remedy, refused: dict[Scan, list[int]], options: dict[str, Any]) -> Finding:
    files, count = list[str](), sum(map(len, refused.values()))
    for scan, rows in refused.items():
        files += scan.part.places(np.array(rows), scan.failed_column(rows[0]))
    first, (row, *_) = next(iter(refused.items()))
    message = (
        f"{count:,} {verb(count, 'sample is', 'samples are')} intact, but refused without {remedy.argument}=. "
        f"{files[0]}: {without_cwd(first.failures[row][1])} The data was checked with {spelt(options)[0]}."
    )
    return Finding(remedy.kind, "warning" if remedy.kind == "reader_warning" else "error", message, files)
