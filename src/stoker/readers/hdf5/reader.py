"""`read_hdf5`: from its arguments to a dataset."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from stoker.core.arguments import one_of
from stoker.dataset.dataset import Dataset
from stoker.readers.hdf5.format import HDF5
from stoker.readers.hdf5.matlab import AXES
from stoker.readers.hdf5.survey import Hdf5Survey
from stoker.readers.ndarrays.opening import Names, check_encoding, find_arrays, names_of, open_arrays, version_1_arrays
from stoker.readers.ndarrays.source import UnlikeUnits
from stoker.storage.files.finding import Where


def read_hdf5(
    source: Where,
    columns: Names = None,
    sample: str = "row",
    *,
    images: Names = None,
    channels: str | None = None,
    unpack: bool = True,
    times: bool = False,
    axes: str | None = None,
    encoding: str = "utf-8",
    local_copy: bool = False,
) -> Dataset:
    """HDF5, netCDF-4, AnnData or MATLAB v7.3 files, with a column for each of their datasets.

    Links are followed. Enums give their numbers, opaque values give bytes, and netCDF's characters along a last
    dimension give one string.

    Args:
        source: A file, folder, glob, list or URL.
        columns: The datasets and groups to read. By default, all that hold one row a sample. A file whose only
            labels cannot be read, such as a MATLAB cell array, is refused unless this leaves them out.
        sample: "row" for a row of the first axis, through the files in turn; "file" for a whole file, with `path`.
        images: The columns that hold images.
        channels: "first" if those are stored as (channels, height, width), or "last".
        unpack: Whether to give what the stored values stand for: netCDF's scaled numbers and missing values, sparse
            matrices, and AnnData's categories. Each file's own attributes apply to its rows, and `missing_value`
            counts as a fill value. False gives each dataset as it is stored.
        times: Whether counts such as "days since 2000-01-01" become datetime64, and "hours" timedelta64, which
            torch cannot hold. They do so unasked where the files count in different ways.
        axes: For MATLAB's files. "matlab" is the order that MATLAB shows, "matlab_last" is that with its last axis
            first, and "stored" is h5py's. By default they are as stored, unless the arrays' lengths say otherwise.
        encoding: The encoding of the strings. One that is not valid in it is refused.
        local_copy: Whether to copy each file to the cache folder when it is first opened.
    """
    HDF5.require()
    one_of("axes", axes, (*AXES, None))
    check_encoding(encoding)
    wanted = None if columns is None else names_of("columns", columns)
    pictures = names_of("images", images) if images else ()
    if times and not unpack:
        raise ValueError("times=True unpacks the times, so it cannot go with unpack=False.")
    survey = Hdf5Survey(unpack, times, axes, encoding, wanted, pictures, by_row=sample == "row")
    files = find_arrays(source, HDF5, sample, local_copy)
    with suppress(UnlikeUnits):
        return open_arrays(files, survey, columns, sample, images, channels)
    return open_arrays(files, replace(survey, times=True), columns, sample, images, channels)


def version_1_hdf5(source: Where, **options: Any) -> Dataset:
    """The values as they are stored."""
    return version_1_arrays(HDF5, source, options | {"unpack": False, "axes": "stored"})
