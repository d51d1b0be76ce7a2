"""Several views of each picture, from one decode."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Kind, Mask, Volume
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import PerObject
from stoker.columns.pairs.kinds import unrelated
from stoker.columns.running import Chain
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits, traits_of, within
from stoker.columns.views.forking import Branch, Forking
from stoker.columns.views.stacks import ImageStack
from stoker.core.arguments import settle
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import common_shape
from stoker.transforms.colour.erasing import RandomErasing
from stoker.transforms.colour.normalize import Normalize
from stoker.transforms.geometry.flip import RandomDepthFlip, RandomHorizontalFlip, RandomVerticalFlip
from stoker.transforms.geometry.spacing import SPACING, Spacing, spaced_volume

Steps = tuple[Any, ...]
_FLIPS = (RandomHorizontalFlip, RandomVerticalFlip, RandomDepthFlip)


@dataclass(frozen=True, init=False, repr=False)
class Views:
    """Replace an image with several views of it, each through transforms of its own. The image is decoded once.

    Each view's random draws follow from the sample and the view's name, and a view that `fields` leaves out is not
    made. Transforms before this one are shared. Those after it act on every view, and draw anew for each.

    What belongs to the image moves with each view, under that view's name: `a_mask`, `a_boxes`, `a_labels`.

    Args:
        column: The image or volume. By default the only one, or the one named `image`. Others stay as they are.
        views: A list of transforms for each new column, as `Dataset.transform` takes them. An empty one gives the image
            itself. A list of such lists gives one column, shaped (views, height, width, channels). That is only for
            an image that no other column belongs to.

    >>> import numpy as np, stoker
    >>> from stoker import transforms as T
    >>> data = stoker.from_arrays(image=np.zeros((4, 60, 80, 3), "uint8")).cast(image=stoker.Image())
    >>> data = data.transform(T.Views(large=[T.RandomCrop(32)], small=[[T.RandomCrop(16)]] * 8), T.Normalize())
    >>> data[0]["large"].shape, data[0]["small"].shape
    ((32, 32, 3), (8, 16, 16, 3))
    """

    views: Mapping[str, Steps]
    column: str | None

    def __init__(self, /, *, column: str | None = None, **views: Any) -> None:
        if list(views) == ["views"] and isinstance(views["views"], Mapping):
            # `dataclasses.replace` and saved steps give the fields.
            views = dict(views["views"])
        if not views or not isinstance(column, str | None):
            raise TypeError("Views takes a named list of transforms for each view, as in Views(a=[...], b=[...]).")
        settle(self, views={name: _listed(name, given) for name, given in views.items()}, column=column)

    def __hash__(self) -> int:
        return hash((tuple(sorted(self.views)), self.column))

    def __repr__(self) -> str:
        shown = [f"column={self.column!r}"] if self.column else []
        return f"Views({', '.join([*shown, *(f'{name}={_shown(given)}' for name, given in self.views.items())])})"

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        picture, family, seen = self._columns(schema)
        inside = Schema({name: schema[name] for name in seen}, schema)
        views = [_branch(name, given, inside, picture, family) for name, given in self.views.items()]
        writes: dict[str, Kind] = {}
        for name, kind in (item for _, kinds in views for item in kinds.items()):
            if name in writes or (name in schema and name not in family):
                raise DataError(f"Views would make {name!r}, and another column has that name. Rename one of them.")
            writes[name] = kind
        pixels = {name: (isinstance(schema[name], Mask), axes) for name, axes in axes_of(inside).items()}
        run = Forking([branch for branch, _ in views], pixels)
        actions = [step.action for step in run.steps]
        needed = [name for action in actions for name in action.reads or ()]
        needed += [guide for action in actions for own in (action.guides or {}).values() for guide in own]
        reads = tuple(dict.fromkeys([*family, *(name for name in needed if name in schema or schema.open)]))
        is_random = any(branch.is_random for branch, _ in views)
        return Action(
            run,
            None if any(action.reads is None for action in actions) else reads,
            writes,
            removes=family,
            random=run.asks_for_rows or is_random,
            deferred=True,
        )

    @property
    def __traits__(self) -> Traits:
        parts = tuple(step for given in self.views.values() for steps in _chains(given) for step in steps)
        return Traits(self._suited, parts=parts, origin=self._origin)

    def _suited(self, data: Training) -> "Views":
        """Each chain as a dataset takes it, which translates other libraries' transforms and checks every step."""
        seen = self._columns(data.schema)[2]
        data = data if len(seen) == len(data.schema) else data.select(*seen)
        before = len(data.tree.steps())

        def taken(given: Steps) -> Steps:
            if not _is_stack(given):
                return tuple(data.transform(*given).tree.steps()[before:])
            made = {first: taken(given[first]) for first in set(map(given.index, given))}
            return tuple(made[given.index(steps)] for steps in given)

        return Views(column=self.column, views={name: taken(given) for name, given in self.views.items()})

    def _origin(self, name: str, schema: Schema) -> tuple[str, Steps]:
        if name in self.views:
            return self._columns(schema)[0], max(_chains(self.views[name]), key=len)
        view = max((view for view in self.views if name.startswith(f"{view}_")), key=len)
        source = name.removeprefix(f"{view}_")
        return source, self.views[view] if source in schema.named(Image, Volume) else ()

    def _columns(self, schema: Schema) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        """The picture, the columns that go with it, and all that its chains see."""
        pictures = schema.named(Image, Volume)
        owned = followers_of(schema, pictures) if pictures else {}
        leaders = [name for name in pictures if name not in owned and not isinstance(schema[name], ImageStack)]
        usual = leaders[0] if len(leaders) == 1 else "image"
        if (picture := self.column or usual) not in leaders:
            advice = "Choose one with column=." if leaders else "Declare one with data.cast(name=stoker.Image())."
            raise DataError(f"Views acts on one image or volume that belongs to no other. Here: {leaders}. {advice}")
        loose = [name for name in schema.named(Mask) if schema[name].of is None]
        if loose and usual not in leaders:
            raise DataError(f"Views cannot tell whose mask {loose[0]!r} is. Say so with stoker.Mask(of={picture!r}).")
        own = {picture, *(loose if picture == usual else ())}
        own |= {*followers_of(schema, own), *([SPACING] if spaced_volume(schema) in own else ())}
        others = {*axes_of(schema), *owned} - own
        return picture, tuple(name for name in schema if name in own), tuple(n for n in schema if n not in others)


