"""Collating values that are tuples, dicts, dataclasses or graphs."""

from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.nested import UNCHANGING, is_graph, parts_of, rebuilt
from stoker.core.values import adopted, stacked


class Unlike(DataError):
    """The value in `slot` has another form than the first. The message reads on from the name of its row."""

    def __init__(self, slot: int, detail: str) -> None:
        super().__init__(detail)
        self.slot = slot


def is_structure(value: Any) -> bool:
    """Lists are not: their lengths may differ, so a batch holds one list a sample."""
    return is_graph(value) or (not isinstance(value, list) and parts_of(value) is not None)


def gathered(values: list[Any], where: str = "") -> Any:
    """One value of the samples' form, with all the samples in each of its leaves.

    >>> gathered([(1, {"name": "a"}), (2, {"name": "b"})])
    (array([1, 2]), {'name': ['a', 'b']})
    """
    first = values[0]
    # One value of each type tells, and there is seldom more than one type.
    kinds = dict(zip(map(type, values), values, strict=True))
    if not any(map(is_structure, kinds.values())):
        return _stacked(values, kinds.keys(), where)
    # Attributes, and types of node or edge, that the first graph lacks would be dropped in silence.
    if len(kinds) > 1 or is_graph(first):
        _refuse_unlike(where, list(map(_form, values)))
    if is_graph(first):
        from torch_geometric.data import Batch

        return Batch.from_data_list(values)
    parts = values if kinds.keys() == {dict} else [parts_of(value) or {} for value in values]
    keys = parts[0].keys()
    if [part for part in parts if part.keys() != keys]:
        _refuse_unlike(where, list(map(_form, values)))
    return rebuilt(first, {key: gathered([part[key] for part in parts], f"{where}[{key!r}]") for key in keys})


def _stacked(values: list[Any], kinds: Set[type], where: str) -> Any:
    # Stacking copies plain arrays anyway.
    is_native = kinds == {np.ndarray} and all(dtype.isnative for dtype in {value.dtype for value in values})
    plain = is_native or kinds <= UNCHANGING
    leaves = values if plain else [adopted(value) for value in values]
    column = stacked(leaves)
    if isinstance(column, list) and all(isinstance(leaf, np.ndarray) for leaf in leaves):
        _refuse_unlike(where, [f"has shape {leaf.shape}" for leaf in leaves])
    return column


def _form(value: Any) -> str:
    if not is_structure(value):
        return f"is a {type(value).__name__}"
    keys: Iterable[Any] = parts_of(value) or ()
    if is_graph(value):
        keys = [key if store._key is None else (store._key, key) for store in value.stores for key in store]
    return f"is a {type(value).__name__} of {', '.join(sorted(map(repr, keys))) or 'nothing'}"


def _refuse_unlike(where: str, forms: list[str]) -> None:
    for slot, form in enumerate(forms):
        if form != forms[0]:
            raise Unlike(slot, f"{where and f'at {where} '}{form}; the batch's first {forms[0]}.")
