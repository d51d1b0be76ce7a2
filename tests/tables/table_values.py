"""A table's values, as batches deliver them."""

import numpy as np

from stoker import Loader


def values_of(data):
    """Each column as a list of Python values, with None for NaN."""
    names = list(data.schema)
    (batch,) = Loader(data, len(data), fields={name: name for name in names}, collate=dict.fromkeys(names, list))
    return {name: plain(values) for name, values in batch.items()}


def plain(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and value != value else value


def notes_of(data):
    return " ".join(data.tree.root.source.notes)
