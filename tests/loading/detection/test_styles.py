import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.core.nested import map_leaves
from tests.loading.detection.scenes import BOXES, LABELS, SIZES, loader_of, painted, pictures, scenes

STYLES = ("torchvision", "transformers", "yolo")


def first(data, style="torchvision", **options):
    return loader_of(data, style, **options).batch(0, 0)


def test_torchvision_gets_scaled_images_and_a_target_for_each():
    images, targets = first(scenes(further=True))

    assert type(images) is type(targets) is list
    for row, (image, target) in enumerate(zip(images, targets, strict=True)):
        assert image.dtype == target["boxes"].dtype == target["keypoints"].dtype == np.float32
        np.testing.assert_allclose(image, pictures()[row].transpose(2, 0, 1) / 255, atol=1e-6)
        assert target["boxes"].tolist() == BOXES[row] and target["boxes"].shape[1] == 4
        np.testing.assert_array_equal(target["masks"], painted(row))
    assert [target["labels"].tolist() for target in targets] == [[1, 2], [], [2]]
    assert [target["iscrowd"].tolist() for target in targets] == [[0, 1], [], [0]]
    assert [target["image_id"] for target in targets] == [7, 8, 9]


@pytest.mark.parametrize(
    ("classes", "style", "named", "labels"),
    [
        (("a", "b", "c"), "torchvision", ["", "a", "b", "c"], [2, 3]),
        (("", "b", "c"), "torchvision", ["", "b", "c"], [1, 2]),
        (None, "torchvision", None, [1, 2]),
        (("a", "b", "c"), "transformers", ["a", "b", "c"], [1, 2]),
    ],
)
def test_only_torchvision_shifts_and_only_a_list_with_a_name_at_0(classes, style, named, labels):
    loader = loader_of(scenes(classes, [[1, 2], [], [1]]), style)

    batch = loader.batch(0, 0)

    assert loader.classes == named
    assert (batch[1][0]["labels"] if style == "torchvision" else batch["labels"][0]["class_labels"]).tolist() == labels


def test_a_label_that_would_be_background_is_refused_and_boxes_alone_are_one_class():
    with pytest.raises(stoker.SampleError, match=r"label 0.*PerObject\(classes="):
        first(scenes(None), on_error="replace")
    assert first(scenes().select("image", "boxes"))[1][0]["labels"].tolist() == [1, 1]


def test_boxes_without_area_are_left_out():
    data = scenes().map(lambda sample: {"boxes": np.minimum(sample["boxes"], 40)}, reads="boxes")

    assert first(data)[1][0]["labels"].tolist() == [1]


def test_boxes_that_no_step_has_clipped_are_clipped():
    boxes = [[[200, 0, 300, 9], [-5, 20, 150, 70]], [], [[8, 12, 40, 52]]]
    data = stoker.from_arrays(image=pictures(), boxes=boxes, labels=LABELS, masks=list(map(painted, range(3))))
    data = data.cast(image=stoker.Image(), boxes=stoker.Boxes(), masks=stoker.ObjectMasks())
    data = data.cast(labels=stoker.PerObject(classes=["cat", "dog"]))

    target, shares = first(data)[1][0], first(data, "transformers")["labels"][0]["boxes"]

    assert (target["boxes"].tolist(), target["labels"].tolist()) == ([[0, 20, 100, 40]], [2])
    np.testing.assert_array_equal(target["masks"], painted(0)[1:])
    assert shares.tolist() == [[0.5, 0.75, 1, 0.5]]


@pytest.mark.parametrize(
    "scale",
    [
        lambda data: data.transform(T.Normalize()),
        lambda data: data.map(lambda sample: {"image": sample["image"] / 255}),
        lambda data: data.map(lambda sample: {"image": sample["image"]}),
    ],
)
def test_pixels_are_scaled_once(scale):
    np.testing.assert_allclose(first(scale(scenes()))[0][0], pictures()[0].transpose(2, 0, 1) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("style", "scale", "message"),
    [
        ("torchvision", lambda data: data.transform(T.Normalize(0.5, 0.25)), "normalise them themselves"),
        ("torchvision", lambda data: data.map(lambda s: {"image": s["image"] / 127.5 - 1}), "normalise them"),
        ("transformers", lambda data: data.map(lambda s: {"image": s["image"] * 1.0}), "scale=255"),
        ("yolo", lambda data: data.transform(T.Resize((32, 32)), T.Normalize()), "divide them by 255"),
        ("yolo", lambda data: data, "Letterbox"),
        ("yolo", lambda data: data.select("image"), "needs an image and its boxes"),
        ("yolo", lambda data: data.cast(labels=stoker.Plain()), "does not belong to the boxes"),
    ],
)
def test_what_a_model_would_mistake_is_refused(style, scale, message):
    with pytest.raises(stoker.StokerError, match=message):
        first(scale(scenes()), style)


