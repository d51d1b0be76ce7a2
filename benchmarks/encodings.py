"""Other encodings than baseline JPEG: `python -m benchmarks.encodings [PART ...]`.

The part recipe runs the training recipe beside DALI, on ImageNet's photos saved another way and on real PNGs. It
should be twice as fast from PNG, and 1.3 times from progressive JPEG and WebP. The parts masks, tiny and large run
beside torch's loader, and none should be slower.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from benchmarks.compare import SHARED
from benchmarks.images import CORES, PHOTOS, compete, paths_in, stoker_epoch
from benchmarks.peers import BATCH, MEAN, STD, dali_epoch, torch_epoch
from stoker import transforms as T

REAL = Path(os.environ.get("PNGS", SHARED / "png-photos"))
ENCODINGS = {
    "PNG": ("png", {}),
    "progressive JPEG": ("jpg", {"progressive": True, "quality": 90}),
    "WebP": ("webp", {"quality": 80}),
}


def saved(folder, pictures, suffix="png", **options):
    folder.mkdir()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda row: pictures[row].save(folder / f"{row}.{suffix}", **options), range(len(pictures))))
    return folder


def photos(count):
    paths = paths_in(PHOTOS, 500)
    return [Image.open(path).convert("RGB") for path in paths[:: len(paths) // count][:count]]


def recipe(scratch, count=512):
    pictures = photos(100)
    folders = {name: saved(scratch / suffix, pictures, suffix, **more) for name, (suffix, more) in ENCODINGS.items()}
    for name, folder in {**folders, "CamVid's PNGs": REAL / "camvid" / "train"}.items():
        builds = {
            "stoker": partial(stoker_epoch, folder, count),
            "DALI on the CPU": partial(dali_epoch, paths_in(folder, count), "train", CORES),
        }
        compete(f"The training recipe from {name}", builds, rounds=3)


def stoker_crops(folder, count, size, padding=0, masks=None):
    data = stoker.read_images(folder, labels=False, masks=masks)
    steps = T.RandomCrop(size, padding), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)
    data = data.subset(np.arange(count) % len(data)).transform(*steps)
    loader = stoker.Loader(data, BATCH, shuffle=True, fields=["image", "mask"][: 1 + bool(masks)], channels="first")
    return lambda: sum(1 for _ in loader) and count


def torch_crops(folder, count, size, padding=0, masks=None):
    import torch
    from torchvision import transforms
    from torchvision.transforms import functional as F

    paths = paths_in(folder, count)

    class Crops(torch.utils.data.Dataset):
        def __len__(self):
            return count

        def __getitem__(self, index):
            pictures = [Image.open(paths[index]).convert("RGB")]
            pictures += [Image.open(masks / Path(paths[index]).name)] if masks else []
            pictures = [F.pad(picture, padding) for picture in pictures] if padding else pictures
            box = transforms.RandomCrop.get_params(pictures[0], (size, size))
            pictures = [F.crop(picture, *box) for picture in pictures]
            image, *mask = map(F.hflip, pictures) if torch.rand(1) < 0.5 else pictures
            return F.normalize(F.to_tensor(image), MEAN, STD, True), *map(F.pil_to_tensor, mask)

    loader = torch.utils.data.DataLoader(
        Crops(), BATCH, True, num_workers=CORES, persistent_workers=True, multiprocessing_context="fork"
    )
    return lambda: sum(len(batch[0]) for batch in loader)


def crops(title, *arguments, **options):
    builds = {"stoker": stoker_crops, "DataLoader, torchvision on Pillow": torch_crops}
    compete(title, {name: partial(build, *arguments, **options) for name, build in builds.items()}, rounds=3)


def masks(scratch, count=512):
    camvid = REAL / "camvid"
    crops("Crops of CamVid's PNGs and their masks", camvid / "train", count, 256, masks=camvid / "trainannot")


def tiny(scratch, count=8192):
    tiles = [photo.resize((128, 128)) for photo in photos(64)]
    boxes = [(32 * x, 32 * y, 32 * x + 32, 32 * y + 32) for x, y in np.ndindex(4, 4)]
    folder = saved(scratch / "tiny", [tile.crop(box) for tile in tiles for box in boxes])
    crops("CIFAR's recipe from PNGs of 32x32", folder, count, 32, padding=4)


def large(scratch, count=128):
    """The size of Cityscapes' frames, tiled from the photos so that they have real detail."""
    tiles = np.array([photo.resize((512, 512)) for photo in photos(32)]).reshape(4, 2, 4, 512, 512, 3)
    frames = [Image.fromarray(frame.swapaxes(1, 2).reshape(1024, 2048, 3)) for frame in tiles]
    folder = saved(scratch / "large", frames)
    builds = {
        "stoker": partial(stoker_epoch, folder, count),
        "DataLoader, torchvision on Pillow": partial(torch_epoch, paths_in(folder, count), True, CORES),
    }
    compete("The training recipe from PNGs of 2048x1024", builds, rounds=2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recipe, masks, tiny, large)}
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or parts:
            parts[part](Path(name))
