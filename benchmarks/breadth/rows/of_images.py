"""Reading images, and the transforms on them."""

import io
import time
from functools import cache, partial
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import pandas as pd
import timm.data
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, loops, workload
from stoker import transforms as T

SIDES = {"32x32": 32, "256x256": 256}
MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD
# As torch's workers and Albumentations' manual would have it.
cv2.setNumThreads(1)


@cache
def scenes(side: int, channels: int = 3, dtype: str = "uint8") -> np.ndarray:
    """Smooth shapes with some grain, which compress about as photos do."""
    random = np.random.default_rng(0)
    coarse = random.random((16, 8, 8, channels), np.float32)
    smooth = np.stack([cv2.resize(one, (side, side)).reshape(side, side, -1) for one in coarse])
    shares = 0.95 * smooth + 0.05 * random.random(smooth.shape, np.float32)
    return (shares * (1 if dtype == "float32" else np.iinfo(dtype).max)).astype(dtype)


def add_row(title: str, covers, goal: Goal, build, *arguments) -> None:
    workload(title, covers, goal, SIDES)(lambda side, folder: build(*arguments, side, folder))


def rows_and_batch(side: int) -> tuple[int, int]:
    return (1024, 128) if side < 100 else (128, 16)


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(np.atleast_3d(array))).permute(2, 0, 1)


def on_array(transform):
    return lambda image: tensor(transform(image))


def albumentations(*steps):
    transform = steps[0] if len(steps) == 1 else A.Compose(list(steps))
    return "Albumentations", on_array(lambda image: transform(image=image)["image"])


def opencv(function):
    return "OpenCV", on_array(function)


def on_tensor(transform):
    return "torchvision", lambda image: transform(tensor(image))


def on_pillow(transform):
    return "Pillow", lambda image: tensor(np.array(transform(Image.fromarray(image))))


def either(transform):
    return [on_tensor(transform), on_pillow(transform)]


def beside_the_fastest(data, ways, item, batch_size: int, **options) -> Contest:
    """Epochs of `data`, beside the quickest of several named ways of making a sample with `item(way, row)`."""

    def seconds(way) -> float:
        item(way[1], 0)
        start = time.thread_time()
        for row in range(24):
            item(way[1], row)
        return time.thread_time() - start

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    name, way = min(ways, key=seconds) if len(ways) > 1 else ways[0]
    torch.set_num_threads(threads)
    contest = loops(data, Items(len(data), partial(item, way)), batch_size, **options)
    contest.plain = {f"{name} in a {loader}": turn for loader, turn in contest.plain.items()}
    return contest


def in_memory(side: int, *form):
    count, batch_size = rows_and_batch(side)
    images = np.resize(scenes(side, *form), (count, *scenes(side, *form).shape[1:]))
    data = stoker.from_arrays(image=images, label=np.arange(count) % 10).cast(image=stoker.Image())
    return images, data, batch_size


def stepping(make, form, side: int, folder: Path) -> Contest:
    images, data, batch_size = in_memory(side, *form)
    steps, *ways = make(side)
    data = data.transform(*steps if isinstance(steps, list) else [steps])
    return beside_the_fastest(data, ways, lambda way, row: (way(images[row]), row % 10), batch_size)


def shrunk(side: int) -> int:
    return side * 7 // 8


def area(side: int):
    """OpenCV's way of shrinking with antialiasing."""
    return opencv(partial(cv2.resize, dsize=(side, side), interpolation=cv2.INTER_AREA))


def jitter(side):
    amounts = 0.4, 0.4, 0.4, 0.1
    return T.ColorJitter(*amounts), albumentations(A.ColorJitter(*amounts, p=1)), on_tensor(v2.ColorJitter(*amounts))


def blur(side):
    return T.GaussianBlur(5), albumentations(A.GaussianBlur((5, 5), (0.1, 2), p=1))


def rotation(side):
    return T.RandomRotation(30, "bilinear"), albumentations(A.Rotate(30, p=1))


