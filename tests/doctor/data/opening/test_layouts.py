"""Data laid out as people publish it. A planted fault shows whether the layout was understood."""

import shutil

import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest

from stoker.doctor import check_data
from tests.doctor.data.verdicts import kinds, names, one, pasted
from tests.samples import encoded, photo

X, Y = np.random.default_rng(0).random((30, 4)), np.arange(30) % 2
#: Row 19 is in both.
ARRAYS = {"x_train": X[:20], "y_train": Y[:20], "x_test": X[19:], "y_test": Y[19:]}


def write_splits(root, splits):
    """The last split holds a copy of a picture from the one before it."""
    for number, (split, kind) in enumerate((split, kind) for split in splits for kind in ("cat", "dog")):
        (root / split / kind).mkdir(parents=True)
        for name in range(2):
            (root / split / kind / f"{name}.jpg").write_bytes(encoded(photo(24, 24, 2 * number + name)))
    shutil.copyfile(root / splits[-2] / "cat/0.jpg", root / splits[-1] / "cat/copy.jpg")


@pytest.mark.parametrize(
    ("splits", "severity"),
    [
        (["pets_train", "pets_test"], "error"),
        (["Training", "holdout"], "error"),
        (["traindata", "testdata"], "error"),
        (["train", "valid", "test"], "warning"),
        (["val", "test"], "warning"),
    ],
)
def test_split_folders_are_compared_however_they_are_spelt(tmp_path, splits, severity):
    write_splits(tmp_path, splits)

    report = check_data(tmp_path)
    fixed = pasted(report)["data" if severity == "error" else "val"]

    assert [(finding.kind, finding.severity) for finding in report.findings] == [("leak", severity)]
    assert fixed.column("path").tolist() == ["cat/1.jpg", "dog/0.jpg", "dog/1.jpg"]


@pytest.mark.parametrize("classes", [["bullet train", "test tube"], ["test1", "test2"], ["face", "face_mask"]])
def test_classes_are_not_taken_for_splits_or_masks(tmp_path, classes):
    for number, name in enumerate(classes):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.jpg").write_bytes(encoded(photo(24, 24, number)))

    assert check_data(tmp_path).classes == {"all": dict.fromkeys(classes, 1)}


def test_split_folders_are_compared_under_a_url(tmp_path):
    write_splits(tmp_path, ["train", "val"])
    memory, root = fsspec.filesystem("memory"), "/doctor-splits"
    memory.pipe({f"{root}/{path.relative_to(tmp_path)}": path.read_bytes() for path in tmp_path.rglob("*.jpg")})
    try:
        assert names(one(check_data(f"memory://{root}"), "leak")) == {"0.jpg", "copy.jpg"}
    finally:
        memory.rm(root, recursive=True)


@pytest.mark.parametrize(
    ("images", "masks"), [("train", "train_masks"), ("train_images", "train_labels"), ("Original", "Ground Truth")]
)
def test_masks_are_paired_and_their_fixes_do_not_undo_each_other(tmp_path, images, masks):
    for folder in (images, masks):
        (tmp_path / folder).mkdir()
    for number in range(5):
        (tmp_path / images / f"{number}.jpg").write_bytes(encoded(photo(24, 24, number)))
        (tmp_path / masks / f"{number}.png").write_bytes(encoded(np.eye(24 if number else 12, dtype=np.uint8), "PNG"))
    (tmp_path / images / "1.jpg").write_bytes(b"")
    (tmp_path / masks / "2.png").unlink()

    report = check_data(tmp_path)

    assert kinds(report) == {"mask_size", "empty_file", "pictures_without_masks"}
    assert pasted(report)["data"].column("path").tolist() == ["3.jpg", "4.jpg"]


def npz(folder):
    np.savez(folder / "all.npz", **ARRAYS)
    return {"all.npz, row 0 in test", "all.npz, row 19 in train"}


def groups(folder):
    with h5py.File(folder / "all.h5", "w") as file:
        file.update({"/".join(name.split("_")[::-1]): array for name, array in ARRAYS.items()})
    return {"all.h5, row 0 in test", "all.h5, row 19 in train"}


