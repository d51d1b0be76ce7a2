"""`stoker predict`: an exported model's predictions for files or a table."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from stoker.cli.reporting import AsJson, collected_warnings
from stoker.core.errors import StokerError
from stoker.core.redaction import redacted
from stoker.storage.atomic import atomic_write
from stoker.tables.spreadsheets import as_cell

# A spreadsheet has 16,384 columns.
_MOST_COLUMNS = 16_000


def command(
    bundle: Annotated[str, typer.Argument(metavar="BUNDLE", help="What export wrote, or its folder.")],
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, a folder, a glob or a table.")],
    output: Annotated[Path | None, typer.Option("--out", help="Write to this file.")] = None,
    root: Annotated[str | None, typer.Option(help="The folder of the files that a table names.")] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Samples a batch.")] = 32,
    as_json: AsJson = False,
) -> None:
    """Print the predictions of BUNDLE for INPUT as CSV, a row a sample."""
    from stoker.train.serving.bundle import load, predictions

    with collected_warnings() as warnings:
        loaded = load(bundle)
        if output is not None and output.resolve() in {Path(path).resolve() for path in (str(loaded.path), *inputs)}:
            raise StokerError(f"--out would replace {output}, which is an input. Choose another file.")
        data = loaded.read(inputs[0] if len(inputs) == 1 else list(map(Path, inputs)), root=root)
        outputs = dict(_named(predictions(loaded, data, batch_size), loaded.target or "output"))
    sources = [redacted(data.tree.locate(row) or f"row {row}") for row in range(len(data))]
    scores, classes = next(iter(outputs.values())), [] if loaded.target else loaded.classes or []
    classifies = len(outputs) == 1 and len(classes) > 1 and getattr(scores, "shape", ())[1:] == (len(classes),)
    columns: dict[str, list[Any]] = {"source" if loaded.target == "input" else "input": sources}
    if classifies:
        columns["class"] = [None if np.isnan(row).any() else classes[row.argmax()] for row in scores]
    if as_json:
        columns |= {name: [_plain(row) for row in rows] for name, rows in outputs.items()}
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        text = json.dumps({"classes": loaded.classes, "predictions": records, "warnings": warnings}) + "\n"
    else:
        text = _as_csv(columns | _cells(outputs, classes if classifies else None))
        for message in warnings:
            typer.echo(f"warning: {message}", err=True)
    content = text.encode(errors="backslashreplace")
    if output is None:
        typer.echo(content, nl=False)
        return
    try:
        with atomic_write(output) as file:
            file.write(content)
    except OSError as error:
        raise StokerError(f"cannot write {output}: {error.strerror}.") from None


def _named(outputs: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(outputs, dict | tuple):
        yield name, outputs
        return
    for key, part in outputs.items() if isinstance(outputs, dict) else enumerate(outputs):
        yield from _named(part, f"{name}.{key}")


def _plain(values: Any) -> Any:
    """JSON has no NaN or infinity."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        # A float32 is written as it prints, and not with the digits of its float64.
        return np.ma.masked_invalid(array.astype(str).astype(np.float64)).tolist()
    return np.vectorize(_text, [object])(array).tolist() if array.dtype == object else array.tolist()


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _cells(outputs: dict[str, Any], classes: list[str] | None) -> dict[str, list[Any]]:
    if any(isinstance(rows, list) for rows in outputs.values()):
        raise StokerError("the predictions differ in shape, so they do not fit a table. Use --json.")
    if sum(rows[:1].size for rows in outputs.values()) > _MOST_COLUMNS:
        raise StokerError(f"a prediction has over {_MOST_COLUMNS:,} values, too many for a table. Use --json.")
    cells = {}
    for name, rows in outputs.items():
        flat = rows.reshape(len(rows), -1).T
        for label, values in zip(classes or range(len(flat)), flat, strict=True):
            cells[name if len(flat) == 1 else f"{name}[{label}]"] = _plain(values)
    return cells


def _as_csv(columns: dict[str, list[Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (columns, *zip(*columns.values(), strict=True)):
        writer.writerow(map(as_cell, row))
    return text.getvalue()
