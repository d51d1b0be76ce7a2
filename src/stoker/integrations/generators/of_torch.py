"""Stand-ins for torch's generators: the global one on the CPU, and those that the user's code keeps.

torch has no generator for each thread. Without these patches, workers and the training loop would take each other's
numbers, in an order that differs from run to run.

- The random operators get a kernel under a dispatch key that is switched on only in the thread that runs the user's
  code. Other operators and other threads never reach Python for it, as they would under a `TorchFunctionMode`.
- `torch.manual_seed` and its like are replaced, so that within that code they act on the stand-in.
- So are the methods of `torch.Generator`, for the global one and for those that the code keeps.
"""

import ctypes
import gc
from collections.abc import Callable
from functools import partial, wraps
from pkgutil import resolve_name
from typing import Any, cast
from weakref import WeakValueDictionary

import torch

from stoker.integrations.generators.standins import CALL, Call, FirstUse, Redirected, StandIns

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
# rand, randn and randint end in these, and a tensor's method is called several times as fast as its operator.
_METHODS = {f"aten::{name}": getattr(torch.Tensor, name) for name in ("uniform_", "normal_", "random_")}
_READING = ("initial_seed", "get_state", "get_offset", "clone_state", "__reduce__")
_WRITING = ("manual_seed", "seed", "set_state", "set_offset", "__setstate__")
#: The stand-ins of the generators that some code keeps, by the generator's native address.
_KEPT: "WeakValueDictionary[int, _OfKept]" = WeakValueDictionary()

#: While it is entered, this thread's draws go to the stand-ins.
watching = partial(_C._IncludeDispatchKeyGuard, _KEY)


class _OfKept(StandIns):
    def __init__(self, generator: Any, salt: str) -> None:
        super().__init__(partial(torch.Generator, generator.device), torch.Generator.manual_seed, salt)
        # No other generator may get its address meanwhile.
        self._generator = generator

    def of(self, call: Call) -> Any:
        if self in call.unused:
            raise FirstUse(self)
        return super().of(call)


def adopt(generator: Any, salt: str) -> StandIns:
    """Give it stand-ins, unless it has them."""
    return _KEPT.setdefault(generator._cdata, _OfKept(generator, salt))


def _redirect_methods() -> None:
    """The type is native, and neither it nor its instances take attributes. So its own table is written to."""
    methods = gc.get_referents(vars(torch.Generator))[0]
    methods.update({name: _redirected(methods[name]) for name in (*_READING, *_WRITING)})
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(torch.Generator))


def _redirected(original: Any) -> Callable[..., Any]:
    @wraps(original)
    def method(generator: Any, /, *arguments: Any, **keywords: Any) -> Any:
        call = CALL.get()
        standins = call and (_STANDINS if generator._cdata == GLOBAL else _KEPT.get(generator._cdata))
        # Code that only reads a generator, as to derive seeds from `initial_seed()`, sees the generator itself.
        if not call or not standins or (standins in call.unused and original.__name__ in _READING):
            return original(generator, *arguments, **keywords)
        result = original(standin := standins.of(call), *arguments, **keywords)
        return generator if result is standin else result

    # Pickles name it by its module.
    method.__module__ = "torch"
    # `torch.compile` would trace into it, and warn of the native method. Its own decorator takes seconds to import.
    vars(method)["_torchdynamo_disable"] = True
    return method


def _kernel(operator: Any, place: int, *arguments: Any, **keywords: Any) -> Any:
    given: Any = arguments[place] if place < len(arguments) else keywords.get("generator")
    call = CALL.get()
    if call and (given is None or given._cdata == GLOBAL):
        tensor = arguments[0] if arguments else None
        if type(tensor) is not torch.Tensor:
            tensor = next(value for value in (*arguments, *keywords.values()) if isinstance(value, torch.Tensor))
        if tensor.is_cpu:
            arguments, keywords["generator"] = arguments[:place], _STANDINS.of(call)
    elif call and (standins := _KEPT.get(given._cdata)):
        arguments, keywords["generator"] = arguments[:place], standins.of(call)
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
            call = _METHODS.get(schema.name, operator)
            operators.impl(operator, partial(_kernel, call, names.index("generator")), _KEY_NAME)
    for name, instead in _FUNCTIONS.items():
        for module in (torch.random, torch):
            if not isinstance(original := getattr(module, name), Redirected):
                reduced = resolve_name, (f"{module.__name__}:{name}",)
                Redirected(original, instead, _STANDINS, reduced).replace_in_modules(name)
    _redirect_methods()
    # TorchScript knows the function by its id.
    cast(Any, torch.jit._builtins)._register_builtin(torch.manual_seed, "aten::manual_seed")
    return [others, operators]


# The kernels last as long as their libraries do.
_LIBRARIES = _install()
