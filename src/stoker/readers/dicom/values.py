"""From stored pixels to modality values and to display values (DICOM PS3.3, C.11)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.readers.dicom.elements import Elements, Frame
from stoker.readers.dicom.header import Header


@dataclass(frozen=True)
class Slice:
    """A decoded frame. `dataset` is its file as parsed, if that has look-up tables."""

    stored: Array
    header: Header
    number: int
    dataset: Any

    @property
    def frame(self) -> Frame:
        return self.header.frame(self.number)

    @property
    def is_grey(self) -> bool:
        return self.stored.shape[2] == 1 and self.header.layout["photometric_interpretation"] != "PALETTE COLOR"

    @property
    def scaling(self) -> tuple[float, float]:
        """The slope and the intercept."""
        # Some writers leave a slope of 0 where there is none, and GDCM and ITK take it for 1.
        slope = self.frame.slope or (0 if self.header.version_1 else 1)
        return self.header.dose_scaling or slope, self.frame.intercept

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest values that it can store."""
        count = 2 ** self.header.layout.get("bits_stored", 16)
        return (0, count - 1) if self.stored.dtype.kind == "u" else (-count // 2, count // 2 - 1)

    @property
    def padding(self) -> list[float]:
        """Writers state it as signed or unsigned regardless of the pixels, so its bits count."""
        if self.stored.dtype not in ("i2", "u2") or self.header.version_1:
            return self.header.padding
        lowest = np.iinfo(self.stored.dtype).min
        return [(value - lowest) % 65536 + lowest for value in self.header.padding]

    def table(self, keyword: str, lowest: float) -> tuple[Array, int, int] | None:
        """A look-up table's entries, the value that meets the first, and their bits. No input is below `lowest`."""
        items = self.dataset is not None and Elements(self.dataset, self.number).get(keyword)
        if not items or items[0].get("LUTData") is None:
            return None
        count, first, bits = self._descriptor(items[0].LUTDescriptor, lowest)
        return self._entries(items[0].LUTData, count), first, bits

    def palette(self) -> tuple[Array, int]:
        """The colours in 0..1, and the value that meets the first."""
        count, first, _ = self._descriptor(self.dataset.RedPaletteColorLookupTableDescriptor, self.limits[0])
        if "RedPaletteColorLookupTableData" in self.dataset:
            data = (self.dataset[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue"))
            colours = np.stack([self._entries(each, count) for each in data], axis=1)
        else:
            colours = require("pydicom.pixels", "dicom").apply_color_lut(first + np.arange(count), self.dataset)[:, :3]
        # Files disagree with themselves on whether entries have 8 or 16 bits.
        return (colours / (65535 if colours.max() > 255 else 255)).astype(np.float32), first

    def _descriptor(self, descriptor: Any, lowest: float) -> tuple[int, int, int]:
        """The first input is signed if the table's inputs can be negative (C.11.2.1.1), which pydicom cannot know."""
        count, first, bits = descriptor
        count = count % 65536 or 65536
        stated_negative = first < 0 and not self.dataset.original_encoding[0]
        if not stated_negative and not self.header.version_1:
            first %= 65536
            # A table that would end below all its inputs is unsigned after all.
            if lowest < 0 and first >= 32768 and first - 65536 + count > lowest:
                first -= 65536
        return count, first, bits

    def _entries(self, data: Any, count: int) -> Array:
        if self.header.version_1 and not isinstance(data, bytes):
            return np.array(data, ndmin=1)[:count]
        if isinstance(data, bytes):
            words = np.frombuffer(data, "<u2" if self.dataset.original_encoding[1] else ">u2", len(data) // 2)
        else:
            words = np.array(data, ndmin=1) % 65536
        # Entries of 8 bits may come two to a word.
        is_packed = count > len(words) and (self.header.version_1 or len(words) == (count + 1) // 2)
        return (words.astype("<u2").view(np.uint8) if is_packed else words)[:count]


@dataclass(frozen=True)
class Rendering:
    """Which values are wanted. All the slices of a sample get one window, so equal values look equal."""

    values: str
    window: tuple[float, float] | None

    def needs_all(self, middle: Slice) -> bool:
        """Whether the window follows from the values of the whole sample, so that no part can be made by itself."""
        if self.values != "display" or not middle.is_grey or self.window or middle.frame.window:
            return False
        return middle.table("VOILUTSequence", _lowest_rescaled(middle)) is None

    def __call__(self, slices: list[Slice], dtype: Any, middle: Slice | None = None) -> Array:
        """The slices as one (depth, height, width, channels) array. For part of a volume, give its `middle` slice."""
        middle = middle or slices[len(slices) // 2]
        if self.values == "stored":
            return np.stack([each.stored for each in slices], dtype=dtype)
        if not middle.is_grey:
            return np.stack([_colours(each, self.values == "display") for each in slices])
        # Fresh memory would cost more in page faults than all the arithmetic below.
        volume = work.allocate((len(slices), *slices[0].stored.shape), np.float32)
        rescaled = self.values == "modality" or not middle.header.angiogram
        for each, out in zip(slices, volume, strict=True):
            if rescaled:
                _rescale(each, out)
            else:
                out[...] = each.stored
        if self.values == "display":
            self._display(volume, slices, middle)
        return volume

    def _display(self, volume: Array, slices: list[Slice], middle: Slice) -> None:
        inverted, function = middle.header.inverted, middle.frame.function
        table = None if self.window else middle.table("VOILUTSequence", _lowest_rescaled(middle))
        if table is not None:
            entries, first, bits = table
            volume[...] = _looked_up(entries, np.rint(volume), first)
            _stretch(volume, 0, max(2**bits - 1, int(entries.max())), inverted)
        elif self.window or middle.frame.window:
            centre, width = self.window or middle.frame.window
            _window(volume, centre, width, "LINEAR_EXACT" if self.window else function, inverted)
        else:
            _stretch(volume, *_range(volume, slices), inverted)


def _looked_up(entries: Array, values: Array, first: int) -> Array:
    return entries.take(values.astype(np.int64) - first, axis=0, mode="clip")


def _colours(frame: Slice, display: bool) -> Array:
    if frame.stored.shape[2] == 1:
        colours, first = frame.palette()
        return _looked_up(colours, frame.stored[..., 0], first)
    top = 2 ** frame.header.layout.get("bits_stored", 8) - 1 if display else 1
    return np.divide(frame.stored, top, dtype=np.float32)


def _rescale(frame: Slice, out: Array) -> None:
    table, (slope, intercept) = frame.table("ModalityLUTSequence", frame.limits[0]), frame.scaling
    if table is not None:
        out[...] = _looked_up(table[0], frame.stored, table[1])
    elif slope == 1 and intercept == int(intercept) and frame.stored.itemsize <= 2:
        out[...] = frame.stored
        if intercept:
            out += intercept
    elif frame.stored.dtype.kind == "f":
        out[...] = converted(frame.stored.astype(np.float64) * slope + intercept, np.float32, "it", rounding=True)
    else:
        out[...] = frame.stored.astype(np.float64) * slope + intercept


def _lowest_rescaled(frame: Slice) -> float:
    """The lowest value that can reach the VOI table."""
    if frame.header.angiogram or frame.dataset is None:
        return frame.limits[0]
    if Elements(frame.dataset, frame.number).get("ModalityLUTSequence"):
        return 0
    slope, intercept = frame.scaling
    return min(limit * slope + intercept for limit in frame.limits)


def _window(volume: Array, centre: float, width: float, function: str, inverted: bool) -> None:
    if function == "SIGMOID":
        volume -= centre
        volume *= (-2 if inverted else 2) / width
        np.tanh(volume, out=volume)
        _stretch(volume, -1, 1, False)
    elif function in ("LINEAR", "LINEAR_EXACT"):
        # LINEAR counts whole values, and so ends one short. It is not defined for a width under one.
        low = centre - width / 2
        _stretch(volume, low, low + width - (function == "LINEAR" and width >= 1), inverted)
    else:
        raise Refusal(f"its VOILUTFunction is {function}, which DICOM does not define. Pass window=.")


def _range(volume: Array, slices: list[Slice]) -> tuple[float, float]:
    """Without a window: all that 8 bits or fewer can hold, or else the values that occur, apart from padding."""
    first = slices[0]
    unscaled = first.header.angiogram or (first.scaling == (1, 0) and first.dataset is None)
    if first.stored.dtype == np.uint8 and unscaled:
        return first.limits
    if padding := first.padding:
        real = [(each.stored < min(padding)) | (each.stored > max(padding)) for each in slices]
        # No float is below or above NaN, which may be the padding.
        volume = volume if np.isnan(padding).any() else volume[np.stack(real)]
    if first.stored.dtype.kind == "f":
        volume = volume[np.isfinite(volume)]
    return (float(volume.min()), float(volume.max())) if volume.size else (0, 0)


def _stretch(volume: Array, low: float, high: float, inverted: bool) -> None:
    """Bring low..high to 0..1, or to 1..0."""
    if high <= low:
        volume[...] = (volume > low) != inverted
        return
    if inverted:
        np.subtract(high, volume, out=volume)
    else:
        volume -= low
    volume /= high - low
    volume.clip(0, 1, out=volume)
