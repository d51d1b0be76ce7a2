"""Rows in memory, padding, detectors' batches, each framework and each executor."""

import gc
import os
import weakref
from contextlib import ExitStack, redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import torch
from pycocotools.coco import COCO
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset
from torchvision.ops import box_convert

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, workload
from stoker import transforms as T
from stoker.devices.cpus import cpu_share

ROWS = {"16 floats": (50_000, 16), "16,384": (2048, 16_384)}
XY = ("x", "y")


def arrays(shape):
    rng = np.random.default_rng(0)
    return rng.random(shape, np.float32), rng.integers(0, 2, shape[0], np.int32)


def sliced(columns, batch_size):
    order = np.random.default_rng().permutation(len(columns[0]))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        yield tuple([column.take(rows, 0) for column in columns])


def turn(batches, count):
    def run():
        for _ in batches():
            pass
        return count

    return run


def loader_of(x, y, batch_size, **options):
    return stoker.Loader(stoker.from_arrays(x=x, y=y), batch_size, shuffle=True, fields=XY, **options)


@workload("Rows in memory, to torch", ("from_arrays", "to=torch"), Goal.OWN, ROWS)
def to_torch(shape, folder):
    x, y = arrays((min(shape[0], 4096), shape[1]))
    return loops(stoker.from_arrays(x=x, y=y), TensorDataset(torch.tensor(x), torch.tensor(y)), 64, fields=XY)


@workload("Rows in memory, to NumPy", "to=numpy", Goal.LIBRARY, {"batches of 64": 64, "of 4,096": 4096})
def to_numpy(batch_size, folder):
    x, y = arrays((200_000, 32))
    plain = turn(partial(sliced, (x, y), batch_size), len(x))
    return Contest(partial(epoch, loader_of(x, y, batch_size)), {"A loop of `np.take`": plain})


@workload("Rows in memory, to JAX", "to=jax", Goal.LIBRARY, ROWS)
def to_jax(shape, folder):
    import jax

    x, y = arrays(shape)
    plain = turn(lambda: map(jax.device_put, sliced((x, y), 256)), len(x))
    ours, inline = (partial(epoch, loader_of(x, y, 256, to="jax", workers=workers)) for workers in (None, 0))
    return Contest(ours, {"`np.take` and `device_put`": plain}, inline)


@workload("Rows in memory, one at a time or few", "Loader", Goal.OWN, {"batches of 1": 1, "epochs of 4 batches": 64})
def short(batch_size, folder):
    x, y = arrays((300 if batch_size == 1 else 256, 16))
    return loops(stoker.from_arrays(x=x, y=y), TensorDataset(torch.tensor(x), torch.tensor(y)), batch_size, fields=XY)


