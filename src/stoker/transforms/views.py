"""Several views of each picture, from one decode."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.deferred import Stacked, interleaved, realized_together
from stoker.columns.further_rows import Draws, Upstream
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Kind, Mask, Volume
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import PerObject
from stoker.columns.pending import Pending
from stoker.columns.running import Chain, InnerDraw, Nested, Run, Wanted
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits, traits_of
from stoker.columns.views.stacks import ImageStack
from stoker.core import work
from stoker.core.arguments import settle
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at
from stoker.core.protocols import describe
from stoker.core.values import Batch, Indices, common_shape
from stoker.transforms.geometry.spacing import SPACING, spaced_volume

Steps = tuple[Any, ...]


@dataclass(frozen=True, init=False, repr=False)
class Views:
    """Replace an image with several views of it, each through transforms of its own. The image is decoded once.

    Each view's random draws follow from the sample and the view's name, and a view that `fields` leaves out is not
    made. Transforms before this one are shared. Those after it act on all the views, with one draw for a sample.

    What belongs to the image moves with each view, under that view's name: `a_mask`, `a_boxes`, `a_labels`.

    Args:
        column: The image or volume. By default the only one, or the one named `image`. Others stay as they are.
        views: A list of transforms for each new column, as `Dataset.transform` takes them. An empty one gives the image
            itself. A list of such lists gives one column, shaped (views, height, width, channels). That is only for
            an image that no other column belongs to.

    >>> import stoker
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
            raise TypeError("Views takes a list of transforms for each view, as in Views(a=[...], b=[...]).")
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
        views = [_View(name, given, inside, picture, family) for name, given in self.views.items()]
        writes: dict[str, Kind] = {}
        for name, kind in (item for view in views for item in view.kinds.items()):
            if name in writes or (name in schema and name not in family):
                raise DataError(f"Views would make {name!r}, and another column has that name. Rename one of them.")
            writes[name] = kind
        actions = [step.action for view in views for run in view.runs for step in run.chain.steps]
        needed = [name for action in actions for name in action.reads or ()]
        needed += [guide for action in actions for own in (action.guides or {}).values() for guide in own]
        reads = tuple(dict.fromkeys([*family, *(name for name in needed if name in schema or schema.open)]))
        axes = axes_of(schema)
        run = _Forking(views, {name: (isinstance(schema[name], Mask), axes[name]) for name in family if name in axes})
        return Action(
            run,
            None if any(action.reads is None for action in actions) else reads,
            writes,
            removes=family,
            random=run.asks_for_rows or any(action.random for action in actions),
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


def _within(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        yield from _within(traits_of(step).parts)


class _Run(NamedTuple):
    """A chain, and the places in its stack that it makes in one go, as if of a batch that many times as large."""

    chain: Chain
    places: list[int]


class _View:
    """One name's chains. `kinds` are the columns that they give, and `names` what those are called inside."""

    def __init__(self, name: str, given: Steps, schema: Schema, picture: str, family: tuple[str, ...]) -> None:
        self.name, self.picture, self.count = name, picture, len(given) if _is_stack(given) else 0
        steps = list(_within([step for chain in _chains(given) for step in chain]))
        is_users = any(not type(step).__module__.startswith("stoker.") for step in steps)
        #: It needs pixels midway, which it would decode for itself.
        self.is_eager = is_users or any(traits_of(step).code for step in steps)
        by_sample = not (is_users or any(traits_of(step).mixes for step in steps))
        runs: dict[int, _Run] = {}
        for place, chain in enumerate(_chains(given)):
            first = _chains(given).index(chain) if by_sample else place
            runs[first] = runs.get(first) or _Run(self._bound(chain, schema), [])
            runs[first].places.append(place)
        self.runs = list(runs.values())
        actions = [step.action for run in self.runs for step in run.chain.steps]
        self.is_eager |= not all(action.deferred for action in actions)
        after = self.runs[0].chain.schema
        made = dict.fromkeys([*family, *(column for action in actions for column in action.writes or ())])
        if self.count:
            self.names, self.kinds = {name: picture}, {name: self._stacked_kind(list(made))}
            return
        outside = {column: name if column == picture else f"{name}_{column}" for column in made if column in after}
        self.names = {new: old for old, new in outside.items()}
        owners = dict.fromkeys(after.named(Mask), picture) | followers_of(after, list(outside))
        for group in groups_of(after):
            owners |= {each: group.anchor for each, kind in group.kinds.items() if isinstance(kind, PerObject)}
        self.kinds = {new: copy.copy(after[old]) for old, new in outside.items()}
        for new, old in self.names.items():
            if owner := outside.get(after[old].of or "") or outside.get(owners.get(old, "")):
                settle(self.kinds[new], of=owner)

    def _bound(self, steps: Steps, schema: Schema) -> Chain:
        chain = Chain(schema)
        for step in steps:
            action = step.bind(chain.schema)
            if action.writes is None:
                raise DataError(f"{describe(step)} must say what it writes, in Action(writes=), to run in Views.")
            chain.add(describe(step), action)
        if self.picture not in chain.schema:
            raise DataError(f"the transforms of the view {self.name!r} remove {self.picture!r}.")
        return chain

    def _stacked_kind(self, made: list[str]) -> Kind:
        kinds = [run.chain.schema[self.picture] for run in self.runs]
        if others := [column for column in made if column != self.picture or not isinstance(kinds[0], Image)]:
            raise DataError(
                f"Views stacks only images, and {self.name!r} would need {others[0]!r} for each of its views. Give "
                f"each view a name, as in Views(a=[...], b=[...]), or leave {others[0]!r} out with select."
            )
        shapes, dtypes = [kind.shape or (None,) * 3 for kind in kinds], {kind.dtype for kind in kinds}
        if any(len(set(each) - {None}) > 1 for each in (*zip(*shapes, strict=True), dtypes)):
            raise DataError(f"the views in {self.name!r} differ, so they cannot be stacked: {kinds}. Name them apart.")
        return ImageStack((self.count, *common_shape(shapes)), dtypes.pop() if len(dtypes) == 1 else None)


class _Forking(Nested):
    """Runs each wanted view on forks of the columns in `pixels`, which says if each is a mask, and gives its axes."""

    def __init__(self, views: list[_View], pixels: dict[str, tuple[bool, int]]) -> None:
        self._views, self._pixels = views, pixels
        self.asks_for_rows = any(step.asks_for_rows for view in views for run in view.runs for step in run.chain.steps)

    def __call__(self, batch: Batch, keys: Keys) -> Batch:
        rows = np.arange(len(batch[self._views[0].picture]))
        return self.runner(None, None)(batch, keys, rows, InnerDraw(keys, 0, work.current().positions))

    def runner(self, wanted: Wanted, upstream: Upstream | None) -> Callable[[Batch, Keys, Indices, Draws], Batch]:
        plans: list[tuple[_View, dict[str, str], list[tuple[Wanted, list[Run]]]]] = []
        for view in self._views:
            if names := {new: old for new, old in view.names.items() if wanted is None or new in wanted}:
                plans.append((view, names, [run.chain.runs(frozenset(names.values()), upstream) for run in view.runs]))
        needed = [needs for _, _, own in plans for needs, _ in own]
        pixels = [name for name in self._pixels if any(needs is None or name in needs for needs in needed)]
        is_eager = any(view.is_eager and not self._pixels.keys().isdisjoint(names.values()) for view, names, _ in plans)

        def run(batch: Batch, keys: Keys, rows: Indices, draw: Draws) -> Batch:
            given = {name: batch[name] for name in pixels}
            given = realized_together(given) if is_eager else given
            forks = {name: _fork(values, *self._pixels[name]) for name, values in given.items()}
            made: Batch = {}
            for view, names, own in plans:
                pieces = [
                    _through(steps, needs, batch | forks, rows, draw, _keys(view.name, each.places, keys), each.places)
                    for each, (needs, steps) in zip(view.runs, own, strict=True)
                ]
                if not view.count:
                    made |= {new: pieces[0][old] for new, old in names.items()}
                    continue
                slots = [Stacked.slots_of(np.arange(len(rows)), view.count, each.places) for each in view.runs]
                images = [piece[view.picture] for piece in pieces]
                images = [each if isinstance(each, Pending) else Pending.around(each) for each in images]
                made[view.name] = Stacked(interleaved(slots, images, len(rows) * view.count), view.count)
            return made

        return run


def _fork(values: Any, is_mask: bool, axes: int) -> Pending:
    is_ready = isinstance(values, Pending) and (values.is_mask, values.axes) == (is_mask, axes)
    return (values if is_ready else Pending.around(values, is_mask, axes)).fork(1)[0]


def _keys(name: str, places: list[int], keys: Keys) -> Keys:
    """For each sample in turn, the key of each of these views."""
    return np.stack([keys_at(key_of("view", name, place), keys) for place in places], axis=1).ravel()


def _through(
    steps: list[Run], needs: Wanted, batch: Batch, rows: Indices, draw: Draws, keys: Keys, places: list[int]
) -> Batch:
    """The batch after a chain, with each sample once for each place."""
    count, positions = len(places), draw.positions
    piece = {name: values for name, values in batch.items() if needs is None or name in needs}
    if count > 1:
        piece = {name: _repeated(values, count) for name, values in piece.items()}
        rows, positions = rows.repeat(count), np.repeat(positions, count)
    for step in steps:
        piece = step(piece, rows, InnerDraw(keys, draw.epoch, positions))
    return piece


def _repeated(values: Any, count: int) -> Any:
    if isinstance(values, Pending):
        return values.repeated(count)
    return values.repeat(count, 0) if isinstance(values, np.ndarray) else [v for v in values for _ in range(count)]
