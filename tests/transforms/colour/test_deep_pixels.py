"""The geometric steps and Normalize on pixels that are not uint8."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.samples import assert_same

DTYPES = ["uint16", "int16", "int8", "int32", "uint32", "float16", "float32", "float64"]


def pixels_of(dtype, channels=1):
    """Noise over the type's whole range."""
    rng, shape = np.random.default_rng(0), (37, 52, channels)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def through(pixels, *steps):
    return stoker.from_arrays(image=pixels[None]).cast(image=stoker.Image()).transform(*steps)[0]["image"]


def weights(before, after, filter):
    """The matrix of an antialiased resize, from the filter's definition."""
    scale = before / after
    x = abs(np.arange(before) + 0.5 - (np.arange(after)[:, None] + 0.5) * scale) / max(scale, 1)
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, np.where(x < 2, -0.5 * (((x - 5) * x + 8) * x - 4), 0))
    matrix = cubic if filter == "bicubic" else np.maximum(1 - x, 0)
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(16, 20), (50, 61)])
def test_bilinear_resizing_matches_its_definition(dtype, channels, size):
    pixels = pixels_of(dtype, channels)
    exact = np.einsum("yi,ijc->yjc", weights(37, size[0], "bilinear"), pixels.astype(np.float64))
    exact = np.einsum("xj,yjc->yxc", weights(52, size[1], "bilinear"), exact)

    resized = through(pixels, T.Resize(size))

    # Each of the two passes rounds to the pixels' type, and works in float32.
    top = abs(pixels.astype(np.float64)).max()
    assert resized.dtype == dtype
    np.testing.assert_allclose(resized, exact, 0, top * (1e-3 if dtype == "float16" else 3e-7) + ("int" in dtype))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32", "uint32", "float32"])
def test_bicubic_overshoot_is_clipped_and_does_not_wrap(dtype):
    low, high = (0, 1) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    edge = np.array([[low] * 4 + [high] * 4], dtype)[..., None]
    exact = weights(8, 21, "bicubic") @ edge[0].astype(np.float64)

    resized = through(edge, T.Resize((1, 21), "bicubic"))[0]

    assert exact.max() > high
    expected = exact if dtype == "float32" else exact.clip(low, high)
    np.testing.assert_allclose(resized, expected, 0, high * 3e-7 + ("int" in dtype))


@pytest.mark.parametrize("dtype", [*DTYPES, "int64"])
def test_crops_flips_and_nearest_keep_values_exactly(dtype):
    pixels = pixels_of(dtype, 2)

    assert_same(through(pixels, T.CenterCrop((11, 20))), pixels[13:24, 16:36])
    assert_same(through(pixels, T.CenterCrop((41, 52))), np.pad(pixels, ((2, 2), (0, 0), (0, 0))))
    assert_same(through(pixels, T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)), pixels[::-1, ::-1])
    assert_same(through(pixels, T.Resize((74, 104), "nearest")), pixels.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_crops_take_the_same_box_as_on_uint8(dtype):
    places = np.stack(np.indices((37, 52)), axis=2).astype(np.uint8)
    pixels = pixels_of(dtype)
    rows, columns = np.moveaxis(through(places, T.RandomCrop(9)), 2, 0)

    assert_same(through(pixels, T.RandomCrop(9)), pixels[rows, columns])
    resized = through(places.astype(dtype), T.RandomResizedCrop(16))
    np.testing.assert_allclose(resized, through(places, T.RandomResizedCrop(16)), atol=1)


def test_a_margin_may_be_negative():
    padded = through(np.full((1, 1, 1), 40, np.int16), T.RandomCrop(3, padding=1, fill=-1024))

    assert padded.ravel().tolist() == [-1024] * 4 + [40] + [-1024] * 4


@pytest.mark.parametrize("dtype", DTYPES)
def test_normalize_divides_integers_by_their_scale_and_floats_by_nothing(dtype):
    pixels, scale = pixels_of(dtype, 2), 4095 if "int" in dtype else None

    normalized = through(pixels, T.Normalize((0.5, -1), (0.25, 2), scale=scale))

    assert normalized.dtype == np.float32
    np.testing.assert_allclose(normalized, (pixels.astype("f8") / (scale or 1) - (0.5, -1)) / (0.25, 2), 1e-6, 1e-6)


def test_normalize_asks_for_the_scale_of_deep_integers():
    with pytest.raises(stoker.DataError, match="scale="):
        through(pixels_of("uint16"), T.Normalize())


@pytest.mark.parametrize("dtype", DTYPES)
def test_fused_steps_equal_the_steps_one_by_one(dtype):
    steps = [T.CenterCrop(30), T.RandomHorizontalFlip(1), T.Resize(17), T.CenterCrop(12), T.Normalize(1, 2, scale=9)]
    apart = pixels = pixels_of(dtype)
    for step in steps:
        apart = through(apart, step)

    assert_same(through(pixels, *steps), apart)


@pytest.mark.parametrize("size", [(9, 30), (30, 9), (25, 1)])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_a_crop_of_floats_is_resized_where_it_lies_as_pillow_would(size, channels):
    from PIL import Image

    stored = np.random.default_rng(0).random((1, 40, 50, channels), np.float32)
    data = stoker.from_arrays(image=stored).cast(image=stoker.Image()).transform(T.CenterCrop((20, 20)), T.Resize(size))

    (made,) = data.tree.root.read([0])["image"].realize(channels_first=True)

    for plane, source in zip(made, np.moveaxis(stored[0, 10:30, 15:35], 2, 0), strict=True):
        expected = Image.fromarray(source.copy()).resize(size[::-1], Image.Resampling.BILINEAR)
        np.testing.assert_allclose(plane, np.asarray(expected), atol=1e-6)
