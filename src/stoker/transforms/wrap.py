"""Running another library's transform."""

import copy
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import followers_of
from stoker.columns.kinds import Image, Kind, Mask, follows
from stoker.columns.objects.groups import Group, groups_of
from stoker.columns.objects.kinds import Objects
from stoker.columns.pairs.kinds import Paired
from stoker.columns.records import HORIZONTAL, Flip
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.core.arguments import one_of, settle
from stoker.core.errors import DataError, Refusal
from stoker.core.extras import require
from stoker.core.keys import Keys, key_of
from stoker.core.protocols import describe
from stoker.core.sample_columns import SampleColumns
from stoker.core.values import Array, Batch, as_array, is_tensor
from stoker.integrations.generators.seeding import generators
from stoker.integrations.generators.users_code import UsersCode
from stoker.integrations.lazy_pictures import LazyPictures
from stoker.transforms.colour.pixel_range import STANDARD, Range
from stoker.transforms.foreign.parts import move_no_pixel, parts_of
from stoker.transforms.geometry.alignment import check_movable, check_same_shape, check_unfollowed
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.targets import column_names, targets
from stoker.transforms.wrapping import albumentations, v2
from stoker.transforms.wrapping.pairs import WithPairs, check_not_parted

_ALBUMENTATIONS, _V2 = "albumentations", "torchvision.transforms.v2"


