"""Where a file's voxels lie, and whether two files' voxels lie in the same places."""

import contextlib
import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.readers.axes import Turn, axes_of

_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}
#: What scripts write in place of a position: the identity, and ITK's identity, whose x and y point the other way.
_BLANKS = (np.eye(4), np.diag([-1.0, -1, 1, 1]))
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Grid:
    """A NIfTI header. Shapes and spacings are along the depth, height and width."""

    header: Any
    path: str
    #: The file's first bytes, and whether they had to be inflated.
    head: bytes
    packed: bool
    slope: float
    inter: float

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.header.get_data_dtype())

    @cached_property
    def count(self) -> int:
        """How many values it stores."""
        return math.prod(map(int, self.header.get_data_shape()))

    @cached_property
    def offset(self) -> int:
        """Where the voxels begin. Some writers leave that 0."""
        return int(max(self.header.get_data_offset(), self.header.single_vox_offset))

    @cached_property
    def end(self) -> int:
        return self.offset + self.count * self.dtype.itemsize

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*self.header.get_data_shape(), 1, 1)[2::-1] if self.header["dim"][0] else (1, 1, 1)

    @cached_property
    def channels(self) -> int:
        return math.prod(self.header.get_data_shape()[3:]) * (len(self.header.get_data_dtype()) or 1)

    @cached_property
    def unit(self) -> float | None:
        """In millimetres, if the header says."""
        return _MILLIMETRES.get(int(self.header["xyzt_units"]) & 7)

    @cached_property
    def stated_spacing(self) -> Array:
        return np.array([*self.header.get_zooms(), 1.0, 1.0][2::-1], np.float32) * np.float32(self.unit or 1)

    @cached_property
    def spacing(self) -> Array:
        # A tool that changes only the sform leaves the voxel sizes as they were. One into another space may stretch.
        if self.affines and self.header["sform_code"] and self.header["qform_code"] in (0, self.header["sform_code"]):
            sizes = np.linalg.norm(self.affines[0][:3, 2::-1], axis=0)
            spacing = (sizes * (self.unit or 1)).astype(np.float32)
            if abs(sizes - 1).max() > 1e-3 and not np.allclose(spacing, self.stated_spacing, rtol=1e-3, atol=0):
                return spacing
        if self.header["sform_code"]:
            return self.stated_spacing
        # nibabel has put 1 in place of a size that is missing.
        missing = np.frombuffer(self.head, self.header.structarr.dtype, 1)["pixdim"][0, 3:0:-1] == 0
        return np.where(missing & (np.array(self.shape) > 1), np.float32("nan"), self.stated_spacing)

    @cached_property
    def affines(self) -> list[Array]:
        """Those of the sform and the qform that are filled in. The first is the one that counts."""
        forms = [self.header.get_sform(coded=True)[0]]
        with contextlib.suppress(Exception):  # nibabel refuses a malformed qform, which the sform makes harmless.
            forms.append(self.header.get_qform(coded=True)[0])
        return [form for form in forms if form is not None and np.isfinite(form).all() and np.linalg.det(form)]

    @cached_property
    def axes(self) -> str | None:
        return axes_of(self.affines[0][:3, :3]) if self.affines else None

    @cached_property
    def has_only_sizes(self) -> bool:
        """Whether the affine is the voxel sizes alone, with no origin and no turn."""
        return all(np.array_equal(form, np.diag(abs(form.diagonal()))) for form in self.affines)

    def __str__(self) -> str:
        origin = self.affines[0][:3, 3] * (self.unit or 1)
        return f"axes {self.axes}, spacing {_shown(self.spacing[::-1])} and origin {_shown(origin)}"


@lru_cache(maxsize=4096)
def alignment(other: Grid, scan: Grid, align: str) -> Turn:
    """What brings a mask or a channel onto its scan's axes, which the tool that wrote it may have turned."""
    placed = align == "header" and other.affines and scan.affines
    turns = [_turn(other, scan, affine) for affine in scan.affines] if placed else [Turn()]
    fitting = {turn for turn in turns if turn is not None}
    if turns[0] == Turn() or len(fitting) == 1:
        turn = turns[0] or fitting.pop()
    elif fitting:
        raise Refusal(
            f"{other.path} fits {scan.path} in two ways, since that scan's sform and qform disagree. "
            'If they match voxel for voxel, pass align="voxels". Otherwise, mend the scan\'s header.'
        )
    elif other.shape != scan.shape or any(np.array_equal(other.affines[0], blank) for blank in _BLANKS):
        turn = Turn()
    else:
        raise Refusal(
            f"{other.path} does not lie where {scan.path} does: it has {other}, and the scan has {scan}. "
            'Resample it onto the scan. If only its header is wrong, pass align="voxels" to take it voxel for voxel.'
        )
    if turn.sizes(other.shape) != scan.shape:
        raise Refusal(
            f"cannot use {other.path}: it has shape {other.shape[::-1]}, but its scan has {scan.shape[::-1]}. "
            f"Resample it onto {scan.path}."
        )
    return turn


def _turn(other: Grid, scan: Grid, affine: Array) -> Turn | None:
    """The turn, if there is one, that puts each voxel of `other` on one of the scan's."""
    # A file that states no unit was given its affine by the other.
    scale = other.unit / scan.unit if other.unit and scan.unit else 1
    mapping = np.linalg.solve(affine, np.diag([scale, scale, scale, 1]) @ other.affines[0])
    turn = Turn.between(axes_of(mapping[:3, :3]), "RAS")
    if turn.sizes(other.shape) != scan.shape:
        return None
    corners = (_CORNERS * (np.array(other.shape) - 1))[:, ::-1]
    found = (corners @ mapping[:3, :3].T + mapping[:3, 3])[:, ::-1]
    wanted = (_CORNERS[:, turn.order] ^ turn.mirrored) * (np.array(scan.shape) - 1)
    # In voxels. Rounded directions, and a qform's float32 quaternion, err more the further they reach.
    tolerance = min(0.45, 0.1 + 0.001 * max(scan.shape))
    return turn if abs(found - wanted).max() <= tolerance else None


def _shown(numbers: Array) -> str:
    return f"({', '.join(f'{number:g}' for number in numbers.tolist())})"
