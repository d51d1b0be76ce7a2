import itertools
from collections import Counter

import numpy as np
import pytest

from stoker import ByClass, DataError, Loader, StokerWarning, from_arrays
from stoker.orders.alternating import alternate


def labelled(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    return from_arrays(label=np.random.default_rng(0).permutation(labels))


def repeats(sequence):
    return sum(a == b for a, b in itertools.pairwise(sequence))


def test_repeats_are_as_few_as_any_arrangement_has():
    for counts in itertools.product(range(4), repeat=3):
        turns = np.repeat(range(3), counts).tolist()
        fewest = min(map(repeats, set(itertools.permutations(turns)))) if len(turns) < 9 else 0
        for key in range(10):
            arranged = alternate(np.array(counts), key).tolist()

            assert (sorted(arranged), repeats(arranged)) == (turns, fewest)


@pytest.mark.filterwarnings("ignore:.*leaves out every sample")
@pytest.mark.parametrize("remainder", ["keep", "fill", "drop"])
def test_batches_are_pure_and_neighbours_differ_where_they_can(remainder):
    rng = np.random.default_rng(1)
    for seed in range(150):
        counts, size = rng.integers(1, 12, rng.integers(1, 7)) ** 2, int(rng.integers(1, 12))
        counts[0] += size
        turns = counts // size if remainder == "drop" else -(-counts // size)

        batches = [b["label"] for b in Loader(labelled(counts), size, order=ByClass(), seed=seed, remainder=remainder)]

        assert all(len(set(batch)) == 1 for batch in batches)
        assert len(batches) == turns.sum()
        assert repeats([batch[0] for batch in batches]) == max(0, 2 * turns.max() - turns.sum() - 1)
        assert remainder == "keep" or {len(batch) for batch in batches} == {size}


def test_a_class_that_has_to_repeat_is_spread_over_the_epoch():
    classes = [batch["label"][0] for batch in Loader(labelled([40, 2, 1]), 1, order=ByClass())]

    assert max(len(list(run)) for _, run in itertools.groupby(classes)) == 10


def test_shares_differ_by_at_most_one_until_a_class_runs_out():
    rng = np.random.default_rng(2)
    for seed in range(200):
        counts, width = rng.integers(1, 60, rng.integers(1, 14)), int(rng.integers(2, 6))
        size = width + int(rng.integers(0, 20))
        left = Counter(dict(enumerate(counts.tolist())))

        for batch in Loader(labelled(counts), size, order=ByClass(width), seed=seed):
            shares = Counter(batch["label"].tolist())
            assert len(shares) == min(width, len(left))
            left -= shares
            going_on = [share for label, share in shares.items() if left[label]]
            if going_on:
                assert len(batch["label"]) == size
                assert max(shares.values()) - min(going_on) <= 1


def test_classes_meet_new_partners_each_epoch():
    loader = Loader(labelled(np.arange(30, 60)), 8, order=ByClass(2))

    first, second = ({frozenset(batch["label"].tolist()) for batch in loader} for _ in range(2))

    assert len(first & second) < 0.6 * len(first)


@pytest.mark.parametrize("world_size", [2, 3])
def test_small_classes_on_several_ranks(world_size):
    loaders = [
        Loader(labelled([9, 4, 1]), 2, order=ByClass(), rank=r, world_size=world_size) for r in range(world_size)
    ]

    steps = list(zip(*loaders, strict=True))

    assert {len(loader) for loader in loaders} == {len(steps)}
    assert all(len({label for batch in step for label in batch["label"]}) == 1 for step in steps)
    assert sorted(row for step in steps for b in step for row in b["index"][b["valid"]]) == list(range(14))


def test_dropping_a_whole_class_warns():
    loader = Loader(labelled([9, 4, 1]), 4, order=ByClass(), remainder="drop")

    with pytest.warns(StokerWarning, match="every sample of class 2"):
        assert len(list(loader)) == 3
    assert loader.dropped == 2


def test_a_batch_too_small_for_its_classes_is_refused():
    with pytest.raises(ValueError, match="cannot hold 3 classes"):
        len(Loader(labelled([5, 5, 5]), 2, order=ByClass(3)))


def test_per_class_fills_every_batch_alike_and_covers_every_row_in_the_fewest_batches():
    rng = np.random.default_rng(2)
    for seed in range(150):
        counts = rng.integers(1, 8, rng.integers(1, 12)) ** rng.integers(1, 3)
        width, share = int(rng.integers(1, len(counts) + 1)), int(rng.integers(1, 6))
        data, turns = labelled(counts), -(-counts // share)

        batches = list(Loader(data, width * share, order=ByClass(width, per_class=share), seed=seed))

        assert len(batches) == max(turns.max(), -(-turns.sum() // width))
        for batch in batches:
            assert list(Counter(batch["label"]).values()) == [share] * width
            assert len(set(batch["index"])) == np.minimum(counts[np.unique(batch["label"])], share).sum()
            assert batch["valid"].all()
        uses = np.bincount(np.concatenate([batch["index"] for batch in batches]), minlength=len(data))
        assert uses.min() >= 1
        assert all(np.ptp(uses[data.column("label") == label]) <= 1 for label in range(len(counts)))


def test_per_class_lets_a_class_meet_as_many_others_as_chance_would_and_others_each_epoch():
    loader = Loader(labelled([40] * 200), 32, order=ByClass(8, per_class=4), fields="label")

    first, second = ({pair for batch in loader for pair in itertools.combinations(np.unique(batch), 2)} for _ in "12")

    by_chance = 1 - (1 - 7 / 199) ** 10
    assert len(first) / 19_900 == pytest.approx(by_chance, rel=0.05)
    assert len(first & second) / len(first) == pytest.approx(by_chance, rel=0.15)


def test_per_class_gives_ranks_whole_classes_and_resumes_on_another_number_of_them():
    data, order = labelled([9, 3, 14, 6, 7, 5]), ByClass(4, per_class=3)
    whole = [batch.tolist() for batch in Loader(data, 12, order=order, fields="index")]
    stopped = Loader(data, 12, order=order, fields="index")
    loop = iter(stopped)
    next(loop), next(loop)
    ranks = [Loader(data, 6, order=order, rank=rank, world_size=2) for rank in range(2)]

    for loader in ranks:
        loader.load_state_dict(stopped.state_dict())
    steps = list(zip(*ranks, strict=True))

    assert [[*a["index"], *b["index"]] for a, b in steps] == whole[2:]
    assert all(list(Counter(batch["label"]).values()) == [3, 3] for step in steps for batch in step)
    with pytest.raises(DataError, match=r"saved with the order .*per_class=3"):
        Loader(data, 12, order=ByClass(4)).load_state_dict(stopped.state_dict())


@pytest.mark.parametrize(
    ("order", "options", "error", "message"),
    [
        (ByClass(2, per_class=4), {"batch_size": 6}, ValueError, "batches of 8, but the global batch size is 6"),
        (ByClass(2, per_class=4), {"batch_size": 8, "rank": 0, "world_size": 2}, ValueError, "is 16.*number of ranks"),
        (ByClass(4, per_class=2), {"batch_size": 8}, DataError, "needs 4 different classes.*'label' has 3"),
    ],
)
def test_per_class_refuses_batches_that_it_cannot_make(order, options, error, message):
    with pytest.raises(error, match=message):
        list(Loader(labelled([5, 5, 5]), order=order, **options))


@pytest.mark.parametrize(("given", "advice"), [((4, 4), r"\(4, per_class=4\)"), (("bucket",), r"\(column='bucket'\)")])
def test_an_argument_in_the_wrong_place_is_refused_with_its_keyword(given, advice):
    with pytest.raises(TypeError, match=advice):
        ByClass(*given)
