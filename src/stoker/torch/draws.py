"""The numbers that torchvision's transforms would take from torch's global generator."""

from functools import cache
from math import inf

import torch

from stoker.core.values import Array
from stoker.integrations.torchvision.moving import logarithms_of


class Draws:
    """One tiny tensor at a time, as torchvision draws. Other code may draw in between."""

    #: How many words the generator is behind.
    used = 0

    def __init__(self, generator: torch.Generator = torch.default_generator) -> None:
        self._generator = generator

    def chance(self) -> float:
        return torch.rand(1, generator=self._generator).item()

    def below(self, limit: int) -> int:
        return int(torch.randint(limit, (), generator=self._generator))

    def between(self, span: tuple[float, float], logarithmic: bool = False) -> float:
        return _uniform(1, span, logarithmic, self._generator).item()

    def order(self, count: int) -> list[int]:
        return torch.randperm(count, generator=self._generator).tolist()

    def noise(self, *shape: int) -> Array:
        """How many words this takes is not known, so it cannot be drawn ahead."""
        return torch.empty(shape).normal_(generator=self._generator).numpy()

    def close(self) -> None:
        """Leave the generator as these draws would have."""


class Listed(Draws):
    """Numbers of the same distributions, made of the engine's own chances."""

    def __init__(self, chances: list[float]) -> None:
        self.chance = iter(chances).__next__  # type: ignore[method-assign]

    def below(self, limit: int) -> int:
        return int(self.chance() * limit)

    def between(self, span: tuple[float, float], logarithmic: bool = False) -> float:
        return span[0] + (span[1] - span[0]) * self.chance()


class DrawsAhead(Draws):
    """The same numbers, of which there may be `most`, read at once from a copy of the generator.

    On the CPU each such draw takes one 32-bit word of the stream, and a tensor is filled in order. So a number depends
    only on its place in the stream, and on what is asked of it.
    """

    def __init__(self, most: int, generator: torch.Generator = torch.default_generator) -> None:
        super().__init__(generator)
        self._state = generator.get_state()
        # No call gives single words whole, but an int64 of the full range is two of them, the high one first.
        pairs = torch.empty(most // 2 + 1, dtype=torch.int64).random_(-(2**63), None, generator=self._copy())
        self._words: list[int] = pairs.numpy().astype(">i8").view(">u4").tolist()
        self._spans: dict[tuple[tuple[float, float], bool], list[float]] = {}

    def chance(self) -> float:
        self.used += 1
        return (self._words[self.used - 1] & 0xFFFFFF) * 2.0**-24

    def below(self, limit: int) -> int:
        self.used += 1
        return self._words[self.used - 1] % limit

    def between(self, span: tuple[float, float], logarithmic: bool = False) -> float:
        # How these are rounded depends on how torch was compiled, so torch makes one for every place.
        if (span, logarithmic) not in self._spans:
            self._spans[span, logarithmic] = _uniform(len(self._words), span, logarithmic, self._copy()).tolist()
        self.used += 1
        return self._spans[span, logarithmic][self.used - 1]

    def order(self, count: int) -> list[int]:
        order = list(range(count))
        for at in range(count - 1):
            other = at + self.below(count - at)
            order[at], order[other] = order[other], order[at]
        return order

    def close(self) -> None:
        torch.rand(self.used, generator=self._generator)

    def _copy(self) -> torch.Generator:
        return torch.Generator().set_state(self._state)


def draws_for(most: float, fewest_ahead: int = 8) -> Draws:
    """The quickest way to up to `most` numbers in a row."""
    return DrawsAhead(int(most)) if fewest_ahead <= most < inf and _reads_ahead_rightly() else Draws()


@cache
def _reads_ahead_rightly() -> bool:
    """torch does not promise how it spends its stream, so that is tried once."""
    outcomes = []
    first, second = torch.Generator().manual_seed(0), torch.Generator().manual_seed(0)
    for draws, generator in (Draws(first), first), (DrawsAhead(512, second), second):
        numbers = [
            (draws.chance(), draws.below(limit), draws.between((0.08, 1.0)), draws.between((0.75, 1.5), True))
            for limit in range(1, 64)
        ]
        orders = [draws.order(4) for _ in range(16)]
        draws.close()
        outcomes.append((numbers, orders, generator.get_state().numpy().tobytes()))
    return outcomes[0] == outcomes[1]


def _uniform(count: int, span: tuple[float, float], logarithmic: bool, generator: torch.Generator) -> torch.Tensor:
    values = torch.empty(count).uniform_(*(logarithms_of(*span) if logarithmic else span), generator=generator)
    return values.exp() if logarithmic else values
