"""Faults planted in real label tables."""

import numpy as np
import pandas as pd
import pytest

import stoker
from stoker.doctor import check_data
from tests.doctor.data.verdicts import kinds, names, one, pasted
from tests.readers.scans import write_scan
from tests.samples import encoded, photo, write_classes


@pytest.fixture
def counts(shared):
    return pd.read_csv(shared / "csv-bccd/counts.csv", dtype=str)


@pytest.fixture
def check(shared, tmp_path):
    def run(table, **options):
        table.to_csv(tmp_path / "labels.csv", index=False)
        return check_data(shared / "csv-bccd", table=tmp_path / "labels.csv", **options)

    return run


def test_files_without_rows_and_rows_without_files_are_found(counts, check):
    counts.loc[3, "filename"] = "gone.jpg"

    report = check(counts.drop(index=7))

    assert names(one(report, "files_without_rows")) == {"BloodImage_00003.jpg", "BloodImage_00007.jpg"}
    assert names(one(report, "rows_without_files")) == {"labels.csv, line 5"}
    assert "'gone.jpg'" in one(report, "rows_without_files").message
    assert len(pasted(report)["labelled"]) == 78


def test_a_stray_word_among_counts_is_found_with_its_line(counts, check):
    counts.loc[10, "RBC"] = "twelve"

    report = check(counts)

    assert kinds(report, "error") == {"numbers_as_text"}
    assert names(one(report, "numbers_as_text")) == {"labels.csv, line 12"}
    assert np.isnan(pasted(report)["table"].column("RBC")).nonzero()[0].tolist() == [10]


def test_faults_among_a_tables_labels_are_found(counts, check):
    counts["class"] = ["normal"] * 73 + ["Normal", "normal ", None, "sick", "sick", "sick", "sick"]
    counts = pd.concat([counts, counts[:1].assign(**{"class": "sick"})])

    report = check(counts)

    assert kinds(report) == {"spelling", "nan", "conflicting_labels", "tiny_classes", "imbalance"}
    assert names(one(report, "conflicting_labels")) == {"labels.csv, line 2", "labels.csv, line 82"}
    assert {"case or spaces" in f.message for f in report.findings if f.kind == "spelling"} == {True, False}
    fixed = pasted(report)
    assert set(fixed["table"].column("class")) == {"normal", "sick"}
    assert fixed["class_weights"].keys() == {"normal", "sick"}


def test_a_table_that_names_no_file_is_an_error(counts, check):
    report = check(counts.drop(columns="filename"))

    assert "BloodImage_00000.jpg" in one(report, "files_without_rows").message
    pasted(report)


def test_a_row_that_fits_two_files_is_found(tmp_path):
    for number, name in enumerate(["a.jpg", "a.png", "b.jpg"]):
        (tmp_path / name).write_bytes(encoded(photo(16, 16, number)))

    report = check_data(tmp_path, table={"id": ["a", "b"], "label": [0, 1]})

    assert kinds(report) == {"ambiguous_rows"} and names(one(report, "ambiguous_rows")) == {"a.jpg", "a.png"}


def test_a_table_that_cannot_be_read_does_not_stop_the_scan(tmp_path):
    write_classes(tmp_path / "pets", {"cat": 2}, (16, 16))
    (tmp_path / "pets/cat/cut.jpg").write_bytes(encoded(photo(64, 64))[:900])
    (tmp_path / "labels.csv").touch()

    assert kinds(check_data(tmp_path / "pets", table=tmp_path / "labels.csv")) == {"empty_file", "truncated"}


def test_one_table_serves_all_splits_and_their_groups(tmp_path):
    write_classes(tmp_path, {"train": 6, "val": 3, "test": 2}, (16, 16))
    files = [f"train/{n:03}.jpg" for n in range(6)] + [f"val/{n:03}.jpg" for n in range(3)]
    table = {"file": files, "label": list("ababab" + "abc"), "farm": [1, 1, 2, 2, 3, 3, 3, 4, 4]}

    report = check_data(tmp_path, table=table, group="farm")

    assert kinds(report) == {"group_leak", "split_classes"}
    assert one(report, "group_leak").files == (str(tmp_path / "val/000.jpg"),)
    assert "Only val has 'c'" in one(report, "split_classes").message
    assert names(one(report, "files_without_rows")) == {"000.jpg", "001.jpg"}
    assert len(pasted(report, table=stoker.read_table(table))["data"]) == 4


@pytest.fixture
def mammograms(tmp_path):
    """Scans as <patient>/<image>.dcm, some MONOCHROME1, and a table in numeric order, which is not the files'."""
    table = pd.DataFrame({"patient_id": [9, 9, 10, 10, 200, 200], "image_id": [1, 2] * 3, "cancer": [1, 1, 0, 0, 0, 0]})
    for row in table.itertuples():
        colours = "MONOCHROME1" if row.patient_id == 10 else "MONOCHROME2"
        write_scan(tmp_path / f"{row.patient_id}/{row.image_id}.dcm", photo(16, 16, row.Index)[..., 0], colours)
    return tmp_path, table


def test_mixed_polarity_and_labels_by_position_are_named(mammograms):
    folder, table = mammograms
    data = stoker.read_dicom(folder, values="stored").with_columns(cancer=table["cancer"].to_numpy())

    report = check_data(data, table=table, label_column="cancer")

    assert kinds(report, "error") == {"mixed_polarity", "wrong_labels"}
    assert one(report, "mixed_polarity").files == (str(folder / "10/1.dcm"), str(folder / "10/2.dcm"))
    assert len(one(report, "wrong_labels").files) == 4
    fixed = pasted(report, data=data, table=stoker.read_table(table))
    assert fixed["labelled"].column("cancer").tolist() == [0, 0, 0, 0, 1, 1]
    assert fixed["data"][0]["image"].dtype == np.float32


def test_the_folder_alone_shows_both_traps(mammograms):
    folder, table = mammograms

    report = check_data(folder, table=table)

    assert kinds(report, "warning", "note") == {"mixed_polarity", "row_order"} and report.ok
    assert "'{patient_id}/{image_id}'" in one(report, "row_order").fix


def test_folders_of_patients_are_no_classes_beside_a_table(tmp_path):
    write_classes(tmp_path, {"7": 12, "8": 1}, (16, 16))
    table = {"patient_id": [7] * 12 + [8], "image_id": [*range(12), 0], "age": range(13)}

    assert kinds(check_data(tmp_path)) == {"imbalance", "tiny_classes"}
    assert kinds(check_data(tmp_path, table=table)) == set()


def test_a_file_in_the_wrong_class_folder_is_found(tmp_path):
    write_classes(tmp_path, {"cat": 2, "dog": 2}, (16, 16))
    table = {"file": ["cat/000", "cat/001", "dog/000", "dog/001"], "label": ["cat", "dog", "dog", "dog"]}

    report = check_data(tmp_path, table=table)

    assert one(report, "wrong_labels").files == (str(tmp_path / "cat/001.jpg"),)
    assert pasted(report, table=stoker.read_table(table))["labelled"].column("label").tolist() == table["label"]
