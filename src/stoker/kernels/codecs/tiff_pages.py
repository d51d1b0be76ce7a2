"""Which of a TIFF's directories are pages, and which of those are the channels of one picture."""

import math
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.page import Page, Pages, as_channels, as_rows
from stoker.kernels.codecs.tiff_pixels import page_of_directory
from stoker.kernels.geometry import same_shape

#: What slide scanners store beside the slide.
_EXTRAS = ("Thumbnail", "Label", "Macro")
#: So few are the bands of a sensor sooner than the rows of a picture.
_FEW_PAGES = 16


def tiff_pages(file: BinaryIO, options: PixelOptions, exact: bool) -> Pages:
    import tifffile

    # Otherwise tifffile opens the further files that a microscope's metadata names.
    tiff = tifffile.TiffFile(file, _multifile=False, is_mmstack=False, is_ndtiff=False)
    if not len(tiff.pages):
        raise ValueError("it has no directory")
    if options.pages not in (None, "first"):
        _check_last_directory(tiff)
    kept = _pictures(tiff)
    read = partial(page_of_directory, file, options, exact)
    if len(kept) == 1:
        return _arranged(kept[0], _planes(kept[0], read), options)
    # tifffile sorts pages into series by their form.
    places = [(series[0].index if series.kind != "generic" else page.index) for series in kept for page in series]
    planes = [plane for series in kept for plane in _planes(series, read)]
    return [planes[at] for at in np.argsort(places, kind="stable")] if len(places) == len(planes) else planes


def _pictures(tiff: Any) -> list[Any]:
    """The series that are not thumbnails, pyramid levels or transparency masks."""
    kept = [
        series
        for series in tiff.series
        if not (series.keyframe.is_reduced or series.keyframe.is_mask or series.keyframe.is_subifd)
        and not (series.name in _EXTRAS and series is not tiff.series[0])
    ]
    first = tiff.pages.first
    tiff.filehandle.seek(8)
    if first.is_dng or (not kept and first.subifds) or tiff.filehandle.read(3) == b"CR\2":
        raise Refusal("it is a raw photo, which stoker does not develop. Save it as TIFF, PNG or JPEG.")
    main, *others = kept or tiff.series[:1]
    return [main, *(series for series in others if not _is_smaller_copy(series.keyframe, main.keyframe))]


def _is_smaller_copy(page: Any, main: Any) -> bool:
    size, full = (page.imagelength, page.imagewidth), (main.imagelength, main.imagewidth)
    return 2 * size[0] <= full[0] + 1 and 2 * size[1] <= full[1] + 1 and size != full and same_shape(size, full)


def _planes(series: Any, read: Any) -> Pages:
    keyframe = series.keyframe
    if series.is_truncated:
        # ImageJ writes one directory for a large stack, whose planes follow one another.
        return [partial(_following, series, read, number) for number in range(series.size // keyframe.size)]

    def plane(number: int, depth: int) -> Page:
        stored = series[number]
        return read(stored.keyframe if stored.is_virtual else stored.aspage(), depth, stored.asarray)

    # The planes of an OME set that were never written are None.
    present = [n for n, page in enumerate(series) if page is not None] if series.kind == "ome" else range(len(series))
    return [partial(plane, number, depth) for number in present for depth in range(keyframe.imagedepth)]


def _following(series: Any, read: Any, number: int) -> Page:
    keyframe, tiff = series.keyframe, series.parent

    def values(**_: Any) -> Array:
        tiff.filehandle.seek(keyframe.dataoffsets[0] + number * keyframe.nbytes)
        return tiff.filehandle.read_array(tiff.byteorder + keyframe.dtype.char, keyframe.size)

    return read(keyframe, 0, values)


def _arranged(series: Any, planes: Pages, options: PixelOptions) -> Pages:
    """Planes that the file's metadata calls channels become one page, at each depth or time."""
    if len(planes) == 1:
        return [partial(as_rows, planes)] if options.pages == "HWC" and _is_low_array(series) else planes
    # tifffile writes an array of (height, width, bands) as a page for each row, even if it is told the axes.
    if series.kind == "shaped" and series.axes in ("YXC", "YXS"):
        return [partial(as_rows, planes)]
    if options.pages in (None, "channels"):
        _check_not_rows(series)
    sides = {axis: side for axis, side in zip(series.axes, series.shape, strict=True) if axis not in "YXS" and side > 1}
    if math.prod(sides.values()) != len(planes):
        return planes
    if options.pages == "volume" and len(sides.keys() - {"C"}) > 1:
        raise Refusal(f'its axes are {series.axes}, which is more than one volume. Pass pages="rows".')
    # ImageJ and OME call any stack of unknown meaning channels, so those alone are still pages.
    if "C" not in sides or (len(sides) == 1 and (options.pages or not options.bands)):
        return planes
    numbers = np.moveaxis(np.arange(len(planes)).reshape(*sides.values()), list(sides).index("C"), -1)
    return [partial(as_channels, [planes[n] for n in group]) for group in numbers.reshape(-1, sides["C"])]


def _unnamed_shape(series: Any) -> tuple[int, ...] | None:
    """The shape of an array of three axes that tifffile has stored as pages, without being told what they are."""
    sides = [side for axis, side in zip(series.axes, series.shape, strict=True) if axis != "Q" or side > 1]
    return tuple(sides) if series.kind == "shaped" and series.axes.strip("Q") == "YX" and len(sides) == 3 else None


def _may_be_rows(count: int, height: int, width: int) -> bool:
    """Whether a stack of pages is as likely an array of (height, width, bands). It only ever decides to refuse.

    >>> [_may_be_rows(*shape) for shape in [(145, 145, 200), (610, 340, 103), (103, 610, 340), (200, 64, 64)]]
    [True, True, False, False]
    """
    is_squarer = max(count, height) * min(height, width) < max(height, width) * min(count, height)
    is_odd = height != width and (count > min(height, width) or is_squarer)
    return count == height or (count > _FEW_PAGES and is_odd)


def _check_not_rows(series: Any) -> None:
    if (shape := _unnamed_shape(series)) and _may_be_rows(*shape):
        raise Refusal(
            f"it has {shape[0]:,} pages, which hold an array shaped {shape} whose axes are not named. Pass "
            'pages="HWC" if they are (height, width, bands), or pages="CHW" if each page is a band. For a stack of '
            'pictures, pass pages="first" to skip the rest, or in read_images pages="rows" or pages="volume".'
        )


def _is_low_array(series: Any) -> bool:
    """tifffile stores an array of 1, 3 or 4 rows as one page, with a channel for each row."""
    return series.kind == "shaped" and series.axes in ("QYX", "SYX") and series.shape[0] in (1, 3, 4)


def _check_last_directory(tiff: Any) -> None:
    """tifffile ends the list of pages where the file does."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise DataError(f"the TIFF is damaged or cut short after page {len(tiff.pages):,}.")
