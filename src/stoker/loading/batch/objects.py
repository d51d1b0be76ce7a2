"""Padding the columns of objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.columns.objects.flat import split
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import PerObject
from stoker.columns.pad import Pad
from stoker.columns.schema import Schema
from stoker.core.errors import DataError


def padded_alike(schema: Schema, collate: Any) -> Any:
    """`collate`, with a `Pad` of one column of objects also given to their others, so that all stay in step."""
    if not isinstance(collate, Mapping):
        return collate
    alike: dict[str, Pad] = {}
    try:
        groups = groups_of(schema)
    except DataError:
        # Objects that were parted from their image can still be loaded, each column by itself.
        return collate
    for group in groups:
        if pads := [collate[name] for name in (group.anchor, *group.kinds) if isinstance(collate.get(name), Pad)]:
            names = [name for name, kind in group.kinds.items() if kind.dtype != "object"]
            alike |= dict.fromkeys(names, replace(pads[0], value=0))
    return {**alike, **collate} if alike else collate


def is_text(kind: Kind, values: Sequence[Any] = ()) -> bool:
    """Whether a column holds text for each object."""
    if not isinstance(kind, PerObject):
        return False
    return kind.dtype in ("str", "bytes") or isinstance(next((own[0] for own in values if len(own)), 0), str | bytes)


def padded_text(pad: Pad, values: list[Any]) -> list[list[Any]]:
    """Lists of one length, padded with empty text."""
    words = [word for own in values for word in (own.tolist() if isinstance(own, np.ndarray) else own)]
    places = replace(pad, value=-1)(split(np.arange(len(words)), list(map(len, values))))
    return list(np.array([*words, words[0][:0] if words else ""], object)[places].tolist())
