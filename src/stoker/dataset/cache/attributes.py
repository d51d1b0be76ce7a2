"""Looking up an object's attributes and entries without running its code."""

import inspect
from functools import cached_property
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from stoker.dataset.cache.bytecode import Item
from stoker.dataset.cache.own_code import is_own_class, is_own_module

ABSENT = object()


def attributes_of(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def part_of(owner: Any, step: str | Item) -> Any:
    """An entry or an attribute, if it can be had without running code."""
    if isinstance(step, Item):
        return owner.get(step.key, ABSENT) if type(owner) is dict else ABSENT
    if owner is ABSENT or step == "__dict__" or (isinstance(owner, ModuleType) and not is_own_module(owner)):
        return ABSENT
    found = inspect.getattr_static(owner, step, ABSENT)
    if is_of_class(owner, step) and hasattr(type(found), "__get__"):
        if isinstance(found, MemberDescriptorType) and is_own_class(type(owner)):
            return getattr(owner, step, ABSENT)
        if not isinstance(found, FunctionType | staticmethod | classmethod | property | cached_property):
            return ABSENT
    return found


def is_of_class(owner: Any, name: str) -> bool:
    return isinstance(owner, type) or name not in attributes_of(owner)


def bound(found: Any, owner: Any) -> Any:
    """What an attribute of a class is to an object. A property is its method."""
    if isinstance(found, property | cached_property):
        found = found.fget if isinstance(found, property) else found.func
    if not isinstance(found, FunctionType | staticmethod | classmethod):
        return found
    return found.__get__(None, owner) if isinstance(owner, type) else found.__get__(owner, type(owner))


def contents_of(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT
