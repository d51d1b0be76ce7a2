"""Putting predictions back on the original pictures, as COCO's results."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from PIL import Image

from stoker.columns.objects.affine import moved_boxes, moved_points
from stoker.columns.objects.flat import samples_of
from stoker.columns.objects.turning import placed
from stoker.core.errors import DataError, Refusal
from stoker.core.extras import require
from stoker.core.values import Array, Indices, as_array
from stoker.dataset.dataset import Dataset
from stoker.dataset.tracking.origins import origins as sources_of
from stoker.dataset.tracking.origins import unstepped
from stoker.loading.detection.origins import ID, INDEX, MATRIX, MOVED, NOT_REAL, ORIGINAL, ROW, SIZE, TRAIL
from stoker.loading.detection.targets import Targeting
from stoker.loading.detection.tracing import Trail, traced
from stoker.readers.annotated.source import Annotated

Result = dict[str, Any]


class WayBack:
    """Reads the origins in a loader's batches."""

    def __init__(self, data: Dataset, targeting: Targeting, still: bool = False) -> None:
        self._root, self._targeting = data.tree.root, targeting
        trails: list[Trail] = []
        self.traced = traced(self._root, targeting.image, trails, still)
        self._trails = [trail if trail.lost else trail._replace(node=unstepped(trail.node)) for trail in trails]
        self._categories: dict[object, Array | None] = {}

    def results(self, batch: Any, predictions: Any) -> list[Result]:
        style, name = self._targeting.style, self._targeting.detection
        try:
            origins = np.array([as_array(origin) for origin in style.origins(batch)], np.int32).view(np.float64)
        except (KeyError, IndexError, TypeError):
            raise DataError(f"coco_results needs the batch of {name} as the loader gave it, with `origin`.") from None
        try:
            found = [style.predicted(own, origin[SIZE]) for own, origin in zip(predictions, origins, strict=True)]
        except (KeyError, IndexError, TypeError, ValueError) as error:
            if isinstance(error, DataError):
                raise
            message = f"these are not the predictions for a batch of {len(origins)}. Pass {style.takes}."
            raise DataError(message) from error
        slots = np.flatnonzero(origins[:, TRAIL] != NOT_REAL)
        results = self.placed(origins[slots], [found[slot] for slot in slots])[0] if len(slots) else []
        return [result for result in results if result["category_id"] is not None]

    def placed(self, origins: Array, found: list[dict[str, Array]]) -> tuple[list[Result], Array, Array]:
        """A result for each object that was found, and the ids and sizes of the original pictures."""
        indices, counts = origins[:, INDEX].astype(np.int64), [len(own["boxes"]) for own in found]
        forwards, sizes = origins[:, MATRIX].reshape(-1, 3, 3).copy(), origins[:, ORIGINAL].copy()
        samples, labels = samples_of(counts), np.concatenate([own["labels"] for own in found]).astype(np.int64)
        ids, categories = origins.view(np.int64)[:, ID].astype(object), self._category_ids(None, labels)
        for source, slots, rows in self._annotated(origins):
            own = np.isin(samples, slots) if len(slots) < len(found) else slice(None)
            categories[own] = self._category_ids(source, labels[own])
            placing, sizes[slots] = _placing(source, rows, sizes[slots])
            forwards[slots] = forwards[slots] @ placing
            if "image_id" in source.schema and not self._targeting.has_ids:
                ids[slots] = source.read(rows, ["image_id"])["image_id"]
        if "image_id" in self._root.schema and not self._targeting.has_ids:
            ids[:] = self._root.read(indices, "image_id")["image_id"]
        backwards, paths = np.linalg.inv(forwards), np.array(list(map(self._root.locate, indices.tolist())), object)
        boxes = np.concatenate([own["boxes"].reshape(-1, 4) for own in found])
        boxes = moved_boxes(boxes, backwards.repeat(counts, axis=0))
        boxes = np.minimum(np.maximum(boxes, 0), sizes[:, [1, 0, 1, 0]].repeat(counts, axis=0))
        boxes[:, 2:] -= boxes[:, :2]
        columns = ids[samples], paths[samples], categories, boxes, np.concatenate([own["scores"] for own in found])
        results = [
            {"image_id": id, "path": path, "category_id": category, "bbox": box, "score": score}
            for id, path, category, box, score in zip(*(column.tolist() for column in columns), strict=True)
        ]
        for slot, (one, start) in enumerate(zip(found, accumulate(counts, initial=0), strict=False)):
            if counts[slot] and (points := self._keypoints(one)) is not None:
                moved = self._moved(points, backwards[slot, None], origins[slot]).reshape(len(points), -1)
                for at, flat in enumerate(moved.tolist(), start):
                    results[at]["keypoints"] = flat
            for at, mask in enumerate(one.get("masks", ()), start):
                results[at]["segmentation"] = _run_lengths(mask, forwards[slot], sizes[slot])
        return results, ids, sizes

    def _annotated(self, origins: Array) -> Iterator[tuple[Annotated, Indices, Indices]]:
        """The annotations that samples were read from, each with their slots and their rows there."""
        for number in set(origins[:, TRAIL].astype(int).tolist()):
            node, image, lost = self._trails[max(number, 0)]
            if lost := "a map" if number == MOVED else lost:
                raise Refusal(
                    f"predictions cannot be put back on the original pictures, since {lost} may have moved their "
                    "pixels, and kept no record. Move them with stoker's transforms, or with Albumentations' fixed "
                    "resizes, pads and crops. A map that only changes colours should not return the boxes."
                )
            slots = np.flatnonzero(origins[:, TRAIL] == number)
            found = sources_of(node, image, origins[slots, ROW].astype(np.int64))
            yield from ((source, slots[among], own) for source, among, own in found if isinstance(source, Annotated))

    def _category_ids(self, source: Any, labels: Indices) -> Array:
        """The file's numbers. None stands for background, and for classes that the file lacks."""
        if source not in self._categories:
            known = self._categories_of(source)
            self._categories[source] = None if known is None else np.array(known, object)
        if (ids := self._categories[source]) is None:
            return labels.astype(object)
        if len(labels) and not 0 <= labels.min() <= labels.max() < len(ids):
            raise DataError(
                f"the predicted labels run from {labels.min()} to {labels.max()}, but the loader has {len(ids)} "
                "classes. Give the model len(loader.classes), and read all splits with the same classes."
            )
        return ids[labels]

    def _categories_of(self, source: Any) -> list[int | None] | None:
        names, background = self._targeting.names, [None] * self._targeting.shift
        if source is None:
            return None if names is None else [*background, *range(len(names))]
        own = list(source.annotations.classes)
        ids = range(len(own)) if source.annotations.category_ids is None else source.annotations.category_ids
        known = [None if id < 0 or not name else int(id) for name, id in zip(own, ids, strict=True)]
        if names == own:
            return [*background, *known]
        by_name = {name: id for name, id in zip(own, known, strict=True) if name}
        if names is None or not by_name.keys() >= {*names} - {""}:
            raise Refusal(
                "the labels are no longer the annotations' classes, so their category ids are unknown. Renumber them "
                "with the reader's classes=, or give them their names with cast(labels=stoker.PerObject(classes=...))."
            )
        return [*background, *map(by_name.get, names)]

    def _keypoints(self, found: dict[str, Array]) -> Array | None:
        if "keypoints" in found or self._targeting.keypoints is None or not np.size(found.get("rest", ())):
            return found.get("keypoints")
        count = (self._targeting.keypoints.shape or (None, None))[1] or found["rest"].shape[1] // 3
        return found["rest"].reshape(len(found["rest"]), count, -1)

    def _moved(self, points: Array, backwards: Array, origin: Array) -> Array:
        visibility = points[..., 2:] if points.shape[-1] > 2 else np.ones_like(points[..., :1])
        moved = np.concatenate([moved_points(points[..., :2], backwards) * (visibility != 0), visibility], axis=-1)
        if np.linalg.det(origin[MATRIX].reshape(3, 3)) < 0 and moved.shape[1] > 1:
            if (pairs := getattr(self._targeting.keypoints, "flip_pairs", None)) is None:
                raise Refusal("a flip swapped left and right keypoints, and the dataset has none with flip_pairs.")
            for left, right in pairs:
                moved[:, [left, right]] = moved[:, [right, left]]
        return moved


