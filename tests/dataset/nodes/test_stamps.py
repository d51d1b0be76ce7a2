import pickle
from dataclasses import dataclass

import numpy as np

import stoker
from stoker import from_arrays, read_table
from stoker import transforms as T
from stoker.columns.action import Action
from stoker.dataset.nodes.stamps import stamp_of

BASE = from_arrays(x=np.arange(24).reshape(6, 4), path=list("abcdef"))
PICTURES = from_arrays(x=np.zeros((2, 4, 4, 3), np.uint8)).cast(x=stoker.Image())


def variants():
    yield from (BASE, BASE.subset([0, 1]), BASE.subset([1, 0]), BASE.select("x"), BASE.select("path"))
    yield from (BASE.rename(x="y"), BASE.rename(x="z"), stoker.concat(BASE, BASE))
    yield from (
        BASE.with_columns(y=values)
        for values in (range(6), np.arange(6, dtype="uint64"), [{"a": 1}] * 6, [{"a": 2}] * 6)
    )
    yield from (BASE.cast(x=kind) for kind in (stoker.Plain(), stoker.Sequence(), stoker.Plain(dtype="uint8")))
    yield from (BASE.windows(2), BASE.windows(2, horizon=1), BASE.windows(2, stride=2))
    yield from (BASE.segments("x", 2), BASE.segments("x", 2, stride=1), BASE.spread("x", into="y"))
    yield from (BASE.join({"file": list(files), "n": range(6)}, on="file") for files in ("abcdef", "fedcba"))
    yield from (
        PICTURES.transform(step) for step in (T.Resize(2), T.Resize(3), T.Resize(2, "nearest"), T.CenterCrop(2))
    )
    yield from (read_table({"x": [1, word, 3]}) for word in (0, "many"))


def test_every_argument_changes_the_stamp_and_nothing_else_does():
    stamps = [data.tree.root.stamp() for data in variants()]

    assert None not in stamps
    assert len(set(stamps)) == len(stamps)
    assert [pickle.loads(pickle.dumps(data)).tree.root.stamp() for data in variants()] == stamps


def test_one_value_of_a_large_array_changes_the_stamp():
    values = np.zeros((130 << 10, 1 << 10), np.uint8)
    before = from_arrays(x=values).tree.root.stamp()

    values[12_345, 6] = 1

    assert from_arrays(x=values).tree.root.stamp() != before


@dataclass(frozen=True)
class Own:
    def bind(self, schema):
        return Action(lambda batch, keys: {}, ("x",), {})


def test_the_users_code_has_no_stamp_unless_it_is_trusted():
    foreign = stoker.from_dataset([(1, 2)] * 3, names=("x", "y"))

    for data in (BASE.map(lambda sample: {}), BASE.transform(Own()), foreign, from_arrays(x=[object(), object()])):
        first, again, second = (data.subset([row]).tree.root for row in (0, 0, 1))
        assert first.stamp() is None
        assert first.stamp(trusting=True) == again.stamp(trusting=True) != second.stamp(trusting=True)


def test_a_keyword_that_a_step_has_gained_counts_only_where_it_is_used():
    # What the release before `scale` and `count` gave.
    assert stamp_of([T.Resize(8), T.RandomErasing()]) == "9537c2d7aede36a894cb86b70bb59cf7"
    assert stamp_of(T.Resize(scale=2)) != stamp_of(T.Resize(scale=3))
    assert stamp_of(T.RandomErasing(count=2)) != stamp_of(T.RandomErasing())
