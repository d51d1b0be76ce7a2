"""Files on a web server, whose folders are pages of links. It uses fsspec's session, and so its settings."""

import html
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from stoker.storage.remote.failures import NotFoundError
from stoker.storage.remote.place import Info, Remote
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import decoded, parted

_LINK = re.compile(r"""<a\s(?:[^>]*?\s)?href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_FOLDER = {"type": "directory"}
#: The hosts that give the present as a file's date, which tells nothing.
_UNDATED: set[str] = set()


class Web(Remote):
    """Names are decoded. `addresses` has the URLs that do not follow from the names, such as signed ones."""

    def __init__(self, root: str, addresses: Mapping[str, str]) -> None:
        super().__init__(root)
        self._addresses = addresses
        # Behind one of fsspec's caches, the bytes come from that.
        self.conditional = root.startswith("http")

    def locate(self, name: str) -> str:
        return self._addresses.get(name) or super().locate(quote(name, "/*[]!$&'()+,;=@", errors="surrogateescape"))

    def info(self, name: str) -> Info:
        try:
            info = self._call(name, _described)
        except NotFoundError:
            # Not every server leads from a folder's name to the one with a slash.
            if "." in name.rpartition("/")[2] or not self.children(name):
                raise
            return _FOLDER
        # Some servers say of any file that it is a page.
        if info["is_page"] and (info["url"].partition("?")[0].endswith("/") or self._links(name)):
            return _FOLDER
        host = urlsplit(info["url"]).netloc
        if _is_of_this_second(info) and host not in _UNDATED:
            # It could be replaced again under the same date.
            time.sleep(1)
            info = self._call(name, _described)
        if _is_of_this_second(info):
            _UNDATED.add(host)
            return {**info, "Last-Modified": None}
        return info

    def _range(
        self, fs: Any, path: str, start: int, stop: int, conditions: dict[str, str]
    ) -> tuple[bytes, Info | None]:
        if not self.conditional:
            return super()._range(fs, path, start, stop, conditions)
        return _request(fs, "GET", path, {"Range": f"bytes={start}-{stop - 1}", **conditions})

    def _lists_trees(self) -> bool:
        return False

    def children(self, folder: str) -> dict[str, Info]:
        start = folder and f"{folder}/"
        links = [start + link for link in self._links(start)]
        infos: dict[str, Info] = {link: {"type": "file"} for link in links if not link.endswith("/")}
        # Some servers link to a folder without a slash.
        bare = [name for name in infos if "." not in name.rpartition("/")[2]]
        infos.update(zip(bare, concurrently(self._of_link, bare), strict=True))
        return infos | {link[:-1]: _FOLDER for link in links if link.endswith("/")}

    def _of_link(self, name: str) -> Info:
        try:
            return self.info(name)
        except NotFoundError:
            return _FOLDER

    def _links(self, name: str) -> list[str]:
        """What a page links to under its own address."""
        page, info = self._call(name, lambda fs, url: _request(fs, "GET", url, only_pages=True))
        own = urlsplit(info["url"])
        start = decoded(own.path).rstrip("/") + "/"
        found = _LINK.findall(page.decode(errors="surrogateescape"))
        targets = (urlsplit(urljoin(info["url"], html.unescape("".join(link)))) for link in found)
        paths = (decoded(target.path) for target in targets if target.hostname == own.hostname)
        return sorted({path.removeprefix(start) for path in paths if path.startswith(start)} - {""})

    def _address(self, name: str) -> str:
        head, tail = parted(self.locate(name))
        return head + tail.removeprefix("::")


def _is_of_this_second(info: Info) -> bool:
    return "ETag" not in info and "Date" in info and info.get("Last-Modified") == info["Date"]


def _described(fs: Any, url: str) -> Info:
    from aiohttp import ClientResponseError

    try:
        info = _request(fs, "HEAD", url)[1]
        if info["size"] is not None or info["is_page"]:
            return info
    except ClientResponseError:
        pass  # Some servers know only GET, and a signature holds for one method.
    return _request(fs, "GET", url, only_pages=True)[1]


def _request(
    fs: Any, method: str, url: str, headers: Mapping[str, str] | None = None, only_pages: bool = False
) -> tuple[bytes, Info]:
    """An answer's bytes, and what its headers tell. With `only_pages`, the bytes of anything else are not fetched."""
    from fsspec.asyn import sync

    fs = getattr(fs, "fs", fs)
    options = {"allow_redirects": True, **fs.kwargs}
    options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity", **(headers or {})}

    async def ask() -> tuple[bytes, Info]:
        async with (await fs.set_session()).request(method, fs.encode_url(url), **options) as answer:
            answer.raise_for_status()
            told = answer.headers
            is_page = "html" in told.get("Content-Type", "html")
            size = told.get("Content-Range", told.get("Content-Length", "")).rpartition("/")[2]
            # The length of what is compressed on the way is not the file's.
            is_plain = told.get("Content-Encoding", "") in ("", "identity")
            info = {"type": "file", "size": int(size) if size.isdecimal() and is_plain else None}
            info |= {name: told[name] for name in ("ETag", "Last-Modified", "Date") if told.get(name)}
            # What looks like a token may be what chooses the file, so two such files never share a copy.
            query = "" if re.search("(?i)sig(nature)?=", url) else url.partition("?")[2]
            info |= {"query": query, "url": str(answer.url), "is_page": is_page}
            return await answer.read() if is_page or not only_pages else b"", info

    return sync(fs.loop, ask)
