"""Findings made at opening: files that no reader opens, alone or together, and those that lack their partner."""

import re
from collections.abc import Callable

import numpy as np

from stoker.core.errors import DataError, counted, is_refusal
from stoker.core.redaction import redacted_within
from stoker.core.values import Indices
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.mask_pairing import pair_masks, told_apart
from stoker.doctor.data.checks.damage import cause_of
from stoker.doctor.data.part import MOST_LISTED
from stoker.doctor.data.wording import quoted, shell_path, short, verb, without_cwd
from stoker.doctor.report import Finding, Severity
from stoker.storage.files.found import Files

_ABSENT = re.compile("there is no file or folder at|no file matches")
_LINE = re.compile(r", line \d+")


def refusal(error: DataError, where: str | list[str]) -> Finding:
    """No code makes up what a file lacks, so the fix checks it again. A path that is not there raises."""
    if _ABSENT.match(str(error)):
        raise error
    why, file = without_cwd(str(error)), redacted_within(where if isinstance(where, str) else where[0])
    kind = "unreadable" if is_refusal(error) else cause_of(why, file)
    line = _LINE.match(why.removeprefix(file))
    message = (why if file in why else f"{file}: {why}").removesuffix(".") + "."
    message += " Copy, download or save it again." * (kind != "unreadable")
    return Finding(kind, "error", message, [file + (line[0] if line else "")], f"stoker doctor {shell_path(file)}")


def unlike_shards(groups: list[dict[str, Dataset]], call: Callable[[list[str]], str]) -> list[Finding]:
    """Files whose names differ only by a number, in `groups` by their columns. `call` words the reading of some."""
    if len(groups) < 2 or len({re.sub(r"\d+", "", path) for group in groups for path in group}) > 1:
        return []
    usual = max(groups, key=len)
    columns = set(next(iter(usual.values())).schema)
    odd = {path: columns ^ set(data.schema) for group in groups for path, data in group.items()}
    # Files that have little in common are no shards.
    if not (files := [path for path in odd if odd[path] and 2 * len(odd[path] & columns) <= len(columns)]):
        return []
    message = (
        f"{counted(len(files), 'file has', 'files have')} other columns than the rest. "
        f"{files[0]} differs in {quoted(sorted(odd[files[0]]))}."
    )
    return [Finding("odd_columns", "error", message, files, f"alike = {call(list(usual))}")]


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
            message = f"{counted(len(rows), one)} in {short(files.root)} {verb(len(rows), 'has')} no {other}."
            paths = [short(path) for path in files.paths(rows[:MOST_LISTED])]
            findings.append(Finding(f"{one}s_without_{other}s", severity, message, paths))
    return findings
