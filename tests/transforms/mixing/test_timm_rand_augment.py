import inspect
import pickle
import random
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from PIL import Image
from timm.data import auto_augment as timm

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from stoker.transforms.mixing.timm_rand_augment import CHOICES
from tests.samples import assert_same, photo
from tests.transforms.pictures import KEYS, assert_alike, dataset, on_pillow, whole_batch

PICTURE = photo(47, 66) // 4 * 3 + 20
RGB, GREY = (47, 66, 3), (47, 66, 1)


@pytest.mark.parametrize("choices", CHOICES)
def test_the_sets_of_operations_are_timms(choices):
    theirs = timm.rand_augment_choices(choices.removeprefix("t"), increasing=choices == "inc1")

    assert CHOICES[choices] == (theirs if isinstance(theirs, dict) else dict.fromkeys(theirs))


@pytest.mark.parametrize(
    ("config", "options", "shape"),
    [
        ("rand-m9-mstd0.5-inc1", {"fill": (124, 116, 104)}, RGB),
        ("rand-n3-p0.9-mstd101", {"interpolation": "nearest"}, RGB),
        ("rand-m15-mmax30-mstd9-p1", {}, GREY),
        ("rand-m15-mmax30-mstd9-p1-inc1", {"interpolation": "bicubic"}, RGB),
        ("rand-m0-p1", {}, RGB),
        ("rand-m7-mstd4-t3aw-p1", {}, RGB),
        ("rand-t3a-mstd3", {}, GREY),
        ("rand-n4-p1-mstd5-inc1", {}, (1, 1, 3)),
        ("rand-n4-p1-mstd5-t3aw", {}, (2, 9, 3)),
    ],
)
def test_the_same_draw_gives_timms_very_pixels(kernels, monkeypatch, config, options, shape):
    step, picture, count = T.RandAugment(config, **options), PICTURE[tuple(map(slice, shape))], 90
    fill = tuple(np.broadcast_to(step.fill, shape[2]).tolist())

    images = whole_batch(dataset([picture] * count), step)["image"]

    for image, *picks in zip(images, *step._picks(keys_at(key_of(0, 0, 0), np.arange(count))), strict=True):
        expected = picture
        for pick in (pick for pick in picks if pick.name):
            monkeypatch.setattr(timm, "_randomly_negate", partial(lambda sign, value: sign * value, pick.sign))
            given = {"img_mean": fill, "interpolation": Image.Resampling[pick.filter.upper()], "magnitude_max": 99}
            expected = on_pillow(timm.AugmentOp(pick.name, 1, pick.magnitude, given), expected)
        assert np.array_equal(image, expected), picks


@pytest.mark.parametrize(
    "config", ["rand-m9-mstd0.5-inc1", "rand-n3-m14-mmax12-mstd200-p0.8", "rand-n4-tweights-mstd2"]
)
def test_operations_and_magnitudes_are_distributed_as_in_timm(monkeypatch, config):
    reference, ours, theirs = timm.rand_augment_transform(config), defaultdict(list), defaultdict(list)
    monkeypatch.setattr(timm, "random", random.Random(0))
    monkeypatch.setattr(np.random, "choice", np.random.RandomState(0).choice)
    for operation in reference.ops:
        operation.level_fn = lambda magnitude, hparams: (magnitude,)
        operation.aug_fn = lambda image, magnitude, name=operation.name, **options: theirs[name].append(magnitude)

    for _ in KEYS:
        reference(None)
    picks = [pick for layer in T.RandAugment(config)._picks(KEYS) for pick in layer if pick.name]

    for pick in picks:
        ours[pick.name].append(pick.magnitude)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert abs(len(ours[name]) - len(theirs[name])) < 4 * (len(ours[name]) + len(theirs[name])) ** 0.5
    assert_alike(*(np.concatenate(list(each.values())) for each in (ours, theirs)))
    assert np.mean([(pick.sign > 0, pick.filter == "bicubic") for pick in picks], 0) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    "config", ["m9", "rand-m9.5", "rand-w0", "rand-mstdinf", "rand-tweight", "rand-m9-m5", "rand-p2", "rand-n15-t3aw"]
)
def test_a_string_that_timm_would_fail_on_or_partly_ignore_is_refused(config):
    with pytest.raises(ValueError, match=r"section|probability|different operations"):
        T.RandAugment(config)


def test_other_pixels_than_uint8_are_refused():
    with pytest.raises(stoker.SampleError, match="uint8"):
        dataset([PICTURE.astype(np.uint16)]).transform(T.RandAugment("rand"))[0]


def test_no_layers_change_nothing():
    assert_same(whole_batch(dataset([PICTURE]), T.RandAugment("rand-n0"))["image"][0], PICTURE)


def test_numbers_still_give_torchvisions_step():
    step = T.RandAugment(3, magnitude=5)

    assert (type(step), pickle.loads(pickle.dumps(step))) == (T.RandAugment, step)
    assert list(inspect.signature(T.RandAugment).parameters)[:2] == ["num_ops", "magnitude"]


def test_a_magnitude_beside_the_string_is_refused():
    with pytest.raises(TypeError, match="leave out magnitude="):
        T.RandAugment("rand-m9", magnitude=5)
