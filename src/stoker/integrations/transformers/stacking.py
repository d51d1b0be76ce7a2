"""Doing the work of the Trainer's default collators on whole batches."""

from dataclasses import replace
from typing import Any

import torch

from stoker.columns.fields import arranger, names_in
from stoker.columns.kinds import Sequence
from stoker.columns.pad import Pad
from stoker.core.errors import DataError
from stoker.core.values import Batch
from stoker.integrations.transformers.columns import Columns, renamed


class Stacked:
    """Does the work of the Trainer's default collators on whole batches, which the loader's workers stack and pad."""

    def __init__(self, trainer: Any, columns: Columns, padder: Any) -> None:
        # Where there are both, the two default collators choose differently.
        columns.fields = renamed(columns.fields, replacing=padder is not None)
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


def _gaps(batch: Batch, name: str, pad: Pad) -> torch.Tensor:
    """Where a column's first two axes hold padding."""
    width, lengths = batch[name].shape[0 if pad.time_major else 1], batch[f"{name}_length"][:, None]
    gaps: torch.Tensor = torch.arange(width) >= lengths
    gaps = gaps.flip(1) if pad.side == "left" else gaps
    return gaps.T if pad.time_major else gaps
