"""Small pictures of the samples that findings name."""

import contextlib
import io

import numpy as np
from PIL import Image, ImageDraw

from stoker.columns.deferred import realized
from stoker.columns.kinds import Mask, Raster
from stoker.core.values import Array
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.encoded import content_of
from stoker.doctor.data.scanning.reading import files_in
from stoker.kernels import pillow

SIDE = 192
_MOST = 160


def thumbnails(parts: list[Part]) -> dict[str, bytes]:
    """JPEGs by file. A sample that cannot be drawn has none."""
    drawn: dict[str, bytes] = {}
    for part in parts:
        for place, (column, row) in list(part.shown.items())[:_MOST]:
            if isinstance(kind := part.schema.get(column), Raster):
                with contextlib.suppress(Exception):
                    drawn[place] = _jpeg(_pixels(part, column, row), isinstance(kind, Mask), part.marked.get(place))
    return drawn


def _pixels(part: Part, column: str, row: int) -> Array:
    values = part.raw.tree.read([row], column)[column]
    try:
        return np.asarray(realized(values)[0])
    except Exception:
        # With an end marker, a JPEG that is cut short shows as much as there is.
        return pillow.decode(content_of((files_in(values) or [b""])[0]) + b"\xff\xd9", "RGB")


def _jpeg(pixels: Array, is_mask: bool, box: Array | None) -> bytes:
    if is_mask:
        # Each value gets a grey of its own, so that a stray 1 stands out from 0.
        pixels = np.unique(pixels, return_inverse=True)[1].reshape(*pixels.shape, 1)
    pixels = pixels[len(pixels) // 2] if pixels.ndim == 4 else pixels
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        pixels = (255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
    picture, file = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((SIDE, SIDE))
    # A box that turns with its photo would be drawn in the wrong place.
    if box is not None and np.sign(box[4] - box[5]) == np.sign(pixels.shape[1] - pixels.shape[0]):
        corners = np.sort(np.nan_to_num(box[:4]).reshape(2, 2), axis=0) * picture.size / box[4:]
        picture, last = picture.convert("RGB"), np.subtract(picture.size, 1)
        ImageDraw.Draw(picture).rectangle(corners.clip(0, last).ravel().tolist(), outline="red", width=2)
    picture.save(file, "JPEG", quality=80)
    return file.getvalue()
