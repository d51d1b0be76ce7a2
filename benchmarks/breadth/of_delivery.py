"""Batches as detectors take them, and their predictions as COCO's results."""

from functools import partial

import numpy as np
import torch
from torchvision.ops import box_convert

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, loops, workload
from stoker import transforms as T

#: The number of pictures, their longest side, and the most objects in one.
SCENES = {"64 pixels": (1024, 64, 8), "640 pixels": (64, 640, 60)}
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def scenes(count, side, most, alike=False):
    """The dataset, and a function that gives a row as tensors."""
    rng = np.random.default_rng(0)
    heights = [side] * count if alike else rng.integers(side // 2, side, count)
    images = [rng.integers(0, 256, (height, side, 3), np.uint8) for height in heights]
    boxes = [np.sort(rng.random((n, 2, 2), "f") * side / 2, 1).reshape(-1, 4) for n in rng.integers(0, most, count)]
    labels = [rng.integers(0, 3, len(own)) for own in boxes]
    data = stoker.from_arrays(image=images, boxes=boxes, labels=labels)
    data = data.cast(image=stoker.Image(), boxes=stoker.Boxes(), labels=stoker.PerObject(classes=["a", "b", "c"]))

    def row(at):
        return torch.from_numpy(images[at]).permute(2, 0, 1), torch.from_numpy(boxes[at]), torch.from_numpy(labels[at])

    return data, row


def shares(boxes, image):
    return box_convert(boxes, "xyxy", "cxcywh") / torch.tensor(image.shape[:0:-1] * 2)


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


def padded(samples):
    images, labels = unzipped(samples)
    size = np.max([image.shape[1:] for image in images], axis=0).tolist()
    pixels, mask = torch.zeros(len(images), 3, *size), torch.zeros(len(images), *size, dtype=torch.int64)
    for slot, image in enumerate(images):
        pixels[slot, :, : image.shape[1], : image.shape[2]] = image
        mask[slot, : image.shape[1], : image.shape[2]] = 1
    return {"pixel_values": pixels, "pixel_mask": mask, "labels": list(labels)}


def flat(samples):
    images, boxes, labels = unzipped(samples)
    slots = torch.arange(len(images)).repeat_interleave(torch.tensor(list(map(len, boxes))))
    return {"img": torch.stack(images), "cls": torch.cat(labels), "bboxes": torch.cat(boxes), "batch_idx": slots}


def contest(style, data, item, collate):
    return loops(data, Items(len(data), item), 16, {"collate_fn": collate}, fields=stoker.Detection(style))


@workload("Objects in memory, for torchvision", "Detection", Goal.OWN, SCENES)
def for_torchvision(size, folder):
    data, row = scenes(*size)

    def item(at):
        image, boxes, labels = row(at)
        return image.contiguous() / 255, {"boxes": boxes, "labels": labels + 1, "image_id": torch.tensor(at)}

    return contest("torchvision", data, item, unzipped)


@workload("Objects in memory, for Transformers", "Detection", Goal.OWN, SCENES)
def for_transformers(size, folder):
    data, row = scenes(*size)

    def item(at):
        image, boxes, labels = row(at)
        sizes = dict.fromkeys(("size", "orig_size"), torch.tensor(image.shape[1:]))
        target = {"boxes": shares(boxes, image), "class_labels": labels, "image_id": torch.tensor([at]), **sizes}
        return (image.contiguous() / 255).sub_(MEAN).div_(STD), target

    return contest("transformers", data, item, padded)


@workload("Objects in memory, for YOLO", "Detection", Goal.OWN, SCENES)
def for_yolo(size, folder):
    data, row = scenes(*size, alike=True)

    def item(at):
        image, boxes, labels = row(at)
        return image.contiguous(), shares(boxes, image), labels[:, None].float()

    return contest("yolo", data, item, flat)


@workload("Predictions as COCO's results", "Loader.coco_results", Goal.ONCE, {"5 an image": 5, "300": 300})
def results(count, folder):
    data, row = scenes(16, 96, 4)
    loader = stoker.Loader(data.transform(T.Letterbox(64)), 16, to="torch", fields=stoker.Detection("torchvision"))
    batch, repeats = loader.batch(0, 0), 3000 // (count + 25)
    found = [{"boxes": torch.rand(count, 4) * 64, "labels": torch.ones(count).long(), "scores": torch.rand(count)}] * 16
    sizes, ids = [row(at)[0].shape[1:] for at in range(16)], [None, 0, 1, 2]

    def by_hand():
        made = []
        for at, (own, (height, width)) in enumerate(zip(found, sizes, strict=True)):
            zoom = 64 / max(height, width)
            boxes = (own["boxes"] - torch.tensor([(64 - width * zoom) / 2, (64 - height * zoom) / 2] * 2)) / zoom
            boxes = box_convert(boxes.clamp(min=0).minimum(torch.tensor([width, height] * 2)), "xyxy", "xywh")
            parts = zip(own["labels"].tolist(), boxes.tolist(), own["scores"].tolist(), strict=True)
            made += [{"image_id": at, "category_id": ids[n], "bbox": box, "score": score} for n, box, score in parts]
        return made

    def turn(convert):
        for _ in range(repeats):
            convert()
        return 16 * repeats

    ours = partial(loader.coco_results, batch, found)
    return Contest(partial(turn, ours), {"Undoing the letterbox in torch": partial(turn, by_hand)})
