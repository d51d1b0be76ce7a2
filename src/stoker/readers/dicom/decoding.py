"""A frame's stored pixels, through pydicom's decoders."""

import io
import math
from functools import cache
from typing import IO, Any

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.readers.dicom.header import DEFLATED, Header, parse

# pydicom's own plug-ins hold the GIL, and its only ones for 12-bit and lossless JPEG are under the GPL or very large.
# imagecodecs comes first, so that pixels do not depend on which of those are installed.
_CODECS = {
    **{f"1.2.840.10008.1.2.4.{number}": "jpeg8" for number in (50, 51, 57, 70)},
    **{f"1.2.840.10008.1.2.4.{number}": "jpegls" for number in (80, 81)},
    **{f"1.2.840.10008.1.2.4.{number}": "jpeg2k" for number in (90, 91, 201, 202, 203)},
    "1.2.840.10008.1.2.5": "dicomrle",
}
_LITTLE_ENDIAN = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1")
_CUT_SHORT = "the file is cut short: it ends within its pixels."


class _Exact:
    """A file that will not give fewer bytes than were asked for. JPEG decoders would make up the rest."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise DataError(_CUT_SHORT)
        return data


def decode(file: IO[bytes], header: Header, frames: list[int]) -> list[Array]:
    """These frames as (height, width, samples), in native byte order. YBR becomes RGB."""
    if header.offset is None:
        file = io.BytesIO(parse(file, pixels=True)[header.layout["pixel_keyword"]].value)
    elif _is_plain(header):
        return [_plain_frame(file, header, frame) for frame in frames]
    if header.layout["bits_allocated"] == 1 and header.syntax in (*_LITTLE_ENDIAN, DEFLATED) and not header.version_1:
        return [_binary_frame(file, header, frame) for frame in frames]
    decoders = _decoders(header.syntax)
    arrays = (_frame(file, header, frame, decoders) for frame in frames)
    return [a.astype(a.dtype.newbyteorder("="), copy=False).reshape(*a.shape[:2], -1) for a in arrays]


def why_undecodable(syntax: str) -> str | None:
    """Of a syntax that imagecodecs is not known to decode. Other decoders are loaded only if there is such a file."""
    try:
        if syntax not in _CODECS and syntax not in _LITTLE_ENDIAN:
            _decoders(syntax)
    except Refusal as refusal:
        return str(refusal)
    return None


def _is_plain(header: Header) -> bool:
    layout = header.layout
    form = layout["pixel_keyword"], layout["samples_per_pixel"], layout["bits_allocated"]
    described = 0 < layout.get("bits_stored", 0) <= 16 and layout.get("pixel_representation") in (0, 1)
    return header.syntax in _LITTLE_ENDIAN and form == ("PixelData", 1, 16) and described


def _plain_frame(file: IO[bytes], header: Header, frame: int) -> Array:
    """Most CT and MR slices. pydicom takes longer to set up its decoder than this does to read them."""
    layout = header.layout
    pixels = np.empty((layout["rows"], layout["columns"], 1), "<i2" if layout["pixel_representation"] else "<u2")
    file.seek((header.offset or 0) + frame * pixels.nbytes)
    if file.readinto(pixels.data.cast("B")) < pixels.nbytes:  # type: ignore[attr-defined]
        raise DataError(_CUT_SHORT)
    # Older files may keep their values in the high bits. Scripts also lower BitsStored and leave HighBit as it was.
    if header.low_bits and not (pixels & (1 << header.low_bits) - 1).any():
        pixels >>= header.low_bits
    # The bits above those that are stored may hold anything.
    if spare := 16 - layout["bits_stored"]:
        pixels <<= spare
        pixels >>= spare
    return pixels


def _binary_frame(file: IO[bytes], header: Header, frame: int) -> Array:
    """Frames of one bit a pixel follow each other without padding, and pydicom takes each to start on a byte."""
    shape = header.layout["rows"], header.layout["columns"], header.layout["samples_per_pixel"]
    count = math.prod(shape)
    start, skipped = divmod(frame * count, 8)
    file.seek((header.offset or 0) + start)
    packed = np.frombuffer(_Exact(file).read((skipped + count + 7) // 8), np.uint8)
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + count].reshape(shape)


def _frame(file: IO[bytes], header: Header, frame: int, decoders: tuple[Any, ...]) -> Array:
    for decoder in decoders:
        file.seek(header.offset or 0)
        try:
            return decoder.as_array(_Exact(file), index=frame, **header.layout)[0]
        except (ValueError, RuntimeError, AttributeError) as error:
            failure = error
    raise DataError(f"cannot decode its pixels, stored as {decoder.UID.name}: {failure}") from failure


@cache
def _decoders(syntax: str) -> tuple[Any, ...]:
    """The decoders to try, in turn."""
    pixels, uid = require("pydicom.pixels", "dicom"), require("pydicom.uid", "dicom").UID(syntax)
    try:
        standard = pixels.get_decoder(uid)
    except NotImplementedError:
        raise Refusal(f"its pixels are stored as {uid.name}, which pydicom has no decoder for.") from None
    threaded = type(standard)(uid)
    if is_available(syntax):
        threaded.add_plugin("imagecodecs", (__name__, "decode_frame"))
    decoders = (standard,) if standard.is_native else tuple(d for d in (threaded, standard) if d.is_available)
    if not decoders:
        raise Refusal(
            f"its pixels are stored as {uid.name}, whose decoder comes with stoker's 'dicom' extra. "
            'In stoker\'s source folder, run: pip install ".[dicom]"'
        )
    return decoders


def is_available(syntax: str) -> bool:
    """With `decode_frame`, this makes the module a pydicom plug-in."""
    try:
        return syntax in _CODECS and hasattr(require("imagecodecs", "dicom"), f"{_CODECS[syntax]}_decode")
    except ModuleNotFoundError:
        return False


def decode_frame(data: bytes, runner: Any) -> Any:
    codec, samples = _CODECS[runner.transfer_syntax], runner.samples_per_pixel
    decoder = getattr(require("imagecodecs", "dicom"), f"{codec}_decode")
    if codec == "dicomrle":
        runner.set_option("planar_configuration", 1)
        return decoder(data, runner.pixel_dtype)
    # The header, and not the stream, says whether a JPEG's components are YBR, so they are taken as they are.
    array = decoder(data, colorspace="RGB", outcolorspace="RGB") if codec == "jpeg8" and samples == 3 else decoder(data)
    if (*array.shape, 1)[:3] != (runner.rows, runner.columns, samples):
        raise ValueError(f"the frame has shape {array.shape}, which its header does not give")
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    runner.set_options(bits_allocated=8 * array.itemsize, planar_configuration=0)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
