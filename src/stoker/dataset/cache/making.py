"""Making the rows of a cache, and seeing whether they come out the same each time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stoker.columns.deferred import realized_together
from stoker.core import work
from stoker.core.errors import Refusal
from stoker.core.keys import Keys
from stoker.core.values import Indices
from stoker.dataset.nodes.node import Draw, Read
from stoker.storage.cache.packing import Packed, pack, pack_rows, unpack

#: How far floats may drift, as a share of the largest. Sums on a GPU or on several threads do not repeat exactly.
_DRIFT = 1e-3
#: The first rows are made again several times, since a draw such as a rare flip seldom shows.
_FIRST_TRIALS, _REPEATS = 200, 8


class Making:
    """Code that uses a generator may seed it from the row, and be right to cache. So its rows are made again.

    `suspect` code makes generators of its own, whose use cannot be seen. Only its first rows are made again.
    """

    def __init__(self, suspect: bool) -> None:
        self._suspect, self._trials = suspect, 0
        #: Why nothing may be stored, once that is known.
        self.refusal: str | None = None

    def rows(self, read: Read, rows: Indices, draw: Draw) -> dict[int, Packed]:
        draws: list[None] = []
        made = packed_rows(read, rows, _Noticed.of(draw, lambda: draws.append(None)))
        for _ in range(_REPEATS if draws or (self._suspect and self._trials < _FIRST_TRIALS) else 0):
            self._trials += len(rows)
            if changed := difference(made, packed_rows(read, rows, draw._replace(epoch=draw.epoch + self._trials))):
                self.refusal = (
                    f"cache() would freeze one draw of random code for every epoch: {changed} differs each time that "
                    "it is made. Call cache() first, then add the random code, or seed it from the row's own values."
                )
                raise Refusal(self.refusal)
            if self._trials >= _FIRST_TRIALS:
                break
        return made


class _Noticed(Draw):
    """Tells when its keys are asked for, which the user's code brings about only by using a generator."""

    notice: Callable[[], None]

    @classmethod
    def of(cls, draw: Draw, notice: Callable[[], None]) -> Draw:
        noticed = cls(*draw)
        noticed.notice = notice
        return noticed

    def keys(self, purpose: int | str) -> Keys:
        self.notice()
        return super().keys(purpose)

    def at(self, slots: Indices) -> Draw:
        return self.of(super().at(slots), self.notice)


def packed_rows(read: Read, rows: Indices, draw: Draw) -> dict[int, Packed]:
    made = realized_together(read(rows, draw))
    work.enter("cache: write")
    return dict(zip(rows.tolist(), pack_rows(made, len(rows)), strict=True))


def difference(packed: Mapping[int, Any], others: Mapping[int, Any]) -> str | None:
    """The first value of these rows that the others do not share, in words."""
    for row in packed:
        old, new = unpack(memoryview(packed[row])), unpack(memoryview(others[row]))
        for name in old | new:
            if name not in old or name not in new or not _agree(old[name], new[name]):
                return f"{name!r} in row {row}"
    return None


def _agree(old: Any, new: Any) -> bool:
    if all(isinstance(value, float | np.floating | np.ndarray) for value in (old, new)):
        old, new = np.asarray(old), np.asarray(new)
        if old.dtype.kind == "f" and (old.shape, old.dtype) == (new.shape, new.dtype):
            largest = np.abs(old[np.isfinite(old)]).max(initial=0)
            return np.allclose(old, new, 0, _DRIFT * largest, equal_nan=True)
    return pack({"": old}) == pack({"": new})
