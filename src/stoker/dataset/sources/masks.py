"""Mask files as the fused kernel's input, each laid on its picture."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Mask
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.node import Draw, Read, Wanted
from stoker.kernels.codecs.direct.opening import headers, mask_pages
from stoker.kernels.codecs.mask_agreement import Coding, check_agreement
from stoker.kernels.codecs.mask_frames import aligned
from stoker.kernels.codecs.mask_numbers import mask_numbers
from stoker.kernels.codecs.options import DEFAULTS, PixelOptions
from stoker.kernels.codecs.page import Page
from stoker.kernels.codecs.picture_file import Item
from stoker.kernels.encoded import Encoded, in_groups, rows_by_file
from stoker.kernels.pictures import Group

_PHOTO_COLUMNS = ("image", "image/encoded", "jpg", "jpeg")
_RECORDS_SAMPLED = 8

ReadColumns = Callable[[Indices, Sequence[str]], Batch]


@dataclass(frozen=True, eq=False)
class EncodedMasks:
    """Files decoded to their class numbers."""

    items: Sequence[str] | Sequence[bytes]
    #: The file that the mask of a batch of one comes from. A failed batch is tried again a row at a time.
    file: str | None = None
    options: PixelOptions = DEFAULTS
    #: How some of the dataset's masks write their classes.
    sample: Sequence[Coding] = ()
    #: The file of each mask's picture, where it is known.
    pictures: Sequence[str | bytes | None] | None = None
    #: Each row's page, where a file gives several rows.
    pages: Indices | None = None

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        try:
            yield from in_groups(self._decoded(rows))
        except DataError as error:
            if self.file is None:
                raise
            raise type(error)(f"in its mask {self.file}, {error}") from error

    def _decoded(self, rows: Indices) -> Iterator[tuple[int, Array]]:
        agreed: set[Coding] = set()
        for own in rows_by_file(self.items, rows, self.pages):
            picture = self.pictures[own[0]] if self.pictures else None
            pages = [0] if self.pages is None else self.pages[own].tolist()
            masks = masks_in(self.items[own[0]], picture, self.options, self.sample, pages, agreed)
            for row, (_, mask) in zip(own, masks, strict=True):
                yield row, mask[..., None]


def masks_in(
    item: Item,
    picture: Item | None,
    options: PixelOptions,
    sample: Sequence[Coding],
    pages: Sequence[int] | None,
    agreed: set[Coding] | None = None,
) -> Iterator[tuple[Page, Array]]:
    """These pages of a mask file, or all of them, each with its numbers in its picture's frame.

    `agreed` gathers the codings that are found to go with the `sample`.
    """
    agreed = set() if agreed is None else agreed
    count, frames = _frames(picture, options, pages)

    def check(stored: int) -> None:
        if count not in (0, stored):
            raise Refusal(f"the mask has {stored:,} pages, and its picture {count:,}. Each page needs its own.")

    def numbers(at: int, page: Page) -> Array:
        mask = mask_numbers(page, options.mask_colors)
        if sample and (coding := Coding.of("", page, mask)) not in agreed:
            check_agreement(coding, sample)
            agreed.add(coding)
        return aligned(mask, page.orientation, frames[at] if count else None, options)

    work.checkpoint()
    yield from mask_pages(item, replace(options, bands=None) if options.bands else options, pages, check, numbers)


def _frames(picture: Item | None, options: PixelOptions, pages: Sequence[int] | None) -> tuple[int, list[Page]]:
    """How many pages a picture has, and the headers of some. One that does not open fails in its own column."""
    try:
        return (0, []) if picture is None else headers(picture, options, pages)
    except DataError:
        return 0, []


class Masked(Beside):
    """The column `image` of one node beside the column `mask` of another. A mask needs its picture's header."""

    def reader(self, wanted: Wanted) -> Read:
        if wanted is not None and "mask" not in wanted:
            return super().reader(wanted)
        read = super().reader(wanted and wanted | {"image"})

        def read_fitted(rows: Indices, draw: Draw) -> Batch:
            batch = read(rows, draw)
            batch = {**batch, "mask": laid_on(batch["mask"], batch.get("image"))}
            return {name: values for name, values in batch.items() if wanted is None or name in wanted}

        return read_fitted


def picture_under(mask: str, schema: Mapping[str, Kind]) -> str | None:
    """The column that a mask lies on: its `of`, the only other one of pictures, or that with a photo's usual name."""
    owner = schema.get(mask, Kind()).of
    pictures = [n for n, kind in schema.items() if isinstance(kind, Image) and n != mask and owner in (None, n)]
    if len(pictures) > 1:
        pictures = [name for name in pictures if name in _PHOTO_COLUMNS]
    return pictures[0] if len(pictures) == 1 else None


def first_codings(read: ReadColumns, schema: Mapping[str, Kind], count: int) -> dict[str, list[Coding]]:
    """How each column of mask files writes its classes, in the first rows: later ones may be slow to reach."""
    found: dict[str, list[Coding]] = {name: [] for name, kind in schema.items() if isinstance(kind, Mask)}
    for name, row in product(found, range(min(count, _RECORDS_SAMPLED))):
        # A mask that fails here fails in its batch too.
        with suppress(DataError):
            files = read(np.array([row]), [name])[name].parts[0].pictures
            if files.options.mask_colors is None:
                ((page, mask),) = masks_in(files.items[0], None, files.options, (), [0])
                found[name].append(Coding.of(f"the mask in row {row}", page, mask))
    return found


def read_with_fitted_masks(
    read: ReadColumns,
    schema: Mapping[str, Kind],
    codings: Mapping[str, Sequence[Coding]],
    rows: Indices,
    names: Sequence[str],
) -> Batch:
    """A source's `read`, with its mask files laid on its picture files, and to be compared with `codings`."""
    under = {name: picture_under(name, schema) for name in names if isinstance(schema[name], Mask)}
    batch = read(rows, list(dict.fromkeys([*names, *filter(None, under.values())])))
    for name in under:
        if untouched(batch[name], EncodedMasks):
            parts = [replace(p, pictures=replace(p.pictures, sample=codings.get(name, ()))) for p in batch[name].parts]
            batch[name] = Pending(tuple(parts), is_mask=True)
    return {name: laid_on(batch[name], batch[on]) if (on := under.get(name)) else batch[name] for name in names}


def laid_on(masks: Any, pictures: Any) -> Any:
    """Tell mask files which picture files they lie on. Values of any other form are returned as they are."""
    if not (untouched(masks, EncodedMasks) and untouched(pictures, Encoded)):
        return masks
    files: dict[int, Any] = {}
    for part in pictures.parts:
        files.update(zip(part.slots.tolist(), part.pictures.items, strict=True))
    parts = [replace(p, pictures=replace(p.pictures, pictures=[files[s] for s in p.slots])) for p in masks.parts]
    return Pending(tuple(parts), is_mask=True)


def reopened_as_masks(pictures: Pending) -> Pending | None:
    """Picture files that no step has touched, to be decoded as stored numbers and not as colours."""
    if not untouched(pictures, Encoded):
        return pictures if pictures.is_mask else None
    parts: list[Any] = list(pictures.parts)
    masks = [EncodedMasks(p.pictures.items, None, p.pictures.options, pages=p.pictures.pages) for p in parts]
    return Pending(tuple(replace(part, pictures=own) for part, own in zip(parts, masks, strict=True)), is_mask=True)


def untouched(values: Any, form: type) -> bool:
    if not isinstance(values, Pending) or values.edits:
        return False
    return all(isinstance(part.pictures, form) and not (part.moves or part.tone) for part in values.parts)
