import re

import pytest

import stoker
from stoker.readers.annotated.yolo.format import YOLO
from stoker.readers.detect import format_of
from tests.readers.annotated.label_trees import classes_of, column, write, zipped

CAT, DOG = "0 0.5 0.5 0.2 0.2\n", "1 0.5 0.5 0.2 0.2\n"
NAMES = "names: [cat, dog]\n"


def tree(pictures, labels, val="val"):
    """Training has a cat and a picture without a label file, and validation a dog."""
    files = {pictures.format("train") + name: None for name in ("a.jpg", "b.JPG")}
    files |= {pictures.format(val) + "c.png": None}
    return files | {labels.format("train") + "a.txt": CAT, labels.format(val) + "c.txt": DOG}


ULTRALYTICS, ROBOFLOW = tree("images/{}/", "labels/{}/"), tree("{}/images/", "{}/labels/", "valid")
FOLDERS = "train: images/train\nval: images/val\ntest:\n"
LAYOUTS = {
    "ultralytics": ULTRALYTICS | {"data.yaml": f"path: ../datasets/gone\n{FOLDERS}names:\n  1: dog\n  0: cat\n"},
    "another name": ULTRALYTICS | {"pets.yml": FOLDERS + NAMES, "args.yaml": "data: pets.yml\nval: true\nclasses:\n"},
    "from windows": ULTRALYTICS | {"data.yaml": f"train: D:\\x\\images\\train\r\nval: D:\\x\\images\\val\r\n{NAMES}"},
    "from colab": ROBOFLOW | {"data.yaml": f"train: /content/x/train/images\nval: /content/x/valid/images\n{NAMES}"},
    "roboflow": ROBOFLOW
    | {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"},
    "split folders": ROBOFLOW | {"data.yaml": f"path: .\ntrain: [train]\nval: valid/\n{NAMES}"},
    "unpacked": {f"pets/{name}": content for name, content in (ULTRALYTICS | {"data.yaml": FOLDERS + NAMES}).items()},
    "only names": ULTRALYTICS | {"data.yaml": NAMES},
    "no yaml": ULTRALYTICS | {"classes.txt": "cat\r\ndog\r\n\r\n"},
    "roboflow darknet": tree("{}/", "{}/", "valid") | {"train/_darknet.labels": "cat\ndog"},
    "labelimg": tree("{}/", "{}/") | {"train/classes.txt": "cat\ndog\n", "val/classes.txt": "cat\n"},
    "named splits": tree("pets_{}/images/", "pets_{}/labels/") | {"pets_train/labels/classes.TXT": "cat\ndog"},
    "cvat 1.1": tree("obj_{}_data/", "obj_{}_data/", "valid")
    | {
        "obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\nbackup = b/",
        "obj.names": "cat\ndog\n",
        "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.JPG\n",
        "valid.txt": "data/obj_valid_data/c.png\n",
    },
    "cvat ultralytics": tree("images/{}/", "labels/{}/", "Validation")
    | {
        "data.yaml": f"Validation: Validation.txt\n{NAMES}path: .\ntrain: train.txt\n",
        "train.txt": "data/images/train/a.jpg\ndata/images/train/b.JPG\n",
        "Validation.txt": "./images/Validation/c.png",
    },
    "lists of one folder": tree("JPEGImages/", "labels/")
    | {
        "train.txt": "/old/JPEGImages/a.jpg\n/old/JPEGImages/b.JPG",
        "val.txt": "JPEGImages\\c.png",
        "x.names": "cat\ndog",
    },
}


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_found_and_gives_the_same_splits(tmp_path, layout, remote):
    root = write(tmp_path / "set", LAYOUTS[layout])
    source = zipped(root) if remote else root

    train, val = stoker.read(source, split="train"), stoker.read_yolo(source, "val")

    assert (column(train, "path"), column(train, "labels")) == (["a.jpg", "b.JPG"], [[0], []])
    assert (column(val, "path"), column(val, "labels")) == (["c.png"], [[1]])
    assert classes_of(train) == classes_of(val) == ["cat", "dog"]
    assert len(YOLO.splits(str(source))) == 2


@pytest.mark.parametrize(
    ("layout", "part"),
    [("roboflow", "valid"), ("roboflow", "valid/images"), ("labelimg", "val"), ("named splits", "pets_val/images")],
)
def test_one_splits_folder_has_the_datasets_names(tmp_path, layout, part):
    data = stoker.read(write(tmp_path, LAYOUTS[layout]) / part)

    assert (column(data, "labels"), classes_of(data)) == ([[1]], ["cat", "dog"])


def test_one_splits_folder_is_refused_if_another_numbers_the_classes_differently(tmp_path):
    write(tmp_path, tree("{}/", "{}/") | {"train/classes.txt": "a\nb", "val/classes.txt": "b\na"})

    with pytest.raises(stoker.DataError, match="number the classes differently"):
        stoker.read_yolo(tmp_path / "val")


def test_labels_that_mostly_match_no_picture_are_refused_unless_most_pictures_have_theirs(tmp_path):
    write(tmp_path, {"images/a.jpg": None} | {f"labels/{name}.txt": CAT for name in "abc"})
    assert column(stoker.read_yolo(tmp_path), "labels") == [[0]]

    write(tmp_path, {"images/b_1.jpg": None, "images/c_1.jpg": None})
    with pytest.raises(stoker.DataError, match=r"b\.txt: 1 of the 3 label files .* such as b_1\.jpg"):
        stoker.read_yolo(tmp_path)
    assert column(stoker.read_yolo(tmp_path, missing="drop"), "labels") == [[0], [], []]


def test_a_yaml_may_lie_apart_and_name_several_folders(tmp_path):
    write(tmp_path / "data/pets", ULTRALYTICS)
    write(tmp_path, {"configs/a.yaml": f"path: ../data/pets\ntrain: [images/val, images/train]\n{NAMES}"})

    data = stoker.read(tmp_path / "configs/a.yaml", split="train")

    assert column(data, "path") == ["val/c.png", "train/a.jpg", "train/b.JPG"]
    assert column(data, "labels") == [[1], [0], []]


def test_roboflows_way_up_does_not_lead_to_another_dataset(tmp_path):
    write(tmp_path, {"train/images/other.jpg": None, "train/labels/other.txt": DOG})

    assert column(stoker.read_yolo(write(tmp_path / "set", LAYOUTS["roboflow"])), "path") == ["a.jpg", "b.JPG"]


@pytest.mark.parametrize("split", ["test", "nonsense"])
def test_a_split_that_is_not_there_is_an_error_that_lists_those_that_are(tmp_path, split):
    write(tmp_path, LAYOUTS["roboflow"] | {"images/other.jpg": None})

    with pytest.raises(stoker.DataError, match=rf"no split '{split}'.* It has 'train', 'val'\.$"):
        stoker.read_yolo(tmp_path, split)


def test_class_names_stay_as_they_were_typed(tmp_path):
    write(tmp_path, ULTRALYTICS | {"data.yaml": FOLDERS + "names: [no, on, 007, 1.10, null, 12:30, kuş]"})

    assert classes_of(stoker.read_yolo(tmp_path)) == ["no", "on", "007", "1.10", "null", "12:30", "kuş"]


def test_without_names_the_classes_are_their_numbers(tmp_path):
    assert classes_of(stoker.read_yolo(write(tmp_path, ULTRALYTICS), "val")) == ["0", "1"]
    assert classes_of(stoker.read_yolo(write(tmp_path, {"data.yaml": FOLDERS + "nc: 3"}))) == ["0", "1", "2"]


def test_a_plot_beside_the_folder_of_images_is_no_sample(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "labels/a.txt": CAT, "labels.jpg": None, "runs/batch.jpg": None})

    assert column(stoker.read(tmp_path), "path") == ["a.jpg"]


