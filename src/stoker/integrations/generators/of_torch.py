"""Stand-ins for torch's generators on the CPU.

The random operators get a kernel under a dispatch key that is switched on only in the thread that runs the user's
code. Other operators and other threads never reach Python for it, as they would under a `TorchFunctionMode`.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

import torch

from stoker.integrations.generators.borrowing import FirstDraw
from stoker.integrations.generators.standins import CALL, Redirected, StandIns

# torch keeps this key for thread-wide modes, and uses it only in its own tests.
_KEY_NAME = "TESTING_ONLY_GenericMode"
_C: Any = torch._C
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_KEYS = _C.DispatchKeySet(_KEY)
GLOBAL = _C.default_generator._cdata
_STANDINS = StandIns(torch.Generator, torch.Generator.manual_seed, "torch")
# Datasets call these to give an image and its mask the same draws.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "manual_seed": lambda generator, seed: generator.manual_seed(int(seed)),
    "seed": torch.Generator.seed,
    "initial_seed": torch.Generator.initial_seed,
    "get_rng_state": torch.Generator.get_state,
    "set_rng_state": lambda generator, new_state: generator.set_state(new_state),
}

#: While it is entered, this thread's draws go to the stand-ins.
watching = partial(_C._IncludeDispatchKeyGuard, _KEY)


def _kernel(operator: Any, place: int, *arguments: Any, **keywords: Any) -> Any:
    given: Any = arguments[place] if place < len(arguments) else keywords.get("generator")
    call = CALL.get()
    if call and (given is None or given._cdata == GLOBAL):
        tensors = (value for value in (*arguments, *keywords.values()) if isinstance(value, torch.Tensor))
        if next(tensors).is_cpu:
            arguments, keywords["generator"] = arguments[:place], _STANDINS.of(call)
    elif call and (held := call.held.get(given._cdata)) and held not in call.borrowed:
        held.drawn = True
        raise FirstDraw
    with _C._ExcludeDispatchKeyGuard(_KEYS):
        return operator(*arguments, **keywords)


def _install() -> list[Any]:
    library: Any = torch.library.Library
    others, operators = library("_", "IMPL"), library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
    for schema in _C._jit_get_all_schemas():
        names = [argument.name for argument in schema.arguments] if schema.name.startswith("aten::") else []
        full = f"{schema.name}.{schema.overload_name}".rstrip(".")
        # The rest, such as rand and dropout, are written in terms of those that have a kernel for the CPU.
        if (
            "generator" in names
            and _C._dispatch_has_kernel(full)
            and _C._dispatch_has_kernel_for_dispatch_key(full, "CPU")
        ):
            operator = getattr(getattr(torch.ops.aten, schema.name[6:]), schema.overload_name or "default")
            operators.impl(operator, partial(_kernel, operator, names.index("generator")), _KEY_NAME)
    for name, instead in _FUNCTIONS.items():
        for module in (torch.random, torch):
            if not isinstance(original := getattr(module, name), Redirected):
                reduced = resolve_name, (f"{module.__name__}:{name}",)
                Redirected(original, instead, _STANDINS, reduced).replace_in_modules(name)
    # TorchScript knows the function by its id.
    cast(Any, torch.jit._builtins)._register_builtin(torch.manual_seed, "aten::manual_seed")
    return [others, operators]


# The kernels last as long as their libraries do.
_LIBRARIES = _install()
