"""The training recipe's first and later epochs, apart: `python -m benchmarks.epochs [PART ...]`.

The parts are photos, kinds and camera. Each file is read once an epoch, and a first epoch begins with an empty index
of JPEGs. Files are in the page cache and the loader is warm throughout, so only the index differs.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from PIL import Image

from benchmarks.images import PHOTOS, camera_files, compete, copies, paths_in, stoker_epoch
from benchmarks.peers import BATCH


def compare(title, folder, count, **options):
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, STOKER_CACHE=cache):
        indexes = {"a later epoch": "kept", "the first epoch": "emptied", "with the index off": "off"}
        builds = {name: partial(stoker_epoch, folder, count, index=indexes[name], **options) for name in indexes}
        compete(title, builds, rounds=9)
        entries = sum(path.stat().st_size for path in Path(cache).glob("jpegs-*/entries-*"))
    files = sum(path.stat().st_size for path in folder.iterdir())
    print(f"\nThe index has {entries / count:,.0f} bytes a file, of {files / count:,.0f}.")


def photos(count=32 * BATCH):
    with tempfile.TemporaryDirectory() as name:
        compare("ImageNet's JPEGs", copies(paths_in(PHOTOS, count), Path(name)), count)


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
            compare(title, Path(name), count)


def camera(count=2 * BATCH):
    with tempfile.TemporaryDirectory() as name:
        folder = camera_files(Path(name), count)
        compare("12 megapixels", folder, count)
        compare("12 megapixels with fast_decode", folder, count, fast_decode=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (photos, kinds, camera)}
    for part in sys.argv[1:] or parts:
        parts[part]()
