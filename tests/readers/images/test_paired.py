"""Several pictures a sample, from `paired=` and from a table."""

import pickle

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T


def noise(number, height=24, width=24):
    return np.random.default_rng(number).integers(0, 256, (height, width, 3), np.uint8)


def enlarged(pixels, times=4):
    return pixels.repeat(times, 0).repeat(times, 1)


def saved(path, pixels, orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x112] = orientation or 1
    Image.fromarray(pixels).save(path, **({"exif": exif} if orientation else {}))
    return path


@pytest.fixture
def pairs(tmp_path):
    for number in range(6):
        saved(tmp_path / "small" / f"{number}.png", noise(number))
        saved(tmp_path / "large" / f"{number}.png", enlarged(noise(number)))
    return tmp_path / "small", tmp_path / "large"


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_pair_is_cropped_to_the_same_region_at_its_own_scale(pairs, executor):
    data = stoker.read_images(pairs[0], paired={"target": pairs[1]})
    data = data.transform(T.RandomCrop(8), T.RandomHorizontalFlip(), T.RandomRotate90())

    with stoker.Loader(data, 6, fields=("image", "target"), executor=executor, workers=1) as loader:
        images, targets = loader.batch(0, 0)

    assert (images.shape, targets.shape) == ((6, 8, 8, 3), (6, 32, 32, 3))
    np.testing.assert_array_equal(targets, [enlarged(image) for image in images])
    np.testing.assert_array_equal(stoker.Loader(data, 6, fields="target").batch(0, 0), targets)


@pytest.mark.parametrize("crop", [T.RandomCrop(32), T.CenterCrop(28), T.RandomApply([T.RandomCrop(32)], 1)])
def test_crops_of_the_larger_picture_begin_at_a_pixel_of_the_smaller(pairs, crop):
    data = stoker.read_images(pairs[1], paired={"small": pairs[0]}).transform(crop)

    images, smalls = stoker.Loader(data, 6, fields=("image", "small")).batch(0, 0)

    np.testing.assert_array_equal(images, [enlarged(small) for small in smalls])
    np.testing.assert_array_equal(stoker.Loader(data, 6, fields="image").batch(0, 0), images)


@pytest.mark.parametrize(
    "first, second",
    [
        ("X4/{:04}x4.png", "{:04}.png"),
        ("{}_rgb.png", "{}_depth.png"),
        ("noisy_{}.png", "clean_{}.bmp"),
        ("scene{}/a.png", "scene{}/a.PNG"),
        ("{}.png", "{}_gt.png"),
    ],
)
def test_names_match_apart_from_what_all_of_a_folder_share(tmp_path, first, second):
    for number in (1, 2, 11, 21):
        saved(tmp_path / "a" / first.format(number), noise(number))
        saved(tmp_path / "b" / second.format(number), 255 - noise(number))

    data = stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"}, labels=False)

    assert [bool((sample["image"] == 255 - sample["target"]).all()) for sample in data] == [True] * 4


def test_the_files_of_another_split_are_no_pairs(tmp_path):
    for number in range(3):
        saved(tmp_path / "a" / f"train_{number}.png", noise(number))
        saved(tmp_path / "b" / f"val_{number}.png", noise(number))

    with pytest.raises(stoker.DataError, match="no target for 3 of 3"):
        stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"})


def test_a_picture_without_its_pair_is_named_or_left_out(pairs):
    (pairs[1] / "2.png").unlink()

    with pytest.raises(stoker.DataError, match=r"no target for 1 of 6 files: 2\.png"):
        stoker.read_images(pairs[0], paired={"target": pairs[1]})
    data = stoker.read_images(pairs[0], paired={"target": pairs[1], "again": pairs[1]}, missing="drop", sizes=True)

    assert len(data) == 5
    np.testing.assert_array_equal(data[2]["again"], enlarged(noise(3)))


def test_a_pair_of_another_shape_is_refused_at_opening(pairs):
    saved(pairs[1] / "0.png", noise(0, 96, 48))

    with pytest.raises(stoker.DataError, match=r"large.0\.png with .*small.0\.png: one is 48x96 and the other 24x24"):
        stoker.read_images(pairs[0], paired={"target": pairs[1]})


def test_a_damaged_pair_is_named_and_can_be_replaced(pairs):
    (pairs[1] / "3.png").write_bytes((pairs[1] / "3.png").read_bytes()[:200])
    data = stoker.read_images(pairs[0], paired={"target": pairs[1]}).transform(T.RandomCrop(8))

    with pytest.raises(stoker.SampleError, match=r"large.3\.png") as caught:
        stoker.Loader(data, 6).batch(0, 0)
    batch = stoker.Loader(data, 6, on_error="replace").batch(0, 0)

    assert (caught.value.index, batch["valid"].tolist()) == (3, [True] * 3 + [False] + [True] * 2)


