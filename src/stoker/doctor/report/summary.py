"""A report as a short text for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from stoker.core.errors import counted, printable
from stoker.doctor.report.finding import SEVERITIES, Finding

#: For each split, the number of samples or objects in each class.
Splits = Mapping[str, Mapping[str, int]]

FILES_SHOWN = 3
_CLASSES_SHOWN = 20
INDENT = " " * 4
_WRAPPER = textwrap.TextWrapper(100, INDENT, INDENT, break_long_words=False, break_on_hyphens=False)


def summary(
    subject: str, findings: Sequence[Finding], setup: Sequence[str], stages: Mapping[str, float], objects: Splits
) -> str:
    heading = "\n".join(filter(None, [subject, tally(findings)]))
    start = "\n".join(["The fixes in Python start from", *(INDENT + line for line in setup)])
    parts = [heading, *map(_entry, findings), _objects(objects), start if setup and findings else "", _stages(stages)]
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


def _objects(splits: Splits) -> str:
    totals = sum(map(Counter, splits.values()), Counter[str]())
    if not totals:
        return ""
    names = [name for name, _ in totals.most_common(_CLASSES_SHOWN)]
    rows = [
        ["", *splits],
        *([" ".join(name.split()), *(f"{own.get(name, 0):,}" for own in splits.values())] for name in names),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([INDENT + name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    more = [f"{INDENT}and {len(totals) - len(names):,} more, which --json lists"] * (len(totals) > len(names))
    return "\n".join(["Objects by class", *lines, *more])


def _stages(stages: Mapping[str, float]) -> str:
    if not stages:
        return ""
    width, total = max(map(len, stages)), sum(stages.values()) or 1
    rows = (
        f"{INDENT}{stage:{width}}  {duration(seconds):>10}  {seconds / total:4.0%}" for stage, seconds in stages.items()
    )
    return "\n".join(["Time a sample", *rows])
