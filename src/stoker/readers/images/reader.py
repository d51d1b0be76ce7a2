"""`read_images`: from its arguments to a dataset."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.redaction import redacted
from stoker.core.values import Indices
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.mask_pairing import pair_masks, told_apart
from stoker.dataset.joining.row_names import where
from stoker.dataset.joining.unmatched import files_named
from stoker.dataset.nodes.columns import Beside, Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.sources.masks import Masked
from stoker.dataset.tracking.origins import origins
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.format import Trained
from stoker.readers.images.captions import caption_suffixes, with_captions
from stoker.readers.images.files import ImageFiles, MaskFiles
from stoker.readers.images.format import PICTURES
from stoker.readers.images.labels import Labelling
from stoker.readers.images.pages import MaskVolumes, VolumeFiles, with_a_row_for_each_page
from stoker.readers.images.several import Several
from stoker.readers.images.sizes import with_sizes
from stoker.readers.images.table import names_and_files, without_secrets
from stoker.readers.images.undecodable import check_unread, find_pictures
from stoker.readers.paths import Paths
from stoker.readers.picture_modes import reader_mode
from stoker.storage.files.found import Files
from stoker.tables.options import TABLES


def read_images(
    source: Any,
    masks: Any = None,
    classes: Sequence[object] | None = None,
    mode: str | Mapping[str, str | None] | None = "RGB",
    *,
    path: str | Sequence[str] | Mapping[str, str] | None = None,
    paired: Mapping[str, Any] | bool | None = None,
    root: Any = None,
    labels: bool | str | Sequence[str] = True,
    label_separator: str | None = None,
    captions: bool | str = False,
    sizes: bool = False,
    missing: str = "raise",
    exif: bool | None = None,
    background: str | int | Sequence[int] | None = "white",
    pages: str | None = None,
    bands: int | Sequence[int] | None = None,
    mask_colors: Mapping[Any, int] | None = None,
    stretch_masks: bool = False,
    fast_decode: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """Images as the columns `image` and `path`, with `label` and `mask` where there are any.

    A few files are opened now, so that arguments that would misread them are refused at once.

    Args:
        source: A folder, file, glob, list or URL. With `path`, a table: its columns are kept beside `image`.
        masks: Where the masks lie. Each is paired with its image by name.
        classes: The class names in the order of their numbers. Without it, a held-out split is numbered as its
            training sibling is. With a table and no `labels`, they apply to the column `label`.
        mode: "RGB" or "L" gives uint8. None keeps the stored channels and type. A dict gives each column its own.
        path: The table's column, or a pattern of columns, that names each row's file. A list of columns gives an
            image for each, under the column's name, and their file names as `<name>_path`. A dict gives each image's
            name and its column or pattern.
        paired: More images of the same area, at any resolution: each column's name, and where its files lie. They are
            matched by name, and get the same crops and flips. Files of one channel beside images of another sort,
            such as depth maps, keep their stored values, and transforms of colour leave them alone. False says
            that the several images of `path` are unrelated, so that each gets draws of its own.
        root: The folder under which those files lie.
        labels: Whether subfolders give `label`. With `path`, the column that holds the labels: names are
            numbered, and numbers are kept. A list of columns of 0 and 1 gives a multi-hot `label`.
        label_separator: What separates several names in one cell of that column; `label` is then multi-hot.
        captions: Add the column `caption`, from the .txt or .caption file beside each image, without the spaces around
            its text. A suffix, such as ".tags", chooses those files.
        sizes: Add the cheap columns `height` and `width`, as the image is delivered before any transform. The first
            opening reads every file's header, and later ones only those of files that have changed.
        missing: "drop" leaves out rows without a file and images without a mask, a pair or a caption.
        exif: True turns photos upright and False keeps them as stored. By default they are upright, and a mask
            that fits only the stored frame turns with its photo. One that fits both frames is refused.
        background: What transparent pixels are laid on in "RGB" and "L": a colour's name, a level or (r, g, b).
            None drops alpha, as Pillow does.
        pages: What to make of a file of several pages or frames. "first" reads that alone, "rows" gives a sample
            for each with the column `page`, "channels" stacks them as one image's, and "volume" gives the
            column `volume` in place of `image`. By default a TIFF of several pages is refused. "HWC" reads an
            array that tifffile saved as (height, width, bands), and "CHW" one of (bands, height, width): "channels"
            asks for one of the two where the shape suggests the first. "rows" opens every file to count its pages.
        bands: Which of an image's bands to read, counted from 0. "RGB" and "L" take one or three. They apply to
            further images that have as many bands as the first.
        mask_colors: The class of each colour in the masks, as in {(0, 0, 0): 0, (255, 0, 0): 1}, or of each grey
            level, as in {0: 0, 255: 1}. Blurred and JPEG masks take the nearest.
        stretch_masks: Resize each mask to its image's size, whatever its own shape. For pairs whose sizes are just off
            a whole factor, it says that the smaller was made from all of the larger.
        fast_decode: Decode a JPEG smaller if it is at least twice the size of its resized output, which changes
            pixels a little.
        local_copy: Copy each file to the cache folder when it is first read.
    """
    one_of("missing", missing, ("raise", "drop"))
    several = Several(path, paired, mode, local_copy, missing)
    path, mode = several.path, several.mode
    labelling = Labelling(labels, classes, label_separator, path)
    options = PixelOptions(exif, background, pages, bands, mask_colors, stretch_masks)
    options.check_mode(mode)
    finish = partial(_finished, captions=caption_suffixes(captions), sizes=sizes, missing=missing, several=several)
    mask_files = None if masks is None else find_pictures(masks, local_copy)
    if path is None:
        if root is not None or not isinstance(source, str | os.PathLike | list | tuple) or _is_table(source):
            raise DataError('to read the pictures that a table names, say which column has them: path="column".')
        files = several.own_files(find_pictures(source, local_copy, caption_suffixes(captions)))
        pictures = _source(files, mode, fast_decode, options)
        return finish(_in_folders(pictures, mask_files, missing, labelling), pictures)

    table = several.complete_rows(labelling.table(source, local_copy), root)
    names, files = names_and_files(table, path, root, PICTURES, local_copy)
    table = without_secrets(table, path)
    if not files.left_out.keys().isdisjoint(PICTURES.never):
        check_unread(files.root, names)
    pictures = _source(files, mode, fast_decode, options)
    rows = among = np.arange(len(files))
    node: Node = Leaf(pictures)
    if mask_files is not None:
        among = told_apart(files, mask_files)[0]
        rows, mask_rows = pair_masks(files, mask_files, "drop")
    noun = "file" if mask_files is None else "file with a mask"
    kept, chosen = files_named(names, files, among, rows, missing, partial(where, table))
    pictures.check(rows[chosen])
    if mask_files is not None:
        node = _with_masks(node, pictures, mask_files, rows, mask_rows, "drop", chosen)
    if len(kept) < table.length:
        table = Rows(table, kept, f"Left out {table.length - len(kept):,} rows that have no {noun}.")
    several.keep(kept)
    return finish(_beside_table(Rows(node, chosen), labelling.of_table(table), path), pictures)


def read_unlabelled(source: Any, mode: str | None, fast_decode: bool, options: PixelOptions) -> Dataset:
    """`read_images(source, labels=False)`, with the options that a bundle has kept."""
    pictures = _source(find_pictures(source, False), mode, fast_decode, options)
    return _finished(_in_folders(pictures, None, "raise", Labelling(False, None, None, None)), pictures)


def images_as_trained(source: Any, trained: Trained) -> Dataset:
    mode, fast_decode = trained.options.get("mode", "RGB"), trained.options.get("fast_decode", False)
    return read_unlabelled(source, reader_mode(mode), fast_decode, trained.pixels)


def _is_table(source: Any) -> bool:
    return redacted(str(source)).lower().endswith(TABLES.suffixes) and not os.path.isdir(source)


def _source(files: Files, mode: str | None, fast_decode: bool, options: PixelOptions) -> ImageFiles:
    return (VolumeFiles if options.pages == "volume" else ImageFiles)(files, mode, fast_decode, options)


def _in_folders(pictures: ImageFiles, masks: Files | None, missing: str, labelling: Labelling) -> Node:
    node: Node = Beside(Leaf(pictures), Leaf(Paths(pictures.files)))
    if masks is None:
        pictures.check()
        return labelling.of_folders(node, pictures.files, None)
    rows, mask_rows = pair_masks(pictures.files, masks, missing)
    pictures.check(rows)
    node = _with_masks(node, pictures, masks, rows, mask_rows, missing, np.arange(len(rows)))
    return labelling.of_folders(node, pictures.files, rows)


def _with_masks(
    node: Node, pictures: ImageFiles, masks: Files, rows: Indices, mask_rows: Indices, missing: str, used: Indices
) -> Node:
    """The pairs of `rows` and `mask_rows`, of which those at `used` will be read."""
    files, source = pictures.files, MaskFiles(masks, pictures.options)
    if isinstance(pictures, VolumeFiles):
        picture_rows = np.zeros(len(masks), np.int64)
        picture_rows[mask_rows] = rows
        source = MaskVolumes(masks, pictures.options, files, picture_rows)
    source.check(mask_rows[used], files, rows[used])
    others = len(files) - len(rows) if missing == "drop" else 0
    note = f"Left out {others:,} files in {files.root} that are masks or have none." if others else None
    return Masked(Rows(node, rows, note), Rows(Leaf(source), mask_rows))


def _finished(
    node: Node,
    pictures: ImageFiles,
    captions: tuple[str, ...] = (),
    sizes: bool = False,
    missing: str = "raise",
    several: Several | None = None,
) -> Dataset:
    """With the columns and rows that come of each picture's file."""

    def file_rows() -> Indices:
        ((_, _, rows),) = origins(node, next(iter(pictures.schema)), np.arange(node.length))
        return rows

    _check_unused(["caption"] * bool(captions) + ["height", "width"] * bool(sizes), node)
    if several:
        for name in several.further:
            node = several.with_column(name, node, pictures, file_rows())
    if captions:
        node = with_captions(node, pictures.files, file_rows(), captions, missing)
    if pictures.options.pages == "rows":
        node = with_a_row_for_each_page(node, pictures.files, pictures.options)
    node = with_sizes(node, pictures, file_rows()) if sizes else node
    return Dataset(several.named(node) if several else node)


def _check_unused(names: Iterable[str], table: Node) -> None:
    if clashing := [name for name in names if name in table.schema]:
        raise DataError(f"the table has a column {clashing[0]!r} already. Use read_table(...).rename on it first.")


def _beside_table(pictures: Rows, table: Node, path: str) -> Node:
    if path == "image" and "path" not in table.schema:
        table = Renamed(table, {"image": "path"})
    _check_unused(pictures.schema, table)
    # With a row for each box or caption, a split by row would put one picture in both parts.
    pictures.overlapping = pictures.repeats()
    return Beside(pictures, table, path)
