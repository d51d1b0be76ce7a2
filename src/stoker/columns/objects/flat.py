"""Working on all of a batch's objects at once."""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise

import numpy as np

from stoker.core.values import Array, Indices


def flattened(values: Sequence[Array] | Array) -> tuple[Array, list[int]]:
    """A new array of the objects of all samples, and how many each sample has."""
    # A sample without objects may not know their shape or type.
    counts = list(map(len, values))
    return np.concatenate(list(compress(values, counts)) or values[:1]), counts


def samples_of(counts: Sequence[int]) -> Indices:
    """For each object, the slot of its sample."""
    return np.arange(len(counts)).repeat(counts)


def split(objects: Array, counts: Sequence[int]) -> list[Array]:
    """Each sample's objects, as views.

    >>> split(np.arange(3), [1, 0, 2])
    [array([0]), array([], dtype=int64), array([1, 2])]
    """
    return [objects[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]
