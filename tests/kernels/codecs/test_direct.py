"""Files that are decoded directly give what Pillow gives, and fail as it fails."""

import importlib.util
import io
import struct
import warnings
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

from stoker import Loader, read_images
from stoker.dataset.sources.masks import masks_in
from stoker.doctor.data.scanning.encoded import look_at
from stoker.kernels import native, pillow
from stoker.kernels.codecs.direct.opening import direct_pixels, headers, still_of
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.encoded import Encoded
from tests.kernels.codecs.files import noise, png
from tests.kernels.jpegs import oriented, photo
from tests.kernels.references import by_pillow, decoded, random_moves
from tests.samples import encoded

pytestmark = pytest.mark.skipif(native.chosen() == "plain", reason="the plain twin is Pillow itself")

#: By the bytes of a pixel.
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
WAYS = [
    *((mode, PixelOptions()) for mode in ("RGB", "L", None, "pillow", "index")),
    ("RGB", PixelOptions(background=None, exif=False)),
    ("L", PixelOptions(background=None)),
    ("L", PixelOptions(bands=[0])),
    ("RGB", PixelOptions(version_1=True)),
]


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def of_scanlines(lines, width, step, before=b"", behind=b"", piece=1 << 20):
    """A PNG whose inflated data is `lines`. Any bytes behind a known filter are some picture."""
    header, stream = struct.pack(">IIBBBBB", width, len(lines), 8, COLOUR_TYPES[step], 0, 0, 0), zlib.compress(lines)
    data = b"".join(chunk(b"IDAT", stream[at : at + piece]) for at in range(0, len(stream), piece))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + data + behind + chunk(b"IEND")


def scanlines(rng, height, width, step, filters=range(5)):
    # Small differences make ties in Paeth's choice, and large ones overflow.
    reach = rng.choice([1, 3, 128])
    lines = rng.integers(-reach, reach + 1, (height, 1 + width * step)).astype(np.uint8)
    lines[:, 0] = rng.choice(filters, height)
    return lines


def annotated(before=b"", behind=b""):
    return of_scanlines(scanlines(np.random.default_rng(0), 9, 14, 3), 14, 3, before, behind, piece=50)


def regular_files():
    colours, palette = np.asarray(photo(37, 50)), noise(768, "uint8").tobytes()
    clear = np.dstack([colours, noise((37, 50), "uint8")])
    for bits in (1, 2, 4, 8):
        values = noise((11, 13), "uint8") >> (8 - bits)
        yield png(values, bits, 0)
        yield png(values, bits, 0, tRNS=b"\0\1")
        yield png(values, bits, 3, PLTE=palette[: 3 << bits])
        yield png(values, bits, 3, PLTE=palette[:6], tRNS=b"\x80")
    yield png(noise((11, 13), "uint16"), 16, 0)
    yield png(colours, 8, 2, tRNS=colours[0, 0].astype(">u2").tobytes())
    for pixels in (colours, colours[..., 0], clear, clear[..., 2:]):
        yield encoded(pixels, "PNG")
    yield annotated(chunk(b"gAMA", b"\0\1\0\0") + chunk(b"tEXt", b"Title\0x"), chunk(b"tEXt", b"date:create\0y"))
    for subsampling in (0, 1, 2):
        yield encoded(colours, "JPEG", progressive=True, subsampling=subsampling)
    yield encoded(colours[..., 0], "JPEG", progressive=True, restart_marker_blocks=3)
    yield encoded(colours, "JPEG", progressive=True, keep_rgb=True, xmp=b'tiff:Orientation="6"')
    for pixels, lossless in [(colours, False), (colours, True), (clear, False), (clear, True)]:
        yield encoded(pixels, "WEBP", lossless=lossless, method=0)
    for format, orientation in [("PNG", 6), ("JPEG", 3), ("WEBP", 8)]:
        yield encoded(colours, format, exif=oriented(orientation), progressive=True)
    for pixels in (colours, colours[..., 0]):
        yield (bmp := encoded(pixels, "BMP"))
        # Its rows run from the top down.
        yield bmp[:22] + struct.pack("<i", -37) + bmp[26:]
    Image.fromarray(colours).quantize(40).save(file := io.BytesIO(), "BMP")
    yield file.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def plain_tiffs():
    for dtype in ("uint8", "uint16"):
        colours, bands = noise((9, 14, 3), dtype), noise((9, 14, 5), dtype)
        for options in [{}, {"rowsperstrip": 2}, {"compression": "zlib", "predictor": True, "rowsperstrip": 4}]:
            yield tiff(colours, photometric="rgb", **options)
            yield tiff(colours[..., 0], **options)
            yield tiff(bands, photometric="minisblack", planarconfig="contig", **options)
        yield encoded(colours[..., 0], "TIFF")
    yield encoded(noise((9, 14, 3), "uint8"), "TIFF", compression="tiff_adobe_deflate")
    if importlib.util.find_spec("imagecodecs"):
        yield encoded(noise((9, 14, 3), "uint8"), "TIFF", compression="tiff_lzw")


