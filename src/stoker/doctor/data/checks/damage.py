"""Samples that cannot be read, by cause."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.wording import verb, without_cwd
from stoker.doctor.report import Finding

# The readers of a dozen formats, and the libraries under them, say what failed only in words.
_CAUSES = {
    "empty_file": re.compile(r"the file is empty|holds no arrays|has no rows"),
    "mask_size": re.compile(r"but its scan has|, and its picture|and its picture \d|align=\"voxels\""),
    "mask_values": re.compile(r"a mask holds (one )?class number|mask_colors|the mask (has \d+ bands|is saved as)"),
    "truncated": re.compile(
        r"(?i)truncat|(?<!or )(?<!or is )cut short|ends before|ended before|ends inside|end of data"
    ),
}
_WORDING = {
    "empty_file": ("is empty", "are empty"),
    "truncated": ("is cut short", "are cut short"),
    "damaged": ("is damaged, and decodes without an error", "are damaged, and decode without an error"),
    "unreadable": ("cannot be read", "cannot be read"),
    "mask_size": ("has a mask that does not fit", "have masks that do not fit"),
    "mask_values": ("has a mask that is not class numbers", "have masks that are not class numbers"),
}


def check_damage(scan: Scan) -> Iterator[Finding]:
    part, causes = scan.part, defaultdict(list)
    for row, (_, why) in sorted(scan.failures.items()):
        column = scan.failed_column(row)
        causes["damaged" if row in scan.damaged else cause_of(why, part.file(row, column))].append((row, column, why))
    for kind, failures in causes.items():
        rows = np.array([row for row, _, _ in failures])
        first, column, why = failures[0]
        message = f"{part.count(rows)} {verb(len(rows), *_WORDING[kind])}."
        if kind != "empty_file":
            message += f" {part.place(first, column)}: {without_cwd(why)}"
        files = [
            place
            for name in dict.fromkeys(column for _, column, _ in failures)
            for place in part.places(np.array([row for row, column, _ in failures if column == name]), name)
        ]
        yield Finding(kind, "error", message, files, part.leaving_out(kind, rows))


def cause_of(why: str, file: str | None) -> str:
    """The kind of finding for a file that fails with this message."""
    if file and os.path.isfile(file) and not os.path.getsize(file):
        return "empty_file"
    words = why.replace(file, "") if file else why
    return next((kind for kind, pattern in _CAUSES.items() if pattern.search(words)), "unreadable")
