"""Telling what a JSON file holds from a few pieces of it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stoker.readers.annotated.coco.document import MOST_BYTES, opens_an_object
from stoker.readers.annotated.coco.names import plain_name
from stoker.storage.files.finding import place_at
from stoker.storage.remote.failures import if_readable
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, split_path

_WINDOWS, _WINDOW_BYTES = 16, 32 << 10
_NAME = re.compile(r'"(file_name|coco_url)"\s*:\s*("(?:[^"\\]|\\.)*")')
_LIST, _SHAPE = re.compile(r'"(images|categories)"\s*:\s*\['), re.compile('"(bbox|segmentation|keypoints)"')
_POINTS = re.compile(r'"keypoints"\s*:\s*\[\s*[^\s\]]')


class Glance(NamedTuple):
    """What a few pieces of a JSON file show. Parsing it could take minutes."""

    path: str
    has_objects: bool
    has_keypoints: bool
    #: Some of its pictures' names, and whether those are all.
    names: list[str]
    is_whole: bool


def glances(path: str, wholly: bool = False) -> Iterator[Glance]:
    """One, if the file may be COCO's."""
    root, name = split_path(path)
    place = place_at(root, {name: path})
    with if_readable():
        version = place.version(name)
        is_whole = version.size <= (MOST_BYTES if wholly else _WINDOWS * _WINDOW_BYTES)

        def window(number: int) -> bytes:
            with place.open(name, version) as file:
                file.seek(0 if is_whole else (version.size - _WINDOW_BYTES) * number // (_WINDOWS - 1) & ~3)
                return file.read(version.size if is_whole else _WINDOW_BYTES + 3)

        if not opens_an_object((first := window(0))[:4096]):
            return
        rest = range(1, 1 if is_whole else _WINDOWS)
        pieces = [first, *(concurrently(window, rest) if is_url(path) else map(window, rest))]
        text = b"".join(pieces).decode(json.detect_encoding(first), "replace")
        has_objects = all(key in text for key in ('"category_id"', '"image_id"')) and bool(_SHAPE.search(text))
        # In a large file, the lists may begin between the pieces.
        if '"segments_info"' in text or not (_LIST.search(text) or (has_objects and not is_whole)):
            return
        found, names = _NAME.findall(text), []
        for spelt in [spelt for key, spelt in found if key == "file_name"] or [spelt for _, spelt in found]:
            with suppress(msgspec.DecodeError):
                names.append(plain_name(msgspec.json.decode(spelt)).replace("\0", ""))
        if has_objects or (names and '"caption"' not in text):
            yield Glance(path, has_objects, bool(_POINTS.search(text)), names, is_whole)
