"""The default number of threads, on machines and loops that are only a formula, so that no clock is read."""

import logging
import math
import random
import threading
import time
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice

import numpy as np
import pytest

from stoker import Dataset, Loader, Plain, StokerError, from_arrays
from stoker.core.work import Work, each
from stoker.loading.batch.making import Made
from stoker.loading.executors.gil_notice import GilNotice
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.trials import Trials
from tests.samples import assert_same

HANDOVER = 40e-6


@dataclass
class Job:
    """Milliseconds a batch: making it with the GIL, without it and asleep; the loop's step with it and without."""

    python: float = 0
    native: float = 0
    storage: float = 0
    step_python: float = 0
    step_free: float = 0

    def turn(self, threads):
        """Seconds used, waited, making and on a CPU. Threads that fight for the GIL slow all Python down."""
        python, native, storage, step_python, step_free = (ms / 1000 for ms in vars(self).values())
        making, step = python + native + storage, step_python + step_free
        if not threads:
            return step, making, making, making
        fight = 1 + min(1.5, 0.5 * math.log2(threads + 1) * (python + step_python) / (making + step) * (python > 0))
        period = max((python + step_python) * fight + HANDOVER, making / threads, step)
        used = min(period, step + (fight - 1) * min(step_python, python))
        return used, period - used, max(making, (period - used) * threads), python * fight + native

    def period(self, threads):
        return sum(self.turn(threads)[:2])


def paced(cores):
    return Pace(cores, True, 1 << 30, trials=Trials(cores))


def mean_period(pace, job, batches, noise=0.0):
    total, turn = 0.0, cache(job.turn)
    rng = random.Random(0) if noise else None
    for _ in range(batches):
        luck = 1 + rng.uniform(-noise, noise) if rng else 1
        used, waited, making, cpu = (luck * seconds for seconds in turn(pace.workers))
        if pace.workers:
            pace.made(making, 1000)
            pace.used(used)
        pace.delivered(used, waited, making, cpu)
        total += used + waited
    return total / batches


JOBS = {
    "Python": Job(python=2),
    "tiny batches": Job(python=0.02),
    "Python beside a step in Python": Job(python=3, step_python=6),
    "Python beside a GPU": Job(python=20, step_python=2, step_free=40),
    "a little Python beside a GPU": Job(python=2, step_python=5, step_free=100),
    "JPEGs": Job(python=0.2, native=60),
    "JPEGs beside a GPU": Job(python=0.2, native=60, step_python=3, step_free=20),
    "remote files": Job(python=0.3, storage=100),
    "half Python": Job(python=2, native=6),
}


@pytest.mark.parametrize(("cores", "noise"), [(1, 0), (2, 0.2), (16, 0.2), (64, 0)])
@pytest.mark.parametrize("name", JOBS)
def test_the_default_is_about_as_fast_as_the_best_number_of_threads(name, cores, noise):
    job, pace = JOBS[name], paced(cores)
    best = min(job.period(threads) for threads in (0, 1, 2, 4, 8, 16, 32, 64) if threads <= cores)
    mean_period(pace, job, 3000, noise)

    assert mean_period(pace, job, 2000, noise) < 1.07 * best


@pytest.mark.parametrize("cores", [2, 16, 64])
@pytest.mark.parametrize("name", ["JPEGs", "remote files"])
def test_work_that_threads_plainly_help_is_not_slowed_by_trials(name, cores):
    assert mean_period(paced(cores), JOBS[name], 300) == pytest.approx(JOBS[name].period(cores), rel=0.03)


def test_trials_cost_a_job_of_many_ranks_little_though_each_holds_up_all():
    job, pace = Job(python=1, native=30, step_free=30), paced(16)
    pace.begin(ranks=64)
    # The first trials come at the same time on all ranks.
    mean_period(pace, job, 300)

    assert 64 * (mean_period(pace, job, 20_000) / job.period(16) - 1) < 0.03


