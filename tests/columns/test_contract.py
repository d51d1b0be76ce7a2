"""Every kind through every step: it stays with its pixels, is left alone, or is refused."""

import dataclasses

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.transforms.saving import built_in

COUNT, SIZE = 8, (12, 40, 48)


class Points(stoker.Kind):
    def follow(self, points, record):
        return record.move(points)


FLAT = [
    T.AutoAugment("svhn"),
    T.CenterCrop(30),
    T.CenterCrop((50, 31)),
    T.CropToAspect([(60, 80), (80, 60)], interpolation="nearest"),
    T.Letterbox((70, 96), interpolation="nearest"),
    T.PadToSize((45, 61), 7, mask_fill=2),
    T.RandAugment(magnitude=4),
    T.RandomAffine(30, (0.1, 0.1), (0.9, 1.3), (-9, 9, -9, 9)),
    T.RandomCrop(44, (1, 2, 3, 4), pad_if_needed=True),
    T.RandomHorizontalFlip(),
    T.RandomPatch((30, 50), foreground=0.7),
    T.RandomResizedCrop((60, 50), (0.6, 1.0), interpolation="nearest"),
    T.RandomRotate90(),
    T.RandomRotation(90, expand=True),
    T.RandomShortestSize([60, 80], 90, "nearest"),
    T.RandomVerticalFlip(),
    T.RandomZoomOut(9, (1, 2)),
    T.Resize((60, 50), "nearest"),
    T.Resize((50, 72), "nearest", fit="cover"),
    T.Resize(80, "nearest"),
    T.Resize(scale=(2, 1.5), interpolation="nearest"),
    T.ScaleJitter((60, 50), (1, 2), "nearest"),
    T.TimmRandAugment("rand-m4-n4"),
    T.TrivialAugmentWide(),
    T.RandomApply([T.RandomVerticalFlip(), T.Resize(60, "nearest")]),
    T.RandomChoice([T.RandomRotation(40), T.RandomCrop(36)]),
]
DEEP = [
    T.CenterCrop((14, 30, 31)),
    T.PadToSize((15, 45, 40), padding_mode="edge"),
    T.RandomCrop((11, 36, 44), 1),
    T.RandomDepthFlip(),
    T.RandomPatch((10, 30, 50), foreground=0.7),
    T.Resample((1, 0.7, 1.3), "nearest"),
    T.Resize((24, 60, 50), "nearest"),
]
COLOURS = [T.ColorJitter(0.3, 0.3), T.GaussianBlur(3), T.Grayscale(3), T.Normalize(), T.RandomErasing(1)]
COLOURS += [T.RandomGrayscale(0.5)]
COLOURS += [T.NormalizeIntensity(), T.RandomPhotometricDistort(), T.RandomSolarize(128), T.RescaleIntensity((1, 99))]
UNRECORDED = [T.CutMix(num_classes=COUNT), T.MixUp(num_classes=COUNT), T.Wrap(lambda image: image)]
POLICIES = (T.AutoAugment, T.RandAugment, T.TimmRandAugment, T.TrivialAugmentWide)


def marked(axes):
    """One block in every column that has a place, at twice the resolution in those that are `fine`."""
    size, rng = SIZE[-axes:], np.random.default_rng(1)
    middles = np.array(size) // 2 + rng.integers(-1, 2, (COUNT, axes)) * (1, 4, 4)[-axes:]
    masks = np.zeros((COUNT, *size), np.uint8)
    for mask, middle in zip(masks, middles, strict=True):
        mask[tuple(slice(at - 3, at + 3) for at in middle)] = 1
    fine = np.kron(masks, np.ones((1, *(2,) * axes), np.uint8))
    kind = stoker.Image if axes == 2 else stoker.Volume
    data = stoker.from_arrays(
        image=255 * masks[..., None].repeat(3, -1),
        mask=masks,
        fine_image=255 * fine[..., None].repeat(3, -1),
        fine_mask=fine,
        points=middles[:, None, ::-1],
        fine_points=2.0 * middles[:, None, ::-1],
        spacing=np.tile([2, 1, 1.5], (COUNT, 1)),
        label=np.arange(COUNT),
        tokens=[list(range(n)) for n in range(COUNT)],
    )
    return data.cast(
        image=kind(),
        mask=stoker.Mask(),
        fine_image=kind(of="image"),
        fine_mask=stoker.Mask(of="fine_image"),
        points=Points(of="image"),
        fine_points=Points(of="fine_image"),
        tokens=stoker.Sequence(),
    )