def _listed(name: str, given: Any) -> Steps:
    """A chain or a stack of chains, as tuples. One transform by itself, such as a Compose, is a chain."""
    items = tuple(given) if isinstance(given, list | tuple) else (given,)
    steps = tuple(tuple(item) if isinstance(item, list | tuple) else item for item in items)
    is_mixed = len({isinstance(item, tuple) for item in steps}) > 1
    if is_mixed or not all(_is_step(step) for chain in _chains(steps) for step in chain):
        raise TypeError(f"{name}= must be a list of transforms, or a list of such lists; got {given!r}.")
    if len(steps) > 1 and not _is_stack(steps) and all(describe(step) == "Compose" for step in steps):
        raise TypeError(
            f"{name}= has several Composes, which may be several views or one chain. "
            "For views, put each in a list of its own, as in [[compose]] * 8. For one chain, put them in one Compose."
        )
    return steps


def _is_step(step: Any) -> bool:
    return not isinstance(step, type) and (callable(step) or hasattr(step, "bind"))


def _is_stack(given: Steps) -> bool:
    return bool(given) and isinstance(given[0], tuple)


def _chains(given: Steps) -> Sequence[Steps]:
    return given if _is_stack(given) else (given,)


def _shown(given: Steps) -> str:
    if _is_stack(given) and given.count(given[0]) == len(given) > 1:
        return f"[{_shown(given[0])}] * {len(given)}"
    return f"[{', '.join(map(_shown if _is_stack(given) else repr, given))}]"


