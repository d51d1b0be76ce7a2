import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from stoker import DataError, Loader, SampleError, read_images
from stoker import transforms as T
from stoker.core.errors import Refusal
from stoker.kernels import pillow
from tests.kernels.codecs.files import noise, only_image, pasted, shown
from tests.samples import assert_same, photo

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64"]
STACK = noise((7, 12, 10), "uint8")


def write_bands(path, values, planar=False, **options):
    if values.shape[2] > 1:
        options["planarconfig"] = "separate" if planar else "contig"
    stored = np.moveaxis(values, 2, 0) if planar else values
    tifffile.imwrite(path, stored.squeeze(), **{"photometric": "minisblack", **options})


@pytest.mark.parametrize("dtype", TYPES)
def test_stored_values_equal_what_tifffile_wrote(tmp_path, dtype):
    pytest.importorskip("imagecodecs")
    rng = np.random.default_rng(TYPES.index(dtype))
    for seed in range(24):
        values = noise((21, 35, rng.choice([1, 2, 3, 4, 5, 13])), dtype, seed)
        compression = [None, "zlib", "lzw", "packbits", "zstd", "lzma"][seed % 6]
        options = {
            "compression": compression,
            "predictor": bool(compression and dtype[-5:] != "int64" and rng.integers(2)),
            "tile": [None, (16, 16)][rng.integers(2)],
            "rowsperstrip": int(rng.integers(1, 30)),
            "byteorder": "<>"[rng.integers(2)],
            "bigtiff": bool(rng.integers(2)),
            "photometric": "rgb" if values.shape[2] in (3, 4) and rng.integers(2) else "minisblack",
            "planar": bool(rng.integers(2)),
        }
        write_bands(tmp_path / "a.tif", values, **options)

        np.testing.assert_array_equal(only_image(tmp_path, mode=None), values, str(options), strict=True)


@pytest.mark.parametrize("planar", [False, True])
def test_thirteen_bands(tmp_path, planar):
    values = noise((12, 10, 13), "uint16")
    write_bands(tmp_path / "a.tif", values, planar)

    with pytest.raises(Refusal, match=r"a\.tif: it has 13 bands") as error:
        read_images(tmp_path)
    assert_same(only_image(tmp_path, **pasted(error, "bands")), (values[..., :3] >> 8).astype(np.uint8))
    assert_same(only_image(tmp_path, mode=None), values)
    assert_same(only_image(tmp_path, mode=None, bands=[12, 3]), values[..., [12, 3]])
    assert read_images(tmp_path, mode=None).transform(T.Resize((6, 5)))[0]["image"].shape == (6, 5, 13)
    with pytest.raises(Refusal, match="last band is 12"):
        read_images(tmp_path, bands=13)


@pytest.mark.parametrize("pages", [None, "channels"])
@pytest.mark.parametrize(
    "shape",
    [(32, 30, 13), (145, 145, 200), (24, 24, 13), (11, 11, 30), (64, 20, 13), (64, 64, 64), (40, 48, 90), (20, 20, 2)],
)
def test_an_array_whose_bands_may_come_last_is_refused_with_both_readings(tmp_path, shape, pages):
    values = noise(shape, "uint16")
    tifffile.imwrite(tmp_path / "a.tif", values)

    with pytest.raises(Refusal, match="axes are not named") as error:
        read_images(tmp_path, mode=None, pages=pages)

    assert_same(only_image(tmp_path, mode=None, **pasted(error, "pages")), values)
    assert_same(only_image(tmp_path, mode=None, **pasted(error, "pages", 1)), values.transpose(1, 2, 0))
    assert_same(read_images(tmp_path, mode=None, pages="volume")[0]["volume"], values[..., None])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        *((shape, {}) for shape in [(13, 64, 64), (200, 32, 32), (31, 48, 64), (13, 8, 10), (5, 20, 30), (2, 9, 7)]),
        ((24, 24, 13), {"metadata": {"axes": "CYX"}}),
        ((24, 24, 13), {"imagej": True}),
        ((24, 24, 13), {"ome": True}),
        ((24, 24, 13), {"metadata": None}),
        ((24, 24, 13), {"planarconfig": "separate"}),
    ],
)
def test_the_pages_of_an_ordinary_stack_are_channels(tmp_path, shape, options):
    values = noise(shape, "uint16")
    tifffile.imwrite(tmp_path / "a.tif", values, **options)

    assert_same(only_image(tmp_path, mode=None, pages="channels"), values.transpose(1, 2, 0))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tiles_of_every_size_are_read_one_way(tmp_path):
    shapes = [(64, 64, 13), (24, 24, 13), (64, 20, 13), (9, 1, 13), *((rows, 64, 13) for rows in range(1, 6))]
    tiles = [noise(shape, "uint16") for shape in [*shapes, (20, 30, 3), (20, 30, 13)]]
    for number, tile in enumerate(tiles):
        tifffile.imwrite(tmp_path / f"{number:02}.tif", tile)
    write_bands(tmp_path / "10.tif", tiles[10], planar=True)

    data = read_images(tmp_path, mode=None, pages="HWC")
    colours = read_images(tmp_path, pages="HWC", bands=[2, 1, 0])

    for number, tile in enumerate(tiles):
        assert_same(data[number]["image"], tile)
        assert_same(colours[number]["image"], (tile[..., [2, 1, 0]] >> 8).astype(np.uint8))


