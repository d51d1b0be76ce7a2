"""Faults planted among real photographs."""

import hashlib
import io
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.core import progress
from stoker.doctor import check_data, without
from stoker.doctor.data.scanning import reading
from tests.doctor.data.verdicts import copied, kinds, names, one, pasted
from tests.samples import encoded, photo, write_classes


def snapshot(root):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in root.rglob("*")
    }


@pytest.fixture(scope="module")
def planted(shared, tmp_path_factory):
    root = copied(shared / "flowers", tmp_path_factory.mktemp("planted") / 'it\'s "flowers"')
    daisies, roses, tulips = (sorted((root / "train" / name).iterdir()) for name in ("daisy", "roses", "tulips"))
    folder, whole = daisies[0].parent, daisies[0].read_bytes()
    (folder / "cut.jpg").write_bytes(whole[: len(whole) * 6 // 10])
    (folder / "mended.jpg").write_bytes(whole[: len(whole) * 6 // 10] + b"\xff\xd9")
    (folder / "empty.jpg").touch()
    (folder / "page.jpg").write_text("<html>Not found</html>")
    shutil.copyfile(daisies[1], folder / "it's a copy.jpg")
    Image.open(daisies[2]).save(folder / "resaved.png")
    shutil.copyfile(roses[0], folder / "rose.jpg")
    shutil.copyfile(tulips[0], root / "val/tulips/leaked.jpg")
    Image.open(roses[1]).convert("L").save(folder / "grey.jpg")
    Image.open(roses[2]).convert("CMYK").save(folder / "cmyk.jpg")
    Image.fromarray(np.asarray(Image.open(roses[3]).convert("L")).astype(np.uint16) * 257).save(folder / "deep.png")
    Image.open(roses[4]).resize((8, 8)).save(folder / "icon.jpg")
    for name, files in {"Roses ": roses[5:20], "lily": roses[20:22]}.items():
        (root / "train" / name).mkdir()
        for path in files:
            path.rename(root / "train" / name / path.name)
    before = snapshot(root)
    report = check_data(root)
    assert snapshot(root) == before
    return report, {
        "daisy1": daisies[1].name,
        "daisy2": daisies[2].name,
        "rose": roses[0].name,
        "tulip": tulips[0].name,
    }


@pytest.mark.parametrize(
    ("kind", "severity", "files"),
    [
        ("truncated", "error", ["cut.jpg"]),
        ("damaged", "error", ["mended.jpg"]),
        ("empty_file", "error", ["empty.jpg"]),
        ("unreadable", "error", ["page.jpg"]),
        ("duplicates", "warning", ["daisy1", "it's a copy.jpg", "daisy2", "resaved.png"]),
        ("conflicting_labels", "error", ["rose", "rose.jpg"]),
        ("leak", "error", ["tulip", "leaked.jpg"]),
        ("odd_mode", "warning", ["grey.jpg", "cmyk.jpg", "deep.png"]),
        ("odd_bit_depth", "warning", ["deep.png"]),
        ("odd_size", "warning", ["icon.jpg"]),
    ],
)
def test_each_planted_fault_is_found_with_just_its_files(planted, kind, severity, files):
    report, originals = planted

    assert one(report, kind).severity == severity
    assert names(one(report, kind)) == {originals.get(name, name) for name in files}


def test_faults_in_the_classes_are_found(planted):
    report, _ = planted

    assert "'roses' (39) and 'Roses ' (15)" in one(report, "spelling").message
    assert "'lily' (2)" in one(report, "tiny_classes").message
    assert "'lily' has 2" in one(report, "imbalance").message
    assert "Only train has 'Roses ', 'lily'" in one(report, "split_classes").message
    assert report.classes["val"] == {"daisy": 14, "dandelion": 14, "roses": 14, "sunflowers": 14, "tulips": 15}
    assert not report.ok


def test_the_fix_keeps_validation_classes_that_are_only_spelt_another_way(tmp_path):
    write_classes(tmp_path / "train", {"cat": 3, "dog": 3}, (16, 16))
    write_classes(tmp_path / "val", {"Dog": 2, "cat": 1}, (24, 24))
    data = stoker.from_arrays(x=[0, 1, 2], label=["cat", "dog", "dog"])
    val = stoker.from_arrays(x=[3, 4, 5], label=["cat", "Dog ", "Dog "])

    train, own = stoker.read_images(tmp_path / "train"), stoker.read_images(tmp_path / "val", classes=["Dog", "cat"])

    folders, rows = check_data(train, validation=own), check_data(data, validation=val)

    assert not kinds(check_data(tmp_path))
    assert "'cat' is class 0 in train, but 1 in val" in one(folders, "split_classes").message
    assert pasted(folders, data=train, val=own)["val"].column("label").tolist() == [1, 1, 0]
    fixed = pasted(rows, one(rows, "split_classes"), data=data, val=val)["val"]
    assert fixed.column("label").tolist() == ["cat", "dog", "dog"]


def test_each_fix_runs_by_itself(planted):
    report, _ = planted

    for finding in report.findings:
        assert len(pasted(report, finding)["data"]) > 250


def test_the_fixes_together_leave_no_error(planted):
    report, _ = planted

    fixed = pasted(report)

    again = check_data(fixed["data"], validation=fixed["val"])
    assert again.ok
    # What is merely unusual stays.
    assert kinds(again) == {"odd_size", "odd_mode", "odd_bit_depth", "tiny_classes", "imbalance", "split_classes"}
    assert fixed["val"].classes == fixed["data"].classes


def test_offenders_get_thumbnails_as_far_as_they_decode(planted):
    report, _ = planted
    drawn = {name.rpartition("/")[2]: Image.open(io.BytesIO(jpeg)) for name, jpeg in report.thumbnails.items()}

    assert {"cut.jpg", "leaked.jpg", "deep.png"} <= drawn.keys() and "empty.jpg" not in drawn
    assert max(max(picture.size) for picture in drawn.values()) == 192


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"format": "PNG"}], ids=str)
def test_a_file_cut_anywhere_is_found(tmp_path, kernels, options):
    whole = encoded(photo(90, 120), **options)
    cuts = np.linspace(1, len(whole) - 40, 12).astype(int)
    for cut in cuts:
        (tmp_path / f"{cut}.jpg").write_bytes(whole[:cut])
    (tmp_path / "whole.jpg").write_bytes(whole)

    report = check_data(tmp_path)

    assert {name for finding in report.findings for name in names(finding)} == {f"{cut}.jpg" for cut in cuts}
    assert kinds(report) <= {"truncated", "unreadable"}


def test_damage_that_pillow_passes_is_found(shared, tmp_path):
    for number, path in enumerate(sorted((shared / "flowers/val/daisy").iterdir())[:6]):
        content = path.read_bytes()
        middle = len(content) * 3 // 4
        damaged = content[:middle] + bytes(512 * (number % 2)) + content[middle + 512 :]
        (tmp_path / f"{number}.jpg").write_bytes(damaged)
        Image.open(tmp_path / f"{number}.jpg").load()
    png = bytearray(encoded(photo(40, 40), "PNG"))
    png[-14] ^= 1
    (tmp_path / "checksum.png").write_bytes(png)

    assert len(one(check_data(tmp_path), "damaged").files) == 7


def test_harmless_quirks_are_no_damage(tmp_path):
    quirks = [
        lambda content: content[:-2],
        lambda content: content + b"trailer",
        lambda content: content[:-2] + bytes(300) + b"\xff\xd9",
        lambda content: content[:-2] + b"\xff\xff\xff\xd9",
        lambda content: content[:-2] + b"abc\xff\xd9",
    ]
    for number, quirk in enumerate(quirks):
        (tmp_path / f"{number}.jpg").write_bytes(quirk(encoded(photo(50, 60, number))))
    noise = np.random.default_rng(0).integers(0, 2, (50, 60, 3), np.uint8) * 255
    for quality in (1, 100):
        (tmp_path / f"noise{quality}.jpg").write_bytes(encoded(noise, quality=quality))

    assert check_data(tmp_path).findings == ()


@pytest.mark.parametrize("count", [3, 40])
def test_pictures_that_share_a_blank_border_are_no_duplicates(tmp_path, count):
    for number in range(count):
        pixels = photo(64, 64, number)
        pixels[:32] = 255
        (tmp_path / f"{number}.jpg").write_bytes(encoded(pixels))
    shutil.copyfile(tmp_path / "1.jpg", tmp_path / "copy.jpg")

    assert names(one(check_data(tmp_path), "duplicates")) == {"1.jpg", "copy.jpg"}


def test_a_picture_turned_by_exif_is_compared_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "turned.jpg").write_bytes(encoded(photo(80, 200), exif=exif))
    Image.fromarray(np.rot90(np.asarray(Image.open(tmp_path / "turned.jpg")), -1)).save(tmp_path / "upright.png")

    assert kinds(check_data(tmp_path)) == {"duplicates"}