@dataclass(frozen=True)
class Wrap:
    """Run a torchvision, timm or Albumentations transform on each image, seeded from the sample's key.

    Albumentations and torchvision v2 move a mask too, and the image's objects: their boxes, keypoints and masks.
    Those stay in stoker's formats, whichever the transform declares. An object that it drops or repeats does so in all
    its columns, and a mirror swaps the keypoints' `flip_pairs`. Their transforms of colour leave objects as they are.
    Albumentations also takes the image's pairs from `paired=`, if they have its size and there are no objects.
    What comes back is made a channels-last array.

    Args:
        transform: What to call on each image.
        takes: How the image is handed over: "pil", "tensor" (channels first) or "array". By default Albumentations gets
            an array. The others get a Pillow image if it is uint8 grey or RGB, and otherwise a tensor.
            Albumentations takes only arrays, and torchvision v2 takes none.
        columns: One image column, and at most one mask. By default, those that there are. Columns that belong to the
            image then stay as they are, so the transform must not move pixels. To have the image's objects moved,
            name one of their columns too.
    """

    transform: Callable[..., Any]
    _: KW_ONLY
    takes: str | None = None
    columns: str | Sequence[str] | None = None
    _code: UsersCode = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.transform) or isinstance(self.transform, type):
            raise TypeError(f"Wrap takes a transform to call, such as v2.Compose([...]); got {self.transform!r}.")
        one_of("takes", self.takes, (None, "pil", "tensor", "array"))
        if self.takes == "array" and _is_from(self.transform, _V2):
            raise ValueError('torchvision v2 passes arrays through unchanged. Use takes="tensor" or "pil".')
        if self.takes in ("pil", "tensor") and _is_from(self.transform, _ALBUMENTATIONS):
            raise ValueError("Albumentations takes arrays only. Leave out takes=.")
        settle(self, columns=column_names(self.columns), _code=UsersCode(self.transform, as_released=True))

    @property
    def __name__(self) -> str:
        return f"Wrap({describe(self.transform)})"

    def bind(self, schema: Schema) -> Action:
        pixels = self.columns and [name for name in self.columns if name not in schema.named(Objects)]
        names = targets(self, schema, pixels, Image, Mask)
        is_still = _leaves_objects(self.transform)
        pairs = self._pairs(schema, names, is_still)
        if not is_still and (_is_from(self.transform, _ALBUMENTATIONS) or _is_from(self.transform, "torchvision")):
            check_not_parted(describe(self), schema, (*names, *pairs))
        names = tuple(name for name in names if name not in pairs)
        images, masks = ([name for name in names if isinstance(schema[name], kind)] for kind in (Image, Mask))
        group = None if is_still else self._objects(schema, images)
        moved = tuple(group.kinds) if group else tuple(pairs)
        if self.columns is None and not is_still:
            check_movable(self, schema)
            check_unfollowed(self, Schema({name: schema[name] for name in schema if name not in moved}), names)
            for name in followers_of(schema, images).keys() & images:
                raise DataError(
                    f"Wrap acts on one image, and cannot move {name!r} with it. Move both with stoker's transforms, "
                    f"or if no pixel moves, pass columns={images[0]!r}."
                )
        if len(images) != 1 or len(masks) > 1:
            raise DataError(f"Wrap acts on one image and at most one mask, not on {names}. Choose with columns=.")
        if masks and not moves_masks(self.transform):
            raise DataError(
                f"{describe(self.transform)} takes an image alone, and would leave {masks[0]!r} behind. Use "
                "torchvision.transforms.v2 or Albumentations, or if no pixel moves, "
                f"use T.Wrap(transform, columns={images[0]!r})."
            )
        names, caller = (*images, *masks), _Caller(self.transform, self.takes, group, pairs)
        left = [name for name in followers_of(schema, names) if follows(schema[name]) and name not in moved]

        def samples(batch: Batch, keys: Keys) -> Batch:
            pictures, *others = (batch[name] for name in names)
            call, columns = caller.of_batch(keys), SampleColumns(len(keys))
            given = group.checked(batch) if group else {name: batch[name] for name in pairs}
            objects = [{name: values[at] for name, values in given.items()} for at in range(len(keys))]

            def sample(at: int) -> None:
                # A transform may work in place, and a column's arrays may be shared.
                image = np.array(pictures[at])
                shape, mask = image.shape, np.array(others[0][at]) if others else None
                if mask is not None:
                    check_same_shape(shape[:2], mask.shape[:2])
                image, mask, objects[at] = call(at, image, mask, objects[at])
                if others:
                    columns.add(at, [(names[1], as_array(mask))])
                image = _image(image, shape[-1])
                if left and image.shape[:2] != shape[:2]:
                    raise Refusal(f"it changes the size of {names[0]!r}, and cannot move {left[0]!r} with it.")
                columns.add(
                    at, [(names[0], image), *((n, _image(objects[at][n], batch[n][at].shape[-1])) for n in pairs)]
                )

            LazyPictures(caller.takes_pillow(pictures[0])).each_sample(sample, len(keys), shared=True)
            made = {name: columns.unconverted(name) for name in (*names, *pairs)}
            if group is None:
                return made
            # A flip of no sample clips the objects and drops the empty ones, as every step does.
            sizes = np.array([image.shape[:2] for image in made[names[0]]]).T
            unmoved = Flip(sizes, HORIZONTAL, np.zeros(len(keys), bool))
            return made | group.moved({name: [own[name] for own in objects] for name in moved}, [unmoved])

        def run(batch: Batch, keys: Keys) -> Batch:
            return self._code.run(lambda: samples(batch, keys), lambda: keys, 0)

        writes = {name: replace(schema[name], shape=None, dtype=None) for name in (*names, *pairs)}
        if group:
            after = Moving(describe(self), schema, names).kinds_after(2, lambda size: (None, None))
            writes |= {name: after[name] for name in moved}
        return Action(run, (*names, *moved), writes, random=True)

    def _pairs(self, schema: Schema, names: Sequence[str], is_still: bool) -> dict[str, Kind]:
        """The image's pairs that it is to change with it."""
        if not _is_from(self.transform, _ALBUMENTATIONS) or (schema.named(Objects) and not is_still):
            return {}
        asked = schema if self.columns is None and not is_still else names
        return {name: schema[name] for name in schema.named(Paired) if name in asked and schema[name].of in names}

    def _objects(self, schema: Schema, images: Sequence[str]) -> Group | None:
        """The objects that it is to move."""
        named = set(schema if self.columns is None else self.columns)
        groups = [group for group in groups_of(schema) if not named.isdisjoint(group.kinds)]
        if not groups or len(images) != 1:
            return None
        if len(groups) > 1 or groups[0].image != images[0] or not moves_masks(self.transform):
            raise DataError(
                f"{describe(self)} cannot move {groups[-1].anchor!r} with {images[0]!r}. Wrap moves one set of "
                "objects, with their own image, through torchvision.transforms.v2 or Albumentations. "
                f"If no pixel moves, use T.Wrap(transform, columns={images[0]!r})."
            )
        return groups[0]

    @property
    def __traits__(self) -> Traits:
        return Traits(code=self._code)

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range | None:
        means = (getattr(part, "mean", None) for part in _parts(self.transform) if type(part).__name__ == "Normalize")
        return STANDARD if any(mean is not None and as_array(mean).min() > 0 for mean in means) else None


