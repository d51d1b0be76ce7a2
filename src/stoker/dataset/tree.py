"""The one interface through which the layers above, and the built-in steps, look inside a dataset."""

from collections.abc import Callable

from stoker.columns.history import Past, Training
from stoker.dataset.nodes.node import Node
from stoker.dataset.tracking.following import Followed, followed_groups, keeps_its_classes


class Tree:
    """A dataset's nodes, and what has been found out about its columns. Finding out may run the user's code."""

    def __init__(self, root: Node, dataset: Callable[[Node], Training]) -> None:
        self.root = root
        self._dataset = dataset
        self._kept_classes: dict[str, bool] = {}
        self._groups: dict[str, Followed] = {}
        self._pasts: dict[str, Past] = {}

    @property
    def rows_mark(self) -> object:
        return self.root.rows_mark

    def past(self, name: str) -> Past:
        """A column's history."""
        # It knows the built-in steps, which `import stoker` leaves for later.
        from stoker.dataset.tracking.lineage import past_of

        if name not in self._pasts:
            self._pasts[name] = past_of(self.root, name, self._dataset)
        return self._pasts[name]

    def keeps_classes(self, name: str) -> bool:
        """Whether a column's numbers still stand for the classes that its kind names."""
        if name not in self._kept_classes:
            self._kept_classes[name] = keeps_its_classes(self.root, name)
        return self._kept_classes[name]

    def groups(self, name: str) -> Followed:
        """A column of classes as batches hold it."""
        if name not in self._groups:
            self._groups[name] = followed_groups(self.root, name)
        return self._groups[name]
