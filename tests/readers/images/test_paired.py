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
        ({"paired": {"image": "x"}}, "name of its own"),
        ({"paired": {"path": "x"}}, "column 'path' already"),
        ({"paired": {"t": "x"}, "mode": {"target": "L"}}, "key of mode"),
        ({"paired": {"t": "x"}, "pages": "rows"}, 'pages="rows"'),
        ({"path": ["a", "a"]}, "different ones"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(pairs, arguments, message):
    with pytest.raises((TypeError, ValueError, stoker.DataError), match=message):
        stoker.read_images(pairs[0], **arguments)


def test_a_pair_without_its_image_is_cropped_by_itself(pairs):
    data = stoker.read_images(pairs[0], paired={"target": pairs[1]}).select("target").transform(T.CenterCrop(8))

    np.testing.assert_array_equal(data[1]["target"], enlarged(noise(1))[44:52, 44:52])
