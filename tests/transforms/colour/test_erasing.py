import random

import numpy as np
import pytest
import torch
from scipy.stats import kstest
from timm.data import random_erasing
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from tests.samples import assert_same, photo
from tests.transforms.pictures import KEYS, assert_alike, dataset, on_tensor, whole_batch

PHOTOS = np.stack([photo(30, 44, seed) for seed in range(16)])


@pytest.mark.parametrize("before", [(), (T.Normalize(0.5, 0.2),)])
def test_the_drawn_boxes_are_erased_as_in_torchvision(before):
    step, data = T.RandomErasing(value=(1, 2, 3)), dataset(PHOTOS.copy())
    corners, boxes = step._boxes(np.tile([[30], [44]], 16), keys_at(key_of(0, 0, 0), np.arange(16)))

    images = whole_batch(data, *before, step, channels="first")["image"].transpose(0, 2, 3, 1)

    assert 3 < boxes.all(axis=0).sum() < 13
    for image, whole, corner, box in zip(images, whole_batch(data, *before)["image"], corners.T, boxes.T, strict=True):
        assert_same(image, on_tensor(F.erase, whole, *corner, *box, torch.tensor([1, 2, 3]).view(3, 1, 1)))
    assert_same(whole_batch(data)["image"], PHOTOS)


@pytest.mark.parametrize("size", [(224, 224), (12, 400)])
def test_boxes_are_distributed_as_in_torchvision(size):
    torch.manual_seed(0)
    step, image = v2.RandomErasing(), torch.empty(1, *size)
    draws = [step.make_params([image]) for _ in KEYS]
    theirs = np.array([[draw[name] for name in "ijhw"] for draw in draws if draw["v"] is not None]).T

    ours = np.vstack(T.RandomErasing(1)._boxes(np.tile(np.reshape(size, (2, 1)), len(KEYS)), KEYS))

    ours = ours[:, ours[2] > 0]
    assert ours.shape[1] == pytest.approx(theirs.shape[1], rel=0.1)
    for mine, other in zip(ours, theirs, strict=True):
        assert_alike(mine, other)


def test_p_is_the_share_of_pictures_that_are_erased():
    _, boxes = T.RandomErasing(0.25)._boxes(np.full((2, len(KEYS)), 224), KEYS)

    assert boxes.all(axis=0).mean() == pytest.approx(0.25, abs=0.03)


def test_noise_is_normal_in_floats_and_even_in_bytes():
    step = T.RandomErasing(1, value="random")

    floats = whole_batch(dataset(np.full(PHOTOS.shape, 99, np.float32)), step)["image"]
    levels = whole_batch(dataset(np.zeros_like(PHOTOS)), step)["image"]

    assert kstest(floats[floats != 99], "norm").pvalue > 0.001
    assert_alike(levels[floats != 99], np.arange(25_600) % 256)


@pytest.mark.parametrize(("mode", "value"), [("const", 0), ("rand", "random_color"), ("pixel", "random")])
def test_several_boxes_cover_and_hold_what_timms_do(monkeypatch, mode, value):
    monkeypatch.setattr(random_erasing, "random", random.Random(0))
    torch.manual_seed(0)
    blank = np.full((600, 20, 30, 3), 99, np.float32)
    reference = random_erasing.RandomErasing(0.8, mode=mode, max_count=3, device="cpu")

    ours = whole_batch(dataset(blank), T.RandomErasing(0.8, (0.02, 1 / 3), (0.3, 1 / 0.3), value, count=(1, 3)))[
        "image"
    ]
    theirs = np.array([on_tensor(reference, picture) for picture in blank])

    for measure in (lambda x: (x != 99).mean(), lambda x: len(np.unique(x)) // 2, lambda x: x.min()):
        assert_alike(list(map(measure, ours)), list(map(measure, theirs)))
