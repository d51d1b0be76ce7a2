"""Epochs, ranks and resuming."""

import json
import pickle
import shutil

import numpy as np
import pytest

from stoker import (
    Balanced,
    ByClass,
    ByLength,
    DataError,
    Loader,
    Plan,
    Sequential,
    Shuffled,
    StokerWarning,
    Weighted,
    from_arrays,
    read_images,
)
from stoker import transforms as T
from tests.samples import assert_same, write_classes

SAMPLE_WISE = [Sequential(), Shuffled(), Shuffled(block=5), Balanced(), Weighted("size")]
BATCH_WISE = [ByClass(), ByClass(2), ByLength("size")]


def noise(sample, rng):
    return {"noise": rng.random()}


def table(count=24, classes=3):
    return from_arrays(label=np.arange(count) % classes, size=np.arange(count) % 7 + 1).map(noise, random=True)


def ranks(data, size, world_size, **options):
    return [Loader(data, size // world_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def together(loaders):
    """One epoch of global batches, as the valid (index, noise) pairs."""
    for step in zip(*loaders, strict=True):
        assert len({len(batch["index"]) for batch in step}) == 1
        yield [(b["index"][i], b["noise"][i]) for b in step for i in np.flatnonzero(b["valid"])]


def until(loaders, epochs):
    while loaders[0].epoch < epochs:
        yield from together(loaders)


def test_each_loop_is_the_next_epoch():
    loader = Loader(table(), 6, shuffle=True)

    for epoch in range(3):
        assert_same(list(loader), [loader.batch(epoch, n) for n in range(4)])


def test_a_look_moves_nothing():
    loader = Loader(table(), 6, shuffle=True)
    state = loader.state_dict()
    iter(loader)

    look = next(iter(loader))

    assert loader.state_dict() == state
    assert_same(list(loader)[:1], [look])


def test_repeated_looks_warn():
    loader = Loader(table(), 6)

    with pytest.warns(StokerWarning, match="same batch every time"):
        for _ in range(3):
            next(iter(loader))


def test_a_loop_uses_up_its_epoch_at_its_second_batch_or_its_last():
    long, short = Loader(table(), 6), Loader(table(), 24)
    batches = iter(long)

    assert [(next(batches) and long.epoch) for _ in range(3)] == [0, 1, 1]
    assert (next(iter(short)) and short.epoch) == 1


def test_a_look_during_a_loop_leaves_its_place():
    loader = Loader(table(), 6)
    for n, _ in enumerate(loader):
        state = loader.state_dict()
        if n < 2:
            next(iter(loader))

        assert loader.state_dict() == state
    assert loader.epoch == 1


def test_a_look_whose_iterator_is_kept_does_not_cut_the_epoch_short():
    loader, places = Loader(table(), 6), []
    for _ in loader:
        if len(places) == 2:
            kept = iter(loader)
            next(kept)
        places.append((loader.state_dict()["epoch"], loader.state_dict()["position"]))

    assert places == [(0, 6), (0, 12), (0, 18), (1, 0)]


def test_a_copy_does_not_count_the_originals_look():
    loader = Loader(table(), 6)
    kept = iter(loader)
    next(kept)

    assert pickle.loads(pickle.dumps(loader)).state_dict()["position"] == 0


def test_set_epoch_sets_the_next_loop_and_keeps_a_loaded_position_in_it():
    loader = Loader(table(), 6, shuffle=True)
    loader.set_epoch(5)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()

    for epoch, first in [(5, 1), (4, 0)]:
        resumed = Loader(table(), 6, shuffle=True)
        resumed.load_state_dict(state)
        resumed.set_epoch(epoch)
        assert_same(list(resumed), [loader.batch(epoch, n) for n in range(first, 4)])


@pytest.mark.filterwarnings("ignore:.*leaves out every sample")
@pytest.mark.parametrize("order", SAMPLE_WISE + BATCH_WISE, ids=repr)
def test_ranks_together_see_what_one_process_would(order):
    rng = np.random.default_rng(0)
    for seed in range(24):
        world_size, remainder = int(rng.integers(2, 6)), ["keep", "fill", "drop"][seed % 3]
        size, classes = world_size * int(rng.integers(1, 4)), int(rng.integers(1, 5))
        data = table(int(rng.integers(1, 40)) + (size * classes if remainder == "drop" else 0), classes)
        options = {"order": order, "seed": seed, "remainder": remainder, "workers": seed % 4}
        options["fields"] = {name: name for name in ("index", "valid", "noise")}

        expected = list(together(ranks(data, size, 1, **options)))

        assert list(together(ranks(data, size, world_size, **options))) == expected


@pytest.mark.parametrize("count", [10, 2])
def test_evaluation_on_four_ranks_counts_each_sample_once(count):
    steps = list(zip(*ranks(from_arrays(x=np.arange(count)), 8, 4, fields={"x": "x", "valid": "valid"}), strict=True))

    assert [x for step in steps for batch in step for x in batch["x"][batch["valid"]]] == list(range(count))


@pytest.mark.parametrize("order", SAMPLE_WISE + BATCH_WISE, ids=repr)
@pytest.mark.parametrize(("count", "remainder"), [(24, "keep"), (23, "fill"), (23, "drop")])
def test_a_run_resumes_at_every_step_on_any_number_of_ranks(order, count, remainder):
    options = {"order": order, "remainder": remainder}
    loaders, run, states = ranks(table(count), 6, 2, seed=3, workers=2, **options), [], []
    for batch in until(loaders, 2):
        run.append(batch)
        states.append(json.dumps(loaders[0].state_dict()))
        assert loaders[1].state_dict() == loaders[0].state_dict()

    for step, state in enumerate(states):
        for world_size in (1, 2, 3):
            resumed = ranks(table(count), 6, world_size, workers=0, **options)
            for loader in resumed:
                loader.load_state_dict(json.loads(state))
            assert list(until(resumed, 2)) == run[step + 1 :]
    assert (json.loads(states[-1])["epoch"], json.loads(states[-1])["position"]) == (2, 0)


def state_after(loader, count):
    batches = iter(loader)
    for _ in range(count):
        next(batches)
    return loader.state_dict()


def test_resuming_reads_no_earlier_sample():
    seen = []
    loader = Loader(from_arrays(x=range(10)).map(lambda s: seen.append(s["x"]) or {}), 2)

    loader.load_state_dict(state_after(Loader(from_arrays(x=range(10)), 2), 3))
    list(loader)

    assert sorted(seen) == [6, 7, 8, 9]


@pytest.mark.parametrize("order", SAMPLE_WISE, ids=repr)
def test_sample_wise_orders_go_on_at_another_size_with_the_same_keys(order):
    whole = [pair for batch in together([Loader(table(), 6, order=order)]) for pair in batch]
    resumed = Loader(table(), 5, order=order)

    resumed.load_state_dict(state_after(Loader(table(), 6, order=order), 2))

    assert [pair for batch in together([resumed]) for pair in batch] == whole[12:]


def test_a_rest_too_short_for_a_batch_is_not_an_empty_epoch():
    resumed = Loader(table(), 10, remainder="drop")

    resumed.load_state_dict(state_after(Loader(table(), 6), 3))

    assert (resumed.epoch, len(list(resumed))) == (1, 2)


@pytest.mark.parametrize("order", BATCH_WISE, ids=repr)
def test_batch_wise_orders_change_size_only_between_epochs(order):
    loader, resumed = Loader(table(), 6, order=order), Loader(table(), 4, order=order)

    with pytest.raises(DataError, match=r"batch size \(6, not 4\)"):
        resumed.load_state_dict(state_after(loader, 1))
    resumed.load_state_dict(state_after(loader, len(loader)))
    assert resumed.epoch == 1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Loader(table(25), 6, order=ByClass()), "other data"),
        (Loader(table(24, 4), 6, order=ByClass()), "other data"),
        (Loader(table().subset(slice(None, None, -1)), 6, order=ByClass()), "other data"),
        (Loader(table(), 6, order=ByClass(2)), "classes_per_batch=2"),
        (Loader(table(), 6, shuffle=True), "Shuffled"),
    ],
)
def test_a_state_from_other_data_or_another_order_is_refused(other, message):
    with pytest.raises(DataError, match=message):
        other.load_state_dict(Loader(table(), 6, order=ByClass()).state_dict())


