"""The report, which ranks findings and gives them as text, JSON and HTML."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from stoker.core.arguments import settle
from stoker.core.redaction import redacted, redacted_within
from stoker.doctor.report.finding import SEVERITIES, Finding, Severity
from stoker.doctor.report.summary import summary

__all__ = ["Finding", "Report", "Severity"]


@dataclass(frozen=True, repr=False)
class Report:
    """What the doctor found. Printing it gives a summary, and `+` joins two reports.

    Args:
        findings: The findings. They are kept errors first, then warnings, then notes, and otherwise as given.
        subject: What was checked, in one line.
        setup: Lines of Python that define the names which the fixes use.
        stages: The seconds that a sample spends in each stage, in the order of the pipeline.
        classes: For each split, the number of samples in each class.
        unit: What `classes` counts: "sample", or "object" where pictures have several.
        thumbnails: A small JPEG for some of the findings' files, by the file's name.

    >>> slow = Report([Finding("slow_stage", "warning", "decoding takes 90% of the time.")], stages={"decode": 0.009})
    >>> both = slow + Report([Finding("empty_file", "error", "1 file is empty.", ["cat/1.jpg"])])
    >>> [finding.kind for finding in both.findings], both.ok
    (['empty_file', 'slow_stage'], False)
    """

    findings: Sequence[Finding] = ()
    subject: str = field(default="", kw_only=True)
    setup: Sequence[str] = field(default=(), kw_only=True)
    stages: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    classes: Mapping[str, Mapping[str, int]] = field(default_factory=dict, kw_only=True)
    unit: str = field(default="sample", kw_only=True)
    thumbnails: Mapping[str, bytes] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        ranked = sorted(self.findings, key=lambda finding: SEVERITIES.index(finding.severity))
        settle(self, findings=tuple(ranked), subject=redacted(self.subject))
        for name in ("setup", "stages", "classes", "thumbnails"):
            object.__setattr__(self, name, redacted_within(getattr(self, name)))

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __add__(self, other: "Report") -> "Report":
        """Both reports in one.

        Args:
            other: The report whose findings follow this one's, within each severity.
        """
        if not isinstance(other, Report):
            return NotImplemented
        return Report(
            list(dict.fromkeys([*self.findings, *other.findings])),
            subject=self.subject or other.subject,
            setup=self.setup or other.setup,
            stages={**self.stages, **other.stages},
            classes={**self.classes, **other.classes},
            unit=self.unit if self.classes else other.unit,
            thumbnails={**self.thumbnails, **other.thumbnails},
        )

    def __repr__(self) -> str:
        return summary(
            self.subject, self.findings, self.setup, self.stages, self.classes if self.unit == "object" else {}
        )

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

        Args:
            path: The file to write. One that exists is replaced.
        """
        from stoker.doctor.report.page import write_page

        write_page(path, **vars(self))
