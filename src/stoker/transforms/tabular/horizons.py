"""Treating a series alike in its windows, `x`, and in the horizon after them, `x_next`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from stoker.columns.history import Past, Training
from stoker.core.arguments import settle
from stoker.core.errors import Refusal
from stoker.core.protocols import describe
from stoker.transforms.tabular.repeats import effect

NEXT = "_next"


def twin_of(data: Training, name: str) -> str | None:
    """The column that `windows` cut from the same series: `x_next` for `x`, and `x` for `x_next`."""
    for other in (name + NEXT, name.removesuffix(NEXT)):
        if other != name and other in data.schema:
            windows = data.tree.past(name).windows
            if windows is not None and windows == data.tree.past(other).windows:
                return other
    return None


def pooled(data: Training, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each column, those that `fit` learns from: itself, and its twin while both are on one scale."""
    pools: dict[str, tuple[str, ...]] = {}
    for name in names:
        twin = twin_of(data, name)
        alike = twin is not None and data.tree.past(name).recodings == data.tree.past(twin).recodings
        pools[name] = tuple(sorted((name, twin))) if twin and alike else (name,)
    return pools


def sources(pools: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(source for pool in pools.values() for source in pool))


def with_horizons(step: Any, data: Training, names: Sequence[str]) -> Any:
    """The step, doing to the horizon of each of these columns what it does to the column."""
    added = {name + NEXT: name for name, pool in pooled(data, names).items() if name + NEXT in pool}
    added = {horizon: name for horizon, name in added.items() if horizon not in step.columns}
    if not added:
        return step
    wider = copy.copy(step)
    for field in fields(step):
        if isinstance(values := getattr(step, field.name), Mapping):
            settle(wider, **{field.name: {**values, **{horizon: values[name] for horizon, name in added.items()}}})
    settle(wider, columns=(*step.columns, *added), _horizons=tuple(added))
    return wider


def without_done(step: Any, data: Training) -> Any:
    """The step, without the horizons to which the step of their windows has done the same."""
    horizons = [name for name in step.columns if name.endswith(NEXT) and name.removesuffix(NEXT) not in step.columns]
    done = [
        name
        for name in horizons
        for earlier in data.tree.past(name).recodings
        if name in getattr(earlier, "_horizons", ()) and effect(earlier, name) == effect(step, name)
    ]
    if not done:
        return step
    narrower = copy.copy(step)
    settle(narrower, columns=tuple(name for name in step.columns if name not in done))
    return narrower


def check_stacked_apart(step: Any, data: Training, name: str, past: Past) -> None:
    """Refuse to scale windows that `Stack` has taken away from their horizons."""
    for stage in past.steps:
        if describe(stage.step) != "Stack":
            continue
        pools = pooled(stage.data, stage.step.columns)
        left = [series for series, pool in pools.items() if series + NEXT in pool and series + NEXT in data.schema]
        if left:
            renamed = ", ".join(f'{series}{NEXT}="{series}_target"' for series in left)
            raise Refusal(
                f"{describe(step)} on {name!r} would leave {left[0] + NEXT!r} in other units than {left[0]!r}, which "
                f"is stacked in it. Put T.{describe(step)}({left!r}) before Stack, where it acts on both. To keep "
                f"the horizon in its own units, begin with rename({renamed})."
            )


def check_twins_agree(step: Any, data: Training, name: str, past: Past) -> None:
    """Refuse a step for one twin alone, after the other has had another scale or has taken this one along."""
    twin = twin_of(data, name)
    if twin is None or twin in step.columns:
        return
    taken_along = [earlier for earlier in past.recodings if name in getattr(earlier, "_horizons", ())]
    alike = [earlier for earlier in data.tree.past(twin).recodings if type(earlier) is type(step)]
    for earlier in taken_along + [other for other in alike if effect(other, twin) != effect(step, name)]:
        series, horizon = sorted((name, twin))
        raise Refusal(
            f"{describe(step)} names {name!r} alone, after {describe(earlier)} on {twin!r}. They are one series, "
            f"and one step on {series!r} acts on both. To treat them differently, "
            f'begin with rename({horizon}="target").'
        )