def zoom(side):
    size = (shrunk(side),) * 2
    plain = A.RandomResizedCrop(size, area_for_downscale="image")
    return T.RandomResizedCrop(size), albumentations(plain), on_tensor(v2.RandomResizedCrop(size))


def flip_and_crop(side):
    steps = [T.RandomCrop(shrunk(side)), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25, scale=1)]
    plain = A.RandomCrop(shrunk(side), shrunk(side)), A.HorizontalFlip(), A.Normalize(0.5, 0.25, 1)
    return steps, albumentations(*plain)


def views(side):
    """As in SimCLR."""

    def chain(of):
        colours = of.RandomApply([of.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), of.RandomApply([of.Grayscale(3)], 0.2)
        return [of.RandomResizedCrop(shrunk(side)), *colours, of.RandomApply([of.GaussianBlur(5)])]

    colours = A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8), A.ToGray(p=0.2), A.GaussianBlur((5, 5), (0.1, 2))
    plain = albumentations(A.RandomResizedCrop((shrunk(side),) * 2), *colours, A.Normalize(MEAN, STD))
    return [*chain(T), T.Normalize(MEAN, STD)], plain


#: For each transform, a function from the images' side to stoker's steps and the plain ways.
STEPS = {
    "Resize": lambda n: (T.Resize(shrunk(n)), area(shrunk(n)), on_tensor(v2.Resize(shrunk(n)))),
    "CenterCrop": lambda n: (T.CenterCrop(shrunk(n)), on_tensor(v2.CenterCrop(shrunk(n)))),
    "RandomCrop": lambda n: (
        T.RandomCrop(n, 4, padding_mode="reflect"),
        albumentations(A.Pad(4, border_mode=cv2.BORDER_REFLECT_101), A.RandomCrop(n, n)),
        on_tensor(v2.RandomCrop(n, 4, padding_mode="reflect")),
    ),
    "RandomResizedCrop": zoom,
    "PadToSize": lambda n: (
        T.PadToSize(n + 8, fill=114),
        opencv(lambda image: cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_CONSTANT, value=(114,) * 3)),
    ),
    "RandomHorizontalFlip": lambda n: (T.RandomHorizontalFlip(), albumentations(A.HorizontalFlip())),
    "RandomVerticalFlip": lambda n: (T.RandomVerticalFlip(), albumentations(A.VerticalFlip())),
    "RandomRotate90": lambda n: (T.RandomRotate90(), albumentations(A.RandomRotate90(p=1))),
    "RandomRotation": rotation,
    "RandomAffine": lambda n: (
        T.RandomAffine(15, (0.1, 0.1), (0.9, 1.1)),
        albumentations(A.Affine((0.9, 1.1), (-0.1, 0.1), rotate=(-15, 15), interpolation=cv2.INTER_NEAREST, p=1)),
        on_pillow(v2.RandomAffine(15, (0.1, 0.1), (0.9, 1.1))),
    ),
    "ColorJitter": jitter,
    "Grayscale": lambda n: (T.Grayscale(), opencv(partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY))),
    "GaussianBlur": blur,
    "RandomGrayscale": lambda n: (T.RandomGrayscale(0.2), albumentations(A.ToGray(p=0.2))),
    "RandomSolarize": lambda n: (
        T.RandomSolarize(128),
        albumentations(A.Solarize()),
        on_tensor(v2.RandomSolarize(128)),
    ),
    "RandomErasing": lambda n: (T.RandomErasing(), albumentations(A.Erasing()), on_tensor(v2.RandomErasing())),
    "Normalize": lambda n: (T.Normalize(MEAN, STD), albumentations(A.Normalize(MEAN, STD))),
    "SplitChannels": lambda n: (
        T.SplitChannels("image", {"image": [0, 1], "depth": 2}),
        ("Slices", lambda image: (tensor(image)[:2], tensor(image)[2])),
    ),
    "RandAugment": lambda n: (T.RandAugment(), *either(v2.RandAugment())),
    "TrivialAugmentWide": lambda n: (T.TrivialAugmentWide(), *either(v2.TrivialAugmentWide())),
    "AutoAugment": lambda n: (T.AutoAugment(), *either(v2.AutoAugment())),
    "TimmRandAugment": lambda n: (
        T.TimmRandAugment("rand-m9-mstd0.5-inc1"),
        on_pillow(timm.data.rand_augment_transform("rand-m9-mstd0.5-inc1", {})),
    ),
    "RandomApply": lambda n: (T.RandomApply([T.Grayscale(3)]), albumentations(A.ToGray())),
    "RandomChoice": lambda n: (
        T.RandomChoice([T.GaussianBlur(5), T.Grayscale(3)]),
        albumentations(A.OneOf([A.GaussianBlur((5, 5), (0.1, 2)), A.ToGray()], p=1)),
    ),
}
for name, make in STEPS.items():
    add_row(f"`{name}`", f"T.{name}", Goal.OWN, stepping, make, ())

