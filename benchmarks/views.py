"""DINO's two large and eight small views of each JPEG, against torchvision v2 in a DataLoader.

Each view is cropped, flipped, jittered, made grey, blurred and normalised, and one is solarized too.
"""

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader
from torchvision.io import decode_image
from torchvision.transforms import v2

import stoker
from benchmarks.compare import SHARED, race, report
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

BATCH = 32
# The sample is small, so an epoch goes over it several times: neither loader is then timed mostly starting up.
OUR_BATCHES, THEIR_BATCHES = 32, 8
MEAN, STD = (255 * torch.tensor(values).view(3, 1, 1) for values in (T.IMAGENET_MEAN, T.IMAGENET_STD))


def chains(library, blur):
    """The two large views' steps and the small ones', from `T` or `v2`, with the numbers of DINO's own code."""

    def chain(size, scale, blurred):
        return [
            library.RandomResizedCrop(size, scale, interpolation=v2.InterpolationMode.BICUBIC),
            library.RandomHorizontalFlip(),
            library.RandomApply([library.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            library.RandomApply([library.Grayscale(3)], 0.2),
            library.RandomApply([blur], blurred),
        ]

    second = [*chain(224, (0.4, 1), 0.1), library.RandomSolarize(128, 0.2)]
    return chain(224, (0.4, 1), 1), second, chain(96, (0.05, 0.4), 0.5)


def pillow_blur(image):
    return image.filter(ImageFilter.GaussianBlur(0.1 + 1.9 * float(torch.rand(()))))


class Files:
    """Gives uint8 views, which were made from Pillow pictures or from tensors."""

    def __init__(self, paths, pillow):
        self.paths, self.pillow = paths, pillow
        # DINO's own code blurs with Pillow, and DINOv2's with a kernel of 9.
        steps = chains(v2, pillow_blur if pillow else v2.GaussianBlur(9))
        self.first, self.second, self.local = (v2.Compose([*each, v2.PILToTensor()]) for each in steps)

    def __len__(self):
        return THEIR_BATCHES * BATCH

    def __getitem__(self, index):
        path = self.paths[index % len(self.paths)]
        image = Image.open(path).convert("RGB") if self.pillow else decode_image(path, "RGB")
        return self.first(image), self.second(image), torch.stack([self.local(image) for _ in range(8)])


def normalized(samples):
    """Floats are made once, in the batch's shared memory."""
    columns = []
    for views in zip(*samples, strict=True):
        memory = torch.UntypedStorage._new_shared(len(views) * views[0].numel() * 4)
        columns.append(torch.empty(0).set_(memory).view(len(views), *views[0].shape))
        for out, view in zip(columns[-1], views, strict=True):
            out.copy_(view).sub_(MEAN).div_(STD)
    return columns


def epoch(batches):
    return lambda: sum(len(first) for first, _, _ in batches)


def main():
    folder = SHARED / "imagenet" / "images"
    files = stoker.read_images(folder)
    first, second, local = chains(T, T.GaussianBlur(9))
    data = files.subset(np.arange(OUR_BATCHES * BATCH) % len(files))
    data = data.transform(T.Views(a=first, b=second, local=[local] * 8), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    paths = [str(folder / name) for name in files.column("path")]
    options = {"shuffle": True, "num_workers": cpu_share(), "persistent_workers": True, "collate_fn": normalized}
    loaders = {
        name: DataLoader(Files(paths, pillow), BATCH, **options)
        for name, pillow in {"v2 on tensors": False, "v2 on Pillow": True}.items()
    }
    with stoker.Loader(data, BATCH, shuffle=True, fields=("a", "b", "local"), to="torch") as loader:
        contenders = {name: epoch(batches) for name, batches in {**loaders, "stoker": loader}.items()}
        report("DINO's two large and eight small views", race(contenders, 3), unit="Photos")
        print(f"\n```text\n{loader.stats}\n```")


if __name__ == "__main__":
    main()
