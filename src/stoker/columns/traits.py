"""What a built-in step tells a dataset about itself, beyond its action.

A step that has something to tell has a property `__traits__`. The name keeps it out of the step's public surface.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Traits(NamedTuple):
    """The defaults are those of a step that tells nothing."""

    #: `bind` sees only a schema. `transform` first calls this with the dataset. It refuses a column whose past does
    #: not suit the step, and returns the step to run.
    suited: Callable[[Any], Any] | None = None
    #: It scales or encodes its columns, which changes what their numbers mean.
    recodes: bool = False
    #: The columns that it writes begin with it, and do not inherit the past of their namesakes.
    fresh: bool = False
    #: The `rows_mark` of the dataset that it has learnt from, if held-out rows must not be among those.
    fitted_on: object = None
    #: The steps that it runs.
    parts: tuple[Any, ...] = ()
    #: Given a column that it writes and the schema before it: the column that this is made from, and by which steps.
    origin: Callable[[str, Any], tuple[str, tuple[Any, ...]]] | None = None
    #: The `UsersCode` that it runs.
    code: Any = None
    #: A sample's result depends on the others in its batch.
    mixes: bool = False
    #: It may make images or volumes far smaller.
    shrinks: bool = False


def traits_of(step: object) -> Traits:
    return getattr(step, "__traits__", Traits())


def within(steps: Iterable[Any]) -> Iterator[Any]:
    """These steps, and all those that they run."""
    for step in steps:
        yield step
        yield from within(traits_of(step).parts)


def suited(step: Any, data: Any) -> Any:
    """The step to run on a dataset, if it suits what the columns have been through."""
    check = traits_of(step).suited
    return check(data) if check else step
