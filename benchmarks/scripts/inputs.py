"""Files for the scripts to read, made from the sample photos or generated at their real sizes."""

import functools
import os
import pickle
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.compare import SHARED

PHOTOS = Path(os.environ.get("PHOTOS", SHARED / "imagenet" / "images"))


@functools.cache
def photos(scratch, count):
    """A folder of classes. A comment makes each copy of a photo another file, so a first epoch meets none twice."""
    sources, root = sorted(path for path in PHOTOS.rglob("*") if path.is_file()), scratch / f"photos-{count}"
    for row in range(count):
        content = sources[row % len(sources)].read_bytes()
        (folder := root / f"class{row % 10}").mkdir(parents=True, exist_ok=True)
        (folder / f"{row}.jpg").write_bytes(content[:2] + b"\xff\xfe\0\x0a%08d" % row + content[2:])
    return root


def listed(scratch, count):
    return sorted(photos(scratch, count).rglob("*.jpg"))


@functools.cache
def masked(scratch, count):
    """Photos, each with a palette PNG of a few regions, as in VOC."""
    (scratch / "masks").mkdir(exist_ok=True)
    pairs = [(path, scratch / "masks" / f"{path.stem}.png") for path in listed(scratch, count)]
    for path, mask in pairs:
        with Image.open(path) as photo:
            regions = photo.convert("L").resize((12, 12)).resize(photo.size, Image.Resampling.BICUBIC)
        regions = regions.point(lambda level: level // 52)
        regions.putpalette(bytes(range(256)) * 3)
        regions.save(mask, compress_level=1)
    return pairs


@functools.cache
def cifar(scratch):
    (folder := scratch / "cifar-10-batches-py").mkdir()
    rng = np.random.default_rng(0)
    for number in range(1, 6):
        part = {"data": rng.integers(0, 256, (10_000, 3072), np.uint8), "labels": rng.integers(0, 10, 10_000).tolist()}
        (folder / f"data_batch_{number}").write_bytes(pickle.dumps(part))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))
    return scratch


@functools.cache
def mnist(scratch):
    (folder := scratch / "MNIST" / "raw").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name, count in (("train", 60_000), ("t10k", 10)):
        pixels, labels = rng.integers(0, 256, (count, 28, 28), np.uint8), rng.integers(0, 10, count, np.uint8)
        (folder / f"{name}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, count, 28, 28) + pixels.tobytes())
        (folder / f"{name}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, count) + labels.tobytes())
    return scratch
