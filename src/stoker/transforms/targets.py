"""Which columns a step acts on."""

from collections.abc import Sequence

from stoker.columns.kinds import Kind
from stoker.columns.pairs.kinds import Measured
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.protocols import describe


def column_names(columns: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if columns is None:
        return None
    return (columns,) if isinstance(columns, str) else tuple(columns)


def targets(step: object, schema: Schema, columns: str | Sequence[str] | None, *kinds: type[Kind]) -> tuple[str, ...]:
    """The named columns, or all those of these kinds. There is at least one."""
    names = column_names(columns)
    if names == ():
        raise DataError(f"{describe(step)} has no column to act on, since columns= is empty.")
    # Measurements still follow their image.
    found = schema.named(*kinds)
    names = names or tuple(name for name in found if not isinstance(schema[name], Measured)) or found
    if not names or not all(isinstance(schema.kind(name), kinds) for name in names):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise DataError(
            f"{describe(step)} acts on columns of kind {wanted}, but the columns are {schema}. "
            f"Declare one with data.cast(name=stoker.{kinds[0].__name__}())."
        )
    return names


def axis_in(column: str, axis: int, shape: tuple[int | None, ...]) -> int:
    """An axis of one sample's value, counted from the front."""
    if not -len(shape) <= axis < len(shape):
        raise DataError(f"column {column!r} has shape {shape}, which has no axis {axis}.")
    return axis % len(shape)
