"""The `image` and `volume` columns."""

import io
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Volume
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError, counted
from stoker.core.values import Array, Batch, Indices, common_shape
from stoker.kernels.pictures import Group, decoded_groups
from stoker.kernels.volumes.voxels import Box, VolumeSource, Voxels
from stoker.readers.axes import line_of
from stoker.readers.dicom.decoding import decode
from stoker.readers.dicom.format import DICOM
from stoker.readers.dicom.header import parse
from stoker.readers.dicom.index import Index
from stoker.readers.dicom.series import Stack
from stoker.readers.dicom.values import Rendering, Slice

# Decoded pixels go on to the steps this many bytes at a time, so a batch of large scans is never held whole.
_GROUP_BYTES = 1 << 20
_FORMAT = 4


class _Pixels:
    """What the two sources share. `leading` and `frames` hold each row's file and frame, or its first slice's."""

    format = DICOM
    frames: Indices
    #: Whether files that would be refused are taken as they are stored.
    keeps_irregular = False

    def __init__(self, index: Index, rendering: Rendering, leading: Indices, used: Indices, notes: list[str]) -> None:
        self.index, self.rendering, self.leading, self.notes = index, rendering, leading, notes
        self.schema: dict[str, Kind] = {}
        stored, forms = rendering.values == "stored", index.forms(used)
        self.dtype = np.result_type(*(form.dtype for form in forms)) if stored else np.dtype(np.float32)
        shapes = [(h, w, 3 if name == "PALETTE COLOR" and not stored else n) for h, w, name, n, _ in forms]
        self._shape = common_shape(shapes)

    def __len__(self) -> int:
        return len(self.leading)

    def locate(self, row: int) -> str:
        return self.index.files.locate(int(self.leading[row]))

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        return {"series": False, **vars(self.rendering), "irregular": "keep" if self.keeps_irregular else "raise"}

    def options_beside(self, names: Sequence[str]) -> dict[str, Any]:
        """The further options for these cheap columns, which `read_dicom` puts beside the pixels."""
        own = self.columns()
        return {"tags": [name for name in names if name not in own]}

    def columns(self) -> dict[str, Any]:
        """The cheap columns, apart from tags."""
        raise NotImplementedError

    def unread_files(self) -> list[str]:
        """Those that `irregular=` is about. As an image, a damaged file has a row, and so is not among them."""
        rows = {*self.index.unfit, *(self.index.damaged if "volume" in self.schema else ())}
        return [self.index.files.locate(row) for row in sorted(rows)]

    def fingerprint(self) -> str:
        return digest(self.index.files.fingerprint(), self.leading)

    def stamp(self) -> str:
        return digest(
            _FORMAT, self.leading, self.index.stamp, self.index.files.stamp(), list(self.schema), self.rendering
        )

    def _fetched(self, files: Indices) -> dict[int, bytes]:
        """Files of one frame on slow storage, asked for all at once."""
        if self.index.files.on_disk:
            return {}
        single = np.unique(files[self.index.frames[files] == 1])
        return dict(zip(single.tolist(), self.index.files.contents(single), strict=True))

    def _slices(self, file: int, frames: list[int], fetched: dict[int, bytes]) -> list[Slice]:
        work.checkpoint()
        work.enter("decode")
        header = self.index.header(file)
        with io.BytesIO(fetched[file]) if file in fetched else self.index.files.open(file) as stream:
            self.index.verify(file, stream)
            arrays = decode(stream, header, frames)
            dataset = parse(stream) if header.tables and self.rendering.values != "stored" else None
        return [Slice(array, header, frame, dataset) for array, frame in zip(arrays, frames, strict=True)]


class Frames(_Pixels):
    """An image for each frame of each file. A damaged file keeps one row, which fails when it is read."""

    def __init__(self, index: Index, rendering: Rendering, notes: list[str], without: Sequence[int] = ()) -> None:
        counts = index.frames.copy()
        counts[list(without)] = 0
        counts[list(index.damaged)] = 1
        super().__init__(index, rendering, np.repeat(np.arange(len(counts)), counts), np.flatnonzero(counts), notes)
        self.frames = np.arange(len(self)) - (np.cumsum(counts) - counts)[self.leading]
        self.schema = {"image": Image(self._shape, self.dtype)}
        if index.damaged:
            first = next(iter(index.damaged.values()))
            notes.append(f"{counted(len(index.damaged), 'file')} will fail, such as: {first}")

    def columns(self) -> dict[str, Any]:
        frames = {"frame": self.frames} if self.frames.any() else {}
        return {"path": self.index.files.column()[self.leading], **frames}

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        return {"image": Pending.of(_Undecoded(self, rows, self._fetched(self.leading[rows])), len(rows))}

    def image(self, row: int, fetched: dict[int, bytes]) -> Array:
        return self.rendering(self._slices(int(self.leading[row]), [int(self.frames[row])], fetched), self.dtype)[0]


