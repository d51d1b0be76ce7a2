"""Finding boxes that were never cast, which would stay where they are while their image moves."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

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


def side_columns(columns: Iterable[str]) -> list[str]:
    """Those that each hold one number of a box, such as xmin and ymin."""
    names = {name: name.lower() for name in columns}
    sides = {name: found[1] or found[2] for name in names if (found := _SIDE.fullmatch(names[name]))}
    # x1 and x2 without a y1 are features.
    if len(set(sides.values())) == 2:
        return list(sides)
    placed = next((words for words in _SIZES if words <= set(names.values())), set())
    return [name for name in names if names[name] in placed]


def is_undeclared(kind: Kind) -> bool:
    """Whether a reader or a step chose this kind for want of a better one, and no cast has confirmed it."""
    return type(kind) in (Plain, Sequence) and not (kind.tokens or hasattr(kind, "__declared__"))


def declared(kind: Kind) -> Kind:
    settle(kind, __declared__=True)
    return kind


def kind_of_dict(value: Any) -> Plain:
    """The kind for values of no one type. If they are like this dict, or list of dicts, it notes their keys."""
    kind, first = Plain(), value[0] if isinstance(value, list) and value else value
    if isinstance(first, Mapping):
        settle(kind, __keys__=tuple(map(str, first)))
    return kind


def check_boxes_are_cast(step: str, schema: Schema) -> None:
    """For a step that moves images: refuse the columns that are shaped and named like boxes."""
    if not schema.named(Image):
        return
    kinds = {name: kind for name, kind in schema.items() if is_undeclared(kind)}
    sides = side_columns(name for name, kind in kinds.items() if kind.shape == (None,) and kind.dtype != "str")
    for name, kind in kinds.items():
        keys = [key for key in getattr(kind, "__keys__", ()) if _NAMES_BOXES.fullmatch(key.lower())]
        if _is_like_boxes(name.lower(), kind):
            advice = f"Declare it, with its format, as in {cast_call(name, 'Boxes(format=...)')}"
        elif name in sides and len(sides) > 1:
            advice = (
                f'Put {sides} in the order of their format, join them with T.Stack([...], into="boxes", '
                "per_item=True), and cast(boxes=stoker.Boxes(format=...))"
            )
        elif keys and not schema.named(Boxes):
            advice = f"Make a column of its {keys[0]!r} in a map, and cast(boxes=stoker.Boxes(format=...))"
        else:
            continue
        raise Refusal(
            f"{step} would move the image and leave the boxes in {name!r} where they are. {advice}. "
            f"If it may stay as it is, say so with {cast_call(name, 'Plain()')}, or drop it with select."
        )


def cast_call(name: str, kind: str) -> str:
    return f"cast({name}=stoker.{kind})" if name.isidentifier() else f"cast(**{{{name!r}: stoker.{kind}}})"


def _is_like_boxes(name: str, kind: Kind) -> bool:
    if kind.shape and kind.shape[-1] == 4 and len(kind.shape) <= 2:
        return bool(_MENTIONS_BOXES.fullmatch(name))
    # A table's text may be JSON, but a `box` of text is more likely part of an address.
    may_be_lists = kind.shape is None or kind.shape[:1] == (None,) or (kind.dtype == "str" and name != "box")
    return may_be_lists and bool(_NAMES_BOXES.fullmatch(name))
