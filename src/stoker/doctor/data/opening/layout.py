"""What a folder holds: its splits, and which of its folders are pictures and masks."""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from stoker.core.errors import DataError, Refusal, SplitsRefusal
from stoker.dataset.joining.names import stem
from stoker.doctor.data.opening.calls import Call
from stoker.doctor.data.wording import short
from stoker.readers.detect import format_by_files, format_by_layout
from stoker.readers.format import Format
from stoker.readers.images.format import PICTURES
from stoker.readers.table import TABLES
from stoker.storage.file_types import is_hidden
from stoker.storage.files.found import find_files
from stoker.storage.files.split_names import Role, by_split, by_word, role_of, split_folders, unsplit
from stoker.storage.remote.place import Remote
from stoker.storage.urls import is_url

_MASKS = re.compile(r"(labels?|masks?|annotations?|trimaps|segmentation.*|seg|gt|ground.?truths?)(tr)?", re.IGNORECASE)
_IMAGES = re.compile(r"(jpeg|png)?(images?|imgs?|volumes?|scans?|originals?|frames|inputs?)(tr)?", re.IGNORECASE)
_MASK_TAG = re.compile(r"[-_. ](mask|seg|gt|label)$", re.IGNORECASE)
_NAMES_PROBED = 200


@dataclass(frozen=True)
class Site:
    """Where one split lies. `doubtful` masks were guessed, and are given up if they do not pair."""

    where: str | list[str]
    name: str = ""
    role: Role = "alone"
    masks: str | None = None
    doubtful: bool = False


def sites_of(path: str, masks: str | None, splits: bool) -> list[Site]:
    """The splits under a path if `splits` are sought and there are any, else the one place that holds its samples."""
    if masks is None and _has_layout(path):
        return [Site(path)]
    if not os.path.isdir(path):
        return (_remote_splits(path) if splits and not masks and is_url(path) else []) or [Site(path, masks=masks)]
    folders, files = _entries(path)
    twins = {} if masks else _masks_of_splits(path, folders)
    if splits and (named := split_folders([name for name in folders if name not in twins.values()])):
        sites = []
        for name, role in named.items():
            own = masks and masks_of_split(masks, name)
            own = os.path.join(path, twins[name]) if name in twins else own
            (site,) = sites_of(os.path.join(path, name), own, splits=False)
            sites.append(Site(site.where, name, role, site.masks, site.doubtful or own == masks or name in twins))
        return sites
    if len(twins) == 1:
        ((images, own),) = twins.items()
        return [Site(os.path.join(path, images), masks=os.path.join(path, own), doubtful=True)]
    if masks is None and (pair := _images_and_masks(path, folders)):
        return [Site(s.where, s.name, s.role, s.masks, True) for s in sites_of(*pair, splits)]
    if len(folders) <= 3 and not any(name.lower().endswith(PICTURES.suffixes) for name in files):
        others = [name for name in folders if masks is None or not _same(os.path.join(path, name), masks)]
        filled = [name for name in others if _holds_samples(os.path.join(path, name))]
        # An empty folder beside a full one is a class that has lost its files.
        alone = len(filled) == 1 and all(
            any(_entries(os.path.join(path, name))) for name in others if name not in filled
        )
        if alone and not any(_holds_samples(os.path.join(path, name)) for name in files[:20]):
            return sites_of(os.path.join(path, filled[0]), masks, splits)
    if splits and not folders and (sites := _split_files(path, files)):
        return sites
    if masks is None and _come_in_pairs(files):
        return [Site(path, masks=path, doubtful=True)]
    return [Site(path, masks=masks)]


def layout_splits(call: Call) -> dict[str, Call]:
    """The call for each split of a format that knows its own, training first. Empty if the call chooses one."""
    if not call.format.splits or not isinstance(call.where, str) or "split" in call.options:
        return {}
    try:
        splits = call.format.splits(call.where)
    except DataError:
        return {}  # The reader says why.
    ordered = sorted(splits.items(), key=lambda item: role_of(item[0]) != "training")
    return {name: Call(call.format, short(where), {**own, **call.options}) for name, (where, own) in ordered}


