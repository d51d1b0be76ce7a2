"""NIfTI volumes, with their masks."""

from stoker.readers.nifti.reader import read_nifti as read_nifti
