"""Finding pictures, and refusing a folder that also holds some which stoker cannot decode."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from stoker.core.errors import Refusal, counted
from stoker.dataset.joining.names import stem
from stoker.kernels.codecs.page import is_installed, needs_extra
from stoker.kernels.codecs.picture_file import is_picture
from stoker.readers.images.format import EVERYDAY, HEIC, PICTURES, UNREAD
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import UnwantedError
from stoker.storage.files.found import Files, find_files

#: Cameras and editors keep originals and exports in folders with such names.
_FORMAT_FOLDER = re.compile("|".join(["(raw|original|export)(s|ed)?", *(UNREAD + EVERYDAY), ".tiff?"]).replace(".", ""))

_WITHOUT_HEIC = replace(PICTURES, suffixes=PICTURES.suffixes[: -len(HEIC)], never=UNREAD + HEIC)
_READ_OR_NOT = FileType("image", PICTURES.suffixes + UNREAD, is_picture)


def find_pictures(source: Any, local_copy: bool, texts: tuple[str, ...] = ()) -> Files:
    """The kept listing counts what it leaves out, so this costs nothing where every picture is read.

    Files with the suffixes of `texts` are known to be no pictures, so they are neither opened nor counted.
    """
    wanted = PICTURES if is_installed("pillow_heif") else _WITHOUT_HEIC
    try:
        files = find_files(source, replace(wanted, never=wanted.never + texts), local_copy)
    except UnwantedError:
        check_unread(source)
        raise
    if not files.left_out.keys().isdisjoint(wanted.never):
        check_unread(source)
    for suffix in texts:
        files.left_out.pop(suffix, None)
    return files


def check_unread(source: Any, named: Collection[str] | None = None) -> None:
    """Refuse a picture that stoker cannot decode, unless it is the original of one of the same name that it can.

    If a table has `named` its files, only those count.
    """
    files = find_files(source, _READ_OR_NOT)
    names = files.names()
    heic = [name for name in names if name.lower().endswith(HEIC)]
    if heic and named is None and not is_installed("pillow_heif"):
        raise needs_extra(
            f"{files.root} has {counted(len(heic), 'HEIC photo')}. Reading {heic[0]}", "pillow-heif", "heic"
        )
    read = [name for name in names if not name.lower().endswith(UNREAD)]
    exported = set(map(_place, read))
    lost = [
        name
        for row, name in enumerate(names)
        if name.lower().endswith(UNREAD) and _place(name) not in exported and not _is_header(files, row)
    ]
    if named is not None:
        wanted = set(map(_bare, named))
        lost = [name for name in lost if _bare(name) in wanted]
    if not lost:
        return
    suffixes = sorted({os.path.splitext(name)[1] for name in read} - {""})
    pattern = f"{files.root}/**/*" + ("{" + ",".join(suffixes) + "}" if len(suffixes) > 1 else "".join(suffixes))
    raise Refusal(
        f"{files.root} has {counted(len(lost), 'picture')} that stoker does not decode, such as {lost[0]}. "
        "Save each as TIFF, PNG or JPEG under the same name"
        + (f", or read only the others with the pattern {pattern!r}." if suffixes and named is None else ".")
    )


def _is_header(files: Files, row: int) -> bool:
    """ENVI and Analyze describe other files under the suffix of Radiance's pictures."""
    if not files.name(row).lower().endswith(".hdr"):
        return False
    with files.open(row) as file:
        return file.read(2) != b"#?"


def _place(name: str) -> tuple[str, ...]:
    """What an original shares with its export. Pictures of one name in two classes are two pictures."""
    return *(folder for folder in name.lower().split("/")[:-1] if not _FORMAT_FOLDER.fullmatch(folder)), _bare(name)


def _bare(name: str) -> str:
    return stem(name.replace("\\", "/").rpartition("/")[2]).lower()