def test_a_folder_of_backgrounds_needs_no_labels(tmp_path):
    write(
        tmp_path, {"images/a/a.jpg": None, "images/sky/b.jpg": None, "labels/a/a.txt": CAT, "labels/classes.txt": "x"}
    )

    assert column(stoker.read_yolo(tmp_path), "labels") == [[0], []]


def test_an_archive_is_refused_with_the_way_to_read_it(tmp_path):
    url = zipped(write(tmp_path / "set", ULTRALYTICS))

    with pytest.raises(stoker.DataError, match=re.escape(repr(url))):
        stoker.read_yolo(tmp_path / "set.zip")


def test_a_list_keeps_its_order_and_repeats_and_lines_without_a_picture_can_be_dropped(tmp_path):
    listed = "images/train/b.JPG\nimages/val/c.png\nimages/val/x.jpg\nimages/train/a.jpg\nimages/val/c.png"

    data = stoker.read_yolo(write(tmp_path, ULTRALYTICS | {"train.txt": listed}), missing="drop")

    assert column(data, "path") == ["train/b.JPG", "val/c.png", "train/a.jpg", "val/c.png"]
    assert column(data, "labels") == [[], [1], [0], [1]]


def test_label_files_may_differ_in_case_or_keep_the_pictures_suffix(tmp_path):
    write(tmp_path, {"a.jpg": None, "A.TXT": CAT, "b.jpg": None, "b.jpg.txt": DOG, "gone.txt": DOG})

    assert column(stoker.read_yolo(tmp_path), "labels") == [[0], [1]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images/a.jpg": None, "labels/x.txt": CAT}, r"x\.txt: none of the 1 label file .* such as a\.jpg"),
        ({"images/a.jpg": None, "annotations/instances.json": "{}"}, "has a label file.*read_coco"),
        (tree("images/a/", "labels/a/") | {"images/b/d.jpg": None, "labels/b2/d.txt": CAT}, "b2: these"),
        (
            tree("a/images/", "a/labels/")
            | tree("b/images/", "b/labels/")
            | {"a/labels/classes.txt": "cat\ndog", "b/labels/classes.txt": "dog\ncat"},
            "number the classes differently",
        ),
        ({"images/a.jpg": None}, "no picture in .* has a label file"),
        (ULTRALYTICS | {"train.txt": "images/train/a.jpg\n\nimages/train/x.jpg"}, r"train\.txt, line 3: the picture"),
        (
            tree("{}/", "{}/") | {"train/classes.txt": "a\nb", "val/classes.txt": "b\na"},
            "number the classes differently",
        ),
        (ULTRALYTICS | {"a.yaml": FOLDERS + NAMES, "b.yaml": FOLDERS + NAMES}, r"a\.yaml, b\.yaml\. Pass the one"),
        (tree("x/{}/", "x/{}/"), "look like splits"),
        (ULTRALYTICS | {"data.yaml": "train: /old/day/images\nval: /old/night/images"}, "day/images is not there"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(tmp_path, files, message):
    with pytest.raises(stoker.DataError, match=message):
        stoker.read_yolo(write(tmp_path, files))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("names: [a,\nx: ]: b", r"data\.yaml, line \d: it is not valid YAML"),
        ("names: " + "[" * 17 + "]" * 17, "16 levels"),
        ("a: &a [x]\nb: [" + "*a, " * 101 + "]", "100 aliases"),
        ("#" * (5 << 20), "limit of 4 MB"),
        ("names: {first: cat}", "names has 'first'"),
        ("names: [[cat]]", "names is nested"),
        ("kpt_shape: [3, 4]", "kpt_shape must be"),
        ("kpt_shape: [3, 3]\nflip_idx: [1, 2, 0]", "flip_idx must swap pairs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_yaml_is_refused(tmp_path, text, message):
    with pytest.raises(stoker.DataError, match=message):
        stoker.read_yolo(write(tmp_path, ULTRALYTICS | {"data.yaml": FOLDERS + text}))


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": None, "a.txt": "2 cats on 1 sofa"},
        {"train/cat/a.jpg": None, "train/dog/b.jpg": None, "classes.txt": "cat\ndog"},
        {"cat/a.jpg": None, "dog/b.jpg": None, "config.yaml": "names: [cat, dog]\nlr: 0.1"},
        {"train/cat/a.jpg": None, "train/dog/b.jpg": None, "data.yaml": "train: train\nnames: [cat, dog]"},
    ],
)
def test_other_folders_of_pictures_are_not_taken_for_yolo(tmp_path, files):
    assert format_of(write(tmp_path, files)).reader_name == "read_images"
