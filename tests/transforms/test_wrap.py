"""Wrap, on real torchvision, timm and Albumentations transforms."""

import pickle
import random

import albumentations as A
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from tests.samples import assert_same, photo
from tests.transforms.columns import whole_batch

PHOTO = photo(40, 48)


def noisy(picture):
    noise = random.random() + np.random.rand() + torch.nn.functional.dropout(torch.rand(40, 48, 1)).numpy()
    return np.asarray(picture) + noise


RANDOM = {
    "v1": v1.Compose(
        [v1.RandomChoice([v1.RandomResizedCrop(16), v1.RandomCrop(16)]), v1.ColorJitter(0.5), v1.ToTensor()]
    ),
    "v2": v2.Compose(
        [v2.RandomResizedCrop(16), v2.RandAugment(), v2.ToImage(), v2.GaussianNoise(), v2.RandomErasing()]
    ),
    "timm": timm.data.create_transform(16, True, auto_augment="rand-m9-mstd0.5", re_prob=0.5, re_mode="pixel"),
    "albumentations": A.Compose([A.RandomCrop(16, 16), A.OneOf([A.Blur(), A.Rotate()]), A.GaussNoise(), A.ISONoise()]),
    "function": noisy,
}


def photos(count=12, pixels=PHOTO):
    return stoker.from_arrays(image=np.stack([pixels] * count)).cast(image=stoker.Image())


def with_masks(count=12):
    return photos(count).with_columns(mask=np.stack([PHOTO[..., 0]] * count)).cast(mask=stoker.Mask())


def global_states():
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


@pytest.mark.parametrize("name", RANDOM)
def test_batches_repeat_on_any_number_of_workers_and_move_no_global_generator(name):
    data = photos().transform(T.Wrap(RANDOM[name]))
    before = global_states()

    inline = list(stoker.Loader(data, 4, workers=0, fields="image"))

    assert_same(list(stoker.Loader(data, 4, workers=3, fields="image")), inline)
    assert global_states() == before
    assert len(np.unique(np.concatenate(inline), axis=0)) == 12
    random.random(), np.random.rand(), torch.rand(1)
    loader = stoker.Loader(pickle.loads(pickle.dumps(data)), 4, fields="image")
    assert_same(loader.batch(0, 2), inline[2])
    assert not np.array_equal(loader.batch(1, 2), inline[2])


@pytest.mark.parametrize("name", ["v1", "v2", "timm", "albumentations"])
def test_the_models_own_torch_draws_neither_change_nor_are_changed(name):
    data = photos(48).transform(T.Wrap(RANDOM[name]))
    torch.manual_seed(0)

    steps = [
        (batch, [torch.rand(1).item() for _ in range(200)])
        for batch in stoker.Loader(data, 4, workers=2, fields="image")
    ]

    torch.manual_seed(0)
    assert [draws for _, draws in steps] == [[torch.rand(1).item() for _ in range(200)] for _ in steps]
    assert_same([batch for batch, _ in steps], list(stoker.Loader(data, 4, workers=0, fields="image")))


def test_a_torch_batch_is_what_the_transform_gives():
    transform = timm.data.create_transform(16)

    batch = whole_batch(photos(1).transform(T.Wrap(transform)), to="torch")

    assert torch.equal(batch["image"][0], transform(Image.fromarray(PHOTO)))


@pytest.mark.parametrize(
    "transform",
    [
        v2.Compose([v2.RandomCrop(20), v2.RandomHorizontalFlip()]),
        A.Compose([A.RandomCrop(20, 20), A.HorizontalFlip(), A.ToTensorV2()]),
        A.RandomCrop(20, 20),
    ],
)
def test_the_mask_moves_with_its_image(transform):
    batch = whole_batch(with_masks().transform(T.Wrap(transform)))

    assert batch["image"].shape == (12, 20, 20, 3)
    assert_same(batch["mask"], batch["image"][..., 0])


def test_the_parts_of_an_albumentations_pipeline_draw_apart():
    images = whole_batch(photos(40).transform(T.Wrap(A.Compose([A.HorizontalFlip(), A.VerticalFlip()]))))["image"]

    assert len(np.unique(images, axis=0)) == 4


def test_a_transform_of_images_alone_does_not_leave_a_mask_behind_in_silence():
    with pytest.raises(stoker.DataError, match="columns='image'"):
        with_masks().transform(T.Wrap(v1.RandomHorizontalFlip()))

    assert_same(with_masks().transform(T.Wrap(v1.RandomInvert(1), columns="image"))[0]["image"], 255 - PHOTO)


@pytest.mark.parametrize("pixels", [PHOTO[..., :1], PHOTO.astype(np.float32), PHOTO.repeat(2, axis=2)])
@pytest.mark.parametrize("transform", [v2.RandomVerticalFlip(1), A.VerticalFlip(1)])
def test_grey_float_and_many_channels_keep_their_form(pixels, transform):
    assert_same(photos(1, pixels).transform(T.Wrap(transform))[0]["image"], pixels[::-1])


def test_takes_chooses_what_the_transform_gets():
    seen = []
    for takes in ("pil", "tensor", "array"):
        made = photos(1).transform(T.Wrap(lambda x: seen.append(x) or x, takes=takes), T.CenterCrop((40, 48)))[0]
        assert_same(made["image"], PHOTO)

    assert [type(picture) for picture in seen] == [Image.Image, torch.Tensor, np.ndarray]


def test_wrong_transforms_say_why():
    with pytest.raises(TypeError, match="Compose"):
        T.Wrap([v2.RandomHorizontalFlip()])
    with pytest.raises(stoker.SampleError, match=r"(?s)Wrap\(FiveCrop\).*one picture"):
        photos().transform(T.Wrap(v1.FiveCrop(8)))[0]


@pytest.mark.parametrize("channels", [2, 4])
def test_a_last_band_is_not_taken_for_alpha(channels):
    pixels = np.full((1, 8, 8, channels), 200, np.uint8)
    pixels[..., -1] = 0
    data = stoker.from_arrays(image=pixels).cast(image=stoker.Image())

    np.testing.assert_array_equal(data.transform(T.Wrap(v2.Resize(4)))[0]["image"], pixels[0, :4, :4])


@pytest.mark.parametrize(("transform", "takes"), [(v2.RandomVerticalFlip(), "array"), (A.VerticalFlip(), "pil")])
def test_a_form_that_the_library_would_not_use_is_refused(transform, takes):
    with pytest.raises(ValueError, match="takes="):
        T.Wrap(transform, takes=takes)


@pytest.mark.parametrize("transform", [torch.from_numpy, lambda pixels: pixels.transpose(2, 0, 1)])
def test_channels_at_the_wrong_end_are_not_taken_for_a_side(transform):
    with pytest.raises(stoker.SampleError, match="wrong end"):
        photos(1).transform(T.Wrap(transform, takes="array"))[0]


def test_a_transform_may_write_each_result_over_the_last():
    pixels, buffer = PHOTO[:24, :4].reshape(6, 4, 4, 3), np.empty((4, 4, 3), np.uint8)
    step = T.Wrap(lambda image: np.invert(image, out=buffer), takes="array")
    data = stoker.from_arrays(image=pixels).cast(image=stoker.Image()).transform(step)

    np.testing.assert_array_equal(stoker.Loader(data, 6, workers=0).batch(0, 0)["image"], 255 - pixels)