def test_many_offenders_get_a_short_fix(tmp_path):
    write_classes(tmp_path, {"cat": 6, "dog": 6}, (32, 32))
    for number in range(9):
        (tmp_path / f"cat/empty{number}.jpg").touch()
    report = check_data(tmp_path)

    assert one(report, "empty_file").fix == "data = stoker.doctor.without(data, 'empty_file')"
    assert len(pasted(report)["data"]) == 12


def test_steps_and_caches_are_seen_through(tmp_path, cache_home):
    write_classes(tmp_path, {"cat": 4, "dog": 4})
    data = stoker.read_images(tmp_path)
    train = data.subset(slice(0, 6)).transform(T.Resize((16, 16))).cache().transform(T.RandomResizedCrop(8))
    val = data.subset(slice(5, 8)).transform(T.Resize((8, 8)))

    report = check_data(train, validation=val)

    assert names(one(report, "leak")) == {"001.jpg"}
    assert len(pasted(report, one(report, "leak"), data=train, val=val)["data"]) == 5
    assert len(without(train, "leak", validation=val)) == 5


def test_rows_that_are_meant_to_share_a_picture_are_no_duplicates(shared):
    boxes = stoker.read_images(shared / "csv-bccd/test.csv", path="filename", root=shared / "csv-bccd/JPEGImages")

    assert kinds(check_data(boxes.subset(slice(60)))) == set()


