"""The image recipes from the original JPEGs: `python -m benchmarks.images [PART ...]`.

The parts are train, validation, camera, threads, kernels, decoder and memory. Each contender runs in a process
of its own, which is paused between its turns so that its prefetching takes nothing from the others. Except where a
first epoch is named, stoker's epochs are later ones, which have the index of JPEGs.
"""

import io
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import stoker
from benchmarks.compare import SHARED, race, report
from benchmarks.peers import BATCH, dali_epoch, torch_epoch, turbo_epoch
from stoker import transforms as T
from stoker.columns.pending import Pending
from stoker.devices.cpus import cpu_share
from stoker.kernels import native
from stoker.kernels.encoded import Encoded

PHOTOS = Path(os.environ.get("PHOTOS", SHARED / "imagenet" / "images"))
CORES = cpu_share()


def stoker_loader(folder, count, train=True, fast_decode=False, **options):
    data = stoker.read_images(folder, labels=False, fast_decode=fast_decode)
    geometry = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()] if train else [T.Resize(256), T.CenterCrop(224)]
    data = data.subset(np.arange(count) % len(data)).transform(*geometry, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    return stoker.Loader(data, BATCH, shuffle=train, fields="image", channels="first", **options)


def stoker_epoch(folder, count, kernels="", index="kept", **options):
    """The index of JPEGs is "kept", "emptied" before each epoch, or "off"."""
    os.environ.update(STOKER_KERNELS=kernels, STOKER_JPEG_INDEX="off" if index == "off" else "")
    loader, cache = stoker_loader(folder, count, **options), os.environ["STOKER_CACHE"]

    def epoch():
        if index == "emptied":
            os.environ["STOKER_CACHE"] = tempfile.mkdtemp(dir=cache)
        return sum(len(batch) for batch in loader)

    # Some files enter the index at their second reading, and the race's warm-up is only one.
    epoch()
    return epoch


def copies(paths, folder):
    """Bytes after a JPEG's end make each copy a file of its own to the index, and change nothing else."""
    for number, path in enumerate(paths):
        (folder / f"{number}.jpg").write_bytes(Path(path).read_bytes() + number.to_bytes(4))
    return folder


def paths_in(folder, count):
    names = stoker.read_images(folder, labels=False).column("path")
    return [str(folder / names[index % len(names)]) for index in range(count)]


def serve(build, connection):
    epoch = build()
    while connection.recv():
        connection.send(epoch())


class Apart:
    """A contender in its own process."""

    def __init__(self, build: Callable[[], Callable[[], int]]):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(build, theirs))
        self.process.start()
        theirs.close()

    def __call__(self, watch=None):
        psutil.Process(self.process.pid).resume()
        self.connection.send(True)
        while watch and not self.connection.poll(0.02):
            watch(psutil.Process(self.process.pid))
        count = self.connection.recv()
        psutil.Process(self.process.pid).suspend()
        return count

    def close(self):
        if self.process.is_alive():
            psutil.Process(self.process.pid).resume()
            with suppress(BrokenPipeError):
                self.connection.send(False)
        self.process.join()


def compete(title, builds, rounds=5):
    contenders = {name: Apart(build) for name, build in builds.items()}
    try:
        rates = race(contenders, rounds)
    finally:
        for contender in contenders.values():
            contender.close()
    report(title, rates, ours=next(iter(builds)), unit="Images")
    return rates


def train(count=2048):
    with tempfile.TemporaryDirectory() as name:
        folder = copies(paths_in(PHOTOS, count), Path(name))
        paths = paths_in(folder, count)
        builds = {
            "stoker, later epochs": partial(stoker_epoch, folder, count),
            "stoker, first epoch": partial(stoker_epoch, folder, count, index="emptied"),
            "TurboLoader, not antialiased": partial(turbo_epoch, paths, False, CORES),
            "TurboLoader": partial(turbo_epoch, paths, True, CORES),
            "DALI on the CPU": partial(dali_epoch, paths, "train", CORES),
            "DataLoader, torchvision v2 on uint8": partial(torch_epoch, paths, True, CORES, tensors=True),
            "DataLoader, torchvision on Pillow": partial(torch_epoch, paths, True, CORES),
        }
        rates = compete("The training recipe", builds)
    report("The same, beside a first epoch", rates, ours="stoker, first epoch", unit="Images")
    if "CHART" in os.environ:
        save_chart(rates, os.environ["CHART"])


