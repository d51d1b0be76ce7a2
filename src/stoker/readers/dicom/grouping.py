"""Which frames form one volume."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stoker.readers.dicom.elements import CONTRASTS, IDENTITIES, PASSES, PRIVATE, TIMES, VECTORS, Frame
from stoker.readers.dicom.index import Index
from stoker.readers.dicom.slices import Member, Slices, is_placed

_SAME_DIRECTION = 1e-2
_FOLDER = "folder"
#: A volume's slices, and what is wrong with them, if anything.
Parted = tuple[Slices, str | None]


def groups_of(index: Index) -> list[list[Member]]:
    """Frames of one series, size and direction, so that a scout view stays out of its scan."""
    found: dict[tuple[Any, ...], list[list[Member]]] = defaultdict(list)
    names = index.files.names()
    for file in np.flatnonzero(index.frames).tolist():
        name, header = names[file], index.header(file)
        form = [header.layout[key] for key in ("rows", "columns", "samples_per_pixel", "photometric_interpretation")]
        holder = header.concatenation or (file if header.count > 1 or header.radiograph else None)
        # Some anonymisers give every series the same UID.
        groups = found[header.patient, header.series or name.rpartition("/")[0], holder, header.localizer, *form]
        for number in range(header.count):
            frame = header.frame(number)
            instance = next(iter(header.instance), math.nan) if holder is None else header.frames_before + number
            group = next((group for group in groups if _is_parallel(group[0].frame, frame)), None)
            if group is None:
                groups.append(group := [])
            group.append(Member(file, number, frame, instance, name))
    return [group for groups in found.values() for group in groups]


def rejoined(index: Index, groups: list[list[Member]]) -> list[list[Member]]:
    """Some anonymisers give each file a series UID of its own. Lone slices that are numbered along a grid are one."""
    lone: dict[tuple[Any, ...], list[Member]] = defaultdict(list)
    for member, *others in groups:
        if not others and is_placed(member.frame) and not (header := index.header(member.file)).localizer:
            number = str(member.frame.labels.get("SeriesNumber"))
            lone[header.patient, member.folder, number, *header.layout.values()].append(member)
    stacks = [members for members in lone.values() if _is_one_stack(members)]
    taken = {member.file for members in stacks for member in members}
    return stacks + [group for group in groups if group[0].file not in taken]


def _is_one_stack(members: list[Member]) -> bool:
    if len(members) < 3 or not all(_is_parallel(members[0].frame, member.frame) for member in members):
        return False
    steps = np.diff([member.instance for member in Slices.of(members).members])
    return bool((steps > 0).all() or (steps < 0).all()) and 2 * (abs(steps) == 1).sum() >= len(steps)


def _is_parallel(one: Frame, other: Frame) -> bool:
    if not (is_placed(one) and is_placed(other)):
        return is_placed(one) == is_placed(other)
    return math.dist(one.orientation, other.orientation) < _SAME_DIRECTION


class Parting:
    """Parts groups into volumes. `copies` gathers the files that were left out for being equal to another."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.copies: list[str] = []

    def volumes(self, slices: Slices) -> list[Parted]:
        for name in _identities(slices):
            parts = _parts(slices, _labels(slices, name))
            # An anonymiser may also give each file an identity of its own. A segment may well cover one slice.
            if parts and (name == "ReferencedSegmentNumber" or all(len(part.members) > 1 for part in parts)):
                return self._each(parts)
        if slices.fault is None:
            return [(slices, None)]
        if slices.has_repeats and (volumes := self._without_repeats(slices)):
            return volumes
        for name in (_FOLDER, "StackID"):
            parts = _parts(slices, _labels(slices, name))
            # Folders that follow on from each other may be one series, split up for a disc.
            if parts and all(part.covered > 1 for part in parts) and (name != _FOLDER or _overlap(parts)):
                return self._each(parts)
        return [(slices, slices.fault)]

    def _each(self, parts: list[Slices]) -> list[Parted]:
        return [volume for part in parts for volume in self.volumes(part)]

    def _without_repeats(self, slices: Slices) -> list[Parted]:
        """A series that covers its places more than once, parted by what makes whole volumes of it."""
        nearly = None
        for name, labels in _labellings(slices):
            parts = _parts(slices, labels)
            least = min((part.covered for part in parts), default=0)
            if least == slices.covered:
                return self._each(parts)
            # A label that changes from slice to slice would leave crumbs, not volumes.
            if nearly is None and 2 * least > slices.covered and name not in TIMES:
                nearly = name, parts
        if (originals := self._originals(slices)) is not None:
            return self.volumes(originals)
        if nearly is None:
            return []
        name, parts = nearly
        if name in (_FOLDER, "StackID", *PASSES):
            return self._each(parts)
        return [(volume, fault or _shortfall(volume, slices, name)) for volume, fault in self._each(parts)]

    def _originals(self, slices: Slices) -> Slices | None:
        """Without the files that are copies, byte for byte, if there are any."""
        alike: dict[tuple[int, int], list[int]] = defaultdict(list)
        for file in sorted({member.file for member in slices.members}):
            header = self.index.header(file)
            alike[header.checksum, header.size].append(file)
        copies: set[int] = set()
        for files in (files for files in alike.values() if len(files) > 1):
            contents = self.index.files.contents(np.array(files))
            copies.update(file for slot, file in enumerate(files) if contents.index(contents[slot]) < slot)
        self.copies += [self.index.files.name(file) for file in sorted(copies)]
        return Slices.of([member for member in slices.members if member.file not in copies]) if copies else None


