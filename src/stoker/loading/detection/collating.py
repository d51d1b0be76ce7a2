"""The collator of a loader that has a `Detection` among its fields."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.columns.fields import FORMED, arranger, names_in
from stoker.columns.holding import held_bytes
from stoker.columns.kinds import Plain
from stoker.columns.schema import Schema
from stoker.core.values import Batch
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.node import Node, Read
from stoker.devices.target import Pixels, Target
from stoker.loading.batch.collate import Collator, Mismatch, valid_rows
from stoker.loading.detection.targets import Targeting
from stoker.loading.detection.tracing import traced
from stoker.loading.plan.schedule import Job
from stoker.loading.settings import Settings


class DetectionCollator(Collator):
    """Makes the column `FORMED` of the objects. The image stays a column of its own until the batch is delivered."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.targeting = targeting = Targeting(data, settings.detection)
        super().__init__(Schema({**data.schema, FORMED: Plain()}, data.schema), settings)
        named, image = set(names_in(settings.fields)), targeting.image
        if image in named:
            raise ValueError(f"Detection gives {image!r} already. Leave it out of fields.")
        if named.isdisjoint(targeting.wanted) and (idle := targeting.wanted.intersection(settings.collate or ())):
            raise ValueError(f"Detection collates {sorted(idle)} itself. Leave them out of collate.")
        self._columns = [name for name in self._columns or () if name != FORMED]
        self.wanted = (self.wanted or frozenset()) - {FORMED} | targeting.wanted

    def reader(self, node: Node) -> Read:
        return super().reader(traced(node, self.targeting.image, []))

    def arranger(self) -> Callable[[Batch], Any]:
        arrange, image, arranged = arranger(self._fields), self.targeting.image, self.targeting.style.arranged
        return lambda columns: arrange({**columns, FORMED: arranged(columns[image], columns[FORMED])})

    def leave_to(self, target: Target) -> None:
        super().leave_to(target)
        # A device finishes only images of one size, and the user's code may have scaled them in a way that is refused.
        image = self.targeting.image
        if self._schema.stale or None in (self._schema[image].shape or [None])[:2]:
            self._late.discard(image)

    def realize(self, batch: Batch) -> Batch:
        image = self.targeting.image
        batch |= self.targeting.prepared(batch)
        batch = self._realize(batch, [image, *(self._columns or ())])
        if not isinstance(batch[image], Pixels):
            self.targeting.check_pixels(batch[image])
        return batch

    def collate(self, batch: Batch, job: Job, replaced: list[int]) -> tuple[Batch, int]:
        made, size = super().collate(batch, job, replaced)
        image, images = self.targeting.image, batch[self.targeting.image]
        if isinstance(images, Pixels):
            sizes = np.array([images.array.shape[2:] if images.in_place else images.array.shape[1:3]] * len(job.rows))
        else:
            sizes = np.array([each.shape[1:] for each in images])
        if isinstance(images, list) and self.targeting.detection.style == "yolo":
            if (differs := (sizes != sizes[0]).any(axis=1)).any():
                raise Mismatch(image, int(differs.argmax()), "has another size than the first. Add T.Letterbox(640).")
            images = np.stack(images)
        made[image], made[FORMED] = self.targeting.packed(batch, images, sizes, job.rows, valid_rows(job, replaced))
        parts = [made[image].array if isinstance(images, Pixels) else made[image], *made[FORMED].values()]
        flat = [each for part in parts for each in (part.values() if type(part) is dict else [part])]
        return made, size + sum(map(held_bytes, flat))
