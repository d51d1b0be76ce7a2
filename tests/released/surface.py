"""The public names, signatures and flags as lines of text, and what counts as breaking one."""

import ast
import dataclasses
import dis
import importlib
import inspect
from pathlib import Path

RECORDED = Path(__file__).with_name("surface.txt")
KERAS_MODULES = ("stoker.keras", "stoker.tensorflow", "stoker.train.keras")
OTHER_MODULES = ("stoker", "stoker.geometry", "stoker.transforms", "stoker.torch", "stoker.doctor", "stoker.train")

_OPERATORS = ("__add__", "__call__", "__enter__", "__getitem__", "__iter__", "__len__")
# Users get these from a function, and never build one.
_GIVEN_ONLY = {"stoker.train.Bundle"}
# These are for other libraries and for stoker's other layers, and may change with them.
_HOOKS = {
    "stoker.Dataset": ("tree",),
    "stoker.Loader": ("engine", "sampler", "batch_sampler"),
    "stoker.keras.Feed": ("__iter__", "example", "progress"),
    "stoker.torch.DataLoader": ("worker_init_fn",),
}
# What readers and steps note on a kind, for those after them.
_NOTES = {"big_endian", "header_of", "mixed_scales", "tokens"}
_ALL_HOOKS = {"stoker.torch.TrainerMixin"}


def recorded():
    return RECORDED.read_text().splitlines() if RECORDED.exists() else []


def needs_keras(line):
    return line.startswith(tuple(f"{module}." for module in KERAS_MODULES))


def given():
    """The classes that users get instances of, and never import."""
    from stoker.columns.schema import Schema
    from stoker.doctor.speed.watched import Watched
    from stoker.loading.stats import Stats

    return {"stoker.Dataset.schema": Schema, "stoker.Loader.stats": Stats, "stoker.doctor.watch.result": Watched}


def without_keras():
    from typer.main import get_command

    from stoker.cli import build

    members = [line for name, kind in given().items() for line in _members(name, kind)]
    return [*of_modules(OTHER_MODULES), *members, *_flags("stoker", get_command(build()))]


def of_modules(names):
    lines = []
    for module in map(importlib.import_module, names):
        for name in module.__all__:
            lines += _described(f"{module.__name__}.{name}", getattr(module, name))
    return lines


def broken(before, now):
    """The lines of `before` that code could rely on, and `now` no longer honours."""
    signatures = {name: parameters for name, parameters in map(_split, now) if parameters}
    return [
        line
        for line, (name, parameters) in zip(before, map(_split, before), strict=True)
        if line not in now and not (parameters and name in signatures and _accepts(signatures[name], parameters))
    ]


def check(before, now):
    assert not broken(before, now), "These are released, so they must stay as they are."
    assert not set(now) - set(before), "If these are meant to be public for good, run: python -m tests.released.record"


def _described(name, value):
    if inspect.ismodule(value):
        return [name]
    if not callable(value):
        return [f"{name} = {value!r}"]
    if not inspect.isclass(value):
        return [name + _signature(value)]
    builder = next(kind for kind in value.__mro__ if "__init__" in vars(kind))
    is_built = _is_ours(builder) and not getattr(value, "_is_protocol", False) and name not in _GIVEN_ONLY
    # An error that takes any arguments is built as Python's own are.
    is_built = is_built and not (issubclass(value, Exception) and _signature(value) == "(*args)")
    lines = [name + _signature(value) if is_built else name]
    if issubclass(value, Exception):
        lines.append(f"{name} derives from {value.__base__.__name__}")
    return lines if name in _ALL_HOOKS else lines + _members(name, value)


def _members(name, kind):
    ours = [base for base in kind.__mro__ if _is_ours(base)]
    others = [base for base in kind.__mro__ if base not in ours and base is not object]
    names = {member for base in ours for member in (*vars(base), *_set_by_init(base))}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
        # An argument of a dataclass can be read back, which needs no line of its own.
        names -= {field.name for field in dataclasses.fields(kind) if field.init and name != "stoker.Loader.stats"}
    if any(base.__name__ == "Kind" for base in ours):
        names -= _NOTES
    lines = []
    for member in sorted(names.difference(_HOOKS.get(name, ()))):
        if member in _OPERATORS:
            lines.append(f"{name}.{member}")
        elif not member.startswith("_") and not any(hasattr(base, member) for base in others):
            value = getattr(kind, member, None)
            lines.append(f"{name}.{member}" + (_signature(value, skip=1) if inspect.isfunction(value) else ""))
    return lines


def _is_ours(kind):
    return kind.__module__.startswith("stoker")


def _set_by_init(kind):
    init = vars(kind).get("__init__")
    steps = dis.get_instructions(inspect.unwrap(init)) if inspect.isfunction(init) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _signature(function, skip=0):
    given = inspect.signature(function).parameters.values()
    parameters = [p.replace(annotation=p.empty) for p in given if not p.name.startswith("_")]
    return str(inspect.Signature(parameters[skip:])).replace("<factory>", "...")


def _flags(name, command):
    lines, place = [], 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            place += 1
            lines.append(f"{name}: argument {place}{'...' * (parameter.nargs == -1)}")
        else:
            default = "" if parameter.default is None else f" = {parameter.default}"
            lines += [f"{name} {flag}{default}" for flag in parameter.opts]
            lines += [f"{name} {flag}" for flag in parameter.secondary_opts]
    for word, below in getattr(command, "commands", {}).items():
        lines += _flags(f"{name} {word}", below)
    return lines


def _split(line):
    name, bracket, rest = line.partition("(")
    return (name, bracket + rest) if bracket and " " not in name else (line, None)


def _accepts(new, old):
    """Whether every call of the old signature means the same under the new one."""
    new, old = _parameters(new), _parameters(old)
    for name, (kind, place, default) in old.items():
        if name not in new or default not in (None, new[name][2]):
            return False
        if (kind, place) != new[name][:2] and not (kind == "keyword" and new[name][0] == "either"):
            return False
    added = [parameter for name, parameter in new.items() if name not in old]
    return all(default is not None or kind == "rest" for kind, _, default in added)


def _parameters(signature):
    """Each parameter's kind, place and default."""
    found = ast.parse(f"def f{signature}: pass").body[0].args
    placed = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(placed) - len(found.defaults)) + found.defaults
    parameters = {
        p.arg: ("position" if p in found.posonlyargs else "either", place, default and ast.unparse(default))
        for place, (p, default) in enumerate(zip(placed, defaults, strict=True))
    }
    for p, default in zip(found.kwonlyargs, found.kw_defaults, strict=True):
        parameters[p.arg] = ("keyword", None, default and ast.unparse(default))
    rests = {"*": (found.vararg, len(placed)), "**": (found.kwarg, None)}
    return parameters | {stars: ("rest", place, None) for stars, (given, place) in rests.items() if given}
