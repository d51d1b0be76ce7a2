import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import fsspec
import h5py
import hdf5plugin
import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import DataError, Loader, SampleError, read_hdf5
from stoker import transforms as T
from stoker.readers.hdf5.format import HDF5
from tests.readers.contract import ReaderContract
from tests.readers.facts import facts_of, short_hash, whole
from tests.samples import assert_same, encoded, photo

VALUES = np.random.default_rng(0).integers(0, 999, (11, 6, 5)).astype(">i4")
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (4, 4, 2)},
    "gzip": {"chunks": (1, 6, 5), "compression": "gzip"},
    "shuffled gzip": {"chunks": (3, 4, 3), "compression": "gzip", "shuffle": True},
    "checksummed": {"chunks": (3, 6, 5), "compression": "gzip", "fletcher32": True},
    "scaled": {"chunks": (3, 6, 5), "scaleoffset": 0},
    "lzf": {"chunks": (2, 6, 5), "compression": "lzf"},
    "zstd": {"chunks": (2, 6, 5), **hdf5plugin.Zstd()},
    "blosc": {"chunks": (2, 6, 5), **hdf5plugin.Blosc()},
}


def write(path, options=None, userblock=0, **arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w", userblock_size=userblock) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **(options or {}) if np.ndim(values) > 1 else {})
    return path


def heavy(rows, seed=0):
    """Rows too large to be loaded at once."""
    return np.random.default_rng(seed).integers(0, 999, (rows, 30, 20)).astype(">i4")


class TestContract(ReaderContract):
    @pytest.fixture(params=["contiguous", "shuffled gzip", "lzf", "several files", "remote", "a sample a file"])
    def case(self, request, tmp_path):
        x, y, names = heavy(9), np.arange(9), [f"né{row}" for row in range(9)]
        options, expected = LAYOUTS.get(request.param), {"x": x, "y": y, "name": names}
        if request.param == "a sample a file":
            for row in range(9):
                write(tmp_path / f"{row}.h5", LAYOUTS["gzip"] | {"chunks": (7, 9)}, x=x[row], y=row, name=names[row])
            return read_hdf5(tmp_path, sample="file"), expected | {"path": [f"{row}.h5" for row in range(9)]}
        parts = [(0, 9)] if request.param in LAYOUTS else [(0, 2), (2, 3), (3, 9)]
        for (start, stop), other in zip(parts, ({}, LAYOUTS["gzip"], LAYOUTS["lzf"]), strict=False):
            arrays = {name: values[start:stop] for name, values in expected.items()}
            write(tmp_path / f"{start}.h5", options or other, **arrays)
        if request.param == "remote":
            fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
            return read_hdf5(f"memory://{tmp_path.name}/*.h5"), expected
        return read_hdf5(tmp_path / "*.h5"), expected


@pytest.mark.parametrize("userblock", [0, 512])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_values_and_slices(tmp_path, layout, userblock):
    x = heavy(11)
    data = read_hdf5(write(tmp_path / "a.h5", LAYOUTS[layout], userblock, x=x, small=VALUES))
    rows = np.array([10, 0, 3, 3, 4, 9])

    np.testing.assert_array_equal(whole(data.subset(rows), "x"), x[rows])
    np.testing.assert_array_equal(data.column("small"), VALUES)
    pieces = [sample[:, start : start + 7] for sample in x for start in (0, 5, 10)]
    np.testing.assert_array_equal(whole(data.segments("x", 7, stride=5), "x"), pieces)


@pytest.mark.parametrize("layout", ["contiguous", "chunked", "gzip", "shuffled gzip"])
@pytest.mark.parametrize("userblock", [0, 512])
def test_plain_and_gzip_data_are_read_while_h5py_is_locked(tmp_path, layout, userblock):
    data = read_hdf5(write(tmp_path / "a.h5", LAYOUTS[layout], userblock, x=heavy(11)))
    data[0]
    read = []
    thread = threading.Thread(target=lambda: read.append(data[10]["x"]))

    with h5py._objects.phil:
        thread.start()
        thread.join(20)
        np.testing.assert_array_equal(read, heavy(11)[10:])


def test_a_gzip_file_reads_the_same_in_threads_and_processes(tmp_path):
    data = read_hdf5(write(tmp_path / "a.h5", LAYOUTS["shuffled gzip"], x=heavy(11)))
    serial = list(data)

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(data.__getitem__, range(11))), serial)
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        assert_same(list(pool.map(data.__getitem__, range(11))), serial)


def test_a_missing_codec_is_named_at_opening(tmp_path):
    path = write(tmp_path / "a.h5", LAYOUTS["zstd"], x=VALUES, y=np.arange(11))
    code = (
        "import sys, stoker; sys.modules['hdf5plugin'] = None\n"
        "print(len(stoker.read_hdf5(sys.argv[1], 'y'))); stoker.read_hdf5(sys.argv[1])"
    )

    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)

    assert result.stdout == "11\n"
    assert all(word in result.stderr.lower() for word in ("dataerror", "a.h5", "zstd", "32015", "'hdf5' extra"))


def test_strings_of_fixed_and_variable_length_give_the_same_text(tmp_path):
    words = ["cat", "café", ""]
    data = read_hdf5(write(tmp_path / "a.h5", fixed=np.array([word.encode() for word in words]), varying=words))

    assert whole(data, "fixed") == whole(data, "varying") == data.column("fixed").tolist() == words


def test_rows_that_were_never_written_hold_the_fill_value(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("some", (4, 600), "f4", chunks=(1, 600), compression="gzip", fillvalue=7)[2] = 1
        file.create_dataset("none", (4, 600), "f4", fillvalue=3)
    data = read_hdf5(tmp_path / "a.h5")

    assert whole(data, "some").mean(axis=1).tolist() == [7, 7, 1, 7]
    assert (whole(data, "none") == 3).all()


def test_a_chunk_that_skipped_its_filter_is_taken_as_it_is(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", data=np.ones((2, 4), "u1"), chunks=(1, 4), compression="gzip")
        dataset.id.write_direct_chunk((1, 0), b"\1\2\3\4", filter_mask=1)

    assert whole(read_hdf5(tmp_path / "a.h5"), "x").tolist() == [[1, 1, 1, 1], [1, 2, 3, 4]]


def test_numbers_packed_unlike_numpys_are_converted(tmp_path):
    twelve_bits = h5py.h5t.STD_U16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        h5py.Dataset(h5py.h5d.create(file.id, b"x", twelve_bits, h5py.h5s.create_simple((3,))))[:] = [1, 2, 4095]

    assert whole(read_hdf5(tmp_path / "a.h5"), "x").tolist() == [1, 2, 4095]


def test_big_endian_ragged_rows_are_refused_since_h5py_scrambles_them(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (2,), h5py.vlen_dtype(">f4"))[0] = [1, 2, 3]

    with pytest.raises(DataError, match="big-endian"):
        read_hdf5(tmp_path / "a.h5")


def test_links_and_virtual_datasets_give_the_other_files_values(tmp_path):
    write(tmp_path / "part.h5", x=VALUES)
    layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", VALUES.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["outer"], file["group/soft"] = h5py.ExternalLink("part.h5", "x"), h5py.SoftLink("/virtual")
        file["group/loop"] = file["/"]

    for values in (VALUES, VALUES + 1):
        write(tmp_path / "part.h5", x=values)
        data = read_hdf5(tmp_path / "all.h5").cache()
        assert list(data.schema) == ["group/soft", "outer", "virtual"]
        for name in data.schema:
            np.testing.assert_array_equal(whole(data, name), values)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(DataError, match=r"part\.h5, which is missing"):
        read_hdf5(tmp_path / "all.h5")


def test_columns_are_chosen_by_name_or_group(tmp_path):
    arrays = {"train/x": VALUES, "train/y": np.arange(11), "test/x": VALUES[:4], "test/y": np.arange(4)}
    path = write(tmp_path / "a.h5", **arrays)

    assert list(read_hdf5(path, "/test").schema) == ["test/x", "test/y"]
    with pytest.raises(DataError, match=r"train/x \(11, 6, 5\), test/y \(4,\)"):
        read_hdf5(path, ["train/x", "test/y"])
    with pytest.raises(DataError, match="Did you mean 'train/x'"):
        read_hdf5(path, "trian/x")


def test_files_that_disagree_are_named(tmp_path):
    write(tmp_path / "a.h5", x=VALUES, y=np.arange(11))
    write(tmp_path / "b.h5", x=VALUES)
    with pytest.raises(DataError, match=r"a\.h5 has x .*, y .*b\.h5 has x"):
        read_hdf5(tmp_path)
    with pytest.raises(DataError, match=r"no 'y' in .*b\.h5"):
        read_hdf5(tmp_path, ["x", "y"])

    write(tmp_path / "b.h5", x=VALUES[:, 0], y=np.arange(11))
    with pytest.raises(DataError, match=r"shape \(11, 5\) in .*b\.h5"):
        read_hdf5(tmp_path)


def test_a_damaged_chunk_names_its_file_and_row(tmp_path):
    path = write(tmp_path / "a.h5", {"chunks": (1, 30, 20), "compression": "gzip"}, x=heavy(6))
    with h5py.File(path) as file:
        offset = file["x"].id.get_chunk_info(4).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 100)
        file.write(b"oops")

    with pytest.raises(SampleError, match=r"(?s)a\.h5 \(row 4\).*damaged"):
        list(Loader(read_hdf5(path), 6))
    loader = Loader(read_hdf5(path), 6, on_error="replace")
    assert next(iter(loader))["valid"].tolist() == [True] * 4 + [False, True]


@pytest.mark.parametrize("keep", [0, 100, 5000])
def test_a_file_cut_short_fails_at_opening(tmp_path, keep):
    path = write(tmp_path / "a.h5", x=heavy(6))
    os.truncate(path, keep)

    with pytest.raises(DataError, match=r"cannot read .*a\.h5 as HDF5"):
        read_hdf5(path)


def test_a_file_that_is_being_written_is_refused(tmp_path):
    with h5py.File(write(tmp_path / "a.h5", x=VALUES), "a"), pytest.raises(DataError, match="open for writing"):
        read_hdf5(tmp_path / "a.h5")


def test_files_are_recognised_by_content(tmp_path, shared):
    assert HDF5.accepts(str(write(tmp_path / "no suffix", x=VALUES)))
    assert HDF5.accepts(str(shared / "hdf5/matlab/testfile14.mat"))
    assert not HDF5.accepts(str(shared / "hdf5/SOURCE.md"))


def test_a_moved_file_resumes_and_other_data_does_not(tmp_path):
    state = Loader(read_hdf5(write(tmp_path / "a/x.h5", x=VALUES)), 2).state_dict()
    shutil.move(tmp_path / "a", tmp_path / "b")

    Loader(read_hdf5(tmp_path / "b/x.h5"), 2).load_state_dict(state)
    with pytest.raises(stoker.StokerError):
        Loader(read_hdf5(write(tmp_path / "c/x.h5", x=VALUES + 1)), 2).load_state_dict(state)


@pytest.mark.parametrize("layout", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("channels", ["first", "last"])
def test_stored_pictures_become_images(tmp_path, channels, layout):
    photos = np.stack([photo(40, 30, seed) for seed in range(5)])
    path = write(tmp_path / "a.h5", layout, x=photos.transpose(0, 3, 1, 2) if channels == "first" else photos)
    data = read_hdf5(path, images="x", channels=channels)

    assert data.schema["x"] == stoker.Image((40, 30, 3), "uint8")
    assert_same(whole(data, "x"), photos)
    assert_same(Loader(data, 5, fields="x", channels="first").batch(0, 0), photos.transpose(0, 3, 1, 2))
    resized = [Image.fromarray(pixels).resize((12, 16), Image.Resampling.BILINEAR) for pixels in photos]
    assert_same(whole(data.transform(T.Resize((16, 12))), "x"), np.stack(resized))


def test_channels_that_look_first_have_to_be_declared(tmp_path):
    path = write(tmp_path / "a.h5", x=np.zeros((2, 3, 8, 8), "u1"), y=[1, 2])

    with pytest.raises(DataError, match='channels="first"'):
        read_hdf5(path, images="x")
    with pytest.raises(DataError, match="'y' cannot be an image"):
        read_hdf5(path, images="y")


def test_encoded_pictures_are_decoded(tmp_path):
    photos = [photo(20 + seed, 30, seed) for seed in range(3)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("png", (3,), h5py.vlen_dtype("u1"))
        for row, pixels in enumerate(photos):
            dataset[row] = np.frombuffer(encoded(pixels, "PNG"), "u1")

    assert_same([sample["png"] for sample in read_hdf5(tmp_path / "a.h5", images="png")], photos)


def test_the_real_files_give_their_reference_values(shared):
    checked = 0
    for name, facts in facts_of(shared / "hdf5").items():
        path = shared / "hdf5" / name
        for column, fact in facts["datasets"].items():
            if column.startswith("#") or not {"array_sha256", "first"} & fact.keys():
                continue
            if column == "data/missing_":
                # Its stored numbers are the handle of an object.
                with pytest.raises(DataError, match="MATLAB missing"):
                    read_hdf5(path, column, sample="file")
                continue
            values = [read_hdf5(path, column, sample="file")[0][column]]
            values += [whole(read_hdf5(path, column), column)] if fact["shape"] else []
            for array in map(np.asarray, values):
                assert list(array.shape) == fact["shape"], (name, column)
                if "first" in fact:
                    assert repr(array.flat[0].encode()) == fact["first"], (name, column)
                else:
                    assert short_hash(array) == fact["array_sha256"], (name, column)
            checked += 1
    assert checked == 118


@pytest.mark.parametrize("name", ["compound_datasets_latest", "test_vlen_datasets_latest", "lz4_datasets"])
def test_records_ragged_rows_and_lz4_give_what_h5py_reads(shared, name):
    def plain(value):
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        return list(map(plain, value)) if isinstance(value, list) else value.decode() if type(value) is bytes else value

    path = shared / "hdf5/jhdf" / f"{name}.hdf5"
    with h5py.File(path) as file:
        for dataset in file:
            data = read_hdf5(path, dataset)
            for column in data.schema:
                expected = file[dataset][()]
                for field in column.split("/")[1:]:
                    expected = expected[field]
                assert plain([sample[column] for sample in data]) == plain(expected), column


def test_a_list_of_class_names_is_left_out_and_noted(shared):
    path = shared / "hdf5/coursera/train_catvnoncat.h5"
    data = read_hdf5(path)

    assert (len(data), list(data.schema)) == (209, ["train_set_x", "train_set_y"])
    assert "Left out list_classes (2,)" in data.tree.root.notes()[0]
    for labels in Loader(data, 8, order=stoker.ByClass(column="train_set_y"), fields="train_set_y"):
        assert len(set(labels)) == 1


def test_files_with_nothing_to_read_say_why(shared):
    with pytest.raises(DataError, match="holds no arrays"):
        read_hdf5(shared / "hdf5/jhdf/test_userblock_latest.hdf5")
    with pytest.raises(DataError, match='sample="file"'):
        read_hdf5(shared / "hdf5/jhdf/test_scalar_empty_datasets_latest.hdf5")
    with pytest.raises(DataError, match="references"):
        read_hdf5(shared / "hdf5/matlab/testfile1.mat", "data/cell_")
