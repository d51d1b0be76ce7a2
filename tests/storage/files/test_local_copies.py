import shutil

import numpy as np
import pytest

import stoker
from stoker import Loader, SampleError
from stoker.storage.files import local_copies
from stoker.storage.places import Disk
from tests.samples import assert_same, encoded, photo, write_classes


@pytest.fixture
def drive(tmp_path):
    return write_classes(tmp_path / "drive", {"cat": 4, "dog": 4}, (8, 8))


def test_a_mounted_drive_is_read_once_however_many_threads_and_epochs_there_are(drive, monkeypatch):
    expected = list(Loader(stoker.read_images(drive), 2))
    copied, download = [], Disk.download
    monkeypatch.setattr(Disk, "download", lambda self, name, to: (copied.append(name), download(self, name, to)))
    data = stoker.read_images(drive, local_copy=True)
    assert copied == []

    list(Loader(data.subset(np.repeat(np.arange(8), 4)), 1, workers=4))
    assert_same(list(Loader(stoker.read_images(drive, local_copy=True), 2)), expected)
    shutil.rmtree(drive)

    assert sorted(copied) == data.column("path").tolist()
    assert_same(list(Loader(data, 2)), expected)


def test_a_changed_file_is_copied_again_and_its_old_copy_goes(tmp_path, cache_home):
    for seed in range(3):
        (tmp_path / "a.bmp").write_bytes(encoded(photo(8, 8, seed), "BMP"))

        assert_same(stoker.read_images(tmp_path, local_copy=True)[0]["image"], photo(8, 8, seed))
        assert len(list(cache_home.rglob("*a.bmp"))) == 1


def test_an_old_copy_is_not_cached_as_the_new_file(tmp_path):
    (tmp_path / "a.bmp").write_bytes(encoded(photo(8, 8, 0), "BMP"))
    old = stoker.read_images(tmp_path, local_copy=True)
    old[0]
    (tmp_path / "a.bmp").write_bytes(encoded(photo(8, 8, 1), "BMP"))

    old.cache()[0]

    assert_same(stoker.read_images(tmp_path, local_copy=True).cache()[0]["image"], photo(8, 8, 1))


def test_a_file_that_changes_while_it_is_copied_is_not_kept(drive, monkeypatch, cache_home):
    download = Disk.download
    monkeypatch.setattr(
        Disk, "download", lambda self, name, to: (download(self, name, to), (drive / name).write_text(""))
    )

    with pytest.raises(SampleError, match=r"000.jpg has changed"):
        stoker.read_images(drive, local_copy=True)[0]
    assert not list(cache_home.rglob("*.jpg"))


def test_a_full_disk_is_named(drive, monkeypatch):
    monkeypatch.setattr(local_copies, "room", lambda folder: 0)

    with pytest.raises(SampleError, match=r"cannot copy .*000.jpg .* too full.*STOKER_CACHE"):
        stoker.read_images(drive, local_copy=True)[0]


def test_copying_is_timed_as_reading_and_plates_keep_their_shape(drive):
    alphabet = np.array(list("ABCDEFGHIJKLMNPQRSTUVWXYZ0123456789"))
    plates = [f"AB12CD{row}" for row in range(8)]
    data = stoker.read_images(drive, local_copy=True).with_columns(plate=plates)
    data = data.map(lambda sample: {"plate": np.array(list(sample["plate"]))[:, None] == alphabet}, reads="plate")
    loader = Loader(data, 8)

    (batch,) = loader

    assert batch["plate"].shape == (8, 7, 35)
    assert ["".join(alphabet[plate.argmax(axis=1)]) for plate in batch["plate"]] == plates
    assert loader.stats.stage_seconds["read"] > 0
