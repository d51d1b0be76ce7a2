"""The list of formats."""

from stoker.core.errors import DataError
from stoker.readers.annotated.coco.format import COCO
from stoker.readers.annotated.voc.format import VOC
from stoker.readers.annotated.yolo.format import YOLO
from stoker.readers.dicom.format import DICOM
from stoker.readers.format import Format
from stoker.readers.hdf5.format import HDF5
from stoker.readers.images.format import PICTURES
from stoker.readers.nifti.format import NIFTI
from stoker.readers.npy.format import NPY
from stoker.readers.table import TABLES
from stoker.readers.tfrecord.format import TFRECORDS
from stoker.readers.webdataset.format import TARS

#: Where first bytes fit two formats, the earlier wins: a DICOM file may begin as a TIFF does.
FORMATS = [DICOM, PICTURES, HDF5, NPY, NIFTI, TFRECORDS, TARS, TABLES, COCO, YOLO, VOC]


def format_read_by(reader: str) -> Format:
    """The format of the reader with this name, as bundles and messages give it."""
    for format in FORMATS:
        if format.reader_name == reader:
            return format
    raise DataError(f"this stoker has no reader called {reader}. Upgrade stoker.")
