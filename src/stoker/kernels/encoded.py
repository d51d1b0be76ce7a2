"""Picture files as the fused kernel's input: regular JPEGs go to the native decoder, and the rest to Pillow."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.file_check import open_file
from stoker.core.values import Array, Indices
from stoker.kernels import native, pillow, plain
from stoker.kernels.codecs.options import DEFAULTS, Mode, PixelOptions
from stoker.kernels.codecs.page import reversed_axes
from stoker.kernels.codecs.picture_file import opened
from stoker.kernels.geometry import LENGTH, SIZE, START
from stoker.kernels.pictures import Decoded, Finish, Group, decoded_groups

# Bounds on the memory of one thread, and on how long it takes to notice that the loop has ended.
_ENCODED_BYTES_AT_ONCE = 12 << 20
_DECODED_BYTES_AT_ONCE = 8 << 20

_CHANNELS = {"RGB": 3, "L": 1, "pillow": 3}
_NATIVE_STAGES = ("decode: entropy", "decode: pixels", "resize")


@dataclass(frozen=True, eq=False)
class Encoded:
    """Pictures given by their paths (str) or their files' contents (bytes)."""

    items: Sequence[str] | Sequence[bytes]
    mode: Mode = "RGB"
    fast_decode: bool = False
    options: PixelOptions = DEFAULTS
    #: Each row's page, where a file gives several rows.
    pages: Indices | None = None

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        if self.pages is not None:
            yield from in_groups(self._pages(rows, self.pages))
            return
        items = [self.items[row] for row in rows.tolist()]
        engine = native.engine()
        if engine is None or not self._is_plain:
            yield from self._through_pillow(rows, lambda slot: _content(items[slot]), range(len(rows)))
            return
        turn = self.mode != "pillow" and self.options.exif is not False
        on_disk, wanted = isinstance(items[0], str), _CHANNELS.get(self.mode or "")
        sources = os.fsencode("\0".join(map(str, items))).split(b"\0") if on_disk else items
        while len(rows):
            work.checkpoint()
            work.enter("read")
            # Height, width and channels of as many as fit; no channels where the decoder declines.
            numbers = engine.open(sources, on_disk, _ENCODED_BYTES_AT_ONCE, pillow.pixel_limit(), turn)
            found = np.array(numbers, np.int64).reshape(-1, 3)
            by_channels: dict[int, list[int]] = defaultdict(list)
            for slot, stored in enumerate(numbers[2::3]):
                by_channels[stored and (wanted or stored)].append(slot)
            declined = by_channels.pop(0, [])
            for count, chosen in by_channels.items():
                slots = np.array(chosen, np.int64)
                yield rows.take(slots), _Jpegs(engine, slots, found.take(slots, 0)[:, :2], count, self)
            if declined:
                yield from self._through_pillow(rows, partial(_held_content, engine, items), declined)
            rows, items, sources = rows[len(found) :], items[len(found) :], sources[len(found) :]

    def decode(self, content: bytes, reduction: int = 1) -> Array:
        return pillow.decode(content, self.mode, reduction, self.options)

    @property
    def _is_plain(self) -> bool:
        """Whether a JPEG is wanted just as it decodes."""
        return self.mode != "index" and self.options.bands is None

    def _through_pillow(
        self, rows: Indices, content_of: Callable[[int], bytes], slots: Iterable[int]
    ) -> Iterator[tuple[Indices, Group]]:
        def read(slot: int) -> bytes:
            work.checkpoint()
            work.enter("read")
            content = content_of(slot)
            work.enter("decode: Pillow")
            work.current().count("pillow")
            return content

        if not (self.fast_decode and self._is_plain):
            yield from in_groups((rows[slot], self.decode(read(slot))) for slot in slots)
            return
        for slot in slots:
            content = read(slot)
            header = pillow.jpeg_header(content, self.options.exif is not False)
            yield (
                rows[slot : slot + 1],
                _Reducible(content, header, self) if header else Decoded([self.decode(content)]),
            )

    def _pages(self, rows: Indices, numbers: Indices) -> Iterator[tuple[int, Array]]:
        for own in rows_by_file(self.items, rows, numbers):
            with opened(self.items[own[0]], self.options, self.options.wants_stored_values(self.mode)) as pages:
                for row in own:
                    work.checkpoint()
                    work.enter("decode: Pillow")
                    work.current().count("pillow")
                    yield row, pillow.page_pixels(pages[numbers[row]](), self.mode, self.options)


