"""What an order sees of a dataset."""

from functools import cached_property

from stoker.core.digest import digest
from stoker.core.protocols import Order, Runs
from stoker.core.values import Array
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.patches import read_together
from stoker.dataset.nodes.runs import Division
from stoker.dataset.tracking.following import at_hand, followed
from stoker.orders.by_length import ByLength
from stoker.orders.weighted import Weighted


class OrdersView:
    """A dataset's cheap columns after the steps, its shards and its parts."""

    def __init__(self, data: Dataset, order: Order) -> None:
        self._data, self._order = data, order
        self._columns: dict[str, Array] = {}
        self._runs: dict[Division, Runs] = {}

    def __len__(self) -> int:
        return len(self._data)

    def column(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self._found(name)
        return self._columns[name]

    def shards(self) -> Runs:
        return self._divided("shards")

    def parts(self) -> Runs:
        return self._divided("parts")

    @cached_property
    def read_together(self) -> Array | None:
        """For `Shuffled`: a number for each row, which the patches of one sample share."""
        return read_together(self._data.tree.root)

    @property
    def showed_shards(self) -> bool:
        """Whether the order has asked for the shards, so that its plan may depend on them."""
        return "shards" in self._runs

    @cached_property
    def shards_fingerprint(self) -> str:
        return digest(*self.shards())

    def _divided(self, division: Division) -> Runs:
        if division not in self._runs:
            runs = self._data.tree.root.runs(division)
            # Every epoch gets the same arrays, so an order must not shuffle them in place.
            runs.bounds.flags.writeable = runs.owners.flags.writeable = False
            self._runs[division] = runs
        return self._runs[division]

    def _found(self, name: str) -> Array:
        tree = self._data.tree
        if name == getattr(self._order, "class_column", None):
            return tree.groups(name).values
        # Lengths only save padding, which is not worth tokenising a corpus for.
        if isinstance(self._order, ByLength) and (stored := tree.stored(name)) is not None:
            return at_hand(stored, name)
        return followed(tree.root, name, "values" if isinstance(self._order, Weighted) else "classes").values
