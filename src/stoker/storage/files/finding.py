"""From what the user typed (a folder, file, glob, list or URL) to the files that it stands for."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from stoker.core.errors import DataError
from stoker.core.redaction import redacted
from stoker.storage.file_types import HEAD_BYTES, FileType, is_leftover, lies_hidden
from stoker.storage.files.listing import Folder, folder_of, list_tree
from stoker.storage.places import Disk, Version
from stoker.storage.remote.failures import NotFoundError
from stoker.storage.remote.place import Remote, listed_version
from stoker.storage.remote.pool import concurrently
from stoker.storage.remote.s3 import S3
from stoker.storage.remote.web import Web
from stoker.storage.urls import decoded, first_wildcard, is_url, is_web, normal, parted, split_path

PathLike = str | os.PathLike[str]
#: What every reader takes as its first argument.
Where = PathLike | Sequence[PathLike]
#: The files under one root, by their relative names. Failures are DataErrors that name the file.
Place = Disk | Remote
Arrange = Callable[[list[Folder]], list[Folder]]

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")
_THUMBNAILS = re.compile(r"(.*/)?[_@]*thumb(nail)?s?/", re.IGNORECASE)
_THUMBNAIL_TAG = re.compile(r"^(tn|thumbs?)[-_]|[-_.]thumb(nail)?$|\.(jpe?g|png)$", re.IGNORECASE)
_MOST_SPELT = 1_000_000
_SNIFFED_OF_A_SUFFIX = 32
_LISTED = ContextVar[dict[str, dict[str, bool] | None]]("listed")


class UnwantedError(DataError):
    """There are files, but not of the wanted type."""


@dataclass(frozen=True)
class Found:
    root: str
    folders: list[Folder]
    #: What a remote listing told about the files, by name.
    versions: Mapping[str, Version | None] = field(default_factory=dict)
    #: The glob that chose the files under the root, if one did.
    pattern: str = ""
    #: By name, the web addresses that were given for single files.
    addresses: Mapping[str, str] = field(default_factory=dict)


def find(source: Where, wanted: FileType, arrange: Arrange = list) -> Found:
    """`arrange` may put the files of each folder or glob in another order. A list and braces keep theirs."""
    if isinstance(source, str | os.PathLike):
        return _find_one(normal(source), wanted, arrange)
    paths = list(source) if isinstance(source, Iterable) and not isinstance(source, bytes | set) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"expected a path, a URL or a list of them; got {type(source).__name__}.")
    return _find_each([normal(path) for path in paths], wanted, arrange)  # type: ignore[arg-type]


def place_at(root: str, addresses: Mapping[str, str] | None = None) -> Place:
    return _remote_at(root, addresses) if is_url(root) else Disk(root)


def entries_at(folder: str) -> dict[str, bool] | None:
    """The names in a folder, and whether each is a folder, only to be read. None if it cannot be listed."""
    listed = _LISTED.get({})
    if folder not in listed:
        listed[folder] = place_at(folder).entries("")
    return listed[folder]


@contextmanager
def listing_once() -> Iterator[None]:
    """In this block `entries_at` lists no folder twice."""
    token = _LISTED.set(_LISTED.get({}))
    try:
        yield
    finally:
        _LISTED.reset(token)


def _remote_at(root: str, addresses: Mapping[str, str] | None = None) -> Remote:
    if is_web(root):
        return Web(root, addresses or {})
    return S3(root) if root.startswith(("s3://", "s3a://")) else Remote(root)


def spelt_out(path: str) -> list[str]:
    """The paths that braces stand for.

    >>> spelt_out("{a,b}-{09..10}.tar")
    ['a-09.tar', 'a-10.tar', 'b-09.tar', 'b-10.tar']
    """
    match = _BRACES.search(path)
    if match is None:
        return [path]
    first, last, listed = match.groups()
    choices = listed.split(",") if listed else range(int(first), int(last) + 1)
    endings = spelt_out(path[match.end() :])
    if len(choices[: _MOST_SPELT + 1]) * len(endings) > _MOST_SPELT:
        raise DataError(f"{path} stands for more than the limit of {_MOST_SPELT:,} names. Use a glob.")
    return [path[: match.start()] + str(choice).zfill(len(first or "")) + end for choice in choices for end in endings]


def _find_one(path: str, wanted: FileType, arrange: Arrange) -> Found:
    """A name that exists is taken as it is, even if it looks like a pattern."""
    found = _on_remote(path, wanted) if is_url(path) else _on_disk(path, wanted)
    if found is None and _BRACES.search(path):
        return _find_each(spelt_out(path), wanted, arrange)
    if found is None and first_wildcard(path) is None:
        raise NotFoundError(f"there is no file or folder at {path}.")
    found = found or _matching(path, wanted)
    return replace(found, folders=arrange(_without_thumbnails(found.folders)))


def _without_thumbnails(folders: list[Folder]) -> list[Folder]:
    """A gallery's small copies lie in a subfolder, under their originals' names. They count as left out."""
    if "humb" not in "".join([folder.prefix for folder in folders]).lower():
        return folders
    by_prefix = {folder.prefix: folder for folder in folders}
    for folder in folders:
        if (inner := _THUMBNAILS.fullmatch(folder.prefix)) and (parent := by_prefix.get(inner[1] or "")):
            own, originals = folder.files(), parent.files()
            if set(map(_original, own)) <= set(map(_original, originals)):
                by_prefix[folder.prefix] = folder_of([], folder.prefix, own)
    return list(by_prefix.values())


def _original(name: str) -> str:
    return _THUMBNAIL_TAG.sub("", os.path.splitext(name)[0])


def _on_disk(path: str, wanted: FileType) -> Found | None:
    if os.path.isfile(path):
        if not wanted.accepts(path, named=True):
            raise _unwanted(path, wanted)
        return Found(os.path.dirname(path), [folder_of([os.path.basename(path)])])
    return Found(path, list_tree(path, wanted)) if os.path.isdir(path) else None


def _on_remote(path: str, wanted: FileType) -> Found | None:
    root, name = split_path(path)
    head, tail = parted(path)
    if name and is_web(path):
        # A query may be all that tells two files apart.
        name += redacted("/" + tail.removeprefix("::"))[1:]
    remote = _remote_at(root, {name: path})
    try:
        # Above a host or a bucket there is no folder to ask.
        info = remote.info(name) if name and not (is_web(path) and head.count("/") == 2) else {"type": "directory"}
        if info["type"] != "file":
            root = path if tail or path.endswith("://") else path.rstrip("/")
            return _sorted(root, _remote_at(root).find(""), wanted)
    except NotFoundError:
        return None
    versions = {name: listed_version(info)}
    if not _accepted(remote, versions, wanted, named=True):
        raise _unwanted(path, wanted)
    return Found(root, [folder_of([name])], versions, addresses={name: path})


def _matching(path: str, wanted: FileType) -> Found:
    root, pattern = split_path(path, first_wildcard(path) or 0)
    # A folder that has brackets in its name is not part of the pattern.
    while not is_url(root) and os.path.isdir(inner := os.path.join(root, pattern.partition(os.sep)[0])):
        root, pattern = inner, pattern.partition(os.sep)[2]
    files: dict[str, Version | None]
    if is_url(root):
        remote = _remote_at(root)
        files, folders = remote.glob(pattern)
        for found in concurrently(remote.find, [] if pattern.endswith("**") else folders):
            files.update(found)
    else:
        names, folders = Disk(root).glob(pattern)
        files = dict.fromkeys(names)
        for folder in [] if pattern.endswith("**") else folders:
            files.update((f"{folder}/{name}", None) for name in _names(list_tree(os.path.join(root, folder), wanted)))
    if not files:
        raise NotFoundError(f"no file matches {path}.")
    return replace(_sorted(root, files, wanted), pattern=pattern)


def _find_each(paths: list[str], wanted: FileType, arrange: Arrange) -> Found:
    """Each path's files in turn, in the order given."""
    if not paths:
        raise DataError("the list of files is empty.")
    if not any(map(is_url, paths)):
        parts = [_find_one(path, wanted, arrange) for path in paths]
        root = os.path.commonpath([part.root for part in parts])
    elif len({(path.partition("://")[0], is_web(path) or parted(path)[1]) for path in paths}) == 1:
        parts = concurrently(lambda path: _find_one(path, wanted, arrange), paths)
        folders, tails = zip(*(parted(part.root) for part in parts), strict=True)
        common = posixpath.commonpath([folder.partition("://")[2] for folder in folders])
        root = f"{paths[0].partition('://')[0]}://{common}{tails[0] if len(set(tails)) == 1 else ''}"
    else:
        raise DataError("the paths of one list must lie in one kind of storage. Read each kind, then use concat.")
    names: list[str] = []
    others: list[str] = []
    versions: dict[str, Version | None] = {}
    addresses: dict[str, str] = {}
    for path, part in zip(paths, parts, strict=True):
        prefix = _prefix(part.root, root)
        own = _names(part.folders)
        if not own:
            raise UnwantedError(f"there are no {wanted.name} files in {path}.")
        place = place_at(part.root, part.addresses)
        for name in own:
            names.append(_addressed(prefix + name, place.locate(name), addresses) if is_web(root) else prefix + name)
            if name in part.versions:
                versions[names[-1]] = part.versions[name]
        others += [prefix + f.prefix + name for f in part.folders for n, name in f.others.values() for _ in range(n)]
    return Found(root, [folder_of(names, "", others)], versions, addresses=addresses)


