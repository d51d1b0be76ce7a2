"""A column goes on belonging to its image through the methods of a dataset."""

import io
from dataclasses import dataclass, field

import numpy as np
import PIL.Image
import pytest

from stoker import DataError, Image, Kind, Mask, Plain, concat, from_arrays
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


def test_points_do_not_pass_to_another_image_when_theirs_is_left_out():
    with pytest.raises(DataError, match="'eyes' belongs to 'image'"):
        mirrored_x(marked().select("other", "eyes"), "other")
    assert mirrored_x(marked().select("image", "eyes"), "image") == [90]
    assert mirrored_x(marked(Points(of="other")).select("other", "eyes"), "other") == [40]


@pytest.mark.parametrize(
    "cut", [lambda data: data.spread("eyes", into="eye"), lambda data: data.segments("image", 50, axis=1)]
)
def test_pieces_that_would_part_points_from_their_image_are_refused(cut):
    with pytest.raises(DataError, match=r"would part 'eyes' from its image.*cast\(eyes=stoker.Plain\(\)\)"):
        cut(marked())
    assert cut(marked().cast(eyes=Plain()))[0]["eyes"].tolist() == [[10, 5]]


def test_pieces_of_other_columns_leave_points_with_their_image():
    assert mirrored_x(marked().segments("other", 25, axis=1), "image") == [90, 90]
    assert marked().select("eyes").spread("eyes", into="eye")[0]["eye"].tolist() == [10, 5]


@pytest.mark.parametrize("option", [{"missing": "keep"}, {"missing": "drop", "gather": True}])
def test_a_join_keeps_a_kind_or_refuses(option):
    files = concat(marked(), marked()).select("image").with_columns(path=["a", "b"])
    table = marked().select("eyes").with_columns(path=["a"])

    assert mirrored_x(files.join(table, "path", "drop"), "image") == [90]
    with pytest.raises(DataError, match=r"would part 'eyes' from its image.*Join first"):
        files.join(table, "path", **option)


def test_a_mask_file_turns_with_the_photo_that_it_belongs_to():
    def file(pixels, orientation=1):
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        PIL.Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", exif=exif)
        return [content.getvalue()]

    stored, photo = np.arange(8, dtype="uint8").reshape(2, 4), np.zeros((2, 4, 3), "uint8")
    data = from_arrays(image=file(photo), other=file(photo, 6), mask=file(stored))

    sample = data.cast(image=Image(), other=Image(), mask=Mask(of="other"))[0]

    assert sample["mask"].tolist() == np.rot90(stored, -1).tolist()
