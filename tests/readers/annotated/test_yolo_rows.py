import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.readers.annotated.label_files.reading import LabelFiles
from stoker.readers.late_refusals import late_refusals
from tests.readers.annotated.label_trees import column, turned_photo, write
from tests.readers.contract import ReaderContract

BOX = "0 0.5 0.5 0.2 0.2"
TRIANGLE = "1 0.1 0.1 0.3 0.1 0.2 0.4"
POSE = "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"


def opened(root, *labels, yaml="", **options):
    files = {"data.yaml": f"train: images\nnames: [cat, dog]\n{yaml}"}
    files |= {f"images/{row}.jpg": None for row in range(len(labels))}
    files |= {f"labels/{row}.txt": text for row, text in enumerate(labels) if text is not None}
    return stoker.read_yolo(write(root, files), **options)


class TestContract(ReaderContract):
    @pytest.fixture
    def case(self, tmp_path):
        data = opened(tmp_path, *("1 0.5 0.25 0.5 0.25\n" * count for count in range(7)))
        boxes = [np.tile([25, 12.5, 75, 37.5], (count, 1)) for count in range(7)]
        return data, {"boxes": boxes, "labels": [np.ones(count) for count in range(7)]}


@pytest.mark.parametrize(
    ("name", "split", "pictures"),
    [
        ("coco8-seg", "train", "images/train"),
        ("coco8-seg", "val", "images/val"),
        ("coco8-pose", "val", "images/val"),
        ("roboflow-boxes", "train", "train/images"),
        ("roboflow-boxes", "val", "valid/images"),
        ("roboflow-pose", "train", "train/images"),
        ("darknet", "train", ""),
    ],
)
def test_real_datasets_hold_what_their_rows_say(shared, name, split, pictures):
    root = shared / "det-yolo" / name
    files = sorted((root / pictures).glob("*.jpg"))

    data = stoker.read_yolo(root, split)

    assert column(data, "path") == [file.name for file in files]
    for sample, file in zip(data, files, strict=True):
        text = (root / pictures.replace("images", "labels") / f"{file.stem}.txt").read_text()
        rows, size = [np.array(line.split(), float) for line in text.splitlines()], np.array(Image.open(file).size)
        assert sample["labels"].tolist() == [row[0] for row in rows]
        for at, row in enumerate(rows):
            corners = np.array([row[1:3] - row[3:5] / 2, row[1:3] + row[3:5] / 2])
            if "seg" in name:
                from pycocotools import mask

                points = row[1:].reshape(-1, 2)
                corners = np.array([points.min(axis=0), points.max(axis=0)])
                drawn = mask.decode(mask.frPyObjects([(points * size).ravel().tolist()], *size[::-1]))
                np.testing.assert_array_equal(sample["masks"][at], drawn[..., 0])
            np.testing.assert_allclose(sample["boxes"][at], (corners.clip(0, 1) * size).ravel(), atol=1e-3)
            if "pose" in name:
                points = row[5:].reshape(-1, 3)
                np.testing.assert_allclose(
                    sample["keypoints"][at], points * [*size, 1] * (points[:, 2:] > 0), atol=1e-3
                )


def test_an_empty_or_missing_file_gives_no_objects_also_after_steps(tmp_path):
    data = opened(tmp_path, "", None, " \n\n", BOX).transform(T.RandomHorizontalFlip(1), T.CenterCrop(50))

    assert [sample["boxes"].shape for sample in data] == [(0, 4), (0, 4), (0, 4), (1, 4)]
    assert [sample["labels"].shape for sample in data] == [(0,), (0,), (0,), (1,)]


@pytest.mark.parametrize(
    ("text", "boxes"),
    [
        ("0 0.95 0.5 0.1004 0.2", [[89.98, 40, 100, 60]]),
        (f"{BOX}\n{TRIANGLE}", [[40, 40, 60, 60], [10, 10, 30, 40]]),
        ("0 0.2 -0.05 0.5 0.2 0.3 0.5 0 0.25", [[0, 0, 50, 50]]),
        (f"0 0.5 0.5 0 0.2\n{BOX}", [[40, 40, 60, 60]]),
    ],
    ids=["over the edge", "both sorts", "oriented", "empty box"],
)
def test_rows_give_their_boxes(tmp_path, text, boxes):
    np.testing.assert_allclose(opened(tmp_path, text)[0]["boxes"], boxes, atol=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        f"\r\n{BOX} \r\n\r\n\t{TRIANGLE}\r\n",
        f"{BOX}\r{TRIANGLE}",
        f"\ufeff{BOX}\n{TRIANGLE}",
        f"{BOX}\n{TRIANGLE}".encode("utf-16"),
        f"# class x y w h\n{BOX}  # a cat\n{TRIANGLE}",
        f"{BOX}\n{TRIANGLE}".replace(".", ","),
        f"{BOX}\n{TRIANGLE}".replace(" ", ","),
        f"{BOX}\n{TRIANGLE}".replace(" ", ", "),
        f"{BOX}\n{TRIANGLE}".replace(" ", "\xa0"),
        f"0.0 5e-1 +.5 2.0E-01 0.2\n{TRIANGLE}",
    ],
)
def test_files_as_people_save_them_give_the_clean_files_boxes(tmp_path, content):
    data = opened(tmp_path, BOX, content, BOX)

    assert column(data, "labels") == [[0], [0, 1], [0]]
    np.testing.assert_allclose(data[1]["boxes"], [[40, 40, 60, 60], [10, 10, 30, 40]], atol=1e-4)


