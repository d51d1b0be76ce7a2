import numpy as np
import pytest
from torchvision.transforms import functional as F

import stoker
from stoker import DataError, from_arrays
from stoker import transforms as T
from tests.samples import photo


def normalized(pixels, *arguments, **options):
    return (
        from_arrays(image=pixels[None])
        .cast(image=stoker.Image())
        .transform(T.Normalize(*arguments, **options))[0]["image"]
    )


def test_uint8_is_torchvisions_to_tensor_and_normalize():
    pixels = photo(30, 40)
    expected = F.normalize(F.to_tensor(pixels), T.IMAGENET_MEAN, T.IMAGENET_STD).permute(1, 2, 0).numpy()

    np.testing.assert_allclose(normalized(pixels, T.IMAGENET_MEAN, T.IMAGENET_STD), expected, atol=1e-6, strict=True)


def test_floats_are_taken_as_they_are():
    assert normalized(np.full((1, 1, 1), 10.0), 4, 2).tolist() == [[[3]]]


def test_other_integers_need_their_scale():
    pixels = np.full((1, 1, 1), 1024, np.uint16)

    assert normalized(pixels, 0.5, 0.5, scale=4096).tolist() == [[[-0.5]]]
    with pytest.raises(DataError, match="scale="):
        normalized(pixels)


def test_the_channels_have_to_match():
    with pytest.raises(DataError, match="3 channels, but the image has 1"):
        normalized(np.zeros((2, 2, 1), np.uint8), T.IMAGENET_MEAN, T.IMAGENET_STD)


@pytest.mark.parametrize("arguments", [(0, 0), ((0, 0), (1, 1, 1)), (np.nan, 1), ((), ())])
def test_wrong_arguments_fail_where_they_are_written(arguments):
    with pytest.raises(ValueError, match="mean"):
        T.Normalize(*arguments)
