"""netCDF-4 files give what xarray reads."""

import pickle

import h5py
import numpy as np
import pytest
import xarray as xr

from stoker import Loader, StokerError, read_hdf5
from stoker.core.errors import Refusal
from tests.readers.facts import whole

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")

ENCODINGS = [
    {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768},
    {"dtype": "i2", "scale_factor": np.float32(0.5), "add_offset": np.float32(200), "_FillValue": -1, "zlib": True},
    {"dtype": "i4", "scale_factor": np.float32(0.5), "add_offset": np.float32(1), "missing_value": -9},
    {"dtype": "u1", "add_offset": 200.0, "_FillValue": 255},
    {"dtype": "i1", "_Unsigned": "true", "scale_factor": 1.5, "_FillValue": -1},
    {"dtype": "i2", "_FillValue": 0},
    {"dtype": "i8", "_FillValue": -(2**63) + 2},
    {"dtype": "f4", "_FillValue": 1e20},
    {"dtype": "f8", "missing_value": -999.0, "_FillValue": None},
    {},
]


def write(path, encoding=None, coords=None, **variables):
    xr.Dataset(variables, coords).to_netcdf(path, engine="h5netcdf", encoding=encoding)
    return path


@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
def test_packed_values_are_unpacked_as_xarray_does(tmp_path, encoding):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((5, 20, 30)) < 0.2, np.nan, rng.uniform(250, 310, (5, 20, 30)))
    variables = {"t": (("time", "y", "x"), values), "small": ("time", values[:, 0, 0]), "one": ((), 260.0)}
    path = write(tmp_path / "a.nc", {name: dict(encoding) for name in variables}, **variables)
    expected = xr.load_dataset(path, engine="h5netcdf")
    data = pickle.loads(pickle.dumps(read_hdf5(path)))

    assert list(data.schema) == ["t", "small"]
    assert np.isnan(expected.t).any()
    np.testing.assert_array_equal(whole(data, "t"), expected.t.values, strict=True)
    np.testing.assert_array_equal(data.column("small"), expected.small.values, strict=True)
    np.testing.assert_array_equal(data.segments("t", 10, axis=0)[1]["t"], expected.t.values[0, 10:])
    assert read_hdf5(path, sample="file")[0]["one"] == expected.one.values
    with h5py.File(path) as file:
        np.testing.assert_array_equal(whole(read_hdf5(path, "t", unpack=False), "t"), file["t"][()], strict=True)


