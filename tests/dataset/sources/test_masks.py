import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from stoker import Loader, SampleError, read_images
from stoker import transforms as T
from stoker.core.errors import Refusal
from tests.kernels.codecs.files import assert_aligned, corner, noise, pasted, photo_of, png, shown
from tests.kernels.jpegs import oriented
from tests.samples import assert_same, encoded, photo

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 160, 255)], np.uint8)


@pytest.fixture
def read(tmp_path):
    """Opens a folder of these masks. Each is a file's content, or pixels to save as a PNG."""

    def read(*masks, picture=None, **options):
        for folder in ("images", "masks"):
            (tmp_path / folder).mkdir(exist_ok=True)
        for number, mask in enumerate(masks):
            (tmp_path / f"images/{number:02}.img").write_bytes(picture or encoded(photo(40, 60)))
            (tmp_path / f"masks/{number:02}.png").write_bytes(mask if isinstance(mask, bytes) else encoded(mask, "PNG"))
        return read_images(tmp_path / "images", masks=tmp_path / "masks", **options)

    return read


def disc(value=255, scale=1):
    canvas = Image.new("L", (60 * scale, 40 * scale))
    ImageDraw.Draw(canvas).ellipse([scale * side for side in (15, 5, 45, 35)], value)
    return np.asarray(canvas)


def three_classes():
    return np.where(corner(40, 60), 1, disc(2)).astype(np.uint8)


def paletted(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.uint8(colours).tobytes())
    return encoded(picture, "PNG")


def tiff(tmp_path, values, **options):
    tifffile.imwrite(tmp_path / "scratch.tif", values, **options)
    return (tmp_path / "scratch.tif").read_bytes()


