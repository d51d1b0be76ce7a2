import numpy as np
import pytest
from torchvision.transforms.v2 import functional as F

import stoker
from stoker import transforms as T
from tests.samples import assert_same, photo
from tests.transforms.pictures import applied, dataset, on_pillow


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(("position", "margins"), [("center", [3, 2, 4, 3]), ("start", [0, 0, 7, 5])])
def test_padding_equals_torchvision(kernels, mode, position, margins):
    picture = photo(15, 23)

    padded = applied(picture, T.PadToSize((20, 30), (1, 2, 3), mode, position=position))

    assert_same(padded, on_pillow(F.pad, picture, margins, (1, 2, 3), mode))


def test_a_long_side_stays_and_masks_have_their_own_fill():
    data = dataset([photo(4, 9)], np.ones((1, 4, 9), np.uint8)).transform(T.PadToSize(6, mask_fill=255))

    assert data.schema["image"].shape == data[0]["image"].shape == (6, 9, 3)
    assert data[0]["mask"][:, 0].tolist() == [255, 1, 1, 1, 1, 255]
    assert not data[0]["image"][[0, -1]].any()


def test_a_fill_that_the_pixels_cannot_hold_is_refused():
    data = dataset([photo(4, 4)], np.ones((1, 4, 4), np.uint8)).transform(T.PadToSize(6, mask_fill=-100))

    with pytest.raises(stoker.SampleError, match=r"(?s)PadToSize failed.*mask_fill=-100 does not fit .* uint8"):
        data[0]
