"""Making a model's keyword arguments of a loader's batch, as the Hugging Face Trainer's collator would."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch

from stoker.columns.kinds import Image, Sequence, Volume
from stoker.core.errors import DataError, reason
from stoker.core.protocols import describe
from stoker.core.values import Batch, adopted
from stoker.dataset.dataset import Dataset
from stoker.loading.batch.collate import ADDED
from stoker.loading.batch.fields import arranger, names_in
from stoker.loading.batch.pad import Pad
from stoker.loading.loader import Loader
from stoker.loading.plan.cursor import Place
from stoker.orders.sequential import Sequential

_LABELS = ("labels", "label", "label_ids")
_NARROW = (torch.int8, torch.int16, torch.int32, torch.uint16, torch.uint32, torch.uint64)


def inputs_for(trainer: Any, loader: Loader) -> "Stacked | Collated":
    """What makes the inputs. Its `settings` are those of the loader whose batches it takes."""
    import transformers

    collator = trainer.data_collator
    pads = (
        type(collator) is transformers.DataCollatorWithPadding
        and isinstance(collator.tokenizer, transformers.PreTrainedTokenizerBase)
        and collator.padding in (True, "longest")
        and not collator.pad_to_multiple_of
    )
    stacks = pads or collator is transformers.default_data_collator
    stacks = stacks or type(collator) is transformers.DefaultDataCollator
    columns = Columns(trainer, loader)
    return Stacked(trainer, columns, collator.tokenizer if pads else None) if stacks else Collated(collator, columns)


class Columns:
    """The columns that the Trainer keeps: `fields` has them by the names that it knows them by."""

    def __init__(self, trainer: Any, loader: Loader) -> None:
        trainer._set_signature_columns_if_needed()
        self.loader, self.schema, self.collate = (
            loader,
            loader.dataset.schema,
            dict(loader.engine.settings.collate or {}),
        )
        self.taken, self.labels = set(trainer._signature_columns), {*_LABELS, *trainer.label_names}
        self.added = [*ADDED, *loader.engine.workers.collator().lengths]
        self._doubles = any(part.dtype == torch.float64 for part in trainer.model.parameters())
        given = loader.engine.settings.fields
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
        """A batch of one row, for what only the user's code knows."""
        fields = self.loader.engine.settings.fields
        alone = self.loader.engine.twin(
            fields=fields and {name: name for name in names_in(fields)},
            batch_size=1,
            order=Sequential(),
            device=None,
            workers=0,
            timeout=None,
            rank=0,
            world_size=1,
        )
        return dict(alone.workers.batch(alone.schedule(Place(0)).job(0)))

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


