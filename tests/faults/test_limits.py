"""Input past each stated limit is refused by name, with little memory, and nothing is written outside the cache."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import stoker
from stoker import Loader, StokerError
from stoker.train import load
from stoker.train.serving.archive import write_archive
from tests.faults.apart import apart, cap_memory
from tests.faults.formats import record_head, tarred
from tests.samples import encoded

PIXEL = np.zeros((8, 8), np.uint8)
ZEROS = bytes(8 << 20)


@cache
def gzipped_zeros():
    """4 GB, as one member after another."""
    return gzip.compress(ZEROS) * 500


def deflated_zeros(before):
    packer = zlib.compressobj(wbits=-15)
    start, piece = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (before, ZEROS))
    return start + piece * 60 + packer.flush()


def written(path, content, size=0):
    """With `size`, a hole makes up the rest."""
    with open(path, "wb") as file:
        file.write(content)
        file.truncate(max(size, len(content)))
    return path


def jpeg_pixels(folder):
    content = encoded(PIXEL)
    at = content.index(b"\xff\xc0") + 5
    return stoker.read_images(written(folder / "a.jpg", content[:at] + b"\xf0\0\xf0\0" + content[at + 4 :]))


def png_pixels(folder):
    content = encoded(PIXEL, "PNG")
    head = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    content = content[:12] + head + zlib.crc32(head).to_bytes(4) + content[33:]
    return stoker.read_images(written(folder / "a.png", content))


def dicom_pixels(folder):
    from tests.readers.scans import write_scan

    return stoker.read_dicom(write_scan(folder / "a.dcm", PIXEL, Rows=60_000, Columns=60_000))


def nifti_header(shape):
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_offset(352)
    return header.binaryblock + bytes(4)


def nifti_voxels(folder):
    return stoker.read_nifti(written(folder / "a.nii", nifti_header((30_000,) * 3)))


def tfrecord_length(folder):
    return stoker.read_tfrecord(written(folder / "a.tfrecord", record_head(1 << 31), (1 << 31) + 16))


def tar_head(kind, size):
    member = tarfile.TarInfo("0.bin")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_member_length(folder):
    return stoker.read_webdataset(written(folder / "a.tar", tar_head(tarfile.REGTYPE, 1 << 31), (1 << 31) + 2048))


def tar_member_of_negative_length(folder):
    content = tarred({"1.bin": b""})[:512] + tar_head(tarfile.REGTYPE, -512)
    return stoker.read_webdataset(written(folder / "a.tar", content, 4096))


def tar_header_length(folder):
    return stoker.read_webdataset(written(folder / "a.tar", tar_head(tarfile.XHDTYPE, 1 << 40), 4096))


def tar_suffixes(folder):
    return stoker.read_webdataset(written(folder / "a.tar", tarred({f"0.{n}": b"" for n in range(1001)})))


def npy_header_length(folder):
    return stoker.read_npy(written(folder / "a.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff"))


def inflated_shard(folder):
    return stoker.read_webdataset(written(folder / "a.tar.zst", zstd_zeros()))


@cache
def zstd_zeros():
    import pyarrow

    return pyarrow.compress(ZEROS, "zstd", asbytes=True) * 5000


def inflated_table(folder):
    return stoker.read_table(written(folder / "a.csv.zst", zstd_zeros()))


def inflated_member(folder):
    return stoker.read_webdataset(written(folder / "a.tar", tarred({"0.txt.gz": gzip.compress(ZEROS) * 60})))


def inflated_nifti(folder):
    return stoker.read_nifti(written(folder / "a.nii.gz", gzip.compress(nifti_header((2, 2, 2))) + gzipped_zeros()))


def inflated_dicom(folder):
    syntax = b"1.2.840.10008.1.2.1.99"
    meta = bytes(128) + b"DICM\2\0\x10\0UI" + struct.pack("<H", len(syntax)) + syntax
    return stoker.read_dicom(written(folder / "a.dcm", meta + deflated_zeros(b"\x08\0\x60\0CS\2\0CT")))


def inflated_workbook(folder):
    with zipfile.ZipFile(folder / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", b"")
        archive.filelist[0].file_size = 1 << 30
    return stoker.read_table(folder / "a.xlsx")


def workbook_cells(folder):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(folder / "a.xlsx")
    return stoker.read_table(folder / "a.xlsx")


def json_nesting(folder):
    return stoker.read_table(written(folder / "a.json", b'[{"a":' + b"[" * 33 + b"]" * 33 + b"}]"))


def json_nesting_past_pythons(folder):
    return stoker.read_table(written(folder / "a.jsonl", b'{"a":' * 100_000 + b"1" + b"}" * 100_000))


def member_nesting(folder):
    return stoker.read_webdataset(written(folder / "a.tar", tarred({"0.json": b"[" * 100_000})))


def dicom_nesting(folder):
    from tests.readers.scans import write_scan

    content = write_scan(folder / "a.dcm", PIXEL).read_bytes()
    at, level = content.index(b"\x28\0\2\0US"), b"\x08\0\x40\x11SQ\0\0\xff\xff\xff\xff\xfe\xff\0\xe0\xff\xff\xff\xff"
    return stoker.read_dicom(written(folder / "a.dcm", content[:at] + level * 3000 + content[at:]))


def bundle_member_length(folder):
    write_archive(folder / "a.stoker", {"x": b""})
    content = (folder / "a.stoker").read_bytes()
    at = content.rindex(b"PK\1\2") + 20
    return load(written(folder / "a.stoker", content[:at] + b"\xf0\xff\xff\x7f" * 2 + content[at + 8 :]))


def inflated_bundle(folder):
    with zipfile.ZipFile(folder / "a.stoker", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", ZEROS)
    return load(folder / "a.stoker")


#: Each bad input, and what its message has to say.
LIMITS = {
    **dict.fromkeys((jpeg_pixels, png_pixels, dicom_pixels), "limit of 178,956,970 pixels"),
    nifti_voxels: "limit is 4,294,967,296",
    **dict.fromkeys((tfrecord_length, tar_member_length, tar_member_of_negative_length), "2 GiB"),
    workbook_cells: "max 100000000",
    tar_header_length: "1 MiB",
    tar_suffixes: "limit of 1,000",
    npy_header_length: "4,294,967,295 bytes long",
    **dict.fromkeys((inflated_shard, inflated_table, inflated_member), "limit of 256 MB"),
    **dict.fromkeys((inflated_nifti, inflated_dicom, inflated_workbook), "limit of 256 MB"),
    **dict.fromkeys((json_nesting, json_nesting_past_pythons), "limit of 32 levels"),
    **dict.fromkeys((member_nesting, dicom_nesting), "RecursionError"),
    bundle_member_length: "larger than the file",
    inflated_bundle: "is compressed",
}


def refused(folder):
    import nibabel  # noqa: F401
    import pydicom  # noqa: F401

    stoker.read_table(written(Path(folder) / "warm.csv", b"a,b\n1,2\n"))
    cap_memory(450 << 20)
    messages = {}
    for case in LIMITS:
        (home := Path(folder) / case.__name__).mkdir()
        try:
            list(Loader(case(home), workers=0))
        except Exception as error:
            messages[case.__name__] = [isinstance(error, StokerError), repr(error)]
        for path in home.iterdir():
            path.unlink()
    return messages


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    return apart(refused, tmp_path_factory.mktemp("limits"))


@pytest.mark.parametrize("case", LIMITS)
def test_input_past_a_limit_is_refused_with_little_memory(messages, case):
    is_stokers, message = messages[case.__name__]

    assert is_stokers and LIMITS[case] in message and f"{case.__name__}/a." in message, message


def test_nesting_within_the_limit_is_read(tmp_path):
    cell = json.loads("[" * 31 + "7" + "]" * 31)

    assert len(stoker.read_table(written(tmp_path / "a.json", json.dumps([{"a": cell}]).encode()))) == 1


@pytest.mark.parametrize("local_copy", [False, True])
def test_names_that_point_outside_are_read_and_never_written_to(local_copy, tmp_path, monkeypatch):
    home = tmp_path / "one" / "two"
    (inner := home / "data").mkdir(parents=True)
    monkeypatch.chdir(inner)
    monkeypatch.setenv("STOKER_CACHE", str(home / "cache"))
    outside = written(tmp_path / "outside.png", encoded(PIXEL + 9, "PNG"))
    names = ["../" * depth + "escaped" for depth in range(1, 7)] + [str(tmp_path / "absolute")]
    written(inner / "a.tar.gz", gzip.compress(tarred({f"{name}.txt": name.encode() for name in names})))
    written(inner / "a.csv", f"file,label\n../../../outside.png,0\n{outside},1\n".encode())
    with zipfile.ZipFile(inner / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            np.save(content := io.BytesIO(), np.ones((2, 2000)))
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED)

    def files():
        paths = (path for path in tmp_path.rglob("*") if path.is_file() and home / "cache" not in path.parents)
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}

    before = files()
    texts = stoker.read_webdataset("a.tar.gz", local_copy=local_copy).cache()
    pictures = stoker.read_images("a.csv", path="file", local_copy=local_copy).cache()
    arrays = stoker.read_npy("a.npz", local_copy=local_copy).cache()

    assert [texts[row]["txt"] for row in range(len(texts))] == names
    assert [pictures[row]["image"].max() for row in range(2)] == [9, 9]
    assert [values.sum() for values in arrays[1].values()] == [2000] * len(names)
    assert files() == before
