"""How long a batch holds the GIL, in workers and consumer together: `python -m benchmarks.gil [CASE ...]`.

Only one thread can hold it, so a process can keep at most (all CPU time) / (CPU time under the GIL) cores busy.
Handovers take time too, so a real machine stays below that.

`gil_clock.c` reads a thread's CPU clock whenever it takes or drops the GIL. Time that other programs get is not
counted. They do evict caches, so each figure is the median of several epochs. The clock is first checked against
work that holds the GIL throughout and work that never does. It needs Linux and a C compiler.

Only public names are used, so `PYTHONPATH=other/src` measures another version.
"""

import ctypes
import hashlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import stoker
from benchmarks.compare import SHARED, machine
from stoker import transforms as T

PHOTOS = Path(os.environ.get("PHOTOS", SHARED / "imagenet" / "images"))
BATCHES, ROUNDS = int(os.environ.get("BATCHES", "32")), int(os.environ.get("ROUNDS", "5"))
WORKERS = int(os.environ.get("WORKERS", "2"))
NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
TRAINING = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), NORMALIZE]
VALIDATION = [T.Resize(256), T.CenterCrop(224), NORMALIZE]
AUGMENTATION = [*TRAINING[:2], T.RandAugment(), NORMALIZE, T.RandomErasing(0.25), T.MixUp()]


class Clock:
    def __init__(self, library):
        self._library = ctypes.CDLL(library)
        self._library.note_dropped()
        ctypes.PyDLL(library).note_taken()
        # One reading of the clock falls inside each stretch that it times.
        self._reading = min(timeit.repeat(time.thread_time, number=1000)) / 1000
        held, _, spent = self.during(lambda: sum(range(2_000_000)))
        free, _, hashed = self.during(partial(hashlib.sha512, bytes(16 << 20)))
        if not (0.95 < held / spent < 1.05 and free / hashed < 0.05):
            raise SystemExit("The GIL's clock does not work with this Python.")

    def during(self, run):
        """Seconds under the GIL, how often it was dropped, and seconds of CPU in all."""
        before = self._read()
        run()
        return self._read() - before

    def _read(self):
        # Dropping the GIL brings the totals up to date.
        time.sleep(0)
        held, drops = (ctypes.c_long.in_dll(self._library, name).value for name in ("held_nanoseconds", "drops"))
        return np.array([held / 1e9 - drops * self._reading, drops, time.process_time()])


def class_folders():
    """The photos as ten classes, beside the clock."""
    root = Path(os.environ["GIL_CLOCK"]).with_name("photos")
    for number, photo in enumerate(() if root.exists() else sorted(PHOTOS.iterdir())):
        (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, root / str(number % 10))
    return root


def loader_over(data, steps, size, to):
    data = data.subset(np.arange(BATCHES * size) % len(data)).transform(*steps)
    return stoker.Loader(data, size, shuffle=True, fields=("image", "label"), to=to, channels="first", workers=WORKERS)


def from_files(steps, size, to="numpy"):
    return loader_over(stoker.read_images(class_folders()), steps, size, to)


def small_images(size):
    pixels = np.random.default_rng(0).integers(0, 256, (4096, 32, 32, 3), np.uint8)
    data = stoker.from_arrays(image=pixels, label=np.arange(4096) % 10).cast(image=stoker.Image())
    return loader_over(data, [T.RandomCrop(32, padding=4), *TRAINING[1:]], size, "numpy")


def drop_in(size):
    import torch
    from torchvision import datasets, transforms

    from stoker.torch import DataLoader

    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    data = datasets.ImageFolder(
        class_folders(), transforms.Compose([*steps, transforms.Normalize(NORMALIZE.mean, NORMALIZE.std)])
    )
    data = torch.utils.data.Subset(data, [row % len(data) for row in range(BATCHES * size)])
    return DataLoader(data, size, shuffle=True, num_workers=WORKERS)


CASES = {
    "train-64": partial(from_files, TRAINING, 64),
    "train-256": partial(from_files, TRAINING, 256),
    "validation-64": partial(from_files, VALIDATION, 64),
    "augment-64": partial(from_files, AUGMENTATION, 64),
    "small-128": partial(small_images, 128),
    "train-64-torch": partial(from_files, TRAINING, 64, "torch"),
    "train-256-torch": partial(from_files, TRAINING, 256, "torch"),
    "drop-in-64": partial(drop_in, 64),
}


def drain(loader):
    for _ in loader:
        pass


def main(library):
    clock = Clock(library)
    print(f"\n## The GIL, for each batch\n\n{machine()}, {WORKERS} workers, {Path(stoker.__file__).parent}\n")
    print("| Case | Held, us | Drops | All CPU, us | Share | Most cores |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        epoch = partial(drain, CASES[name]())
        epoch()
        rounds = [clock.during(epoch) / BATCHES for _ in range(ROUNDS)]
        held, drops, spent = map(statistics.median, zip(*rounds, strict=True))
        figures = f"{1e6 * held:,.0f} | {drops:.1f} | {1e6 * spent:,.0f} | {held / spent:.1%} | {spent / held:.0f}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    if "GIL_CLOCK" in os.environ:
        main(os.environ["GIL_CLOCK"])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            built = f"{scratch}/gil_clock.so"
            subprocess.run(
                ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("gil_clock.c"), "-o", built], check=True
            )
            environment = {**os.environ, "GIL_CLOCK": built, "LD_PRELOAD": built}
            sys.exit(subprocess.run([sys.executable, *sys.orig_argv[1:]], env=environment, check=False).returncode)
