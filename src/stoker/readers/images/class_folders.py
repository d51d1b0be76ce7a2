"""Labels from the names of folders."""

import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import compress
from urllib.parse import unquote

import numpy as np

from stoker.core.arguments import nearest
from stoker.core.classes import check_spellings, class_order, following, loosely, places_in
from stoker.core.errors import DataError, Refusal, SplitsRefusal, some, warn
from stoker.core.values import Indices
from stoker.dataset.joining.labels import class_names, label_column
from stoker.dataset.joining.names import composed
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.readers.images.metadata import metadata_labels
from stoker.readers.images.training_tables import table_classes_beside
from stoker.readers.images.unpaired_masks import check_no_masks, holds_pictures
from stoker.storage.file_types import FileType, is_hidden
from stoker.storage.files.finding import UnwantedError, place_at
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.listing import filled_subfolders
from stoker.storage.files.sibling_splits import earlier_classes, training_glob
from stoker.storage.files.split_folders import check_no_split_folders, splits_by_content
from stoker.storage.files.split_names import family, may_name_a_split, splits_among, words_in
from stoker.storage.remote.failures import NotFoundError
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url

# This is matched against a name's `family`.
_NO_CLASS = re.compile("unknown|unlabell?ed|unsorted|no(labels?|class|ne)|dummy|(to)?pred(ict)?")
_ILLUSTRATION = re.compile(
    r"(?<![a-z])(cover|preview|logo|folder|thumb(nail)?|banner|readme|overview|montage|teaser|icon)(?![a-z])", re.I
)


def with_folder_labels(
    node: Node, files: Files, wanted: FileType, classes: Sequence[object] | None, rows: Indices | None = None
) -> Node:
    """Add `label` to a node with a row for each file, or for those in `rows`, if they lie in class folders."""
    given = None if classes is None else class_names(classes)
    tops = _class_folders(files.prefixes, given or ())
    counts = files.counts if rows is None else np.diff(rows.searchsorted(np.cumsum(files.counts)), prepend=0)
    found = set(compress(tops, counts.tolist())) - {""}
    if not found:
        if classes is not None:
            raise DataError(f"classes were given, but {files.root} has no class folders.")
        if rows is None:
            check_no_masks(files, "To read them all as pictures, pass labels=False.")
        return node
    if given is None and not _may_be_classes(files, found, has_masks=rows is not None):
        return node
    if not files.pattern:
        check_no_split_folders(files, first_level=1)
    is_container = len(found) == 1 and _is_container(files, *found)
    is_wrapper = len(found) == 1 and _wraps_classes(files, min(found), given)
    if (described := metadata_labels(files, rows, set() if is_container or is_wrapper else found, given)) is not None:
        return Beside(node, described)
    if is_wrapper:
        return with_folder_labels(node, files.inside(*found), wanted, classes, rows)
    if given is not None:
        names, numbers = given, _given_numbers(given, found, files.root)
    else:
        _check_no_initials(files, found)
        masks = set(compress(tops, files.counts.tolist())) - found
        known = _training_classes(files, wanted, found, masks)
        if len(found) == 1 and not places_in(known, found) and (known or is_container):
            return node
        check_spellings(found, files.root)
        names = known if found.issubset(known) else following(known, found)
        numbers = places_in(names, found)
        if empty := set(tops) - masks - found - {"", *names}:
            if not known:
                _check_no_placeholders(files, wanted, names, empty)
            warn(f"these folders in {files.root} hold no samples, so they are not classes: {some(sorted(empty))}.")
    labels = np.repeat(np.array([numbers.get(top, -1) for top in tops], np.int64), counts)
    return _without_loose_files(Beside(node, label_column(labels, names)), files, rows, labels)


def _class_folders(prefixes: list[str], given: Sequence[str]) -> list[str]:
    """Each folder's class: the deepest folder around it that is given by its path, or else the outermost."""
    nested = {composed(name) for name in given if "/" in name}

    def deepest(path: str) -> str:
        while "/" in path and composed(path) not in nested:
            path = path.rpartition("/")[0]
        return path

    return list(map(deepest, prefixes)) if nested else [prefix.partition("/")[0] for prefix in prefixes]


