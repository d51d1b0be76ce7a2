"""Which columns are images and which volumes, and which columns have to follow each of them."""

from collections.abc import Collection

from stoker.columns.kinds import Image, Mask, Raster, Volume, follows
from stoker.columns.objects.groups import groups_of
from stoker.columns.schema import Schema
from stoker.core.errors import DataError


def axes_of(schema: Schema) -> dict[str, int]:
    """For each column of pixels: 3 if it is a volume or the mask of one, and otherwise 2."""
    images, volumes = schema.named(Image), schema.named(Volume)
    axes = {}
    for name in schema.named(Raster):
        kind = schema[name]
        if not isinstance(kind, Mask):
            is_deep = name in volumes
        elif kind.of in (*images, *volumes):
            is_deep = kind.of in volumes
        elif kind.shape is None:
            is_deep = bool(volumes) and not images
        else:
            is_deep = len(kind.shape) == 3 and bool(volumes or not images)
        axes[name] = 3 if is_deep else 2
    return axes


def followers_of(schema: Schema, moved: Collection[str]) -> dict[str, str]:
    """The columns that have to follow when these are moved, each with the column that it belongs to."""
    axes = axes_of(schema)
    of_objects = {name: group.image for group in groups_of(schema, strict=True) for name in group.kinds}
    if deep := [name for name, image in of_objects.items() if axes[image] == 3]:
        raise DataError(
            f"column {deep[0]!r} cannot follow {of_objects[deep[0]]!r}: objects lie on images, not volumes."
        )
    owners = {
        name: of_objects.get(name) or _owner(name, schema, axes)
        for name, kind in schema.items()
        if follows(kind) or (kind.of and name in axes)
    }
    return {name: owner for name, owner in owners.items() if not set(moved).isdisjoint(_owners_above(name, owners))}


def _owners_above(name: str, owners: dict[str, str]) -> tuple[str, ...]:
    """A column's owner, that one's owner, and so on."""
    chain = [name]
    while chain[-1] in owners:
        chain.append(owners[chain[-1]])
        if chain[-1] in chain[:-1]:
            raise DataError(f"the columns {chain[:-1]} belong to each other in a circle. Leave of= out of one.")
    return tuple(chain[1:])


def _owner(name: str, schema: Schema, axes: dict[str, int]) -> str:
    kind, pictures = schema[name], schema.named(Image, Volume) or tuple(axes)
    owner = kind.of or (pictures[0] if len(pictures) == 1 else "image")
    if owner not in axes or axes.get(name, axes[owner]) != axes[owner]:
        problem = f"belongs to {kind.of!r}, which it cannot follow" if kind.of else "does not say what it belongs to"
        raise DataError(
            f"column {name!r} {problem}. The images, volumes and masks are {list(axes)}. "
            f"Name one, as in cast({name}={type(kind).__name__}(of={next(iter(axes), 'image')!r})), or drop the column."
        )
    return owner
