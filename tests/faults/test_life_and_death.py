"""Signals at random moments, forks, and disks that cannot be written."""

import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import psutil
import pytest

import stoker
from stoker import DataError, Loader, StokerError, StokerWarning, from_arrays
from stoker import transforms as T
from tests.faults import formats
from tests.faults.apart import AT_LENGTH, apart
from tests.faults.formats import FORMATS, levels_of
from tests.faults.strains import OLD, Gate, Items, keep_the_gil, made
from tests.loading.executors.test_processes import ended
from tests.samples import assert_same, write_classes

EXECUTORS = ("threads", "processes")


def exit_status(child, meanwhile=lambda: None):
    """That of a child, which is killed if it takes minutes."""
    for tick in range(30_000):
        if tick % 1000 == 0:
            meanwhile()
        done, status = os.waitpid(child, os.WNOHANG)
        if done:
            return os.waitstatus_to_exitcode(status)
        time.sleep(0.01)
    os.kill(child, signal.SIGKILL)
    raise AssertionError("the child hangs")


def signalled(folder, executor, rounds):
    """Each child fills a cache of its own until the signal comes, and ends as a script would."""
    folder, dice, parent = Path(folder), random.Random(0), os.getpid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tempfile.tempdir = str(scratch := made(folder / "scratch"))
    source = stoker.read_images(write_classes(folder / "data", {"a": 12}, (30, 30))).subset(np.arange(600) % 12)
    expected = list(Loader(source, 200, workers=0))
    for number, ending in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGKILL] * rounds):
        data, (began, begin) = source.cache(folder / f"cache{number}"), os.pipe()
        if not (child := os.fork()):
            loader = Loader(data, 2, shuffle=True, executor=executor, workers=2)
            # In every other round the signal comes while the workers start.
            if number // 3 % 2 == 0:
                loader.batch(0, 0)
            os.write(begin, b"!")
            while os.getppid() == parent:
                list(loader)
            os._exit(2)
        os.close(begin)
        assert os.read(began, 1)
        os.close(began)
        time.sleep(dice.uniform(0, 0.06))
        workers = psutil.Process(child).children()

        # Python drops a Ctrl-C that strikes in a finalizer, and may report one in `threading` as another error.
        status = exit_status(child, lambda child=child, ending=ending: os.kill(child, ending))

        assert status == -ending or (ending, status) == (signal.SIGINT, 1)
        assert ended(workers)
        assert list(scratch.iterdir()) == []
        assert_same(list(Loader(data, 200, workers=0)), expected)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_signal_at_any_moment_leaves_no_process_no_file_and_a_right_cache(executor, tmp_path):
    apart(signalled, tmp_path, executor, 20 if AT_LENGTH else 2 if executor == "threads" else 1)


def killed_in_native_code(folder):
    def step(sample):
        Path(folder, "reached").touch()
        keep_the_gil()

    if not (child := os.fork()):
        list(Loader(from_arrays(i=[0]).map(step), executor="processes", workers=1))
    Gate(Path(folder)).wait_until_reached()
    workers = psutil.Process(child).children()
    exit_status(child, lambda: os.kill(child, signal.SIGKILL))
    gone = ended(workers)
    for worker in () if gone else workers:
        worker.kill()
    return [len(workers), gone]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_worker_that_hangs_with_the_gil_ends_with_its_parent(tmp_path):
    assert apart(killed_in_native_code, tmp_path) == [1, True]


