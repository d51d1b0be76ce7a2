"""One thing that the doctor finds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stoker.core.redaction import redacted, redacted_within

Severity = Literal["error", "warning", "note"]
#: Gravest first. An error stops training or spoils its result; a warning may; a note is only worth knowing.
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong. URLs are kept without their passwords, tokens and signatures.

    Args:
        kind: A short name in snake case, which stays the same from release to release.
        severity: "error" if it stops training or spoils the result, "warning" if it may, and otherwise "note".
        message: The evidence. Its wording may change between releases.
        files: The files that it concerns, each with its line, frame or row where a file holds several samples.
        fix: A line of Python, or a shell command, to paste.
    """

    kind: str
    severity: Severity
    message: str
    files: Sequence[str] = ()
    fix: str = ""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES:
            raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}; got {self.severity!r}.")
        object.__setattr__(self, "message", redacted(self.message))
        object.__setattr__(self, "files", redacted_within(tuple(self.files)))
        object.__setattr__(self, "fix", redacted_within(self.fix))


def file_at(place: str) -> str:
    """One of a finding's `files`, without its line, frame, row or object."""
    return re.sub(r"(, (line|frame|row|object) \d+( in .*)?)+$|, (annotations|images)\[\d+\].*", "", place)
