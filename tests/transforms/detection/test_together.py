"""What holds for all the steps of detection recipes."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.transforms.detection.scenes import loader_of, samples_of, scene, scenes

# New pixels are black, so that the first channel stays equal to the mask.
FILL = (0, 255, 7)
MOSAIC = T.Mosaic((48, 64), fill=FILL, interpolation="nearest")
CHAINS = {
    "Letterbox": [T.Letterbox((80, 96), FILL, interpolation="nearest")],
    "ScaleJitter": [T.ScaleJitter((64, 64), (0.8, 2), "nearest")],
    "RandomShortestSize": [T.RandomShortestSize([50, 64, 80], 100, "nearest")],
    "RandomIoUCrop": [T.RandomIoUCrop()],
    "SanitizeBoundingBoxes": [T.RandomCrop(32), T.SanitizeBoundingBoxes(6)],
    "Mosaic": [MOSAIC],
    "some mosaics": [T.RandomHorizontalFlip(), T.Mosaic(56, 0.5, fill=FILL, interpolation="nearest"), T.CenterCrop(56)],
    "zoomed mosaics": [T.Mosaic(64, 0.8, scale=0.5, translate=0.3, output_size=(60, 70), fill=FILL, interpolation=0)],
    "a mosaic of mosaics": [MOSAIC, T.Mosaic((96, 128), fill=FILL, interpolation="nearest")],
    "SSD": [T.RandomZoomOut(FILL, (1, 2)), T.RandomIoUCrop(), T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes()],
    "RandomApply": [T.RandomApply([T.RandomIoUCrop(), T.SanitizeBoundingBoxes(9)]), T.RandomApply([MOSAIC])],
    "RandomChoice": [T.RandomChoice([T.RandomIoUCrop(), T.SanitizeBoundingBoxes(14), T.RandomZoomOut(FILL), MOSAIC])],
}
each_chain = pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)


@each_chain
def test_every_column_shows_each_object_at_the_same_place(steps):
    data, seen = scenes().transform(*steps), 0

    for row, sample in enumerate(samples_of(data)):
        image, fine = sample["image"], sample["fine"]
        assert sample["row"] == row
        assert np.array_equal(image[..., 0], sample["mask"])
        assert fine.shape == (2 * image.shape[0], 2 * image.shape[1], 3)
        assert (fine[::2, ::2, :2] == image[..., :2]).mean() > 0.9
        assert sample["masks"].shape == (len(sample["boxes"]), *image.shape[:2])
        for name in ("image", "mask", "fine"):
            assert all(
                side in (None, real)
                for side, real in zip(data.schema[name].shape or (), sample[name].shape, strict=False)
            )
        columns = (sample[name] for name in ("boxes", "labels", "masks", "keypoints"))
        for box, label, mask, ((x, y, visible),) in zip(*columns, strict=True):
            rows, across = np.nonzero(mask)
            assert (image[rows, across, :2] == (label, label // 4)).all()
            assert not visible or (box[0] <= x <= box[2] and box[1] <= y <= box[3])
            if (box[2:] - box[:2]).min() > 1:
                assert box == pytest.approx([across.min(), rows.min(), across.max() + 1, rows.max() + 1], abs=1.01)
                seen += 1
    assert seen >= 10


@each_chain
def test_a_column_is_the_same_whichever_others_are_asked_for(steps):
    data = scenes(8).transform(*steps)
    together = samples_of(data)

    for name in data.schema:
        np.testing.assert_equal(samples_of(data, name), [{name: sample[name]} for sample in together])


@each_chain
def test_a_sample_does_not_depend_on_its_batch(steps):
    data = scenes(8).transform(*steps)

    alone = [{name: values[0] for name, values in batch.items()} for batch in loader_of(data, batch_size=1)]

    np.testing.assert_equal(alone, samples_of(data))


@each_chain
def test_a_dataset_without_any_object_keeps_its_empty_columns(steps):
    for sample in samples_of(scenes().subset([0, 4, 8]).transform(*steps)):
        assert (sample["boxes"].shape, sample["boxes"].dtype) == ((0, 4), np.float32)
        assert (sample["labels"].shape, sample["labels"].dtype) == ((0,), np.int64)
        assert sample["keypoints"].shape == (0, 1, 3)


def test_processes_give_the_same_batch():
    data = scenes(8).transform(T.RandomPhotometricDistort(), *CHAINS["SSD"], T.Mosaic(32, 0.5))

    with loader_of(data, workers=1, executor="processes") as loader:
        np.testing.assert_equal(next(iter(loader)), loader_of(data).batch(0, 0))


@pytest.mark.parametrize("step", [T.RandomIoUCrop(), T.SanitizeBoundingBoxes()], ids=lambda step: type(step).__name__)
def test_a_step_that_needs_boxes_says_how_to_declare_them(step):
    with pytest.raises(stoker.DataError, match=r"needs boxes.*cast\(boxes=stoker.Boxes\(\)\)"):
        scenes(2).select("image", "mask").transform(step)


@pytest.mark.parametrize("step", [T.RandomIoUCrop(), T.Mosaic(32), T.Letterbox(32), T.RandomZoomOut()], ids=repr)
def test_a_mask_of_another_size_is_refused(step):
    data = scenes(2).select("image", "boxes").with_columns(mask=np.zeros((2, 9, 9), np.uint8)).cast(mask=stoker.Mask())

    with pytest.raises(stoker.SampleError, match="the image and its mask differ in size"):
        samples_of(data.transform(step))


@pytest.mark.parametrize("step", [T.Mosaic(32), T.Letterbox(32)], ids=repr)
def test_the_usual_grey_is_refused_for_scaled_pixels(step):
    data = stoker.from_arrays(image=scene(1)["image"][None]).cast(image=stoker.Image())

    with pytest.raises(stoker.DataError, match="fill=114"):
        data.transform(T.Normalize(), step)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Letterbox((1, 2, 3)), "size must be"),
        (lambda: T.Letterbox(8, stride=0), "stride"),
        (lambda: T.Mosaic(8, 2), "p must"),
        (lambda: T.Mosaic(8, center_range=(1, 3)), "center_range"),
        (lambda: T.Mosaic(8, scale=1), "scale"),
        (lambda: T.Mosaic(8, translate=0.7), "translate"),
        (lambda: T.RandomIoUCrop(0.9, 0.5), "min_scale, max_scale"),
        (lambda: T.RandomIoUCrop(sampler_options=[]), "sampler_options"),
        (lambda: T.RandomPhotometricDistort(hue=(0, 1)), "hue"),
        (lambda: T.RandomShortestSize([]), "min_size"),
        (lambda: T.RandomZoomOut(side_range=(0.5, 2)), "side_range"),
        (lambda: T.SanitizeBoundingBoxes(min_area=0), "min_area"),
        (lambda: T.ScaleJitter((8, 8), (0, 1)), "scale_range"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_iou_crop_ends_where_no_overlap_can_be_reached():
    data = scenes(4)

    np.testing.assert_equal(samples_of(data.transform(T.RandomIoUCrop(sampler_options=[0.99]))), samples_of(data))


def test_an_iou_crop_leaves_an_image_of_something_else_whole():
    data = scenes(8).lookup(scenes(8), rows="row", into="other")

    cropped = samples_of(data.transform(T.RandomIoUCrop()))

    assert any(sample["image"].shape != sample["other"].shape for sample in cropped)
    np.testing.assert_equal([sample["other"] for sample in cropped], [scene(row)["image"] for row in range(8)])


@pytest.mark.parametrize("guide", ["boxes", "heads", "large"])
def test_an_iou_crop_keeps_several_columns_of_boxes_in_step(guide):
    boxes = [scene(row)["boxes"] for row in range(16)]
    data = scenes().with_columns(heads=[own[::-1] for own in boxes], large=[2 * own for own in boxes])
    data = data.select("image", "fine", "boxes", "heads", "large")
    data = data.cast(heads=stoker.Boxes(), large=stoker.Boxes(of="fine")).transform(T.RandomIoUCrop(boxes=guide))

    samples = samples_of(data)

    assert sum(len(sample["boxes"]) for sample in samples) < sum(map(len, boxes))
    for sample in samples:
        assert sample["heads"][::-1].tolist() == sample["boxes"].tolist()
        np.testing.assert_allclose(sample["large"], 2 * sample["boxes"], atol=2.01)
    np.testing.assert_equal(samples_of(data, "heads"), [{"heads": sample["heads"]} for sample in samples])
