"""The slices of one volume: their order, their spacing, and whether they lie on an even grid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stoker.core.values import Array
from stoker.readers.axes import axes_of
from stoker.readers.dicom.elements import Frame

_SAME_PLACE_MM = 1e-3
#: How far a slice may lie from its place on an even grid, as a share of the step.
_EVEN = 0.1
#: Some scanners round positions to a tenth of a millimetre.
_ROUNDING_MM = 0.11


class Member(NamedTuple):
    """A frame of a file."""

    file: int
    number: int
    frame: Frame
    instance: float
    name: str

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]


def is_placed(frame: Frame) -> bool:
    return len(frame.position) == 3 and len(frame.orientation) == 6 and any(frame.orientation)


@dataclass(frozen=True, eq=False)
class Slices:
    """Parallel slices along their normal, and their places on it. Without geometry, by their numbers."""

    members: list[Member]
    places: Array

    @classmethod
    def of(cls, members: list[Member]) -> "Slices":
        places = instances = np.array([member.instance for member in members], np.float64)
        if is_placed(members[0].frame):
            places = np.array([member.frame.position for member in members]) @ _directions(members[0].frame)[2]
        order = np.lexsort((instances, places))
        return cls([members[slot] for slot in order], places[order])

    @cached_property
    def ranks(self) -> Array:
        """Which of the distinct places each slice lies in."""
        return np.concatenate([[0], np.cumsum(~(np.diff(self.places) <= _SAME_PLACE_MM))])

    @property
    def covered(self) -> int:
        return int(self.ranks[-1]) + 1

    @property
    def has_repeats(self) -> bool:
        return self.covered < len(self.members)

    @cached_property
    def axes(self) -> str | None:
        """DICOM's x and y grow towards the left and the back."""
        first = self.members[0].frame
        if not is_placed(first):
            return None
        directions = _directions(first)
        return axes_of((directions * [-1, -1, 1]).T) if abs(np.linalg.det(directions)) > 0 else None

    @property
    def usual_step(self) -> float:
        steps = np.diff(self.places)
        apart = np.sort(steps[steps > _SAME_PLACE_MM])
        return float(apart[(len(apart) - 1) // 2])

    def spacing(self, step: float | None = None) -> tuple[float, ...]:
        """Millimetres between slices, rows and columns; NaN where there is no one answer. `step` sets the first."""
        first = self.members[0].frame
        plane = first.pixel_spacing if len(first.pixel_spacing) == 2 else [math.nan] * 2
        if not is_placed(first) or self.covered == 1:
            return abs(next(iter(first.thickness), math.nan)), *plane
        if step is None:
            mean = float(self.places[-1] - self.places[0]) / (self.covered - 1)
            # The mean undoes the rounding of positions, and the usual step that of floats.
            step = self.usual_step if math.isclose(self.usual_step, mean, rel_tol=1e-3) else mean
            step = math.nan if self.has_repeats or self._gap() else step
        return step, *plane

    @cached_property
    def fault(self) -> str | None:
        """Why these are no even grid, as a sentence."""
        if len(self.members) == 1:
            return None
        steps = np.diff(self.places)
        if np.isnan(steps).any():
            return f"{self._between(int(np.isnan(steps).argmax()))} have no position or number to order them by."
        if self.has_repeats:
            return f"{self._between(int(steps.argmin()))} lie in the same place, and nothing parts them into volumes."
        return self._gap() or self._resizing() or self._stray()

    def _gap(self) -> str | None:
        usual, placed = self.usual_step, is_placed(self.members[0].frame)
        even = np.linspace(self.places[0], self.places[-1], len(self.places))
        if abs(self.places - even).max() <= max(_EVEN * usual, min(_ROUNDING_MM, 2 * _EVEN * usual)):
            return None
        steps = np.diff(self.places)
        worst, unit = int(abs(steps - usual).argmax()), " mm" if placed else " in InstanceNumber"
        return f"There is a gap of {steps[worst]:.4g}{unit} between {self._between(worst)}, where {usual:.4g} is usual."

    def _resizing(self) -> str | None:
        sizes = np.array([(*member.frame.pixel_spacing, math.nan, math.nan)[:2] for member in self.members])
        changes = (abs(np.diff(sizes, axis=0)) > 0.01 * sizes[1:]).any(axis=1)
        return f"{self._between(int(changes.argmax()))} differ in PixelSpacing." if changes.any() else None

    def _stray(self) -> str | None:
        """Slices follow one line. It need not be their normal: a CT gantry is often tilted."""
        first = self.members[0].frame
        if not is_placed(first):
            return None
        positions = np.array([member.frame.position for member in self.members])
        line = np.linspace(positions[0], positions[-1], len(positions))
        shifts = np.linalg.norm((positions - line) @ _directions(first)[:2].T, axis=1)
        if shifts.max() <= max(*first.pixel_spacing, self.usual_step, _ROUNDING_MM):
            return None
        return f"{self._name(int(shifts.argmax()))} lies {shifts.max():.3g} mm to the side of its series."

    def _between(self, step: int) -> str:
        return f"{self._name(step)} and {self._name(step + 1)}"

    def _name(self, slot: int) -> str:
        member = self.members[slot]
        shared = sum(other.file == member.file for other in self.members) > 1
        return f"{member.name} (frame {member.number})" if shared else member.name


def _directions(frame: Frame) -> Array:
    """Along a row, down a column, and the normal."""
    across, down = frame.orientation[:3], frame.orientation[3:]
    return np.array([across, down, np.cross(across, down)])
