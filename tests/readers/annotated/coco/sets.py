"""Small COCO datasets, written as the tests ask."""

import json

import numpy as np
from PIL import Image

TRIANGLE = [10.1, 10.3, 40.7, 12.5, 20.9, 30.1]


def photo(path, width=60, height=40, orientation=1, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[274] = orientation
    picture = Image.new("RGB", (width, height)) if pixels is None else Image.fromarray(pixels)
    picture.save(path, **({"exif": exif} if orientation != 1 else {}))


def image(id=1, name="a.jpg", **fields):
    return {"id": id, "file_name": name, "width": 60, "height": 40, **fields}


def annotation(**fields):
    return {"id": 7, "image_id": 1, "category_id": 1, "bbox": [10, 10, 30, 20], "segmentation": [TRIANGLE], **fields}


def document(annotations=None, images=None, categories=None):
    return {
        "images": [image()] if images is None else images,
        "annotations": [annotation()] if annotations is None else annotations,
        "categories": [{"id": 1, "name": "cat"}] if categories is None else categories,
    }


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def written(folder, *parts, **named):
    """The JSON file, with its pictures beside it."""
    content = document(*parts, **named)
    for each in content["images"]:
        photo(folder / each["file_name"])
    return save(folder / "coco.json", content)


def box_around(mask):
    ys, xs = np.nonzero(mask)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
