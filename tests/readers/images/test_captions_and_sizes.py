import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import stoker
from stoker.readers.images import sizes


def save(path, height=4, width=6, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.new("RGB", (width, height)).save(path, exif=exif)


def sizes_of(data):
    return list(zip(data.column("height").tolist(), data.column("width").tolist(), strict=True))


@pytest.mark.parametrize("name", ["a.b.txt", "a.b.jpg.txt", "a.b.TXT", "A.B.txt", "a.b.caption"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_caption_is_found_and_read_as_people_save_it(tmp_path, name, encoding):
    save(tmp_path / "cats/a.b.jpg")
    (tmp_path / "cats" / name).write_bytes("A café,\r\n007\rby night \r\n".encode(encoding))

    data = stoker.read_images(tmp_path, captions=True)

    assert [data[0]["caption"]] == data.column("caption").tolist() == ["A café,\n007\nby night"]
    assert not [note for note in data.tree.notes() if "other file" in note]


def test_each_picture_gets_its_own_caption_in_any_order_and_from_a_table(tmp_path):
    names = ["x/1.jpg", "x/10.jpg", "y/1.jpg", "y/2.png"]
    for name in names:
        save(tmp_path / name)
        (tmp_path / name).with_suffix(".txt").write_text(name if "2" not in name else "")

    folder = pickle.loads(pickle.dumps(stoker.read_images(tmp_path, captions=True)))
    table = stoker.read_images({"file": [*names[::-1], names[0]]}, path="file", root=tmp_path, captions=True)

    assert [sample["caption"] for sample in folder] == [*names[:3], ""]
    assert [sample["caption"] for sample in table] == ["", *names[2::-1], names[0]]
    assert len(folder.filter(lambda sample: sample["caption"] != "")) == 3


def test_a_picture_without_a_caption_is_refused_or_left_out(tmp_path):
    for name in ("a/1.jpg", "b/2.jpg", "b/2.v2.jpg"):
        save(tmp_path / name)
    (tmp_path / "b/2.v2.txt").write_text("kept")

    with pytest.raises(stoker.DataError, match=r'2 pictures .* a/1.jpg, b/2.jpg. Pass missing="drop"'):
        stoker.read_images(tmp_path, captions=True)
    (sample,) = stoker.read_images(tmp_path, captions=True, missing="drop")

    assert (sample["path"], sample["label"], sample["caption"]) == ("b/2.v2.jpg", 1, "kept")


def test_two_captions_are_refused_until_their_suffix_is_named(tmp_path):
    save(tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_text("tags")
    (tmp_path / "a.caption").write_text("words")

    with pytest.raises(stoker.DataError, match="captions="):
        stoker.read_images(tmp_path, captions=True)
    assert stoker.read_images(tmp_path, captions=".caption")[0]["caption"] == "words"


def test_a_caption_in_an_unknown_encoding_names_its_file(tmp_path):
    save(tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_bytes("кошка на окне".encode("cp1251"))

    with pytest.raises(stoker.StokerError, match=r"a\.txt is not text in UTF-8"):
        stoker.read_images(tmp_path, captions=True)[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_sizes_are_upright_unless_photos_are_kept_as_stored(tmp_path, suffix):
    for orientation in range(1, 9):
        save(tmp_path / f"{orientation}.{suffix}", 4, 6, orientation)

    assert sizes_of(stoker.read_images(tmp_path, sizes=True)) == [(4, 6)] * 4 + [(6, 4)] * 4
    assert sizes_of(stoker.read_images(tmp_path, sizes=True, exif=False)) == [(4, 6)] * 8


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_sizes_of_jpegs_are_pillows_whatever_their_headers_hold(tmp_path, mode):
    exif = Image.Exif()
    exif[0x112], exif[0x10E] = 6, "long" * 2000
    xmp = b'<x tiff:Orientation="8"/>'
    notes = [{"progressive": True}, {"exif": exif, "icc_profile": bytes(100_000)}, {"xmp": xmp}, {"exif": b"Exif\0\0?"}]
    for number, options in enumerate(notes):
        Image.new(mode, (6, 4)).save(tmp_path / f"{number}.jpg", **options)

    data = stoker.read_images(tmp_path, sizes=True)

    assert sizes_of(data) == [(4, 6), (6, 4), (6, 4), (4, 6)] == [data[row]["image"].shape[:2] for row in range(4)]


def test_sizes_of_real_photos_are_pillows(shared):
    data = stoker.read_images(shared / "imagenet", sizes=True, labels=False).subset(slice(None, None, 10))

    photos = (Image.open(data.tree.locate(row)) for row in range(len(data)))

    assert sizes_of(data) == [ImageOps.exif_transpose(photo).size[::-1] for photo in photos]


def test_only_new_and_changed_files_are_opened_again(tmp_path, monkeypatch):
    for name in "bcd":
        save(tmp_path / f"{name}.png")
    stoker.read_images(tmp_path, sizes=True)
    save(tmp_path / "a.png", 9, 1)
    save(tmp_path / "c.png", 60, 40)
    opened, size = [], sizes._size
    monkeypatch.setattr(sizes, "_size", lambda pictures, row, page: opened.append(row) or size(pictures, row, page))

    assert sizes_of(stoker.read_images(tmp_path, sizes=True)) == [(9, 1), (4, 6), (60, 40), (4, 6)]
    assert opened == [0, 2]


def test_each_page_has_its_size_and_its_files_caption(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for shape in ((4, 6), (7, 5)):
            file.write(np.zeros(shape, "uint8"), metadata=None)
    (tmp_path / "a.txt").write_text("scan")

    data = stoker.read_images(tmp_path, pages="rows", sizes=True, captions=True)

    assert (sizes_of(data), data.column("caption").tolist()) == ([(4, 6), (7, 5)], ["scan"] * 2)


def test_a_damaged_picture_has_no_size_and_fails_in_its_batch(tmp_path):
    save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes(b"\xff\xd8\xff")

    with pytest.warns(stoker.StokerWarning, match=r"b\.jpg"):
        data = stoker.read_images(tmp_path, sizes=True)

    assert sizes_of(data) == [(4, 6), (0, 0)]
    with pytest.raises(stoker.SampleError, match=r"b\.jpg"):
        data[1]


def test_a_tables_own_columns_are_not_replaced(tmp_path):
    save(tmp_path / "a.jpg")

    with pytest.raises(stoker.DataError, match="'height' already"):
        stoker.read_images({"file": ["a.jpg"], "height": [1.8]}, path="file", root=tmp_path, sizes=True)