@pytest.mark.parametrize(("step", "making", "workers"), [(1e-6, 0.001, 0), (0.02, 0.001, 64), (1e-6, 0.02, 64)])
def test_quick_batches_beside_a_quick_step_are_made_inline_from_the_third_on(step, making, workers):
    pace = paced(64)
    for used in (0, step):
        pace.delivered(used, making, making, making)

    assert pace.workers == workers


@pytest.mark.parametrize("later", [Job(python=2, storage=50), Job(python=2, step_free=4), Job(python=2, step_free=50)])
def test_threads_come_back_when_they_help(later):
    pace = paced(16)
    mean_period(pace, Job(python=2), 1000)
    mean_period(pace, later, 400)

    assert mean_period(pace, later, 2000) < 1.07 * min(map(later.period, range(17)))


def test_a_loop_that_needs_a_thread_keeps_one():
    pace = paced(4)
    mean_period(pace, Job(python=2), 500)
    pace.begin(needs_a_thread=True)

    assert all(mean_period(pace, Job(python=2), 1) and pace.workers for _ in range(500))


@pytest.fixture
def restless(monkeypatch):
    """Another number of threads after every other batch."""
    limits = cycle([0, 0, 0, 0, 0, 0, 2, 0, 1, 4, 0, 0, 0, 1])
    monkeypatch.setattr(Trials, "is_complete", lambda self, window: window.batches == 2)
    monkeypatch.setattr(Trials, "judge", lambda self, *_: setattr(self, "limit", next(limits)))


def where_made(seen):
    return from_arrays(x=range(600)).map(lambda s: seen.add(threading.current_thread().name) or {"u": random.random()})


def test_no_batch_changes_when_the_number_of_threads_does(restless):
    seen = set()
    loader, inline = (Loader(where_made(s), 3, shuffle=True, workers=n) for s, n in ((seen, None), (set(), 0)))

    for _ in range(3):
        assert_same(list(loader), list(inline))
    assert seen == {"stoker", threading.current_thread().name}


def test_closing_ends_a_loop_that_makes_its_own_batches(restless):
    loader = Loader(where_made(set()), 3)
    batches = iter(loader)
    for _ in range(14):
        next(batches)
    loader.close()

    with pytest.raises(StokerError, match="closed"):
        next(batches)


def test_a_timeout_keeps_batches_off_the_loops_thread(restless):
    seen = set()
    list(Loader(where_made(seen), 3, timeout=600))

    assert seen == {"stoker"}


class Rows:
    """A source that passes for one of stoker's own."""

    __module__ = "stoker.tests"

    def __init__(self, task):
        self.schema, self.task = {"x": Plain((), "int64")}, task

    def __len__(self):
        return 32

    def read(self, rows, names):
        return {"x": np.array(each(lambda slot: self.task(rows[slot]), len(rows)))}


def test_a_first_batch_starts_threads_only_to_help_with_its_rows(monkeypatch):
    monkeypatch.setattr("stoker.loading.workers.cpu_share", lambda: 2)
    seen, meeting = set(), threading.Barrier(2, timeout=30)
    alone = Dataset(Rows(lambda row: seen.add(threading.current_thread()) or row))
    shared = Dataset(Rows(lambda row: (meeting.wait(), row)[1]))

    assert next(iter(Loader(alone, 4, fields="x"))).tolist() == [0, 1, 2, 3]
    assert seen == {threading.current_thread()}
    assert next(iter(Loader(shared, 8, fields="x"))).tolist() == list(range(8))


def test_the_users_code_begins_on_a_thread():
    seen = set()
    note = lambda values: seen.add(threading.current_thread().name)  # noqa: E731
    source = type("Own", (Rows,), {"__module__": __name__})(lambda row: note(row) or row)

    for loader in (Loader(Dataset(source), 4), Loader(Dataset(Rows(int)), 4, collate={"x": note})):
        next(iter(loader))

    assert seen == {"stoker"}