def _check_no_initials(files: Files, found: set[str]) -> None:
    """Scene datasets file their classes under letters, as in a/abbey and b/barn."""
    if len(found) < 2 or not all(len(name) == 1 and name.isalpha() for name in found):
        return
    filled = [prefix[:-1] for prefix in compress(files.prefixes, files.counts) if prefix]
    are_filed = all(path[0].lower() == path[2:3].lower() for path in filled)
    if are_filed and 2 * sum(path[3:5].isalpha() for path in filled) > len(filled):
        source = files.place.locate(files.pattern) if files.pattern else files.root
        raise Refusal(
            f"{files.root} has folders such as {some(filled, 3)}, which look like classes filed under their initials. "
            f"If so, name them by their paths: classes=sorted({{path.rpartition('/')[0] for path in "
            f"read_images({source!r}, labels=False).column('path')}}). "
            f"If the letters are the classes, pass classes={class_order(found)!r}."
        )


def _may_be_classes(files: Files, found: set[str], has_masks: bool) -> bool:
    """Refuses folders that are splits, or pictures and their masks. A glob may name several splits, without labels."""
    folders = class_order(found)
    as_classes = f"If the folders are classes, pass classes={folders!r}."
    splits = (splits_among(folders) or splits_by_content(files)) if may_name_a_split("\0".join(folders)) else []
    if splits and not files.pattern:
        raise SplitsRefusal(
            f"{files.root} holds the folders {some(splits)}, which look like splits. Read one at a time, as in "
            f"read_images({files.place.locate(splits[0])!r}), or all of them with labels=False. {as_classes}",
            {name: files.place.locate(name) for name in splits},
        )
    if not has_masks:
        check_no_masks(files, as_classes)
    return not splits


def _check_no_placeholders(files: Files, wanted: FileType, names: list[str], empty: set[str]) -> None:
    """An empty folder may keep the place of a class that a folder next door has. Named splits agree without it."""
    parent, own = os.path.split(os.path.abspath(files.root))
    if is_url(files.root) or files.pattern or words_in(own) or not os.access(parent, os.R_OK):
        return
    for other in sorted(os.path.join(parent, name) for name in os.listdir(parent) if not is_hidden(name)):
        if not all(os.path.isdir(os.path.join(other, name)) for name in (*names, *empty)):
            continue
        kept = empty.intersection(filled_subfolders(other, wanted))
        classes = class_order([*names, *kept])
        if classes[: len(names)] != names:
            raise Refusal(
                f"{files.root} has no samples in {some(sorted(kept))}, and {other} has, so the two would number their "
                f"classes differently. To keep the empty ones' places, pass classes={classes!r}. "
                f"To leave them out, pass classes={names!r}."
            )


def _holds_anything(name: str) -> bool:
    """Whether a folder's name, such as "images" or "unknown", tells nothing of its class."""
    return holds_pictures(name) or _NO_CLASS.fullmatch(family(name)) is not None


def _is_container(files: Files, name: str) -> bool:
    """Whether the only folder under the root is no class, but holds unsorted pictures or a whole dataset."""
    filled = [prefix for prefix, count in zip(files.prefixes, files.counts.tolist(), strict=True) if prefix and count]
    return _holds_anything(name) or (len(filled) > 1 and f"{name}/" not in filled)


def _is_doubled(root: str, name: str) -> bool:
    """As seg_train/seg_train, which unpacking an archive into a folder of its own name leaves."""
    path = root.partition("::")[0].rstrip("/") if is_url(root) else os.path.abspath(root)
    return loosely(unquote(os.path.basename(path))) == loosely(name)


