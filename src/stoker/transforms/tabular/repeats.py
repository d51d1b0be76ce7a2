"""Refusing to scale or encode a column twice, or with numbers that were learnt on another scale."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from stoker.columns.history import Past
from stoker.core.errors import Refusal
from stoker.core.protocols import describe


def twice(step: object, name: str) -> Refusal:
    return Refusal(
        f"column {name!r} has been through {describe(step)} already, and a second one would change it again. "
        "If a notebook's cell was run again, start from the dataset as it was read, and give the result a new name, "
        "as in scaled = data.transform(...)."
    )


def effect(step: Any, name: str) -> tuple[Any, ...]:
    """What a table step does to one column, to compare with what another does."""
    values = (getattr(step, field.name) for field in fields(step) if field.name != "columns")
    return type(step), *(value.get(name) if isinstance(value, Mapping) else value for value in values)


def check_same_scale(step: Any, name: str, past: Past) -> None:
    """Refuse a step that was fitted on the column as it was before one of the steps that now precede it."""
    seen = step._fitted_after.get(name)
    for earlier in past.recodings:
        if seen is not None and describe(earlier) not in seen:
            raise Refusal(
                f"{describe(step)} was fitted on column {name!r} without the {describe(earlier)} that comes before it "
                "here, so its numbers are on another scale. Fit the steps in their order, with T.fit(train, *steps)."
            )
