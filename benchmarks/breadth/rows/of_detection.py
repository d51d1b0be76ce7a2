"""The recipes of detectors, from JPEGs with boxes to batches."""

import math
import random
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import stoker
from benchmarks.breadth.rows.of_images import beside_the_fastest, scenes, tensor, written
from benchmarks.breadth.workload import Contest, Goal, workload
from stoker import transforms as T

WIDTHS = {"160x120": 160, "640x480": 640}
GREY = (114, 114, 114)


def annotated(width: int, folder: Path):
    """Files with seven objects on average, as COCO's have: their paths, boxes and labels, and the dataset of those."""
    count, height, draws = 256 if width < 200 else 32, width * 3 // 4, np.random.default_rng(0)
    paths = written(folder, ".jpg", scenes(width)[:, :height], count)
    corners = [np.sort(draws.random((objects, 2, 2)), axis=1) for objects in draws.integers(1, 14, count)]
    boxes = [(own * (width, height)).reshape(-1, 4).astype(np.float32) for own in corners]
    labels = [draws.integers(1, 80, len(own)) for own in boxes]
    data = stoker.read_images(paths).with_columns(boxes=boxes, labels=labels)
    return paths, boxes, labels, data.cast(boxes=stoker.Boxes(), labels=stoker.PerObject())


def as_lists(samples):
    return tuple(zip(*samples, strict=True))


def stacked(samples):
    images, targets = as_lists(samples)
    return torch.stack(images), targets


def contest(data, ways, item, is_one_size: bool = True) -> Contest:
    collate = dict.fromkeys(("boxes", "labels") if is_one_size else ("image", "boxes", "labels"), list)
    options = {"fields": ("image", "boxes", "labels"), "collate": collate}
    plain = {"collate_fn": stacked if is_one_size else as_lists}
    return beside_the_fastest(data, ways, item, 8 if len(data) < 100 else 32, plain_options=plain, **options)


def ssd(of, width: int):
    zoom = of.RandomZoomOut((123, 117, 104))
    resize = of.Resize((width * 15 // 32,) * 2)
    return [of.RandomPhotometricDistort(), zoom, of.RandomIoUCrop(), resize, of.RandomHorizontalFlip()]


def large_scale_jitter(of, width: int):
    side = width * 8 // 5
    return [of.ScaleJitter((side, side)), of.RandomCrop(side, pad_if_needed=True, fill=GREY), of.RandomHorizontalFlip()]


def multi_scale(of, width: int):
    lengths = [length * width // 640 for length in range(480, 801, 32)]
    return [of.RandomHorizontalFlip(), of.RandomShortestSize(lengths, 1333 * width // 640)]


def beside_torchvision(recipe, width: int, folder: Path) -> Contest:
    paths, boxes, labels, data = annotated(width, folder)
    theirs = v2.Compose([*recipe(v2, width), v2.SanitizeBoundingBoxes(), v2.ToImage(), v2.ToDtype(torch.float32, True)])

    def item(read, row):
        own = tv_tensors.BoundingBoxes(boxes[row], format="XYXY", canvas_size=(width * 3 // 4, width))
        return theirs(read(paths[row]), {"boxes": own, "labels": torch.from_numpy(labels[row])})

    ways = [("torchvision", decode_image), ("torchvision on Pillow", lambda path: Image.open(path).convert("RGB"))]
    data = data.transform(*recipe(T, width), T.SanitizeBoundingBoxes(), T.Normalize())
    return contest(data, ways, item, recipe is not multi_scale)


for title, covers, recipe in [
    ("SSD's recipe", ("T.RandomPhotometricDistort", "T.RandomZoomOut", "T.RandomIoUCrop"), ssd),
    ("Large-scale jitter", ("T.ScaleJitter", "T.SanitizeBoundingBoxes"), large_scale_jitter),
    ("DETR's multi-scale recipe", "T.RandomShortestSize", multi_scale),
]:
    workload(title, covers, Goal.OWN, WIDTHS)(partial(beside_torchvision, recipe))


def fitted_by_opencv(path: str, side: int):
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    factor = side / max(image.shape)
    return image if factor == 1 else cv2.resize(image, None, fx=factor, fy=factor), factor


@workload("YOLO's letterbox", "T.Letterbox", Goal.OWN, WIDTHS)
def letterbox(width: int, folder: Path) -> Contest:
    paths, boxes, labels, data = annotated(width, folder)
    side = width * 4 // 5

    def item(way, row):
        image, factor = fitted_by_opencv(paths[row], side)
        down, across = side - image.shape[0], side - image.shape[1]
        top, left = down // 2, across // 2
        image = cv2.copyMakeBorder(image, top, down - top, left, across - left, cv2.BORDER_CONSTANT, value=GREY)
        moved = boxes[row] * factor + np.float32([left, top, left, top])
        return tensor(image), (torch.from_numpy(moved), torch.from_numpy(labels[row]))

    return contest(data.transform(T.Letterbox(side)), [("OpenCV", None)], item)


def mosaic(degrees: int, side: int, folder: Path) -> Contest:
    paths, boxes, labels, data = annotated(side, folder)

    def item(way, row):
        canvas, placed = np.full((2 * side, 2 * side, 3), 114, np.uint8), []
        x, y = (int(random.uniform(0.5, 1.5) * side) for _ in range(2))
        rows = [row, *random.choices(range(len(paths)), k=3)]
        for number, own in enumerate(rows):
            image, factor = fitted_by_opencv(paths[own], side)
            top, left = y - image.shape[0] * (number < 2), x - image.shape[1] * (number % 2 == 0)
            part = image[max(-top, 0) : 2 * side - top, max(-left, 0) : 2 * side - left]
            canvas[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]] = part
            placed.append(boxes[own] * factor + np.float32([left, top, left, top]))
        matrix = cv2.getRotationMatrix2D((side, side), random.uniform(-degrees, degrees), random.uniform(0.5, 1.5))
        matrix[:, 2] += [(random.uniform(0.4, 0.6) - 1) * side for _ in range(2)]
        image = cv2.warpAffine(canvas, matrix, (side, side), borderValue=GREY)
        points = np.concatenate(placed).clip(0, 2 * side)[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
        points = (points @ matrix[:, :2].T + matrix[:, 2]).clip(0, side).astype(np.float32)
        moved = np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
        if random.random() < 0.5:
            image, moved[:, [0, 2]] = cv2.flip(image, 1), side - moved[:, [2, 0]]
        left = (moved[:, 2:] - moved[:, :2] >= 2).all(axis=1)
        classes = np.concatenate([labels[own] for own in rows])
        return tensor(image), (torch.from_numpy(moved[left]), torch.from_numpy(classes[left]))

    steps = [T.Mosaic(side, scale=0.5, translate=0.1, output_size=side)]
    if degrees:
        wider = math.ceil(side * (math.cos(math.radians(degrees)) + math.sin(math.radians(degrees))))
        zoomed = T.Mosaic(side, scale=0.5, translate=0.1 * side / wider, output_size=wider)
        steps = [zoomed, T.RandomRotation(degrees, "bilinear", fill=114), T.CenterCrop(side)]
    data = data.transform(*steps, T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes(2))
    return contest(data, [("OpenCV", None)], item)


for title, degrees in [("YOLO's mosaic, zoomed", 0), ("YOLO's mosaic, zoomed and rotated", 10)]:
    workload(title, "T.Mosaic", Goal.OWN, WIDTHS)(partial(mosaic, degrees))
