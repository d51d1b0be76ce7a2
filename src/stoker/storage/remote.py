"""Files behind an fsspec URL."""

import contextlib
import errno
import io
import os
import posixpath
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from stoker.core import work
from stoker.core.errors import DataError, reason
from stoker.core.extras import require
from stoker.core.keys import key_of
from stoker.storage.places import Disk, Place, Version
from stoker.storage.pool import concurrently
from stoker.storage.remote_file import RemoteFile

T = TypeVar("T")

#: Seconds before each further try. Storage libraries may try several times within each.
RETRY_WAITS = (0.1, 0.4, 1.5, 5.0)

_URL = re.compile(r"([a-z][a-z0-9+_-]+::)*[a-z][a-z0-9+._-]+://", re.IGNORECASE)
# Where the file systems of fsspec put what tells one version of a file from the next, best first.
_TAGS = "ETag etag md5Hash generation blob_id sha CRC mtime modify LastModified Last-Modified last_modified created"
_WORTH_A_LISTING = 200


class NotFoundError(DataError):
    """The storage answered that it has no such file."""


def place_at(root: str) -> Place:
    return Remote(root) if is_url(root) else Disk(root)


def is_url(path: str) -> bool:
    """
    >>> is_url("s3://bucket/key"), is_url("zip://a::b.zip"), is_url("C://data")
    (True, True, False)
    """
    return bool(_URL.match(path))