def columns(folder):
    for name, array in ARRAYS.items():
        np.save(folder / f"{name}.npy", array)
    return {"x_test.npy, row 0", "x_train.npy, row 19"}


def sheets(folder):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    with pd.ExcelWriter(folder / "all.xlsx") as book:
        frame[19:].to_excel(book, sheet_name="Test", index=False)
        frame[:20].to_excel(book, sheet_name="Train", index=False)
    return {"all.xlsx, line 2 in Test", "all.xlsx, line 21 in Train"}


@pytest.mark.parametrize("write", [npz, groups, columns, sheets])
def test_splits_of_arrays_and_sheets_are_compared(tmp_path, write):
    expected = write(tmp_path)

    report = check_data(tmp_path)

    assert kinds(report) == {"leak"} and names(one(report, "leak")) == expected
    assert [list(counts.values()) for counts in report.classes.values()] == [[10, 10], [5, 6]]
    assert len(pasted(report)["data"]) == 19


def test_a_column_that_is_constant_only_in_the_test_set_stays(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "year": [2019, 2020] * 10 + [2021] * 10})
    frame[:20].to_csv(tmp_path / "train.csv", index=False)
    frame[20:].to_csv(tmp_path / "test.csv", index=False)

    assert not check_data(tmp_path).findings


def test_the_table_to_check_is_not_the_sample_submission(tmp_path):
    write_splits(tmp_path, ["train", "test"])
    for name in ("sample_submission", "test", "train"):
        (tmp_path / f"{name}.csv").write_text("id,label\n0,cat\n")

    assert one(check_data(tmp_path), "unchecked_table").fix.endswith("/train.csv")


def test_a_refused_file_is_named_with_its_line_and_the_fix_reads_the_others(tmp_path):
    for name, rows in {"a": "1,2\n3,4", "b": "5,6\n7,8,9\n0,1", "c": "2,3\n4,5"}.items():
        (tmp_path / f"{name}.csv").write_text(f"x,z\n{rows}\n")

    report, alone = check_data(tmp_path), check_data(tmp_path / "b.csv")

    assert names(one(report, "unreadable")) == names(one(alone, "unreadable")) == {"b.csv, line 3"}
    assert pasted(report)["intact"].column("x").tolist() == [1, 3, 2, 4]
    assert one(alone, "unreadable").fix.startswith("stoker doctor ")


def test_a_shard_that_lacks_a_column_is_found(tmp_path):
    for number, text in enumerate(["x,z\n1,2\n3,4", "x,w\n5,6\n7,8", "x,z\n2,3\n4,5"]):
        (tmp_path / f"part-{number}.csv").write_text(text)

    report = check_data(tmp_path)

    assert names(one(report, "odd_columns")) == {"part-1.csv"} and "'w', 'z'" in one(report, "odd_columns").message
    assert pasted(report)["alike"].column("z").tolist() == [2, 4, 3, 5]


@pytest.fixture
def listed(tmp_path):
    """One folder, and a table that splits it. Picture 7 repeats 0, patient 2 is on both sides, and 8 has no row."""
    (tmp_path / "images").mkdir()
    for number in range(9):
        (tmp_path / f"images/{number}.jpg").write_bytes(encoded(photo(24, 24, number % 7 if number < 8 else 8)))
    rows = [f"{number}.jpg,{number % 2},{number // 2},{'train' if number < 5 else 'val'}" for number in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,cancer,patient_id,split", *rows]))
    return tmp_path


def test_a_label_table_splits_the_files(listed):
    report = check_data(listed, table=listed / "labels.csv", group="patient_id")
    fixed = pasted(report)

    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        "leak": {"7.jpg", "0.jpg"},
        "group_leak": {"5.jpg"},
        "files_without_rows": {"8.jpg"},
    }
    assert fixed["labelled"].column("path").tolist() == ["1.jpg", "2.jpg", "3.jpg"] and len(fixed["val"]) == 3


def test_rows_that_name_different_files_are_no_duplicates(listed):
    described = pd.DataFrame({"image_id": range(40), "label": np.arange(40) % 3, "view": ["side", "top"] * 20})

    assert kinds(check_data(listed / "labels.csv")) == {"group_leak"}
    assert not kinds(check_data(described))
