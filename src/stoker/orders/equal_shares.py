"""Batches in which each of a fixed number of classes has the same number of samples."""

import numpy as np

from stoker.core.classes import grouped
from stoker.core.keys import key_of, permutation, uniforms
from stoker.core.protocols import Epoch
from stoker.core.values import Indices

#: Each round halves the chance that two classes are still together because they started so.
_ROUNDS = 8


def equal_shares(codes: Indices, width: int, share: int, epoch: Epoch) -> Indices:
    """The rows of the fewest batches of `width` classes, with `share` rows of each, that hold every row.

    A class's rows are neighbours in a batch, so that ranks get whole classes. It uses them all before it repeats one.
    """
    counts = np.bincount(codes)
    ranks = permutation(epoch.key("classes"), len(counts))
    turns = _turns(-(-counts[ranks] // share), width)
    # No class has more turns than there are batches, so when they are laid out column by column none meets itself.
    batches = ranks.repeat(turns).reshape(width, -1).T.copy()
    for number in range(_ROUNDS):
        batches = _traded(batches, key_of(epoch.key("trades"), number))
    classes = batches.ravel()

    turns, taken = np.bincount(classes), np.empty_like(classes)
    taken[grouped(np.arange(len(classes)), classes)] = np.arange(len(classes)) - (turns.cumsum() - turns).repeat(turns)
    places = (taken[:, None] * share + np.arange(share)) % counts[classes, None]
    members = grouped(permutation(epoch.key("samples"), len(codes)), codes)
    return members[((counts.cumsum() - counts)[classes, None] + places).ravel()]


def _turns(needed: Indices, width: int) -> Indices:
    """How many batches each class is in. The places that are left over go to those that are in the fewest.

    >>> _turns(np.array([5, 1, 2]), 2)
    array([5, 3, 2])
    """
    places = width * max(int(needed.max()), -(-int(needed.sum()) // width))
    rising = np.sort(needed)
    # If the n smallest classes shared all the places that the others leave, each would have this many.
    levels = (places - rising.sum() + rising.cumsum()) // np.arange(1, len(needed) + 1)
    turns = np.maximum(needed, level := levels.min())
    turns[np.flatnonzero(turns == level)[: places - turns.sum()]] += 1
    return np.asarray(turns)


def _traded(batches: Indices, key: int) -> Indices:
    """The batches in a new order, after pairs of them have pooled their classes and drawn half each."""
    batches = batches[permutation(key, len(batches))]
    pools = batches[: len(batches) // 2 * 2].reshape(-1, 2 * batches.shape[1])
    pools.sort()
    # Each class rides in the low bits of its lot. One that both batches have goes to either end, so each keeps it.
    lots = (uniforms(key_of(key, "lots"), pools.size) * (1 << 22)).astype(np.int64).reshape(pools.shape) + 1
    twice = pools[:, 1:] == pools[:, :-1]
    lots[:, :-1][twice], lots[:, 1:][twice] = 0, (1 << 22) + 1
    pools |= lots << 40
    pools.sort()
    pools &= (1 << 40) - 1
    return batches
