import json
import sys

import fsspec
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from stoker.cli import build
from stoker.core.errors import StokerError
from tests.doctor.data.annotated import coco, voc, yolo

#: Each has eight pictures, with the box 40, 24, 60, 36.
FOLDERS = {
    "coco": lambda folder: coco(folder, [[40, 24, 20, 12]] * 8, classes=("cat", "dog")),
    "yolo": lambda folder: yolo(folder, {}),
    "voc": lambda folder: voc(folder, [[40, 24, 60, 36]] * 8),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(build(), [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("format", FOLDERS)
def test_every_command_takes_an_annotated_folder(tmp_path, format, is_remote):
    path = str(FOLDERS[format](tmp_path / "data"))
    if is_remote:
        fsspec.filesystem("memory").put(path, path, recursive=True)
        path = f"memory://{path}"

    found = run("inspect", path)
    sheet = np.asarray(Image.open(run("preview", path, "--batches", 1)["picture"]))

    assert (found["reader"], found["samples"], sum(found["classes"].values())) == (f"read_{format}", 8, 8)
    # The box's left edge, on a tile that shows 100x60 as 356x214.
    assert set(sheet[18 + 71 + 107, 4 + 142].tolist()) >= {0, 255}
    assert run("bench", path, "--seconds", 0, "--size", 16)["samples_per_second"] > 0
    assert run("demo", path, "--seconds", 0)["samples"] == 8
    assert not run("doctor", path)["findings"]


def test_the_doctor_fails_for_a_wrong_format_and_its_page_marks_the_boxes(tmp_path):
    report = run("doctor", voc(tmp_path / "data", [[40, 24, 20, 12]] * 8), "--html", "page.html", status=1)

    assert [each["kind"] for each in report["findings"]] == ["box_format"]
    assert (tmp_path / "page.html").read_text().count("<img") == 8


def test_masks_and_options_of_plain_pictures_set_the_annotations_aside(tmp_path):
    photos = voc(tmp_path / "data", [[40, 24, 60, 36]] * 2) / "JPEGImages"
    (masks := tmp_path / "data/SegmentationClass").mkdir()
    for number in range(2):
        Image.fromarray(np.eye(60, 100, number, np.uint8)).save(masks / f"{number}.png")
    plain = "--option", "labels=False"

    assert run("preview", photos, "--masks", masks)["mask_values"] == [1]
    assert not run("doctor", photos, "--masks", masks)["findings"]
    assert run("inspect", photos, *plain)["reader"] == "read_images"
    assert len(run("preview", photos, "--copies", 1, "--flip", *plain)["files"]) == 2
    with pytest.raises(StokerError, match="labels=False"):
        run("preview", photos, "--copies", 1, "--flip")
    with pytest.raises(StokerError, match="--by-class needs one label a sample"):
        run("preview", photos, "--by-class")


def test_a_preview_of_coco_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)

    assert run("preview", FOLDERS["coco"](tmp_path / "data"))["batches"]


def test_a_preview_shows_the_file_that_read_takes_and_names_the_keypoints(shared):
    (warning,) = run("preview", shared / "det-coco/people", "--batches", 1)["warnings"]

    assert "--option keypoints=True" in warning
