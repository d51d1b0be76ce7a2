"""Each cause is planted, with a wide margin, and its healthy twin must raise no alarm."""

import builtins
import contextlib
import gc
import glob
import io
import os
import random
import shutil
import sys
import tarfile
import threading
import time

import h5py
import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import stoker
from stoker import transforms as T
from stoker.doctor.speed import worker_count
from stoker.doctor.speed.evidence import Totals
from stoker.doctor.speed.profiling import profile
from stoker.doctor.speed.watching import watch
from tests.samples import write_classes


def alarms(report):
    """Advice on workers depends on the cores, and `slow_storage` on the disk. They have their own tests."""
    kinds = {finding.kind for finding in report.findings if finding.severity != "note"}
    return kinds - {"too_few_workers", "too_many_workers", "slow_storage"}


def finding(report, kind):
    return next(finding for finding in report.findings if finding.kind == kind)


class Items(torch.utils.data.Dataset):
    def __init__(self, item, length=64):
        self.item, self.length = item, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.item(index)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("photos"), {"a": 24, "b": 24}, size=(48, 48))


@pytest.fixture(scope="module")
def mammograms(shared, tmp_path_factory):
    """A real MONOCHROME1 radiograph, stored uncompressed as <patient>/<image>.dcm."""
    root = tmp_path_factory.mktemp("mammograms")
    scan = pydicom.dcmread(shared / "dicom-files/RG3_J2KI.dcm")
    scan.decompress()
    scan.save_as(root / "scan")
    for number in range(16):
        (root / str(number // 4)).mkdir(exist_ok=True)
        os.link(root / "scan", root / str(number // 4) / f"{number}.dcm")
    (root / "scan").unlink()
    return root


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataset_that_lists_a_folder_and_decodes_a_large_scan_for_each_item(mammograms, workers):
    class Scans(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            paths = sorted(glob.glob(f"{mammograms}/*/*.dcm"))
            pixels = pydicom.dcmread(paths[index]).pixel_array
            small = Image.fromarray(pixels.astype(np.float32)).resize((128, 128))
            return torch.from_numpy(np.array(small))[None], index % 2

    report = profile(DataLoader(Scans(), 4, shuffle=True, num_workers=workers), seconds=60)

    assert alarms(report) == {"listing_per_sample", "repeated_decoding"}
    assert "glob.glob" in finding(report, "listing_per_sample").message
    assert "pydicom.dcmread" in finding(report, "repeated_decoding").message
    assert all(name.endswith(".dcm") for name in finding(report, "repeated_decoding").files)
    assert any("small = Image.fromarray" in stage for stage in report.stages)


def test_scans_that_stoker_decodes_every_epoch_and_then_only_once(mammograms):
    data = stoker.read_dicom(mammograms).subset(range(8)).transform(T.Resize((128, 128)))

    report = profile(stoker.Loader(data, 2), seconds=60)

    assert alarms(report) == {"repeated_decoding"}
    assert "decode" in report.stages
    assert alarms(profile(stoker.Loader(data.cache(), 2), seconds=60)) == set()


def test_a_dataset_that_keeps_what_it_decoded_is_healthy(mammograms):
    paths, kept = sorted(mammograms.glob("*/*.dcm")), {}

    def item(index):
        if index not in kept:
            kept[index] = pydicom.dcmread(paths[index]).pixel_array[::16, ::16].astype(np.float32)
        return kept[index]

    assert alarms(profile(DataLoader(Items(item, 16), 4, shuffle=True), seconds=60)) == set()


@pytest.mark.parametrize(
    "look_up",
    [
        lambda frame, i: frame.iloc[i, :-1].to_numpy(np.float32),
        lambda frame, i: frame.loc[i, "alcohol"],
        lambda frame, i: frame["alcohol"][i],
        lambda frame, i: frame.values[i].copy(),
        lambda frame, i: len(frame[frame["quality"] == i]),
    ],
)
def test_a_table_read_a_row_at_a_time(shared, look_up):
    frame = pd.read_csv(shared / "tables/winequality-red.csv", sep=None, engine="python")

    report = profile(DataLoader(Items(lambda i: look_up(frame, i)), 16), seconds=60)

    assert alarms(report) == {"row_by_row"}
    assert "64 times for 64 samples" in finding(report, "row_by_row").message


def test_functions_imported_by_name_are_seen_and_so_is_a_samples_own_folder(tmp_path):
    from os import listdir

    for number in range(16):
        (tmp_path / str(number)).mkdir()
    tarfile.open(tmp_path / "all.tar", "w").close()

    def archived(index):
        with tarfile.open(tmp_path / "all.tar", "r:") as archive:
            return len(archive.getnames())

    def own(index):
        time.sleep(0.005)
        return len(os.listdir(tmp_path / str(index)))

    def found(item, kind):
        return finding(profile(DataLoader(Items(item, 16), 4), seconds=60), kind)

    assert found(lambda index: len(listdir(tmp_path)), "listing_per_sample").severity == "warning"
    assert found(own, "listing_per_sample").files
    assert found(archived, "reopened_file").files == (str(tmp_path / "all.tar"),)


def test_a_table_read_in_slices_is_healthy():
    frame = pd.DataFrame(np.ones((256, 4)))

    assert alarms(profile(frame.iloc[start : start + 32].to_numpy() for start in range(0, 256, 32))) == set()


@pytest.mark.parametrize("suffix", ["h5", "npz"])
def test_a_file_reopened_for_each_sample(tmp_path, suffix):
    path, rows = tmp_path / f"rows.{suffix}", np.ones((64, 8), np.float32)
    np.savez(tmp_path / "rows.npz", x=rows)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["x"] = rows
    opener = h5py.File if suffix == "h5" else np.load

    def item(index):
        with opener(path) as file:
            return file["x"][index]

    report = profile(DataLoader(Items(item), 8), seconds=60)

    assert alarms(report) == {"reopened_file"}
    assert finding(report, "reopened_file").files == (str(path),)
    with opener(path) as kept:
        assert alarms(profile(DataLoader(Items(lambda index: kept["x"][index]), 8), seconds=60)) == set()


@contextlib.contextmanager
def mounted_drive(monkeypatch, folder):
    real = builtins.open

    def slow_open(path, *args, **options):
        if str(path).startswith(str(folder)):
            time.sleep(0.02)
        return real(path, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", slow_open)
        yield


def test_a_generator_on_a_slow_drive(photos, monkeypatch):
    paths = sorted(photos.glob("*/*.jpg"))

    def plates():
        for start in range(0, 24, 4):
            yield np.stack([np.asarray(Image.open(path)) for path in paths[start : start + 4]]) / 255

    with mounted_drive(monkeypatch, photos):
        report = profile(plates(), seconds=60)

    assert "local_copy=True" in finding(report, "slow_storage").fix
    assert set(finding(report, "slow_storage").files) <= set(map(str, paths))
    assert alarms(profile(plates, seconds=60)) == set()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_reads_that_block_in_the_kernel_are_slow_storage(tmp_path):
    paths = [tmp_path / str(number) for number in range(12)]
    for path in paths:
        os.mkfifo(path)

    def serve():
        for path in paths:
            with path.open("wb") as file:
                time.sleep(0.05)
                file.write(b"1234")

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    report = profile((np.frombuffer(path.read_bytes(), np.uint8)[None] for path in paths), seconds=600)
    server.join()

    assert finding(report, "slow_storage").severity == "warning"


def test_sleeping_on_something_else_is_not_slow_storage():
    def item(index):
        time.sleep(0.005)
        return index

    report = profile(DataLoader(Items(item, 16), 4), seconds=60)

    assert [finding.kind for finding in report.findings if not finding.kind.endswith("_workers")] == ["slowest_stage"]
    assert "time.sleep" in finding(report, "slowest_stage").message


def test_three_batches_show_storage_that_is_slow_on_first_reading_but_one_stall_does_not():
    def kinds(unread):
        def read(index):
            if index in unread:
                unread.remove(index)
                time.sleep(0.05)
            return index

        return {finding.kind for finding in profile(DataLoader(Items(read, 3)), seconds=60).findings}

    assert "slow_storage" in kinds({0, 1, 2})
    assert "slow_storage" not in kinds({1})


@pytest.mark.parametrize("batches", [3, 4])
def test_a_stoker_source_on_slow_storage(batches):
    class Drive:
        schema = {"x": stoker.Plain()}  # noqa: RUF012

        def __len__(self):
            return 32

        def read(self, rows, names):
            time.sleep(0.01 * len(rows))
            return {"x": rows}

    report = profile(stoker.Loader(stoker.Dataset(Drive()), 4), batches=batches, seconds=60)

    assert finding(report, "slow_storage").severity == "warning" and "read" in report.stages


def checksum(sample):
    total = 0
    # Enough that one pause of a busy machine is not half of all the time.
    for number in range(60_000):
        total += number
    return {"total": total}


def test_python_that_holds_the_gil_is_a_fault_on_threads_but_not_in_processes():
    data = stoker.from_arrays(x=range(8)).map(checksum)

    report = profile(stoker.Loader(data, 2), seconds=60)

    assert alarms(report) == {"gil_bound"}
    assert "checksum" in finding(report, "gil_bound").message
    assert "map(checksum)" in report.stages
    assert alarms(profile(stoker.Loader(data, 2, executor="processes"), seconds=60)) == set()
    assert alarms(profile(DataLoader(Items(checksum, 8), 2), seconds=60)) == {"gil_bound"}
    assert alarms(profile(DataLoader(Items(checksum, 8), 2, num_workers=1), seconds=60)) == set()


@pytest.mark.parametrize(
    ("computed", "slept", "workers", "step", "advice"),
    [
        (0.1, 0, 0, None, ("too_few_workers", "warning", "8")),
        (0.1, 0, 0, 0.04, ("too_few_workers", "warning", "3")),
        (0.1, 0, 2, 0.02, ("too_few_workers", "warning", "6")),
        (0.1, 0, 2, None, ("too_few_workers", "note", "8")),
        (0.1, 0, 32, None, ("too_many_workers", "warning", "8")),
        (0.1, 0, 2, 0.1, None),
        (0.1, 0, 0, 5.0, None),
        (0.1, 0, 8, 0.001, None),
        (0.01, 0.09, 32, None, None),
        (0.001, 0, 0, None, None),
    ],
)
def test_the_number_of_workers_on_eight_cores(monkeypatch, computed, slept, workers, step, advice):
    monkeypatch.setattr(worker_count, "cpu_share", lambda: 8)

    found = worker_count.wrong_workers(Totals(1, 32, 0, computed, slept), workers, step, "{}")

    assert [(f.kind, f.severity, f.fix) for f in found] == ([advice] if advice else [])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loaders_with_the_wrong_number_of_workers(monkeypatch):
    monkeypatch.setattr(worker_count, "cpu_share", lambda: 4)

    def item(index):
        end = time.thread_time() + 0.003
        while time.thread_time() < end:
            np.sort(np.arange(50_000)[::-1])
        return index

    def advice(loader):
        return [f.kind for f in profile(loader, seconds=60).findings if f.kind.endswith("_workers")]

    assert advice(DataLoader(Items(item, 16), 4)) == ["too_few_workers"]
    assert advice(DataLoader(Items(item, 16), 4, num_workers=4)) == []
    assert advice(watch(DataLoader(Items(item, 16), 4, num_workers=64))) == ["too_many_workers"]
    assert advice(stoker.Loader(stoker.from_dataset(Items(item, 16)), 4, workers=0)) == ["too_few_workers"]


def test_healthy_pipelines_on_real_photos_raise_no_alarm(shared):
    from torchvision import datasets, transforms

    import stoker.torch

    folder = shared / "flowers/train"
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    theirs = datasets.ImageFolder(folder, transforms.Compose(steps))
    ours = stoker.read_images(folder).transform(T.RandomResizedCrop(224), T.Normalize())

    reports = [
        profile(loader, batches=4, seconds=60)
        for loader in (
            DataLoader(theirs, 8, shuffle=True, num_workers=2),
            stoker.torch.DataLoader(theirs, 8, shuffle=True, num_workers=2),
            stoker.Loader(ours, 8, shuffle=True),
        )
    ]

    assert [alarms(report) for report in reports] == [set()] * 3
    assert any("self.transform" in stage for stage in reports[0].stages)
    assert {"read", "collate"} < set(reports[2].stages)


def test_a_dataset_with_uneven_and_broken_pictures(tmp_path):
    write_classes(tmp_path, {"a": 3, "b": 2})
    shutil.copy(__file__, tmp_path / "a/000.jpg")

    report = profile(stoker.read_images(tmp_path), seconds=60)

    assert alarms(report) == set()
    assert any(stage.startswith("decode") for stage in report.stages)


def test_nothing_is_moved_and_no_hook_is_left(photos):
    own, shuffling = np.random.default_rng(0), torch.Generator().manual_seed(0)
    items = Items(lambda i: random.random() + np.random.rand() + torch.rand(()) + own.random())
    ours = stoker.Loader(stoker.read_images(photos), 8, shuffle=True)
    loop = iter(ours)
    next(loop), next(loop)

    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        torchs = torch.get_rng_state().tolist(), shuffling.get_state().tolist()
        hooks = sys.gettrace(), sys.getprofile(), gc.get_threshold(), open, io.open, os.open, os.listdir, os.scandir
        return generators, torchs, hooks, own.bit_generator.state, ours.state_dict(), ours.epoch, ours.stats.batches

    before = state()
    profile(ours)
    profile(DataLoader(items, 8, shuffle=True, generator=shuffling))
    profile(DataLoader(items, 8, shuffle=True, num_workers=1))
    with pytest.raises(ZeroDivisionError):
        profile(DataLoader(Items(lambda i: random.random() / (9 - i)), 8))

    assert state() == before
    assert len(list(loop)) == 4


def test_a_dataset_with_workers_is_only_read_in_one():
    class Lazy(torch.utils.data.IterableDataset):
        def __iter__(self):
            assert torch.utils.data.get_worker_info().dataset is self
            return iter(self.rows)

    def start(worker):
        torch.utils.data.get_worker_info().dataset.rows = range(40)

    report = profile(DataLoader(dataset := Lazy(), 4, num_workers=2, worker_init_fn=start), seconds=60)

    assert report.stages and vars(dataset) == {}


def test_wrong_arguments_and_empty_iterables():
    assert [finding.kind for finding in profile(iter([])).findings] == ["partly_checked"]
    with pytest.raises(TypeError, match="iterable of batches"):
        profile("photos")
    with pytest.raises(ValueError, match="seconds"):
        profile([1], seconds=0)
