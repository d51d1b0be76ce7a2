"""What has to stay true of a picture or a scan when it is resized: its spacing, and the fit of its mask."""

import numpy as np
import pytest
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.transforms.saving import as_released
from tests.transforms.columns import whole_batch

SPACINGS = np.array([[5, 0.5, 2], [1, 3, 0.7]] * 3, np.float32)


def scans():
    """Each voxel holds its own place in millimetres."""
    volumes = np.stack([np.moveaxis(np.indices((12, 40, 48)), 0, -1) * spacing for spacing in SPACINGS])
    data = stoker.from_arrays(volume=volumes.astype("f"), mask=np.zeros(volumes.shape[:4], "u1"), spacing=SPACINGS)
    return data.cast(volume=stoker.Volume(), mask=stoker.Mask())


def measured(volume):
    """The distance between neighbours along each axis, about the middle."""
    middle, reach = np.array(volume.shape[:3]) // 2, np.diag([1, 4, 4])
    return [np.linalg.norm(volume[*middle + r] - volume[*middle - r]) / (2 * r.max()) for r in reach]


@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize((6, 20, 96))],
        [T.Resize((80, 24))],
        [T.Resize(20)],
        [T.CenterCrop((10, 30, 30)), T.Resize(60), T.RandomHorizontalFlip(), T.PadToSize(70), T.Resize((20, 35, 35))],
        [T.RandomResizedCrop(64)],
        [T.RandomRotation((90, 90), expand=True)],
        [T.RandomAffine(40, (0.1, 0.1), (0.7, 1.5), 10, "bilinear")],
        [T.RandomApply([T.Resize((6, 20, 24)), T.RandomRotation(60, "bilinear")])],
        [T.RandomChoice([T.Resize(80), T.RandomDepthFlip(), T.RandomResizedCrop(70)])],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_spacing_is_the_distance_between_voxels_whichever_fields_are_asked_for(steps):
    data = scans().transform(*steps)

    batch = whole_batch(data, collate={"volume": list, "mask": list})

    assert batch["spacing"].dtype == np.float32
    np.testing.assert_allclose(batch["spacing"], list(map(measured, batch["volume"])), rtol=5e-3)
    np.testing.assert_array_equal(whole_batch(data, fields="spacing"), batch["spacing"])


def test_spacing_belongs_to_the_volume():
    halved = (6, 20, 24)

    assert scans().transform(T.Resize(halved, columns="mask"))[0]["spacing"].tolist() == [5, 0.5, 2]
    assert scans().transform(T.Resize(halved, columns="volume"))[0]["spacing"].tolist() == [10, 1, 4]
    assert scans().select("mask", "spacing").transform(T.Resize(halved))[0]["spacing"].tolist() == [10, 1, 4]
    assert scans().transform(as_released(T.Resize(halved)))[0]["spacing"].tolist() == [5, 0.5, 2]


def test_whole_and_unknown_spacings():
    resize = T.Resize((24, 40, 32))

    assert scans().with_columns(spacing=[[1, 1, 1]] * 6).transform(resize)[0]["spacing"].tolist() == [0.5, 1, 1.5]
    turned = scans().with_columns(spacing=[[np.nan, 1, 2]] * 6).transform(T.RandomRotation((90, 90)))
    np.testing.assert_array_equal(turned[0]["spacing"], [np.nan, 2, 1])


def pair(image, mask, kind=stoker.Image):
    data = stoker.from_arrays(image=np.zeros((1, *image, 3), "u1"), mask=np.zeros((1, *mask), "u1"))
    return data.cast(image=kind(), mask=stoker.Mask())


@pytest.mark.parametrize("mask", [(60, 40), (40, 40), (40, 56)])
@pytest.mark.parametrize(
    "step",
    [T.Resize((32, 32)), T.Resize(32), T.RandomApply([T.Resize(8)], 1), T.Wrap(v2.Resize((8, 8))), T.CenterCrop(8)],
)
def test_a_mask_of_another_shape_is_not_stretched_over_its_image(step, mask):
    data = pair((40, 60), mask)

    with pytest.raises(stoker.SampleError, match=r'columns="mask"\)\.$'):
        whole_batch(data.transform(step), on_error="replace")
    sample = data.transform(T.Resize((9, 9), columns="image"), T.Resize((9, 9), columns="mask"), step)[0]
    assert sample["image"].shape[:2] == sample["mask"].shape


@pytest.mark.parametrize("mask", [(67, 101), (33, 50), (34, 51), (268, 404)])
def test_a_mask_at_another_scale_is_resized(mask):
    assert pair((67, 101), mask).transform(T.Resize((8, 8)))[0]["mask"].shape == (8, 8)


def test_a_first_bundle_resizes_a_mask_of_any_shape():
    assert pair((40, 60), (60, 40)).transform(as_released(T.Resize((8, 8))))[0]["mask"].shape == (8, 8)


def test_a_second_image_may_have_any_shape():
    data = pair((40, 60), (40, 60)).with_columns(logo=np.zeros((1, 9, 9, 3), "u1")).cast(logo=stoker.Image())

    assert data.transform(T.Resize((8, 8)))[0]["logo"].shape == (8, 8, 3)


def test_a_volumes_mask_may_have_another_grid_but_not_other_axes():
    resize = T.Resize((4, 4, 4))

    assert pair((5, 8, 9), (10, 8, 9), stoker.Volume).transform(resize)[0]["mask"].shape == (4, 4, 4)
    with pytest.raises(stoker.SampleError, match="axes were swapped"):
        pair((5, 8, 9), (9, 8, 5), stoker.Volume).transform(resize)[0]
