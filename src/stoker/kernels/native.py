"""The native modules, where they were built."""

import importlib
import os
import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from stoker.core.arguments import one_of
from stoker.core.errors import warn
from stoker.core.values import Array
from stoker.kernels import jpeg_index


def _built(name: str) -> Any:
    try:
        return importlib.import_module(f"stoker.kernels.{name}")
    except ImportError:
        return None


_module, _augment = _built("_native"), _built("_augment")
_local = threading.local()
# Each batch asks for settings nine times, under the GIL.
_setting = _module.plans.setting if _module else os.environ.get


def available() -> list[str]:
    """The kernels that run on this machine, fastest first. "plain" is NumPy and Pillow."""
    return [*(_module.instruction_sets() if _module else ()), "plain"]


def chosen() -> str:
    """`$STOKER_KERNELS`, or the fastest. All give the same values, except with `fast_decode`."""
    return _checked(_setting("STOKER_KERNELS"))


@cache
def _checked(name: str | None) -> str:
    name = name or available()[0]
    one_of("STOKER_KERNELS", name, available())
    return name


def guard(start: int, size: int) -> Any:
    """What keeps a fault in this mapped memory from ending the process. It has no plain twin."""
    return _module and _module.Guard(start, size)


def join(parts: Sequence[Array], out: Array) -> bool:
    """Copy contiguous arrays end to end into `out`; False if the twin is to do it."""
    if chosen() == "plain":
        return False
    _module.join(list(parts), out)
    return True


def plans() -> Any:
    """The native drawing of crops and filling of geometry tables; None if the twins are to run."""
    return None if chosen() == "plain" else _module.plans


def augment_kernels() -> Any:
    """The augmentation kernels for the chosen instruction set; None if the twins are to run."""
    name = chosen()
    return None if _augment is None or name == "plain" else _augment.Kernels(name)


def engine() -> Any:
    """This thread's native engine, which owns its scratch memory; None if the twins are to run."""
    name = chosen()
    if getattr(_local, "name", None) != name:
        if _module is None and not os.environ.get("STOKER_KERNELS"):
            warn(
                "stoker was installed without its native code, so images load slowly. Reinstall with a C++17 compiler."
            )
        _local.engine = (
            None if name == "plain" else _module.Engine(name, partial(jpeg_index.current, _module.Index, _setting))
        )
        _local.name = name
    return _local.engine


def forget_engine() -> None:
    """Let this thread's engine go, once nothing else uses it."""
    _local.name = _local.engine = None
