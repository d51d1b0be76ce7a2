"""DICOM files, as images or as series stacked into volumes."""

from stoker.readers.dicom.reader import read_dicom as read_dicom
