"""The record of the DICOM format."""

from typing import Literal

from stoker.readers.format import Format, Later


def _is_dicom(head: bytes) -> bool:
    if head[128:132] == b"DICM":
        return True
    # Without a preamble, a file begins with a short element early in group 2 or 8.
    order: Literal["big", "little"] = "big" if head[:1] == b"\0" else "little"
    group, element, length = (int.from_bytes(part, order) for part in (head[:2], head[2:4], head[4:8]))
    plausible = head[4:6] in (b"UL", b"OB", b"UI", b"CS") or 0 < length <= 128
    return group in (2, 8) and element <= 0x18 and plausible and b"1.2.840." in head


DICOM = Format(
    "DICOM",
    (".dcm", ".dicom", ".dic", ".ima"),
    _is_dicom,
    reader=Later("stoker.readers.dicom.reader", "read_dicom"),
    extra="dicom",
    libraries=("pydicom",),
    file_is_sample=True,
    group_tags=("PatientID",),
    value_options=("values", "window", "orient"),
    version_1_reader=Later("stoker.readers.dicom.version_1", "version_1_dicom"),
)
