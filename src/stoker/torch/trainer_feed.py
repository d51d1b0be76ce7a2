"""What the Hugging Face Trainer loops over in place of a DataLoader."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from stoker.columns.fields import names_in
from stoker.core.nested import map_leaves
from stoker.core.values import Batch
from stoker.integrations.transformers.collating import Collated
from stoker.integrations.transformers.columns import Offer
from stoker.integrations.transformers.draws import Draws, draw_loop_seed
from stoker.integrations.transformers.inputs import Inputs
from stoker.loading.batch.collate import ADDED
from stoker.loading.engine import Engine
from stoker.loading.plan.cursor import Place
from stoker.orders.sequential import Sequential


@dataclass(eq=False)
class TrainerFeed:
    """A loader's batches as the model's keyword arguments."""

    engine: Engine
    inputs: Inputs
    #: None in evaluation.
    draws: Draws | None = None
    skipped: int = 0
    #: In evaluation, how many real rows the ranks' latest batches hold together, if that is less than a full batch.
    short: int = 0

    @property
    def dataset(self) -> Any:
        return self.engine.data

    def __len__(self) -> int:
        return len(self.engine) - self.skipped

    def set_epoch(self, epoch: int) -> None:
        self.engine.seek(epoch, self.skipped)

    def __iter__(self) -> Iterator[Any]:
        if self.draws and isinstance(self.inputs, Collated):
            return self.draws.loop(self.engine.loop("keep"), self.inputs, self.inputs.collator, self.skipped)
        draw_loop_seed()
        return map(self.inputs, self.engine.loop("keep")) if self.draws else self._evaluated()

    def first_rows(self, count: int) -> Any:
        """The inputs for the start of the latest batch."""
        return self.inputs(first_rows(self._latest, count))

    def _evaluated(self) -> Iterator[Any]:
        self.engine.seek(0, 0)
        left, size = len(self.dataset), self.engine.settings.batch_size * self.engine.world_size
        for batch in self.engine.loop("keep"):
            self.short, self._latest, left = left if left < size else 0, batch, left - size
            yield self.inputs(batch)


def first_rows(batch: Batch, count: int) -> Batch:
    def cut(part: Any) -> Any:
        return part[:count] if getattr(part, "ndim", 0) else part

    return {name: part[:count] if isinstance(part, list) else map_leaves(cut, part) for name, part in batch.items()}


def offer_of(engine: Engine) -> Offer:
    sources, given = engine.data.tree.sources(), engine.settings
    libraries = {name: one for source in sources for name, one in getattr(source, "column_libraries", {}).items()}
    added = [*ADDED, *engine.workers.collator.lengths]
    return Offer(engine.schema, given.fields, given.collate, added, libraries, partial(_first_row, engine))


def _first_row(engine: Engine) -> Batch:
    fields = engine.settings.fields and {name: name for name in names_in(engine.settings.fields)}
    alone = engine.twin(
        fields=fields, batch_size=1, order=Sequential(), device=None, workers=0, timeout=None, rank=0, world_size=1
    )
    return dict(alone.workers.batch(alone.schedule(Place(0)).job(0)))
