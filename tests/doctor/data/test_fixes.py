"""The fixes, pasted one after another, lose no valid row."""

import shutil

import numpy as np
import pandas as pd
import pytest

import stoker
from stoker.doctor import check_data
from tests.doctor.data.verdicts import kinds, one, pasted
from tests.samples import encoded, photo, write_classes

PICTURES = 30
#: For each picture, how many objects it has.
COUNTS = {
    "few have several": [3, 2] + [1] * 28,
    "most have several": [2, 3, 0] * 10,
    "some have none": [0, 0] + [1] * 28,
    "one of each": [0, 4] + [1] * 28,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The pictures differ in size, and one is far larger than the rest."""
    folder = tmp_path_factory.mktemp("pictures")
    for row in range(PICTURES):
        (folder / f"{row:02}.jpg").write_bytes(encoded(photo(200 if row == 5 else 16 + row % 3, 16, row)))
    return folder


def boxes(counts, key="file", blanks=False):
    """Box n of a picture starts at x = n, so many are alike. The first is the only one of its class."""
    rows = []
    for row, count in enumerate(counts):
        box = {key: f"{row:02}.jpg", "class": "cell", "ymin": 1.0, "xmax": 9.0, "ymax": 9.0}
        rows += [box | {"xmin": float(n)} for n in range(count)] or [{key: box[key]}] * blanks
    next(row for row in rows if "class" in row)["class"] = "platelet"
    return pd.DataFrame(rows)


def checked(data, table, tmp_path, **options):
    table.to_csv(tmp_path / "table.csv", index=False)
    return check_data(data, table=tmp_path / "table.csv", **options)


@pytest.mark.parametrize("blanks", [False, True])
@pytest.mark.parametrize("counts", COUNTS.values(), ids=COUNTS)
def test_every_box_and_every_picture_without_objects_stays(folder, tmp_path, counts, blanks):
    report = checked(folder, boxes(counts, blanks=blanks), tmp_path)

    fixed = pasted(report)
    batch = next(iter(fixed["loader"]))

    assert report.ok and len(fixed["data"]) == PICTURES
    assert len(fixed["table"]) == sum(counts) + blanks * counts.count(0)
    assert [len(picture) for picture in batch["image"]] == [200 if row == 5 else 16 + row % 3 for row in range(30)]
    assert fixed["class_weights"] == pytest.approx(
        {"platelet": sum(counts) / 2, "cell": sum(counts) / 2 / (sum(counts) - 1)}, abs=1e-3
    )
    for data in filter(None, [fixed.get("labelled"), fixed["loader"].dataset]):
        assert [data[row]["xmin"].tolist() for row in range(len(data))] == [list(range(n)) for n in counts]


@pytest.mark.parametrize("counts", COUNTS.values(), ids=COUNTS)
def test_lists_of_objects_may_have_any_length(folder, counts):
    data = stoker.read_images(folder).join(boxes(counts), "file", "keep", gather=True)

    report = check_data(data)

    assert kinds(report) == {"odd_size"} and one(report, "odd_size").files == (str(folder / "05.jpg"),)
    assert len(pasted(report, data=data)["data"]) == PICTURES


@pytest.mark.parametrize(
    ("box", "blank"),
    [
        (lambda n: {"bbox": f"[{n}, 1, 9, 9]"}, {}),
        (lambda n: {"bbox": f"[{n}, 1, 9, 9]"}, {"bbox": "[]"}),
        (lambda n: {"x": n, "y": 0, "w": 9, "h": 9}, dict.fromkeys("xywh", 0)),
        (lambda n: {"left": n, "top": 0, "right": 9, "bottom": 9}, {}),
    ],
)
def test_boxes_keep_their_sides_and_their_scale_however_they_are_spelt(folder, tmp_path, box, blank):
    counts = COUNTS["one of each"]
    cells = [[{"class": "ab"[n % 2], **box(n)} for n in range(count)] or [blank] for count in counts]
    table = pd.DataFrame({"file": f"{row:02}.jpg", **cell} for row, own in enumerate(cells) for cell in own)

    joined = pasted(checked(folder, table, tmp_path))["loader"].dataset
    by_row = stoker.read_images(tmp_path / "table.csv", path="file", root=folder)
    by_row = pasted(check_data(by_row), data=by_row)["data"]

    assert [len(joined[row]["class"]) for row in range(len(joined))] == counts
    assert by_row.column("file").tolist() == table["file"].tolist()
    assert box(0).keys() <= joined.schema.keys() & by_row.schema.keys()
    assert len(joined[5]["image"]) == len(by_row[8]["image"]) == 200


@pytest.mark.parametrize("key", ["file", "path", "image_id"])
def test_a_table_of_boxes_alone_loses_only_its_faulty_rows(tmp_path, key):
    table = boxes(COUNTS["one of each"], key, blanks=True).assign(note="fine")
    table[key] = table[key].str.removesuffix(".jpg" * (key == "image_id"))
    table.loc[5, "note"] = None
    faulty = [table[1:2], table[2:3].assign(xmin=np.inf), table[3:4].assign(xmin=np.nan)]
    pd.concat([table, *faulty]).to_csv(tmp_path / "boxes.csv", index=False)

    data = pasted(check_data(tmp_path / "boxes.csv"))["data"]

    np.testing.assert_array_equal(data.column("xmin"), table["xmin"])


@pytest.mark.parametrize(
    ("second", "kind", "rows"),
    [({}, "repeated_rows", 30), ({"tag": "b"}, "repeated_rows", 31), ({"label": "dog"}, "conflicting_labels", 31)],
)
def test_a_second_row_for_a_file_goes_only_if_it_adds_nothing(folder, tmp_path, second, kind, rows):
    table = pd.DataFrame({"file": [f"{row:02}.jpg" for row in range(30)], "label": ["cat", "dog"] * 15})
    table["tag"] = ["a", "b", "c"] * 10
    table = pd.concat([table, table[:1].assign(**second), table[:1].assign(file="gone.jpg")])

    report = checked(folder, table, tmp_path)
    fixed = pasted(report)

    assert kind in kinds(report) and len(fixed["labelled"]) == PICTURES
    assert sum(np.size(labels) for labels in fixed["labelled"].column("label")) == rows


@pytest.mark.parametrize("named", [["b"], ["a", "b"]])
def test_a_copy_of_a_picture_does_not_take_its_boxes_with_it(tmp_path, named):
    (tmp_path / "pictures").mkdir()
    for name in "abc":
        (tmp_path / f"pictures/{name}.jpg").write_bytes(encoded(photo(16, 16, name == "c")))
    table = pd.DataFrame({"file": [*named, "c"], "xmin": range(len(named) + 1), "ymin": 0})

    fixed = pasted(checked(tmp_path / "pictures", table, tmp_path))

    assert fixed["data"].column("path").tolist() == [f"{name}.jpg" for name in (*named, "c")]


def test_a_table_of_boxes_gives_splits_and_groups(folder, tmp_path):
    table = boxes(COUNTS["most have several"], blanks=True)
    numbers = table["file"].str[:2].astype(int)
    table = table.assign(split=np.where(numbers < 21, "train", "val"), patient=(numbers // 2).where(numbers % 5 != 4))

    fixed = pasted(checked(folder, table, tmp_path, group="patient"))

    assert fixed["data"].column("path").tolist() == [f"{row:02}.jpg" for row in range(20)]
    assert fixed["val"].column("path").tolist() == [f"{row:02}.jpg" for row in range(21, 30)]


@pytest.mark.parametrize("held_out", [{"cat": 2, "fox": 1}, {"bird": 1, "dog": 2}, {"Cat": 1, "dog": 2}])
def test_rare_classes_and_those_of_one_split_stay(tmp_path, held_out):
    write_classes(tmp_path / "train", {"cat": 12, "dog": 1, "fox": 3}, (16, 16))
    write_classes(tmp_path / "val", held_out, (17, 17))

    fixed = pasted(check_data(tmp_path))
    data, val = fixed["data"], fixed["val"]

    assert (len(data), len(val)) == (16, sum(held_out.values()))
    for part in (data, val):
        folders = [path.partition("/")[0].lower() for path in part.column("path")]
        assert [data.classes[label] for label in part.column("label")] == folders


def test_samples_without_a_class_get_none_when_classes_are_numbered_anew():
    def split(labels, classes):
        data = stoker.from_arrays(x=np.random.default_rng(len(labels)).random(len(labels)), label=labels)
        return data.cast(label=stoker.Plain(classes=classes))

    data, val = split([0, 0, 1, 2], ["a b", "a_b", "c"]), split([2, -1], ["a b", "a_b", "c"])

    fixed = pasted(report := check_data(data, validation=val), one(report, "spelling"), data=data, val=val)

    assert fixed["val"].column("label").tolist() == [1, -1]


def test_rows_that_are_equal_by_chance_stay():
    rng = np.random.default_rng(0)
    data, val = (stoker.from_arrays(a=rng.integers(6, size=n), label=rng.integers(2, size=n)) for n in (60, 20))

    fixed = pasted(check_data(data, validation=val), data=data, val=val)

    assert (len(fixed["data"]), len(fixed["val"])) == (60, 20)


def test_a_gap_among_labels_does_not_take_rows_with_other_gaps(tmp_path):
    (tmp_path / "a.csv").write_text("age,height,label\n1,5,a\n,6,b\n3,7,\n4,8,a\n")

    assert pasted(check_data(tmp_path / "a.csv"))["data"].column("height").tolist() == [5, 6, 8]


def test_numbers_keep_their_values_when_words_are_taken_out():
    numbers = ["1e-05", "+3", "-.5", "16777217", *map(str, range(5))]
    for words in ([], list("abcdef")):
        data = stoker.from_arrays(x=[*numbers, *words])

        fixed = pasted(check_data(data), data=data)["data"]

        assert [fixed[row]["x"] for row in range(len(numbers))] == list(map(float, numbers))


def test_names_that_look_like_code_stay_text(tmp_path):
    name = "x']) ; raise SystemExit #\" $(exit 3)"
    write_classes(tmp_path, {name: 12, name.upper(): 1}, (16, 16))
    shutil.copyfile(tmp_path / name / "000.jpg", tmp_path / name / f"{name}.jpg")

    fixed = pasted(check_data(tmp_path))["data"]

    assert (len(fixed), fixed.classes) == (13, [name])
