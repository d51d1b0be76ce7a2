"""Reading COCO datasets."""

import contextlib
import io
import os

import numpy as np
import torch
import torchvision
from PIL import Image
from pycocotools.coco import COCO
from torchvision.transforms import v2

import stoker
from benchmarks.annotations import write
from benchmarks.breadth.rows.of_images import scenes
from benchmarks.breadth.workload import Contest, Goal, loops, workload
from stoker import transforms as T

PICTURES = {"100 images": 100, "2,000 images": 2000}


def written(folder, pictures, side):
    Image.fromarray(scenes(side)[0]).save(photo := io.BytesIO(), "JPEG", quality=90)
    return write(folder, pictures, 7 * pictures, photo.getvalue(), (side, side))


def quietly(call, *arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        return call(*arguments)


def opening(pictures, folder, is_first):
    path = written(folder, pictures, 64)

    def ours():
        if is_first:
            os.utime(path)
        return len(stoker.read_coco(path))

    return Contest(ours, {"pycocotools": lambda: len(quietly(COCO, path).imgs)})


@workload("`read_coco`, the first opening", "read_coco", Goal.ONCE, PICTURES)
def first_opening(pictures, folder):
    return opening(pictures, folder, True)


@workload("`read_coco`, reopening", "read_coco", Goal.ONCE, PICTURES)
def reopening(pictures, folder):
    return opening(pictures, folder, False)


@workload("`read_coco`, resized with boxes", "read_coco", Goal.OWN, {"64x64": (64, 512), "512x512": (512, 96)})
def resized(size, folder):
    side, pictures = size
    path, half = written(folder, pictures, side), (side // 2, side // 2)
    steps = v2.Compose([v2.Resize(half), v2.PILToTensor()])
    theirs = quietly(lambda: torchvision.datasets.CocoDetection(folder / "train2017", path, transforms=steps))
    theirs = torchvision.datasets.wrap_dataset_for_transforms_v2(theirs, target_keys=["boxes", "labels"])
    data = stoker.read_coco(path).transform(T.Resize(half))
    return loops(data, theirs, 16, {"collate_fn": padded}, fields=("image", "boxes", "labels"))


def padded(samples):
    images, targets = zip(*samples, strict=True)
    boxes = [target.get("boxes", torch.from_numpy(np.zeros((0, 4), np.float32))) for target in targets]
    labels = [target.get("labels", torch.zeros(0, dtype=torch.int64)) for target in targets]
    return torch.stack(images), *(torch.nn.utils.rnn.pad_sequence(each, True) for each in (boxes, labels))