def _placing(source: Annotated, rows: Indices, sizes: Array) -> tuple[Array, Array]:
    """The matrices from the annotation file's coordinates to pictures of these sizes, and the sizes in the file."""
    matrices, stated = np.tile(np.eye(3), (len(rows), 1, 1)), source.annotations.sizes
    # Only a header tells how a picture was turned. Where a turn would leave it the same size, exif= has to be given.
    if stated is None or (source.viewing.exif is None and (stated[rows] == sizes).all()):
        return matrices, sizes
    frames = source.frames_of(rows)
    # A picture without objects has no frame of its own.
    is_bare = (frames == 1).all(axis=1)
    frames[is_bare, :2] = sizes[is_bare]
    points = placed(np.tile([[1.0, 0], [0, 1], [0, 0]], (len(rows), 1, 1)), frames, sizes)
    points[:, :2] -= points[:, 2:]
    matrices[:, :2] = points.transpose(0, 2, 1)
    return matrices, frames[:, :2]


def _run_lengths(mask: Array, forwards: Array, size: Array) -> Result:
    """A mask as COCO's compressed run lengths on the original picture."""
    drawn = Image.fromarray(mask.reshape(mask.shape[-2:]).view(np.uint8))
    # COCO counts down the columns, so it is drawn on its side.
    moved = drawn.transform(
        (int(size[0]), int(size[1])), Image.Transform.AFFINE, forwards[:2, [1, 0, 2]].ravel().tolist()
    )
    encoded = require("pycocotools.mask", "detection").encode(np.asarray(moved).T)
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}