@pytest.mark.parametrize(
    "damage", [{"version": 99}, {"position": -1}, {"position": 999}, {"epoch": "1"}, {"seed": None}]
)
def test_a_damaged_or_newer_state_is_refused(damage):
    loader = Loader(table(), 6)

    with pytest.raises(DataError, match=r"damaged|Upgrade"):
        loader.load_state_dict({**loader.state_dict(), **damage})


def test_moved_files_are_the_same_data_but_other_files_of_the_same_names_are_not(tmp_path):
    def loader(folder):
        return Loader(read_images(tmp_path / folder).transform(T.RandomResizedCrop(8)), 2, shuffle=True)

    write_classes(tmp_path / "here", {"a": 3, "b": 3})
    write_classes(tmp_path / "other", {"a": 3, "b": 3}, size=(9, 9))
    state, expected = state_after(loader("here"), 2), loader("here").batch(0, 2)
    shutil.move(tmp_path / "here", tmp_path / "there")
    moved = loader("there")

    moved.load_state_dict(state)

    assert_same(list(moved), [expected])
    with pytest.raises(DataError, match="other data"):
        loader("other").load_state_dict(state)


class Strided:
    def __init__(self, steps, log=print):
        self._steps, self.log, self.plans = steps, log, 0

    def plan(self, data, epoch):
        self.plans += 1
        return Plan(np.arange(len(data)) * np.prod(self._steps) % len(data))


@pytest.mark.parametrize(("own", "other"), [(5, 7), (np.int64(5), np.int64(7)), ((5, 1), (7, 1)), ([5], [7])])
def test_the_arguments_of_the_users_own_order_count(own, other):
    state = state_after(Loader(table(), 6, order=Strided(own)), 2)

    Loader(table(), 6, order=Strided(own, lambda: None)).load_state_dict(state)
    with pytest.raises(DataError, match="saved with the order"):
        Loader(table(), 6, order=Strided(other)).load_state_dict(state)


def test_orders_are_saved_by_the_arguments_that_are_not_defaults():
    names = [Loader(table(), 6, order=order).state_dict()["order"] for order in SAMPLE_WISE[::2] + BATCH_WISE[:1]]

    assert names == ["Sequential()", "Shuffled(block=5)", "Weighted(column='size')", "ByClass()"]
