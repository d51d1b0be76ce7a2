"""Keywords that a released step has gained. While unused they stay out of what is stored, so old files still match."""

from dataclasses import Field, fields
from typing import Any

#: The metadata of such a field.
ADDED = {"added": True}


def used_fields(step: Any) -> list[Field[Any]]:
    return [each for each in fields(step) if each.metadata != ADDED or getattr(step, each.name) != each.default]
