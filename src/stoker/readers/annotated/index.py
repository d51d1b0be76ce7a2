"""Keeping annotations in the index store, so that they are parsed once and shared by all processes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.core.arguments import settle
from stoker.core.digest import digest
from stoker.readers.annotated.annotations import Annotations, Flaw
from stoker.storage.cache.index_store import Entry, Index
from stoker.storage.places import changed
from stoker.storage.urls import split_path

_FORMAT = 3


def indexed(
    source: str, options: object, version: Callable[[], object], make: Callable[[], Annotations]
) -> Annotations:
    """The annotations that `make` parses, from the store if they are there.

    The functions must pickle: a process that cannot reach the store calls them itself.

    Args:
        source: The file or folder that they are in, as an absolute path or a URL.
        options: All else that `make` depends on, such as the reader's arguments and the version of its code.
        version: Gives what changes whenever the files do.
        make: Parses the files.
    """
    return _opened(source, options, version, make, version())


def _opened(
    source: str,
    options: object,
    version: Callable[[], object],
    make: Callable[[], Annotations],
    seen: object,
    checksum: str | None = None,
) -> Annotations:
    root, name = split_path(source)
    entry = Entry.of_file(root, f"{digest(options)}-{name}", source, (_FORMAT, seen))
    if (index := entry.mapped()) is None:
        # Ranks start together, and each would take gigabytes to parse the same file.
        with entry.in_turn():
            if (index := entry.mapped()) is None:
                made = make()
                if checksum not in (None, made.checksum):
                    raise changed(source)
                # The next reader has to meet the flaws too.
                if not any(flaw.is_refused for flaw in made.flaws) and version() == seen:
                    entry.save(_index_of(made))
                if (index := entry.mapped()) is None:
                    return made
    annotations = _annotations_in(index)
    settle(annotations, reopening=(_opened, (source, options, version, make, seen, annotations.checksum)))
    return annotations


def _index_of(annotations: Annotations) -> Index:
    values = {**annotations.flat(), "checksum": annotations.checksum}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return Index({name: value for name, value in values.items() if name not in arrays}, arrays)


def _annotations_in(index: Index) -> Annotations:
    values: dict[str, Any] = {}
    for name, value in (*index.facts.items(), *index.arrays.items()):
        group, _, name = name.rpartition(".")
        (values.setdefault(group, {}) if group else values)[name] = value
    checksum, values["flaws"] = values.pop("checksum"), [Flaw(*flaw) for flaw in values["flaws"]]
    settle(annotations := Annotations(**values), checksum=checksum)
    return annotations
