"""A report as a short text for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from stoker.core.errors import counted, printable
from stoker.doctor.report.finding import SEVERITIES, Finding

FILES_SHOWN = 3
INDENT = " " * 4
_WRAPPER = textwrap.TextWrapper(100, INDENT, INDENT, break_long_words=False, break_on_hyphens=False)


def summary(subject: str, findings: Sequence[Finding], setup: Sequence[str], stages: Mapping[str, float]) -> str:
    heading = "\n".join(filter(None, [subject, tally(findings)]))
    start = "\n".join(["The fixes in Python start from", *(INDENT + line for line in setup)])
    parts = [heading, *map(_entry, findings), start if setup and findings else "", _stages(stages)]
    return printable("\n\n".join(filter(None, parts)))


def tally(findings: Sequence[Finding]) -> str:
    """Such as "1 error, 2 warnings"."""
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(counted(counts[name], name) for name in SEVERITIES if counts[name]) or "Nothing wrong was found."


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _entry(finding: Finding) -> str:
    lines = [f"{finding.severity.upper()} {finding.kind}"]
    lines += map(_WRAPPER.fill, finding.message.splitlines())
    lines += [f"{INDENT}- " + name.replace("\n", "\\n") for name in finding.files[:FILES_SHOWN]]
    if len(finding.files) > FILES_SHOWN:
        lines.append(f"{INDENT}- and {len(finding.files) - FILES_SHOWN:,} more")
    if finding.fix:
        lines.append(f"{INDENT}fix: {finding.fix}")
    return "\n".join(lines)


def _stages(stages: Mapping[str, float]) -> str:
    if not stages:
        return ""
    width, total = max(map(len, stages)), sum(stages.values()) or 1
    rows = (
        f"{INDENT}{stage:{width}}  {duration(seconds):>10}  {seconds / total:4.0%}" for stage, seconds in stages.items()
    )
    return "\n".join(["Time a sample", *rows])
