"""Pairing images with their masks, by name."""

import glob
import re
from collections.abc import Iterator

import numpy as np

from stoker.core.errors import DataError, Refusal, some, warn
from stoker.core.values import Indices
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, Matches, match, stem
from stoker.dataset.joining.unmatched import settled
from stoker.kernels import pillow
from stoker.storage.files.found import Files

# A tag is parted from the rest of a name by a separator, or stands right beside its number, as in label0001.
_TAG = "(?:^|(?<=/))(?:{0})(?:[-_. ]|(?=[0-9]))(?=[^/]+$)|(?:[-_. ]|(?<=[0-9]))(?:{0})$"
MASK_TAG = re.compile(_TAG.format("masks?|seg|segmentation|labels?|gt|anno|annotation"), re.IGNORECASE)
_IMAGE_TAG = re.compile(_TAG.format("image|img|volume|vol") + "|_0000$", re.IGNORECASE)
_FURTHER_MASK = re.compile(r"(.+)[-_. ][0-9]+")
_GLOB_ENDING = re.compile(r"(?<=\*)[^*?\]/]+$")
_LAST_WORD = re.compile(r"[-_. ][^\W\d_][^-_. ]*$")
_JPEG = (".jpg", ".jpeg")
_PAIRS_PROBED = 3


def pair_masks(images: Files, masks: Files, missing: str = "raise") -> tuple[Indices, Indices]:
    """The rows of `images` that are images, in order, and the row of `masks` that goes with each.

    A mask has its image's name apart from the suffix and a tag such as `_mask`, or its whole name, as a.jpg.png
    does. Failing that, names are compared without the endings that their globs spell out. The listings may overlap.
    """
    image_rows, mask_rows = told_apart(images, masks)
    image_names, mask_names = images.names(image_rows), masks.names(mask_rows)
    mask_stems = [stem(name) for name in mask_names]
    found = match_stems([stem(name) for name in image_names], mask_stems)
    if (found.files == MISSING).any():
        found = min(found, match_stems(image_names, mask_stems), key=_count_missing)
    advice = ""
    if (found.files == MISSING).all() and _glob_ending(masks):
        found = match_stems(_without_ending(images, image_names), _without_ending(masks, mask_names))
    if (found.files == MISSING).all():
        advice = _globs_that_pair(images, masks, image_names, mask_names)
    uses = unshare(found, len(mask_names))
    kept = settled(
        found,
        missing,
        f"cannot pair the files in {images.root} with the masks in {masks.root}.{advice}",
        ("files", "mask"),
        image_names.__getitem__,
        mask_names.__getitem__,
    )
    spare = np.flatnonzero(uses == 0).tolist()
    _check_one_mask_each([mask_names[row] for row in spare], mask_names, uses)
    if spare and missing == "raise" and len(images) > 1:
        warn(f"{len(spare):,} masks in {masks.root} have no image: {some(mask_names[row] for row in spare)}.")
    return image_rows[kept], mask_rows[found.files[kept]]


def unshare(found: Matches, count: int) -> Indices:
    """Mark the images that share one of `count` files as ambiguous, and give how many had matched each."""
    uses = np.bincount(found.files[found.files >= 0], minlength=count)
    # One mask or pair for a.jpg and a.png, or for cat/1.jpg and dog/1.jpg, is wrong for one of them.
    for row in np.flatnonzero((found.files >= 0) & (uses[found.files] > 1)).tolist():
        found.rivals[row], found.files[row] = [int(found.files[row])], AMBIGUOUS
    return uses


def _glob_ending(files: Files) -> str:
    """What follows the last * of their glob, without the suffix."""
    ending = _GLOB_ENDING.search(files.pattern)
    return stem(f"*{ending[0]}")[1:] if ending else ""


def _without_ending(files: Files, names: list[str]) -> list[str]:
    ending = _glob_ending(files)
    return [stem(name).removesuffix(ending) for name in names]


def _globs_that_pair(images: Files, masks: Files, image_names: list[str], mask_names: list[str]) -> str:
    """Advice for names such as a_sat.jpg and a_roads.png. It is no default, since a_flipped.jpg looks the same."""
    for first in (name.rpartition("/")[2] for name in image_names[:1]):
        for start in (stem(first), _LAST_WORD.sub("", stem(first))):
            further = re.compile(rf"(?:.*/)?{re.escape(start)}([-_. ][^/]*[^\W\d][^/]*\.\w+)")
            endings = [found[1] for found in map(further.fullmatch, mask_names) if found]
            if endings and all(name.endswith(first[len(start) :]) for name in image_names):
                others = f" Other masks end in {some(endings[1:])}." if endings[1:] else ""
                return (
                    "\n  If the names differ only in their endings, spell those out in globs: "
                    f"{_glob_for(images, first[len(start) :])!r}, masks={_glob_for(masks, endings[0])!r}.{others}"
                )
    return ""


