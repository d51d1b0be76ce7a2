"""What a function does and which variables it uses, read from its bytecode, since a notebook's has no source."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

#: These come and go with line breaks.
_IDLE = ("NOP", "EXTENDED_ARG", "NOT_TAKEN")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


class Item(NamedTuple):
    """A subscript by a constant, among the attributes of a path."""

    key: object


class Use(NamedTuple):
    """`config.sizes["train"]` is the variable config, with the path ("sizes", Item("train"))."""

    variable: str
    is_global: bool
    path: tuple[str | Item, ...]
    #: It is only assigned to, as in `calls += 1` or `seen[row] = True`.
    is_target: bool


@dataclass
class Listing:
    """A function's code, with that of the functions in it. Comments, line numbers and the docstring are no part."""

    instructions: list[object] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    #: The variables and attributes that it assigns, apart from local ones.
    assigned: set[str] = field(default_factory=set)
    #: For each import statement, the module, the names and the number of leading dots.
    imports: list[tuple[str, Any, int]] = field(default_factory=list)


@lru_cache(maxsize=1024)
def listing(code: CodeType) -> Listing:
    found = Listing()
    _add(code, found, outermost=True)
    return found


def _add(code: CodeType, found: Listing, outermost: bool) -> None:
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _IDLE]
    offsets = [step.offset for step in steps]
    found.instructions += [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, len(steps)]
    for entry in bytecode.exception_entries:
        found.instructions.append([bisect_left(offsets, offset) for offset in entry[:3]])
    for at, step in enumerate(steps):
        argument = code.co_consts[step.arg] if step.opcode in dis.hasconst else step.arg
        if step.opcode in dis.hasjrel:
            argument = bisect_left(offsets, step.argval)
        elif step.opcode in dis.hasname or step.opcode in dis.hasfree:
            argument = step.argval
        if isinstance(argument, CodeType):
            _add(argument, found, outermost=False)
        else:
            found.instructions.append((step.opname, argument))
        if step.opname in _STORES:
            found.assigned.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            found.imports.append((step.argval, steps[at - 1].argval, steps[at - 2].argval))
    found.uses += _uses(steps, outermost)


def _uses(steps: list[Any], outermost: bool) -> Iterator[Use]:
    def starts(*names: str) -> set[object]:
        return {_start(step) for step in steps if step.opname.startswith(names) and None not in _start(step)}

    # A target begins where its assignment does. In `pick(sample)["x"] = 1` a call does too, and may do anything.
    targets = starts(*_STORES) - starts("CALL")
    for at, step in enumerate(steps):
        is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        is_outer = "LOAD" in step.opname and step.opname.endswith("DEREF")
        if is_global or is_outer or (outermost and "LOAD_FAST" in step.opname):
            # From Python 3.13 on, one instruction may load two variables.
            *others, last = step.argval if isinstance(step.argval, tuple) else [step.argval]
            yield from (Use(name, False, (), False) for name in others)
            yield Use(last, is_global, tuple(_path(steps, at + 1)), not others and _start(step) in targets)


def _start(step: Any) -> tuple[int | None, int | None]:
    return step.positions.lineno, step.positions.col_offset


def _path(steps: list[Any], at: int) -> Iterator[str | Item]:
    while at + 1 < len(steps):
        step, after = steps[at], steps[at + 1]
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield step.argval
        elif step.opname in _CONSTANTS and (after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"):
            yield Item(step.argval)
            at += 1
        else:
            return
        at += 1
