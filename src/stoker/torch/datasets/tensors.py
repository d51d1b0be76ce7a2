"""Making a batch of a TensorDataset with one gather a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from stoker.torch.datasets.nesting import through_subsets
from stoker.torch.recognising import Unsure, is_subset, stores


def tensors_of(dataset: Any) -> Sequence[torch.Tensor]:
    """The tensors of a TensorDataset, under any number of Subsets."""
    while is_subset(dataset):
        dataset = dataset.dataset
    kind = type(dataset)
    if kind is not TensorDataset and (
        kind.__getitem__ is not TensorDataset.__getitem__
        or hasattr(dataset, "__getitems__")
        or not stores(dataset, "tensors")
    ):
        raise Unsure(f"{kind.__name__} overrides how samples are loaded")
    for tensor in dataset.tensors:
        plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout is torch.strided and tensor.ndim
        if not plain or tensor.requires_grad or tensor.is_nested or tensor.is_quantized:
            raise Unsure("stoker gathers only dense tensors that are on the CPU and need no gradient")
    return dataset.tensors


def gathered(dataset: Any, indices: Sequence[Any]) -> list[torch.Tensor]:
    tensors = tensors_of(dataset)
    _, indices = through_subsets(dataset, indices)
    try:
        rows = np.array(indices)
        if rows.dtype.kind == "i" and rows.ndim == 1:
            chosen = torch.from_numpy(rows)
            return [tensor.index_select(0, chosen) for tensor in tensors]
    except (IndexError, RuntimeError, TypeError, ValueError):
        pass
    raise Unsure("an index is not a row's number")
