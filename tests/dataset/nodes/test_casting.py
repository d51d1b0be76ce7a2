import struct

import numpy as np
import PIL.Image
import pytest

import stoker
from stoker import DataError, Image, Loader, Mask, Plain, SampleError, Sequence, Volume, from_arrays, read_images
from stoker import transforms as T
from tests.samples import encoded, photo


def cast(values, kind):
    data = from_arrays(x=values).cast(x=kind)
    return next(iter(Loader(data, len(data), fields="x")))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([struct.pack("<4h", 1, -2, 3, 4)], Mask((2, 2), "int16"), np.array([[[1, -2], [3, 4]]], "int16")),
        ([struct.pack("<f", 1.5), struct.pack("<f", 2)], Plain((), "float32"), np.array([1.5, 2], "float32")),
        ([b"\1\2", b"\3", b""], Sequence(dtype="uint8"), np.array([[1, 2], [3, 0], [0, 0]], "uint8")),
        ([[1, 2, 3, 4]], Image((2, 2), "uint8"), np.array([[[[1], [2]], [[3], [4]]]], "uint8")),
        (np.ones((1, 2, 2, 2)), Volume(), np.ones((1, 2, 2, 2, 1))),
        ([1, 2], Plain(dtype="float32"), np.array([1, 2], "float32")),
        (["007", " 2.0 "], Plain(dtype="int32"), np.array([7, 2], "int32")),
        (["9007199254740993"], Plain(dtype="int64"), np.array([9007199254740993])),
        (["1.5", None], Plain(dtype="float64"), np.array([1.5, np.nan])),
        (["ant", "zebra"], Plain(classes=["zebra", "ant"]), np.array([1, 0])),
        (["e\u0301"], Plain(classes=["a", "\xe9"]), np.array([1])),
        ([b"ant"], Plain(classes=["zebra", "ant"]), np.array([1])),
        ([True, False], Plain(classes=["true", "false"]), np.array([0, 1])),
        ([1, 2], Plain(classes=[1, 2]), np.array([0, 1])),
        ([1, -1], Plain(classes=["-1", "1"]), np.array([1, 0])),
        ([["b", "a"], ["b"], []], Sequence(classes=["a", "b"]), np.array([[1, 0], [1, 0], [0, 0]])),
    ],
)
def test_values_take_the_declared_shape_and_type(values, kind, expected):
    np.testing.assert_array_equal(cast(values, kind), expected, strict=True)


def test_text_stays_a_list():
    assert (
        cast([1, 2], Plain(dtype=str))
        == cast([b"1", b"2"], Plain(dtype=str))
        == cast(["1", "2"], Plain())
        == ["1", "2"]
    )


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ([b"1234", b"123"], Mask((2, 2), "uint8"), r"declared with shape \(2, 2\), but holds uint8 of shape \(3,\)"),
        ([b"1234", b"123"], Plain(dtype="int16"), "3 bytes, which is no whole number of int16"),
        ([1, 300], Plain(dtype="uint8"), "holds 300"),
        ([1, 1e6], Plain(dtype="float16"), "which float16 cannot"),
        ([1, 2], Plain(classes=["cat", "dog"]), "holds 2, but its 2 classes are numbered from 0"),
        ([3, 0], Plain(classes=[3, 7]), "holds '0'; the classes are 3, 7"),
        ([1, 1.5], Plain(dtype="int64"), "holds 1.5"),
        (["1", "many"], Plain(dtype="float32"), "column 'x' holds 'many', which is not a number"),
        (["ant", "owl"], Plain(classes=["zebra", "ant"]), "holds 'owl'; the classes are zebra, ant"),
        ([np.ones((4, 5, 3)), np.ones((3, 4, 5))], Image((4, 5, 3)), "declared with shape"),
        ([np.ones((4, 5)), np.ones(20)], Image(), "which is no Image"),
    ],
)
def test_a_value_that_does_not_fit_names_its_row(values, kind, message):
    with pytest.raises(SampleError, match=rf"(?s)cast failed on row 1.*{message}"):
        cast(values, kind)


def test_the_bytes_of_picture_files_are_decoded():
    pixels = photo(8, 6)
    palette = PIL.Image.fromarray(pixels[..., 0] % 4)
    palette.putpalette(range(100, 112))
    data = from_arrays(x=[encoded(pixels, "PNG")], y=[encoded(palette, "PNG")]).cast(x=Image(), y=Mask())

    sample = data.transform(T.RandomHorizontalFlip(1.0))[0]

    np.testing.assert_array_equal(sample["x"], pixels[:, ::-1], strict=True)
    np.testing.assert_array_equal(sample["y"], pixels[:, ::-1, 0] % 4, strict=True)


def test_a_picture_cast_to_a_mask_gives_its_stored_numbers(tmp_path):
    palette = PIL.Image.new("P", (3, 2), 2)
    palette.putpalette(range(100, 112))
    palette.save(tmp_path / "a.png")

    data = read_images(tmp_path).cast(image=Mask())

    assert data.schema["image"] == Mask((None, None))
    np.testing.assert_array_equal(data[0]["image"], np.full((2, 3), 2, np.uint8), strict=True)
    assert from_arrays(x=np.ones((1, 2, 3, 1))).cast(x=Image()).cast(x=Mask())[0]["x"].shape == (2, 3)


def test_numbered_classes_cannot_be_renamed_by_a_cast():
    data = from_arrays(x=[0, 1]).cast(x=Plain(classes=["a", "b"]))

    assert (data.classes, data[1]["x"]) == (["a", "b"], 1)
    with pytest.raises(DataError, match="has the classes a, b"):
        data.cast(x=Plain(classes=["b", "a"]))


def test_a_class_is_given_once():
    with pytest.raises(ValueError, match="different names"):
        cast(["a"], Plain(classes=["a", "b", "a"]))


def test_a_big_endian_type_is_refused_rather_than_misread():
    with pytest.raises(ValueError, match="little-endian"):
        stoker.from_arrays(x=[b"\x00\x01"]).cast(x=stoker.Plain((1,), ">u2"))


@pytest.mark.parametrize("classes", [{"a", "b"}, "ab"])
def test_classes_need_an_order(classes):
    with pytest.raises(TypeError, match="must be a list"):
        stoker.Plain(classes=classes)
