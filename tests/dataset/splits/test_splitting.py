import numpy as np
import pytest

from stoker import DataError, from_arrays


def table(count, seed=0):
    rng = np.random.default_rng(seed)
    person = rng.integers(0, count // 4, count)
    return from_arrays(row=np.arange(count), person=person, label=person % 7 // 3)


def rows(part):
    return part.column("row").tolist()


@pytest.mark.parametrize(
    "options", [{}, {"stratify": "label"}, {"group": "person"}, {"stratify": "label", "group": "person"}]
)
def test_parts_are_disjoint_complete_and_repeatable(options):
    for seed in range(30):
        data = table(30 + 7 * seed, seed)

        parts = data.split(0.7, 0.2, 0.1, seed=seed, **options)

        assert sorted(row for part in parts for row in rows(part)) == list(range(len(data)))
        assert all(len(part) for part in parts)
        assert list(map(rows, parts)) == list(map(rows, data.split(0.7, 0.2, 0.1, seed=seed, **options)))
        assert list(map(rows, parts)) != list(map(rows, data.split(0.7, 0.2, 0.1, seed=seed + 1, **options)))
        if "group" in options:
            people = [set(part.column("person").tolist()) for part in parts]
            assert sum(map(len, people)) == len(set.union(*people))


@pytest.mark.parametrize(
    ("shares", "sizes"), [((0.9, 0.1), [90, 10]), ((0.29, 0.71), [29, 71]), ((70, 20, 10), [70, 20, 10])]
)
def test_sizes_are_exact(shares, sizes):
    assert [len(part) for part in table(100).split(*shares, stratify="label")] == sizes


def test_each_class_is_shared_in_proportion():
    for seed in range(20):
        counts = np.random.default_rng(seed).integers(1, 80, 9)

        _, held = from_arrays(label=np.repeat(np.arange(9), counts)).split(0.8, 0.2, seed=seed, stratify="label")

        assert np.abs(np.bincount(held.column("label"), minlength=9) - 0.2 * counts).max() < 1.5


def test_groups_keep_sizes_and_classes_near_their_shares():
    data = table(4000)

    _, held = data.split(0.8, 0.2, stratify="label", group="person")

    np.testing.assert_allclose(np.bincount(held.column("label")) / np.bincount(data.column("label")), 0.2, atol=0.02)


def test_each_row_is_validated_on_in_one_fold():
    folds = table(103).folds(5, stratify="label")

    assert sorted(row for _, held in folds for row in rows(held)) == list(range(103))
    assert sorted(len(held) for _, held in folds) == [20, 20, 21, 21, 21]
    assert all(sorted(rows(train) + rows(held)) == list(range(103)) for train, held in folds)


def test_a_split_after_a_random_step_is_refused():
    data = table(20).map(lambda sample, rng: {}, random=True).subset(slice(10))

    for split in (lambda: data.split(0.5, 0.5), data.folds):
        with pytest.raises(DataError, match="Split first"):
            split()


@pytest.mark.parametrize("shares", [(0.8,), (0.8, 0.1), (1.1, -0.1), (10, 5), (0.999, 0.001)])
def test_shares_that_do_not_make_a_split_are_refused(shares):
    with pytest.raises((ValueError, DataError)):
        table(20).split(*shares)
