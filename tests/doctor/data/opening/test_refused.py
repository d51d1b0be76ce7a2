"""Data that readers refuse is examined in full, and the report's code reads it."""

import shutil

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import stoker
from stoker.doctor import check_data, read_anyway, without
from stoker.doctor.data.examination import Examination
from tests.doctor.data.verdicts import kinds, names, one, pasted
from tests.samples import encoded, photo

SQUARE = np.pad(np.ones((20, 20), np.uint8), 14)


def write_photos(root, *paths):
    for seed, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(encoded(photo(48, 48, seed)))
    return root


def write_pairs(root, masks, suffix="png"):
    write_photos(root, *(f"images/{number}.jpg" for number in range(len(masks))))
    (root / "masks").mkdir()
    for number, mask in enumerate(masks):
        Image.fromarray(mask).save(root / f"masks/{number}.{suffix}")
    return root


def every_sample(data):
    return [data[row] for row in range(len(data))]


@pytest.mark.parametrize(("usual", "odd"), [("cat", "Cat "), ("big cat", "big_cat"), ("1", "01")])
def test_two_spellings_of_a_class_are_merged_in_every_split(tmp_path, usual, odd):
    train = [f"train/{usual}/0.jpg", f"train/{usual}/1.jpg", f"train/{odd}/2.jpg", "train/zebra/3.jpg"]
    report = check_data(write_photos(tmp_path, *train, f"val/{usual}/4.jpg", "val/zebra/5.jpg"))

    fixed = pasted(report, one(report, "spelling"))

    assert names(one(report, "spelling")) == {"2.jpg"}
    assert list(fixed["data"].classes) == list(fixed["val"].classes) == [usual, "zebra"]
    assert (fixed["data"].column("label").tolist(), fixed["val"].column("label").tolist()) == ([0, 0, 0, 1], [0, 1])


def test_loose_pictures_are_named_and_the_classes_are_checked(tmp_path):
    write_photos(tmp_path, "cat/0.jpg", "cat/1.jpg", "dog/2.jpg", "stray.jpg")
    (tmp_path / "dog/empty.jpg").touch()

    report = check_data(tmp_path)

    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        "reader_warning": {"stray.jpg"},
        "empty_file": {"empty.jpg"},
    }
    assert pasted(report)["data"].column("label").tolist() == [0, 0, 1]


@pytest.mark.parametrize(("train", "val"), [("{}/train", "{}/val"), ("train_v2/{}", "test_final/{}")])
def test_splits_that_only_the_reader_finds_are_compared(tmp_path, train, val):
    write_photos(tmp_path, *(f"{at.format(kind)}/{n}.jpg" for at in (train, val) for kind in "ab" for n in range(2)))
    shutil.copyfile(tmp_path / train.format("a") / "0.jpg", tmp_path / val.format("a") / "copy.jpg")

    report = check_data(tmp_path)

    assert kinds(report) == {"leak"} and names(one(report, "leak")) == {"0.jpg", "copy.jpg"}
    assert len(pasted(report)["data"]) == 3


def test_files_outside_the_splits_are_checked_too(tmp_path):
    write_photos(tmp_path, "a/train/0.jpg", "a/val/1.jpg", "b/2.jpg", "c/3.jpg", "d/4.jpg", "e/5.jpg")
    (tmp_path / "b/empty.jpg").touch()

    report = check_data(tmp_path)

    assert names(one(report, "empty_file")) == {"empty.jpg"} and len(pasted(report)["data"]) == 6


def test_masks_inside_each_case_are_paired(tmp_path):
    for number, case in enumerate("abc"):
        (tmp_path / case / "images").mkdir(parents=True)
        (tmp_path / case / "masks").mkdir()
        (tmp_path / case / f"images/{case}.jpg").write_bytes(encoded(photo(48, 48, number)))
        Image.fromarray(SQUARE[: 20 if case == "b" else 48]).save(tmp_path / case / f"masks/{case}.png")

    assert names(one(check_data(tmp_path), "mask_size")) == {"b.png"}


@pytest.mark.parametrize("odd", [0, 5])
def test_the_rarer_way_to_mark_an_object_is_the_fault(tmp_path, odd):
    report = check_data(write_pairs(tmp_path, [SQUARE * (1 if n == odd else 255) for n in range(20)]))

    assert kinds(report) == {"mask_values"} and names(one(report, "mask_values")) == {f"{odd}.png"}
    assert len(every_sample(pasted(report)["data"])) == 19


