import math
import os
import pickle
import subprocess
import sys
import tracemalloc

import fsspec
import h5py
import numpy as np
import pytest

import stoker
from stoker import DataError, Loader, SampleError, read_npy
from stoker.readers.ndarrays.spans import Spans
from stoker.readers.npy.format import NPY
from stoker.storage.files.found import Files
from tests.readers.contract import ReaderContract
from tests.readers.facts import facts_of, short_hash, whole
from tests.samples import assert_same, photo

X = np.random.default_rng(0).random((9, 20, 15)).astype(">f8")


def remote(path):
    fsspec.filesystem("memory").put(str(path), f"/{path.parent.name}/{path.name}", recursive=True)
    return f"memory://{path.parent.name}/{path.name}"


class TestContract(ReaderContract):
    @pytest.fixture(params=["npy", "fortran", "remote fortran", "npz", "compressed", "folder", "copied folder"])
    def case(self, request, tmp_path):
        if "folder" in request.param:
            (tmp_path / "all").mkdir()
            for row in range(9):
                np.save(tmp_path / f"all/{row}.npy", X[row, row:])
            copied = request.param != "folder"
            data = read_npy(remote(tmp_path / "all") if copied else tmp_path / "all", local_copy=copied)
            return data, {"array": [X[row, row:] for row in range(9)], "path": [f"{row}.npy" for row in range(9)]}
        if request.param in ("npz", "compressed"):
            arrays = {"x": X, "y": np.arange(9), "name": np.array(list("abcdefghé"))}
            (np.savez if request.param == "npz" else np.savez_compressed)(tmp_path / "a.npz", **arrays)
            return read_npy(tmp_path / "a.npz"), arrays
        np.save(tmp_path / "a.npy", X if request.param == "npy" else np.asfortranarray(X))
        return read_npy(remote(tmp_path / "a.npy") if "remote" in request.param else tmp_path / "a.npy"), {"array": X}


def test_the_real_files_give_their_reference_values(shared):
    folder = shared / "nifti-npy-misc"
    for name, fact in facts_of(folder).items():
        if name.startswith("npy/") and "array_sha256" in fact:
            assert short_hash(whole(read_npy(folder / name), "array")) == fact["array_sha256"]
            assert short_hash(read_npy(folder / name, sample="file")[0]["array"]) == fact["array_sha256"]

    path = folder / "npy/levy_stable/stable-loc-scale-sample-data.npy"
    records, data = np.load(path), read_npy(path)
    assert_same({name: whole(data, name) for name in data.schema}, {n: records[n] for n in records.dtype.names})


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("dtype", ["?", "f2", ">u2", "c8", "M8[D]", [("温度", "f4", (2,))]])
def test_types_are_kept(tmp_path, dtype):
    values = np.arange(6).astype(dtype)
    np.save(tmp_path / "a.npy", values)
    data = read_npy(tmp_path / "a.npy")
    (name,) = data.schema
    expected = values[name] if values.dtype.names else values

    assert_same(whole(data, name), expected.astype(expected.dtype.newbyteorder("=")))


def test_a_folder_of_one_file_still_gives_a_sample_a_file(tmp_path):
    np.save(tmp_path / "a.npy", X)

    assert [len(read_npy(source)) for source in (tmp_path, tmp_path / "*.npy", tmp_path / "a.npy")] == [1, 1, 9]
    assert len(read_npy(tmp_path, sample="row")) == 9


def test_shards_of_different_types_and_widths_lose_nothing(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2]], "u1"))
    np.save(tmp_path / "b.npy", np.zeros((0, 2), "u1"))
    np.save(tmp_path / "c.npy", np.array([[0.5, 300, 7]], "f4"))

    samples = [sample["array"] for sample in read_npy(tmp_path, sample="row")]

    assert_same(samples, [np.array([1, 2], "f4"), np.array([0.5, 300, 7], "f4")])


def test_a_file_whose_values_do_not_fit_the_others_type_is_named(tmp_path):
    for row in range(100):
        np.save(tmp_path / f"{row:03}.npy", {1: np.array([0.5]), 2: np.array([2.0])}.get(row, np.array([row], "u1")))
    data = read_npy(tmp_path)

    assert_same(data[2]["array"], np.array([2], "u1"))
    with pytest.raises(SampleError, match=r"(?s)001\.npy.*do not fit uint8"):
        data[1]


