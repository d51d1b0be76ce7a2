"""The record of the NIfTI format."""

from stoker.readers.format import Format, Later
from stoker.storage.files.shards import inflated_head

GZIP = b"\x1f\x8b"


def version_of(head: bytes) -> int:
    """1 or 2; 0 if this does not begin a NIfTI file."""
    return 1 if head[344:348] == b"n+1\0" else 2 if head[4:8] == b"n+2\0" else 0


NIFTI = Format(
    "NIfTI",
    (".nii", ".nii.gz"),
    lambda head: bool(version_of(inflated_head(head) if head.startswith(GZIP) else head)),
    reader=Later("stoker.readers.nifti.reader", "read_nifti"),
    extra="nifti",
    libraries=("nibabel",),
    file_is_sample=True,
    pairs_masks=True,
    named_as_masks=Later("stoker.readers.nifti.cases", "cases_among"),
    checks_early=True,
    value_options=("orient",),
    version_1_reader=Later("stoker.readers.nifti.reader", "version_1_nifti"),
)
