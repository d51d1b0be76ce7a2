"""Picture files as the fused kernel's input: regular files are decoded directly, and the rest by Pillow."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.file_check import whole_file
from stoker.core.values import Array, Indices, counting
from stoker.kernels import native, pillow, plain
from stoker.kernels.codecs.direct.group import channels_as_stored, still_groups
from stoker.kernels.codecs.direct.opening import loaded, still_of
from stoker.kernels.codecs.direct.still import Still
from stoker.kernels.codecs.options import DEFAULTS, Mode, PixelOptions
from stoker.kernels.codecs.page import reversed_axes, turned_size
from stoker.kernels.codecs.picture_file import opened
from stoker.kernels.codecs.png_chunks import PNG
from stoker.kernels.geometry import START
from stoker.kernels.jpegs import Jpegs, reductions_for
from stoker.kernels.pictures import Decoded, Finish, Group, decoded_groups, in_order
from stoker.kernels.room import share_of_a_thread

# Bounds on the memory of one thread, and on how long it takes to notice that the loop has ended.
_ENCODED_BYTES_AT_ONCE = 12 << 20
_DECODED_BYTES_AT_ONCE = 8 << 20
# A large batch of usual photos may get more room, unless there are many threads.
_USUAL_FILE_BYTES = 160 << 10
_MOST_ROOM = 48 << 20
# The most of a batch's files that is kept from measuring them to decoding them. The rest are read again.
_HELD_BYTES = 256 << 20

_CHANNELS = {"RGB": 3, "L": 1, "pillow": 3}


@dataclass(eq=False)
class Encoded:
    """Pictures given by their paths (str) or their files' contents (bytes). Its fields are never changed."""

    items: Sequence[str] | Sequence[bytes]
    mode: Mode = "RGB"
    fast_decode: bool = False
    options: PixelOptions = DEFAULTS
    #: Each row's page, where a file gives several rows.
    pages: Indices | None = None
    #: The files that `sizes` has read, so that they need not be read again.
    _held: dict[int, bytes] = field(default_factory=dict, init=False, repr=False)

    def groups(self, rows: Indices, room: int = _ENCODED_BYTES_AT_ONCE) -> Iterator[tuple[Indices, Group]]:
        if self.pages is not None:
            return in_groups(self._pages(rows, self.pages))
        return self._opened(rows, self._others, room)

    def large_groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        """For pictures that are never held at their full size. Each further group would hold the GIL anew."""
        return self.groups(rows, min(max(len(rows) * _USUAL_FILE_BYTES, _ENCODED_BYTES_AT_ONCE), _MOST_ROOM))

    def sizes(self, rows: Indices) -> Array:
        """Heights and widths, from the files' headers."""
        if self.pages is not None or self.options.version_1:
            return in_order((found, group.sizes) for found, group in self.groups(rows))
        self.held(rows)
        return in_order((found, group.sizes) for found, group in self._opened(rows, self._headers))

    def held(self, rows: Indices) -> list[str | bytes]:
        """The contents of as many of these files as there is room for, and the others' paths. None is read twice."""
        work.enter("read")
        room = min(_HELD_BYTES, share_of_a_thread()) - sum(map(len, self._held.values()))
        for row in rows.tolist():
            if row not in self._held and room > 0:
                work.checkpoint()
                self._held[row] = _content(self.items[row])
                room -= len(self._held[row])
        return [self._held.get(row) or self.items[row] for row in rows.tolist()]

    def _opened(
        self,
        rows: Indices,
        others: Callable[[Indices, Callable[[int], bytes], Sequence[int]], Iterator[Any]],
        room: int = _ENCODED_BYTES_AT_ONCE,
    ) -> Iterator[tuple[Indices, Group]]:
        """Groups of the JPEGs that the native decoder takes, and what `others` makes of the rest."""
        all_held = self._held and self._held.keys() >= set(rows.tolist())
        items: Any = self._held if all_held else self.items
        if type(items) is not list or rows is not counting(0, len(items)):
            items = list(map(items.__getitem__, rows.tolist()))
        engine = native.engine()
        if engine is None or not self._is_plain:
            yield from others(rows, lambda slot: _content(items[slot]), range(len(rows)))
            return
        # The engine sets all of its room aside, whatever the files take.
        room = min(room, share_of_a_thread())
        on_disk, wanted = isinstance(items[0], str), _CHANNELS.get(self.mode or "")
        while len(rows):
            work.checkpoint()
            work.enter("read")
            # Height, width and channels of as many as fit; no channels where the decoder declines.
            numbers = engine.open(items, on_disk, room, pillow.pixel_limit(), self._turns)
            found = np.fromiter(numbers, np.int64, len(numbers)).reshape(-1, 3)
            kinds = set(numbers[2::3])
            if len(found) == len(rows) and 0 not in kinds and (wanted or len(kinds) == 1):
                count, slots = wanted or kinds.pop(), counting(0, len(rows))
                yield rows, Jpegs(engine, slots, found[:, :2], count, self.decode, self.fast_decode)
                return
            by_channels: dict[int, list[int]] = defaultdict(list)
            for slot, stored in enumerate(numbers[2::3]):
                by_channels[stored and (wanted or stored)].append(slot)
            declined = by_channels.pop(0, [])
            for count, chosen in by_channels.items():
                slots = np.array(chosen, np.int64)
                yield rows[slots], Jpegs(engine, slots, found[slots, :2], count, self.decode, self.fast_decode)
            if declined:
                yield from others(rows, partial(_held_content, engine, items), declined)
            rows, items = rows[len(found) :], items[len(found) :]

    def decode(self, content: bytes, reduction: int = 1) -> Array:
        return pillow.decode(content, self.mode, reduction, self.options)

    @property
    def _is_plain(self) -> bool:
        """Whether a JPEG is wanted just as it decodes."""
        return self.mode != "index" and self.options.bands is None

    @property
    def _turns(self) -> bool:
        return self.mode != "pillow" and self.options.exif is not False

    def _still_opener(self) -> Callable[[bytes], Still | None]:
        if self.options.version_1 or native.chosen() == "plain":
            return lambda content: None
        return partial(still_of, oriented=self.mode != "pillow")

    def _headers(
        self, rows: Indices, content_of: Callable[[int], bytes], slots: Sequence[int]
    ) -> Iterator[tuple[Indices, SimpleNamespace]]:
        opener = self._still_opener()
        sizes = [self._size(content, opener(content)) for content in map(content_of, slots)]
        yield rows[list(slots)], SimpleNamespace(sizes=np.array(sizes))

    def _size(self, content: bytes, still: Still | None) -> tuple[int, int]:
        if still:
            return turned_size(still.size, still.form.orientation if self._turns else 1)
        if self.mode == "pillow":
            return pillow.opened_size(content)
        with opened(content, self.options, self.options.wants_stored_values(self.mode)) as pages:
            page = pages[0]()
        return turned_size(page.size, page.orientation if self._turns else 1)

    def _others(
        self, rows: Indices, content_of: Callable[[int], bytes], slots: Sequence[int]
    ) -> Iterator[tuple[Indices, Group]]:
        """Files that can wait for their geometry do. The rest are decoded now."""
        waiting: dict[int, dict[int, Still]] = defaultdict(dict)
        opener, is_plain, numbers = self._still_opener(), self._is_plain, rows.tolist()

        def decoded(slots: Iterable[int]) -> Iterator[tuple[int, Array]]:
            for slot in slots:
                still = opener(content := content_of(slot))
                if still and is_plain and (channels := channels_as_stored(still.form, self.mode, self.options)):
                    waiting[channels][numbers[slot]] = still
                    continue
                yield numbers[slot], self._decoded(content, still)
                work.checkpoint()
                work.enter("read")

        work.enter("read")
        if self.fast_decode and is_plain:
            content_of, turns = lru_cache(1)(content_of), self.options.exif is not False
            for slot in slots:
                if header := pillow.jpeg_header(content_of(slot), turns):
                    work.checkpoint()
                    work.current().count("pillow")
                    yield rows[slot : slot + 1], _Reducible(content_of(slot), header, self)
                else:
                    yield from in_groups(decoded([slot]))
        else:
            yield from in_groups(decoded(slots))
        for channels, stills in waiting.items():
            yield from still_groups(stills, channels, self.decode)

    def _decoded(self, content: bytes, still: Still | None) -> Array:
        # A mask's page must say whether its compression is lossy.
        is_direct = self.mode != "pillow" and (self.mode != "index" or content.startswith(PNG))
        pixels = partial(pillow.page_pixels, mode=self.mode, options=self.options)
        if found := loaded(still if is_direct else None, self.options, pixels):
            return found[1]
        work.enter("decode: Pillow")
        work.current().count("pillow")
        return self.decode(content)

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


