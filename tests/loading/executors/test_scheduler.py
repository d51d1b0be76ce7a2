import itertools
import threading
from types import SimpleNamespace

import pytest

from stoker.loading.executors.scheduler import Late, Scheduler


@pytest.fixture
def start():
    started = []

    def start(jobs, run, threads, ahead, **options):
        limits = SimpleNamespace(threads=threads, ahead=ahead)
        started.append(Scheduler(iter(jobs), run, limits, patience=None, **options))
        return started[-1]

    yield start
    for scheduler in started:
        scheduler.stop()


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize(("threads", "ahead"), [(0, 2), (1, 1), (3, 2), (3, 8)])
def test_results_come_once_and_in_order(start, count, threads, ahead):
    scheduler = start(range(count), lambda job, crew: job * job, threads, ahead)

    assert list(iter(scheduler.take, None)) == [job**2 for job in range(count)]


def test_a_later_job_that_ends_first_waits_its_turn(start):
    second_done = threading.Event()
    scheduler = start("ab", lambda job, crew: (job, second_done.wait(30) if job == "a" else second_done.set()), 2, 2)

    assert [scheduler.take(), scheduler.take()] == [("a", True), ("b", None)]


@pytest.mark.parametrize("threads", [0, 2])
def test_an_endless_iterator_is_advanced_only_by_the_consumer_and_only_so_far_ahead(start, threads):
    askers = []
    jobs = (askers.append(threading.get_ident()) or job for job in itertools.count())
    scheduler = start(jobs, lambda job, crew: job, threads, 3)

    assert len(askers) == 3
    assert [(scheduler.take(), len(askers)) for _ in range(3)] == [(0, 4), (1, 5), (2, 6)]
    assert set(askers) == {threading.get_ident()}


@pytest.mark.parametrize("threads", [0, 2])
def test_an_error_of_a_job_takes_its_place_and_one_of_the_iterator_loses_no_result(start, threads):
    scheduler = start(map(int, ["1", "0", "x", "4"]), lambda job, crew: 8 // job, threads, 2)

    with pytest.raises(ValueError, match="x"):
        scheduler.take()
    assert scheduler.take() == 8
    with pytest.raises(ZeroDivisionError):
        scheduler.take()
    assert scheduler.take() == 2


def test_a_late_result_can_be_asked_for_again(start):
    release = threading.Event()
    scheduler = start(range(2), lambda job, crew: release.wait(30) and job, 1, 1)

    with pytest.raises(Late):
        scheduler.take(0.01)
    release.set()
    assert list(iter(scheduler.take, None)) == [0, 1]


def test_the_same_threads_go_on_with_other_jobs_only_after_the_last_result(start):
    scheduler = start("a", lambda job, crew: (job, threading.current_thread()), 1, 2)

    assert not scheduler.go_on_with(iter("b"))
    _, thread = scheduler.take()
    assert scheduler.go_on_with(iter("cde"))
    assert list(iter(scheduler.take, None)) == [(job, thread) for job in "cde"]


def test_threads_that_cannot_help_start_only_for_jobs(start):
    before, together = set(threading.enumerate()), threading.Barrier(3)
    scheduler = start([False], lambda meets, crew: together.wait(30) if meets else "alone", 8, 16, helps=False)

    assert scheduler.take() == "alone"
    assert len(set(threading.enumerate()) - before) == 1
    assert scheduler.go_on_with(iter([True] * 3))
    assert sorted(iter(scheduler.take, None)) == [0, 1, 2]


def test_ctrl_c_while_the_threads_start_leaves_none_behind(start, monkeypatch):
    started, really_start = [], threading.Thread.start

    def interrupted(thread):
        really_start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        start(range(9), lambda job, crew: job, 2, 2)
    started[0].join(30)

    assert not started[0].is_alive()


def test_cancelling_tells_the_job_under_way_and_starts_no_other(start):
    begun, release, seen = threading.Event(), threading.Event(), []

    def run(job, crew):
        begun.set()
        release.wait(30)
        seen.append((job, crew.stopped))

    scheduler = start(range(9), run, 1, 4)
    begun.wait(30)
    scheduler.cancel()
    release.set()
    scheduler.stop()

    assert seen == [(0, True)]
    assert list(iter(scheduler.take, 0)) == []


def pieces_of(job, crew):
    return crew.spread(lambda start, stop: (start, stop), 64, 4)


def test_the_last_jobs_are_cut_up_though_every_thread_is_busy(start):
    meeting = threading.Barrier(4, timeout=30)

    def run(job, crew):
        meeting.wait()
        pieces = pieces_of(job, crew)
        meeting.wait()
        return pieces

    results = list(iter(start(range(12), run, 4, 12).take, None))

    assert results[:8] == [[(0, 64)]] * 8
    assert results[8:] == [[(64 * i // 6, 64 * (i + 1) // 6) for i in range(6)]] * 4


def test_jobs_are_cut_up_if_fewer_fit_in_memory_than_there_are_threads(start):
    scheduler = start(itertools.count(), pieces_of, 8, 2)

    assert [len(scheduler.take()) for _ in range(20)] == [6] * 20


def test_jobs_that_nobody_waits_for_stay_whole(start):
    done = threading.Semaphore(0)
    scheduler = start(itertools.count(), lambda job, crew: (pieces_of(job, crew), done.release())[0], 4, 6)
    for _ in range(5):
        assert done.acquire(timeout=30)
    counts = []
    for _ in range(30):
        assert done.acquire(timeout=30)
        counts.append(len(scheduler.take()))

    assert counts[6:] == [1] * 24
