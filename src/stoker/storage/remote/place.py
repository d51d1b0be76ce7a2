"""Files behind an fsspec URL."""

import contextlib
import io
import os
import posixpath
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.core.keys import key_of
from stoker.storage.file_types import lies_hidden
from stoker.storage.places import Version, changed
from stoker.storage.remote.failures import NotFoundError, OutageError, explained, if_readable
from stoker.storage.remote.pool import concurrently
from stoker.storage.remote.ranged_file import RemoteFile
from stoker.storage.urls import parted

T = TypeVar("T")
#: What a store tells about a file or a folder, under the keys that fsspec uses.
Info = Mapping[str, Any]

#: Seconds before each further try. Storage libraries may try several times within each.
RETRY_WAITS = (0.1, 0.4, 1.5, 5.0)

_WORTH_A_LISTING = 200
# Where the file systems of fsspec put what tells one version of a file from the next, best first.
_TAGS = "ETag etag md5Hash generation blob_id sha CRC mtime modify LastModified Last-Modified last_modified created"


class Remote:
    """The files under a URL. It connects on first use, and again after a fork or unpickling."""

    #: Whether `read` itself refuses a file that is no longer the version asked for.
    conditional = False

    def __init__(self, root: str) -> None:
        self.root = root
        head, self._tail = parted(root)
        self._head = head if head.endswith("/") else f"{head}/"
        self._opening = secrets.randbits(64)
        self._connections: dict[tuple[int, int], Any] = {}
        #: For each file that is read in pieces, the headers that ask for the version that was read first.
        self._conditions: dict[tuple[str, Version], dict[str, str]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_connections": {}, "_conditions": self._conditions.copy()}

    def locate(self, name: str) -> str:
        return self._head + name + self._tail

    def version(self, name: str) -> Version:
        info = self.info(name)
        if info.get("size") is None:
            raise DataError(f"the server does not tell the size of {self.locate(name)}. Download it first.")
        # Where nothing tells whether a file has changed, it counts as changed at each opening.
        return listed_version(info) or Version(info["size"], self._opening)

    def versions(self, names: Sequence[str]) -> list[Version | None]:
        listed: dict[str, Version | None] = {}
        if len(names) > _WORTH_A_LISTING:
            # Some storage can be read but not listed.
            with contextlib.suppress(DataError):
                listed = self.find(posixpath.commonpath(names))
        unknown = [name for name in names if listed.get(name) is None]
        listed.update(zip(unknown, concurrently(self._version_if_there, unknown), strict=True))
        return [listed[name] for name in names]

    def info(self, name: str) -> Info:
        return self._ask(name, "info")

    def find(self, folder: str) -> dict[str, Version | None]:
        """Every file under a folder, with its version if the listing tells it."""
        return _files_among(self._listed(folder, "find") if self._lists_trees() else self._walk(folder))

    def entries(self, folder: str) -> dict[str, bool] | None:
        infos: dict[str, Info] = {}
        with if_readable():
            infos = self.children(folder.rstrip("/"))
        return {name.removeprefix(folder): info["type"] != "file" for name, info in infos.items()} or None

    def glob(self, pattern: str) -> tuple[dict[str, Version | None], list[str]]:
        """The files and the folders that match."""
        infos = self._listed(pattern, "glob") if self._lists_trees() else self._matching(pattern.rstrip("/"))
        files = _files_among(infos)
        return files, [name for name in infos if name not in files]

    def open(self, name: str, version: Version) -> BinaryIO:
        return io.BufferedReader(RemoteFile(lambda start, stop: self.read(name, start, stop, version), version.size))

    def content(self, name: str, size: int | None) -> bytes:
        # Asking for a range spares s3fs a request for the size, but an empty file has no ranges.
        return self._call(name, lambda fs, path: fs.cat_file(path, start=0 if size else None))

    def read(self, name: str, start: int, stop: int, version: Version) -> bytes:
        """Exactly these bytes of a version of a file."""

        def fetch(fs: Any, path: str) -> bytes:
            data, info = self._range(fs, path, start, stop, self._conditions.get((name, version), {}))
            if info is not None:
                self._confirm(name, info, version)
            # A web server may ignore the range, and send the whole file.
            data = data[start:stop] if len(data) == version.size else data
            if len(data) != stop - start:
                self._confirm(name, self.info(name), version)
                raise OSError(f"got {len(data):,} bytes for {stop - start:,}")
            return data

        return self._call(name, fetch) if stop > start else b""

    def download(self, name: str, target: Path) -> None:
        self._call(name, lambda fs, path: fs.get_file(path, str(target)))

    def _range(
        self, fs: Any, path: str, start: int, stop: int, conditions: dict[str, str]
    ) -> tuple[bytes, Info | None]:
        """The bytes, and what the answer tells about the file that they are from."""
        return fs.cat_file(path, start=start, end=stop), None

    def _confirm(self, name: str, info: Info, version: Version) -> None:
        """Not every server heeds a condition, so its answer is checked too. That teaches what to ask for next."""
        told = listed_version(info)
        if told == version:
            tag, date = info.get("ETag", "W/"), info.get("Last-Modified")
            # A weak tag never meets a condition.
            weaker = {"If-Unmodified-Since": date} if date else {}
            self._conditions[name, version] = weaker if tag.startswith("W/") else {"If-Match": tag}
            return
        if version.tag == self._opening:
            same = info.get("size") in (None, version.size)
        # A server may tell more, or less, with a range than when it is asked about the file.
        elif told and "ETag" in info:
            same = listed_version({**info, "ETag": None}) == version
        else:
            same = self.version(name) == version
        if not same:
            raise changed(self.locate(name))

    def _version_if_there(self, name: str) -> Version | None:
        try:
            return self.version(name)
        except NotFoundError:
            return None

    def _lists_trees(self) -> bool:
        """Whether the store has a way of its own. That of fsspec leaves out a folder that fails, without a word."""
        way = self._call("", lambda fs, path: getattr(fs, "_find", fs.find).__qualname__)
        return way not in ("AbstractFileSystem.find", "AsyncFileSystem._find")

    def children(self, folder: str) -> dict[str, Info]:
        infos = self._ask(folder and f"{folder}/", "ls", detail=True)
        named = self._relative({info["name"].rstrip("/"): info for info in infos})
        return {name: info for name, info in named.items() if name != folder}

    def _walk(self, folder: str, enters: Callable[[str], bool] = lambda name: True) -> dict[str, Info]:
        """All that is under a folder and not hidden. The folders of one level are asked at once."""
        found: dict[str, Info] = {}
        level = self.children(folder)
        while level := {name: info for name, info in level.items() if not lies_hidden(name)}:
            found |= level
            folders = [name for name, info in level.items() if info["type"] == "directory" and enters(name)]
            level = {name: info for infos in concurrently(self._inside, folders) for name, info in infos.items()}
        return found

    def _inside(self, folder: str) -> dict[str, Info]:
        try:
            return self.children(folder)
        except NotFoundError:
            raise DataError(
                f"{self.locate(folder)} is listed as a folder, but is not there, so its samples would be missing. "
                "Restore it, or name the other folders with a glob or a list."
            ) from None

    def _matching(self, pattern: str) -> dict[str, Info]:
        """What a glob matches. Only the folders that may hold a match are listed."""
        parts = pattern.split("/")
        fixed = parts[: parts.index("**")] if "**" in parts else parts

        def may_hold(folder: str) -> bool:
            names = folder.split("/")
            return all(map(fnmatchcase, names, fixed)) and (fixed != parts or len(names) < len(parts))

        matches = re.compile(require("fsspec.utils", "remote").glob_translate(pattern)).match
        return {name: info for name, info in self._walk("", may_hold).items() if matches(name)}

    def _listed(self, name: str, method: str) -> dict[str, Info]:
        return self._relative(self._ask(name, method, detail=True))

    def _ask(self, name: str, method: str, **options: Any) -> Any:
        """fsspec keeps listings for as long as the process lives, which is both stale and large."""

        def afresh(fs: Any, path: str) -> Any:
            fs.invalidate_cache()
            try:
                return getattr(fs, method)(path, **options)
            finally:
                fs.invalidate_cache()

        return self._call(name, afresh)

    def _relative(self, infos: Mapping[str, Info]) -> dict[str, Info]:
        base = self._call("", lambda fs, path: path).strip("/")
        names = ((path.lstrip("/").removeprefix(base).lstrip("/"), info) for path, info in infos.items())
        return {name: info for name, info in names if name and not name.endswith("/")}

    def _address(self, name: str) -> str:
        """The URL as fsspec takes it."""
        return self.locate(name)

    def _call(self, name: str, action: Callable[[Any, str], T]) -> T:
        fsspec = require("fsspec", "remote")
        waits = iter(RETRY_WAITS)
        while True:
            try:
                # Some of fsspec's file systems hold a connection or a file that only one thread may use.
                owner = (os.getpid(), threading.get_ident())
                if owner not in self._connections:
                    self._connections[owner] = fsspec.core.url_to_fs(self._address(""))[0]
                fs = self._connections[owner]
                head = re.sub(r"^([\w+-]+::)*", "", parted(self._address(name))[0])
                return action(fs, fs._strip_protocol(head))
            except DataError:
                raise
            except Exception as error:
                failure = explained(error, self.locate(name))
            # Raised out here, it has no link to the library's errors, which spell out passwords and signed queries.
            if not isinstance(failure, OutageError) or (wait := next(waits, None)) is None:
                raise failure
            work.checkpoint()
            time.sleep(wait)


def listed_version(info: Info) -> Version | None:
    tag = next((info[key] for key in _TAGS.split() if info.get(key) is not None), None)
    # A listing and a look at one file may spell the same tag differently.
    tag = tag.timestamp() if isinstance(tag, datetime) else tag
    if tag is None or info.get("size") is None:
        return None
    return Version(info["size"], key_of(str(tag).removeprefix("W/").strip('"') + info.get("query", "")))


def _files_among(infos: Mapping[str, Info]) -> dict[str, Version | None]:
    return {name: listed_version(info) for name, info in infos.items() if info["type"] == "file"}
