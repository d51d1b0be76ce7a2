"""A position along an axis means the same in every file."""

import numpy as np
import pytest
import xarray as xr

from stoker import concat, read_hdf5
from stoker.core.errors import Refusal

VALUES = np.arange(12.0).reshape(4, 3)


def write(folder, axis, first, second, attributes=None, encoding=None):
    for number, values in enumerate((first, second)):
        coordinates = {"time": [2 * number, 2 * number + 1], axis: (axis, values, attributes)}
        file = xr.Dataset({"t": (("time", axis), VALUES[2 * number : 2 * number + 2])}, coordinates)
        file.to_netcdf(folder / f"{number}.nc", engine="h5netcdf", encoding={axis: encoding or {}})


@pytest.mark.parametrize(
    ("axis", "first", "second", "options"),
    [
        ("level", [500, 700, 850], [700, 850, 1000], {}),
        ("p", [500, 700, 850], [500, 700, 925], {"attributes": {"units": "hPa"}}),
        ("depth", [0, 5, 10], [0, 10, 20], {"attributes": {"positive": "down"}}),
        ("band", [1, 2, 3], [1, 3, 2], {}),
        ("lon", [0, 120, 240], [-120, 0, 120], {}),
        ("channel", ["u", "v", "wet"], ["v", "u", "wet"], {}),
        ("channel", ["u", "v", "wet"], ["v", "wet", "z"], {"encoding": {"dtype": "S1"}}),
    ],
)
def test_files_whose_positions_mean_other_things_are_refused(tmp_path, axis, first, second, options):
    write(tmp_path, axis, first, second, **options)

    with pytest.raises(Refusal, match=rf"'t' has {axis} {second[0]}.* in .*1\.nc.*concat"):
        read_hdf5(tmp_path, columns="t")
    with pytest.raises(Refusal, match="one position would mean two things"):
        read_hdf5(tmp_path, sample="file", columns="t")
    parts = [read_hdf5(tmp_path / f"{number}.nc", columns="t") for number in range(2)]
    assert np.array_equal(concat(*parts).column("t"), VALUES)


@pytest.mark.parametrize(
    ("axis", "first", "second"),
    [
        ("level", [0.1, 0.7, 0.85], np.float32([0.1, 0.7, 0.85])),
        ("level", [500, 700, 850], [50_000, 70_000, 85_000]),
        ("lon", [10, 11, 12], [11, 12, 13]),
        ("lon", [200, 201, 202], [-160, -159, -158]),
        ("x", [0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
        ("station", ["a", "b", "c"], ["d", "e", "f"]),
    ],
)
def test_tiles_and_other_spellings_of_one_grid_open(tmp_path, axis, first, second):
    write(tmp_path, axis, first, second)

    assert np.array_equal(read_hdf5(tmp_path).column("t"), VALUES)