def validation(count=1024):
    paths = paths_in(PHOTOS, count)
    arrangements = ("resize, crop", "fused", "cropped decode")
    builds = {"stoker": partial(stoker_epoch, PHOTOS, count, train=False)}
    builds |= {f"DALI on the CPU: {name}": partial(dali_epoch, paths, name, CORES) for name in arrangements}
    builds["DataLoader, torchvision on Pillow"] = partial(torch_epoch, paths, False, CORES)
    compete("The validation recipe", builds)


def camera_files(folder, count):
    """12-megapixel files as cameras write them, tiled from the photos so that they have real detail."""
    tiles = iter(paths_in(PHOTOS, 8 * 64))
    with tempfile.TemporaryDirectory() as name:
        for number in range(8):
            picture = Image.new("RGB", (4000, 3000))
            for x, y in np.ndindex(8, 8):
                picture.paste(Image.open(next(tiles)).resize((500, 375)), (500 * x, 375 * y))
            picture.save(Path(name, f"{number}.jpg"), quality=90, subsampling="4:2:0")
        return copies(paths_in(Path(name), count), folder)


def camera(count=128):
    with tempfile.TemporaryDirectory() as name:
        folder = camera_files(Path(name), count)
        megabytes = statistics.mean(path.stat().st_size for path in folder.iterdir()) / 1e6
        builds = {
            "stoker with fast_decode": partial(stoker_epoch, folder, count, fast_decode=True),
            "stoker": partial(stoker_epoch, folder, count),
            "DataLoader, torchvision on Pillow": partial(torch_epoch, paths_in(folder, count), True, CORES),
        }
        compete(f"12-megapixel photos of {megabytes:.1f} MB", builds, rounds=3)


def threads(count=2048):
    """Separate processes share nothing, so they show how far the machine itself scales."""
    one = partial(stoker_epoch, PHOTOS, count // CORES, workers=1)
    threaded, *singles = Apart(partial(stoker_epoch, PHOTOS, count, workers=CORES)), *(Apart(one) for _ in range(CORES))
    with ThreadPoolExecutor(CORES) as pool:
        contenders = {
            f"{CORES} threads": threaded,
            "1 thread": singles[0],
            f"{CORES} processes of 1 thread": lambda: sum(pool.map(Apart.__call__, singles)),
        }
        report("Threads", race(contenders, 21), ours=f"{CORES} threads", unit="Images")
    for contender in (threaded, *singles):
        contender.close()
    loader = stoker_loader(PHOTOS, count, workers=CORES)
    for _ in range(2):
        loader.stats, start = type(loader.stats)(), time.process_time()
        for _ in loader:
            pass
    print(f"\n{loader.stats}\n  all stages and the loop: {1e6 * (time.process_time() - start) / count:.0f} us of CPU")


def kernels(count=1024):
    compete("Instruction sets", {name: partial(stoker_epoch, PHOTOS, count, name) for name in native.available()})


def decoder():
    """Whole pictures on one thread. At an eighth of the size, libjpeg-turbo does little but Huffman decoding."""
    contents = [Path(path).read_bytes() for path in paths_in(PHOTOS, 500)]

    def ours():
        return sum(len(Pending.of(Encoded([content]), 1).realize()) for content in contents)

    def pillow(reduced):
        for content in contents:
            picture = Image.open(io.BytesIO(content))
            picture.draft(None, (1, 1) if reduced else None)
            picture.load()
        return len(contents)

    contenders = {"stoker": ours, "Pillow": partial(pillow, False), "Pillow, at an eighth": partial(pillow, True)}
    report("Decoding whole pictures, one at a time", race(contenders, 9), unit="Images")


def memory(count=2048):
    paths = paths_in(PHOTOS, count)
    builds = {
        "stoker": partial(stoker_epoch, PHOTOS, count),
        "DALI on the CPU": partial(dali_epoch, paths, "train", CORES),
        "DataLoader, torchvision on Pillow": partial(torch_epoch, paths, True, CORES),
    }
    print("\n## Peak memory of the training recipe\n\n| Loader | PSS of all its processes, MB |\n|---|---|")
    for name, build in builds.items():
        contender, sizes = Apart(build), []

        def watch(process, sizes=sizes):
            sizes.append(sum(each.memory_full_info().pss for each in [process, *process.children()]))

        for _ in range(2):
            contender(watch)
        contender.close()
        print(f"| {name} | {max(sizes) / 1e6:,.0f} |")


def save_chart(rates, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 3.1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rates), list(map(statistics.median, rates.values())), color=["#d9480f"] * 2 + ["#adb5bd"] * 5)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel=f"Images a second from ImageNet's JPEGs, on {CORES} cores", xticks=[])
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (train, validation, camera, threads, kernels, decoder, memory)}
    for part in sys.argv[1:] or parts:
        parts[part]()
