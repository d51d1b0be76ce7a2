"""The one interface through which the layers above, and the built-in steps, look inside a dataset."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from stoker.columns.history import Past, Training
from stoker.columns.traits import traits_of
from stoker.core.protocols import Runs
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.nodes.chains import relays_of
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node, Read
from stoker.dataset.nodes.rows import taken
from stoker.dataset.nodes.runs import Division
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import Windows
from stoker.dataset.sample import is_plain
from stoker.dataset.series.times import time_columns
from stoker.dataset.tracking.following import Followed, followed, followed_groups, keeps_its_classes
from stoker.dataset.tracking.lineage import past_of
from stoker.dataset.tracking.origins import has_steps, origins, unstepped
from stoker.dataset.tracking.step_trial import Use

Data = TypeVar("Data", bound=Training)


class Tree(Generic[Data]):
    """A dataset's nodes, and what has been found out about its columns. Finding out may run the user's code.

    Only what builds nodes or walks them by design uses `root`: readers, the making of batches, and export's tracing.
    """

    def __init__(self, root: Node, dataset: Callable[[Node], Data]) -> None:
        self.root = root
        self._dataset = dataset
        self._kept_classes: dict[str, bool] = {}
        self._groups: dict[str, Followed] = {}
        self._pasts: dict[str, Past] = {}
        self._plain_reader: tuple[Read | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        relays = relays_of(self.root, *(found.node for found in self._groups.values()))
        return {"_relays": relays, **self.__dict__, "_pasts": {}, "_plain_reader": None}

    @property
    def rows_mark(self) -> object:
        """An object that datasets share when they have the same rows."""
        return self.root.rows_mark

    @property
    def random(self) -> bool:
        """Whether any step draws at random."""
        return self.root.random_steps > 0

    @property
    def cheap(self) -> bool:
        """Whether reading is too quick to be worth a thread."""
        return self.root.cheap

    def fingerprint(self) -> str:
        """Text that differs for other rows, and not for other steps or another folder."""
        return self.root.fingerprint()

    def locate(self, row: int) -> str | None:
        """The file that a row comes from."""
        return self.root.locate(row)

    def notes(self) -> list[str]:
        """What the readers left out."""
        return self.root.notes()

    def runs(self, division: Division) -> Runs:
        """Where the shards, or the parts of a union, lie among the rows."""
        return self.root.runs(division)

    def stored(self, name: str) -> Array | None:
        """A cheap column's values before any step; None for a heavy, computed or absent column."""
        return self.root.stored(name) if name in self.root.schema else None

    def read(self, rows: Any, *names: str) -> Batch:
        """At least these columns, or all, of some rows, drawn as `data[i]` draws them. They may be `Deferred`."""
        return self.root.read(rows, *names)

    def plain_reader(self) -> Read | None:
        """A reader of all columns that is kept, if they are in memory and no code of the user's has a part in them."""
        self._plain_reader = self._plain_reader or (self.root.reader(None) if is_plain(self.root) else None,)
        return self._plain_reader[0]

    def sources(self) -> list[Any]:
        """What the readers opened, in the order of the rows and columns."""
        return [leaf.source for leaf in self.root.all_of(Leaf)]

    def origins(self, name: str, rows: Indices) -> list[tuple[object, Indices, Indices]]:
        """Each source that a column's rows come from, with their places among `rows` and their rows there."""
        return origins(self.root, name, rows)

    def steps(self) -> list[Any]:
        """The steps in the order in which they run, with casts and maps."""
        return [node.step for node in self.root.all_of(Stepped)]

    def users_code(self) -> list[Any]:
        """The functions, transforms and datasets of the user's that make its rows."""
        nodes = self.root.walk()
        codes = [getattr(node, "code", None) or traits_of(getattr(node, "step", None)).code for node in nodes]
        return [code.code for code in codes if code]

    def has_steps(self) -> bool:
        """Whether any step but a cast is applied."""
        return has_steps(self.root)

    def has_cache(self) -> bool:
        """Whether `cache` keeps any of it on disk."""
        return bool(self.root.all_of(Cached))

    def has_concat(self) -> bool:
        """Whether it is made of several datasets end to end."""
        return bool(self.root.all_of(Union))

    def has_overlaps(self) -> bool:
        """Whether some rows share stored values, as overlapping windows and repeated rows do."""
        return any(node.overlapping for node in self.root.walk())

    def taken(self, rows: Any) -> Data:
        """`subset`, to look at rows and not to hold any out. It also follows a step that asks for further rows."""
        return self._dataset(taken(self.root, rows))

    def unstepped(self) -> Data:
        """The same rows without steps and caches. Casts stay."""
        return self._dataset(unstepped(self.root))

    def beside(self, other: "Tree[Any]") -> Data:
        """The dataset with the columns of another of the same length, which replace their namesakes."""
        return self._dataset(Beside(self.root, other.root))

    def times(self, name: str) -> list[Array]:
        """A column as times, in each way that it can be read: two if day and month may be either way round."""
        return time_columns(self.root).get(name, [])

    def windows(self, **arguments: Any) -> Data:
        """`Dataset.windows`, with the further arguments of its node, by which a bundle cuts as training did."""
        return self._dataset(Windows(self.root, **arguments))

    def past(self, name: str) -> Past:
        """A column's history."""
        if name not in self._pasts:
            self._pasts[name] = past_of(self.root, name, self._dataset)
        return self._pasts[name]

    def keeps_classes(self, name: str) -> bool:
        """Whether a column's numbers still stand for the classes that its kind names."""
        if name not in self._kept_classes:
            self._kept_classes[name] = keeps_its_classes(self.root, name)
        return self._kept_classes[name]

    def followed(self, name: str, use: Use) -> Array:
        """A cheap column as batches hold it, exactly enough for its `use`."""
        return followed(self.root, name, use).values

    def groups(self, name: str) -> Followed:
        """A column of classes as batches hold it."""
        if name not in self._groups:
            self._groups[name] = followed_groups(self.root, name)
        return self._groups[name]
