"""Three pictures of different sizes, of which the second has no object."""

import numpy as np

import stoker

SIZES = [(40, 100), (48, 64), (60, 80)]
BOXES = [[[10, 10, 30, 30], [48, 4, 96, 36]], [], [[8, 12, 40, 52]]]
LABELS = [[0, 1], [], [1]]


def pictures():
    return [np.random.default_rng(row).integers(0, 256, (*size, 3), np.uint8) for row, size in enumerate(SIZES)]


def painted(row):
    masks = np.zeros((len(BOXES[row]), *SIZES[row]), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, BOXES[row], strict=True):
        mask[top:bottom, left:right] = 1
    return masks


def scenes(classes=("cat", "dog"), labels=LABELS, further=False):
    boxes = [np.array(own, np.float32).reshape(-1, 4) for own in BOXES]
    columns = {"image": pictures(), "boxes": boxes, "labels": [np.array(own, np.int64) for own in labels]}
    kinds = {"image": stoker.Image(), "boxes": stoker.Boxes(), "labels": stoker.PerObject(classes=classes)}
    if further:
        columns["masks"] = [painted(row) for row in range(3)]
        columns["keypoints"] = [np.insert(own.reshape(-1, 2, 2), 2, 2, axis=-1) for own in boxes]
        columns["crowd"] = [np.array(own, bool) for own in ([0, 1], [], [0])]
        kinds |= {"masks": stoker.ObjectMasks(), "keypoints": stoker.Keypoints(flip_pairs=[(0, 1)])}
        kinds["crowd"] = stoker.PerObject()
    return stoker.from_arrays(**columns, image_id=[7, 8, 9]).cast(**kinds)


def loader_of(data, style="torchvision", batch_size=3, **options):
    return stoker.Loader(data, batch_size, fields=stoker.Detection(style), **options)


def perfect(batch, style="torchvision"):
    """The batch's own targets, as each library's predictions."""
    if style == "torchvision":
        return [{**target, "scores": np.ones(len(target["boxes"]))} for target in batch[1]]
    if style == "transformers":
        return [
            {"boxes": corners(own["boxes"]), "labels": own["class_labels"], "scores": np.ones(len(own["boxes"]))}
            for own in batch["labels"]
        ]
    boxes = corners(batch["bboxes"]) * np.tile(batch["img"].shape[:1:-1], 2)
    rows = np.column_stack([boxes, np.ones(len(boxes)), batch["cls"]])
    return [rows[batch["batch_idx"] == slot] for slot in range(len(batch["img"]))]


def corners(boxes):
    boxes = np.asarray(boxes)
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def results_of(loader, style="torchvision"):
    return [result for batch in loader for result in loader.coco_results(batch, perfect(batch, style))]
