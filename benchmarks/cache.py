"""The image training recipe from Resize(256) and cache(), against torch's DataLoader on the files."""

import os
import tempfile
import time

import numpy as np

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.cli.timing import torch_loader, training_recipe
from stoker.devices.cpus import cpu_share

BATCH, SIZE = 64, 224
# The sample is small, so an epoch goes over it several times: neither loader is then timed mostly starting up.
OUR_PASSES, THEIR_PASSES = 16, 2


def epoch(batches):
    return lambda: sum(len(images) for images in batches)


def main():
    folder = SHARED / "imagenet" / "images"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STOKER_CACHE"] = scratch
        files = stoker.read_images(folder)
        cached = files.transform(T.Resize(256)).cache()
        start = time.perf_counter()
        filled = epoch(stoker.Loader(training_recipe(cached, SIZE), BATCH, fields="image", channels="first"))()
        first = filled / (time.perf_counter() - start)

        data = training_recipe(cached.subset(np.tile(np.arange(len(files)), OUR_PASSES)), SIZE)
        paths = [str(folder / name) for name in files.column("path")] * THEIR_PASSES
        with stoker.Loader(data, BATCH, shuffle=True, fields="image", to="torch") as loader:
            contenders = {"stoker": epoch(loader)}
            for workers in (cpu_share(), cpu_share() + 1):
                contenders[f"DataLoader, {workers} workers"] = epoch(torch_loader(paths, SIZE, BATCH, workers))
            report("The training recipe from Resize(256) and cache()", race(contenders, rounds=3), unit="Images")
            print(f"\nThe epoch that filled the cache ran at {first:,.0f} images a second.")
            print(f"\n```text\n{loader.stats}\n```")


if __name__ == "__main__":
    main()
