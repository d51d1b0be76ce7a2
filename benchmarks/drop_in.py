"""stoker.torch.DataLoader beside torch's, with only the import changed: `python -m benchmarks.drop_in [PART ...]`.

The parts are imagenet, which should be at least 3.5 times as fast, and others, of which none should be 5% slower.
Each turn is one whole loop, so both loaders pay for starting their workers and neither works during the other's turn.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.compare import SHARED, machine, race, ratios, spread
from benchmarks.peers import BATCH, MEAN, STD
from stoker.devices.cpus import cpu_share
from stoker.torch import DataLoader

PHOTOS = Path(os.environ.get("PHOTOS", SHARED / "imagenet" / "images"))
CORES = cpu_share()
TO_TENSOR = [T.ToTensor(), T.Normalize(MEAN, STD)]
TRAIN = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *TO_TENSOR])
VALIDATE = T.Compose([T.Resize(256), T.CenterCrop(224), *TO_TENSOR])
CIFAR = T.Compose([T.RandomCrop(32, 4), T.RandomHorizontalFlip(), *TO_TENSOR])


def photos(scratch, count, transform):
    if not (scratch / "photos").exists():
        (scratch / "photos").mkdir()
        (scratch / "photos" / "all").symlink_to(PHOTOS.resolve())
    folder = ImageFolder(scratch / "photos", transform)
    folder.samples = [folder.samples[row % len(folder.samples)] for row in range(count)]
    return folder


def thumbnails(scratch, suffix, count, transform=CIFAR):
    (scratch / suffix / "all").mkdir(parents=True, exist_ok=True)
    for row, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)):
        Image.fromarray(pixels).resize((32, 32)).save(scratch / suffix / "all" / f"{row}.{suffix}")
    return data.Subset(ImageFolder(scratch / suffix, transform), range(count))


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(20_000))

    def __len__(self):
        return 20_000


def seed_worker(worker):
    np.random.seed(torch.initial_seed() % 2**32)


def compare(title, dataset, batch_size=BATCH, *, rounds=3, loops=1, **options):
    def contender(kind):
        loader = kind(dataset, batch_size, not isinstance(dataset, Counting), **options)
        return lambda: sum(1 for _ in range(loops) for _ in loader) and loops * len(dataset)

    rates = race({"stoker": contender(DataLoader), "torch": contender(data.DataLoader)}, rounds, warm_up=rounds > 3)
    engine = DataLoader(dataset, batch_size, **options).explain().startswith("stoker's engine")
    ours, theirs = (f"{statistics.median(rates[name]):,.0f}" for name in ("stoker", "torch"))
    ratio = spread(ratios(rates["stoker"], rates["torch"]), 2)
    print(f"| {title} | {'stoker' if engine else 'torch'} | {ours} | {theirs} | {ratio} |", flush=True)


def imagenet(scratch):
    compare("Training", photos(scratch, 12 * BATCH, TRAIN), num_workers=CORES)
    compare("Validation", photos(scratch, 8 * BATCH, VALIDATE), num_workers=CORES)
    compare("Training, no workers", photos(scratch, 2 * BATCH, TRAIN))
    compare(
        "Training, a worker_init_fn", photos(scratch, 12 * BATCH, TRAIN), num_workers=CORES, worker_init_fn=seed_worker
    )


def others(scratch):
    for suffix in ("jpg", "png"):
        compare(f"32x32 {suffix}", thumbnails(scratch, suffix, 1024), num_workers=CORES, rounds=5)
        compare(f"32x32 {suffix}, no workers", thumbnails(scratch, suffix, 256), rounds=5)
        for size in (1, 4 if suffix == "jpg" else 8):
            compare(f"32x32 {suffix}, no workers, batches of {size}", thumbnails(scratch, suffix, 128), size, rounds=5)
    compare("32x32 png, only PILToTensor, batches of 8", thumbnails(scratch, "png", 256, T.PILToTensor()), 8, rounds=5)
    compare("Photos, no workers, batches of 1", photos(scratch, 16, VALIDATE), 1, rounds=5)
    unknown = T.Compose([T.Lambda(lambda picture: picture), CIFAR])
    compare("An unknown transform", thumbnails(scratch, "jpg", 256, unknown), rounds=9)
    rows = data.TensorDataset(torch.rand(20_000, 8), torch.arange(20_000))
    compare("TensorDataset", rows, rounds=5)
    compare("TensorDataset, workers", rows, num_workers=CORES)
    compare("TensorDataset, batches of 1", data.Subset(rows, range(2000)), 1, rounds=9)
    compare("TensorDataset of 4 rows", data.TensorDataset(*rows[:4]), 2, rounds=9, loops=200)
    compare("TensorDataset of pictures", data.TensorDataset(torch.rand(256, 3, 224, 224)), num_workers=CORES)
    compare("A list of 16 numbers", list(range(16)), 4, rounds=15, loops=200)
    compare("An IterableDataset", Counting(), rounds=15)


if __name__ == "__main__":
    print(f"\n## The drop-in, in samples a second\n\n{machine()}\n")
    print("| Work | Made by | stoker.torch | torch | stoker's ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ("imagenet", "others"):
            {"imagenet": imagenet, "others": others}[part](Path(folder))
