"""On real sets as they were published, every finding is true. Each is checked against another library."""

from collections import Counter, defaultdict

import h5py
import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image, ImageOps

from stoker.doctor import check_data
from tests.doctor.data.verdicts import kinds, names, one, pasted


@pytest.mark.parametrize(
    ("path", "labels", "expected"),
    [
        ("flowers", None, set()),
        ("coco", "coco/annotations/captions_train2017.json", set()),
        ("csv-bccd", "csv-bccd/counts.csv", set()),
        ("csv-bccd", "csv-bccd/test.csv", {"imbalance"}),
        ("coco/annotations", None, {"imbalance", "tiny_classes"}),
        ("hdf5/matlab", None, {"duplicates"}),
        ("nifti-npy-misc/npy", None, {"constant"}),
        ("dicom-series-ct", None, set()),
        ("nifti-hippocampus", None, set()),
        ("seg-membrane", None, set()),
        ("seg-voc-palette", None, set()),
        ("seg-wbc", "seg-wbc/Class Labels of Dataset 1.csv", {"imbalance", "tiny_classes"}),
        ("tfrecord/cifar10", None, set()),
        ("tfrecord/pascal_voc_seg", None, set()),
        ("webdataset", None, {"imbalance", "tiny_classes"}),
        ("tables/weather.csv", None, set()),
        ("tables/stocks.csv", None, set()),
    ],
)
def test_sound_sets_have_no_errors_and_only_true_warnings(shared, path, labels, expected):
    report = check_data(shared / path, table=labels and shared / labels)

    assert report.ok and kinds(report) == expected


def test_imagenet_has_only_its_grey_pictures(shared):
    grey = {path.name for path in (shared / "imagenet/images").iterdir() if Image.open(path).mode != "RGB"}

    report = check_data(shared / "imagenet", table=shared / "imagenet/labels.csv")

    assert not kinds(report) and names(one(report, "odd_mode")) == grey


@pytest.mark.parametrize("folder", ["images-png", "images-jpeg", "images-other"])
def test_unusual_pictures_are_whole_and_their_duplicates_are_pillows(shared, folder):
    same = defaultdict(set)
    for path in (shared / folder).rglob("*.*"):
        if path.name not in ("SOURCE.md", "facts.json", "monkey12.jpg"):
            picture = ImageOps.exif_transpose(Image.open(path))
            colours = {"1": "L", "P": "RGBA" if picture.has_transparency_data else "RGB"}.get(picture.mode)
            pixels = np.asarray(picture.convert(colours) if colours else picture)
            same[pixels.shape, pixels.astype(np.float32).tobytes()].add(path.name)

    report = check_data(shared / folder)

    assert names(one(report, "duplicates")) == set().union(*(group for group in same.values() if len(group) > 1))
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert [names(finding) for finding in errors] == [{"monkey12.jpg"}] * (folder == "images-jpeg")


@pytest.mark.parametrize("name", ["titanic.csv", "heart.csv", "housing.csv", "winequality-red.csv"])
def test_tables_have_the_gaps_and_duplicates_that_pandas_sees(shared, name):
    frame = pd.read_csv(shared / "tables" / name, sep=";" if "wine" in name else ",")
    rows = {"nan": frame.isna().any(axis=1), "duplicates": frame.duplicated(keep=False)}

    report = check_data(shared / "tables" / name)

    assert report.ok
    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        kind: {f"{name}, line {row + 2}" for row in frame.index[found]} for kind, found in rows.items() if found.any()
    }


def test_the_cat_course_really_leaks_a_picture(shared):
    with h5py.File(shared / "hdf5/coursera/train_catvnoncat.h5") as train:
        seen = {picture.tobytes(): row for row, picture in enumerate(train["train_set_x"][:])}
    with h5py.File(shared / "hdf5/coursera/test_catvnoncat.h5") as test:
        ((row, twin),) = (
            (row, seen[p.tobytes()]) for row, p in enumerate(test["test_set_x"][:]) if p.tobytes() in seen
        )

    report = check_data(shared / "hdf5/coursera")

    assert kinds(report) == {"leak"}
    assert names(one(report, "leak")) == {f"test_catvnoncat.h5, row {row}", f"train_catvnoncat.h5, row {twin}"}


def test_dicom_samples_are_whole_and_of_the_forms_that_pydicom_sees(shared):
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in (shared / "dicom-files").glob("*.dcm")]
    frames = Counter()
    for header in headers:
        frames[header.get("PhotometricInterpretation")] += int(header.get("NumberOfFrames") or 1)

    report = check_data(shared / "dicom-files")

    assert report.ok and names(one(report, "mixed_polarity")) == {"RG3_J2KI.dcm"}
    assert f"{frames['MONOCHROME2']} with black" in one(report, "mixed_polarity").message
    assert f"the {frames['MONOCHROME1'] + frames['MONOCHROME2']} grey ones" in one(report, "odd_mode").message
    assert {"MR_small.dcm", "MR_small_RLE.dcm"} <= names(one(report, "duplicates"))
    twelve = sum(int(header.get("NumberOfFrames") or 1) for header in headers if header.get("BitsStored") == 12)
    assert f"the {twelve} 12-bit ones" in one(report, "odd_bit_depth").message


def test_the_forms_of_pngs_are_those_in_their_headers(shared):
    """Byte 24 gives the bits, and byte 25 is 3 for a palette, whose colours always have 8."""
    files = {path.name for path in (shared / "images-png").glob("*.png")}
    heads = {name: (shared / "images-png" / name).read_bytes()[:26] for name in files}

    report = check_data(shared / "images-png")

    assert names(one(report, "odd_mode")) == {name for name in files if heads[name][25] != 3}
    assert names(one(report, "odd_bit_depth")) == {n for n in files if heads[n][25] != 3 and heads[n][24] != 8}
    sizes = {name: Image.open(shared / "images-png" / name).size for name in files}
    assert names(one(report, "odd_size")) == {n for n in files if min(sizes[n]) < 32 / 6 or max(sizes[n]) > 32 * 6}


def test_gaps_in_a_real_table_are_mended_without_losing_a_row(shared):
    frame = pd.read_parquet(shared / "tables/chicago-taxi/data.parquet")

    fixed = pasted(check_data(shared / "tables/chicago-taxi"))["data"]

    assert len(fixed) == len(frame) and list(fixed.schema) == list(frame.dropna(axis=1, how="all"))
    assert "nan" not in kinds(check_data(fixed))


def test_features_that_records_lack_are_counted(shared):
    """The counts are those of a separate parse of the records."""
    gaps = one(check_data(shared / "tfrecord/csv_example_gen"), "nan")

    for column in ("'company' (1,779)", "'pickup_census_tract' (5,091)", "'trip_seconds' (3)"):
        assert column in gaps.message
    assert gaps.severity == "warning" and "['pickup_census_tract']" in gaps.fix