def test_a_flipped_twin_is_no_duplicate_but_leaks_across_a_split(tmp_path):
    data = stoker.read_images(write_classes(tmp_path, {"cat": 4}, (16, 16)))
    both = stoker.concat(data, data.transform(T.RandomHorizontalFlip(1.0)))

    report = check_data(both.subset(slice(7)), validation=both.subset([7]))

    assert kinds(report) == {"leak"} and names(one(report, "leak")) == {"003.jpg"}


def test_a_step_that_fails_on_some_rows_is_found(tmp_path):
    write_classes(tmp_path, {"cat": 5}, (16, 16))
    data = stoker.read_images(tmp_path).map(lambda s: {"x": 1 // (int(s["path"][4:7]) - 3)}, reads="path")

    finding = one(check_data(data), "step_fails")

    assert names(finding) == {"003.jpg"} and "ZeroDivisionError" in finding.message


def test_a_sample_reads_only_so_many(tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.jpg").touch()

    report = check_data(tmp_path, sample=7)

    assert len(one(report, "empty_file").files) == 7
    assert report.subject.endswith("50 samples, of which 7 were read")


def test_a_scan_shows_progress_on_a_terminal(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    data = stoker.read_images(write_classes(tmp_path, {"cat": 9}, (16, 16)))
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")

    check_data(data)

    assert "Checking samples" in sys.stderr.getvalue() and "9/9" in sys.stderr.getvalue()


def test_a_scan_needs_under_100_bytes_a_sample(tmp_path, monkeypatch):
    # Each thread holds a few pictures, however many samples there are.
    monkeypatch.setattr(reading, "cpu_share", lambda: 1)
    for number, picture in enumerate(np.random.default_rng(0).integers(0, 256, (9000, 8, 8, 3), np.uint8)):
        folder = tmp_path / ("train" if number % 10 else "val") / str(number % 3)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(encoded(picture))
    shutil.copyfile(tmp_path / "train/1/1.jpg", tmp_path / "val/1/leaked.jpg")
    train, val = stoker.read_images(tmp_path / "train"), stoker.read_images(tmp_path / "val")
    check_data(train.subset([0]), validation=train.subset([0]))

    tracemalloc.start()
    try:
        report = check_data(train, validation=val)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert kinds(report) == {"leak"} and peak < 100 * 9000
