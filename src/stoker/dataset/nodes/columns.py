"""Adding, keeping and renaming columns."""

import copy
from collections.abc import Mapping

from stoker.columns.kinds import Image, Kind, Volume, follows
from stoker.columns.schema import Schema
from stoker.core.arguments import no_column, settle
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted


class Beside(Node):
    """The columns of two nodes of one length. Where both have a name, the second's stands."""

    def __init__(self, first: Node, second: Node, on: str | None = None) -> None:
        if first.length != second.length:
            raise DataError(
                f"{', '.join(second.schema)}: got {second.length:,} rows for a dataset of {first.length:,}."
            )
        schema = Schema({**first.schema, **second.schema}, first.schema, second.schema, open=first.schema.open)
        super().__init__(first.length, schema, first, second)
        #: The column or pattern of the second's table that names the first's files, if they were matched so.
        self.on = on

    def reader(self, wanted: Wanted) -> Read:
        first, second = self.parents
        rest = None if wanted is None else wanted.difference(second.schema)
        read_second = second.reader(wanted)
        if rest is not None and not rest:
            return read_second
        read_first = first.reader(rest)
        return lambda rows, draw: {**read_first(rows, draw), **read_second(rows, draw)}

    def stored(self, name: str) -> Array | None:
        return self.parents[name in self.parents[1].schema].stored(name)

    def shapes(self, name: str) -> Indices | None:
        return self.parents[name in self.parents[1].schema].shapes(name)

    def slicer(self, name: str) -> Slicer | None:
        return self.parents[name in self.parents[1].schema].slicer(name)

    def locate(self, row: int) -> str | None:
        return self.parents[0].locate(row) or self.parents[1].locate(row)

    def fingerprint(self) -> str:
        return digest(*(parent.fingerprint() for parent in self.parents))


class Selected(Node):
    """Only these columns, in this order."""

    def __init__(self, parent: Node, names: tuple[str, ...]) -> None:
        kinds = {name: parent.schema.kind(name) for name in names}
        super().__init__(parent.length, Schema(kinds, parent.schema, open=False), parent)

    def reader(self, wanted: Wanted) -> Read:
        names = [name for name in self.schema if wanted is None or name in wanted]
        read_parent = self.parents[0].reader(frozenset(names))
        return lambda rows, draw: only(read_parent(rows, draw), names)

    def stored(self, name: str) -> Array | None:
        return self.parents[0].stored(name) if name in self.schema else None

    def shapes(self, name: str) -> Indices | None:
        return self.parents[0].shapes(name)

    def slicer(self, name: str) -> Slicer | None:
        return self.parents[0].slicer(name)

    def arguments(self) -> object:
        return list(self.schema)


class Renamed(Node):
    """The same columns, some under new names."""

    def __init__(self, parent: Node, new_names: Mapping[str, str]) -> None:
        kinds = {**parent.schema, **{old: parent.schema.kind(old) for old in new_names}}
        renamed = {
            new_names.get(old, old): _after_renaming(kind, parent.schema, new_names) for old, kind in kinds.items()
        }
        if len(renamed) < len(kinds):
            raise DataError(f"renaming {dict(new_names)} would give two of {list(kinds)} the same name.")
        super().__init__(parent.length, Schema(renamed, parent.schema), parent)
        self.new_names = dict(new_names)
        self.old_names = {new: old for old, new in new_names.items()}

    def reader(self, wanted: Wanted) -> Read:
        new_names, old_names = self.new_names, self.old_names
        read_parent = self.parents[0].reader(wanted and frozenset(old_names.get(name, name) for name in wanted))

        def read(rows: Indices, draw: Draw) -> Batch:
            batch = read_parent(rows, draw)
            return {new_names.get(old, old): batch[old] for old in batch if old in new_names or old not in old_names}

        return read

    def stored(self, name: str) -> Array | None:
        return self.parents[0].stored(self.old_names.get(name, name)) if name in self.schema else None

    def shapes(self, name: str) -> Indices | None:
        return self.parents[0].shapes(self.old_names.get(name, name))

    def slicer(self, name: str) -> Slicer | None:
        return self.parents[0].slicer(self.old_names.get(name, name))

    def arguments(self) -> object:
        return self.new_names


def _after_renaming(kind: Kind, schema: Schema, new_names: Mapping[str, str]) -> Kind:
    """The kind, still belonging to the same column. Among several images, that is by default the one named `image`."""
    owner = kind.of or ("image" if follows(kind) and len(schema.named(Image, Volume)) > 1 else None)
    if owner is None or owner not in new_names:
        return kind
    # `dataclasses.replace` would lose what readers and steps have noted on it.
    renamed = copy.copy(kind)
    settle(renamed, of=new_names[owner])
    return renamed


def only(batch: Batch, names: list[str] | tuple[str, ...]) -> Batch:
    """These columns of a batch, which has to have them."""
    try:
        return {name: batch[name] for name in names}
    except KeyError as error:
        raise no_column(error.args[0], batch) from None
