"""The native augmentation kernels give the bytes of their plain twins."""

import numpy as np
import pytest

from stoker.kernels import native
from stoker.kernels.blur import blur
from stoker.kernels.colour import ADJUSTMENTS, adjust
from stoker.kernels.mix import mix
from stoker.kernels.warp import FILL_MODES, WARP_FILTERS, warp
from tests.samples import assert_same

SIZES = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 70), (19, 33), (9, 260)]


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
    low, high = {"hue": (-0.5, 0.5), "posterize": (1, 8), "solarize": (0, 1)}.get(name, (0, 3))
    amounts = rng.permutation(np.linspace(low, high, len(pictures)))

    same_as_twin(lambda: adjust(pictures, [name] * len(pictures), amounts))


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("size", [(1, 1), (3, 9), (23, 23)])
def test_blurring(same_as_twin, size, channels):
    pictures = noise(np.random.default_rng(2), channels)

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
