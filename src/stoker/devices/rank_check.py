"""Checking that the ranks of a torch job plan the same epoch.

A collective would hang whenever one rank loops alone, and under NCCL would need a device. So each rank
leaves a note in the job's key-value store, and waits for the others' only briefly. In training it need
not wait at all: notes are left after a loop's first step, which the ranks finish together.

Notes are compared only if they are about the same loader at the same moment. A loader is known by the
lines of code that built it, and a moment by how many collectives the job has run.
"""

import contextlib
import json
import os
import sys
import time
import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

from stoker.core.digest import digest
from stoker.core.errors import DataError, some
from stoker.devices.ranks import torch_job

_PATIENCE_SECONDS = 3.0
_LOADERS_FROM: Counter[Hashable] = Counter()
#: Where the loaders were built whose loops the other ranks did not join. They are not waited for again.
_LONELY: set[Hashable] = set()
#: For each job, its loaders' latest comparisons that some rank had not joined.
_OPEN: "weakref.WeakKeyDictionary[Any, dict[RankCheck, Comparison]]" = weakref.WeakKeyDictionary()
#: The group that a forked process was born with. Its connection to the store is the parent's.
_inherited: Any = None


class RankCheck:
    """One loader's side of the check. `origin` is the same for its twins on the other ranks."""

    def __init__(self, origin: Hashable) -> None:
        self._origin = origin
        _LOADERS_FROM[self._origin] += 1
        self._number = _LOADERS_FROM[self._origin]
        self._moment = -1
        self._told: list[dict[str, Any]] = []
        self._keys: list[str] = []

    @staticmethod
    def applies(rank: int, world_size: int) -> bool:
        """Whether a loader's ranks are the job's. Otherwise there is no telling which processes share it."""
        group = _group()
        return world_size > 1 and group not in (None, _inherited) and (group.rank(), group.size()) == (rank, world_size)

    def begin(self, facts: dict[str, Any]) -> "Comparison | None":
        """Tell the other ranks what decides this loop, and raise if theirs differs. Gives what is still open."""
        group = _group()
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        moment, unsettled = _collectives(group), _OPEN.setdefault(group, {})
        # A rank that was late for an earlier loop has come by now, if a collective lies between.
        for loader_side in [side for side in list(unsettled) if side._moment != moment]:
            earlier = unsettled.pop(loader_side, None)
            if earlier is not None and not earlier.settle():
                # Reading a note that has just been deleted would block.
                loader_side._keys.clear()
        try:
            if moment != self._moment:
                while self._keys:
                    store.delete_key(self._keys.pop())
                self._moment, self._told = moment, []
            # Ranks that no collective holds together are told apart by the number of their different loops.
            if facts in self._told:
                return None
            self._told.append(facts)
            unsettled.pop(self, None)
            loader = (self._origin, self._number, _LOADERS_FROM[self._origin])
            name = digest(os.environ.get("TORCHELASTIC_RESTART_COUNT"), loader, moment, len(self._told))
            comparison = Comparison(store, f"stoker/{name}/", group.rank(), group.size(), facts)
        except RuntimeError:
            return None
        self._keys += comparison.written
        if comparison.settle(self._origin not in _LONELY):
            _LONELY.discard(self._origin)
            return None
        _LONELY.add(self._origin)
        unsettled[self] = comparison
        return comparison


class Comparison:
    """The ranks' notes on one loop.

    Two counters tell how many ranks have come, and how many with this rank's facts. The notes themselves are
    read only if those differ, so a job that agrees costs the store a few requests a rank.

    A store may outlive a restart, and its old notes with it. So a difference counts only once every
    rank has echoed the others' random tokens, which also makes all of them raise, and not just the last.
    """

    def __init__(self, store: Any, prefix: str, rank: int, world_size: int, facts: dict[str, Any]) -> None:
        self._store, self._keys = store, [f"{prefix}{other}" for other in range(world_size)]
        self._key, self._alike, self._come = self._keys[rank], f"{prefix}{digest(json.dumps(facts))}", f"{prefix}all"
        self.written = [self._key, self._alike, self._come]
        self._note = {"facts": facts, "token": os.urandom(8).hex(), "echo": None}
        store.set(self._key, json.dumps(self._note))
        store.add(self._alike, 1)
        store.add(self._come, 1)

    def settle(self, waiting: bool = False) -> bool:
        """Raise if the ranks differ. False if it is too early to say."""
        started, pause = time.monotonic(), 0.001
        differing = None
        while True:
            try:
                come = self._store.add(self._come, 0)
                if self._store.add(self._alike, 0) >= len(self._keys):
                    return True
                if come >= len(self._keys) and self._store.check(self._keys):
                    notes = [json.loads(note) for note in self._store.multi_get(self._keys)]
                    if all(note["facts"] == self._note["facts"] for note in notes):
                        return True
                    differing, echo = notes, digest([note["token"] for note in notes])
                    if self._note["echo"] != echo:
                        self._note["echo"] = echo
                        self._store.set(self._key, json.dumps(self._note))
                    if all(note["echo"] == echo or note["token"] == self._note["token"] for note in notes):
                        break
            except RuntimeError:
                # The store ends with rank 0, which has finished, or has raised this very error.
                if differing is None:
                    return True
                break
            if not (waiting or differing) or time.monotonic() - started > _PATIENCE_SECONDS:
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.05)
        raise DataError(_explained([note["facts"] for note in differing]))


def _explained(facts: list[dict[str, Any]]) -> str:
    lines = ["the ranks' loaders disagree, so samples would be repeated and lost, or the job would hang."]
    for name in dict.fromkeys(name for own in facts for name in own):
        ranks: dict[Any, list[int]] = {}
        for rank, own in enumerate(facts):
            ranks.setdefault(own.get(name), []).append(rank)
        if len(ranks) > 1 and None not in ranks:
            sides = [f"{value} on rank {some(who, 4)}" for value, who in ranks.items()]
            lines.append(f"{name}: {'; '.join(sides[:4])}{'; ...' if sides[4:] else '.'}")
    lines.append(
        "Give every rank the same data, order, seed and batch size, and make the same calls to set_epoch and "
        "load_state_dict on each. A loader that is one rank's own needs world_size=1."
    )
    return "\n  ".join(lines)


def _group() -> Any:
    distributed = torch_job()
    return distributed.group.WORLD if distributed else None


def _collectives(group: Any) -> int:
    # Only gloo, NCCL and a few other back ends count them.
    with contextlib.suppress(RuntimeError, AttributeError):
        return int(group._get_sequence_number_for_group())
    return 0


def _note_fork() -> None:
    global _inherited
    _inherited = _group()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
