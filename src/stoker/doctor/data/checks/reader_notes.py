"""The readers' notes and warnings, as findings."""

import os
import re
from collections.abc import Iterator

from stoker.doctor.data.part import Part
from stoker.doctor.data.wording import shell_path, without_cwd
from stoker.doctor.report import Finding, Severity

#: What a check of its own reports in full, and what is no concern of the data's.
_COVERED = re.compile(
    "holds numbers apart from|is text, though most of it|will fail, such as|cannot be read. The first|inflated once"
    "|that are masks or have none"
)
_OF_OBJECTS = re.compile(
    r"Left out .*((whose|their) box|that lie outside|whose image_id|without a (file|picture)|annotations?, such as)"
)
_NOTES_SHOWN = 5
_KINDS: list[tuple[re.Pattern[str], str, Severity]] = [
    (re.compile("differ only by spaces"), "spelling", "warning"),
    (re.compile("is text: its numbers have a unit|is text: .* may be one number"), "numbers_as_text", "warning"),
    (re.compile("rows of the table name no file|rows that have no file"), "rows_without_files", "warning"),
    (re.compile("samples that have no row"), "files_without_rows", "warning"),
]


def remarks(parts: list[Part], warned: list[str]) -> Iterator[Finding]:
    for message in (each for each in dict.fromkeys(warned) if parts and not _OF_OBJECTS.search(each)):
        part = next((part for part in parts if part.path and os.path.abspath(part.path) in message), parts[0])
        kind, severity = _kind(message) or ("reader_warning", "warning")
        yield _finding(part, kind, severity, message)
    for part in parts:
        notes = [n for n in part.data.tree.notes() if not _COVERED.search(n) and not any(n in each for each in warned)]
        notes = [note for note in notes if not _OF_OBJECTS.search(note)]
        yield from (_finding(part, *known_as, note) for note in notes if (known_as := _kind(note)))
        if plain := [note for note in notes if not _kind(note)]:
            more = [f"And {len(plain) - _NOTES_SHOWN:,} more."] * (len(plain) > _NOTES_SHOWN)
            yield _finding(part, "reader_note", "note", " ".join(plain[:_NOTES_SHOWN] + more))


def _kind(message: str) -> tuple[str, Severity] | None:
    return next(((kind, severity) for pattern, kind, severity in _KINDS if pattern.search(message)), None)


def _finding(part: Part, kind: str, severity: Severity, message: str) -> Finding:
    message = without_cwd(message)
    message = f"In {part.name}: {message}" if part.name and part.name not in message else message
    # Where something is to be done, the reader's message says what.
    fix = f"stoker inspect {shell_path(part.path)}" if part.path else f"print({part.variable})"
    return Finding(kind, severity, message, [part.path] if part.path else [], fix)
