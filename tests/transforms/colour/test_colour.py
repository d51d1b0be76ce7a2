import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from tests.samples import assert_same, photo
from tests.transforms.pictures import KEYS, applied, assert_alike, dataset, gaps, on_pillow, on_tensor, whole_batch

PHOTO = photo(37, 52)
FLOATS = PHOTO / np.float32(255)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [0, 0.37, 1.9])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_factors_equal_torchvision_on_pillow_pictures(kernels, name, factor, channels):
    picture = PHOTO[..., :channels]

    image = applied(picture, T.ColorJitter(**{name: (factor, factor)}))

    assert_same(image, on_pillow(getattr(F, f"adjust_{name}"), picture, factor))


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0.02, 0.5])
def test_hue_is_within_a_level_of_torchvision_on_tensors(kernels, turn):
    assert gaps(applied(PHOTO, T.ColorJitter(hue=(turn, turn))), on_tensor(F.adjust_hue, PHOTO, turn)).max() <= 1


@pytest.mark.parametrize(("name", "amount"), [("brightness", 1.4), ("contrast", 0.3), ("saturation", 2), ("hue", 0.3)])
def test_deep_pixels_equal_torchvision(name, amount):
    step, expected = T.ColorJitter(**{name: (amount, amount)}), on_tensor(getattr(F, f"adjust_{name}"), FLOATS, amount)

    assert gaps(applied(FLOATS, step), expected).max() < 2e-4
    assert np.abs(applied(PHOTO.astype(np.uint16) * 257, step) / 65535 - expected).max() < 2e-4


def test_each_picture_gets_its_drawn_turns_in_order():
    step = T.ColorJitter(0.4, 0.4, 0.4)
    names, amounts = step._turns(keys_at(key_of(0, 0, 0), np.arange(8)))

    for slot, image in enumerate(whole_batch(dataset([PHOTO] * 8), step)["image"]):
        expected = PHOTO
        for name, amount in zip(names[:, slot], amounts[:, slot], strict=True):
            expected = on_pillow(getattr(F, f"adjust_{name}"), expected, amount)
        assert_same(image, expected)


def test_amounts_and_orders_are_distributed_as_in_torchvision():
    torch.manual_seed(0)
    arguments = (1.5, 0.4, (0.5, 3), 0.1)
    draws = [v2.ColorJitter(*arguments).make_params([]) for _ in KEYS]

    names, amounts = T.ColorJitter(*arguments)._turns(KEYS)

    for name in ("brightness", "contrast", "saturation", "hue"):
        assert_alike(amounts[names == name], [draw[f"{name}_factor"] for draw in draws])
    orders = [tuple(order) for order in names.T]
    assert all(50 < orders.count(order) < 120 for order in itertools.permutations(orders[0]))
    assert_alike(T.GaussianBlur(3)._sigmas(KEYS), [v2.GaussianBlur(3).make_params([])["sigma"][0] for _ in KEYS])


def test_a_jitter_of_nothing_changes_nothing():
    assert_same(applied(PHOTO, T.ColorJitter(0, hue=0)), PHOTO)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_equals_torchvision(kernels, channels):
    data = dataset([PHOTO]).transform(T.Grayscale(channels))

    assert_same(data[0]["image"], on_pillow(v2.Grayscale(channels), PHOTO))
    assert data.schema["image"].shape == (37, 52, channels)
    assert gaps(applied(FLOATS, T.Grayscale(channels)), on_tensor(v2.Grayscale(channels), FLOATS)).max() < 2e-4
    assert_same(applied(PHOTO[..., :1], T.Grayscale(channels)), PHOTO[..., :1].repeat(channels, 2))


@pytest.mark.parametrize(("size", "sigma"), [(3, 0.8), ((9, 3), 2), (23, 0.1), (23, 5)])
def test_blur_equals_torchvision(kernels, size, sigma):
    ours, theirs = T.GaussianBlur(size, sigma), v2.GaussianBlur(size, sigma)

    gap = gaps(applied(PHOTO, ours), on_tensor(theirs, PHOTO))

    assert gap.max() <= 1 and gap.mean() < 0.001
    assert gaps(applied(FLOATS, ours), on_tensor(theirs, FLOATS)).max() < 1e-5


def test_a_kernel_wider_than_a_signed_picture_equals_scipy():
    picture = photo(4, 6).astype(np.int16) * 8 - 1000

    expected = ndimage.gaussian_filter(picture.astype(float), 3, mode="mirror", radius=10, axes=(0, 1))

    np.testing.assert_allclose(applied(picture, T.GaussianBlur(21, 3)), expected, atol=0.501)


def test_masks_are_left_alone():
    masks = PHOTO[None, ..., 0]

    batch = whole_batch(dataset([PHOTO], masks), T.ColorJitter(0.5), T.GaussianBlur(5), T.RandomErasing(1))

    assert_same(batch["mask"], masks)


@pytest.mark.parametrize("step", [T.ColorJitter(0.2), T.RandAugment()], ids=lambda step: type(step).__name__)
def test_pixels_that_clipping_would_ruin_are_refused(step):
    with pytest.raises(stoker.SampleError, match=r"before T\.Normalize"):
        applied(PHOTO, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD), step)
    with pytest.raises(stoker.SampleError, match="got int16"):
        applied(PHOTO.astype(np.int16), step)
    with pytest.raises(stoker.SampleError, match="the image has 2"):
        applied(PHOTO[..., :2], step)


@pytest.mark.parametrize(
    ("step", "wrong"),
    [
        (T.ColorJitter, {"brightness": -1}),
        (T.ColorJitter, {"contrast": (2, 1)}),
        (T.ColorJitter, {"hue": 0.6}),
        (T.Grayscale, {"num_output_channels": 2}),
        (T.GaussianBlur, {"kernel_size": 4}),
        (T.GaussianBlur, {"sigma": 0, "kernel_size": 3}),
        (T.RandAugment, {"magnitude": 31}),
        (T.RandAugment, {"num_ops": 1.5}),
        (T.TrivialAugmentWide, {"interpolation": "bilnear"}),
        (T.RandomErasing, {"value": "noise"}),
        (T.RandomErasing, {"scale": (0.1, 2)}),
        (T.MixUp, {"alpha": 0}),
        (T.CutMix, {"num_classes": 0}),
        (T.RandomApply, {"transforms": T.Grayscale(3)}),
        (T.RandomApply, {"transforms": [T.Grayscale]}),
        (T.RandomChoice, {"p": [1, 2], "transforms": [T.Grayscale(3)]}),
    ],
)
def test_a_wrong_argument_is_named(step, wrong):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(wrong))}.* must"):
        step(**wrong)


@pytest.mark.parametrize("step", [T.Grayscale(), T.RandAugment(), T.RandomErasing(), T.MixUp(), T.RandomAffine(5)])
def test_a_step_with_no_picture_to_act_on_raises(step):
    with pytest.raises(stoker.DataError, match="acts on columns of kind Image"):
        stoker.from_arrays(label=np.arange(3)).transform(step)
