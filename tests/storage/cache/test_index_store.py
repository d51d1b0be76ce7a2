import os
import stat
import subprocess
import sys
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import stoker
from stoker.cli import build
from stoker.storage.cache.index_store import Entry, Index, decoded, encoded
from stoker.storage.files import listing
from tests.samples import write_classes

ARRAYS = {
    "places": np.arange(12).reshape(4, 3),
    "turned": np.arange(6, dtype=">f4").reshape(2, 3).T,
    "words": np.array([b"cat", b""]),
    "none": np.empty((0, 3), np.int64),
}
INDEX = Index({"count": 2**70, "name": "caf\udce9"}, ARRAYS)


@pytest.fixture(params=["of a folder", "of a file"])
def entry_for(request, tmp_path):
    if request.param == "of a folder":
        return lambda name, version: Entry.of_folder((name,), version)
    return lambda name, version: Entry.of_file(str(tmp_path), name, str(tmp_path / name), version)


def test_an_index_is_made_once_and_comes_back_as_it_was(entry_for):
    entry_for("a", 1).get(lambda: INDEX)

    kept = entry_for("a", 1).get(pytest.fail)

    assert kept.facts == INDEX.facts
    assert list(kept.arrays) == list(ARRAYS)
    for name, values in ARRAYS.items():
        np.testing.assert_array_equal(kept.arrays[name], values, strict=True)


def test_a_new_version_takes_the_place_of_the_old_and_other_keys_stay(entry_for, cache_home):
    for name, version in [("a", 1), ("b", 1), ("a", 2)]:
        entry_for(name, version).get(lambda version=version: Index({"version": version}, {}))

    assert entry_for("a", 1).load() is None
    assert [entry_for("a", 2).load().facts, entry_for("b", 1).load().facts] == [{"version": 2}, {"version": 1}]
    assert len(list(cache_home.rglob("*.index"))) == 2


def test_an_entry_under_another_keys_name_is_not_believed(entry_for):
    first, second = entry_for("a", 1), entry_for("b", 1)
    first.save(INDEX)
    second.save(INDEX)
    os.replace(first.path, second.path)

    assert second.load() is None


def test_any_changed_byte_and_any_cut_is_noticed():
    whole = b"".join(encoded(INDEX, "1"))
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    cut = [whole[:at] for at in range(len(whole))]

    assert decoded(memoryview(whole), "1").facts == INDEX.facts
    assert not any(decoded(memoryview(content), "1") for content in [*changed, *cut, whole + b"\0"])


def test_bytes_are_never_taken_for_objects():
    packed = encoded(INDEX, "1")[1].replace(b'"<i8"', b'"|O8"')

    assert decoded(memoryview(zlib.crc32(packed).to_bytes(16, "little") + packed), "1") is None


def test_a_cache_that_cannot_be_written_only_costs_time(entry_for, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path / "file"))

    assert entry_for("a", 1).get(lambda: INDEX) is INDEX


@pytest.mark.parametrize(("source", "shared"), [(0o644, 0o666), (0o600, 0o600)])
def test_a_shared_folder_shares_a_files_index_as_the_file_is_and_no_listing(tmp_path, monkeypatch, source, shared):
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path))
    tmp_path.chmod(0o777)
    (tmp_path / "a").touch()
    (tmp_path / "a").chmod(source)
    entries = Entry.of_file(str(tmp_path), "a", str(tmp_path / "a"), 1), Entry.of_folder(("a",), 1)
    for entry in entries:
        entry.save(INDEX)

    assert [stat.S_IMODE(entry.path.stat().st_mode) for entry in entries] == [shared, 0o600]


def test_what_an_older_release_kept_is_passed_over_and_cleared_with_the_rest(tmp_path, cache_home, monkeypatch):
    monkeypatch.setattr(listing, "SETTLING_SECONDS", -1)
    pets = write_classes(tmp_path / "pets", {"cat": 2})
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(pets / "cat")
    stoker.read_webdataset(tmp_path / "a.tar")
    (index,) = cache_home.rglob("*.index")
    index.rename(index.with_name(f"{'0' * 32}-{'1' * 32}-a.tar.tar6_first.npz"))
    (cache_home / "listings").mkdir()
    for name in (f"{'2' * 32}.zip", f"{'2' * 32}.firsts", f"dicom-{'3' * 32}.zip"):
        (cache_home / "listings" / name).write_bytes(b"PK")

    assert len(stoker.read_webdataset(tmp_path / "a.tar")) == len(stoker.read_images(pets)) == 2
    CliRunner().invoke(build(), ["cache", "clear"], catch_exceptions=False)
    assert [path for path in cache_home.rglob("*") if path.is_file()] == []


def test_the_draft_of_a_killed_process_goes_when_the_index_is_made_again(tmp_path, cache_home):
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(write_classes(tmp_path / "pets", {"cat": 2}) / "cat")
    dying = (
        "import os, stoker; replace = os.replace; "
        "os.replace = lambda old, new: os._exit(9) if new.suffix == '.index' else replace(old, new); "
        "stoker.read_webdataset('a.tar')"
    )
    assert subprocess.run([sys.executable, "-c", dying], cwd=tmp_path, check=False).returncode == 9
    assert len(list(cache_home.rglob("*.part"))) == 1

    assert len(stoker.read_webdataset(tmp_path / "a.tar")) == 2

    assert list(cache_home.rglob("*.part")) == []


def test_a_damaged_entry_is_replaced(entry_for):
    entry = entry_for("a", 1)
    entry.save(INDEX)
    entry.path.write_bytes(entry.path.read_bytes()[:-20])

    assert entry.get(lambda: INDEX) is INDEX
    assert entry.load().facts == INDEX.facts


def test_writers_at_the_same_time_leave_one_whole_entry(entry_for, cache_home):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(entry_for("a", 1).save, [INDEX] * 8))

    assert entry_for("a", 1).load().facts == INDEX.facts
    assert [path.suffix for path in cache_home.rglob("*") if path.suffix in (".index", ".part")] == [".index"]
