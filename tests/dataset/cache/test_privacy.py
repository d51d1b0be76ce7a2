"""What `cache()` writes is as private as what it was made from."""

import shutil

import numpy as np
import pytest

import stoker
from tests.samples import write_classes

DATASETS = {
    "pictures": lambda root: stoker.read_images(root / "pictures"),
    "archive": lambda root: stoker.read_images(f"zip://::{root}/pictures/cat/all.zip"),
    "table": lambda root: stoker.read_table(root / "pictures/cat/table.csv"),
    "arrays": lambda root: stoker.read_npy(root / "pictures/cat/x.npy"),
}


@pytest.fixture
def team(tmp_path):
    """A folder that anyone may write in, beside files that anyone may read."""
    write_classes(tmp_path / "pictures", {"cat": 3})
    shutil.move(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "pictures"), tmp_path / "pictures/cat")
    (tmp_path / "pictures/cat/table.csv").write_text("a,b\n1,2\n3,4\n")
    np.save(tmp_path / "pictures/cat/x.npy", np.zeros((3, 2)))
    (tmp_path / "team").mkdir()
    (tmp_path / "team").chmod(0o777)
    return tmp_path / "team"


def modes(folder):
    return [path.stat().st_mode & 0o777 for path in folder.glob("*.stoker-cache")]


@pytest.mark.parametrize("read", DATASETS.values(), ids=DATASETS)
@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o644, 0o666)])
def test_in_a_shared_folder_a_cache_is_as_private_as_its_most_private_file(team, read, mode, expected):
    for name in ("001.jpg", "table.csv", "x.npy", "all.zip"):
        (team.parent / "pictures/cat" / name).chmod(mode)

    read(team.parent).cache(team)[0]

    assert modes(team) == [expected]


def test_a_cache_of_values_whose_files_are_unknown_is_private(team):
    stoker.from_arrays(x=[1, 2]).cache(team)[0]
    stoker.read_images(team.parent / "pictures").map(lambda sample: {"x": 1}).cache(team, version=1)[0]

    assert modes(team) == [0o600] * 2
