"""The objects in many XML files, as flat arrays, and the numbers of their classes."""

from collections.abc import Sequence

import numpy as np

from stoker.core.classes import check_spellings, class_order
from stoker.core.errors import DataError
from stoker.readers.annotated.annotations import starts_of
from stoker.readers.annotated.label_files.numbers import numbers_of
from stoker.readers.annotated.label_files.reading import LabelFiles
from stoker.readers.annotated.voc.xml_file import OF_AN_OBJECT, Parser
from stoker.storage.cache.index_store import Index

_ORIGINAL = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
)


def objects_in(files: LabelFiles) -> Index:
    """Nothing is refused here, since a flaw in one split must not keep another from opening.

    The facts are the `names` that the array `codes` counts, the rows and errors of files that are `unreadable`, and
    whether any `is_original`: part of a release of VOC itself.
    """
    parser, step = Parser(), len(OF_AN_OBJECT)
    names, flags = dict[str, int](), dict[str, int]()
    counts, unreadable, is_original = list[int](), list[tuple[int, str]](), False
    sizes, boxes, codes, difficult = [np.zeros(0)], [np.zeros((0, 4))], list[int](), list[int]()
    for first, contents in files.pieces():
        sides, values = list[str](), list[str]()
        for row, content in enumerate(contents, first):
            try:
                own = parser.values(content)
            except DataError as error:
                own = ("", "")
                unreadable.append((row, str(error)))
            sides += own[:2]
            values += own[2:]
            counts.append(len(own) // step)
        is_original = is_original or b"<database>The VOC20" in b"".join(contents)
        sizes.append(numbers_of(sides))
        boxes.append(np.stack([numbers_of(values[at::step]) for at in range(2, step)], axis=1))
        codes += _coded(values[::step], names)
        difficult += _coded(values[1::step], flags)
    tidy = dict[str, int]()
    renumbered = np.array(_coded([" ".join(name.split()) for name in names], tidy), np.int64)
    is_set = np.array([flag.strip().lower() in ("1", "1.0", "true", "yes") for flag in flags], bool)
    stated = np.concatenate(sizes).reshape(-1, 2)[:, ::-1]
    arrays = {
        "starts": starts_of(counts),
        "sizes": np.where((stated > 0) & (stated < 2**31), stated, 0).round().astype(np.int64),
        "boxes": np.concatenate(boxes),
        "codes": renumbered[codes],
        "difficult": is_set[difficult],
    }
    return Index({"names": list(tidy), "unreadable": unreadable, "is_original": is_original}, arrays)


def numbered(used: Sequence[Sequence[str]], maps: Sequence[Sequence[str]], is_original: bool, where: str) -> list[str]:
    """The classes of all splits: those that a file lists, then those of training, and then the rest.

    Args:
        used: The names in the training split, in the other splits, and in the other files.
        maps: The names in each file such as labelmap.txt.
        is_original: Whether the files are from VOC itself, of which any part has the numbers of its 20 classes.
        where: The folder, for messages.
    """
    every = {name for names in used for name in names} - {""}
    # CVAT puts a background first, which no box has.
    listed = [name for names in maps if every & set(names) for name in names if name != "background" or name in every]
    if not listed and is_original and every <= set(_ORIGINAL.split()):
        return _ORIGINAL.split()
    if not every <= set(listed):
        check_spellings(every | set(listed), where)
    return list(filter(None, dict.fromkeys([*listed, *(name for names in used for name in class_order(names))])))


def _coded(words: list[str], codes: dict[str, int]) -> list[int]:
    for word in dict.fromkeys(words):
        codes.setdefault(word, len(codes))
    return list(map(codes.__getitem__, words))