class Remote:
    """The files under a URL. It connects on first use, and again after a fork or unpickling."""

    def __init__(self, root: str) -> None:
        self.root = root
        # In a chain such as "zip://folder::s3://bucket/a.zip", names belong to the first link that has a path.
        scheme, _, rest = root.partition("://")
        path, link, chain = rest.partition("::") if not rest.startswith("[") else (rest, "", "")
        self._head = f"{scheme}://{path}" + ("/" if path and not path.endswith("/") else "")
        self._chain = link + chain
        self._opening = secrets.randbits(64)
        self._connections: dict[tuple[int, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_connections": {}}

    def locate(self, name: str) -> str:
        return self._head + name + self._chain

    def version(self, name: str) -> Version:
        return self._version(self.info(name))

    def versions(self, names: Sequence[str]) -> list[Version | None]:
        listed: dict[str, Version | None] = {}
        if len(names) > _WORTH_A_LISTING:
            # Some storage can be read but not listed.
            with contextlib.suppress(DataError):
                listed = self.find(posixpath.commonpath(names))
        unknown = [name for name in names if listed.get(name) is None]
        listed.update(zip(unknown, concurrently(self._version_if_there, unknown), strict=True))
        return [listed[name] for name in names]

    def info(self, name: str) -> dict[str, Any]:
        return self._call(name, lambda fs, path: _afresh(fs, lambda: fs.info(path)))

    def find(self, folder: str) -> dict[str, Version | None]:
        """Every file under a folder, with its version if the listing tells it."""
        infos = self._call(folder, lambda fs, path: _afresh(fs, lambda: fs.find(path, detail=True)))
        return {name: listed_version(info) for name, info in self._relative(infos).items() if info["type"] == "file"}

    def entries(self, folder: str) -> dict[str, bool] | None:
        def listed(fs: Any, path: str) -> Any:
            try:
                return _afresh(fs, lambda: fs.ls(path, detail=True))
            except Exception as error:
                if _may_pass(error):
                    raise
                return None

        try:
            infos = self._call(folder, listed)
        except NotFoundError:
            return None
        named = self._relative({info["name"].rstrip("/"): info for info in infos or ()})
        return {name.removeprefix(folder): info["type"] != "file" for name, info in named.items()} or None

    def glob(self, pattern: str) -> tuple[dict[str, Version | None], list[str]]:
        """The files and the folders that match."""
        infos = self._relative(self._call(pattern, lambda fs, path: _afresh(fs, lambda: fs.glob(path, detail=True))))
        files = {name: listed_version(info) for name, info in infos.items() if info["type"] == "file"}
        return files, [name for name in infos if name not in files]

    def open(self, name: str, size: int) -> BinaryIO:
        return io.BufferedReader(RemoteFile(lambda start, stop: self.read(name, start, stop, size), size))

    def content(self, name: str, size: int | None) -> bytes:
        # Asking for a range spares s3fs a request for the size, but an empty file has no ranges.
        return self._call(name, lambda fs, path: fs.cat_file(path, start=0 if size else None))

    def read(self, name: str, start: int, stop: int, size: int) -> bytes:
        """Exactly these bytes of a file of `size` bytes."""

        def fetch(fs: Any, path: str) -> bytes:
            data = fs.cat_file(path, start=start, end=stop)
            # A web server may ignore the range, and send the whole file.
            data = data[start:stop] if len(data) == size else data
            if len(data) != stop - start:
                raise OSError(f"got {len(data):,} bytes for {stop - start:,}; the file may have changed")
            return data

        return self._call(name, fetch) if stop > start else b""

    def download(self, name: str, target: Path) -> None:
        self._call(name, lambda fs, path: fs.get_file(path, str(target)))

    def _version(self, info: Mapping[str, Any]) -> Version:
        if info.get("size") is None:
            raise DataError(f"the server does not tell the size of {info['name']}. Download it first.")
        # Where nothing tells whether a file has changed, it counts as changed at each opening.
        return listed_version(info) or Version(info["size"], self._opening)

    def _version_if_there(self, name: str) -> Version | None:
        try:
            return self.version(name)
        except NotFoundError:
            return None

    def _relative(self, infos: Mapping[str, Any]) -> dict[str, Any]:
        base = self._call("", lambda fs, path: path).strip("/")
        names = ((path.lstrip("/").removeprefix(base).lstrip("/"), info) for path, info in infos.items())
        return {name: info for name, info in names if name and not name.endswith("/")}

    def _call(self, name: str, action: Callable[[Any, str], T]) -> T:
        fsspec = require("fsspec", "remote")
        waits = iter(RETRY_WAITS)
        while True:
            try:
                # Some of fsspec's file systems hold a connection or a file that only one thread may use.
                owner = (os.getpid(), threading.get_ident())
                if owner not in self._connections:
                    self._connections[owner] = fsspec.core.url_to_fs(self.locate(""))[0]
                fs = self._connections[owner]
                return action(fs, fs._strip_protocol((self._head + name).rpartition("::")[2]))
            except Exception as error:
                # fsspec reports any failure of a web server as a missing file, caused by the real failure.
                cause = error.__cause__ if getattr(error.__cause__, "status", None) or _dropped(error) else None
                fault = cause or error
                if isinstance(fault, FileNotFoundError) or getattr(fault, "status", None) == 404:
                    raise NotFoundError(f"there is no file or folder at {self.locate(name)}.") from error
                wait = next(waits, None) if _may_pass(fault) else None
                if wait is None:
                    raise DataError(f"cannot read {self.locate(name)}: {reason(fault)}") from error
            work.checkpoint()
            time.sleep(wait)


def listed_version(info: Mapping[str, Any]) -> Version | None:
    tag = next((info[key] for key in _TAGS.split() if info.get(key) is not None), None)
    # A listing and a look at one file may spell the same tag differently.
    tag = tag.timestamp() if isinstance(tag, datetime) else tag
    return None if tag is None or info.get("size") is None else Version(info["size"], key_of(str(tag).strip('"')))


def _afresh(fs: Any, ask: Callable[[], T]) -> T:
    """fsspec keeps listings for as long as the process lives, which is both stale and large."""
    fs.invalidate_cache()
    try:
        return ask()
    finally:
        fs.invalidate_cache()


def _dropped(error: BaseException) -> bool:
    return isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith("aiohttp")


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "status", None)
    if isinstance(status, int):
        return status >= 500 or status in (408, 429)
    lasting = (PermissionError, IsADirectoryError, ImportError, ValueError, TypeError, NotImplementedError)
    no_keys = type(error).__name__.endswith("CredentialsError")
    return not (isinstance(error, lasting) or no_keys or getattr(error, "errno", None) == errno.ENOSPC)
