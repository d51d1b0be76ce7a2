"""Objects through torchvision v2, as the `target` of `transform(image, target)`, under their columns' names."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.columns.objects.groups import Group
from stoker.columns.objects.kinds import Boxes, Keypoints
from stoker.columns.objects.masks import ObjectMasks
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import Array, as_array
from stoker.transforms.wrapping.points import probes, settled

_CONTAINERS = ("Compose", "RandomApply", "RandomChoice", "RandomOrder")
_MASK, _PROBES, _VISIBILITY = "mask of classes", "probes for mirrors", "{}_visibility"
Target = dict[str, Any]


class WithObjects:
    """A transform with the same parts, of which each leaves the objects as one of stoker's steps would."""

    def __init__(self, transform: Any, group: Group) -> None:
        self._torch, self._types = sys.modules["torch"], sys.modules["torchvision"].tv_tensors
        self._v2, self._group = sys.modules["torchvision"].transforms.v2, group
        self._points = {name: kind for name, kind in group.kinds.items() if isinstance(kind, Keypoints)}
        self._placed = [name for name, kind in group.kinds.items() if isinstance(kind, Boxes | ObjectMasks)]
        if self._points and not hasattr(self._types, "KeyPoints"):
            raise DataError("torchvision moves keypoints only from version 0.23 on. Upgrade it, or use stoker's steps.")
        self._transform = self._rebuilt(transform)

    def __call__(self, image: Any, size: tuple[int, ...], mask: Any, objects: Target) -> tuple[Any, Any, Target]:
        """The image, its mask or None, and its objects, after the transform."""
        target = {} if mask is None else {_MASK: mask}
        for name, values in objects.items():
            target |= self._handed_over(name, values, size)
        made = self._transform(image, target)
        if not (isinstance(made, tuple | list) and len(made) == 2 and target.keys() <= {*made[1]}):
            raise Refusal(f"it must give the image and a dict with {list(target)}, as it got them.")
        image, target = made
        return image, target.get(_MASK), {name: self._taken_back(name, target, objects[name]) for name in objects}

    def _handed_over(self, name: str, values: Any, size: tuple[int, ...]) -> Target:
        kind = self._group.kinds[name]
        # Text goes as its places, to be looked up afterwards.
        tensor = self._torch.from_numpy(np.array(values) if _are_numbers(values) else np.arange(len(values)))
        if isinstance(kind, Keypoints):
            points = self._types.KeyPoints(tensor[..., :2].contiguous(), canvas_size=size)
            return {name: points, _VISIBILITY.format(name): tensor[..., 2]}
        if isinstance(kind, Boxes):
            return {name: self._types.BoundingBoxes(tensor, format="XYXY", canvas_size=size)}
        if isinstance(kind, ObjectMasks):
            return {name: self._types.Mask(tensor if len(tensor) else tensor.reshape(0, *size))}
        return {name: tensor}

    def _taken_back(self, name: str, target: Target, given: Any) -> Any:
        kind, values = self._group.kinds[name], as_array(target[name])
        if isinstance(kind, Keypoints):
            return self._keypoints(name, target)
        if isinstance(kind, Boxes):
            return values.astype(np.float32)
        if isinstance(kind, ObjectMasks):
            # A fill that was meant for the image is no part of an object.
            return (values == 1).view(np.uint8)
        if _are_numbers(given):
            return values.astype(given.dtype)
        return given[values] if isinstance(given, np.ndarray) else [given[place] for place in values]

    def _keypoints(self, name: str, target: Target) -> Array:
        places, visibility = as_array(target[name]), as_array(target[_VISIBILITY.format(name)])
        if places.shape[:2] != visibility.shape:
            raise Refusal(f"code that drops some of {name!r} has to drop them from {_VISIBILITY.format(name)!r} too.")
        return np.concatenate([places, visibility[..., None]], axis=-1, dtype=np.float32)

    def _rebuilt(self, part: Any) -> Callable[[Any, Target], Any]:
        v2, kind, anchor = self._v2, type(part), self._group.anchor
        if kind in [getattr(v2, name) for name in _CONTAINERS] or kind.__module__.startswith("stoker."):
            own = copy.copy(part)
            object.__setattr__(own, "transforms", [self._rebuilt(inner) for inner in part.transforms])
            return own
        if kind is v2.ConvertBoundingBoxFormat:
            _check_format(part.format)
        if kind.__name__ == "SanitizeKeyPoints":
            raise DataError("SanitizeKeyPoints would drop keypoints and leave their objects. Leave it out.")
        if kind is v2.Lambda and object in part.types:
            raise DataError(
                f"v2.Lambda would call its function on {anchor!r} too. If that moves no pixel, run it apart, as "
                f"T.Wrap(function, columns={self._group.image!r}), or name the types that it is for."
            )

        def leaf(image: Any, target: Target) -> Any:
            # Indexing leaves plain tensors, which no transform would move.
            for name in [name for name in self._placed if not isinstance(target[name], self._types.TVTensor)]:
                target = target | self._handed_over(name, as_array(target[name]), v2.functional.get_size(image))
            if kind is v2.SanitizeBoundingBoxes:
                # Its `labels_getter` would miss some of the columns.
                limits = {"min_size": part.min_size, "min_area": part.min_area}
                return image, self._kept(target, v2.functional.sanitize_bounding_boxes(target[anchor], **limits)[1])
            if kind is v2.ToPureTensor:
                return part(image), target
            if kind is v2.RandomIoUCrop and not len(target[anchor]):
                # It would look for ever, unless it may draw an overlap of 1.
                return image, target
            image, target = self._with_points(part, image, target) if self._points else part(image, target)
            if not isinstance(boxes := target[anchor], self._types.BoundingBoxes):
                return image, target
            _check_format(boxes.format)
            # A box that was cropped to a line would have an area again after a rotation.
            return image, self._kept(target, (boxes[:, 2:] > boxes[:, :2]).all(dim=1))

        leaf.__name__ = describe(part)
        return leaf

    def _kept(self, target: Target, valid: Any) -> Target:
        names = () if valid.all() else (*self._group.kinds, *map(_VISIBILITY.format, self._points))
        return target | {name: target[name][valid] for name in names}

    def _with_points(self, part: Any, image: Any, target: Target) -> Any:
        # Its flips have the centre of the first pixel at 0, and all else has it at 0.5.
        shift = 0.5 * isinstance(part, self._v2.RandomHorizontalFlip | self._v2.RandomVerticalFlip)
        size = self._v2.functional.get_size(image)
        given = {name: target[name] - shift for name in self._points} | {_PROBES: probes(*size)}
        image, target = part(image, target | {n: self._types.KeyPoints(v, canvas_size=size) for n, v in given.items()})
        size, moved_probes = self._v2.functional.get_size(image), as_array(target.pop(_PROBES))
        for name, kind in self._points.items():
            points = settled(kind, np.add(self._keypoints(name, target), (shift, shift, 0)), moved_probes, size)
            target |= self._handed_over(name, points, size)
        return image, target


def _are_numbers(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def _check_format(format: Any) -> None:
    if (name := getattr(format, "value", format).upper()) != "XYXY":
        raise Refusal(
            f"the transform converts boxes to {name}, and a dataset's boxes are always xyxy. "
            "Leave it out, and give the loader fields=stoker.Detection(style), or convert them in your loop."
        )