@pytest.mark.parametrize("axes", ["YXC", "YXS"])
def test_an_array_whose_axes_are_named_needs_no_argument(tmp_path, axes):
    values = noise((13, 20, 30), "uint16")
    tifffile.imwrite(tmp_path / "a.tif", values, metadata={"axes": axes})

    for pages in (None, "channels", "HWC"):
        assert_same(only_image(tmp_path, mode=None, pages=pages), values)


def test_pages_in_colour_are_not_the_rows_of_a_picture(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, 8, 8, 3), "uint8"))

    with pytest.raises(Refusal, match="not one picture's rows") as error:
        read_images(tmp_path, pages="HWC")
    assert len(read_images(tmp_path, **pasted(error, "pages"))) == 5


def test_near_infrared_is_not_taken_for_alpha(tmp_path):
    values = noise((20, 20, 4), "uint8") // 2
    tifffile.imwrite(tmp_path / "a.tif", values)

    with pytest.raises(Refusal, match="tagged as alpha") as error:
        read_images(tmp_path)
    assert_same(only_image(tmp_path, **pasted(error, "bands")), values[..., :3])

    values[..., 3] = np.linspace(0, 255, 20)
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert only_image(tmp_path)[:, 0].min() == 255


def stack_writers():
    frames = [Image.fromarray(page) for page in STACK]

    def appended(path):
        for page in STACK:
            tifffile.imwrite(path, page, append=True)

    return {
        "tifffile": lambda path: tifffile.imwrite(path, STACK),
        "appended": appended,
        "ImageJ": lambda path: tifffile.imwrite(path, STACK, imagej=True),
        "one directory": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
        "OME": lambda path: tifffile.imwrite(path, STACK, ome=True, metadata={"axes": "ZYX"}),
        "volumetric": lambda path: tifffile.imwrite(path, STACK, volumetric=True, tile=(16, 16, 16)),
        "Pillow": lambda path: frames[0].save(path, save_all=True, append_images=frames[1:], compression="tiff_lzw"),
    }


@pytest.mark.parametrize("writer", stack_writers())
def test_seven_pages(tmp_path, writer):
    stack_writers()[writer](tmp_path / "a.tif")

    with pytest.raises(Refusal, match=r"a\.tif: it has 7 pages.*pages="):
        read_images(tmp_path)
    rows = read_images(tmp_path, mode="L", pages="rows")

    assert_same(only_image(tmp_path, mode="L", pages="first")[..., 0], STACK[0])
    assert_same(only_image(tmp_path, mode=None, pages="channels"), STACK.transpose(1, 2, 0))
    assert_same(only_image(tmp_path, pages="channels", bands=[6, 0, 1]), STACK[[6, 0, 1]].transpose(1, 2, 0))
    assert_same(read_images(tmp_path, mode="L", pages="volume")[0]["volume"], STACK[..., None])
    assert_same([sample["image"][..., 0] for sample in rows], list(STACK))
    assert rows.column("page").tolist() == list(range(7))


def test_pages_as_rows_keep_their_labels_and_stay_in_one_split(tmp_path):
    for name, count in [("a/1.tif", 2), ("a/2.tif", 5), ("b/1.tif", 1), ("b/2.tif", 6)]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / name, STACK[:count])
    data = pickle.loads(pickle.dumps(read_images(tmp_path, mode="L", pages="rows")))

    (batch,) = Loader(data.transform(T.RandomHorizontalFlip(1)), 14, shuffle=True)

    assert_same(batch["image"][..., 0], STACK[batch["page"], :, ::-1])
    assert batch["label"].tolist() == ["ab".index(path[0]) for path in batch["path"]]
    with pytest.raises(DataError, match="group="):
        data.split(0.5, 0.5)
    first, second = data.split(0.5, 0.5, group="path")
    assert set(first.column("path")).isdisjoint(second.column("path"))


def test_a_table_names_files_of_several_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:2])
    tifffile.imwrite(tmp_path / "b.tif", STACK[2:])
    table = {"file": ["b.tif", "a.tif"], "dose": [9, 4]}

    rows = read_images(table, path="file", root=tmp_path, mode="L", pages="rows")
    volumes = read_images(table, path="file", root=tmp_path, mode="L", pages="volume")

    assert rows.column("dose").tolist() == [9] * 5 + [4] * 2
    assert_same([sample["image"][..., 0] for sample in rows], [*STACK[2:], *STACK[:2]])
    assert_same(volumes[1]["volume"][..., 0], STACK[:2])


