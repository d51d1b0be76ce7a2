"""Writes a few rows in each format. They are stored, since a fingerprint rests on a file's very bytes."""

import io
import struct
import tarfile

import numpy as np
from PIL import Image

HOMES = """\
file;zip;area;words;kind
2/a.png;007;1,5;a red door;flat
2/b.png;7;?;door;house
10/a.png;007;4,0;a blue roof;flat
"""


def write(folder):
    import h5py
    import nibabel

    for number, name in enumerate(["2/a.png", "2/b.png", "10/a.png"]):
        for tree, mode, colour in (("pictures", "RGB", (90 * number, 200, 30)), ("masks", "L", number)):
            (folder / tree / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new(mode, (9, 7), colour).save(folder / tree / name)
    (folder / "homes.csv").write_bytes(HOMES.encode())
    rows = np.arange(12, dtype="<f4").reshape(6, 2)
    np.save(folder / "rows.npy", rows)
    with h5py.File(folder / "rows.h5", "w") as file:
        file["x"], file["label"] = rows, np.arange(6) % 2
    for name in ("nifti", "dicom"):
        (folder / name).mkdir()
    for number in range(3):
        voxels = np.full((2, 2, 2), number, "<i2")
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / "nifti" / f"{number}.nii")
        _write_dicom(folder / "dicom" / f"{number}.dcm", number)
    (folder / "rows.tfrecord").write_bytes(b"".join(map(_record, range(4))))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as shard:
        for number in range(3):
            member = tarfile.TarInfo(f"{number}.cls")
            member.size = 1
            shard.addfile(member, io.BytesIO(b"%d" % number))
    (folder / "rows.tar").write_bytes(packed.getvalue()[: 8 * 512])


def _write_dicom(path, number):
    import pydicom

    scan = pydicom.Dataset()
    scan.SOPClassUID, scan.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, f"2.25.{number + 1}"
    scan.set_pixel_data(np.full((2, 2), number, np.uint8), "MONOCHROME2", 8, generate_instance_uid=False)
    scan.save_as(path, enforce_file_format=True)


def _record(number):
    """A framed Example with one whole number, `label`."""
    from stoker.readers.tfrecord.frames import checksum

    def field(tag, content):
        return bytes([tag << 3 | 2, len(content)]) + content

    example = field(1, field(1, field(1, b"label") + field(2, field(3, field(1, bytes([number]))))))
    return b"".join(part + struct.pack("<I", checksum(part)) for part in (struct.pack("<Q", len(example)), example))
