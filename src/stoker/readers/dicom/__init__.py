"""DICOM files, as images or as series stacked into volumes."""
