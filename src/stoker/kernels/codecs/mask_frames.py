"""Laying a mask on its picture, which EXIF may turn."""

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels.codecs.options import FixedOptions, PixelOptions
from stoker.kernels.codecs.page import Page, size_text, turned, turned_back, turned_size
from stoker.kernels.geometry import same_shape


def aligned(mask: Array, own_turn: int, picture: Page | None, options: PixelOptions, what: str = "mask") -> Array:
    """A stored mask or pair, whose own EXIF orientation is `own_turn`, in the frame of its delivered picture."""
    if picture is None:
        return mask if options.exif is False else turned(mask, own_turn)
    if own_turn == picture.orientation == 1 and mask.shape == picture.size:
        return mask
    upright = turned_size(picture.size, picture.orientation)
    mask = turned(mask, _turn((mask.shape[0], mask.shape[1]), own_turn, picture, options, what))
    if options.stretch_masks and mask.shape != upright:
        centres = [(2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(mask.shape, upright, strict=True)]
        mask = mask[np.ix_(*centres)]
    return turned_back(mask, picture.orientation) if options.exif is False else mask


def _turn(size: tuple[int, int], own_turn: int, picture: Page, options: PixelOptions, what: str) -> int:
    """The orientation that takes the mask to the upright picture: its own, none, or the picture's."""
    turn, upright = picture.orientation, turned_size(picture.size, picture.orientation)
    turns = list(dict.fromkeys((turn, own_turn, 1) if options.exif is False else (own_turn, 1, turn)))
    fitting = (
        [each for each in turns if turned_size(size, each) == upright]
        or [each for each in turns if same_shape(turned_size(size, each), upright)]
        or turns * options.stretch_masks
    )
    if not fitting and isinstance(options, FixedOptions):
        return own_turn  # A step that would move the two together refuses them, and says how to go on.
    if not fitting:
        raise Refusal(
            f"the mask is {size_text(size)} and its picture {size_text(upright)}, which is another shape. If it was "
            "only squeezed to that size, and not cropped or turned, pass stretch_masks=True to the reader."
        )
    if options.exif is None and fitting[0] == 1 and len(fitting) > 1:
        raise Refusal(
            f"the picture has the EXIF orientation {turn}, and the {what} fits it both turned and not. Pass exif=True "
            f"to the reader if the {what}s were drawn on upright pictures, or exif=False if on the stored pixels."
        )
    return fitting[0]
