"""No part of a dataset keeps a file open, so there may be many more parts than descriptors."""

import io
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import stoker
from tests.faults.apart import apart
from tests.readers.tfrecord.by_hand import records

resource = pytest.importorskip("resource")

LIMIT, PARTS = 64, 80
# Rows this wide are read from the file in each batch.
WIDTH = 300


def write_npy(path, x):
    np.save(path.with_suffix(".npy"), x)
    return stoker.read_npy(path.with_suffix(".npy")).rename(array="x")


def write_npz(path, x):
    np.savez_compressed(path.with_suffix(".npz"), x=x)
    return stoker.read_npy(path.with_suffix(".npz"))


def write_hdf5(path, x):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["x"] = x
    return stoker.read_hdf5(path.with_suffix(".h5"))


def write_tfrecord(path, x):
    path.with_suffix(".tfrecord").write_bytes(records({"x": row} for row in x.tolist()))
    return stoker.read_tfrecord(path.with_suffix(".tfrecord"))


def write_tar(path, x):
    with tarfile.open(path.with_suffix(".tar"), "w") as archive:
        for row, values in enumerate(x):
            np.save(content := io.BytesIO(), values)
            member = tarfile.TarInfo(f"{row}.npy")
            member.size = content.tell()
            archive.addfile(member, io.BytesIO(content.getvalue()))
    return stoker.read_webdataset(path.with_suffix(".tar")).select("npy").rename(npy="x")


def write_cached(path, x):
    return stoker.from_arrays(x=x).cache(path.parent)


def epochs_under_the_limit(folder, executor, parts=PARTS, limit=LIMIT):
    """Whether each of two epochs gave every row."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    writers = (write_cached, write_npy, write_npz, write_hdf5, write_tfrecord, write_tar)
    rows = np.arange(2 * parts * len(writers))[:, None] + np.zeros(WIDTH, np.int64)
    pairs = enumerate(np.split(rows, parts * len(writers)))
    data = stoker.concat(*(writers[n % len(writers)](Path(folder, str(n)), x) for n, x in pairs))
    loader = stoker.Loader(data, 128, shuffle=True, fields="x", workers=2, executor=executor)
    return [np.array_equal(np.sort(np.concatenate(list(loader)), axis=0), rows) for _ in range(2)]


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_more_parts_of_each_format_than_descriptors(tmp_path, executor):
    assert apart(epochs_under_the_limit, tmp_path, executor) == [True, True]