def _identities(slices: Slices) -> list[str]:
    """The labels that part these slices even where they would fit together."""
    names = [*IDENTITIES, *VECTORS]
    # Without places, no repeat shows that there are several echoes.
    if not is_placed(slices.members[0].frame):
        names += CONTRASTS
    # The folders of one series carry on its count.
    numbered = {(member.instance, member.folder) for member in slices.members if not math.isnan(member.instance)}
    if len({number for number, _ in numbered}) < len(numbered):
        names.append(_FOLDER)
    return names


def _overlap(parts: list[Slices]) -> bool:
    ends = np.array(sorted((part.places[0], part.places[-1]) for part in parts))
    return bool((ends[1:, 0] < ends[:-1, 1]).any())


def _shortfall(volume: Slices, whole: Slices, name: str) -> str | None:
    if volume.covered == whole.covered:
        return None
    return (
        f"The volume of {volume.members[0].name} has {volume.covered} slices, "
        f"where its series, parted by {name}, has {whole.covered} places."
    )


def _labellings(slices: Slices) -> Iterator[tuple[str, Sequence[Any]]]:
    """Each way to label the slices, with its name."""
    for name in (_FOLDER, "StackID", *CONTRASTS, *PASSES):
        yield name, _labels(slices, name)
    for tag in PRIVATE:
        yield f"the private element {tag:08X}", _labels(slices, str(tag))
    indices = _labels(slices, "DimensionIndexValues")
    for axis in range(max(map(len, indices))):
        yield "DimensionIndexValues", [index[axis : axis + 1] for index in indices]
    for name in TIMES:
        labels = list(zip(slices.ranks.tolist(), _labels(slices, name), strict=True))
        if all(time for _, time in labels) and len(set(labels)) == len(labels):
            order = {label: slot for slot, label in enumerate(sorted(labels))}
            starts = np.searchsorted(slices.ranks, slices.ranks).tolist()
            yield name, [order[label] - start for label, start in zip(labels, starts, strict=True)]


def _labels(slices: Slices, name: str) -> list[tuple[Any, ...]]:
    if name == _FOLDER:
        return [(member.folder,) for member in slices.members]
    return [tuple(member.frame.labels.get(name, ())) for member in slices.members]


def _parts(slices: Slices, labels: Sequence[Any]) -> list[Slices]:
    """The slices of each label, in the labels' order. None if they all have the same."""
    parts = defaultdict(list)
    for label, member in zip(labels, slices.members, strict=True):
        parts[label].append(member)
    return [Slices.of(parts[label]) for label in sorted(parts)] if len(parts) > 1 else []
