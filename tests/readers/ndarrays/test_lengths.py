"""No samples or labels are left out of a file whose arrays differ in length, and no splits are mixed."""

import ast
import re
import zipfile

import numpy as np
import pytest

from stoker import DataError, read_hdf5, read_npy
from stoker.core.errors import Refusal
from tests.readers.hdf5.test_hdf5 import write

X = np.zeros((50, 8, 3), "f4")


@pytest.fixture(params=["npz", "h5"])
def opened(request, tmp_path):
    def open_them(arrays, **options):
        if request.param == "h5":
            stored = {name: np.asarray(values) for name, values in arrays.items()}
            stored = {
                name: values.astype("S") if values.dtype.kind == "U" else values for name, values in stored.items()
            }
            return read_hdf5(write(tmp_path / "a.h5", **stored), **options)
        np.savez(tmp_path / "a.npz", **arrays)
        return read_npy(tmp_path / "a.npz", **options)

    return open_them


def advised(error):
    return [ast.literal_eval(names) for names in re.findall(r"columns=(\[.*?\])", str(error.value))]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("y", np.zeros(49)),
        ("y", np.zeros(8)),
        ("labels", np.zeros((10, 4))),
        ("labels", ["cat", "dog", "cat"]),
        ("y", np.zeros(0)),
        ("y", np.zeros(1)),
        ("arr_1", np.arange(20) % 2),
        ("price", np.zeros(51)),
        ("file_names", [f"{row}.png" for row in range(49)]),
        ("classes", np.arange(49) % 3),
        ("more", X[:5]),
    ],
)
def test_an_array_that_may_be_samples_or_labels_is_not_left_out(opened, name, values):
    with pytest.raises(Refusal, match=f"x has 50 rows, but {name} has {len(values)}") as error:
        opened({"x": X, name: values})

    assert len(opened({"x": X, name: values}, columns=advised(error)[0])) == 50


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("names", ["cat", "dog"]),
        ("labels", ["cat", "dog"]),
        ("class_names", [f"class {number}" for number in range(40)]),
        ("vocab", [str(word) for word in range(2000)]),
        ("list_classes", np.arange(6)),
        ("mean", X[0]),
        ("mean", X[:1]),
        ("palette", np.zeros((21, 3), "u1")),
        ("rate", 8000),
    ],
)
def test_a_table_about_the_samples_is_left_out(opened, name, values):
    data = opened({"x": X, "y": np.arange(50), name: values})

    assert (len(data), set(data.schema)) == (50, {"x", "y"})
    assert f"Left out {name}" in data.tree.root.notes()[0]


@pytest.mark.parametrize("held_out", [10, 50])
@pytest.mark.parametrize("pattern", ["{0}_{1}", "{1}/{0}"])
def test_splits_in_one_file_are_read_one_at_a_time(opened, pattern, held_out):
    sizes = {"train": 50, "test": held_out}
    arrays = {pattern.format(n, s): v[:size] for s, size in sizes.items() for n, v in (("x", X), ("y", np.arange(50)))}

    with pytest.raises(Refusal, match="several splits") as error:
        opened(arrays)

    assert [len(opened(arrays, columns=names)) for names in advised(error)] == [50, held_out]


def test_lists_of_each_splits_rows_are_not_ignored_and_flags_are_columns(opened):
    with pytest.raises(Refusal, match=r"several splits.*test_rows has 10"):
        opened({"x": X, "train_rows": np.arange(40), "test_rows": np.arange(40, 50)})

    assert len(opened({"x": X, "train_mask": np.arange(50) < 40, "test_mask": np.arange(50) >= 40}).schema) == 3


def test_whole_numbers_are_not_rounded_to_share_a_type_with_floats(tmp_path):
    np.save(tmp_path / "0.npy", np.array([2**60 + 1]))
    np.save(tmp_path / "1.npy", np.array([0.5]))

    with pytest.raises(Refusal, match=str(2**60 + 1)):
        read_npy(tmp_path, sample="row").column("array")


def test_part_10_follows_part_9_where_rows_run_on(tmp_path):
    for part in range(12):
        write(tmp_path / f"part.{part}.h5", array=[part])
        np.save(tmp_path / f"part.{part}.npy", [part])

    for read in (read_hdf5, read_npy):
        assert read(tmp_path, sample="row").column("array").tolist() == list(range(12))
        assert read(tmp_path, sample="file").column("array")[:4, 0].tolist() == [0, 1, 10, 11]


def test_a_folder_of_splits_is_refused_and_a_glob_is_not(tmp_path):
    for name in ("train", "test"):
        write(tmp_path / f"{name}.h5", x=[1, 2])

    with pytest.raises(Refusal, match=r"look like splits.*train\*\.h5"):
        read_hdf5(tmp_path)
    assert [len(read_hdf5(tmp_path / name)) for name in ("train*.h5", "*.h5")] == [2, 4]


def test_a_file_that_is_named_like_the_others_is_not_left_out(tmp_path):
    for day in (1, 2):
        write(tmp_path / f"day{day}.nc", x=[day])
    (tmp_path / "grid.nc").write_bytes(b"CDF\1" + bytes(99))
    assert len(read_hdf5(tmp_path)) == 2
    (tmp_path / "grid.nc").rename(tmp_path / "day3.nc")

    with pytest.raises(DataError, match=r"day3\.nc"):
        read_hdf5(tmp_path)
    assert len(read_hdf5([tmp_path / "day1.nc", tmp_path / "day2.nc"])) == 2