#: A title, the steps, and the images' channels and type.
OTHER_PIXELS = [
    ("SimCLR's chain of transforms", views, ()),
    ("`ColorJitter` on floats", jitter, (3, "float32")),
    ("`GaussianBlur` on floats", blur, (3, "float32")),
    ("`RandomRotation` on 16-bit images", rotation, (1, "uint16")),
    ("`RandomResizedCrop` on floats", zoom, (3, "float32")),
    ("Crop, flip and `Normalize` on 12 bands of 16 bits", flip_and_crop, (12, "uint16")),
]
for title, make, form in OTHER_PIXELS:
    add_row(title, (), Goal.OWN, stepping, make, form)


def mixing(name: str, side: int, folder: Path) -> Contest:
    images, data, batch_size = in_memory(side)
    data = data.transform(T.Normalize(), getattr(T, name)(num_classes=10))
    mix = getattr(v2, name)(num_classes=10)

    def collate(samples):
        images, labels = torch.utils.data.default_collate(samples)
        return mix(images / 255, labels)

    return loops(
        data, Items(len(data), lambda row: (tensor(images[row]), row % 10)), batch_size, {"collate_fn": collate}
    )


for name in ("MixUp", "CutMix"):
    add_row(f"`{name}`", f"T.{name}", Goal.OWN, mixing, name)


@workload("Rotation, crop and flip with masks", (), Goal.OWN, SIDES)
def with_masks(side, folder):
    images, data, batch_size = in_memory(side)
    masks, size = images[..., 0] // 64, shrunk(side)
    data = data.with_columns(mask=masks).cast(mask=stoker.Mask())
    data = data.transform(T.RandomRotation(30, "bilinear"), T.RandomCrop(size), T.RandomHorizontalFlip())
    plain = A.Compose([A.Rotate(30, p=1), A.RandomCrop(size, size), A.HorizontalFlip()])

    def item(way, row):
        made = way(image=images[row], mask=masks[row])
        return tensor(made["image"]), torch.from_numpy(np.ascontiguousarray(made["mask"])), row % 10

    return beside_the_fastest(data, [("Albumentations", plain)], item, batch_size)


def written(folder: Path, suffix: str, images: np.ndarray, count: int) -> list[str]:
    """Files in a folder for each of four classes."""
    contents = []
    for image in images:
        Image.fromarray(image.squeeze()).save(stored := io.BytesIO(), Image.registered_extensions()[suffix])
        contents.append(stored.getvalue())
    paths = [folder / f"class{row % 4}" / f"{row}{suffix}" for row in range(count)]
    for row, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents[row % len(contents)])
    return list(map(str, paths))


