"""Hugging Face datasets of JPEGs and of tokens: `python -m benchmarks.formats.huggingface`."""

import tempfile

import datasets
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

import stoker
from benchmarks.compare import race, report
from stoker import transforms as T
from tests.samples import encoded, photo

PICTURES, TEXTS = 1024, 16_000


def epoch_of(loader):
    def epoch():
        for _ in loader:
            pass
        return len(loader.dataset)

    return epoch


def mapped(source, folder):
    source.save_to_disk(folder)
    return datasets.load_from_disk(folder)


def pictures(folder):
    files = [{"bytes": encoded(photo(375, 500, n), quality=90), "path": None} for n in range(64)]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(num_classes=10))
    columns = {"image": files * (PICTURES // 64), "label": np.arange(PICTURES) % 10}
    source = mapped(datasets.Dataset.from_dict(columns, features), folder)
    tone = T.IMAGENET_MEAN, T.IMAGENET_STD
    data = stoker.from_dataset(source).transform(T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(*tone))
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    recipe = v2.Compose([*steps, v2.Normalize(*tone, inplace=True)])

    def transform(batch):
        contents = (torch.frombuffer(bytearray(cell["bytes"]), dtype=torch.uint8) for cell in batch["image"])
        return {**batch, "image": [recipe(decode_jpeg(content, ImageReadMode.RGB)) for content in contents]}

    theirs = source.cast_column("image", datasets.Image(decode=False)).with_transform(transform)
    contenders = {
        "stoker": epoch_of(stoker.Loader(data, 64, shuffle=True, to="torch", workers=2)),
        "DataLoader, v2 on uint8": epoch_of(DataLoader(theirs, 64, True, num_workers=2, persistent_workers=True)),
    }
    report("JPEGs of 500x375, the training recipe, two workers", race(contenders, 3), unit="Images")


def tokens(folder):
    rng = np.random.default_rng(0)
    columns = {"ids": [rng.integers(0, 30_000, n) for n in rng.integers(16, 256, TEXTS)], "label": np.arange(TEXTS) % 2}
    source = mapped(datasets.Dataset.from_dict(columns), folder)

    def collate(rows):
        return pad_sequence([row["ids"] for row in rows], True), torch.stack([row["label"] for row in rows])

    theirs = source.with_format("torch")
    contenders = {
        "stoker": epoch_of(stoker.Loader(stoker.from_dataset(source), 64, shuffle=True, to="torch")),
        "DataLoader": epoch_of(DataLoader(theirs, 64, True, collate_fn=collate)),
        "DataLoader, two workers": epoch_of(
            DataLoader(theirs, 64, True, collate_fn=collate, num_workers=2, persistent_workers=True)
        ),
    }
    report("16 to 255 tokens a row, padded in batches of 64", race(contenders, 3), unit="Rows")


if __name__ == "__main__":
    datasets.disable_progress_bars()
    for benchmark in (pictures, tokens):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(folder)
