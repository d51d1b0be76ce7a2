import gc
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from stoker import Loader, StokerError, from_arrays, read_images
from stoker import transforms as T
from stoker.loading.executors.pacing import Pace
from tests.samples import assert_same, encoded, photo, write_classes


@pytest.fixture
def photos(tmp_path):
    write_classes(tmp_path, {"a": 25, "b": 18})
    (tmp_path / "a" / "003.jpg").write_bytes(encoded(photo(50, 40), "PNG"))
    return read_images(tmp_path).transform(T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.Normalize())


def ones(count):
    return np.ones(count, np.uint8)


@pytest.fixture
def workers_alive():
    """Counts this test's own workers."""
    earlier = set(threading.enumerate())
    return lambda: sum(thread.name == "stoker" for thread in set(threading.enumerate()) - earlier)


def settled(measure, expected):
    """Threads are joined for a moment only, and gc.collect does nothing while another thread is collecting."""
    deadline = time.monotonic() + 60
    while measure() != expected and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    return measure()


@pytest.mark.parametrize("size", [1, 7, 43])
@pytest.mark.parametrize("workers", [None, 1, 2, 16])
def test_batches_are_equal_on_any_number_of_workers(photos, size, workers):
    data = photos.map(lambda sample, rng: {"u": rng.random()}, reads="label", random=True)
    inline, threaded = (Loader(data, size, shuffle=True, workers=count) for count in (0, workers))

    for _ in range(2):
        assert_same(list(threaded), list(inline))


def test_idle_threads_help_with_one_batch():
    meeting = threading.Barrier(2, timeout=30)
    data = from_arrays(x=range(8)).map(lambda sample: {"met": meeting.wait()})

    assert sorted(next(iter(Loader(data, 8, workers=2)))["met"]) == [0] * 4 + [1] * 4


def test_cheap_data_and_zero_workers_run_inline(photos, workers_alive):
    for loader in (Loader(from_arrays(x=range(9)), 2, workers=4), Loader(photos, 8, workers=0)):
        assert [workers_alive() for _ in loader] == [0] * len(loader)
        assert loader.stats.workers == 0


def test_abandoned_loaders_leave_no_thread_or_open_file(photos, workers_alive):
    files = psutil.Process().num_fds()
    for number in range(200):
        batches = iter(Loader(photos, 4, workers=3))
        next(batches)
        cycle = [batches] if number % 2 else []
        cycle.append(cycle)
    del batches, cycle

    assert settled(workers_alive, 0) == 0
    assert psutil.Process().num_fds() <= files


def test_a_loop_that_is_collected_on_its_own_worker_ends_all_of_them(workers_alive):
    abandoned = threading.Event()

    def collect(sample):
        if sample["x"] == 1:
            abandoned.wait(30)
            held.clear()
        return {}

    held = [iter(Loader(from_arrays(x=range(9)).map(collect), 1, workers=3))]
    next(held[0])
    abandoned.set()

    assert settled(workers_alive, 0) == 0


def test_closing_releases_the_workers_and_does_not_end_a_loop_quietly(photos, workers_alive):
    with Loader(photos, 4, workers=2) as loader:
        batches = iter(loader)
        next(batches)
        assert workers_alive() == 2

    assert settled(workers_alive, 0) == 0
    with pytest.raises(StokerError, match="closed"):
        next(batches)
    assert len(list(loader)) == 11


@pytest.mark.parametrize(("big", "collate"), [(ones, None), (ones, {"big": list}), (bytes, None)])
def test_prefetch_is_bounded_in_bytes(big, collate):
    made = []
    data = from_arrays(x=range(40)).map(lambda s: made.append(s["x"]) or {"big": big(1 << 20)})

    for n, _ in enumerate(Loader(data, 1, workers=8, fields="big", collate=collate, prefetch_bytes=3 << 20)):
        time.sleep(0.003)
        assert len(made) <= n + 1 + 3


@pytest.mark.parametrize(("making", "using", "workers"), [(1, 10, 1), (10, 4, 4), (10, 0.01, 16)])
def test_the_pace_is_the_fewest_workers_that_keep_up(making, using, workers):
    pace, fixed = Pace(16, True, 1 << 30), Pace(16, False, 1 << 30)
    for each in (pace, fixed) * 20:
        each.made(making, 1000)
        each.used(using)

    assert (pace.workers, fixed.workers) == (workers, 16)


def test_a_new_loop_starts_on_all_the_workers():
    pace = Pace(16, True, 1 << 30)
    pace.made(1, 1 << 25)
    pace.used(10)
    assert (pace.workers, pace.ahead) == (1, 2)

    pace.begin()

    assert pace.workers == 16 < pace.ahead <= 32


def test_stats_hold_the_wait_each_stage_and_the_decoders(photos):
    loader = Loader(photos, 8)
    list(loader)
    stats = loader.stats

    assert (stats.batches, stats.samples, stats.decoded) == (6, 43, {"native": 42, "libdeflate": 1})
    assert {
        "read",
        "decode: entropy",
        "decode: libdeflate",
        "resize",
        "RandomResizedCrop",
    } <= stats.stage_seconds.keys()
    assert min(stats.stage_seconds.values()) >= 0
    assert 0 < stats.wait_share <= 1
    assert "42 native" in str(stats)


@pytest.mark.parametrize(
    "step", ["transform(stoker.transforms.Resize(900))", "map(lambda s: time.sleep(3600 * s['label']) or {})"]
)
def test_ctrl_c_ends_a_run_cleanly_even_if_a_worker_is_stuck(tmp_path, step):
    write_classes(tmp_path, {"a": 8, "b": 40}, size=(30, 30))
    program = f"""
import signal, stoker, time
signal.signal(signal.SIGINT, signal.default_int_handler)
loader = stoker.Loader(stoker.read_images({str(tmp_path)!r}).{step}, 8, workers=3)
while True:
    for batch in loader:
        print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        try:
            _, errors = run.communicate(timeout=30)
        finally:
            run.kill()

    assert run.returncode == -signal.SIGINT
    assert b"\nKeyboardInterrupt\n" in errors


def test_a_loop_says_that_it_cannot_go_on_after_a_fork(photos, monkeypatch):
    loader = Loader(photos, 4, workers=1)
    batches = iter(loader)
    next(batches)
    (threads,) = loader.engine.workers.running

    with monkeypatch.context() as patch, pytest.raises(StokerError, match="forked"):
        patch.setattr(os, "getpid", lambda: -1)
        next(batches)
    threads.stop()