def test_a_label_in_each_file_can_order_the_samples(tmp_path):
    for row in range(6):
        np.savez_compressed(tmp_path / f"{row}.npz", image=photo(8, 9, row).transpose(2, 0, 1), label=row % 2)
    data = read_npy(tmp_path, images="image", channels="first")

    assert data.column("label").tolist() == [0, 1] * 3
    for batch in Loader(data, 3, order=stoker.ByClass()):
        assert len(set(batch["label"])) == 1
        assert_same(batch["image"], np.stack([photo(8, 9, row) for row in batch["index"]]))


def test_pickled_objects_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "b.npz", x=X, extra=np.array([Trap()]))

    with pytest.raises(DataError, match="pickled"):
        read_npy(tmp_path / "a.npy")
    assert list(read_npy(tmp_path / "b.npz")[0]) == ["x"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keep", [0, 7, 40, 1000])
@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_a_file_cut_short_is_named(tmp_path, keep, suffix):
    for name in "abc":
        (np.save if suffix == "npy" else np.savez)(tmp_path / f"{name}.{suffix}", X)
    os.truncate(tmp_path / f"a.{suffix}", keep)

    with pytest.raises(DataError, match=rf"a\.{suffix} as a NumPy file"):
        read_npy(tmp_path / f"a.{suffix}")
    loader = Loader(read_npy(tmp_path), 3, on_error="replace")
    assert [batch["valid"].tolist() for batch in loader] == [[False, True, True]]
    assert loader.errors[0].file.endswith(f"a.{suffix}")


def test_a_mapped_file_that_is_rewritten_gives_an_error_and_not_a_crash(tmp_path):
    np.save(tmp_path / "a.npy", X)
    data = read_npy(tmp_path / "a.npy")
    kept = data[8]["array"]

    np.save(tmp_path / "a.npy", X[:1])

    np.testing.assert_array_equal(kept, X[8])
    for stale in (data, pickle.loads(pickle.dumps(data))):
        with pytest.raises(SampleError, match="has changed"):
            stale[8]


def test_a_compressed_member_is_inflated_once_and_says_so(tmp_path, caplog):
    for values in (X, X + 1):
        np.savez_compressed(tmp_path / "a.npz", x=values)
        for _ in range(2):
            np.testing.assert_array_equal(whole(read_npy(tmp_path / "a.npz"), "x"), values)

    assert caplog.text.count("inflating x.npy") == 2


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(12, 10, 11), (10, 11, 5000), (5000, 10, 11)])
def test_segments_of_files_equal_their_slices(tmp_path, order, axis, shape):
    values = np.arange(np.prod(shape), dtype=">f8").reshape(shape)
    np.save(tmp_path / "a.npy", np.asarray(values, order=order))

    pieces = read_npy(tmp_path).segments("array", 4, stride=3, axis=axis)

    for row in (0, 2):
        np.testing.assert_array_equal(pieces[row]["array"], values.take(range(3 * row, 3 * row + 4), axis))


@pytest.mark.parametrize(("shape", "axis"), [((48_000, 16), 0), ((16, 48_000), 1)])
def test_a_segment_reads_only_its_slice(tmp_path, monkeypatch, shape, axis):
    np.save(tmp_path / "a.npy", np.ones(shape, "f4"))
    pieces = read_npy(remote(tmp_path / "a.npy"), sample="file").segments("array", 3200, axis=axis)
    sizes, real = [], Files.open

    class Counting:
        def __init__(self, files, row):
            self.file = real(files, row)
            self.seek = self.file.seek

        def __enter__(self):
            return self

        def __exit__(self, *error):
            self.file.close()

        def read(self, size):
            sizes.append(size)
            return self.file.read(size)

    monkeypatch.setattr(Files, "open", lambda files, row: Counting(files, row))

    assert pieces[7]["array"].sum() == 3200 * 16
    assert sum(sizes) == 3200 * 16 * 4


def test_files_are_recognised_by_content(tmp_path):
    for name, save in (("one", np.save), ("many", np.savez)):
        with open(tmp_path / name, "wb") as file:
            save(file, X)
        assert len(read_npy(tmp_path / name)) == 9
    assert not NPY.recognises(b"PK\x03\x04" + bytes(100))


_UNDER_A_LIMIT = """
import glob, resource, sys
import stoker
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
folder = sys.argv[1]
for data in (
    stoker.read_npy(folder),
    stoker.read_npy(folder, sample="row"),
    stoker.read_hdf5(folder, sample="file"),
    stoker.read_hdf5(folder),
    stoker.concat(*(stoker.read_npy(path, images="array") for path in glob.glob(folder + "/1??.npy"))),
):
    batches = list(stoker.Loader(data, 500, shuffle=True, workers=4, fields="array"))
    print(sum(int(batch.max(axis=tuple(range(1, batch.ndim))).sum()) for batch in batches))
"""


