"""The volumes of a dataset, and what becomes of those that are irregular."""

from dataclasses import dataclass

import numpy as np

from stoker.core.errors import DataError, Refusal, counted, some
from stoker.core.values import Indices
from stoker.readers.axes import Turn, line_of
from stoker.readers.dicom.grouping import Parted, Parting, groups_of, rejoined
from stoker.readers.dicom.index import Index
from stoker.readers.dicom.slices import Slices


@dataclass(frozen=True, eq=False)
class Stack:
    """One volume: each slice's file and frame, its final axes, the millimetres along them, and the turn onto them."""

    files: Indices
    frames: Indices
    axes: str | None
    spacing: tuple[float, ...]
    turn: Turn

    @classmethod
    def of(cls, slices: Slices, orient: str | None, step: float | None = None) -> "Stack":
        turn = Turn.between(slices.axes, orient) if orient and slices.axes else Turn()
        files, frames = np.array([member[:2] for member in slices.members], np.int64).T
        return cls(files, frames, orient or slices.axes, turn.sizes(slices.spacing(step)), turn)


def stacks_of(index: Index, irregular: str, orient: str | None, notes: list[str]) -> list[Stack]:
    """The volumes, in the order of their files. What is left out or kept irregular is added to `notes`."""
    parting = Parting(index)
    parted = [volume for group in rejoined(index, groups_of(index)) for volume in parting.volumes(Slices.of(group))]
    parted.sort(key=lambda volume: min(member.file for member in volume[0].members))
    if parting.copies:
        notes.append(f"Left out {counted(len(parting.copies), 'duplicate file')}: {some(parting.copies, 5)}.")
    volumes = _settled(index, parted, irregular, orient, notes)
    if orient is None and irregular != "keep":
        _check_axes(volumes)
    return [Stack.of(slices, orient) for slices in volumes]


def _settled(index: Index, parted: list[Parted], irregular: str, orient: str | None, notes: list[str]) -> list[Slices]:
    # A file whose header is damaged may belong to any series in its folder, and leaves no gap at either end.
    damaged = {index.files.name(file).rpartition("/")[0]: why for file, why in index.damaged.items()}
    faults = [_fault(index, slices, damaged) or fault for slices, fault in parted]
    unturned = [orient is not None and slices.axes is None for slices, _ in parted]
    sound = [slices for (slices, _), fault, bad in zip(parted, faults, unturned, strict=True) if not (fault or bad)]
    if any(unturned) and not (irregular == "drop" and sound):
        raise Refusal(
            f"cannot turn the series of {parted[unturned.index(True)][0].members[0].name} in {index.files.root} to "
            f"{orient}: its files do not say where they lie. Leave out orient="
            + (', or pass irregular="drop" to leave out such series.' if sound else ".")
        )
    found = list(dict.fromkeys([*index.damaged.values(), *filter(None, faults)]))
    if not found and len(sound) == len(parted):
        return sound
    summary = f"{len(parted) - len(sound):,} of {len(parted):,} series in {index.files.root}"
    if irregular == "keep":
        notes += [f"Kept {summary} that are irregular, without any damaged file.", *found]
        return [slices for slices, _ in parted]
    if irregular == "drop" and sound:
        notes += [f"Left out {summary} that are irregular.", *found]
        return sound
    failure = f"{summary} are irregular." if len(sound) < len(parted) else f"a series in {index.files.root} is lost."
    advice = 'Pass irregular="keep" to stack the slices that can be read as they are'
    advice += ', or irregular="drop" to leave out those series.' if sound else "."
    raise (DataError if index.damaged else Refusal)("\n  ".join([failure, *found[:3], advice]))


def _fault(index: Index, slices: Slices, damaged: dict[str, str]) -> str | None:
    if not damaged and not index.unfit:
        return None
    # A file of several frames is a volume by itself.
    reasons = (
        index.unfit.get(member.file) or (index.frames[member.file] == 1 and damaged.get(member.folder))
        for member in slices.members
    )
    return next((str(reason) for reason in reasons if reason), None)


def _check_axes(volumes: list[Slices]) -> None:
    """An axial and a sagittal series are two views. Two axial ones must not be mirrored or turned within the plane."""
    firsts: dict[int, tuple[str, str]] = {}
    for slices in volumes:
        if slices.covered > 1 and (axes := slices.axes):
            name = slices.members[0].name
            usual, example = firsts.setdefault(line_of(axes[2]), (axes, name))
            if axes != usual:
                raise Refusal(
                    f"the axes of the series of {name} are {axes}, and those of {example} are {usual}, so one would be "
                    f'mirrored or turned against the other. Pass orient="{usual}" to turn them all one way.'
                )
