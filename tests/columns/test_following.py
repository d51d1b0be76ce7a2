"""What transforms make of a column that belongs to an image stays with that image, or is refused."""

from dataclasses import dataclass

import numpy as np
import pytest

import stoker
from stoker import transforms as T


@dataclass(frozen=True, kw_only=True)
class Keypoints(stoker.Kind):
    swapped: tuple[int, ...]

    collate = stoker.Pad(-1)

    def follow(self, points, record):
        is_mirrored = isinstance(record, stoker.geometry.Flip) and record.chosen
        return record.move(points)[list(self.swapped) if is_mirrored else ...]


def paired():
    """`fine` and `mask` show `image` at four times its size."""
    images = np.random.default_rng(0).integers(0, 200, (8, 10, 12, 3), np.uint8)
    fine = images.repeat(4, 1).repeat(4, 2)
    data = stoker.from_arrays(image=images, fine=fine, mask=fine[..., 0] // 100, eyes=[[[1, 2], [5, 3]]] * 8)
    eyes = Keypoints(of="image", swapped=(1, 0))
    return data.cast(image=stoker.Image(), fine=stoker.Image(of="image"), mask=stoker.Mask(of="image"), eyes=eyes)


def stale(data):
    return data.map(lambda sample: {})


@pytest.mark.parametrize("before", [lambda data: data, stale], ids=["known", "after a map"])
@pytest.mark.parametrize(
    "step",
    [
        T.Standardize("fine", mean=0, std=1),
        T.MinMax("fine", (0, 256), low=0, high=256),
        T.Impute("fine", "constant", fill_value=0),
        T.SplitChannels("fine", {"fine": [0]}),
        T.Ordinal("mask", categories=[0, 1]),
        T.Bucketize("mask", [1]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_pixels_with_new_values_still_belong_to_their_image(step, before):
    for sample in before(paired()).transform(step, T.RandomCrop(6)):
        red = sample["image"][..., 0].repeat(4, 0).repeat(4, 1)

        assert np.array_equal(sample["fine"][..., 0], red)
        assert np.array_equal(sample["mask"], red // 100)


@pytest.mark.parametrize("before", [lambda data: data, stale], ids=["known", "after a map"])
@pytest.mark.parametrize(
    "step",
    [
        T.Standardize("eyes", mean=3, std=2),
        T.Bucketize("eyes", [2]),
        T.OneHot("eyes", categories=range(12)),
        T.ClassWeights("eyes", weights=range(12)),
        T.SplitChannels("eyes", {"x": 0, "y": 1}),
        T.Frame("eyes", 1),
        T.Stack("eyes"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_what_is_made_of_points_is_not_left_behind(step, before):
    data, flip = before(paired()), T.RandomHorizontalFlip(1, columns="image")

    with pytest.raises(stoker.DataError, match=r"would move 'image' and leave '.*' behind"):
        data.transform(step, flip)
    assert len(stoker.Loader(data.transform(flip, step), 8).batch(0, 0)["image"]) == 8


@pytest.mark.parametrize("step", [T.Stack("mask"), T.Frame("mask", 4)], ids=lambda step: type(step).__name__)
def test_what_is_made_of_a_mask_is_not_left_behind(step):
    data, flip = paired().select("image", "mask"), T.RandomHorizontalFlip(1)

    with pytest.raises(stoker.DataError, match=r"leave '.*' behind"):
        data.transform(step, flip)
    assert np.array_equal(data.transform(flip, step)[0]["image"], data[0]["image"][:, ::-1])


def test_a_part_of_points_follows_once_it_is_declared():
    data = paired().transform(T.SplitChannels("eyes", {"xy": [0, 1]})).cast(xy=Keypoints(swapped=(0, 1)))

    assert data.transform(T.RandomHorizontalFlip(1))[0]["xy"].tolist() == [[11, 2], [7, 3]]


def test_scaled_values_are_still_collated_and_laid_out_by_their_kind():
    class Columns(stoker.Kind):
        collate = stoker.Pad(-1)

        def follow(self, points, record):
            return record.move(points)

        def channels_first(self, values):
            return [value[:, ::-1] for value in values]

    data = stoker.from_arrays(points=[[[2, 4]], [[6, 8], [2, 4]]]).cast(points=Columns())
    loader = stoker.Loader(data.transform(T.Standardize("points", mean=0, std=2)), 2, channels="first")

    assert loader.batch(0, 0)["points"].tolist() == [[[2, 1], [-1, -1]], [[4, 3], [2, 1]]]


@pytest.mark.parametrize("step", [T.Cast("eyes"), T.Impute("eyes", "constant", fill_value=0)], ids=["Cast", "Impute"])
def test_points_of_another_type_follow_with_their_options(step):
    assert paired().transform(step, T.RandomHorizontalFlip(1))[0]["eyes"].tolist() == [[7, 3], [11, 2]]


def test_a_kind_whose_options_would_be_lost_is_refused():
    with pytest.raises(TypeError, match="Make them fields"):

        class Swapping(stoker.Kind):
            def __init__(self, *given, pairs=(), **named):
                super().__init__(*given, **named)
                self.pairs = pairs

            def follow(self, points, record):
                return record.move(points)


def test_an_image_kind_whose_code_would_not_run_is_refused():
    with pytest.raises(TypeError, match=r"Flow\.follow would not be called"):

        class Flow(stoker.Image):
            def follow(self, value, record):
                return -super().follow(value, record)


def test_the_record_of_a_batch_moves_no_points():
    class Boxes(stoker.Kind):
        def follow_batch(self, corners, record):
            return record.move(corners)

    with pytest.raises(stoker.SampleError, match=r"record\.take\(i\)"):
        paired().cast(eyes=Boxes()).transform(T.Resize((20, 6)))[0]


@pytest.mark.parametrize("move", [T.RandomHorizontalFlip(1), T.RandomPatch((10, 12)), T.RandomApply([T.Resize(10)])])
def test_points_have_one_type_whether_or_not_chance_moves_them(move):
    samples = list(paired().transform(T.RandomApply([move])))

    assert {sample["eyes"].dtype.name for sample in samples} == {"float64"}
    assert [[1, 2], [5, 3]] in [sample["eyes"].tolist() for sample in samples]


@pytest.mark.parametrize("owner", ["image", "fine"])
def test_an_image_that_only_follows_keeps_its_colours(owner):
    data = paired().select("image", "fine").with_columns(depth=np.full((8, 10, 12, 1), 90, np.uint8))
    data = data.with_columns(mask=np.full((8, 10, 12), 90, np.uint8))
    data = data.cast(depth=stoker.Image(of=owner), mask=stoker.Mask(of="depth"))
    data = data.transform(T.RandAugment(4, 20, columns="image"))

    depths, masks = stoker.Loader(data, 8, fields=("depth", "mask")).batch(0, 0)

    assert np.array_equal(depths[..., 0], masks)
    assert np.array_equal(stoker.Loader(data, 8, fields="depth").batch(0, 0), depths)


def test_a_wrapped_transform_that_resizes_does_not_leave_points_behind():
    data = paired().transform(T.Wrap(lambda image: image.resize((6, 5)), columns="image"))

    with pytest.raises(stoker.SampleError, match="cannot move 'eyes'"):
        data[0]
