import numpy as np
import pytest
from PIL import Image

from stoker.columns.pending import Pending
from stoker.kernels import native
from tests.kernels.references import by_pillow, moved, random_moves
from tests.samples import assert_same


def noise(rng, *shape):
    return rng.integers(0, 256, shape, dtype=np.uint8)


def by_planes(pixels, moves):
    return np.concatenate([by_pillow(Image.fromarray(plane), moves) for plane in np.moveaxis(pixels, 2, 0)], axis=2)


def test_the_native_module_is_built():
    assert "portable" in native.available()


def test_any_run_of_crops_flips_and_resizes_equals_pillow(kernels):
    rng = np.random.default_rng(0)
    for _ in range(600):
        pixels = noise(rng, *rng.integers(1, 150, 2), rng.integers(1, 6))
        moves = random_moves(rng, *pixels.shape[:2], longest=140)

        (actual,) = moved(Pending.around([pixels]), moves).realize()

        np.testing.assert_array_equal(actual, by_planes(pixels, moves), err_msg=f"{pixels.shape} {moves}")


@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "lanczos", "nearest"])
@pytest.mark.parametrize("width", [20, 63, 90, 140, 260, 500, 1000, 3000, 9000])
def test_any_amount_of_shrinking_equals_pillow(kernels, width, filter):
    pixels = noise(np.random.default_rng(width), 9, width, 3)
    for source, size in [(pixels, (7, 21)), (pixels.swapaxes(0, 1), (21, 7))]:
        moves = [("resize", *size, filter), ("flip", 1)]

        assert_same(moved(Pending.around([source]), moves).realize()[0], by_planes(source, moves))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("width", [5, 16, 37, 224])
@pytest.mark.parametrize("channels_first", [False, True])
def test_tones_and_layouts_equal_numpy(kernels, channels, width, channels_first):
    rng = np.random.default_rng(1)
    pixels = noise(rng, 3, 6, width, channels)
    scale, bias = rng.normal(size=(2, channels)).astype(np.float32)
    order = (0, 3, 1, 2) if channels_first else (0, 1, 2, 3)

    floats = Pending.around(pixels).toned("test", lambda *_: (scale, bias)).realize(channels_first)

    assert_same(floats, (pixels.astype(np.float32) * scale + bias).transpose(order))
    assert_same(Pending.around(pixels).realize(channels_first), pixels.transpose(order))
    assert floats.flags.c_contiguous
    table = rng.normal(size=(channels, 256)).astype(np.float32)
    looked_up = Pending.around(pixels).toned("test", lambda *_: (table, None)).realize(channels_first)
    assert_same(looked_up, np.stack([table[c][pixels[..., c]] for c in range(channels)], -1).transpose(order))


def test_floats_equal_pillow(kernels):
    rng = np.random.default_rng(3)
    for _ in range(200):
        pixels = rng.normal(0, 1000, (*rng.integers(1, 90, 2), rng.integers(1, 4))).astype(np.float32)
        moves = random_moves(rng, *pixels.shape[:2])

        assert_same(moved(Pending.around([pixels]), moves).realize()[0], by_planes(pixels, moves))


def test_sources_may_have_any_strides(kernels):
    pixels = noise(np.random.default_rng(2), 3, 40, 50)
    moves = [("resize", 17, 23, "bilinear")]
    planar = pixels.transpose(1, 2, 0)

    for source in [planar, planar[::-1, ::-2, ::-1], np.broadcast_to(planar[..., :1], planar.shape)]:
        assert_same(moved(Pending.around([source]), moves).realize()[0], by_planes(source, moves))


@pytest.mark.parametrize("width", [1, 2, 33, 64, 65, 130])
@pytest.mark.parametrize("moves", [[], [("flip", 1)], [("resize", 5, 70, "bilinear")], [("resize", 40, 9, "bicubic")]])
def test_three_channels_may_lie_four_bytes_apart(kernels, width, moves):
    pixels = noise(np.random.default_rng(4), 19, width, 4)

    for source in (pixels[..., :3], pixels[..., 1:]):
        assert_same(moved(Pending.around([source]), moves).realize()[0], by_planes(source, moves))


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [1, 2], [0, 2, 3]])
def test_pictures_may_be_rows_of_one_array(kernels, rows):
    pixels, moves = noise(np.random.default_rng(5), 4, 9, 11, 3)[::-1], [("flip", 1), ("resize", 5, 6, "bilinear")]

    actual = moved(Pending.around(pixels), moves).take(np.array(rows)).realize()

    assert_same(actual, np.stack([by_planes(pixels[row], moves) for row in rows]))


def test_the_native_kernel_refuses_a_geometry_outside_its_picture():
    table = np.array([[[0, 9, 0, 9, 0, 9, 0, 0, 9]] * 2], np.int32)
    picture, out = np.zeros((8, 9, 3), np.uint8), np.zeros((9, 9, 3), np.uint8)

    with pytest.raises(ValueError, match="does not fit"):
        native.engine().render_arrays([picture], table, [out], 1, b"", b"", b"", False)
