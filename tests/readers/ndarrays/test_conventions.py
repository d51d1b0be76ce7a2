"""Sparse matrices, and the files of AnnData, pandas and MATLAB, give what their writers meant or are refused."""

import h5py
import numpy as np
import pytest
from scipy import sparse

import stoker
from stoker import StokerError, read_hdf5, read_npy
from stoker.core.errors import Refusal
from tests.readers.facts import whole
from tests.readers.hdf5.test_hdf5 import write
from tests.samples import photo

RNG = np.random.default_rng(0)
DENSE = (RNG.integers(-9, 9, (7, 400)) * (RNG.random((7, 400)) < 0.1) * (np.arange(7) != 3)[:, None]).astype("f4")


def parts(matrix, prefix=""):
    return {prefix + name: getattr(matrix, name) for name in ("data", "indices", "indptr")}


def described(path, arrays, attributes):
    with h5py.File(write(path, **arrays), "a") as file:
        for name, own in attributes.items():
            file[name].attrs.update(own)
    return path


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dense", [DENSE, DENSE[:, :7].astype("i8"), DENSE != 0, 0 * DENSE])
def test_a_csr_matrix_comes_dense(tmp_path, compressed, dense):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(dense), compressed)
    data = read_npy(tmp_path / "a.npz")

    assert list(data.schema) == ["array"]
    np.testing.assert_array_equal(whole(data.subset([6, 3, 0, 6]), "array"), dense[[6, 3, 0, 6]], strict=True)
    np.testing.assert_array_equal(read_npy(tmp_path)[0]["array"], dense)


def test_entries_that_are_listed_twice_add_up(tmp_path):
    matrix = sparse.csr_matrix(([1, 2, 5], [1, 1, 0], [0, 2, 3]), shape=(2, 3))
    np.savez(tmp_path / "a.npz", **parts(matrix, "x_"), x_shape=matrix.shape, y=[0, 1])

    assert whole(read_npy(tmp_path / "a.npz"), "x").tolist() == matrix.toarray().tolist()


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("sample", ["row", "file"])
@pytest.mark.parametrize("format", ["csc", "coo", "bsr", "dia"])
def test_other_sparse_layouts_are_refused_by_name(tmp_path, format, sample):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(DENSE[:, :7]).asformat(format))

    with pytest.raises(Refusal, match=r"sparse matrix.*tocsr"):
        read_npy(tmp_path / "a.npz", sample=sample)


def test_an_unmarked_matrix_in_hdf5_is_refused_and_its_neighbours_can_be_named(tmp_path):
    path = write(tmp_path / "a.h5", **parts(sparse.csc_array(DENSE), "m/"), y=np.arange(7))

    with pytest.raises(Refusal, match=r"'m'.*sparse matrix.*columns="):
        read_hdf5(path)
    assert len(read_hdf5(path, "y")) == 7
    assert len(read_hdf5(path, "m/indptr")) == 401


def test_arrays_that_only_share_names_with_a_sparse_matrix_are_columns(tmp_path):
    np.savez(tmp_path / "a.npz", data=DENSE, indices=np.arange(7), row=np.arange(7), col=np.arange(7))

    assert list(read_npy(tmp_path / "a.npz").schema) == ["data", "indices", "row", "col"]


def test_anndata_gives_observations_with_their_categories_and_gaps(tmp_path):
    arrays = parts(sparse.csr_array(DENSE), "X/") | {
        "obs/kind/codes": np.array([1, 0, -1, 0, 1, 1, 0], "i1"),
        "obs/kind/categories": ["B", "T"],
        "obs/age/values": np.arange(7),
        "obs/age/mask": np.arange(7) == 2,
        "var/_index": [str(gene) for gene in range(400)],
        "uns/colours": list("abcdefg"),
    }
    kinds = {"/": "anndata", "X": "csr_matrix", "obs/kind": "categorical", "obs/age": "nullable-integer"}
    attributes = {name: {"encoding-type": kind} for name, kind in kinds.items()}
    attributes["X"]["shape"] = DENSE.shape
    data = read_hdf5(described(tmp_path / "a.h5ad", arrays, attributes))

    assert set(data.schema) == {"X", "obs/kind", "obs/age"}
    np.testing.assert_array_equal(whole(data, "X"), DENSE)
    assert data.column("obs/kind").tolist() == whole(data, "obs/kind") == ["T", "B", None, "B", "T", "T", "B"]
    np.testing.assert_array_equal(data.column("obs/age"), [0, 1, np.nan, 3, 4, 5, 6])
    assert len(read_hdf5(tmp_path / "a.h5ad", "var")) == 400


