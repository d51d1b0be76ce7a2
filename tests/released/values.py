"""Class numbers, splits, permutations, keys and random draws, each as the public API gives it."""

import json
from pathlib import Path

import numpy as np

import stoker
from stoker import transforms as T

RECORDED = Path(__file__).with_name("values.json")
STORED = Path(__file__).with_name("stored")

SEED, EPOCH, BATCH_SIZE = 7, 2, 4
LABELS = [0, 1, 0, 2, 0, 1, 3, 0, 1, 0, 2, 0, 1, 0, 2, 3, 0, 1, 0, 2, 1, 0, 0]
LENGTHS = [row * 7 % 10 for row in range(len(LABELS))]

ORDERS = [
    stoker.Sequential(),
    stoker.Shuffled(),
    stoker.Shuffled(block=5),
    stoker.ByClass(),
    stoker.ByClass(2),
    stoker.ByClass(3),
    stoker.Balanced(),
    stoker.Weighted("length", samples=30),
    stoker.ByLength("length", pool=2),
]
PICTURE_STEPS = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(24, padding=4),
    T.RandomResizedCrop(32),
    T.RandomRotation(60, "bilinear"),
    T.RandomAffine(30, (0.2, 0.1), (0.8, 1.3), (-10, 10, -5, 5), "bilinear"),
    T.ColorJitter(0.5, 0.5, 0.5, 0.2),
    T.GaussianBlur(9, (0.5, 3.0)),
    T.RandomErasing(0.8, value="random"),
    T.RandAugment(interpolation="bilinear"),
    T.TrivialAugmentWide(interpolation="bilinear"),
    T.RandomApply([T.RandomCrop(24)]),
    T.RandomChoice([T.RandomVerticalFlip(1), T.RandomCrop(24), T.Grayscale(3)]),
]
#: The first release lacked these, so the steps that it stored do too.
LATER_STEPS = [
    T.RandomRotate90(),
    T.RandomSolarize(100),
    T.RandomGrayscale(0.5),
    T.AutoAugment(interpolation="bilinear"),
    T.TimmRandAugment("rand-m9-mstd0.5-n3-inc1"),
    T.RandomPhotometricDistort(),
    T.RandomZoomOut(),
    T.RandomShortestSize([7, 20, 90]),
    T.ScaleJitter(32),
    T.Mosaic(24, 0.7, scale=0.5, translate=0.1),
]
BOX_STEPS = [T.RandomIoUCrop()]
VIEWS = T.Views(stack=[[T.RandomCrop(24)]] * 2)
MIXERS = [T.MixUp(num_classes=2), T.CutMix(num_classes=2)]
VOLUME_STEPS = [T.RandomDepthFlip(), T.RandomPatch((2, 3, 3))]


class Keys:
    """A random step that writes down its keys."""

    def __init__(self, into):
        self.into = into

    def bind(self, schema):
        writes = {self.into: stoker.Plain((), "uint64")}
        return stoker.Action(lambda batch, keys: {self.into: keys}, ("row",), writes, random=True)


def recorded():
    return json.loads(RECORDED.read_text()) if RECORDED.exists() else {}


def table():
    rows = np.arange(len(LABELS))
    return stoker.from_arrays(row=rows, label=LABELS, length=LENGTHS, site=[f"site {row % 7}" for row in rows])


def epoch(data, field, seed=SEED, size=BATCH_SIZE, **options):
    loader = stoker.Loader(data, size, seed=seed, workers=0, **{"world_size": 1, **options})
    loader.set_epoch(EPOCH)
    return [[np.asarray(value).tolist() for value in batch[field]] for batch in loader]


def exact():
    return {**_classes(), **_splits(), **_orders(), **_keys()}