def with_one_guide(step):
    return dataclasses.replace(step, mask="mask") if isinstance(step, T.RandomPatch) else step


def loaded(data, *fields, **options):
    collate = dict.fromkeys(fields, list)
    return stoker.Loader(data, COUNT, fields={name: name for name in fields}, collate=collate, **options).batch(0, 0)


def for_volumes(step):
    return not isinstance(step, (*POLICIES, T.RandomPatch))


CASES = [(2, step) for step in FLAT] + [(3, step) for step in (*DEEP, *filter(for_volumes, FLAT))]


def test_every_step_on_pixels_is_listed():
    listed = {type(step) for step in (*FLAT, *DEEP, *COLOURS, *UNRECORDED)}
    on_pixels = {kind for kind in built_in().values() if kind.__module__.split(".")[2] not in ("tabular", "text")}

    # Those that need objects or give new columns go through every kind in their own tests.
    assert on_pixels - listed == {T.SplitChannels, T.Mosaic, T.RandomIoUCrop, T.SanitizeBoundingBoxes, T.Views}


@pytest.mark.parametrize(("axes", "step"), CASES, ids=str)
def test_all_columns_show_the_same_place_afterwards(axes, step):
    data = marked(axes).transform(with_one_guide(step))

    batch = loaded(data, *data.schema)

    whole = 0
    for slot in range(COUNT):
        for prefix, scale in (("", 1), ("fine_", 2)):
            image, mask, (point,) = (batch[prefix + name][slot] for name in ("image", "mask", "points"))
            assert image.shape[:-1] == mask.shape
            assert isinstance(step, POLICIES) or np.array_equal(image[..., 0] == 255, mask == 1)
            places = np.argwhere(mask == 1)
            if len(places) and places.min() > 0 and (places.max(axis=0) + 1 < mask.shape).all():
                assert point[::-1] == pytest.approx(places.mean(axis=0) + 0.5, abs=0.6 * scale)
                whole += 1
        moved = slice(-getattr(step, "_axes", 2), None)
        assert batch["fine_mask"][slot].shape[moved] == tuple(2 * side for side in batch["mask"][slot].shape[moved])
        assert batch["fine_points"][slot] == pytest.approx(2 * batch["points"][slot])
        for name in ("image", "mask", "fine_image", "fine_mask"):
            declared, shape = data.schema[name].shape, batch[name][slot].shape
            assert all(side in (None, real) for side, real in zip(declared, shape, strict=True))
    assert whole >= COUNT
    assert batch["label"] == list(range(COUNT))
    assert [list(tokens) for tokens in batch["tokens"]] == [list(range(n)) for n in range(COUNT)]


@pytest.mark.parametrize(("axes", "step"), CASES, ids=str)
def test_a_column_is_the_same_whichever_others_are_asked_for(axes, step):
    data = marked(axes).transform(with_one_guide(step))
    together = loaded(data, *data.schema)

    for name in ("image", "mask", "fine_mask", "fine_points"):
        np.testing.assert_equal(loaded(data, name)[name], together[name])


OBJECTS = ("boxes", "keypoints", "masks", "labels")


def with_objects():
    """The block as an object, with its middle as its point."""
    data = marked(2).select("image", "mask", "points", "label")
    middles, masks = (np.array([sample[name] for sample in data]) for name in ("points", "mask"))
    boxes, labels = np.concatenate([middles - 3, middles + 3], axis=2), np.arange(COUNT)[:, None]
    data = data.with_columns(boxes=boxes, keypoints=middles[:, None], masks=masks[:, None], labels=labels)
    return data.cast(
        boxes=stoker.Boxes(), keypoints=stoker.Keypoints(), masks=stoker.ObjectMasks(), labels=stoker.PerObject()
    )


