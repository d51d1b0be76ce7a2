"""Four small pictures in each format. A writer takes a folder and their grey levels, and gives a way to open them."""

import io
import struct
import tarfile
from functools import partial

import numpy as np

import stoker
from stoker.readers.tfrecord.frames import checksum
from tests.samples import encoded

SIDE = 48
ROWS = 4


def grey(levels):
    return np.array(levels, np.uint8)[:, None, None].repeat(SIDE, 1).repeat(SIDE, 2)


def field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def entry(name, kind, *values):
    """A named feature: kind 1 holds bytes, and 2 and 3 hold packed floats and integers."""
    return field(1, field(1, name) + field(2, field(kind, b"".join(field(1, value) for value in values))))


def record_head(length):
    return (size := struct.pack("<Q", length)) + struct.pack("<I", checksum(size))


def framed(record):
    return record_head(len(record)) + record + struct.pack("<I", checksum(record))


def tarred(members, **options):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", **options) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def jpegs(folder, levels):
    for row, pixels in enumerate(grey(levels)):
        (folder / f"{row}.jpg").write_bytes(encoded(pixels, quality=100))
    return partial(stoker.read_images, folder)


def npy(folder, levels):
    np.save(folder / "0.npy", grey(levels))
    return lambda: stoker.read_npy(folder / "0.npy").rename(array="image")


def npy_images(folder, levels):
    npy(folder, levels)
    return lambda: stoker.read_npy(folder / "0.npy", images="array").rename(array="image")


def npy_files(folder, levels):
    for row, pixels in enumerate(grey(levels)):
        np.save(folder / f"{row}.npy", pixels)
    return lambda: stoker.read_npy(folder).rename(array="image")


def npz(folder, levels):
    np.savez_compressed(folder / "0.npz", image=grey(levels))
    return partial(stoker.read_npy, folder / "0.npz")


def hdf5(folder, levels, **layout):
    import h5py

    with h5py.File(folder / "0.h5", "w") as file:
        file.create_dataset("image", data=grey(levels), **layout)
    return partial(stoker.read_hdf5, folder / "0.h5", images="image")


def hdf5_gzip(folder, levels):
    return hdf5(folder, levels, chunks=(1, SIDE, SIDE), compression="gzip")


def tfrecord(folder, levels):
    records = (field(1, entry(b"image", 1, encoded(pixels, "BMP"))) for pixels in grey(levels))
    (folder / "0.tfrecord").write_bytes(b"".join(map(framed, records)))
    return partial(stoker.read_tfrecord, folder)


def tar(folder, levels):
    members = {f"{row}.bmp": encoded(pixels, "BMP") for row, pixels in enumerate(grey(levels))}
    (folder / "0.tar").write_bytes(tarred(members))
    return lambda: stoker.read_webdataset(folder).rename(bmp="image")


def dicom(folder, levels):
    """The level lies half in the pixels and half in the header."""
    from tests.readers.scans import write_scan

    for row, level in enumerate(levels):
        pixels = np.full((SIDE, SIDE), level - level // 2, np.uint16)
        write_scan(folder / f"{row}.dcm", pixels, RescaleSlope="1", RescaleIntercept=f"{level // 2:04}")
    return partial(stoker.read_dicom, folder, values="modality")


def nifti(folder, levels):
    import nibabel

    for row, pixels in enumerate(grey(levels)):
        nibabel.save(nibabel.Nifti1Image(pixels[..., None], np.eye(4)), folder / f"{row}.nii.gz")
    return lambda: stoker.read_nifti(folder).rename(volume="image")


#: Those whose samples need nothing that was learnt at opening, so that a rewritten file gives its new values.
AFRESH = [jpegs, npy_files, nifti]
FORMATS = [*AFRESH, npy, npy_images, npz, hdf5, hdf5_gzip, tfrecord, tar, dicom]


def levels_of(data):
    """The same two columns for every format."""
    summary = lambda sample: {"low": int(sample["image"].min()), "high": int(sample["image"].max())}  # noqa: E731
    return data.map(summary, reads="image").select("low", "high")