def test_files_of_different_arrays_are_both_named(shared):
    with pytest.raises(DataError, match=r"different arrays: .*test_catvnoncat\.h5 has test_set_x.* has .*train_set_x"):
        read_hdf5(shared / "hdf5/coursera/*.h5")


def test_every_real_file_that_has_rows_opens(shared):
    without_rows = ("test_userblock_latest.hdf5", "test_scalar_empty_datasets_latest.hdf5")
    paths = [path for path in (shared / "hdf5").glob("*/*") if path.name not in without_rows]

    assert len(paths) == 19
    assert all(len(read_hdf5(path)) for path in paths)


@pytest.mark.parametrize("pattern", ["{}.npy", "{}_01.npy", "{}/01.npy"])
def test_splits_are_not_mixed_where_a_file_is_a_sample(tmp_path, pattern):
    for split in ("train", "test"):
        (tmp_path / pattern.format(split)).parent.mkdir(exist_ok=True)
        np.save(tmp_path / pattern.format(split), [split])

    with pytest.raises(Refusal, match="look like splits") as error:
        read_npy(tmp_path)
    sources = re.findall(r"'(.*?)'", str(error.value))[:2]

    assert sorted(sample["array"] for source in sources for sample in read_npy(source)) == [["test"], ["train"]]


def test_samples_that_only_mention_a_split_are_read(tmp_path):
    for name in ("bus", "car", "van", "ship", "train", "test tube"):
        np.save(tmp_path / name, [1])

    assert len(read_npy(tmp_path)) == 6


@pytest.mark.parametrize(("name", "rows"), [("y", 5000), ("age", 20), ("age", 5000)])
def test_the_only_other_numbers_are_not_left_out_however_many_they_are(opened, name, rows):
    with pytest.raises(Refusal, match="different lengths"):
        opened({"x": X, name: np.linspace(0, 1, rows)})

    assert list(opened({"x": X, "mean": X[0], "names": ["cat", "dog"]}).schema) == ["x"]


def test_labels_that_cannot_be_read_are_not_left_out(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=np.array(["cat", "dog"] * 25, object))

    with pytest.raises(Refusal, match=r"'y'.*pickled") as error:
        read_npy(tmp_path / "a.npz")
    assert len(read_npy(tmp_path / "a.npz", columns=advised(error)[0])) == 50


def test_the_rows_of_one_group_a_sample_are_not_taken_for_samples(opened):
    with pytest.raises(Refusal, match="one group for each sample") as error:
        opened({f"case_{number}/image": X for number in range(12)})

    assert len(opened({f"case_{number}/image": X for number in range(12)}, columns=advised(error)[0])) == 50
    assert len(opened({f"camera_{number}/image": X for number in range(3)})) == 50
    assert len(opened({f"layers/{number}": X for number in range(12)})) == 50


def test_a_shard_that_is_missing_from_the_middle_of_its_series_is_named(tmp_path):
    for number in (0, 1):
        write(tmp_path / f"part-{number:05}-of-00009.h5", x=[number])
    assert len(read_hdf5(tmp_path)) == 2
    write(tmp_path / "part-00003-of-00009.h5", x=[3])

    with pytest.raises(DataError, match="lacks part-00002-of-00009") as error:
        read_hdf5(tmp_path)
    assert len(read_hdf5(ast.literal_eval(str(error.value).rpartition("glob: ")[2][:-1]))) == 3


def test_arrays_that_were_saved_one_after_another_are_not_lost(tmp_path):
    with (tmp_path / "a.npy").open("wb") as twice, (tmp_path / "b.npy").open("wb") as padded:
        for file in (twice, twice, padded):
            np.save(file, X)
        padded.write(bytes(100))

    with pytest.raises(Refusal, match="several arrays"):
        read_npy(tmp_path / "a.npy")
    assert len(read_npy(tmp_path / "b.npy")) == 50


@pytest.mark.parametrize(
    ("numbers", "count", "lost"),
    [
        *[(range(3), 4, 3), (range(1, 4), 4, 0), (range(2, 5), 4, 1), (range(1, 19), 20, 0)],
        *[(range(4), 4, None), (range(1, 5), 4, None), (range(5), 4, None)],
        *[(range(1), 2, None), (range(2), 4, None), (range(8), 10, None), (range(8, 10), 10, None)],
    ],
)
def test_a_series_that_is_nearly_whole_needs_its_ends_and_a_part_of_one_does_not(tmp_path, numbers, count, lost):
    for number in numbers:
        write(tmp_path / f"part-{number:02}-of-{count}.h5", x=[number])

    if lost is not None:
        with pytest.raises(DataError, match=f"lacks part-{lost:02}-of"):
            read_hdf5(tmp_path)
    assert len(read_hdf5(tmp_path if lost is None else tmp_path / "part-*.h5")) == len(numbers)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_does_not_lose_one_of_two_arrays_with_one_name(tmp_path):
    for name, second in (("copies.npz", X), ("others.npz", X + 1)):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for array in (X, second):
                with archive.open("x.npy", "w") as member:
                    np.save(member, array)

    assert len(read_npy(tmp_path / "copies.npz")) == len(X)
    with pytest.raises(Refusal, match="different arrays under the one name"):
        read_npy(tmp_path / "others.npz")
