"""Choosing the columns that the Hugging Face Trainer would keep, under the names and in the types that models take."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import torch

from stoker.columns.kinds import Image, Volume
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.values import Batch

_LABELS = ("labels", "label", "label_ids")
_NARROW = (torch.int8, torch.int16, torch.int32, torch.uint16, torch.uint32, torch.uint64)


class Offer(NamedTuple):
    """What a loader's batches can hold."""

    schema: Schema
    #: The loader's arguments of these names.
    fields: Any
    collate: Mapping[str, Any] | None
    #: The columns that batches add to the dataset's: `index`, `valid` and lengths.
    added: list[str]
    #: Whose arrays each column held in the datasets that `from_dataset` has wrapped.
    libraries: dict[str, str | None]
    #: Makes a batch of one row, for what only the user's code knows.
    sample: Callable[[], Batch]


class Columns:
    """The columns that the Trainer keeps: `fields` has them by the names that it knows them by."""

    def __init__(self, trainer: Any, offer: Offer) -> None:
        trainer._set_signature_columns_if_needed()
        self.offer, self.schema, self.collate, self.added = offer, offer.schema, dict(offer.collate or {}), offer.added
        self.taken, self.labels = set(trainer._signature_columns), {*_LABELS, *trainer.label_names}
        self._doubles = any(part.dtype == torch.float64 for part in trainer.model.parameters())
        given = offer.fields
        if not isinstance(given, Mapping | None):
            raise DataError('the Trainer takes dicts. Name the fields, as in fields={"pixel_values": "image"}.')
        #: The keys that the model or the loader's fields ask for.
        self.named = self.taken.union(given or ())
        if given is None:
            names = self.sample if self.schema.open else chain(self.schema, self.added)
            given = {name: name for name in names if name not in self.added or name in self.taken}
        prunes = trainer.args.remove_unused_columns
        self.fields = {key: field for key, field in given.items() if key in self.taken or not prunes}
        if not self.fields.keys() - _LABELS:
            raise DataError(
                f"the model takes none of the batch's {', '.join(given)}. "
                'Give them its arguments\' names, as in fields={"pixel_values": "image", "labels": "label"}. '
                "If the data_collator makes the model's arguments of them, pass remove_unused_columns=False."
            )

    @cached_property
    def sample(self) -> Batch:
        return self.offer.sample()

    def is_picture(self, field: Any) -> bool:
        return isinstance(field, str) and isinstance(self.schema.get(field), Image | Volume)

    def typed(self, key: str, part: Any) -> Any:
        """A tensor in the type that torch gives Python's numbers, which is how the Trainer gets them from Arrow."""
        if not isinstance(part, torch.Tensor):
            return part
        if part.is_floating_point():
            return part.float() if part.dtype == torch.float64 and not self._doubles else part
        # Other bytes may be pixels, and other booleans a mask.
        numbers = key in self.labels or key.endswith("_ids")
        widens = part.dtype in _NARROW or (numbers and (part.dtype == torch.uint8 or part.ndim == 1))
        return part.long() if widens else part


def renamed(inputs: Any, replacing: bool = False) -> Any:
    """`label` as `labels`, which is what models take."""
    for key in _LABELS[1:]:
        if key in inputs:
            labels = inputs.pop(key)
            if replacing or inputs.get("labels") is None:
                inputs["labels"] = labels
    return inputs
