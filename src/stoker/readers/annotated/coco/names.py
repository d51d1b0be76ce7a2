"""From the names that a COCO file gives its pictures to their files. No name leads out of the pictures' folder."""

import posixpath
import re
import unicodedata
from collections import defaultdict

from stoker.readers.annotated.label_files.folders import Folders, is_picture_name, joined
from stoker.storage.files.finding import place_at
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import decoded, is_url

_IRREGULAR = re.compile(r"[\0/](?:/|\.\.?[\0/]|[A-Za-z]:)")
_MOST_ASKED_FOR = 32


def plain_name(name: str) -> str:
    r"""With forward slashes, and without what leads to another machine or out of a folder.

    >>> plain_name(r"C:\sets\a.jpg"), plain_name("../images/./a.jpg"), plain_name("http://host/val/a%20b.jpg?v=1")
    ('sets/a.jpg', 'images/a.jpg', 'val/a b.jpg')
    """
    if address := re.match(r"\w+://[^/]*([^?]*)", name):
        name = decoded(address[1])
    return posixpath.normpath("/" + re.sub("^[A-Za-z]:/*", "", name.replace("\\", "/")).lstrip("/"))[1:]


def plain_names(names: list[str]) -> list[str]:
    text = "\0".join(["", *names, ""])
    return list(map(plain_name, names)) if "\\" in text or _IRREGULAR.search(text) else names


def shortened(names: list[str], dropped: int) -> list[str]:
    """Without so many leading folders, or as many as a name has."""
    return [name.split("/", dropped)[-1] for name in names] if dropped else names


def looked_for(names: list[str], root: str, folders: Folders) -> tuple[list[str], list[int], int]:
    """The names as the storage spells them, the rows of those that are not there, and how many pictures are unnamed."""
    inside: dict[str, list[str]] = defaultdict(list)
    if "/" in "".join(names):
        for name in names:
            inside[name[: name.rfind("/") + 1]].append(name)
    else:
        inside[""] = names
    paths = [joined(root, prefix) for prefix in inside]
    listings = concurrently(folders.entries, paths) if is_url(root) else list(map(folders.entries, paths))
    held = {
        prefix + name if prefix else name for prefix, own in zip(inside, listings, strict=True) for name in own or ()
    }
    lost = [] if held.issuperset(names) else [row for row, name in enumerate(names) if name not in held]
    spelt, place = list(names), place_at(root)
    # A server may not list its folders, and a disk may ignore letter case.
    asked = lost[:: len(lost) // _MOST_ASKED_FOR + 1] if is_url(root) else lost
    there = place.versions([names[row] for row in asked])
    if is_url(root) and not held and any(there):
        return names, [row for row, version in zip(asked, there, strict=True) if not version], 0
    found = {row for row, version in zip(asked, there, strict=True) if version}
    for row in lost:
        for form in ("NFC", "NFD") if row not in found and not names[row].isascii() else ():
            if (name := unicodedata.normalize(form, names[row])) in held:
                spelt[row] = name
                found.add(row)
    unnamed = sum(map(is_picture_name, held.difference(spelt)))
    return (
        spelt,
        [row for row in lost if row not in found],
        max(0, unnamed - sum(spelt[row] not in held for row in found)),
    )