def forked(folder, executor):
    """On threads, the fork comes while a worker holds the lock of from_dataset, and then that of Wrap."""
    folder, parent = Path(folder), os.getpid()
    gate = Gate(folder)

    class ParentsGate:
        def hang(self):
            return gate.hang() if parent in (os.getpid(), os.getppid()) and not os.environ.get("IN_FORK") else None

    def tint(picture):
        return ParentsGate().hang() or picture if picture.getpixel((0, 0))[0] == 30 else picture

    pictures = formats.jpegs(made(folder / "jpegs"), OLD)().cache(folder / "cache")
    cases = [(stoker.from_dataset(Items(ParentsGate())), 4), (pictures.transform(T.Wrap(tint)), 2)]
    for data, size in cases[: 2 if executor == "threads" else 1]:
        expected = list(Loader(data, size, workers=0))
        with Loader(data, size, executor=executor, workers=1) as loader:
            with gate.shut():
                batches = iter(loader)
                first = next(batches)
                gate.wait_until_reached()
                if not (child := os.fork()):
                    try:
                        os.environ["IN_FORK"] = "1"
                        with pytest.raises(StokerError, match="forked"):
                            next(batches)
                        loader.set_epoch(0)
                        assert_same(list(loader), expected)
                        loader.close()
                    except BaseException:
                        traceback.print_exc()
                        os._exit(1)
                    os._exit(0)
                assert exit_status(child) == 0
            assert_same([first, *batches], expected)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_after_a_fork_the_child_can_start_a_loop_and_the_parent_goes_on(executor, tmp_path):
    apart(forked, tmp_path, executor)


def on_a_bad_disk(folder, trouble):
    """The data folder is read-only. So is the cache folder, or no file can grow past 2 KB in it."""
    import gzip

    folder = Path(folder)
    openers = [write(made(folder / "data" / write.__name__), OLD) for write in FORMATS]
    (folder / "data" / "0.tar.gz").write_bytes(gzip.compress((folder / "data" / "tar" / "0.tar").read_bytes()))
    os.environ["STOKER_CACHE"] = str(cache := made(folder / "cache"))
    stoker.storage.files.listing.SETTLING_SECONDS = 0
    locked = [folder / "data", *(folder / "data").rglob("*"), *([cache] if trouble == "read-only" else [])]
    for path in locked:
        path.chmod(0o555)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(PermissionError):
            (folder / "data" / "new").touch()
        if trouble == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (2048, limits[1]))
        for needs_room in (
            lambda: stoker.read_webdataset(folder / "data" / "0.tar.gz"),
            lambda: stoker.read_npy(folder / "data" / "npy", local_copy=True)[0],
            lambda: stoker.read_npy(folder / "data" / "npz" / "0.npz")[0],
        ):
            with pytest.raises(StokerError, match=f"{cache}"):
                needs_room()
        parts = [opener() for write, opener in zip(FORMATS, openers, strict=True) if write is not formats.npz]
        data = stoker.concat(*(levels_of(part.cache()) for part in parts))
        if trouble == "full":
            with pytest.raises(StokerError, match="TMPDIR"):
                list(Loader(data, executor="processes"))
        for executor in EXECUTORS:
            with pytest.warns(StokerWarning, match="cannot write the cache"):
                values = list(Loader(data, 3, fields="low", executor=executor, workers=1))
            assert np.concatenate(values).tolist() == OLD * len(parts)
            # Now there is room for the workers' dataset, and for a part of a cache.
            if trouble == "full":
                data = levels_of(parts[0].subset(np.arange(40) % 4).cache())
                parts = parts[:1] * 10
                resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
        assert not list(cache.rglob("*.part"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        for path in locked:
            path.chmod(0o755)
    assert np.concatenate(list(Loader(levels_of(openers[0]().cache()), fields="low"))).tolist() == OLD


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_a_disk_that_cannot_be_written_costs_only_time_or_is_named(trouble, tmp_path):
    apart(on_a_bad_disk, tmp_path, trouble, obeys_permissions=True)


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.jpg", "a/**/*.jpg"])
@pytest.mark.parametrize("links", [{"a/up": ".."}, {"a/x": "../b", "b/y": "../a"}, {"a/x": ".", "a/y": "."}])
def test_a_link_loop_is_named(links, pattern, tmp_path):
    write_classes(tmp_path, {"a": 1, "b": 1}, (8, 8))
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)

    with pytest.raises(DataError, match="is a link to a folder that contains it"):
        stoker.read_images(tmp_path / pattern)


@pytest.mark.parametrize("write", FORMATS)
def test_a_pipe_with_a_data_files_name_fails_and_does_not_block(write, tmp_path):
    opener = write(tmp_path, OLD)
    path = min(tmp_path.iterdir())
    path.unlink()
    os.mkfifo(path)

    with pytest.raises(StokerError, match=path.name):
        opener()[0]
