import hashlib
import json
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from stoker import ByClass, DataError, Loader, SampleError, read_images
from stoker import transforms as T
from tests.kernels.codecs.files import only_image
from tests.kernels.jpegs import oriented
from tests.readers.contract import ReaderContract
from tests.samples import assert_same, encoded, photo, write_classes


class TestContract(ReaderContract):
    @pytest.fixture
    def case(self, tmp_path):
        write_classes(tmp_path, {"dog": 3, "cat": 4})
        paths = [f"cat/00{n}.jpg" for n in range(4)] + [f"dog/00{n}.jpg" for n in range(3)]
        images = [np.asarray(Image.open(tmp_path / path)) for path in paths]
        return read_images(tmp_path), {"image": images, "path": paths, "label": [0] * 4 + [1] * 3}


def real_files(shared):
    for folder in ("images-jpeg", "images-png", "images-other"):
        for name, facts in json.loads((shared / folder / "facts.json").read_text()).items():
            yield shared / folder / name, facts


def test_stored_pixels_of_real_files_match_their_facts(shared):
    checked = 0
    for path, facts in real_files(shared):
        if "reader_error" in facts:
            with pytest.raises(SampleError, match=path.name):
                only_image(path)
        elif facts["mode"] not in ("P", "1"):
            pixels = only_image(path, mode=None, pages="first")
            if pixels.dtype == np.uint16 and facts["dtype"] == "uint8":
                # The facts are Pillow's, which keeps the high bytes of deep colour, and gives deep LA as RGBA.
                pixels = (pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels) >> 8
            pixels = pixels.astype(np.dtype(facts["dtype"]).newbyteorder("<"))
            expected = facts.get("upright_sha256", facts["array_sha256"])
            assert hashlib.sha256(pixels.tobytes()).hexdigest()[:16] == expected, path
            checked += 1

    assert checked > 140


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_real_files_convert_as_pillow_does_and_deep_ones_are_scaled(shared, mode):
    for path, facts in real_files(shared):
        # The second holds angles, which no mode but None can give.
        if "reader_error" in facts or path.name == "10ct_32bit_128.tiff":
            continue
        picture = ImageOps.exif_transpose(Image.open(path))
        if picture.mode[0] in "IF":
            top = {"12bit.cropped.tif": 4095, "16bit.s.tif": 32767}.get(path.name, 65535)
            picture = Image.fromarray(np.rint(np.asarray(picture) / top * 255).clip(0).astype(np.uint8))

        ours = only_image(path, mode=mode, pages="first", background=None)
        assert np.array_equal(ours, np.atleast_3d(picture.convert(mode))), path


@pytest.mark.parametrize("folder", ["images-jpeg", "images-png", "images-other"])
def test_every_real_picture_is_listed(shared, folder):
    listed = read_images(shared / folder, labels=False).column("path").tolist()

    assert sorted(listed) == sorted(json.loads((shared / folder / "facts.json").read_text()))


@pytest.mark.parametrize("transform", [0, 2], ids=["CMYK", "YCCK"])
def test_red_in_four_inks_is_red(tmp_path, transform):
    # Pillow inverts inks as it writes. YCCK holds the YCbCr of the inks themselves, here (0, 255, 255).
    inks = (0, 255, 255, 0) if transform == 0 else (255 - 179, 255 - 171, 255 - 0, 0)
    content = bytearray(encoded(Image.new("CMYK", (16, 16), inks), quality=100))
    content[content.index(b"Adobe") + 11] = transform
    (tmp_path / "red.jpg").write_bytes(content)

    np.testing.assert_allclose(only_image(tmp_path), np.full((16, 16, 3), (255, 0, 0)), atol=2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "red_side"),
    list(enumerate(["left", "right", "right", "left", "top", "top", "bottom", "bottom"], 1)),
)
def test_pictures_are_turned_upright_before_they_are_cropped(tmp_path, format, orientation, red_side):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16, 0] = 255
    (tmp_path / "picture").write_bytes(encoded(pixels, format, exif=oriented(orientation)))

    image = only_image(tmp_path)
    red = read_images(tmp_path).transform(T.CenterCrop(12))[0]["image"][..., 0]

    assert image.shape == ((16, 32, 3) if orientation < 5 else (32, 16, 3))
    sides = {"left": red[:, :4], "right": red[:, -4:], "top": red[:4], "bottom": red[-4:]}
    assert [side for side, part in sides.items() if part.min() > 200] == [red_side]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_kept_or_scaled(tmp_path, suffix):
    values = np.array([[0, 256, 32768, 65535]], np.uint16)
    Image.fromarray(values).save(tmp_path / f"deep.{suffix}")

    assert_same(only_image(tmp_path, mode=None), values[..., None])
    assert only_image(tmp_path, mode="L").ravel().tolist() == [0, 1, 128, 255]
    assert only_image(tmp_path)[0, 2].tolist() == [128] * 3


