import io
import json
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from stoker import DataError, Loader, SampleError, read_images
from stoker import transforms as T
from stoker.core.errors import Refusal
from stoker.kernels import pillow
from stoker.kernels.codecs.options import PixelOptions
from tests.kernels.codecs.files import noise, only_image, pasted, png, shown
from tests.kernels.jpegs import oriented
from tests.samples import assert_same, encoded, photo

STROKE = np.eye(8, dtype=np.uint8)


def drawings():
    """A black diagonal on transparent black, in every way that formats store transparency."""
    rgba = np.dstack([0 * STROKE] * 3 + [255 * STROKE])
    palette = Image.fromarray(STROKE)
    palette.putpalette([0] * 6)
    return {
        "rgba.png": encoded(rgba, "PNG"),
        "la.png": encoded(rgba[..., 2:], "PNG"),
        "palette.png": encoded(palette, "PNG", transparency=0),
        "palette.gif": encoded(palette, "GIF", transparency=0, optimize=False),
        "keyed.png": encoded(np.dstack([9 - 9 * STROKE] * 3), "PNG", transparency=(9, 9, 9)),
        "keyed grey.png": encoded(9 - 9 * STROKE, "PNG", transparency=9),
        "keyed 2 bits.png": png(1 - STROKE, 2, 0, tRNS=b"\0\1"),
        "keyed 4 bits.png": png(3 - 3 * STROKE, 4, 0, tRNS=b"\0\3"),
        "keyed deep.png": png(np.dstack([9 - 9 * STROKE] * 3), 16, 2, tRNS=b"\0\x09" * 3),
        "deep.png": png(rgba * np.uint16(257), 16, 6),
        "deep la.png": png(rgba[..., 2:] * np.uint16(257), 16, 4),
        "a.webp": encoded(rgba, "WEBP", lossless=True),
        "a.tif": encoded(rgba, "TIFF"),
        "la.tif": encoded(rgba[..., 2:], "TIFF"),
        "a.tga": encoded(rgba, "TGA"),
    }


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", drawings())
def test_black_strokes_on_transparency_are_black_on_white(tmp_path, name, mode):
    (tmp_path / name).write_bytes(drawings()[name])

    assert_same(only_image(tmp_path, mode=mode), np.dstack([255 - 255 * STROKE] * len(mode)))


@pytest.mark.parametrize("background", ["white", "black", "#102030", 7, (1, 2, 3)])
def test_partial_alpha_is_blended_as_pillow_pastes(tmp_path, background):
    picture = Image.fromarray(noise((9, 7, 4), "uint8"))
    picture.save(tmp_path / "a.png")
    canvas = Image.new("RGB", picture.size, (7, 7, 7) if background == 7 else background)
    canvas.paste(picture, mask=picture)

    assert_same(only_image(tmp_path, background=background), np.asarray(canvas))
    assert_same(only_image(tmp_path, background=background, mode="L")[..., 0], np.asarray(canvas.convert("L")))


def test_alpha_may_be_dropped_or_kept(tmp_path):
    pixels = noise((9, 7, 4), "uint8")
    Image.fromarray(pixels).save(tmp_path / "a.png")

    assert_same(only_image(tmp_path, background=None), pixels[..., :3])
    assert_same(only_image(tmp_path, mode=None), pixels)
    assert_same(only_image(tmp_path, mode="L", bands=3), pixels[..., 3:])


def test_a_white_drawing_does_not_vanish_on_white(tmp_path):
    white = np.full((8, 8, 3), 255, np.uint8)
    Image.fromarray(np.dstack([white, 255 * STROKE])).save(tmp_path / "a.png")
    Image.fromarray(np.dstack([white, 0 * STROKE])).save(tmp_path / "blank.png")

    with pytest.raises(SampleError, match="drawn in white") as error:
        only_image(tmp_path / "a.png")
    assert_same(only_image(tmp_path / "a.png", **pasted(error, "background"))[..., 0], 128 + 127 * STROKE)
    assert_same(only_image(tmp_path / "blank.png"), white)


