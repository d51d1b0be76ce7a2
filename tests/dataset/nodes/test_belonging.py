"""A column goes on belonging to its image through rename and concat."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from stoker import DataError, Image, Kind, Mask, concat, from_arrays
from stoker import transforms as T
from stoker.core.arguments import settle


@dataclass(frozen=True, repr=False)
class Points(Kind):
    mirrored: object = field(default=None, kw_only=True)

    def follow(self, points, record):
        return record.move(points)


def marked(points=None, **kinds):
    """A point at x = 10 beside two images, which are 100 and 50 pixels wide."""
    image, other = np.zeros((1, 40, 100, 3), "uint8"), np.zeros((1, 20, 50, 3), "uint8")
    data = from_arrays(image=image, other=other, eyes=[[[10.0, 5.0]]])
    return data.cast(**{"image": Image(), "other": Image(), "eyes": points or Points(), **kinds})


def mirrored_x(data, column):
    return [sample["eyes"][0, 0] for sample in data.transform(T.RandomHorizontalFlip(1, columns=column))]


@pytest.mark.parametrize(
    ("of", "names", "owner", "x"),
    [
        ("other", {"other": "small"}, "small", 40),
        ("other", {"image": "large"}, "other", 40),
        ("image", {"image": "other", "other": "image"}, "other", 90),
        (None, {"image": "other", "other": "image"}, "other", 90),
        (None, {"image": "large"}, "large", 90),
    ],
)
def test_points_follow_their_image_under_its_new_name(of, names, owner, x):
    data = marked(Points(of=of))

    assert mirrored_x(data.rename(**names), owner) == [x]
    assert data.schema["eyes"].of == of


def test_renaming_keeps_what_was_noted_on_a_kind():
    data = from_arrays(image=np.zeros((1, 4, 4, 3), "uint8"), mask=np.zeros((1, 2, 2), "uint8"))
    data = data.cast(image=Image(), mask=Mask(of="image"))
    settle(data.schema["mask"], tokens=("a", "b"))

    kind = data.rename(image="photo").schema["mask"]

    assert (kind.of, kind.tokens) == ("photo", ("a", "b"))


@pytest.mark.parametrize(
    ("first", "second", "owner", "x"),
    [("other", "other", "other", 40), (None, "image", "image", 90), ("image", None, "image", 90)],
)
def test_concat_keeps_the_owner_that_its_parts_mean(first, second, owner, x):
    data = concat(marked(Points(of=first)), marked(Points(of=second)))

    assert (data.schema["eyes"].of, mirrored_x(data, owner)) == (owner, [x, x])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"points": Points(of="image")}, {"points": Points(of="other")}, "'eyes' has of='image'.*of='other'"),
        ({}, {"points": Points(of="other")}, "'eyes' has of='other'.*of=None"),
        ({"other": Image(of="image")}, {}, "'other' has of='image'.*of=None"),
        ({"points": Points(mirrored=(0, 1))}, {}, r"'eyes' has mirrored=\(0, 1\) in one dataset, and None"),
    ],
)
def test_concat_refuses_parts_whose_kinds_disagree(first, second, message):
    with pytest.raises(DataError, match=message):
        concat(marked(**first), marked(**second))


def test_concat_takes_kinds_whose_own_fields_are_equal_arrays():
    data = concat(*(marked(Points(mirrored=np.arange(3))) for _ in range(2)))

    assert data.schema["eyes"].mirrored.tolist() == [0, 1, 2]
