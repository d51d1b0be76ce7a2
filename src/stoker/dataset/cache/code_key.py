"""A hash of the user's code and of the values that it can reach, which is the same in every run of one program."""

import contextlib
import copyreg
import hashlib
import inspect
import os
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterable, MappingView
from functools import cached_property, partial
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from stoker.core.digest import digest
from stoker.core.values import as_array, is_tensor
from stoker.dataset.cache.attributes import ABSENT, attributes_of, bound, contents_of, is_of_class, part_of
from stoker.dataset.cache.bytecode import Item, Use, listing
from stoker.dataset.cache.own_code import imported, is_own_class, is_own_module, release_of
from stoker.dataset.nodes.stamps import stamp_of
from stoker.integrations.libraries import is_library
from stoker.integrations.reachable import is_library_module

_LITERALS = {str, int, float, bool, complex, type(None)}
_ADDING = ("append", "appendleft", "add", "extend", "update")
_ENTROPY = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "uuid4"}
#: Keeps within Python's limit on recursion.
_DEEPEST = 100
_MANY = 1000


class CodeKey:
    """The hash of some callables: their code, the user's functions and classes that it names, and the values it reads.

    Of a library's code, only the name and version count. What the code only writes to, such as a count of its calls,
    cannot change a result and is left out. So are the attributes and entries of an object that it does not name,
    unless it hands on the whole object.
    """

    def __init__(self, callables: Iterable[Any]) -> None:
        self._seen: dict[object, tuple[object, object]] = {}
        #: It names a way to make a generator, or to get numbers without one.
        self.makes_generators = False
        self._depth = 0
        self._assigned: set[str] = set()
        self._bindings: list[tuple[str, Callable[[], object], object]] = []
        self.text = digest([self._called(each, (), {}) for each in callables])
        self._bindings = [binding for binding in self._bindings if binding[0] not in self._assigned]
        self._seen.clear()

    def is_outdated(self) -> bool:
        """Whether other code has since given another value to a variable, attribute or entry that this code reads."""
        return any(look_up() is not value for _, look_up, value in self._bindings)

    def _called(self, fn: Any, given: tuple[Any, ...], named: dict[str, Any]) -> object:
        if type(fn) is partial:
            return self._called(fn.func, (*fn.args, *given), {**fn.keywords, **named})
        if isinstance(fn, MethodType):
            return self._called(fn.__func__, (fn.__self__, *given), named)
        if isinstance(fn, FunctionType):
            return self._function(fn, given, named)
        if isinstance(call := inspect.getattr_static(type(fn), "__call__", None), FunctionType):
            return self._function(call, (fn, *given), named)
        return self._value((fn, given, named))

    def _function(self, fn: FunctionType, given: tuple[Any, ...], named: dict[str, Any]) -> object:
        code = fn.__code__
        cells = dict(zip(code.co_freevars, fn.__closure__ or (), strict=True))
        if is_library(code.co_filename):
            held = [contents_of(cell) for cell in cells.values()]
            return release_of(fn.__globals__.get("__name__")), code.co_qualname, self._value((held, given, named))
        positional, defaults = code.co_varnames[: code.co_argcount], fn.__defaults__ or ()
        known = dict(zip(reversed(positional), reversed(defaults), strict=False)) | (fn.__kwdefaults__ or {}) | named
        known |= zip(positional, given, strict=False)
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        unnamed = given[len(positional) :], {name: named[name] for name in named if name not in parameters}
        found = listing(code)
        self._assigned |= found.assigned
        self.makes_generators |= any(not _ENTROPY.isdisjoint((use.variable, *use.path)) for use in found.uses)

        def look_up(use: Use) -> object:
            if use.is_global:
                return fn.__globals__ if use.variable == "globals" else fn.__globals__.get(use.variable, ABSENT)
            return contents_of(cells[use.variable]) if use.variable in cells else known.get(use.variable, ABSENT)

        return digest(
            [self._value(each) for each in found.instructions],
            [self._used(use, partial(look_up, use)) for use in found.uses],
            [self._value(imported(fn.__globals__, *each)) for each in found.imports],
            # What `super()` does to the object cannot be followed by name.
            self._value((unnamed, (given[:1], contents_of(cells["__class__"])) if "__class__" in cells else None)),
        )

    def _used(self, use: Use, look_up: Callable[[], object]) -> object:
        """As much of a variable as this use of it can see."""
        name, value, only_writes = use.variable, look_up(), use.is_target
        self._bindings.append((name, look_up, value))
        for step in use.path:
            only_writes |= step in _ADDING and isinstance(value, list | set | dict | deque)
            if (found := part_of(value, step)) is ABSENT:
                break
            owner, name = value, name if isinstance(step, Item) else step
            self._bindings.append((name, partial(part_of, owner, step), found))
            is_inherited = not isinstance(step, Item) and is_of_class(owner, step)
            value = bound(found, owner) if is_inherited else found
            if is_inherited and isinstance(found, property | cached_property):
                break
        if only_writes:
            self._assigned.add(name)
            return None
        return self._value(value)

    def _value(self, value: Any) -> object:
        if type(value) in _LITERALS:
            return value
        if type(value) is tuple:
            return tuple([self._value(item) for item in value])
        key = (id(value.__func__), id(value.__self__)) if isinstance(value, MethodType) else id(value)
        if key not in self._seen:
            # Keeping the value keeps its id from being used again. The depth stands for it within itself.
            self._seen[key] = value, ("again", self._depth)
            if self._depth < _DEEPEST:
                self._depth += 1
                self._seen[key] = value, digest(self._content(value))
                self._depth -= 1
        return self._seen[key][1]

    def _content(self, value: Any) -> object:
        kind = type(value)
        if kind in (bytes, bytearray):
            return bytes(value)
        if kind is list or kind is dict:
            if len(value) > _MANY:
                with contextlib.suppress(TypeError, ValueError, RecursionError):
                    return _PlainData().text(value)
            return kind.__name__, [self._value(item) for item in (_entries(value) if kind is dict else value)]
        if kind in (set, frozenset):
            return "set", sorted(ascii(self._value(item)) for item in value)
        if kind in (FunctionType, MethodType, partial):
            return self._called(value, (), {})
        if kind in (staticmethod, classmethod, property):
            return kind.__name__, self._value(value.fget if kind is property else value.__func__)
        if isinstance(value, ModuleType):
            return self._names(vars(value)) if is_own_module(value) else release_of(value.__name__)
        if isinstance(value, type):
            if is_own_class(value):
                return value.__name__, self._value(value.__bases__), self._names(vars(value))
            return release_of(value.__module__), value.__qualname__
        return self._value(kind), self._state(value)

    def _names(self, names: Any) -> object:
        # Those that Python adds hold files and line numbers.
        kept = (name for name in names if not name.startswith("__") or isinstance(names[name], FunctionType))
        return [(name, self._value(names[name])) for name in sorted(kept)]

    def _state(self, value: Any) -> object:
        """What pickle would keep of an object, unless that differs from run to run."""
        # Code that draws from a generator is refused, unless it seeds it first. Albumentations holds unseeded ones.
        if value is os.environ or isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
            return None
        if isinstance(value, np.memmap) and value.mode == "r" and value.filename and os.path.exists(value.filename):
            return value.filename, os.stat(value.filename).st_mtime_ns, str(value.dtype), digest(value)
        if type(value) in (np.ndarray, np.memmap):
            return (value.shape, self._value(value.tolist())) if value.dtype.hasobject else stamp_of(value)
        attributes = attributes_of(value)
        if "__wrapped__" in attributes and not is_own_class(type(value)):
            return self._value(attributes["__wrapped__"])
        try:
            return self._value(_reduced(value))
        except Exception:
            return self._value(tuple(sorted(attributes.items())))


