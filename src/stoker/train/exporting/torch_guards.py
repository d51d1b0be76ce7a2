"""The conditions on sizes under which torch traced a program. Importing this imports torch."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from stoker.core.errors import StokerError, some
from stoker.train.exporting.sizes import Size, Sizes
from stoker.train.serving.signature import Signature

_SIZE_OF_AN_INPUT = re.compile(r"L\['\w+'\]\[([0-9]+)\]\.size\(\)")


def unguarded_sizes(program: Any, sizes: Sizes) -> list[Size]:
    """Sizes at which the model may take another branch than the program has."""
    try:
        found = [
            size
            for guard in program._guards_code
            for size in sizes.breaking(_condition(guard), map(int, re.findall("[0-9]+", guard)))
        ]
    except (AttributeError, NameError):
        # Another version of torch may keep its guards otherwise.
        return sizes.spread(large=True)
    return list(dict.fromkeys(found))


def _condition(guard: str) -> Callable[[dict[str, list[int]]], bool]:
    """The guard is Python that torch has just written, and never comes from a file."""
    code = compile(_SIZE_OF_AN_INPUT.sub(r"shapes[\1]", guard), "<guard>", "eval")

    def holds(shapes: dict[str, list[int]]) -> bool:
        try:
            return bool(eval(code, SYMPY_INTERP, {"shapes": list(shapes.values())}))
        except ArithmeticError:
            return False

    return holds


def refuse_unchecked(model: torch.nn.Module, signature: Signature, shapes: dict[str, list[int]]) -> None:
    """For inputs that are too large to run. Most models fail on them, as where positions have a table."""
    weights = {name: value.to("meta") for name, value in (*model.named_parameters(), *model.named_buffers())}
    try:
        with torch.device("meta"), torch.no_grad():
            tensors = [torch.empty(shapes[n], dtype=getattr(torch, f.dtype)) for n, f in signature.inputs.items()]
            torch.func.functional_call(model, weights, tuple(tensors))
    except Exception:
        return
    raise StokerError(f"it may take another branch at shape {some(map(tuple, shapes.values()))}, too large to check.")