@pytest.mark.parametrize("exif", [None, True, False])
@pytest.mark.parametrize("drawn", ["stored", "upright", "tagged"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_mask_that_fits_one_frame_is_aligned(read, format, orientation, drawn, exif):
    stored = corner(40, 60)
    tagged = encoded(stored, "PNG", exif=oriented(orientation))
    mask = {"stored": stored, "upright": shown(stored, orientation), "tagged": tagged}[drawn]

    data = read(mask, picture=photo_of(stored, orientation, format), exif=exif)

    assert data[0]["mask"].shape == ((40, 60) if exif is False else (60, 40))
    assert_aligned(data[0]["image"], data[0]["mask"])
    assert_same(data.select("mask")[0]["mask"], data[0]["mask"])


@pytest.mark.parametrize(("orientation", "width"), [(2, 60), (3, 60), (4, 60), (3, 40), (6, 40), (8, 40)])
def test_a_mask_that_fits_both_frames_is_refused_until_exif_says(read, orientation, width):
    stored = corner(40, width)
    picture = photo_of(stored, orientation)

    with pytest.raises(Refusal, match=r"masks/00\.png.*exif=") as error:
        read(stored, picture=picture)
    for number, mask in enumerate([shown(stored, orientation), stored]):
        sample = read(mask, picture=picture, **pasted(error, "exif", number))[0]
        assert_aligned(sample["image"], sample["mask"])

    sample = read(encoded(stored, "PNG", exif=oriented(orientation)), picture=picture)[0]
    assert_aligned(sample["image"], sample["mask"])


def test_a_turned_photo_outside_the_sample_is_refused_when_read(read, tmp_path):
    data = read(*[corner(40, 60)] * 30)
    (tmp_path / "images/01.img").write_bytes(photo_of(corner(40, 60), 3))

    with pytest.raises(SampleError, match=r"(?s)01\.png.*exif="):
        list(Loader(data, 30, on_error="replace"))


@pytest.mark.parametrize("size", [(60, 40), (40, 40), (40, 56)])
def test_a_mask_of_another_shape_is_refused(read, size):
    with pytest.raises(Refusal, match="another shape") as error:
        read(corner(*size))

    assert_same(read(corner(*size), **pasted(error, "stretch_masks"))[0]["mask"], corner(40, 60))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("size", [(20, 30), (80, 120), (13, 20), (27, 40)])
def test_a_mask_at_another_scale_is_fine(read, size, orientation):
    data = read(corner(*size), picture=photo_of(corner(40, 60), orientation)).transform(T.Resize((32, 32)))

    assert ((data[0]["image"][..., 0] > 127) == data[0]["mask"]).mean() > 0.95


def test_a_table_of_turned_photos_with_masks(read, tmp_path):
    read(corner(40, 60), corner(40, 60), picture=photo_of(corner(40, 60), 6))

    sample = read_images({"file": ["01"]}, path="file", root=tmp_path / "images", masks=tmp_path / "masks")[0]

    assert_aligned(sample["image"], sample["mask"])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("format", "quality"), [("JPEG", 30), ("JPEG", 75), ("JPEG", 100), ("WEBP", 75)])
def test_a_lossy_mask_is_refused_until_its_values_are_given(read, format, quality, channels):
    mask = encoded(np.dstack([disc()] * channels).squeeze(), format, quality=quality)

    with pytest.raises(Refusal, match="changes its values") as error:
        read(mask)

    assert_same(read(mask, **pasted(error, "mask_colors"))[0]["mask"], disc(1))


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize(
    "colours",
    [[(0, 0, 0), (0, 128, 0), (128, 0, 0)], [(0, 0, 0), (70, 130, 180), (220, 20, 60)], [0, 100, 200]],
    ids=str,
)
def test_the_advice_for_a_jpeg_mask_has_the_colours_of_its_small_objects(read, colours, quality):
    drawn = np.zeros((40, 60), np.uint8)
    drawn[5:26, 5:26], drawn[19:35, 35:55] = 2, 1
    mask = encoded(np.uint8(colours)[drawn], quality=quality)

    with pytest.raises(Refusal, match="changes its values") as error:
        read(mask)

    assert len(pasted(error, "mask_colors")["mask_colors"]) == 3
    assert (read(mask, **pasted(error, "mask_colors"))[0]["mask"] == drawn).mean() > 0.98


@pytest.mark.parametrize(("colour", "number"), [((0, 0, 0), 0), ((128, 0, 0), 1), ((100, 100, 100), 1)])
def test_the_advice_for_a_jpeg_mask_of_one_colour(read, colour, number):
    mask = encoded(np.full((40, 60, 3), colour, np.uint8))

    with pytest.raises(Refusal, match="changes its values") as error:
        read(mask)

    assert (read(mask, **pasted(error, "mask_colors"))[0]["mask"] == number).all()


def test_a_colour_that_grey_keys_lack_is_named_as_a_colour(read):
    with pytest.raises(Refusal, match=r"holds \(12\d, \d, \d\)"):
        read(encoded(np.uint8([(0, 0, 0), (128, 0, 0)])[disc(1)], quality=95), mask_colors={0: 0, 255: 1})


def test_class_numbers_do_not_survive_jpeg(read):
    with pytest.raises(Refusal, match="this close"):
        read(encoded(three_classes(), quality=95))
    with pytest.raises(Refusal, match="values 1 apart"):
        read(encoded(three_classes()), mask_colors={0: 0, 1: 1, 2: 2})
    with pytest.raises(Refusal, match="mask_colors lacks"):
        read(encoded(three_classes() * 127), mask_colors={0: 0, 255: 1})


def test_a_jpeg_mask_of_two_low_values_is_not_emptied(read):
    with pytest.raises(Refusal, match="mask_colors"):
        read(encoded(disc(1), quality=100), mask_colors={0: 0, 255: 1})
    with pytest.raises(Refusal, match="holds 15"):
        read(encoded(disc(15) | corner(40, 60) * 255, quality=95), mask_colors={0: 0, 255: 1})
    assert not read(encoded(disc(0)), mask_colors={0: 0, 255: 1})[0]["mask"].any()


def blurred_discs():
    large = Image.fromarray(disc(scale=4))
    return {
        "bilinear": np.asarray(large.resize((60, 40), Image.Resampling.BILINEAR)),
        "lanczos": np.asarray(large.resize((60, 40), Image.Resampling.LANCZOS)),
        "box": np.asarray(
            Image.fromarray(np.pad(np.full((41, 61), 255, np.uint8), 19)).resize((60, 40), Image.BILINEAR)
        ),
        "horizon": np.interp(np.arange(40)[:, None] - np.sin(np.arange(60) / 9), [19, 21], [0, 255]).astype(np.uint8),
        "once a JPEG": np.asarray(Image.open(io.BytesIO(encoded(disc())))),
        "once a fine JPEG": np.asarray(Image.open(io.BytesIO(encoded(disc(), quality=95)))),
    }


@pytest.mark.parametrize("name", blurred_discs())
def test_blurred_edges_are_no_classes(read, name):
    mask = blurred_discs()[name]

    with pytest.raises(Refusal, match="blurred") as error:
        read(mask)

    assert_same(read(mask, **pasted(error, "mask_colors"))[0]["mask"], (mask > 127).astype(np.uint8))
    assert_same(read(mask, **pasted(error, "mask_colors", 1))[0]["mask"], mask)


def test_class_numbers_that_were_resized_smoothly(read):
    with pytest.raises(Refusal, match="blurred"):
        read(np.asarray(Image.fromarray(disc(15, scale=3)).resize((60, 40), Image.Resampling.BILINEAR)))


def sharp_masks():
    rng = np.random.default_rng(0)
    dots, lines = np.zeros((2, 40, 60), np.uint8)
    dots[::3, ::3] = rng.integers(1, 256, (14, 20))
    lines[:, ::6] = np.arange(10) * 25
    nuclei = np.zeros((40, 60), np.uint8)
    for number, (row, column) in enumerate(rng.integers(0, (37, 57), (100, 2)), 1):
        nuclei[row : row + 4, column : column + 4] = number
    return {
        "nuclei": nuclei,
        "one of each": np.pad(np.arange(9, dtype=np.uint8)[None] * 25, ((0, 39), (0, 51))),
        "outlined": np.where(disc() != np.roll(disc(), 1, 1), 255, three_classes()).astype(np.uint8),
        "trimap": three_classes() * 127,
        "instances": np.arange(150, dtype=np.uint8).reshape(10, 15).repeat(4, 0).repeat(4, 1),
        "dots": dots,
        "lines": lines,
        "noise": noise((40, 60), "uint8"),
        "deep": three_classes() * np.uint16(26_001),
    }


@pytest.mark.parametrize("name", sharp_masks())
def test_sharp_masks_keep_their_numbers(read, name):
    assert_same(read(sharp_masks()[name])[0]["mask"], sharp_masks()[name])


def test_grey_of_every_depth_keeps_its_numbers(read):
    deep = three_classes() * np.uint16(300) + 1

    assert_same(read(png(np.dstack([deep] * 3), 16, 2))[0]["mask"], deep)
    assert_same(read(encoded(three_classes(), "WEBP", lossless=True))[0]["mask"], three_classes())
    assert_same(read(png(disc(1), 1, 0))[0]["mask"], disc(1))
    for bits in (2, 4):
        assert_same(read(png(three_classes(), bits, 0))[0]["mask"], three_classes())


def test_deep_colours_that_differ_only_in_their_low_bits(read):
    colours = [(256, 0, 0), (257, 0, 0), (256, 0, 1)]
    mask = png(np.array(colours)[three_classes()], 16, 2)

    assert_same(read(mask, mask_colors={c: n for n, c in enumerate(colours)})[0]["mask"], three_classes())


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "int32", "float32"])
@pytest.mark.parametrize("photometric", [None, "miniswhite", "minisblack"])
def test_a_tiff_mask_has_its_stored_values_whichever_is_white(read, tmp_path, photometric, dtype):
    mask = read(tiff(tmp_path, disc(1).astype(dtype), photometric=photometric))[0]["mask"]

    assert_same(mask, disc(1).astype("uint8" if dtype == "bool" else dtype))


