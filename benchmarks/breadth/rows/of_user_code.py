"""The user's own Python, for each row, and Hugging Face's datasets."""

import io
import random
from functools import partial, wraps

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, workload
from stoker import transforms as T

ROWS, BATCH = 4096, 64
WIDTHS = {"16 floats": 16, "16,384": 16_384}
SIDES = {"32 px": 32, "256 px": 256}


def table(width):
    rows = ROWS if width < 1000 else ROWS // 4
    return np.random.default_rng(0).random((rows, width), np.float32), np.arange(rows) % 10


def pictures(side):
    """Smooth, so that they compress as photos do."""
    coarse = np.random.default_rng(0).integers(0, 256, (512 if side < 100 else 128, 8, 8, 3), np.uint8)
    return np.stack([Image.fromarray(picture).resize((side, side)) for picture in coarse])


class Pairs(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = torch.from_numpy(x), torch.from_numpy(y)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


def tensors(x, y):
    """stoker cannot see that these are only looked up, so it copies each as it comes."""
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    return Items(len(x), lambda row: (x[row], y[row]))


def dicts(x, y):
    return Items(len(x), lambda row: {"x": x[row], "label": int(y[row]), "name": f"row {row}"})


def nested(x, y):
    return Items(len(x), lambda row: {"x": x[row], "target": {"box": x[row, :4], "label": y[row]}})


def drawing(x, y):
    return Items(len(x), lambda row: (x[row] * random.random() + np.random.normal(), y[row]))


def split_tensors(x, y):
    return Subset(TensorDataset(torch.from_numpy(x), torch.from_numpy(y)), list(range(len(x) // 5, len(x))))


def wrapped(make, width, folder):
    items = make(*table(width))
    return loops(stoker.from_dataset(items), items, BATCH)


for title, make in {
    "rows of two tensors": Pairs,
    "pairs of tensors from a function": tensors,
    "dicts of arrays, numbers and text": dicts,
    "nested dicts": nested,
    "items that draw from `random` and NumPy": drawing,
    "a `Subset` of a `TensorDataset`": split_tensors,
    "a `ConcatDataset`": lambda x, y: ConcatDataset([dicts(x[::2], y[::2]), dicts(x[1::2], y[1::2])]),
}.items():
    workload(f"`from_dataset` over {title}", "from_dataset", Goal.USERS, WIDTHS)(wraps(wrapped)(partial(wrapped, make)))


@workload("The labels of a `from_dataset`", "from_dataset", Goal.USERS, WIDTHS)
def labels(width, folder):
    items = dicts(*table(width))
    return Contest(
        lambda: len(stoker.from_dataset(items).column("label")),
        {"a loop": lambda: len(np.array([items[row]["label"] for row in range(len(items))]))},
    )


@workload("`from_dataset` over an `ImageFolder`", "from_dataset", Goal.USERS, {"32 px": 32, "500 px": 500})
def image_folder(side, folder):
    from torchvision import datasets, transforms

    for row, pixels in enumerate(pictures(side)):
        (folder / str(row % 4)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / str(row % 4) / f"{row}.jpg")
    crop = transforms.RandomResizedCrop(min(side, 224))
    items = datasets.ImageFolder(folder, transforms.Compose([crop, transforms.ToTensor()]))
    return loops(stoker.from_dataset(items), items, 32)


@workload(
    "`from_dataset` over heavy Python, in processes",
    ("from_dataset", "executor=processes"),
    Goal.USERS,
    {"1,000 steps a row": 1000, "10,000": 10_000},
)
def heavy_python(steps, folder):
    # A local class travels whole, so no worker takes seconds to import this file, and torch with it.
    class Counted:
        def __len__(self):
            return 2_560_000 // steps

        def __getitem__(self, row):
            return np.float32([sum(step * row % 7 for step in range(steps))]), row

    items = Counted()
    return loops(stoker.from_dataset(items), items, 32, executor="processes")


def mapped(step, item, width, folder):
    x, y = table(width)
    rng = np.random.default_rng(0)
    return loops(step(stoker.from_arrays(x=x, y=y)), Items(len(x), lambda row: (item(x[row], rng), y[row])), BATCH)


def doubled(sample):
    return {"x": sample["x"] * 2}


def scaled(sample, rng):
    return {"x": sample["x"] * rng.random()}


for title, name, step, item in [
    ("`map`", "map", lambda data: data.map(doubled), lambda x, rng: x * 2),
    ("`map(random=True)`", "map", lambda data: data.map(scaled, random=True), lambda x, rng: x * rng.random()),
    ("`map_batch`", "map_batch", lambda data: data.map_batch(doubled), lambda x, rng: x * 2),
]:
    workload(title, f"Dataset.{name}", Goal.USERS, WIDTHS)(wraps(mapped)(partial(mapped, step, item)))


@workload("`filter`, then an epoch", "Dataset.filter", Goal.USERS, {"1,000 rows": 1000, "50,000": 50_000})
def filtered(rows, folder):
    x, y = np.zeros((rows, 16), np.float32), np.arange(rows) % 10
    data, items = stoker.from_arrays(x=x, y=y), Items(rows, lambda row: (x[row], y[row]))

    def ours():
        return epoch(stoker.Loader(data.filter(lambda sample: sample["y"] < 5), BATCH, shuffle=True, to="torch"))

    def plain():
        kept = Subset(items, [row for row in range(rows) if y[row] < 5])
        return epoch(torch.utils.data.DataLoader(kept, BATCH, shuffle=True))

    return Contest(ours, {"a list of rows, DataLoader": plain})


def transformed(pixels, step, item):
    data = stoker.from_arrays(image=pixels).cast(image=stoker.Image()).transform(step)
    return loops(data, Items(len(pixels), lambda row: item(pixels[row])), 32)


@workload("`T.Wrap` of Albumentations", "T.Wrap", Goal.USERS, SIDES)
def albumentations(side, folder):
    import albumentations as A

    steps = A.Compose([A.RandomCrop(side * 7 // 8, side * 7 // 8), A.HorizontalFlip(), A.RandomBrightnessContrast()])
    return transformed(pictures(side), T.Wrap(steps), lambda image: steps(image=image)["image"].transpose(2, 0, 1))


@workload("`T.Wrap` of torchvision", "T.Wrap", Goal.USERS, SIDES)
def torchvision(side, folder):
    from torchvision import transforms as V

    steps = V.Compose([V.RandomCrop(side * 7 // 8), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(0.5, 0.25)])
    return transformed(pictures(side), T.Wrap(steps), lambda image: steps(Image.fromarray(image)))


@workload("`T.Wrap` of a function", "T.Wrap", Goal.USERS, SIDES)
def function(side, folder):
    return transformed(pictures(side), T.Wrap(np.invert, takes="array"), lambda x: np.invert(x).transpose(2, 0, 1))


def on_disk(folder, columns):
    import datasets

    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns).save_to_disk(folder / "data")
    return datasets.load_from_disk(folder / "data")


@workload("Hugging Face text", "from_dataset", Goal.OWN, {"10 words": 10, "1,000": 1000})
def text(words, folder):
    source = on_disk(folder, {"text": [f"{row} " * words for row in range(ROWS)], "label": np.arange(ROWS) % 2})
    return loops(stoker.from_dataset(source), source, BATCH)


def padded(samples):
    ids = [torch.tensor(sample["ids"]) for sample in samples]
    return pad_sequence(ids, batch_first=True), torch.tensor([sample["label"] for sample in samples])


@workload("Hugging Face tokens, padded", "from_dataset", Goal.OWN, {"16 tokens": 16, "512": 512})
def tokens(length, folder):
    lengths = np.random.default_rng(0).integers(length // 2, length + 1, ROWS // 4)
    source = on_disk(folder, {"ids": [np.arange(count) for count in lengths], "label": lengths % 2})
    return loops(stoker.from_dataset(source), source, BATCH, {"collate_fn": padded})


@workload("Hugging Face images", "from_dataset", Goal.OWN, SIDES)
def images(side, folder):
    import datasets

    pixels = pictures(side)
    files = [io.BytesIO() for _ in pixels]
    for file, picture in zip(files, pixels, strict=True):
        Image.fromarray(picture).save(file, "PNG" if side < 100 else "JPEG")
    source = on_disk(folder, {"image": [file.getvalue() for file in files], "label": np.arange(len(files)) % 2})
    source = source.cast_column("image", datasets.Image())
    return loops(stoker.from_dataset(source), source.with_format("torch"), 32)
