"""DICOM as stoker 0.1 read it, for the bundles that it exported."""

from collections import defaultdict
from dataclasses import replace

from stoker.dataset.dataset import Dataset
from stoker.readers.dicom.format import DICOM
from stoker.readers.dicom.grouping import groups_of
from stoker.readers.dicom.header import Header
from stoker.readers.dicom.index import Index, index_of
from stoker.readers.dicom.reader import dataset_of
from stoker.readers.dicom.series import Stack
from stoker.readers.dicom.slices import Member, Slices
from stoker.readers.dicom.sources import Frames, Volumes
from stoker.readers.dicom.tags import checked_tags
from stoker.readers.dicom.values import Rendering
from stoker.storage.files.finding import Where
from stoker.storage.files.found import find_files

_REPEATS = ("EchoNumbers", "TemporalPositionIdentifier", "TemporalPositionIndex", "AcquisitionNumber", "ImageType")


def version_1_dicom(
    source: Where,
    series: bool = False,
    values: str = "display",
    tags: str | tuple[str, ...] = (),
    window: tuple[float, float] | None = None,
) -> Dataset:
    keywords, rendering = checked_tags(tags), Rendering(values, window)
    index = index_of(find_files(source, DICOM), keywords, series, _Index)
    if not series:
        return dataset_of(Frames(index, rendering, []), keywords)
    volumes = [part for group in groups_of(index) for part in _parted(group)]
    stacks = [Stack.of(each, None, each.usual_step if each.covered > 1 and each.axes else None) for each in volumes]
    stacks.sort(key=lambda stack: int(stack.files.min()))
    return dataset_of(Volumes(index, rendering, stacks, []), keywords)


class _Index(Index):
    def header(self, file: int) -> Header:
        header = super().header(file)
        # A dose's frames were in their stored order.
        placed = header.dose_scaling is None or header.count == 1
        frames = [replace(frame, tags={}, position=frame.position if placed else []) for frame in header.frames]
        return replace(
            header,
            frames=frames,
            padding=header.padding if header.layout["pixel_keyword"] == "PixelData" else [],
            angiogram=False,
            dose_scaling=None,
            low_bits=0,
            localizer=False,
            radiograph=False,
            concatenation="",
            frames_before=0,
            version_1=True,
        )


def _parted(members: list[Member]) -> list[Slices]:
    slices = Slices.of(members)
    labellings = ((member.folder, *(str(member.frame.labels.get(name)) for name in _REPEATS)) for member in members)
    for labels in zip(*labellings, strict=True) if slices.has_repeats else ():
        parts = defaultdict(list)
        for label, member in zip(labels, members, strict=True):
            parts[label].append(member)
        if len(parts) > 1 and all(2 * len(part) > slices.covered for part in parts.values()):
            return [whole for part in parts.values() for whole in _parted(part)]
    return [slices]
