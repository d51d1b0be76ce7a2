"""The steps that torchvision has too: its results on the same draws, and its distributions."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.core.keys import keys_at
from tests.transforms.detection.scenes import Samples, samples_of, scene, scenes

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")
Image = pytest.importorskip("PIL.Image")
F = v2.functional

DRAWS, SIZE = 1500, (300, 500)
KEYS, SIZES = keys_at(1, range(DRAWS)), np.repeat(np.array(SIZE)[:, None], DRAWS, axis=1)


class Records(stoker.Kind):
    """Collects the records that its image goes through."""

    def follow(self, value, record):
        return {"records": [*value["records"], record]}


def with_records(step):
    samples = [{**scene(row), "log": {"records": []}} for row in range(24)]
    data = stoker.Dataset(Samples(samples, {**scenes(1).schema, "log": Records(of="image")}))
    return zip(samples, samples_of(data.transform(step)), strict=True)


def theirs_of(sample):
    boxes = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=sample["mask"].shape)
    others = {"labels": torch.from_numpy(sample["labels"]), "masks": tv_tensors.Mask(sample["masks"])}
    return {"image": Image.fromarray(sample["image"]), "boxes": boxes, **others}


def their_draws(step, *inputs):
    torch.manual_seed(0)
    image = tv_tensors.Image(torch.empty(3, *SIZE))
    return [step.make_params([image, *inputs]) for _ in range(DRAWS)]


def assert_alike(ours, theirs):
    """Kolmogorov and Smirnov's test of each column, at a level of about one in ten thousand."""
    for own, other in zip(np.sort(ours, axis=0).T, np.sort(theirs, axis=0).T, strict=True):
        points = np.concatenate([own, other])
        gaps = own.searchsorted(points, "right") / len(own) - other.searchsorted(points, "right") / len(other)
        assert np.abs(gaps).max() < 2.2 * np.sqrt(1 / len(own) + 1 / len(other))


def assert_same_objects(ours, theirs):
    assert ours["boxes"] == pytest.approx(theirs["boxes"].numpy(), abs=1e-3)
    assert np.array_equal(ours["labels"], theirs["labels"])


@pytest.mark.parametrize("step", [T.ScaleJitter((90, 70), (0.4, 2)), T.RandomShortestSize([30, 80], 90)], ids=repr)
def test_a_random_resize_gives_torchvision_s_pixels_and_boxes(step):
    for before, after in with_records(step):
        theirs = v2.Resize(after["log"]["records"][0].after.tolist())({**theirs_of(before), "masks": None})

        assert np.array_equal(after["image"], theirs["image"])
        assert_same_objects(after, theirs)


def test_a_zoom_out_gives_torchvision_s_pixels_boxes_and_masks():
    for before, after in with_records(T.RandomZoomOut((1, 2, 3))):
        (pad,) = after["log"]["records"]
        margins = [*pad.start[::-1].tolist(), *pad.end[::-1].tolist()]
        theirs = v2.Pad(margins, {Image.Image: (1, 2, 3), "others": 0})(theirs_of(before))

        assert np.array_equal(after["image"], theirs["image"])
        assert np.array_equal(after["masks"], theirs["masks"])
        assert_same_objects(after, theirs)


def test_a_zoom_out_takes_torchvision_s_fills_by_type():
    assert T.RandomZoomOut({tv_tensors.Image: (1, 2, 3), "others": 0}) == T.RandomZoomOut((1, 2, 3))
    assert T.RandomZoomOut({tv_tensors.Mask: 255, "others": 9}) == T.RandomZoomOut(9, mask_fill=255)


def test_an_iou_crop_gives_what_torchvision_does_once_it_has_sanitized():
    dropped = 0
    for before, after in with_records(T.RandomIoUCrop(max_scale=0.8)):
        (crop,) = after["log"]["records"]
        (top, left), (height, width) = crop.corner.tolist(), crop.size.tolist()
        x, y = before["keypoints"][:, 0, :2].T
        inside = torch.from_numpy((left < x) & (x < left + width) & (top < y) & (y < top + height))
        draw = {"top": top, "left": left, "height": height, "width": width, "is_within_crop_area": inside}
        cropped = {
            name: v2.RandomIoUCrop().transform(value, draw)
            for name, value in theirs_of(before).items()
            if name != "labels"
        }
        theirs = v2.SanitizeBoundingBoxes()({**cropped, "labels": torch.from_numpy(before["labels"])})

        assert np.array_equal(after["image"], theirs["image"])
        assert np.array_equal(after["masks"], theirs["masks"])
        assert_same_objects(after, theirs)
        assert inside.any() or after["image"].shape == before["image"].shape
        dropped += len(before["labels"]) - len(after["labels"])
    assert dropped > 3


