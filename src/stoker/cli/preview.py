"""`stoker preview`: batches as the model will see them."""

from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from stoker import transforms as T
from stoker.cli.copies import files_of, free_name, save_copies, save_new
from stoker.cli.opening import ReaderOptions, format_for, hinting, one_split, parsed
from stoker.cli.reporting import AsJson, DataPath, collected_warnings, show
from stoker.columns.objects.groups import groups_of
from stoker.core.arguments import one_of
from stoker.core.errors import DataError, StokerError, warn
from stoker.dataset.dataset import Dataset
from stoker.kernels.warp import FILL_MODES
from stoker.orders.by_class import ByClass
from stoker.orders.shuffled import Shuffled
from stoker.previewing.preview import sheet_of, showing
from stoker.previewing.tiles import Tiler
from stoker.readers.images.format import PICTURES


def _step(help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Steps, in the order that they run", **limits)


def command(
    path: DataPath,
    masks: Annotated[str | None, typer.Option(help="Where the masks lie.")] = None,
    column: Annotated[str | None, typer.Option(help="The column to show, where the format declares no image.")] = None,
    out: Annotated[Path | None, typer.Option(help="By default preview.png, or augmented/ for copies.")] = None,
    copies: Annotated[int | None, typer.Option(min=1, help="Save this many augmented copies of each picture.")] = None,
    batches: Annotated[int, typer.Option(min=1, max=32, help="How many batches the sheet shows.")] = 4,
    batch_size: Annotated[int, typer.Option(min=1, max=128, help="Samples a batch.")] = 8,
    by_class: Annotated[bool, typer.Option("--by-class", help="Batches of one class each.")] = False,
    seed: Annotated[int, typer.Option(help="Decides the order and the random steps.")] = 0,
    size: Annotated[int | None, _step("Resize the shorter side to this, and keep the middle square.", min=1)] = None,
    crop: Annotated[bool, _step("Take a random resized crop instead, of --size or 224.", "--crop")] = False,
    rotate: Annotated[float, _step("Degrees either way.", min=0)] = 0,
    shift: Annotated[float, _step("A share of the size, either way.", min=0, max=1)] = 0,
    shear: Annotated[float, _step("Degrees either way.", min=0, max=89)] = 0,
    zoom: Annotated[float, _step("0.2 zooms by 0.8 to 1.2.", min=0, max=0.99)] = 0,
    fill_mode: Annotated[str, _step("What comes into view: constant, nearest, reflect or wrap.")] = "constant",
    fill: Annotated[float, _step("The grey of a constant fill.")] = 0,
    flip: Annotated[bool, _step("Mirror half of the pictures.", "--flip")] = False,
    vflip: Annotated[bool, _step("Turn half of the pictures upside down.", "--vflip")] = False,
    jitter: Annotated[float, _step("How far brightness, contrast and saturation vary.", min=0)] = 0,
    randaugment: Annotated[bool, _step("RandAugment, with its defaults.", "--randaugment")] = False,
    erase: Annotated[float, _step("The probability of erasing a box.", min=0, max=1)] = 0,
    steps: Annotated[Path | None, _step("A file of steps, as T.save writes it.")] = None,
    option: ReaderOptions = None,
    as_json: AsJson = False,
) -> None:
    """Save a sheet of batches with their labels, masks and objects, or augmented copies. No file is ever overwritten.

    A second sheet is preview-2.png. A volume shows the slice with the most of its mask.

    Copies are cat_001.png and so on, in the source's subfolders. With masks, they go under images/ and masks/.
    """
    recipe: list[Any] = [T.RandomResizedCrop(size or 224)] if crop else []
    recipe += [T.Resize(size), T.CenterCrop(size)] if size and not crop else []
    try:
        one_of("--fill-mode", fill_mode, FILL_MODES)
        if rotate or shift or shear or zoom:
            zooms = (1 - zoom, 1 + zoom)
            recipe.append(T.RandomAffine(rotate, (shift, shift), zooms, shear, "bilinear", fill, fill_mode=fill_mode))
        recipe += [T.RandomHorizontalFlip()] * flip + [T.RandomVerticalFlip()] * vflip
        recipe += [T.ColorJitter(jitter, jitter, jitter)] * bool(jitter) + [T.RandAugment()] * randaugment
        recipe += [T.RandomErasing(erase)] * bool(erase)
    except ValueError as error:
        raise StokerError(str(error)) from None
    recipe += T.load(steps) if steps else ()
    out = _destination([path] if masks is None else [path, masks], out, copies)

    with collected_warnings() as warnings, hinting():
        data = _pictures(path, masks, column, copies, parsed(option)).transform(*recipe)
        try:
            if by_class and groups_of(data.schema) and "label" not in data.schema:
                raise StokerError(f"--by-class needs one label a sample, and {path} has one for each object.")
            if copies is None:
                order = ByClass() if by_class else Shuffled()
                report, line = _save_sheet(data, free_name(out), batches, batch_size=batch_size, order=order, seed=seed)
            elif not data.tree.random:
                raise StokerError("the copies would all be the same. Add a random step, such as --rotate 20 or --flip.")
            else:
                files = save_copies(data, Tiler(data), copies, out, seed)
                report, line = {"files": list(map(str, files))}, f"Saved {len(files):,} copies in {out}"
        except OSError as error:
            raise StokerError(f"cannot write {error.filename or out}: {error.strerror}.") from error
    show({"path": path, "steps": list(map(repr, recipe)), **report, "warnings": warnings}, [line], as_json)


def _destination(sources: list[str], out: Path | None, copies: int | None) -> Path:
    out = (out or Path("augmented" if copies else "preview.png")).expanduser()
    if not copies and (out.is_dir() or not out.suffix):
        out /= "preview.png"
    if not copies and out.suffix.lower() != ".png":
        raise StokerError(f"the sheet is a PNG, so --out must end in .png; got {out}.")
    for path in sources:
        if Path(path).expanduser().resolve() in (out.resolve(), *out.resolve().parents):
            raise StokerError(f"{out} lies in {path}, and would be read as data from then on. Pass another --out.")
    return out


def _pictures(path: str, masks: str | None, column: str | None, copies: int | None, options: dict[str, Any]) -> Dataset:
    options = options if masks is None else {"masks": masks, **options}
    format = format_for(path, options)
    if copies and format.layout:
        raise StokerError(f"--copies would leave the objects of {path} behind. For its pictures, pass labels=False.")
    if copies and format is not PICTURES:
        raise DataError(f"--copies is for picture files, and {path} is read with {format.reader_name}.")
    if masks is not None and not format.pairs_masks:
        raise DataError(f"--masks goes with pictures and NIfTI files, and {path} is read with {format.reader_name}.")
    data = one_split(format, path, options)
    # Readers of annotations give these only when asked, and refuse if the files have none or an extra is missing.
    for name in ("masks", "keypoints") if format.layout else ():
        if name in format.arguments and name not in (*options, *data.schema):
            with suppress(DataError, ModuleNotFoundError):
                fuller = one_split(format, path, options | {name: True})
                if _labels(fuller) == _labels(data):
                    data, options = fuller, options | {name: True}
                else:
                    warn(f"{path} has {name} in another file, which --option {name}=True shows.")
    return showing(data, column, path, "--column")


def _labels(data: Dataset) -> list[list[int]]:
    return [own.tolist() for own in data.column("labels")]


def _save_sheet(data: Dataset, out: Path, batches: int, **options: Any) -> tuple[dict[str, Any], str]:
    sheet = sheet_of(data, batches, **options)
    save_new(
        sheet.image, out, chain(*files_of(data, (row % len(data) for own in sheet.batches for row in own["index"])))
    )
    return {
        "picture": str(out),
        "batches": sheet.batches,
        "mask_values": sheet.mask_values,
    }, f"Saved the sheet as {out}"
