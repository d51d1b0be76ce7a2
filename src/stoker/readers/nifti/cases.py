"""Which files make a sample: nnU-Net's channels, and files that are no scans at all."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Indices
from stoker.dataset.joining.mask_pairing import pair_masks, told_apart
from stoker.dataset.joining.names import MISSING, Matches, stem
from stoker.dataset.joining.unmatched import settled
from stoker.readers.nifti.files import grids_of, read_file
from stoker.readers.nifti.grid import alignment
from stoker.readers.nifti.values import values_of
from stoker.storage.files.found import Files
from stoker.storage.remote.failures import if_readable

_CHANNEL = re.compile(r"(.+)_([0-9]{4})")
_NNUNET_FOLDER = re.compile(r"/images(Tr|Ts|Va|Val)/[^/]*$")
_MASK_WORD = re.compile(
    r"(?<![a-z])(labels?|masks?|[ad]?seg|segmentations?|gt|annotations?)(tr|ts|va|val)?(?![a-z])", re.IGNORECASE
)
_USUAL_CHANNELS = 4
_MOST_CLASSES = 256


@dataclass(frozen=True, eq=False)
class Cases:
    """The samples. `rows` is (samples, channels), and `named` has the names by which masks are found."""

    rows: Indices
    named: Files


def among(files: Files, rows: Indices) -> Files:
    return files.only(rows, files.local_copy)


def cases_of(files: Files, rows: Indices, masks: Sequence[str], channel_files: bool | None, whole: bool) -> Cases:
    """Group the `rows` of `files`. With `whole`, they are all that a folder holds, so none is left out on purpose."""
    names = files.names(rows)
    # Most datasets are not named in this way, and their first name says so.
    numbered = channel_files or (channel_files is None and _CHANNEL.fullmatch(stem(names[0])))
    found = _by_case(rows, names) if numbered else {}
    if not found or not (channel_files or _are_channels(files, found, masks)):
        if channel_files:
            raise DataError(f"channel_files=True needs names such as case_0000.nii.gz; {files.root} has {some(names)}.")
        return Cases(rows[:, None], among(files, rows))
    numbers = sorted({number for own in found.values() for number in own})
    numbers = list(range(numbers[-1] + 1)) if whole else numbers
    lacking = (f"{case}_{number:04}" for case, own in found.items() for number in numbers if number not in own)
    if listed := some(lacking):
        raise Refusal(
            f"the files in {files.root} are named as nnU-Net names channels, but these are missing: {listed}. "
            "Add them, or name the files that you want with a glob or a list."
            + ("" if masks else " If each file is a scan of its own, pass channel_files=False.")
        )
    table = np.array([[own[number] for number in numbers] for own in found.values()])
    return Cases(table, Files.named(files.root, [f"{case}.*" for case in found]))


def cases_among(scans: Files, masks: Files) -> Files:
    """The scans by the names that their masks have: nnU-Net's channels, such as case_0000 and case_0001, are one."""
    scan_rows, mask_rows = told_apart(scans, masks)
    cases = cases_of(scans, scan_rows, masks.names(mask_rows), None, whole=False)
    return cases.named if cases.named.name(0).endswith(".*") else scans


def paired(scans: Files, masks: Files, missing: str) -> tuple[Indices, Indices]:
    """As `pair_masks`, or by folder where each holds one scan and one mask, as BraTS's and KiTS's do."""
    homes, mask_homes = _folders(scans), _folders(masks)
    mask_in = {home: row for row, home in enumerate(mask_homes)}
    if not (1 < len(homes) == len(set(homes)) and len(mask_in) == len(masks) and mask_in.keys() <= set(homes)):
        return pair_masks(scans, masks, missing)
    found = Matches(np.array([mask_in.get(home, MISSING) for home in homes]), {})
    failure = f"cannot pair the files in {scans.root} with the masks in their folders."
    kept = settled(found, missing, failure, ("files", "mask"), scans.name, masks.name)
    return kept, found.files[kept]


def _folders(files: Files) -> list[str]:
    return [os.path.dirname(path) for path in files.paths(np.arange(len(files)))]


