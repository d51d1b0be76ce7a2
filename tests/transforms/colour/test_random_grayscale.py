import numpy as np
from PIL import Image

from stoker import transforms as T
from tests.transforms.pictures import dataset, whole_batch

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def test_a_share_of_the_images_turn_as_grey_as_in_pillow():
    images = whole_batch(dataset([PICTURE] * 1000), T.RandomGrayscale(0.2))["image"]

    are_grey = (images == np.array(Image.fromarray(PICTURE).convert("L"))[..., None]).all(axis=(1, 2, 3))

    assert 160 < are_grey.sum() < 240
    assert (images[~are_grey] == PICTURE).all()


def test_one_channel_stays_one():
    grey = PICTURE[None, ..., :1]

    np.testing.assert_array_equal(whole_batch(dataset(grey), T.RandomGrayscale(1))["image"], grey, strict=True)
