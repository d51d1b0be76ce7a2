"""The form in which each library's detectors take a batch, and give their predictions.

A style packs a batch into a few flat arrays, which are quick to send to another process or a device. They are cut
into each sample's targets only after that.
"""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stoker.columns.fields import Form
from stoker.columns.objects.flat import samples_of, split
from stoker.core import work
from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.nested import tensor_type
from stoker.core.values import Array, Batch, as_array

#: Ultralytics' masks have one pixel for this many of the image, along each side.
_MASK_STRIDE = 4


@dataclass(frozen=True)
class Detection(Form):
    """For a loader's `fields`: batches as a library's detectors take them.

    `loader.classes` has the classes as the model numbers them, and `loader.coco_results` puts predictions back on the
    original pictures, by the batch's `origin`. Like a column's name it may be nested: `(Detection("yolo"), "valid")`.

    Args:
        style: "torchvision" gives `(images, targets)`, with pixels from 0 to 1, which the models normalise. They take
            0 for background, so a class list with a name at 0 is shifted by one.
            "transformers" gives `pixel_values`, `pixel_mask` and `labels`, for `model(**batch)`. uint8 images are
            normalised with ImageNet's mean and deviation, and floats are left as they are.
            "yolo" gives Ultralytics' `img`, `cls`, `bboxes` and `batch_idx`, from uint8 images of one size.

    >>> import stoker
    >>> data = stoker.from_arrays(image=np.zeros((1, 40, 100, 3), "uint8"), boxes=[[[10, 10, 30, 30]]], labels=[[0]])
    >>> data = data.cast(image=stoker.Image(), boxes=stoker.Boxes(), labels=stoker.PerObject(classes=["cat"]))
    >>> loader = stoker.Loader(data, fields=Detection("torchvision"))
    >>> images, targets = next(iter(loader))
    >>> images[0].shape, targets[0]["labels"], loader.classes
    ((3, 40, 100), array([1]), ['', 'cat'])
    """

    style: str

    def __post_init__(self) -> None:
        one_of("style", self.style, tuple(STYLES))


class Targets(NamedTuple):
    """A batch, before it has any library's form."""

    #: Channels first: an array, or a list if they differ in size.
    images: Any
    #: (samples, 2): heights and widths.
    sizes: Array
    original_sizes: Array
    #: Each sample's number of objects, and the values of all objects end to end.
    counts: list[int]
    objects: dict[str, Array]
    masks: list[Array] | None
    image_ids: Array
    origins: Array
    paths: list[str] | None


class Style:
    #: The mean and deviation for uint8 pixels, once they are divided by 255. None leaves them as they are.
    normalisation: ClassVar[tuple[Any, Any] | None] = None
    has_background = keeps_crowds = False
    #: What `predicted` takes, in words.
    takes: ClassVar[str]
    #: Gives the images, and all the rest.
    packed: Callable[[Targets], tuple[Any, Batch]]
    #: Gives the model's batch, from those two. Their arrays may be any framework's by now.
    arranged: Callable[[Any, Batch], Any]
    #: Finds each sample's origin in the model's batch.
    origins: Callable[[Any], Any]
    #: Gives one sample's `boxes` in pixels of an image of some size, `labels`, `scores`, and any keypoints or masks.
    predicted: Callable[[Any, Array], dict[str, Array]]


class Torchvision(Style):
    normalisation = 0, 1
    has_background = keeps_crowds = True
    takes = "what the model gives in evaluation mode: a dict of boxes, labels and scores for each image"

    def packed(self, targets: Targets) -> tuple[Any, Batch]:
        return targets.images, _packed(targets, targets.objects, image_id=targets.image_ids)

    def arranged(self, images: Any, packed: Batch) -> Any:
        return list(images), _samples(packed)

    def origins(self, batch: Any) -> Any:
        return [target["origin"] for target in batch[1]]

    def predicted(self, prediction: Any, size: Array) -> dict[str, Array]:
        names = ("boxes", "labels", "scores", *["keypoints"] * ("keypoints" in prediction))
        masks = {"masks": as_array(prediction["masks"] > 0.5)} if "masks" in prediction else {}
        return {name: _numbers(prediction[name]) for name in names} | masks


