"""From the label files of a split to its dataset."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.classes import places_in
from stoker.core.errors import some
from stoker.core.values import Indices
from stoker.dataset.dataset import Dataset
from stoker.readers.annotated.annotations import Annotations
from stoker.readers.annotated.frames import Viewing
from stoker.readers.annotated.index import indexed
from stoker.readers.annotated.label_files.reading import LabelFiles
from stoker.readers.annotated.source import annotated_dataset
from stoker.storage.files.found import Files

_FORMAT = 2


@dataclass
class Labels(ABC):
    """A reader's arguments. What it finds by them is in cached properties, which are dropped after the opening.

    So a dataset holds no Python object for each file, and a process that cannot reach the index looks for them again.
    """

    source: str
    split: Any
    missing: str
    classes: Any
    other_classes: str
    #: What the numbers of objects count in a file.
    unit: ClassVar[str]

    def __post_init__(self) -> None:
        one_of("other_classes", self.other_classes, ("raise", "drop"))
        if not isinstance(self.split, str | None):
            raise TypeError(f'split is the name of one split, such as "train"; got {self.split!r}.')
        if (given := self.classes) is not None:
            self.classes = list(map(str, given))
            if isinstance(given, str | set | frozenset | dict) or len(set(self.classes)) < len(self.classes):
                raise ValueError(f"classes must be a list that has each name once; got {given!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)

    def dataset(self, viewing: Viewing, local_copy: bool) -> Dataset:
        one_of("local_copy", local_copy, (True, False))
        annotations = indexed(self.source, (type(self).__name__, _FORMAT, astuple(self)), self.version, self.parsed)
        pictures, files, rows = self.found()
        place = partial(_place, Files.named(files.folder, files.names), rows, self.unit)
        data = annotated_dataset(annotations, Files.named(*pictures, local_copy), viewing, place)
        self.__dict__ = {each.name: getattr(self, each.name) for each in fields(self)}
        return data

    def misspelt(self, names: Sequence[str]) -> list[str]:
        """A warning of the wanted classes that have none of these names, while others are left out."""
        if self.classes is None or self.other_classes != "drop":
            return []
        numbers = set(numbers_among(self.classes, names).tolist())
        unused = [name for number, name in enumerate(self.classes) if number not in numbers]
        return [f"classes= has {some(unused)}, but the labels have {some(names)}."] if unused and -1 in numbers else []

    @abstractmethod
    def version(self) -> object:
        """What changes whenever the result of `parsed` would."""

    @abstractmethod
    def parsed(self) -> Annotations: ...

    @abstractmethod
    def found(self) -> tuple[tuple[str, list[str]], LabelFiles, Indices]:
        """The pictures' folder and names, the label files, and for each picture with objects, the row of its own."""


def numbers_among(classes: Sequence[str], names: Sequence[str]) -> Indices:
    """For each name its place among the classes, in whichever letter case, or -1."""
    places = places_in(classes, names)
    return np.array([places.get(name, -1) if name else -1 for name in names], np.int64)


def not_among(classes: Sequence[str], name: str) -> str:
    advice = 'Pass other_classes="drop" to leave such objects out.'
    return f"{name[:60]!r} is not among the classes, which are {some(classes)}. {advice}"


def _place(files: Files, rows: Indices, unit: str, row: int, number: int) -> str:
    return f"{files.locate(int(rows[row]))}, {unit} {number}"
