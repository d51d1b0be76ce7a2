"""Letting the doctor see inside TensorFlow and Keras. Each patch lasts for one block."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

_CHECK = "_assert_input_compatibility"


def tensorflows_python_calls(run: Callable[[Callable[[], Any], Any], Any]) -> AbstractContextManager[Any]:
    """Make each call of Python by a TensorFlow graph through `run(call, the function's token)`.

    They run on TensorFlow's own threads, which no profiler of Python's reaches, but all pass through one method.
    """
    registry = sys.modules["tensorflow.python.ops.script_ops"].FuncRegistry
    call = registry.__call__
    return patch.object(registry, "__call__", lambda self, token, *args: run(lambda: call(self, token, *args), token))


@contextmanager
def keras_inputs(layers: Iterable[Any]) -> Iterator[list[tuple[Any, Any]]]:
    """Gives each of these layers that is reached, with its input. Keras has nothing like torch's forward hooks."""
    calls: list[tuple[Any, Any]] = []

    def before(layer: Any, check: Callable[[Any], Any], given: Any) -> Any:
        calls.append((layer, given))
        return check(given)

    with ExitStack() as patches:
        for layer in layers:
            # Past the layer's `__setattr__`, which would track the value as a part of the model.
            vars(layer)[_CHECK] = functools.partial(before, layer, getattr(layer, _CHECK))
            patches.callback(vars(layer).pop, _CHECK, None)
        yield calls
