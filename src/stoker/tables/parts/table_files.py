"""Which files make up a table: not those that tools leave beside it, nor those that a log says are deleted."""

import json
import os
import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from stoker.core.errors import Refusal, some
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import place_at
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.shard_files import find_shards
from stoker.storage.files.split_names import words_in
from stoker.storage.remote.failures import if_readable
from stoker.storage.urls import normal, split_path
from stoker.tables.options import TABLES
from stoker.tables.parts.partitions import PARTITION

_DESCRIPTION = re.compile(
    r"(.*[-_./])?(dataset_(infos?|dict)|state|metadata|datapackage|schema|manifest|croissant)\.json", re.IGNORECASE
)
COLUMNAR = (".parquet", ".pq", ".arrow", ".feather")
_SUFFIX = re.compile("(" + "|".join(map(re.escape, TABLES.suffixes)) + r")\Z")
_PROBED_FOLDERS = 8
#: The folder or file that gives each format away, the end of a name there, and the way to its rows.
_LOGGED = {
    "a Delta": ("_delta_log", (".json", ".parquet"), "read_table(deltalake.DeltaTable({!r}).to_pyarrow_table())"),
    "an Iceberg": ("metadata", (".metadata.json",), "read_table(table.scan().to_arrow()), with a table of pyiceberg"),
    "a Hudi": (".hoodie/hoodie.properties", (".properties",), "read_table(frame), with a frame from Hudi or Spark"),
}


def table_files(source: Any, local_copy: bool) -> tuple[Files, list[int], list[str]]:
    """The files that were found, the numbers of those that hold the table's rows, and a note on the others."""
    files = _shards(source, local_copy)
    names = files.names()
    given = source if isinstance(source, list | tuple) else [source]
    named = set(map(normal, given))
    found = [row for row, path in enumerate(files.paths(np.arange(len(files)))) if path not in named]
    if not found:
        return files, list(range(len(files))), []
    likely = {row for row in found if _DESCRIPTION.fullmatch(names[row]) or _is_private(names[row])}
    suffixes = {os.path.splitext(name)[1].lower() for row, name in enumerate(names) if row not in likely}
    side = {row for row in likely if suffixes and _is_side_file(names[row], suffixes)}
    rows = [row for row in range(len(files)) if row not in side]
    parts = [names[row] for row in found if row not in side]
    _check_logs(files, parts, bool(side))
    _check_one_format(files, parts)
    note = f"Left out {some(names[row] for row in sorted(side))}, which tools keep beside a table in {files.root}."
    return files, rows, [note] if side else []


def wanted_files(source: Any) -> FileType:
    """A file that is asked for by name is a table whatever its suffix, as .txt and .data files often are."""
    if isinstance(source, list | tuple):
        suffixes = [suffix for item in source for suffix in wanted_files(item).suffixes]
        return replace(TABLES, suffixes=tuple(dict.fromkeys(suffixes)))
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a list names table files; got {type(source).__name__}. For values, use from_arrays.")
    name = os.path.basename(source).lower()
    suffix = os.path.splitext(name)[1] or (name if os.path.isfile(source) else "")
    return replace(TABLES, suffixes=(*TABLES.suffixes, suffix)) if suffix and not os.path.isdir(source) else TABLES


def _shards(source: Any, local_copy: bool) -> Files:
    try:
        return find_shards(source, wanted_files(source), local_copy)
    except Refusal:
        # Folders such as split=train become a column, so no row loses its split.
        files = find_shards([source], wanted_files(source), local_copy)
        if words_in("\0".join(PARTITION.sub("", name) for name in files.names())):
            raise
        return files


def _is_private(name: str) -> bool:
    """By Hadoop's convention, which pyarrow follows."""
    return "/_" in "/" + PARTITION.sub("", name)


def _is_side_file(name: str, beside: set[str]) -> bool:
    """`beside` has the suffixes of the files that surely hold rows."""
    if _is_private(name) and (beside <= {*COLUMNAR, ""} or _is_private(name.rpartition("/")[0] + "/")):
        return True
    return bool(_DESCRIPTION.fullmatch(name)) and ".json" not in beside


def _check_one_format(files: Files, names: list[str]) -> None:
    stems: dict[str, str] = {}
    for name in names:
        suffix = found[0] if (found := _SUFFIX.search(name.lower())) else ""
        other = stems.setdefault(name[: len(name) - len(suffix)], name)
        if other != name:
            pattern = files.place.locate("**/" * any("/" in name for name in names) + "*" + name[-len(suffix) :])
            raise Refusal(
                f"{files.root} holds {other} and {name}, which look like one table saved twice. "
                f"Read one format, as with {pattern if suffix else files.place.locate(name)!r}, or name both in a list."
            )


def _check_logs(files: Files, names: list[str], suspect: bool) -> None:
    """Delta, Iceberg and Hudi keep the files of deleted and replaced rows, and a log of which files count."""
    parquet = [files.place.locate(name) for name in names if name.lower().endswith(".parquet")]
    parents = dict.fromkeys(split_path(path)[0] for path in parquet)
    folders = list(dict.fromkeys(root for folder in parents for root in _table_roots(folder)))
    # Each look at remote storage costs a request.
    for folder in folders if files.on_disk or suspect else folders[:_PROBED_FOLDERS]:
        for kind, (marker, suffixes, reader) in _LOGGED.items():
            absent = os.path.isdir(folder) and not os.path.lexists(os.path.join(folder, marker))
            log = None if absent else _found(folder, marker, suffixes)
            if log is not None and not (kind == "a Delta" and _only_adds(log, folder, parquet)):
                raise Refusal(
                    f"{folder} is {kind} table, whose files may hold rows that were deleted or replaced. "
                    f"Let its own library read it, as in {reader.format(folder)}."
                )


def _table_roots(folder: str) -> list[str]:
    """The folder above a file's partitions, and the one above Iceberg's `data`."""
    while "=" in (parts := split_path(folder))[1]:
        folder = parts[0]
    return [folder, parts[0]] if parts[1] == "data" else [folder]


def _found(folder: str, name: str, suffixes: tuple[str, ...]) -> Files | None:
    with if_readable():
        return find_files(place_at(folder).locate(name), FileType("log", suffixes, lambda head: False))
    return None


def _only_adds(log: Files, folder: str, paths: list[str]) -> bool:
    """Whether a Delta log is whole, and did nothing but add these files."""
    commits = [row for row in range(len(log)) if re.fullmatch(r"[0-9]{20}\.json", log.name(row))]
    if [int(log.name(row)[:20]) for row in commits] != list(range(len(commits))):
        return False
    text = b"\n".join(log.contents(np.array(commits, np.int64)))
    if re.search(rb'"(remove|deletionVector)"\s*:\s*\{|columnMapping\.physicalName', text):
        return False
    try:
        actions = [json.loads(line) for line in text.splitlines() if line.strip()]
        added = {unquote(action["add"]["path"]) for action in actions if action.get("add")}
    except (ValueError, KeyError, TypeError, AttributeError):
        return False
    start = folder.partition("::")[0] + "/"
    return {path.partition("::")[0].removeprefix(start) for path in paths if path.startswith(start)} <= added
