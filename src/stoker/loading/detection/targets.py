"""Finding a dataset's image and objects, and making a detector's targets of them."""

from functools import cache, partial
from typing import Any

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Image, Kind
from stoker.columns.objects.flat import flattened, split
from stoker.columns.objects.groups import Group, groups_of
from stoker.columns.objects.kinds import Boxes, Keypoints, PerObject
from stoker.columns.objects.masks import ObjectMasks
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch
from stoker.dataset.dataset import Dataset
from stoker.loading.detection.origins import ID, INDEX, MATRIX, NOT_REAL, ORIGIN, ORIGINAL, TRAIL, sized
from stoker.loading.detection.styles import STYLES, Detection, Targets
from stoker.transforms.colour.pixel_range import Range, range_of

#: Resampling floats overshoots a little. Pixels beyond these do not run from 0 to 1.
_LOWEST, _HIGHEST = -0.3, 1.5
#: No normalised pixel is as high as this.
_UNSCALED = 100
#: One in this many rows and columns of a float image is looked at for its range.
_SPARSE = 16
_CORNERS = np.array([1, 0, 1, 0])
_TYPES = {"labels": np.int64, "iscrowd": np.int64, "keypoints": np.float32}


class Targeting:
    """The columns that a `Detection` is made of. It pickles, and holds no dataset."""

    def __init__(self, data: Dataset, detection: Detection) -> None:
        schema, self.detection, self.style = data.schema, detection, STYLES[detection.style]
        self._group = group = _group_in(schema)
        self.image, kinds = group.image, group.kinds
        #: The column for each key of a target.
        self.columns = {"boxes": group.anchor}
        for key, sort in {"labels": PerObject, "keypoints": Keypoints, "masks": ObjectMasks}.items():
            self.columns |= _chosen(key, {name: kind for name, kind in kinds.items() if isinstance(kind, sort)})
        for name, kind in kinds.items():
            if isinstance(kind, PerObject) and name not in self.columns.values() and _is_numbers(kind):
                self.columns.setdefault("iscrowd" if name == "crowd" else name, name)
        self.keypoints: Any = kinds.get(self.columns.get("keypoints", ""))
        #: The classes as the dataset numbers them, if they are known. Objects without labels are all of one.
        self.names: list[str] | None = ["object"]
        if labels := self.columns.get("labels"):
            self.names = list(names) if (names := kinds[labels].classes) and data.tree.keeps_classes(labels) else None
        self.shift = int(self.style.has_background and bool(self.names and self.names[0]))
        is_plain = labels and not schema.stale and (kinds[labels].shape, kinds[labels].dtype) == ((None,), "int64")
        self._doubts_labels = bool(labels) and not (is_plain and self.shift == self.style.has_background)
        ids = schema.get("image_id", Kind())
        self.has_ids = ids.shape == () and "int" in (ids.dtype or "")
        further = ["image_id"] * self.has_ids + ["path"] * (detection.style == "yolo" and "path" in schema)
        self.wanted = frozenset([self.image, ORIGIN, *self.columns.values(), *further])
        known, dtype = range_of(data.tree.past(self.image)), None if schema.stale else schema[self.image].dtype
        if dtype:
            self._check_type(np.dtype(dtype))
        if known and (dtype not in (None, "uint8") or not known.is_levels):
            self._check_range(known)
        self._doubts_range = self.style.normalisation is not None and dtype != "uint8" and not (known and dtype)

    @property
    def classes(self) -> list[str] | None:
        return self.names and [""] * self.shift + self.names

    def prepared(self, batch: Batch) -> Batch:
        """The columns that change before their pixels are made. It raises for samples that a model would mistake."""
        work.enter("Detection")
        self._group.checked(batch)
        changed = {masks: realized(batch[masks])} if (masks := self.columns.get("masks")) else {}
        if self._doubts_labels:
            self._check_labels(np.concatenate(batch[self.columns["labels"]]))
        style, images = self.style, batch[self.image]
        if style.normalisation and not (isinstance(images, Pending) and any(part.tone for part in images.parts)):
            changed[self.image] = Pending.around(images).toned("Detection", _tone(*style.normalisation))
        return changed

    def check_pixels(self, images: Any) -> None:
        """Refuse what the user's code has made of the images, if the model would mistake it."""
        work.enter("Detection")
        self._check_type(images[0].dtype)
        if self._doubts_range:
            seen = np.concatenate([image[:, ::_SPARSE, ::_SPARSE] for image in images], axis=None)
            self._check_range(Range(seen.min(), seen.max()))

    def packed(self, batch: Batch, images: Any, sizes: Array, rows: Array, valid: Array) -> tuple[Any, Batch]:
        """The images and the rest of a batch, as the style packs them."""
        objects, masks, counts = self._objects(batch, sizes)
        origins = self.origins(batch, sizes, rows)
        origins[~valid, TRAIL] = NOT_REAL
        if "area" in objects:
            zoom = np.abs(np.linalg.det(origins[:, MATRIX].reshape(-1, 3, 3))).repeat(counts)
            objects["area"] = (objects["area"] * zoom).astype(np.float32)
        ids = origins.view(np.int64)[:, ID].copy()
        paths = list(batch["path"]) if "path" in self.wanted else None
        # As integers, origins pass unharmed through mixed precision, and through devices without 64-bit floats.
        originals, bits = origins[:, ORIGINAL].astype(np.int64), origins.view(np.int32)
        return self.style.packed(Targets(images, sizes, originals, counts, objects, masks, ids, bits, paths))

    def origins(self, batch: Batch, sizes: Array, rows: Array) -> Array:
        origins = sized(batch[ORIGIN], sizes)
        origins[:, INDEX], origins.view(np.int64)[:, ID] = rows, batch["image_id"] if self.has_ids else rows
        return origins

    def _objects(self, batch: Batch, sizes: Array) -> tuple[Batch, list[Array] | None, list[int]]:
        """The objects that a model can learn from: their values end to end, each sample's masks, and their counts."""
        objects = {key: flattened(batch[name])[0] for key, name in self.columns.items() if key != "masks"}
        counts, masks = list(map(len, batch[self.columns["boxes"]])), None
        # Without a geometric step, boxes are as they were written.
        sides = sizes.astype(np.float32)[:, _CORNERS].repeat(counts, axis=0)
        objects["boxes"] = boxes = np.minimum(np.maximum(objects["boxes"].reshape(-1, 4), 0), sides, dtype=np.float32)
        objects["labels"] = (objects["labels"] if "labels" in objects else np.zeros(len(boxes))) + self.shift
        for key in objects.keys() & _TYPES:
            objects[key] = objects[key].astype(_TYPES[key], copy=False)
        if "masks" in self.columns:
            # An empty list of masks has no size of its own.
            pairs = zip(batch[self.columns["masks"]], sizes.tolist(), strict=True)
            masks = [own if len(own) else np.zeros((0, *size), np.uint8) for own, size in pairs]
        has_extent: Any = boxes[:, 2:] > boxes[:, :2]
        if "iscrowd" in objects and not self.style.keeps_crowds:
            has_extent[objects["iscrowd"] != 0] = False
        if has_extent.all():
            return objects, masks, counts
        keep = has_extent.all(axis=1)
        flags = split(keep, counts)
        masks = masks and [own if kept.all() else own[kept] for own, kept in zip(masks, flags, strict=True)]
        return {key: flat[keep] for key, flat in objects.items()}, masks, [int(kept.sum()) for kept in flags]

    def _check_type(self, dtype: np.dtype[Any]) -> None:
        if self.style.normalisation is None and dtype != np.uint8:
            raise Refusal(
                f"{self.image!r} is {dtype}, but Ultralytics' trainers take uint8 pixels, and divide them by 255 "
                "themselves. Leave out the step that scales them, such as Normalize."
            )

    def _check_range(self, pixels: Range) -> None:
        low, high, problem = np.min(pixels.low), np.max(pixels.high), f"the pixels of {self.image!r} run from {pixels}"
        if self.detection.style == "torchvision" and (low < _LOWEST or high > _HIGHEST):
            raise Refusal(
                f"{problem}, but torchvision's detectors take them from 0 to 1, and normalise them themselves. Leave "
                "out the step that scales them. For another mean and deviation, give the model image_mean= and "
                "image_std=. For floats from 0 to 255, add T.Normalize(scale=255)."
            )
        if high > _UNSCALED:
            raise Refusal(f"{problem}, and floats are not scaled for the model. Add T.Normalize(mean, std, scale=255).")

    def _check_labels(self, labels: Array) -> None:
        if not len(labels):
            return
        name = self.columns["labels"]
        advice = f"Name the classes, as in cast({name}=stoker.PerObject(classes=[...]))."
        if labels.ndim != 1 or labels.dtype.kind not in "biuf" or (labels.dtype.kind == "f" and (labels % 1).any()):
            raise Refusal(f"{name!r} must hold a class number for each object; got {labels[0]!r}. {advice}")
        if self.style.has_background and not self.shift and not labels.all():
            raise Refusal(f"an object has the label 0, which torchvision takes for background. {advice}")


