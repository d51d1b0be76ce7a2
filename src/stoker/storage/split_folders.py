"""Refusing a tree of files, one a sample, in which several splits lie in folders of their own."""

import glob
import os
from collections import defaultdict

from stoker.core.errors import Refusal, SplitsRefusal, some
from stoker.core.split_names import by_split, may_name_a_split, splits_among
from stoker.storage.files import Files, find_files
from stoker.storage.finding import Where, normal
from stoker.storage.listing import FileType


def find_samples(source: Where, wanted: FileType, local_copy: bool = False) -> Files:
    """As `find_files`, but a folder that holds several splits is refused. A glob or a list may name several."""
    files = find_files(source, wanted, local_copy)
    if isinstance(source, str | os.PathLike) and normal(source).rstrip("/") == files.root.rstrip("/"):
        check_no_split_folders(files)
    return files


def check_no_split_folders(files: Files, first_level: int = 0) -> None:
    """Look for folders such as train and test side by side, `first_level` folders below the root or deeper."""
    if not may_name_a_split("\0".join(files.prefixes)):
        return
    filled = [prefix.split("/")[:-1] for prefix, count in zip(files.prefixes, files.counts, strict=True) if count]
    for level in range(first_level, max(map(len, filled))):
        children: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for parts in (parts for parts in filled if len(parts) > level):
            children[tuple(parts[:level])].add(parts[level])
        for parent, names in children.items():
            splits = splits_among(sorted(names))
            # Deep in a tree, "test" and "eval" may be two sessions of an experiment.
            if by_split(splits) if level else splits:
                raise _mixed(files, parent, splits, list(children))


def _mixed(files: Files, holder: tuple[str, ...], splits: list[str], parents: list[tuple[str, ...]]) -> Refusal:
    above = [names[0] if len(set(names)) == 1 else "*" for names in zip(*parents, strict=True)]
    escape = glob.escape if "*" in above else str
    sources = [files.place.locate("/".join(n if n == "*" else escape(n) for n in [*above, name])) for name in splits]
    return SplitsRefusal(
        f"{files.root} holds the folders {some('/'.join([*holder, name]) for name in splits)}, which look like splits, "
        f"and would be mixed. Read one at a time: {' or '.join(map(repr, sources))}. "
        f"To read them all as one dataset, name them with a glob: {files.place.locate('**')!r}.",
        dict(zip(splits, sources, strict=True)),
    )
