"""What every executor promises. Each function takes the executor's name and an empty folder."""

import os
import random
import resource
import warnings
from dataclasses import dataclass
from functools import partial
from unittest import mock

import h5py
import numpy as np
import pytest

import stoker
from stoker import Loader, SampleError, from_arrays, read_images
from stoker import transforms as T
from tests.loading.executors import users_module
from tests.samples import assert_same, write_classes


def photos(folder):
    steps = T.RandomResizedCrop(40), T.RandomHorizontalFlip(), T.Normalize()
    return read_images(write_classes(folder, {"a": 13, "b": 8})).transform(*steps)


def batches_equal_the_inline_ones(executor, folder):
    data = photos(folder).map(lambda s, rng: {"u": (rng.random(), {"path": s["path"]})}, reads="path", random=True)
    options = {"order": stoker.ByClass(), "remainder": "fill", "rank": 1, "world_size": 2}
    inline = Loader(data, 3, workers=0, **options)

    with Loader(data, 3, executor=executor, workers=2, **options) as loader:
        next(iter(loader))
        for _ in range(2):
            batches = list(loader)
            assert_same(batches, list(inline))
        assert_same(loader.batch(5, 1), inline.batch(5, 1))

    assert all(batch["image"].flags.writeable for batch in batches)
    assert loader.stats.decoded.keys() == inline.stats.decoded.keys()
    assert {"RandomResizedCrop", "map(<lambda>)"} <= loader.stats.stage_seconds.keys()


def draws_from_any_generator_equal_the_inline_ones(executor, folder):
    import torch

    own = [np.random.default_rng(1).random, np.random.RandomState(1).rand, random.Random(1).random]
    tensors = torch.Generator().manual_seed(1)
    of_torch = [lambda rng=rng: torch.rand((), generator=rng, dtype=torch.float64).item() for rng in (None, tensors)]
    draws = [random.random, partial(random.uniform, 0, 1), np.random.rand, *own, *of_torch, users_module.noise]
    data = from_arrays(x=range(24)).map(lambda sample: {"u": np.array([draw() for draw in draws])})
    inline = Loader(data, 4, fields="u", workers=0)

    with Loader(data, 4, fields="u", executor=executor, workers=2) as loader:
        epochs = [list(loader) for _ in range(2)]

    assert_same(epochs, [list(inline) for _ in range(2)])
    assert len(np.unique(epochs)) == 2 * 24 * len(draws)


def each_loop_sees_the_values_that_the_program_has_set(executor, folder):
    extra = np.zeros(1000, int)
    data = from_arrays(x=range(3)).map(users_module.scaled).map(lambda sample: {"y": sample["y"] + extra[-1]})

    with Loader(data, 3, fields="y", executor=executor, workers=1) as loader:
        with mock.patch.object(users_module, "SCALE", 2), mock.patch.object(users_module.Config, "shift", 10):
            assert [batch.tolist() for batch in loader] == [[10, 12, 14]]
            extra[-1] = 100
            assert [batch.tolist() for batch in loader] == [[110, 112, 114]]
        assert loader.batch(0, 0).tolist() == [100, 101, 102]


def captions_from_gzip_hdf5_equal_a_serial_read(executor, folder):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
    with h5py.File(folder / "set.h5", "w") as file:
        file.create_dataset("pixels", data=pixels, chunks=(1, 32, 32, 3), compression="gzip")
    captions = [[row] * (1 + row % 4) for row in range(6)]
    data = stoker.read_hdf5(folder / "set.h5").with_columns(caption=captions).cast(caption=stoker.Sequence())
    data[0]

    with Loader(data, 2, shuffle=True, executor=executor, workers=4 if executor != "ray" else 2) as loader:
        for batch in loader:
            np.testing.assert_array_equal(batch["pixels"], pixels[batch["index"]])
            words = [row[:n].tolist() for row, n in zip(batch["caption"], batch["caption_length"], strict=True)]
            assert words == [captions[row] for row in batch["index"]]


def a_failure_names_its_sample_and_keeps_its_cause(executor, folder):
    data = photos(folder).map(lambda s: {"v": {}[s["path"]] if s["path"] == "a/005.jpg" else 0}, reads="path")

    with pytest.raises(SampleError, match=r"a/005\.jpg") as caught:
        list(Loader(data, 4, executor=executor, workers=1))

    assert (caught.value.index, caught.value.step, type(caught.value.__cause__)) == (5, "map(<lambda>)", KeyError)


def substitutes_equal_the_inline_ones(executor, folder):
    data = photos(folder)
    (folder / "b" / "002.jpg").write_bytes(b"")
    ours, inline = (Loader(data, 4, shuffle=True, on_error="replace", executor=executor, workers=n) for n in (1, 0))

    assert_same(list(ours), list(inline))
    assert [error.index for error in ours.errors] == [15]


def warnings_and_the_users_own_classes_come_back(executor, folder):
    @dataclass
    class Point:
        x: object

        def home(self):
            return os.getpid()

    method = Point.home
    data = from_arrays(i=range(2)).map(lambda s: warnings.warn("odd", stacklevel=1) or {"p": Point(s["i"])})

    with pytest.warns(UserWarning, match="odd"):
        (point,) = Loader(data, 2, fields="p", executor=executor, workers=1)

    assert (type(point), Point.home, point.x.tolist()) == (Point, method, [0, 1])


def two_thousand_kept_batches_hold_no_file_or_shared_memory(executor, folder):
    data = from_arrays(i=range(2000)).map(lambda s: {"x": np.full(10_000, s["i"], np.int32)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        # The batches come to 80 MB, which is more than a container's 64 MB of shared memory, or the tests' Ray store.
        kept = list(Loader(data, 1, fields="x", executor=executor, workers=2))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    assert all((x == i).all() for i, x in enumerate(kept))
    assert len(kept) == 2000


PROMISES = [
    batches_equal_the_inline_ones,
    draws_from_any_generator_equal_the_inline_ones,
    each_loop_sees_the_values_that_the_program_has_set,
    captions_from_gzip_hdf5_equal_a_serial_read,
    a_failure_names_its_sample_and_keeps_its_cause,
    substitutes_equal_the_inline_ones,
    warnings_and_the_users_own_classes_come_back,
    two_thousand_kept_batches_hold_no_file_or_shared_memory,
]