@pytest.mark.parametrize("step", FLAT, ids=str)
def test_objects_stay_with_their_pixels_whichever_columns_are_asked_for(step):
    data, left = with_objects().transform(step), 0

    batch = loaded(data, *data.schema)

    for slot, (boxes, keypoints, masks, labels) in enumerate(zip(*map(batch.get, OBJECTS), strict=True)):
        assert np.array_equal(masks.any(axis=0), batch["mask"][slot] == 1)
        assert labels.tolist() == [slot] * len(boxes)
        for box, ((*point, visible),), mask in zip(boxes, keypoints, masks, strict=True):
            centres = np.argwhere(mask)[:, ::-1] + 0.5
            assert ((box[:2] - 0.51 <= centres) & (centres <= box[2:] + 0.51)).all()
            assert not visible or point == pytest.approx(batch["points"][slot][0], abs=1e-3)
            left += visible
    assert left >= COUNT // 2
    for name in OBJECTS:
        np.testing.assert_equal(loaded(data, name)[name], batch[name])
        for value in batch[name]:
            assert all(side in (None, real) for side, real in zip(data.schema[name].shape, value.shape, strict=True))
            assert value.dtype == data.schema[name].dtype


@pytest.mark.parametrize("step", COLOURS, ids=str)
def test_a_change_of_colour_leaves_objects_alone(step):
    np.testing.assert_equal(loaded(with_objects().transform(step), *OBJECTS), loaded(with_objects(), *OBJECTS))


@pytest.mark.parametrize("step", UNRECORDED, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("name", OBJECTS[:3])
def test_a_step_that_gives_no_record_refuses_objects(step, name):
    with pytest.raises(stoker.DataError, match=f"cannot move '{name}'"):
        with_objects().select("image", name, "label").transform(step)


@pytest.mark.parametrize("step", COLOURS, ids=str)
def test_a_change_of_colour_leaves_the_other_kinds_alone(step):
    names = ("mask", "fine_mask", "points", "fine_points", "label", "tokens")

    np.testing.assert_equal(loaded(marked(2).transform(step), *names), loaded(marked(2), *names))


@pytest.mark.parametrize("step", UNRECORDED, ids=lambda step: type(step).__name__)
def test_a_step_that_gives_no_record_refuses_what_would_have_to_follow(step):
    data = marked(2).select("image", "points", "label")

    with pytest.raises(stoker.DataError, match="cannot move 'points'"):
        data.transform(step)
    assert np.array_equal(data.transform(dataclasses.replace(step, columns="image"))[3]["points"], data[3]["points"])


def test_a_follower_of_another_image_stays():
    data = marked(2).select("image", "points").with_columns(other=np.zeros((COUNT, 5, 5, 3), np.uint8))

    flipped = data.cast(other=stoker.Image()).transform(T.RandomHorizontalFlip(1, columns="other"))

    assert np.array_equal(flipped[0]["points"], data[0]["points"])


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"points": Points(of="photo")}, "'points' belongs to 'photo'"),
        ({"points": Points()}, "'points' does not say what it belongs to"),
        ({"left": stoker.Image(of="right"), "right": stoker.Image(of="left")}, "in a circle"),
    ],
)
def test_an_owner_that_is_missing_or_unclear_is_refused(kinds, message):
    images = np.zeros((1, 5, 5, 3), np.uint8)
    data = stoker.from_arrays(left=images, right=images, points=[[[1, 2]]])

    with pytest.raises(stoker.DataError, match=message):
        data.cast(**{"left": stoker.Image(), "right": stoker.Image(), **kinds}).transform(T.RandomHorizontalFlip())


def test_an_image_of_another_shape_cannot_follow():
    data = stoker.from_arrays(image=np.zeros((1, 8, 16, 3), np.uint8), target=np.zeros((1, 32, 32, 3), np.uint8))
    data = data.cast(image=stoker.Image(), target=stoker.Image(of="image")).transform(T.RandomCrop(4))

    with pytest.raises(stoker.SampleError, match="'target' is 32x32 and belongs to 'image', which is 16x8"):
        data[0]


def test_a_kind_can_hand_its_pixels_to_a_built_in_one_and_choose_its_layout():
    class Planes(stoker.Kind):
        def follow(self, planes, record):
            return np.stack([stoker.Mask().follow(plane, record) for plane in planes.T.swapaxes(1, 2)], -1)

        def channels_first(self, values):
            return np.moveaxis(values, -1, 1)

    data = marked(2).select("image", "mask")
    data = data.with_columns(planes=np.stack([sample["mask"] for sample in data])[..., None]).cast(planes=Planes())
    data = data.transform(T.RandomRotation(30), T.RandomResizedCrop(20), T.RandomHorizontalFlip())

    mask, planes = stoker.Loader(data, COUNT, fields=("mask", "planes"), channels="first").batch(0, 0)

    assert np.array_equal(planes, mask[:, None])
