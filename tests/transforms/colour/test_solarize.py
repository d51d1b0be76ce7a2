import numpy as np
import pytest
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from tests.samples import assert_same
from tests.transforms.pictures import applied, dataset, on_pillow, on_tensor, whole_batch

RAMP = np.arange(768).reshape(16, 16, 3).astype(np.uint8)


def test_every_threshold_inverts_the_levels_that_pillow_does(kernels):
    for threshold in (*range(257), 127.5):
        expected = on_pillow(v2.RandomSolarize(threshold, 1), RAMP)
        assert_same(applied(RAMP, T.RandomSolarize(threshold, 1)), expected)


def test_floats_and_16_bits_take_a_threshold_in_their_own_units():
    floats, deep = RAMP / np.float32(255), np.arange(39_990, 40_014, dtype=np.uint16).reshape(2, 4, 3)

    assert_same(applied(floats, T.RandomSolarize(0.4, 1)), on_tensor(v2.RandomSolarize(0.4, 1), floats))
    assert_same(applied(deep, T.RandomSolarize(40_000, 1)), np.where(deep >= 40_000, 65_535 - deep, deep))


def test_p_is_the_share_of_images_that_change():
    images = whole_batch(dataset([RAMP] * 1000), T.RandomSolarize(128, 0.2))["image"]

    assert (images != RAMP).any(axis=(1, 2, 3)).mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("steps", [[T.RandomSolarize(0.5)], [T.Normalize(), T.RandomSolarize(128)]])
def test_a_threshold_in_other_units_is_refused(steps):
    with pytest.raises(stoker.DataError, match="Give it in those units"):
        dataset([RAMP]).transform(*steps)
