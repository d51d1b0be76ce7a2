"""Learn features without labels, as SimCLR does: two random views of a photo should be more alike than any others.

Usage: python examples/simclr.py [FOLDER] [--size 32] [--epochs 20]

FOLDER has a subfolder for each class. The labels only score the features. Without it, the pictures are generated.
It needs torch.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from shapes import write_shapes
from torch import nn

import stoker
from stoker import transforms as T

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)


def encoder() -> nn.Module:
    layers = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def contrastive_loss(a: torch.Tensor, b: torch.Tensor, temperature: float = 0.2) -> torch.Tensor:
    """Each view has to pick out its partner among all the other views of the batch."""
    points = nn.functional.normalize(torch.cat([a, b]))
    likeness = (points @ points.T / temperature).fill_diagonal_(-torch.inf)
    return nn.functional.cross_entropy(likeness, torch.arange(len(points), device=a.device).roll(len(a)))


def pretrain(data: stoker.Dataset, size: int, epochs: int) -> nn.Module:
    augment = [
        T.RandomResizedCrop(size, (0.3, 1)),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        T.RandomApply([T.Grayscale(3)], 0.2),
        T.RandomApply([T.GaussianBlur(size // 20 * 2 + 1)], 0.5),
    ]
    # Each photo is decoded once. Its two views go through the same transforms, with different random draws.
    pairs = data.transform(T.Views(a=augment, b=augment), NORMALIZE)
    loader = stoker.Loader(pairs, 32, shuffle=True, remainder="drop", to="torch", device="auto", fields=("a", "b"))
    model = encoder().to(loader.device)
    projected = nn.Sequential(model, nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32)).to(loader.device)
    optimizer = torch.optim.Adam(projected.parameters(), lr=3e-3)
    for epoch in range(epochs):
        total = 0.0
        for a, b in loader:
            loss = contrastive_loss(*projected(torch.cat([a, b])).chunk(2))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")
    return model.eval()


@torch.no_grad()
def features(model: nn.Module, data: stoker.Dataset, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each photo's features, averaged over it and its mirror image, and its label."""
    mirrored = T.Views(both=[[], [T.RandomHorizontalFlip(1)]])
    data = data.transform(T.Resize(size), T.CenterCrop(size), mirrored, NORMALIZE)
    found, labels = [], []
    # A list of chains is stacked: `both` is (samples, 2, channels, height, width).
    for both, label in stoker.Loader(data, 64, to="torch", device="auto", fields=("both", "label")):
        found.append(model(both.flatten(0, 1)).unflatten(0, both.shape[:2]).mean(1))
        labels.append(label)
    return nn.functional.normalize(torch.cat(found)), torch.cat(labels)


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--size", type=int, default=32, help="the views' side, in pixels")
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args(argv)

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        data = stoker.read_images(options.folder or write_shapes(Path(scratch), 40, 128, 96))
        train, val = data.split(0.8, 0.2, stratify="label")
        model = pretrain(train, options.size, options.epochs)
        (known, labels), (unknown, truth) = (features(model, part, options.size) for part in (train, val))
    accuracy = (labels[(unknown @ known.T).argmax(1)] == truth).float().mean().item()
    print(f"the nearest training photo has the right class for {accuracy:.0%} of the others")
    return accuracy


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