def _prefix(folder: str, root: str) -> str:
    """The way from the root to a folder under it. Between web servers it has their names, but not their passwords."""
    outer, inner = (redacted(parted(path)[0]) if is_url(path) else path for path in (root, folder))
    way = inner.removeprefix(outer).replace(os.sep, "/").strip("/")
    return way and (decoded(way) if is_web(root) else way) + "/"


def _addressed(name: str, url: str, addresses: dict[str, str]) -> str:
    """Add a URL under its name, which is numbered if only a secret tells it from another."""
    if addresses.get(name, url) != url:
        name = f"{name}#{len(addresses)}"
    addresses[name] = url
    return name


def _sorted(root: str, files: Mapping[str, Version | None], wanted: FileType) -> Found:
    """The same folders, in the same order, as a listing of the disk gives."""
    files = {name: version for name, version in files.items() if not lies_hidden(name)}
    accepted = _accepted(place_at(root), files, wanted)
    tree: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []), {(): ([], [])})
    for name in files:
        *parts, last = name.split("/")
        tree[tuple(parts)][name not in accepted].append(last)
    folders = [folder_of(sorted(own), "/".join([*parts, ""]), rest) for parts, (own, rest) in sorted(tree.items())]
    return Found(root, folders, files if is_url(root) else {})


