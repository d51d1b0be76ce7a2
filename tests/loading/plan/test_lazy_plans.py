"""Orders whose plans are computed, so that an epoch may be too long to list."""

import json
import threading
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import stoker
import stoker.transforms as T
from stoker import DataError, Dataset, Loader, Plain, Plan, StokerError, from_arrays
from stoker.loading.plan.checking import checked
from stoker.loading.plan.cursor import Place
from stoker.orders.lazy import cycled

ROWS, STEP, RANKS, SIZE = 10**10, 7_919, 1024, 6
GLOBAL = RANKS * SIZE
FULL, REST = divmod(ROWS, GLOBAL)


class Numbers:
    """Row i holds 3i."""

    def __init__(self, damaged=()):
        self.schema, self.damaged = {"x": Plain((), "int64")}, damaged

    def __len__(self):
        return ROWS

    def read(self, rows, names):
        if np.isin(rows, self.damaged).any():
            raise OSError("damaged")
        return {"x": 3 * rows}


class Computed:
    """Lazy numbers that fail the test if many are asked for."""

    def __init__(self, length, rule):
        self.length, self.rule, self.taken = length, rule, 0

    def __len__(self):
        return self.length

    def take(self, positions):
        assert positions.dtype == np.int64 and positions.min() >= 0 and positions.max() < self.length
        self.taken += len(positions)
        assert self.taken < 200_000
        return self.rule(positions)


def strided(position, epoch=0):
    return (position * STEP + epoch) % ROWS


class Strided:
    def plan(self, data, epoch):
        return Plan(Computed(len(data), lambda positions: strided(positions, epoch.number)))


@dataclass
class Fixed:
    given: Plan

    def plan(self, data, epoch):
        return self.given


def huge(rank=0, data=None, size=SIZE, world_size=RANKS, **options):
    data = Dataset(Numbers()) if data is None else data
    return Loader(data, size, **{"order": Strided(), "rank": rank, "world_size": world_size, **options})


def real(batch):
    return batch["index"][batch["valid"]].tolist()


def at(loader, position):
    loader.load_state_dict({**loader.state_dict(), "position": position})
    return loader


@pytest.mark.parametrize("remainder", ["keep", "fill", "drop"])
@pytest.mark.parametrize("rank", [0, 700, RANKS - 1])
def test_any_batch_of_ten_billion_rows_is_delivered(rank, remainder):
    loader = huge(rank, remainder=remainder)

    assert (len(loader), loader.dropped) == ((FULL, REST) if remainder == "drop" else (FULL + 1, 0))
    for epoch, n in [(0, 0), (3, 1_234_567), (1, FULL - 1)]:
        rows = [strided(n * GLOBAL + rank * SIZE + slot, epoch) for slot in range(SIZE)]
        batch = loader.batch(epoch, n)
        assert (real(batch), batch["x"].tolist()) == (rows, [3 * row for row in rows])


