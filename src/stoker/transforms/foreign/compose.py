"""A Compose as a dataset's steps: stoker's own where it has them, and runs of the rest wrapped."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stoker.columns.action import Step
from stoker.columns.kinds import Image, Volume
from stoker.columns.objects.kinds import Objects
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import is_tensor
from stoker.transforms.colour.normalize import Normalize
from stoker.transforms.colour.pixel_range import are_levels
from stoker.transforms.foreign.known import ERASERS, TO_DTYPE, TO_FLOATS, TO_LEVELS, Form, translated
from stoker.transforms.foreign.parts import CONVERTING, Part, Unknown, leaves, move_no_pixel, parts_of
from stoker.transforms.wrap import Wrap, moves_masks

_CONVERSIONS = (Normalize(), Normalize(scale=1))


@dataclass(frozen=True)
class Run:
    """Transforms to call in turn. It checks that they give what the steps after them were chosen for."""

    transforms: tuple[Any, ...]
    before: Form
    #: None where nothing follows.
    after: Form | None
    #: Whether ToTensor follows, which takes more than grey and RGB Pillow images.
    is_lenient: bool
    moves_masks: bool

    @property
    def __name__(self) -> str:
        return ", ".join(map(describe, self.transforms))

    def __call__(self, image: Any, *masks: Any) -> Any:
        if self.before.dtype is not None:
            image = image.contiguous()
        elif is_tensor(image) and describe(self.transforms[0]) == "ToTensor":
            # These are pixels that Pillow cannot hold.
            image = image.permute(1, 2, 0).numpy()
        if self.before.wrapped:
            image = sys.modules["torchvision"].tv_tensors.Image(image)
        for transform in self.transforms:
            image, *masks = transform(image, *masks) if masks else [transform(image)]  # type: ignore[assignment]
        if self.after is not None and not self._fits(image, self.after):
            gave = f"{type(image).__name__} of {getattr(image, 'dtype', None) or getattr(image, 'mode', 'no pixels')}"
            wanted = f"a tensor of {self.after.dtype}" if self.after.dtype else "a grey or RGB Pillow image"
            raise Refusal(
                f"it gave {gave}, and the transforms after it were taken to get {wanted}. "
                "To run the whole Compose as it is, pass T.Wrap(compose)."
            )
        return (image, *masks) if masks else image

    def _fits(self, image: Any, form: Form) -> bool:
        if form.dtype is not None:
            return str(getattr(image, "dtype", "")) == f"torch.{form.dtype}"
        if isinstance(image, np.ndarray):
            return self.is_lenient and image.dtype in (np.uint8, np.float32)
        return getattr(image, "mode", None) in (("L", "RGB", "RGBA", "1", "F") if self.is_lenient else ("L", "RGB"))


def steps_of(transforms: Sequence[Any], schema: Schema) -> list[Step]:
    """The steps that do to these columns' images what calling the transforms in turn would."""
    parts, form = _start(list(parts_of(transforms)), schema)
    form = form._replace(has_objects=bool(schema.named(Objects)))
    paired = all(map(moves_masks, transforms))
    steps: list[Step] = []
    waiting: list[Part] = []

    def wrap(following: Part | None) -> list[Step]:
        is_lenient = following is not None and following.name in TO_FLOATS
        run = Run(tuple(part.transform for part in waiting), form, following and form, is_lenient, paired)
        # Masks and points may stay beside an image whose pixels are known not to move.
        columns = schema.named(Image) if move_no_pixel(waiting) else None
        return [Wrap(run, takes="tensor" if form.dtype else None, columns=columns)] if waiting else []

    for at, part in enumerate(parts):
        try:
            step, after = translated(part, form._replace(channels=None) if waiting else form)
            is_last = after.dtype not in (None, "uint8")
            made = _rest(parts[at:], form) if is_last else [step] if step else []
        except Unknown:
            # The user's code may bring floats about, unless a later part is there to do that.
            converts_later = any(later.name in (*TO_FLOATS, *TO_LEVELS, *TO_DTYPE) for later in parts[at + 1 :])
            names = {leaf.name for leaf in leaves([part])}
            if form.dtype not in (None, "uint8") or names & {*CONVERTING} or ("" in names and not converts_later):
                waiting += parts[at:]
                break
            waiting.append(part)
            continue
        steps += [*wrap(part), *made]
        waiting, form = [], after
        if is_last:
            break
    return steps + wrap(None)


def _rest(parts: Sequence[Part], form: Form) -> list[Step]:
    """The steps from the first floats on, if all are known.

    If one is not, torchvision makes those floats too: code that cuts them to whole numbers would show the last bit.
    """
    steps: list[Any] = []
    for part in parts:
        step, after = translated(part, form)
        if part.name == "Normalize" and isinstance(step, Normalize) and steps and steps[-1] in _CONVERSIONS:
            step = replace(step, scale=steps.pop().scale)
            if step.scale is None and are_levels(step.mean, step.std):
                raise Unknown("stoker's Normalize would take these for the numbers of pixels from 0 to 255")
        steps += [step] if step else []
        form = after
    return steps


def _start(parts: list[Part], schema: Schema) -> tuple[list[Part], Form]:
    """The form in which the parts are meant to get the images, and those of them that then have work to do."""
    kinds = [] if schema.stale else [schema[name] for name in schema.named(Image, Volume)]
    dtype, channels = _only([kind.dtype for kind in kinds]), _only([kind.shape and kind.shape[-1] for kind in kinds])
    names = [part.name for part in parts]
    if dtype not in (None, "uint8"):
        if not dtype.startswith("float") and {*names} & {*TO_FLOATS}:
            raise DataError(f"ToTensor does not scale {dtype} pixels. Use T.Normalize(mean, std, scale=) in its place.")
        at = next((at for at, name in enumerate(names) if name in CONVERTING), None)
        if at is not None and names[at] in ("ToTensor", "PILToTensor"):
            del parts[at]
        return parts, Form(dtype, False, channels)
    if dtype is None:
        # Only running it shows whether such a conversion has work to do.
        parts = [part._replace(name="") if _dtype_of(part) == "torch.uint8" else part for part in parts]
    first = next((name for name in names if name in CONVERTING and name != "ToPureTensor"), None)
    if first in (*TO_DTYPE, "ToPILImage"):
        return parts, Form("uint8", first == "ToDtype" and "ToImage" not in names, channels)
    # Without a conversion, those that take only tensors tell, unless the user's code before them may convert.
    tells = next((name for name in names if name in ("", "Normalize", *ERASERS)), "")
    if first or not tells:
        return parts, Form(None, False, channels)
    if dtype and tells == "Normalize":
        raise DataError("torchvision's Normalize takes floats, and these pixels are uint8. Put ToTensor() before it.")
    return parts, Form(dtype or "float32", False, channels)


def _dtype_of(part: Part) -> str:
    return str(part.transform.dtype) if part.name in TO_DTYPE else ""


def _only(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None
