import json
from pathlib import Path

import torch
import torchvision

from tests.samples import encoded, photo

for split in ("train", "valid"):
    Path("downloaded", split).mkdir(parents=True)
    for number in range(2):
        Path("downloaded", split, f"{number}.jpg").write_bytes(encoded(photo(60, 100, number)))
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 60, "width": 100} for n in range(2)],
        "annotations": [
            {"id": n + 1, "image_id": n, "category_id": 1, "bbox": [10, 10, 30, 20], "area": 600, "iscrowd": 0}
            for n in range(2)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }
    Path("downloaded", split, "_annotations.coco.json").write_text(json.dumps(document))


def offline(num_classes, build=torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn):
    """The page's model, once, without the download of its backbone's weights."""
    setattr(torchvision.models.detection, build.__name__, build)
    torch.manual_seed(0)
    return build(num_classes=num_classes, weights_backbone=None, min_size=64, box_score_thresh=0, rpn_score_thresh=0)


torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn = offline
