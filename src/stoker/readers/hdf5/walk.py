"""The names of an HDF5 file's groups and datasets. Unlike h5py's own walk, this follows links."""

from collections.abc import Iterator, Sequence
from typing import Any

# MATLAB's own bookkeeping.
_PRIVATE = ("#refs#", "#subsystem#")
# Groups that are each linked twice, one within the other, double the number of names with every level.
_SPARE_NAMES, _NAMES_A_LINK = 1000, 20


def members(h5py: Any, root: Any, wanted: Sequence[str]) -> list[tuple[str, Any]]:
    """Groups and datasets under each of their names, and None for a broken link. Each group is read once.

    Where the names far outnumber the links, a group has only its first name, and those that are `wanted`.
    """
    walk = _Walk(h5py)
    found: list[tuple[str, Any]] = []
    for member in walk.under(root, "", once=False):
        found.append(member)
        if len(found) > _SPARE_NAMES + _NAMES_A_LINK * walk.links:
            break
    else:
        return found
    named = dict(walk.under(root, "", once=True))
    for name in wanted:
        item, path = root, ""
        for part in name.split("/"):
            if not isinstance(item, h5py.Group) or part not in walk.of(item):
                break
            item, path = walk.of(item)[part], f"{path}/{part}".removeprefix("/")
            named[path] = item
        else:
            named.update(walk.under(item, f"{name}/", once=True) if isinstance(item, h5py.Group) else ())
    return list(named.items())


class _Walk:
    def __init__(self, h5py: Any) -> None:
        self._h5py, self.links = h5py, 0
        # The groups stay open, since a linked file that is opened again would count as another.
        self._read: dict[Any, dict[str, Any]] = {}

    def of(self, group: Any) -> dict[str, Any]:
        items = self._read.get(group)
        if items is None:
            items = self._read[group] = {name: group.get(name) for name in group if name not in _PRIVATE}
            self.links += len(items)
        return items

    def under(self, top: Any, prefix: str, once: bool) -> Iterator[tuple[str, Any]]:
        """Depth first. A group is never entered from within itself, and with `once`, never a second time."""
        entered, stack = {top}, [(top, prefix, iter(self.of(top).items()))]
        while stack:
            group, prefix, rest = stack[-1]
            for name, item in rest:
                if item is None or isinstance(item, self._h5py.Dataset):
                    yield f"{prefix}{name}", item
                elif isinstance(item, self._h5py.Group) and item not in entered:
                    yield f"{prefix}{name}", item
                    entered.add(item)
                    stack.append((item, f"{prefix}{name}/", iter(self.of(item).items())))
                    break
            else:
                stack.pop()
                if not once:
                    entered.discard(group)
