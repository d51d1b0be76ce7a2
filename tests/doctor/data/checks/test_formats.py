"""Faults planted in real masks, scans, records and shards."""

import shutil

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

import stoker
from stoker.doctor import check_data
from tests.doctor.data.verdicts import copied, kinds, names, one, pasted


def edit(path, change):
    Image.fromarray(change(np.array(Image.open(path)))).save(path)


def painted(value, side):
    def paint(mask):
        mask[10 : 10 + side, 10 : 10 + side] = value
        return mask

    return paint


@pytest.fixture
def membrane(shared, tmp_path):
    return copied(shared / "seg-membrane", tmp_path)


@pytest.mark.parametrize(
    ("change", "kept"),
    [(painted(7, 1), 12), (painted(128, 100), 12), (lambda mask: mask // 255, 11)],
    ids=["speck", "patch", "ones, which the reader refuses"],
)
def test_a_mask_with_a_stray_value_is_found(membrane, change, kept):
    edit(membrane / "label/3.png", change)

    report = check_data(membrane)

    assert kinds(report) == {"mask_values"}
    assert one(report, "mask_values").files == (str(membrane / "label/3.png"),)
    fixed = pasted(report)
    assert (len(fixed["data"]), len(fixed.get("trimmed", fixed["data"]))) == (kept, 11)


def test_smoothed_masks_are_found_and_snapped_back(membrane):
    for path in (membrane / "label").iterdir():
        Image.open(path).resize((400, 400)).resize((512, 512), Image.Resampling.BILINEAR).save(path)

    report = check_data(membrane)

    assert len(one(report, "mask_values").files) == 12
    assert np.unique(pasted(report)["data"][0]["mask"]).tolist() == [0, 255]


def test_a_rare_class_and_instance_numbers_are_no_strays():
    masks = np.zeros((8, 64, 64), np.uint8)
    masks[:, :20], masks[0, 40:50, 40:50] = 1, 2
    cells = np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(8, 0).repeat(8, 1)[None].repeat(8, 0)

    for values in (masks, cells):
        assert check_data(stoker.from_arrays(mask=values).cast(mask=stoker.Mask())).findings == ()


def test_declared_classes_bound_a_masks_values():
    masks = np.zeros((2, 4, 4), np.uint8)
    masks[0, 0, 0], masks[1, 0, 0] = 255, 2
    data = stoker.from_arrays(mask=masks).cast(mask=stoker.Mask(classes=["sky", "road"]))

    finding = one(check_data(data), "mask_values")

    assert (finding.severity, finding.files) == ("error", ("row 1",))


def test_masks_that_are_small_missing_spare_or_cut_are_found(membrane):
    edit(membrane / "label/1.png", lambda mask: mask[:256])
    (membrane / "label/2.png").rename(membrane / "label/99.png")
    (membrane / "label/4.png").write_bytes((membrane / "label/4.png").read_bytes()[:2000])

    report = check_data(membrane)

    assert {kind: one(report, kind).files for kind in kinds(report)} == {
        "mask_size": (str(membrane / "label/1.png"),),
        "pictures_without_masks": (str(membrane / "image/2.png"),),
        "masks_without_pictures": (str(membrane / "label/99.png"),),
        "truncated": (str(membrane / "label/4.png"),),
    }
    assert "is 512x256" in one(report, "mask_size").message
    assert len(pasted(report, *sorted(report.findings, key=lambda finding: "without" not in finding.kind))["data"]) == 9


def test_faults_in_volumes_are_found(shared, tmp_path):
    root = copied(shared / "nifti-hippocampus", tmp_path)
    scans, masks = (sorted((root / folder).iterdir()) for folder in ("images", "labels"))

    def rewrite(path, change):
        image = nibabel.load(path)
        nibabel.save(nibabel.Nifti1Image(change(image.get_fdata().astype(np.float32)), image.affine), path)

    rewrite(masks[0], lambda mask: mask[:-1])
    rewrite(masks[1], painted(9, 2))
    rewrite(scans[2], painted(np.nan, 1))
    scans[3].write_bytes(scans[3].read_bytes()[:5000])
    masks[4].unlink()

    report = check_data(root)

    assert {kind: one(report, kind).files for kind in kinds(report)} == {
        "mask_size": (str(masks[0]),),
        "mask_values": (str(masks[1]),),
        "nan": (str(scans[2]),),
        "truncated": (str(scans[3]),),
        "pictures_without_masks": (str(scans[4]),),
    }
    assert (
        len(pasted(report, *sorted(report.findings, key=lambda finding: "without" not in finding.kind))["data"]) == 12
    )


def test_faults_in_a_ct_series_are_found(shared, tmp_path):
    for number in range(1, 10):
        folder = tmp_path / ("train" if number < 8 else "val")
        folder.mkdir(exist_ok=True)
        scan = pydicom.dcmread(shared / f"dicom-series-ct/S2010/I{number}0")
        scan.PatientID = "A" if number < 7 else "B"
        scan.PhotometricInterpretation = "MONOCHROME1" if number == 2 else "MONOCHROME2"
        scan.BitsStored, scan.HighBit = (16, 15) if number == 3 else (12, 11)
        scan.save_as(folder / f"{number}.dcm")
    (tmp_path / "train/4.dcm").write_bytes((tmp_path / "train/4.dcm").read_bytes()[:300_000])
    (tmp_path / "train/header.dcm").write_bytes((tmp_path / "train/5.dcm").read_bytes()[:200])
    (tmp_path / "train/empty.dcm").touch()

    report = check_data(tmp_path)
    found = {kind: set().union(*(names(f) for f in report.findings if f.kind == kind)) for kind in kinds(report)}

    assert found.pop("truncated") | found.pop("unreadable", set()) == {"4.dcm", "header.dcm"}
    assert found == {
        "mixed_polarity": {"2.dcm"},
        "odd_bit_depth": {"3.dcm"},
        "empty_file": {"empty.dcm"},
        "group_leak": {"8.dcm", "9.dcm"},
    }
    for finding in report.findings:
        pasted(report, finding)


def test_a_bad_record_is_named_by_its_place_in_its_shard(shared, tmp_path):
    content = bytearray((shared / "tfrecord/cifar10/test/cifar10_test.tfrecord").read_bytes())
    content[100] ^= 1
    shutil.copyfile(shared / "tfrecord/cifar10/train/cifar10_train.tfrecord", tmp_path / "a.tfrecord")
    (tmp_path / "b.tfrecord").write_bytes(content[:-10])
    (tmp_path / "c.tfrecord").touch()

    report = check_data(tmp_path)

    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        "unreadable": {"b.tfrecord, row 0"},
        "truncated": {"b.tfrecord, row 127"},
        "empty_file": {"c.tfrecord"},
    }


@pytest.mark.parametrize(
    "source",
    ["hdf5/coursera/test_catvnoncat.h5", "webdataset/clip-retrieval/image1.tar", "tables/chicago-taxi/data.parquet"],
)
def test_a_file_that_will_not_open_does_not_hide_the_others(shared, tmp_path, source):
    content, suffix = (shared / source).read_bytes(), (shared / source).suffix
    (tmp_path / f"a{suffix}").write_bytes(content)
    (tmp_path / f"cut{suffix}").write_bytes(content[: len(content) // 2 + 77])

    report = check_data(tmp_path, sample=100)
    errors = [finding for finding in report.findings if finding.severity == "error"]

    assert errors and all(name.startswith("cut") for finding in errors for name in names(finding))
    assert len(pasted(report, *errors)["data"]) > 0


def test_a_folder_without_data_is_an_error_and_a_missing_one_raises(tmp_path):
    assert kinds(check_data(tmp_path), "error") == {"unreadable"}
    with pytest.raises(stoker.DataError, match="no file or folder"):
        check_data(tmp_path / "absent")
