"""Pairs and triplets of pictures."""

import random

import numpy as np
from PIL import Image
from torchvision.transforms import functional, v2

import stoker
from benchmarks.breadth.workload import Goal, Items, loops, workload
from stoker import transforms as T
from tests.samples import encoded, photo


def written(folder, count, side, format):
    folder.mkdir()
    kinds = [encoded(photo(side, side, seed), format) for seed in range(4)]
    paths = [folder / f"{number:05}.{format.lower()}" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(kinds[number % len(kinds)])
    return paths


@workload(
    "Patches for super-resolution, from pairs of PNGs",
    "read_images",
    Goal.OWN,
    {"64 pixels": (512, 16), "1,024": (16, 256)},
)
def super_resolution(size, folder):
    (count, side), crop = size, min(size[1] // 2, 48)
    small, large = written(folder / "small", count, side, "PNG"), written(folder / "large", count, 4 * side, "PNG")

    def item(row):
        corner = np.array([random.randint(0, side - crop) for _ in range(2)])
        box = np.concatenate([corner, corner + crop])
        pair = (Image.open(path).crop(tuple(box * times)) for path, times in ((small[row], 1), (large[row], 4)))
        flipped = random.random() < 0.5
        return [functional.pil_to_tensor(functional.hflip(each) if flipped else each) for each in pair]

    data = stoker.read_images(folder / "small", paired={"target": folder / "large"})
    data = data.transform(T.RandomCrop(crop), T.RandomHorizontalFlip())
    return loops(data, Items(count, item), 16, fields=("image", "target"))


@workload("Triplets of photos", "Dataset.lookup", Goal.OWN, {"64 pixels": (512, 64), "512": (64, 512)})
def triplets(size, folder):
    (count, side), crop = size, size[1] * 7 // 16
    paths = written(folder / "photos", count, side, "JPEG")
    rows = np.random.default_rng(0).integers(count, size=(2, count))
    augment = v2.Compose([v2.RandomResizedCrop(crop), v2.RandomHorizontalFlip(), v2.PILToTensor()])

    def item(row):
        return [augment(Image.open(paths[each]).convert("RGB")) for each in (row, *rows[:, row])]

    photos = stoker.read_images(folder / "photos").transform(T.RandomResizedCrop(crop), T.RandomHorizontalFlip())
    data = photos.with_columns(same=rows[0], other=rows[1])
    data = data.lookup(photos, rows="same", into="positive").lookup(photos, rows="other", into="negative")
    return loops(data, Items(count, item), 16, fields=("image", "positive", "negative"))
