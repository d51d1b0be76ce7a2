"""`stoker.preview`: batches as the model will see them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stoker.columns.fields import names_in
from stoker.columns.kinds import Image, Kind, Volume
from stoker.columns.objects.groups import groups_of
from stoker.core.arguments import whole
from stoker.core.errors import DataError
from stoker.dataset.dataset import Dataset
from stoker.loading.loader import Loader
from stoker.previewing.sheet import Tile, draw_sheet
from stoker.previewing.tiles import Tiler

_TILE, _MOST_IN_A_ROW = 176, 8
#: Boxes and their names need tiles of twice the size.
_LARGE_TILE = 356


def preview(data: Dataset | Loader, *, batches: int = 4, column: str | None = None, seed: int | None = None) -> Any:
    """A Pillow image of a few batches after their transforms, with labels, masks and objects. A notebook shows it.

    `Normalize` is undone for display, and a volume shows the slice with the most of its mask. Boxes and instance masks
    have their class's colour. A sample's views and other images stand side by side, and then fewer samples are shown.

    Args:
        data: A loader, for up to eight samples of each batch that its next epoch begins with. Its place does not
            change. Or a dataset, for shuffled batches of eight.
        batches: How many batches to show.
        column: The one column to show. By default, the images or the first volume, or those in the loader's `fields`.
        seed: Decides the order and the random transforms. By default the loader's, or 0.

    >>> import stoker
    >>> digits = stoker.from_arrays(image=np.zeros((50, 28, 28, 1), "uint8")).cast(image=stoker.Image())
    >>> preview(digits).mode
    'RGB'
    """
    source = getattr(data, "loader", data)
    if isinstance(source, Dataset):
        options: dict[str, Any] = {"batch_size": _MOST_IN_A_ROW, "shuffle": True, "seed": seed or 0, "world_size": 1}
        return sheet_of(showing(source, column), batches, **options).image
    if not isinstance(source, Loader):
        raise TypeError(
            f"preview takes a stoker Dataset or Loader. Wrap a {type(data).__name__} in stoker.from_dataset."
        )
    given = source.engine.settings
    options = {name: getattr(given, name) for name in ("batch_size", "order", "remainder", "on_error")}
    options |= {
        "rank": source.rank,
        "world_size": source.world_size,
        "seed": source.engine.seed if seed is None else seed,
    }
    return sheet_of(showing(source.dataset, column), batches, source, **options).image


def showing(data: Dataset, column: str | None, name: str = "the dataset", option: str = "column=") -> Dataset:
    """The dataset, with `column` as its only image if one is named."""
    if column is not None:
        others = [other for other in data.schema.named(Image, Volume) if other != column]
        others += [name for group in groups_of(data.schema) if group.image in others for name in group.kinds]
        data = data if isinstance(data.schema.kind(column), Image | Volume) else data.cast(**{column: Image()})
        data = data.select(*(other for other in data.schema if other not in others))
        data = data.cast(**{column: replace(data.schema[column], of=None)}) if data.schema[column].of else data
    if not data.schema.named(Image, Volume):
        raise DataError(f"{name} has no image or volume. If a column holds pictures, name it with {option}.\n{data}")
    if not len(data):
        raise DataError(f"there are no samples in {name}.")
    return data


@dataclass(frozen=True)
class Sheet:
    image: Any
    #: For each batch, the `index` and the `labels` of the samples that are shown.
    batches: list[dict[str, list[Any]]]
    mask_values: list[int]


def sheet_of(data: Dataset, batches: int, like: Loader | None = None, **options: Any) -> Sheet:
    """The first batches, or their first samples as `like` gives them. Without it, a few images are drawn many times."""
    given = None if like is None else like.engine.settings
    epoch, most = (0, None) if like is None else (like.epoch, _MOST_IN_A_ROW)
    tiler = Tiler(data, list(names_in(given.fields)) if given and given.fields else ())
    batches = whole("batches", batches, 1)
    if like is None and data.tree.random and len(data) < options["batch_size"]:
        data = data.tree.taken(np.arange(batches * options["batch_size"]) % len(data))
    fields = {name: name for name in (*tiler.columns, "index", "valid")}
    rows: list[tuple[str, list[Tile]]] = []
    listed = []
    with Loader(data, fields=fields, collate=dict.fromkeys(tiler.columns, list), **options) as loader:
        for number in range(min(batches, len(loader))):
            batch = loader.batch(epoch, number)
            index = batch["index"][:most].tolist()
            each = len(tiler.tiles(batch, 0))
            across = max(1, _MOST_IN_A_ROW // (2 if tiler.groups else 1) // each)
            across = across if tiler.groups or each > 1 else len(index)
            index = index[: 2 * across] if each > 1 else index
            samples = [tiler.tiles(batch, slot) for slot in range(len(index))]
            forms = {name: _form(batch[name], data.schema[name], given) for name in tiler.pictures}
            named = (f"{name} " * (len(forms) > 1) + form for name, form in forms.items())
            for start in range(0, len(index), across):
                caption = "" if start else f"batch {number}: {'; '.join(named)}"
                rows.append((caption, [tile for tiles in samples[start : start + across] for tile in tiles]))
            listed.append({"index": index, "labels": [tiles[0].label for tiles in samples]})
    if not rows:
        raise DataError("the loader has no batch to show.")
    legend = tiler.legend([tile for _, tiles in rows for tile in tiles])
    return Sheet(draw_sheet(rows, _LARGE_TILE if tiler.groups else _TILE, legend), listed, list(legend))


def _form(pictures: list[Any], kind: Kind, given: Any) -> str:
    """The batch as a loader with the `given` settings delivers it."""
    shapes = {picture.shape for picture in pictures}
    if given and given.channels_first:
        shapes = {kind.channels_first(np.empty((0, *shape), bool)).shape[1:] for shape in shapes}
    detection = given and given.detection
    unstacked = "" if detection and detection.style != "yolo" else ", and do not stack yet"
    shape = str((len(pictures), *shapes.pop())) if len(shapes) == 1 else f"sizes differ{unstacked};"
    dtype = given.dtype if given and given.dtype else pictures[0].dtype
    low, high = min(picture.min() for picture in pictures), max(picture.max() for picture in pictures)
    return f"{shape} {dtype} from {low:.4g} to {high:.4g}" + (f", before {detection}" if detection else "")
