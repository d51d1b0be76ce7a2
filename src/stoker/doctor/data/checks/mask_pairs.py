"""Pictures without masks, and masks without pictures."""

import numpy as np

from stoker.core.errors import DataError, counted
from stoker.core.values import Indices
from stoker.dataset.joining.mask_pairing import pair_masks, told_apart
from stoker.doctor.data.part import MOST_LISTED
from stoker.doctor.data.wording import short, verb
from stoker.doctor.report import Finding, Severity
from stoker.storage.files.found import Files


def check_pairs(images: Files, masks: Files, doubtful: bool) -> list[Finding]:
    """Raises if the masks cannot be paired, or were guessed and few of them pair."""
    paired, own = pair_masks(images, masks, "drop"), told_apart(images, masks)
    if doubtful and 2 * len(paired[1]) <= len(own[1]):
        raise DataError("these are not the masks of those pictures.")
    findings = []
    sides: list[tuple[Files, Indices, str, str, Severity]] = [
        (images, np.setdiff1d(own[0], paired[0]), "picture", "mask", "error"),
        (masks, np.setdiff1d(own[1], paired[1]), "mask", "picture", "warning"),
    ]
    for files, rows, one, other, severity in sides:
        if len(rows):
            message = f"{counted(len(rows), one)} in {short(files.root)} {verb(len(rows), 'has', 'have')} no {other}."
            paths = [short(path) for path in files.paths(rows[:MOST_LISTED])]
            findings.append(Finding(f"{one}s_without_{other}s", severity, message, paths))
    return findings
