"""`stoker bench`: how fast data loads, and where the time goes."""

from typing import Annotated, Any

import typer

from stoker.cli.opening import ReaderOptions, format_for, hinting, one_split, parsed
from stoker.cli.reporting import AsJson, DataPath, collected_warnings, show
from stoker.cli.timing import samples_per_second, torch_loader, training_recipe, usual_work
from stoker.core.errors import DataError, counted, reason
from stoker.devices.cpus import cpu_share
from stoker.kernels import native
from stoker.loading.loader import Loader
from stoker.readers.images.format import PICTURES
from stoker.storage.urls import is_url

_MOST_COMPARED = 100_000


def command(
    path: DataPath,
    batch_size: Annotated[int, typer.Option(min=1, help="Samples a batch.")] = 64,
    size: Annotated[int, typer.Option(min=1, help="The side of the random crops.")] = 224,
    workers: Annotated[int | None, typer.Option(min=0, help="By default, one a core.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long each loader runs.")] = 5.0,
    fast_decode: Annotated[bool, typer.Option("--fast-decode", help="Decode large JPEGs at reduced size.")] = False,
    local_copy: Annotated[bool, typer.Option("--local-copy", help="Copy each file when it is first read.")] = False,
    compare: Annotated[
        bool, typer.Option(help="Run torch's DataLoader too, on local pictures, if torchvision is installed.")
    ] = True,
    option: ReaderOptions = None,
    as_json: AsJson = False,
) -> None:
    """Time shuffled batches from PATH. Images get the usual recipe: random resized crop, flip and normalise."""
    arguments = parsed(option)
    workers = cpu_share() if workers is None else workers
    with collected_warnings() as warnings, hinting():
        format = format_for(path, arguments)
        pictures = format is PICTURES
        if fast_decode and not pictures:
            raise DataError(f"--fast-decode is for picture files, and {path} is read with {format.reader_name}.")
        flags = {"local_copy": local_copy, "fast_decode": fast_decode}
        data = one_split(format, path, {name: True for name in flags if flags[name]} | arguments)
        # The usual recipe is for three channels of 8 bits.
        pictures = pictures and "image" in data.schema and data.schema["image"].shape == (None, None, 3)
        if not len(data):
            raise DataError(f"there are no samples in {path}.")
        recipe, collate = (training_recipe(data, size), None) if pictures else usual_work(data, size)
        options: dict[str, Any] = {"collate": collate, "workers": workers, "on_error": "replace"}
        with Loader(recipe, batch_size, shuffle=True, channels="first", **options) as loader:
            rate = samples_per_second(loader, seconds, "stoker")
    if loader.errors:
        warnings.append(f"{counted(len(loader.errors), 'sample')} failed, and others stood in: {loader.errors[0]}")
    stats = loader.stats
    lines = [f"stoker: {rate:,.0f} samples a second, with {native.chosen()} kernels", str(stats)]

    theirs = None
    if compare and pictures and not is_url(path):
        paths = [str(data.tree.locate(row)) for row in range(0, len(data), len(data) // _MOST_COMPARED + 1)]
        peer = torch_loader(paths, size, batch_size, workers)
        try:
            theirs = None if peer is None else samples_per_second(peer, seconds, "torch")
        except Exception as error:
            warnings.append(f"torch's DataLoader failed on this data: {reason(error).strip().splitlines()[-1]}")
        if theirs:
            lines.append(
                f"torch's DataLoader: {theirs:,.0f} samples a second; stoker is {rate / theirs:.1f} times as fast"
            )
        elif peer is None:
            lines.append("Install torch and torchvision to compare with torch's DataLoader.")
    report = {
        "path": path,
        "reader": format.reader_name,
        "samples_per_second": rate,
        "torch_samples_per_second": theirs,
        "workers": stats.workers,
        "kernels": native.chosen(),
        "stage_seconds_per_sample": {stage: spent / stats.samples for stage, spent in stats.stage_seconds.items()},
        "decoded": stats.decoded,
        "warnings": warnings,
    }
    show(report, lines, as_json)