def test_pages_of_several_sizes_keep_their_order_and_are_no_volume(tmp_path):
    pages = [STACK[0], STACK[1].T, STACK[2]]
    for page in pages:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, metadata=None)

    assert_same([sample["image"][..., 0] for sample in read_images(tmp_path, mode="L", pages="rows")], pages)
    with pytest.raises(Refusal, match="pages differ"):
        read_images(tmp_path, mode=None, pages="channels")
    with pytest.raises(SampleError, match="pages differ"):
        read_images(tmp_path, pages="volume")[0]


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_a_microscopes_channels_stay_together_at_each_depth(tmp_path, flavour):
    values = noise((5, 2, 12, 10), "uint16")
    tifffile.imwrite(tmp_path / "a.tif", values, metadata={"axes": "ZCYX"}, **{flavour: True})

    assert_same(read_images(tmp_path, mode=None, pages="volume")[0]["volume"], values.transpose(0, 2, 3, 1))

    tifffile.imwrite(tmp_path / "a.tif", values[None].repeat(2, 0), metadata={"axes": "TZCYX"}, **{flavour: True})
    with pytest.raises(Refusal, match="more than one volume") as error:
        read_images(tmp_path, mode=None, pages="volume")
    assert len(read_images(tmp_path, mode=None, **pasted(error, "pages"))) == 10


@pytest.mark.parametrize("metadata", [{}, None], ids=["shaped", "plain"])
@pytest.mark.parametrize("kind", ["thumbnail", "thumbnail first", "untagged", "pyramid", "subifds", "transparency"])
def test_smaller_copies_are_not_pages(tmp_path, kind, metadata):
    full = photo(64, 48)
    main, small = {"data": full}, {"data": full[:9, :9], "subfiletype": 1}
    levels = [{"data": full[::step, ::step], "subfiletype": 1} for step in (2, 4)]
    directories = {
        "thumbnail": [main, small],
        "thumbnail first": [small, main],
        "untagged": [main, {"data": full[::4, ::4]}],
        "pyramid": [main, *levels],
        "subifds": [{**main, "subifds": 2}, *levels],
        "transparency": [main, {"data": np.ones((64, 48), bool), "subfiletype": 4, "photometric": "mask"}],
    }
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for directory in directories[kind]:
            file.write(**directory, metadata=metadata)

    assert_same(only_image(tmp_path), full)
    assert len(read_images(tmp_path, pages="rows")) == 1


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "MPO"])
def test_animations_and_a_phones_preview_open_at_their_first_frame(tmp_path, format):
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (10, 100, 200))
    first.save(tmp_path / "a", format, save_all=True, append_images=rest, lossless=True)

    assert only_image(tmp_path).max() == 10
    frames = [sample["image"].max() for sample in read_images(tmp_path, pages="rows")]
    assert frames == ([10] if format == "MPO" else [10, 100, 200])


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits", "jpeg"])
@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_a_tiff_that_is_cut_short_is_not_filled_with_zeros(tmp_path, compression, tile):
    pytest.importorskip("imagecodecs")
    tifffile.imwrite(tmp_path / "a.tif", photo(64, 48), compression=compression, tile=tile, rowsperstrip=16)
    content = (tmp_path / "a.tif").read_bytes()
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        last = file.pages.first.dataoffsets[-1]

    for size in (6, 60, len(content) // 2, last, len(content) - 20):
        with pytest.raises(DataError, match="damaged or cut short"):
            pillow.decode(content[:size], "RGB")


@pytest.mark.parametrize("writer", ["tifffile", "appended", "ImageJ", "Pillow"])
@pytest.mark.parametrize("pages", ["rows", "volume"])
def test_a_stack_that_is_cut_short_loses_no_page_in_silence(tmp_path, writer, pages):
    stack_writers()[writer](tmp_path / "a.tif")
    content = (tmp_path / "a.tif").read_bytes()

    for size in range(50, len(content), 71):
        (tmp_path / "a.tif").write_bytes(content[:size])
        try:
            found = [
                sample.get("image", sample.get("volume")) for sample in read_images(tmp_path, mode="L", pages=pages)
            ]
        except SampleError as error:
            assert "damaged" in str(error)
        else:
            assert_same(np.ravel(found), STACK.ravel())


def test_what_pillow_writes_needs_no_extra(tmp_path):
    """Each file is read with imagecodecs and without it."""
    expected = {}
    modes = ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "I;16", "I", "F"]
    for mode, compression in itertools.product(modes, ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]):
        picture = Image.fromarray(photo(17, 19)).convert("L" if mode == "I;16" else mode).convert(mode)
        picture.save(tmp_path / f"{mode} {compression}.tif", compression=compression, tiffinfo={0x0112: 6})
    for mode, compression in [("1", "group3"), ("1", "group4"), ("L", "jpeg"), ("RGB", "jpeg"), ("YCbCr", "jpeg")]:
        Image.fromarray(photo(17, 19)).convert(mode).save(
            tmp_path / f"{mode} {compression}.tif", compression=compression
        )
    for path in tmp_path.iterdir():
        with path.open("rb") as file, Image.open(file) as picture:
            expected[path.name] = np.atleast_3d(picture.convert({"1": "L", "P": "RGB"}.get(picture.mode, picture.mode)))
    if pytest.importorskip("imagecodecs"):
        for channels, dtype in [(3, "uint16"), (4, "uint16"), (1, "int16"), (1, "float32")]:
            values = noise((17, 19, channels), dtype)
            for order in "<>":
                name = f"deep {channels} {dtype} {ord(order)}.tif"
                options = {"byteorder": order, "extratags": [(0x0112, "H", 1, 6)], "predictor": dtype != "float32"}
                tifffile.imwrite(tmp_path / name, values.squeeze(), compression="lzw", **options)
                expected[name] = np.rot90(values, -1)
        (tmp_path / "more").mkdir()
        write_bands(tmp_path / "more" / "a.tif", noise((8, 8, 13), "uint16"), compression="lzw")
    program = (
        "import pickle, sys; sys.modules['imagecodecs'] = None; import stoker\n"
        "found = {s['path']: s['image'] for s in stoker.read_images('*.tif', mode=None)}\n"
        "try: stoker.read_images('more', mode=None)\n"
        "except stoker.DataError as error: pickle.dump((found, str(error)), sys.stdout.buffer)"
    )

    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    without, message = pickle.loads(result.stdout)

    for found in (without, {s["path"]: s["image"] for s in read_images(tmp_path / "*.tif", mode=None)}):
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values, name, strict=True)
    assert 'pip install ".[tiff]"' in message


