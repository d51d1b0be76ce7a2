"""What the commands share: their options, and printing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from stoker.core.errors import StokerError, printable
from stoker.core.redaction import redacted_within
from stoker.readers.caught_warnings import caught_warnings

DataPath = Annotated[str, typer.Argument(metavar="PATH", help="A folder, file, glob or URL.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """stoker's warnings from the block, for the report. The list is filled when the block ends."""
    messages: list[str] = []
    try:
        with caught_warnings(messages):
            yield messages
    except ModuleNotFoundError as error:
        # It names the extra to install, and needs no traceback.
        raise StokerError(str(error)) from error
    except StokerError:
        # There will be no report, and a warning often holds the cause.
        for message in dict.fromkeys(messages):
            typer.echo(printable(f"warning: {message}"), err=True)
        raise
    messages[:] = dict.fromkeys(messages)


def show(report: dict[str, Any], lines: list[str], as_json: bool) -> None:
    """Print a report as JSON, or as its lines and warnings. URLs lose their secrets."""
    if as_json:
        typer.echo(json.dumps(redacted_within(report), indent=2))
        return
    for line in [*lines, *(f"warning: {message}" for message in report.get("warnings", ()))]:
        typer.echo(printable(redacted_within(line)))