@workload("Many columns in memory", "from_arrays", Goal.OWN, {"10 columns": 10, "1,000": 1000})
def many_columns(count, folder):
    columns = {f"c{n}": column for n, column in enumerate(arrays((count, 64 + 20_000 // count))[0])}
    items = Items(len(columns["c0"]), lambda row: {name: column[row] for name, column in columns.items()})
    return loops(stoker.from_arrays(**columns), items, 64)


@workload("Text in memory", "from_arrays", Goal.OWN, {"20 letters": 20, "2,000": 2000})
def text(length, folder):
    texts = [f"{row:0{length}}" for row in range(6400)]
    items = Items(len(texts), lambda row: {"text": texts[row], "label": row % 2})
    return loops(stoker.from_arrays(text=texts, label=np.arange(len(texts)) % 2), items, 64)


@workload("Padded sequences", "Pad", Goal.OWN, {"20 tokens": 20, "2,000": 2000})
def padded(mean, folder):
    tokens = [np.arange(length) for length in np.random.default_rng(0).integers(1, 2 * mean, 4096)]

    def collate(rows):
        return pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])

    data, items = stoker.from_arrays(x=tokens), list(map(torch.from_numpy, tokens))
    return loops(data, items, 64, {"collate_fn": collate}, collate={"x": stoker.Pad()}, fields=("x", "x_length"))


@workload(
    "Keras's `fit` on rows in memory", "keras.Feed", Goal.LIBRARY, {"16 floats": (4096, 16), "4,096": (2048, 4096)}
)
def keras_fit(shape, folder):
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras

    from stoker.keras import Feed

    def fitting(*data, **options):
        model = keras.Sequential([keras.Input(shape[1:]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return lambda: model.fit(*data, verbose=0, **options) and shape[0]

    x, y = arrays(shape)
    return Contest(fitting(Feed(loader_of(x, y, 32))), {"`fit(x, y)`": fitting(x, y, batch_size=32)})


@workload("Rows in memory, as a `tf.data.Dataset`", "tensorflow.as_dataset", Goal.LIBRARY, ROWS)
def to_tensorflow(shape, folder):
    import tensorflow as tf

    from stoker.tensorflow import as_dataset

    x, y = arrays(shape)
    ours, plain = (
        as_dataset(loader_of(x, y, 256)),
        tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(256),
    )
    return Contest(turn(ours.__iter__, len(x)), {"`from_tensor_slices`": turn(plain.__iter__, len(x))})


def python_rows(width):
    """Rows made by Python that holds the GIL. A local function travels whole, so no worker imports this file."""

    def make(row):
        return np.full(width, sum(step * step for step in range(3000)) + row, np.float32)

    return stoker.from_arrays(row=np.arange(1024)).map(lambda sample: {"x": make(sample["row"])}), make


@workload("Python for each row, in processes", "executor=processes", Goal.USERS, {"16 floats": 16, "150,000": 150_000})
def in_processes(width, folder):
    data, make = python_rows(width)
    return loops(data, Items(len(data), make), 32, fields="x", executor="processes", workers=cpu_share())


@workload("NumPy for each row, on threads", "executor=threads", Goal.USERS, {"16 floats": 16, "16,384": 16_384})
def on_threads(width, folder):
    x = arrays((2048, width))[0]
    data = stoker.from_arrays(x=x).map(lambda sample: {"x": np.sort(sample["x"])})
    return loops(data, Items(len(x), lambda row: np.sort(x[row])), 32, fields="x")


def local_ray():
    """A cluster that reaches nothing but loopback, and what ends it."""
    stack = ExitStack()
    scratch = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
    off = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_AUTO_CONNECT")
    stack.enter_context(mock.patch.dict(os.environ, dict.fromkeys(off, "0"), RAY_TMPDIR=scratch, HOME=scratch))
    import ray
    from ray.cluster_utils import Cluster

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        stack.close()
        raise RuntimeError("Ray was imported earlier, so it would use this machine's outer address and not loopback.")
    # Ray's API server asks the clouds' metadata addresses where it runs, even with usage statistics off.
    stack.enter_context(mock.patch.object(ray._private.node.Node, "start_api_server"))
    cluster = Cluster()
    stack.callback(cluster.shutdown)
    node = {"num_cpus": cpu_share(), "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}}
    cluster.add_node(**node, object_store_memory=500 << 20, include_dashboard=False, no_monitor=True)
    stack.callback(ray.shutdown)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    return ray, stack


@workload("Python for each row, on Ray", "executor=ray", Goal.USERS, {"16 floats": 16, "16,384": 16_384})
def on_ray(width, folder):
    ray, stack = local_ray()
    data, make = python_rows(width)
    task = ray.remote(lambda rows: np.stack([make(row) for row in rows]))

    def tasks():
        waiting = []
        for (rows,) in sliced([np.arange(1024)], 64):
            waiting.append(task.remote(rows))
            if len(waiting) > 2 * cpu_share():
                yield ray.get(waiting.pop(0)).copy()
        yield from (ray.get(each).copy() for each in waiting)

    loader = stoker.Loader(data, 64, shuffle=True, fields="x", executor="ray")
    contest = Contest(partial(epoch, loader), {"Ray tasks": turn(tasks, 1024)})
    weakref.finalize(contest, stack.close)
    return contest


#: The number of pictures, their longest side, and the most objects in one.
SCENES = {"64 pixels": (384, 64, 8), "640 pixels": (64, 640, 60)}
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def scenes(count, side, most, alike=False):
    """The dataset, and a function that gives a row as tensors."""
    rng = np.random.default_rng(0)
    heights = [side] * count if alike else rng.integers(side // 2, side, count)
    images = [rng.integers(0, 256, (height, side, 3), np.uint8) for height in heights]
    boxes = [np.sort(rng.random((n, 2, 2), "f") * side / 2, 1).reshape(-1, 4) for n in rng.integers(0, most, count)]
    labels = [rng.integers(0, 3, len(own)) for own in boxes]
    data = stoker.from_arrays(image=images, boxes=boxes, labels=labels)
    data = data.cast(image=stoker.Image(), boxes=stoker.Boxes(), labels=stoker.PerObject(classes=["a", "b", "c"]))

    def row(at):
        return torch.from_numpy(images[at]).permute(2, 0, 1), torch.from_numpy(boxes[at]), torch.from_numpy(labels[at])

    return data, row


def shares(boxes, image):
    return box_convert(boxes, "xyxy", "cxcywh") / torch.tensor(image.shape[:0:-1] * 2)


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


def padded_scenes(samples):
    images, labels = unzipped(samples)
    size = np.max([image.shape[1:] for image in images], axis=0).tolist()
    pixels, mask = torch.zeros(len(images), 3, *size), torch.zeros(len(images), *size, dtype=torch.int64)
    for slot, image in enumerate(images):
        pixels[slot, :, : image.shape[1], : image.shape[2]] = image
        mask[slot, : image.shape[1], : image.shape[2]] = 1
    return {"pixel_values": pixels, "pixel_mask": mask, "labels": list(labels)}


def flat(samples):
    images, boxes, labels = unzipped(samples)
    slots = torch.arange(len(images)).repeat_interleave(torch.tensor(list(map(len, boxes))))
    return {"img": torch.stack(images), "cls": torch.cat(labels), "bboxes": torch.cat(boxes), "batch_idx": slots}


def detecting(style, data, item, collate):
    return loops(data, Items(len(data), item), 16, {"collate_fn": collate}, fields=stoker.Detection(style))


@workload("Objects in memory, for torchvision", "Detection", Goal.OWN, SCENES)
def for_torchvision(size, folder):
    data, row = scenes(*size)

    def item(at):
        image, boxes, labels = row(at)
        return image.contiguous() / 255, {"boxes": boxes, "labels": labels + 1, "image_id": torch.tensor(at)}

    return detecting("torchvision", data, item, unzipped)


@workload("Objects in memory, for Transformers", "Detection", Goal.OWN, SCENES)
def for_transformers(size, folder):
    data, row = scenes(*size)

    def item(at):
        image, boxes, labels = row(at)
        sizes = dict.fromkeys(("size", "orig_size"), torch.tensor(image.shape[1:]))
        target = {"boxes": shares(boxes, image), "class_labels": labels, "image_id": torch.tensor([at]), **sizes}
        return (image.contiguous() / 255).sub_(MEAN).div_(STD), target

    return detecting("transformers", data, item, padded_scenes)


@workload("Objects in memory, for YOLO", "Detection", Goal.OWN, SCENES)
def for_yolo(size, folder):
    data, row = scenes(*size, alike=True)

    def item(at):
        image, boxes, labels = row(at)
        return image.contiguous(), shares(boxes, image), labels[:, None].float()

    return detecting("yolo", data, item, flat)


@workload("Predictions as COCO's results", "Loader.coco_results", Goal.ONCE, {"5 an image": 5, "300": 300})
def results(count, folder):
    data, row = scenes(16, 96, 4)
    loader = stoker.Loader(data.transform(T.Letterbox(64)), 16, to="torch", fields=stoker.Detection("torchvision"))
    batch, repeats = loader.batch(0, 0), 3000 // (count + 25)
    found = [{"boxes": torch.rand(count, 4) * 64, "labels": torch.ones(count).long(), "scores": torch.rand(count)}] * 16
    sizes, ids = [row(at)[0].shape[1:] for at in range(16)], [None, 0, 1, 2]

    def by_hand():
        made = []
        for at, (own, (height, width)) in enumerate(zip(found, sizes, strict=True)):
            zoom = 64 / max(height, width)
            boxes = (own["boxes"] - torch.tensor([(64 - width * zoom) / 2, (64 - height * zoom) / 2] * 2)) / zoom
            boxes = box_convert(boxes.clamp(min=0).minimum(torch.tensor([width, height] * 2)), "xyxy", "xywh")
            parts = zip(own["labels"].tolist(), boxes.tolist(), own["scores"].tolist(), strict=True)
            made += [{"image_id": at, "category_id": ids[n], "bbox": box, "score": score} for n, box, score in parts]
        return made

    def repeated(convert):
        # One full collection takes five times as long as a turn, and falls to either side by chance.
        gc.disable()
        for _ in range(repeats):
            convert()
        gc.enable()
        return 16 * repeats

    ours = partial(loader.coco_results, batch, found)
    return Contest(partial(repeated, ours), {"Undoing the letterbox in torch": partial(repeated, by_hand)})


@workload("A dataset as COCO's truth", "Loader.coco_truth", Goal.ONCE, {"4 an image": 8, "30": 60})
def truth(most, folder):
    data, _ = scenes(512, 96, most)
    loader = stoker.Loader(data.transform(T.Letterbox(64)), 16, fields=stoker.Detection("torchvision"))

    def by_hand():
        made, images, objects = COCO(), [], []
        for at, sample in enumerate(data):
            images.append({"id": at, "height": sample["image"].shape[0], "width": sample["image"].shape[1]})
            for (a, b, c, d), label in zip(sample["boxes"].tolist(), sample["labels"].tolist(), strict=True):
                facts = {"bbox": [a, b, c - a, d - b], "area": (c - a) * (d - b), "iscrowd": 0}
                objects.append({"id": len(objects) + 1, "image_id": at, "category_id": label, **facts})
        made.dataset = {"images": images, "annotations": objects}
        made.createIndex()
        return made

    def quietly(make):
        with redirect_stdout(None):
            return len(make().anns)

    return Contest(partial(quietly, loader.coco_truth), {"A loop over the samples": partial(quietly, by_hand)})
