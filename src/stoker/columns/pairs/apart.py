"""Running a transform once for each view or unrelated image, with draws of its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.action import Action, Step
from stoker.columns.belonging import followers_of
from stoker.columns.deferred import Stacked
from stoker.columns.further_rows import Draws, Upstream
from stoker.columns.kinds import Image, Mask, Plain, Raster, Volume
from stoker.columns.objects.groups import groups_of
from stoker.columns.pairs.kinds import Unrelated, UnrelatedVolume
from stoker.columns.running import Bound, Nested, Wanted
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of, within
from stoker.columns.views.forking import as_pending
from stoker.columns.views.stacks import ImageStack, view_keys
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at
from stoker.core.protocols import describe
from stoker.core.values import Batch, Indices


def bound_to(step: Step, schema: Schema) -> Action:
    """`step.bind`. A step for images takes each unrelated one, and each view of a stack, with what belongs to it."""
    if not (apart := schema.named(Unrelated, UnrelatedVolume, ImageStack)):
        return step.bind(schema)
    stacks = {name: kind for name, kind in schema.items() if isinstance(kind, ImageStack)}
    flat = Schema({**schema, **{name: kind.view for name, kind in stacks.items()}}, schema)
    parts = list(within([step]))
    is_wrapped = any(traits_of(part).code for part in parts) and not any(traits_of(part).mixes for part in parts)
    if _takes_one(parts, is_wrapped, schema):
        families = _families(schema, apart, {})
        # Each sees the plain columns too, among which may be boxes that were never cast.
        plain = families[""].intersection(schema.named(Plain)).difference(followers_of(schema, schema.named(Image)))
        seen = {name: Schema({n: flat[n] for n in flat if n in own | plain}, flat) for name, own in families.items()}
        steps = {name: _narrowed(step, own) for name, own in seen.items() if own.named(Image)}
        actions = {name: own.bind(seen[name]) for name, own in steps.items() if own}
    else:
        action = step.bind(schema)
        written = tuple(name for name in apart if name in (action.writes or ()))
        stacked = [name for name in written if name in stacks]
        if not (action.deferred or is_wrapped if stacked else written and action.columnwise):
            return action
        if stacked and (not (action.columnwise or is_wrapped) or Bound("", action).asks_for_rows):
            raise DataError(
                f"{describe(step)} cannot act on {stacked[0]!r}, which stacks several views. "
                "Put it in the chains of T.Views, or name other images in columns=."
            )
        families = _families(schema, written, action.guides or {})
        actions = dict.fromkeys(families, step.bind(flat) if stacked else action)
    writes = {name: kind for action in actions.values() for name, kind in (action.writes or {}).items()}
    writes |= {name: kind.with_view(writes[name]) for name, kind in stacks.items() if name in writes}
    if followed := [name for name in stacks if len(families.get(name, ())) > 1]:
        other = min(families[followed[0]] - {followed[0]})
        raise DataError(f"{other!r} cannot follow {followed[0]!r}, which stacks several views. Give each view a name.")
    run = _Apart({name: (Bound(describe(step), own), families[name], name in stacks) for name, own in actions.items()})
    reads = tuple(dict.fromkeys(name for action in actions.values() for name in action.reads or ()))
    guides = {name: own for action in actions.values() for name, own in (action.guides or {}).items()}
    first = next(iter(actions.values()))
    return replace(first, run=run, reads=first.reads and reads, writes=writes, guides=guides, further=0)


def _takes_one(parts: list[Any], is_wrapped: bool, schema: Schema) -> bool:
    """Whether a step can act on only one image: another library's, or a crop that goes by boxes."""
    if any(getattr(part, "columns", None) or getattr(part, "boxes", None) for part in parts):
        return is_wrapped and len(parts) == 1 and set(parts[0].columns) <= set(schema.named(Image))
    if is_wrapped or not any(describe(part) == "RandomIoUCrop" for part in parts):
        return is_wrapped
    boxed = {group.image for group in groups_of(schema)}
    return all(name in boxed or schema[name].of for name in schema.named(Image))


def _narrowed(step: Any, schema: Schema) -> Any:
    """The step for those of its `columns` that are here, if any are."""
    if not getattr(step, "columns", None):
        return step
    return replace(step, columns=own) if (own := [name for name in step.columns if name in schema]) else None


def _families(schema: Schema, apart: tuple[str, ...], guides: Any) -> dict[str, frozenset[str]]:
    """Each of these images with the columns that go with it, and under "" all others."""
    pictures = schema.named(Image, Volume)
    loose = [name for name in schema.named(Mask) if not schema[name].of]
    families = {}
    for name in apart:
        own = [name, *(loose if name == "image" or len(pictures) == 1 else ())]
        guided = (each for each in guides if name in guides[each] and not isinstance(schema.get(each), Raster))
        families[name] = frozenset([*own, *followers_of(schema, own), *guided])
    return families | {"": frozenset(schema).difference(*families.values())}


class _OwnDraw(NamedTuple):
    own: Keys
    epoch: int
    positions: Any

    def keys(self, purpose: int | str) -> Keys:
        return keys_at(key_of(purpose), self.own) if purpose else self.own


class _Apart(Nested):
    """For each family: the step, its columns, and whether it is a stack."""

    def __init__(self, families: dict[str, tuple[Bound, frozenset[str], bool]]) -> None:
        self._families = families
        self.asks_for_rows = any(bound.asks_for_rows for bound, _, _ in families.values())

    def __call__(self, batch: Batch, keys: Keys) -> Batch:
        rows = np.arange(len(next(iter(batch.values()))))
        return self.runner(frozenset(batch), None)(batch, keys, rows, _OwnDraw(keys, 0, rows))

    def runner(self, wanted: Wanted, upstream: Upstream | None) -> Callable[[Batch, Keys, Indices, Draws], Batch]:
        plans = []
        for name, (bound, own, is_stack) in self._families.items():
            if own := own.intersection(bound.action.writes or (), own if wanted is None else wanted):
                plans.append((name, own, is_stack, bound.runner(own, upstream)))

        def run(batch: Batch, keys: Keys, rows: Indices, draw: Draws) -> Batch:
            made: Batch = {}
            for name, own, is_stack, step in plans:
                if is_stack:
                    views, count = (stack := Stacked.around(batch[name])).views, stack.count
                    each = _OwnDraw(view_keys(name, range(count), keys), draw.epoch, np.repeat(draw.positions, count))
                    views = step({name: views}, rows.repeat(count), each)[name]
                    made[name] = Stacked(as_pending(views), count)
                else:
                    drawn = keys_at(key_of("unrelated", name), keys) if name else keys
                    changed = step(dict(batch), rows, _OwnDraw(drawn, draw.epoch, draw.positions))
                    made |= {column: changed[column] for column in own}
            return made

        return run