def test_attributes_count_in_a_plain_hdf5_file_too(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["u"], file["plain"] = np.array([[1, -2, -3], [-1, 5, 0], [1, 2, 3]], "i1")
        file["x"].attrs.update(scale_factor=2, missing_value=[-2, -3])
        file["u"].attrs["_Unsigned"] = "true"
        file["plain"].attrs.update(units="metres", scale_factor="none", format="raw")
    data = read_hdf5(tmp_path / "a.h5")

    np.testing.assert_array_equal(data.column("x"), [2, np.nan, np.nan])
    np.testing.assert_array_equal(data.column("u"), np.array([255, 5, 0], "u1"), strict=True)
    np.testing.assert_array_equal(data.column("plain"), np.array([1, 2, 3], "i1"), strict=True)


def test_each_file_has_its_own_scale_and_first_day(tmp_path):
    days = np.datetime64("2020-01-30T06:30") + np.arange(6) * np.timedelta64(36, "h")
    for part, scale in enumerate([0.5, 0.25]):
        rows = slice(3 * part, 3 * part + 3)
        encoding = {"t": {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}}
        write(tmp_path / f"{part}.nc", encoding, {"time": days[rows]}, t=("time", np.arange(6.0)[rows]))
    data = read_hdf5(tmp_path)

    assert data.column("t").tolist() == list(range(6))
    np.testing.assert_array_equal(data.column("time"), days)


@pytest.mark.parametrize("units", ["hours since 1800-1-1 00:00:0.0", "days since 2000-03-01T12:00:00Z"])
def test_times_are_those_of_xarray(tmp_path, units):
    path = write(tmp_path / "a.nc", when=("row", [0, 1.25, np.nan, 90_000], {"units": units}))
    expected = xr.load_dataset(path, engine="h5netcdf").when.values

    np.testing.assert_array_equal(read_hdf5(path, times=True).column("when"), expected)
    np.testing.assert_array_equal(read_hdf5(path).column("when"), [0, 1.25, np.nan, 90_000])


def test_times_of_another_calendar_stay_numbers_that_have_to_count_alike(tmp_path):
    for name, year in (("a", 2000), ("b", 2000), ("c", 2001)):
        write(tmp_path / f"{name}.nc", t=("row", [0, 1], {"units": f"days since {year}-01-01", "calendar": "360_day"}))

    assert read_hdf5(tmp_path / "[ab].nc").column("t").tolist() == [0, 1, 0, 1]
    with pytest.raises(Refusal, match=r"since 2001-01-01.*c\.nc.*unpack=False"):
        read_hdf5(tmp_path)
    assert len(read_hdf5(tmp_path, "t", unpack=False)) == 6


def test_only_variables_along_the_samples_dimension_are_columns(tmp_path):
    path = write(
        tmp_path / "a.nc",
        coords={"lat": [10.0, 20.0, 30.0]},
        t=(("time", "lat", "lon"), np.ones((3, 3, 4))),
        height=(("lat", "lon"), np.ones((3, 4))),
        wet=("time", [True, False, True]),
    )
    data = read_hdf5(path)

    assert list(data.schema) == ["t", "wet"]
    np.testing.assert_array_equal(data.column("wet"), np.array([True, False, True]), strict=True)
    assert set(read_hdf5(path, sample="file").schema) == {"t", "height", "wet", "lat", "path"}


def test_a_long_coordinate_is_not_taken_for_the_samples(tmp_path):
    path = write(tmp_path / "a.nc", coords={"level": np.arange(50)}, t=("time", np.ones(6)))

    assert list(read_hdf5(path).schema) == ["t"]


def test_floats_that_were_never_written_are_missing(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["time"] = [0, 1]
        file["time"].make_scale()
        file.create_dataset("t", (2,), "f4", fillvalue=9.969209968386869e36)[0] = 5
        file["t"].dims[0].attach_scale(file["time"])

    np.testing.assert_array_equal(read_hdf5(tmp_path / "a.nc").column("t"), [5, np.nan])


@pytest.mark.parametrize(
    ("dtype", "fill", "attributes", "expected"),
    [
        ("f4", 9.969209968386869e36, {}, [4, np.nan]),
        ("f8", 9.969209968386869e36, {"missing_value": 1e38}, [4, np.nan]),
        ("i2", -32767, {"scale_factor": 0.5}, [2, np.nan]),
        ("i4", -2147483647, {"missing_value": -9}, [4, np.nan]),
        ("i2", -32767, {"_FillValue": -1}, [4, -32767]),
        ("i2", -32767, {"_Unsigned": "true"}, [4, 32769]),
        ("u2", 65535, {}, [4, 65535]),
    ],
)
def test_the_default_fill_value_is_missing_unless_it_may_be_meant(tmp_path, dtype, fill, attributes, expected):
    path = write(tmp_path / "a.nc", {"t": {"_FillValue": None}}, t=("time", np.array([4, fill], dtype)))
    with h5py.File(path, "a") as file:
        file["t"].attrs.update(attributes)

    np.testing.assert_array_equal(read_hdf5(path).column("t"), expected)


@pytest.mark.parametrize(("dtype", "fill"), [("i2", -32767), ("i4", -2147483647), ("i8", -9223372036854775806)])
def test_integers_keep_their_type_and_refuse_the_default_fill_value(tmp_path, dtype, fill):
    near = np.array([fill - 1, fill + 1], dtype)
    path = write(tmp_path / "a.nc", label=("row", np.array([4, fill], dtype)), near=("row", near))

    with pytest.raises(StokerError, match="marks a missing value"):
        whole(read_hdf5(path), "label")
    np.testing.assert_array_equal(whole(read_hdf5(path, "near"), "near"), near, strict=True)
    assert read_hdf5(path, unpack=False).column("label").tolist() == [4, fill]


def test_stored_and_unpacked_values_share_no_cache_or_state(tmp_path):
    path = write(tmp_path / "a.nc", {"t": {"dtype": "f8", "scale_factor": 0.5}}, t=("row", [1.0, 2.0]))
    unpacked, stored = read_hdf5(path, "t"), read_hdf5(path, "t", unpack=False)

    assert [whole(data.cache(), "t").tolist() for data in (unpacked, stored)] == [[1, 2], [2, 4]]
    with pytest.raises(StokerError):
        Loader(unpacked, 1).load_state_dict(Loader(stored, 1).state_dict())


def test_nanoseconds_beside_a_missing_time_are_exact(tmp_path):
    times = np.array(["2020-01-01T00:00:00.000000001", "NaT"], "M8[ns]")
    encoding = {"when": {"dtype": "i8", "units": "nanoseconds since 1970-01-01", "_FillValue": -1}}
    path = write(tmp_path / "a.nc", encoding, when=("row", times))

    np.testing.assert_array_equal(read_hdf5(path, times=True).column("when"), times, strict=True)


def test_a_scale_that_is_text_counts_and_one_of_several_numbers_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["bands"] = np.array([[2, 4]], "i2")
        file["y"] = np.array([2], "i2")
        file["y"].attrs["scale_factor"] = "0.5"
        file["bands"].attrs["scale_factor"] = [0.5, 0.25]

    assert read_hdf5(tmp_path / "a.h5", "y").column("y").tolist() == [1]
    with pytest.raises(Refusal, match=r"several numbers.*unpack=False"):
        read_hdf5(tmp_path / "a.h5")
    assert read_hdf5(tmp_path / "a.h5", unpack=False).column("bands").tolist() == [[2, 4]]


def test_characters_along_a_last_axis_are_text(tmp_path):
    names = np.array([b"ab", "é!".encode(), b""])
    path = write(tmp_path / "a.nc", name=("station", names), x=(("station", "day"), np.ones((3, 9))))

    assert whole(read_hdf5(path), "name") == read_hdf5(path, sample="file")[0]["name"] == ["ab", "é!", ""]


def test_a_coordinate_of_characters_is_text_and_never_outweighs_the_samples(tmp_path):
    names = np.array([b"temperature_at_2m", b"pressure", b"humidity"])
    path = write(tmp_path / "a.nc", coords={"channel": names}, x=(("time", "channel"), np.arange(6).reshape(2, 3)))

    assert read_hdf5(path).column("x").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert whole(read_hdf5(path, columns=["channel"]), "channel") == ["temperature_at_2m", "pressure", "humidity"]


def test_durations_that_files_count_in_different_units_become_one(tmp_path):
    durations = np.array([24, 48, 1, 5], "m8[h]").astype("m8[ns]")
    paths = [write(tmp_path / f"{n}.nc", lead=("row", own)) for n, own in enumerate(np.split(durations, 2))]

    np.testing.assert_array_equal(read_hdf5(paths).column("lead"), durations)
    assert read_hdf5(paths[0]).column("lead").tolist() == [1, 2]


@pytest.mark.parametrize("sample", ["row", "file"])
@pytest.mark.parametrize(("axes", "lat"), [(("lat", "lon"), [3, 2, 1]), (("lon", "lat"), [1, 2, 3])])
def test_files_whose_grids_are_mirrored_or_turned_are_refused(tmp_path, axes, lat, sample):
    def grid(name, axes, lat):
        return write(tmp_path / name, coords={"lat": lat, "lon": [1, 2, 3]}, t=(("time", *axes), np.ones((5, 3, 3))))

    first, elsewhere = grid("a.nc", ("lat", "lon"), [1, 2, 3]), grid("b.nc", ("lat", "lon"), [7, 8, 9])
    other = grid("c.nc", axes, lat)

    with pytest.raises(Refusal, match="mirrored or turned"):
        read_hdf5([first, other], sample=sample)
    assert len(read_hdf5([first, elsewhere], sample=sample)) == len(
        read_hdf5([first, other], "t", sample, unpack=False)
    )


def test_a_fill_value_does_not_change_the_scale_of_pictures(tmp_path):
    pixels = np.full((2, 4, 4), 255, np.uint8)
    path = write(tmp_path / "a.nc", {"x": {"_FillValue": 255}}, x=(("row", "y", "x_"), pixels))

    np.testing.assert_array_equal(read_hdf5(path, images="x")[0]["x"], pixels[0, ..., None], strict=True)
    assert np.isnan(read_hdf5(path)[0]["x"]).all()
