"""The names of the files that a reader found, kept compactly."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stoker.core.digest import digest
from stoker.core.values import Array, Indices
from stoker.kernels import native
from stoker.storage.files.listing import Folder


class FileNames:
    """Numbered names, each costing its length plus eight bytes.

    They are kept as the file system's bytes, since they need not be valid text.
    """

    def __init__(self, folders: Sequence[Folder]) -> None:
        self.prefixes = [folder.prefix for folder in folders]
        self.counts = np.array([folder.count for folder in folders], np.int64)
        #: For each suffix among the files left out, how many have it, and one of them.
        self.left_out: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        #: For each of those suffixes, the folders that hold it.
        self.holders: dict[str, list[str]] = {}
        for folder in [folder for folder in folders if folder.others]:
            for suffix, (count, name) in sorted(folder.others.items()):
                self.left_out[suffix] += count
                self.examples.setdefault(suffix, folder.prefix + name)
                self.holders.setdefault(suffix, []).append(folder.prefix)
        self._ends = np.cumsum(self.counts)
        # As an array, the names are shared by worker processes and not copied into each.
        self._names = np.frombuffer(b"".join([folder.names for folder in folders]), np.uint8)
        self._zeros = np.flatnonzero(self._names == 0)

    def __len__(self) -> int:
        return len(self._zeros)

    def names(self, rows: Indices | None = None, before: str = "") -> list[str]:
        """Paths relative to the root, with forward slashes, each after `before`. By default, all of them."""
        rows = np.arange(len(self)) if rows is None else rows
        if plans := native.plans():
            numbers = np.asarray(rows, np.int64), self._names, np.asarray(self._zeros, np.int64), self._ends
            paths: list[str] = plans.paths(*numbers, self.prefixes, before)
            return paths
        folders = self._ends.searchsorted(rows, side="right").tolist()
        starts = np.where(rows > 0, self._zeros[rows - 1] + 1, 0).tolist()
        stops = self._zeros[rows].tolist()
        # Decoding them all at once is several times as quick.
        names = self._names.data
        packed = b"\0".join([names[start:stop] for start, stop in zip(starts, stops, strict=True)])
        return [
            f"{before}{self.prefixes[folder]}{name}"
            for folder, name in zip(folders, os.fsdecode(packed).split("\0"), strict=False)
        ]

    def name(self, row: int) -> str:
        return self.names(np.array([row]))[0]

    def names_digest(self) -> str:
        return digest(self.prefixes, self.counts, self._names.tobytes())

    def column(self) -> Array:
        """Every name, as one array."""
        names = self.names()
        try:
            return np.array(names, np.dtypes.StringDType())
        except UnicodeEncodeError:
            return np.array(names, object)

    def name_from(self, start: str) -> None:
        """Take a subfolder that holds all the files for the root."""
        self.prefixes = [prefix[len(start) :] if prefix.startswith(start) else "" for prefix in self.prefixes]
        self.holders = {
            suffix: [prefix[len(start) :] for prefix in prefixes if prefix.startswith(start)]
            for suffix, prefixes in self.holders.items()
        }