@pytest.mark.parametrize("limits", [(), (3, 1), (1, 30)])
def test_sanitizing_keeps_the_objects_that_torchvision_keeps(limits):
    random = np.random.default_rng(0)
    corners = random.integers(-2, 60, (300, 2)) / 2
    boxes = np.column_stack([corners, corners + random.integers(0, 20, (300, 2)) / 2]).astype(np.float32)
    sample = {"image": np.zeros((25, 35, 3), np.uint8), "boxes": boxes, "labels": np.arange(300)}
    given = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(25, 35))

    ours = stoker.Dataset(Samples([sample])).transform(T.Normalize(), T.SanitizeBoundingBoxes(*limits))[0]

    assert_same_objects(ours, v2.SanitizeBoundingBoxes(*limits)({"boxes": given, "labels": torch.arange(300)}))
    assert 10 < len(ours["labels"]) < 200


def test_distorting_gives_torchvision_s_colours():
    step, keys = T.RandomPhotometricDistort(), KEYS[:40]
    image = np.random.default_rng(0).random((12, 16, 3), np.float32)

    ours = step.bind(scenes(1).select("image").schema).run({"image": [image] * len(keys)}, keys)["image"].realize()

    for own, names, amounts, channels in zip(
        ours, *(each.T for each in (*step._turns(keys), step._channels(keys))), strict=True
    ):
        theirs = torch.from_numpy(image).permute(2, 0, 1)
        for name, amount in zip(names, amounts, strict=True):
            theirs = getattr(F, f"adjust_{name}")(theirs, amount) if name else theirs
        assert own == pytest.approx(F.permute_channels(theirs, channels.tolist()).permute(1, 2, 0).numpy(), abs=1e-3)


def test_distortions_are_drawn_as_torchvision_draws_them():
    step, jitters = T.RandomPhotometricDistort(p=0.7), ("brightness", "contrast", "saturation", "hue")
    (names, amounts), channels = step._turns(KEYS), step._channels(KEYS)
    ours = [
        *((amounts * (names == name)).sum(axis=0) for name in jitters),
        names[1] == "contrast",
        [9, 3, 1] @ channels,
    ]

    theirs = [
        [
            *(draw[f"{name}_factor"] or 0 for name in jitters),
            draw["contrast_before"] and draw["contrast_factor"] is not None,
            np.dot(
                [9, 3, 1], range(3) if draw["channel_permutation"] is None else draw["channel_permutation"].tolist()
            ),
        ]
        for draw in their_draws(v2.RandomPhotometricDistort(p=0.7))
    ]

    assert_alike(np.transpose(ours), theirs)
    assert {tuple(turns) for turns in names.T if all(turns)} == {
        jitters,
        ("brightness", "saturation", "hue", "contrast"),
    }


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("ScaleJitter", [(400, 900)]), ("RandomShortestSize", [range(480, 801, 32), 1200]), ("RandomShortestSize", [77])],
)
def test_sizes_are_drawn_as_torchvision_draws_them(name, arguments):
    (resize,) = getattr(T, name)(*arguments).draw(SIZES, KEYS)

    theirs = [draw["size"] for draw in their_draws(getattr(v2, name)(*arguments))]

    assert_alike(resize.after.T, theirs)


def test_margins_are_drawn_as_torchvision_draws_them():
    (pad,) = T.RandomZoomOut(p=0.7).draw(SIZES, KEYS)
    margins = np.concatenate([pad.start[::-1], pad.end[::-1]]).T
    is_zoomed = margins.any(axis=1)

    assert is_zoomed.mean() == pytest.approx(0.7, abs=0.04)
    assert_alike(margins[is_zoomed], [draw["padding"] for draw in their_draws(v2.RandomZoomOut())])


@pytest.mark.parametrize(
    "arguments", [{"trials": 3}, {"trials": 2, "sampler_options": [0.3, 0.5], "min_aspect_ratio": 1}]
)
def test_crops_are_drawn_as_torchvision_draws_them(arguments):
    boxes = np.float32([[20, 30, 300, 250], [400, 10, 480, 90], [250, 200, 300, 290]])
    crop, _ = T.RandomIoUCrop(**arguments)._crops(SIZES, [boxes] * DRAWS, KEYS)
    given, whole = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=SIZE), (0, 0, *SIZE)

    theirs = [list(draw.values())[:4] or whole for draw in their_draws(v2.RandomIoUCrop(**arguments), given)]

    assert_alike(np.concatenate([crop.corner, crop.size]).T, theirs)
