"""Files that differ only in their sizes and values are opened by h5py once."""

import h5py
import numpy as np
import pytest

from stoker import DataError, read_hdf5
from stoker.readers.hdf5 import alike


@pytest.fixture(autouse=True)
def single_files_too(monkeypatch):
    monkeypatch.setattr(alike, "_LEAST_FILES", 1)


def write(path, name="x", values=(1, 2), dtype="<i4", **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=np.array(values, dtype)).attrs.update(attributes)
    return path


def test_each_gives_its_own_values(tmp_path, monkeypatch):
    for number in range(50):
        write(tmp_path / f"{number:02}.h5", values=(number, -number))
    opened, start = [], h5py.File.__init__

    def counting(file, name, *others, **options):
        opened.append(name)
        start(file, name, *others, **options)

    monkeypatch.setattr(h5py.File, "__init__", counting)
    data = read_hdf5(tmp_path, sample="file")

    assert [data[row]["x"].tolist() for row in range(50)] == [[row, -row] for row in range(50)]
    assert sum(isinstance(name, str) for name in opened) <= 1


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"dtype": ">i4"}, {"x": [1, 2]}),
        ({"dtype": "<f4"}, {"x": [1, 2]}),
        ({"name": "z"}, {"z": [1, 2]}),
        ({"values": [[1], [2]]}, {"x": [[1], [2]]}),
        ({"scale_factor": 2.0}, {"x": [2, 4]}),
    ],
)
def test_another_file_of_the_same_size_is_not_taken_for_one(tmp_path, other, expected):
    first, second = write(tmp_path / "a.h5"), write(tmp_path / "b.h5", **other)
    assert first.stat().st_size == second.stat().st_size
    read_hdf5(first)

    data = read_hdf5(second)

    assert {name: data.column(name).tolist() for name in data.schema} == expected


def test_one_that_is_open_for_writing_is_still_refused(tmp_path):
    read_hdf5(write(tmp_path / "a.h5"))

    with h5py.File(write(tmp_path / "b.h5"), "r+"), pytest.raises(DataError, match="open for writing"):
        read_hdf5(tmp_path / "b.h5")


def test_a_link_to_the_first_file_leads_there_from_each(tmp_path):
    for name, values in (("a.h5", (1, 2)), ("b.h5", (3, 4))):
        with h5py.File(write(tmp_path / name, values=values), "r+") as file:
            file["first"] = h5py.ExternalLink("a.h5", "x")

    data = read_hdf5(tmp_path)

    assert (data.column("x").tolist(), data.column("first").tolist()) == ([1, 2, 3, 4], [1, 2, 1, 2])
