"""What the cache folder holds."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stoker.core.cache_folder import cache_home
from stoker.kernels import jpeg_index
from stoker.storage.cache.derived_files import ORIGIN
from stoker.storage.cache.row_file import SUFFIX, filled_rows, read_head

_OF_FILES = ("copies", "inflated", "indexes")
KINDS = ("results", *_OF_FILES, "listings", "jpegs")
_NAME_LENGTH = 8


@dataclass(frozen=True)
class Item:
    """Something that can be cleared by itself, and is made again when it is next needed."""

    kind: str
    path: Path
    source: str = ""
    detail: str = ""

    @property
    def name(self) -> str:
        return self.path.name[:_NAME_LENGTH]

    def size(self) -> int:
        if self.path.is_file():
            return self.path.stat().st_size
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())

    def clear(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)
            self.path.with_name(self.path.name + ".lock").unlink(missing_ok=True)


def items_in(folder: Path | None = None) -> Iterator[Item]:
    """Those of the cache folder, or the results in a folder that was given to `cache()`. Other files are not ours."""
    for path in sorted((folder or cache_home() / "results").glob(f"*{SUFFIX}")):
        head = read_head(path)
        parts = [f"{filled_rows(path, head['rows']):,} of {head['rows']:,} rows"] if head else ["unreadable"]
        parts += [head.get("steps", ""), f"version {head['version']}" if head.get("version") else ""]
        yield Item("results", path, head.get("source", ""), "; ".join(filter(None, parts)))
    if folder is None:
        for kind in _OF_FILES:
            for origin in sorted((cache_home() / kind).glob(f"*/{ORIGIN}")):
                yield Item(kind, origin.parent, os.fsdecode(origin.read_bytes()))
        if (cache_home() / "listings").is_dir():
            yield Item("listings", cache_home() / "listings")
        for path in filter(os.path.isdir, jpeg_index.folders()):
            yield Item("jpegs", path, detail="where JPEGs' blocks start, which speeds up later epochs")
