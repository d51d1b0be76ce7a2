"""Objects move as they do in torchvision, and as the pixels that they describe."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T


def one(size=(100, 100), pairs=(), **columns):
    kinds = {
        "boxes": stoker.Boxes(),
        "keypoints": stoker.Keypoints(flip_pairs=pairs),
        "masks": stoker.ObjectMasks(),
        "labels": stoker.PerObject(),
    }
    data = stoker.from_arrays(image=np.zeros((1, *size, 3), np.uint8), **{n: np.array([v]) for n, v in columns.items()})
    return data.cast(image=stoker.Image(), **{name: kinds[name] for name in columns})


def test_an_object_that_is_cropped_away_goes_from_all_its_columns():
    boxes, masks = [[20, 20, 40, 40], [0, 0, 25, 10], [60, 60, 70, 70]], np.zeros((3, 100, 100), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = 1

    sample = one(boxes=boxes, labels=[1, 2, 3], masks=masks).transform(T.CenterCrop(50))[0]

    assert sample["boxes"].tolist() == [[0, 0, 15, 15], [35, 35, 45, 45]]
    assert sample["labels"].tolist() == [1, 3]
    assert np.array_equal(sample["masks"], masks[[0, 2], 25:75, 25:75])


def test_an_image_without_objects_stays_so():
    data = one(boxes=np.zeros((0, 4)), labels=np.zeros(0, int), keypoints=np.zeros((0, 5, 3)), masks=np.zeros(0))

    sample = data.transform(T.RandomHorizontalFlip(1), T.RandomCrop(50))[0]

    shapes = [sample[name].shape for name in ("boxes", "labels", "keypoints", "masks")]
    assert shapes == [(0, 4), (0,), (0, 5, 3), (0, 50, 50)]


FACE = [[[50, 10, 2], [60, 8, 2], [30, 9, 1]]]


def test_a_mirror_swaps_left_and_right_and_two_mirrors_do_not():
    data = one(keypoints=FACE, pairs=[(1, 2)]).transform(T.RandomHorizontalFlip(1))

    assert data[0]["keypoints"].tolist() == [[[50, 10, 2], [70, 9, 1], [40, 8, 2]]]
    assert data.transform(T.RandomVerticalFlip(1))[0]["keypoints"].tolist() == [[[50, 90, 2], [40, 92, 2], [70, 91, 1]]]


@pytest.mark.parametrize(("pairs", "message"), [(None, "flip_pairs="), ([(1, 3)], "there are 3")])
def test_a_flip_is_refused_at_once_where_the_pairs_are_unknown_or_wrong(pairs, message):
    data = one(keypoints=FACE, pairs=pairs)

    for step in (T.RandomHorizontalFlip(), T.RandomApply([T.RandomVerticalFlip()])):
        with pytest.raises(stoker.DataError, match=message):
            data.transform(step)
    assert data.transform(T.RandomApply([T.RandomRotate90()]))[0]["keypoints"][0, :, 2].tolist() == [2, 2, 1]


def test_what_has_left_the_image_does_not_come_back_with_a_margin():
    data = one(boxes=[[10, 10, 120, 60]], keypoints=[[[10, 10, 2], [50, 50, 0], [50, 50, 1], [105, 50, 2]]])

    cropped, padded = data.transform(T.CenterCrop(50), T.PadToSize(100))[0], data.transform(T.PadToSize(140))[0]

    assert cropped["keypoints"].tolist() == [[[0, 0, 0], [0, 0, 0], [50, 50, 1], [0, 0, 0]]]
    assert (cropped["boxes"].tolist(), padded["boxes"].tolist()) == ([[25, 25, 75, 60]], [[30, 30, 120, 80]])
    assert padded["keypoints"][0, :, 2].tolist() == [2, 0, 1, 0]


@pytest.mark.parametrize("boxes", [{}, {"boxes": [[0, 0, 60, 60]]}])
@pytest.mark.parametrize("points", [[[10, 10, 2]], [[50, 50, 0]], [[10, 10, 2], [50, 50, 0]]])
def test_an_object_stays_when_all_its_points_are_invisible(boxes, points):
    sample = one(keypoints=[points], labels=[7], **boxes).transform(T.CenterCrop(50), T.PadToSize(100))[0]

    assert (sample["keypoints"].tolist(), sample["labels"].tolist()) == ([[[0, 0, 0]] * len(points)], [7])


SHEARED = {"angle": 20, "translate": [0, 0], "scale": 1.2, "shear": [10, -5]}


@pytest.mark.parametrize(
    ("step", "name", "arguments"),
    [
        (T.RandomHorizontalFlip(1), "horizontal_flip", {}),
        (T.RandomVerticalFlip(1), "vertical_flip", {}),
        (T.Resize((33, 170)), "resize", {"size": [33, 170]}),
        (T.Resize(45, max_size=50), "resize", {"size": [45], "max_size": 50}),
        (T.CenterCrop((31, 45)), "center_crop", {"output_size": [31, 45]}),
        (T.CenterCrop((76, 45)), "center_crop", {"output_size": [76, 45]}),
        (T.RandomCrop((66, 84), (1, 2, 3, 4)), "pad", {"padding": [1, 2, 3, 4]}),
        (
            T.RandomResizedCrop(32, (2, 2), (0.5, 0.5)),
            "resized_crop",
            {"top": 0, "left": 25, "height": 60, "width": 30, "size": [32, 32]},
        ),
        (T.RandomRotation((30, 30)), "rotate", {"angle": 30}),
        (T.RandomRotation((-50, -50), center=(20, 10)), "rotate", {"angle": -50, "center": [20, 10]}),
        (T.RandomRotation((90, 90), expand=True), "rotate", {"angle": 90, "expand": True}),
        (T.RandomAffine((20, 20), None, (1.2, 1.2), (10, 10, -5, -5)), "affine", SHEARED),
    ],
    ids=str,
)
def test_boxes_and_points_go_where_torchvision_puts_boxes(step, name, arguments):
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    from torchvision.transforms.v2 import functional

    def theirs(boxes):
        given = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(60, 80))
        return functional.clamp_bounding_boxes(getattr(functional, name)(given, **arguments)).numpy()

    corners = np.sort(np.random.default_rng(0).random((40, 2, 2), np.float32), axis=1) * np.float32([80, 60])
    boxes, middles = corners.reshape(-1, 4), corners.mean(axis=1)

    sample = one((60, 80), boxes=boxes, keypoints=middles[:, None], labels=range(40)).transform(step)[0]

    # torchvision mirrors a point to width - 1 - x, so points are compared as boxes of no size.
    expected, points = theirs(boxes), theirs(np.tile(middles, 2))[:, :2]
    left = (expected[:, 2:] > expected[:, :2]).all(axis=1)
    inside = ((points > 0) & (points < sample["image"].shape[1::-1])).all(axis=1, keepdims=True)
    assert sample["labels"].tolist() == np.flatnonzero(left).tolist()
    np.testing.assert_allclose(sample["boxes"], expected[left], atol=1e-3)
    np.testing.assert_allclose(sample["keypoints"][:, 0, :2], (points * inside)[left], atol=1e-3)
