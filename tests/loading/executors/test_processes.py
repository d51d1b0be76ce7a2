import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import stoker
from stoker import Loader, SampleError, StokerError, from_arrays
from stoker import transforms as T
from stoker.loading.executors.shipping.parcels import packed, unpacked
from stoker.storage.files.found import Files
from tests.loading.executors.promises import PROMISES, photos
from tests.samples import assert_same


def with_pid(data):
    return data.map(lambda sample: {"pid": os.getpid()})


def ended(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(alive, processes))


@pytest.mark.parametrize("executor", ["threads", "processes"])
@pytest.mark.parametrize("promise", PROMISES)
def test_the_executor_keeps_its_promise(promise, executor, tmp_path):
    promise(executor, tmp_path)


def test_a_wrapped_function_that_draws_from_global_generators_is_repeatable(tmp_path):
    data = photos(tmp_path).transform(T.Wrap(lambda image: image + np.float32(random.random() + np.random.rand())))

    assert_same(list(Loader(data, 4, executor="processes", workers=2)), list(Loader(data, 4, workers=0)))


@pytest.mark.parametrize("release", ["close", "drop"])
def test_workers_last_from_epoch_to_epoch_until_the_loader_is_released(release):
    loader = Loader(with_pid(from_arrays(i=range(40))), 2, fields="pid", executor="processes", workers=2)
    workers = [psutil.Process(pid) for pid in {int(pid) for _ in range(3) for batch in loader for pid in batch}]
    assert len(workers) == 2
    assert not [area.path for area in workers[0].memory_maps() if area.path.startswith("/dev/shm")]

    if release == "close":
        loader.close()
        assert len(list(loader)) == 20
    else:
        del loader

    assert ended(workers)


def test_a_killed_worker_is_replaced_and_its_batch_rebuilt():
    data = with_pid(from_arrays(i=range(60))).map(lambda s, rng: time.sleep(0.002) or {"u": rng.random()}, random=True)
    drawn, killed = [], []

    for n, (u, pid) in enumerate(Loader(data, 2, fields=("u", "pid"), executor="processes", workers=2)):
        drawn.append(u)
        if n in (2, 15) and pid[0] not in killed:
            killed.append(pid[0])
            os.kill(int(pid[0]), signal.SIGKILL)

    assert_same(drawn, list(Loader(data, 2, fields="u")))


def test_a_sample_that_kills_every_worker_is_named():
    data = from_arrays(i=range(6)).map(lambda s: os.kill(os.getpid(), signal.SIGKILL) if s["i"] == 4 else {})

    with pytest.raises(SampleError, match=r"row 4 ends every process that reads it: Killed"):
        list(Loader(data, 3, executor="processes", workers=1))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_script_needs_no_main_guard_and_leaves_no_orphan_even_if_a_worker_is_stuck(tmp_path, ending):
    (tmp_path / "script.py").write_text("""
import signal, stoker, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def slow(sample):
    time.sleep(3600 * (sample["i"] > 0))
    return {}
for batch in stoker.Loader(stoker.from_arrays(i=range(9)).map(slow), executor="processes", workers=2):
    print(flush=True)
""")
    (scratch := tmp_path / "scratch").mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], env={**os.environ, "TMPDIR": scratch}, **pipes
    ) as run:
        try:
            run.stdout.readline()
            workers = psutil.Process(run.pid).children()
            run.send_signal(ending)
            errors = run.communicate(timeout=60)[1]
        finally:
            run.kill()

    assert (len(workers), run.returncode, errors.count(b"Traceback")) == (2, -ending, int(ending == signal.SIGINT))
    assert ended(workers)
    assert list(scratch.iterdir()) == []


def test_what_cannot_travel_says_so():
    lock = threading.Lock()
    rows = from_arrays(i=range(2))

    with pytest.raises(StokerError, match=r"(?s)cannot be sent to workers.*lock.*threads"):
        list(Loader(rows.map(lambda s: {"v": lock.locked()}), executor="processes"))
    with pytest.raises(SampleError, match=r"(?s)cannot send what it made.*lock"):
        list(Loader(rows.map(lambda s: {"v": threading.Lock()}), executor="processes", workers=1))


def test_a_module_that_workers_cannot_import_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := type(sys)("only_here"))
    exec("def step(sample): return {}", vars(module))

    with pytest.raises(StokerError, match=r"cannot load the dataset.*only_here"):
        list(Loader(from_arrays(i=range(2)).map(module.step), executor="processes", workers=1))


def test_workers_share_the_index_and_do_not_copy_it():
    def private_bytes(count):
        data = with_pid(from_arrays(x=np.ones((count, 100)), name=[f"{i:0100}" for i in range(count)]))
        with Loader(data, 2, executor="processes", workers=1) as loader:
            batch = loader.batch(0, 1)
            assert batch["name"] == [f"{2:0100}", f"{3:0100}"]
            return sum(area.anonymous for area in psutil.Process(int(batch["pid"][0])).memory_maps())

    # The second has 170 MB more.
    assert private_bytes(200_000) - private_bytes(10_000) < 10 << 20


def test_file_names_and_mapped_arrays_stay_out_of_the_pickle(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100_000).reshape(-1, 4))
    part = np.asarray(np.load(tmp_path / "x.npy", mmap_mode="r"))[10::3, 1:]
    paths = stoker.readers.paths.Paths(Files.named(str(tmp_path), [f"{i}.jpg" for i in range(10_000)]))
    paths.stored("path")

    parcel = packed(part, shares_files=True)

    assert sum(map(len, parcel)) < 1000 and len(packed(paths)[0]) < 2000
    np.testing.assert_array_equal(unpacked(parcel), np.arange(100_000).reshape(-1, 4)[10::3, 1:])
