"""Resizes, crops and flips of pictures, against torchvision."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import transforms as tv
from torchvision.transforms import functional as F

import stoker
from stoker import DataError, Loader, SampleError, from_arrays
from stoker import transforms as T
from stoker.core.keys import keys_at
from tests.samples import assert_same, photo

SIZES = [(37, 53), (53, 37), (64, 64), (9, 120), (120, 9), (31, 30), (1, 1)]


def pictures(arrays):
    return from_arrays(image=list(arrays)).cast(image=stoker.Image())


def draws(array, step, count):
    data = from_arrays(image=np.broadcast_to(array, (count, *array.shape))).cast(image=stoker.Image())
    return Loader(data.transform(step), count, fields="image").batch(0, 0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Resize", {"size": 24}),
        ("Resize", {"size": [80]}),
        ("Resize", {"size": (20, 45)}),
        ("Resize", {"size": 24, "max_size": 30}),
        ("Resize", {"size": 24, "interpolation": tv.InterpolationMode.BICUBIC}),
        ("Resize", {"size": 50, "interpolation": tv.InterpolationMode.NEAREST}),
        ("CenterCrop", {"size": 20}),
        ("CenterCrop", {"size": (40, 33)}),
        ("RandomHorizontalFlip", {"p": 1}),
        ("RandomVerticalFlip", {"p": 1}),
        ("RandomVerticalFlip", {"p": 0}),
    ],
)
def test_steps_equal_torchvision_on_pillow_images(name, arguments):
    arrays = [photo(*size) for size in SIZES]

    data = pictures(arrays).transform(getattr(T, name)(**arguments))

    for sample, array in zip(data, arrays, strict=True):
        assert_same(sample["image"], np.asarray(getattr(tv, name)(**arguments)(Image.fromarray(array))))


@pytest.mark.parametrize(
    "arguments",
    [
        {"size": (3, 4)},
        {"size": 6, "padding": 1},
        {"size": 6, "padding": (2, 1), "fill": (9, 8, 7)},
        {"size": 5, "padding": (0, 1, 2, 3), "padding_mode": "reflect"},
        {"size": 5, "padding": 2, "padding_mode": "symmetric"},
        {"size": 7, "pad_if_needed": True, "padding_mode": "edge"},
    ],
)
def test_random_crop_gives_the_crops_that_torchvision_does(arguments):
    array = np.arange(1, 91, dtype=np.uint8).reshape(5, 6, 3)
    torch.manual_seed(0)
    theirs = {tv.RandomCrop(**arguments)(Image.fromarray(array)).tobytes() for _ in range(500)}

    assert {crop.tobytes() for crop in draws(array, T.RandomCrop(**arguments), 500)} == theirs


@pytest.mark.parametrize("size", [(375, 500), (40, 400), (400, 9)])
def test_random_resized_crop_draws_boxes_as_torchvision_does(size):
    torch.manual_seed(0)
    theirs = np.array(
        [tv.RandomResizedCrop.get_params(torch.empty(0, *size), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    )

    ours = np.concatenate(
        T.RandomResizedCrop(8)._boxes(np.tile(np.reshape(size, (2, 1)), 5000), keys_at(0, range(5000)))
    )

    for own, other in zip(ours, theirs.T, strict=True):
        assert stats.ks_2samp(own, other, method="asymp").pvalue > 0.001
    assert (ours[:2] + ours[2:] <= np.reshape(size, (2, 1))).all()


def test_the_same_crop_of_real_photos_is_pillows_and_within_a_level_of_torchvisions_tensors(shared):
    data = stoker.read_images(shared / "imagenet" / "images").subset(slice(None, None, 4))
    boxes = []

    class Recorded(T.RandomResizedCrop):
        def _boxes(self, sizes, keys):
            found = super()._boxes(sizes, keys)
            boxes.append(np.ravel(found).tolist())
            return found

    differences = []
    for sample in data.transform(Recorded(224)):
        picture = Image.open(shared / "imagenet" / "images" / sample["path"]).convert("RGB")
        assert_same(sample["image"], np.asarray(F.resized_crop(picture, *boxes[-1], (224, 224))))
        tensor = F.resized_crop(F.pil_to_tensor(picture), *boxes[-1], (224, 224)).permute(1, 2, 0)
        differences.append(np.abs(sample["image"] - tensor.numpy().astype(np.int16)))

    assert np.max(differences) <= 1
    assert np.mean(differences) < 0.2


def test_flips_happen_as_often_as_asked():
    flipped = draws(np.arange(2, dtype=np.uint8).reshape(1, 2, 1), T.RandomHorizontalFlip(0.3), 5000)[:, 0, 0, 0]

    assert stats.binomtest(int(flipped.sum()), 5000, 0.3).pvalue > 0.01


def test_two_random_steps_draw_apart():
    array = np.arange(4, dtype=np.uint8).reshape(2, 2, 1)
    data = pictures([array] * 200).transform(T.RandomHorizontalFlip(), T.RandomVerticalFlip())

    assert {int(sample["image"][0, 0, 0]) for sample in data} == {0, 1, 2, 3}


@pytest.mark.parametrize("fields", [("image", "mask"), ("mask",)])
def test_a_mask_moves_with_its_image_and_keeps_its_values(fields):
    masks = np.kron(np.random.default_rng(0).integers(0, 2, (20, 4, 5)), np.full((16, 16), 7)).astype(np.uint8)
    data = from_arrays(image=masks * 30, mask=masks).cast(image=stoker.Image(), mask=stoker.Mask())
    data = data.transform(T.RandomCrop(60, padding=3), T.RandomHorizontalFlip(), T.RandomResizedCrop(48))

    images = Loader(data, 20, fields="image").batch(0, 0)
    moved = Loader(data, 20, fields=fields).batch(0, 0)[-1]

    assert moved.shape == (20, 48, 48)
    assert set(np.unique(moved)) == {0, 7}
    assert ((images[..., 0] > 105) == (moved == 7)).mean() > 0.98


def test_an_image_and_a_mask_of_different_sizes_are_not_cropped():
    data = from_arrays(image=np.zeros((1, 20, 20, 3), np.uint8), mask=np.zeros((1, 10, 10), np.uint8))
    data = data.cast(image=stoker.Image(), mask=stoker.Mask())

    with pytest.raises(SampleError, match="differ in size"):
        data.transform(T.CenterCrop(8))[0]
    assert data.transform(T.Resize((12, 12)), T.CenterCrop(8))[0]["mask"].shape == (8, 8)


def test_a_picture_smaller_than_its_crop_names_the_row_and_the_step():
    data = pictures([photo(30, 30), photo(10, 30)]).transform(T.RandomCrop(20))

    with pytest.raises(SampleError, match=r"(?s)RandomCrop failed on row 1.*30x10.*pad_if_needed"):
        list(Loader(data, 2))


def test_a_step_with_no_column_to_act_on_raises():
    with pytest.raises(DataError, match=r"cast\(name=stoker.Image"):
        from_arrays(image=np.zeros((2, 8, 8, 3))).transform(T.Resize(4))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Resize(0), "at least 1"),
        (lambda: T.Resize(22.5), "whole number"),
        (lambda: T.Resize(8, "bilnear"), "Did you mean 'bilinear'"),
        (lambda: T.Resize((8, 8), max_size=9), "max_size"),
        (lambda: T.Resize(8, antialias=False), "always antialiases"),
        (lambda: T.RandomCrop(8, padding=(1, 2, 3)), "padding"),
        (lambda: T.RandomCrop(8, padding_mode="contrast"), "Did you mean 'constant'"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "lowest, highest"),
        (lambda: T.RandomHorizontalFlip(50), "probability"),
    ],
)
def test_a_wrong_argument_fails_where_it_is_written(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
