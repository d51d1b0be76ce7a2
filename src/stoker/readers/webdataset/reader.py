"""`read_webdataset`: from its arguments to a dataset."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from stoker.core.arguments import one_of
from stoker.dataset.dataset import Dataset
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.format import Trained
from stoker.readers.sharded import Decoding, as_names, served_files, shard_files
from stoker.readers.webdataset.format import TARS
from stoker.readers.webdataset.source import Tars
from stoker.storage.files.finding import Where
from stoker.storage.urls import normal


def read_webdataset(
    source: Where,
    *,
    mode: str | None = "RGB",
    masks: str | Sequence[str] = (),
    raw: str | Sequence[str] = (),
    dot: str | None = None,
    missing: str = "raise",
    exif: bool | None = None,
    background: str | int | Sequence[int] | None = "white",
    pages: str | None = None,
    bands: int | Sequence[int] | None = None,
    mask_colors: Mapping[Any, int] | None = None,
    stretch_masks: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """Tar shards, with a column for each member suffix and the shared name as `__key__`.

    Images, class numbers, text, JSON, MessagePack and npy are decoded, and other members stay bytes. Where samples
    have their image in one of several formats, those are one column, named for jpg or else for the commonest.

    Args:
        source: A file, folder, glob, list, braces or URL.
        mode: How images are decoded: "RGB", "L", or None for the stored channels and type.
        masks: The suffixes of images that hold class numbers.
        raw: The suffixes to leave as bytes.
        dot: Whether a member's suffix begins at the "first" dot in its name or at the "last". By default it is the
            first, unless the names show that dots are part of them.
        missing: What becomes of a sample without its image, class number or array: "raise", or "drop".
        exif: True turns photos upright and False keeps them as stored. By default they are upright, and a mask
            that fits only the stored frame turns with its photo.
        background: What transparent pixels are laid on in "RGB" and "L". None drops alpha.
        pages: For an image of several pages, "first", "channels", "CHW" or "HWC", as in `read_images`.
        bands: Which of an image's bands to read, counted from 0.
        mask_colors: The class of each colour in the masks, as in {(0, 0, 0): 0, (255, 0, 0): 1}.
        stretch_masks: Resize each mask to its image's size, whatever its own shape.
        local_copy: Whether to keep a copy of each shard in the cache folder.
    """
    one_of("dot", dot, ("first", "last", None))
    one_of("missing", missing, ("raise", "drop"))
    pixels = PixelOptions(exif, background, pages, bands, mask_colors, stretch_masks)
    decoding = Decoding(mode, as_names(masks), as_names(raw), missing, pixels)
    files = shard_files(source, TARS, local_copy)
    tars = Tars(files, decoding, dot)
    # As with a folder of shards, a glob or a list says that all of it is wanted.
    if isinstance(source, str | os.PathLike) and normal(source).rstrip("/") in (files.root, files.locate(0)):
        tars.check_one_split()
    return Dataset(tars) if missing == "raise" else Dataset(tars).tree.taken(tars.complete())


def tars_as_trained(source: Where, trained: Trained) -> Dataset:
    dot = "first" if trained.version == 1 else None
    return Dataset(Tars(served_files(source, TARS, trained), Decoding.as_trained(trained, "raise"), dot))
