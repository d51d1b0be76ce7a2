"""Refusing a folder of pictures whose masks would be read as more pictures, or as a class."""

import glob
import re
from collections.abc import Iterator

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Indices
from stoker.dataset.joining.mask_pairing import MASK_TAG, levels, match_stems
from stoker.dataset.joining.names import stem
from stoker.storage.files.found import Files
from stoker.storage.files.split_names import family, unsplit

# This is matched against a name's `family`, which is empty for "images", "data" and the splits.
_PICTURES = re.compile("(jpe?g|png|raw|rgb|original|input|all)s?|(jpe?g|raw|rgb|all)?(photos|pictures|frames|samples)|")
_MASKS = re.compile(
    r"(.*?)(masks?|labels?|ann(ot(ations?)?)?|trimaps|segmentation.*|seg|gt|ground.?truths?)(tr)?", re.I
)
_FEW_FOLDERS = 16
_NAMES_PROBED = 32
# A mask has no more different values than this, and a photo of someone in a mask has more.
_MOST_LEVELS = 32


def holds_pictures(name: str) -> bool:
    """Whether a folder is called "images" or the like."""
    return not name.isdecimal() and _PICTURES.fullmatch(family(name)) is not None


def check_no_masks(files: Files, way_out: str) -> None:
    """Look at the first files and at the folders around them, so that a large tree costs no more than a small one."""
    filled = np.flatnonzero(files.counts).tolist()
    for said, images, masks in (*_in_own_folder(files, filled), *_among_pictures(files)):
        raise Refusal(
            f"{files.root} holds {said}, which look like pictures and their masks. "
            f"Pair them with read_images({images!r}, masks={masks!r}). {way_out}"
        )


def _in_own_folder(files: Files, filled: list[int]) -> Iterator[tuple[str, str, str]]:
    """As images/ and masks/, at the root or inside each class or case."""
    starts = np.cumsum(files.counts) - files.counts
    above = files.prefixes[filled[0]].split("/")[:-1]
    for level in range(len(above)):
        parent = "".join(f"{name}/" for name in above[:level])
        firsts: dict[str, Indices] = {}
        for folder in filled:
            prefix = files.prefixes[folder]
            if len(firsts) > _FEW_FOLDERS or not prefix.startswith(parent):
                break
            if (name := prefix[len(parent) :].partition("/")[0]) and name not in firsts:
                firsts[name] = starts[folder] + np.arange(min(files.counts[folder], _NAMES_PROBED))
        if len(firsts) <= _FEW_FOLDERS and (pair := _pictures_and_masks(files, firsts)):
            sources = [files.place.locate("*/" * level + (glob.escape(name) if level else name)) for name in pair]
            yield f"the folders {parent}{pair[0]} and {parent}{pair[1]}", sources[0], sources[1]


def _pictures_and_masks(files: Files, firsts: dict[str, Indices]) -> tuple[str, str] | None:
    """Names alone settle it only if nothing else is there, since "mask" and "label" are classes too."""
    endings = {name: ending for name in firsts if (ending := _MASKS.fullmatch(unsplit(name)))}
    others = sorted((name for name in firsts if name not in endings), key=lambda name: not holds_pictures(name))
    plain = [name for name, ending in endings.items() if not family(ending[1])]
    named = len(plain) + sum(map(holds_pictures, others))
    for masks in endings:
        for images in others:
            by_name = masks in plain and holds_pictures(images)
            if by_name and named == len(firsts):
                return images, masks
            ours, theirs = firsts[images], firsts[masks]
            found = match_stems(_stems(files, ours), _stems(files, theirs)).files
            paired = 2 * (found >= 0).sum() >= min(len(ours), len(theirs))
            if paired and by_name and len(firsts) <= 2 * named:
                return images, masks
            if paired and _are_masks(files, ours[found >= 0], theirs[found[found >= 0]]):
                return images, masks
    return None


def _among_pictures(files: Files) -> Iterator[tuple[str, str, str]]:
    """As a_mask.png or a.jpg.png beside a.jpg."""
    names = files.names(np.arange(min(len(files), _NAMES_PROBED)))
    rows = {stem(name): row for row, name in enumerate(names)}
    untagged = {row: MASK_TAG.sub("", name, 1) for name, row in rows.items()}
    rows.update({name: row for row, name in enumerate(names)})
    pairs = [(rows[bare], row) for row, bare in untagged.items() if rows.get(bare, row) != row]
    if pairs and _are_masks(files, *np.array(pairs).T):
        source = files.place.locate(files.pattern) if files.pattern else files.root
        yield f"{names[pairs[0][0]]} and {names[pairs[0][1]]}", source, source


def _stems(files: Files, rows: Indices) -> list[str]:
    return [stem(name.rpartition("/")[2]) for name in files.names(rows)]


def _are_masks(files: Files, images: Indices, masks: Indices) -> bool:
    return 0 < levels(files, masks) <= _MOST_LEVELS < levels(files, images)
