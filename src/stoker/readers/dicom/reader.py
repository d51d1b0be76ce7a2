"""`read_dicom`: from its arguments to a dataset."""

import math
from collections.abc import Sequence

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import DataError, Refusal, counted, some
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.sources.arrays import Arrays
from stoker.readers.axes import checked_axes
from stoker.readers.dicom.format import DICOM
from stoker.readers.dicom.index import Index, index_of
from stoker.readers.dicom.series import stacks_of
from stoker.readers.dicom.sources import Frames, Volumes
from stoker.readers.dicom.tags import checked_tags, tag_column
from stoker.readers.dicom.values import Rendering
from stoker.readers.paths import left_out_notes
from stoker.storage.files.finding import Where
from stoker.storage.files.split_folders import find_samples


def read_dicom(
    source: Where,
    series: bool = False,
    values: str = "display",
    tags: str | Sequence[str] = (),
    *,
    window: tuple[float, float] | None = None,
    orient: str | None = None,
    irregular: str = "raise",
    local_copy: bool = False,
) -> Dataset:
    """DICOM files as `image` and `path`, a sample a frame; or with `series`, as `volume`, `path` and `spacing`.

    Headers are read once, and kept in the cache folder. Installed plug-ins of pydicom are tried on a frame that
    imagecodecs cannot decode.

    Args:
        source: A file, folder, glob, list or URL.
        series: Stack the slices of each series into volumes, one for each echo, time point or other repeat.
        values: "display" (float32 in 0..1, windowed, white high), "modality" (float32, rescaled) or "stored".
            Colour is RGB: in 0..1 for "display", and in its stored range for "modality". A palette gives colours
            in 0..1 for both, and its indices for "stored".
        tags: Keywords, such as "PatientID", that become columns.
        window: A (centre, width) to use in place of the files' own.
        orient: Axis codes, such as "LPS", to which every volume and its spacing is turned. They are where the
            width, height and depth grow towards.
        irregular: What becomes of series with gaps, repeats or a damaged file, and of mosaics and other
            files that would be misread: "raise", "drop" to leave them out, or "keep" to take them as they are stored.
        local_copy: Copy each file to the cache folder when it is first read.
    """
    DICOM.require()
    one_of("series", series, (False, True))
    one_of("values", values, ("display", "modality", "stored"))
    one_of("irregular", irregular, ("raise", "drop", "keep"))
    orient = checked_axes(orient)
    if orient and not series:
        raise ValueError("orient turns volumes, so it goes with series=True.")
    rendering, keywords = Rendering(values, _checked_window(window, values)), checked_tags(tags)
    index = index_of(find_samples(source, DICOM, local_copy), keywords, series)
    notes = _notes(index)
    heavy: Frames | Volumes
    if series:
        heavy = Volumes(index, rendering, stacks_of(index, irregular, orient, notes), notes, orient)
    else:
        heavy = Frames(index, rendering, notes, _dropped(index, irregular, notes))
    heavy.keeps_irregular = irregular == "keep"
    return dataset_of(heavy, keywords)


def dataset_of(heavy: Frames | Volumes, keywords: Sequence[str]) -> Dataset:
    tags = {name: tag_column(name, heavy.index.tag(name, heavy.leading, heavy.frames)) for name in keywords}
    pixels = Leaf(heavy)
    # The frames or echoes of one file must not fall on both sides of a split.
    pixels.overlapping = len(np.unique(heavy.leading)) < len(heavy)
    return Dataset(Beside(pixels, Leaf(Arrays(heavy.columns() | tags))))


def _dropped(index: Index, irregular: str, notes: list[str]) -> list[int]:
    """The files that give no rows, since they would be misread."""
    if not index.unfit or irregular == "keep":
        return []
    count, reasons = counted(len(index.unfit), "file"), list(index.unfit.values())[:3]
    others = np.count_nonzero(index.frames) > len(index.unfit)
    if irregular == "drop" and others:
        notes += [f"Left out {count} that would be misread.", *reasons]
        return list(index.unfit)
    advice = ['Pass irregular="drop" to leave out such files.'] if others else []
    raise Refusal("\n  ".join([f"cannot read {count} in {index.files.root}.", *reasons, *advice]))


def _checked_window(window: tuple[float, float] | None, values: str) -> tuple[float, float] | None:
    if window is None:
        return None
    if values != "display":
        raise ValueError(f'window goes with values="display"; got values={values!r}.')
    if np.shape(window) != (2,) or not math.isfinite(window[0]) or not 0 < window[1] < math.inf:
        raise ValueError(f"window is (centre, width), with a width above zero; got {window!r}.")
    return float(window[0]), float(window[1])


def _notes(index: Index) -> list[str]:
    """What was left out. At least one file has pixels."""
    files = index.files
    notes = left_out_notes(files)
    bare = np.setdiff1d(np.flatnonzero(index.frames == 0), list(index.damaged))
    if len(bare):
        notes.append(f"Left out {counted(len(bare), 'DICOM object')} without pixels: {some(files.names(bare), 5)}.")
    if not index.frames.any():
        why = next(iter(index.damaged.values()), notes[-1] if notes else "")
        raise DataError(f"there are no DICOM images in {files.root}. {why[:1].upper()}{why[1:]}")
    return notes
