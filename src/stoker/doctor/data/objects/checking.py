"""Running the checks of objects on one split."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from stoker.columns.objects.groups import Group
from stoker.columns.objects.labels import label_column
from stoker.core.errors import counted
from stoker.core.values import Batch, Indices
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.objects.boxes import check_boxes
from stoker.doctor.data.objects.classes import Classes
from stoker.doctor.data.objects.written import Written, written_objects
from stoker.doctor.data.opening.advice import advised_options
from stoker.doctor.data.part import MOST_LISTED, object_groups
from stoker.doctor.data.scanning.reading import visit
from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.wording import shell_path, short, verb, without_cwd
from stoker.doctor.report import Finding, Severity
from stoker.doctor.report.finding import file_at
from stoker.readers.annotated.annotations import Flaw

_SORTS_QUOTED = 20
#: What differs between messages about one sort of flaw.
_PARTICULARS = re.compile(r"'[^']*'|\S*[\d/]\S*|\S+\.\w\S*")
_ID = re.compile(r" \(id .*\)$")


class ObjectChecks:
    """The `findings` about a part's objects, their `classes` if they have labels, and the rows that are `refused`."""

    def __init__(self, scan: Scan) -> None:
        part = self._part = scan.part
        self.findings, self.refused = list[Finding](), set[int]()
        self.classes: Classes | None = None
        #: The stems of the files whose objects could not all be read.
        self._flawed = set[str]()
        # Objects that the user's code makes are there only after it.
        data = part.raw if part.groups else part.data
        for group in object_groups(data.schema):
            written = list(written_objects(scan, data, group))
            found = [finding for each in written for finding in check_boxes(part, group, each)]
            self.findings += self._with_flaws(found, written)
            self.findings += self._unread(scan, data, group, found) if part.groups else ()
            self.findings += self._bare(scan, written)
            if label := label_column(group):
                classes = Classes(part, label, group.kinds[label].classes or (), written)
                self.classes = self.classes or classes

    def _with_flaws(self, found: list[Finding], written: list[Written]) -> Iterator[Finding]:
        """The findings about boxes, as errors if the reader refuses those boxes, and the reader's other flaws."""
        sources = {id(each.source): each.source for each in written if each.source}
        flaws = [flaw._replace(place=short(flaw.place)) for source in sources.values() for flaw in source.flaws]
        self._flawed = {Path(file_at(flaw.place)).stem for flaw in flaws if flaw.kind in ("class", "other")}
        of_boxes = {_ID.sub("", flaw.place): flaw for flaw in flaws if flaw.kind == "box"}
        for finding in found:
            own = [of_boxes.pop(place) for place in (_ID.sub("", file) for file in finding.files) if place in of_boxes]
            message = f"{finding.message} The reader refuses the dataset for them."
            yield replace(finding, severity="error", message=message) if any(f.is_refused for f in own) else finding
        # A list that was cut short accounts for the rest.
        is_cut = any(len(finding.files) == MOST_LISTED and finding.severity == "error" for finding in found)
        others = [*(flaw for flaw in flaws if flaw.kind != "box"), *(() if is_cut else of_boxes.values())]
        if own := [flaw for flaw in others if flaw.kind == "picture"]:
            says = (
                f"{verb(len(own), 'has')} no picture. Add the pictures, correct their names, or delete the annotations."
            )
            yield self._of_flaws("annotations_without_pictures", own, says)
        if own := [flaw for flaw in others if flaw.kind != "picture"]:
            yield self._of_flaws("bad_annotations", own, f"{verb(len(own), 'is')} faulty. Correct or delete them.")

    def _of_flaws(self, kind: str, flaws: list[Flaw], says: str) -> Finding:
        part, flaws = self._part, sorted(flaws, key=lambda flaw: not flaw.is_refused)
        severity: Severity = "error" if flaws[0].is_refused else "warning"
        lines = [f"{counted(len(flaws), 'annotation')}{part.where} {says}"]
        lines[0] += " The reader refuses them, and read_anyway is not for training." * flaws[0].is_refused
        sorts = defaultdict(list)
        for flaw in flaws:
            sorts[_PARTICULARS.sub("", flaw.message)].append(flaw)
        for first, *alike in list(sorts.values())[:_SORTS_QUOTED]:
            lines.append(
                without_cwd(f"{first.place}: {first.message}") + f" And {len(alike):,} more like it." * bool(alike)
            )
        files = [flaw.place for flaw in flaws[:MOST_LISTED]]
        fix = f"stoker doctor {shell_path(part.path)}" if part.path else f"print({part.variable})"
        return Finding(kind, severity, "\n".join(lines), files, fix)

    def _unread(self, scan: Scan, data: Dataset, group: Group, found: list[Finding]) -> Iterator[Finding]:
        """The samples whose objects no loader would get, unless their boxes have been reported."""
        part = self._part

        def task(rows: Indices, batch: Batch) -> int:
            group.checked(batch)
            return 0

        failures = visit(data, list(group.kinds), scan.rows, task, f"Checking objects{part.where}")
        self.refused |= failures.keys()
        errors = (part.faulty[finding.kind].tolist() for finding in found if finding.severity == "error")
        by_cause = defaultdict(list)
        for row in sorted(failures.keys() - {row for rows in errors for row in rows}):
            by_cause["resized=" in failures[row], "exif=" in failures[row]].append(row)
        for (is_resized, _), own in by_cause.items():
            rows, why = np.array(own), without_cwd(failures[own[0]])
            kind = "stated_size" if is_resized else "bad_annotations"
            says = "another size than the annotations state" if is_resized else "objects that cannot be read"
            fix = part.leaving_out(kind, rows, sure=not is_resized)
            if part.call and (advised := advised_options(part.call, why)):
                fix = f"{part.variable} = {replace(part.call, options=part.call.options | advised[0]).code()}"
                fix += "  # or the other value, as the message says"
            message = f"{part.saying(rows, 'has', 'picture')} {says}. {part.place(own[0])}: {why}"
            yield Finding(kind, "error", message, part.places(rows), fix)

    def _bare(self, scan: Scan, written: list[Written]) -> Iterator[Finding]:
        part = self._part
        rows = np.setdiff1d(scan.rows, np.concatenate([list(self.refused), *(each.rows for each in written)]))
        if self._flawed:
            rows = rows[[Path(part.file(row) or "").stem not in self._flawed for row in rows.tolist()]]
        if len(rows):
            # Test pictures are often handed out without labels.
            are_all = len(rows) == len(scan.rows) and part.role != "held out"
            message = f"{part.saying(rows, 'has', 'picture')} no objects. That is right for pictures of background."
            fix = part.leaving_out("pictures_without_objects", rows, sure=False)
            yield Finding("pictures_without_objects", "warning" if are_all else "note", message, part.places(rows), fix)
