"""torch's own fetching of a batch, with Pillow's images lazy and torchvision's conversions fused meanwhile."""

from functools import partial
from time import perf_counter
from typing import Any

from stoker.integrations.image_readers import watched
from stoker.integrations.pillow import lazily
from stoker.integrations.torchvision import Fusing, fused
from stoker.torch.fetching.placing import Placing
from stoker.torch.fetching.seen import Seen

#: The first batch may spend its first calls on imports.
WATCHED_BATCHES = 2
# Between these two, a batch takes about as long to make as to pass on from a worker.
_SLOW_SECONDS, _QUICK_SECONDS = 2e-3, 1e-4


class LazyFetcher:
    def __init__(self, torchs: Any, seen: Seen, watches: int) -> None:
        self.seen, self._torchs, self._watches = seen, torchs, watches
        self._placing = Placing(torchs.collate_fn)
        self._fusing = Fusing(self._placing.empty)
        torchs.collate_fn = _held

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_torchs"), name)

    def fetch(self, indices: Any) -> Any:
        seen, fusing, fetch, start = self.seen, self._fusing, self._fetch, perf_counter()
        if self._watches > 0:
            self._watches -= 1
            fetch = partial(watched, partial(setattr, seen, "reader"), fetch)
        with lazily(seen.pictures):
            batch = fused(fusing, fetch, indices)
        seconds = perf_counter() - start
        seen.batches += 1
        seen.slow += seconds > _SLOW_SECONDS
        seen.quick += seconds < _QUICK_SECONDS
        if fusing.tensors:
            seen.tensors, seen.early, fusing.tensors = seen.tensors + fusing.tensors, fusing.early, 0
        return batch

    def _fetch(self, indices: Any) -> Any:
        self._placing.begin(len(indices) if type(indices) is list and self._torchs.auto_collation else 0)
        return self._placing.collate(self._torchs.fetch(indices))


def _held(samples: Any) -> list[Any]:
    return [samples]
