"""What has to be known of a DICOM file to place and decode its frames without parsing it again."""

import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import IO, Any

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.kernels.pillow import pixel_limit
from stoker.readers.dicom.elements import Elements, Frame, frames_of
from stoker.readers.dicom.quick_header import skim, syntax_of
from stoker.readers.dicom.tags import listed, numbers, tag_value
from stoker.storage.files.inflating import check_growth

#: The elements that describe the pixels, by the names that pydicom's decoders give them.
_LAYOUT = {
    "SamplesPerPixel": "samples_per_pixel",
    "PhotometricInterpretation": "photometric_interpretation",
    "PlanarConfiguration": "planar_configuration",
    "Rows": "rows",
    "Columns": "columns",
    "BitsAllocated": "bits_allocated",
    "BitsStored": "bits_stored",
    "PixelRepresentation": "pixel_representation",
}
_PIXELS = {0x7FE00010: "PixelData", 0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData"}
_PADDINGS = {name: name.replace("Data", "Padding") for name in _PIXELS.values()}
_TABLES = ("ModalityLUTSequence", "VOILUTSequence")
#: X-ray angiography, fluoroscopy and biplane angiography: the classes that have the X-Ray Image module.
_ANGIOGRAMS = tuple(f"1.2.840.10008.5.1.4.1.1.12.{number}" for number in (1, 2, 3))
_RADIOGRAPHS = ("CR", "DX", "MG", "IO", "PX")
DEFLATED = "1.2.840.10008.1.2.1.99"
_PLAIN = {(True, True): "1.2.840.10008.1.2", (False, True): "1.2.840.10008.1.2.1"}
_BIG_ENDIAN = "1.2.840.10008.1.2.2"


@dataclass(frozen=True)
class Header:
    """A file with pixels. All of it is plain JSON."""

    syntax: str
    size: int
    #: Of all that comes before the pixels.
    checksum: int
    #: Where the pixel data begins; None if the whole file is deflated.
    offset: int | None
    layout: dict[str, Any]
    count: int
    #: One for each frame, or one for all.
    frames: list[Frame]
    inverted: bool
    padding: list[float]
    #: It has look-up tables, which are too large to keep, and are read with the pixels.
    tables: bool
    patient: str
    series: str
    instance: list[float]
    #: The first frame's values.
    tags: dict[str, Any]
    #: Its modality transform leads back to the intensity of the beam, and is no step towards display.
    angiogram: bool
    dose_scaling: float | None
    #: How many bits lie below the stored ones, by its HighBit.
    low_bits: int
    mosaic: bool
    localizer: bool
    #: An X-ray or a mammogram: the other files of its series are other views, and no slices.
    radiograph: bool
    #: What joins it to other files of the same frames, and how many of those frames come before its own.
    concatenation: str
    frames_before: int
    #: How many frames its pixel data has room for, where that is known.
    held: int
    #: Tables and padding are taken as version 1 bundles took them, with the signs that pydicom gives.
    version_1: bool = False

    def frame(self, number: int) -> Frame:
        return self.frames[number if len(self.frames) > 1 else 0]


def parse(file: IO[bytes], pixels: bool = False) -> Any:
    """pydicom's dataset. Without `pixels`, the file is left at the element that holds them."""
    file.seek(0)
    # pydicom takes any buffered file for one on disk, and asks for its name.
    nameless = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
    return require("pydicom", "dicom").dcmread(nameless, force=True, stop_before_pixels=not pixels)


def checksum(file: IO[bytes], offset: int | None) -> int:
    file.seek(0)
    return zlib.crc32(file.read(-1 if offset is None else offset))


def read_header(file: IO[bytes], keywords: Sequence[str], series: bool = False) -> Header | None:
    """None for an object without pixels, such as a report or a directory. Frames are placed only for `series`."""
    skimmed = skim(file, cache(partial(parse, file)))
    if not skimmed:
        _check_inflated_size(file)
    dataset: Any = skimmed or parse(file)
    meta = skimmed or dataset.file_meta
    syntax = meta.get("TransferSyntaxUID") or _PLAIN.get(dataset.original_encoding, _BIG_ENDIAN)
    if skimmed:
        file.seek(skimmed.offset)
    offset, found = _pixel_element(file, syntax)
    if found is None:
        kind = dataset.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID")
        if kind is None:
            raise ValueError("it is not DICOM, or is cut short")
        if dataset.get("BitsAllocated") or "Image Storage" in kind.name:
            raise ValueError("it is an image, but ends before its pixels")
        return None
    layout = {name: value for keyword, name in _LAYOUT.items() if (value := dataset.get(keyword)) is not None}
    for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if not layout.get(_LAYOUT[keyword]):
            raise ValueError(f"it has pixels, but no {keyword}")
    if layout["rows"] * layout["columns"] > pixel_limit():
        raise ValueError(f"a frame has more than the limit of {pixel_limit():,} pixels")
    count = int(dataset.get("NumberOfFrames") or 1)
    size = file.seek(0, io.SEEK_END)
    if not 0 < count <= (1032 * size if offset is None else 8 * size):
        raise ValueError(f"it claims {count:,} frames")
    described = len(dataset.get("PerFrameFunctionalGroupsSequence") or ())
    elements = [Elements(dataset, frame) for frame in range(count if described else 1)]
    colours = layout["photometric_interpretation"]
    tags = {name: tag_value(name, Elements(dataset, 0, meta).get(name)) for name in keywords}
    image_type = listed(dataset.get("ImageType"))
    padding = _PADDINGS[found["pixel_keyword"]]
    held = 0 if offset is None else _frames_held(file, offset, layout, syntax)
    return Header(
        syntax=str(syntax),
        size=size,
        checksum=checksum(file, offset),
        offset=offset,
        layout={"samples_per_pixel": 1, **layout, **found, "number_of_frames": count},
        count=count,
        frames=frames_of(dataset, elements, count, tags, series),
        inverted=colours == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE",
        padding=numbers(dataset.get(f"{padding}Value")) + numbers(dataset.get(f"{padding}RangeLimit")),
        tables=colours == "PALETTE COLOR" or any(each.get(name) for each in elements for name in _TABLES),
        patient=str(dataset.get("PatientID") or ""),
        series=str(dataset.get("SeriesInstanceUID") or ""),
        instance=numbers(dataset.get("InstanceNumber")),
        tags=tags,
        angiogram=_is_angiogram(dataset),
        dose_scaling=next(iter(numbers(dataset.get("DoseGridScaling"))), None),
        low_bits=_low_bits(dataset.get("HighBit"), layout),
        mosaic="MOSAIC" in image_type,
        localizer="LOCALIZER" in image_type,
        radiograph=dataset.get("Modality") in _RADIOGRAPHS and not dataset.get("ImagePositionPatient"),
        concatenation=str(dataset.get("ConcatenationUID") or ""),
        frames_before=int(dataset.get("ConcatenationFrameOffsetNumber") or 0),
        held=held,
    )


def _frames_held(file: IO[bytes], offset: int, layout: dict[str, Any], syntax: str) -> int:
    """By the length of the pixel data, or by the table of offsets with which compressed frames begin."""
    file.seek(offset - 4)
    head = file.read(12)
    length = int.from_bytes(head[:4], "big" if syntax == _BIG_ENDIAN else "little")
    if length == 0xFFFFFFFF:
        return int.from_bytes(head[8:], "little") // 4
    bits: int = layout["rows"] * layout["columns"] * layout.get("samples_per_pixel", 1) * layout["bits_allocated"]
    # An odd length is padded to an even one.
    return 8 * length // bits if bits > 16 else 0


def _is_angiogram(dataset: Any) -> bool:
    """PS3.3, C.8.7.1.1.2. Other X-ray images have this element too, and their modality transform is the usual one."""
    if dataset.get("PixelIntensityRelationship") not in ("LOG", "DISP"):
        return False
    return dataset.get("SOPClassUID") in _ANGIOGRAMS or dataset.get("Modality") in ("XA", "RF")


def _low_bits(high_bit: Any, layout: dict[str, Any]) -> int:
    stored = layout.get("bits_stored")
    return high_bit + 1 - stored if isinstance(high_bit, int) and stored and stored <= high_bit < 16 else 0


def _check_inflated_size(file: IO[bytes]) -> None:
    """pydicom inflates the whole of a deflated file at once."""
    syntax, start = syntax_of(file)
    if syntax != DEFLATED:
        return
    file.seek(start)
    rest, size, inflater = file.read(), 0, zlib.decompressobj(-zlib.MAX_WBITS)
    packed = len(rest)
    while piece := inflater.decompress(rest, 16 << 20):
        rest, size = inflater.unconsumed_tail, size + len(piece)
        try:
            check_growth("it", packed - len(rest), size)
        except DataError as error:
            raise ValueError(str(error).rstrip(".")) from None


def _pixel_element(file: IO[bytes], syntax: str) -> tuple[int | None, dict[str, str] | None]:
    """Where the pixels begin, and what kind of element holds them."""
    if syntax == DEFLATED:
        whole = parse(file, pixels=True)
        return None, next(({"pixel_keyword": name} for name in _PIXELS.values() if name in whole), None)
    start, head = file.tell(), file.read(12)
    order: Any = "big" if syntax == _BIG_ENDIAN else "little"
    keyword = _PIXELS.get(int.from_bytes(head[:2], order) << 16 | int.from_bytes(head[2:4], order))
    if keyword is None:
        return None, None
    # Some files are implicit although they say explicit. Lengths are even, so none looks like one of these.
    if head[4:8] in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
        return start + 12, {"pixel_keyword": keyword, "pixel_vr": head[4:6].decode()}
    return start + 8, {"pixel_keyword": keyword}
