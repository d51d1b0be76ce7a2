from collections import Counter

import numpy as np
import pytest
from torchvision import transforms as v1

from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from stoker.transforms.mixing.auto_augment import pairs_of
from tests.samples import assert_same, photo
from tests.transforms.pictures import KEYS, dataset, gaps, on_pillow, on_tensor, whole_batch

PICTURE = photo(47, 66)
POLICIES = list(v1.AutoAugmentPolicy)


def by_torchvision(step, reference, picture, through, count=150):
    """Each picture of a batch, beside what torchvision makes of the same pick."""
    images = whole_batch(dataset([picture] * count), step)["image"]
    numbers, chances, signs = step._picks(keys_at(key_of(0, 0, 0), np.arange(count)))
    for image, *pick in zip(images, numbers, chances.T, signs.T > 0, strict=True):
        reference.get_params = lambda count, pick=pick: pick
        yield image, through(reference, picture)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_pairs_are_torchvisions(policy):
    def spelt(name):
        return name.lower().replace("color", "saturation").replace("_", "")

    ours = [[(spelt(name), p, level) for name, p, level in pair] for pair in pairs_of(policy.value)]

    assert ours == [[(spelt(n), p, level or 0) for n, p, level in pair] for pair in v1.AutoAugment(policy).policies]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("filter", "fill", "channels"), [("nearest", None, 3), ("bilinear", (9, 80, 200), 3), ("bicubic", 77, 1)]
)
def test_the_same_pick_gives_torchvisions_very_pixels(kernels, policy, filter, fill, channels):
    arguments = policy, v1.InterpolationMode(filter), fill
    picture = PICTURE[..., :channels]

    for ours, theirs in by_torchvision(T.AutoAugment(*arguments), v1.AutoAugment(*arguments), picture, on_pillow):
        assert_same(ours, theirs)


def test_floats_get_what_uint8_gets_but_for_rounding():
    data = dataset([PICTURE] * 60)

    levels = whole_batch(data, T.AutoAugment("svhn"))["image"]
    floats = whole_batch(data, T.Normalize(), T.AutoAugment("svhn"))["image"]

    assert np.sort(np.abs(255 * floats - levels).mean(axis=(1, 2, 3)))[-5] < 1


def test_on_tensors_torchvision_differs_only_where_it_warps():
    pairs = by_torchvision(T.AutoAugment(), v1.AutoAugment(), PICTURE, on_tensor, 60)

    assert np.median([gaps(*pair).mean() for pair in pairs]) == 0


def test_picks_are_even_and_independent():
    numbers, chances, signs = T.AutoAugment()._picks(KEYS)

    assert sorted(Counter(numbers.tolist())) == list(range(25))
    assert max(Counter(numbers.tolist()).values()) < 1.4 * len(KEYS) / 25
    assert np.abs(np.corrcoef([numbers, *chances, *signs]) - np.eye(5)).max() < 0.08
    assert np.abs([*signs.mean(axis=1), *(2 * chances.mean(axis=1) - 1)]).max() < 0.08


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'cifar10'"):
        T.AutoAugment("cifar")