def draws():
    """What each random step does to six samples. Means of ramps show the draw, and not how a filter rounds."""
    y, x = np.mgrid[:48, :64]
    picture = np.stack([4 * x, 5 * y, 30 + 190 * ((x // 4 + y // 4) % 2)], axis=-1).astype(np.uint8)
    pictures = stoker.from_arrays(image=np.stack([picture] * 6), label=[0, 1] * 3).cast(image=stoker.Image())
    voxels = np.arange(6 * 8 * 9).reshape(6, 8, 9)
    volumes = stoker.from_arrays(volume=[10.0 * voxels[..., None]] * 6, mask=[(voxels % 50 == 0).astype(int)] * 6)
    volumes = volumes.cast(volume=stoker.Volume(), mask=stoker.Mask())
    found = {}
    boxed = pictures.with_columns(boxes=[[[10, 5, 50, 40]]] * 6).cast(boxes=stoker.Boxes())
    for step in PICTURE_STEPS + LATER_STEPS + BOX_STEPS:
        data = boxed if step in BOX_STEPS else pictures
        (images,) = epoch(data.transform(step), "image", size=6, collate={"image": list})
        found[step] = [_summary(np.array(image)) for image in images]
    (stacks,) = epoch(pictures.transform(VIEWS, T.RandomHorizontalFlip()), "stack", size=6)
    found[VIEWS] = [_summary(np.array(view)) for views in stacks[:3] for view in views]
    for step in MIXERS:
        found[step] = [round(1000 * batch[1][0], 1) for batch in epoch(pictures.transform(step), "label", size=2)]
    for step in VOLUME_STEPS:
        found[step] = [volume[0][0][0][0] for volume in epoch(volumes.transform(step), "volume", size=6)[0]]
    return {f"draws of {type(step).__name__}": values for step, values in found.items()}


def _summary(image):
    corner = image[: len(image) // 2, : image.shape[1] // 2]
    found = corner[..., 0].mean(), corner[..., 1].mean(), image[..., 0].mean(), image[..., 2].std()
    return [round(float(value), 1) for value in found]


def _classes():
    def numbered(names):
        rows = {"file": ["pictures/10/a.png"] * len(names), "kind": names}
        data = stoker.read_images(rows, path="file", root=STORED / "data", labels="kind")
        return [data.classes, data.column("label").tolist()]

    folders = stoker.read_images(STORED / "data" / "pictures")
    words = stoker.from_arrays(text=["b a c", "c B, c", "a"], kind=["10", "9", "-1"], mixed=["b", "10", "9"])
    return {
        "classes of folders": [folders.classes, folders.column("label").tolist(), folders.column("path").tolist()],
        "classes of words": numbered(["b", "é", "B", "10", "9", "a b"]),
        "classes of whole numbers": numbered(["10", "9", "-1", "100"]),
        "categories": [list(found) for found in T.Ordinal(["kind", "mixed"]).fit(words).categories.values()],
        "tokens": list(T.Vocabulary("text", start="<s>", end="</s>").fit(words).tokens),
    }


def _splits():
    data, found = table(), {}
    for options in ({}, {"stratify": "label"}, {"group": "site"}, {"stratify": "label", "group": "site"}):
        name = "".join(f", {option}" for option in options)
        found[f"split{name}"] = [part.column("row").tolist() for part in data.split(0.6, 0.3, 0.1, **options)]
        found[f"folds{name}"] = [held.column("row").tolist() for _, held in data.folds(3, seed=SEED, **options)]
    return found


def _orders():
    data, large = table(), stoker.from_arrays(row=np.arange(70_000))
    return {
        **{name_of(order): epoch(data, "row", order=order) for order in ORDERS},
        "ByClass, dropping": epoch(data.subset(np.array(LABELS) < 3), "row", order=stoker.ByClass(), remainder="drop"),
        "ByClass, filling": epoch(data, "row", order=stoker.ByClass(), remainder="fill"),
        "Shuffled, rank 2 of 3": epoch(data, "row", size=3, shuffle=True, rank=2, world_size=3),
        "Shuffled, negative seed": epoch(data, "row", seed=-1, shuffle=True),
        "Shuffled, start of 70,000": stoker.Loader(large, 8, shuffle=True, fields="row").batch(0, 0).tolist(),
        "substitutes": epoch(data.map(_fails_on_some), "row", shuffle=True, on_error="replace"),
        "substitutes by class": epoch(data.map(_fails_on_some), "row", order=stoker.ByClass(), on_error="replace"),
    }


def name_of(order):
    return " ".join([type(order).__name__, *(str(value) for value in vars(order).values() if value is not None)])


def _fails_on_some(sample):
    return {"one": 1 // (int(sample["row"]) % 5)}


def _keys():
    data = table().subset(slice(3))
    keyed = data.transform(Keys("first"), T.Cast("length"), Keys("second"))
    # NumPy promises the raw stream of a bit generator, and not that of a Generator's methods.
    mapped = data.map(lambda sample, rng: {"raw": rng.bit_generator.random_raw() >> 1}, random=True)
    batched = data.map_batch(lambda batch, rng: {"raw": rng.bit_generator.random_raw(3)}, random=True)
    return {
        "keys of the first random step": epoch(keyed, "first"),
        "keys of the second random step": epoch(keyed, "second"),
        "keys of filler": epoch(keyed, "first", size=5, remainder="fill"),
        "key of an epoch": stoker.Epoch(SEED, EPOCH, BATCH_SIZE).key("purpose"),
        "generator of map": epoch(mapped, "raw"),
        "generator of map_batch": epoch(batched, "raw"),
    }
