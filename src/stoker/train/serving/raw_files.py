"""Reading files at serving, so that they give the values that they would have given in training."""

from contextlib import suppress
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Sequence
from stoker.core.errors import DataError
from stoker.dataset.dataset import Dataset
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.dicom import DICOM, read_dicom
from stoker.readers.dicom.version_1 import version_1_dicom
from stoker.readers.hdf5 import HDF5, read_hdf5
from stoker.readers.images import PICTURES, read_unlabelled
from stoker.readers.nifti import NIFTI, read_nifti
from stoker.readers.nifti.version_1 import version_1_nifti
from stoker.readers.npy import NPY, read_npy
from stoker.readers.records import Decoding
from stoker.readers.tfrecord import TFRECORDS, TFRecords
from stoker.readers.webdataset import TARS, Tars
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.shard_files import find_shards
from stoker.train.serving.recipe import Recipe

FILE_TYPES = {"read_images": PICTURES, "read_dicom": DICOM, "read_nifti": NIFTI, "read_npy": NPY, "read_hdf5": HDF5}

_VERSION_1_PIXELS = PixelOptions(exif=True, background=None, pages="first", version_1=True)
_VERSION_1_TEXT = {"encoding": "utf-8:backslashreplace"}
_VERSION_1_HDF5 = {"unpack": False, "axes": "stored", **_VERSION_1_TEXT}


def pixel_options(recipe: Recipe) -> PixelOptions:
    return _VERSION_1_PIXELS if recipe.version == 1 else PixelOptions(**recipe.pixels or {})


def mode_of(recipe: Recipe, name: str) -> pillow.Mode:
    """The mode in which pictures give what this column held in training."""
    if recipe.reader and recipe.reader["name"] == "read_images" and recipe.columns[name].in_files:
        return recipe.reader["options"]["mode"]
    kind, mode = recipe.columns[name].kind, recipe.columns[name].mode
    if mode or (isinstance(kind, Image) and kind.shape is None):
        return mode
    mode = {1: "L", 3: "RGB"}.get((kind.shape or (0,))[-1] or 0)
    if not isinstance(kind, Image) or kind.dtype != "uint8" or mode is None:
        raise DataError(f"the model takes {name!r} as {kind}, which picture files do not give. Pass arrays.")
    return mode


def read_files(reader: str, paths: Any, recipe: Recipe, **options: Any) -> Dataset:
    """Files without their labels, by the reader of this name. If training used it too, its options apply."""
    if recipe.reader and recipe.reader["name"] == reader:
        options = recipe.reader["options"]
    old = recipe.version == 1
    match reader:
        case "read_images":
            mode = _for_a_reader(options.get("mode", "RGB"))
            return read_unlabelled(paths, mode, options.get("fast_decode", False), pixel_options(recipe))
        case "read_dicom":
            return version_1_dicom(paths, **options) if old else read_dicom(paths, **options)
        case "read_nifti":
            return version_1_nifti(paths) if old else read_nifti(paths, **options)
        case "read_tfrecord":
            return _tfrecords((find_files if old else find_shards)(paths, TFRECORDS), recipe)
        case "read_webdataset":
            files = (find_files if old else find_shards)(paths, TARS)
            return Dataset(Tars(files, _decoding(recipe, (), "raise"), "first" if old else None))
    if old:
        options = {**options, **(_VERSION_1_TEXT if reader == "read_npy" else _VERSION_1_HDF5)}
        if options.get("sample") != "file":
            # A list keeps the files in the order of their names' characters, with part 10 before part 2.
            files = find_files(paths, FILE_TYPES[reader])
            paths = files.paths(np.arange(len(files)))
    return read_npy(paths, **options) if reader == "read_npy" else read_hdf5(paths, **options)


def _tfrecords(files: Files, recipe: Recipe) -> Dataset:
    """A few records may not show that a feature is a list, or that its bytes are no array. Training's kinds do."""
    found = TFRecords(files, _decoding(recipe, (), "keep"), ())
    kinds = {name: column.kind for name, column in recipe.columns.items() if name in found.schema}
    raw = tuple(name for name, kind in kinds.items() if kind.dtype == "bytes")
    lists = tuple(name for name, kind in kinds.items() if isinstance(kind, Sequence) and found.schema[name].shape == ())
    return Dataset(TFRecords(files, _decoding(recipe, raw, "keep"), lists) if raw or lists else found)


def _decoding(recipe: Recipe, raw: tuple[str, ...], missing: str) -> Decoding:
    # Pixels that records hold as plain arrays need no mode.
    mode: pillow.Mode = "RGB"
    with suppress(DataError):
        mode = mode_of(recipe, recipe.pictures[0]) if recipe.pictures and recipe.version > 2 else mode
    return Decoding(_for_a_reader(mode), (), raw, missing, pixel_options(recipe))


def _for_a_reader(mode: pillow.Mode) -> pillow.Mode:
    """Readers take no other modes. `reopened` gives the column its own."""
    return mode if mode in ("RGB", "L") else None
