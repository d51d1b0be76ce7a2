"""`stoker doctor`: what is wrong with the data, and where the time to load it goes."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoker.cli.opening import ReaderOptions, hint_for, parsed
from stoker.cli.reporting import AsJson, DataPath
from stoker.core.errors import StokerError, printable
from stoker.core.redaction import redacted
from stoker.readers.caught_warnings import caught_warnings

if TYPE_CHECKING:
    from stoker.dataset.dataset import Dataset
    from stoker.doctor import Report

_WRONG_CALL = 2
_PROFILED_SECONDS = 0.5
_PROFILED_BATCHES = 4


def command(
    path: DataPath,
    table: Annotated[str | None, typer.Option(metavar="TABLE", help="A label table, with a row for each file.")] = None,
    on: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Its column, or pattern, that names the files.")
    ] = None,
    label_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of classes.")] = None,
    masks: Annotated[str | None, typer.Option(metavar="PATH", help="Where the masks lie.")] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="PATH", help="The validation set, if PATH does not hold it.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column whose values no splits may share.")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", min=1, help="Read only N samples of each split.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the report as a page.")
    ] = None,
    option: ReaderOptions = None,
    as_json: AsJson = False,
) -> None:
    """Check the data at PATH. The exit status is 1 if there are errors, and 0 with only warnings."""
    from stoker.doctor import Report
    from stoker.doctor.data.examination import Examination

    if html is not None and html.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("the name must end in .html, so that no data is written over.", param_hint="--html")
    options = parsed(option)
    labels: dict[str, Any] = {"table": table, "on": on, "label_column": label_column, "group": group}
    # For a reader of annotations it is a flag, and no path.
    masks = masks if isinstance(options.get("masks"), bool) else options.pop("masks", masks)
    try:
        examination = Examination(path, validation=validation, masks=masks, options=options, **labels)
        # Once the scan has read the files they are in memory, and slow storage would not show.
        timing = _timed(examination.parts[0].data) if examination.parts else Report()
        report = examination.report(sample, draw=html is not None)
        report += _of_storage(timing, report)
    except (StokerError, ValueError, TypeError, ModuleNotFoundError) as error:
        if isinstance(error, TypeError) and not options:
            raise
        typer.echo(printable(redacted(f"error: {error}")), err=True)
        raise typer.Exit(_WRONG_CALL) from None
    refusals = (each.message for each in report.findings if each.fix.startswith(("readable ", "stoker doctor")))
    typer.echo(json.dumps(report.to_dict(), indent=2) if as_json else f"{report}{hint_for(' '.join(refusals))}")
    try:
        if html is not None:
            report.write_html(html)
    except OSError as error:
        typer.echo(printable(f"error: cannot write {html}: {error.strerror}."), err=True)
        raise typer.Exit(_WRONG_CALL) from None
    raise typer.Exit(0 if report.ok else 1)


def _timed(data: "Dataset") -> "Report":
    from stoker.doctor import Report, profile

    try:
        with caught_warnings([]):
            return profile(data, seconds=_PROFILED_SECONDS, batches=_PROFILED_BATCHES)
    except StokerError:
        # The scan says why no sample can be read.
        return Report()


def _of_storage(timing: "Report", report: "Report") -> "Report":
    """The stages, and slow storage with a fix for this path. Other causes lie in steps, and here there are none."""
    reads = (line for line in report.setup if "stoker.read_" in line and not line.startswith("table"))
    fix = "; ".join(f"{line.removesuffix(')')}, local_copy=True)" for line in reads)
    slow = [replace(finding, fix=fix) for finding in timing.findings if finding.kind == "slow_storage" and fix]
    return replace(timing, findings=slow, subject="")