@pytest.mark.parametrize("saved", ["RGB", "RGBA", "palette", "JPEG"])
def test_colours_become_classes(read, saved):
    pixels = COLOURS[three_classes()]
    mask = {
        "RGB": pixels,
        "RGBA": np.dstack([pixels, np.full((40, 60), 255, np.uint8)]),
        "palette": paletted(2 - three_classes(), COLOURS[::-1]),
        "JPEG": encoded(pixels, quality=90),
    }[saved]

    found = read(mask, mask_colors=dict(zip(map(tuple, COLOURS.tolist()), [0, 7, -100], strict=True)))[0]["mask"]

    assert (found == np.array([0, 7, -100])[three_classes()]).mean() >= (0.99 if saved == "JPEG" else 1)


def test_the_advice_for_numbers_in_one_channel_keeps_them(read):
    masks = [np.array([(0, 0, 0), (7, 0, 0), (last, 0, 0)], np.uint8)[three_classes()] for last in (10, 22)]
    with pytest.raises(Refusal, match="one channel") as error:
        read(*masks)

    for sample, mask in zip(read(*masks, **pasted(error, "mask_colors", 1)), masks, strict=True):
        assert np.array_equal(sample["mask"], mask[..., 0])


def test_colours_without_a_class_are_refused(read):
    with pytest.raises(Refusal, match="has colours") as error:
        read(COLOURS[three_classes()])
    assert len(np.unique(read(COLOURS[three_classes()], **pasted(error, "mask_colors"))[0]["mask"])) == 3

    with pytest.raises(Refusal, match=r"holds \(0, 160, 255\), which mask_colors lacks"):
        read(COLOURS[three_classes()], mask_colors={(0, 0, 0): 0, (255, 0, 0): 1})


