"""The training recipe's first and later epochs, apart: `python -m benchmarks.epochs [PART ...]`.

The parts are photos, kinds and camera. Each file is read once an epoch, and a first epoch begins with an empty index
of JPEGs. Files are in the page cache and the loader is warm throughout, so only the index differs.
"""

import itertools
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.images import CORES, PHOTOS, compete, paths_in, stoker_loader
from benchmarks.peers import BATCH, dali_epoch


def stoker_epoch(folder, count, cache, index, **options):
    """`index` is "kept", "emptied" before each epoch, or "off"."""
    os.environ["STOKER_JPEG_INDEX"] = "off" if index == "off" else ""
    loader, epochs = stoker_loader(folder, count, **options), itertools.count()

    def epoch():
        os.environ["STOKER_CACHE"] = str(cache / index / str(next(epochs) if index == "emptied" else 0))
        return sum(len(batch) for batch in loader)

    return epoch


def compare(title, folder, count, dali=True, **options):
    with tempfile.TemporaryDirectory() as name:
        cache, paths = Path(name), paths_in(folder, count)
        ours = partial(stoker_epoch, folder, count, cache, **options)
        builds = {
            "a later epoch": partial(ours, "kept"),
            "the first epoch": partial(ours, "emptied"),
            "with the index off": partial(ours, "off"),
        }
        if dali:
            builds["DALI on the CPU"] = partial(dali_epoch, paths, "train", CORES)
        compete(title, builds, rounds=9)
        entries = sum(path.stat().st_size for path in cache.glob("kept/0/jpegs-*/entries-*"))
        print(
            f"\nThe index has {entries / count:,.0f} bytes a file, of {sum(map(os.path.getsize, paths)) / count:,.0f}."
        )


def photos(count=32 * BATCH):
    """Bytes after a JPEG's end make each copy a file of its own to the index, and change nothing else."""
    with tempfile.TemporaryDirectory() as name:
        for number, path in enumerate(paths_in(PHOTOS, count)):
            Path(name, f"{number}.jpg").write_bytes(Path(path).read_bytes() + number.to_bytes(4))
        compare("ImageNet's JPEGs", Path(name), count)


def kinds(count=7 * BATCH):
    turned = Image.Exif()
    turned[0x0112] = 6
    every = {
        "4:2:0 at quality 75": ("RGB", None, {"quality": 75}),
        "4:2:2": ("RGB", None, {"subsampling": "4:2:2"}),
        "Grey": ("L", None, {}),
        "Turned by EXIF": ("RGB", None, {"exif": turned}),
        "A restart marker for each row": ("RGB", None, {"restart_marker_rows": 1}),
        "A restart marker for every four MCUs": ("RGB", None, {"restart_marker_blocks": 4}),
        "160 pixels": ("RGB", (160, 160), {}),
        "32 pixels": ("RGB", (32, 32), {}),
    }
    for title, (mode, size, options) in every.items():
        with tempfile.TemporaryDirectory() as name:
            for number, path in enumerate(paths_in(PHOTOS, count)):
                picture = Image.open(path).convert(mode)
                picture.resize(size or picture.size).save(Path(name, f"{number}.jpg"), **{"quality": 90, **options})
            compare(title, Path(name), count, dali=False)


def camera(count=2 * BATCH):
    """12-megapixel files, tiled from the photos so that they have real detail."""
    tiles = iter(paths_in(PHOTOS, 4 * 64))
    with tempfile.TemporaryDirectory() as name:
        for first in range(4):
            picture = Image.new("RGB", (4000, 3000))
            for x, y in np.ndindex(8, 8):
                picture.paste(Image.open(next(tiles)).resize((500, 375)), (500 * x, 375 * y))
            picture.save(path := Path(name, f"{first}.jpg"), quality=90, subsampling="4:2:0")
            for number in range(first + 4, count, 4):
                Path(name, f"{number}.jpg").write_bytes(path.read_bytes() + number.to_bytes(4))
        compare("12 megapixels", Path(name), count, dali=False)
        compare("12 megapixels with fast_decode", Path(name), count, dali=False, fast_decode=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (photos, kinds, camera)}
    for part in sys.argv[1:] or parts:
        parts[part]()