@pytest.mark.parametrize("dtype, suffix", [("uint8", "png"), ("uint16", "png"), ("float32", "tif")])
def test_depths_keep_their_values_and_follow_only_the_geometry(pairs, tmp_path, dtype, suffix):
    depths = [(noise(number)[..., 0] * (1 if dtype == "uint8" else 37.0)).astype(dtype) for number in range(6)]
    for number, depth in enumerate(depths):
        saved(tmp_path / "depth" / f"{number}.{suffix}", depth)
    steps = T.RandomHorizontalFlip(1), T.ColorJitter(0.5, 0.5), T.RandomErasing(1), T.Normalize([0.5] * 3, [0.2] * 3)

    data = stoker.read_images(pairs[0], paired={"depth": tmp_path / "depth"}).transform(*steps)

    delivered = stoker.Loader(data, 6, fields="depth").batch(0, 0)
    np.testing.assert_array_equal(delivered, np.array(depths)[:, :, ::-1, None], strict=True)


def test_policies_move_depths_and_leave_their_values(pairs, tmp_path):
    for number in range(6):
        saved(tmp_path / "depth" / f"{number}.png", np.full((24, 24), 77, np.uint8))
    data = stoker.read_images(pairs[0], paired={"depth": tmp_path / "depth"}).transform(T.RandAugment(4, 20))

    assert set(np.unique([batch["depth"] for _ in range(5) for batch in stoker.Loader(data, 6)])) == {0, 77}


def test_grey_pairs_of_grey_pictures_are_pictures_and_a_mode_can_be_given_to_each(pairs, tmp_path):
    for number in range(6):
        saved(tmp_path / "grey" / f"{number}.png", noise(number)[..., 0])
        saved(tmp_path / "also" / f"{number}.png", noise(number)[..., 0])

    alike = stoker.read_images(tmp_path / "grey", paired={"target": tmp_path / "also"}).transform(T.ColorJitter(0.5))
    chosen = stoker.read_images(pairs[0], mode={"image": "L", "target": "RGB"}, paired={"target": tmp_path / "grey"})

    np.testing.assert_array_equal(alike[0]["image"], alike[0]["target"])
    assert (chosen[0]["image"].shape, chosen[0]["target"].shape) == ((24, 24, 1), (24, 24, 3))


def test_a_pair_that_fits_only_the_stored_frame_turns_with_its_photo(tmp_path):
    for number, orientation in enumerate([6, 1, 6]):
        saved(tmp_path / "a" / f"{number}.png", noise(number, 8, 20), orientation)
        saved(tmp_path / "b" / f"{number}.png", noise(number, 8, 20) if number < 2 else np.rot90(noise(2, 8, 20), -1))
    data = stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"}).transform(T.RandomCrop(8))

    images, targets = stoker.Loader(data, 3, fields=("image", "target")).batch(0, 0)

    np.testing.assert_array_equal(images, targets)


def test_a_pair_that_fits_both_frames_needs_exif(tmp_path):
    saved(tmp_path / "a" / "0.png", noise(0), 3), saved(tmp_path / "b" / "0.png", noise(0))

    with pytest.raises(stoker.DataError, match="the target fits it both turned and not"):
        stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"})
    stored = stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"}, exif=False)[0]

    np.testing.assert_array_equal(stored["image"], stored["target"])


@pytest.fixture
def table(pairs, tmp_path):
    rows = [f"small/{number}.png,large/{number}.png,{number}" for number in (4, 0, 2, 1)]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b,n", *rows]))
    return tmp_path / "pairs.csv"


def test_a_table_names_several_pictures(table):
    data = pickle.loads(pickle.dumps(stoker.read_images(table, path=["a", "b"])))
    cropped = data.transform(T.RandomCrop(8))[1]

    assert set(data.schema) == {"a", "b", "a_path", "b_path", "n"}
    assert (data[0]["a_path"], data[0]["b_path"]) == ("small/4.png", "large/4.png")
    np.testing.assert_array_equal(data[0]["a"], noise(4))
    np.testing.assert_array_equal(cropped["b"], enlarged(cropped["a"]))


def test_rows_that_lack_either_file_are_left_out_together(table, pairs):
    (pairs[0] / "0.png").unlink(), (pairs[1] / "4.png").unlink()

    data = stoker.read_images(table, path={"image": "a", "target": "large/{n}.png"}, missing="drop")

    assert data.column("n").tolist() == [2, 1]
    np.testing.assert_array_equal([sample["target"] for sample in data], [enlarged(noise(2)), enlarged(noise(1))])


