"""However HDF5 lays a dataset out, its values are those that h5py reads."""

import itertools

import h5py
import numpy as np
import pytest

from stoker import DataError, read_hdf5
from stoker.core.errors import Refusal
from tests.readers.facts import whole
from tests.readers.hdf5.test_hdf5 import write

SHAPE = (6, 8, 40)
VALUES = np.arange(np.prod(SHAPE)).reshape(SHAPE)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("chunks", [(2, 2, 40), (4, 3, 16), SHAPE])
def test_every_chunk_index_gives_the_written_values(tmp_path, libver, compression, chunks):
    """Fixed, larger and unlimited sizes on each axis call for a single chunk, a fixed or extensible array or a tree."""
    limits = list(itertools.product(*[(size, 2 * size, None) for size in SHAPE]))
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        for number, limit in enumerate(limits):
            file.create_dataset(str(number), data=VALUES, chunks=chunks, maxshape=limit, compression=compression)
    data = read_hdf5(tmp_path / "a.h5").subset([5, 0, 3])

    for number, limit in enumerate(limits):
        np.testing.assert_array_equal(whole(data, str(number)), VALUES[[5, 0, 3]], err_msg=str(limit))


def test_small_rows_that_grow_along_a_later_axis_are_right(tmp_path):
    values = VALUES[..., :4]
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=values, chunks=(2, 2, 4), maxshape=(6, None, 4))

    np.testing.assert_array_equal(read_hdf5(tmp_path / "a.h5").column("x"), values)
    np.testing.assert_array_equal(read_hdf5(tmp_path / "a.h5", sample="file")[0]["x"], values)


def test_chunks_without_an_index_are_found(tmp_path):
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=VALUES, chunks=(4, 3, 16), maxshape=(9, 12, 50), dcpl=options)

    np.testing.assert_array_equal(whole(read_hdf5(tmp_path / "a.h5"), "x"), VALUES)


def random_dataset(file, rng):
    """Of any type and filter, partly written, then resized."""
    dtype = np.dtype(rng.choice(["?", "i1", ">u2", "<i4", "u8", ">i8", "f2", ">f4", "f8", "c8"]))
    shape = tuple(rng.integers(2, 12, rng.integers(1, 5)).tolist())
    dataset = file.create_dataset(
        "x",
        shape,
        dtype,
        chunks=tuple(int(rng.integers(1, size + 1)) for size in shape),
        maxshape=tuple([size, size + 7, None][rng.integers(3)] for size in shape),
        compression=[None, "gzip", "gzip", "lzf"][rng.integers(4)],
        shuffle=rng.random() < 0.4,
        fletcher32=rng.random() < 0.1,
        fillvalue=np.array(rng.integers(2) * 7).astype(dtype),
    )
    part = tuple(slice(int(rng.integers(0, 2)), int(rng.integers(2, size + 1))) for size in shape)
    noise = rng.integers(0, 2 if dtype.kind == "b" else 256, (*dataset[part].shape, dtype.itemsize), np.uint8)
    dataset[part] = noise.view(dtype)[..., 0]
    dataset.resize([int(rng.integers(1, (limit or 15) + 1)) for limit in dataset.maxshape])


def test_random_datasets_give_what_h5py_reads(tmp_path):
    for seed in range(80):
        path = tmp_path / f"{seed}.h5"
        with h5py.File(path, "w", libver=["earliest", "latest"][seed % 2], track_order=seed % 3 == 0) as file:
            random_dataset(file, np.random.default_rng(seed))
        with h5py.File(path) as file:
            expected = file["x"][()]

        for values in (whole(read_hdf5(path), "x"), read_hdf5(path, sample="file")[0]["x"]):
            assert values.dtype == expected.dtype.newbyteorder("="), seed
            np.testing.assert_array_equal(values, expected, err_msg=f"seed {seed}")


def test_an_edge_chunk_that_was_stored_without_its_filter_is_not_damage(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", data=np.ones((3, 2), "u1"), chunks=(2, 2), compression="gzip")
        dataset.id.write_direct_chunk((2, 0), b"\5\6\0\0")

    assert whole(read_hdf5(tmp_path / "a.h5"), "x").tolist() == [[1, 1], [1, 1], [5, 6]]


def test_values_in_an_external_raw_file_are_read(tmp_path):
    (tmp_path / "raw").write_bytes(b"head" + VALUES.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", SHAPE, VALUES.dtype, external=[(str(tmp_path / "raw"), 4, VALUES.nbytes)])

    np.testing.assert_array_equal(whole(read_hdf5(tmp_path / "a.h5"), "x"), VALUES)


@pytest.mark.parametrize("source", ["part.h5", "."])
def test_a_virtual_dataset_whose_source_is_gone_is_not_filled_in(tmp_path, source):
    write(tmp_path / "part.h5", there=VALUES)
    with h5py.File(write(tmp_path / "all.h5", there=VALUES), "a") as file:
        for name in ("there", "gone"):
            layout = h5py.VirtualLayout(SHAPE, VALUES.dtype)
            layout[:] = h5py.VirtualSource(source, name, SHAPE)
            file.create_virtual_dataset(f"of_{name}", layout)

    np.testing.assert_array_equal(whole(read_hdf5(tmp_path / "all.h5", "of_there"), "of_there"), VALUES)
    with pytest.raises(DataError, match=r"'gone' of .*, which is missing"):
        read_hdf5(tmp_path / "all.h5", "of_gone")


def test_text_in_another_encoding_is_refused_until_that_is_named(tmp_path):
    path = write(tmp_path / "a.h5", name=np.array(["café".encode("latin-1"), b"tea"]))

    with pytest.raises(Refusal, match='encoding="latin-1"'):
        read_hdf5(path).column("name")
    assert whole(read_hdf5(path, encoding="latin-1"), "name") == ["café", "tea"]
    with pytest.raises(ValueError, match="codec"):
        read_hdf5(path, encoding="latin-0-1")


@pytest.mark.parametrize(("start", "named"), [(b"CDF\1", "classic netCDF"), (b"MATLAB 5.0 MAT-file", "-v7.3")])
def test_an_older_format_is_called_by_its_name(tmp_path, start, named):
    (tmp_path / "a.h5").write_bytes(start + bytes(200))

    with pytest.raises(Refusal, match=named):
        read_hdf5(tmp_path / "a.h5")


def test_stored_values_can_be_had_as_version_1_bundles_read_them(tmp_path):
    with h5py.File(write(tmp_path / "a.h5", name=np.array([b"caf\xe9"]), x=np.array([[3, -1]], "i2")), "a") as file:
        file["x"].attrs.update(scale_factor=0.5, _FillValue=-1, MATLAB_class="int16")
    sample = read_hdf5(tmp_path / "a.h5", unpack=False, axes="stored", encoding="utf-8:backslashreplace")[0]

    assert (sample["name"], sample["x"].tolist()) == ("caf\\xe9", [3, -1])
