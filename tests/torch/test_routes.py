"""Where the drop-in makes the batches of a dataset that it knows."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

from stoker.torch import DataLoader
from tests.torch.twins import assert_like_torch, route, training, validation

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")


def write_noise(root, side, *suffixes):
    (root / "a").mkdir()
    for row, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (9, side, side + 5, 3), np.uint8)):
        Image.fromarray(pixels).save(root / "a" / f"{row}.{suffixes[row % len(suffixes)]}", quality=95)
    return root


@pytest.mark.parametrize(
    ("suffix", "side", "workers", "expected"),
    [
        ("jpg", 16, 2, "threads"),
        ("jpg", 16, 3, "processes"),
        ("png", 16, 1, "threads"),
        ("png", 16, 2, "processes"),
        ("png", 96, 2, "threads"),
        ("webp", 96, 2, "threads"),
        ("bmp", 96, 1, "processes"),
    ],
)
def test_threads_are_for_work_that_leaves_the_gil_free(tmp_path, suffix, side, workers, expected):
    folder = ImageFolder(write_noise(tmp_path, side, suffix), validation())

    assert_like_torch(expected, folder, 4, True, num_workers=workers, tolerance=0)


def test_files_of_several_formats_draw_in_the_batchs_order(tmp_path):
    folder = ImageFolder(write_noise(tmp_path, 40, "png", "jpg", "bmp", "webp"), training())

    assert_like_torch("inline", folder, 9, True, tolerance=0)


def test_many_folders_with_one_transform_keep_their_order(root):
    dataset = torch.utils.data.ConcatDataset([ImageFolder(root, training()) for _ in range(3)])

    assert_like_torch("inline", dataset, 16, True, tolerance=0)


def test_a_pillow_with_another_jpeg_library_decodes_for_itself(root, monkeypatch):
    monkeypatch.setattr("stoker.torch.routes.decodes_alike", lambda: False)

    assert route(DataLoader(ImageFolder(root, training()), 4)) == "torch"


def test_a_patched_pillow_is_obeyed(root, monkeypatch):
    convert = Image.Image.convert
    monkeypatch.setattr(Image.Image, "convert", lambda self, mode: convert(convert(self, "L"), mode))

    assert_like_torch("torch", ImageFolder(root, validation()), 4, tolerance=0)