def test_where_many_masks_mark_the_object_otherwise_all_are_kept(tmp_path):
    report = check_data(write_pairs(tmp_path, [SQUARE * 255] * 6 + [SQUARE] * 4))

    assert names(one(report, "mask_values")) == {f"{n}.png" for n in range(6, 10)}
    assert [np.array_equal(sample["mask"], SQUARE) for sample in every_sample(pasted(report)["data"])] == [True] * 10


def test_many_masks_that_do_not_fit_are_left_out(tmp_path):
    report = check_data(write_pairs(tmp_path, [SQUARE[: 20 if n < 7 else 48] for n in range(16)]))

    assert names(one(report, "mask_size")) == {f"{n}.png" for n in range(7)}
    assert len(every_sample(pasted(report)["data"])) == 9


def test_a_mask_that_was_let_through_is_still_refused_when_read(tmp_path):
    write_pairs(tmp_path, [SQUARE[:20], SQUARE, SQUARE])

    data = read_anyway(stoker.read_images, tmp_path / "images", masks=tmp_path / "masks")

    with pytest.raises(stoker.StokerError, match="another shape"):
        data[0]
    with pytest.raises(stoker.DataError, match="another shape"):
        stoker.read_images(tmp_path / "images", masks=tmp_path / "masks")
    assert without(data, "mask_size").column("path").tolist() == ["1.jpg", "2.jpg"]


def test_masks_that_are_all_squeezed_are_stretched(tmp_path):
    report = check_data(write_pairs(tmp_path, [SQUARE[::2]] * 4))

    assert len(one(report, "mask_size").files) == 4
    assert np.array_equal(pasted(report)["data"][0]["mask"], SQUARE)


def test_colour_masks_get_the_colours_of_all_the_files(tmp_path):
    colours = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    report = check_data(write_pairs(tmp_path, [SQUARE[..., None] * colour for colour in colours]))

    assert len(one(report, "mask_values").files) == 3
    assert [sample["mask"].max() for sample in every_sample(pasted(report)["data"])] == [3, 2, 1]


def test_jpeg_masks_are_snapped_to_what_was_drawn(tmp_path):
    report = check_data(write_pairs(tmp_path, [SQUARE * 255] * 3, "jpg"))

    assert len(one(report, "mask_values").files) == 3
    assert np.array_equal(pasted(report)["data"][0]["mask"] > 0, SQUARE)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "argument"),
    [
        ((5, 16, 16), "uint8", {}, "pages='first'"),
        ((16, 16, 6), "uint16", {"planarconfig": "contig"}, "mode=None"),
        ((16, 16), "float32", {}, "mode=None"),
    ],
)
def test_intact_tiffs_are_checked_with_the_argument_they_need(tmp_path, shape, dtype, options, argument):
    for seed in range(3):
        pixels = np.random.default_rng(seed).integers(0, 200, shape).astype(dtype)
        tifffile.imwrite(tmp_path / f"{seed}.tif", pixels, photometric="minisblack", **options)
    shutil.copyfile(tmp_path / "0.tif", tmp_path / "copy.tif")

    report = check_data(tmp_path)

    assert report.ok and kinds(report) == {"reader_warning", "duplicates"}
    assert len(one(report, "reader_warning").files) == 4 and argument in report.setup[1]
    assert names(one(report, "duplicates")) == {"0.tif", "copy.tif"}
    assert len(every_sample(pasted(report)["data"])) == 3


@pytest.mark.parametrize("pages", ["rows", "channels", "volume", "HWC", "CHW"])
def test_a_datasets_own_arguments_are_used(tmp_path, pages):
    for seed in range(2):
        pixels = np.random.default_rng(seed).integers(0, 200, (5, 16, 16), np.uint8)
        pixels[0] = 0 if pages != "rows" else pixels[0]
        tifffile.imwrite(tmp_path / f"{seed}.tif", pixels, photometric="minisblack")

    assert not kinds(check_data(stoker.read_images(tmp_path, mode=None, pages=pages)))


def test_an_array_of_bands_is_checked_whole(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 200, (16, 16, 6), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels)

    assert np.array_equal(pasted(check_data(tmp_path))["data"][0]["image"], pixels)


