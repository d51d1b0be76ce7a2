"""uint8 pictures never take another type unnoticed, since Normalize would then leave them at 255."""

import h5py
import numpy as np
import pytest

import stoker
from stoker import DataError, StokerError, StokerWarning

MIXED = "uint8 in some samples and float32 in others"


def white(*dtypes, shape=(4, 4, 3)):
    return [np.full(shape, 255 if dtype == "uint8" else 1, dtype) for dtype in dtypes]


def npy_files(folder, arrays, **options):
    for number, array in enumerate(arrays):
        np.save(folder / f"{number:03}.npy", array)
    return stoker.read_npy(folder, **options)


def hdf5_shards(folder, arrays, **options):
    for number, array in enumerate(arrays):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["array"] = array[None]
    return stoker.read_hdf5(folder, **options)


def a_list(folder, arrays):
    return stoker.from_arrays(array=arrays)


def a_union(folder, arrays):
    return stoker.concat(*(stoker.from_arrays(array=array[None]) for array in arrays))


@pytest.mark.parametrize("read", [npy_files, hdf5_shards])
def test_files_of_pictures_in_two_scales_are_refused(read, tmp_path):
    with pytest.raises(DataError, match=MIXED):
        read(tmp_path, white("uint8", "float32"), images="array")


@pytest.mark.parametrize("usual", ["uint8", "float32"])
def test_so_is_one_file_among_more_than_are_surveyed(usual, tmp_path):
    dtypes = [usual] * 200
    dtypes[1] = "float32" if usual == "uint8" else "uint8"
    data = npy_files(tmp_path, white(*dtypes), images="array")

    assert data[0]["array"].dtype == usual
    with pytest.raises(StokerError, match=MIXED) as raised:
        data[1]
    assert "001.npy" in str(raised.value)


@pytest.mark.parametrize("make", [npy_files, hdf5_shards, a_list, a_union])
def test_arrays_that_may_be_pictures_warn_once_and_keep_their_values(make, tmp_path):
    with pytest.warns(StokerWarning, match=MIXED):
        data = make(tmp_path, white("uint8", "float32"))

    assert [data[row]["array"].max() for row in range(2)] == [255, 1]


@pytest.mark.parametrize("make", [npy_files, hdf5_shards, a_list, a_union])
@pytest.mark.parametrize(("other", "shape"), [("int64", (4, 4)), ("float32", (4,))], ids=["masks", "features"])
def test_other_arrays_are_widened_quietly(make, other, shape, tmp_path):
    data = make(tmp_path, white("uint8", other, shape=shape))

    assert data[0]["array"].dtype == other
