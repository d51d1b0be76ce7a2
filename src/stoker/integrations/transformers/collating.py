"""Calling the Trainer's `data_collator` on the samples of a loader's batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stoker.columns.fields import arranger, names_in
from stoker.columns.pad import Pad
from stoker.core.errors import DataError, reason
from stoker.core.protocols import describe
from stoker.core.values import Batch, adopted
from stoker.integrations.transformers.columns import Columns, renamed


@dataclass(frozen=True)
class _Unpadded(Pad):
    """Only truncates: a collator would take padding for tokens."""

    def __call__(self, sequences: Any, dtype: Any = None) -> Any:
        return [self._row(slot, sequence) for slot, sequence in enumerate(sequences)]


class Collated:
    """Calls any other collator on a batch's samples.

    A collator is written for its dataset's values, which stoker has made arrays of. It gets them back as the wrapped
    dataset gave them. Where nothing tells that, the first batch is offered as lists, tensors and then NumPy arrays,
    and the later ones come in the form that it took.
    """

    def __init__(self, collator: Callable[[list[Batch]], Any], columns: Columns) -> None:
        self.collator, self._columns, self._arrange = collator, columns, arranger(columns.fields)
        self._forms = [self._as_given, self._as_tensor, self._as_array]
        self._libraries = columns.offer.libraries
        # Some of the library's collators pad `label`, but leave it a name that no model takes.
        self._renames = str(getattr(collator, "__module__", "")).startswith("transformers.")
        names = list(names_in(columns.fields))
        collate: dict[str, Any] = {name: list for name in names if name not in columns.added}
        for name, function in columns.collate.items():
            collate[name] = _Unpadded(**vars(function)) if isinstance(function, Pad) else function
        self.settings: dict[str, Any] = {"fields": {name: name for name in names}, "collate": collate, "device": None}

    def __call__(self, batch: Batch) -> Any:
        samples = [self._arrange(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)]
        errors = []
        for form in self._forms:
            try:
                inputs = self.collator([{key: form(key, part) for key, part in one.items()} for one in samples])
            except Exception as error:
                if len(self._forms) == 1:
                    raise
                errors.append(error)
            else:
                self._forms = [form]
                return renamed(inputs) if self._renames else inputs
        raise DataError(
            f"the data_collator {describe(self.collator)} fails on the loader's samples, which hold "
            f"{', '.join(samples[0])}.\n  As lists, tensors and arrays: {'; '.join(map(reason, errors))}\n  "
            "Give the loader the fields that it reads. If it only stacks or pads, leave it out: the loader does that."
        ) from errors[0]

    def _as_given(self, key: str, part: Any) -> Any:
        library = self._libraries.get(str(self._columns.fields[key]))
        if library == "torch":
            return torch.as_tensor(part) if isinstance(part, np.number | np.bool_) else part
        if library == "numpy":
            return self._as_array(key, part)
        # Even beside lists of tokens, pixels come as tensors.
        return part.tolist() if isinstance(part, torch.Tensor | np.number | np.bool_) and part.ndim < 3 else part

    def _as_tensor(self, key: str, part: Any) -> Any:
        part = torch.as_tensor(part) if isinstance(part, np.number | np.bool_) else part
        return part if self._columns.is_picture(self._columns.fields[key]) else self._columns.typed(key, part)

    def _as_array(self, key: str, part: Any) -> Any:
        return adopted(part) if isinstance(part, torch.Tensor) else part
