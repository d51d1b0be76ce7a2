"""What a COCO file's categories say: the classes, and which keypoints a mirror swaps."""

import re
from collections.abc import Sequence

from stoker.core.errors import DataError, Refusal
from stoker.readers.annotated.coco.document import Category, plain_id

#: The most ids below the highest that may have no category. Each takes a place among the classes, and in a model.
MOST_UNUSED = 10_000

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def names_by_id(path: str, categories: Sequence[Category]) -> dict[int | str, str]:
    names: dict[int | str, str] = {}
    for number, category in enumerate(categories):
        if (name := names.setdefault(plain_id(category.id), str(category.name))) != str(category.name):
            raise DataError(f"{path}, categories[{number}]: {category.name!r} has the id {category.id!r} of {name!r}.")
    return names


def numbered(
    path: str, names: dict[int | str, str], classes: Sequence[str] | None
) -> tuple[list[str], dict[int | str, int]]:
    """The classes, and the label of each id that has one."""
    if classes is not None:
        places = {name: number for number, name in enumerate(classes)}
        # Roboflow's parent category may have the name of another, and so may the classes of another split.
        kept = {id: id for id, name in enumerate(classes) if names.get(id) == name}
        return list(classes), {id: places[name] for id, name in names.items() if name in places} | kept
    labels: dict[int | str, int] = {}
    for id, name in names.items():
        if isinstance(id, str) or not 0 <= id < len(names) + MOST_UNUSED:
            raise Refusal(
                f"{path} gives the category {name!r} the id {id!r}. Labels are the ids, so those must be whole numbers "
                f"from 0, with at most {MOST_UNUSED:,} unused. Number the categories yourself, with "
                f"classes={_shown(list(dict.fromkeys(names.values())))}."
            )
        labels[id] = id
    return [names.get(id, "") for id in range(max(labels.values(), default=-1) + 1)], labels


def ids_of(classes: Sequence[str], labels: dict[int | str, int]) -> list[int]:
    """The file's id of each class, or -1."""
    ids = {label: id for id, label in labels.items() if isinstance(id, int) and abs(id) < 1 << 63}
    return [ids.get(label, -1) for label in range(len(classes))]


def flip_pairs(names: Sequence[object]) -> list[tuple[int, int]] | None:
    """The points whose names differ only in their side. None if the names do not tell.

    >>> flip_pairs(["nose", "left_eye", "right_eye", "earR", "earL"]), flip_pairs(["1", "2"])
    ([(1, 2), (3, 4)], None)
    """
    words = [tuple(word.lower() for word in _WORDS.findall(str(name))) for name in names]
    words = [tuple(re.findall("^(?:left|right)|.+", own[0])) + own[1:] if own else own for own in words]
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in own) for own in words]
    if len(set(words)) < len(words) or set(mirrored) != set(words):
        return None
    return [(at, other) for at, other in enumerate(map(words.index, mirrored)) if at < other] or None


def _shown(names: list[str]) -> str:
    return repr(names) if len(names) <= 8 else f"{repr(names[:8])[:-1]}, ...]"
