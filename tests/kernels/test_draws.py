import os

import numpy as np
import pytest

from stoker.core import keys as plain
from stoker.kernels import draws, native
from stoker.kernels.geometry import Geometry
from stoker.storage.files.file_names import FileNames
from stoker.storage.files.listing import folder_of
from tests.samples import assert_same


@pytest.fixture
def both(monkeypatch):
    """What a function gives on the native code, and on the twins."""

    def both(function):
        results = []
        for name in (native.available()[0], "plain"):
            monkeypatch.setenv("STOKER_KERNELS", name)
            results.append(function())
        return results

    return both


@pytest.mark.parametrize("key", [0, 1 << 63, (1 << 64) - 1])
@pytest.mark.parametrize(
    "positions", [range(0), range(1), range(5, 700), range(9, -9, -4), range(1 << 62, (1 << 62) + 3)]
)
def test_keys_and_chances_are_numpys(key, positions):
    keys = plain.keys_at(key, np.array(positions, np.int64))

    assert_same(draws.keys_at(key, positions), keys)
    for probability in (0, 0.3, 1):
        assert_same(draws.happens(keys, probability), plain.uniform(keys, 1)[0] < probability)


@pytest.mark.parametrize("longest", [3, 60, 6000])
@pytest.mark.parametrize(
    ("scale", "ratio"), [((0.08, 1.0), (3 / 4, 4 / 3)), ((1.0, 1.0), (1.0, 1.0)), ((0.9, 3.0), (2.0, 50.0))]
)
def test_boxes_are_the_twins(both, longest, scale, ratio):
    sizes = np.random.default_rng(0).integers(1, longest, (20_000, 2)).T
    keys = plain.keys_at(7, range(20_000))

    assert_same(*both(lambda: draws.random_boxes(sizes, keys, scale, ratio)))


def test_each_picture_gets_its_own_row_of_the_table(both):
    def tables():
        rng, found = np.random.default_rng(1), []
        for count in (1, 2, 9) * 60:
            geometry = Geometry(rng.integers(1, 40, (count, 2)))
            for move in rng.integers(0, 3, 5):
                shape = 2, rng.choice([1, count])
                if move == 0:
                    geometry.crop(rng.integers(-5, 9, shape), rng.integers(1, 30, shape))
                elif move == 1:
                    geometry.flip(int(rng.integers(-2, 2)), rng.random(shape[1]) < 0.5)
                elif geometry.can_resize:
                    geometry.resize(rng.integers(1, 30, shape), "bilinear")
            found.append((geometry.rows(), geometry.sizes))
        return found

    assert_same(*both(tables))


def test_values_for_another_number_of_pictures_are_refused(kernels):
    with pytest.raises(ValueError, match="shape"):
        Geometry(np.full((3, 2), 9)).crop(np.zeros((2, 2), int), [[1], [1]])


def test_names_come_with_their_folders(kernels):
    odd = "é.jpg" if os.name == "nt" else os.fsdecode(b"\xff\xc3\xa9.jpg")
    folders = {"": [], "a/": ["1.jpg", odd], "b/": [], "c/": [], "ü/": ["2.png"], "z/": []}
    files = FileNames([folder_of(names, prefix) for prefix, names in folders.items()])

    assert files.names(np.array([2, 0, 1, 2], np.int32), "/r/") == [
        "/r/ü/2.png",
        "/r/a/1.jpg",
        f"/r/a/{odd}",
        "/r/ü/2.png",
    ]
    assert files.names(np.arange(0)) == FileNames([]).names() == []
    with pytest.raises(IndexError):
        files.name(3)
