"""Objects through Albumentations."""

import copy
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.objects.groups import Group
from stoker.columns.objects.kinds import Boxes, Keypoints
from stoker.columns.objects.masks import ObjectMasks
from stoker.core.errors import Refusal
from stoker.core.values import Array, as_array
from stoker.transforms.wrapping.points import probes, settled

#: These have the centre of the first pixel at 0. The others have it at 0.5, as stoker does, or only shift points.
_BY_INDEX = ("HorizontalFlip", "VerticalFlip", "Transpose", "D4", "RandomRotate90", "Rotate", "Affine")


class WithObjects:
    """A copy of a transform, for one thread. It keeps the user's thresholds, and takes boxes in stoker's format.

    Each box carries its object's number, by which the other columns follow. Keypoints are moved beside the call, one
    transform at a time.
    """

    def __init__(self, transform: Any, group: Group) -> None:
        library, own = sys.modules["albumentations"], copy.deepcopy(transform)
        declared = {name: processor.params for name, processor in own.processors.items()}
        for params in declared.values():
            params.label_fields = None
        boxes = declared.get("bboxes") or library.BboxParams("pascal_voc")
        boxes.format, boxes.clip, boxes.filter_invalid_bboxes = "pascal_voc", True, True
        self._kinds, self._points = group.kinds, dict[str, Array]()
        self._boxes = group.anchor if isinstance(group.kinds[group.anchor], Boxes) else None
        self._masks = [name for name, kind in group.kinds.items() if isinstance(kind, ObjectMasks)]
        # Without NoOp, it warns where no transform moves boxes.
        parts, points = [own, library.NoOp(p=1)], declared.get("keypoints")
        self._compose = library.Compose(parts, self._boxes and boxes, points, is_check_shapes=False)
        self.set_random_state = self._compose.set_random_state
        for leaf in _leaves(own):
            if "keypoints" in getattr(leaf, "targets", ()):
                by_index = any(kind.__name__ in _BY_INDEX for kind in type(leaf).__mro__)
                leaf.apply_with_params = partial(self._apply, leaf, leaf.apply_with_params, 0.5 * by_index)

    def __call__(self, objects: dict[str, Any], **pictures: Array) -> tuple[dict[str, Any], dict[str, Any]]:
        """The objects and the pictures, after the transform."""
        count = len(next(iter(objects.values())))
        self._points = {name: objects[name] for name, kind in self._kinds.items() if isinstance(kind, Keypoints)}
        if self._boxes:
            # Transforms that look for some classes expect them in the fifth place.
            labels = np.asarray(objects.get("labels", ""))
            labels = labels if labels.ndim == 1 and labels.dtype.kind in "iuf" else np.zeros(count)
            pictures["bboxes"] = np.column_stack([objects[self._boxes], labels, np.arange(count)]).astype(np.float32)
        if self._masks:
            # It cannot take no masks, and some crops insist on one.
            blank = [np.zeros((1, *pictures["image"].shape[:2]), np.uint8)]
            pictures["masks"] = np.concatenate([objects[name] for name in self._masks] if count else blank)
        made = self._compose(force_apply=True, **pictures)

        objects = objects | self._points
        if self._masks:
            # A fill that was meant for classes is no part of an object.
            masks = as_array(made["masks"])[: count * len(self._masks)] == 1
            objects |= zip(self._masks, np.split(masks.view(np.uint8), len(self._masks)), strict=True)
        if self._boxes:
            numbers = made["bboxes"][:, -1].astype(np.int64)
            objects = {name: _taken(values, numbers) for name, values in objects.items()}
            objects[self._boxes] = boxes = made["bboxes"][:, :4].astype(np.float32)
            # A reflecting border repeats an object, and its mask then shows all the copies.
            for at in np.flatnonzero(np.bincount(numbers)[numbers] > 1):
                for name in self._masks:
                    _keep_box(objects[name][at], boxes[at])
        return objects, made

    def _apply(self, leaf: Any, apply: Callable[..., Any], shift: float, params: Any, **data: Any) -> Any:
        made = apply(params, **data)
        for name, points in self._points.items():
            if not points.size:
                continue
            flat = np.concatenate([points.reshape(-1, 3)[:, :2], probes(*data["image"].shape[:2])])
            # Its own form is x, y, z, angle and scale, and it hands on what comes after those.
            given = np.column_stack([flat - shift, np.zeros((len(flat), 3)), np.arange(len(flat))]).astype(np.float32)
            given = given[np.append(points[..., 2] > 0, [True] * 6)]
            moved = leaf.apply_to_keypoints(given, **params)
            numbers = moved[:, -1].astype(np.int64)
            if len(np.unique(numbers)) < len(numbers):
                raise Refusal(
                    f"{type(leaf).__name__} repeats the points of {name!r} in its reflecting border, and it is not "
                    "known which object each copy belongs to. Give it border_mode=cv2.BORDER_CONSTANT."
                )
            flat[:] = np.nan
            flat[numbers] = moved[:, :2] + shift
            points = np.concatenate([flat[:-6].reshape(len(points), -1, 2), points[..., 2:]], axis=-1)
            self._points[name] = settled(self._kinds[name], points, flat[-6:], made["image"].shape[:2])  # type: ignore[arg-type]
        return made


def leaves_objects(transform: Any) -> bool:
    """Whether it changes only colours, and has no thresholds by which to drop an object."""
    library = sys.modules["albumentations"]
    still = library.ImageOnlyTransform, getattr(library, "ToTensorV2", ())
    return not transform.processors and all(isinstance(leaf, still) for leaf in _leaves(transform))


def _leaves(transform: Any) -> Iterator[Any]:
    """Each transform that is no container, once."""
    if not hasattr(transform, "transforms"):
        return iter([transform])
    return iter({id(leaf): leaf for part in transform.transforms for leaf in _leaves(part)}.values())


def _taken(values: Any, numbers: Array) -> Any:
    return values[numbers] if isinstance(values, np.ndarray) else [values[number] for number in numbers]


def _keep_box(mask: Array, box: Array) -> None:
    left, top, right, bottom = np.rint(box).astype(np.int64).clip(0)
    mask[:top] = mask[bottom:] = mask[:, :left] = mask[:, right:] = 0
