"""Naming why loading is slow. Each cause needs a count, and a share of the time that makes it matter."""

import contextlib
import os
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

from stoker.doctor.report import Finding, Severity
from stoker.doctor.report.summary import duration
from stoker.doctor.speed.evidence import Evidence
from stoker.doctor.speed.tracing import Cost
from stoker.doctor.user_code import Line

REST = "other lines, and the loader itself"
_READ_ONCE = "data = stoker.read(path)  # the file, or the folder of them all; or keep each open once it is used"
_MATTERS = 0.1
_FILES_LISTED = 20
# Decoding is part of any loader's work. It is a fault when it is this slow, or most of what is decoded is thrown away.
_SLOW_DECODING = 0.02
_THROWN_AWAY = 4


class Causes:
    """The findings in one profile. `unseen` is the seconds a sample that were spent outside the traced calls."""

    def __init__(self, evidence: Evidence, unseen: float = 0.0) -> None:
        self._evidence, self._samples = evidence, max(evidence.traced.samples, 1)
        self._costs = evidence.costs()
        self._lines = {line: cost for line, cost in self._costs.items() if line is not None}
        self._total = sum(cost.seconds for cost in self._costs.values()) + unseen * self._samples or 1.0
        self._loops = [(loop, count) for loop, count in zip(evidence.loops, evidence.samples, strict=True) if count]

    def stages(self, most: int = 8) -> dict[str, float]:
        """Seconds a sample of the user's slowest lines."""
        lines = sorted(self._lines.items(), key=lambda item: -item[1].seconds)[:most]
        stages = {f"{line.place}: {line.text[:48]}".rstrip(": "): cost.seconds for line, cost in lines}
        stages = {name: seconds for name, seconds in stages.items() if seconds >= 0.01 * self._total}
        stages[REST] = max(0.0, sum(cost.seconds for cost in self._costs.values()) - sum(stages.values()))
        return {name: seconds / self._samples for name, seconds in stages.items() if seconds}

    def slow_storage(self, fix: str, files: Iterable[str] = ()) -> Iterator[Finding]:
        # A second read may come from a cache that the whole dataset would not fit.
        for loop, samples in self._loops[:1]:
            stalled, stalls = sum(cost.stalled for cost in loop.values()), sum(cost.stalls for cost in loop.values())
            working = (self._total - sum(cost.stalled for cost in self._costs.values())) * samples / self._samples
            # One stall may be chance. A batch may be read in one call, so those that were not traced count too.
            alike = sum(slept >= stalled / samples / 2 for slept in self._evidence.sleeps)
            if stalls and stalls + alike >= 3:
                where = _at(max(loop, key=lambda line: loop[line].stalled))
                yield from slow_storage(stalled / samples, working / samples, fix, list(files) or _opened(loop), where)

    def repeated_access(self) -> list[Finding]:
        """What is done for each sample that could be done once."""
        return [*self._listing(), *self._reopening(), *self._row_access()]

    def _listing(self) -> Iterator[Finding]:
        for line, cost in self._lines.items():
            count = cost.listed.total()
            again = any(max(loop[line].listed.values(), default=0) > 1 for loop, _ in self._loops if line in loop)
            if count >= max(4, self._samples / 2):
                message = f"a folder is listed for each sample: {self._often(count, cost.seconds)}{_at(line)}."
                fix = "self.paths = sorted(pathlib.Path(folder).rglob('*.*'))  # once, in __init__"
                # A sample may be a folder of its own, such as a clip's frames.
                severity: Severity = "warning" if again or self._share(cost.seconds) >= 3 * _MATTERS else "note"
                folders = list(filter(None, cost.listed))[:_FILES_LISTED]
                yield Finding("listing_per_sample", severity, message, folders, fix)

    def _reopening(self) -> Iterator[Finding]:
        for line, cost in self._lines.items():
            opens = max((loop[line].opened for loop, _ in self._loops if line in loop), key=Counter.total)
            if opens.total() >= max(8, 3 * len(opens)) and cost.opened.total() >= self._samples / 2:
                often = self._often(cost.opened.total(), cost.seconds)
                message = f"a file is reopened for each sample: {often}{_at(line)}."
                # The samples that were profiled may come from only some of the files.
                files = [name for name, _ in opens.most_common(_FILES_LISTED)]
                severity: Severity = "warning" if self._share(cost.seconds) >= _MATTERS else "note"
                yield Finding("reopened_file", severity, message, files, _READ_ONCE)

    def _row_access(self) -> Iterator[Finding]:
        lines = [(line, cost) for line, cost in self._lines.items() if cost.rows]
        rows, seconds = sum(cost.rows for _, cost in lines), sum(cost.on("table") for cost in self._costs.values())
        if rows >= max(4, 0.9 * self._samples) and self._share(seconds) >= 2 * _MATTERS:
            line = max(lines, key=lambda item: item[1].on("table"))[0]
            message = f"a DataFrame is read a row at a time: {self._often(rows, seconds)}{_at(line)}."
            fix = "data = stoker.read_table(frame)  # or frame.to_numpy(), once, in __init__"
            yield Finding("row_by_row", "warning", message, fix=fix)

    def decoding(self, fix: str) -> Iterator[Finding]:
        # A pipeline that keeps what it has decoded does none when it is given the same samples again.
        for loop, samples in self._loops[-1:]:
            if sum(cost.decodes for cost in loop.values()) >= samples / 2:
                line = max(self._costs, key=lambda line: self._costs[line].on("decode"))
                seconds = sum(cost.on("decode") for cost in self._costs.values())
                files = _opened(loop, most=samples)
                made = self._evidence.traced.nbytes / self._samples
                files = files if len(files) >= samples / 2 else []
                yield from repeated_decoding(seconds / self._samples, self._share(seconds), files, made, fix, _at(line))

    def python(self, threads: bool, fix: str) -> Iterator[Finding]:
        """`threads` says whether this code shares the interpreter with the training loop or with other workers."""
        in_python = {line: cost.python.get("", 0.0) for line, cost in self._lines.items()}
        seconds, runs = sum(in_python.values()), sum(cost.runs for cost in self._lines.values())
        if runs >= 1000 * self._samples and self._share(seconds) >= 0.5:
            line = max(in_python, key=in_python.__getitem__)
            message = (
                f"Python code holds the GIL for {self._share(seconds):.0%} of the loading time, running "
                f"{runs // self._samples:,} lines a sample, most of it{_at(line)}. "
                + ("Threads cannot run it side by side." if threads else "Whole-array operations would be quicker.")
            )
            yield Finding("gil_bound", "warning" if threads else "note", message, fix=fix if threads else "")

    def _share(self, seconds: float) -> float:
        return seconds / self._total

    def _often(self, count: int, seconds: float) -> str:
        return f"{count:,} times for {self._samples:,} samples, taking {self._share(seconds):.0%} of the loading time"


