"""Refusing, or leaving out, the names that match no file or several."""

from collections.abc import Callable, Sequence

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, Matches, match
from stoker.storage.files.found import Files


def files_named(
    names: Sequence[str], files: Files, among: Indices, usable: Indices, missing: str, where: Callable[[int], str]
) -> tuple[Indices, Indices]:
    """The rows of a table that name a `usable` file, and which of those each names.

    Names are matched `among` more files, so that the name of one without a mask does not pass to its like.
    """
    paths = files.names(among)
    found = match(names, paths, lambda: files.paths(among))
    slots, matched = np.full(len(files), MISSING), found.files >= 0
    slots[usable] = np.arange(len(usable))
    found.files[matched] = slots[among[found.files[matched]]]
    kept = settled(
        found,
        missing,
        f"cannot match the table to the files in {files.root}, such as {paths[0]}.",
        ("rows", "file" if len(usable) == len(among) else "file with a mask"),
        lambda row: f"{names[row]!r} ({where(row)})",
        paths.__getitem__,
    )
    return kept, found.files[kept]


def settled(
    found: Matches,
    missing: str,
    failure: str,
    nouns: tuple[str, str],
    seeker: Callable[[int], str],
    target: Callable[[int], str],
    besides_dropping: str = "",
) -> Indices:
    """The rows that found their match, or one error that lists all that are missing or ambiguous.

    `besides_dropping` follows the advice to leave out the missing ones, where that is given.
    """
    one_of("missing", missing, ("raise", "drop"))
    lost, torn = np.flatnonzero(found.files == MISSING), np.flatnonzero(found.files == AMBIGUOUS)
    kept = np.flatnonzero(found.files >= 0)
    if not len(torn) and (not len(lost) or (missing == "drop" and len(kept))):
        return kept
    lines, total = [failure], f"of {len(found.files):,} {nouns[0]}"
    if len(lost):
        lines.append(f"Missing: no {nouns[1]} for {len(lost):,} {total}: {first_few(lost, seeker)}.")
    if len(torn):
        listed = first_few(torn, lambda row: f"{seeker(row)} {_rivalry(found.rivals[row], target)}", "; ")
        lines.append(f"Ambiguous: no {nouns[1]} of its own for {len(torn):,} {total}: {listed}.")
    if len(lost) and len(kept) and missing == "raise":
        lines.append(f'Pass missing="drop" to leave out the missing ones.{besides_dropping}')
    raise DataError("\n  ".join(lines))


def _rivalry(rivals: list[int], target: Callable[[int], str]) -> str:
    listed = first_few(np.array(rivals), target, " or ")
    return f"could take {listed}" if len(rivals) > 1 else f"shares {listed} with another"


def first_few(rows: Indices, describe: Callable[[int], str], separator: str = ", ") -> str:
    shown = separator.join(map(describe, rows[:8].tolist()))
    return f"{shown} and {len(rows) - 8:,} more" if len(rows) > 8 else shown
