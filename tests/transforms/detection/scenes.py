"""Images whose objects are painted in, with every kind of column that has to follow them."""

import numpy as np

import stoker

SCHEMA = {
    "image": stoker.Image(),
    "mask": stoker.Mask(),
    "fine": stoker.Image(of="image"),
    "boxes": stoker.Boxes(),
    "labels": stoker.PerObject(),
    "masks": stoker.ObjectMasks(),
    "keypoints": stoker.Keypoints(flip_pairs=()),
    "row": stoker.Plain((), "int64"),
}


class Samples:
    def __init__(self, samples, schema=SCHEMA):
        self.samples, self.schema = samples, {name: schema[name] for name in samples[0]}

    def __len__(self):
        return len(self.samples)

    def read(self, rows, names):
        columns = {name: [self.samples[row][name] for row in rows] for name in names}
        return {name: np.array(values) if name == "row" else values for name, values in columns.items()}


def scene(row):
    """`row % 4` objects. The first channel and `mask` hold their labels, and the second channel the row."""
    random = np.random.default_rng(row)
    height, width, count = *random.integers(40, 70, 2).tolist(), row % 4
    image = random.integers(0, 256, (height, width, 3), np.uint8)
    image[..., 0], image[..., 1] = 0, row
    boxes, masks = np.zeros((count, 4), np.float32), np.zeros((count, height, width), np.uint8)
    labels = 4 * row + np.arange(count)
    for at in range(count):
        left, top = at * (width // count) + random.integers(3), random.integers(height // 2)
        right, bottom = (at + 1) * (width // count) - random.integers(3), top + random.integers(8, height // 2)
        boxes[at], masks[at, top:bottom, left:right] = (left, top, right, bottom), 1
        image[top:bottom, left:right, 0] = labels[at]
    centres = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, np.full(count, 2, np.float32)])
    pixels = {"image": image, "mask": image[..., 0].copy(), "fine": image.repeat(2, 0).repeat(2, 1)}
    return {**pixels, "boxes": boxes, "labels": labels, "masks": masks, "keypoints": centres[:, None], "row": row}


def scenes(count=16):
    return stoker.Dataset(Samples([scene(row) for row in range(count)]))


def loader_of(data, *names, batch_size=None, **options):
    names = names or tuple(data.schema)
    fields, collate = {name: name for name in names}, dict.fromkeys(names, list)
    return stoker.Loader(data, batch_size or len(data), fields=fields, collate=collate, **{"workers": 0, **options})


def samples_of(data, *names, epoch=0, **options):
    """A dict for each sample of the first batch, with nothing padded."""
    batch = loader_of(data, *names, **options).batch(epoch, 0)
    return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