class _PlainData(pickle.Pickler):
    """Hashes nested lists, tuples and dicts of numbers and text, such as annotations, many times as fast as a walk."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        # In this protocol a set, whose order differs from run to run, comes to `reducer_override` too.
        super().__init__(SimpleNamespace(write=self._hash.update), protocol=3)
        # Whether two equal values are one object must not count.
        self.fast = True

    def reducer_override(self, value: Any) -> NoReturn:
        raise TypeError("not plain data")

    def text(self, value: Any) -> str:
        self.dump(value)
        return self._hash.hexdigest()


def _entries(table: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """In their order, unless it is a library's table of methods: Albumentations fills those in the order of a set."""
    are_methods = all(type(name) is str and type(each) is MethodType for name, each in table.items())
    is_librarys = are_methods and any(is_library_module(each.__module__) for each in table.values())
    return sorted(table.items()) if is_librarys else table.items()


def _reduced(value: Any) -> object:
    kind = type(value)
    if issubclass(kind, MappingProxyType | MappingView):
        return list(value.items() if kind is MappingProxyType else value)
    if kind.__module__ == "torch" and kind.__name__ == "device":
        return value.type  # Each rank has its own index.
    if hasattr(kind, "get_weights") and hasattr(kind, "get_config"):
        return value.get_weights(), value.get_config()  # Keras pickles a zip file, with the time in it.
    with contextlib.suppress(TypeError, RuntimeError):
        if hasattr(kind, "__dlpack__") and is_tensor(value):
            return str(value.dtype), as_array(value.float() if str(value.dtype) == "torch.bfloat16" else value)
    reduce = copyreg.dispatch_table.get(kind)
    parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(parts, str):
        return release_of(getattr(value, "__module__", None)), parts
    make, arguments, state, items, entries = (*parts, None, None, None)[:5]
    # Attributes may have been set in the order of a set.
    if type(state) is dict and all(type(name) is str for name in state):
        state = sorted(state.items())
    return make, arguments, state, list(items or ()), list(entries or ())