def _by_case(rows: Indices, names: list[str]) -> dict[str, dict[int, int]]:
    """Each case's files by their numbers. Nothing unless every file has a number of its own."""
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for row, name in zip(rows.tolist(), names, strict=True):
        match = _CHANNEL.fullmatch(stem(name))
        if match is None or found[match[1]].setdefault(int(match[2]), row) != row:
            return {}
    return found


def _are_channels(files: Files, found: dict[str, dict[int, int]], masks: Sequence[str]) -> bool:
    """Whether the numbers are those of channels. Scans are also simply numbered in this way."""
    case, first = next(iter(found.items()))
    if masks:
        return _count_numbers(case) in {_count_numbers(stem(mask)) for mask in masks}
    counts = {len(own) for own in found.values()}
    if counts == {1} or not any(0 in own for own in found.values()):
        return False
    rows = np.array(list(first.values()))
    in_nnunet = _NNUNET_FOLDER.search(files.locate(int(rows[0])).replace("\\", "/"))
    if in_nnunet and len(found) > 1:
        return True
    if len(counts) > 1 or not (in_nnunet or len(found) >= len(first)) or not _share_a_grid(files, rows[:8]):
        return False
    if in_nnunet and len(first) <= _USUAL_CHANNELS:
        return True
    raise Refusal(
        f"{some(files.names(rows), 3)} in {files.root} may be the channels of one sample, as nnU-Net names them, "
        "or scans of their own. Pass channel_files=True or channel_files=False."
    )


def _count_numbers(name: str) -> int:
    return len(re.findall("[0-9]+", name.rpartition("/")[2]))


def _share_a_grid(files: Files, rows: Indices) -> bool:
    grids = [grid for grid in grids_of(files, rows) if grid]
    try:
        for grid in grids[1:]:
            alignment(grid, grids[0], "header")
    except Refusal:
        return False
    return True


def check_no_pairs(files: Files) -> None:
    if files.left_out[".hdr"] and files.left_out[".img"]:
        raise Refusal(
            f"{files.root} also holds scans as pairs of .hdr and .img, such as {files.examples['.hdr']}, which are not "
            "read. Save them as .nii with nibabel, or name the files that you want with a glob or a list."
        )


def check_no_masks(files: Files) -> None:
    """Refuse a folder in which some files, and not all, have the names and the values of masks."""
    names = files.names()
    tagged = np.array([_MASK_WORD.search(name) is not None for name in names])
    if tagged.all() or not tagged.any() or not _holds_classes(files, int(tagged.argmax())):
        return
    mask = names[tagged.argmax()]
    raise Refusal(
        f"{files.root} holds files that look like masks, such as {mask}, and they would be read as scans. "
        f"{_pairing_advice(files, names, tagged)}To read some files alone, name them with a glob or a list."
    )


def _holds_classes(files: Files, row: int) -> bool:
    with if_readable():
        return len(np.unique(values_of(*read_file(files, row, False), is_mask=True).whole()[..., 0])) <= _MOST_CLASSES
    return False


def _pairing_advice(files: Files, names: list[str], tagged: np.ndarray) -> str:
    """The call that pairs the first mask's folder with its scans, if there is one."""
    parts = names[tagged.argmax()].split("/")
    depth = next(depth for depth, part in enumerate(parts) if _MASK_WORD.search(part))
    if depth == len(parts) - 1:
        try:
            pair_masks(files, files, "drop")
        except DataError:
            return ""
        return f"Pair them: read_nifti({files.root!r}, masks={files.root!r}). "
    folder = "/".join(parts[: depth + 1])
    cases = {_case(name) for name in names if name.startswith(folder + "/")}
    scans = (name.split("/") for name, is_mask in zip(names, tagged, strict=True) if not is_mask)
    homes = Counter(
        "/".join(scan[: depth + 1])
        for scan in scans
        if len(scan) > depth + 1 and scan[:depth] == parts[:depth] and _case(scan[-1]) in cases
    )
    if not homes:
        return "Give the scans' folder, and pass the masks' folder as masks=. "
    source, masks = (files.place.locate(name) for name in (homes.most_common(1)[0][0], folder))
    return f"Pair them: read_nifti({source!r}, masks={masks!r}). "


def _case(name: str) -> str:
    return stem(name.rpartition("/")[2]).removesuffix("_0000")
