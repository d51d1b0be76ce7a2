"""Containers often have a user without a home, or with one that cannot be written."""

import gzip
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import stoker
from stoker import transforms as T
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