def test_a_picture_under_an_alpha_of_zero_does_not_vanish(tmp_path):
    Image.fromarray(np.dstack([photo(8, 8), 0 * STROKE])).save(tmp_path / "a.png")

    with pytest.raises(SampleError, match="wholly transparent") as error:
        only_image(tmp_path)
    assert_same(only_image(tmp_path, **pasted(error, "background")), photo(8, 8))


def test_the_drop_in_keeps_pillows_pixels():
    content = encoded(noise((9, 7, 4), "uint8"), "PNG", exif=oriented(6))

    assert_same(pillow.decode(content, "pillow"), np.asarray(Image.open(io.BytesIO(content)).convert("RGB")))


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_a_deep_png_keeps_all_its_bits(tmp_path, channels, colour_type):
    values = noise((5, 7, channels), "uint16")
    (tmp_path / "a.png").write_bytes(png(values, 16, colour_type))

    assert_same(only_image(tmp_path, mode=None), values)
    assert_same(read_images(tmp_path, mode=None).transform(T.RandomHorizontalFlip(1))[0]["image"], values[:, ::-1])


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *[(suffix, dtype, count) for suffix in ("png", "tif") for dtype in ("uint8", "uint16") for count in (1, 3, 4)],
        *[(suffix, dtype, n) for suffix, n in [("pgm", 1), ("ppm", 3)] for dtype in ("uint8", "uint16")],
        *[("tif", dtype, 1) for dtype in ("int8", "int16", "int32", "float32", "float64")],
        *[("tif", "float32", 3), ("bmp", "uint8", 3)],
        *[("jp2", dtype, count) for dtype in ("uint8", "uint16") for count in (1, 3)],
    ],
)
def test_stored_values_equal_opencvs(tmp_path, suffix, dtype, channels):
    cv2 = pytest.importorskip("cv2")
    path = str(tmp_path / f"a.{suffix}")
    assert cv2.imwrite(path, noise((40, 33, channels), dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 5] * (suffix == "tif"))
    theirs = np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))

    assert_same(only_image(path, mode=None), theirs[..., [2, 1, 0, 3][:channels]] if channels > 1 else theirs)


@pytest.mark.parametrize("top", [1.04, 255, -0.5, np.nan])
def test_floats_have_one_scale_or_are_refused(tmp_path, top):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[0.5, 0.98]]))
    assert only_image(tmp_path, mode="L").ravel().tolist() == [128, 250]
    tifffile.imwrite(tmp_path / "b.tif", np.float32([[0.5, top]]))

    with pytest.raises(Refusal, match=r"b\.tif.*mode=None"):
        read_images(tmp_path)
    assert [sample["image"][0, 0, 0] for sample in read_images(tmp_path, mode=None)] == [0.5, 0.5]


def test_floats_that_rounding_took_past_the_ends_are_ordinary(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[-1e-4, 1.0001]]))

    assert only_image(tmp_path, mode="L").ravel().tolist() == [0, 255]


@pytest.mark.parametrize(("dtype", "value"), [("int16", -1000), ("int32", 256), ("uint32", 70_000)])
def test_whole_numbers_are_never_clipped(tmp_path, dtype, value):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, value]], dtype))

    with pytest.raises(Refusal, match="mode=None"):
        read_images(tmp_path)


def test_a_file_outside_the_sample_is_refused_when_read_and_never_replaced(tmp_path):
    for number in range(30):
        tifffile.imwrite(tmp_path / f"{number:02}.tif", np.float32([[0.5, 1.04 if number == 1 else 1]]))
    loader = Loader(read_images(tmp_path), 30, on_error="replace")

    with pytest.raises(SampleError, match=r"(?s)01\.tif.*mode=None"):
        list(loader)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_chooses_the_frame(tmp_path, kernels, format, orientation):
    (tmp_path / "a").write_bytes(encoded(photo(16, 24), format, exif=oriented(orientation)))
    stored = np.asarray(Image.open(io.BytesIO(encoded(photo(16, 24), format))))

    assert_same(only_image(tmp_path, exif=False), stored)
    assert_same(only_image(tmp_path, exif=True), shown(stored, orientation))