class Transformers(Style):
    """Boxes are shares of their own image, without its padding, since the models find places by `pixel_mask`."""

    normalisation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    takes = "what the image processor's post_process_object_detection(outputs, threshold) gives, without target_sizes"

    def packed(self, targets: Targets) -> tuple[Any, Batch]:
        images, objects = targets.images, dict(targets.objects)
        boxes, labels = objects["boxes"], objects.pop("labels")
        objects = {"area": (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), "iscrowd": np.zeros_like(labels), **objects}
        objects |= {"class_labels": labels, "boxes": _centred(boxes, _sides(targets))}
        mask = work.allocate((len(images), *targets.sizes.max(axis=0).tolist()), np.dtype(np.int64))
        for own, (height, width) in zip(mask, targets.sizes.tolist(), strict=True):
            own[:height, :width], own[height:], own[:height, width:] = 1, 0, 0
        if isinstance(images, list):
            images = work.allocate((len(mask), len(images[0]), *mask.shape[1:]), images[0].dtype)
            for own, image, (height, width) in zip(images, targets.images, targets.sizes.tolist(), strict=True):
                own[:, :height, :width], own[:, height:], own[:, :height, width:] = image, 0, 0
        each = {"size": targets.sizes, "orig_size": targets.original_sizes, "image_id": targets.image_ids[:, None]}
        return images, {**_packed(targets, objects, **each), "pixel_mask": mask}

    def arranged(self, images: Any, packed: Batch) -> Any:
        return {"pixel_values": images, "pixel_mask": packed["pixel_mask"], "labels": _samples(packed)}

    def origins(self, batch: Any) -> Any:
        return [target["origin"] for target in batch["labels"]]

    def predicted(self, prediction: Any, size: Array) -> dict[str, Array]:
        found = {name: _numbers(prediction[name]) for name in ("boxes", "labels", "scores")}
        # A box's centre lies in the image, and it is no larger than that.
        if found["boxes"].max(initial=0) > 2:
            raise DataError(f"the boxes were scaled by target_sizes, and would be scaled twice. Pass {self.takes}.")
        return {**found, "boxes": found["boxes"].reshape(-1, 4) * size[[1, 0, 1, 0]]}


class Yolo(Style):
    takes = "what non-maximum suppression gives: for each image, rows of left, top, right, bottom, score and class"

    def packed(self, targets: Targets) -> tuple[Any, Batch]:
        objects, sides = targets.objects, _sides(targets)
        flat = {"cls": objects["labels"][:, None], "bboxes": _centred(objects["boxes"], sides)}
        flat["batch_idx"] = samples_of(targets.counts)
        if "keypoints" in objects:
            points = objects["keypoints"]
            flat["keypoints"] = np.concatenate([points[..., :2] / sides[:, None], points[..., 2:]], axis=-1)
        made: Batch = {"origin": targets.origins, **({"im_file": targets.paths} if targets.paths else {})}
        order: Any = slice(None)
        if targets.masks is not None:
            made["masks"], order = _numbered(targets.masks, targets.sizes[0] // _MASK_STRIDE, targets.counts)
        return targets.images, {**{name: part[order].astype(np.float32) for name, part in flat.items()}, **made}

    def arranged(self, images: Any, packed: Batch) -> Any:
        return {"img": images, **packed}

    def origins(self, batch: Any) -> Any:
        return batch["origin"]

    def predicted(self, prediction: Any, size: Array) -> dict[str, Array]:
        if isinstance(prediction, Mapping):
            names = {"bboxes": "boxes", "conf": "scores", "cls": "labels"}
            names |= {"keypoints": "keypoints"} if "keypoints" in prediction else {}
            return {name: _numbers(prediction[key]) for key, name in names.items()}
        rows = _numbers(prediction)
        return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5], "rest": rows[:, 6:]}


STYLES = {"torchvision": Torchvision(), "transformers": Transformers(), "yolo": Yolo()}


def _numbers(values: Any) -> Array:
    """A model's output as an array, also under mixed precision, whose bfloat16 NumPy lacks."""
    return as_array(values.float() if hasattr(values, "is_floating_point") and values.itemsize == 2 else values)


def _packed(targets: Targets, objects: Batch, **each: Any) -> Batch:
    each |= {"origin": targets.origins} | ({} if targets.masks is None else {"masks": targets.masks})
    # Unlike a list, an array of counts is not searched for tensors on its way.
    return {"counts": array("q", targets.counts), "objects": objects, "each": each}


def _samples(packed: Batch) -> list[Batch]:
    counts = packed["counts"].tolist()
    columns = {
        name: flat.split_with_sizes(counts) if type(flat) is tensor_type() else split(flat, counts)
        for name, flat in packed["objects"].items()
    } | packed["each"]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _sides(targets: Targets) -> Array:
    """For each object, its image's width and height."""
    return targets.sizes[:, ::-1].astype(np.float32).repeat(targets.counts, axis=0)


def _centred(boxes: Array, sides: Array) -> Array:
    low, high = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([(low + high) / 2 / sides, (high - low) / sides], axis=1)


def _numbered(masks: list[Array], size: Array, counts: list[int]) -> tuple[Array, Array]:
    """Maps in which each image's objects count from 1, and their order for that: large first, so small ones show."""
    maps = np.zeros((len(masks), *size), np.uint8 if max(counts) < 256 else np.int32)
    order = np.arange(sum(counts))
    for own, numbers, places in zip(masks, maps, split(order, counts), strict=True):
        middle = _MASK_STRIDE // 2
        small = own[:, middle::_MASK_STRIDE, middle::_MASK_STRIDE][:, : size[0], : size[1]] != 0
        ranked = np.argsort([-np.count_nonzero(mask) for mask in small], kind="stable")
        for number, at in enumerate(ranked.tolist(), 1):
            np.copyto(numbers, number, where=small[at], casting="unsafe")
        places[:] = places[ranked]
    return maps, order
