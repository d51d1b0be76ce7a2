"""Volumes and their masks, against NumPy, torch and SciPy."""

import numpy as np
import pytest
from scipy import ndimage, stats

import stoker
from stoker import transforms as T
from tests.samples import assert_same
from tests.transforms.columns import whole_batch


def scans(volumes, masks):
    return stoker.from_arrays(volume=volumes, mask=masks).cast(volume=stoker.Volume(), mask=stoker.Mask())


def numbered(count=1, shape=(6, 7, 9)):
    """Each voxel holds its number from 1, in the volume and in the mask."""
    masks = np.broadcast_to(np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape), (count, *shape))
    return scans(masks[..., None].astype(np.float32), masks)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (T.RandomDepthFlip(1), lambda v: v[::-1]),
        (T.RandomVerticalFlip(1), lambda v: v[:, ::-1]),
        (T.RandomHorizontalFlip(1), lambda v: v[:, :, ::-1]),
        (T.RandomDepthFlip(0), lambda v: v),
        (T.CenterCrop((2, 3, 5)), lambda v: v[2:4, 2:5, 2:7]),
        (T.CenterCrop((9, 3, 9)), lambda v: np.pad(v[:, 2:5], ((1, 2), (0, 0), (0, 0)))),
        (T.CenterCrop(3), lambda v: v[:, 2:5, 3:6]),
        (T.PadToSize((9, 2, 11), -5, mask_fill=-5), lambda v: np.pad(v, ((1, 2), (0, 0), (1, 1)), constant_values=-5)),
        (T.PadToSize(9, position="start"), lambda v: np.pad(v, ((0, 0), (0, 2), (0, 0)))),
        (T.RandomCrop((8, 7, 13), (1, 0, 2), padding_mode="reflect"), lambda v: np.pad(v, [[1], [0], [2]], "reflect")),
        (T.Resize((12, 7, 27), "nearest"), lambda v: v.repeat(2, 0).repeat(3, 2)),
        (T.RandomRotation((180, 180)), lambda v: v[:, ::-1, ::-1]),
    ],
    ids=lambda part: "" if callable(part) else str(part),
)
def test_steps_that_only_move_voxels_are_exact(step, expected):
    data = numbered()
    moved = data.transform(step)

    mask = expected(data[0]["mask"])

    assert_same(moved[0], {"volume": mask[..., None].astype(np.float32), "mask": mask})
    assert (moved.schema["volume"].shape, moved.schema["mask"].shape) == ((*mask.shape, 1), mask.shape)


def test_a_volume_and_its_mask_move_together_whichever_is_read():
    data = numbered(24).transform(
        T.RandomAffine(30), T.RandomCrop((4, 5, 6), 1), T.RandomDepthFlip(), T.RandomCrop(4), T.RandomHorizontalFlip()
    )

    batch = whole_batch(data)

    assert_same(batch["volume"][..., 0].astype(np.int32), batch["mask"])
    assert_same(stoker.Loader(data, 24, workers=2, fields="mask").batch(0, 0), batch["mask"])
    assert len(np.unique(batch["mask"], axis=0)) == 24


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("int16", 1.5), ("uint8", 1.5)])
def test_enlarging_equals_scipys_zoom(dtype, tolerance):
    rng = np.random.default_rng(0)
    volume, mask = rng.uniform(0, 255, (5, 6, 7, 2)).astype(dtype), rng.choice([0, 7], (5, 6, 7))

    sample = scans(volume[None], mask[None]).transform(T.Resize((11, 14, 9)))[0]

    zooms, edges = (11 / 5, 14 / 6, 9 / 7), {"mode": "nearest", "grid_mode": True}
    assert sample["volume"].dtype == dtype
    np.testing.assert_allclose(
        sample["volume"], ndimage.zoom(volume * 1.0, (*zooms, 1), order=1, **edges), 0, tolerance
    )
    assert set(sample["mask"].ravel()) == {0, 7}
    # Rows 3 and 10 lie exactly between two of the original's.
    clear = np.delete(np.arange(14), [3, 10])
    assert_same(sample["mask"][:, clear], ndimage.zoom(mask, zooms, order=0, **edges)[:, clear])


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
def test_shrinking_is_antialiased_on_every_axis_as_in_torch(filter):
    import torch

    volume = np.random.default_rng(0).random((17, 20, 13), np.float32)
    data = stoker.from_arrays(volume=volume[None]).cast(volume=stoker.Volume())

    def resized(planes, size):
        return torch.nn.functional.interpolate(planes[None], size, mode=filter, antialias=True)[0]

    expected = resized(resized(torch.from_numpy(volume), (7, 5)).swapaxes(0, 1), (6, 5)).swapaxes(0, 1)
    np.testing.assert_allclose(data.transform(T.Resize((6, 7, 5), filter))[0]["volume"][..., 0], expected, 0, 1e-5)


