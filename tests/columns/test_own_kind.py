"""A kind that is defined outside the package follows its image, which is the independent witness."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T


class Points(stoker.Kind):
    """(x, y) in pixels. Those that leave the image are dropped."""

    collate = stoker.Pad(-1)

    def follow(self, points, record):
        moved = record.move(points)
        return moved[((moved >= 0) & (moved < record.after[::-1])).all(axis=1)]


def dotted(count=12):
    """Images of many sizes, each with one white block, and the block's centre."""
    rng = np.random.default_rng(0)
    images, points = [], []
    for height, width in rng.integers(50, 70, (count, 2)):
        y, x = height // 2 + rng.integers(-6, 7), width // 2 + rng.integers(-6, 7)
        images.append(np.zeros((height, width, 3), np.uint8))
        images[-1][y - 2 : y + 2, x - 2 : x + 2] = 255
        points.append(np.array([[x, y]], np.float32))
    return stoker.from_arrays(image=images, points=points).cast(image=stoker.Image(), points=Points(of="image"))


MOVES = [T.RandomCrop(48), T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomRotation(60, "bilinear")]


@pytest.mark.parametrize("steps", [MOVES, [MOVES[0], T.RandomApply(MOVES[1:])]], ids=["plain", "by chance"])
def test_points_stay_on_their_pixels_and_need_no_image_in_the_batch(steps):
    data = dotted().transform(*steps)

    images, points = stoker.Loader(data, 12, fields=("image", "points")).batch(0, 0)

    for image, ((x, y),) in zip(images, points, strict=True):
        rows, columns = np.indices(image.shape[:2]) + 0.5
        middle = np.average(columns, weights=image[..., 0]), np.average(rows, weights=image[..., 0])
        assert (x, y) == pytest.approx(middle, abs=0.1)
    assert np.array_equal(stoker.Loader(data, 12, fields="points").batch(0, 0), points)


def test_the_kind_says_how_it_is_collated():
    points = [np.array([[1.0, 1.0], [5.0, 5.0]]), np.array([[4.0, 5.0], [5.0, 4.0]])]
    data = stoker.from_arrays(image=np.zeros((2, 10, 10, 3), np.uint8), points=points)
    data = data.cast(image=stoker.Image(), points=Points()).transform(T.CenterCrop(4))

    batch = stoker.Loader(data, 2).batch(0, 0)

    assert batch["points"].tolist() == [[[2, 2], [-1, -1]], [[1, 2], [2, 1]]]
    assert batch["points_length"].tolist() == [1, 2]
