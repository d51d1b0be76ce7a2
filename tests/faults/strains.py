"""What every executor has to bear. Each function takes the executor's name and an empty folder."""

import contextlib
import ctypes
import itertools
import os
import random
import signal
import threading
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import stoker
from stoker import Loader, SampleError, StokerWarning, from_arrays
from stoker import transforms as T
from stoker.loading.executors import stalls
from tests.faults import formats
from tests.faults.apart import AT_LENGTH
from tests.faults.formats import AFRESH, FORMATS, ROWS, levels_of
from tests.loading.executors.test_processes import ended
from tests.samples import assert_same, write_classes

OLD, NEW = [10, 20, 30, 40], [110, 120, 130, 140]
HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 5),
    "pipe": lambda path: path.unlink() or os.mkfifo(path),
    "loop": lambda path: path.unlink() or path.symlink_to(path.name),
    "rewritten": None,
}


def made(folder):
    folder.mkdir(parents=True)
    return folder


def aged(folder):
    """A file that is written twice within one tick of the clock has one time."""
    for path in folder.iterdir():
        os.utime(path, (1e9, 1e9))


def harmed_files_fail_by_name_and_never_give_a_wrong_value(executor, folder):
    cases = [(write, harm, made(folder / write.__name__ / harm)) for write in FORMATS for harm in HARMS]
    openers = [write(home, OLD) for write, _, home in cases]
    for *_, home in cases:
        aged(home)
    spare = from_arrays(low=[0] * 400, high=[0] * 400)
    data = stoker.concat(spare, *(levels_of(opener()) for opener in openers))
    options = {"executor": executor, "workers": 1, "on_error": "replace", "max_errors": 999, "prefetch_bytes": 0}

    def check(loader, batches):
        delivered = {
            int(row): [b["low"][n], b["high"][n]] for b in batches for n, row in enumerate(b["index"]) if b["valid"][n]
        }
        errors = {error.index: error for error in loader.errors}
        for number, (write, harm, home) in enumerate(cases):
            for row in range(ROWS):
                index = len(spare) + number * ROWS + row
                if index in errors:
                    assert str(home) in str(errors[index]), errors[index]
                    assert isinstance(errors[index].__cause__, stoker.DataError), errors[index]
                    assert write not in AFRESH or harm != "rewritten", errors[index]
                else:
                    assert (write in AFRESH, harm, delivered[index]) == (True, "rewritten", [NEW[row]] * 2), home

    with Loader(data, 20, **options) as loader:
        assert np.concatenate([batch["low"] for batch in loader])[len(spare) :].tolist() == OLD * len(cases)
        batches = iter(loader)
        next(batches)
        for write, harm, home in cases:
            for path in list(home.iterdir()) if HARMS[harm] else ():
                HARMS[harm](path)
            if not HARMS[harm]:
                write(home, NEW)
        check(loader, list(batches))
    # These workers see the files only after the harm.
    with Loader(data, 20, **options) as loader:
        check(loader, list(loader))


def a_mapped_file_that_is_cut_within_a_batch_raises(executor, folder):
    def cutting(data, path, size):
        # The pictures are still views of the map when this step runs.
        return data.with_columns(i=range(ROWS)).map(lambda s: os.truncate(path(), size) or {}, reads="i")

    parts = []
    for write, size in itertools.product((formats.npy_images, formats.hdf5), (0, 8500)):
        data = write(home := made(folder / f"{write.__name__}{size}"), OLD)()
        parts.append(cutting(data, next(home.iterdir()).resolve, size))
    cached = formats.jpegs(made(folder / "jpegs"), OLD)().cache(folder / "cache")
    list(Loader(cached, ROWS, workers=0))
    parts.append(cutting(cached, next((folder / "cache").glob("*.stoker-cache")).resolve, 0))
    data = stoker.concat(*map(levels_of, parts))

    with Loader(data, ROWS, executor=executor, workers=1) as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore", StokerWarning)
        for n in range(len(parts)):
            with pytest.raises(SampleError, match=r"has changed|cut short"):
                loader.batch(0, n)
        # Each worker loses one batch to the cache, and then does without it.
        for _ in range(9):
            with contextlib.suppress(SampleError):
                assert loader.batch(0, len(parts) - 1)["low"].tolist() == OLD
                return
    pytest.fail("the cache is still in use")


def a_cache_that_is_harmed_or_blocked_changes_no_value(executor, folder):
    source = levels_of(formats.jpegs(made(folder / "jpegs"), OLD)())
    (folder / "blocked").touch()
    homes = ["deleted", "emptied", "cut", "overwritten", "blocked/below"]
    data = stoker.concat(*(source.cache(folder / home, version=1) for home in homes))
    backwards = source.cache(folder / "other", version=1)
    [backwards[row] for row in (2, 1)]

    with Loader(data, 3, fields="low", executor=executor, workers=1) as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore", StokerWarning)
        before = np.concatenate(list(loader))
        for home in homes[:3]:
            HARMS[home](next((folder / home).glob("*.stoker-cache")))
        other = next((folder / "other").glob("*.stoker-cache"))
        (folder / "overwritten" / other.name).write_bytes(other.read_bytes())

        assert before.tolist() == np.concatenate(list(loader)).tolist() == OLD * len(homes)