class _Caller:
    def __init__(self, transform: Any, takes: str | None, group: Group | None, pairs: dict[str, Kind]) -> None:
        self._transform, self._takes, self._group, self._pairs = transform, takes, group, pairs
        self._by_name = _is_from(transform, _ALBUMENTATIONS)
        self._copies = threading.local()
        self._with_objects = v2.WithObjects(transform, group) if group and not self._by_name else None

    def of_batch(self, keys: Keys) -> Callable[..., Any]:
        """What takes a slot and its image, mask or None, and objects, and gives those three transformed."""
        if not self._by_name:
            return self._by_position
        # These take half as long when they are made together as between the transform's calls.
        pythons = [random.Random(key_of(key, "random")) for key in keys.tolist()]
        return partial(self._by_keyword, list(zip(generators(keys), pythons, strict=True)))

    def takes_pillow(self, image: Any) -> bool:
        if self._takes or self._by_name:
            return self._takes == "pil"
        image = np.asarray(image)
        # Pillow takes a second or fourth channel for alpha, and weighs the others by it when it resamples.
        return image.dtype == np.uint8 and image.shape[2:] in ((), (1,), (3,))

    def _by_keyword(
        self, rngs: list[tuple[Any, Any]], slot: int, image: Array, mask: Array | None, objects: Batch
    ) -> Any:
        # Albumentations keeps its generators and its last draw on the transform, so each thread has a copy.
        if not hasattr(self._copies, "transform"):
            group, given = self._group, self._transform
            own = WithPairs(given, self._pairs) if self._pairs else copy.deepcopy(given)
            self._copies.transform = albumentations.WithObjects(given, group) if group else own
        transform = self._copies.transform
        # `set_random_seed` would give each part the same stream, and two flips would always agree.
        if hasattr(transform, "set_random_state"):
            transform.set_random_state(*rngs[slot])
        pictures = {"image": image} if mask is None else {"image": image, "mask": mask}
        objects, made = transform(objects, **pictures) if objects else (objects, transform(**pictures))
        return made["image"], made.get("mask"), objects

    def _by_position(self, slot: int, image: Array, mask: Any, objects: Batch) -> Any:
        given = self._handed_over(image if image.ndim == 3 else image[..., None])
        if mask is not None:
            wide = mask.astype(np.int64) if mask.dtype in (np.uint16, np.uint32) else mask
            mask = sys.modules["torchvision"].tv_tensors.Mask(sys.modules["torch"].from_numpy(wide))
        if self._with_objects:
            return self._with_objects(given, image.shape[:2], mask, objects)
        return (self._transform(given), None, objects) if mask is None else (*self._transform(given, mask), objects)

    def _handed_over(self, image: Array) -> Any:
        if self._takes == "array":
            return image
        if not self.takes_pillow(image):
            return require("torch", "torch").from_numpy(image).permute(2, 0, 1)
        if image.dtype != np.uint8 or image.shape[2] > 4:
            raise DataError(f'Pillow cannot hold {image.dtype} of shape {image.shape}. Pass takes="tensor".')
        from PIL import Image as Pillow

        return Pillow.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def _image(made: Any, channels: int) -> Array:
    planar = is_tensor(made)
    is_array = planar or hasattr(type(made), "__array_interface__") or hasattr(made, "__array_interface__")
    if not is_array or (pixels := as_array(made)).ndim not in (2, 3):
        raise DataError(f"the transform must give one picture; got {getattr(made, 'shape', type(made).__name__)}.")
    if pixels.ndim == 2:
        return pixels[..., None]
    taken, other = (pixels.shape[0], pixels.shape[2]) if planar else (pixels.shape[2], pixels.shape[0])
    if other in (1, 3, channels) and taken > max(4, channels):
        raise DataError(
            f"the transform gave shape {pixels.shape}, with its channels at the wrong end. "
            "Return a tensor channels first, or an array channels last."
        )
    return pixels.transpose(1, 2, 0) if planar else pixels


def moves_masks(transform: Any) -> bool:
    """Whether it takes a mask beside the image."""
    is_run = _is_from(transform, "stoker.") and getattr(transform, "moves_masks", False)
    return is_run or _is_from(transform, _ALBUMENTATIONS) or _is_from(transform, _V2)


def _leaves_objects(transform: Any) -> bool:
    is_by_name = _is_from(transform, _ALBUMENTATIONS)
    return albumentations.leaves_objects(transform) if is_by_name else move_no_pixel(parts_of([transform]))


def _is_from(transform: Any, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(transform).__mro__)


def _parts(transform: Any) -> Iterator[Any]:
    yield transform
    inner = getattr(transform, "transforms", ())
    for part in inner if np.iterable(inner) else ():
        yield from _parts(part)
