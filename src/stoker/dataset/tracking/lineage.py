"""Following a column back through a dataset's nodes."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from stoker.columns.history import Past, Stage, Training
from stoker.columns.traits import traits_of
from stoker.core.errors import SampleError
from stoker.dataset.cache.cached import Cached
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.chains import Relay
from stoker.dataset.nodes.columns import Beside, Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import Windows
from stoker.dataset.sample import scanned
from stoker.integrations.deep_calls import at_any_depth

_PROBED_BATCHES = 3
#: Each step that is added to a long chain asks again.
_FOUND: WeakKeyDictionary[Relay, dict[str, Past]] = WeakKeyDictionary()


@at_any_depth
def past_of(node: Node, name: str, dataset: Callable[[Node], Training]) -> Past:
    """The history of a column. `dataset` makes a dataset of a node."""
    match node:
        case Leaf():
            orders = getattr(node.source, "category_orders", {}).get(name, ())
            dtype = node.schema[name].dtype if name in node.schema else None
            return Past(dtype=dtype, orders=orders, cheap=node.cheap)
        case Stepped():
            return _stepped(node, name, dataset)
        case Relay():
            if name not in (known := _FOUND.setdefault(node, {})):
                known[name] = past_of(node.parents[0], name, dataset)
            return known[name]
        case Renamed() | Beside() | Lookup():
            return past_of(*node.column_below(name), dataset)
        case Union():
            return _joined([past_of(part, name, dataset) for part in node.parents])
        case Windows() if name != node.group:
            source = node.source_of(name)
            return past_of(node.parents[0], source, dataset)._replace(windows=(node, source))
    parent = node.parents[0]
    past = past_of(parent, name, dataset) if name in parent.schema or parent.schema.open else Past()
    return past._replace(cheap=False) if isinstance(node, Cached) else past


def _stepped(node: Stepped, name: str, dataset: Callable[[Node], Training]) -> Past:
    parent, step = node.parents[0], node.step
    written = node.schema.get(name) is not parent.schema.get(name)
    origin, parts = traits_of(step).origin, _parts(step, name)
    if origin and written and name in node.schema:
        name, steps = origin(name, parent.schema)
        parts = _among(steps, name)
    fresh = written and (traits_of(step).fresh or not (name in parent.schema or parent.schema.open))
    past = Past() if fresh else past_of(parent, name, dataset)
    if written:
        stages = (Stage(part, dataset(parent), name) for part in parts)
        past = past._replace(steps=(*past.steps, *stages))
    if written and not node.steady:
        past = past._replace(cheap=False)
    if not node.is_users:
        return past
    # The user's code runs here only if the answer matters.
    matters = past.recodings or past.orders or past.windows
    return past._replace(cheap=False) if matters and _leaves_alone(node, name) else Past()


def _parts(step: Any, name: str) -> Iterator[Any]:
    """The step, or those inside it that may act on the column."""
    traits = traits_of(step)
    if not traits.origin:
        yield from _among(traits.parts, name) if traits.parts else [step]


def _among(steps: tuple[Any, ...], name: str) -> Iterator[Any]:
    for inner in steps:
        if name in (getattr(inner, "columns", None) or [name]):
            yield from _parts(inner, name)


def _joined(pasts: list[Past]) -> Past:
    """A step has to suit every part, so the part that has been through the most speaks for them."""
    orders = tuple(dict.fromkeys(order for past in pasts for order in past.orders))
    longest = max(pasts, key=lambda past: len(past.recodings))
    return longest._replace(orders=orders, cheap=all(past.cheap for past in pasts))


def _leaves_alone(node: Stepped, name: str) -> bool:
    """Whether the column's first few rows come out of the user's code as they went in."""
    batches = zip(range(_PROBED_BATCHES), scanned(node.parents[0], (name,)), scanned(node, (name,)), strict=False)
    try:
        for _, before, after in batches:
            np.testing.assert_equal(list(after[name]), list(before[name]))
    except (AssertionError, TypeError, ValueError, SampleError):
        return False
    return True
