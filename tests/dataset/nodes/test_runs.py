"""The shards and parts that an order sees. Each row carries its true shard and part as columns, to compare with."""

import copy

import numpy as np
import pytest

import stoker
import stoker.transforms as T
from stoker import DataError, Dataset, Loader, Plain, Plan, concat


class Sharded:
    def __init__(self, sizes, first=0, part=0):
        self.bounds, self.first, self.part = np.cumsum([0, *sizes]), first, part
        self.schema = {name: Plain((), "int64") for name in ("shard", "part", "row")} | {"wave": Plain((6,), "float32")}

    def __len__(self):
        return int(self.bounds[-1])

    def shard_bounds(self):
        return self.bounds

    def stored(self, name):
        return None if name == "wave" else self.read(np.arange(len(self)), [name])[name]

    def read(self, rows, names):
        shard = self.first + (rows[:, None] >= self.bounds[1:]).sum(axis=1)
        wave = np.zeros((len(rows), 6), "float32")
        return {"shard": shard, "part": np.full(len(rows), self.part), "row": rows.copy(), "wave": wave}


class Looking:
    def plan(self, data, epoch):
        self.shards, self.parts = data.shards(), data.parts()
        return Plan(range(len(data)))


class ShardAfterShard:
    def plan(self, data, epoch):
        bounds, owners, total = data.shards()
        turns = np.random.default_rng(epoch.key("shards")).permutation(total)
        return Plan(np.argsort(turns[np.repeat(owners, np.diff(bounds))], kind="stable"))


def seen(data):
    order = Looking()
    len(Loader(data, 1000, order=order))
    return order


def listed(runs):
    return runs.bounds.tolist(), runs.owners.tolist(), runs.total


def three_parts():
    parts = [Sharded([7, 0, 12, 5]), Sharded([9], 4, 1), Sharded([1, 14], 5, 2)]
    return concat(*map(Dataset, parts))


LINKS = {
    "subset": lambda data, rng: data.subset(rng.random(len(data)) < 0.8),
    "reordered": lambda data, rng: data.subset(rng.permutation(len(data))),
    "repeated": lambda data, rng: data.subset(np.sort(rng.integers(0, len(data), 2 * len(data)))),
    "reversed": lambda data, rng: data.subset(slice(None, None, -1)),
    "split": lambda data, rng: data.split(0.8, 0.2, seed=int(rng.integers(9)))[0],
    "filter": lambda data, rng: data.filter(lambda sample: sample["row"] % 4 != 1),
    "transform": lambda data, rng: data.transform(T.Cast("wave", "float64")),
    "map": lambda data, rng: data.map(lambda sample: {"twice": 2 * sample["row"]}, reads="row"),
    "with_columns": lambda data, rng: data.with_columns(more=np.arange(len(data))),
    "segments": lambda data, rng: data.segments("wave", 2),
    "windows": lambda data, rng: data.windows(3, stride=2, by=False),
    "grouped windows": lambda data, rng: data.with_columns(g=np.arange(len(data)) % 2).windows(2, group="g", by=False),
}
CHAINS = [
    *([name] for name in LINKS),
    ["split", "filter", "transform", "subset"],
    ["subset", "segments", "map", "reordered"],
    ["reordered", "filter", "repeated", "with_columns", "windows", "subset"],
    ["reordered", "reordered", "segments", "reversed"],
]


@pytest.mark.parametrize("chain", CHAINS, ids=" ".join)
def test_every_row_lies_in_the_shard_and_part_that_it_is_read_from(chain):
    for seed in range(3):
        data, rng = three_parts(), np.random.default_rng(seed)
        for name in chain:
            data = LINKS[name](data, rng)
        order = seen(data)
        batch = next(iter(Loader(data, 1000, fields={"shard": "shard", "part": "part"})))

        for runs, name, total in [(order.shards, "shard", 7), (order.parts, "part", 3)]:
            first_rows = batch[name].reshape(len(data), -1)[:, 0]
            assert np.repeat(runs.owners, np.diff(runs.bounds)).tolist() == first_rows.tolist()
            assert (runs.bounds[0], runs.total) == (0, total)
            assert np.diff(runs.bounds).all() and np.diff(runs.owners).all()


def test_subsets_and_steps_below_a_concat_keep_their_shards_and_only_the_last_concat_has_parts():
    inner = concat(Dataset(Sharded([2, 3])), Dataset(Sharded([4])))
    none = Dataset(Sharded([1, 1])).head(0)
    order = seen(
        concat(inner.subset([1, 2, 3, 8]), none, Dataset(Sharded([2, 2])).transform(T.Cast("wave", "float32")))
    )

    assert listed(order.shards) == ([0, 1, 3, 4, 6, 8], [0, 1, 2, 5, 6], 7)
    assert listed(order.parts) == ([0, 4, 8], [0, 2], 3)


def test_the_shards_of_ten_billion_rows_are_found_without_listing_the_rows():
    half = Dataset(Sharded([10**7] * 500))
    order = seen(concat(half, half.transform(T.Cast("wave", "float32"))).rename(row="number").select("number"))

    assert listed(order.shards) == (list(range(0, 10**10 + 1, 10**7)), list(range(1000)), 1000)
    assert listed(order.parts) == ([0, 5 * 10**9, 10**10], [0, 1], 2)


def test_data_without_shards_or_a_concat_is_one_of_each():
    order = seen(stoker.from_arrays(x=range(5)).subset([4, 0, 0]))

    assert listed(order.shards) == listed(order.parts) == ([0, 3], [0], 1)


def test_each_file_of_a_table_is_a_shard(tmp_path):
    for name, rows in {"a": 3, "b": 1, "c": 2}.items():
        (tmp_path / f"{name}.csv").write_text("x,y\n" + "1,2\n" * rows)

    assert listed(seen(stoker.read_table(str(tmp_path / "*.csv"))).shards) == ([0, 3, 4, 6], [0, 1, 2], 3)


@pytest.mark.parametrize("bounds", [[0, 4], [1, 5], [0, 3, 2, 5], [0.0, 5.0], [], [[0, 5]]])
def test_wrong_bounds_are_refused_by_name(bounds):
    source = Sharded([5])
    source.shard_bounds = lambda: bounds

    with pytest.raises(DataError, match=r"Sharded\.shard_bounds must give rising row numbers from 0 to 5"):
        seen(Dataset(source))


def test_an_order_by_shards_resumes_only_on_the_same_shards():
    def loader(sizes, order=None):
        return Loader(Dataset(Sharded(sizes)), 2, order=order or ShardAfterShard(), fields="row", seed=1)

    def in_the_middle(loader):
        loop = iter(loader)
        next(loop), next(loop)
        return copy.copy(loader).state_dict()

    state, resumed = in_the_middle(loader([3, 4, 5])), loader([3, 4, 5])
    resumed.load_state_dict(state)

    assert np.concatenate(list(resumed)).tolist() == np.concatenate(list(loader([3, 4, 5])))[4:].tolist()
    with pytest.raises(DataError, match="other shards"):
        loader([6, 6]).load_state_dict(state)
    loader([6, 6]).load_state_dict(resumed.state_dict())
    loader([6, 6], stoker.Shuffled()).load_state_dict(in_the_middle(loader([3, 4, 5], stoker.Shuffled())))
