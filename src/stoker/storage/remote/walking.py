"""Listing a remote tree a folder at a time, where the store has no way of its own."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Protocol

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.storage.files.file_types import is_hidden
from stoker.storage.remote.failures import NotFoundError
from stoker.storage.remote.infos import Info
from stoker.storage.remote.pool import concurrently


class Tree(Protocol):
    def locate(self, name: str) -> str: ...

    def children(self, folder: str) -> dict[str, Info]: ...


def walk(tree: Tree, folder: str, enters: Callable[[str], bool] = lambda name: True) -> dict[str, Info]:
    """All that is under a folder and not hidden. The folders of one level are asked at once."""

    def inside(name: str) -> dict[str, Info]:
        try:
            return tree.children(name)
        except NotFoundError:
            raise DataError(
                f"{tree.locate(name)} is listed as a folder, but is not there, so its samples would be missing. "
                "Restore it, or name the other folders with a glob or a list."
            ) from None

    found: dict[str, Info] = {}
    level = tree.children(folder)
    while level := {name: info for name, info in level.items() if not any(map(is_hidden, name.split("/")))}:
        found |= level
        folders = [name for name, info in level.items() if info["type"] == "directory" and enters(name)]
        level = {name: info for infos in concurrently(inside, folders) for name, info in infos.items()}
    return found


def matching(tree: Tree, pattern: str) -> dict[str, Info]:
    """What a glob matches. Only the folders that may hold a match are listed."""
    parts = pattern.split("/")
    fixed = parts[: parts.index("**")] if "**" in parts else parts

    def may_hold(folder: str) -> bool:
        names = folder.split("/")
        return all(map(fnmatchcase, names, fixed)) and (fixed != parts or len(names) < len(parts))

    matches = re.compile(require("fsspec.utils", "remote").glob_translate(pattern)).match
    return {name: info for name, info in walk(tree, "", may_hold).items() if matches(name)}
