"""The files that a dataset's values come from, to tell who may read a copy of them."""

from collections.abc import Iterator

import numpy as np

from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Tabular
from stoker.storage.files.found import Files

_NO_FILE = "/ /"


def source_files(node: Node) -> Iterator[str]:
    """Those of all its sources. Where a source cannot tell, a name that nobody can read stands for them.

    Arrays beside files, such as their labels, are taken to be no more private than those.
    """
    leaves = [each for each in node.walk() if isinstance(each, Leaf)]
    for leaf in [each for each in leaves if type(each.source) is not Arrays] or leaves:
        if held := [each for each in getattr(leaf.source, "__dict__", {}).values() if isinstance(each, Files)]:
            yield from (path for files in held for path in files.paths(np.arange(len(files))))
        elif isinstance(leaf.source, Tabular):
            yield from leaf.source.table.origin.paths
        else:
            yield _NO_FILE