@pytest.mark.parametrize(("remainder", "share"), [("keep", -(-REST // RANKS)), ("fill", SIZE)])
def test_the_ranks_share_the_last_short_batch_and_then_begin_the_next_epoch(remainder, share):
    loaders = [at(huge(rank, remainder=remainder, workers=0), FULL * GLOBAL) for rank in range(RANKS)]

    batches = [batch for loader in loaders for batch in loader]

    assert [len(batch["x"]) for batch in batches] == [share] * RANKS
    assert [row for batch in batches for row in real(batch)] == list(map(strided, range(FULL * GLOBAL, ROWS)))
    assert real(next(iter(loaders[0]))) == [strided(slot, 1) for slot in range(SIZE)]


def test_a_state_at_a_short_batch_that_is_dropped_resumes_in_the_next_epoch():
    assert at(huge(remainder="drop"), FULL * GLOBAL).epoch == 1
    with pytest.raises(DataError, match="past the epoch's end"):
        at(huge(), ROWS)


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2}, {"workers": 1, "executor": "processes"}], ids=str)
def test_a_loop_resumes_in_the_middle_on_other_ranks(options):
    middle = 800_000 * GLOBAL
    with at(huge(5, **options), middle) as loader:
        loop = iter(loader)
        before = [real(next(loop)) for _ in range(3)]
        state = json.loads(json.dumps(loader.state_dict()))
    resumed = huge(2, size=10, world_size=7)
    resumed.load_state_dict(state)

    assert before == [[strided(middle + n * GLOBAL + 5 * SIZE + slot) for slot in range(SIZE)] for n in range(3)]
    assert real(next(iter(resumed))) == [strided(middle + 3 * GLOBAL + 20 + slot) for slot in range(10)]


@pytest.mark.parametrize("order", [Strided(), stoker.Sequential()], ids=["own", "Sequential"])
def test_a_run_after_steps_takes_little_memory(order):
    data = Dataset(Numbers()).map(lambda sample: {"y": sample["x"] + 1}).transform(T.Cast("x", "float64"))
    rule = strided if isinstance(order, Strided) else int
    tracemalloc.start()
    try:
        loader = huge(3, data, order=order)
        first = [batch for _, batch in zip(range(3), loader, strict=False)]
        last = next(iter(at(loader, (FULL - 1) * GLOBAL)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    for n, batch in zip([0, 1, 2, FULL - 1], [*first, last], strict=True):
        values = [3 * rule(n * GLOBAL + 3 * SIZE + slot) for slot in range(SIZE)]
        assert (batch["x"].tolist(), (batch["y"] - 1).tolist(), batch["x"].dtype) == (values, values, "float64")
    # A number for each batch would take 13 MB.
    assert peak < 8 << 20


def test_rows_in_order_end_without_padding_on_every_rank():
    size = ROWS // 1000 // 7
    tail = [Loader(Dataset(Numbers()), size, rank=rank, world_size=7000, fields="index") for rank in (0, 6999)]
    rest = ROWS - 7000 * size

    assert 0 < rest < 7000 and len(tail[0]) == 2
    assert [loader.batch(0, -1).tolist() for loader in tail] == [[ROWS - 7000], [ROWS - 1]]


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_sample_that_fails_is_replaced_by_one_that_the_plan_has(executor):
    evens = Fixed(Plan(Computed(ROWS // 2, lambda positions: 2 * positions)))
    with Loader(Dataset(Numbers([2])), 3, order=evens, on_error="replace", executor=executor, workers=1) as loader:
        batch = next(iter(loader))

    assert real(batch) == [0, 4]
    assert batch["index"][1] % 2 == 0 and batch["index"][1] != 2


def test_processes_replace_samples_as_threads_do_though_the_plan_cannot_be_pickled():
    lock = threading.Lock()

    def evens(positions):
        with lock:
            return 2 * positions

    def first(executor):
        order = Fixed(Plan(Computed(ROWS // 2, evens)))
        with Loader(Dataset(Numbers([2, 6])), 4, order=order, on_error="replace", executor=executor, workers=1) as one:
            return one.batch(0, 0)

    threads, processes = first("threads"), first("processes")

    assert real(processes) == [0, 4]
    assert processes["index"].tolist() == threads["index"].tolist()


def test_a_timeout_is_raised_while_the_plan_itself_is_stuck():
    release, waits = threading.Event(), []

    def stuck(positions):
        waits.append(release.wait(30))
        return positions

    loader = Loader(Dataset(Numbers()), 2, order=Fixed(Plan(Computed(ROWS, stuck))), workers=1, timeout=0.01)
    with pytest.raises(stoker.SampleError, match=r"(?s)ran out in batch 0 of epoch 0.*lazy plan"):
        next(iter(loader))
    assert not waits
    release.set()


@pytest.mark.parametrize("remainder", ["keep", "fill", "drop"])
def test_lazy_ends_cut_the_batches_that_a_list_of_them_describes(remainder):
    rng = np.random.default_rng(0)
    for _ in range(40):
        sizes = rng.permutation([6, *rng.choice([1, 4, 6, 6], rng.integers(0, 20))])
        ends, rows = sizes.cumsum(), rng.permutation(sizes.sum())
        kept = [part.tolist() for part in np.split(rows, ends[:-1]) if len(part) == 6 or remainder != "drop"]
        order = Fixed(Plan(Computed(len(rows), rows.take), Computed(len(ends), ends.take)))
        data, n = from_arrays(x=np.arange(len(rows))), rng.integers(len(kept))
        ranks = [huge(rank, data, 3, 2, order=order, remainder=remainder) for rank in range(2)]

        assert (len(ranks[0]), ranks[0].dropped) == (len(kept), len(rows) - sum(map(len, kept)))
        position = rows.tolist().index(kept[n][0])
        assert [real(a) + real(b) for a, b in zip(*(at(rank, position) for rank in ranks), strict=True)] == kept[n:]


def test_the_short_batches_among_a_billion_are_found_without_listing_them():
    # Every hundred-millionth batch has 9 rows, and not 10.
    ends = Computed(10**9, lambda n: 10 * (n + 1) - (n + 1) // 10**8)
    loader = Loader(Dataset(Numbers()), 10, order=Fixed(Plan(range(ROWS - 10), ends)), remainder="drop")

    assert (len(loader), loader.dropped) == (10**9 - 10, 90)
    assert [real(loader.batch(0, n))[0] for n in (10**8 - 2, 10**8 - 1, -1)] == [10**9 - 20, 10**9 - 1, ROWS - 29]
    assert real(next(iter(at(loader, 10**9 - 10))))[0] == 10**9 - 1


def test_dropping_too_many_short_batches_to_find_is_refused(monkeypatch):
    monkeypatch.setattr("stoker.loading.plan.cuts._MOST_SHORT_BATCHES", 100)
    order = Fixed(Plan(range(ROWS), Computed(ROWS // 2, lambda n: 2 * (n + 1))))

    with pytest.raises(DataError, match=r"epoch\.drops"):
        len(Loader(Dataset(Numbers()), 3, order=order, remainder="drop"))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda positions: positions + ROWS, "At position 4 it has 10000000004"),
        (lambda positions: -positions, "At position 4 it has -4"),
        (lambda positions: positions / 1, "gave float64"),
        (lambda positions: positions[:1], r"For 2 positions, `take` gave int64 of shape \(1,\)"),
    ],
)
def test_a_wrong_row_is_refused_when_its_batch_is_made(wrong, message, workers):
    rows = Computed(ROWS, lambda positions: wrong(positions) if 4 in positions else positions)
    loop = iter(Loader(Dataset(Numbers()), 2, order=Fixed(Plan(rows)), workers=workers))

    assert [real(next(loop)) for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(DataError, match=f"Fixed must plan .* from 0 to {ROWS - 1}.*{message}"):
        next(loop)
    assert real(next(loop)) == [6, 7]


@pytest.mark.parametrize("ends", [[2, 5, 6], [2, 2, 4, 6], [2, 1, 6], [2, 7, 6], [2, 4], []], ids=str)
def test_wrong_lazy_ends_are_refused(ends):
    order = Fixed(Plan(np.arange(6), Computed(len(ends), np.array(ends, int).take)))

    with pytest.raises(DataError, match="Fixed must cut all its 6 rows into batches of 1 to 2"):
        list(Loader(from_arrays(x=range(6)), 2, order=order))


@pytest.mark.parametrize("options", [{"size": 3}, {"world_size": 8}, {"remainder": "drop"}], ids=str)
def test_a_plan_that_depends_on_the_batch_size_refuses_another_only_within_an_epoch(options):
    order = Fixed(Plan(range(ROWS), depends_on_batch_size=True))
    start, middle = huge(order=order).state_dict(), at(huge(order=order), GLOBAL).state_dict()

    huge(order=order, **options).load_state_dict(start)
    huge(order=order, size=2 * SIZE, world_size=RANKS // 2).load_state_dict(middle)
    with pytest.raises(StokerError, match="resumes only with the global batch size"):
        huge(order=order, **options).load_state_dict(middle)


def test_ranks_compare_lazy_plans_by_a_sample():
    def fingerprint(epoch):
        plan = Strided().plan(Numbers(), stoker.Epoch(0, epoch, 1))
        return checked(plan, ROWS, 1, "Strided").fingerprint()

    assert fingerprint(0) == fingerprint(0) != fingerprint(1)


def test_checkpoints_and_validation_ask_a_schedule_without_listing_it():
    schedule = huge().engine.schedule(Place(0))
    start, rows = next(schedule.sampled_batches())

    assert start % GLOBAL == 0 and rows == [strided(start + slot) for slot in range(SIZE)]
    assert schedule.has_each_row_once(ROWS) and not schedule.has_each_row_once(ROWS + 1)


def test_a_lazy_plan_can_be_wrapped_around():
    rows = cycled(Computed(ROWS, strided), ROWS + 2)

    assert (len(rows), rows.take(np.array([5, ROWS + 1])).tolist()) == (ROWS + 2, [5 * STEP, STEP])


def test_another_librarys_array_is_still_checked_whole():
    with pytest.raises(DataError, match="Fixed must"):
        len(Loader(from_arrays(x=range(3)), order=Fixed(Plan(pd.Series([0, 1, 3])))))


def test_a_long_range_is_a_lazy_plan():
    def loader(rows):
        return Loader(Dataset(Numbers()), 2, order=Fixed(Plan(rows)))

    assert real(loader(range(ROWS - 1, -1, -3)).batch(0, 1)) == [ROWS - 7, ROWS - 10]
    with pytest.raises(DataError, match=f"it has {ROWS}"):
        len(loader(range(1, ROWS + 1)))
