"""The node that reads from a source which is, or runs, the user's code."""

from typing import Any

from stoker.columns.source import Source
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Read, Wanted
from stoker.integrations.generators.users_code import UsersCode


class UsersLeaf(Leaf):
    """Whatever the source draws follows from the samples' keys."""

    def __init__(self, source: Source, code: UsersCode) -> None:
        super().__init__(source)
        self.code = code

    def reader(self, wanted: Wanted) -> Read:
        read_source = super().reader(wanted)
        # With its length, a validation set that makes its samples up does not repeat the training set's.
        purpose = f"read {self.length}"

        def read(rows: Indices, draw: Draw) -> Batch:
            return self.code.run(lambda: read_source(rows, draw), lambda: draw.keys(purpose), draw.epoch)

        return read


def leaf_for(source: Any) -> Leaf:
    built_in = type(source).__module__.startswith("stoker.")
    code = getattr(source, "users_code", None) if built_in else UsersCode(source)
    return UsersLeaf(source, code) if isinstance(code, UsersCode) else Leaf(source)