class Stacked:
    """Does the work of the Trainer's default collators on whole batches, which the loader's workers stack and pad."""

    def __init__(self, trainer: Any, columns: Columns, padder: Any) -> None:
        # Where there are both, the two default collators choose differently.
        columns.fields = _renamed(columns.fields, replacing=padder is not None)
        self._columns, self._arrange = columns, arranger(columns.fields)
        tokenizer = padder or getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        owners = (tokenizer, getattr(trainer.model, "config", None))
        token = next((found for one in owners if (found := getattr(one, "pad_token_id", None)) is not None), 0)
        values = {
            "input_ids": token,
            "decoder_input_ids": token,
            "attention_mask": 0,
            "decoder_attention_mask": 0,
            "position_ids": 0,
            "token_type_ids": getattr(tokenizer, "pad_token_type_id", 0),
            "special_tokens_mask": 1,
            **dict.fromkeys(columns.labels, -100),
        }
        left = getattr(tokenizer, "padding_side", None) == "left"
        side = "left" if left else getattr(columns.collate.get(str(columns.fields.get("input_ids"))), "side", "right")
        flat = {key: name for key, name in columns.fields.items() if isinstance(name, str)}
        collate = dict(columns.collate)
        #: For each key whose padding is not its column's: the column, its `Pad`, and the value.
        self._refilled: dict[str, tuple[str, Pad, float]] = {}
        for key, name in flat.items():
            if name not in collate and self._is_sequence(name, key in values):
                collate[name] = Pad(side=side)
            if isinstance(pad := collate.get(name), Pad):
                pad = collate[name] = replace(pad, side=side) if left else pad
                # One column may be both the tokens and the labels.
                chosen = pad.value and list(flat.values()).count(name) == 1
                if not chosen and values.get(key, pad.value) != pad.value:
                    self._refilled[key] = name, pad, values[key]
        tokens = flat.get("input_ids")
        masks, pad = "attention_mask" in columns.taken - columns.fields.keys(), collate.get(str(tokens))
        self._masked = (str(tokens), pad) if masks and isinstance(pad, Pad) else None
        self._always_masks = padder is not None and "attention_mask" in padder.model_input_names
        measured = [name for name, *_ in [*self._refilled.values(), *filter(None, [self._masked])]]
        names = [*names_in(columns.fields), *(f"{name}_length" for name in measured)]
        self.settings: dict[str, Any] = {"fields": {name: name for name in names}, "collate": collate}

    def __call__(self, batch: Batch) -> Batch:
        columns = self._columns
        inputs = {
            key: part if columns.is_picture(columns.fields[key]) else columns.typed(key, part)
            for key, part in self._arrange(batch).items()
            if key in columns.named or not (isinstance(part, list) and isinstance(part[0], str | None))
        }
        for key, (name, pad, value) in self._refilled.items():
            if (gaps := _gaps(batch, name, pad)).any():
                inputs[key] = self._filled(key, name, inputs[key], gaps, value)
        # Without padding and without a mask, a model may look for packed sequences.
        if self._masked and ((gaps := _gaps(batch, *self._masked)).any() or self._always_masks):
            inputs["attention_mask"] = (~gaps).long()
        return inputs

    def _filled(self, key: str, name: str, part: torch.Tensor, gaps: torch.Tensor, value: float) -> torch.Tensor:
        if key in self._columns.labels and part.dtype != torch.int64:
            if name in self._columns.collate:
                return part
            raise DataError(
                f"the labels in {name!r} differ in length and are not class numbers, so the loss would count their "
                f"padding. Pad them with a value that your loss leaves out: collate={{{name!r}: stoker.Pad(value)}}."
            )
        return part.masked_fill(gaps.to(part.device).reshape(*gaps.shape, *[1] * (part.ndim - 2)), value)

    def _is_sequence(self, name: str, may_be_tokens: bool) -> bool:
        kind = self._columns.schema.get(name)
        if isinstance(kind, Sequence) or not may_be_tokens or name in self._columns.added:
            return isinstance(kind, Sequence)
        if kind is not None and kind.shape is not None:
            return kind.shape == (None,)
        return getattr(self._columns.sample[name], "ndim", 0) == 2


def _renamed(inputs: Any, replacing: bool = False) -> Any:
    """`label` as `labels`, which is what models take."""
    for key in _LABELS[1:]:
        if key in inputs:
            labels = inputs.pop(key)
            if replacing or inputs.get("labels") is None:
                inputs["labels"] = labels
    return inputs


def _gaps(batch: Batch, name: str, pad: Pad) -> torch.Tensor:
    """Where a column's first two axes hold padding."""
    width, lengths = batch[name].shape[0 if pad.time_major else 1], batch[f"{name}_length"][:, None]
    gaps: torch.Tensor = torch.arange(width) >= lengths
    gaps = gaps.flip(1) if pad.side == "left" else gaps
    return gaps.T if pad.time_major else gaps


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
        self._libraries = _libraries(columns.loader.dataset)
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
                return _renamed(inputs) if self._renames else inputs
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


def _libraries(data: Dataset) -> dict[str, str | None]:
    """Whose arrays each column held in the datasets that `from_dataset` has wrapped."""
    sources = (getattr(node, "source", None) for node in data.tree.root.walk())
    return {name: one for source in sources for name, one in getattr(source, "_libraries", {}).items()}
