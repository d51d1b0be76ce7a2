"""Running a dataset's steps on every row: which rows they fail on, and what they leave in the columns."""

from collections.abc import Iterator

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.pending import Pending
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.sources.tabular import Stray
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.reading import visit
from stoker.doctor.data.scanning.scan import Scan, flags_of, size_of
from stoker.doctor.report import Finding


def run_steps(scan: Scan, refused: set[int]) -> tuple[dict[str, Array], list[Finding]]:
    """Each column's flags after the steps. The `refused` rows have their own findings."""
    part, flags = scan.part, dict[str, Array]()

    def task(rows: Indices, batch: Batch) -> int:
        for name, values in batch.items():
            had_gaps = name in scan.columns and scan.columns[name].flags[rows].any()
            if isinstance(values, Pending) and values.axes == 2 and not had_gaps:
                # Drawing the geometry shows whether it fits, and no image is decoded again.
                values.sizes()
                continue
            batch[name] = realized(values)
            if name not in flags:
                flags.setdefault(name, np.zeros(part.length, np.uint8))
            flags[name][rows] = flags_of(batch[name])
        return sum(map(size_of, batch.values()))

    rows = np.setdiff1d(scan.rows, [*refused, *_stray_rows(part)])
    failures = visit(part.data, (), rows, task, f"Running the steps{part.where}")
    flags = {name: seen.flags for name, seen in scan.columns.items() if name in part.pictures} | flags
    if not failures:
        return flags, []
    failed = np.array(sorted(failures))
    message = f"The steps fail on {part.count(failed)}. {part.place(int(failed[0]))}: {failures[failed[0]]}"
    return flags, [Finding("step_fails", "error", message, part.places(failed), part.leaving_out("step_fails", failed))]


def _stray_rows(part: Part) -> Iterator[int]:
    """Rows with a word among numbers, which have their own finding."""
    for values in part.cheap.values():
        if values.dtype == object:
            yield from (row for row, value in enumerate(values) if isinstance(value, Stray))