def test_white_on_transparency_is_found(tmp_path):
    Image.fromarray(np.dstack([np.full((48, 48, 3), 255, np.uint8), SQUARE * 255])).save(tmp_path / "icon.png")

    report = check_data(tmp_path)

    assert names(one(report, "reader_warning")) == {"icon.png"}
    assert pasted(report)["data"][0]["image"].min() < 255


def write_scans(root, scans, masks):
    for folder, affines in {"imagesTr": scans, "labelsTr": masks}.items():
        (root / folder).mkdir()
        for seed, (name, affine) in enumerate(affines.items()):
            voxels = np.random.default_rng(seed).integers(0, 200 if affines is scans else 2, (6, 7, 8), np.int16)
            nibabel.save(nibabel.Nifti1Image(voxels, affine), root / folder / f"{name}.nii")
    return root


def test_scans_that_are_mirrored_and_masks_that_lie_elsewhere_are_found(tmp_path):
    plain = nibabel.affines.from_matvec(2 * np.eye(3), [5, 5, 5])
    mirrored, moved = plain @ np.diag([-1, 1, 1, 1]), nibabel.affines.from_matvec(2 * np.eye(3), [50, 5, 5])
    scans = {"a": plain, "b": plain, "c": mirrored, "d": plain}

    report = check_data(write_scans(tmp_path, scans, scans | {"b": moved}))

    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        "reader_warning": {"c.nii"},
        "mask_size": {"b.nii"},
    }
    assert len(every_sample(pasted(report)["data"])) == 3


def test_channel_files_are_not_scans_without_masks(tmp_path):
    scans = {f"case_{case}_000{channel}": np.eye(4) for case in range(3) for channel in range(2)}

    report = check_data(write_scans(tmp_path, scans, {f"case_{case}": np.eye(4) for case in range(3)}))

    assert not kinds(report) and pasted(report)["data"][0]["volume"].shape[-1] == 2


def test_an_irregular_series_is_checked_as_it_is(shared, tmp_path):
    for number in (1, 2, 3, 6, 7):
        shutil.copyfile(shared / f"dicom-series-ct/S2010/I{number}0", tmp_path / f"{number}.dcm")

    report = Examination(tmp_path, options={"series": True}).report()

    assert kinds(report) == {"reader_warning", "nan"} and "gap" in one(report, "reader_warning").message
    assert "'spacing'" in one(report, "nan").message
    assert len(pasted(report, one(report, "reader_warning"))["data"][0]["volume"]) == 5
    assert kinds(check_data(stoker.read_dicom(tmp_path, series=True, irregular="keep"))) == {"nan"}


def test_a_mosaic_does_not_hide_the_other_scans(shared, tmp_path):
    for number in (1, 2, 3):
        scan = pydicom.dcmread(shared / f"dicom-series-ct/S2010/I{number}0")
        scan.ImageType = ["ORIGINAL", "PRIMARY", "M", "MOSAIC" if number == 2 else "ND"]
        scan.save_as(tmp_path / f"{number}.dcm")

    report = check_data(tmp_path)

    assert names(one(report, "unreadable")) == {"2.dcm"} and "again" not in one(report, "unreadable").message
    assert len(pasted(report)["data"]) == 2


def test_arrays_of_different_lengths_are_checked_as_the_refusal_advises(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.update({"x": np.r_[np.arange(39.0), np.inf].reshape(10, 4), "labels": np.arange(9)})

    report = check_data(tmp_path)

    assert kinds(report) == {"reader_warning", "infinite"} and len(pasted(report)["data"]) == 9


def test_shards_named_for_their_splits_are_compared(tmp_path):
    (tmp_path / "data").mkdir()
    for name, rows in {"train-0": "1,2\n3,4", "train-1": "5,6\n7,8", "test-0": "9,10\n3,4"}.items():
        (tmp_path / f"data/{name}.csv").write_text(f"x,z\n{rows}\n")

    report = check_data(tmp_path)

    assert names(one(report, "leak")) == {"train-0.csv, line 3", "test-0.csv, line 3"}
    assert pasted(report)["data"].column("x").tolist() == [1, 5, 7]


def test_a_shard_that_the_listing_passes_over_is_reported(shared, tmp_path):
    content = (shared / "tfrecord/cifar10/test/cifar10_test.tfrecord").read_bytes()
    for number in range(3):
        (tmp_path / f"part-{number}-of-3").write_bytes(content if number < 2 else bytes(20) + content[20:])

    assert "part-2-of-3" in one(check_data(tmp_path), "unreadable").message