def _group_in(schema: Schema) -> Group:
    groups = {group.anchor: group for group in groups_of(schema) if isinstance(schema[group.anchor], Boxes)}
    groups = {name: group for name, group in groups.items() if isinstance(schema[group.image], Image)}
    if not groups:
        raise DataError(
            f"Detection needs an image and its boxes, but the columns are {schema}. Declare them, as in "
            "cast(image=stoker.Image(), boxes=stoker.Boxes(), labels=stoker.PerObject(classes=[...]))."
        )
    group = groups[_chosen("boxes", {name: schema[name] for name in groups})["boxes"]]
    for name in ("labels", "keypoints", "masks"):
        if name in schema and not schema[name].of:
            sort = {"labels": PerObject, "keypoints": Keypoints, "masks": ObjectMasks}[name].__name__
            raise DataError(
                f"column {name!r} does not belong to the boxes. Declare it with cast({name}=stoker.{sort}()), "
                "or leave it out with select."
            )
    return group


def _chosen(key: str, kinds: dict[str, Any]) -> dict[str, str]:
    """Of the columns that might stand for a key: the one with its name, or the only one, or the one with classes."""
    names = [key] if key in kinds else [name for name in kinds if kinds[name].classes] or list(kinds)
    if len(names) > 1 or (key == "labels" and names and names != [key] and not kinds[names[0]].classes):
        raise DataError(f"Detection cannot tell whether {names} hold the {key}. Use rename({names[0]}={key!r}).")
    return {key: names[0]} if names else {}


def _is_numbers(kind: Kind) -> bool:
    return kind.dtype is not None and np.dtype(kind.dtype).kind in "biuf"


@cache
def _tone(mean: Any, std: Any) -> Any:
    return cache(partial(_coefficients, mean, std))


def _coefficients(mean: Any, std: Any, dtype: np.dtype[Any], channels: int) -> tuple[Array, Array]:
    """What to multiply each channel by, and what to add. Floats have been scaled by the user."""
    if dtype.kind == "f":
        return np.ones(channels, np.float32), np.zeros(channels, np.float32)
    if dtype != np.uint8 or np.size(mean) not in (1, channels):
        raise Refusal(f"it cannot scale {dtype} images with {channels} channel(s) by itself. Add T.Normalize.")
    return np.full(channels, 1 / (255 * np.array(std)), "f"), np.full(channels, -np.divide(mean, std), "f")
