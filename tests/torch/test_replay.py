"""Numbers that are drawn a batch at a time are those that torchvision draws one at a time."""

from dataclasses import dataclass
from functools import cache, wraps

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker.integrations.pillow import installed
from stoker.integrations.pillow.operations import augments_alike
from stoker.torch import DataLoader, draws, routes
from tests.torch.twins import LOADERS, assert_close, assert_like_torch


def pictures(*transforms, size=(9, 12), then=(), channels=(3,)):
    dataset = object.__new__(datasets.CIFAR10)
    dataset.data, dataset.targets = (
        np.random.default_rng(0).integers(0, 256, (67, *size, *channels), np.uint8),
        range(67),
    )
    dataset.transform, dataset.target_transform = v1.Compose([*transforms, *(then or [v1.PILToTensor()])]), None
    return dataset


def assert_same_stream(dataset, batch_size, seed=0, engine=True):
    runs = []
    for kind in LOADERS:
        torch.manual_seed(seed)
        np.random.seed(seed)
        # A normal number leaves another in the generator's state.
        runs.append([(x, torch.randn(1), torch.get_rng_state()) for x, _ in kind(dataset, batch_size, True)])
    text = DataLoader(dataset, batch_size).explain()
    assert text.startswith("stoker's engine makes the pictures") == engine or not augments_alike(), text
    assert_close(*runs, 0)


def some_transform(T, random):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    size = pick(5, (9, 4), (9, 12), (13, 7))
    padding, fill = pick(None, 0, 2, (1, 0), (0, 1, 2, 3)), pick(0, 7, (1, 2, 3))
    return pick(
        T.RandomHorizontalFlip(pick(0, 0.3, 0.5, 1)),
        T.RandomVerticalFlip(),
        T.RandomCrop(size, padding, pad_if_needed=True, fill=fill),
        T.RandomCrop(4, padding, padding_mode=pick("constant", "edge", "reflect")),
        T.RandomResizedCrop(size),
        T.RandomResizedCrop(size, (0.9, 1.0), pick((2, 3), (0.2, 0.3), (1, 1))),
        T.Resize(pick(8, (6, 11))),
        T.CenterCrop(size),
        T.Grayscale(3),
        T.Pad(padding or 1, fill, pick("constant", "edge", "reflect", "symmetric")),
        T.RandomGrayscale(pick(0, 0.5, 1)),
        T.RandomApply([T.ColorJitter(0.4), T.RandomApply([T.RandomRotation(20), T.RandomHorizontalFlip()])], 0.8),
    )


@pytest.mark.parametrize("T", [v1, v2])
def test_any_chain_of_crops_and_flips_takes_torchvisions_numbers(T):
    for seed in range(32):
        random = np.random.default_rng(seed)
        chain = [some_transform(T, random) for _ in range(random.integers(1, 4))]
        assert_same_stream(pictures(*chain), (3, 16, 65)[seed % 3], seed)


@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("filter", [Image.NEAREST, Image.BILINEAR, Image.BICUBIC])
@pytest.mark.parametrize(("channels", "fill"), [((3,), (9, 80, 200)), ((), 7)], ids=["RGB", "L"])
def test_warps_colours_and_policies_give_torchvisions_very_pixels(T, filter, channels, fill):
    moving = {"interpolation": filter, "fill": fill}
    for seed, step in enumerate(
        [
            T.RandomRotation(170, **moving),
            T.RandomRotation((90, 90), **moving),
            T.RandomAffine(0, (0.2, 0.1), **moving),
            T.RandomAffine(30, (0.1, 0.3), (0.7, 1.4), 10, **moving),
            T.RandomAffine(0, shear=(0, 0, -20, 5), **moving),
            T.ColorJitter(0.4, 0.4, 0.4, 0.3),
            T.ColorJitter(contrast=0.9),
            T.ColorJitter(),
            T.RandAugment(3, 10, **moving),
            T.RandAugment(2, 4, 9, **moving),
            T.TrivialAugmentWide(**moving),
            *(T.AutoAugment(policy, **moving) for policy in v1.AutoAugmentPolicy),
        ]
    ):
        dataset = pictures(step, T.RandomHorizontalFlip(), size=(24, 30 - seed % 2 * 6), channels=channels)
        dataset.data = dataset.data // 4 * 3 + 17
        assert_same_stream(dataset, 33, seed)


