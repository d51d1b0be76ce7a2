"""The parts of a URL.

What follows `::` is a URL's tail, which stays at its end whatever name is put under it: the archive in
"zip://folder::s3://bucket/a.zip". The query of a web address is made a tail too, as in "https://host/a.png::?v=1".
"""

import os
import re
from urllib.parse import unquote

_URL = re.compile(r"([a-z][a-z0-9+_-]+::)*[a-z][a-z0-9+._-]+://", re.IGNORECASE)
_WEB = re.compile(r"(\w*cached?::)*https?://")
# The colons between brackets are those of an IPv6 address.
_TAIL = re.compile(r"::(?![0-9a-fA-F:.]*\])|\Z")
_DRIVE = re.compile(r"/?([A-Za-z]:(?:[/\\].*)?)")


def is_url(path: str) -> bool:
    """
    >>> is_url("s3://bucket/key"), is_url("zip://a::b.zip"), is_url("C://data")
    (True, True, False)
    """
    return bool(_URL.match(path))


def is_web(path: str) -> bool:
    return bool(_WEB.match(path))


def normal(path: str | os.PathLike[str]) -> str:
    """A URL, or an absolute path."""
    text = os.fspath(path)
    if is_web(text):
        return re.sub(r"(::)?\?", "::?", text, count=1)
    if text.startswith("file://"):
        text = path_of(text, windows=os.name == "nt")
    return text if is_url(text) else os.path.abspath(os.path.expanduser(text))


def path_of(url: str, windows: bool) -> str:
    """The path that a file URL names (RFC 8089). On Windows, a host is a server that shares folders."""
    path = re.sub("^file://(localhost(?=/))?", "", decoded(url))
    if windows and (drive := _DRIVE.fullmatch(path)):
        return drive[1]
    return f"//{path}" if windows and not path.startswith("/") else path


def decoded(text: str) -> str:
    """Bytes that are no UTF-8 are kept as they are in the name of a file."""
    return unquote(text, errors="surrogateescape")


def parted(url: str) -> tuple[str, str]:
    """A URL up to its tail, and the tail.

    >>> parted("simplecache::zip://a::b.zip"), parted("http://[::1]/a")
    (('simplecache::zip://a', '::b.zip'), ('http://[::1]/a', ''))
    """
    end = next(_TAIL.finditer(url, url.find("://") + 1)).start()
    return url[:end], url[end:]


def split_path(path: str, before: int | None = None) -> tuple[str, str]:
    """A path as a folder and the name in it, cut at the last separator before a place or the end."""
    if not is_url(path):
        root = os.path.dirname(path[:before])
        return root, path[len(root) :].lstrip(os.sep)
    head, tail = parted(path)
    start = head.index("://") + 3
    cut = max(head.rfind("/", start, before), start)
    name = head[cut:].lstrip("/")
    return head[:cut] + tail, decoded(name) if is_web(path) else name


def first_wildcard(path: str) -> int | None:
    """In a web address, the host and the query are no part of a pattern."""
    host = re.match("[^/]*//[^/]*", path) if is_web(path) else None
    found = re.compile(r"[*?[]").search(parted(path)[0] if host else path, host.end() if host else 0)
    return found and found.start()