@pytest.mark.parametrize("level", [0, 255])
def test_a_mask_drawn_in_its_transparency(read, level):
    mask = np.dstack([np.full((40, 60, 3), level, np.uint8), disc()])

    with pytest.raises(Refusal, match="transparency") as error:
        read(mask)

    assert_same(read(mask, **pasted(error, "mask_colors"))[0]["mask"], disc(1))
    assert_same(read(np.dstack([disc(3), disc()]))[0]["mask"], disc(3))


@pytest.mark.parametrize(
    "other", [disc(1), disc(1) > 0, disc(254), disc(1) * np.uint16(65535)], ids=["1", "bit", "254", "65535"]
)
def test_masks_that_mark_their_object_differently(read, other):
    with pytest.raises(Refusal, match="marks its object") as error:
        read(other, disc(255))

    assert_same([s["mask"] for s in read(other, disc(255), **pasted(error, "mask_colors"))], [disc(1)] * 2)
    assert len(list(read(other, disc(0), other))) == 3
    assert len(list(read(disc(1), disc(255), disc(1) | corner(40, 60) * 255))) == 3


@pytest.mark.parametrize("levels", [(0, 127, 255), (0, 128, 255), (0, 100, 200), (0, 85, 170, 255)])
def test_class_numbers_beside_the_same_classes_as_grey_levels(read, levels):
    numbers = (np.arange(60) * len(levels) // 60 + np.zeros((40, 1))).astype(np.uint8)
    grey = np.array(levels, np.uint8)[numbers]

    with pytest.raises(Refusal, match="marks its objects") as error:
        read(numbers, grey)

    assert_same([s["mask"] for s in read(numbers, grey, **pasted(error, "mask_colors"))], [numbers] * 2)
    assert_same([s["mask"] for s in read(numbers, grey, **pasted(error, "mask_colors", 1))], [numbers, grey])
    with pytest.raises(SampleError, match="marks its objects"):
        list(read(*[numbers] * 7, grey, numbers))


@pytest.mark.parametrize(
    "values", [[(1, 2), (255, 255)], [(1, 2), (40, 255)], [(1, 2), (20, 40)], [(1, 2), (127, 255), (2, 127)]]
)
def test_masks_of_high_and_of_low_classes_are_one_dataset(read, values):
    masks = [np.array([0, *pair], np.uint8)[three_classes()] for pair in values]

    assert_same([sample["mask"] for sample in read(*masks)], masks)


def test_palettes_that_number_one_colour_differently(read):
    masks = paletted(three_classes(), COLOURS), paletted(2 - three_classes(), COLOURS[::-1])

    with pytest.raises(Refusal, match="palette") as error:
        read(*masks)
    first, second = read(*masks, **pasted(error, "mask_colors"))

    assert_same(first["mask"], second["mask"])
    decorated = [paletted(three_classes(), noise((256, 3), "uint8", seed)) for seed in range(2)]
    assert_same([sample["mask"] for sample in read(*decorated)], [three_classes()] * 2)


def test_each_page_has_its_own_mask(read, tmp_path):
    stack = np.stack([disc(value) for value in range(1, 6)])
    files = {"picture": tiff(tmp_path, stack), "mode": "L"}

    for pages, column, count in [("rows", "image", 5), ("volume", "volume", 1)]:
        (batch,) = Loader(read(tiff(tmp_path, stack), pages=pages, **files), 5, shuffle=True)
        assert len(batch["mask"]) == count
        assert_same(batch["mask"], batch[column][..., 0])
        with pytest.raises(Refusal, match="mask has 2 pages, and its picture 5"):
            read(tiff(tmp_path, stack[:2]), pages=pages, **files)
    assert_same(read(disc(1), picture=files["picture"], mode=None, pages="channels")[0]["mask"], disc(1))


def test_a_damaged_mask_waits_for_its_batch(read):
    data = read(disc(1), encoded(disc(1), "PNG")[:70])

    with pytest.raises(SampleError, match=r"(?s)01\.png.*damaged"):
        data[1]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("seg-membrane/image", "seg-membrane/label"),
        ("seg-voc-palette/JPEGImages", "seg-voc-palette/SegmentationClass"),
        ("seg-voc-palette/JPEGImages", "seg-voc-palette/SegmentationObject"),
        ("seg-wbc/Dataset 1/*.bmp", "seg-wbc/Dataset 1/*.png"),
        ("png-photos/camvid/train", "png-photos/camvid/trainannot"),
    ],
)
def test_real_masks_are_as_pillow_reads_them(shared, images, masks):
    files = sorted(shared.glob(masks if "*" in masks else f"{masks}/*.png"))
    expected = {path.stem: np.asarray(Image.open(path)) for path in files}

    for sample in read_images(shared / images, masks=shared / masks).select("path", "mask"):
        assert_same(sample["mask"], expected[sample["path"].rpartition(".")[0]])


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_blurred_edges_in_a_palette_are_no_classes(read, format):
    soft = blurred_discs()["bilinear"]
    mask = encoded(Image.fromarray(soft).convert("P"), format)

    with pytest.raises(Refusal, match="blurred") as error:
        read(mask)

    assert_same(read(mask, **pasted(error, "mask_colors"))[0]["mask"], (soft > 127).astype(np.uint8))