def masks_of_split(masks: str, name: str) -> str:
    """The split's own subfolder, if it has one."""
    return os.path.join(masks, name) if os.path.isdir(os.path.join(masks, name)) else masks


def split_sites(error: SplitsRefusal, whole: Site) -> list[Site]:
    """The splits that a reader found, training first."""
    sites = [
        Site(where, name, role_of(name) or "alone", whole.masks, doubtful=True) for name, where in error.sources.items()
    ]
    return sorted(sites, key=lambda site: site.role != "training")


def left_over(where: str | list[str], pieces: Iterable[str | list[str]], format: Format) -> int:
    """How many of the files that a reader finds are in none of these pieces."""
    return max(0, len(find_files(where, format)) - sum(len(find_files(piece, format)) for piece in pieces))


def tables_in(path: str) -> list[str]:
    """Tables that may label the files beside them, the likeliest first."""
    names = _entries(path)[1] if os.path.isdir(path) else []
    names.sort(key=lambda name: ("submission" in name.lower(), role_of(name) == "held out"))
    return [os.path.join(path, n) for n in names if n.lower().endswith(TABLES.suffixes) and not n.endswith(".json")]


def _entries(path: str) -> tuple[list[str], list[str]]:
    """The subfolders and the files, sorted."""
    folders, files = list[str](), list[str]()
    # The reader says why a folder cannot be listed.
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not is_hidden(entry.name):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def _same(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _format(path: str) -> Format | None:
    try:
        return format_by_files(path)
    except DataError:
        return None


def _has_layout(path: str) -> bool:
    """Whether it is arranged as a format has it, whose reader then knows its splits."""
    try:
        return format_by_layout(path) is not None
    except Refusal:
        return True  # As two formats have it.


def _holds_samples(path: str) -> bool:
    format = _format(path)
    return format is not None and not format.describes_others


def _pairing_format(path: str) -> Format | None:
    format = _format(path)
    return format if format and format.pairs_masks else None


def _split_files(path: str, files: list[str]) -> list[Site]:
    """Files such as train.csv and test.csv, or shards named for their split."""
    if _format(path) is PICTURES:
        return []
    groups = by_split(name for name in files if role_of(name) and _format(os.path.join(path, name)))
    paths = {split: [os.path.join(path, name) for name in names] for split, names in groups.items()}
    return [Site(own if len(own) > 1 else own[0], *split) for split, own in paths.items()]


def _remote_splits(url: str) -> list[Site]:
    """Folders of pictures. Other remote layouts are not sought, since each look is a listing."""
    try:
        files = find_files(url, PICTURES)
    except DataError:
        return []
    folders = sorted({prefix.partition("/")[0] for prefix in files.prefixes if prefix})
    if not isinstance(files.place, Remote) or files.root.rstrip("/") != url.rstrip("/"):
        return []
    return [Site(files.place.locate(f"{name}/"), name, role) for name, role in split_folders(folders).items()]


def _masks_of_splits(path: str, folders: list[str]) -> dict[str, str]:
    """For a folder such as train or train_images, the folder train_masks."""
    twins = {}
    for own in by_word(folders).values():
        images = [name for name in own if not unsplit(name) or _IMAGES.fullmatch(unsplit(name))]
        masks = [name for name in own if _MASKS.fullmatch(unsplit(name))]
        if len(images) == len(masks) == 1 and _pairing_format(os.path.join(path, masks[0])):
            twins[images[0]] = masks[0]
    return twins


def _images_and_masks(path: str, folders: list[str]) -> tuple[str, str] | None:
    images = [os.path.join(path, name) for name in folders if _IMAGES.fullmatch(name)]
    if len(images) != 1 or not (format := _pairing_format(images[0])):
        return None
    masks = (os.path.join(path, name) for name in folders if _MASKS.fullmatch(name))
    return next(((images[0], folder) for folder in masks if _format(folder) is format), None)


def _come_in_pairs(files: list[str]) -> bool:
    """Such as 001.bmp beside 001.png, or 001.png beside 001_mask.png."""
    names = [name for name in files[:_NAMES_PROBED] if name.lower().endswith(PICTURES.suffixes)]
    return len(names) >= 4 and len({_MASK_TAG.sub("", stem(name)) for name in names}) <= 0.6 * len(names)
