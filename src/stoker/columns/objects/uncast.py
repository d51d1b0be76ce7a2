"""Finding boxes that were never cast, which would stay where they are while their image moves."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Plain, Sequence
from stoker.columns.objects.kinds import Boxes
from stoker.columns.schema import Schema
from stoker.core.arguments import settle
from stoker.core.errors import Refusal

_SIDE = re.compile(r"(?:.*[-_ /.])?(?:([xy])[-_ ]?(?:m(?:in|ax)|[012]|cent(?:er|re))|(?:c|center_|centre_)([xy]))")
_SIZES = [
    set(words.split()) for words in ("x y w h", "x y width height", "left top width height", "left top right bottom")
]
_MENTIONS_BOXES = re.compile(r"(.*[-_ /.])?(b|bounding|bnd)?box(es)?([-_ /.].*)?")
#: Where the shape tells little, `num_boxes` and `box_scores` must not pass for boxes.
_NAMES_BOXES = re.compile(r"(.*[/.]|gt_)?(b|bnd|bounding[-_ ]?)?box(es)?")


@dataclass(frozen=True, kw_only=True, repr=False)
class _Dicts(Kind):
    keys: tuple[str, ...]


def side_columns(columns: Iterable[str]) -> list[str]:
    """Those that each hold one number of a box, such as xmin and ymin."""
    names = {name: name.lower() for name in columns}
    sides = {name: found[1] or found[2] for name in names if (found := _SIDE.fullmatch(names[name]))}
    # x1 and x2 without a y1 are features.
    if len(set(sides.values())) == 2:
        return list(sides)
    placed = next((words for words in _SIZES if words <= set(names.values())), set())
    return [name for name in names if names[name] in placed]


def check_sides(name: str, kind: Boxes, columns: list[str]) -> None:
    """Refuse boxes that were stacked from columns whose names show another order or format."""
    axes = "".join(found[1] or found[2] for column in columns if (found := _SIDE.fullmatch(column.lower())))
    if sorted(axes) != list("xxyy"):
        return
    if axes != "xyxy":
        ordered = [columns[at] for at in (axes.index("x"), axes.index("y"), axes.rindex("x"), axes.rindex("y"))]
        raise Refusal(f"{name!r} is stacked from {columns}, and a box has x, y, x, y. Stack {ordered}.")
    if kind.format != "xyxy" and all(column.lower().endswith("max") for column in columns[2:]):
        raise Refusal(f'{name!r} is stacked from the corners {columns}, so its format is "xyxy", not "{kind.format}".')


def is_undeclared(kind: Kind) -> bool:
    """Whether a reader or a step chose this kind for want of a better one, and no cast has confirmed it."""
    return type(kind) in (Plain, Sequence) and not (kind.tokens or hasattr(kind, "__declared__"))


def may_be_per_object(kind: Kind) -> bool:
    """Whether it is undeclared, or was cast only to be padded or numbered."""
    return type(kind) in (Plain, Sequence) and not (kind.tokens or getattr(kind, "__declared__", False))


def declared(kind: Kind, origins: Iterable[Kind]) -> Kind:
    """The kind, marked as cast. The mark is true if its `origins` say that it does not belong to objects."""
    settle(kind, __declared__=all(getattr(o, "__declared__", type(o) is Plain and not o.classes) for o in origins))
    return kind


def kind_seen(values: Any) -> Kind:
    """What some values of a column show of it, as far as boxes can be told by that."""
    for value in values if isinstance(values, list | np.ndarray) else [values]:
        if value is None:
            continue
        if isinstance(first := value[0] if isinstance(value, list) and value else value, Mapping):
            return _Dicts(keys=tuple(map(str, first)))
        if not (isinstance(value, list | tuple) or (hasattr(value, "ndim") and value.ndim)):
            return Plain((), "str" if isinstance(value, str) and value.startswith("[") else None)
        if len(value):
            with suppress(ValueError):
                return Plain((None, *np.shape(value[0])))
    return Plain((None,))


def uncast_boxes(kinds: Mapping[str, Kind], schema: Schema, asked_for: Collection[str] = ()) -> tuple[str, str] | None:
    """One of these columns that is shaped and named like boxes, and how to declare it.

    Data for classification often comes with corners that nobody uses, so some forms count only if `asked_for`.
    """
    # TensorFlow's records, such as ImageNet's, have names like image/object/bbox/xmin.
    lists = (n for n, kind in kinds.items() if kind.shape == (None,) and kind.dtype != "str" and "/" not in n)
    sides = side_columns(lists) or side_columns(name for name in kinds if name in asked_for)
    for name, kind in kinds.items():
        keys = [key for key in getattr(kind, "keys", ()) if _NAMES_BOXES.fullmatch(key.lower())]
        if is_like_boxes(name, kind):
            return name, f"Declare it, with its format, as in {cast_call(name, 'Boxes(format=...)')}"
        if name in sides and (len(sides) > 3 or kind.shape):
            return name, (
                f'Put {sides} in the order x, y, x, y, join them with T.Stack([...], into="boxes"'
                f"{', per_item=True' * bool(kind.shape)}), and cast(boxes=stoker.Boxes(format=...))"
            )
        if keys and (name in asked_for or not schema.named(Boxes)):
            return name, f"Make a column of its {keys[0]!r} in a map, and cast(boxes=stoker.Boxes(format=...))"
    return None


def check_boxes_are_cast(step: str, schema: Schema) -> None:
    """For a step that moves images: refuse lists of boxes. Other forms are refused only in a batch that has them."""
    lists = {n: kind for n, kind in schema.items() if kind.shape and kind.shape[0] is None and is_undeclared(kind)}
    if lists and schema.named(Image) and (found := uncast_boxes(lists, schema)):
        raise left_behind(step, *found)


def left_behind(step: str, name: str, advice: str) -> Refusal:
    return Refusal(
        f"{step} would move the image and leave the boxes in {name!r} where they are. {advice}. "
        f"If it may stay as it is, say so with {cast_call(name, 'Plain()')}, or drop it with select."
    )


def cast_call(name: str, kind: str) -> str:
    return f"cast({name}=stoker.{kind})" if name.isidentifier() else f"cast(**{{{name!r}: stoker.{kind}}})"


def is_like_boxes(name: str, kind: Kind) -> bool:
    name = name.lower()
    if kind.shape and kind.shape[-1] == 4 and len(kind.shape) <= 2:
        return bool(_MENTIONS_BOXES.fullmatch(name))
    # A table's text may be JSON, but a `box` of text is more likely part of an address.
    may_be_lists = kind.shape is None or kind.shape[:1] == (None,) or (kind.dtype == "str" and name != "box")
    return may_be_lists and bool(_NAMES_BOXES.fullmatch(name))
