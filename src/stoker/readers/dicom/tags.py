"""DICOM elements as columns."""

import math
from collections.abc import MutableSequence, Sequence
from functools import cache
from typing import Any

import numpy as np

from stoker.core.arguments import nearest
from stoker.core.conversion import converted
from stoker.core.extras import require

_WHOLE = {"IS", "SS", "US", "SL", "UL", "SV", "UV", "US or SS"}
_REAL = {"DS", "FL", "FD"}


def checked_tags(tags: str | Sequence[str]) -> tuple[str, ...]:
    known = require("pydicom.datadict", "dicom").keyword_dict
    keywords = tuple(dict.fromkeys([tags] if isinstance(tags, str) else tags))
    for keyword in keywords:
        if not keyword or keyword not in known:
            raise ValueError(
                f'tags takes DICOM keywords, such as "PatientID"; got {keyword!r}.{nearest(keyword, known)}'
            )
        if _form(keyword)[0] in ("SQ", "UN", "NONE") or "O" in _form(keyword)[0].replace("LO", ""):
            raise ValueError(f"{keyword} holds a sequence or raw bytes, which cannot be a column.")
    return keywords


def listed(value: Any) -> list[Any]:
    """An element's values, of which there may be none, one or several."""
    if value is None:
        return []
    if isinstance(value, MutableSequence):
        return list(value)
    return [] if value == "" else [value]


def numbers(value: Any) -> list[float]:
    # Some machines write numbers in their own locale.
    return [float(item.replace(",", ".") if isinstance(item, str) else item) for item in listed(value) if item != ""]


def tag_value(keyword: str, value: Any) -> list[float] | str:
    return numbers(value) if _form(keyword)[0] in _WHOLE | _REAL else "\\".join(map(str, listed(value)))


def tag_column(keyword: str, values: list[Any]) -> Any:
    """Text is empty where it is missing, and numbers are NaN. None stands for a damaged file."""
    form, single = _form(keyword)
    if form not in _WHOLE | _REAL:
        return [value or "" for value in values]
    sizes = {len(value) for value in values if value}
    if len(sizes) > 1 and not single:
        return [np.array(value or [], np.float64) for value in values]
    size = 1 if single else max(sizes, default=1)
    column = np.array([value[:size] if value else [math.nan] * size for value in values])
    if form in _WHOLE and (column == np.rint(column)).all():
        column = converted(column, np.int64, keyword)
    return column[:, 0] if size == 1 else column


@cache
def _form(keyword: str) -> tuple[str, bool]:
    """The value representation, and whether there is only ever one value."""
    dictionary = require("pydicom.datadict", "dicom")
    return dictionary.dictionary_VR(keyword), dictionary.dictionary_VM(keyword) == "1"
