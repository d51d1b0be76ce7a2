"""Putting a fork's parts together again after steps that recoloured only some of its pictures.

Forks are rendered a few pictures at a time. Each `RandomApply` doubles the parts, which would leave a picture or two
for each pass through the steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.rendering import Fork, Part, Recorded
from stoker.core.values import Array, Indices
from stoker.kernels.pictures import Some, unwrapped


@dataclass(frozen=True, eq=False)
class _ForSome:
    """A change of colours that passes over the pictures whose slot is -1."""

    change: Recolour

    def __call__(self, sizes: Array, slots: Indices) -> Iterator[Recolour]:
        chosen = np.flatnonzero(slots >= 0)

        def change(pictures: list[Array], amounts: Array) -> list[Array]:
            places, results = chosen.tolist(), list(pictures)
            for at, result in zip(places, self.change.change([pictures[at] for at in places], amounts), strict=True):
                results[at] = result
            return results

        if len(chosen):
            yield Recolour(change, self.change.amounts[..., slots[chosen]])


def rejoined(parts: Sequence[Part]) -> tuple[Part, ...]:
    """The same pictures, in as few parts as their moves allow."""
    alike: dict[object, list[Part]] = {}
    for part in parts:
        source = unwrapped(part.pictures, part.slots[:0])[0]
        key = (source, part.tone, *(draw for _, draw, _ in _bound_moves(part))) if isinstance(source, Fork) else part
        alike.setdefault(key, []).append(part)
    return tuple(joined for own in alike.values() for joined in (_joined(own) if len(own) > 1 else own))


def _optional(draw: Draw) -> Recolour | None:
    """The change, if pictures with and without it can go on together."""
    change = draw.change if isinstance(draw, Recorded | _ForSome) else None
    return change if isinstance(change, Recolour) and change.keeps_form else None


def _bound_moves(part: Part) -> tuple[tuple[str, Draw, Indices], ...]:
    """Its moves up to the last that is not optional."""
    stop = len(part.moves)
    while stop and _optional(part.moves[stop - 1][1]):
        stop -= 1
    return part.moves[:stop]


def _joined(parts: list[Part]) -> list[Part]:
    """One part from several that differ only in their last, optional moves."""
    sources, owns = zip(*(unwrapped(part.pictures, np.arange(len(part.slots))) for part in parts), strict=True)
    order = np.concatenate([part.slots for part in parts]).argsort()

    def gathered(pieces: Sequence[Array]) -> Array:
        return np.asarray(np.concatenate(pieces, axis=-1)[..., order])

    if (np.diff(rows := gathered(owns)) <= 0).any():
        return parts
    moves: list[tuple[str, Draw, Indices]] = []
    for same in zip(*(part.moves for part in parts), strict=False):
        if any(draw is not same[0][1] for _, draw, _ in same):
            break
        moves.append((same[0][0], same[0][1], gathered([slots for _, _, slots in same])))
    shared = len(moves)
    for part in parts:
        for step, draw, slots in part.moves[shared:]:
            own = gathered([slots if other is part else np.full(len(other.slots), -1) for other in parts])
            moves += [(step, _ForSome(change), own)] if (change := _optional(draw)) else []
    known = [part.sizes for part in parts if part.sizes is not None]
    sizes, slots = gathered(known) if len(known) == len(parts) else None, gathered([part.slots for part in parts])
    return [Part(Some(sources[0], rows), slots, tuple(moves), sizes, parts[0].tone)]
