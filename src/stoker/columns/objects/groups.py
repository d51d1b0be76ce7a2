"""Which columns describe the same objects, and keeping those in step."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.objects.conforming import conformed, corners
from stoker.columns.objects.flat import flattened, split
from stoker.columns.objects.kinds import Boxes, Keypoints, Objects, PerObject, is_in_pipeline_form
from stoker.columns.objects.masks import ObjectMasks
from stoker.columns.records import Record
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch


@dataclass(frozen=True)
class Group:
    """The columns of one set of objects. A batch may lack any of them but the `anchor`."""

    image: str
    #: The column that the others are counted against: the boxes, or else the masks, or else the keypoints.
    anchor: str
    kinds: Mapping[str, Objects]
    #: The user's code may have given the columns another form.
    is_stale: bool = False

    def moved(self, batch: Batch, records: Iterable[Record]) -> Batch:
        """The group's columns after their image's records, without the objects that have nothing left."""
        moved = self.checked(batch)
        for record in records:
            moved = {name: self.kinds[name].follow_batch(values, record) for name, values in moved.items()}
        left = self.kinds[self.anchor]._left(moved[self.anchor])
        return moved if left is None else self.kept(moved, left)

    def check_mirrorable(self) -> None:
        """Refuse keypoints of which it is not known which are left and which are right."""
        for name, kind in self.kinds.items():
            # Where the number of points is not known yet, each batch is checked.
            if isinstance(kind, Keypoints) and kind.shape and kind.shape[1]:
                kind._mirror_order(kind.shape[1], name)

    def counts(self, batch: Batch) -> list[int]:
        """How many objects each sample has."""
        return self.kinds[self.anchor]._counts(batch[self.anchor])

    def kept(self, batch: Batch, keep: Array) -> Batch:
        """The group's columns with only some objects. `keep` has a flag for each object of the whole batch."""
        own = {name: batch[name] for name in self.kinds if name in batch}
        if keep.all():
            return own
        flags = split(keep, self.counts(own))
        return {name: self.kinds[name]._kept(values, flags) for name, values in own.items()}

    def checked(self, batch: Batch) -> Batch:
        """The group's columns, if they agree on how many objects each sample has."""
        own = {name: batch[name] for name in self.kinds if name in batch}
        if self.is_stale:
            own = {name: conformed(name, self.kinds[name], values) for name, values in own.items()}
            if isinstance(self.kinds[self.anchor], Boxes):
                corners(self.anchor, flattened(own[self.anchor])[0])
        counts = self.counts(own)
        for name, values in own.items():
            if (found := self.kinds[name]._counts(values)) != counts:
                has, due = next(pair for pair in zip(found, counts, strict=True) if pair[0] != pair[1])
                raise Refusal(
                    f"{name!r} and {self.anchor!r} describe the same objects, but have {has} and {due} of them. "
                    "Code that drops an object has to drop it from all its columns."
                )
        return own


def groups_of(schema: Schema, *, strict: bool = False) -> list[Group]:
    """The sets of objects that a dataset's columns describe.

    A column that has lost its image or its boxes can still be batched, so it is left out, or if `strict` refused.
    """
    members: dict[tuple[str, str], dict[str, Objects]] = {}
    for name, kind in schema.items():
        if isinstance(kind, Objects):
            if not is_in_pipeline_form(kind):
                raise Refusal(f"column {name!r} is declared as {kind}. Give that kind to cast, which converts it.")
            with suppress(*(() if strict else (DataError,))):
                anchor = anchor_of(name, schema)
                members.setdefault((image_of(anchor, schema), anchor), {})[name] = kind
    return [Group(*owners, kinds, schema.stale) for owners, kinds in members.items()]


def image_of(name: str, schema: Schema) -> str:
    """The image that a column of boxes, keypoints or masks lies on."""
    of, images = schema[name].of, schema.named(Image) or schema.named(Mask)
    if of in schema.named(Boxes) and not isinstance(schema[name], Boxes):
        return image_of(of, schema)
    if of in schema.named(Image, Mask):
        return of
    if of is None and (len(images) == 1 or "image" in images):
        return "image" if "image" in images else images[0]
    raise _astray(name, schema, "images", images)


def with_owner(name: str, kind: Objects, schema: Schema) -> Objects:
    """The kind for a new column. Where no column has the name of its default owner, it belongs to the only one."""
    if kind.of != type(kind)().of or (kind.of in schema and kind.of != name):
        return kind
    after = Schema({**schema, name: replace(kind, of=None)})
    try:
        return replace(kind, of=(anchor_of if isinstance(kind, PerObject) else image_of)(name, after))
    except DataError:
        # It may be cast later.
        return replace(kind, of=None)


def owners_among(schema: Schema, kept: Collection[str]) -> dict[str, str]:
    """For each column of objects whose owner is not kept, a column that can take its place."""
    owners = {}
    for group in groups_of(schema):
        placed = [name for name, kind in group.kinds.items() if name in kept and not isinstance(kind, PerObject)]
        for name, kind in group.kinds.items():
            if kind.of not in kept and placed:
                owners[name] = placed[0] if isinstance(kind, PerObject) else group.image
    return owners


def anchor_of(name: str, schema: Schema) -> str:
    """The anchor of a column's group."""
    kind = schema[name]
    if isinstance(kind, Boxes):
        return name
    if isinstance(kind, PerObject):
        placed = schema.named(Boxes, ObjectMasks, Keypoints)
        if (kind.of or "boxes") in placed:
            return anchor_of(kind.of or "boxes", schema)
        if kind.of is None and len(anchors := {anchor_of(each, schema) for each in placed}) == 1:
            return anchors.pop()
        raise _astray(name, schema, "boxes, masks or keypoints", placed)
    if kind.of in schema.named(Boxes):
        return kind.of
    image = image_of(name, schema)
    if boxes := [each for each in schema.named(Boxes) if image_of(each, schema) == image]:
        if len(boxes) > 1 and "boxes" not in boxes:
            raise _astray(name, schema, "boxes of its image", boxes)
        return "boxes" if "boxes" in boxes else boxes[0]
    others = (*schema.named(ObjectMasks), *schema.named(Keypoints))
    return next(each for each in others if image_of(each, schema) == image)


def _astray(name: str, schema: Schema, what: str, choices: Iterable[str]) -> DataError:
    kind, names = schema[name], list(choices)
    owner = f"belongs to {kind.of!r}" if kind.of else "does not say what it belongs to"
    if names:
        advice = f"Name one, as in cast({name}=stoker.{type(kind).__name__}(of={names[0]!r})), or drop {name!r}."
    elif schema.named(Volume):
        advice = f"Objects cannot follow a volume, so give {name!r} a kind of your own, or drop it."
    else:
        advice = f"Keep that column, or drop {name!r}."
    return DataError(f"column {name!r} {owner}, and the columns of {what} are {names}. {advice}")
