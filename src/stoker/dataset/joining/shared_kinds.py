"""The kinds that the parts of a concat share."""

from collections.abc import Sequence
from dataclasses import fields, replace

from stoker.columns.kinds import Image, Kind, Plain, Volume
from stoker.columns.objects.kinds import Keypoints, PerObject
from stoker.columns.objects.uncast import declared, is_undeclared
from stoker.columns.schema import Schema
from stoker.columns.widening import check_widening, with_mixed_scales
from stoker.core.arguments import settle
from stoker.core.errors import DataError, some
from stoker.core.values import common_shape, shared_type
from stoker.dataset.nodes.stamps import stamp_of

#: The fields of a kind that parts may state differently. Any other, as of a user's own kind, has to be equal.
_MERGED = ("shape", "dtype", "classes", "categories", "of")


def shared_kind(name: str, schemas: list[Schema]) -> Kind:
    kinds = [schema[name] for schema in schemas]
    # A concat in a loop asks this for every part.
    if all(type(kind) is Plain and vars(kind) == vars(kinds[0]) for kind in kinds) and not kinds[0].of:
        return kinds[0]
    refit = "Fit the step once, and give it to every part or to their union."
    lists = [kind.classes or () for kind in kinds]
    longest = max(lists, key=len)
    # Single numbers mean the same where one part only has further classes. Multi-hot rows would differ in width.
    if all(kind.shape == () or (isinstance(kind, PerObject) and len(kind.shape or ()) < 2) for kind in kinds):
        lists = [longest if names == longest[: len(names)] else names for names in lists]
    classes = _agreed(name, "classes", lists, "Read them all with the same classes=[...].")
    _agreed(name, "categories", [getattr(kind, "categories", None) for kind in kinds], refit)
    tokens = _agreed(name, "tokens", [kind.tokens for kind in kinds], refit)
    dtypes = {kind.dtype for kind in kinds}
    known = dtypes - {None}
    are_scaled = isinstance(kinds[0], Image) or (isinstance(kinds[0], Volume) and "uint8" in known)
    clashing = len(known) > 1 and (are_scaled or bool(known & {"str", "bytes"}))
    if clashing or len({type(kind) for kind in kinds}) > 1:
        raise DataError(f"cannot concat: column {name!r} differs between the datasets: {some(dict.fromkeys(kinds))}.")
    for own in fields(kinds[0]):
        if own.name not in _MERGED and own.compare:
            values = [getattr(kind, own.name) for kind in kinds]
            if other := [value for value in values[1:] if stamp_of(value, True) != stamp_of(values[0], True)]:
                raise DataError(
                    f"cannot concat: column {name!r} has {own.name}={values[0]!r} in one dataset, and "
                    f"{other[0]!r} in another. Cast them all to the same kind."
                )
    if isinstance(kinds[0], Keypoints) and len({kind.shape[1] for kind in kinds if kind.shape} - {None}) > 1:
        raise DataError(f"cannot concat: the objects in {name!r} have different numbers of points: {some(kinds)}.")
    shapes = [kind.shape for kind in kinds if kind.shape is not None]
    shape = common_shape(shapes) if len(shapes) == len(kinds) and len(set(map(len, shapes))) == 1 else None
    dtype = None if None in dtypes else shared_type(dtypes, f"column {name!r}")
    mixed = check_widening(f"column {name!r}", known, len(shape or ())) or any(kind.mixed_scales for kind in kinds)
    shared = replace(kinds[0], shape=shape, dtype=dtype, classes=classes, of=_shared_owner(name, schemas))
    settle(shared, tokens=tokens or (), header_of=next(filter(None, (kind.header_of for kind in kinds)), None))
    shared = shared if any(map(is_undeclared, kinds)) else declared(shared, kinds)
    return with_mixed_scales(shared) if mixed else shared


def _shared_owner(name: str, schemas: list[Schema]) -> str | None:
    """The column that this one belongs to, if any part names it. The others have to mean the same one."""
    named = next(filter(None, (schema[name].of for schema in schemas)), None)
    for schema in schemas if named else ():
        pictures = schema.named(Image, Volume)
        by_default = None if name in pictures else pictures[0] if len(pictures) == 1 else "image"
        if (schema[name].of or by_default) != named:
            raise DataError(
                f"cannot concat: column {name!r} has of={named!r} in one dataset, and of={schema[name].of!r} in "
                "another, so it would follow different columns. Cast them all with the same of=."
            )
    return named


def _agreed(name: str, what: str, lists: Sequence[tuple[str, ...] | None], advice: str) -> tuple[str, ...] | None:
    """What a column's numbers stand for, in all the parts that say."""
    found = list(dict.fromkeys(filter(None, lists)))
    if len(found) > 1:
        raise DataError(
            f"cannot concat: the {what} of {name!r} differ, so one number would mean two things.\n"
            f"  One has {some(found[0])}; another has {some(found[1])}.\n  {advice}"
        )
    return found[0] if found else None