@pytest.mark.parametrize("step", [T.RandomCrop((4, 5, 8)), T.RandomPatch((4, 5, 8), foreground=0)])
def test_every_corner_is_as_likely(step):
    corners = whole_batch(numbered(900).transform(step))["mask"][:, 0, 0, 0]

    counts = np.unique(corners, return_counts=True)[1]

    assert len(counts) == 3 * 3 * 2
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("shape", [(20, 20, 20), (90, 90)])
@pytest.mark.parametrize("share", [0.3, 1])
def test_patches_are_centred_on_the_foreground_as_often_as_asked(shape, share):
    mask = np.zeros(shape, np.uint8)
    mask[(5,) * len(shape)], mask[(12,) * len(shape)], mask[0] = 1, 2, 255
    masks = np.broadcast_to(mask, (400, *shape))
    kind = stoker.Volume() if len(shape) == 3 else stoker.Image()
    data = stoker.from_arrays(pixels=masks, mask=masks).cast(pixels=kind, mask=stoker.Mask())

    batch = whole_batch(data.transform(T.RandomPatch((3,) * len(shape), foreground=share, classes=(1, 2))))

    centres = batch["mask"][:, *(1,) * len(shape)]
    assert_same(batch["pixels"][..., 0], batch["mask"])
    assert [(centres == 1).mean(), (centres == 2).mean()] == pytest.approx([share / 2] * 2, abs=0.07)


def test_a_patch_is_shifted_to_fit_padded_if_it_must_be_and_copes_without_foreground():
    masks = np.zeros((2, 2, 9, 9), np.uint8)
    masks[0, 0, 0, 8] = 1
    step = T.RandomPatch((4, 3, 3), foreground=1, fill=-1000, mask_fill=255)

    batch = whole_batch(scans(masks.astype(np.int16), masks).transform(step))

    margins = ((0, 0), (1, 1), (0, 0), (0, 0))
    assert_same(batch["mask"], np.pad(masks[:, :, :3, 6:], margins, constant_values=255))
    assert_same(batch["volume"][..., 0], np.pad(masks[:, :, :3, 6:].astype(np.int16), margins, constant_values=-1000))


@pytest.mark.parametrize(("dtype", "scale", "divisor"), [("uint8", None, 255), ("int16", 99, 99), ("float64", None, 1)])
def test_normalize_takes_volumes_of_any_sizes(dtype, scale, divisor):
    volumes = [np.random.default_rng(0).integers(0, 200, (depth, 3, 4, 2)).astype(dtype) for depth in (2, 5)]
    data = stoker.from_arrays(volume=volumes).cast(volume=stoker.Volume())

    batch = whole_batch(data.transform(T.Normalize((0.5, 1), (2, 4), scale=scale)), collate={"volume": list})

    for made, volume in zip(batch["volume"], volumes, strict=True):
        assert made.dtype == np.float32
        np.testing.assert_allclose(made, (volume / divisor - (0.5, 1)) / (2, 4), 1e-6, 1e-6)


@pytest.mark.parametrize(
    "step", [T.Resize((8, 8, 3)), T.CenterCrop((8, 8, 3)), T.RandomDepthFlip(), T.RandomPatch((8, 8, 3))]
)
def test_a_step_for_volumes_refuses_pictures(step):
    with pytest.raises(stoker.DataError, match=r"\(height, width\)"):
        stoker.from_arrays(image=np.zeros((1, 9, 9, 3))).cast(image=stoker.Image()).transform(step)


@pytest.mark.parametrize("step", [T.RandomCrop((2, 2, 2)), T.CenterCrop(2), T.RandomPatch((2, 2, 2))])
def test_a_mask_of_another_size_is_refused(step):
    with pytest.raises(stoker.SampleError, match="differ in size"):
        scans(np.zeros((1, 4, 4, 4)), np.zeros((1, 3, 4, 4), np.uint8)).transform(step)[0]


def test_a_volume_that_is_too_small_says_so():
    with pytest.raises(stoker.SampleError, match=r"\(7, 2, 2\) from a volume of \(6, 7, 9\)"):
        numbered().transform(T.RandomCrop((7, 2, 2)))[0]


def test_every_patch_of_real_scans_holds_hippocampus(shared):
    data = stoker.read_nifti(shared / "nifti-hippocampus/images", masks=shared / "nifti-hippocampus/labels")
    data = data.transform(T.RandomPatch((8, 16, 16), foreground=1), T.RandomDepthFlip(), T.Normalize(0, 100))

    batch = whole_batch(data, channels="first")

    assert batch["volume"].shape == (16, 1, 8, 16, 16)
    assert batch["mask"].any(axis=(1, 2, 3)).all()
