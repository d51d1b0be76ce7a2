"""Making a batch of torchvision's picture datasets on the engine."""

import random
from collections.abc import Callable, Sequence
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
from stoker.integrations.pillow.installed import in_pillows_order
from stoker.torch.augments import Size
from stoker.torch.datasets.folders import Folder, is_folder
from stoker.torch.datasets.in_memory import Arrays, is_in_memory
from stoker.torch.datasets.nesting import copied, located, parts_of
from stoker.torch.draws import DrawsAhead, draws_for
from stoker.torch.recipe import Recipe, recipe_of
from stoker.torch.recognising import Unsure, stacks, stores
from stoker.torch.replay import Replay, replay_of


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
    if isinstance(part.transform, Recipe):
        return source, part.transform
    # With files, running all of the dataset's code on lazy pictures gains about as much.
    return source, recipe_of(part.transform, source.channels, may_leave_rest=in_memory)


def frozen(part: Any) -> dict[str, Any]:
    """The attributes of a part's snapshot. Pixels are too many to copy."""
    source, recipe = recognised(part)
    return {"transform": recipe} | {name: copied(vars(part)[name]) for name in source.listings}


#: By slot, the user's code for a sample: the rest of its transform, and its `target_transform`.
_Finishes = dict[int, tuple[tuple[Any, ...], Callable[[Any], Any] | None]]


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


_Read = tuple[list[_Run], list[Any], _Finishes]


