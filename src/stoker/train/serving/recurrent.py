"""LSTM, GRU and RNN layers that export for any length, packed or not. Importing this imports torch.

torch.export unrolls them to find their shapes, which fixes the length, and cannot follow packing at all. So while a
model is traced, each layer is one operator, `stoker::recurrent`, and a packed sequence is its padded values and a mask.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

_FORWARDS = (torch.nn.LSTM.forward, torch.nn.GRU.forward, torch.nn.RNN.forward)


@torch.library.custom_op("stoker::recurrent", mutates_args=())
def recurrent(
    steps: Tensor,
    lengths: Tensor | None,
    state: list[Tensor],
    weights: list[Tensor],
    mode: str,
    bias: bool,
    layers: int,
    bidirectional: bool,
) -> list[Tensor]:
    """The outputs for time-major `steps`, and then the last state."""
    run, settings = getattr(torch, mode), (weights, bias, layers, 0.0, False, bidirectional)
    if lengths is None:
        return [part.contiguous() for part in run(steps, state if mode == "lstm" else state[0], *settings, False)]
    packed = pack_padded_sequence(steps, lengths, enforce_sorted=False)
    state = [part[:, packed.sorted_indices] for part in state]
    values, *state = run(packed.data, packed.batch_sizes, state if mode == "lstm" else state[0], *settings)
    outputs = pad_packed_sequence(PackedSequence(values, *packed[1:]), total_length=len(steps))[0]
    return [outputs, *(part[:, packed.unsorted_indices].contiguous() for part in state)]


@recurrent.register_fake
def _shapes(steps: Tensor, lengths: Any, state: list[Tensor], *settings: Any) -> list[Tensor]:
    width = state[0].shape[2] * (2 if settings[-1] else 1)
    return [steps.new_empty(steps.shape[0], steps.shape[1], width), *(part.new_empty(part.shape) for part in state)]


def recurrent_layers(model: torch.nn.Module) -> list[torch.nn.Module]:
    return [layer for layer in model.modules() if type(layer).forward in _FORWARDS]


@contextmanager
def traceable(model: torch.nn.Module) -> Iterator[None]:
    layers = recurrent_layers(model)
    for layer in layers:
        layer.forward = MethodType(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


class MaskedPacking(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "_pack_padded_sequence":
            values, lengths, batch_first = args
            steps = values.transpose(0, 1) if batch_first else values
            return steps, torch.arange(steps.shape[0])[:, None] < lengths
        if name == "_pad_packed_sequence":
            steps, mask, batch_first, value, _ = args
            steps = steps.masked_fill(~mask[(..., *[None] * (steps.ndim - 2))], value)
            return steps.transpose(0, 1) if batch_first else steps, mask.sum(0)
        return func(*args, **kwargs or {})


def _forward(layer: Any, input: Any, hx: Any = None) -> tuple[Any, Any]:
    packed, is_lstm = isinstance(input, PackedSequence), layer.mode == "LSTM"
    steps = input.data if packed else input.transpose(0, 1) if layer.batch_first else input
    if hx is None:
        widths = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + is_lstm]
        depth = layer.num_layers * (1 + layer.bidirectional)
        state = [steps.new_zeros(depth, steps.shape[1], width) for width in widths]
    else:
        state = _reordered(list(hx) if is_lstm else [hx], input.sorted_indices if packed else None)
    weights = [getattr(layer, name) for name in layer._flat_weights_names]
    settings = (layer.mode.lower(), layer.bias, layer.num_layers, layer.bidirectional)
    outputs, *state = recurrent(steps, input.batch_sizes.sum(0) if packed else None, state, weights, *settings)
    state = _reordered(state, input.unsorted_indices if packed else None)
    outputs = PackedSequence(outputs, *input[1:]) if packed else outputs.transpose(0, int(layer.batch_first))
    return outputs, tuple(state) if is_lstm else state[0]


def _reordered(state: list[Tensor], order: Tensor | None) -> list[Tensor]:
    return state if order is None else [part.index_select(1, order) for part in state]
