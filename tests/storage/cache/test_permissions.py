import gzip
import io
import os
import stat
import tarfile

import numpy as np
import pytest

import stoker
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.row_file import RowFile
from stoker.storage.files import listing
from tests.samples import encoded, photo


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "pictures").mkdir()
    for name, mode in [("mine.png", 0o600), ("team.png", 0o640), ("public.png", 0o644)]:
        (tmp_path / "pictures" / name).write_bytes(encoded(photo(8, 8), "PNG"))
        (tmp_path / "pictures" / name).chmod(mode)
    return tmp_path / "pictures"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def copies(pictures, home):
    list(stoker.Loader(stoker.read_images(pictures, local_copy=True), 3))
    return {path.name.rpartition("-")[2]: mode_of(path) for path in home.rglob("*.png")}


@pytest.mark.parametrize("mode", [None, 0o755, 0o1777])
def test_all_that_is_kept_is_private_unless_the_folder_is_shared(tmp_path, pictures, home, monkeypatch, mode):
    monkeypatch.setattr(listing, "SETTLING_SECONDS", -1)
    tmp_path.chmod(0o775)
    if mode:
        home.mkdir()
        home.chmod(mode)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((4, 2000)))
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(pictures / "mine.png", "a.png")
    (tmp_path / "a.tgz").write_bytes(gzip.compress(archive.getvalue()))

    stoker.read_images(pictures, local_copy=True).cache()[0]
    stoker.read_npy(tmp_path / "a.npz")[0]
    stoker.read_webdataset(tmp_path / "a.tgz")[0]

    assert {path.name for path in home.iterdir()} == {"copies", "indexes", "inflated", "listings", "results"}
    assert {mode_of(path) for path in home.rglob("*")} == {0o600, 0o700}
    assert mode_of(home) == (mode or 0o700)


@pytest.mark.parametrize(("mode", "public"), [(0o2775, 0o660), (0o777, 0o666)])
def test_a_shared_folder_shares_only_what_its_users_may_read(pictures, home, mode, public):
    home.mkdir()
    home.chmod(mode)

    assert copies(pictures, home) == {"mine.png": 0o600, "team.png": 0o660, "public.png": public}
    assert {mode_of(path) & 0o2070 for path in home.rglob("*") if path.is_dir()} == {mode & 0o2070}


def test_a_picture_in_a_private_folder_is_private(pictures, home):
    home.mkdir()
    home.chmod(0o777)
    pictures.chmod(0o700)

    assert set(copies(pictures, home).values()) == {0o600}


@pytest.mark.parametrize(("names", "mode"), [(None, 0o600), (["public.png"], 0o660), (["team.png", "mine.png"], 0o600)])
def test_cached_rows_are_as_private_as_any_of_their_sources(tmp_path, pictures, names, mode):
    tmp_path.chmod(0o770)

    RowFile(tmp_path / "rows", 1, {}, names and [str(pictures / name) for name in names])

    assert mode_of(tmp_path / "rows") == mode


def test_a_file_that_is_written_again_keeps_its_mode(tmp_path):
    (tmp_path / "old").touch(0o600)

    for name in ("old", "new"):
        with atomic_write(tmp_path / name) as file:
            assert mode_of(tmp_path / file.name) == {"old": 0o600, "new": 0o644}[name]

    assert (mode_of(tmp_path / "old"), mode_of(tmp_path / "new")) == (0o600, 0o644)


def test_the_cached_pixels_of_a_private_picture_are_private_in_a_shared_folder(pictures, home):
    home.mkdir()
    home.chmod(0o777)

    stoker.read_images(pictures).cache()[0]

    assert [mode_of(path) for path in home.rglob("*.stoker-cache")] == [0o600]
