import io
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image

import stoker
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from tests.kernels.codecs.test_direct import regular_files


@pytest.fixture
def photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8)).resize((83, 50))


@pytest.mark.parametrize("suffix", ["jpg", "progressive.jpg", "png", "webp", "bmp", "tif"])
@pytest.mark.parametrize("stored", ["RGB", "L"])
def test_pixels_are_pillows_and_opencvs(kernels, tmp_path, photo, suffix, stored):
    photo.convert(stored).save(path := tmp_path / f"café.{suffix}", progressive="progressive" in suffix)
    array = np.fromfile(path, np.uint8)

    for mode in ("RGB", "L"):
        for source in (path, str(path), path.read_bytes(), bytearray(array), array, array[:, None]):
            pixels = stoker.imread(source, mode)
            assert np.array_equal(pixels, np.asarray(Image.open(path).convert(mode)))
            assert pixels.flags.c_contiguous and pixels.flags.writeable
    swapped = stoker.imread(path, "BGR")
    assert np.array_equal(swapped, cv2.imread(str(path)))
    assert swapped.flags.c_contiguous and swapped.flags.writeable and swapped.dtype == np.uint8


def test_every_kind_of_file_gives_what_it_does_through_pillow():
    for number, content in enumerate(regular_files()):
        for mode, options in product(["RGB", "L"], [{}, {"background": None, "exif": False}, {"bands": [0]}]):
            expected = pillow.decode(content, mode, options=PixelOptions(**options))

            assert np.array_equal(np.atleast_3d(stoker.imread(content, mode, **options)), expected), number
            if mode == "RGB":
                assert np.array_equal(stoker.imread(content, "BGR", **options), expected[..., ::-1]), number


def test_pixels_are_not_taken_for_a_files_content():
    for array in (np.zeros((4, 4, 3), np.uint8), np.zeros(48, np.float32)):
        with pytest.raises(TypeError, match="flat uint8 array"):
            stoker.imread(array, "RGB")


@pytest.mark.parametrize(
    ("size", "pillows"), [((20, 31), (31, 20)), ([9, 8], (8, 9)), (25, (41, 25)), (100, (166, 100))]
)
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_resizing_is_pillows(tmp_path, photo, size, pillows, suffix):
    photo.save(path := tmp_path / f"a.{suffix}")
    expected = np.asarray(Image.open(path).resize(pillows, Image.Resampling.BILINEAR))

    assert np.array_equal(stoker.imread(path, "RGB", size=size), expected)
    assert np.array_equal(stoker.imread(path, "BGR", size=size), expected[..., ::-1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_upright_as_in_opencv(tmp_path, photo, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo.save(path := str(tmp_path / "a.jpg"), exif=exif)

    assert np.array_equal(stoker.imread(path, "BGR"), cv2.imread(path))
    assert np.array_equal(stoker.imread(path, "RGB", exif=False), np.asarray(Image.open(path)))


def test_transparent_pixels_are_white_unless_alpha_is_dropped():
    Image.new("RGBA", (1, 1), (9, 8, 7, 0)).save(file := io.BytesIO(), "png")

    assert stoker.imread(file.getvalue(), "BGR").tolist() == [[[255, 255, 255]]]
    assert stoker.imread(file.getvalue(), "BGR", background=None).tolist() == [[[7, 8, 9]]]


def test_a_bad_file_is_named(tmp_path, photo):
    photo.save(path := tmp_path / "short.jpg")
    path.write_bytes(path.read_bytes()[:900])

    with pytest.raises(stoker.DataError, match=r"short\.jpg: .*cut short"):
        stoker.imread(path, "RGB")
    with pytest.raises(FileNotFoundError, match=r"absent\.jpg"):
        stoker.imread(tmp_path / "absent.jpg", "L")
    with pytest.raises(stoker.DataError, match="empty"):
        stoker.imread(b"", "L")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "mode"),
        ({"mode": 1}, "mode"),
        ({"mode": "RGB", "size": (1, 2, 3)}, "size"),
        ({"mode": "RGB", "size": 0}, "size"),
        ({"mode": "RGB", "pages": "rows"}, "pages"),
        ({"mode": "RGB", "version_1": True}, "version_1"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stoker.imread("a.jpg", **arguments)


def test_an_open_file_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match=r"read\(\)"):
        stoker.imread(io.BytesIO(), "RGB")