def test_plain_tiffs_are_read_directly_and_mean_what_they_did():
    for number, content in enumerate(plain_tiffs()):
        assert np.array_equal(still_of(content).whole(), np.atleast_3d(tifffile.imread(io.BytesIO(content)))), number
        assert_as_through_pillow(content, [*WAYS, (None, PixelOptions(pages="HWC"))], number)
        assert_as_through_pillow(content[:-9], WAYS[:3], number)


def test_other_tiffs_are_left_to_tifffile():
    grey, turned = noise((9, 14), "uint8"), [(274, "H", 1, 6)]
    contents = [tiff(grey, photometric="miniswhite"), tiff(grey, extratags=turned), tiff(grey.view(np.int8))]
    contents += [tiff(np.stack([grey] * 2)), tiff(grey[None]), tiff(grey, tile=(16, 16)), tiff(grey, imagej=True)]
    contents += [tiff(np.stack([grey] * 3), photometric="rgb"), tiff(np.dstack([grey] * 4), photometric="rgb")]

    assert [still_of(content) for content in contents] == [None] * len(contents)


def test_a_jpegs_header_gives_its_size_and_orientation():
    for exif, orientation in [(b"", 1), (oriented(6), 6)]:
        count, (page,) = headers(encoded(np.asarray(photo(9, 14)), "JPEG", exif=exif), PixelOptions(), None)

        assert (count, page.size, page.orientation) == (1, (9, 14), orientation)


def irregular_files():
    frames = [Image.fromarray(noise((9, 14, 3), "uint8", seed)) for seed in range(2)]
    for format in ("PNG", "WEBP"):
        frames[0].save(file := io.BytesIO(), format, save_all=True, append_images=frames[1:])
        yield file.getvalue()
    yield png(noise((5, 7, 3), "uint16"), 16, 2)
    yield png(noise((5, 7), "uint8"), 8, 3)
    yield annotated(behind=chunk(b"eXIf", b"MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"))
    yield annotated(behind=chunk(b"tEXt", b'XML:com.adobe.xmp\0tiff:Orientation="6"'))
    yield annotated(behind=chunk(b"tRNS", b"\0"))
    yield annotated(before=chunk(b"tEXt", b"interlace\0yes"))
    yield annotated(before=chunk(b"gAMA", b"\0\1\0\0")[:-1] + b"?")
    yield annotated(before=chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(2 << 20))))
    yield annotated()[:-12]
    frames[0].convert("CMYK").save(file := io.BytesIO(), "JPEG", progressive=True)
    yield file.getvalue()


