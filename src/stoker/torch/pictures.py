"""Making a batch of an ImageFolder's samples on the engine."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from stoker.columns.pending import Pending
from stoker.core.buffers import Buffers
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.core.work import CURRENT, Crew, Work
from stoker.kernels.encoded import Encoded
from stoker.torch.folders import located, recipe_for
from stoker.torch.recipe import Recipe
from stoker.torch.recognising import Unsure, stacks
from stoker.torch.replay import Replay


class _File(NamedTuple):
    path: str
    target: Any
    folder: Any
    #: Its recipe's place in the batch's list of them.
    recipe: int


class Pictures:
    """Reads the dataset afresh for each batch, as torch does, and so follows edits to its samples or transform.

    Random steps follow a batch's `seed`. Without one they draw from torch's global generator, as torchvision does.
    """

    def __init__(self, dataset: Any, keep: int) -> None:
        self._dataset, self._buffers = dataset, Buffers(keep)

    def batch(
        self, indices: Sequence[Any], collate_fn: Callable[..., Any], seed: int | None, crew: Crew | None = None
    ) -> Any:
        pixels, targets, wrapped = self._made(indices, seed, crew)
        if isinstance(pixels, np.ndarray) and stacks(collate_fn):
            return [torch.from_numpy(pixels), default_collate(targets)]
        return collate_fn(_samples(pixels, targets, wrapped))

    def samples(self, indices: Sequence[Any], seed: int) -> list[tuple[Any, Any]]:
        return _samples(*self._made(indices, seed, None))

    def _made(
        self, indices: Sequence[Any], seed: int | None, crew: Crew | None
    ) -> tuple[Array | list[Array], list[Any], list[bool]]:
        files, recipes = self._files(indices)
        slots: list[list[int]] = [[] for _ in recipes]
        for slot, file in enumerate(files):
            slots[file.recipe].append(slot)
        paths = [[files[slot].path for slot in own] for own in slots]
        with _as_torchvision_fails(files):
            replays = [Replay(*pair) for pair in zip(recipes, paths, strict=True)] if seed is None else []
        targets = []
        for file in files:
            if replays:
                replays[file.recipe].draw()
            relabel = file.folder.target_transform
            targets.append(file.target if relabel is None else relabel(file.target))
        parts = []
        for number, own in enumerate(map(np.array, slots)):
            part = Pending.of(Encoded(paths[number], "pillow"), len(own))
            parts.append(
                (own, replays[number].applied(part) if seed is None else recipes[number].applied(part, seed, own))
            )
        token = CURRENT.set(Work(crew, self._buffers))
        try:
            with _as_torchvision_fails(files):
                pixels = (parts[0][1] if len(parts) == 1 else Pending.merged(parts)).realize(channels_first=True)
        finally:
            CURRENT.reset(token)
        return pixels, targets, [recipes[file.recipe].wrapped for file in files]

    def _files(self, indices: Sequence[Any]) -> tuple[list[_File], list[Recipe]]:
        files: list[_File] = []
        recipes: dict[Recipe, int] = {}
        numbers: dict[int, int] = {}
        for index in indices:
            folder, row = located(self._dataset, index)
            if id(folder) not in numbers:
                numbers[id(folder)] = recipes.setdefault(recipe_for(folder), len(recipes))
            path, target = folder.samples[row]
            files.append(_File(os.fsdecode(path), target, folder, numbers[id(folder)]))
        if not files:
            raise Unsure("the batch is empty")
        return files, list(recipes)


def _samples(pixels: Array | list[Array], targets: list[Any], wrapped: list[bool]) -> list[tuple[Any, Any]]:
    from torchvision.tv_tensors import Image

    images = map(torch.from_numpy, pixels)
    return [(Image(x) if wrap else x, y) for x, y, wrap in zip(images, targets, wrapped, strict=True)]


@contextmanager
def _as_torchvision_fails(files: list[_File]) -> Iterator[None]:
    """Raise what torchvision would, which is what scripts catch, with a note that names the file."""
    try:
        yield
    except Unsure:
        raise
    except Exception as error:
        for file in files:
            try:
                pixels = np.asarray(file.folder.loader(file.path))
                recipe_for(file.folder).applied(Pending.around([pixels]), 0, np.arange(1)).realize()
            except Exception as cause:
                failure = ValueError(*cause.args) if isinstance(cause, DataError) else cause
                failure.add_note(f"The file is {file.path}")
                raise failure from None
        raise error
