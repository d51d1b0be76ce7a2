"""`stoker demo`: a first run that needs no data and no framework."""

import tempfile
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from stoker import transforms as T
from stoker.cli.copies import files_of
from stoker.cli.opening import ReaderOptions, hinting, one_split, parsed
from stoker.cli.reporting import AsJson, collected_warnings, show
from stoker.cli.shapes import write_shapes
from stoker.cli.timing import samples_per_second, training_recipe
from stoker.core.errors import StokerError
from stoker.loading.loader import Loader
from stoker.orders.by_class import ByClass
from stoker.orders.shuffled import Shuffled
from stoker.previewing.sheet import Tile, draw_sheet
from stoker.readers.detect import format_by_layout
from stoker.readers.images.format import PICTURES
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.permissions import mode_showing

_SIDE = 112


def command(
    path: Annotated[str | None, typer.Argument(help="A folder of pictures. By default, a generated one.")] = None,
    out: Annotated[Path, typer.Option(help="Where to save the picture of some batches.")] = Path("demo.png"),
    seconds: Annotated[float, typer.Option(min=0, help="How long to measure.")] = 2.0,
    option: ReaderOptions = None,
    as_json: AsJson = False,
) -> None:
    """Feed batches from a folder of pictures, print the speed and save a picture of some batches."""
    with tempfile.TemporaryDirectory() as scratch, collected_warnings() as warnings, hinting():
        options = parsed(option)
        layout = format_by_layout(path, options) if path else None
        data = one_split(layout or PICTURES, path or str(write_shapes(Path(scratch))), options)
        data = data.select("image", "path") if layout else data
        classes = data.classes
        order = ByClass() if classes else Shuffled()
        with Loader(training_recipe(data, 224), 64, order=order, fields="image") as loader:
            rate = samples_per_second(loader, seconds, "Feeding")
        small = Loader(data.transform(T.RandomResizedCrop(_SIDE), T.RandomHorizontalFlip()), 8, order=order)
        batches = list(islice(small, 6))
        rows = [
            (f"batch {n}: {classes[batch['label'][0]]}" if classes else f"batch {n}", list(map(Tile, batch["image"])))
            for n, batch in enumerate(batches)
        ]
        sources = files_of(data, (row for batch in batches for row in batch["index"].tolist())) if path else []
    try:
        with atomic_write(out, mode_showing(chain(*sources), out)) as file:
            draw_sheet(rows, _SIDE).save(file, "PNG", compress_level=1)
    except OSError as error:
        raise StokerError(f"cannot write {out}: {error.strerror}.") from error
    lines = [str(data), "", f"{rate:,.0f} samples a second, cropped, flipped and normalised", str(loader.stats)]
    report = {"samples": len(data), "samples_per_second": rate, "picture": str(out), "warnings": warnings}
    show(report, [*lines, "", f"Saved {len(rows)} batches to {out}"], as_json)
