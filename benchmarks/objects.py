"""COCO's photos with their objects, against torchvision v2 and Albumentations in a DataLoader.

`python -m benchmarks.objects [boxes] [masks]`. RandomResizedCrop to 512, a flip and Normalize give float32 images,
channels first. Each comes with the boxes, labels and perhaps masks of the objects that are left, as tensors.
stoker's epochs are later ones, which have the index of JPEGs, unless the row says that it is off.
"""

import os
import sys
from contextlib import redirect_stdout
from functools import partial
from unittest import mock

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

ANNOTATIONS, PHOTOS = SHARED / "coco" / "annotations" / "instances_train2017.json", SHARED / "coco" / "train2017"
BATCH, SIZE = 16, 512
# The sample is small, so an epoch goes over it several times: neither loader is then timed mostly starting up.
OUR_BATCHES, THEIR_BATCHES = 50, 24
MEAN, STD = (255 * torch.tensor(values).view(3, 1, 1) for values in (T.IMAGENET_MEAN, T.IMAGENET_STD))


class Photos:
    """Annotations are made arrays once, and polygons run lengths. `sample` gives an image and its target."""

    def __init__(self, sample):
        with redirect_stdout(None):
            coco, self.sample, self.photos = COCO(ANNOTATIONS), sample, []
        for image in coco.imgs.values():
            objects = [each for each in coco.imgToAnns[image["id"]] if not each["iscrowd"]]
            boxes = np.array([each["bbox"] for each in objects], np.float32).reshape(-1, 4)
            boxes[:, 2:] = np.minimum(boxes[:, :2] + boxes[:, 2:], (image["width"], image["height"]))
            labels = np.array([each["category_id"] for each in objects], np.int64)
            self.photos.append((str(PHOTOS / image["file_name"]), boxes, labels, list(map(coco.annToRLE, objects))))

    def __len__(self):
        return THEIR_BATCHES * BATCH

    def __getitem__(self, index):
        return self.sample(*self.photos[index % len(self.photos)])


def by_torchvision(pillow):
    geometry = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()]
    steps = v2.Compose([*geometry, *([v2.PILToTensor()] if pillow else [])])

    def sample(path, boxes, labels, outlines):
        image = Image.open(path).convert("RGB") if pillow else decode_image(path, "RGB")
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=v2.functional.get_size(image))
        image, target = steps(image, {"boxes": boxes, "labels": torch.from_numpy(labels)})
        return image, {name: values.numpy() for name, values in target.items()}

    return sample


def by_albumentations(with_masks, normalises):
    finish = [A.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)] if normalises else []
    steps = A.Compose([A.RandomResizedCrop((SIZE, SIZE)), A.HorizontalFlip(), *finish], A.BboxParams("pascal_voc"))

    def sample(path, boxes, labels, outlines):
        given = {"image": cv2.imread(path, cv2.IMREAD_COLOR_RGB)}
        if with_masks and outlines:
            # A mask is decoded column by column, and OpenCV turns it several times as fast as NumPy.
            given["masks"] = np.stack([cv2.transpose(mask) for mask in rle.decode(outlines).T])
        made = steps(bboxes=np.column_stack([boxes, np.arange(len(boxes), dtype=np.float32)]), **given)
        left = made["bboxes"][:, -1].astype(np.int64)
        target = {"boxes": made["bboxes"][:, :4], "labels": labels[left]}
        if with_masks:
            target["masks"] = made["masks"][left] if outlines else np.empty((0, SIZE, SIZE), np.uint8)
        return torch.from_numpy(made["image"]).permute(2, 0, 1), target

    return sample


def shared(shape, dtype):
    storage = torch.UntypedStorage._new_shared(max(int(np.prod(shape)), 1) * dtype.itemsize)
    return torch.empty(0, dtype=dtype).set_(storage, 0, shape)


def collated(samples):
    """All is written once, straight to shared memory, in one tensor a column. uint8 images are normalised there."""
    images = shared((len(samples), 3, SIZE, SIZE), torch.float32)
    for out, (image, _) in zip(images, samples, strict=True):
        out.copy_(image)
        if image.dtype == torch.uint8:
            out.sub_(MEAN).div_(STD)
    counts, columns = [len(target["labels"]) for _, target in samples], {}
    for name, like in samples[0][1].items():
        columns[name] = shared((sum(counts), *like.shape[1:]), torch.from_numpy(like).dtype)
        np.concatenate([target[name] for _, target in samples], out=columns[name].numpy())
    return images, columns, counts


def their_epoch(sample):
    options = {"num_workers": cpu_share(), "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = DataLoader(Photos(sample), BATCH, shuffle=True, collate_fn=collated, **options)

    def batches():
        for images, columns, counts in loader:
            each = zip(*(values.split(counts) for values in columns.values()), strict=True)
            yield images, [dict(zip(columns, values, strict=True)) for values in each]

    return lambda: sum(len(targets) for _, targets in batches())


def our_epoch(with_masks, index="", padded=False):
    data = stoker.read_coco(ANNOTATIONS, PHOTOS, masks=with_masks)
    data = data.subset(np.arange(OUR_BATCHES * BATCH) % len(data))
    data = data.transform(
        T.RandomResizedCrop(SIZE), T.RandomHorizontalFlip(), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
    )
    objects = ("boxes", "labels", *["masks"] * with_masks)
    collate = None if padded else dict.fromkeys(objects, list)
    loader = stoker.Loader(data, BATCH, shuffle=True, fields=("image", *objects), collate=collate, to="torch")

    def epoch():
        with mock.patch.dict(os.environ, STOKER_JPEG_INDEX=index):
            return sum(len(images) for images, *_ in loader)

    return epoch


def compare(title, with_masks, peers):
    cv2.setNumThreads(0)
    peers |= {
        "Albumentations, A.Normalize": by_albumentations(with_masks, True),
        "Albumentations, normalised in collate": by_albumentations(with_masks, False),
    }
    contenders = {name: their_epoch(sample) for name, sample in peers.items()} | {
        "stoker, index off": our_epoch(with_masks, index="off"),
        "stoker, objects padded": our_epoch(with_masks, padded=True),
        "stoker": our_epoch(with_masks),
    }
    report(title, race(contenders, 3), unit="Images")


def boxes():
    peers = {"v2 on tensors": by_torchvision(False), "v2 on Pillow": by_torchvision(True)}
    compare("COCO's photos with boxes", False, peers)


masks = partial(compare, "COCO's photos with boxes and instance masks", True, {})

if __name__ == "__main__":
    for part in sys.argv[1:] or ("boxes", "masks"):
        {"boxes": boxes, "masks": masks}[part]()