def _glob_for(files: Files, ending: str) -> str:
    folders, _, last = files.pattern.rpartition("/")
    within = folders if "." in last else f"{files.pattern.rstrip('/')}/**"
    return files.place.locate(f"{within}/*{glob.escape(ending)}".lstrip("/"))


def _check_one_mask_each(spare: list[str], names: list[str], uses: Indices) -> None:
    """Where a_mask_1.png holds a second lesion, a_mask.png alone would call it background."""
    extras = {numbered[1]: name for name in spare if (numbered := _FURTHER_MASK.fullmatch(stem(name)))}
    for row in np.flatnonzero(uses).tolist() if extras else ():
        if (bare := stem(names[row])) in extras and MASK_TAG.search(bare):
            raise Refusal(
                f"{names[row]} and {extras[bare]} look like two masks of one image, and only the first would be read. "
                f"Merge them into one file, or name the masks that you want with a glob."
            )


def match_stems(images: list[str], masks: list[str]) -> Matches:
    """Match the names as they are, or else without their tags or folders, whichever leaves fewest alone."""

    def plain(names: list[str]) -> list[str]:
        # With a suffix, what follows a dot within the name is not taken for one.
        return [f"{name}.x" for name in names]

    def untagged(names: list[str]) -> list[str]:
        return [_IMAGE_TAG.sub("", name, 1) for name in names]

    def attempts() -> Iterator[tuple[list[str], list[str]]]:
        yield images, masks
        bare = [MASK_TAG.sub("", name, 1) for name in masks]
        yield images, bare
        yield untagged(images), untagged(bare)
        yield untagged(_without_own_folders(images, bare)), untagged(_without_own_folders(bare, images))
        if not any("/" in name for name in masks):
            yield untagged([name.rpartition("/")[2] for name in images]), untagged(bare)

    tried = []
    for ours, theirs in attempts():
        tried.append(match(plain(ours), plain(theirs)))
        if (tried[-1].files != MISSING).all():
            break
    return min(tried, key=_count_missing)


def _count_missing(found: Matches) -> int:
    return int((found.files == MISSING).sum())


def _without_own_folders(names: list[str], others: list[str]) -> list[str]:
    """Without the folders that all of them have and none of the others, as in cat/images/1 and cat/masks/1."""
    parts = [name.split("/") for name in names]
    own = {folder for folder in (parts[0][:-1] if parts else ()) if all(folder in each for each in parts)}
    own.difference_update(*(name.split("/") for name in others))
    return ["/".join([*(folder for folder in each[:-1] if folder not in own), each[-1]]) for each in parts]


def told_apart(images: Files, masks: Files) -> tuple[Indices, Indices]:
    """The rows of each listing that are its own. A file in both belongs to the narrower one."""
    image_rows, mask_rows = np.arange(len(images)), np.arange(len(masks))
    image_paths, mask_paths = images.paths(image_rows), masks.paths(mask_rows)
    both = set(image_paths).intersection(mask_paths)
    if not both:
        return image_rows, mask_rows
    if len(both) == len(images) == len(masks):
        both = {image_paths[row] for row in _masks_among(images).tolist()}
        return image_rows[~_within(image_paths, both)], mask_rows[_within(mask_paths, both)]
    if len(both) == len(images):
        return image_rows, mask_rows[~_within(mask_paths, both)]
    return image_rows[~_within(image_paths, both)], mask_rows


def _within(paths: list[str], chosen: set[str]) -> np.ndarray:
    return np.array([path in chosen for path in paths])


def _masks_among(files: Files) -> Indices:
    """Which files of a shared folder are the masks: those with a tag, or those of the suffix that holds masks."""
    names = files.names()
    stems = [stem(name) for name in names]
    tagged = np.flatnonzero([MASK_TAG.search(name) is not None for name in stems])
    if 0 < len(tagged) < len(names):
        return tagged
    suffixes = np.array([name[len(bare) :].lower() for name, bare in zip(names, stems, strict=True)])
    groups = [np.flatnonzero(suffixes == suffix) for suffix in np.unique(suffixes) if suffix not in _JPEG]
    has_jpegs = sum(map(len, groups)) < len(names)
    if has_jpegs and len(groups) == 1:
        return groups[0]
    if not has_jpegs and len(groups) == 2:
        first, second = (levels(files, rows) for rows in groups)
        if 0 < 2 * min(first, second) <= max(first, second):
            return groups[first > second]
    raise DataError(
        f"cannot tell the masks from the images in {files.root}, whose suffixes are {some(np.unique(suffixes))}. "
        'Give each a pattern, as in "cells/*.tif", masks="cells/*.png".'
    )


def levels(files: Files, rows: Indices) -> int:
    """How many different values the first few pictures hold; 0 if they are not pictures."""
    try:
        return max(len(np.unique(pillow.decode(content, None))) for content in files.contents(rows[:_PAIRS_PROBED]))
    except DataError:
        return 0
