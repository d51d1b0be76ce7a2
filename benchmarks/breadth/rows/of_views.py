"""Several views of each picture, as self-supervised recipes and test-time augmentation make them."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.io import decode_image
from torchvision.transforms import v2

import stoker
from benchmarks.breadth.rows.of_images import MEAN, STD, beside_the_fastest, in_memory, scenes, tensor
from benchmarks.breadth.workload import Contest, Goal, workload
from stoker import transforms as T

SIZES = {"32x32 in memory": 32, "400x400 JPEGs": 224}


def simclr(library, size: int) -> dict:
    chain = [
        library.RandomResizedCrop(size),
        library.RandomHorizontalFlip(),
        library.RandomApply([library.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        library.RandomApply([library.Grayscale(3)], 0.2),
        # As in the paper, small pictures are not blurred.
        *([library.RandomApply([library.GaussianBlur(23)], 0.5)] if size > 100 else []),
    ]
    return {"a": chain, "b": chain}


def fixmatch(library, size: int) -> dict:
    crop = library.RandomResizedCrop(size) if size > 100 else library.RandomCrop(size, 4, padding_mode="reflect")
    weak = [library.RandomHorizontalFlip(), crop]
    return {"weak": weak, "strong": [*weak, library.RandAugment(2, 10)]}


def flips(library, size: int) -> dict:
    middle = library.CenterCrop(size)
    return {"all": [[middle], [middle, library.RandomHorizontalFlip(1)], [middle, library.RandomVerticalFlip(1)]]}


def photos(size: int, folder: Path):
    """A dataset, its batch size, and how to open a row as a Pillow image and as a tensor."""
    if size < 100:
        images, data, _ = in_memory(size)
        return data.head(128), 64, lambda row: Image.fromarray(images[row]), lambda row: tensor(images[row])
    paths = [str(folder / f"{row:02}.jpg") for row in range(24)]
    for path, scene in zip(paths, np.resize(scenes(400), (len(paths), 400, 400, 3)), strict=True):
        Image.fromarray(scene).save(path, quality=90)
    data = stoker.read_images(folder)
    return data, 8, lambda row: Image.open(paths[row]).convert("RGB"), lambda row: decode_image(paths[row], "RGB")


def viewing(recipe, size: int, folder: Path) -> Contest:
    data, batch_size, as_pillow, as_tensor = photos(size, folder)
    views = recipe(T, size)
    data = data.transform(T.Views(**views), T.Normalize(MEAN, STD))
    finish = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    given = recipe(v2, size)
    chains = [v2.Compose([*chain, *finish]) for chain in given.get("all", given.values())]

    def item(opened, row: int) -> list[torch.Tensor]:
        image = opened(row)
        return [chain(image) for chain in chains]

    ways = [("Pillow", as_pillow), ("torchvision", as_tensor)]
    return beside_the_fastest(data, ways, item, batch_size, fields=tuple(views))


for title, recipe in {"SimCLR's views": simclr, "FixMatch's views": fixmatch, "A stack of flips": flips}.items():
    workload(title, "T.Views", Goal.OWN, SIZES)(lambda size, folder, recipe=recipe: viewing(recipe, size, folder))
