"""Pictures in folders or named by a table, and their masks."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.digest import digest
from stoker.core.errors import DataError, warn
from stoker.core.schema import Image, Mask
from stoker.core.values import Batch, Indices
from stoker.dataset.columns import Beside, Renamed
from stoker.dataset.dataset import Dataset, table_node
from stoker.dataset.joining import where
from stoker.dataset.leaf import Leaf
from stoker.dataset.masks import EncodedMasks
from stoker.dataset.matching import files_named, pair_masks, told_apart
from stoker.dataset.node import Node
from stoker.dataset.rows import Rows
from stoker.kernels.encoded import Encoded
from stoker.kernels.pending import Pending
from stoker.kernels.pillow import is_picture
from stoker.readers.image_labels import Labelling
from stoker.readers.image_table import names_and_files
from stoker.readers.paths import Paths
from stoker.storage.files import Files, find_files
from stoker.storage.listing import FileType
from stoker.storage.tables.options import TABLES

_SUFFIXES = ".jpg .jpeg .jpe .jfif .mpo .png .webp .bmp .gif .tif .tiff .ppm .pgm .pbm .avif"
_UNREAD_PICTURES = (".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".arw", ".exr", ".tga", ".psd")

PICTURES = FileType("image", tuple(_SUFFIXES.split()), is_picture)


def read_images(
    source: Any,
    masks: Any = None,
    classes: Sequence[object] | None = None,
    mode: str | None = "RGB",
    *,
    path: str | None = None,
    root: Any = None,
    labels: bool | str | Sequence[str] = True,
    label_separator: str | None = None,
    missing: str = "raise",
    fast_decode: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """A folder of pictures, or one file, as the columns `image` and `path`. No picture is opened yet.

    Subfolders are classes, and give `label`, unless `labels=False`. `classes` fixes their numbering.
    `mode` "RGB" or "L" gives uint8; None keeps the stored channels and type. With `fast_decode`, a
    JPEG at least twice the size of its resized output is decoded smaller, which changes pixels a little.

    `masks` is where the masks lie; each is paired with its image by name, as the column `mask`.

    With `path`, the source is a table, and that column or pattern names each row's file under `root`.
    The dataset has the table's columns and `image`. `labels` may name a column to number as `label`.
    `missing="drop"` leaves out rows without a file and images without a mask.
    """
    one_of("mode", mode, ("RGB", "L", None))
    one_of("missing", missing, ("raise", "drop"))
    labelling = Labelling(labels, classes, label_separator, path)
    mask_files = None if masks is None else find_files(masks, PICTURES, local_copy)
    if path is None:
        if root is not None or not isinstance(source, str | os.PathLike | list | tuple) or _is_table(source):
            raise DataError('to read the pictures that a table names, say which column has them: path="column".')
        files = find_files(source, PICTURES, local_copy)
        for suffix in files.left_out.keys() & _UNREAD_PICTURES:
            warn(
                f"{files.left_out[suffix]:,} {suffix} files in {files.root} are left out: stoker does not decode them."
            )
        node: Node = Beside(Leaf(ImageFiles(files, mode, fast_decode)), Leaf(Paths(files)))
        rows = None
        if mask_files is not None:
            node, rows = _with_masks(node, files, mask_files, missing)
        return Dataset(labelling.of_folders(node, files, rows))

    table = table_node(source, local_copy)
    names, files = names_and_files(table, path, root, PICTURES, local_copy)
    node, rows = Leaf(ImageFiles(files, mode, fast_decode)), np.arange(len(files))
    among = rows if mask_files is None else told_apart(files, mask_files)[0]
    if mask_files is not None:
        node, rows = _with_masks(node, files, mask_files, "drop")
    noun = "file" if mask_files is None else "file with a mask"
    kept, chosen = files_named(names, files, among, rows, missing, partial(where, table))
    if len(kept) < table.length:
        table = Rows(table, kept, f"Left out {table.length - len(kept):,} rows that have no {noun}.")
    return Dataset(_beside_table(Rows(node, chosen), labelling.of_table(table), path))


def _is_table(source: Any) -> bool:
    return str(source).lower().endswith(TABLES.suffixes) and not os.path.isdir(source)


def _with_masks(images: Node, files: Files, masks: Files, missing: str) -> tuple[Node, Indices]:
    rows, mask_rows = pair_masks(files, masks, missing)
    others = len(files) - len(rows) if missing == "drop" else 0
    note = f"Left out {others:,} files in {files.root} that are masks or have none." if others else None
    return Beside(Rows(images, rows, note), Rows(Leaf(MaskFiles(masks)), mask_rows)), rows


def _beside_table(pictures: Rows, table: Node, path: str) -> Node:
    if path == "image" and "path" not in table.schema:
        table = Renamed(table, {"image": "path"})
    if clashing := [name for name in pictures.schema if name in table.schema]:
        raise DataError(f"the table has a column {clashing[0]!r} already. Use read_table(...).rename on it first.")
    # With a row for each box or caption, a split by row would put one picture in both parts.
    pictures.overlapping = pictures.repeats()
    return Beside(pictures, table, path)


class ImageFiles:
    """The `image` column. Its files are opened only when the fused kernel runs."""

    def __init__(self, files: Files, mode: str | None, fast_decode: bool) -> None:
        self.files, self.mode, self.fast_decode = files, mode, fast_decode
        self.schema = {"image": Image() if mode is None else Image((None, None, len(mode)), "uint8")}

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        items = self.files.paths(rows) if self.files.on_disk else self.files.contents(rows)
        return {"image": Pending.of(Encoded(items, self.mode, self.fast_decode), len(rows))}

    def stamp(self) -> str:
        return digest(self.files.stamp(), self.mode, self.fast_decode)

    def locate(self, row: int) -> str:
        return self.files.locate(row)


class MaskFiles:
    """The `mask` column: each pixel's stored number, which in a palette file is its index."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.schema = {"mask": Mask((None, None))}

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        items = self.files.paths(rows) if self.files.on_disk else self.files.contents(rows)
        file = self.files.locate(int(rows[0])) if len(rows) == 1 else None
        return {"mask": Pending.of(EncodedMasks(items, file), len(rows), is_mask=True)}

    def stamp(self) -> str:
        return self.files.stamp()
