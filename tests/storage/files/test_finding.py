import numpy as np
import pytest

import stoker
from stoker import DataError
from stoker.storage.file_types import FileType
from stoker.storage.files.found import find_files
from tests.samples import write_classes

BLOBS = FileType("blob", (".bin",), lambda head: head.startswith(b"BLOB"))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "run [1]"
    for name in ["a/08.bin", "a/09.bin", "a/10.bin", "a/.x.bin", "a/deep/1.bin", "b/[1].bin", "b/plain", "b/notes.txt"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"BLOB" if name == "b/plain" else b"")
    return root


def names(source):
    files = find_files(source, BLOBS)
    return files.names(np.arange(len(files)))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a/*.bin", ["08.bin", "09.bin", "10.bin"]),
        ("a/0?.bin", ["08.bin", "09.bin"]),
        ("*/1*", ["a/10.bin"]),
        ("**/1*.bin", ["a/10.bin", "a/deep/1.bin"]),
        ("b/*", ["[1].bin", "plain"]),
        ("b/[1].bin", ["[1].bin"]),
        ("a/d*", ["deep/1.bin"]),
        ("a/{09..10}.bin", ["09.bin", "10.bin"]),
        ("{b,a}/*.bin", ["b/[1].bin", "a/08.bin", "a/09.bin", "a/10.bin"]),
    ],
)
def test_patterns_match_below_a_folder_with_brackets_in_its_name(root, pattern, expected):
    assert names(root / pattern) == expected


def test_a_list_keeps_its_order_and_its_repeats(root, monkeypatch):
    monkeypatch.chdir(root)

    found = names([root / "b/plain", "a/deep", f"file://{root}/a/08.bin", "b/plain"])

    assert found == ["b/plain", "a/deep/1.bin", "a/08.bin", "b/plain"]


def test_a_glob_has_the_classes_of_its_folder_and_a_list_has_none(tmp_path):
    write_classes(tmp_path, {"cat": 2, "dog": 1})

    assert stoker.read_images(tmp_path / "*/*.jpg").column("label").tolist() == [0, 0, 1]
    assert "label" not in stoker.read_images(sorted(tmp_path.glob("*/*.jpg"))).schema


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("c/*.bin", "no file matches"),
        ("b/*.txt", "no blob files .* notes.txt"),
        ("a/{09..11}.bin", "no file .*11.bin"),
        ("a/{0..9999}{0..9999}.bin", "more than the limit"),
        ([], "empty"),
        (["a", "b/notes.txt"], "notes.txt is not among the blob files"),
        (["a", "memory://b"], "one kind of storage"),
    ],
)
def test_what_cannot_be_found_is_named(root, monkeypatch, source, why):
    monkeypatch.chdir(root)

    with pytest.raises(DataError, match=why):
        find_files(source, BLOBS)
