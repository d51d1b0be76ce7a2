"""RandomAffine on images and their masks in memory, against Albumentations and Keras's ImageDataGenerator.

Each turns, shifts, zooms and shears the image bilinearly and the mask by nearest values, and fills a batch.
Each has all the cores: the peers run on threads and in a DataLoader's processes.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

BATCH, PICTURES = 32, 128
# Pixels in an epoch of the quick loaders; Keras gets a sixteenth as many.
PIXELS = 1 << 27
DEGREES, SHIFT, ZOOM, SHEAR = 30, 0.1, (0.8, 1.2), 10


class Batches:
    """A peer's batches by number. `fill(rows, number)` gives the images and the masks."""

    def __init__(self, fill, count):
        self.fill, self.count = fill, count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        return self.fill(np.random.default_rng(number).permutation(PICTURES)[:BATCH], number)


def albumentations(images, masks):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    shear = {"x": (-SHEAR, SHEAR), "y": (0, 0)}
    step = A.Affine(ZOOM, (-SHIFT, SHIFT), rotate=(-DEGREES, DEGREES), shear=shear, keep_ratio=True, p=1)

    def fill(rows, number):
        # The step alone, without Compose and its checks.
        samples = [step(image=images[row], mask=masks[row]) for row in rows]
        return tuple(np.stack([sample[name] for sample in samples]) for name in ("image", "mask"))

    return fill


def keras(images, masks):
    os.environ["KERAS_BACKEND"] = "torch"
    from keras.src.legacy.preprocessing.image import ImageDataGenerator

    options = {"rotation_range": DEGREES, "width_shift_range": SHIFT, "height_shift_range": SHIFT}
    options |= {"zoom_range": ZOOM, "shear_range": SHEAR, "fill_mode": "constant"}
    for_images, for_masks = (ImageDataGenerator(**options, interpolation_order=order) for order in (1, 0))

    def fill(rows, number):
        # Without `flow`, which would also convert both to floats.
        draws = [(row, for_images.get_random_transform(images[row].shape)) for row in rows]
        return (
            np.stack([for_images.apply_transform(images[row], draw) for row, draw in draws]),
            np.stack([for_masks.apply_transform(masks[row, ..., None], draw) for row, draw in draws]),
        )

    return fill


def epoch(batches):
    return lambda: sum(len(images) for images, _ in batches())


def arrangements(name, batches, pool):
    from torch.utils.data import DataLoader

    loader = DataLoader(batches, None, num_workers=cpu_share(), persistent_workers=True)
    return {
        f"{name}, processes": epoch(lambda: loader),
        f"{name}, threads": epoch(lambda: pool.map(batches.__getitem__, range(len(batches)))),
    }


def compare(size, pool):
    photos = stoker.read_images(SHARED / "imagenet" / "images").transform(T.Resize((size, size)))
    images = stoker.Loader(photos, PICTURES, fields="image", workers=0).batch(0, 0)
    masks = images[..., 1] // 32
    count = PIXELS // (size * size * BATCH)
    data = stoker.from_arrays(image=images, mask=masks).cast(image=stoker.Image(), mask=stoker.Mask())
    data = data.subset(np.arange(count * BATCH) % PICTURES)
    data = data.transform(T.RandomAffine(DEGREES, (SHIFT, SHIFT), ZOOM, SHEAR, "bilinear"))
    with stoker.Loader(data, BATCH, shuffle=True, fields=("image", "mask")) as loader:
        contenders = {
            **arrangements("Albumentations", Batches(albumentations(images, masks), count), pool),
            **arrangements("ImageDataGenerator", Batches(keras(images, masks), max(count // 16, cpu_share())), pool),
            "stoker": epoch(lambda: loader),
        }
        report(f"RandomAffine on {size}x{size} RGB images and their masks", race(contenders, 3), unit="Pairs")
        print(f"\n```text\n{loader.stats}\n```")


def main():
    with ThreadPoolExecutor(cpu_share()) as pool:
        for size in (256, 512):
            compare(size, pool)


if __name__ == "__main__":
    main()