def decoders(mode: str | None):
    flag = {"RGB": cv2.IMREAD_COLOR_RGB, "L": cv2.IMREAD_GRAYSCALE, None: cv2.IMREAD_UNCHANGED}[mode]

    def by_pillow(path):
        picture = Image.open(path)
        return np.array(picture.convert(mode) if mode else picture)

    return [("OpenCV", partial(cv2.imread, flags=flag)), ("Pillow", by_pillow)]


def reading(suffix: str, mode: str | None, form, side: int, folder: Path) -> Contest:
    count, batch_size = rows_and_batch(side)
    paths = written(folder, suffix, scenes(side, *form), count)
    data = stoker.read_images(folder, mode=mode)
    return beside_the_fastest(data, decoders(mode), lambda way, row: (tensor(way(paths[row])), row % 4), batch_size)


#: What the files are, their suffix, the mode, the images' channels and type, and whose work the decoding is.
FILES = [
    ("JPEGs", ".jpg", "RGB", (), Goal.OWN),
    ("grey JPEGs", ".jpg", "L", (1,), Goal.OWN),
    ("PNGs", ".png", "RGB", (), Goal.OWN),
    ("RGBA PNGs", ".png", None, (4,), Goal.OWN),
    ("16-bit PNGs", ".png", None, (1, "uint16"), Goal.OWN),
    ("WebP files", ".webp", "RGB", (), Goal.LIBRARY),
    ("TIFFs", ".tif", "RGB", (), Goal.LIBRARY),
    ("BMPs", ".bmp", "RGB", (), Goal.LIBRARY),
]
for title, *arguments, goal in FILES:
    add_row(f"A folder of {title}", "read_images", goal, reading, *arguments)


@workload("JPEGs with PNG masks", "read_images", Goal.OWN, SIDES)
def files_with_masks(side, folder):
    count, batch_size = rows_and_batch(side)
    images = written(folder / "images", ".jpg", scenes(side), count)
    masks = written(folder / "masks", ".png", cv2.blur(scenes(side)[0], (5, 5)).transpose(2, 0, 1) // 64, count)
    data = stoker.read_images(folder / "images", masks=folder / "masks")

    def item(ways, row):
        return tensor(ways[0](images[row])), torch.from_numpy(ways[1](masks[row])), row % 4

    ways = [(name, (image, mask)) for (name, image), (_, mask) in zip(decoders("RGB"), decoders(None), strict=True)]
    return beside_the_fastest(data, ways, item, batch_size)


@workload("JPEGs from a table of paths", "read_images", Goal.OWN, SIDES)
def files_in_a_table(side, folder):
    count, batch_size = rows_and_batch(side)
    paths = written(folder, ".jpg", scenes(side), count)
    pd.DataFrame({"file": paths, "label": np.arange(count) % 4}).to_csv(folder / "files.csv", index=False)
    data = stoker.read_images(folder / "files.csv", path="file")
    return beside_the_fastest(data, decoders("RGB"), lambda way, row: (tensor(way(paths[row])), row % 4), batch_size)


@workload("Opening a folder of images", "read_images", Goal.ONCE, {"200 files": 200, "5,000": 5000})
def opening(count, folder):
    written(folder, ".jpg", scenes(32), count)

    def ours():
        return len(next(iter(stoker.Loader(stoker.read_images(folder), 64, shuffle=True, to="torch")))["label"])

    def plain():
        images = torchvision.datasets.ImageFolder(folder, v2.PILToTensor())
        return len(next(iter(torch.utils.data.DataLoader(images, 64, shuffle=True)))[1])

    return Contest(ours, {"ImageFolder": plain})


def one_by_one(suffix: str, side: int, folder: Path) -> Contest:
    paths = written(folder, suffix, scenes(side), 16)

    def turn(read):
        return lambda: len(list(map(read, paths)))

    return Contest(turn(partial(stoker.imread, mode="BGR")), {"cv2.imread": turn(cv2.imread)})


for title, suffix in [("a JPEG", ".jpg"), ("a PNG", ".png")]:
    add_row(f"`imread` of {title}", "imread", Goal.ONCE, one_by_one, suffix)