@pytest.mark.parametrize("seconds", [0, 0.004])
def test_ctrl_c_in_a_first_batch_loses_no_row(monkeypatch, seconds):
    monkeypatch.setattr("stoker.loading.workers.cpu_share", lambda: 2)
    pressed = threading.Event()

    def read(row):
        if threading.current_thread().name != "stoker" and not pressed.is_set():
            pressed.set()
            raise KeyboardInterrupt
        pressed.wait(30)
        time.sleep(seconds)
        return row

    batches = iter(Loader(Dataset(Rows(read)), 12, fields="x"))
    with pytest.raises(KeyboardInterrupt):
        next(batches)

    assert np.concatenate(list(batches)).tolist() == list(range(32))


def test_numpys_error_state_reaches_no_batch(restless):
    data = from_arrays(x=range(200)).map(lambda sample: {"state": np.geterr()["under"]})

    with np.errstate(under="raise"):
        assert {state for states in Loader(data, 1, fields="state") for state in states} == {"ignore"}


SETTINGS = {
    "no_grad": lambda torch: torch.no_grad(),
    "inference_mode": lambda torch: torch.inference_mode(),
    "autocast": lambda torch: torch.autocast("cpu"),
    "device": lambda torch: torch.device("meta"),
}


@pytest.mark.parametrize("start", [0, 6, 14])
@pytest.mark.parametrize("name", SETTINGS)
def test_torchs_settings_for_the_loops_thread_reach_no_batch(restless, name, start):
    torch = pytest.importorskip("torch")

    def slope(sample):
        x = torch.full((1, 1), 1001.0, requires_grad=True)
        return {"slope": torch.autograd.grad(x @ x, x)[0].item()}

    batches = iter(Loader(from_arrays(x=range(60)).map(slope), 1, to="torch", fields="slope"))
    slopes = list(islice(batches, start))
    with SETTINGS[name](torch):
        slopes += batches

    assert [(slope.item(), slope.is_inference()) for slope in slopes] == [(2002, False)] * 60


def test_code_that_turns_gradients_off_leaves_the_loops_on(restless):
    torch = pytest.importorskip("torch")
    data = from_arrays(x=range(60)).map(lambda sample: torch.set_grad_enabled(False) and {})

    with torch.enable_grad():
        assert [torch.is_grad_enabled() for _ in Loader(data, 1)] == [True] * 60


@pytest.mark.parametrize(
    ("stages", "rows", "used", "cpu", "notices"),
    [
        pytest.param({"map(f)": 0.1}, 64, 0, 0.1, 1, id="heavy Python"),
        pytest.param({"map(f)": 0.1}, 6400, 0, 0.1, 0, id="light rows"),
        pytest.param({"map(f)": 0.1}, 64, 1, 0.1, 0, id="a loop that hardly waits"),
        pytest.param({"map(f)": 0.4}, 64, 0, 0.4, 0, id="code that frees the GIL"),
        pytest.param({"map(f)": 0.4}, 64, 0, 0.01, 0, id="slow storage"),
        pytest.param({"map(f)": 0.01, "read": 0.09}, 64, 0, 0.1, 0, id="stoker's own work"),
    ],
)
def test_processes_are_advised_once_and_only_where_they_would_help(
    monkeypatch, caplog, stages, rows, used, cpu, notices
):
    monkeypatch.setattr(GilNotice, "given", False)
    work = Work()
    work.seconds, work.users_stages = stages, ("map(f)",)
    with caplog.at_level(logging.WARNING, "stoker"):
        for notice in (GilNotice(), GilNotice()) * 200:
            notice.note(Made(None, 0, rows, False, [], work), used, 0.1, cpu)

    assert len(caplog.messages) == notices
    assert all("map(f)" in text and 'executor="processes"' in text for text in caplog.messages)


def test_a_loop_tells_the_notice_which_stages_are_the_users(monkeypatch):
    noted = []
    monkeypatch.setattr(GilNotice, "note", lambda self, made, *times: noted.append(made.work.users_stages))

    list(Loader(from_arrays(x=range(4)).map(lambda sample: time.sleep(0.001) or {}), 2, workers=2))

    assert noted == [("map(<lambda>)",)] * 2
