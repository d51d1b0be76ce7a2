"""Files that are read without h5py, from what it said of an earlier one, give what h5py gives."""

import h5py
import numpy as np
import pytest

from stoker import SampleError, read_hdf5
from stoker.readers.hdf5 import alike, survey
from stoker.readers.hdf5.skeleton import skeleton


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """The files that were surveyed by h5py."""
    names, real = [], survey.opened
    monkeypatch.setattr(alike, "_FORMS", {})
    monkeypatch.setattr(alike, "_LEAST_FILES", 1)
    monkeypatch.setattr(survey, "opened", lambda file: names.append(file.name) or real(file))
    return names


def by_stoker(path):
    return {name: np.asarray(v).tolist() for name, v in read_hdf5(path, sample="file")[0].items() if name != "path"}


def by_h5py(path):
    names = []
    with h5py.File(path) as file:
        file.visit(names.append)
        return {name: file[name][()].tolist() for name in names if isinstance(file[name], h5py.Dataset)}


@pytest.mark.parametrize("dtype", ["<f4", ">i2", "?"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"track_times": True},
        {"compression": "gzip"},
        {"chunks": (2, 3), "compression": "gzip", "shuffle": True},
        {"chunks": (1, 4), "maxshape": (None, None)},
    ],
)
def test_sizes_values_and_other_attributes_may_differ(tmp_path, opened, dtype, options):
    random = np.random.default_rng(0)
    for number, shape in enumerate([(2, 4), (31, 11), (5, 9), (3, 10)]):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            for name in ["z", "in/deeper/é", *(f"x{own}" for own in range(12))]:
                file.create_dataset(name, data=random.integers(0, 3, shape).astype(dtype), **options)
            file["label"] = number
            file["z"].attrs.update({f"note {own}": "a" * own for own in range(5 * number)})
            file.attrs["id"] = number

        assert by_stoker(tmp_path / f"{number}.h5") == by_h5py(tmp_path / f"{number}.h5")
    assert len(opened) == 1


@pytest.mark.parametrize("options", [{}, {"chunks": (2,), "compression": "gzip"}])
@pytest.mark.parametrize("written", [0, 2])
def test_what_was_never_written_is_the_fill_value(tmp_path, options, written):
    for name, count in (("a.h5", 6), ("b.h5", written)):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("x", (6,), "i4", fillvalue=7, **options)[:count] = 1

        assert by_stoker(tmp_path / name) == {"x": [1] * count + [7] * (6 - count)}


@pytest.mark.parametrize("notes", [0, 40])
def test_a_scale_counts_wherever_it_lies_among_the_attributes(tmp_path, notes):
    for name, scale in (("a.h5", {}), ("b.h5", {"scale_factor": 2.0}), ("c.h5", {"scale_factor": 3.0})):
        with h5py.File(tmp_path / name, "w") as file:
            attributes = {f"note {own}": own for own in range(notes)} | scale
            file.create_dataset("x", data=[1, 2], compression="gzip").attrs.update(attributes)

    assert [sample["x"].tolist() for sample in read_hdf5(tmp_path, sample="file")] == [[1, 2], [2, 4], [3, 6]]


def test_a_file_that_is_replaced_or_cut_short_between_reads(tmp_path):
    def write(name, values):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("x", data=values, compression="gzip")

    for name in ("a.h5", "b.h5"):
        write(name, [1, 2])
    data = read_hdf5(tmp_path, sample="file")
    assert data[1]["x"].tolist() == [1, 2]

    write("b.h5", [3000, 4])
    assert data[1]["x"].tolist() == [3000, 4]

    (tmp_path / "b.h5").write_bytes((tmp_path / "b.h5").read_bytes()[:-1])
    with pytest.raises(SampleError, match="truncated"):
        data[1]


def test_damage_anywhere_is_declined_or_harmless_and_never_an_error(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("in/x", data=np.ones((3, 4)), chunks=(2, 2), compression="gzip").attrs["note"] = 1
    content, outcomes = (tmp_path / "a.h5").read_bytes(), set()

    with open(tmp_path / "a.h5", "r+b", buffering=0) as file:
        for at in np.flatnonzero(np.frombuffer(content, np.uint8)).tolist():
            for byte in (0, 255, content[at] ^ 8, content[at]):
                file.seek(at)
                file.write(bytes([byte]))
                outcomes.add(skeleton(file.fileno(), len(content)) is None)

    assert outcomes == {True, False}
