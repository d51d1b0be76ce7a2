"""Choosing a format from what is found."""

import os
from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from stoker.core.errors import DataError, Refusal, SplitsRefusal, some
from stoker.core.values import evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.readers.annotated.coco.format import COCO
from stoker.readers.format import Format
from stoker.readers.registry import FORMATS
from stoker.storage.file_types import HEAD_BYTES, FileType
from stoker.storage.files.finding import UnwantedError, Where, listing_once
from stoker.storage.files.found import Files, find_files
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, normal, parted

_FILES_WEIGHED = 1000
_FILES_OPENED = 32
_FEW_FILES = 8
_LARGE_BYTES = 1 << 16
_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})


def read(source: Where, **options: Any) -> Dataset:
    """Read a file, folder, glob, list or URL with the reader of its format, which gets the options.

    Pictures with COCO, YOLO or VOC annotations are read with those, unless an option is one that only their files' own
    reader has, such as `labels=False` or a folder of `masks`. If they have several splits, pass `split`.

    Of several formats in one folder, the one with by far the most files is read. Tables mostly describe the
    files beside them, so they do not count. Where two formats may each be the data, it raises and names both readers.

    Args:
        source: A file, folder, glob or URL, or a list of them.
        **options: The arguments of the reader that is chosen.
    """
    with listing_once():
        format = format_of(source, options)
        # COCO's reader refuses by itself. Unasked, YOLO's would take the first split, and VOC's would mix them all.
        if format.splits and format is not COCO and "split" not in options:
            assert isinstance(source, str | os.PathLike)
            if len(splits := format.splits(normal(source))) > 1:
                ways = " or ".join(f'split="{name}"' for name in splits)
                raise SplitsRefusal(f"{normal(source)} holds the splits {some(splits)}. Pass {ways}.")
        return format.reader(source, **options)


def format_of(source: Where, options: Mapping[str, Any] = _NO_OPTIONS) -> Format:
    """The format that the source is laid out as, unless the options are another reader's, or else that of its files."""
    return format_by_layout(source, options) or format_by_files(source)


def format_by_layout(source: Where, options: Mapping[str, Any] = _NO_OPTIONS) -> Format | None:
    # To the readers of annotations, masks= is a flag. To the others it says where the masks are.
    if not isinstance(source, str | os.PathLike) or options.get("masks") not in (None, True, False):
        return None
    # Looking around a remote file would list its folder, which may be large.
    suffixes = tuple(suffix for each in FORMATS for suffix in each.suffixes if suffix != ".json")
    if is_url(path := normal(source)) and parted(path)[0].lower().endswith(suffixes):
        return None
    takers = [each for each in FORMATS if not options or set(options) <= set(each.arguments)]
    # An option that is wrong for the layout is for its reader to refuse, unless a reader of files takes it.
    tried = takers if not all(each.layout for each in takers) else FORMATS
    with listing_once():
        found = [each for each in tried if each.layout and each.layout(path)]
    found = [each for each in found if each in takers] or found[:1]
    if len(found) > 1:
        raise _either(path, found[0], found[1])
    return next(iter(found), None)


def format_by_files(source: Where) -> Format:
    """The format of most of the files, whatever annotations lie among them."""
    formats = [each for each in FORMATS if not each.layout]
    files = _files_of_any(source, formats)
    rows = evenly_spread(len(files), _FILES_WEIGHED)
    named = [_by_suffix(name, formats) for name in files.names(rows)]
    counts = {each: float(named.count(each)) for each in formats}
    unnamed = rows[[each is None for each in named]]
    opened = unnamed[evenly_spread(len(unnamed), _FILES_OPENED)].tolist()
    for held in filter(None, concurrently(lambda row: _by_content(files, row, formats), opened)):
        counts[held] += len(unnamed) / len(opened)
    # A lone file is what it holds, whatever it is called.
    is_misnamed = len(files) == 1 and named[0] and not named[0].recognises(_head(files, 0))
    if is_misnamed and (actual := _by_content(files, 0, formats)):
        return actual
    found = sorted((each for each in formats if counts[each] and not each.describes_others), key=lambda f: -counts[f])
    if not found:
        return max((each for each in formats if each.describes_others), key=counts.__getitem__)
    first = found[0]
    rivals = [each for each in found[1:] if 2 * counts[each] > counts[first]]
    if not rivals and 0 < named.count(first) <= counts[first] <= _FEW_FILES and len(set(named)) > 1:
        # A few files may be plots beside one large file.
        sizes = Counter[Format | None]()
        for each, version in zip(named, concurrently(files.version, rows.tolist()), strict=True):
            sizes[each] += version.size
        rivals = [each for each in formats if sizes[each] > max(sizes[first], _LARGE_BYTES)]
    if rivals:
        raise _either(files.root, first, rivals[0])
    return first


def _files_of_any(source: Where, formats: list[Format]) -> Files:
    suffixes = tuple(suffix for each in formats for suffix in each.suffixes)
    try:
        return find_files(source, FileType("data", suffixes, lambda head: any(f.recognises(head) for f in formats)))
    except UnwantedError as error:
        names = ", ".join(each.name for each in FORMATS)
        raise DataError(
            f"{error} The formats are {names}. For a table of text with another suffix, use read_table."
        ) from None


def _either(root: str, first: Format, second: Format) -> Refusal:
    return Refusal(
        f"{root} holds both {first.name} and {second.name} files, and either may be the data. "
        f"Choose with {first.reader_name} or {second.reader_name}, or name the files with a glob."
    )


def _by_suffix(name: str, formats: list[Format]) -> Format | None:
    return next((each for each in formats if name.lower().endswith(each.suffixes)), None)


def _by_content(files: Files, row: int, formats: list[Format]) -> Format | None:
    head = _head(files, row)
    return next((each for each in formats if each.recognises(head)), None)


def _head(files: Files, row: int) -> bytes:
    with files.open(row) as file:
        return file.read(HEAD_BYTES)
