"""Train on five folds, score the out-of-fold predictions, and write a submission with test-time augmentation.

Usage: python examples/cross_validation.py [FOLDER] [--epochs 6] [--run runs/cross_validation]

FOLDER is laid out as in a competition: `train` has a subfolder a class, `test` has the pictures to predict, and
the column `id` of `sample_submission.csv` names those, in the order to hand in. Without it, all are generated.
It needs stoker's `train` extra.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from shapes import write_shapes
from torch import nn

import stoker
from stoker import transforms as T

PREPARE = T.Resize((32, 32)), T.Normalize(0.7, 0.2)
#: The views whose predictions are averaged.
VIEWS = [], [T.RandomHorizontalFlip(1)], [T.RandomVerticalFlip(1)]


def trained(data: stoker.Dataset, epochs: int) -> nn.Module:
    layers = nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(16, len(data.classes)))
    data = data.transform(T.RandomHorizontalFlip(), T.RandomVerticalFlip())
    loader = stoker.Loader(data, 16, shuffle=True, to="torch", device="auto", fields=("image", "label"))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    stoker.train.fit(model, optimizer, loader, epochs=epochs, loss=nn.CrossEntropyLoss())
    return model.eval()


@torch.no_grad()
def predicted(model: nn.Module, data: stoker.Dataset) -> np.ndarray:
    """Each row's class probabilities, averaged over the views."""
    form = {"to": "torch", "device": "auto", "fields": "image", "world_size": 1}
    loaders = (stoker.Loader(data.transform(*view), 64, **form) for view in VIEWS)
    return np.mean([torch.cat([model(images).softmax(1).cpu() for images in loader]) for loader in loaders], axis=0)


def main(argv: list[str] | None = None) -> np.ndarray:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--run", default="runs/cross_validation")
    options = parser.parse_args(argv)
    run = stoker.train.Run(options.run, part="" if options.folder else "generated")
    folder = options.folder or generated(run.output)

    data = stoker.read_images(folder / "train").transform(*PREPARE)
    # Read through the sample's own rows, the pictures come in its order. As text, an id such as 007 stays as it is.
    sample = stoker.read_table(folder / "sample_submission.csv", types={"id": str}).select("id")
    test = stoker.read_images(sample, root=folder / "test", path="id").transform(*PREPARE)

    torch.manual_seed(0)
    out_of_fold, votes = np.zeros((len(data), len(data.classes))), []
    for train, validation in data.folds(5, stratify="label"):
        model = trained(train, options.epochs)
        out_of_fold[validation.indices] = predicted(model, validation)
        votes.append(predicted(model, test))

    print(f"out-of-fold accuracy: {(out_of_fold.argmax(1) == data.column('label')).mean():.3f}")
    names = np.array(data.classes)[np.mean(votes, axis=0).argmax(1)]
    with open(run.output / "submission.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "label"), *zip(test.column("id"), names, strict=True)])
    print(f"the submission is in {file.name}")
    return out_of_fold


def generated(root: Path) -> Path:
    """Shapes, and a sample submission that lists the test pictures in no particular order."""
    write_shapes(root / "train", each=20, width=64, height=48)
    test = stoker.read_images(write_shapes(root / "test", each=5, width=80, height=60))
    names = np.random.default_rng(0).permutation(test.column("path").tolist())
    (root / "sample_submission.csv").write_text("id,label\n" + "".join(f"{name},circle\n" for name in names))
    return root


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
