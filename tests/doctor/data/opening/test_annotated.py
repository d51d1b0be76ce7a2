import json

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker.doctor import check_batches, check_data, profile
from tests.doctor.data.verdicts import kinds, names, one, pasted

# The readers warn of what they leave out, when a report's setup is run.
pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def pictures(folder, count, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(np.random.default_rng(seed).integers(0, 256, (count, 60, 100, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.png")


def coco(folder, boxes, seed=0, classes=("cat", "dog"), size=(100, 60), more=()):
    """A picture for each box."""
    pictures(folder, len(boxes), seed)
    images = [{"id": n, "file_name": f"{n}.png", "width": size[0], "height": size[1]} for n in range(len(boxes))]
    objects = [{"image_id": n, "category_id": 1 + n % 2, "bbox": box} for n, box in enumerate(boxes)]
    content = {
        "images": images,
        "annotations": [{"id": n + 1, **each} for n, each in enumerate([*objects, *more])],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def yolo(folder, files):
    pictures(folder / "train/images", 8)
    (folder / "train/labels").mkdir()
    (folder / "data.yaml").write_text("train: train/images\nnames: [cat, dog]\n")
    for name, text in (dict.fromkeys(range(8), "0 0.5 0.5 0.2 0.2\n") | files).items():
        (folder / f"train/labels/{name}.txt").write_text(text)
    return folder


def test_every_flaw_of_a_refused_yolo_folder_is_listed_with_its_line(tmp_path):
    flawed = {
        0: "0 0.95 0.5 0.1004 0.2\n7 0.5 0.5 0.2 0.2\n",
        1: "1 0.5 0.5 0.2 0.2\n0 50 30 20 20\n",
        2: "0 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.2 0.2\n0 0.5 0.5 0.2 0.2\n",
        3: "0 0.5 0.5 0 0.2\n9 0.5 0.5 0.2 0.2\n",
        4: "",
        "gone": "0 0.5 0.5 0.2 0.2\n",
    }

    report = check_data(yolo(tmp_path, flawed))

    assert {finding.kind: names(finding) for finding in report.findings if finding.kind != "reader_note"} == {
        "bad_annotations": {"0.txt, line 2", "3.txt, line 2"},
        "box_format": {"1.txt, line 2"},
        "repeated_boxes": {"2.txt, line 3"},
        "empty_boxes": {"3.txt, line 1"},
        "pictures_without_objects": {"4.png"},
        "annotations_without_pictures": {"gone.txt"},
    }
    assert kinds(report, "error") == {"bad_annotations", "box_format"}
    assert pasted(report)["data"][2]["labels"].tolist() == [0, 1]


def test_corners_in_a_coco_file_are_told_from_widths(tmp_path):
    report = check_data(coco(tmp_path, [[10 * n, 20, 10 * n + 25, 50] for n in range(8)]))

    assert kinds(report) == {"box_format"}
    assert "fit xyxy" in one(report, "box_format").message


def test_coco_splits_are_compared_by_pictures_and_class_lists(tmp_path):
    boxes = [[10, 10, 20, 20]] * 4
    coco(tmp_path / "train", boxes, more=[{"image_id": 99, "category_id": 1, "bbox": boxes[0]}])
    coco(tmp_path / "valid", boxes[:2], classes=("dog", "cat"))

    report = check_data(tmp_path)
    fixed = pasted(report, one(report, "split_classes"))

    assert kinds(report) == {"leak", "split_classes", "annotations_without_pictures"}
    assert report.classes == {"train": {"cat": 2, "dog": 2}, "valid": {"dog": 1, "cat": 1}}
    assert [fixed[name][0]["labels"].tolist() for name in ("data", "val")] == [[0], [1]]


def test_pictures_that_were_resized_get_the_reader_s_argument(tmp_path):
    report = check_data(coco(tmp_path, [[100, 60, 80, 40]] * 3, size=(200, 120)))

    assert kinds(report) == {"stated_size"}
    assert pasted(report)["data"][0]["boxes"].tolist() == [[50, 30, 90, 50]]


def test_a_table_s_boxes_get_a_cast_that_moves_them(tmp_path):
    pictures(tmp_path / "photos", 2)
    (table := tmp_path / "boxes.csv").write_text("file,kind,xmin,xmax,ymin,ymax\n0.png,a,10,30,5,9\n1.png,b,2,3,4,5\n")

    report = check_data(tmp_path / "photos", table=table)
    boxed = pasted(report, one(report, "uncast_boxes"))["boxed"]

    assert boxed.transform(stoker.transforms.RandomHorizontalFlip(1))[0]["boxes"].tolist() == [[70, 5, 90, 9]]


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
def test_a_detector_s_batches_are_counted_in_pictures(tmp_path, style):
    data = stoker.read_yolo(yolo(tmp_path, dict.fromkeys(range(8), "0 0.5 0.5 0.2 0.2\n" * 3)))
    loader = stoker.Loader(data, 2, fields=stoker.Detection(style))

    assert not check_batches(loader, samples=8).findings
    assert int(profile(loader, batches=3).subject.split()[0]) % 2 == 0
