"""The bounds of shards are where the files that were written begin and end."""

import io
import tarfile

import datasets
import h5py
import numpy as np
import pytest

import stoker
from tests.faults.formats import framed

SIZES = [3, 0, 1, 4]


def write_npy(path, rows):
    np.save(path.with_suffix(".npy"), np.zeros((rows, 2)))


def write_hdf5(path, rows):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["x"] = np.zeros((rows, 2))


def write_tar(path, rows):
    with tarfile.open(path.with_suffix(".tar"), "w") as shard:
        for row in range(rows):
            member = tarfile.TarInfo(f"{path.name}{row}.cls")
            member.size = 1
            shard.addfile(member, io.BytesIO(b"1"))


def write_tfrecord(path, rows):
    # An Example with the feature x = [1].
    path.with_suffix(".tfrecord").write_bytes(framed(bytes.fromhex("0a0c0a0a0a017812051a030a0101")) * rows)


@pytest.mark.parametrize(
    ("write", "options"), [(write_npy, {"sample": "row"}), (write_hdf5, {}), (write_tar, {}), (write_tfrecord, {})]
)
def test_each_file_with_rows_is_a_shard(tmp_path, write, options):
    for number, rows in enumerate(SIZES):
        write(tmp_path / f"part{number}", rows)

    (source,) = stoker.read(tmp_path, **options).tree.sources()

    assert source.shard_bounds().tolist() == [0, 3, 4, 8]


def test_a_hugging_face_dataset_has_its_files_as_shards_until_it_is_shuffled(tmp_path):
    datasets.Dataset.from_dict({"x": range(9)}).save_to_disk(tmp_path, num_shards=3)
    saved = datasets.load_from_disk(str(tmp_path))

    (in_order,), (shuffled,) = (stoker.from_dataset(each).tree.sources() for each in (saved, saved.shuffle(seed=0)))

    assert in_order.shard_bounds().tolist() == [0, 3, 6, 9]
    assert shuffled.shard_bounds().tolist() == [0, 9]
