"""What the doctor finds, and the report that ranks it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from stoker.core.redaction import redacted, redacted_within

Severity = Literal["error", "warning", "note"]
#: Gravest first. An error stops training or spoils its result; a warning may; a note is only worth knowing.
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong: the evidence in `message`, the `files` it concerns, and a line to paste as the `fix`.

    `kind` is a short name in snake case that stays the same from release to release. The wording may change.
    URLs are kept without their passwords, tokens and signatures.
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


@dataclass(frozen=True, repr=False)
class Report:
    """Findings, gravest first and otherwise in the order given. `+` joins two reports.

    >>> slow = Report([Finding("slow_stage", "warning", "decoding takes 90% of the time.")], stages={"decode": 0.009})
    >>> both = slow + Report([Finding("empty_file", "error", "1 file is empty.", ["cat/1.jpg"])])
    >>> [finding.kind for finding in both.findings], both.ok
    (['empty_file', 'slow_stage'], False)
    """

    findings: Sequence[Finding] = ()
    #: What was looked at, in a line.
    subject: str = field(default="", kw_only=True)
    #: Lines of Python that define the names which the fixes use.
    setup: Sequence[str] = field(default=(), kw_only=True)
    #: Seconds a sample, by stage, in the order of the pipeline.
    stages: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    #: For each split, the number of samples in each class.
    classes: Mapping[str, Mapping[str, int]] = field(default_factory=dict, kw_only=True)
    #: A small JPEG of some of the findings' files.
    thumbnails: Mapping[str, bytes] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        ranked = sorted(self.findings, key=lambda finding: SEVERITIES.index(finding.severity))
        object.__setattr__(self, "findings", tuple(ranked))
        object.__setattr__(self, "subject", redacted(self.subject))
        for name in ("setup", "stages", "classes", "thumbnails"):
            object.__setattr__(self, name, redacted_within(getattr(self, name)))

    @property
    def ok(self) -> bool:
        """No finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __add__(self, other: "Report") -> "Report":
        if not isinstance(other, Report):
            return NotImplemented
        return Report(
            list(dict.fromkeys([*self.findings, *other.findings])),
            subject=self.subject or other.subject,
            setup=self.setup or other.setup,
            stages={**self.stages, **other.stages},
            classes={**self.classes, **other.classes},
            thumbnails={**self.thumbnails, **other.thumbnails},
        )

    def __repr__(self) -> str:
        from stoker.doctor.report.summary import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        return {
            "findings": [{**asdict(finding), "files": list(finding.files)} for finding in self.findings],
            "setup": list(self.setup),
            "stages": {stage: float(seconds) for stage, seconds in self.stages.items()},
            "classes": {split: dict(counts) for split, counts in self.classes.items()},
        }

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that needs no other file.

        Only you can read it if it has a thumbnail of anything but a local file that anyone may read.
        """
        from stoker.doctor.report.page import write_page

        write_page(self, path)
