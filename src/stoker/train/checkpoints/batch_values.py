"""Summaries of a few batches, by which a checkpoint notices that code or files have come to give other values.

A record names its rows and their keys, so the same batches are made again with any ranks, batch size and workers.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import SampleError
from stoker.core.keys import uniforms
from stoker.core.nested import is_graph, parts_of
from stoker.core.values import Array
from stoker.dataset.nodes.node import Draw
from stoker.devices.target import Pixels
from stoker.integrations.generators.finding import find
from stoker.loading.engine import Engine
from stoker.loading.plan.cursor import Place
from stoker.loading.plan.schedule import Job
from stoker.train.checkpoints import random_state

Record = list[dict[str, Any]]

_MOST_BATCHES, _MOST_ROWS, _FEWEST_ROWS, _SECONDS = 256, 4096, 64, 0.5
#: Slow samples are not worth more, while the other ranks wait and their timeout runs.
_MOST_SECONDS = 10
_SUMS, _MOST_NUMBERS, _TRIES = 4, 1 << 18, 8


def record_values(**engines: Engine) -> dict[str, Record]:
    """What to save of each loader. Neither the loaders nor the global generators move, and one rank is enough."""
    with random_state.kept():
        return {name: _record(engine) for name, engine in engines.items()}


def changed_values(saved: Mapping[str, Record], **engines: Engine) -> list[str]:
    """A line for each loader whose batches are no longer as recorded. It must have the rows that it had."""
    with random_state.kept():
        changed = {name: _changed(engine, saved.get(name, [])) for name, engine in engines.items()}
    return [
        f"{name}.values: {column!r} holds other values than it did. A map, another function or a file has changed."
        for name, column in changed.items()
        if column is not None
    ]


def users_code(engine: Engine) -> list[Any]:
    """The functions, transforms and datasets of the user's that make a loader's batches."""
    return [*engine.data.tree.users_code(), *(engine.settings.collate or {}).values()]


def _record(engine: Engine) -> Record:
    record: Record = []
    unsteady: set[str] = set()
    count, began, generators = 0, math.inf, _generators(engine)
    for start, rows in engine.planned(Place(0)).sampled_batches():
        # Training reports a sample that fails, and mending it is no reason to refuse the run.
        with suppress(SampleError):
            first, again = _summary(engine, start, rows), _summary(engine, start, rows)
            # Code that draws from the system, or reads a clock, never gives the same values twice.
            unsteady.update(_differing(first, again))
            record.append(first | {"generators": generators})
        count, began = count + len(rows), min(began, monotonic())
        spent = monotonic() - began
        enough = _FEWEST_ROWS if spent > _SECONDS else _MOST_ROWS
        if len(record) >= _MOST_BATCHES or count >= enough or spent > _MOST_SECONDS:
            break
    for batch in record:
        batch["columns"] = {name: column for name, column in batch["columns"].items() if name not in unsteady}
    return record


def _changed(engine: Engine, record: Record) -> str | None:
    generators = _generators(engine)
    for was in record:
        summary = partial(_summary, engine, was["start"], was["rows"])
        changed = list(_differing(was, now := summary()))
        if changed and was["generators"] != generators:
            # The script seeds a generator anew in each run, so only what no draw touches can be compared.
            drawn = {name for seed in range(1, _TRIES) for name in _differing(now, summary(seed))}
            changed = [name for name in changed if name not in drawn]
        # A draw that no key decides may have been too rare to show when the record was made.
        for _ in range(_TRIES):
            still = list(_differing(was, summary())) if changed else []
            changed = [name for name in changed if name in still]
        if changed:
            return changed[0]
    return None


def _generators(engine: Engine) -> str:
    """A hash of how the generators that the user's code keeps were seeded."""
    return digest(sorted(kept.salt for kept in find(users_code(engine), {}, by_state=True).generators.values()))


def _summary(engine: Engine, start: int, rows: list[int], seed: int = 0) -> dict[str, Any]:
    draw = Draw(seed, 0, range(start, start + len(rows)))
    substitutes = np.arange(min(len(engine.data), _MOST_ROWS))
    # The loader's own workers make it, since code that is meant for processes may not be fit to run in this one.
    made = engine.workers.delivery.supplier.make(Job(np.array(rows), draw, len(rows), 0, substitutes))
    columns = {name: _column(values) for name, values in made.batch.items()}
    return {"start": start, "rows": rows, "failed": [error.index for error in made.errors], "columns": columns}


def _differing(was: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    if was["failed"] == now["failed"]:
        for name, (exact, sums) in was["columns"].items():
            found = now["columns"].get(name)
            if found is None or found[0] != exact or math.dist(found[1], sums) > 1:
                yield name


def _column(values: Any) -> list[Any]:
    """A hash of what has to be equal, and sums of the rest that rounding on another machine moves by less than 1."""
    exact: list[object] = []
    sums, count = np.zeros(_SUMS), 0
    for number, leaf in enumerate(_leaves(values)):
        exact.append((leaf.dtype.name, leaf.shape) if leaf.dtype.kind not in "OTU" else None)
        # Libraries round a few pixels the other way on another processor.
        pixels = leaf.ndim > 3 and leaf.dtype.kind in "uf"
        if not (leaf.size and (pixels or leaf.dtype.kind == "f")):
            exact.append(digest(leaf))
            continue
        tolerance = 1e-2 if leaf.dtype == np.float16 else 1e-3 if pixels else 5e-5
        numbers, weights = _relative(leaf, pixels), uniforms(number, min(leaf.size, _MOST_NUMBERS) + 1) - 0.5
        weighted = numbers * (weights + np.sign(weights) / 2)[: len(numbers)] / tolerance
        sums += [weighted[first::_SUMS].sum() for first in range(_SUMS)]
        count += len(numbers)
    return [digest(exact), (sums / math.sqrt(count or 1)).tolist()]


def _relative(leaf: Array, pixels: bool) -> Array:
    """Numbers on a scale on which a large feature does not hide a small one, followed by that scale."""
    numbers = leaf.ravel()[:: -(-leaf.size // _MOST_NUMBERS) | 1].astype(np.float64)
    typical = np.abs(numbers[np.isfinite(numbers)]).sum() / len(numbers) or 1.0
    scale = typical if pixels else min(typical, 1.0)
    return np.nan_to_num(np.append(np.arcsinh(numbers / scale), np.log(scale)), nan=1e3, posinf=2e3, neginf=-2e3)


def _leaves(value: Any) -> Iterator[Array]:
    if isinstance(value, Pixels):
        array = value.array if value.tone is None else value.array.astype(np.float32) * value.tone[0] + value.tone[1]
        value = array if value.in_place else np.moveaxis(array, -1, 1)
    parts = value.to_dict() if is_graph(value) else parts_of(value)
    if parts is not None:
        # A dict may have been filled in the order of a set, which differs in each run.
        for name in sorted(parts, key=str):
            yield from _leaves(parts[name])
    elif hasattr(value, "detach") and not value.is_nested:
        tensor = value.detach().cpu()
        tensor = tensor.to_sparse_coo().coalesce().values() if "sparse" in str(tensor.layout) else tensor
        yield (tensor.half() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    else:
        known = isinstance(value, str | bytes | int | float | np.generic) or hasattr(value, "__array_interface__")
        yield np.asarray(value if known else type(value).__name__)
