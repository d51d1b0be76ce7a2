import errno
import multiprocessing
import os
import pickle
import shutil
import signal
import tracemalloc

import numpy as np
import pytest

import stoker
from stoker import DataError, Loader, SampleError, StokerWarning
from stoker import transforms as T
from stoker.dataset.cache import store as cache_store
from stoker.storage.cache import row_file
from tests.readers.contract import ReaderContract
from tests.samples import assert_same, encoded, photo, write_classes

ROWS = 24
RECIPE = (T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


class Ramp:
    """A map that remembers the rows that it was run on."""

    def __init__(self):
        self.rows = []

    def __call__(self, sample):
        self.rows.append(int(sample["row"]))
        return {"ramp": np.arange(100 + sample["row"]) * sample["row"]}


def ramps(folder=None, version=1):
    ramp = Ramp()
    return stoker.from_arrays(row=np.arange(ROWS)).map(ramp).cache(folder, version), ramp.rows


def assert_right(data, **options):
    for batch in Loader(data, 4, collate={"ramp": list}, **options):
        assert_same(batch["ramp"], [np.arange(100 + row) * row for row in batch["index"]])


def stored(folder):
    (path,) = folder.rglob("*.stoker-cache")
    return path


@pytest.fixture(autouse=True)
def no_rows_are_compared(monkeypatch):
    """These tests count the rows that are made. test_cache_store.py has the comparison."""
    monkeypatch.setattr(cache_store, "_COMPARED_ROWS", 0)


@pytest.fixture
def pictures(tmp_path):
    return write_classes(tmp_path / "pictures", {"cat": 4, "dog": 5})


class TestCached(ReaderContract):
    @pytest.fixture(params=["empty", "filled"])
    def case(self, pictures, request):
        source = stoker.read_images(pictures).transform(T.Resize(20))
        if request.param == "filled":
            list(source.cache())
        return source.cache(), {name: [sample[name] for sample in source] for name in source.schema}


@pytest.mark.parametrize("channels", ["first", "last"])
def test_cached_batches_equal_uncached_ones_and_decode_nothing(pictures, channels):
    resized = stoker.read_images(pictures).transform(T.Resize(24))

    for decoded in (9, 0):
        plain, cached = (
            Loader(data.transform(*RECIPE), 4, shuffle=True, channels=channels) for data in (resized, resized.cache())
        )
        assert_same(list(cached), list(plain))
        assert sum(cached.stats.decoded.values()) == decoded


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_images_and_masks_of_any_type_come_back_as_they_were(dtype):
    images = np.stack([photo(9, 8, seed) for seed in range(4)]).astype(dtype)
    data = stoker.from_arrays(image=images, mask=images[..., 0].astype(np.int64) << 40)
    data = data.cast(image=stoker.Image(), mask=stoker.Mask())

    for steps in ([], [], [T.RandomCrop(5)]):
        assert_same(list(Loader(data.cache().transform(*steps), 3)), list(Loader(data.transform(*steps), 3)))


def test_plain_values_of_every_type_come_back_as_they_were():
    def values(sample):
        return {
            "text": "é\0\udc80",
            "bytes": b"\0\xff",
            "empty": np.empty((0, 2), np.float16),
            "date": np.datetime64("2020-02-29"),
            "words": np.array(["a", "bc"]),
            "nested": {"a": (1, None, [2.5, "x"]), 3: np.arange(2), "nan": float("nan"), "flag": np.True_},
        }

    data = stoker.from_arrays(x=np.arange(3, dtype=np.uint8), y=[[1], [], [2, 3]]).map(values)
    data = data.cast(y=stoker.Sequence())

    for _ in range(2):
        assert_same(list(Loader(data.cache(version=1), 2)), list(Loader(data, 2)))


def test_objects_are_refused_rather_than_pickled():
    data = stoker.from_arrays(x=[1]).map(lambda sample: {"odd": {1, 2}}).cache(version=1)

    with pytest.raises(SampleError, match="'odd' holds a set"):
        data[0]


def test_each_row_is_made_once_and_only_when_it_is_read(cache_home):
    data, made = ramps()
    assert not cache_home.exists()

    list(Loader(data.subset([5, 2, 5]), 3, fields="row"))
    assert made == [2, 5]

    again, made = ramps()
    assert_right(again, workers=2)
    assert_right(again, shuffle=True)
    assert sorted(made) == sorted(set(range(ROWS)) - {2, 5})


def test_a_changed_file_is_not_served_stale_even_with_its_old_size_and_time(tmp_path):
    path = tmp_path / "a.bmp"
    for seed in range(3):
        path.write_bytes(encoded(photo(8, 8, seed), "BMP"))
        os.utime(path, (0, 0))

        for version in (None, 1):
            assert_same(stoker.read_images(path).cache(version=version)[0]["image"], photo(8, 8, seed))


def test_a_changed_pipeline_is_not_served_stale(pictures):
    data = stoker.read_images(pictures)
    pipelines = [
        data.transform(T.Resize(20)),
        data.transform(T.Resize(21)),
        data.transform(T.Resize(20, "nearest")),
        data.subset(slice(None, None, -1)).transform(T.Resize(20)),
        data.with_columns(label=np.arange(9) + 5).transform(T.Resize(20)),
        stoker.read_images(pictures, mode="L").transform(T.Resize(20)),
        stoker.read_images(pictures, classes=["dog", "cat"]).transform(T.Resize(20)),
    ]

    for pipeline in pipelines:
        assert_same(pipeline.cache()[0], pipeline[0])
        assert_same(pipeline.cache(version=1)[0], pipeline[0])


def test_python_code_needs_a_version_and_a_new_one_runs_it_again():
    with pytest.raises(DataError, match="version=1"):
        ramps(version=None)

    for version, runs in [(1, 1), (1, 0), (2, 1), (0, 1)]:
        data, made = ramps(version=version)
        data[0]
        assert len(made) == runs
    assert data.transform().cache()[1]["row"] == 1


def test_a_random_step_cannot_be_cached(pictures):
    with pytest.raises(DataError, match="random step"):
        stoker.read_images(pictures).transform(T.RandomHorizontalFlip()).cache()


def test_a_sample_that_fails_is_named_and_the_others_are_kept(pictures):
    (pictures / "cat/001.jpg").write_bytes(b"")
    data = stoker.read_images(pictures).transform(T.Resize((8, 8))).cache()

    for _ in range(2):
        loader = Loader(data, 9, on_error="replace")
        (batch,) = loader
        assert np.flatnonzero(~batch["valid"]).tolist() == [1]
        assert loader.errors[0].file.endswith("001.jpg")
    assert loader.stats.decoded.get("native", 0) == 0


def test_the_size_is_reported_before_it_is_written(caplog, monkeypatch, tmp_path):
    data = stoker.from_arrays(x=np.zeros((40, 500_000), np.uint8))

    data.cache(tmp_path / "roomy")[0]
    assert "40 rows, about 20.0 MB" in caplog.text

    monkeypatch.setattr(cache_store, "room", lambda folder: 3_000_000)
    with pytest.warns(StokerWarning, match=r"needs about 20.0 MB, but .* has room for 3.0 MB"):
        data.cache(tmp_path / "tight")[0]


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_full_disk_costs_only_time(monkeypatch, writes):
    write, done = row_file._write, []

    def write_until_full(file, start, data):
        done.append(start)
        write(file, start, data if len(done) < writes else data[: len(data) // 2])
        if len(done) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.warns(StokerWarning, match="No space left"):
        patch.setattr(row_file, "_write", write_until_full)
        assert_right(ramps()[0], workers=0)

    data, made = ramps()
    assert_right(data)
    # A batch's rows are written at once, and then the entry of each.
    assert len(made) == ROWS - max(writes - 2, 0)


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()

    with pytest.warns(StokerWarning, match="cannot write the cache"):
        assert_right(ramps(tmp_path / "file/cache")[0])


def in_children(*tasks):
    children = [multiprocessing.get_context("fork").Process(target=task) for task in tasks]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


@needs_fork
@pytest.mark.parametrize(("writes", "kept"), [(1, 0), (2, 0), (6, 4), (8, 5)])
def test_a_kill_in_the_middle_of_a_write_keeps_the_rows_before_it(writes, kept):
    def fill():
        write, done = row_file._write, []

        def write_until_killed(file, start, data):
            done.append(start)
            write(file, start, data if len(done) < writes else data[: len(data) // 2])
            if len(done) == writes:
                os.kill(os.getpid(), signal.SIGKILL)

        row_file._write = write_until_killed
        assert_right(ramps()[0], workers=0)

    assert in_children(fill) == [-signal.SIGKILL]

    data, made = ramps()
    assert_right(data)
    assert sorted(made) == list(range(kept, ROWS))


@needs_fork
def test_ranks_that_fill_at_once_store_each_row_once(tmp_path):
    assert_right(ramps(tmp_path / "alone")[0])
    data, _ = ramps(tmp_path / "shared")
    data[0]

    codes = in_children(*(lambda seed=seed: assert_right(data, shuffle=True, seed=seed) for seed in range(4)))

    again, made = ramps(tmp_path / "shared")
    assert_right(again)
    assert (codes, made) == ([0] * 4, [])
    assert stored(tmp_path / "shared").stat().st_size == stored(tmp_path / "alone").stat().st_size


@pytest.mark.parametrize("damage", ["head", "table", "row", "cut in the table", "cut in the rows", "zeros"])
def test_a_damaged_cache_is_mended_rather_than_believed(cache_home, damage):
    assert_right(ramps()[0])
    path = stored(cache_home)
    content = bytearray(path.read_bytes())
    if damage.startswith("cut"):
        del content[4100 if "table" in damage else 9000 :]
    elif damage == "zeros":
        content[9000:] = bytes(len(content) - 9000)
    else:
        content[{"head": 0, "table": 4097, "row": 9000}[damage]] ^= 0x10
    path.write_bytes(content)

    for remade in (True, False):
        data, made = ramps()
        assert_right(data)
        assert bool(made) == remade


def test_a_crop_of_a_cached_volume_copies_only_itself():
    volumes = np.random.default_rng(0).random((2, 96, 96, 96, 1), np.float32)
    masks = (volumes[..., 0] > 0.5).astype(np.uint8)
    data = stoker.from_arrays(image=volumes, mask=masks).cast(image=stoker.Volume(), mask=stoker.Mask(of="image"))
    cached = data.cache()
    assert_same(cached[1], {"image": volumes[1], "mask": masks[1]})
    cropped = cached.transform(T.CenterCrop((4, 4, 4)))
    cropped[1]

    tracemalloc.start()
    sample, peak = cropped[1], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    middle = (1, *[slice(46, 50)] * 3)
    assert_same(sample, {"image": volumes[middle], "mask": masks[middle]})
    assert peak < volumes[1].nbytes / 8


def test_a_cache_that_is_cleared_while_it_fills_is_begun_again(cache_home):
    data, made = ramps()
    data[3]
    shutil.rmtree(cache_home)
    for _ in range(2):
        assert_right(data)
    made.clear()

    assert_right(data)

    assert made == []


def test_a_cache_that_is_cleared_while_in_use_goes_on(cache_home):
    data, _ = ramps()
    data[3]

    shutil.rmtree(cache_home)
    assert_right(ramps()[0], shuffle=True)

    assert_right(data)
    assert_right(pickle.loads(pickle.dumps(data)))
