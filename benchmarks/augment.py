"""The modern classification recipe from JPEGs, against torchvision v2 in a DataLoader.

RandomResizedCrop, flip, RandAugment, Normalize, RandomErasing and MixUp give float32 batches, channels first.
"""

from functools import partial

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.io import decode_image
from torchvision.transforms import v2

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

BATCH, SIZE, CLASSES = 64, 224, 1000
# The sample is small, so an epoch goes over it several times: neither loader is then timed mostly starting up.
OUR_BATCHES, THEIR_BATCHES = 48, 12
MEAN, STD = (255 * torch.tensor(values).view(3, 1, 1) for values in (T.IMAGENET_MEAN, T.IMAGENET_STD))


class Files:
    """`finish` follows the uint8 steps, which run on Pillow pictures or on tensors."""

    def __init__(self, paths, pillow, finish):
        self.paths, self.pillow = paths, pillow
        steps = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.RandAugment()]
        self.steps = v2.Compose([*steps, *([v2.PILToTensor()] if pillow else []), *finish])

    def __len__(self):
        return THEIR_BATCHES * BATCH

    def __getitem__(self, index):
        path = self.paths[index % len(self.paths)]
        return self.steps(
            Image.open(path).convert("RGB") if self.pillow else decode_image(path, "RGB")
        ), index % CLASSES


def mixed(samples, mix):
    return mix(*default_collate(samples))


def finished_in_place(samples, erase, beta):
    """Floats are made once, in the batch's shared memory, and every later step works in place."""
    images = torch.empty(0).set_(torch.UntypedStorage._new_shared(len(samples) * 3 * SIZE * SIZE * 4))
    images = images.view(len(samples), 3, SIZE, SIZE)
    kept, previous = float(beta.sample()), None
    for out, (pixels, _) in zip(images, samples, strict=True):
        image = erase(pixels.float().sub_(MEAN).div_(STD))
        torch.lerp(image if previous is None else previous, image, kept, out=out)
        previous = image
    labels = torch.nn.functional.one_hot(torch.tensor([label for _, label in samples]), CLASSES).float()
    return images, labels.roll(1, 0).lerp_(labels, kept)


def peers(paths):
    erase = v2.RandomErasing(inplace=True)
    usual = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD, inplace=True), erase]
    documented = partial(mixed, mix=v2.MixUp(alpha=0.2, num_classes=CLASSES))
    in_place = partial(finished_in_place, erase=erase, beta=torch.distributions.Beta(0.2, 0.2))
    arrangements = {
        "v2 on tensors, v2.MixUp in collate": (False, usual, documented),
        "v2 on Pillow, v2.MixUp in collate": (True, usual, documented),
        "v2 on tensors, in-place collate": (False, [], in_place),
        "v2 on Pillow, in-place collate": (True, [], in_place),
    }
    options = {"shuffle": True, "num_workers": cpu_share(), "persistent_workers": True}
    return {
        name: DataLoader(Files(paths, pillow, finish), BATCH, collate_fn=collate, **options)
        for name, (pillow, finish, collate) in arrangements.items()
    }


def epoch(batches):
    return lambda: sum(len(images) for images, _ in batches)


def main():
    folder = SHARED / "imagenet" / "images"
    files = stoker.read_images(folder)
    rows = np.arange(OUR_BATCHES * BATCH)
    data = files.subset(rows % len(files)).with_columns(label=rows % CLASSES)
    data = data.transform(
        T.RandomResizedCrop(SIZE),
        T.RandomHorizontalFlip(),
        T.RandAugment(),
        T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD),
        T.RandomErasing(),
        T.MixUp(0.2, num_classes=CLASSES),
    )
    loaders = peers([str(folder / name) for name in files.column("path")])
    with stoker.Loader(data, BATCH, shuffle=True, fields=("image", "label"), to="torch") as loader:
        contenders = {name: epoch(batches) for name, batches in {**loaders, "stoker": loader}.items()}
        report("Crop, flip, RandAugment, Normalize, RandomErasing and MixUp", race(contenders, 3), unit="Images")
        print(f"\n```text\n{loader.stats}\n```")


if __name__ == "__main__":
    main()
