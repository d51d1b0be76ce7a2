"""Pairs and views through other libraries' transforms."""

import albumentations as A
import numpy as np
import pytest
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from tests.transforms.pictures import dataset, whole_batch

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 20, 20, 3), np.uint8)


@pytest.fixture
def read(tmp_path):
    folders = {"image": PIXELS, "target": 255 - PIXELS, "depth": PIXELS[..., 0] * np.uint16(200)}
    for name, pictures in (folders | {"large": PIXELS.repeat(2, 1).repeat(2, 2)}).items():
        (tmp_path / name).mkdir()
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / name / f"{number}.png")
    return lambda *names: stoker.read_images(tmp_path / "image", paired={name: tmp_path / name for name in names})


@pytest.mark.parametrize(
    "transform", [A.D4(), A.Compose([A.RandomCrop(8, 8), A.OneOf([A.D4(), A.VerticalFlip()]), A.ToTensorV2()])]
)
def test_albumentations_moves_pairs_and_depths_with_their_image(read, transform):
    batch = whole_batch(read("target", "depth"), T.Wrap(transform))

    assert not np.array_equal(batch["image"], PIXELS)
    np.testing.assert_array_equal(batch["target"], 255 - batch["image"], strict=True)
    np.testing.assert_array_equal(batch["depth"], batch["image"][..., :1] * np.uint16(200), strict=True)


@pytest.mark.parametrize("columns, is_changed", [(None, True), ("image", False)])
def test_colours_reach_a_pair_unless_the_image_alone_is_named(read, columns, is_changed):
    batch = whole_batch(read("target", "depth"), T.Wrap(A.InvertImg(p=1), columns=columns))

    np.testing.assert_array_equal(batch["target"], PIXELS if is_changed else 255 - PIXELS)
    np.testing.assert_array_equal(batch["depth"], PIXELS[..., :1] * np.uint16(200))


@pytest.mark.parametrize("transform", [A.D4(), v1.RandomHorizontalFlip(), v2.RandomRotation(9)])
@pytest.mark.parametrize("columns", ["image", "target"])
def test_one_of_a_pair_is_not_moved_alone(read, transform, columns):
    with pytest.raises(stoker.DataError, match="would part 'image' from 'target'"):
        read("target").transform(T.Wrap(transform, columns=columns))


def test_a_pair_of_another_size_is_refused(read):
    with pytest.raises(stoker.SampleError, match="only pairs of one size"):
        whole_batch(read("large"), T.Wrap(A.D4()))


def test_a_compose_after_views_draws_anew_for_each():
    compose = v1.Compose([v1.RandomPosterize(1), v1.PILToTensor()])

    batch = whole_batch(dataset(PIXELS.repeat(4, 0)), T.Views(a=[], b=[]), compose)

    changed = [(batch[name] != PIXELS.repeat(4, 0)).any(axis=(1, 2, 3)).tolist() for name in "ab"]
    assert all(map(any, changed))
    assert changed[0] != changed[1]
