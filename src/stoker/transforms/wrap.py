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
from stoker.columns.kinds import Image, Mask, follows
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
from stoker.transforms.geometry.alignment import check_movable, check_same_shape, check_unfollowed
from stoker.transforms.targets import column_names, targets

_ALBUMENTATIONS, _V2 = "albumentations", "torchvision.transforms.v2"


@dataclass(frozen=True)
class Wrap:
    """Run a torchvision, timm or Albumentations transform on each image, seeded from the sample's key.

    Albumentations and torchvision v2 move a mask too. What comes back is made a channels-last array.

    Args:
        transform: What to call on each image.
        takes: How the image is handed over: "pil", "tensor" (channels first) or "array". By default Albumentations gets
            an array. The others get a Pillow image if it is uint8 grey or RGB, and otherwise a tensor.
            Albumentations takes only arrays, and torchvision v2 takes none.
        columns: One image column, and at most one mask. By default, those that there are. Columns that belong to the
            image stay as they are, so with such columns the transform must not move pixels.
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
        names = targets(self, schema, self.columns, Image, Mask)
        images, masks = ([name for name in names if isinstance(schema[name], kind)] for kind in (Image, Mask))
        if self.columns is None:
            check_movable(self, schema)
            check_unfollowed(self, schema, names)
        if len(images) != 1 or len(masks) > 1:
            raise DataError(f"Wrap acts on one image and at most one mask, not on {names}. Choose with columns=.")
        if masks and not moves_masks(self.transform):
            raise DataError(
                f"{describe(self.transform)} takes an image alone, and would leave {masks[0]!r} behind. Use "
                "torchvision.transforms.v2 or Albumentations, or if no pixel moves, "
                f"use T.Wrap(transform, columns={images[0]!r})."
            )
        names, caller = (*images, *masks), _Caller(self.transform, self.takes)
        left = [name for name in followers_of(schema, names) if follows(schema[name])]

        def samples(batch: Batch, keys: Keys) -> Batch:
            pictures, *others = (batch[name] for name in names)
            call, columns = caller.of_batch(keys), SampleColumns(len(keys))

            def sample(at: int) -> None:
                # A transform may work in place, and a column's arrays may be shared.
                image = np.array(pictures[at])
                shape = image.shape
                if others:
                    check_same_shape(shape[:2], (mask := np.array(others[0][at])).shape[:2])
                    image, mask = call(at, image, mask)
                    columns.add(at, [(names[1], as_array(mask))])
                else:
                    image = call(at, image)
                image = _image(image, shape[-1])
                if left and image.shape[:2] != shape[:2]:
                    raise Refusal(f"it changes the size of {names[0]!r}, and cannot move {left[0]!r} with it.")
                columns.add(at, [(names[0], image)])

            LazyPictures(caller.takes_pillow(pictures[0])).each_sample(sample, len(keys), shared=True)
            return {name: columns.unconverted(name) for name in names}

        def run(batch: Batch, keys: Keys) -> Batch:
            return self._code.run(lambda: samples(batch, keys), lambda: keys, 0)

        writes = {name: replace(schema[name], shape=None, dtype=None) for name in names}
        return Action(run, names, writes, random=True)

    @property
    def __traits__(self) -> Traits:
        return Traits(code=self._code)

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range | None:
        means = (getattr(part, "mean", None) for part in _parts(self.transform) if type(part).__name__ == "Normalize")
        return STANDARD if any(mean is not None and as_array(mean).min() > 0 for mean in means) else None


class _Caller:
    def __init__(self, transform: Any, takes: str | None) -> None:
        self._transform, self._takes = transform, takes
        self._by_name = _is_from(transform, _ALBUMENTATIONS)
        self._copies = threading.local()

    def of_batch(self, keys: Keys) -> Callable[..., Any]:
        """What takes a slot and its image, or its image and mask, and gives the same transformed."""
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

    def _by_keyword(self, rngs: list[tuple[Any, Any]], slot: int, image: Array, mask: Array | None = None) -> Any:
        # Albumentations keeps its generators and its last draw on the transform, so each thread has a copy.
        if not hasattr(self._copies, "transform"):
            self._copies.transform = copy.deepcopy(self._transform)
        transform = self._copies.transform
        # `set_random_seed` would give each part the same stream, and two flips would always agree.
        if hasattr(transform, "set_random_state"):
            transform.set_random_state(*rngs[slot])
        if mask is None:
            return transform(image=image)["image"]
        made = transform(image=image, mask=mask)
        return made["image"], made["mask"]

    def _by_position(self, slot: int, image: Array, mask: Array | None = None) -> Any:
        given = self._handed_over(image if image.ndim == 3 else image[..., None])
        if mask is None:
            return self._transform(given)
        wide = mask.astype(np.int64) if mask.dtype in (np.uint16, np.uint32) else mask
        return self._transform(given, sys.modules["torchvision"].tv_tensors.Mask(sys.modules["torch"].from_numpy(wide)))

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


def _is_from(transform: Any, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(transform).__mro__)


def _parts(transform: Any) -> Iterator[Any]:
    yield transform
    inner = getattr(transform, "transforms", ())
    for part in inner if np.iterable(inner) else ():
        yield from _parts(part)
