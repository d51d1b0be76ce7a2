"""Batching a dataset that nobody has prepared, as the commands and the doctor do."""

from typing import Any

from stoker.columns.kinds import Sequence
from stoker.dataset.dataset import Dataset
from stoker.loading.batch.collate import ADDED


def batchable(data: Dataset) -> tuple[Dataset, dict[str, Any]]:
    """The dataset without the names that batches add, and a `collate` that lists the columns that may not stack."""
    data = data.rename(**{name: f"{name} (column)" for name in ADDED if name in data.schema})
    uneven = [
        name
        for name, kind in data.schema.items()
        if not isinstance(kind, Sequence) and (data.schema.stale or kind.shape is None or None in kind.shape)
    ]
    return data, dict.fromkeys(uneven, list)
