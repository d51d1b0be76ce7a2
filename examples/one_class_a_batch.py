"""Train a classifier on a folder of photos, one class a batch.

Usage: python examples/one_class_a_batch.py [FOLDER] [--size 160] [--epochs 2]

FOLDER has `train` and `val`, each with a subfolder a class. Without it, the pictures are generated.
It needs torch and timm, and downloads a ResNet-18.
"""

import argparse
import tempfile
from pathlib import Path

import timm
import torch
from shapes import write_shapes

import stoker
from stoker import transforms as T


def learn(train: stoker.Dataset, val: stoker.Dataset, size: int, epochs: int) -> float:
    normalize = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
    # transform reads nothing and changes nothing: it gives a new dataset, which has to be assigned.
    train = train.transform(T.RandomResizedCrop(size), T.RandomHorizontalFlip(), normalize)
    val = val.transform(T.Resize(size * 8 // 7), T.CenterCrop(size), normalize)
    # A class that is short of a batch is filled with repeats, which are False in `valid`.
    form = {"to": "torch", "device": "auto", "fields": ("image", "label", "valid")}
    loader = stoker.Loader(train, 64, order=stoker.ByClass(), remainder="fill", **form)
    # A look is free: training still starts with this batch.
    images, labels, _ = next(iter(loader))
    print(f"the first batch is {tuple(images.shape)}, of {train.classes[labels[0]]}")

    # Batch normalisation would take each class's own mean away, so the pretrained layers stay as they are.
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    resnet = resnet.eval().requires_grad_(False).to(loader.device)
    # Without centring, each step would pull every picture towards the latest class.
    mixed = stoker.Loader(train, 64, shuffle=True, to="torch", device="auto", fields="image")
    centre = resnet(next(iter(mixed))).mean(0)

    def features(images: torch.Tensor) -> torch.Tensor:
        return resnet(images) - centre

    head = torch.nn.Linear(resnet.num_features, len(train.classes), bias=False, device=loader.device)
    torch.nn.init.zeros_(head.weight)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.5)
    for epoch in range(epochs):
        for images, labels, valid in loader:
            loss = torch.nn.functional.cross_entropy(head(features(images))[valid], labels[valid])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            names = ", ".join(train.classes[label] for label in labels.unique())
            print(f"epoch {epoch}: {len(labels)} x {names} ({valid.sum()} without repeats), loss {loss.item():.2f}")

    held_out = stoker.Loader(val, 64, to="torch", device="auto", fields=("image", "label"))
    accuracy = sum((head(features(images)).argmax(1) == labels).sum().item() for images, labels in held_out) / len(val)
    print(f"validation accuracy {accuracy:.0%}\n{loader.stats}")
    return accuracy


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--size", type=int, default=160, help="the pictures' side, in pixels")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            train = stoker.read_images(options.folder / "train")
            val = stoker.read_images(options.folder / "val")
        else:
            train, val = stoker.read_images(write_shapes(Path(scratch), each=30)).split(0.8, 0.2, stratify="label")
        return learn(train, val, options.size, options.epochs)


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
