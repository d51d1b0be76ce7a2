"""Several patches from one read of each sample."""

import copy
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from stoker.columns.action import Step
from stoker.columns.belonging import axes_of
from stoker.columns.deferred import realized, realized_together
from stoker.columns.holding import GAUGE
from stoker.columns.kinds import Mask, Volume
from stoker.columns.pending import Pending
from stoker.columns.volumes import voxels_at
from stoker.core import work
from stoker.core.arguments import whole
from stoker.core.keys import key_of, keys_at
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.parts import joined
from stoker.dataset.nodes.rows import Rows, maker_of_rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.integrations.deep_calls import at_any_depth
from stoker.kernels.volumes.voxels import Opened, Voxels

#: How many samples wait at their full size for the batches that have the rest of their patches.
_MOST_WAITING = 4


class Patches(Rows):
    """Each row `count` times, cut by `step` with draws of its own. The steps before that run once for them all."""

    def __init__(self, parent: Node, step: Step, count: int) -> None:
        self.count = whole("count", count, 1)
        super().__init__(Stepped(parent, step), np.arange(parent.length).repeat(self.count))
        self.overlapping, self.cut_from = self.count > 1, self.rows

    def reader(self, wanted: Wanted) -> Read:
        cutting = cast(Stepped, self.parents[0])
        bound, parent = cutting.bound(), cutting.parents[0]
        is_idle = bound.is_idle(wanted)
        needs = wanted if is_idle else bound.needs(wanted)
        read_parent, cut, waiting = parent.reader(needs), bound.runner(wanted), _Waiting(self.count)
        axes, masks, key = axes_of(parent.schema), parent.schema.named(Mask), key_of("patches", parent.length)
        # Their patches lie channels first in memory, as NIfTI files and torch have them, and are viewed channels last.
        volumes = parent.schema.named(Volume)
        shared = axes.keys() & (bound.action.writes or ())

        def read_samples(samples: Indices, draw: Draw) -> Batch:
            # Earlier random steps draw by the sample, so it does not matter which of its patches has it read.
            return read_parent(samples, Draw(draw.seed, draw.epoch, keys_at(key, samples).view(np.int64)))

        def opened(sample: Indices, draw: Draw) -> Batch:
            # Only one is held at its full size, so later steps need not cut the batch into portions for its sake.
            token = GAUGE.set(None)
            try:
                batch = read_samples(sample, draw)
                deep = [name for name in batch if axes.get(name) == 3]
                unread = {name: voxels_at(Pending.around(batch[name], name in masks, 3), 0) for name in deep}
                return batch | unread | realized_together({name: batch[name] for name in batch if name not in deep})
            finally:
                GAUGE.reset(token)

        def patches_of(sample: Indices, count: int, draw: Draw) -> Batch:
            held = waiting.get((draw.seed, draw.epoch, sample.item()), count, lambda: opened(sample, draw))
            batch = {name: _repeated(values, count, name in masks, name in shared) for name, values in held.items()}
            return {
                name: realized(values, name in volumes)
                for name, values in cut(batch, sample.repeat(count), draw).items()
            }

        def read(rows: Indices, draw: Draw) -> Batch:
            samples = self.rows[rows]
            if is_idle:
                return read_samples(samples, draw)
            # Those that are shared with other batches go first, so that they wait the least.
            slots = sorted((np.flatnonzero(samples == sample) for sample in np.unique(samples)), key=len)

            def some(start: int, stop: int) -> list[Batch]:
                return [patches_of(samples[at[:1]], len(at), draw.at(at)) for at in slots[start:stop]]

            made = [batch for batches in work.spread(some, len(slots), 1) for batch in batches]
            batch = joined(slots, made, axes)
            return batch | {name: _channels_last(batch[name]) for name in volumes if name in batch}

        return read


def read_together(node: Node) -> Indices | None:
    """A number for each row, which the patches of one sample share. None if the dataset has no patches."""
    if not node.all_of(Patches):
        return None
    return np.asarray(np.unique(_numbers(node), return_inverse=True)[1])


@at_any_depth
def _numbers(node: Node) -> Indices:
    """As `read_together`, with gaps."""
    node = maker_of_rows(node)
    if isinstance(node, Patches):
        return node.rows
    if isinstance(node, Rows) and node.all_of(Patches):
        return _numbers(node.parents[0])[node.rows]
    if isinstance(node, Union):
        parts = [_numbers(part) for part in node.parents]
        firsts = np.cumsum([0, *(part.max(initial=-1) + 1 for part in parts[:-1])])
        return np.concatenate([first + part for first, part in zip(firsts, parts, strict=True)])
    return np.arange(node.length)


@dataclass
class _Entry:
    patches_left: int
    batch: Batch | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Waiting:
    """Opened samples whose patches fall in several batches. It only saves time: a second read gives the same."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._entries: dict[Hashable, _Entry] = {}

    def get(self, key: Hashable, patches: int, read: Callable[[], Batch]) -> Batch:
        with self._lock:
            entry = self._entries.pop(key, None) or _Entry(self._count)
            entry.patches_left -= patches
            if entry.patches_left > 0:
                self._entries[key] = entry
                if len(self._entries) > _MOST_WAITING:
                    del self._entries[next(iter(self._entries))]
        with entry.lock:
            if entry.batch is None:
                entry.batch = read()
            return entry.batch


def _repeated(values: Any, count: int, is_mask: bool, is_cut: bool) -> Any:
    """A column of one sample as a column of `count`. What is not cut is copied: later code may change it in place."""
    if isinstance(values, Voxels):
        return Pending.of(Opened([values] * count), count, is_mask, 3)
    if is_cut:
        return [values[0]] * count
    return values.repeat(count, 0) if isinstance(values, np.ndarray) else list(map(copy.deepcopy, [values[0]] * count))


def _channels_last(volumes: Any) -> Any:
    return [np.moveaxis(one, 0, -1) for one in volumes] if isinstance(volumes, list) else np.moveaxis(volumes, 1, -1)
