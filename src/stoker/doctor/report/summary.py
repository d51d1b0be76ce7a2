"""A report as a short text for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from stoker.core.errors import printable
from stoker.doctor.report.finding import SEVERITIES, Finding

FILES_SHOWN = 3
WIDTH = 100
INDENT = " " * 4


def summary(subject: str, findings: Sequence[Finding], setup: Sequence[str], stages: Mapping[str, float]) -> str:
    heading = "\n".join(filter(None, [subject, tally(findings)]))
    parts = [heading, *map(_entry, findings), _setup(setup) if setup and findings else "", _stages(stages)]
    return printable("\n\n".join(filter(None, parts)))


def tally(findings: Sequence[Finding]) -> str:
    """Such as "1 error, 2 warnings"."""
    counts = Counter(finding.severity for finding in findings)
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


def _setup(setup: Sequence[str]) -> str:
    return "\n".join(["The fixes in Python start from", *(INDENT + line for line in setup)])


def _stages(stages: Mapping[str, float]) -> str:
    if not stages:
        return ""
    width, total = max(map(len, stages)), sum(stages.values()) or 1
    rows = (
        f"{INDENT}{stage:{width}}  {duration(seconds):>10}  {seconds / total:4.0%}" for stage, seconds in stages.items()
    )
    return "\n".join(["Time a sample", *rows])
