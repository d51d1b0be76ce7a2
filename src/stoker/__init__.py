"""stoker keeps models fed: correct, reproducible batches from data where it lies."""

import importlib
import typing

from stoker.columns.action import Action, Step
from stoker.columns.kinds import Image, Kind, Mask, Plain, Sequence, Volume
from stoker.columns.objects.kinds import Boxes, Keypoints, PerObject
from stoker.columns.objects.masks import ObjectMasks
from stoker.columns.pad import Pad
from stoker.columns.source import Source
from stoker.core.errors import DataError, SampleError, StokerError, StokerWarning
from stoker.core.protocols import Epoch, Order, Plan
from stoker.dataset.dataset import Dataset, concat
from stoker.loading.detection.styles import Detection
from stoker.loading.loader import Loader
from stoker.orders.balanced import Balanced
from stoker.orders.by_class import ByClass
from stoker.orders.by_length import ByLength
from stoker.orders.sequential import Sequential
from stoker.orders.shuffled import Shuffled
from stoker.orders.weighted import Weighted

__version__ = "0.2.0"

__all__ = [
    "Action",
    "Balanced",
    "Boxes",
    "ByClass",
    "ByLength",
    "DataError",
    "Dataset",
    "Detection",
    "Epoch",
    "Image",
    "Keypoints",
    "Kind",
    "Loader",
    "Mask",
    "ObjectMasks",
    "Order",
    "Pad",
    "PerObject",
    "Plain",
    "Plan",
    "SampleError",
    "Sequence",
    "Sequential",
    "Shuffled",
    "Source",
    "Step",
    "StokerError",
    "StokerWarning",
    "Volume",
    "Weighted",
    "concat",
    "from_arrays",
    "from_dataset",
    "geometry",
    "imread",
    "preview",
    "read",
    "read_coco",
    "read_dicom",
    "read_hdf5",
    "read_images",
    "read_nifti",
    "read_npy",
    "read_table",
    "read_tfrecord",
    "read_voc",
    "read_webdataset",
    "read_yolo",
    "transforms",
]

# These are imported when they are first used: a program needs few of them, and some load a framework.
_MODULES = ("doctor", "geometry", "keras", "tensorflow", "torch", "train", "transforms")
_FUNCTIONS = {
    "from_arrays": "readers.arrays",
    "from_dataset": "readers.foreign",
    "imread": "readers.imread",
    "preview": "previewing.preview",
    "read": "readers.detect",
    "read_coco": "readers.annotated.coco.reader",
    "read_dicom": "readers.dicom.reader",
    "read_voc": "readers.annotated.voc.reader",
    "read_yolo": "readers.annotated.yolo.reader",
    "read_hdf5": "readers.hdf5.reader",
    "read_images": "readers.images.reader",
    "read_nifti": "readers.nifti.reader",
    "read_npy": "readers.npy.reader",
    "read_table": "readers.table",
    "read_tfrecord": "readers.tfrecord.reader",
    "read_webdataset": "readers.webdataset.reader",
}

if typing.TYPE_CHECKING:
    from stoker import doctor as doctor
    from stoker import geometry, transforms
    from stoker import keras as keras
    from stoker import tensorflow as tensorflow
    from stoker import torch as torch
    from stoker import train as train
    from stoker.previewing.preview import preview
    from stoker.readers.annotated.coco.reader import read_coco
    from stoker.readers.annotated.voc.reader import read_voc
    from stoker.readers.annotated.yolo.reader import read_yolo
    from stoker.readers.arrays import from_arrays
    from stoker.readers.detect import read
    from stoker.readers.dicom.reader import read_dicom
    from stoker.readers.foreign import from_dataset
    from stoker.readers.hdf5.reader import read_hdf5
    from stoker.readers.images.reader import read_images
    from stoker.readers.imread import imread
    from stoker.readers.nifti.reader import read_nifti
    from stoker.readers.npy.reader import read_npy
    from stoker.readers.table import read_table
    from stoker.readers.tfrecord.reader import read_tfrecord
    from stoker.readers.webdataset.reader import read_webdataset
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"stoker.{name}")
        if name in _FUNCTIONS:
            globals()[name] = getattr(importlib.import_module(f"stoker.{_FUNCTIONS[name]}"), name)
            return globals()[name]
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")


def __dir__() -> list[str]:
    # `help` and `inspect.getmembers` fetch all that is listed, so the frameworks' modules appear once imported.
    return sorted({*globals(), *__all__, "doctor", "train"})