class _Reducible:
    """One JPEG that Pillow decodes once the output's size is known: the twin of native `fast_decode`."""

    def __init__(self, content: bytes, header: tuple[int, int, int, int], source: Encoded) -> None:
        self.content, self.source, self.orientation = content, source, header[3]
        self.sizes = np.array([header[:2]])
        self.channels = _CHANNELS.get(source.mode or "", header[2])
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)

    def some(self, chosen: slice) -> "_Reducible":
        return self

    def render(self, table: Array, finish: Finish, outs: list[Array]) -> None:
        work.enter("decode: Pillow")
        (reduction,) = reductions_for(table)
        pixels = self.source.decode(self.content, reduction)
        if reduction == 1:
            Decoded([pixels]).render(table, finish, outs)
            return
        # A partial last pixel of the stored picture comes first along an axis that EXIF reverses.
        axes = table[0].copy()
        axes[:, START] += -self.sizes[0] % reduction * reversed_axes(self.orientation)
        work.enter("resize")
        finish.write(plain.reshape(pixels, axes, finish.filter, reduction), outs[0])


def _held_content(engine: Any, items: Sequence[str | bytes], slot: int) -> bytes:
    # Where native code could not read a file, Python tries again, for the sake of its error.
    return engine.content(slot) or _content(items[slot])


def _content(item: str | bytes) -> bytes:
    if isinstance(item, bytes):
        return item
    try:
        return whole_file(item)
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror}.") from error