def slow_storage(stalled: float, working: float, fix: str, files: list[str], where: str = "") -> Iterator[Finding]:
    """Each sample is `stalled` seconds asleep on storage, and `working` seconds at anything else."""
    if stalled >= 1e-3 and (share := stalled / (stalled + working)) >= 0.4:
        message = (
            f"storage is slow: {share:.0%} of the loading time, {duration(stalled)} a sample, is spent asleep "
            f"waiting for it{where}. Mounted drives and network folders do this."
        )
        yield Finding("slow_storage", "warning", message, files, fix)


def repeated_decoding(
    seconds: float, share: float, files: list[str], made: float, fix: str, where: str = ""
) -> Iterator[Finding]:
    """`seconds` of decoding, and `made` bytes delivered, for each sample. Each of the `files` holds one sample."""
    stored = 0.0
    with contextlib.suppress(OSError, statistics.StatisticsError):
        stored = statistics.median(os.path.getsize(file) for file in files[:_FILES_LISTED])
    shrunk = made > 0 and stored >= max(_THROWN_AWAY * made, 200_000)
    if shrunk or share >= 0.4:
        message = f"the same samples are decoded again in every epoch{where}: "
        message += f"{duration(seconds)} each, {share:.0%} of the loading time."
        if shrunk:
            message += f" A file of {stored / 1000:,.0f} kB gives a sample of only {made / 1000:,.0f} kB."
        severity: Severity = "warning" if shrunk or seconds >= _SLOW_DECODING else "note"
        yield Finding("repeated_decoding", severity, message, files[:_FILES_LISTED], fix)


def _opened(loop: dict[Line | None, Cost], most: int = _FILES_LISTED) -> list[str]:
    return list(dict.fromkeys(name for cost in loop.values() for name in cost.opened))[:most]


def _at(line: Line | None) -> str:
    return "" if line is None else f" in {line}"
