"""`stoker predict`: an exported model's predictions for files or a table."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from stoker.cli.reporting import AsJson, collected_warnings
from stoker.core.errors import StokerError
from stoker.core.values import Array
from stoker.storage.atomic import atomic_write
from stoker.tables.spreadsheets import as_cell
from stoker.transforms.tabular.decoding import highest

# A spreadsheet has 16,384 columns.
_MOST_COLUMNS = 16_000


def command(
    context: typer.Context,
    bundle: Annotated[str, typer.Argument(metavar="BUNDLE", help="What export wrote, or its folder.")],
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, a folder, a glob or a table.")],
    output: Annotated[Path | None, typer.Option("--out", help="Write to this file.")] = None,
    root: Annotated[str | None, typer.Option(help="The folder of the files that a table names.")] = None,
    batch_size: Annotated[
        int, typer.Option(min=1, help="Samples a batch. Unless it is given, rows of a few numbers get larger batches.")
    ] = 32,
    as_json: AsJson = False,
) -> None:
    """Print the predictions of BUNDLE for INPUT as CSV, a row a sample."""
    from stoker.train.serving.bundle import load, predictions, window_names
    from stoker.train.serving.row_names import sources_of

    with collected_warnings() as warnings:
        loaded = load(bundle)
        if output is not None and output.resolve() in {Path(path).resolve() for path in (str(loaded.path), *inputs)}:
            raise StokerError(f"--out would replace {output}, which is an input. Choose another file.")
        data = loaded.read(inputs[0] if len(inputs) == 1 else list(map(Path, inputs)), root=root)
        is_given = getattr(context.get_parameter_source("batch_size"), "name", None) != "DEFAULT"
        outputs = dict(_named(predictions(loaded, data, batch_size if is_given else None), loaded.target or "output"))
    scores, classes = next(iter(outputs.values())), [] if loaded.target else loaded.classes or []
    classifies = len(outputs) == 1 and len(classes) > 1 and getattr(scores, "shape", ())[1:] == (len(classes),)
    columns: dict[str, Any] = {"source" if loaded.target == "input" else "input": sources_of(data)}
    for name, values in window_names(loaded, data).items():
        columns[f"input.{name}" if name in columns or name in outputs else name] = values
    if classifies:
        columns["class"] = highest(scores, classes)
    if as_json:
        columns = {name: _plain(rows) for name, rows in (columns | outputs).items()}
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        content = f"{json.dumps({'classes': loaded.classes, 'predictions': records, 'warnings': warnings})}\n".encode()
    else:
        content = _as_csv(columns | _cells(outputs, classes if classifies else None))
        for message in warnings:
            typer.echo(f"warning: {message}", err=True)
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
    if isinstance(values, list):
        return list(map(_plain, values))
    array = np.asarray(values)
    if array.dtype.kind == "M":
        days = array.astype("datetime64[D]")
        return (days if (days == array).all() else array).astype(str).tolist()
    if array.dtype.kind == "f":
        # A float32 is written as it prints, and not with the digits of its float64.
        return np.ma.masked_invalid(array.astype(str).astype(np.float64)).tolist()
    return (np.frompyfunc(_text, 1, 1)(array) if array.dtype == object and array.ndim else array).tolist()


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _cells(outputs: dict[str, Any], classes: list[str] | None) -> dict[str, Array]:
    if any(isinstance(rows, list) for rows in outputs.values()):
        raise StokerError("the predictions differ in shape, so they do not fit a table. Use --json.")
    if sum(rows[:1].size for rows in outputs.values()) > _MOST_COLUMNS:
        raise StokerError(f"a prediction has over {_MOST_COLUMNS:,} values, too many for a table. Use --json.")
    cells = {}
    for name, rows in outputs.items():
        flat = rows.reshape(len(rows), -1).T
        for label, values in zip(classes or range(len(flat)), flat, strict=True):
            cells[name if len(flat) == 1 else f"{name}[{label}]"] = values
    return cells


def _as_csv(columns: dict[str, Array]) -> bytes:
    lines = [",".join(map(_spelt, columns)), *map(",".join, zip(*map(_all_spelt, columns.values()), strict=True)), ""]
    return "\n".join(lines).encode(errors="backslashreplace")


def _all_spelt(values: Array) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(_spelt, _plain(values)))
    import pyarrow as pa

    # Arrow finds the shortest digits many times as quickly as NumPy. It leaves out the point of a whole number.
    digits = pa.array(values.astype(np.promote_types(values.dtype, np.float32))).cast(pa.string())
    cells: list[str] = digits.to_pylist()
    for row in np.flatnonzero(~np.isfinite(values) | (values == np.trunc(values))).tolist():
        cells[row] = _spelt(float(cells[row]) if np.isfinite(values[row]) else None)
    return cells


def _spelt(value: Any) -> str:
    """Whatever is no number is quoted."""
    if isinstance(value, int | float):
        return str(value)
    return '"' + ("" if value is None else str(as_cell(value))).replace('"', '""') + '"'
