"""A COCO file as records. Fields that stoker has no use for are skipped, whatever they hold."""

import codecs
import json
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct

from stoker.core.errors import DataError
from stoker.core.redaction import redacted
from stoker.readers.annotated.annotations import Flaws

#: COCO's largest file has under half a GiB, and Objects365 has thirty times as many objects, without polygons.
MOST_BYTES = 16 << 30
DEEPEST = 64

Id = int | float | str
T = TypeVar("T")
NULL = Raw(b"null")

_NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_LEVELS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_CHECKED_AT_ONCE = 1 << 20


class Picture(Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    height: float | None = None
    width: float | None = None


class Category(Struct, gc=False):
    id: Id
    name: Id
    keypoints: list[Id] | None = None


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | int | float | str | None = None
    # These are parsed only if they are asked for.
    id: Raw = NULL
    area: Raw = NULL
    segmentation: Raw = NULL
    keypoints: Raw = NULL
    attributes: Raw = NULL


class Attributes(Struct, gc=False):
    """CVAT's, which always has `occluded`."""

    occluded: Any = None
    rotation: float = 0


class Document(Struct, Generic[T]):
    images: list[Picture]
    annotations: list[T] | None = None
    categories: list[Category] | None = None


def document_in(path: str, text: bytes, flaws: Flaws) -> Document[Any]:
    """For the doctor, an annotation of the wrong form is None."""
    try:
        if (encoding := json.detect_encoding(text)) != "utf-8":
            text = text.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8-sig" else text.decode(encoding).encode()
        _check_depth(path, text)
        try:
            return _decoded(path, text, flaws)
        except (msgspec.DecodeError, UnicodeError):
            # Python's own parser takes the NaN that Python writes, which becomes null, and says where a mistake is.
            return _decoded(path, msgspec.json.encode(json.loads(text)), flaws)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{path}, line {error.lineno} is not valid JSON at column {error.colno}: {error.msg}."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not valid Unicode text: {error}. Save it as UTF-8.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None


def opens_an_object(head: bytes) -> bool:
    return head.decode(json.detect_encoding(head), "replace").lstrip().startswith("{")


def place_in(path: str, number: int, annotation: Annotation | None = None) -> str:
    """Where an annotation stands, given its number counted from 0."""
    id = b"null" if annotation is None else bytes(annotation.id)[:60]
    return f"{redacted(path)}, annotations[{number}]" + (
        "" if id == b"null" else f" (id {id.decode(errors='replace')})"
    )


def plain_id(id: Id) -> int | str:
    """One spelling of an id.

    >>> plain_id(7.0), plain_id("007"), plain_id("a7")
    (7, 7, 'a7')
    """
    if isinstance(id, float):
        return int(id) if id.is_integer() else str(id)
    is_digits = isinstance(id, str) and len(id) < 40 and id.removeprefix("-").isdecimal()
    return int(id) if is_digits else id


def values_of(parts: list[Raw], form: Any) -> Iterator[Any]:
    """Each part as that type, or else the error that it gives. Numbers may be written as text."""
    try:
        yield from msgspec.json.decode(b"[%b]" % b",".join(parts), type=list[form], strict=False)
    except msgspec.ValidationError:
        decode = msgspec.json.Decoder(form, strict=False).decode
        for part in parts:
            try:
                yield decode(part)
            except msgspec.ValidationError as error:
                yield error


def phrase(error: msgspec.ValidationError) -> str:
    return str(error).replace("`", "").replace(" - at $.", " in ").replace(" - at $", " at ").replace("Object m", "M")


def _decoded(path: str, text: bytes, flaws: Flaws) -> Document[Any]:
    try:
        return msgspec.json.decode(text, type=Document[Annotation], strict=False)
    except msgspec.ValidationError:
        pass
    try:
        document: Document[Any] = msgspec.json.decode(text, type=Document[Raw], strict=False)
    except msgspec.ValidationError as error:
        raise DataError(
            f'{path} is not a COCO file, which is an object with "images", "annotations" and "categories". '
            f"{phrase(error)}."
        ) from None
    parts, document.annotations = document.annotations or [], []
    for key, what in {b'"segments_info"': "panoptic segments", b'"caption"': "captions"}.items():
        if parts and key in bytes(parts[0]) and b'"segmentation"' not in bytes(parts[0]):
            raise DataError(f"{path} has {what}, and no objects. Pass the file of instances.")
    for number, value in enumerate(values_of(parts, Annotation)):
        if isinstance(value, Exception):
            flaws.refuse("other", place_in(path, number), f"{phrase(value)}.")  # type: ignore[arg-type]
        document.annotations.append(None if isinstance(value, Exception) else value)
    return document


def _check_depth(path: str, text: bytes) -> None:
    """The parsers recurse, so a deep file could overflow the stack."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks, quoted, depth = np.frombuffer(text.translate(None, _NO_STRUCTURE).replace(b'""', b""), np.uint8), False, 0
    for start in range(0, len(marks), _CHECKED_AT_ONCE):
        some = marks[start : start + _CHECKED_AT_ONCE]
        inside = np.logical_xor.accumulate(some == ord('"')) ^ quoted
        depths = np.where(inside, 0, _LEVELS[some]).cumsum() + depth
        if depths.max() > DEEPEST:
            raise DataError(f"{path} nests its values deeper than the limit of {DEEPEST} levels.")
        quoted, depth = inside[-1], depths[-1]
