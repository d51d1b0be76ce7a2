import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from tests.samples import photo


def pictures(*shapes):
    return stoker.from_arrays(image=[photo(*shape, 0) for shape in shapes]).cast(image=stoker.Image())


@pytest.mark.parametrize(
    ("shape", "size", "covering", "contained"),
    [
        ((40, 60), (20, 20), (20, 30), (13, 20)),
        ((40, 60), 20, (20, 30), (13, 20)),
        ((60, 40), (90, 30), (90, 60), (45, 30)),
        ((30, 50), (6, 10), (6, 10), (6, 10)),
        ((200, 8), (10, 10), (250, 10), (10, 1)),
    ],
)
def test_a_resize_that_keeps_the_aspect_ratio_has_pillows_pixels(shape, size, covering, contained):
    data = pictures(shape)

    for fit, wanted in (("cover", covering), ("contain", contained)):
        (step,) = T.from_json(T.to_json(T.fit(data, T.Resize(size, fit=fit))))
        expected = Image.fromarray(data[0]["image"]).resize(wanted[::-1], Image.BILINEAR)
        np.testing.assert_array_equal(data.transform(step)[0]["image"], expected)


def test_a_volume_is_covered_along_all_three_sides():
    data = stoker.from_arrays(volume=np.zeros((1, 4, 8, 12, 1), "float32")).cast(volume=stoker.Volume())

    assert data.transform(T.Resize((6, 6, 6), fit="cover"))[0]["volume"].shape == (6, 12, 18, 1)


def test_each_image_is_covered_and_cropped_to_the_nearest_ratio():
    data = pictures((40, 90), (50, 48), (70, 20)).transform(T.CropToAspect([(16, 16), (12, 24), (24, 12)]))

    expected = Image.fromarray(photo(40, 90, 0)).resize((27, 12), Image.BILINEAR).crop((2, 0, 26, 12))

    assert [sample["image"].shape[:2] for sample in data] == [(12, 24), (16, 16), (24, 12)]
    np.testing.assert_array_equal(data[0]["image"], expected)


def test_among_sizes_of_one_ratio_the_nearest_area_is_taken():
    data = pictures((20, 20), (60, 60)).transform(T.CropToAspect([(16, 16), (48, 48)]))

    assert [len(sample["image"]) for sample in data] == [16, 48]


@pytest.mark.parametrize("sizes", [[], 512, (512, 768), [(1, 2, 3)], [(0, 4)]])
def test_sizes_are_a_list_of_pairs(sizes):
    with pytest.raises(ValueError, match="size"):
        T.CropToAspect(sizes)