def test_a_pandas_store_is_refused_by_name(tmp_path):
    arrays = {"df/axis0": [b"a", b"b"], "df/axis1": np.arange(3), "df/block0_values": np.ones((3, 2))}
    path = described(tmp_path / "a.h5", arrays, {"df": {"pandas_type": np.bytes_("frame")}})

    with pytest.raises(Refusal, match=r"pandas\.read_hdf\(path, 'df'\)"):
        read_hdf5(path)
    assert len(read_hdf5(path, "df/block0_values")) == 3


def write_matlab(path, **arrays):
    """As `save -v7.3` does, given the arrays in the shapes that MATLAB shows."""
    attributes = {name: {"MATLAB_class": np.bytes_("double")} for name in arrays}
    return described(path, {name: np.transpose(values) for name, values in arrays.items()}, attributes)


@pytest.mark.parametrize("samples", ["rows", "columns"])
def test_matlab_samples_lie_along_the_axis_that_the_arrays_share(tmp_path, samples):
    x, y = (DENSE, np.arange(7.0)[:, None]) if samples == "rows" else (DENSE.T, np.arange(7.0)[None])
    data = read_hdf5(write_matlab(tmp_path / "a.mat", x=x, y=y, rate=[[8.0]]))

    np.testing.assert_array_equal(whole(data.subset([5, 1, 2]), "x"), DENSE[[5, 1, 2]])
    assert data.column("y").tolist() == [[row] for row in range(7)]


@pytest.mark.parametrize("name", ["title", "labels"])
@pytest.mark.parametrize("kind", ["string", "categorical", "empty"])
def test_what_matlab_stores_for_objects_and_empty_arrays_is_never_delivered(tmp_path, name, kind):
    path = write_matlab(tmp_path / "a.mat", x=DENSE)
    with h5py.File(path, "a") as file:
        if kind == "empty":
            file[name] = np.zeros(2, "u8")
            file[name].attrs.update(MATLAB_class="double", MATLAB_empty=1)
        else:
            file[name] = np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4")
            file[name].attrs.update(MATLAB_class=kind, MATLAB_object_decode=3)

    with pytest.raises(StokerError, match=kind):
        read_hdf5(path, name, sample="file")
    if name == "labels" and kind != "empty":
        with pytest.raises(Refusal, match=r"columns=\['x'\]"):
            read_hdf5(path, axes="matlab")
    else:
        assert list(read_hdf5(path, axes="matlab").schema) == ["x"]
    np.testing.assert_array_equal(whole(read_hdf5(path, ["x"], axes="matlab"), "x"), DENSE)


def test_a_lone_matlab_matrix_needs_its_axis_named(tmp_path):
    path = write_matlab(tmp_path / "a.mat", x=DENSE)

    with pytest.raises(Refusal, match=r'7 by 400.*axes="matlab".*axes="matlab_last"'):
        read_hdf5(path)
    np.testing.assert_array_equal(whole(read_hdf5(path, axes="matlab"), "x"), DENSE)
    np.testing.assert_array_equal(whole(read_hdf5(path, axes="matlab_last"), "x"), DENSE.T)
    np.testing.assert_array_equal(read_hdf5(path, sample="file", axes="matlab")[0]["x"], DENSE)
    assert len(read_hdf5(write_matlab(tmp_path / "b.mat", x=DENSE[:, :1]))) == 7


def test_matlab_pictures_are_never_transposed(tmp_path):
    photos = np.stack([photo(20, 30, seed) for seed in range(4)])
    path = write_matlab(tmp_path / "a.mat", x=np.moveaxis(photos, 0, -1), mask=np.moveaxis(photos[..., 0], 0, -1))

    with pytest.raises(Refusal, match='axes="matlab_last"'):
        read_hdf5(path, images="x", channels="first")
    data = read_hdf5(path, images="x", axes="matlab_last")

    assert data.schema["x"] == stoker.Image((20, 30, 3), "uint8")
    np.testing.assert_array_equal(whole(data, "x"), photos)
    np.testing.assert_array_equal(whole(data, "mask"), photos[..., 0])
    assert read_hdf5(path, images="x", channels="first", axes="stored")[0]["x"].shape == (30, 20, 3)


def test_a_real_matlab_file_gives_its_sparse_matrix_and_no_handles(shared):
    path = shared / "hdf5/matlab/testfile1.mat"
    with h5py.File(path) as file:
        stored = file["data/sparse_"]
        expected = sparse.csc_array((stored["data"][()], stored["ir"][()], stored["jc"][()]), shape=(10, 8))
    sample = read_hdf5(path, sample="file", axes="matlab")[0]

    np.testing.assert_array_equal(sample["data/sparse_"], expected.toarray())
    assert sample["data/arr_two_three"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert "data/missing_" not in sample