def _wraps_classes(files: Files, name: str, given: list[str] | None) -> bool:
    """Whether the class folders lie in the root's only folder. Any other may hold one class's sessions, or shards."""
    sizes = dict(zip(files.prefixes, files.counts.tolist(), strict=True))
    inside = sum(count for prefix, count in sizes.items() if prefix.startswith(f"{name}/"))
    if inside < len(files) or 2 * sizes.get(f"{name}/", 0) >= inside:
        return False
    return _is_doubled(files.root, name) if given is None else composed(name) not in map(composed, given)


def _given_numbers(given: list[str], found: set[str], root: str) -> dict[str, int]:
    numbers = {spell(name): number for spell in (composed, str) for number, name in enumerate(given)}
    if unknown := sorted(name for name in found if name not in numbers and composed(name) not in numbers):
        raise DataError(
            f"{root} has folders that are not among the classes given: {some(unknown)}.{nearest(unknown[0], given)} "
            f"The classes are {some(given)}. To read it without labels, pass labels=False."
        )
    return {name: numbers[name if name in numbers else composed(name)] for name in found}


def _training_classes(files: Files, wanted: FileType, own: set[str], masks: set[str]) -> list[str]:
    """The split is named in the root, as in val/cat, or else in a glob, as in */val."""
    if (pattern := training_glob(files.pattern)) and (known := _classes_at(wanted, pattern, masks, files.root, False)):
        return known
    known = earlier_classes(files.root, own, partial(_classes_at, wanted, files.pattern, masks))
    shares = not own.isdisjoint(known) or (known and places_in(known, own))
    return known if shares else table_classes_beside(files.root, own) or known


def folder_classes_beside(wanted: FileType, table: str, own: set[str]) -> list[str]:
    """The class folders of the training split beside a held-out table, as train/cat is beside val.csv."""
    # Without its suffix, the table's name is like a folder's.
    return earlier_classes(re.sub(r"\.\w+(?=$|::)", "", table, count=1), own, partial(_classes_at, wanted, "", set()))


def _classes_at(wanted: FileType, pattern: str, masks: set[str], root: str, or_whole: bool = True) -> list[str]:
    """The classes that a sibling split has when it is read as this one was, found without listing all its files."""
    place = place_at(root)
    matched = _found(place.locate(pattern), wanted) if pattern else None
    if matched is None and not or_whole:
        return []
    if matched is not None:
        tops = [prefix.partition("/")[0] for prefix in compress(matched.prefixes, matched.counts)]
    elif not is_url(root):
        tops = filled_subfolders(root, wanted)
    else:
        folders = [name for name, is_folder in (place.entries("") or {}).items() if is_folder and not is_hidden(name)]
        listed = concurrently(lambda name: _found(place.locate(f"{name}/"), wanted, listed=True) is not None, folders)
        tops = list(compress(folders, listed))
    names = class_order(top for top in tops if top and top not in masks)
    if len(names) == 1 and (_holds_anything(names[0]) or _is_doubled(root, names[0])):
        return _classes_at(wanted, pattern, masks, place.locate(names[0]), or_whole) or names
    return names


def _found(source: str, wanted: FileType, listed: bool = False) -> Files | None:
    """A folder that is `listed` has to be there, or the classes after it would get other numbers."""
    try:
        return find_files(source, wanted)
    except UnwantedError:
        return None
    except NotFoundError:
        if listed:
            raise
        return None


def _without_loose_files(node: Node, files: Files, rows: Indices | None, labels: Indices) -> Node:
    """Pictures beside the class folders have no class. Only a dataset's cover may be left out unasked."""
    loose = np.flatnonzero(labels < 0)
    if not len(loose):
        return node
    names = files.names(loose if rows is None else rows[loose])
    if samples := [name for name in names if not _ILLUSTRATION.search(name)]:
        raise Refusal(
            f"{files.root} has pictures beside its class folders, which have no class: {some(samples, 3)}. Leave them "
            f"out by reading {files.place.locate('*/*')!r}, or pass labels=False to read all the files without labels."
        )
    note = f"{files.root} has {some(names)} beside its class folders. They have no class, and are left out."
    warn(note)
    return Rows(node, np.flatnonzero(labels >= 0), note)