def test_unrelated_pictures_of_a_table_have_their_own_sizes_and_draws(table):
    data = stoker.read_images(table, path={"a": "a", "b": "b", "c": "a"}, paired=False).transform(T.RandomCrop(8))

    batch = stoker.Loader(data, 4).batch(0, 0)

    assert batch["a"].shape == batch["b"].shape == (4, 8, 8, 3)
    assert (batch["a"] != batch["c"]).any()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"paired": "folder"}, "names each column"),
        ({"paired": {"image": "large"}}, "name of its own"),
        ({"paired": {"path": "large"}}, "column 'path' already"),
        ({"paired": {"t": "large"}, "mode": {"target": "L"}}, "key of mode"),
        ({"paired": {"t": "large"}, "pages": "rows"}, 'pages="rows"'),
        ({"path": ["a", "a"]}, "different ones"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(pairs, arguments, message, monkeypatch):
    monkeypatch.chdir(pairs[0].parent)
    with pytest.raises((TypeError, ValueError, stoker.DataError), match=message):
        stoker.read_images(pairs[0], **arguments)


def test_a_pair_without_its_image_is_cropped_by_itself(pairs):
    data = stoker.read_images(pairs[0], paired={"target": pairs[1]}).select("target").transform(T.CenterCrop(8))

    np.testing.assert_array_equal(data[1]["target"], enlarged(noise(1))[44:52, 44:52])


def ramps(tmp_path, first, second, **options):
    """Pairs whose red and green tell where in the area each pixel's centre lies."""
    for folder, (height, width) in {"a": first, "b": second}.items():
        down, across = np.meshgrid((np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width, indexing="ij")
        for number in range(8):
            saved(tmp_path / folder / f"{number}.png", np.rint(np.dstack([down, across, down]) * 255).astype(np.uint8))
    return stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"}, **options)


@pytest.mark.parametrize("second", [(24, 32), (36, 48), (144, 192)])
@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop(48, (0.1, 0.5))],
        [T.Resize(70), T.RandomCrop(40)],
        [T.RandomCrop(40, padding=2, padding_mode="edge"), T.RandomHorizontalFlip()],
        [T.RandomAffine(20, (0.05, 0.05), interpolation="bilinear"), T.CenterCrop(40)],
    ],
    ids=["resized crop", "resize and crop", "padding", "affine"],
)
def test_a_pair_shows_the_same_area_where_that_ends_inside_its_pixels(tmp_path, second, steps):
    data = ramps(tmp_path, (96, 128), second).transform(*steps)

    images, targets = stoker.Loader(data, 8, fields=("image", "target")).batch(0, 0)

    # One pixel of the image is two levels or more.
    np.testing.assert_allclose(targets.mean(axis=(1, 2)), images.mean(axis=(1, 2)), atol=0.7)
    np.testing.assert_array_equal(data[3]["target"], stoker.Loader(data, 8, fields="target").batch(0, 0)[3])


@pytest.mark.parametrize("sizes", [((25, 30), (101, 121)), ((101, 121), (25, 30)), ((100, 120), (101, 121))])
def test_a_pair_just_off_a_whole_factor_is_not_moved_on_a_guess(tmp_path, sizes):
    def trimmed(sample):
        return {name: sample[name][:100, :120] for name in ("image", "target")}

    data, flip = ramps(tmp_path, *sizes), T.RandomHorizontalFlip(1)

    assert data.transform(T.Normalize())[0]["target"].shape[:2] == sizes[1]
    with pytest.raises(stoker.SampleError, match=r"just off [14] to 1"):
        stoker.Loader(data.transform(flip), 8, on_error="replace").batch(0, 0)
    np.testing.assert_array_equal(data.map(trimmed).transform(flip)[0]["target"], trimmed(data[0])["target"][:, ::-1])
    squeezed = ramps(tmp_path, *sizes, stretch_masks=True).transform(T.RandomCrop(12))[0]
    np.testing.assert_allclose(squeezed["target"].mean(axis=(0, 1)), squeezed["image"].mean(axis=(0, 1)), atol=0.7)


def test_a_crop_that_the_factor_does_not_divide_is_refused(pairs):
    with pytest.raises(stoker.DataError, match="Choose a multiple of 4"):
        stoker.read_images(pairs[1], paired={"small": pairs[0]}).transform(T.RandomCrop(33))


