"""Teach a pretrained ResNet-18 new classes, export it, and serve it from raw files.

Usage: python examples/flowers.py [FOLDER] [--run FOLDER]

FOLDER has `train` and `val`, each with a subfolder a class. Without it, the pictures are generated.
It needs stoker's `train` extra and timm, and downloads a ResNet-18.
"""

import argparse
from pathlib import Path

import timm
import torch
from shapes import write_shapes

import stoker
from stoker import transforms as T


def accuracy(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (scores.argmax(1) == labels).float().mean()


def main(argv: list[str] | None = None) -> stoker.train.History:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--run", help="the run folder; by default, runs/ and FOLDER's name")
    options = parser.parse_args(argv)
    run = stoker.train.Run(options.run or Path("runs", options.folder.resolve().name if options.folder else "shapes"))

    if options.folder:
        train = stoker.read_images(options.folder / "train")
        val = stoker.read_images(options.folder / "val")
    else:
        train, val = stoker.read_images(write_shapes(run.output / "shapes", each=20)).split(0.8, 0.2, stratify="label")
    steps = T.Resize(224), T.CenterCrop(224), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
    train, val = train.transform(*steps), val.transform(*steps)

    # Only a new last layer learns, so each picture goes through the others once, which a CPU does in seconds.
    device = stoker.torch.best_device()
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval().to(device)

    @torch.no_grad()
    def features(data: stoker.Dataset, shuffle: bool) -> stoker.Loader:
        images = stoker.Loader(data, 8, to="torch", device=device, fields="image", world_size=1)
        data = data.with_columns(features=torch.cat([resnet(batch).cpu() for batch in images]))
        return stoker.Loader(data, 32, shuffle=shuffle, to="torch", device=device, fields=("features", "label"))

    torch.manual_seed(0)
    head = torch.nn.Linear(resnet.num_features, len(train.classes))
    history = stoker.train.fit(
        head,
        torch.optim.Adam(head.parameters(), lr=0.005),
        features(train, shuffle=True),
        features(val, shuffle=False),
        epochs=25,
        loss=torch.nn.CrossEntropyLoss(),
        metrics={"accuracy": accuracy},
        run=run,
    )

    if run.writes:
        path = stoker.train.export(torch.nn.Sequential(resnet, head), val, run=run, assets=[run.output / "loss.png"])
        print(f"validation accuracy {history.best['val_accuracy']:.0%}\nto predict, run: stoker predict {path} FOLDER")

        # A server needs only these lines.
        photo = (options.folder / "val" if options.folder else run.output / "shapes") / val.column("path")[0]
        bundle = stoker.train.load(path)
        print(photo, "is", bundle.classes[bundle.predict(photo)[0].argmax()])
    return history


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