@dataclass(frozen=True, eq=False)
class _Undecoded:
    source: Frames
    rows: Indices
    fetched: dict[int, bytes]

    def sizes(self, rows: Indices) -> Array:
        return self.source.index.sizes(self.source.leading[self.rows[rows]])

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        held: dict[int, Array] = {}
        size = 0
        for slot in rows.tolist():
            held[slot] = self.source.image(int(self.rows[slot]), self.fetched)
            size += held[slot].nbytes
            if size >= _GROUP_BYTES or slot == rows[-1]:
                yield from decoded_groups(list(held), list(held.values()))
                held, size = {}, 0


class Volumes(_Pixels):
    """A volume for each stack of slices."""

    def __init__(
        self, index: Index, rendering: Rendering, stacks: list[Stack], notes: list[str], orient: str | None = None
    ) -> None:
        used = np.concatenate([stack.files for stack in stacks])
        super().__init__(index, rendering, np.array([stack.files[0] for stack in stacks]), used, notes)
        self.orient, self._stacks = orient, stacks
        self.frames = np.array([stack.frames[0] for stack in stacks])
        shapes = [stack.turn.sizes((len(stack.files), *self._shape[:2])) for stack in stacks]
        self.schema = {"volume": Volume((*common_shape(shapes), self._shape[2]), self.dtype)}

    @property
    def axes_by_plane(self) -> dict[int, str]:
        """What `concat` asks of other scans whose slices lie in these planes. Irregular series may not agree."""
        found = {stack.axes for stack in self._stacks if stack.axes and (self.orient or len(stack.files) > 1)}
        planes = {line_of(axes[2]): axes for axes in sorted(found)}
        return planes if len(planes) == len(found) else {}

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        axes = {stack.axes for stack in self._stacks}
        return super().reader_options(names) | {"series": True, "orient": axes.pop() if len(axes) == 1 else None}

    def fingerprint(self) -> str:
        return digest(super().fingerprint(), self.orient) if self.orient else super().fingerprint()

    def stamp(self) -> str:
        return digest(super().stamp(), self.orient)

    def columns(self) -> dict[str, Any]:
        paths = self.index.files.names(self.leading)
        folders = [path.rpartition("/")[0] for path in paths]
        apart = all(folders) and len(set(folders)) == len(folders)
        spacing = np.array([stack.spacing for stack in self._stacks], np.float32)
        return {"path": folders if apart else paths, "spacing": spacing}

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        return {"volume": Pending.of(_Unread(self, [self._stacks[row] for row in rows.tolist()]), len(rows), axes=3)}

    def slices(self, files: Indices, frames: Indices) -> list[Slice]:
        """These frames of these files, each of which is opened once."""
        work.enter("read")
        fetched, own = self._fetched(files), defaultdict(list)
        for file, frame in zip(files.tolist(), frames.tolist(), strict=True):
            own[file].append(frame)
        listed = list(own)

        def of_file(slot: int) -> list[Slice]:
            try:
                return self._slices(listed[slot], own[listed[slot]], fetched)
            except DataError as error:
                raise DataError(f"{self.index.files.locate(listed[slot])}: {error}") from error

        # The frames of several files may alternate.
        parts = dict(zip(listed, map(iter, work.each(of_file, len(listed))), strict=True))
        return [next(parts[file]) for file in files.tolist()]


@dataclass(frozen=True, eq=False)
class _Unread(VolumeSource):
    source: Volumes
    stacks: list[Stack]

    def open(self, row: int) -> Voxels:
        stack = self.stacks[row]
        return stack.turn.voxels(_Series(self.source, stack))

    def sizes(self, rows: Indices) -> Array:
        stacks = [self.stacks[row] for row in rows.tolist()]
        planes = self.source.index.sizes(np.array([stack.files[0] for stack in stacks])).tolist()
        return np.array([s.turn.sizes((len(s.files), *plane)) for s, plane in zip(stacks, planes, strict=True)])


class _Series(Voxels):
    """A slice is decoded when a box first needs it. The middle one gives the window, and so comes first."""

    def __init__(self, source: Volumes, stack: Stack) -> None:
        self._source, self._stack, self._lock = source, stack, threading.Lock()
        self._decoded: dict[int, Slice] = {}
        count = len(stack.files)
        # A deflated file is inflated whole for any of its frames.
        if source.index.header(int(stack.files[0])).offset is None:
            self._slices(range(count))
        (self._middle,) = self._slices(range(count // 2, count // 2 + 1))
        height, width, channels = self._middle.stored.shape
        is_palette = channels == 1 and not self._middle.is_grey and source.rendering.values != "stored"
        super().__init__((count, height, width), 3 if is_palette else channels, source.dtype)
        if source.rendering.needs_all(self._middle):
            self.whole()

    def _read(self, box: Box) -> Array:
        slices = self._slices(range(box[0].start, box[0].stop))
        if slices[0].stored[box[1:]].shape != slices[0].stored.shape:
            slices = [replace(each, stored=each.stored[box[1:]]) for each in slices]
        return self._source.rendering(slices, self.dtype, self._middle)

    def _slices(self, places: range) -> list[Slice]:
        with self._lock:
            decoded, stack = self._decoded, self._stack
            if missing := [place for place in places if place not in decoded]:
                decoded.update(
                    zip(missing, self._source.slices(stack.files[missing], stack.frames[missing]), strict=True)
                )
            return [decoded[place] for place in places]