@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_the_orientation_of_many_bands(tmp_path, orientation):
    values = noise((6, 9, 5), "uint8")
    write_bands(tmp_path / "a.tif", values, extratags=[(0x0112, "H", 1, orientation)])

    assert_same(only_image(tmp_path, mode=None)[..., 4], shown(values[..., 4], orientation))


def test_real_tiffs_equal_tifffiles(shared):
    for path in (shared / "png-photos" / "tiff").iterdir():
        with tifffile.TiffFile(path) as file:
            theirs, axes = file.asarray(), file.series[0].axes
        theirs = np.atleast_3d(theirs) if axes[0] == "Y" else theirs.transpose(1, 2, 0)

        assert_same(only_image(path, mode=None, pages="channels"), theirs)


def test_near_infrared_that_reaches_white_is_not_taken_for_alpha(tmp_path):
    values = noise((20, 20, 4), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", values)

    with pytest.raises(Refusal, match="tagged as alpha"):
        read_images(tmp_path)

    Image.fromarray(values).save(tmp_path / "a.tif")
    assert len(list(read_images(tmp_path))) == 1


@pytest.mark.parametrize("fourth", ["Alpha", "Undefined"])
def test_the_colours_that_gdal_names_are_used(tmp_path, fourth):
    colours, is_valid = photo(12, 10), np.eye(12, 10, dtype=bool)
    values = np.dstack([colours[..., ::-1] * np.uint16(257), is_valid * np.uint16(255)])
    items = "".join(
        f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{name}</Item>'
        for band, name in enumerate(["Blue", "Green", "Red", fourth])
    )
    write_bands(tmp_path / "a.tif", values, extratags=[(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")])

    expected = np.where(is_valid[..., None], colours, np.uint8(255)) if fourth == "Alpha" else colours
    assert_same(only_image(tmp_path), expected)
    assert_same(only_image(tmp_path, mode=None), values)
    assert_same(only_image(tmp_path, bands=[0, 1, 2]), colours[..., ::-1])


def test_a_real_map_in_blue_green_red_and_alpha(shared):
    path = shared / "png-photos" / "tiff" / "RGBA.uint16.tif"
    stored = tifffile.imread(path)

    assert_same(only_image(path), np.where(stored[..., 3:], stored[..., 2::-1] >> 8, 255).astype(np.uint8))


def test_tiles_that_were_never_written_hold_the_value_for_no_data(tmp_path):
    tiles = iter([np.full((16, 16), 100, np.uint8), None])
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=(16, 32), dtype="uint8", tile=(16, 16), extratags=[(42113, "s", 0, "255")]
    )

    assert only_image(tmp_path, mode=None)[0, ::16, 0].tolist() == [100, 255]
