import os

import fsspec
import nibabel
import numpy as np
import pytest

from stoker import DataError, Loader, SampleError, StokerError, read_nifti
from tests.readers.contract import ReaderContract
from tests.readers.facts import facts_of, short_hash
from tests.samples import assert_same

VOXELS = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
AFFINE = np.diag([-1.0, 2, 3, 1])


def write(path, voxels, affine=AFFINE):
    path.parent.mkdir(exist_ok=True)
    nibabel.Nifti1Image(voxels, affine).to_filename(path)
    return path


def masked(tmp_path, mask, affine=AFFINE):
    write(tmp_path / "images/a.nii", VOXELS)
    write(tmp_path / "labels/a.nii.gz", mask, affine)
    return read_nifti(tmp_path / "images", tmp_path / "labels")[0]["mask"]


class TestContract(ReaderContract):
    @pytest.fixture(params=["local", "remote"])
    def case(self, request, tmp_path):
        names = [f"{row}.nii{'.gz' * (row % 2)}" for row in range(6)]
        for row, name in enumerate(names):
            write(tmp_path / name, VOXELS + row)
            write(tmp_path / f"{row}_seg.nii.gz", VOXELS % (row + 1))
        if request.param == "remote":
            fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
        source = f"memory://{tmp_path.name}" if request.param == "remote" else tmp_path
        return read_nifti(source, source), {
            "volume": [VOXELS.T[..., None] + row for row in range(6)],
            "mask": [VOXELS.T % (row + 1) for row in range(6)],
            "spacing": [[3, 2, 1]] * 6,
            "path": names,
        }


def test_the_real_scans_and_masks_give_their_reference_values(shared):
    folder = shared / "nifti-hippocampus"
    facts, data = facts_of(folder), read_nifti(folder / "images", folder / "labels")

    assert len(data) == 16
    for sample in data:
        for voxels, kind in ((sample["volume"][..., 0], "images"), (sample["mask"], "labels")):
            fact = facts[f"{kind}/{sample['path']}"]
            assert list(voxels.T.shape) == fact["shape"]
            assert short_hash(voxels.T.astype(fact["dtype"])) == fact["array_sha256"]


def test_the_real_variants_give_their_reference_values(shared):
    data = read_nifti(shared / "nifti-npy-misc")

    assert len(data) == 5
    for sample, spacing in zip(data, data.column("spacing"), strict=True):
        fact = facts_of(shared / "nifti-npy-misc")[sample["path"]]
        voxels = sample["volume"].transpose(2, 1, 0, 3)
        assert list(voxels.shape) == [*fact["shape"], 1][:4]
        assert spacing[::-1].tolist() == pytest.approx(fact["zooms"][:3], 1e-5)
        assert [voxels.min(), voxels.max()] == pytest.approx([fact["min"], fact["max"]])
        assert voxels.mean(dtype="f8") == pytest.approx(fact["mean"], abs=1e-3)
        if fact["slope"] == 1:
            assert short_hash(voxels.astype(fact["dtype"])) == fact["array_sha256"]


def test_a_mask_saved_on_other_axes_is_turned_to_match(tmp_path):
    turned = nibabel.Nifti1Image(VOXELS, AFFINE).as_reoriented(np.array([[1, -1], [2, 1], [0, -1]]))

    assert_same(masked(tmp_path, np.asarray(turned.dataobj), turned.affine), VOXELS.T.astype(np.int32))


@pytest.mark.parametrize("affine", [None, np.eye(4)])
def test_a_mask_without_a_position_is_taken_as_it_is(tmp_path, affine):
    assert_same(masked(tmp_path, VOXELS.astype(np.float32), affine), VOXELS.T.astype(np.int32))


@pytest.mark.parametrize(
    ("mask", "affine", "why"),
    [
        (VOXELS[:, :2], AFFINE, r"shape \(2, 2, 4\)"),
        (VOXELS / 2, AFFINE, "holds 0.5"),
        (np.stack([VOXELS] * 2, -1), AFFINE, "one class number a voxel"),
        (VOXELS, np.diag([1.0, -2, 3, 1]), "axes RPS"),
    ],
)
def test_a_mask_that_does_not_fit_is_named(tmp_path, mask, affine, why):
    with pytest.raises(StokerError, match=rf"labels/a\.nii\.gz.*{why}"):
        masked(tmp_path, mask, affine)


def test_a_scan_without_a_mask_is_listed(tmp_path):
    write(tmp_path / "images/b.nii", VOXELS)

    with pytest.raises(DataError, match=r"Missing.*b\.nii"):
        masked(tmp_path, VOXELS)


def test_colour_flat_scans_and_other_units(tmp_path):
    colours = np.zeros((2, 3), [("R", "u1"), ("G", "u1"), ("B", "u1")])
    colours[1, 2] = 7, 8, 9
    image = nibabel.Nifti1Image(colours, np.diag([500, 250, 1, 1]))
    image.header.set_xyzt_units("micron")
    (tmp_path / "no suffix").write_bytes(image.to_bytes())

    (sample,) = read_nifti(tmp_path)

    assert sample["volume"].shape == (1, 3, 2, 3)
    assert sample["volume"][0, 2, 1].tolist() == [7, 8, 9]
    assert sample["spacing"][1:].tolist() == pytest.approx([0.25, 0.5])


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
@pytest.mark.parametrize("lost", [3, 60, 10_000])
def test_a_file_cut_short_fails_by_name(tmp_path, suffix, lost):
    paths = [write(tmp_path / f"{name}.{suffix}", VOXELS) for name in "ab"]
    os.truncate(paths[1], max(0, paths[1].stat().st_size - lost))

    with pytest.raises(SampleError, match=r"b\.nii.*\(row 1\)"):
        list(Loader(read_nifti(tmp_path), 2))