def test_fast_decoding_keeps_the_stored_frame_too(tmp_path, kernels):
    for name, orientation in [("a.jpg", 1), ("b.jpg", 6)]:
        (tmp_path / name).write_bytes(encoded(photo(65, 99), exif=oriented(orientation)))

    plain, turned = read_images(tmp_path, exif=False, fast_decode=True).transform(T.Resize(16))

    assert_same(turned["image"], plain["image"])


def test_bands_are_chosen_from_a_jpeg_too(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(16, 24)))

    assert_same(only_image(tmp_path, bands=[2, 1, 0]), only_image(tmp_path)[..., ::-1])


@pytest.mark.parametrize(
    "wrong",
    [
        {"exif": "yes"},
        {"background": "no colour"},
        {"background": 0.5},
        {"background": (0, 0, 256)},
        {"pages": 2},
        {"bands": []},
        {"bands": [0, 1]},
        {"bands": [-1]},
        {"mask_colors": {"red": 1}},
        {"mask_colors": {}},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(tmp_path, wrong):
    with pytest.raises((ValueError, TypeError), match=next(iter(wrong)).removesuffix("s")):
        read_images(tmp_path, **wrong)


def test_options_survive_json():
    options = PixelOptions(False, "red", "channels", np.arange(3), {(1, 2, 3): 1, np.uint8(0): 0}, True)

    assert PixelOptions(**json.loads(json.dumps(vars(options)))) == options


def test_a_cache_tells_the_options_apart(tmp_path):
    (tmp_path / "a.png").write_bytes(drawings()["rgba.png"])

    assert [read_images(tmp_path, background=level).cache()[0]["image"].max() for level in (9, 7)] == [9, 7]


def test_version_1_gives_the_pixels_of_the_first_release():
    options, deep = PixelOptions(version_1=True), noise((4, 4, 3), "uint16")

    assert pillow.decode(drawings()["rgba.png"], "RGB", options=options).max() == 0
    assert_same(pillow.decode(png(deep, 16, 2), None, options=options), (deep >> 8).astype(np.uint8))
    assert pillow.decode(encoded(np.float32([[3, 200]]), "TIFF"), "L", options=options).ravel().tolist() == [3, 200]


def test_an_intact_deep_jpeg_is_not_called_damaged():
    content = pytest.importorskip("imagecodecs").jpeg8_encode(noise((16, 16), "uint16") >> 4, bitspersample=12)

    with pytest.raises(Refusal, match="JPEG of 12 bits"):
        pillow.decode(bytes(content), None)
    with pytest.raises(DataError, match="header is damaged"):
        pillow.decode(encoded(photo(8, 8))[:3] + bytes(40), None)


@pytest.mark.parametrize(("bits", "opaque"), [(8, 1), (16, 1), (16, 255)])
def test_an_alpha_on_a_smaller_scale_does_not_blank_the_picture(tmp_path, bits, opaque):
    values = np.dstack([np.zeros((8, 8, 3), np.uint8), STROKE * np.uint8(opaque)])
    (tmp_path / "a.png").write_bytes(png(values, 16, 6) if bits == 16 else encoded(values, "PNG"))

    assert_same(only_image(tmp_path), np.dstack([255 - 255 * STROKE] * 3))


def test_an_unused_fourth_byte_is_no_alpha(tmp_path):
    pixels = np.dstack([photo(8, 8), 0 * STROKE])
    Image.fromarray(pixels).save(tmp_path / "a.tga")
    header = struct.pack("<IiiHHI20x4I52x", 108, 8, -8, 1, 32, 3, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    (tmp_path / "b.bmp").write_bytes(
        b"BM" + struct.pack("<I4xI", 378, 122) + header + pixels[..., [2, 1, 0, 3]].tobytes()
    )

    assert_same([sample["image"] for sample in read_images(tmp_path)], [photo(8, 8)] * 2)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_eight_bit_levels_in_sixteen_bits_do_not_come_out_black(tmp_path, suffix):
    levels = noise((8, 8), "uint8").astype(np.uint16)
    Image.fromarray(levels).save(tmp_path / f"a.{suffix}")

    with pytest.raises(Refusal, match="black") as error:
        read_images(tmp_path)
    assert_same(only_image(tmp_path, **pasted(error, "mode", 1))[..., 0], levels)

    Image.fromarray(levels * 257).save(tmp_path / f"b.{suffix}")
    assert [sample["image"].max() for sample in read_images(tmp_path)] == [1, 255]


@pytest.mark.parametrize("name", ["iCCP", "zTXt"])
@pytest.mark.parametrize("fault", ["large", "large and last", "checksum"])
def test_a_png_opens_whatever_its_notes_hold(tmp_path, name, fault):
    pixels, note = photo(8, 12), b"note\0\0" + zlib.compress(bytes(9 if fault == "checksum" else 2 << 20))
    content = bytearray(png(pixels, 8, 2, eXIf=oriented(6).tobytes()[6:], **{name: note}))
    start, stop = content.index(name.encode()) - 4, content.index(b"IDAT") - 4
    content[stop - 1] ^= fault == "checksum"
    if fault == "large and last":
        content = content[:start] + content[stop:-12] + content[start:stop] + content[-12:]
    (tmp_path / "a.png").write_bytes(content)
    (tmp_path / "cut.png").write_bytes(content[: content.index(b"IDAT") + 40])

    assert_same(only_image(tmp_path / "a.png"), np.rot90(pixels, -1))
    with pytest.raises(SampleError, match="damaged"):
        only_image(tmp_path / "cut.png")


def test_the_still_of_an_animated_png_is_no_frame(tmp_path):
    still, *frames = (Image.new("L", (4, 4), level) for level in (10, 100, 200))
    still.save(tmp_path / "a.png", save_all=True, default_image=True, append_images=frames)

    assert [sample["image"].max() for sample in read_images(tmp_path, pages="rows")] == [100, 200]


@pytest.mark.parametrize(("bits", "levels"), [(8, [0, 255]), (4, [0, 255]), (1, [0, 255]), (4, range(16))])
def test_a_bmp_with_a_grey_palette(tmp_path, bits, levels):
    levels = np.array(levels, np.uint8)
    indices = noise((4, 32), "uint8") % len(levels)
    rows = np.packbits(np.unpackbits(indices[::-1, :, None], axis=-1)[..., 8 - bits :]).tobytes()
    header = struct.pack("<IiiHHIIiiII", 40, 32, 4, 1, bits, 0, 0, 0, 0, len(levels), 0) + levels.repeat(4).tobytes()
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<III", 0, 0, 14 + len(header)) + header + rows)

    assert_same(only_image(tmp_path, mode="L")[..., 0], levels[indices])


@pytest.mark.parametrize("form", ["plain", "planar", "alpha", "deep", "icc"])
def test_red_in_lab_is_red(tmp_path, form):
    lab = np.full((8, 8, 3), (138, 81, 70), np.uint8)
    stored, options = {
        "plain": (lab, {}),
        "planar": (lab.transpose(2, 0, 1), {"planarconfig": "separate"}),
        "alpha": (np.dstack([lab, np.full((8, 8), 255, np.uint8)]), {"extrasamples": [2]}),
        "deep": (lab * np.uint16(256), {}),
        "icc": (lab + np.uint8([0, 128, 128]), {"photometric": "icclab"}),
    }[form]
    tifffile.imwrite(tmp_path / "a.tif", stored, **{"photometric": "cielab", **options})

    assert np.abs(only_image(tmp_path) - np.array([255, 0, 0])).max() < 8
    assert_same(only_image(tmp_path, mode=None), lab if form == "planar" else stored)
