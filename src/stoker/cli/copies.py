"""Saving pictures under names that are still free."""

import io
import itertools
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from stoker.columns.kinds import Raster
from stoker.core.errors import DataError
from stoker.dataset.dataset import Dataset
from stoker.loading.loader import Loader
from stoker.previewing.tiles import Tiler
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.permissions import mode_showing


def files_of(data: Dataset, rows: Iterable[int]) -> list[list[str]]:
    """For each of these rows, those that hold its pictures and masks."""
    from stoker.doctor.data.part import Part
    from stoker.doctor.report.finding import file_at

    part = Part(data)
    columns = part.schema.named(Raster) or (None,)
    return [[file_at(part.file(row, column) or f"row {row}") for column in columns] for row in rows]


def save_new(picture: Any, path: Path, sources: Iterable[str]) -> None:
    """Save a Pillow picture as a PNG that is as private as its sources. Raises FileExistsError if the name is taken."""
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The empty file claims the name, even against another process.
    path.touch(exist_ok=False)
    try:
        with atomic_write(path, mode_showing(sources, path)) as file:
            file.write(encoded.getbuffer())
    except BaseException:
        path.unlink()
        raise


def free_name(path: Path) -> Path:
    """`path`, or else the first of name-2, name-3, ... that nothing has."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def save_copies(data: Dataset, tiler: Tiler, count: int, folder: Path, seed: int) -> list[Path]:
    """`count` new files for each sample, as name_001.png and so on, in the source's subfolders.

    A copy's number is its epoch, so a second run adds other copies. With masks, there are two trees:
    images/ and masks/.
    """
    from PIL.Image import fromarray

    roots = [folder] if tiler.mask is None else [folder / "images", folder / "masks"]
    stems, lacking, saved = _stems(data), np.full(len(data), count), []
    sources = files_of(data, range(len(data)))
    loader = Loader(data, 1, seed=seed, world_size=1)
    for number in itertools.count(1):
        if not lacking.any():
            break
        for row in np.flatnonzero(lacking).tolist():
            paths = [root / f"{stems[row]}_{number:03}.png" for root in roots]
            if any(map(os.path.lexists, paths)):
                continue
            tile = tiler.tiles(loader.batch(number, row), 0)[0]
            pictures = [tile.pixels] if tile.mask is None else [tile.pixels, _storable(tile.mask)]
            for pixels, path in zip(pictures, paths, strict=True):
                save_new(fromarray(pixels), path, sources[row])
            saved.append(paths[0])
            lacking[row] -= 1
    return saved


def _stems(data: Dataset) -> list[PurePosixPath]:
    names = (PurePosixPath(name).with_suffix("") for name in data.column("path").tolist())
    return [PurePosixPath(*(part for part in name.parts if part not in ("/", ".."))) for name in names]


def _storable(mask: Any) -> Any:
    if mask.min() < 0 or mask.max() > 65535:
        raise DataError(f"a PNG holds class numbers from 0 to 65535, and a mask has {mask.min()} to {mask.max()}.")
    return mask.astype(np.uint8 if mask.max() < 256 else np.uint16)
