"""Small COCO, YOLO and VOC folders, with pictures of 100x60."""

import json

import numpy as np
from PIL import Image


def pictures(folder, count, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(np.random.default_rng(seed).integers(0, 256, (count, 60, 100, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.png")


def coco(folder, boxes, seed=0, classes=("cat", "dog"), size=(100, 60), more=(), fields=()):
    """A picture for each box."""
    pictures(folder, len(boxes), seed)
    images = [{"id": n, "file_name": f"{n}.png", "width": size[0], "height": size[1]} for n in range(len(boxes))]
    objects = [{"image_id": n, "category_id": 1 + n % 2, "bbox": box} for n, box in enumerate(boxes)]
    objects = [each | own for each, own in zip(objects, fields or [{}] * len(boxes), strict=True)]
    content = {
        "images": images,
        "annotations": [{"id": n + 1, **each} for n, each in enumerate([*objects, *more])],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def yolo(folder, files):
    pictures(folder / "train/images", 8)
    (folder / "train/labels").mkdir()
    (folder / "data.yaml").write_text("train: train/images\nnames: [cat, dog]\n")
    for name, text in (dict.fromkeys(range(8), "0 0.5 0.5 0.2 0.2\n") | files).items():
        (folder / f"train/labels/{name}.txt").write_text(text)
    return folder


def voc(folder, boxes):
    """A picture for each box."""
    pictures(folder / "JPEGImages", len(boxes))
    (folder / "Annotations").mkdir()
    for number, box in enumerate(boxes):
        sides = "".join(f"<{tag}>{at}</{tag}>" for tag, at in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        own = f"<size><width>100</width><height>60</height></size><object><name>cat</name><bndbox>{sides}</bndbox>"
        (folder / f"Annotations/{number}.xml").write_text(f"<annotation>{own}</object></annotation>")
    return folder
