"""A full check of a folder of pictures, against a Pillow loop: `python -m benchmarks.doctor [FOLDER]`.

FOLDER holds JPEG photographs. PNG copies of some of them are timed too.
"""

import os
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from benchmarks.compare import SHARED, race, report
from stoker.devices.cpus import cpu_share
from stoker.doctor import check_data


def load(path):
    with Image.open(path) as picture:
        picture.load()


def compare(title, folder):
    def files():
        return [path for path in folder.rglob("*") if path.is_file()]

    count = len(files())

    def doctor():
        assert check_data(folder).ok
        return count

    def threads():
        with ThreadPoolExecutor(cpu_share()) as pool:
            return len(list(pool.map(load, files())))

    contenders = {"stoker": doctor, "Pillow loop": lambda: len(list(map(load, files()))), "Pillow on threads": threads}
    report(f"Checking {count:,} {title}", race(contenders), unit="Pictures")


def memory(folder, count=30_000):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)):
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number % 10}/{number}.jpg")
    data = stoker.read_images(folder)
    tracemalloc.start()
    check_data(data)
    print(f"\nPeak beyond the index, on {count:,} files: {tracemalloc.get_traced_memory()[1] / count:.0f} bytes each")
    tracemalloc.stop()


def main(photos, scratch):
    compare("JPEGs", photos)
    (scratch / "png").mkdir()
    for number, path in enumerate(sorted(path for path in photos.rglob("*") if path.is_file())[:150]):
        Image.open(path).convert("RGB").save(scratch / f"png/{number}.png", compress_level=3)
    compare("PNGs", scratch / "png")
    memory(scratch / "many")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STOKER_CACHE"] = f"{scratch}/cache"
        main(Path(sys.argv[1]) if len(sys.argv) > 1 else SHARED / "imagenet/images", Path(scratch))