def outcome(call, *arguments, **options):
    """Pixels or an error, in a form that compares."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pixels = call(*arguments, **options)
    except Exception as error:
        return type(error), str(error).partition("<_io.BytesIO")[0]
    return pixels.dtype, pixels.shape, pixels.tobytes()


def ours(content, mode, options, moves=()):
    return decoded([content], moves, mode=mode, options=options)[0][0]


def assert_as_through_pillow(content, ways=WAYS, note=None):
    for mode, options in ways:
        expected = outcome(pillow.decode, content, mode, options=options)
        assert outcome(ours, content, mode, options) == expected, (note, mode, options)


def mask_of(item):
    return next(masks_in(item, None, PixelOptions(), (), [0]))[1]


@pytest.mark.parametrize("step", COLOUR_TYPES)
def test_every_filter_is_undone_at_any_size_and_in_any_box(step):
    rng = np.random.default_rng(step)
    for _ in range(150):
        height, width = rng.integers(1, [50, 90]).tolist()
        filters = [range(5), [4], [2, 3, 4], [0, 0, 0, 1], [3]][rng.integers(5)]
        content = of_scanlines(scanlines(rng, height, width, step, filters), width, step, piece=rng.integers(9, 9000))
        expected, still = np.atleast_3d(np.asarray(Image.open(io.BytesIO(content)))), still_of(content)
        top, bottom = sorted(rng.integers(0, height + 1, 2).tolist())
        box = np.s_[top:bottom, : (right := int(rng.integers(width + 1)))]

        assert np.array_equal(still.whole(), expected)
        assert np.array_equal(still.read(still, (top, bottom, right))[box], expected[box])


def test_regular_files_are_decoded_directly_and_mean_what_they_did():
    for number, content in enumerate(regular_files()):
        assert still_of(content).whole() is not None, number
        assert_as_through_pillow(content, note=number)
        # An open file goes to Pillow.
        assert outcome(mask_of, content) == outcome(mask_of, io.BytesIO(content))
        if (pixels := direct_pixels(content)) is not None:
            assert outcome(lambda pixels=pixels: pixels) == outcome(np.asarray, Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("mode", ["RGB", "pillow"])
def test_sizes_from_headers_are_those_of_the_pixels(mode):
    contents = [*regular_files(), encoded(np.asarray(photo(9, 14)), "TIFF", exif=oriented(6))]

    sizes = Encoded(contents, mode).sizes(np.arange(len(contents)))

    assert sizes.tolist() == [list(outcome(pillow.decode, content, mode)[1][:2]) for content in contents]


def test_irregular_files_are_left_to_pillow():
    for number, content in enumerate(irregular_files()):
        assert direct_pixels(content) is None, number
        assert_as_through_pillow(content, note=number)


def test_a_crop_is_the_same_although_less_is_decoded():
    rng, picture = np.random.default_rng(0), Image.fromarray(np.asarray(photo(150, 61)))
    contents = [encoded(np.asarray(picture), format) for format in ("PNG", "WEBP")]
    picture.quantize(40).save(file := io.BytesIO(), "PNG")
    contents += [file.getvalue(), encoded(np.asarray(picture.convert("L")), "PNG")]
    for options in [{"subsampling": 0}, {"subsampling": 2}, {"restart_marker_rows": 1}, {"quality": 5}]:
        contents.append(encoded(np.asarray(picture), "JPEG", progressive=True, **options))
    # Without its last scans, libjpeg smooths each block with those below it.
    contents.append(b"\xff\xda".join(contents[-1].split(b"\xff\xda")[:2]) + b"\xff\xd9")
    cases = [[("crop", 0, 0, bottom, 61)] for bottom in range(1, 50)] + [random_moves(rng, 150, 61) for _ in range(40)]
    expected = [Image.open(io.BytesIO(content)).convert("RGB") for content in contents]

    for moves in cases:
        for number, pixels in enumerate(decoded(contents, moves)[0]):
            assert np.array_equal(pixels, by_pillow(expected[number], moves)), (number, moves)


@pytest.mark.parametrize("lenient", [False, True])
def test_damage_anywhere_gives_pillows_pixels_or_error_even_outside_the_crop(lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    rng, kinds = np.random.default_rng(lenient), set()
    for number, intact in enumerate(regular_files()):
        for _ in range(8 if intact.startswith(b"\x89") else 30):
            content, at = bytearray(intact), int(rng.integers(len(intact)))
            content[at : at + int(rng.choice([1, 1, 1, 9, len(intact)]))] = [rng.choice([255, rng.integers(256)])]
            content, mode = bytes(content), str(rng.choice(["RGB", "pillow"]))
            expected = outcome(lambda c=content, m=mode: pillow.decode(c, m)[:1, :1])
            assert outcome(ours, content, mode, PixelOptions(), [("crop", 0, 0, 1, 1)]) == expected, (number, at)
            assert_as_through_pillow(content, [(mode, PixelOptions())], (number, at))
            kinds.add(len(expected))
    assert kinds == {2, 3}


@pytest.mark.parametrize("fault", ["filter", "short", "long"])
def test_scanlines_that_are_wrong_under_a_right_checksum_are_left_to_pillow(fault):
    lines = scanlines(np.random.default_rng(0), 40, 6, 3)
    lines[-1, 0] = 5 if fault == "filter" else 0
    content = of_scanlines(lines, {"filter": 6, "short": 7, "long": 5}[fault], 3)

    assert still_of(content).read(still_of(content), (0, 1, 1)) is None
    assert_as_through_pillow(content)


def test_the_pixel_limit_and_its_warning_hold(monkeypatch):
    contents = [encoded(np.asarray(photo(10, 10)), format, progressive=True) for format in ("PNG", "JPEG", "WEBP")]
    for content in contents:
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 99)
        with pytest.warns(Image.DecompressionBombWarning):
            decoded([content])
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 49)
        assert "more than the limit of 98 pixels" in outcome(ours, content, "RGB", PixelOptions())[1]


def test_the_doctor_sees_a_png_upright_whatever_tells_its_orientation():
    texts = [chunk(b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0tiff:Orientation="%d"' % turn) for turn in (1, 6)]
    contents = [annotated(before=texts[0]), annotated(before=texts[1]), annotated(behind=texts[1])]

    assert [look.size for look in look_at(contents, Encoded(contents))] == [(9, 14), (14, 9), (14, 9)]


def test_files_that_inflate_far_are_not_all_held_at_their_full_size():
    contents = [encoded(np.zeros((2000, 2000), np.uint8), "PNG")] * 20

    groups = [rows.tolist() for rows, _ in Encoded(contents).groups(np.arange(20))]

    assert [row for rows in groups for row in rows] == list(range(20))
    assert max(map(len, groups)) <= 3


def test_stats_name_each_decoder(tmp_path):
    pixels = np.asarray(photo(16, 16))
    for name, format in [("a.png", "PNG"), ("b.jpg", "JPEG"), ("c.webp", "WEBP"), ("d.bmp", "BMP")]:
        (tmp_path / name).write_bytes(encoded(pixels, format, progressive=True))
    (tmp_path / "e.png").write_bytes(encoded(np.dstack([pixels, pixels[..., 0]]), "PNG"))
    (tmp_path / "f.png").write_bytes(png(noise((16, 16, 3), "uint16"), 16, 2))
    loader = Loader(read_images(tmp_path, labels=False), 6, fields="image")

    list(loader)

    assert loader.stats.decoded == {"libdeflate": 2, "libwebp": 1, "numpy": 1, "pillow": 2}


def test_real_files_mean_what_they_did(shared):
    suffixes = (".png", ".webp", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
    paths = [path for path in sorted(shared.rglob("*")) if path.suffix.lower() in suffixes]
    direct = [(path, content) for path in paths if still_of(content := path.read_bytes())]

    assert len(direct) > 300
    for path, content in direct:
        is_small = len(content) < 10_000
        assert_as_through_pillow(content, WAYS[:4] if is_small else WAYS[:1], path)
        if is_small:
            assert outcome(mask_of, content) == outcome(mask_of, io.BytesIO(content)), path
