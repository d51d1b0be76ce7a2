"""The dataset as workers get it, and noticing when the user's code has since been given other values."""

import sys
import weakref
import zlib
from contextlib import suppress
from importlib import import_module
from typing import Any

from stoker.core.errors import StokerError, reason
from stoker.core.work import Crew
from stoker.integrations.generators.users_code import UsersCode
from stoker.integrations.reachable import is_library_module, reachable
from stoker.loading.batch.making import Maker
from stoker.loading.executors.shipping.parcels import packed

#: A module's name or a class, a variable's name in it, its value, and the checksum of that.
Variable = tuple[str | type, str, Any, int]


class Shipment:
    def __init__(self, maker: Maker, shares_files: bool) -> None:
        self._maker, self._shares_files = maker, shares_files
        self._codes: list[UsersCode] = []
        self._checksum: int | None = None
        self._checked: weakref.WeakSet[Any] = weakref.WeakSet()

    def parcel(self) -> list[Any]:
        codes: list[UsersCode] = []

        def with_variables(code: UsersCode) -> tuple[Any, ...]:
            codes.append(code)
            return _arrived, (_variables(code), *code.__reduce__()[1])

        try:
            parcel = packed(self._maker, self._shares_files, {UsersCode: with_variables})
            self._codes, self._checksum = codes, _checksum_of_codes(codes)
        except Exception as error:
            raise StokerError(
                f"the dataset cannot be sent to workers: {reason(error)}.\n"
                "  A function or an object in it holds something that stays in one process, such as an open file or a "
                'lock. Open that inside the function, or use executor="threads".'
            ) from error
        return parcel

    def is_stale(self, loop: Crew | None) -> bool:
        """Whether the last parcel is out of date. That is looked into once a loop, and for each batch outside one."""
        if loop in self._checked:
            return False
        if loop is not None:
            self._checked.add(loop)
        # A dataset that has opened a file since can no longer be compared, but its workers can go on.
        with suppress(Exception):
            return _checksum_of_codes(self._codes) != self._checksum
        return False


def _checksum_of_codes(codes: list[UsersCode]) -> int:
    return _checksum([(code.code, [checksum for *_, checksum in _variables(code)]) for code in codes])


def _checksum(value: Any) -> int:
    checksum = 0
    for part in packed(value, shares_files=True):
        checksum = zlib.crc32(part, checksum)
    return checksum


def _variables(code: UsersCode) -> list[Variable]:
    """Those of the user's modules and classes. A worker imports these anew, without what the program has set."""
    found: dict[tuple[str | type, str], Variable] = {}
    for holder, name, value in reachable(code.code):
        is_class = issubclass(type(holder), type)
        module = holder.__module__ if is_class else type(holder) is dict and holder.get("__name__")
        if not isinstance(module, str) or module == "__main__" or is_library_module(module):
            continue
        if is_class and (name.endswith("_") or hasattr(type(value), "__get__")):
            continue
        owner = holder if is_class else module
        if (is_class or holder is getattr(sys.modules.get(module), "__dict__", None)) and (owner, name) not in found:
            # A lock or an open file stays as the worker's own import makes it.
            with suppress(Exception):
                found[owner, name] = owner, name, value, _checksum(value)
    return list(found.values())


def _arrived(variables: list[Variable], *arguments: Any) -> UsersCode:
    for owner, name, value, checksum in variables:
        with suppress(ImportError):
            holder = import_module(owner) if isinstance(owner, str) else owner
            # One that is already equal may be compared by identity, as a sentinel is.
            if not _has(holder, name, checksum):
                setattr(holder, name, value)
    return UsersCode(*arguments)


def _has(holder: Any, name: str, checksum: int) -> bool:
    with suppress(Exception):
        return _checksum(getattr(holder, name)) == checksum
    return False