def test_thousands_of_files_stay_within_a_low_open_file_limit(tmp_path):
    for row in range(2000):
        values = np.full((1, 24, 24), row, "i2")
        np.save(tmp_path / f"{row}.npy", values)
        with h5py.File(tmp_path / f"{row}.h5", "w") as file:
            file.create_dataset("array", data=values, compression=[None, None, "gzip", "lzf"][row % 4])

    result = subprocess.run([sys.executable, "-c", _UNDER_A_LIMIT, tmp_path], capture_output=True, text=True)

    assert result.stdout.split() == [str(sum(range(2000)))] * 4 + [str(sum(range(100, 200)))], result.stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_random_bytes_of_every_type_are_what_numpy_loads(tmp_path, save, order):
    rng = np.random.default_rng(0)
    codes = ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "M8[ns]", "M8[D]", "m8[s]"]
    arrays = {
        f"{side}{code}{len(shape)}": np.frombuffer(
            rng.bytes(math.prod(shape) * np.dtype(code).itemsize), side + code
        ).reshape(shape, order=order)
        for code in codes
        for side in "<>"
        for shape in [(5,), (5, 3, 200), (5, 0)]
    }
    words = np.array(["", " 18 ", "猫", "a\0b", "nan"])
    save(tmp_path / "a.npz", **arrays, text=words, swapped=words.astype(">U9"), utf8=np.char.encode(words))
    by_row, by_file = read_npy(tmp_path / "a.npz").subset([4, 0, 2, 3]), read_npy(tmp_path)[0]

    with np.load(tmp_path / "a.npz") as loaded:
        for name in arrays:
            expected = loaded[name].astype(loaded[name].dtype.newbyteorder("="))
            np.testing.assert_array_equal(whole(by_row, name), expected[[4, 0, 2, 3]], name, strict=True)
            np.testing.assert_array_equal(by_file[name], expected, name, strict=True)
    for name in ("text", "swapped", "utf8"):
        assert whole(by_row, name) == words[[4, 0, 2, 3]].tolist()


@pytest.mark.parametrize("sample", ["row", "file"])
def test_files_that_are_uint8_and_float_cannot_be_cast_to_pictures(tmp_path, sample):
    np.save(tmp_path / "a.npy", np.full((2, 4, 4), 255, "u1"))
    np.save(tmp_path / "b.npy", np.ones((2, 4, 4), "f4"))
    with pytest.warns(stoker.StokerWarning, match="uint8 in some"):
        data = read_npy(tmp_path, sample=sample)

    with pytest.raises(DataError, match="uint8"):
        data.cast(array=stoker.Image())


def test_the_first_batch_does_not_wait_for_a_long_column_to_be_loaded(tmp_path):
    values = np.arange(800_000).reshape(-1, 16)
    np.save(tmp_path / "a.npy", values)
    data = read_npy(tmp_path / "a.npy")

    tracemalloc.start()
    first, peak = data[7]["array"], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert first.tolist() == values[7].tolist()
    assert peak < values.nbytes / 4
    assert_same(np.concatenate(list(Loader(data, 500, fields="array"))), values)


@pytest.mark.parametrize("side", [3, 200])
def test_a_file_that_was_not_probed_may_be_laid_out_otherwise(tmp_path, side):
    arrays = [np.random.default_rng(row).integers(0, 99, (side, side), "i4") for row in range(130)]
    odd = {1: np.asfortranarray(arrays[1]), 2: arrays[2].astype(">i4"), 3: arrays[3].astype("i2"), 5: arrays[5][1:]}
    for row, values in enumerate(arrays):
        np.save(tmp_path / f"{row:03}.npy", odd.get(row, values))
    arrays[5] = odd[5]

    batches = Loader(read_npy(tmp_path), 4, fields="array", collate={"array": list})

    assert_same([values for batch in batches for values in batch], arrays)


def test_a_file_that_stood_in_for_a_while_leaves_no_map_behind(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 4000)))
    np.save(tmp_path / "other.npy", np.zeros((2, 4000)))
    spans = Spans(Files.named(str(tmp_path), ["a.npy"]), 0, may_map=True)
    (tmp_path / "a.npy").rename(tmp_path / "aside")
    (tmp_path / "other.npy").rename(tmp_path / "a.npy")
    spans.read([128], [8])
    assert spans.changed()

    (tmp_path / "aside").replace(tmp_path / "a.npy")

    assert not spans.changed() and spans.read([128], [8])[0].view(float) == 1
