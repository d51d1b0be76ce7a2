"""Rows in order on several ranks, which are padded only for those who can tell."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from stoker import Loader, Plan, StokerError, from_arrays
from stoker.loading.detached_loops import shared_out
from stoker.loading.plan.cursor import Place


def job(count, size, world_size, data=None, **options):
    data = from_arrays(x=np.arange(count)) if data is None else data
    return [Loader(data, size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def rows_of(steps):
    return [int(row) for step in steps for batch in step for row in batch]


@pytest.mark.parametrize("size", [1, 2, 3, 5])
@pytest.mark.parametrize("world_size", [2, 3, 4])
def test_each_row_comes_once_and_no_rank_is_empty_or_else_it_is_refused(size, world_size):
    for count in range(1, 3 * size * world_size + 2):
        loaders = job(count, size, world_size, fields="x")
        needed = -(-count // (size * world_size))
        assert {len(loader) for loader in loaders} == {needed}
        if count < needed * world_size:
            for loader in loaders:
                with pytest.raises(StokerError, match='"valid"'):
                    next(iter(loader))
            continue

        steps = list(zip(*loaders, strict=True))

        assert (len(steps), rows_of(steps)) == (needed, list(range(count)))
        assert all(1 <= len(batch) <= size for step in steps for batch in step)
        assert rows_of([loader.batch(0, n) for loader in loaders] for n in range(needed)) == list(range(count))


@pytest.mark.parametrize("skipped", [0, 1])
def test_an_orders_own_batches_are_shared_out_only_if_every_rank_gets_a_row_of_each(skipped):
    for sizes in itertools.product([1, 2, 4], repeat=4):
        ends = np.cumsum(sizes)
        order = SimpleNamespace(plan=lambda data, epoch, ends=ends: Plan(range(len(data)), ends))
        schedule = job(ends[-1], 2, 2, order=order)[0].engine.planned(Place(0, sum(sizes[:skipped])))
        # The last batch may take rows from the one before it.
        feeds = min(sizes[skipped:-1]) >= 2 and sum(sizes[-2:]) >= 4

        assert (shared_out(schedule) is not None) == feeds


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_row_keeps_its_draws_and_default_fields_do_not_name_valid(executor):
    data = from_arrays(x=np.arange(5)).map(lambda sample, rng: {"u": rng.random()}, random=True)
    alone = next(iter(Loader(data, 5)))["u"].tolist()

    batches = [batch for step in zip(*job(5, 2, 2, data, executor=executor, workers=1), strict=True) for batch in step]

    assert [u for batch in batches for u in batch["u"]] == alone
    assert all(batch["valid"].all() for batch in batches)


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"fields": {"x": "x", "kept": "valid"}}, 1),
        ({"shuffle": True}, 1),
        ({"remainder": "fill"}, 2),
    ],
)
def test_padding_stays_where_it_is_named_asked_for_or_trained_on(options, last):
    steps = list(zip(*job(10, 2, 4, **options), strict=True))

    assert [[len(batch["x"]) for batch in step] for step in steps] == [[2] * 4, [last] * 4]
    assert sum(batch.get("kept", batch.get("valid")).sum() for step in steps for batch in step) == 10


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_a_state_between_the_shared_batches_resumes(world_size):
    loaders = job(17, 2, 4, fields="x")
    loops = [iter(loader) for loader in loaders]
    before = [[next(loop) for loop in loops] for _ in range(2)]
    resumed = job(17, 8 // world_size, world_size, fields="x")
    for loader in resumed:
        loader.load_state_dict(loaders[0].state_dict())

    assert rows_of([*before, *zip(*resumed, strict=True)]) == list(range(17))
