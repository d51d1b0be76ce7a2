"""The native augmentation kernels give the bytes of their plain twins."""

import platform

import numpy as np
import pytest
from PIL import Image, ImageOps

from stoker.kernels import native
from stoker.kernels.blur import blur, blur_as_pillow
from stoker.kernels.colour import ADJUSTMENTS, adjust
from stoker.kernels.mix import mix
from stoker.kernels.warp import FILL_MODES, WARP_FILTERS, padded, warp, warp_as_pillow
from tests.samples import assert_same

SIZES = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 70), (19, 33), (9, 260)]

rounds_each_step = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="Pillow may fuse multiply-adds on this processor"
)


@pytest.fixture
def same_as_twin(monkeypatch):
    def check(run):
        monkeypatch.setenv("STOKER_KERNELS", "plain")
        expected = run()
        for name in native.available()[:-1]:
            monkeypatch.setenv("STOKER_KERNELS", name)
            assert native.augment_kernels() is not None
            assert_same(run(), expected)

    return check


def noise(rng, channels, dtype="uint8"):
    return [rng.integers(0, 256, (*size, channels)).astype(dtype) for size in SIZES]


@pytest.mark.parametrize("mode", FILL_MODES)
@pytest.mark.parametrize("filter", WARP_FILTERS)
@pytest.mark.parametrize("dtype", ["uint8", "bool", "int16", ">u2", "float32", "int64"])
def test_warping(same_as_twin, dtype, filter, mode):
    rng = np.random.default_rng(0)
    for channels, reach in [(1, 1), (2, 1e9), (3, 0.3), (3, 30), (4, 1), (5, 1)]:
        pictures = [picture[:, ::-1] for picture in noise(rng, channels, dtype)]
        matrices = rng.normal(size=(len(SIZES), 2, 3)) * reach
        sizes, fill = np.array(SIZES[::-1]).T, np.arange(channels).astype(dtype)

        same_as_twin(lambda job=(pictures, matrices, sizes, filter, mode, fill): warp(*job))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_adjusting(same_as_twin, name, channels):
    rng = np.random.default_rng(1)
    pictures = [picture // divisor for divisor in (1, 3, 100, 255) for picture in noise(rng, channels)]
    ranges = {"hue": (-0.5, 0.5), "posterize": (0, 8), "solarize": (0, 1.1), "solarize_add": (-1, 1)}
    low, high = ranges.get(name.removeprefix("pillow_"), (0, 3))
    amounts = rng.permutation(np.linspace(low, high, len(pictures)))

    same_as_twin(lambda: adjust(pictures, [name] * len(pictures), amounts))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue", "grey"])
@pytest.mark.parametrize(("dtype", "low", "high"), [("uint16", 0, 65536), ("float32", -0.2, 1.2)])
def test_adjusting_deep_pixels(same_as_twin, name, channels, dtype, low, high):
    rng = np.random.default_rng(1)
    # Few levels make greys, and ties for the highest channel.
    shares = [rng.integers(0, levels, (*size, channels)) / levels for levels in (2, 5, 1 << 24) for size in SIZES]
    pictures = [(low + share * (high - low)).astype(dtype)[:, ::-1] for share in shares]
    amounts = rng.permutation(np.linspace(*(-0.5, 0.5) if name == "hue" else (0, 3), len(pictures)))

    same_as_twin(lambda: adjust(pictures, [name] * len(pictures), amounts))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding_is_numpys(mode):
    rng = np.random.default_rng(4)
    for axes in (2, 3) * 30:
        array, (before, after) = rng.integers(0, 99, (*rng.integers(1, 6, axes), 2)), rng.integers(0, 9, (2, axes))
        expected = np.pad(array, [*zip(before, after, strict=True), (0, 0)], mode)

        assert np.array_equal(padded(array, before, after, mode, np.zeros(2, int)), expected)


def test_pillows_autocontrast_stretches_every_range_as_pillow_does(kernels):
    ranges = [(low, high) for low in range(0, 256, 15) for high in range(low, 256, 2)]
    pictures = [np.arange(low, high + 1, dtype=np.uint8).reshape(1, -1, 1) for low, high in ranges]

    made = adjust(pictures, ["pillow_autocontrast"] * len(pictures), np.zeros(len(pictures)))

    assert [a.tobytes() for a in made] == [
        ImageOps.autocontrast(Image.fromarray(a[..., 0])).tobytes() for a in pictures
    ]


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_solarize_add_lifts_only_the_darker_half(kernels, dtype, white):
    picture = (np.array([0, 100, 127, 128, 255]) * white / 255).astype(dtype).reshape(1, -1, 1)

    (made,) = adjust([picture], ["solarize_add"], np.array([140 / 255]))

    assert made.dtype == dtype
    assert made.ravel() / white * 255 == pytest.approx([140, 240, 255, 128, 255])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("filter", WARP_FILTERS)
@rounds_each_step
def test_warping_as_pillow_does(same_as_twin, filter, channels):
    rng = np.random.default_rng(4)
    pictures, fill = noise(rng, channels), np.arange(7, 7 + channels, dtype=np.uint8)
    for moved in [*np.diag([1, 1, 9, 1, 1, 9]), [1] * 6, [1, 0, 9, 0, 1, 9], [1, 1e5, 1, 1, 1, 1], [1e9] * 6]:
        coefficients = np.eye(2, 3).ravel() + rng.normal(0, 0.3, (len(SIZES), 6)).round(1) * moved

        same_as_twin(lambda job=(pictures, coefficients, filter, fill): warp_as_pillow(*job))


@rounds_each_step
@pytest.mark.parametrize("channels", [1, 3])
def test_blurring_as_pillow_does(same_as_twin, channels):
    rng = np.random.default_rng(5)
    pictures = noise(rng, channels)
    for sigma in [0, 1e-30, 1e-4, 2**0.5, 6**0.5, 16, 17, *rng.uniform(0.1, 2, 20), *rng.uniform(2, 16, 10)]:
        same_as_twin(lambda sigma=sigma: [blur_as_pillow(picture, sigma) for picture in pictures])


def test_turning_the_hue_of_a_million_colours_as_pillow_does(same_as_twin):
    pictures = list(np.random.default_rng(6).integers(0, 256, (100, 100, 100, 3), np.uint8))

    same_as_twin(lambda: adjust(pictures, ["pillow_hue"] * 100, np.linspace(-0.5, 0.5, 100)))


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("size", [(1, 1), (3, 9), (23, 23)])
@pytest.mark.parametrize(("dtype", "factor"), [("uint8", 1), ("uint16", 257), ("float32", -0.37)])
def test_blurring(same_as_twin, size, channels, dtype, factor):
    pictures = [picture * factor for picture in noise(np.random.default_rng(2), channels, dtype)]

    same_as_twin(lambda: blur(pictures, size, np.geomspace(8, 0.1, len(pictures))))
    same_as_twin(lambda: blur(pictures, size, np.geomspace(0.1, 8, len(pictures))))


@pytest.mark.parametrize("shape", [(1, 3, 2, 2), (2, 1, 1, 1), (5, 3, 90, 101)])
def test_mixing(same_as_twin, shape):
    def mixed():
        batch = np.random.default_rng(3).normal(size=shape).astype(np.float32)
        mix(list(batch.transpose(0, 2, 3, 1)), 0.3)
        return batch

    same_as_twin(mixed)


def test_the_kernels_refuse_outputs_of_another_shape():
    picture, out, weights = np.zeros((8, 9, 3), np.uint8), np.zeros((8, 8, 3), np.uint8), np.ones((1, 1), np.float32)

    with pytest.raises(ValueError, match="does not match"):
        native.augment_kernels().adjust([picture], [out], [0], [1.0])
    with pytest.raises(ValueError, match="does not match"):
        native.augment_kernels().blur([picture], [out], weights, weights)
