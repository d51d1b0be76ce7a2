"""`read_npy`: from its arguments to a dataset."""

import os
from typing import Any

from stoker.dataset.dataset import Dataset
from stoker.readers.ndarrays.opening import Names, check_encoding, find_arrays, open_arrays, version_1_arrays
from stoker.readers.npy.by_file import NpyByFile
from stoker.readers.npy.format import NPY
from stoker.readers.npy.survey import NpySurvey
from stoker.storage.files.finding import Where
from stoker.storage.urls import normal


def read_npy(
    source: Where,
    *,
    columns: Names = None,
    sample: str | None = None,
    images: Names = None,
    channels: str | None = None,
    encoding: str = "utf-8",
    local_copy: bool = False,
) -> Dataset:
    """A .npy file as the column `array`, or an .npz as a column for each member. A CSR matrix comes dense.

    Args:
        source: A file, folder, glob, list or URL.
        columns: The members to read. By default, all that hold one row a sample. A file whose only labels cannot be
            read, such as a pickled `y`, is refused unless this leaves them out.
        sample: "row" or "file". By default one file gives a sample a row, and a folder, glob or list gives a
            sample a file, with `path`.
        images: The columns that hold images.
        channels: "first" if those are stored as (channels, height, width), or "last".
        encoding: The encoding of byte strings.
        local_copy: Whether to copy each file to the cache folder when it is first opened.
    """
    check_encoding(encoding)
    files = find_arrays(source, NPY, sample, local_copy)
    if sample is None:
        # A file that is found alone in a folder is a sample.
        is_named_itself = isinstance(source, str | os.PathLike) and files.locate(0) == normal(source)
        sample = "row" if len(files) == 1 and is_named_itself else "file"
    return open_arrays(files, NpySurvey(encoding), columns, sample, images, channels, NpyByFile)


def version_1_npy(source: Where, **options: Any) -> Dataset:
    return version_1_arrays(NPY, source, options)
