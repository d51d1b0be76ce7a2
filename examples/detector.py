"""Train a torchvision detector on COCO annotations, and score it with pycocotools.

Usage: python examples/detector.py [TRAIN.json VALID.json] [--epochs 6] [--run runs/detector]

The pictures lie beside each file, or where COCO and CVAT put them. Without the files, both sets are generated.
The model is a tiny FCOS, so that a CPU trains it in seconds. For real work, take one such as
`torchvision.models.detection.fasterrcnn_resnet50_fpn(num_classes=len(train.classes))`, and a larger `--size`.
It needs torchvision, and stoker's `train` and `detection` extras.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator

import stoker
from stoker import transforms as T


def detector(classes: int, size: int) -> nn.Module:
    backbone = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1))
    backbone.out_channels = 32
    return FCOS(backbone, classes, size, size, anchor_generator=AnchorGenerator(((8,),), ((1.0,),)))


def mean_average_precision(model: nn.Module, loader: stoker.Loader, annotations: Path) -> float:
    results = []
    with torch.no_grad():
        for batch in loader:
            # The boxes go back onto the original pictures, and the labels to the file's category ids.
            results += loader.coco_results(batch, model(batch[0]))
    if not results:
        return 0.0
    truth = COCO(annotations)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return float(scoring.stats[0])


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", nargs="?", type=Path)
    parser.add_argument("valid", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--run", default="runs/detector")
    options = parser.parse_args(argv)
    if options.train and not options.valid:
        parser.error("TRAIN.json needs a VALID.json")
    run = stoker.train.Run(options.run, part="" if options.train else "generated")
    train_file = options.train or generated(run.output / "train", 96)
    valid_file = options.valid or generated(run.output / "valid", 16)

    # The model normalises the pixels itself, so there is no T.Normalize.
    train_data = stoker.read_coco(train_file).transform(T.RandomHorizontalFlip(), T.Letterbox(options.size))
    valid_data = stoker.read_coco(valid_file).transform(T.Letterbox(options.size))
    form = {"to": "torch", "device": "auto", "fields": stoker.Detection("torchvision")}
    train, valid = stoker.Loader(train_data, 8, shuffle=True, **form), stoker.Loader(valid_data, 8, **form)

    torch.manual_seed(0)
    model = detector(len(train.classes), options.size)
    stoker.train.fit(model, torch.optim.Adam(model.parameters(), 0.003), train, valid, epochs=options.epochs, run=run)
    score = mean_average_precision(model, valid, valid_file)
    print(f"mAP is {score:.3f}")
    return score


def generated(folder: Path, count: int) -> Path:
    """Red and blue rectangles on pictures of several sizes."""
    rng, images, objects = np.random.default_rng(count), [], []
    categories = [{"id": 1, "name": "red"}, {"id": 3, "name": "blue"}]
    folder.mkdir(exist_ok=True)
    for number in range(count):
        picture, category = Image.new("RGB", (160, int(rng.integers(100, 160))), "white"), categories[number % 2]
        left, top, width, height = bbox = rng.integers([0, 0, 35, 35], [100, 40, 60, 60]).tolist()
        ImageDraw.Draw(picture).rectangle((left, top, left + width - 1, top + height - 1), category["name"])
        picture.save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 160, "height": picture.height})
        facts = {"category_id": category["id"], "bbox": bbox, "area": width * height, "iscrowd": 0}
        objects.append({"id": number + 1, "image_id": number, **facts})
    file = folder / "annotations.json"
    file.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    return file


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
