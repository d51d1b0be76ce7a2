"""Objects through Albumentations and torchvision v2. Each is painted in its own colour, which tells where it went."""

import pickle

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.torch.recipe import recipe_of
from stoker.torch.recognising import Unsure
from tests.transforms.detection.scenes import scenes

BOXES = np.float32([[10, 10, 40, 40], [90, 4, 118, 30], [50, 50, 100, 90]])
NAMES = ["cat", "dog", "owl"]
COLUMNS = ("boxes", "labels", "names", "masks", "keypoints")


class Painted:
    """Object i fills channel i. Its points are left, right and below in it, and the fourth is unlabelled."""

    def __init__(self, columns=COLUMNS, flip_pairs=((0, 1),)):
        kinds = {"boxes": stoker.Boxes(), "labels": stoker.PerObject(), "names": stoker.PerObject()}
        kinds |= {"masks": stoker.ObjectMasks(), "keypoints": stoker.Keypoints(flip_pairs=flip_pairs)}
        self.schema = {"image": stoker.Image((None, None, 3), "uint8")}
        self.schema |= {name: kinds.get(name, stoker.Mask()) for name in columns}

    def __len__(self):
        return 12

    def read(self, rows, names):
        masks = np.zeros((3, 100, 120), np.uint8)
        for mask, (left, top, right, bottom) in zip(masks, BOXES.astype(int), strict=True):
            mask[top:bottom, left:right] = 1
        points = np.float32(
            [[[a + 6, b + 6, 2], [c - 6, b + 6, 1], [a + 9, d - 6, 2], [0, 0, 0]] for a, b, c, d in BOXES]
        )
        objects = {"boxes": BOXES, "labels": np.arange(3), "names": NAMES, "masks": masks, "keypoints": points}
        pictures = {"image": 255 * masks.transpose(1, 2, 0), "mask": masks[2]}
        return {
            name: [pictures[name] if name in pictures else objects[name][: 0 if row == 11 else 3] for row in rows]
            for name in names
        }


def painted(*steps, **options):
    return stoker.Dataset(Painted(**options)).transform(*steps)


def check_in_step(sample):
    height, width = sample["image"].shape[:2]
    labels = sample["labels"].tolist()
    assert list(sample["names"]) == [NAMES[label] for label in labels]
    assert (sample["boxes"].shape, sample["boxes"].dtype) == ((len(labels), 4), np.float32)
    assert (sample["masks"].shape, sample["masks"].dtype) == ((len(labels), height, width), np.uint8)
    assert (sample["keypoints"].shape, sample["labels"].dtype) == ((len(labels), 4, 3), np.int64)
    for label, box, mask, points in zip(labels, sample["boxes"], sample["masks"], sample["keypoints"], strict=True):
        paint = sample["image"][..., label]
        assert (mask != (paint > 127)).sum() <= 2 * (box[2:] - box[:2]).sum() + 8
        assert (box[:2] >= 0).all() and (box[:2] < box[2:]).all() and (box[2:] <= (width, height)).all()
        places = np.argwhere(mask)[:, ::-1] + 0.5
        assert ((places > box[:2] - 3) & (places < box[2:] + 3)).all()
        assert not points[3].any() and not points[points[:, 2] == 0].any()
        for x, y, _ in points[points[:, 2] > 0]:
            assert paint[max(int(y) - 1, 0) : int(y) + 2, max(int(x) - 1, 0) : int(x) + 2].max() > 127
        if points[:3, 2].all():
            (a, b), (c, d) = points[1:3, :2] - points[0, :2]
            assert a * d > b * c, "left and right are the wrong way round"


def moves():
    return [
        A.RandomResizedCrop((64, 80), (0.2, 1)),
        A.OneOf([A.HorizontalFlip(), A.D4()], p=1),
        A.Affine(rotate=(-30, 30)),
    ]


