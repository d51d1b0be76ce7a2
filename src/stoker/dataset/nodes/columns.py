"""Adding, keeping and renaming columns."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from stoker.columns.kinds import Image, Kind, Raster, Volume, follows
from stoker.columns.objects.groups import owners_among
from stoker.columns.objects.kinds import PerObject
from stoker.columns.pairs.kinds import Paired
from stoker.columns.schema import Schema
from stoker.core.arguments import no_column, settle
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted


class Beside(Node):
    """The columns of two nodes of one length. Where both have a name, the second's stands."""

    only_arranges = True
    #: The second is what `with_columns` was given.
    is_given = False
    #: If several nodes were folded into this one, the fingerprints of what each added.
    digests: tuple[str, ...] = ()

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

    def column_below(self, name: str) -> tuple[Node, str]:
        return self.parents[name in self.parents[1].schema], name

    def locate(self, row: int) -> str | None:
        return self.parents[0].locate(row) or self.parents[1].locate(row)

    def fingerprint(self) -> str:
        return reduce(digest, self.added_digests(), self.parents[0].fingerprint())

    def added_digests(self) -> tuple[str, ...]:
        return self.digests or (self.parents[1].fingerprint(),)


class Selected(Node):
    """Only these columns, in this order."""

    only_arranges = True

    def __init__(self, parent: Node, names: tuple[str, ...]) -> None:
        kinds = {name: parent.schema.kind(name) for name in names}
        kinds |= {n: _owned_by(kinds[n], of) for n, of in owners_among(parent.schema, kinds).items() if n in kinds}
        # A pair without its image stands for itself.
        kinds |= {n: replace(k, of=None) for n, k in kinds.items() if isinstance(k, Paired) and k.of not in names}
        if "image" not in names:
            # What belonged to that column must not pass to another image that is left alone.
            kinds = {name: _owned_by(kind, _owner(kind, parent.schema)) for name, kind in kinds.items()}
        super().__init__(parent.length, Schema(kinds, parent.schema, open=False), parent)

    def reader(self, wanted: Wanted) -> Read:
        names = [name for name in self.schema if wanted is None or name in wanted]
        read_parent = self.parents[0].reader(frozenset(names))
        return lambda rows, draw: only(read_parent(rows, draw), names)

    def arguments(self) -> object:
        return list(self.schema)


class Renamed(Node):
    """The same columns, some under new names."""

    only_arranges = True

    def __init__(self, parent: Node, new_names: Mapping[str, str]) -> None:
        kinds = {**parent.schema, **{old: parent.schema.kind(old) for old in new_names}}
        renamed = {
            new_names.get(old, old): _owned_by(kind, new_names.get(_owner(kind, parent.schema) or ""))
            for old, kind in kinds.items()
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

    def column_below(self, name: str) -> tuple[Node, str]:
        return self.parents[0], self.old_names.get(name, name)

    def arguments(self) -> object:
        return self.new_names


def check_not_attached(name: str, kind: Kind, action: str, advice: str) -> None:
    """Refuse to make plain values of a column that crops and flips move along with its image."""
    if follows(kind) or (kind.of and isinstance(kind, Raster)):
        raise Refusal(f"{action} would part {name!r} from its image, so crops and flips would not move it. {advice}")


def _owner(kind: Kind, schema: Schema) -> str | None:
    """The column that a kind belongs to by name. Among several images, that is by default the one named `image`."""
    if isinstance(kind, PerObject):
        return kind.of
    is_among_several = len(images := schema.named(Image, Volume)) > 1 and "image" in images
    return kind.of or ("image" if follows(kind) and is_among_several else None)


def _owned_by(kind: Kind, owner: str | None) -> Kind:
    if owner in (None, kind.of):
        return kind
    # `dataclasses.replace` would lose what readers and steps have noted on it.
    owned = copy.copy(kind)
    settle(owned, of=owner)
    return owned


def only(batch: Batch, names: list[str] | tuple[str, ...]) -> Batch:
    """These columns of a batch, which has to have them."""
    try:
        return {name: batch[name] for name in names}
    except KeyError as error:
        raise no_column(error.args[0], batch) from None