def _branch(
    name: str, given: Steps, schema: Schema, picture: str, family: tuple[str, ...]
) -> tuple[Branch, dict[str, Kind]]:
    """One name's chains, and the kinds of the columns that they give."""
    listed = _chains(given)
    steps = list(within([step for chain in listed for step in chain]))
    is_users = any(not type(step).__module__.startswith("stoker.") for step in steps)
    by_sample = not (is_users or any(traits_of(step).mixes for step in steps))
    places: dict[int, list[int]] = {}
    for place, chain in enumerate(listed):
        places.setdefault(listed.index(chain) if by_sample else place, []).append(place)
    chains = [(_bound(listed[first], schema, picture), own) for first, own in places.items()]
    actions = [step.action for chain, _ in chains for step in chain.steps]
    is_eager = is_users or not all(map(_fuses, listed)) or not all(action.deferred for action in actions)
    sure = sum(type(step) in _FLIPS and step.p in (0, 1) for first in places for step in listed[first])
    is_random = sum(action.random for action in actions) > sure
    made = list(dict.fromkeys([*family, *(column for action in actions for column in action.writes or ())]))
    if _is_stack(given):
        kind = _stacked_kind(name, len(given), [chain.schema[picture] for chain, _ in chains], picture, made)
        return Branch(name, chains, len(given), {name: picture}, is_eager, is_random), {name: kind}
    after = chains[0][0].schema
    names = {column: name if column == picture else f"{name}_{column}" for column in made if column in after}
    columns = {new: old for old, new in names.items()}
    return Branch(name, chains, 0, columns, is_eager, is_random), _renamed(after, names, picture)


def _fuses(chain: Steps) -> bool:
    """Whether it can wait for the pixels to its end, and beyond. Nothing but erasing can follow a `Normalize`."""
    steps = list(within(chain))
    for last in ([Normalize, RandomErasing], [Normalize]):
        if list(map(type, chain[-len(last) :])) == last:
            del steps[-len(last) :]
    traits = map(traits_of, steps)
    return RandomErasing not in map(type, steps) and not any(own.code or own.recodes or own.mixes for own in traits)


def _bound(steps: Steps, schema: Schema, picture: str) -> Chain:
    chain = Chain(schema)
    for step in steps:
        action = step.bind(chain.schema)
        if action.writes is None:
            raise DataError(f"{describe(step)} must say what it writes, in Action(writes=), to run in Views.")
        chain.add(describe(step), action)
        if picture not in chain.schema:
            raise DataError(f"{describe(step)} removes {picture!r}, so it cannot run in Views.")
    return chain


def _renamed(schema: Schema, names: dict[str, str], picture: str) -> dict[str, Kind]:
    """The kinds of one view's columns, each of which says whose it is."""
    owners = dict.fromkeys(schema.named(Mask), picture) | followers_of(schema, names)
    for group in groups_of(schema):
        owners |= {name: group.anchor for name, kind in group.kinds.items() if isinstance(kind, PerObject)}
    kinds = {new: copy.copy(schema[old]) for old, new in names.items()}
    for old, new in names.items():
        if owner := names.get(schema[old].of or "") or names.get(owners.get(old, "")):
            settle(kinds[new], of=owner)
    kinds[names[picture]] = unrelated(kinds[names[picture]])
    if SPACING in names and spaced_volume(schema):
        kinds[names[SPACING]] = Spacing((3,), schema[SPACING].dtype, of=names[picture])
    return kinds


def _stacked_kind(name: str, count: int, kinds: list[Kind], picture: str, made: list[str]) -> Kind:
    if others := [column for column in made if column != picture or not isinstance(kinds[0], Image)]:
        advice = "" if picture in others else f" Or leave {', '.join(map(repr, others))} out with select."
        raise DataError(
            f"Views stacks only images, and {name!r} would need {others[0]!r} for each of its views. "
            f"Give each view a name, as in Views(a=[...], b=[...]).{advice}"
        )
    shapes, dtypes = [kind.shape or (None,) * 3 for kind in kinds], {kind.dtype for kind in kinds}
    if any(len(set(each) - {None}) > 1 for each in (*zip(*shapes, strict=True), dtypes)):
        raise DataError(f"the views in {name!r} differ, so they cannot be stacked: {kinds}. Name them apart.")
    return ImageStack((count, *common_shape(shapes)), dtypes.pop() if len(dtypes) == 1 else None)
