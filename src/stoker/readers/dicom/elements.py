"""What a file says of each of its frames: its values, its place, and what tells it from others in that place."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stoker.readers.dicom.quick_header import Skimmed, entry
from stoker.readers.dicom.tags import listed, numbers, tag_value

#: Slices that differ in one of these were never one volume.
IDENTITIES = ("StudyInstanceUID", "FrameOfReferenceUID", "SeriesNumber", "Modality", "ReferencedSegmentNumber")
#: The same, in nuclear medicine, where each holds a value for every frame of the file.
VECTORS = ("EnergyWindowVector", "DetectorVector", "RRIntervalVector", "TimeSlotVector")
#: What scanners vary while they cover the same places again.
CONTRASTS = (
    "EchoNumbers",
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "EffectiveEchoTime",
    "EchoTime",
    "DiffusionBValue",
    "DiffusionGradientOrientation",
    "ComplexImageComponent",
    "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase",
    "InversionTime",
    "InversionTimes",
    "FlipAngle",
    "ASLContext",
)
#: These too, but a series may cover other places each time.
PASSES = ("AcquisitionNumber", "ImageType", "FrameType", "SequenceName", "ConvolutionKernel", "KVP")
#: These differ a little from slice to slice, so only their order within a place counts.
TIMES = (
    "TriggerTime",
    "NominalCardiacTriggerDelayTime",
    "FrameReferenceTime",
    "FrameAcquisitionDateTime",
    "AcquisitionDateTime",
    "AcquisitionTime",
)
#: Where older scanners keep the b-value and its direction (Siemens, GE, Philips), and GE the magnitude or phase.
PRIVATE = (0x0019100C, 0x0019100E, 0x00431039, 0x20011003, 0x0043102F)
_LABELS = (*IDENTITIES, "StackID", *CONTRASTS, *PASSES, *TIMES, "DimensionIndexValues")


@dataclass(frozen=True)
class Frame:
    """One frame's values and place. Lists are empty where the file does not say."""

    slope: float
    intercept: float
    window: list[float]
    function: str
    #: The values of the tags that were asked for, where they are not those of the file's first frame.
    tags: dict[str, Any] = field(default_factory=dict)
    # The rest is read only for series.
    position: list[float] = field(default_factory=list)
    orientation: list[float] = field(default_factory=list)
    pixel_spacing: list[float] = field(default_factory=list)
    thickness: list[float] = field(default_factory=list)
    labels: dict[str, Any] = field(default_factory=dict)


class Elements:
    """A frame's elements: its own functional groups, then the shared ones, then the file's."""

    def __init__(self, dataset: Any, frame: int, *others: Any) -> None:
        own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
        groups = [*own[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or ())]
        macros = (macro for group in groups for macro in group if macro.VR == "SQ" and not macro.is_private)
        items = [macro.value[0] for macro in macros if macro.value]
        items += [inner for item in items for inner in item.get("DiffusionGradientDirectionSequence") or ()]
        self._holders: dict[int, list[Any]] = {}
        for item in items:
            for tag in item.keys():  # noqa: SIM118 (a dataset iterates over its elements, and converts each)
                self._holders.setdefault(int(tag), []).append(item)
        self._files = [dataset, *others]

    def get(self, keyword: str) -> Any:
        for place in [*self._holders.get(entry(keyword)[0], ()), *self._files] if self._holders else self._files:
            if (value := place.get(keyword)) is not None:
                return value
        return None


def frames_of(
    dataset: Any, elements: Sequence[Elements], count: int, tags: dict[str, Any], series: bool
) -> list[Frame]:
    """One for each frame, or one for all. `tags` holds the first frame's values."""
    frames = [Frame(**_values(each), **(_place(each) if series else {})) for each in elements]
    for frame, each in zip(frames[1:], elements[1:], strict=True):
        own = {name: tag_value(name, value) for name in tags if (value := each.get(name)) is not None}
        # What the first frame has, another may lack.
        lacking = (name for name in tags if name not in own and elements[0].get(name) is not None)
        own |= {name: tag_value(name, None) for name in lacking}
        frame.tags.update({name: value for name, value in own.items() if value != tags[name]})
    if not series:
        return frames
    if count == 1:
        frames[0].labels.update(_private(dataset))
    return frames if len(frames) == count else _spread(dataset, frames[0], count)


def _values(elements: Elements) -> dict[str, Any]:
    get = elements.get
    window = numbers(get("WindowCenter"))[:1] + numbers(get("WindowWidth"))[:1]
    return {
        "slope": next(iter(numbers(get("RescaleSlope"))), 1.0),
        "intercept": next(iter(numbers(get("RescaleIntercept"))), 0.0),
        "window": window if len(window) == 2 and window[1] > 0 else [],
        "function": str(get("VOILUTFunction") or "LINEAR").upper(),
    }


def _place(elements: Elements) -> dict[str, Any]:
    get, labels = elements.get, {}
    for keyword in _LABELS:
        try:
            if listed(value := get(keyword)):
                labels[keyword] = tag_value(keyword, value)
        except Exception:
            # A malformed label parts nothing, and harms no pixel.
            continue
    return {
        "position": numbers(get("ImagePositionPatient")),
        "orientation": numbers(get("ImageOrientationPatient")),
        "pixel_spacing": numbers(get("PixelSpacing")),
        "thickness": numbers(get("SpacingBetweenSlices")) or numbers(get("SliceThickness")),
        "labels": labels,
    }


def _private(dataset: Any) -> dict[str, str]:
    if isinstance(dataset, Skimmed):
        values = [dataset.raw(tag) for tag in PRIVATE]
    else:
        values = [getattr(dataset.get_item(tag), "value", None) for tag in PRIVATE]
    return {str(tag): value.hex() for tag, value in zip(PRIVATE, values, strict=True) if isinstance(value, bytes)}


def _spread(dataset: Any, first: Frame, count: int) -> list[Frame]:
    """The frames of an older file, whose position is only that of its first, and which lists what varies."""
    offsets = numbers(dataset.get("GridFrameOffsetVector"))
    vectors = {name: values for name in VECTORS if len(values := numbers(dataset.get(name))) == count}
    positions: list[list[float]] = [[]] * count
    if len(offsets) == count and len(first.position) == 3 and len(first.orientation) == 6:
        normal = np.cross(first.orientation[:3], first.orientation[3:])
        positions = (first.position + np.outer(np.subtract(offsets, offsets[0]), normal)).tolist()
    elif not vectors:
        return [replace(first, position=[])]
    labels = (first.labels | {name: [values[number]] for name, values in vectors.items()} for number in range(count))
    return [replace(first, position=position, labels=own) for position, own in zip(positions, labels, strict=True)]