def test_many_numbers_are_parsed_as_few_are(tmp_path):
    rows = np.random.default_rng(0).uniform(0.2, 0.4, (5000, 4))

    data = opened(tmp_path, "\n".join("1 " + " ".join(map(repr, row)) for row in rows.tolist()))

    expected = np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2]) * 100
    np.testing.assert_allclose(data[0]["boxes"], expected, atol=1e-4)


def test_shares_are_those_of_the_upright_photo(tmp_path):
    sample = stoker.read_yolo(write(tmp_path, {"a.jpg": turned_photo(40, 100, 6), "a.txt": "0 0.5 0.25 0.5 0.1"}))[0]

    assert sample["image"].shape == (100, 40, 3)
    np.testing.assert_allclose(sample["boxes"], [[10, 20, 30, 30]], atol=1e-4)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 50 50 20 20", "may be pixels"),
        ("0 10 10 30 10 20 40", "not between 0 and 1"),
        ("2 0.5 0.5 0.2 0.2", "beyond the 2 that are named"),
        ("-1 0.5 0.5 0.2 0.2", "do not begin with a class"),
        ("0.5 0.5 0.2 0.2 0", "do not begin with a class"),
        ("cat 0.5 0.5 0.2 0.2", "not all numbers"),
        ("0 nan 0.5 0.2 0.2", "not all numbers"),
        ("0 0.5 0.5 -0.2 0.2", "negative width"),
        ("0 0.5 0.5 0.2", "too few or too many"),
        ("0", "no row of labels"),
        (f"{BOX} 0.9", 'trailing="confidence"'),
        (f"{BOX} 0.5 0.5 2 0.4 0.4 2", "kpt_shape"),
        (f"{BOX} 0.5 0.5 2 0.4 0.4 2 0.3 0.3 2", "kpt_shape"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_and_line(tmp_path, row, cause):
    with pytest.raises(stoker.DataError, match=rf"labels.2\.txt, line 3: .*{cause}"):
        opened(tmp_path, f"{BOX}\n{BOX}\n", None, f"{BOX}\r\n\r\n{row}\r\n{BOX}", BOX)


def test_a_file_of_zeros_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(stoker.DataError, match=r"1\.txt, line 1"):
        opened(tmp_path, BOX, bytes(40), BOX)


def test_the_doctor_gets_every_flaw_and_the_next_opening_still_refuses(tmp_path):
    with late_refusals():
        data = opened(tmp_path, f"0 5 5 20 20\n{BOX}", f"7 0.5 0.5 0.2 0.2\n{TRIANGLE}\nwords")

    flaws = next(iter(data.tree.sources())).annotations.flaws
    assert [(flaw.kind, flaw.place[-13:]) for flaw in flaws] == [
        ("box", "0.txt, line 1"),
        ("class", "1.txt, line 1"),
        ("other", "1.txt, line 3"),
    ]
    with pytest.raises(stoker.DataError, match="line 1"):
        stoker.read_yolo(tmp_path)


def test_trailing_numbers_become_columns(tmp_path):
    both = opened(tmp_path / "a", f"{BOX} 0.75 1\n{TRIANGLE} 0.5 12", trailing=["confidence", "track"])[0]
    tracked = opened(tmp_path / "b", f"{BOX} 3\n{TRIANGLE} 4\n{BOX}", trailing="track")[0]

    assert (both["confidence"].tolist(), both["track"].tolist()) == ([0.75, 0.5], [1, 12])
    assert tracked["track"].tolist() == [3, 4, -1]
    np.testing.assert_allclose(both["boxes"], [[40, 40, 60, 60], [10, 10, 30, 40]], atol=1e-4)
    with pytest.raises(stoker.DataError, match="do not end with a confidence"):
        stoker.read_yolo(tmp_path / "b", trailing="confidence")


def test_masks_come_where_all_objects_are_polygons_or_when_asked_for(tmp_path):
    square = "1 0.1 0.1 0.3 0.1 0.3 0.2 0.1 0.2"
    expected = np.zeros((3, 100, 100))
    expected[[0, 2], 40:60, 40:60] = expected[1, 10:20, 10:30] = 1

    np.testing.assert_array_equal(opened(tmp_path / "a", square, "")[0]["masks"], expected[1:2])
    assert "masks" not in stoker.read_yolo(tmp_path / "a", masks=False).schema
    assert "masks" not in opened(tmp_path / "b", f"{BOX}\n{square}\n{BOX}").schema
    np.testing.assert_array_equal(stoker.read_yolo(tmp_path / "b", masks=True)[0]["masks"], expected)
    with pytest.raises(stoker.DataError, match="only boxes"):
        opened(tmp_path / "c", BOX, masks=True)


@pytest.mark.parametrize("masks", [None, False])
def test_some_classes_can_be_chosen(tmp_path, masks):
    rows = "0 0.5 0.5 0.9 0.5 0.7 0.9\n1 0.1 0.1 0.3 0.1 0.3 0.2 0.1 0.2"

    (sample,) = opened(tmp_path, rows, classes=["dog"], other_classes="drop", masks=masks)

    assert sample["labels"].tolist() == [0]
    np.testing.assert_allclose(sample["boxes"], [[10, 10, 30, 20]], atol=1e-4)
    assert masks is False or sample["masks"].sum() == sample["masks"][0, 10:20, 10:30].sum() == 200
    assert column(stoker.read_yolo(tmp_path, classes=["dog", "cat"]), "labels") == [[1, 0]]
    with pytest.raises(stoker.DataError, match=r"0\.txt, line 1: 'cat' is not among the classes"):
        stoker.read_yolo(tmp_path, classes=["dog"])


def test_a_flip_swaps_the_keypoints_that_flip_idx_pairs(tmp_path):
    data = opened(tmp_path, f"{BOX} 0.5 0.1 2 0.6 0.08 2 0.3 0.09 1\n{BOX}", yaml=POSE)

    flipped = data.transform(T.RandomHorizontalFlip(1))[0]["keypoints"]

    np.testing.assert_allclose(flipped, [[[50, 10, 2], [70, 9, 1], [40, 8, 2]], np.zeros((3, 3))], atol=1e-4)


def test_keypoints_of_two_values_are_visible_unless_they_are_unlabelled(tmp_path):
    data = opened(tmp_path, f"{BOX} 0.5 0.25 0 0 -1 -1", yaml="kpt_shape: [3, 2]")

    assert data[0]["keypoints"].tolist() == [[[50, 25, 2], [0, 0, 0], [0, 0, 0]]]
    with pytest.raises(stoker.StokerError, match="flip_pairs"):
        data.transform(T.RandomHorizontalFlip(1))[0]


def test_labels_are_parsed_again_only_when_a_file_is_edited_added_or_removed(tmp_path, monkeypatch):
    opened(tmp_path, BOX, None, BOX)
    with monkeypatch.context() as patch:
        patch.delattr(LabelFiles, "pieces")
        assert column(stoker.read_yolo(tmp_path), "labels") == [[0], [], [0]]

    write(tmp_path, {"labels/0.txt": f"1{BOX[1:]}"})
    assert column(stoker.read_yolo(tmp_path), "labels") == [[1], [], [0]]
    write(tmp_path, {"labels/1.txt": BOX})
    assert column(stoker.read_yolo(tmp_path), "labels") == [[1], [0], [0]]
    (tmp_path / "labels/2.txt").unlink()
    assert column(stoker.read_yolo(tmp_path), "labels") == [[1], [0], []]
    write(tmp_path, {"images/00.jpg": None})
    assert column(stoker.read_yolo(tmp_path), "labels") == [[1], [], [0], []]


def test_a_process_without_the_index_parses_the_labels_unless_they_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path / "cache"))
    sent = pickle.dumps(opened(tmp_path / "set", BOX, TRIANGLE))
    shutil.rmtree(tmp_path / "cache")

    assert column(pickle.loads(sent), "labels") == [[0], [1]]

    shutil.rmtree(tmp_path / "cache")
    write(tmp_path, {"set/labels/0.txt": TRIANGLE})
    with pytest.raises(stoker.DataError, match="has changed"):
        pickle.loads(sent)
