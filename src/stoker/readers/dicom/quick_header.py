"""A quick look at the usual kind of DICOM header.

Every header is read before the first batch, under the GIL, and pydicom builds an object for each of
its hundreds of elements. This only notes where they lie. pydicom still converts the few values that are
asked for, and reads the file itself where there is anything out of the ordinary.
"""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import IO, Any

from stoker.core.extras import require

_HEAD_BYTES = 64 << 10
_PIXEL_TAGS = range(0x7FE00008, 0x7FE00011)
_SYNTAX = 0x00020010
_ITEM_GROUP, _ITEM = 0xFFFE, 0xE000
_UNDEFINED = 0xFFFFFFFF
_LONG = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_BINARY = ("US", "SS", "UL", "SL", "FL", "FD")
_IMPLICIT = b"1.2.840.10008.1.2"
_LITTLE_ENDIAN = (b"1.2.840.10008.1.2.1", b"1.2.840.10008.1.2.5")
_JPEG_FAMILY = b"1.2.840.10008.1.2.4."
_EXPLICIT_HEAD = struct.Struct("<HH2sH").unpack_from
_IMPLICIT_HEAD = struct.Struct("<HHL").unpack_from
_LENGTH = struct.Struct("<L").unpack_from

#: Each element's value representation (None if implicit), start and length.
_Places = dict[int, tuple[bytes | None, int, int]]


class Skimmed:
    """Answers `get` as pydicom's dataset would. `offset` is where the element of the pixels begins."""

    def __init__(self, data: bytes, places: _Places, offset: int, parsed: Callable[[], Any]) -> None:
        self.offset = offset
        self._data, self._places, self._parsed = data, places, parsed

    def get(self, keyword: str) -> Any:
        tag, usual = entry(keyword)
        if tag not in self._places:
            return None
        stated, start, length = self._places[tag]
        form, value = stated.decode() if stated else usual, self._data[start : start + length]
        if form in _BINARY or (form.encode() in _SHORT and value.isascii() and b"\x1b" not in value):
            return _converted(tag, form, value)
        return self._parsed().get(keyword)

    def raw(self, tag: int) -> bytes | None:
        _, start, length = self._places.get(tag, (None, 0, 0))
        return self._data[start : start + length] or None


def skim(file: IO[bytes], parsed: Callable[[], Any]) -> Skimmed | None:
    """None unless it is a little-endian file with a preamble, whose pixels begin early."""
    file.seek(0)
    data = file.read(_HEAD_BYTES)
    if data[128:132] != b"DICM":
        return None
    places: _Places = {}
    try:
        at = _walk(data, 132, True, places, 0x00030000)
        _, start, length = places[_SYNTAX]
        syntax = data[start : start + length].rstrip(b"\0 ")
        if syntax not in (_IMPLICIT, *_LITTLE_ENDIAN) and not syntax.startswith(_JPEG_FAMILY):
            return None
        at = _walk(data, at, syntax != _IMPLICIT, places, _PIXEL_TAGS[0])
        group, element, _ = _IMPLICIT_HEAD(data, at)
    except (struct.error, KeyError, ValueError, RecursionError):
        return None
    return Skimmed(data, places, at, parsed) if group << 16 | element in _PIXEL_TAGS else None


def syntax_of(file: IO[bytes]) -> tuple[str, int]:
    """The transfer syntax that the file states, if any, and where the elements in that syntax begin."""
    file.seek(0)
    data, places = file.read(_HEAD_BYTES), _Places()
    try:
        at = _walk(data, 132 if data[128:132] == b"DICM" else 0, True, places, 0x00030000)
        _, start, length = places[_SYNTAX]
    except (struct.error, KeyError, ValueError, RecursionError):
        return "", 0
    return data[start : start + length].rstrip(b"\0 ").decode("latin-1"), at


def _walk(data: bytes, at: int, explicit: bool, places: _Places, stop: int) -> int:
    """Note the elements from `at` on, and give the place of the first whose tag is at least `stop`."""
    form = None
    while True:
        if explicit:
            group, element, form, length = _EXPLICIT_HEAD(data, at)
        else:
            group, element, length = _IMPLICIT_HEAD(data, at)
        tag = group << 16 | element
        if tag >= stop:
            return at
        at += 8
        if form in _LONG:
            (length,), at = _LENGTH(data, at), at + 4
        elif explicit and form not in _SHORT:
            raise ValueError("not an explicit element")
        end = at + length if length != _UNDEFINED else _after_items(data, at, explicit and form != b"UN")
        places[tag] = form, at, end - at
        at = end


def _after_items(data: bytes, at: int, explicit: bool) -> int:
    while True:
        group, element, length = _IMPLICIT_HEAD(data, at)
        if group != _ITEM_GROUP:
            raise ValueError("not an item")
        if element != _ITEM:
            return at + 8
        at = 8 + (at + length if length != _UNDEFINED else _walk(data, at + 8, explicit, {}, _ITEM_GROUP << 16))


@cache
def entry(keyword: str) -> tuple[int, str]:
    """A keyword's tag and usual value representation."""
    dictionary = require("pydicom.datadict", "dicom")
    return dictionary.tag_for_keyword(keyword), dictionary.dictionary_VR(keyword)


@lru_cache(maxsize=4096)
def _converted(tag: int, form: str, value: bytes) -> Any:
    """Most values are the same from one file to the next."""
    elements, tags = require("pydicom.dataelem", "dicom"), require("pydicom.tag", "dicom")
    raw = elements.RawDataElement(tags.Tag(tag), form, len(value), value, 0, False, True)
    return elements.convert_raw_data_element(raw).value
