"""What every step may rely on of a column that is not read yet."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import stoker
from stoker import geometry
from stoker import transforms as T
from stoker.columns.deferred import realized_together
from stoker.columns.pending import Pending
from stoker.core.work import CURRENT, Work
from stoker.kernels.encoded import Encoded


@pytest.fixture
def files(tmp_path):
    """Several formats, some of them turned by EXIF."""
    rng, paths = np.random.default_rng(0), []
    for number, suffix in enumerate(["jpg", "png", "jpg", "webp", "tif", "bmp"] * 4):
        exif = Image.Exif()
        exif[0x0112] = 6 if number % 4 < 2 else 1
        paths.append(str(tmp_path / f"{number:02}.{suffix}"))
        Image.fromarray(rng.integers(0, 256, (20 + number, 50, 3), np.uint8)).save(paths[-1], exif=exif)
    return paths


@pytest.fixture
def work():
    token = CURRENT.set(Work())
    yield CURRENT.get()
    CURRENT.reset(token)


def upright(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def flipped(column, axis):
    return column.then(geometry.Flip(column.sizes(), axis, np.ones(len(column), bool)), "test")


def test_sizes_decode_nothing_and_no_file_is_read_again(files, work, kernels, tmp_path):
    expected = list(map(upright, files))
    column = Pending.of(Encoded(files), len(files))

    assert column.sizes().T.tolist() == [list(image.shape[:2]) for image in expected]
    assert not work.counts
    for path in tmp_path.iterdir():
        path.unlink()
    np.testing.assert_equal(flipped(column, -1).realize(), [image[:, ::-1] for image in expected])


def test_forks_take_their_own_changes_and_rows_from_one_decoding(files, work, kernels):
    expected, odd = list(map(upright, files)), np.arange(1, len(files), 2)
    first, second = Pending.of(Encoded(files), len(files)).fork(2)

    made = realized_together({"first": flipped(first, -1), "second": flipped(second.take(odd), -2)}, ["second"])

    np.testing.assert_equal(made["first"], [image[:, ::-1] for image in expected])
    np.testing.assert_equal(made["second"], [expected[row][::-1].transpose(2, 0, 1) for row in odd])
    assert sum(work.counts.values()) == len(files)


def test_volumes_have_the_same_protocol():
    volumes = np.arange(4 * 3 * 5 * 6 * 2).reshape(4, 3, 5, 6, 2)
    first, second = Pending.around(volumes, axes=3).fork(2)
    cropped = first.then(geometry.Crop(first.sizes()[1:], np.array([[2], [3]]), np.array([[1], [2]])), "test")

    assert cropped.sizes().T.tolist() == [[3, 2, 3]] * 4
    assert np.array_equal(cropped.take(np.array([1, 3])).realize(), volumes[1::2, :, 1:3, 2:5])
    assert np.array_equal(flipped(second, -3).realize(True), np.moveaxis(volumes[:, ::-1], -1, 1))


def test_a_column_that_only_follows_the_images_decodes_none(files, tmp_path):
    class Corner(stoker.Kind):
        def follow(self, point, record):
            return record.move(point)

    data = stoker.read_images(tmp_path).with_columns(corner=np.zeros((len(files), 2))).cast(corner=Corner())
    loader = stoker.Loader(data.transform(T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)), 99, fields="corner")

    (corners,) = loader

    assert corners.tolist() == [list(upright(path).shape[1::-1]) for path in files]
    assert not any(loader.stats.decoded.values())


def test_a_step_of_the_users_gives_two_views_from_one_decoding(files, tmp_path):
    class Views:
        def bind(self, schema):
            def run(batch, keys):
                return dict(zip("ab", batch["image"].fork(2), strict=True))

            return stoker.Action(run, ("image",), dict.fromkeys("ab", schema["image"]), deferred=True)

    steps = Views(), T.Resize((8, 9), columns="a"), T.Resize((5, 4), columns="b")
    loader = stoker.Loader(stoker.read_images(tmp_path).transform(*steps), 99, fields=("a", "b"))

    ((a, b),) = loader

    for views, size in ((a, (9, 8)), (b, (4, 5))):
        expected = stoker.read_images(tmp_path).transform(T.Resize(size[::-1]))
        assert np.array_equal(views, [sample["image"] for sample in expected])
    assert sum(loader.stats.decoded.values()) == len(files)
