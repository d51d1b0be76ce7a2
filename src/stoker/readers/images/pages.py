"""Files of several pages, as a row for each page or as volumes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Mask, Volume
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.errors import DataError, Refusal, some
from stoker.core.progress import progress
from stoker.core.redaction import redacted
from stoker.core.values import Array, Batch, Indices, stacked_pictures
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.masks import masks_in
from stoker.kernels.codecs.options import Mode, PixelOptions
from stoker.kernels.codecs.page import size_text
from stoker.kernels.codecs.picture_file import opened
from stoker.kernels.pillow import page_pixels
from stoker.readers.images.files import ImageFiles, MaskFiles, items_of
from stoker.storage.files.found import Files
from stoker.storage.remote.failures import if_readable

_NEVER_PAGED = (".jpg", ".jpeg")


def with_a_row_for_each_page(node: Node, files: Files, options: PixelOptions) -> Node:
    """From a node with a row for each of some `files`. Every file that may have pages is opened."""
    if "page" in node.schema:
        raise DataError("the table has a column 'page' already. Use read_table(...).rename on it first.")
    rows = {redacted(path): row for row, path in enumerate(files.paths(np.arange(len(files))))}
    paths = [redacted(str(node.locate(row))) for row in range(node.length)]
    distinct = progress(dict.fromkeys(paths), f"Counting pages in {files.root}", len(set(paths)))
    counted = {path: _count(files, rows[path], options) for path in distinct}
    counts = np.array([counted[path] for path in paths], np.int64)
    numbers = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return Beside(Paged(node, np.repeat(np.arange(node.length), counts), numbers), Leaf(Arrays({"page": numbers})))


def _count(files: Files, row: int, options: PixelOptions) -> int:
    if files.name(row).lower().endswith(_NEVER_PAGED):
        return 1
    with if_readable(), opened(files.open(row), options, exact=False) as pages:
        return len(pages)
    return 1


class Paged(Rows):
    """Each row of the parent once for each page of its file."""

    def __init__(self, parent: Node, rows: Indices, numbers: Indices) -> None:
        super().__init__(parent, rows)
        self.numbers = numbers
        # A split by row would put neighbouring slices of one stack in both parts.
        self.overlapping = bool(numbers.any())

    def reader(self, wanted: Wanted) -> Read:
        read = super().reader(wanted)

        def read_pages(rows: Indices, draw: Draw) -> Batch:
            batch = read(rows, draw)
            return {**batch, **{name: self._at(batch[name], rows) for name in ("image", "mask") if name in batch}}

        return read_pages

    def _at(self, files: Any, rows: Indices) -> Any:
        if not isinstance(files, Pending):
            return files
        part: Any = files.parts[0]
        return Pending.of(replace(part.pictures, pages=self.numbers[rows]), len(rows), files.is_mask)


class VolumeFiles(ImageFiles):
    """The `volume` column: all of a file's pages."""

    def __init__(self, files: Files, mode: Mode, fast_decode: bool, options: PixelOptions) -> None:
        super().__init__(files, mode, fast_decode, options)
        self.schema = {"volume": Volume((None, None, None, len(mode)), "uint8") if mode else Volume((None,) * 4)}

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        items = items_of(self.files, rows)
        return {"volume": stacked_pictures(work.each(lambda slot: self._volume(items[slot]), len(items)))}

    def _volume(self, item: str | bytes) -> Array:
        work.enter("decode: Pillow")
        with opened(item, self.options, self.options.wants_stored_values(self.mode)) as pages:
            return _stacked([page_pixels(page(), self.mode, self.options) for page in pages])


class MaskVolumes(MaskFiles):
    """The `mask` column beside volumes. `picture_rows` has each mask's row among the `pictures`."""

    def __init__(self, files: Files, options: PixelOptions, pictures: Files, picture_rows: Indices) -> None:
        super().__init__(files, options)
        self.pictures, self.picture_rows = pictures, picture_rows
        self.schema = {"mask": Mask((None, None, None))}

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        items = items_of(self.files, rows)
        return {"mask": stacked_pictures(work.each(lambda slot: self._volume(items[slot], rows[slot]), len(items)))}

    def _volume(self, item: str | bytes, row: int) -> Array:
        picture = self.pictures.open(int(self.picture_rows[row]))
        try:
            return _stacked([mask for _, mask in masks_in(item, picture, self.options, self.sample, None)])
        except DataError as error:
            raise type(error)(f"in its mask {self.files.locate(row)}, {error}") from error


def _stacked(planes: list[Array]) -> Array:
    if len({(plane.shape, plane.dtype) for plane in planes}) > 1:
        forms = dict.fromkeys(f"{size_text(plane.shape)} {plane.dtype}" for plane in planes)
        raise Refusal(f'its pages differ ({some(forms)}), so they are no volume. Pass pages="rows".')
    return np.stack(planes)
