"""Making a batch of torchvision's picture datasets on the engine."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from stoker.columns.pending import Pending
from stoker.core.buffers import Buffers
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.core.work import CURRENT, Crew, Work
from stoker.torch.datasets.folders import Folder, is_folder
from stoker.torch.datasets.in_memory import Arrays, is_in_memory
from stoker.torch.datasets.nesting import copied, located, parts_of
from stoker.torch.draws import Draws, draws_for
from stoker.torch.installed_pillow import in_pillows_order
from stoker.torch.recipe import Recipe, recipe_of
from stoker.torch.recognising import Unsure, stacks, stores
from stoker.torch.replay import Replay, Size, replay_of


def holds_pictures(dataset: Any) -> bool:
    return all(is_folder(part) or is_in_memory(part) for part in parts_of(dataset))


def recognised(part: Any) -> tuple[Folder | Arrays, Recipe]:
    """What reads a dataset's pictures, and what its transform does to them."""
    name, in_memory = type(part).__name__, is_in_memory(part)
    if not (in_memory or is_folder(part)):
        raise Unsure(f"{name} is neither a TensorDataset nor one of torchvision's that stoker knows")
    if hasattr(type(part), "__getitems__") or not stores(part, "transform", "target_transform"):
        raise Unsure(f"{name} overrides how samples are loaded")
    source = Arrays(part) if in_memory else Folder(part)
    return source, part.transform if isinstance(part.transform, Recipe) else recipe_of(part.transform, source.channels)


def frozen(part: Any) -> dict[str, Any]:
    """The attributes of a part's snapshot. Pixels are too many to copy."""
    source, recipe = recognised(part)
    return {"transform": recipe} | {name: copied(vars(part)[name]) for name in source.listings}


_Relabels = dict[int, Callable[[Any], Any]]


@dataclass
class _Run:
    """The pictures of a batch that go through the engine together."""

    source: Folder | Arrays
    recipe: Recipe
    slots: Sequence[int]
    #: Paths, or arrays.
    items: Any

    def __post_init__(self) -> None:
        self.pictures = self.source.unopened(self.items)


class Pictures:
    """Reads the dataset afresh for each batch, as torch does, and so follows edits to its samples or transform.

    Random steps follow a batch's `seed`. Without one they draw from torch's global generator, as torchvision does.
    """

    def __init__(self, dataset: Any, keep: int) -> None:
        self._dataset, self._buffers = dataset, Buffers(keep)

    def batch(
        self, indices: Sequence[Any], collate_fn: Callable[..., Any], seed: int | None, crew: Crew | None = None
    ) -> Any:
        pixels, targets, runs = self._made(indices, seed, crew)
        if isinstance(pixels, np.ndarray) and stacks(collate_fn):
            return [torch.from_numpy(pixels), default_collate(targets)]
        return collate_fn(_samples(pixels, targets, runs))

    def samples(self, indices: Sequence[Any], seed: int) -> list[tuple[Any, Any]]:
        return _samples(*self._made(indices, seed, None))

    def _made(
        self, indices: Sequence[Any], seed: int | None, crew: Crew | None
    ) -> tuple[Array | list[Array], list[Any], list[_Run]]:
        runs, targets, relabels = self._read(indices)
        replays = [replay_of(run.recipe) for run in runs] if seed is None else []
        turns = _turns(runs, replays)
        drawn = _draw_and_relabel(turns, targets, relabels, runs) if turns or relabels else {}
        token = CURRENT.set(Work(crew, self._buffers))
        try:
            parts = []
            for number, run in enumerate(runs):
                part, slots = Pending.of(run.pictures, len(run.slots)), np.array(run.slots)
                if seed is None:
                    parts.append((slots, replays[number].applied(part, map(drawn.get, run.slots))))
                else:
                    parts.append((slots, run.recipe.applied(part, seed, slots)))
            whole = parts[0][1] if isinstance(runs[0].slots, range) else Pending.merged(parts)
            return in_pillows_order(whole).realize(channels_first=True), targets, runs
        except Exception as error:
            raise _as_torchvision_fails(error, runs) from None
        finally:
            CURRENT.reset(token)

    def _read(self, indices: Sequence[Any]) -> tuple[list[_Run], list[Any], _Relabels]:
        """The batch's pictures; and by slot, its labels and their `target_transform`s."""
        if not len(indices):
            raise Unsure("the batch is empty")
        runs: dict[Any, _Run] = {}
        targets: list[Any] = [None] * len(indices)
        relabels: _Relabels = {}
        shares = located(self._dataset, indices, range(len(indices)))
        for number, (part, slots, rows) in enumerate(shares):
            source, recipe = recognised(part)
            items, labels = source.read(rows)
            if part.target_transform is not None:
                relabels.update(dict.fromkeys(slots, part.target_transform))
            if len(shares) == 1:
                return [_Run(source, recipe, range(len(indices)), items)], labels, relabels
            for slot, label in zip(slots, labels, strict=True):
                targets[slot] = label
            # There may be as many folders as pictures, and a run has a cost of its own.
            if (key := recipe if isinstance(source, Folder) else number) in runs:
                slots, items = [*runs[key].slots, *slots], runs[key].items + items
            runs[key] = _Run(source, recipe, slots, items)
        return list(runs.values()), targets, relabels


