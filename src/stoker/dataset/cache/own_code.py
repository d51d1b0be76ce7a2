"""Telling the user's own modules and classes, whose code counts in a cache's key, from a library's."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from stoker.core.digest import digest
from stoker.integrations.libraries import is_library


def imported(namespace: dict[str, Any], name: str, names: Any, level: int) -> object:
    """A module of the user's that a function imports when it runs. A library is not loaded for this."""
    with contextlib.suppress(ImportError, ValueError):
        spec = None if level else importlib.util.find_spec(name.partition(".")[0])
        if level or (
            spec and _is_own_place(spec.origin if spec.has_location else None, spec.submodule_search_locations)
        ):
            return __import__(name, namespace, None, names, level)
    return None


def is_own_class(kind: type) -> bool:
    # A class that `exec` made names no module, so its methods are asked too.
    files = [each.__code__.co_filename for each in vars(kind).values() if isinstance(each, FunctionType)]
    return not all(map(is_library, files)) or is_own_module(sys.modules.get(str(kind.__module__).partition(".")[0]))


def is_own_module(module: ModuleType | None) -> bool:
    if module is None or module.__name__ in ("__main__", "__mp_main__"):
        return True
    top = vars(sys.modules.get(module.__name__.partition(".")[0], module))
    is_built_in = top["__name__"] in sys.builtin_module_names
    return not is_built_in and _is_own_place(top.get("__file__"), top.get("__path__", ["<string>"]))


def _is_own_place(file: str | None, folders: Iterable[str] | None) -> bool:
    return not all(map(is_library, [file] if file else folders or ()))


@lru_cache(maxsize=1024)
def release_of(module: str | None) -> str:
    """A library's version. Its text counts too, since the user's own package may be installed again as it changes."""
    own, top = (getattr(sys.modules.get(name), "__dict__", {}) for name in (str(module), str(module).partition(".")[0]))
    file = Path(own.get("__file__") or "")
    return digest(module, str(top.get("__version__")), file.suffix == ".py" and file.is_file() and file.read_bytes())
