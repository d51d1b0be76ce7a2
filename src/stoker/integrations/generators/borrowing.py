"""A `torch.Generator` that the user's code keeps. Its methods cannot be replaced, so it is itself seeded.

Once the code is seen to draw from one, threads take turns with it, and put it back as it was.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from stoker.core.errors import Refusal
from stoker.core.keys import key_of
from stoker.core.locks import Lock
from stoker.integrations.generators.standins import Call

T = TypeVar("T")

_BORROWING = Lock()


class FirstDraw(BaseException):
    """A generator was about to be drawn from, unseeded. The user's `except Exception` does not hide it."""


@dataclass(eq=False)
class Held:
    generator: Any
    salt: str
    drawn: bool = False
    #: The threads that last had it, and the state in which they left it.
    left: tuple[Any, Any] = (None, None)


def borrowing(function: Callable[[], T], call: Call) -> T:
    call.borrowed = [held for held in call.held.values() if held.drawn]
    if not call.borrowed:
        return function()
    with _BORROWING:
        for held in call.borrowed:
            _note_state(held, call.work.crew and weakref.ref(call.work.crew))
        try:
            return seeded(function, call)
        finally:
            for held in call.borrowed:
                held.generator.set_state(held.left[1])


def seeded(function: Callable[[], T], call: Call) -> T:
    for held in call.borrowed:
        held.generator.manual_seed(key_of(call.key(), held.salt))
    return function()


def _note_state(held: Held, crew: Any) -> None:
    state = held.generator.get_state()
    if crew and crew == held.left[0] and not state.equal(held.left[1]):
        raise Refusal(
            "the dataset's code and the rest of the program draw from one torch.Generator during the loop, so neither "
            'would repeat. Give each a generator of its own, or pass executor="processes" or workers=0.'
        )
    held.left = crew, state