@pytest.mark.parametrize("step", [T.Letterbox(100), T.Mosaic(100, 0.5)])
def test_images_of_one_size_have_pairs_of_one_size(tmp_path, step):
    for number in range(12):
        saved(tmp_path / "a" / f"{number}.png", enlarged(noise(number, 30 + number, 67), 2))
        saved(tmp_path / "b" / f"{number}.png", noise(number, 30 + number, 67))
    data = stoker.read_images(tmp_path / "a", paired={"target": tmp_path / "b"}).transform(step)

    images, targets = stoker.Loader(data, 12, fields=("image", "target")).batch(0, 0)

    assert targets.shape == (12, images.shape[1] // 2, images.shape[2] // 2, 3)


@pytest.mark.parametrize("is_first", [True, False])
def test_either_picture_can_be_resized_by_itself(pairs, is_first):
    data = stoker.read_images(pairs[not is_first], paired={"target": pairs[is_first]})
    enlarge = T.Resize(scale=4, interpolation="nearest", columns="image" if is_first else "target")

    images, targets = stoker.Loader(data.transform(enlarge, T.RandomCrop(33)), 6, fields=("image", "target")).batch(
        0, 0
    )

    np.testing.assert_array_equal(images, targets)


@pytest.mark.parametrize(
    "name, source",
    [("{n:04}_001_S6/{tag}_SRGB_010.PNG", "*/*NOISY*"), ("{n:04}_001_S6/{n:04}_{tag}_SRGB_01{n}.PNG", "")],
)
def test_sidds_names_differ_by_a_word_within_them(tmp_path, name, source):
    for number in range(3):
        saved(tmp_path / name.format(n=number, tag="NOISY"), noise(number))
        saved(tmp_path / name.format(n=number, tag="GT"), 255 - noise(number))

    data = stoker.read_images(tmp_path / source, paired={"target": tmp_path / "*/*GT*"})

    assert [bool((sample["image"] == 255 - sample["target"]).all()) for sample in data] == [True] * 3


def test_the_source_may_hold_the_folders_of_its_pairs(tmp_path):
    for number in range(3):
        saved(tmp_path / f"{number}.png", noise(number))
        saved(tmp_path / "clean" / f"{number}.png", 255 - noise(number))
        saved(tmp_path / "depth" / f"{number}.png", np.full((24, 24), 1000 + number, np.uint16))

    data = stoker.read_images(tmp_path, paired={"target": tmp_path / "clean", "depth": tmp_path / "depth"})

    assert (len(data), set(data.schema), data[2]["depth"].max()) == (3, {"image", "path", "target", "depth"}, 1002)
    np.testing.assert_array_equal(data[2]["target"], 255 - data[2]["image"])
    with pytest.raises(stoker.DataError, match=r'paired=\{"target": "set/\*_HR'):
        stoker.read_images(tmp_path / "clean", paired={"target": tmp_path / "clean"})


def test_bands_leave_a_pair_of_another_sort_as_it_is(pairs, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    (tmp_path / "six").mkdir()
    for number in range(6):
        bands = np.dstack([noise(number)] * 2)
        tifffile.imwrite(tmp_path / "six" / f"{number}.tif", bands, photometric="minisblack", planarconfig="contig")

    sample = stoker.read_images(tmp_path / "six", paired={"target": pairs[0]}, bands=[2, 1, 0])[1]

    np.testing.assert_array_equal([sample["image"], sample["target"]], [noise(1)[..., ::-1], noise(1)])


def test_modes_settle_whether_a_grey_pair_is_a_picture(pairs, tmp_path):
    for number in range(6):
        saved(tmp_path / "grey" / f"{number}.png", noise(number)[..., 0])
        saved(tmp_path / "also" / f"{number}.png", noise(number)[..., 0])
        saved(tmp_path / "mixed" / f"{number}.png", noise(number)[..., 0].astype(np.uint16) if number else noise(0))

    def type_after(source, mode):
        data = stoker.read_images(source, paired={"target": tmp_path / "grey"}, mode=mode)
        return data.transform(T.Normalize())[0]["target"].dtype

    assert (type_after(pairs[0], "L"), type_after(tmp_path / "also", {"target": None})) == (np.float32, np.uint8)
    with pytest.raises(stoker.DataError, match="others are colour pictures"):
        stoker.read_images(pairs[0], paired={"depth": tmp_path / "mixed"})


@pytest.mark.parametrize("dtype, suffix", [("uint16", "png"), ("float32", "tif")])
def test_coarse_depths_are_not_blended_by_a_crop_that_ends_inside_their_pixels(pairs, tmp_path, dtype, suffix):
    depth = (noise(0, 10, 10)[..., 0] > 127).astype(dtype) * 5000
    for number in range(6):
        saved(tmp_path / "depth" / f"{number}.{suffix}", depth)
    data = stoker.read_images(pairs[0], paired={"depth": tmp_path / "depth"}).transform(T.RandomCrop(17))

    depths = stoker.Loader(data, 6, fields="depth").batch(0, 0)

    assert (depths.shape, depths.dtype, set(np.unique(depths))) == ((6, 7, 7, 1), dtype, {0, 5000})
