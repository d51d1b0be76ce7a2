"""The text of a table file."""

import codecs
import mmap
import re
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.tables.threads import in_threads

Content = bytes | mmap.mmap

_CHECKED_BYTES = 1 << 20
# Words of other scripts, and UTF-8's pairs of bytes. Western words seldom join four such letters, but for umlauts.
_GARBLED = re.compile(r"(?![äöüÄÖÜß€]{4})(?=[^\x00-\x7f]?\w)[^\x00-\x7f]{4}|Ã[\xa1-\xbf]|â€")
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x1a]|\x00[^\x00]+\x00+[^\x00]+\x00")


def as_utf8(path: str, content: Content, encoding: str | None, lenient: bool = False) -> Content:
    """Without an encoding, a byte-order mark decides, and then UTF-8 comes before Windows-1252.

    Text that Windows-1252 garbles is refused, unless `lenient`.
    """
    if encoding is not None:
        try:
            return str(content, encoding).removeprefix("\ufeff").encode()
        except UnicodeError as error:
            raise DataError(f"{path} is not {encoding} text: {error}.") from error
    if _is_utf8(content):
        content = content[3:] if content[:3] == codecs.BOM_UTF8 else content
    else:
        from bs4.dammit import UnicodeDammit

        found = UnicodeDammit(content[:], user_encodings=["utf-8", "windows-1252"])
        text = found.unicode_markup or ""
        if not str(found.original_encoding).startswith(("utf", "windows-1252")):
            raise _not_text(path)
        western = found.original_encoding == "windows-1252" and "\0" not in text
        if western and not lenient and (odd := _GARBLED.search(_beyond_ascii(content))):
            raise Refusal(
                f"{path} is not UTF-8, and as Windows-1252 it holds {odd[0]!r}. Give read_table its encoding=, "
                'such as "cp1251" or "shift_jis", or encoding="cp1252" if that is right.'
            )
        content = text.encode()
    # UTF-16 and binary files have zeros all over. A table may have a cell or two that were padded with them.
    head = content[:256]
    zeros = head.count(b"\0")
    if zeros > 2 and (4 * zeros > len(head) or _BINARY.search(head)):
        raise _not_text(path)
    return content


def _is_utf8(content: Content) -> bool:
    codes, bounds = np.frombuffer(content, np.uint8), [0]
    while bounds[-1] < len(content):
        bounds.append(content.find(b"\n", bounds[-1] + _CHECKED_BYTES) + 1 or len(content))
    return all(in_threads(_is_valid, [codes[start:end] for start, end in pairwise(bounds)]))


def _is_valid(codes: Array) -> bool:
    if codes.max() < 128:
        return True
    whole = [None, pa.py_buffer(np.array([0, len(codes)], np.int64)), pa.py_buffer(codes)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, whole).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _beyond_ascii(content: Content) -> str:
    """The runs of two or more characters that are not ASCII, each with the one after it, as Windows-1252."""
    codes = np.frombuffer(content, np.uint8)
    high = np.flatnonzero(codes > 127)
    pairs = high[:-1][np.diff(high) == 1]
    kept = np.unique(np.add.outer(pairs, np.arange(3)))
    return codes[kept[kept < len(codes)]].tobytes().decode("windows-1252", "replace")


def _not_text(path: str) -> DataError:
    return DataError(f"{path} is not a table in UTF-8 or Windows-1252. If it is text, pass its encoding=.")
