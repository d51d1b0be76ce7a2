import os
import stat

import pytest

from stoker import DataError
from stoker.storage.file_types import FileType
from stoker.storage.files import listing, mounts
from stoker.storage.files.listing import list_tree

TEXT = FileType("text", (".txt",), lambda head: head.startswith(b"text"))


@pytest.fixture
def tree(tmp_path):
    for name in ["b/2.txt", "b/1.txt", "a/deep/3.txt", "top.TXT", "a/other.bin"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.fixture
def scans(monkeypatch):
    """The folders that are read. Listings are trusted at once."""
    read, scandir = [], os.scandir
    monkeypatch.setattr(listing, "SETTLING_SECONDS", -1)
    monkeypatch.setattr(os, "scandir", lambda path: read.append(os.path.normpath(path)) or scandir(path))
    return read


def names(root):
    folders = list_tree(str(root), TEXT)
    return [folder.prefix + name for folder in folders for name in folder.files()]


def test_files_are_sorted_and_found_by_suffix_or_content(tree):
    (tree / "b" / "bare").write_text("text")

    assert names(tree) == ["top.TXT", "a/deep/3.txt", "b/1.txt", "b/2.txt", "b/bare"]


def test_reopening_reads_no_folder_and_writes_nothing_into_the_data(tree, scans, cache_home):
    first = names(tree)
    scans.clear()

    assert names(tree) == first
    assert scans == []
    assert sum(len(files) for _, _, files in os.walk(str(tree))) == 5
    assert len(list(cache_home.glob("listings/*"))) == 1


def test_only_changed_folders_are_read_again(tree, scans):
    for folder in ("a/deep", "b"):
        os.utime(tree / folder, (0, 0))
    names(tree)
    scans.clear()
    (tree / "a/deep/4.txt").touch()
    (tree / "b/1.txt").unlink()

    assert names(tree) == ["top.TXT", "a/deep/3.txt", "a/deep/4.txt", "b/2.txt"]
    assert scans == [str(tree / "a/deep"), str(tree / "b")]


def test_a_folder_changed_just_now_is_not_trusted(tree, scans, monkeypatch):
    monkeypatch.setattr(listing, "SETTLING_SECONDS", 3600)
    names(tree)
    names(tree)

    assert scans.count(str(tree)) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"1.txt\0", b"9.txt\0")])
def test_a_damaged_listing_is_made_again(tree, scans, cache_home, damage):
    first = names(tree)
    (store,) = cache_home.glob("listings/*")
    store.write_bytes(damage(store.read_bytes()))

    assert names(tree) == first


def test_a_cache_that_cannot_be_written_only_costs_time(tree, scans, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE", str(tree / "top.TXT"))

    assert len(names(tree)) == 4


def test_links_are_followed_but_not_in_circles(tree):
    (tree / "c").symlink_to(tree / "b")
    assert names(tree)[-1] == "c/2.txt"

    (tree / "a/deep/up").symlink_to(tree / "a")
    with pytest.raises(DataError, match=r"a/deep/up.*contains it"):
        names(tree)


@pytest.fixture
def frozen_times(monkeypatch):
    """Every folder looks as it first did."""
    seen, real = {}, os.stat

    def frozen(*given, **options):
        status = real(*given, **options)
        return seen.setdefault(status.st_ino, status) if stat.S_ISDIR(status.st_mode) else status

    monkeypatch.setattr(os, "stat", frozen)


def mount(monkeypatch, cache_home, *lines):
    cache_home.mkdir(parents=True)
    (cache_home / "mounts").write_text("".join(f"device {line} rw 0 0\n" for line in lines))
    monkeypatch.setattr(mounts, "_MOUNTS", cache_home / "mounts")


@pytest.mark.parametrize(("kind", "compared"), [("fuse.gcsfuse", 0), ("vfat", 0), ("nfs4", listing._COMPARED_NAMES)])
def test_a_file_added_where_folder_times_never_change_is_listed(
    tree, scans, frozen_times, monkeypatch, cache_home, kind, compared
):
    mount(monkeypatch, cache_home, "/ ext4", f"{tree} {kind}")
    monkeypatch.setattr(listing, "_COMPARED_NAMES", compared)
    names(tree)
    (tree / "a/deep/4.txt").touch()
    (tree / "b/1.txt").rename(tree / "b/0.txt")

    assert names(tree) == ["top.TXT", "a/deep/3.txt", "a/deep/4.txt", "b/0.txt", "b/2.txt"]


def test_the_nearest_and_latest_mount_counts(monkeypatch, cache_home):
    mount(monkeypatch, cache_home, "/ ext4", r"/big\040cat xfs", r"/big\040cat fuse.s3fs", r"/big\040cat/a tmpfs")

    folders = ["/big cats", "/big cat", "/big cat/ab", "/big cat/a/b"]
    assert list(map(mounts.keeps_folder_times, folders)) == [True, False, False, True]
