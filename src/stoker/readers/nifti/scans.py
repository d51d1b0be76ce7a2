"""The `volume`, `spacing` and `mask` columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Mask, Plain, Volume
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import Refusal
from stoker.core.values import Array, Batch, Indices, evenly_spread
from stoker.kernels.volumes.voxels import Opened, VolumeSource, Voxels
from stoker.readers.axes import Turn
from stoker.readers.each_file import each_file, every_file
from stoker.readers.nifti.files import grids_of, read_file, read_grid
from stoker.readers.nifti.format import NIFTI
from stoker.readers.nifti.grid import Grid, alignment
from stoker.readers.nifti.values import Channels, values_of
from stoker.storage.files.found import Files

_FORMAT = 4
_PROBED = 32
#: The remote files of a batch are fetched together if they hold no more than this, and otherwise one by one.
_FETCHED_BYTES = 128 << 20


class Scans:
    """A batch reads the headers. Voxels are read a sample at a time, once the steps have said which are needed.

    `files` holds each sample's first channel, and each of `channels` holds one more.
    """

    format = NIFTI
    #: Spacing is taken as version 1 bundles took it.
    version_1 = False

    def __init__(
        self, files: Files, masks: Files | None, channels: Sequence[Files], orient: str | None, align: str
    ) -> None:
        self.files, self.masks, self.channels, self.orient, self.align = files, masks, channels, orient, align
        #: The axes that every volume has, if they are known. `probe` finds them where `orient` does not give them.
        self.axes = orient
        self._example, self._assorted, self._all_placed = "", False, False
        #: The bytes of the largest sample that was probed.
        self._largest = 0
        self.schema: dict[str, Kind] = {"volume": Volume((None,) * 4, "float32"), "spacing": Plain((3,), "float32")}
        if masks is not None:
            self.schema["mask"] = Mask((None,) * 3, "int32")

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        work.enter("decode")
        pixels, listed = [name for name in names if name != "spacing"], rows.tolist()
        is_remote = not (self.files.on_disk or self.files.local_copy)
        sources: list[VolumeSource]
        if pixels and is_remote and len(rows) * self._largest <= _FETCHED_BYTES:
            scans, *volumes = zip(
                *each_file(self.files, lambda slot: self._fetched(listed[slot], pixels), len(rows)), strict=True
            )
            sources = list(map(Opened, volumes))
        else:
            scans = tuple(each_file(self.files, lambda slot: read_grid(self.files, listed[slot]), len(rows)))
            sources = [_Unread(self, listed, scans, name == "mask") for name in pixels]
        spacings = np.array(list(map(self._spacing, scans)))
        batch = {name: Pending.of(own, len(rows), name == "mask", 3) for name, own in zip(pixels, sources, strict=True)}
        return {name: batch.get(name, spacings) for name in names}

    def open(self, row: int, scan: Grid, is_mask: bool, lazily: bool = True) -> Voxels:
        """The volume or the mask of a row whose header has been read."""
        work.enter("decode")
        if is_mask:
            return self.turn(scan).voxels(self._aligned(self.masks or self.files, row, scan, lazily))
        grid, stored = read_file(self.files, row, lazily)
        if grid.head != scan.head:
            raise self.files.changed(row)
        return self._volume(row, scan, stored, lazily)

    def stored(self, name: str) -> Array | None:
        return self._spacings if name == "spacing" else None

    def file_of(self, row: int, name: str) -> str:
        return (self.masks if name == "mask" and self.masks else self.files).locate(row)

    @property
    def axes_by_plane(self) -> dict[int, str]:
        """What `concat` asks of other scans: these axes, in whichever plane their slices lie."""
        return dict.fromkeys(range(3), self.axes) if self.axes else {}

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        """Other scans are turned onto the same axes."""
        orient = self.axes if self._all_placed else self.orient
        return {"orient": orient, "align": self.align, "channel_files": bool(self.channels)}

    def fingerprint(self) -> str:
        return digest(self.files.fingerprint(), self.orient) if self.orient else self.files.fingerprint()

    def stamp(self) -> str:
        stamps = [files and files.stamp() for files in (self.files, self.masks, *self.channels)]
        return digest(_FORMAT, stamps, self.orient, self.align)

    def probe(self) -> None:
        """Refuse now what a sample of the headers shows would be refused later. Damage waits until it is read."""
        rows = evenly_spread(len(self), _PROBED)
        listings = [self.files, *self.channels, *([] if self.masks is None else [self.masks])]
        scans, *others = (grids_of(files, rows) for files in listings)
        readable = [grid for grid in scans if grid]
        self._largest = max((grid.end for grid in readable), default=0) * len(listings)
        # Files with different numbers of channels feed no one model. Among them, sizes alone are no claim of axes.
        self._assorted = len({grid.channels for grid in readable}) > 1
        if not self.orient and (example := next(filter(self._claims_axes, readable), None)):
            self.axes, self._example = example.axes, example.path
        self._all_placed = all(map(self._claims_axes, readable))
        for grid in readable:
            self.turn(grid)
        for files, grids in zip(listings[1:], others, strict=True):
            for scan, other in zip(scans, grids, strict=True):
                if scan and other:
                    self._alignment(other, scan, files is self.masks)

    @cached_property
    def _spacings(self) -> Array:
        scans = every_file(self.files, lambda row: self._spacing(read_grid(self.files, row)), "Reading spacings")
        return np.stack(scans)

    def _spacing(self, scan: Grid) -> Array:
        return (scan.stated_spacing if self.version_1 else scan.spacing)[list(self.turn(scan).order)]

    def _fetched(self, row: int, names: Sequence[str]) -> list[Any]:
        """A row's header and these columns, with each file opened once."""
        scan, stored = read_file(self.files, row, False) if "volume" in names else (read_grid(self.files, row), None)
        volume = stored and self._volume(row, scan, stored, False)
        return [scan, *(volume if name == "volume" else self.open(row, scan, True, False) for name in names)]

    def _volume(self, row: int, scan: Grid, stored: Voxels, lazily: bool) -> Voxels:
        parts = [values_of(scan, stored, False), *(self._aligned(files, row, scan, lazily) for files in self.channels)]
        return self.turn(scan).voxels(Channels(parts) if self.channels else parts[0])

    def _aligned(self, files: Files, row: int, scan: Grid, lazily: bool) -> Voxels:
        is_mask = files is self.masks
        grid, stored = read_file(files, row, lazily)
        return self._alignment(grid, scan, is_mask).voxels(values_of(grid, stored, is_mask))

    def _alignment(self, grid: Grid, scan: Grid, is_mask: bool) -> Turn:
        if is_mask and grid.channels != 1:
            raise Refusal(
                f"cannot use {grid.path}: a mask holds one class number a voxel, but this holds {grid.channels}. "
                "To keep them all, read the masks with a read_nifti of their own."
            )
        return alignment(grid, scan, self.align)

    def _claims_axes(self, scan: Grid) -> bool:
        return bool(scan.affines) and not (self._assorted and scan.has_only_sizes)

    def turn(self, scan: Grid) -> Turn:
        if self.orient:
            if scan.axes is None:
                raise Refusal(
                    f"cannot turn {scan.path} to {self.orient}: its header does not say which way its axes point. "
                    "Leave out orient= to read it as it is stored."
                )
            return Turn.between(scan.axes, self.orient)
        if self.axes and self._claims_axes(scan) and scan.axes != self.axes:
            raise Refusal(
                f"the axes of {scan.path} are {scan.axes}, and those of {self._example} are {self.axes}, so one would "
                f'be mirrored or turned against the other. Pass orient="{self.axes}" to turn them all one way.'
            )
        return Turn()


@dataclass(frozen=True, eq=False)
class _Unread(VolumeSource):
    source: Scans
    rows: list[int]
    scans: Sequence[Grid]
    is_mask: bool

    def open(self, row: int) -> Voxels:
        return self.source.open(self.rows[row], self.scans[row], self.is_mask)

    def sizes(self, rows: Indices) -> Array:
        scans = map(self.scans.__getitem__, rows.tolist())
        return np.array([self.source.turn(scan).sizes(scan.shape) for scan in scans], np.int64)
