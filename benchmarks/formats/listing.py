"""A folder the size of ImageNet, and planning its epochs: `python -m benchmarks.formats.listing [FOLDER]`.

FOLDER is filled with 1.28 million empty files if it does not exist; by default it is temporary.
"""

import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from torchvision.datasets import ImageFolder

import stoker
from benchmarks.compare import race, report


def fill(root):
    for number in range(1000):
        folder = root / f"n{number:08}"
        folder.mkdir(parents=True)
        (first := folder / f"{folder.name}_0.JPEG").touch()
        for index in range(1, 1280):
            os.link(first, f"{folder}/{folder.name}_{index * 7}.JPEG")
    time.sleep(2)  # The listing of a folder that changed just now is not kept.


def memory_of(build):
    """Megabytes that the result holds, and at the peak."""
    tracemalloc.start()
    result = build()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return held / 1e6, peak / 1e6


def main(root):
    if not root.exists():
        fill(root)
    start = time.perf_counter()
    stoker.read_images(root)
    print(f"First opening: {time.perf_counter() - start:.2f} s")
    contenders = {"stoker": lambda: len(stoker.read_images(root)), "ImageFolder": lambda: len(ImageFolder(root))}
    report("Reopening 1.28 million files in 1,000 classes", race(contenders, 3, warm_up=False), unit="Files")
    print("\nIndex: {:.0f} MB, and {:.0f} MB at the peak".format(*memory_of(lambda: stoker.read_images(root))))

    print("\n| Labels | Classes | Order | Seconds to plan | Peak MB |\n|---|---|---|---|---|")
    for count, classes in [(1_280_000, 1000), (12_800_000, 1000), (12_800_000, 10_000)]:
        data = stoker.from_arrays(label=np.sort(np.random.default_rng(0).integers(0, classes, count)))
        for order in (stoker.ByClass(), stoker.ByClass(8)):

            def plan(seed, data=data, order=order):
                start = time.perf_counter()
                len(stoker.Loader(data, 64, order=order, seed=seed))
                return time.perf_counter() - start

            seconds = statistics.median(map(plan, range(3)))
            peak = f"{memory_of(lambda: plan(9))[1]:,.0f}" if order.classes_per_batch == 1 else ""
            print(f"| {count:,} | {classes:,} | ByClass({order.classes_per_batch}) | {seconds:.2f} | {peak} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STOKER_CACHE"] = f"{scratch}/cache"
        main(Path(sys.argv[1] if len(sys.argv) > 1 else f"{scratch}/train"))
