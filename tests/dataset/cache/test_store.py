"""A cache's key is the same in every run, and yet other values are not served under it."""

import contextlib
import os
import subprocess
import sys
from functools import partial

import fsspec
import numpy as np
import pytest

import stoker
from stoker import DataError, Loader, SampleError, StokerWarning
from tests.readers.scans import write_scan

BASE = stoker.from_arrays(x=np.arange(10.0))


def values(data):
    return np.concatenate(list(Loader(data, 4, fields="x", workers=2))).ravel().tolist()


def scaled(sample, by):
    return {"x": sample["x"] * by}


def scaled_by_file(sample, path):
    return scaled(sample, float(path.read_text()))


@pytest.mark.parametrize("twice", [False, True])
def test_other_values_at_one_version_are_not_served_and_spoil_nothing(tmp_path, twice):
    def pipeline(by):
        (tmp_path / "by").write_text(str(by))
        data = BASE.map(partial(scaled_by_file, path=tmp_path / "by")).cache(version=1)
        return data.select("x").cache() if twice else data

    assert pipeline(2)[1]["x"] == 2

    with pytest.warns(StokerWarning, match="'x' in row 4 is not what the steps give now.*new version"):
        assert values(pipeline(3)) == list(range(0, 30, 3))

    assert values(pipeline(2)) == list(range(0, 20, 2))


def test_rounding_is_no_change_and_only_three_rows_are_made_again(tmp_path):
    def run(by):
        made, path = [], tmp_path / "by"
        path.write_text(str(by))
        values(BASE.map(lambda sample: made.append(sample["x"]) or scaled_by_file(sample, path)).cache(version=1))
        return sorted(made)

    assert run(1) == list(range(10))
    assert run(1 + 1e-6) == [0, 4, 9]


def test_a_row_that_fails_does_not_keep_the_others_from_the_cache():
    data = BASE.map(lambda sample: {"x": 1 / int(sample["x"])}).cache(version=1)

    assert values(data.subset([1, 2])) == [1, 0.5]


def test_a_cache_that_outlives_the_modules_ends_quietly():
    code = """if True:
        import os, stoker
        from stoker.storage.cache import row_file
        os.kept = stoker.from_arrays(x=[1, 2]).cache(), row_file
        print(os.kept[0][1]["x"])
    """
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "2\n", "")


def test_headers_read_before_a_change_are_not_cached_for_the_new_file(tmp_path):
    path = write_scan(tmp_path / "a.dcm", [[1]], RescaleSlope=2)
    old = stoker.read_dicom(path, values="modality")
    write_scan(path, [[1]], RescaleSlope=3)
    with pytest.raises(SampleError, match="has changed"):
        old.cache()[0]

    assert stoker.read_dicom(path, values="modality").cache()[0]["image"].item() == 3


def test_columns_loaded_before_a_change_are_not_cached_for_the_new_file(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 2])
    old = stoker.read_npy(tmp_path / "a.npz")
    old.column("x")
    np.savez(tmp_path / "a.npz", x=[3, 4], more=[5, 6])

    with pytest.raises(DataError, match="has changed"):
        old.cache()


def test_nor_are_those_of_a_remote_file(tmp_path):
    def write(numbers):
        with fsspec.open(url, "wb") as file:
            np.savez(file, x=numbers)

    url = f"memory://{tmp_path.name}/a.npz"
    write([1, 2])
    old = stoker.read_npy(url)
    old.column("x")
    write([3, 4])
    with contextlib.suppress(DataError):
        values(old.cache())

    assert values(stoker.read_npy(url).cache()) == [3, 4]


@pytest.mark.filterwarnings("ignore::stoker.StokerWarning")
@pytest.mark.parametrize("lost", [100, 50_000])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_file_that_was_cut_and_has_since_left_its_path_changes_no_value(tmp_path, lost, is_replaced):
    rows = np.arange(1.0, 8001).reshape(8, 1000)
    data = stoker.from_arrays(x=rows).cache(tmp_path)
    assert values(data) == values(data) == rows.ravel().tolist()
    (file,) = tmp_path.glob("*.stoker-cache")

    os.truncate(file, file.stat().st_size - lost)
    file.unlink()
    if is_replaced:
        values(stoker.from_arrays(x=rows).cache(tmp_path))

    assert values(data) == rows.ravel().tolist()