def rows_by_file(items: Sequence[str | bytes], rows: Indices, pages: Indices | None) -> Iterable[list[int]]:
    """The rows that are pages of one file, together, so that it is opened once."""
    together = defaultdict(list)
    for row in rows.tolist():
        together[row if pages is None else items[row]].append(row)
    return together.values()


def in_groups(decoded: Iterable[tuple[int, Array]]) -> Iterator[tuple[Indices, Group]]:
    """Rows and their pixels, a bounded amount at a time."""
    held: dict[int, Array] = {}
    size = 0
    for row, pixels in decoded:
        held[row] = pixels
        size += pixels.nbytes
        if size > _DECODED_BYTES_AT_ONCE:
            yield from decoded_groups(list(held), list(held.values()))
            held, size = {}, 0
    yield from decoded_groups(list(held), list(held.values()))


@dataclass(eq=False)
class _Jpegs:
    """Files that the native engine holds."""

    engine: Any
    slots: Indices
    sizes: Array
    channels: int
    source: Encoded
    dtype: np.dtype[Any] = np.dtype(np.uint8)  # noqa: RUF009

    def render(self, table: Array, finish: Finish, outs: list[Array]) -> None:
        work.enter("plan")
        reductions = _reductions(table) if self.source.fast_decode else [1] * len(outs)
        irregular, seconds = self.engine.render_jpegs(
            self.slots.tolist(), reductions, table, outs, *finish.native_arguments()
        )
        record = work.current()
        for stage, spent in zip(_NATIVE_STAGES, seconds, strict=True):
            record.charge(stage, spent)
        record.count("native", len(outs) - len(irregular))
        for row in irregular:
            work.enter("decode: Pillow")
            record.count("pillow")
            pixels = self.source.decode(self.engine.content(self.slots[row]))
            Decoded([pixels]).render(table[row : row + 1], finish, outs[row : row + 1])


class _Reducible:
    """One JPEG that Pillow decodes once the output's size is known: the twin of native `fast_decode`."""

    def __init__(self, content: bytes, header: tuple[int, int, int, int], source: Encoded) -> None:
        self.content, self.source, self.orientation = content, source, header[3]
        self.sizes = np.array([header[:2]])
        self.channels = _CHANNELS.get(source.mode or "", header[2])
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)

    def render(self, table: Array, finish: Finish, outs: list[Array]) -> None:
        work.enter("decode: Pillow")
        (reduction,) = _reductions(table)
        pixels = self.source.decode(self.content, reduction)
        if reduction == 1:
            Decoded([pixels]).render(table, finish, outs)
            return
        # A partial last pixel of the stored picture comes first along an axis that EXIF reverses.
        axes = table[0].copy()
        axes[:, START] += -self.sizes[0] % reduction * reversed_axes(self.orientation)
        work.enter("resize")
        finish.write(plain.reshape(pixels, axes, finish.filter, reduction), outs[0])


def _reductions(table: Array) -> list[int]:
    """For each picture, the largest of 1, 2, 4 and 8 that leaves at least a pixel for each output pixel."""
    spare = (table[:, :, LENGTH] // table[:, :, SIZE]).min(axis=1)
    return list(np.array([1, 1, 2, 2, 4, 4, 4, 4, 8])[np.minimum(spare, 8)].tolist())


def _held_content(engine: Any, items: Sequence[str | bytes], slot: int) -> bytes:
    # Where native code could not read a file, Python tries again, for the sake of its error.
    return engine.content(slot) or _content(items[slot])


def _content(item: str | bytes) -> bytes:
    if isinstance(item, bytes):
        return item
    try:
        with open_file(item) as file:
            return file.read()
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror}.") from error
