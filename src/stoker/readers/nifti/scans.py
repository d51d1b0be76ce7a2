"""The `volume`, `spacing` and `mask` columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Mask, Plain, Volume
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import Refusal
from stoker.core.values import Array, Batch, Indices, evenly_spread, stacked
from stoker.readers.axes import Turn
from stoker.readers.each_file import each_file, every_file
from stoker.readers.nifti.files import class_numbers, grids_of, read_file, volume_of
from stoker.readers.nifti.format import NIFTI
from stoker.readers.nifti.grid import Grid, alignment
from stoker.storage.files.found import Files

_FORMAT = 3
_PROBED = 32


class Scans:
    """A file is opened for each sample, and its voxels are read only if the batch needs them.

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
        self.schema: dict[str, Kind] = {"volume": Volume((None,) * 4, "float32"), "spacing": Plain((3,), "float32")}
        if masks is not None:
            self.schema["mask"] = Mask((None,) * 3, "int32")

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        samples = each_file(self.files, lambda slot: self._sample(int(rows[slot]), names), len(rows))
        return {name: stacked([sample[name] for sample in samples]) for name in names}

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
        # Files with different numbers of channels feed no one model. Among them, sizes alone are no claim of axes.
        self._assorted = len({grid.channels for grid in readable}) > 1
        if not self.orient and (example := next(filter(self._claims_axes, readable), None)):
            self.axes, self._example = example.axes, example.path
        self._all_placed = all(map(self._claims_axes, readable))
        for grid in readable:
            self._turn(grid)
        for files, grids in zip(listings[1:], others, strict=True):
            for scan, other in zip(scans, grids, strict=True):
                if scan and other:
                    self._alignment(other, scan, files is self.masks)

    @cached_property
    def _spacings(self) -> Array:
        return np.stack(every_file(self.files, lambda row: self._sample(row, ())["spacing"], "Reading spacings"))

    def _sample(self, row: int, names: Sequence[str]) -> Batch:
        work.enter("decode")
        scan, voxels = read_file(self.files, row, volume_of if "volume" in names else None)
        turn = self._turn(scan)
        spacing = scan.stated_spacing if self.version_1 else scan.spacing
        sample = {"spacing": spacing[list(turn.order)]}
        if voxels is not None:
            more = [self._aligned(files, row, scan) for files in self.channels]
            sample["volume"] = turn.voxels(np.concatenate([voxels, *more], axis=3) if more else voxels)
        if self.masks is not None and "mask" in names:
            sample["mask"] = turn.voxels(self._aligned(self.masks, row, scan))
        # NumPy calls an axis of one voxel contiguous even if it is mirrored, and torch refuses its stride.
        return {name: np.array(array, order="C", copy=min(array.strides) < 0 or None) for name, array in sample.items()}

    def _aligned(self, files: Files, row: int, scan: Grid) -> Array:
        is_mask = files is self.masks
        grid, voxels = read_file(files, row, class_numbers if is_mask else volume_of)
        return self._alignment(grid, scan, is_mask).voxels(voxels)

    def _alignment(self, grid: Grid, scan: Grid, is_mask: bool) -> Turn:
        if is_mask and grid.channels != 1:
            raise Refusal(
                f"cannot use {grid.path}: a mask holds one class number a voxel, but this holds {grid.channels}. "
                "To keep them all, read the masks with a read_nifti of their own."
            )
        return alignment(grid, scan, self.align)

    def _claims_axes(self, scan: Grid) -> bool:
        return bool(scan.affines) and not (self._assorted and scan.has_only_sizes)

    def _turn(self, scan: Grid) -> Turn:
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