TRANSFORMS = {
    "no params": A.Compose(moves()),
    "coco": A.Compose(moves(), A.BboxParams("coco", ["category_ids"]), A.KeypointParams("yx", ["sides"]), strict=True),
    "yolo": A.Compose(moves(), {"format": "yolo", "label_fields": ["labels"], "min_visibility": 0.4}),
    "bare": A.RandomCrop(50, 50),
    "replay": A.ReplayCompose([A.RandomSizedBBoxSafeCrop(60, 60), A.Rotate(40, p=1), A.Transpose()]),
    "to tensor": A.Compose([A.RandomCrop(70, 90), A.ToTensorV2()], A.BboxParams("pascal_voc", ["labels"])),
    "no move": A.Compose([A.Blur((3, 3), p=1)]),
    "v2 bare": v2.RandomCrop(50),
    "v2": v2.Compose(
        [v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(), v2.RandomRotation(30)]
    ),
    "ssd": v2.Compose(
        [
            v2.ToImage(),
            v2.RandomZoomOut({tv_tensors.Image: (9, 9, 9), "others": 0}, (1, 2)),
            v2.RandomApply(torch.nn.ModuleList([v2.RandomIoUCrop(), v2.RandomHorizontalFlip()]), 0.9),
            v2.SanitizeBoundingBoxes(),
            v2.ClampBoundingBoxes(),
            v2.ToPureTensor(),
        ]
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_objects_stay_on_their_pixels(name):
    samples = list(painted(T.Wrap(TRANSFORMS[name])))

    for sample in samples:
        check_in_step(sample)
    assert sum(len(sample["labels"]) for sample in samples) > 11


@pytest.mark.parametrize("name", ["coco", "ssd"])
def test_results_follow_the_key_whatever_is_wanted_and_wherever_it_runs(name):
    data = painted(T.Wrap(TRANSFORMS[name]), T.Resize((20, 20)), columns=("boxes", "labels", "masks", "keypoints"))

    def boxes(data, **options):
        return [np.asarray(batch["boxes"]).tolist() for batch in stoker.Loader(data, 4, seed=3, **options)]

    expected = boxes(data, fields=None, workers=0)
    assert boxes(data, fields={"boxes": "boxes"}, workers=2) == expected
    assert boxes(pickle.loads(pickle.dumps(data)), fields=None) == expected


@pytest.mark.parametrize(
    "theirs",
    [
        A.Compose([A.HorizontalFlip(p=1), A.Resize(200, 360), A.CenterCrop(100, 200), A.VerticalFlip(p=1)]),
        v2.Compose(
            [v2.RandomHorizontalFlip(1), v2.Resize((200, 360)), v2.CenterCrop((100, 200)), v2.RandomVerticalFlip(1)]
        ),
    ],
    ids=["albumentations", "v2"],
)
@pytest.mark.parametrize("columns", [(*COLUMNS, "mask"), ("masks", "labels"), ("keypoints", "labels")])
def test_results_are_those_of_stokers_own_steps(theirs, columns):
    ours = [T.RandomHorizontalFlip(1), T.Resize((200, 360)), T.CenterCrop((100, 200)), T.RandomVerticalFlip(1)]

    got, expected = painted(T.Wrap(theirs), columns=columns)[0], painted(*ours, columns=columns)[0]

    for name in set(columns) - {"names"}:
        np.testing.assert_allclose(got[name], expected[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    "theirs",
    [A.Compose([A.CenterCrop(20, 20), A.Pad((50, 40))]), v2.Compose([v2.CenterCrop(20), v2.Pad((50, 40))])],
    ids=["albumentations", "v2"],
)
def test_a_point_that_is_cropped_away_and_padded_back_in_stays_absent(theirs):
    sample = painted(T.Wrap(theirs))[0]

    assert sample["names"] == ["owl"]
    assert sample["keypoints"].tolist() == [[[56, 56, 2], [0, 0, 0], [0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize(
    "theirs",
    [A.Compose([A.NoOp()], A.BboxParams("coco", min_area=800)), v2.SanitizeBoundingBoxes(min_area=800)],
    ids=["albumentations", "v2"],
)
def test_the_transforms_own_thresholds_drop_objects_from_all_columns(theirs):
    sample = painted(T.Wrap(theirs))[0]

    check_in_step(sample)
    assert sample["names"] == ["cat", "owl"]


@pytest.mark.parametrize("theirs", [A.Pad(5, fill=7, fill_mask=255), v2.Pad(5, 7)], ids=["albumentations", "v2"])
def test_a_fill_is_no_part_of_an_object(theirs):
    assert painted(T.Wrap(theirs))[0]["masks"].sum(axis=(1, 2)).tolist() == [900, 728, 2000]


def test_a_reflecting_border_repeats_objects_in_all_columns():
    step = T.Wrap(A.Pad((0, 0, 40, 0), border_mode=2))

    sample = painted(step, columns=COLUMNS[:-1])[0]

    assert sorted(sample["names"]) == ["cat", "dog", "dog", "owl", "owl"]
    for label, box, mask in zip(sample["labels"], sample["boxes"], sample["masks"], strict=True):
        assert mask.sum() == pytest.approx((box[2:] - box[:2]).prod(), rel=0.01)
        assert sample["image"][mask == 1, label].all()
    with pytest.raises(stoker.SampleError, match="Pad repeats the points of 'keypoints'"):
        painted(step)[0]


@pytest.mark.parametrize("theirs", [A.HorizontalFlip(p=1), v2.RandomHorizontalFlip(1)], ids=["albumentations", "v2"])
def test_a_mirror_is_refused_while_the_pairs_are_unknown(theirs):
    with pytest.raises(stoker.SampleError, match="flip_pairs"):
        painted(T.Wrap(theirs), flip_pairs=None)[0]


@pytest.mark.parametrize(
    "theirs",
    [
        *(
            A.Affine(1.5, rotate=(100, 260), p=1),
            A.Rotate((100, 260), p=1),
            A.SafeRotate(170, p=1),
            A.D4(),
            A.RandomRotate90(),
        ),
        *(A.RandomResizedCrop((150, 150), (0.9, 1)), v2.RandomAffine((100, 260), interpolation=2)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_point_stays_at_the_centre_of_its_spot(theirs):
    images = np.zeros((6, 50, 60, 3), np.uint8)
    images[:, 20:26, 30:36] = 255
    data = stoker.from_arrays(image=images, points=np.tile([33.0, 23, 2], (6, 1, 1, 1)))

    for sample in data.cast(image=stoker.Image(), points=stoker.Keypoints()).transform(T.Wrap(theirs)):
        paint = sample["image"][..., 0]
        centre = np.average(np.argwhere(paint)[:, ::-1] + 0.5, axis=0, weights=paint[paint > 0])
        assert sample["points"][0, 0, :2] == pytest.approx(centre, abs=0.1)


def test_boxes_that_no_step_has_clipped_are_clamped():
    data = stoker.from_arrays(image=np.zeros((1, 50, 60, 3), np.uint8), boxes=[[[-5.0, 10, 70, 20]]])
    data = data.cast(image=stoker.Image(), boxes=stoker.Boxes())

    sample = data.transform(v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes())[0]

    assert sample["boxes"].tolist() == [[0, 10, 60, 20]]


@pytest.mark.parametrize("name", ["no params", "v2"])
def test_a_picture_whose_objects_are_empty_lists_has_none_of_its_new_size(name):
    data = painted().subset([0]).map(lambda sample: {name: [] for name in COLUMNS})

    check_in_step(data.transform(T.RandomApply([T.Wrap(TRANSFORMS[name])], 1))[0] | {"keypoints": np.empty((0, 4, 3))})


def test_an_object_that_is_cropped_away_does_not_come_back_in_a_rotation():
    theirs = v2.Compose([v2.CenterCrop((100, 30)), v2.RandomRotation((45, 45), expand=True)])

    assert painted(T.Wrap(theirs))[0]["names"] == ["owl"]


def test_own_code_that_drops_an_object_from_only_some_columns_is_refused():
    def first(image, target):
        return image, target | {"boxes": target["boxes"][:1], "labels": target["labels"][:1]}

    with pytest.raises(stoker.SampleError, match="'names' and 'boxes' describe the same objects"):
        painted(T.Wrap(v2.Compose([first])))[0]


@pytest.mark.parametrize(
    "theirs", [v2.RandomPhotometricDistort(), v2.RandomZoomOut(), v2.ScaleJitter((9, 9))], ids=repr
)
def test_without_objects_and_in_the_drop_in_torchvision_draws_for_itself(theirs):
    assert "steps: Wrap(" in repr(painted(theirs, columns=()))
    with pytest.raises(Unsure, match="no step"):
        recipe_of(v2.Compose([theirs, v2.PILToTensor()]))


def test_shuffled_tiles_are_no_mirror():
    for sample in painted(T.Wrap(A.RandomGridShuffle((2, 2), p=1)), columns=["keypoints"], flip_pairs=None):
        assert (sample["keypoints"][..., 2] == [2, 1, 2, 0]).all()


def test_a_function_is_refused_unless_the_objects_may_stay():
    with pytest.raises(stoker.DataError, match=r"cannot move 'boxes'.*columns='image'"):
        painted(T.Wrap(np.asarray))
    with pytest.raises(stoker.DataError, match="cannot move"):
        painted(T.Wrap(np.asarray, columns=["image", "boxes"]))

    assert painted(T.Wrap(np.asarray, columns="image"))[0]["boxes"].tolist() == BOXES.tolist()


def test_naming_a_column_of_objects_moves_them_all():
    sample = painted(T.Wrap(A.HorizontalFlip(p=1), columns=["image", "boxes"]))[0]

    check_in_step(sample)
    assert sample["boxes"][0] == pytest.approx([80, 10, 110, 40])


def test_the_detection_recipe_becomes_stokers_steps():
    theirs = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(hue=(-0.1, 0.1), p=1),
        v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (1, 2)),
        v2.RandomIoUCrop(0.4, sampler_options=[0.1, 1], trials=9),
        v2.RandomChoice([v2.ScaleJitter((60, 80)), v2.RandomShortestSize([40, 50], 70)]),
        v2.ToDtype(torch.float32, scale=True),
        v2.ConvertBoundingBoxFormat("XYXY"),
        v2.ClampBoundingBoxes(),
        v2.SanitizeBoundingBoxes(3, labels_getter=lambda inputs: inputs[1]["labels"]),
        v2.ToPureTensor(),
    ]
    scalings = [T.ScaleJitter((60, 80)), T.RandomShortestSize([40, 50], 70)]
    ours = [
        T.RandomPhotometricDistort(hue=(-0.1, 0.1), p=1),
        T.RandomZoomOut((123, 117, 104), (1, 2)),
        T.RandomIoUCrop(0.4, sampler_options=[0.1, 1], trials=9),
        T.RandomChoice([T.RandomApply([step], 1) for step in scalings], [0.5, 0.5]),
        T.Normalize(),
        T.SanitizeBoundingBoxes(3),
    ]

    for got, expected in zip(painted(v2.Compose(theirs)), painted(*ours), strict=True):
        np.testing.assert_equal(got, expected)


def test_steps_that_stoker_lacks_are_wrapped_with_the_objects():
    data = painted(v2.Compose([v2.RandomHorizontalFlip(), v2.RandomPerspective(0.3, 1), v2.Pad(4), v2.Resize(90)]))

    assert "Wrap(RandomPerspective, Pad)" in repr(data)
    for sample in data:
        check_in_step(sample)


@pytest.mark.parametrize("wrap", [T.Wrap, lambda transform: transform])
def test_another_format_of_boxes_is_refused(wrap):
    with pytest.raises(stoker.DataError, match="converts boxes to CXCYWH"):
        painted(wrap(v2.Compose([v2.RandomHorizontalFlip(), v2.ConvertBoundingBoxFormat("CXCYWH"), v2.ToPureTensor()])))


@pytest.mark.parametrize(
    "theirs",
    [
        A.Compose([A.OneOf([A.Blur(), A.CLAHE()]), A.Normalize(), A.ToTensorV2()]),
        v2.Compose([v2.RandomApply([v2.ColorJitter(0.5)]), v2.ToImage()]),
        v1.ColorJitter(0.5),
    ],
    ids=["albumentations", "v2", "v1"],
)
def test_a_transform_of_colours_leaves_every_set_of_objects_as_it_is(theirs):
    heads = np.tile(np.float32([[-5.3, 10.1, 700.7, 20.9], [3, 3, 3, 3]]), (12, 1, 1))
    data = painted(columns=("boxes", "labels"), flip_pairs=None).with_columns(heads=heads).cast(heads=stoker.Boxes())

    for each in (data, painted(flip_pairs=None)):
        np.testing.assert_equal(each.transform(T.Wrap(theirs))[0] | {"image": 0}, each[0] | {"image": 0})


def test_a_transform_of_colours_that_changes_the_size_is_refused():
    class Shorten(A.ImageOnlyTransform):
        def apply(self, image, **params):
            return image[:50]

    with pytest.raises(stoker.SampleError, match="changes the size of 'image', and cannot move 'boxes'"):
        painted(T.Wrap(Shorten(p=1)))[0]


def test_a_transform_that_cannot_move_boxes_raises():
    class Mirror(A.DualTransform):
        def apply(self, image, **params):
            return image[:, ::-1]

    with pytest.raises(stoker.SampleError, match="not implemented for Mirror"):
        painted(T.Wrap(Mirror(p=1)))[0]


def test_a_crop_that_looks_for_masks_takes_a_picture_without_objects():
    assert painted(T.Wrap(A.CropNonEmptyMaskIfExists(30, 40)))[11]["masks"].shape == (0, 30, 40)


def test_a_pair_is_not_left_behind():
    with pytest.raises(stoker.DataError, match=r"cannot move 'fine' with it. Move both with stoker's"):
        scenes().select("image", "fine").transform(T.Wrap(A.D4()))


def test_resuming_ranks_and_jax_give_the_same_objects():
    data = painted(T.Wrap(TRANSFORMS["coco"]), T.Mosaic(32), columns=("boxes", "labels", "masks", "keypoints"))
    options = {"shuffle": True, "fields": {n: n for n in data.schema}, "collate": {"boxes": stoker.Pad(length=12)}}
    whole, stopped, resumed = (stoker.Loader(data, 4, **options) for _ in range(3))
    expected = list(whole)
    next(batches := iter(stopped))
    resumed.load_state_dict(stopped.state_dict())

    np.testing.assert_equal([list(resumed), list(batches)], [expected[1:]] * 2)
    ranks = [stoker.Loader(data, 2, rank=rank, world_size=2, **options).batch(0, 0) for rank in range(2)]
    for name, values in expected[0].items():
        assert sorted(map(bytes, values)) == sorted(bytes(own) for batch in ranks for own in batch[name])
    pytest.importorskip("jax")
    assert np.array_equal(next(iter(stoker.Loader(data, 4, to="jax", **options)))["masks"], expected[0]["masks"])


def test_objects_that_own_code_has_picked_still_move():
    def first_two(image, target):
        return image, {name: values[:2] for name, values in target.items()}

    theirs = v2.Compose([first_two, v2.RandomHorizontalFlip(1)])

    sample = painted(T.Wrap(theirs), columns=COLUMNS[:-1])[0]

    assert sample["boxes"].tolist() == [[80, 10, 110, 40], [2, 4, 30, 30]]
    assert np.array_equal(255 * sample["masks"], sample["image"].transpose(2, 0, 1)[:2])


def test_a_lambda_that_would_change_the_boxes_too_is_refused():
    with pytest.raises(stoker.DataError, match="Lambda would call its function on 'boxes'"):
        painted(v2.Compose([v2.ToImage(), v2.Lambda(lambda image: image / 255)]))

    meant = v2.Compose([v2.ToImage(), v2.Lambda(lambda image: image / 255, tv_tensors.Image)])
    assert painted(meant)[0]["boxes"].tolist() == BOXES.tolist()
