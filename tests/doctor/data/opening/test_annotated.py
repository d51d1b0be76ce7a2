import io

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker.doctor import check_batches, check_data, profile
from tests.doctor.data.annotated import coco, pictures, voc, yolo
from tests.doctor.data.verdicts import kinds, names, one, pasted

# The readers warn of what they leave out, when a report's setup is run.
pytestmark = pytest.mark.filterwarnings("ignore:Left out")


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
    assert stoker.Loader(boxed, 2, fields=stoker.Detection("yolo")).batch(0, 0)["cls"].tolist() == [[0], [1]]


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
def test_a_detector_s_batches_are_counted_in_pictures(tmp_path, style):
    data = stoker.read_yolo(yolo(tmp_path, dict.fromkeys(range(8), "0 0.5 0.5 0.2 0.2\n" * 3)))
    loader = stoker.Loader(data, 2, fields=stoker.Detection(style))

    assert not check_batches(loader, samples=8).findings
    assert int(profile(loader, batches=3).subject.split()[0]) % 2 == 0


#: xywh, which stay inside their pictures however they are read.
SMALL = np.array([[8 + 2 * n, 6 + n, 10, 8] for n in range(8)])


def outlined(boxes):
    return [{"segmentation": [[x, y, x + w, y, x, y + h]], "area": w * h / 2} for x, y, w, h in boxes.tolist()]


@pytest.mark.parametrize(
    ("written", "fields", "meant"),
    [
        (SMALL, outlined(SMALL), None),
        (SMALL, [{"area": 40}] * 8, None),
        (SMALL, [{"area": 0}] * 8, None),
        (SMALL + SMALL[:, [0, 1, 0, 1]] * (0, 0, 1, 1), [{"area": 80}] * 8, "areas fit xyxy"),
        (SMALL + np.array([5, 4, 0, 0]), outlined(SMALL), "polygons fit cxcywh"),
    ],
)
def test_a_wrong_format_that_stays_inside_the_pictures_shows_by_polygons_or_areas(tmp_path, written, fields, meant):
    report = check_data(coco(tmp_path, written.tolist(), fields=fields))

    assert [(each.severity, meant in each.message) for each in report.findings] == [("error", True)] * bool(meant)


def test_a_box_that_is_not_around_its_polygon_is_named(tmp_path):
    report = check_data(coco(tmp_path, [*SMALL[:7].tolist(), [60, 30, 10, 8]], fields=outlined(SMALL)))

    assert names(one(report, "box_format")) == {"_annotations.coco.json, annotations[7]"}


@pytest.mark.parametrize(("scale", "shift", "found"), [(1, 0, ""), (0.5, 0, "0.5"), (1.3, 0, "1.3"), (0.3, 0.35, "")])
def test_boxes_of_smaller_or_larger_pictures_are_told_from_those_in_the_middle(tmp_path, scale, shift, found):
    shares = np.array([[x, y, x + 0.25, y + 0.25] for x in np.arange(4) / 4 for y in np.arange(4) / 4])

    report = check_data(voc(tmp_path, (shares * scale + shift) * (100, 60, 100, 60)))

    assert [(f.kind, f"reach {found} " in f.message) for f in report.findings] == [("box_format", True)] * bool(found)


def test_shares_that_overshoot_are_not_taken_for_pixels(tmp_path):
    report = check_data(yolo(tmp_path, dict.fromkeys(range(8), "0 1.2 1.2 0.4 0.4\n")))

    assert "1.4 times as far" in one(report, "box_format").message


def test_a_refused_box_is_reported_once_and_as_an_error_beside_other_flaws(tmp_path):
    report = check_data(coco(tmp_path, [*SMALL.tolist(), [50, 30, -10, 8], [0.1, 0.1, 0.5, 0.5]]))

    assert {f.kind: f.severity for f in report.findings} == {"box_format": "error", "empty_boxes": "error"}


def test_a_picture_whose_only_row_is_faulty_is_not_called_background(tmp_path):
    assert [each.kind for each in check_data(yolo(tmp_path, {0: "0 0.5\n"})).findings] == ["bad_annotations"]


def test_a_coco_folder_without_any_picture_is_an_error(tmp_path):
    for file in list(coco(tmp_path, SMALL.tolist()).glob("*.png")):
        file.unlink()

    assert kinds(check_data(tmp_path), "error") == {"annotations_without_pictures"}


def test_a_turned_photo_is_judged_in_its_stated_frame_and_gets_no_misplaced_mark(tmp_path):
    coco(tmp_path, [[70, 10, 25, 20], [70, 10, 50, 20], [70, 10, 50, 20]])
    for number, orientation in enumerate((6, 6, 1)):
        (exif := Image.Exif())[274] = orientation
        Image.new("RGB", (100, 60), (0, 0, 60 * number)).save(tmp_path / f"{number}.png", exif=exif)

    report = check_data(tmp_path)

    marks = [Image.open(io.BytesIO(report.thumbnails[place])) for place in one(report, "boxes_outside").files]
    assert [(mark.size, np.asarray(mark)[..., 0].max() > 100) for mark in marks] == [
        *(((60, 100), False), ((100, 60), True))
    ]


@pytest.mark.parametrize("folder", ["coco/people", "coco/roboflow", "voc/labelimg", "yolo/roboflow-pose"])
def test_real_sets_raise_no_alarm(shared, folder):
    assert not kinds(check_data(shared / f"det-{folder}"))
