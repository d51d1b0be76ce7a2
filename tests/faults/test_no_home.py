"""Containers often have a user without a home, or with one that cannot be written."""

import gzip
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.core.cache_folder import cache_home
from tests.faults.apart import apart
from tests.readers.tfrecord.by_hand import records
from tests.samples import write_classes

pwd = pytest.importorskip("pwd")


def unknown(user):
    raise KeyError(user)


def everyday_work(folder, home, can_inflate):
    from typer.testing import CliRunner

    from stoker.cli import build

    del os.environ["STOKER_CACHE"]
    for name in ("HOME", "XDG_CACHE_HOME"):
        os.environ.pop(name, None)
    os.environ.update({"HOME": home} if home else {})
    pwd.getpwuid, tempfile.tempdir = unknown, f"{folder}/tmp"
    pictures = stoker.read(f"{folder}/pictures").transform(T.RandomResizedCrop(8))
    found = {"pictures": sum(len(batch["label"]) for _ in range(2) for batch in stoker.Loader(pictures, 2))}
    found["plain"] = stoker.read(f"{folder}/plain.tfrecord")[0]["x"].tolist()
    if can_inflate:
        found["gzip"] = stoker.read(f"{folder}/packed.tfrecord.gz")[0]["x"].tolist()
        found["npz"] = stoker.read(f"{folder}/packed.npz")[1]["x"][:2].tolist()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        found["cached"] = int(stoker.from_arrays(x=[7, 8]).cache()[1]["x"])
    for command in (["cache"], ["inspect", f"{folder}/pictures"], ["cache", "clear", "copies"]):
        assert CliRunner().invoke(build(command[0]), command, catch_exceptions=False).exit_code == 0
    return found, [str(each.message)[:22] for each in warned]


@pytest.mark.parametrize(
    "case", ["none", "read-only", "read-only with a cache", "none, and the stand-in is open to all"]
)
def test_everything_works_without_a_home_to_write_in(tmp_path, case):
    write_classes(tmp_path / "pictures", {"cat": 2, "dog": 1})
    (tmp_path / "plain.tfrecord").write_bytes(records([{"x": [1, 2]}]))
    (tmp_path / "packed.tfrecord.gz").write_bytes(gzip.compress(records([{"x": [3, 4]}])))
    np.savez_compressed(tmp_path / "packed.npz", x=np.arange(600).reshape(2, 300))
    home, stand_in = tmp_path / "home", tmp_path / f"tmp/stoker-cache-{os.geteuid()}"
    stand_in.parent.mkdir()
    (home / (".cache/stoker" if "cache" in case else "")).mkdir(parents=True)
    for folder in (*home.rglob("*"), home):
        folder.chmod(0o555)
    is_safe = "open" not in case
    if not is_safe:
        stand_in.mkdir()
        stand_in.chmod(0o777)

    found, warned = apart(everyday_work, tmp_path, None if "none" in case else home, is_safe, obeys_permissions=True)

    inflated = {"gzip": [3, 4], "npz": [300, 301]} if is_safe else {}
    assert found == {"pictures": 6, "plain": [1, 2], "cached": 8, **inflated}
    is_kept = case in ("none", "read-only")
    assert warned == ([] if is_kept else ["cannot write the cache"])
    assert bool(list(stand_in.glob("results/*.stoker-cache"))) == is_kept
    assert is_safe or not list(stand_in.iterdir())
    assert not any(map(Path.is_file, home.rglob("*")))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Where it would be for a user whose home is a file."""
    (tmp_path / "home").touch()
    monkeypatch.delenv("STOKER_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"stoker-cache-{os.geteuid()}"


@pytest.mark.parametrize("flaw", [None, "readable", "a link", "another user's"])
def test_the_stand_in_is_used_only_if_it_is_the_users_alone(stand_in, monkeypatch, flaw):
    if flaw == "another user's":
        user = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: user)
        stand_in = stand_in.with_name(f"stoker-cache-{user}")
    made = stand_in.with_name("elsewhere") if flaw == "a link" else stand_in
    made.mkdir()
    made.chmod(0o755 if flaw == "readable" else 0o700)
    if made != stand_in:
        stand_in.symlink_to(made)

    assert (cache_home() == stand_in) == (flaw is None)


def test_a_stand_in_that_is_cleaned_away_and_made_by_someone_else_is_left_alone(stand_in):
    cached = stoker.from_arrays(x=[7, 8]).cache()
    shutil.rmtree(stand_in)
    (stand_in / "results").mkdir(parents=True)
    stand_in.chmod(0o777)

    with pytest.warns(UserWarning, match="not a private folder"):
        assert cached[1]["x"] == 8
    assert not list((stand_in / "results").iterdir())


def test_a_stand_in_that_is_cleaned_away_is_made_private_again(stand_in):
    cached = stoker.from_arrays(x=[7, 8]).cache()
    shutil.rmtree(stand_in)

    assert cached[1]["x"] == 8
    assert stand_in.stat().st_mode & 0o777 == 0o700 and list(stand_in.glob("results/*.stoker-cache"))