def test_transformers_gets_what_its_image_processor_makes_of_each_image():
    from transformers import DetrImageProcessor

    processor, batch = DetrImageProcessor(do_resize=False), first(scenes(further=True), "transformers")

    together = processor(pictures(), return_tensors="np")
    np.testing.assert_allclose(batch["pixel_values"], together["pixel_values"], atol=1e-5)
    np.testing.assert_array_equal(batch["pixel_mask"], together["pixel_mask"], strict=True)
    for row, labels in enumerate(batch["labels"]):
        objects = [
            {"bbox": [a, b, c - a, d - b], "area": (c - a) * (d - b), "segmentation": [[a, b, c, b, c, d, a, d]]}
            | {"category_id": int(row > 0)}
            for a, b, c, d in BOXES[row][:1]  # The second is a crowd.
        ]
        notes = {"image_id": 7 + row, "annotations": objects}
        (due,) = processor(pictures()[row], notes, return_segmentation_masks=True, return_tensors="pt")["labels"]
        assert due.keys() >= {"class_labels", "boxes", "orig_size", "image_id", "area", "iscrowd", "masks"}
        for key, value in due.items():
            np.testing.assert_allclose(labels[key], value.numpy(), atol=1e-6, strict=key != "masks", err_msg=key)
        assert tuple(labels["size"]) == SIZES[row]


def test_transformers_is_told_the_size_before_the_steps():
    labels = first(scenes().transform(T.Resize((20, 30))), "transformers")["labels"]

    assert [(tuple(own["orig_size"]), tuple(own["size"])) for own in labels] == [(size, (20, 30)) for size in SIZES]


def test_yolo_gets_flat_shares_and_one_map_of_masks_with_the_largest_first():
    data = scenes(further=True).select("image", "boxes", "labels", "masks", "keypoints").subset([1, 0])

    batch = first(data.transform(T.Resize((40, 100))), "yolo")

    np.testing.assert_array_equal(batch["img"][1], pictures()[0].transpose(2, 0, 1), strict=True)
    assert (batch["cls"].tolist(), batch["batch_idx"].tolist()) == ([[1], [0]], [1, 1])
    np.testing.assert_allclose(batch["bboxes"], [[0.72, 0.5, 0.48, 0.8], [0.2, 0.5, 0.2, 0.5]], atol=1e-6)
    np.testing.assert_allclose(batch["keypoints"][1], [[0.1, 0.25, 2], [0.3, 0.75, 2]], atol=1e-6)
    due = np.zeros((2, 10, 25), np.uint8)
    due[1, 1:9, 12:24], due[1, 2:7, 2:7] = 1, 2
    np.testing.assert_array_equal(batch["masks"], due, strict=True)


def test_a_batch_without_any_object_keeps_its_shapes():
    data = scenes(further=True).subset([1, 1]).transform(T.Resize((32, 32)))

    (_, (target, _)), detr, yolo = (first(data, style) for style in STYLES)

    shapes = {"boxes": (0, 4), "masks": (0, 32, 32), "keypoints": (0, 2, 3)}
    assert {key: target[key].shape for key in shapes} == {key: detr["labels"][0][key].shape for key in shapes} == shapes
    assert [yolo[key].shape for key in ("cls", "bboxes", "batch_idx", "masks")] == [(0, 1), (0, 4), (0,), (2, 8, 8)]


def test_an_empty_list_of_masks_takes_the_size_of_its_image():
    data = scenes().with_columns(masks=[painted(0), [], painted(2)]).cast(masks=stoker.ObjectMasks())

    assert first(data)[1][1]["masks"].shape == (0, *SIZES[1])


def test_the_draws_are_those_of_a_loader_without_detection():
    turn = T.RandomApply([T.RandomRotation(20)])
    data = stoker.concat(scenes().transform(turn), scenes()).transform(T.RandomResizedCrop(24), T.ColorJitter(0.4))

    for batch, plain in zip(loader_of(data, "yolo", shuffle=True), stoker.Loader(data, 3, shuffle=True), strict=True):
        np.testing.assert_array_equal(batch["img"], plain["image"].transpose(0, 3, 1, 2))
        assert len(batch["cls"]) == plain["boxes_length"].sum()


def test_patches_are_those_of_a_loader_without_detection():
    data = scenes().transform(T.RandomHorizontalFlip()).patches(32, 2)

    batch, plain = first(data, "yolo", batch_size=6), stoker.Loader(data, 6, channels="first").batch(0, 0)

    np.testing.assert_array_equal(batch["img"], plain["image"])
    assert len(batch["cls"]) == plain["boxes_length"].sum()


def test_other_fields_can_stand_beside_it():
    fields = stoker.Detection("torchvision"), "valid", "boxes_length"

    (images, _), valid, counts = stoker.Loader(scenes(), 4, fields=fields, remainder="fill").batch(0, 0)

    assert (len(images), valid.tolist(), counts.tolist()[:3]) == (4, [True, True, True, False], [2, 0, 1])


def test_jax_gets_the_same_values():
    np.testing.assert_equal(map_leaves(np.asarray, first(scenes(further=True), to="jax")), first(scenes(further=True)))


def test_processes_give_the_same_batches():
    data = scenes(further=True).transform(T.RandomHorizontalFlip()).map(dict, reads="labels")

    with loader_of(data, executor="processes", workers=1) as loader:
        np.testing.assert_equal(list(loader), list(loader_of(data, workers=0)))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("resized", [False, True])
def test_a_device_that_finishes_images_gets_the_same_values(style, resized):
    import torch

    from stoker.devices.torch_targets import DeviceTarget

    data = scenes(further=True).transform(*[T.Resize((16, 24))] * (resized or style == "yolo"))
    loader = loader_of(data, style, to="torch", memory_format="channels_last")
    loader.engine.workers.target = DeviceTarget(torch.device("cpu"), None, "channels_last")

    np.testing.assert_equal(map_leaves(torch.Tensor.numpy, loader.batch(0, 0)), first(data, style))
