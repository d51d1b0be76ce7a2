"""Resampling to a spacing, against SciPy and nibabel."""

import nibabel
import numpy as np
import pytest
from nibabel.processing import resample_from_to
from scipy import ndimage

import stoker
from stoker import transforms as T
from tests.readers.scans import write_slice
from tests.transforms.columns import whole_batch


def scans(volumes, spacing):
    masks = [(volume[..., 0] % 5).astype(np.uint8) for volume in volumes]
    return stoker.from_arrays(volume=volumes, mask=masks, spacing=spacing).cast(
        volume=stoker.Volume(), mask=stoker.Mask()
    )


def by_scipy(values, old, new, order):
    steps = np.divide(new, old)
    shape = np.rint(values.shape / steps).astype(int)
    return ndimage.affine_transform(values.astype(float), steps, steps / 2 - 0.5, shape, order=order, mode="nearest")


@pytest.mark.parametrize("new", [(1, 1, 1), (0.43, 2.1, 0.8), (5.3, 0.31, 3.1)])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_each_volume_and_its_mask_come_to_the_spacing(new, dtype):
    rng, old = np.random.default_rng(0), [[2.53, 0.71, 0.8], [1.0, 1.37, 0.57]]
    volumes = [rng.integers(-900, 900, shape).astype(dtype) for shape in ((7, 12, 15, 2), (11, 9, 14, 2))]
    data = scans(volumes, old)

    for before, after, spacing in zip(data, data.transform(T.Resample(new)), old, strict=True):
        wanted = np.stack([by_scipy(before["volume"][..., channel], spacing, new, 1) for channel in (0, 1)], -1)
        np.testing.assert_allclose(after["volume"], wanted, atol=0.501 if dtype == "int16" else 1e-3)
        assert np.array_equal(after["mask"], by_scipy(before["mask"], spacing, new, 0))
        assert (after["volume"].dtype, after["mask"].dtype, tuple(after["spacing"])) == (dtype, "uint8", new)


@pytest.mark.parametrize("orient", [None, "SLA"])
def test_a_nifti_file_equals_nibabels_resampling(tmp_path, orient):
    image = nibabel.Nifti1Image(np.random.default_rng(0).random((16, 9, 5), np.float32), np.diag([0.5, 1, 3, 1]))
    nibabel.save(image, tmp_path / "a.nii.gz")
    affine = np.diag([1, 1.5, 1.5, 1])
    affine[:3, 3] = (affine.diagonal() - image.affine.diagonal())[:3] / 2
    wanted = resample_from_to(image, ((8, 6, 10), affine), order=1, mode="nearest")
    codes = map(nibabel.orientations.axcodes2ornt, ("RAS", orient or "RAS"))
    wanted = wanted.as_reoriented(nibabel.orientations.ornt_transform(*codes))

    data = stoker.read_nifti(tmp_path, orient=orient).transform(T.Resample(wanted.header.get_zooms()[::-1]))

    np.testing.assert_allclose(data[0]["volume"][..., 0].T, wanted.get_fdata(), atol=1e-5)


def test_a_dicom_series_is_resampled_along_its_own_axes(tmp_path):
    for number in range(4):
        write_slice(tmp_path / f"{number}.dcm", 100 * number, 2 * number)

    sample = stoker.read_dicom(tmp_path, True, "modality").transform(T.Resample((1, 0.25, 0.25)))[0]

    assert sample["volume"].shape == (8, 4, 9, 1)
    assert sample["volume"][:, 0, 0, 0].tolist() == [0, 25, 75, 125, 175, 225, 275, 300]


def test_a_crop_after_it_is_part_of_the_resampled_whole():
    data = scans([np.random.default_rng(0).random((9, 20, 21, 1), np.float32) * 99] * 8, [[2.2, 0.6, 0.9]] * 8)
    data = data.transform(T.Resample(1))
    steps = T.RandomDepthFlip(), T.RandomCrop((7, 5, 6), 2), T.RandomHorizontalFlip()

    fused, apart = (whole_batch(each.transform(*steps)) for each in (data, data.map(lambda sample: {})))

    np.testing.assert_equal(fused, apart)


def test_the_spacing_after_a_resize_is_the_one_that_counts():
    data = scans([np.zeros((8, 8, 8, 1))], [[1, 1, 1]]).transform(T.Resize((2, 4, 16)), T.Resample(1))

    assert data[0]["volume"].shape == (8, 8, 8, 1)


def test_an_unknown_spacing_is_refused_unless_its_axis_is_left_alone(tmp_path):
    image = nibabel.Nifti1Image(np.zeros((4, 4, 3), np.int16), None)
    image.header["pixdim"][1:4] = 2, 2, 0
    nibabel.save(image, tmp_path / "a.nii")
    data = stoker.read_nifti(tmp_path)

    with pytest.raises(stoker.DataError, match="needs a volume and its `spacing`"):
        data.select("volume").transform(T.Resample(1))
    with pytest.raises(
        stoker.SampleError, match=r"(?s)a\.nii.*\(nan, 2.0, 2.0\), so the size of its voxels is unknown"
    ):
        data.transform(T.Resample(1))[0]
    assert data.transform(T.Resample((None, 1, 1)))[0]["volume"].shape == (3, 8, 8, 1)


def test_a_mask_on_another_grid_is_refused_even_when_it_is_read_alone():
    data = scans([np.zeros((4, 4, 4, 1))], [[1, 1, 1]]).with_columns(mask=np.zeros((1, 2, 2, 2), int))

    with pytest.raises(stoker.SampleError, match="differ in size"):
        stoker.Loader(data.cast(mask=stoker.Mask()).transform(T.Resample(2)), fields="mask").batch(0, 0)


def test_a_spacing_in_metres_is_refused_before_memory_runs_out():
    with pytest.raises(stoker.SampleError, match="both in millimetres"):
        scans([np.zeros((4, 4, 4, 1))], [[1, 1, 1]]).transform(T.Resample(0.001))[0]


@pytest.mark.parametrize("spacing", [0, (1, 1), (1, -1, 1), float("nan"), "1", None])
def test_what_is_no_spacing_is_refused(spacing):
    with pytest.raises(ValueError, match="spacing must be"):
        T.Resample(spacing)