def names_may_have_spaces_and_any_script(executor, folder):
    names = ["my data [v2] (1)", "猫 и кошка", "ص 100% 'a' \"b\" #{1}\n🙂", os.fsdecode(b"caf\xe9")]
    parts = [levels_of(write(made(folder / name / write.__name__), OLD)()) for name in names for write in FORMATS]
    pictures = write_classes(folder / "classes", dict.fromkeys(names, 1), (8, 8))
    for name in names:
        (pictures / name / "000.jpg").rename(pictures / name / f"{name}.jpg")
    paths = stoker.read_images(pictures).map(lambda s: {"low": len(s["path"]), "high": 0}).select("low", "high")
    data = stoker.concat(*parts, paths.cache(folder / names[1], version=1))

    values = np.concatenate(list(Loader(data, 16, fields="low", executor=executor, workers=1)))

    assert values.tolist() == OLD * len(parts) + [2 * len(name) + 5 for name in sorted(names)]


class Unsendable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")
        self.lock = threading.Lock()


def whatever_a_function_raises_names_the_stage_and_the_sample(executor, folder):
    errors = [StopIteration, MemoryError, RecursionError, OSError, EOFError, lambda: Unsendable(1, 2)]

    def step(sample):
        if sample["i"] % 2:
            raise errors[sample["i"] // 2]()
        return {}

    with Loader(from_arrays(i=range(2 * len(errors))).map(step), 2, executor=executor, workers=1) as loader:
        for n in range(len(errors)):
            with pytest.raises(SampleError, match=rf"map\(step\) failed on row {2 * n + 1} ") as caught:
                loader.batch(0, n)
            assert (caught.value.index, caught.value.step) == (2 * n + 1, "map(step)")


class Gate:
    """Hangs its callers, in any process, while it is shut."""

    def __init__(self, folder):
        self.file, self.reached = folder / "shut", folder / "reached"

    def hang(self):
        while self.file.exists():
            self.reached.touch()
            time.sleep(0.05)

    def wait_until_reached(self):
        deadline = time.monotonic() + 300
        while not self.reached.exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    @contextlib.contextmanager
    def shut(self):
        self.reached.unlink(missing_ok=True)
        self.file.touch()
        try:
            yield
        finally:
            self.file.unlink()


class Items:
    def __init__(self, gate):
        self.gate = gate

    def __len__(self):
        return 8

    def __getitem__(self, row):
        if row == 5:
            self.gate.hang()
        return {"i": row}


def timed_out(loader, gate, expected):
    """The error of a loop that hangs. On a busy machine a short timeout may run out before it does."""
    for loader.engine.workers.timeout in (0.1, 1, 4, 16, 64):
        with gate.shut(), pytest.raises(SampleError, match="timeout") as caught:
            list(loader)
        if expected in str(caught.value) and ", in hang" in str(caught.value):
            return caught.value
    raise caught.value


def a_timeout_names_the_stage_the_sample_and_the_line(executor, folder):
    gate = Gate(folder)
    pictures = formats.jpegs(made(folder / "jpegs"), OLD)().subset([3, 2, 1, 0])

    def stuck(sample):
        return gate.hang() or {} if sample["path"] == "1.jpg" else {}

    def tint(picture):
        return gate.hang() or picture if picture.getpixel((0, 0))[0] == 30 else picture

    cases = [
        (stoker.concat(pictures, pictures.map(stuck)), "map(stuck)", 6, f"{folder}/jpegs/1.jpg (row 6)"),
        (pictures.transform(T.Wrap(tint)), "Wrap(tint)", 1, f"{folder}/jpegs/2.jpg (row 1)"),
        (stoker.from_dataset(Items(gate)), "read", 5, "row 5"),
        (from_arrays(i=range(2)).map_batch(lambda b: gate.hang() or {}), "map_batch(<lambda>)", None, "row 0, row 1"),
    ]
    for data, step, index, sample in cases:
        options = {"shuffle": index is not None, "executor": executor, "on_error": "replace", "timeout": 99}
        with Loader(data, 8, workers=2 if executor == "threads" else 1, **options) as loader:
            loader.batch(0, 0)
            error = timed_out(loader, gate, f"{step} has been on {sample} for")
            assert (error.step, error.index) == (step, index)
            loader.engine.workers.timeout = 300
            assert len(list(loader)) == 1


def keep_the_gil():
    ctypes.PyDLL(None).sleep(900)


def a_worker_that_hangs_with_the_gil_is_timed_out_and_ended(executor, folder):
    """This is not for threads, and takes a quarter of a minute."""

    def step(sample):
        if sample["i"] == 1 and not (folder / "pid").exists():
            (folder / "pid").write_text(str(os.getpid()))
            keep_the_gil()
        return {}

    with Loader(from_arrays(i=range(2)).map(step), 2, fields="i", executor=executor, workers=1, timeout=8) as loader:
        with pytest.raises(SampleError, match="timeout of 8 s"):
            list(loader)
        stuck = psutil.Process(int((folder / "pid").read_text()))
        assert ended([stuck])
        loader.engine.workers.timeout = 300
        assert [batch.tolist() for batch in loader] == [[0, 1]]


def without_a_timeout_a_long_wait_warns_once(executor, folder):
    data = from_arrays(i=range(2)).map(lambda s: time.sleep(0.05) or {})

    with mock.patch.object(stalls, "LONG_WAIT", 0), pytest.warns(StokerWarning) as caught:
        loader = Loader(data, 1, fields="i", executor=executor, workers=1)
        # A busy consumer may find a batch ready, and not wait at all.
        for _ in range(1000):
            assert np.concatenate(list(loader)).tolist() == [0, 1]
            if any(each.category is StokerWarning for each in caught):
                break
        list(loader)

    assert ["timeout=" in str(each.message) for each in caught if each.category is StokerWarning] == [True]


def ctrl_c_says_what_hung_and_leaves_the_loader_usable(executor, folder):
    """This needs the main thread of a process of its own."""
    gate, dice = Gate(Path(folder)), random.Random(0)
    data = stoker.from_dataset(Items(gate)).map(lambda s, rng: {"u": rng.random()}, random=True)

    def interrupted(loader, pause):
        """Ctrl-C once `pause` returns. Python drops one that strikes in a finalizer, so it is pressed again."""
        heard, armed = threading.Event(), True

        def press():
            pause()
            while not heard.is_set():
                os.kill(os.getpid(), signal.SIGINT)
                heard.wait(20)

        def on_signal(*_):
            if armed:
                raise KeyboardInterrupt

        signal.signal(signal.SIGINT, on_signal)
        try:
            threading.Thread(target=press, daemon=True).start()
            while True:
                list(loader)
        except BaseException as error:
            armed = False
            heard.set()
            return error

    for workers in (0, 1):
        with Loader(data, 8, executor=executor, workers=workers) as loader, gate.shut():
            for seconds in (1.2, 5, 20):
                error = interrupted(loader, lambda s=seconds * workers: gate.wait_until_reached() or time.sleep(s))
                if "row 5 for" in (notes := "".join(getattr(error, "__notes__", ()))):
                    break
        assert isinstance(error, KeyboardInterrupt) and "read has been on row 5" in notes, notes
    with Loader(data, 2, shuffle=True, executor=executor, workers=2) as loader:
        for epoch in range(200 if AT_LENGTH else 10):
            error = interrupted(loader, lambda: time.sleep(dice.uniform(0.001, 0.02)))
            assert KeyboardInterrupt in (type(error), type(error.__context__)), repr(error)
            loader.set_epoch(10**6 + epoch)
            assert_same(list(loader), [Loader(data, 2, shuffle=True).batch(10**6 + epoch, n) for n in range(4)])


def memory_threads_and_open_files_stay_flat(executor, folder):
    """This needs a process of its own."""
    pictures = stoker.read_images(write_classes(Path(folder), {"a": 20, "b": 20}, (24, 24)))
    data = pictures.subset(np.arange(2000) % 40).transform(T.RandomResizedCrop(32), T.RandomRotation(20), T.Normalize())
    epochs, workers = 500 if AT_LENGTH else 8, set()

    def measured():
        counts = []
        for pid in workers | {os.getpid()}:
            # Ray ends workers that are idle.
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = (process := psutil.Process(pid)).memory_info()
                counts.append((memory.rss - memory.shared, process.num_threads(), process.num_fds()))
        return np.sum(counts, axis=0)

    data, marks = data.map_batch(lambda b: {"pid": [os.getpid()] * len(b["label"])}, reads="label"), []
    with Loader(data, 100, shuffle=True, executor=executor, workers=2) as loader:
        for _ in range(epochs):
            for batch in loader:
                workers.add(int(batch["pid"][0]))
            marks.append([len(workers), *measured()])

    assert loader.stats.samples == 2000 * epochs
    settled = np.array([mark[1:] for mark in marks if mark[0] == len(workers)])
    early, late = settled[: 1 + len(settled) // 4], settled[-3:]
    # An epoch is 20 batches and 24 MB. Ray opens threads and connections of its own as it goes.
    slack = [64 << 20, 24, 24] if executor == "ray" else [24 << 20, 2, 0]
    assert (late.min(axis=0) - early.max(axis=0) <= slack).all(), marks
    return [early.max(axis=0).tolist(), late.min(axis=0).tolist()]


STRAINS = [
    harmed_files_fail_by_name_and_never_give_a_wrong_value,
    a_mapped_file_that_is_cut_within_a_batch_raises,
    a_cache_that_is_harmed_or_blocked_changes_no_value,
    names_may_have_spaces_and_any_script,
    whatever_a_function_raises_names_the_stage_and_the_sample,
    a_timeout_names_the_stage_the_sample_and_the_line,
    without_a_timeout_a_long_wait_warns_once,
]
STRAINS_OF_PROCESSES = [a_worker_that_hangs_with_the_gil_is_timed_out_and_ended] * AT_LENGTH
STRAINS_APART = [ctrl_c_says_what_hung_and_leaves_the_loader_usable, memory_threads_and_open_files_stay_flat]
