"""What data.yaml, or Darknet's obj.data, says of a dataset."""

import re
from dataclasses import dataclass, field
from typing import Any

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.readers.annotated.label_files.folders import name_of, split_word
from stoker.readers.annotated.label_files.reading import text_of

SUFFIXES = (".yaml", ".yml", ".data")
MOST_BYTES = 4 << 20
MOST_DEPTH = 16
MOST_ALIASES = 100
MOST_CLASSES = 1_000_000
MOST_KEYPOINTS = 10_000

_NOTHING = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class Description:
    #: `path:`, and for each split its folders and lists of pictures, all as they are written.
    base: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)
    #: The names, or the file that holds them.
    names: list[str] | str | None = None
    class_count: int | None = None
    #: How many keypoints an object has, and how many numbers each.
    keypoints: tuple[int, int] | None = None
    flip_pairs: tuple[tuple[int, int], ...] | None = None


def is_description(text: str) -> bool:
    """A look that needs no YAML parser. Settings of a training run or a model have no names, or no pictures."""
    keys = set(re.findall(r"""(?m)(?:^|[{,])[ \t]*["']?(\w+)["']?[ \t]*[:=]""", text))
    return "names" in keys or ("train" in keys and not keys.isdisjoint(("nc", "classes")))


def description_in(file: str) -> Description:
    text = text_of(file, MOST_BYTES)
    if name_of(file).lower().endswith(".data"):
        said = dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*(?:\s#.*)?$", text))
        said = {"nc" if key == "classes" else key: value for key, value in said.items() if key != "eval"}
    else:
        said = _yaml(file, text)
    said = {key: value for key, value in said.items() if value not in _NOTHING}
    splits = {
        key: _texts(file, key, value if isinstance(value, list) else [value])
        for key, value in said.items()
        if key != "names" and (split_word(key) or (isinstance(value, str) and value.endswith(".txt")))
        if key in ("train", "val", "test") or isinstance(value, str)
    }
    shape = _wholes(file, "kpt_shape", said.get("kpt_shape", []), MOST_KEYPOINTS)
    if shape and (len(shape) != 2 or not shape[0] or shape[1] not in (2, 3)):
        raise DataError(f"{file}: kpt_shape must be the number of keypoints and then 2 or 3; it is {shape}.")
    return Description(
        _texts(file, "path", [said.get("path", "")])[0],
        {key: value for key, value in splits.items() if value},
        _names(file, said.get("names")),
        _wholes(file, "nc", [said["nc"]], MOST_CLASSES)[0] if "nc" in said else None,
        (shape[0], shape[1]) if shape else None,
        _flip_pairs(file, said["flip_idx"], shape[0]) if shape and said.get("flip_idx") else None,
    )


def _yaml(file: str, text: str) -> dict[str, Any]:
    """Every value stays the text that was typed, so a class may be called `no` or `007`, and no tag runs code."""
    yaml = require("yaml", "detection")
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = aliases = 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MOST_DEPTH or aliases > MOST_ALIASES:
                limit = f"{MOST_DEPTH} levels of nesting" if depth > MOST_DEPTH else f"{MOST_ALIASES} aliases"
                raise DataError(f"{file}, line {event.start_mark.line + 1}: it passes the limit of {limit}.")
        said = yaml.load(text, loader)
    except yaml.YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise DataError(f"{file}{line}: it is not valid YAML ({getattr(error, 'problem', error)}).") from None
    if not isinstance(said, dict):
        raise DataError(f"{file} does not describe a dataset: it has no keys such as train and names.")
    return said


def _names(file: str, names: Any) -> list[str] | str | None:
    if isinstance(names, dict):
        by_number = dict(zip(_wholes(file, "names", list(names), MOST_CLASSES), names.values(), strict=True))
        names = [by_number.get(number, "") for number in range(max(by_number, default=-1) + 1)]
    return names if isinstance(names, str) else _texts(file, "names", names) if names else None


def _flip_pairs(file: str, said: Any, count: int) -> tuple[tuple[int, int], ...]:
    order = _wholes(file, "flip_idx", said, MOST_KEYPOINTS)
    if sorted(order) != list(range(count)) or any(order[other] != point for point, other in enumerate(order)):
        raise DataError(f"{file}: flip_idx must swap pairs of the {count} keypoints, numbered from 0; it is {order}.")
    return tuple((point, other) for point, other in enumerate(order) if point < other)


def _texts(file: str, key: str, values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise DataError(f"{file}: {key} is nested otherwise than YOLO has it.")
    return values


def _wholes(file: str, key: str, values: Any, most: int) -> list[int]:
    for value in _texts(file, key, values):
        if not re.fullmatch("[0-9]{1,9}", value) or int(value) > most:
            raise DataError(f"{file}: {key} has {value[:40]!r} where a whole number from 0 to {most:,} belongs.")
    return list(map(int, values))
