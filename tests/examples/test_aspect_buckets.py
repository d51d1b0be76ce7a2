from collections import Counter

import pytest
from PIL import Image

from examples import aspect_buckets

pytestmark = pytest.mark.usefixtures("workplace")


def test_each_picture_comes_once_with_its_caption_in_a_batch_of_its_aspect_ratio():
    loader = aspect_buckets.main([])

    found = Counter((tuple(images.shape[2:]), caption) for images, captions in loader for caption in captions)

    shapes = ("circle", "hexagon", "square", "triangle")
    assert found == {(size, f"nine {s}s on grey"): 4 for size in ((128, 128), (96, 160), (160, 96)) for s in shapes}
    assert Image.open("runs/buckets.png").width > 8 * 176
