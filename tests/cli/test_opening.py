"""Splits, refusals and the reader's arguments, in the commands that open a path."""

import sys

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from stoker.cli import build, main
from tests.cli.test_formats import report
from tests.samples import write_classes

QUICKLY = {"inspect": [], "bench": ["--seconds", "0", "--no-compare"], "preview": [], "demo": ["--seconds", "0"]}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("output"))


@pytest.fixture
def stacks(tmp_path):
    for seed in range(2):
        pages = np.random.default_rng(seed).integers(0, 255, (5, 16, 16), np.uint8)
        tifffile.imwrite(tmp_path / f"{seed}.tif", pages, photometric="minisblack")
    return tmp_path


@pytest.fixture
def splits(tmp_path):
    write_classes(tmp_path / "val", {"dog": 1}, (16, 16))
    write_classes(tmp_path / "train", {"cat": 3, "dog": 2}, (16, 16))
    return tmp_path


def failure(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["stoker", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code
    return capsys.readouterr().err


def test_inspect_shows_each_split(splits):
    found, text = report("inspect", splits), CliRunner().invoke(build(), ["inspect", str(splits)]).stdout

    assert [(name, split["classes"]) for name, split in found["splits"].items()] == [
        ("train", {"cat": 3, "dog": 2}),
        ("val", {"cat": 0, "dog": 1}),
    ]
    assert (found["samples"], found["classes"]) == (6, {"cat": 3, "dog": 3})
    assert "train: 5 samples" in text and "val: 1 sample" in text


def test_inspect_shows_the_splits_of_one_file(tmp_path):
    np.savez(tmp_path / "all.npz", x_train=np.ones((5, 2)), y_train=np.ones(5), x_test=np.ones((3, 2)), y_test=[1] * 3)

    found = report("inspect", tmp_path / "all.npz")

    assert {name: split["samples"] for name, split in found["splits"].items()} == {"train": 5, "test": 3}


@pytest.mark.parametrize("command", ["bench", "preview", "demo"])
def test_other_commands_take_the_training_split(splits, command):
    assert "Only train was read" in report(command, splits, *QUICKLY[command])["warnings"][0]


@pytest.mark.parametrize("command", QUICKLY)
def test_a_refusal_says_how_to_give_its_argument(stacks, command, monkeypatch, capsys):
    error = failure(monkeypatch, capsys, command, stacks, *QUICKLY[command])

    assert error.startswith("error: ") and 'pages="first"' in error and "--option NAME=VALUE" in error
    assert report(command, stacks, *QUICKLY[command], "--option", "pages=first")["warnings"] == []


def test_options_are_literals_or_text_and_may_be_repeated(stacks):
    options = ["--option", 'pages="rows"', "--option", "mode=None"]

    assert report("inspect", stacks, *options)["samples"] == 10
    assert report("bench", stacks, "--seconds", 0, *options)["samples_per_second"] > 0
    assert "pages='rows', mode=None" in report("doctor", stacks, *options)["setup"][1]


@pytest.mark.parametrize("command", ["inspect", "doctor"])
@pytest.mark.parametrize(
    ("option", "words"), [("page=first", "no argument 'page'"), ("pages=all", "pages must be"), ("pages", "NAME=VALUE")]
)
def test_a_wrong_option_is_explained(stacks, command, option, words, monkeypatch, capsys):
    assert words in failure(monkeypatch, capsys, command, stacks, "--option", option)


def test_pictures_beside_their_masks_are_paired(shared):
    root = shared / "seg-membrane"

    assert "mask" in report("inspect", root)["columns"]
    assert "mask" in report("inspect", root / "image", "--option", f"masks={root / 'label'}")["columns"]


def test_inspect_says_which_rows_of_a_table_are_no_samples(tmp_path):
    (tmp_path / "t.csv").write_text("part,mass\n,kg\na,11.5\nb,23.25\npart,mass\nc,7\nTotal,41.75\n")

    found = report("inspect", tmp_path / "t.csv", "--option", "types={'part': str}")

    assert found["samples"] == 3
    assert all(words in " ".join(found["notes"]) for words in ("summary", "repeated header", "has 2 rows"))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [("id", {"4": 1, "250": 2}), ("age", {}), (["red", "round"], {"red": 2, "round": 1}), ("debt", {})],
)
def test_inspect_counts_labels_of_any_sort(tmp_path, labels, classes):
    write_classes(tmp_path, {"images": 3}, (16, 16))
    rows = ["000.jpg,250,1.5,1,0,-1", "001.jpg,4,2.5,1,1,0", "002.jpg,250,0.5,0,0,1"]
    (tmp_path / "labels.csv").write_text("\n".join(["file,id,age,red,round,debt", *rows]))
    options = ["path=file", f"root={tmp_path / 'images'}", f"labels={labels}"]

    found = report("inspect", tmp_path / "labels.csv", *(f"--option={option}" for option in options))

    assert found["classes"] == classes