def _turns(runs: list[_Run], replays: list[Replay]) -> dict[int, tuple[Replay, Size]]:
    """By slot, the pictures that take numbers from torch's generator."""
    turns: dict[int, tuple[Replay, Size]] = {}
    for run, replay in zip(runs, replays, strict=False):
        if replay.most:
            replay.check()
            try:
                turns.update(zip(run.slots, zip(repeat(replay), run.source.sizes(run.pictures)), strict=True))
            except Exception as error:
                raise _as_torchvision_fails(error, runs) from None
    return turns


def _draw_and_relabel(
    turns: dict[int, tuple[Replay, Size]], targets: list[Any], relabels: _Relabels, runs: list[_Run]
) -> dict[int, list[Any]]:
    """Do what uses torch's generator, in the batch's order. A `target_transform` may draw too."""
    drawn = {}
    draws = Draws() if relabels else draws_for(sum(replay.most for replay, _ in turns.values()))
    with closing(draws):
        for slot in sorted(turns.keys() | relabels.keys()):
            if slot in turns:
                replay, size = turns[slot]
                try:
                    drawn[slot] = replay.draw(draws, size)
                except ValueError as error:
                    raise _as_torchvision_fails(error, runs) from None
            if slot in relabels:
                targets[slot] = relabels[slot](targets[slot])
    return drawn


def _samples(pixels: Array | list[Array], targets: list[Any], runs: list[_Run]) -> list[tuple[Any, Any]]:
    from torchvision.tv_tensors import Image

    images: list[Any] = list(map(torch.from_numpy, pixels))
    for slot in (slot for run in runs if run.recipe.wrapped for slot in run.slots):
        images[slot] = Image(images[slot])
    return list(zip(images, targets, strict=True))


def _as_torchvision_fails(error: Exception, runs: list[_Run]) -> Exception:
    """What torchvision would raise, which is what scripts catch, with a note that names any file."""
    files = [
        (slot, path, run.source, run.recipe)
        for run in runs
        if isinstance(run.source, Folder)
        for slot, path in zip(run.slots, run.items, strict=True)
    ]
    note = None
    for _, path, folder, recipe in sorted(files):
        try:
            recipe.applied(Pending.around([folder.opened(path)]), 0, np.arange(1)).realize()
        except Exception as cause:
            error, note = cause, f"The file is {path}"
            break
    failure = ValueError(*error.args) if isinstance(error, DataError) else error
    if note:
        failure.add_note(note)
    return failure