class Pictures:
    """Reads the dataset afresh for each batch, as torch does, and so follows edits to its samples or transform.

    Random steps follow a batch's `seed`. Without one they draw from torch's global generator, as torchvision does.
    """

    def __init__(self, dataset: Any, keep: int) -> None:
        self._dataset, self._buffers = dataset, Buffers(keep)
        #: Whether the user's code has been seen to take numbers from torch's generator between those of the steps.
        self._draws_between = False

    def batch(
        self, indices: Sequence[Any], collate_fn: Callable[..., Any], seed: int | None, crew: Crew | None = None
    ) -> Any:
        if self._draws_between:
            raise Unsure("the dataset's own code draws between the pictures")
        return self._batch(self._read(indices), indices, collate_fn, seed, crew)

    def samples(self, indices: Sequence[Any], seed: int) -> Any:
        """For a worker process, where a `worker_init_fn` may have seeded torch's generator alike in all."""
        read = self._read(indices)
        if any(run.recipe.has_timms for run in read[0]):
            seed ^= random.getrandbits(63)
        return self._batch(read, indices, list, seed, None)

    def _batch(
        self, read: _Read, indices: Sequence[Any], collate_fn: Callable[..., Any], seed: int | None, crew: Crew | None
    ) -> Any:
        runs, targets, finishes = read
        drawn, owed = self._drawn(runs, bool(finishes)) if seed is None else ({}, {})
        pixels = self._pixels(runs, seed, drawn, crew)
        if isinstance(pixels, np.ndarray) and stacks(collate_fn) and not finishes:
            return [torch.from_numpy(pixels), default_collate(targets)]
        samples = _samples(pixels, targets, runs)
        return collate_fn(self._finished(samples, finishes, owed, indices) if finishes else samples)

    def _drawn(self, runs: list[_Run], is_shared: bool) -> tuple[dict[int, list[Any]], dict[int, int]]:
        """By slot, what the random steps drew, and how many numbers that has yet to take from torch's generator.

        They are taken at once, unless the generator `is_shared` with code that runs between the pictures.
        """
        turns = _turns(runs)
        if not turns:
            return {}, {}
        most = sum(replay.most for replay, _ in turns.values())
        draws = draws_for(most, 0) if is_shared else draws_for(most)
        if is_shared and not isinstance(draws, DrawsAhead):
            raise Unsure("the dataset's own code may draw between the pictures")
        drawn, owed = {}, {}
        try:
            for slot, (replay, size) in sorted(turns.items()):
                before, drawn[slot] = draws.used, replay.draw(draws, size)
                owed[slot] = draws.used - before
        except ValueError as error:
            raise _as_torchvision_fails(error, runs) from None
        finally:
            if not is_shared:
                draws.close()
        return drawn, owed

    def _finished(
        self, samples: list[Any], finishes: _Finishes, owed: dict[int, int], indices: Sequence[Any]
    ) -> list[Any]:
        """Run the user's code on each sample, with torch's generator where torchvision would have it."""
        for slot, (image, target) in enumerate(samples):
            if owed:
                torch.rand(owed.get(slot, 0))
                state = _generators_state()
            rest, relabel = finishes.get(slot, ((), None))
            for transform in rest:
                image = transform(image)
            samples[slot] = image, target if relabel is None else relabel(target)
            if owed and _generators_state() != state:
                # The later pictures were made of numbers that are no longer theirs.
                self._draws_between = True
                return samples[: slot + 1] + [self._dataset[index] for index in indices[slot + 1 :]]
        return samples

    def _pixels(
        self, runs: list[_Run], seed: int | None, drawn: dict[int, list[Any]], crew: Crew | None
    ) -> Array | list[Array]:
        is_whole = isinstance(runs[0].slots, range)
        token = CURRENT.set(Work(crew, self._buffers))
        try:
            parts: list[tuple[Any, Pending]] = []
            for run in runs:
                slots: Any = run.slots if is_whole else np.array(run.slots)
                part = Pending.of(run.pictures, len(slots))
                if seed is None:
                    parts.append((slots, replay_of(run.recipe).applied(part, map(drawn.get, run.slots))))
                else:
                    parts.append((slots, run.recipe.applied(part, seed, slots)))
            whole = parts[0][1] if is_whole else Pending.merged(parts)
            return in_pillows_order(whole).realize(channels_first=True)
        except Exception as error:
            raise _as_torchvision_fails(error, runs) from None
        finally:
            CURRENT.reset(token)

    def _read(self, indices: Sequence[Any]) -> _Read:
        """The batch's pictures; and by slot, its labels and the user's code."""
        if not len(indices):
            raise Unsure("the batch is empty")
        runs: dict[Any, _Run] = {}
        targets: list[Any] = [None] * len(indices)
        finishes: _Finishes = {}
        shares = located(self._dataset, indices, range(len(indices)))
        for number, (part, slots, rows) in enumerate(shares):
            source, recipe = recognised(part)
            items, labels = source.read(rows)
            if recipe.rest or part.target_transform is not None:
                finishes.update(dict.fromkeys(slots, (recipe.rest, part.target_transform)))
            if len(shares) == 1:
                return [_Run(source, recipe, range(len(indices)), items)], labels, finishes
            for slot, label in zip(slots, labels, strict=True):
                targets[slot] = label
            # There may be as many folders as pictures, and a run has a cost of its own.
            if (key := recipe if isinstance(source, Folder) else number) in runs:
                slots, items = [*runs[key].slots, *slots], runs[key].items + items
            runs[key] = _Run(source, recipe, slots, items)
        return list(runs.values()), targets, finishes


def _turns(runs: list[_Run]) -> dict[int, tuple[Replay, Size]]:
    """By slot, the pictures that take numbers from torch's generator."""
    turns: dict[int, tuple[Replay, Size]] = {}
    for run in runs:
        if (replay := replay_of(run.recipe)).most:
            replay.check()
            try:
                turns.update(zip(run.slots, zip(repeat(replay), run.source.sizes(run.pictures)), strict=True))
            except Exception as error:
                raise _as_torchvision_fails(error, runs) from None
    return turns


def _generators_state() -> bytes:
    return torch.default_generator.get_state().numpy().tobytes()


def _samples(pixels: Array | list[Array], targets: list[Any], runs: list[_Run]) -> list[tuple[Any, Any]]:
    from torchvision.tv_tensors import Image

    images: list[Any] = list(map(torch.from_numpy, pixels))
    for run in runs:
        for slot in run.slots if run.recipe.rest and run.recipe.interleaved else ():
            images[slot] = images[slot].permute(1, 2, 0).contiguous().permute(2, 0, 1)
        for slot in run.slots if run.recipe.wrapped else ():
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
