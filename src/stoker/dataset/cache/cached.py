"""The node that keeps its parent's rows on disk."""

import os
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from stoker.columns.belonging import axes_of
from stoker.columns.kinds import Image, Kind, Mask, Sequence
from stoker.columns.objects.kinds import Objects
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.cache_folder import cache_home
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.redaction import redacted
from stoker.core.values import Batch, Indices, stacked
from stoker.dataset.cache.key import CacheKey
from stoker.dataset.cache.making import Making
from stoker.dataset.cache.store import Store
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.stepped import Stepped
from stoker.kernels.pictures import InMemory
from stoker.kernels.stack import stack
from stoker.storage.cache.packing import unpack_rows
from stoker.storage.cache.row_file import SUFFIX


class Cached(Node):
    """The parent's rows, each made once. Whatever happens to the disk, the values are the parent's."""

    def __init__(self, parent: Node, folder: str | os.PathLike[str] | None, version: str | int | None) -> None:
        if parent.random_steps:
            raise DataError(
                "cache() after a random step would freeze one draw of it for every epoch. "
                "Call cache() first, then add the random steps."
            )
        if not isinstance(version, str | int | None):
            raise TypeError(f"version is text or a whole number; got {version!r}.")
        if folder is not None and "://" in os.fspath(folder):
            raise ValueError(
                f"a cache is mapped into memory, so its folder cannot be a URL; got {redacted(str(folder))}."
            )
        stamp = parent.stamp(trusting=version is not None)
        if stamp is None:
            raise DataError(
                "cache() cannot tell when Python code, such as that of map or from_dataset, reads files or settings "
                "that have changed. Pass version=1, and change it whenever they do."
            )
        super().__init__(parent.length, parent.schema, parent)
        self.cheap = False
        steps = [describe(node.step) for node in parent.all_of(Stepped)]
        release = getattr(sys.modules["stoker"], "__version__", "")
        self._key = CacheKey(parent, digest(release, stamp, version, steps, self.length, self.schema))
        #: The key rests on the user's word that what some code reads is unchanged, here or in an earlier cache.
        self._on_trust: bool = version is not None or any(earlier._on_trust for earlier in parent.all_of(Cached))
        self._folder = (cache_home() / "results" if folder is None else Path(folder).expanduser()).absolute()
        source = parent.locate(0) if self.length else None
        self._about = {
            "source": source or "arrays",
            "steps": ", ".join(steps),
            "version": "" if version is None else str(version),
        }
        self._stores: dict[tuple[int, Path], Store] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_stores": {}}

    @property
    def path(self) -> Path:
        return self._folder / f"{self._key.text()}{SUFFIX}"

    def stamp(self, trusting: bool = False) -> str | None:
        return self._key.stamp

    def reader(self, wanted: Wanted) -> Read:
        # A row is made whole, so that its columns always come from one run of the steps.
        read_parent = self.parents[0].reader(None)
        # A notebook may redefine a function between two loops.
        store_for = lru_cache(1)(lambda process, epoch: self._store(process))
        volumes = {name for name, axes in axes_of(self.schema).items() if axes == 3}
        apart = volumes | {
            name for name, kind in self.schema.items() if isinstance(kind, Image | Mask | Sequence | Objects)
        }

        def read(rows: Indices, draw: Draw) -> Batch:
            work.enter("cache: read")
            store = store_for(os.getpid(), draw.epoch)
            packed, check = store.get(rows)
            if missed := [slot for slot, data in enumerate(packed) if data is None]:
                slots = np.array(missed)
                missing, firsts = np.unique(rows[slots], return_index=True)
                new = store.make(read_parent, missing, draw.at(slots[firsts]))
                work.enter("cache: read")
                for slot, row in zip(missed, rows[slots].tolist(), strict=True):
                    packed[slot] = memoryview(new[row])
            batch = unpack_rows(packed, wanted, lambda name: name not in apart)
            for name, values in batch.items():
                if isinstance(values, list):
                    batch[name] = _column(values, self.schema.get(name), check, name in volumes)
            if check is not None:
                check()
            return batch

        return read

    def _store(self, process: int) -> Store:
        # A forked child shares its parent's place in an open file, so each process opens its own.
        path, parent = self.path, self.parents[0]
        if (process, path) not in self._stores:
            store = Store(path, parent, self._about, self._on_trust, Making(self._key.code().makes_generators))
            self._stores.setdefault((process, path), store)
        return self._stores[process, path]


def _column(values: list[Any], kind: Kind | None, check: Callable[[], None] | None, is_volume: bool) -> Any:
    """A batch's values. No view of the map gets out, except to the fused kernel, which only reads."""
    is_mask = isinstance(kind, Mask)
    axes = 3 + is_volume - is_mask if is_volume or is_mask or isinstance(kind, Image) else None
    arrays = all(type(value) is np.ndarray for value in values)
    alike = arrays and len({(value.shape, value.dtype) for value in values}) == 1
    pictures = arrays and all(value.ndim == axes and value.size and value.dtype.kind in "biuf" for value in values)
    # The kernel is native only for uint8. Other images are quicker to stack here. A crop reads little of a volume.
    if pictures and (is_volume or values[0].dtype == np.uint8 or not alike):
        return Pending.of(InMemory(values, is_mask, check, 2 + is_volume), len(values), is_mask, 2 + is_volume)
    if alike and not isinstance(kind, Sequence | Objects):
        return stack(values)
    column = values if isinstance(kind, Sequence | Objects) else stacked(values)
    return [v.copy() if isinstance(v, np.ndarray) else v for v in column] if isinstance(column, list) else column
