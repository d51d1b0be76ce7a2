"""What names a cache's file: the files, the built-in steps, the user's code, and arrays that the program can change."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.values import Array
from stoker.dataset.cache.code_key import CodeKey
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.stamps import stamp_of
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sources.arrays import Arrays


class CacheKey:
    """`stamp` covers the files and the built-in steps. The rest follows the program as it is when rows are made."""

    def __init__(self, node: Node, stamp: str) -> None:
        self._node, self.stamp = node, stamp
        self._code: CodeKey | None = CodeKey(_users_code(node))

    def __getstate__(self) -> dict[str, Any]:
        # Another process imports the user's modules anew, and they may have been edited since.
        return {**self.__dict__, "_code": None, "_arrays": self._arrays}

    def code(self) -> CodeKey:
        code = self._code
        if code is None or code.is_outdated():
            code = self._code = CodeKey(_users_code(self._node))
        return code

    def text(self) -> str:
        return digest(self.stamp, self._arrays, self.code().text)

    @cached_property
    def _arrays(self) -> str | None:
        """`from_arrays` uses them where they lie, so they may have been changed since the stamp."""
        sources = [leaf.source for leaf in self._node.all_of(Leaf) if type(leaf.source) is Arrays]
        return stamp_of([each for source in sources for each in _columns(source) if each.flags.writeable], True)


def _columns(source: Arrays) -> list[Array]:
    return [values for values in source._columns.values() if isinstance(values, np.ndarray)]


def _users_code(node: Node) -> Iterator[Any]:
    """What will be called, or else the objects, of all that a stamp knows only by name."""
    for step in (each.step for each in node.all_of(Stepped)):
        if isinstance(step, Map):
            yield step.fn
        elif stamp_of(step) is None:
            yield step.bind
    for source in (leaf.source for leaf in node.all_of(Leaf)):
        if not type(source).__module__.startswith("stoker."):
            yield source.read
        elif isinstance(source, Arrays):
            yield from (each for each in _columns(source) if each.dtype == object and stamp_of(each) is None)
        elif hasattr(source, "obj"):
            yield from (getattr(source.obj, name, None) for name in ("__getitem__", "__getitems__"))
