"""A report as a short text for the terminal."""

import textwrap
from collections import Counter

from stoker.core.errors import printable
from stoker.doctor.report.findings import SEVERITIES, Finding, Report

FILES_SHOWN = 3
WIDTH = 100
INDENT = " " * 4


def summary(report: Report) -> str:
    heading = "\n".join(filter(None, [report.subject, tally(report)]))
    return printable(
        "\n\n".join(filter(None, [heading, *map(_entry, report.findings), _setup(report), _stages(report)]))
    )


def tally(report: Report) -> str:
    """Such as "1 error, 2 warnings"."""
    counts = Counter(finding.severity for finding in report.findings)
    parts = [f"{counts[name]} {name}{'s' * (counts[name] > 1)}" for name in SEVERITIES if counts[name]]
    return ", ".join(parts) or "Nothing wrong was found."


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _entry(finding: Finding) -> str:
    lines = [f"{finding.severity.upper()} {finding.kind}"]
    for line in finding.message.splitlines():
        indents = {"initial_indent": INDENT, "subsequent_indent": INDENT}
        lines.append(textwrap.fill(line, WIDTH, break_long_words=False, break_on_hyphens=False, **indents))  # type: ignore[arg-type]
    lines += [f"{INDENT}- " + name.replace("\n", "\\n") for name in finding.files[:FILES_SHOWN]]
    if len(finding.files) > FILES_SHOWN:
        lines.append(f"{INDENT}- and {len(finding.files) - FILES_SHOWN:,} more")
    if finding.fix:
        lines.append(f"{INDENT}fix: {finding.fix}")
    return "\n".join(lines)


def _setup(report: Report) -> str:
    if not report.setup or not report.findings:
        return ""
    return "\n".join(["The fixes in Python start from", *(INDENT + line for line in report.setup)])


def _stages(report: Report) -> str:
    if not report.stages:
        return ""
    width, total = max(map(len, report.stages)), sum(report.stages.values()) or 1
    rows = (
        f"{INDENT}{stage:{width}}  {duration(seconds):>10}  {seconds / total:4.0%}"
        for stage, seconds in report.stages.items()
    )
    return "\n".join(["Time a sample", *rows])
