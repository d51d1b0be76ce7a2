"""DICOM resized to 128, against a DataLoader over pydicom: the first epoch, and epochs from the cache.

A first epoch is timed from nothing: listing, headers, starting workers and, for stoker, filling its cache.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from torch.utils.data import DataLoader

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

SIZE = (128, 128)
BATCH = 16
CACHED_EPOCHS = 20


class Peer:
    """The same pixels as stoker's, worked out in place in float32 and resized by Pillow."""

    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*.dcm"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        scan = pydicom.Dataset()
        pixels = pydicom.pixels.pixel_array(self.paths[row], ds_out=scan).astype(np.float32)
        centre, width = (float(np.ravel(scan[name].value)[0]) for name in ("WindowCenter", "WindowWidth"))
        slope, intercept = float(scan.get("RescaleSlope", 1)), float(scan.get("RescaleIntercept", 0))
        pixels *= slope / (width - 1)
        pixels += (intercept - centre + width / 2) / (width - 1)
        small = np.array(Image.fromarray(pixels.clip(0, 1, out=pixels)).resize(SIZE, Image.Resampling.BILINEAR))
        return (1 - small if scan.PhotometricInterpretation == "MONOCHROME1" else small)[None]


def epochs(loader, count=1):
    return sum(len(images) for _ in range(count) for images in loader)


def ours(folder):
    data = stoker.read_dicom(folder).transform(T.Resize(SIZE)).cache()
    return stoker.Loader(data, BATCH, shuffle=True, to="torch", fields="image")


def our_first_epoch(folder, home):
    os.environ["STOKER_CACHE"] = tempfile.mkdtemp(dir=home)
    with ours(folder) as loader:
        return epochs(loader)


def their_first_epoch(folder, workers):
    return epochs(DataLoader(Peer(folder), BATCH, shuffle=True, num_workers=workers))


def compare(title, originals, count):
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home) / "scans"
        for number in range(count):
            (folder / str(number // 4)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(originals[number % len(originals)], folder / f"{number // 4}/{number}.dcm")
        os.environ["STOKER_CACHE"] = f"{home}/kept"
        cached = ours(folder)
        epochs(cached)
        shown = stoker.read_dicom(folder).transform(T.Resize(SIZE))[0]["image"]
        np.testing.assert_allclose(shown[..., 0], Peer(folder)[0][0], atol=1e-5)
        contenders = {
            "first epoch": partial(our_first_epoch, folder, home),
            "a cached epoch": partial(epochs, cached, CACHED_EPOCHS),
            **{f"DataLoader, {n} workers": partial(their_first_epoch, folder, n) for n in range(cpu_share() + 2)},
        }
        rates = race(contenders, 5, warm_up=False)
    for name, other in (("first epoch", "a cached epoch"), ("a cached epoch", "first epoch")):
        kept = {"stoker" if who == name else who: values for who, values in rates.items() if who != other}
        report(f"{title}: {name}", kept)


def main():
    compare("CT, 512x512, uncompressed", sorted((SHARED / "dicom-series-ct/S2010").glob("I*")), 512)
    compare("X-ray, 1760x1760, JPEG 2000", [SHARED / "dicom-files/RG3_J2KI.dcm"], 32)


if __name__ == "__main__":
    main()