@pytest.mark.parametrize("mode", ["RGB", None])
def test_a_palette_gives_its_colours(tmp_path, mode):
    palette = np.random.default_rng(0).integers(0, 256, (256, 3), dtype=np.uint8)
    picture = Image.fromarray(np.array([[0, 1, 20, 255]], np.uint8))
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / "palette.png")

    assert_same(only_image(tmp_path, mode=mode)[0], palette[[0, 1, 20, 255]])


def test_formats_are_recognised_by_content(tmp_path):
    pixels = photo(8, 8)
    for name, format in [("a.jpg", "PNG"), ("b", "BMP"), ("c.dat", "TIFF")]:
        (tmp_path / name).write_bytes(encoded(pixels, format))
    (tmp_path / "notes.txt").write_text("BMW parts, as photographed")

    assert_same([sample["image"] for sample in read_images(tmp_path)], [pixels] * 3)


def test_names_may_be_any_bytes(tmp_path):
    names = ["a b.jpg", "ねこ.jpg", os.fsdecode(b"\xff.jpg")]
    for name in names:
        (tmp_path / name).write_bytes(encoded(photo(8, 8)))

    data = read_images(tmp_path)

    assert [sample["path"] for sample in data] == data.column("path").tolist() == names


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_picture_past_the_pixel_limit_is_refused_by_name(tmp_path, format):
    content = bytearray(encoded(photo(8, 8), format))
    if format == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 60_000, 60_000)
    else:
        struct.pack_into(">II", content, 16, 60_000, 60_000)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    (tmp_path / "huge.img").write_bytes(content)

    with pytest.raises(SampleError, match=r"(?s)huge\.img.*limit of 178,956,970 pixels"):
        only_image(tmp_path)


def test_the_native_decoder_keeps_to_pillows_limit(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(30, 30)))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 400)

    with pytest.raises(SampleError, match="limit of 800 pixels"):
        only_image(tmp_path)


def test_an_empty_or_missing_folder_is_named(tmp_path):
    (tmp_path / "notes.txt").touch()

    with pytest.raises(DataError, match=rf"no image files in {tmp_path}.*notes.txt"):
        read_images(tmp_path)
    with pytest.raises(DataError, match=str(tmp_path / "nowhere")):
        read_images(tmp_path / "nowhere")


def test_hidden_files_and_folders_are_skipped(tmp_path):
    write_classes(tmp_path, {"cat": 1, "dog": 1, ".ipynb_checkpoints": 1, "cat/.ipynb_checkpoints": 1, "__MACOSX": 1})
    (tmp_path / "dog" / "._000.jpg").touch()

    data = read_images(tmp_path)

    assert (data.classes, len(data)) == (["cat", "dog"], 2)


def test_a_flat_folder_and_one_file_have_no_label(tmp_path):
    write_classes(tmp_path, {"flat": 2})

    for path, count in [(tmp_path / "flat", 2), (tmp_path / "flat" / "000.jpg", 1)]:
        data = read_images(path)
        assert (list(data.schema), len(data), data.classes, data[0]["path"]) == (
            ["image", "path"],
            count,
            None,
            "000.jpg",
        )


def test_whole_numbers_are_classes_in_numeric_order(tmp_path):
    data = read_images(write_classes(tmp_path, {str(n): 1 for n in range(12)}))

    assert [int(path.split("/")[0]) for path in data.column("path")] == data.column("label").tolist()


def test_other_names_are_numbered_as_torchvision_does(tmp_path):
    from torchvision.datasets import ImageFolder

    write_classes(tmp_path, {"b": 1, "B": 2, "10": 1, "9": 1, "a b": 1, "a": 1, "a/deeper": 2})
    ours, theirs = read_images(tmp_path), ImageFolder(tmp_path)

    assert ours.classes == theirs.classes
    assert [(str(tmp_path / s["path"]), s["label"]) for s in ours.select("path", "label")] == theirs.samples


def test_given_classes_set_the_numbers_and_refuse_others(tmp_path):
    write_classes(tmp_path, {"ant": 1, "zebra": 1})
    assert read_images(tmp_path, classes=["zebra", "ant"]).column("label").tolist() == [1, 0]

    write_classes(tmp_path, {"owl": 1})
    with pytest.raises(DataError, match="owl"):
        read_images(tmp_path, classes=["zebra", "ant"])


def test_planning_and_labels_open_no_picture(tmp_path):
    for name in ["a/1.jpg", "a/2.jpg", "b/1.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    data = read_images(tmp_path).transform(T.RandomResizedCrop(8))

    batches = Loader(data, 2, order=ByClass(), fields="label")

    assert sorted(batch.tolist() for batch in batches) == [[0, 0], [1]]