@pytest.mark.parametrize("name", sorted(sharp_masks().keys() - {"deep"}))
def test_sharp_masks_in_a_palette_keep_their_numbers(read, name):
    mask = sharp_masks()[name]

    assert_same(read(paletted(mask, noise((256, 3), "uint8")))[0]["mask"], mask)


@pytest.mark.parametrize("colour", [(128, 128, 128), (255, 0, 0), (0, 128, 0)])
def test_the_advice_for_a_lossy_mask_has_its_own_colours(read, colour):
    mask = encoded(disc(1)[..., None] * np.uint8(colour), quality=90)

    with pytest.raises(Refusal, match="changes its values") as error:
        read(mask)

    assert (read(mask, **pasted(error, "mask_colors"))[0]["mask"] == disc(1)).mean() > 0.99


def test_jpeg_2000_may_be_lossy_or_not(read):
    with pytest.raises(Refusal, match="lossy JPEG 2000"):
        read(encoded(disc(), "JPEG2000", irreversible=True, quality_layers=[5]))

    assert_same(read(encoded(disc(), "JPEG2000"))[0]["mask"], disc())


def test_a_depth_map_is_not_taken_for_a_blurred_mask(read):
    soft = blurred_discs()["bilinear"].astype(np.uint16)

    assert_same(read(soft * 40)[0]["mask"], soft * 40)
    with pytest.raises(Refusal, match="blurred") as error:
        read(soft * 257)
    assert_same(read(soft * 257, **pasted(error, "mask_colors"))[0]["mask"], (soft > 127).astype(np.uint8))