@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("value", [0, 0.3, (0.1, 0.2, 0.7), "random"])
def test_erasing_takes_torchvisions_boxes_and_noise(T, value):
    then = [v1.ToTensor(), T.RandomErasing(0.8, value=value), T.Normalize([0.4], [0.3]), T.RandomErasing(1, (0.5, 1))]

    assert_same_stream(pictures(T.RandomCrop(11, 2), then=then), 33)


@dataclass
class Cutout:
    length: int

    def __call__(self, image):
        top, left = np.random.randint(8, size=2)
        image[:, top : top + self.length, left : left + self.length] *= 0
        return image


def noisy(image):
    return image + torch.randn(1) if np.random.rand() < 0.1 else image


@pytest.mark.parametrize(
    "rest",
    [
        [Cutout(3), v1.Normalize(0.5, 0.2)],
        [v1.Lambda(lambda x: x.view(-1))],
        [noisy],
        [lambda x: x + torch.rand(1, generator=torch.Generator().set_state(torch.get_rng_state()))],
        [v1.Resize(5), v2.RandomVerticalFlip()],
        [lambda x: {"a": x, "b": -x}],
    ],
)
@pytest.mark.parametrize("first", [[], [v1.RandomCrop(9, 2), v1.AutoAugment()]], ids=["fixed", "random"])
def test_the_rest_of_a_transform_meets_the_generators_as_in_torch(first, rest):
    assert_same_stream(pictures(*first, then=[v1.ToTensor(), *rest]), 16)


def test_the_rest_of_a_transform_sums_in_torchvisions_order():
    then = [v2.ToImage(), v2.ToDtype(torch.float32, True), lambda x: (x - x.mean()) / x.std()]

    assert_same_stream(pictures(then=then, size=(32, 32)), 16)


def test_a_class_that_the_program_has_patched_runs_as_it_is(monkeypatch):
    fixed = wraps(v1.RandomCrop.get_params)(lambda image, size: (0, 0, *size))
    monkeypatch.setattr(v1.RandomCrop, "get_params", staticmethod(fixed))

    assert_same_stream(pictures(v1.RandomCrop(4)), 16, engine=False)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")
def test_with_workers_the_rest_of_a_transform_runs_in_them():
    dataset = pictures(then=[v1.ToTensor(), Cutout(3)])

    assert_like_torch("processes", dataset, 16, num_workers=2, tolerance=0)


def test_a_chance_is_compared_in_float32():
    torch.manual_seed(0)
    iter(LOADERS[1]([]))
    torch.empty((), dtype=torch.int64).random_()

    assert_same_stream(pictures(v1.RandomHorizontalFlip(torch.rand(1).item() + 1e-12)), 16)


@pytest.mark.parametrize("T", [v1, v2])
def test_a_chance_may_equal_the_probability(T):
    torch.manual_seed(0)
    iter(LOADERS[1]([]))
    torch.empty((), dtype=torch.int64).random_()

    assert_same_stream(pictures(T.RandomApply([T.Grayscale(3)], torch.rand(1).item())), 16)


def test_this_torch_spends_its_stream_as_expected():
    assert isinstance(draws.draws_for(100), draws.DrawsAhead)


def test_a_torch_that_spends_it_otherwise_is_asked_for_each_number(monkeypatch):
    monkeypatch.setattr(draws.DrawsAhead, "below", lambda self, limit: 0)
    monkeypatch.setattr(draws, "_reads_ahead_rightly", draws._reads_ahead_rightly.__wrapped__)

    assert_same_stream(pictures(v1.RandomCrop(4)), 32)


def test_with_float64_as_the_default_torchvision_draws_for_itself():
    torch.set_default_dtype(torch.float64)
    try:
        assert_same_stream(pictures(v1.RandomHorizontalFlip()), 32, engine=False)
    finally:
        torch.set_default_dtype(torch.float32)


def test_resizing_rounds_as_a_pillow_that_always_takes_the_widths_first(monkeypatch):
    resize = Image.Image.resize
    monkeypatch.setattr(
        Image.Image, "resize", lambda self, size, how: resize(resize(self, (size[0], self.height), how), size, how)
    )
    monkeypatch.setattr(routes, "is_unpatched", lambda: True)
    monkeypatch.setattr(installed, "_order", cache(installed._order.__wrapped__))

    assert_same_stream(pictures(v1.RandomResizedCrop(7), v1.RandomHorizontalFlip(), size=(30, 12)), 40)
    assert_same_stream(pictures(v1.Resize((8, 10)), v1.CenterCrop(6), size=(30, 12)), 40)