def _accepted(place: Place, files: Mapping[str, Version | None], wanted: FileType, named: bool = False) -> set[str]:
    if not isinstance(place, Remote):
        return {name for name in files if wanted.accepts(place.locate(name))}

    def recognised(names: list[str]) -> set[str]:
        def head(name: str) -> bytes:
            version = files[name] or place.version(name)
            return place.read(name, 0, min(version.size, HEAD_BYTES), version)

        return {name for name, data in zip(names, concurrently(head, names), strict=True) if wanted.recognises(data)}

    accepted = {name for name in files if name.lower().endswith(wanted.suffixes)}
    # Each look costs a request, so a suffix is ruled out once many of its files have been.
    by_suffix = defaultdict(list)
    for name in sorted(files.keys() - accepted):
        if not name.lower().endswith(wanted.never) and (named or not is_leftover(name)):
            by_suffix[os.path.splitext(name)[1].lower()].append(name)
    tried = {name for names in by_suffix.values() for name in names[:: -(-len(names) // _SNIFFED_OF_A_SUFFIX)]}
    accepted |= recognised(sorted(tried))
    likely = [names for suffix, names in by_suffix.items() if not suffix or not accepted.isdisjoint(names)]
    return accepted | recognised([name for names in likely for name in names if name not in tried])


def _names(folders: list[Folder]) -> list[str]:
    return [folder.prefix + name for folder in folders for name in folder.files()]


def _unwanted(path: str, wanted: FileType) -> DataError:
    inside = f" To read the files inside it, pass {'zip://::' + path!r}." if path.lower().endswith(".zip") else ""
    return UnwantedError(f"{path} is not among the {wanted.name} files that stoker reads.{inside}")
