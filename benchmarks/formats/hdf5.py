"""HDF5 against a DataLoader over h5py, and the memory that a 20 GB file takes.

Pictures are 3x256x256 uint8, shuffled, in batches of 64.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

SHAPE = (3, 256, 256)
BATCH = 64
HUGE_ROWS = 20 * 10**9 // (3 * 256 * 256)


class Peer:
    """The usual advice: one handle a worker, opened on first use, with the dataset object kept."""

    def __init__(self, path):
        self.path, self.images = path, None
        with h5py.File(path) as file:
            self.labels = file["label"][()]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        if self.images is None:
            self.images = h5py.File(self.path)["image"]
        return self.images[row], self.labels[row]


def epoch(loader):
    return sum(len(labels) for _, labels in loader)


def compare(title, path, photos, rows, **layout):
    from torch.utils.data import DataLoader

    with h5py.File(path, "w") as file:
        images = file.create_dataset("image", (rows, *SHAPE), "u1", **layout)
        for start in range(0, rows, len(photos)):
            images[start : start + len(photos)] = photos
        file["label"] = np.arange(rows) % 10
    options = {"shuffle": True, "to": "torch", "fields": ("image", "label")}
    loaders = {
        "stoker": stoker.Loader(stoker.read_hdf5(path), BATCH, **options),
        "stoker, as images": stoker.Loader(stoker.read_hdf5(path, images="image", channels="first"), BATCH, **options),
    }
    for workers in range(cpu_share() + 2):
        peer = DataLoader(Peer(path), BATCH, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
        loaders[f"DataLoader, {workers} workers"] = peer
    report(title, race({name: partial(epoch, loader) for name, loader in loaders.items()}, 9))
    path.unlink()


def anonymous_memory(read, path):
    """The most that a fresh process holds, in MB, while it is fed 200 shuffled batches."""
    most = 0
    for _ in islice(stoker.Loader(read(path), BATCH, shuffle=True), 200):
        status = Path("/proc/self/status").read_text()
        most = max(most, int(status.partition("RssAnon:")[2].split()[0]))
    return most * 1024 / 1e6


def memory(folder):
    np.lib.format.open_memmap(folder / "huge.npy", "w+", "u1", (HUGE_ROWS, *SHAPE))
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("image", (HUGE_ROWS, *SHAPE), "u1", fill_time="never")[-1] = 1
        file["label"] = np.arange(HUGE_ROWS) % 10
    print("\n## A sparse file of 20 GB\n\n| File | Anonymous memory, MB |\n|---|---|")
    for read, path in ((stoker.read_hdf5, folder / "huge.h5"), (stoker.read_npy, folder / "huge.npy")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"| {path.suffix} | {pool.submit(anonymous_memory, read, path).result():,.0f} |")
        path.unlink()


def main():
    pictures = stoker.read_images(SHARED / "imagenet", labels=False).transform(T.Resize(SHAPE[1:]))
    photos = stoker.Loader(pictures, 256, fields="image", channels="first").batch(0, 0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare("HDF5, contiguous", folder / "plain.h5", photos, 4096)
        compare("HDF5, one gzip chunk a picture", folder / "gzip.h5", photos, 1024, chunks=(1, *SHAPE), compression=4)
        memory(folder)


if __name__ == "__main__":
    main()
