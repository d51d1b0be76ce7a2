"""torchvision's transforms and odd files, on the engine and in torchvision."""

import io
import itertools
import random
import re

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torchvision import models
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import InterpolationMode, v2

from stoker.columns.pending import Pending
from stoker.torch import DataLoader
from stoker.torch.recipe import recipe_of
from stoker.torch.recognising import Unsure
from tests.samples import encoded, photo
from tests.torch.twins import MEAN, STD, assert_like_torch, route, training, validation

BILINEAR, BICUBIC, NEAREST = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC, InterpolationMode.NEAREST
both_versions = pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])


def cases(*makers):
    return pytest.mark.parametrize("make", makers, ids=range(len(makers)))


@both_versions
@cases(
    lambda T: [T.Resize(30, BICUBIC), T.CenterCrop(25)],
    lambda T: [T.Resize(30, InterpolationMode.LANCZOS), T.RandomResizedCrop(33, interpolation=Image.LANCZOS)],
    lambda T: [T.Resize([30], 0, max_size=33), T.CenterCrop((35, 20))],
    lambda T: [T.CenterCrop(51), T.Resize((20, 90), 2), T.Resize((9, 9)), T.Grayscale(3)],
    lambda T: [T.Grayscale(), T.RandomResizedCrop((16, 20), (0.5, 2), (0.2, 0.5), BICUBIC), T.RandomVerticalFlip(0.3)],
    lambda T: [T.Resize(40), T.RandomCrop(40), T.RandomHorizontalFlip(), T.RandomResizedCrop(8)],
    lambda T: [T.RandomHorizontalFlip(), T.RandomCrop(32, (1, 2, 3, 4), padding_mode="reflect")],
    lambda T: [T.RandomCrop((60, 50), (2, 1), pad_if_needed=True, fill=(9, 80, 200))],
    lambda T: [T.RandomCrop(40, 4, fill=100), torch.nn.Sequential(T.RandomCrop(40), torch.nn.Identity())],
)
def test_without_workers_crops_and_flips_give_torchvisions_very_pixels(root, T, make):
    folder = ImageFolder(root, T.Compose([T.Compose(make(T)), T.PILToTensor()]))

    assert_like_torch("inline", folder, 6, True, tolerance=0)


@cases(
    lambda: [v1.ToTensor()],
    lambda: [v1.ToTensor(), v1.Normalize(0.5, 0.25), v1.Normalize(torch.tensor(MEAN), np.ones(3), inplace=True)],
    lambda: [v1.PILToTensor(), v1.ConvertImageDtype(torch.float), v1.Normalize(MEAN, STD)],
    lambda: [v2.ToImage(), v2.ToDtype(torch.uint8, True), v2.RandomCrop(9), v2.ToDtype(torch.float32, True)],
    lambda: [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([128], [64]), v2.ToPureTensor()],
    lambda: [v2.PILToTensor(), v2.ToDtype(torch.float32)],
    lambda: [models.ResNet50_Weights.IMAGENET1K_V2.transforms(crop_size=20, resize_size=26)],
)
def test_conversions_give_torchvisions_types_and_values(root, make):
    folder = ImageFolder(root, v1.Compose([v1.CenterCrop(30), *make()]))

    assert_like_torch("inline", folder, 6, tolerance=0)
    assert_like_torch("inline", folder, 6, collate_fn=list, tolerance=0)


@cases(
    lambda: [v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))],
    lambda: [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize([0.1307], [0.3081])],
    lambda: [v1.RandomCrop(20, 2, fill=9), v1.Grayscale(3), v1.ToTensor(), v1.Normalize(MEAN, STD)],
    lambda: [v1.ToTensor(), v1.RandomErasing(0), v1.Normalize(0.3, 0.7)],
)
def test_a_recipe_for_grey_pictures_gives_torchvisions_very_floats(make):
    transform, grey = v1.Compose(make()), np.arange(256, dtype=np.uint8).reshape(16, 16)

    ours = recipe_of(transform, channels=1).applied(Pending.around([grey]), 0, np.arange(1)).realize(True)

    assert np.array_equal(ours[0], transform(Image.fromarray(grey)))


@both_versions
def test_three_means_are_not_for_grey_pictures(T):
    with pytest.raises(Unsure):
        recipe_of(T.Compose([v1.ToTensor(), T.Normalize(MEAN, STD)]), channels=1)


def test_timms_evaluation_transform_is_known(root):
    from timm.data import create_transform

    assert_like_torch("inline", ImageFolder(root, create_transform(24, interpolation="bicubic")), 6, tolerance=0)


@both_versions
def test_resizing_uint8_tensors_is_within_two_levels(root, T):
    assert_like_torch("inline", ImageFolder(root, T.Compose([T.PILToTensor(), T.Resize((27, 75))])), 6, tolerance=2)


def on_both(root, transform, count):
    """One picture many times through the engine's own random numbers, and through torchvision."""
    folder = ImageFolder(root, transform)
    loader = DataLoader(folder, max(count, 4), sampler=[3] * count, num_workers=1)
    assert route(loader) == "threads", loader.explain()
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    picture = folder.loader(folder.samples[3][0])
    return next(iter(loader))[0].float(), torch.stack([transform(picture) for _ in range(count)]).float()


@both_versions
@pytest.mark.parametrize(
    ("make", "mean_difference"),
    [
        (lambda T: T.ColorJitter(brightness=(1.3, 1.3)), 0),
        (lambda T: T.ColorJitter(contrast=(0.6, 0.6)), 0),
        (lambda T: T.ColorJitter(saturation=(1.5, 1.5)), 0),
        (lambda T: T.ColorJitter(hue=(0.2, 0.2)), 0),
        (lambda T: T.RandomApply([T.ColorJitter(hue=(-0.33, -0.33))], 1), 0),
        (lambda T: T.GaussianBlur((3, 7), (1.5, 1.5)), 0.1),
        (lambda T: T.RandomGrayscale(1), 0),
        (lambda T: T.RandomSolarize(99.5, 1), 0),
        (lambda T: T.RandomApply([T.Compose([T.RandomVerticalFlip(1), T.Grayscale(3)])], 1), 0),
        (lambda T: T.RandomChoice([T.Grayscale(3), T.RandomHorizontalFlip(1)], [0, 1]), 0),
        (lambda T: T.RandomRotation((25, 25), fill=(200, 0, 90)), 0),
        (lambda T: T.RandomAffine((10, 10), None, (1.2, 1.2), (5, 5, -9, -9), fill=77), 0),
        (lambda T: T.RandomRotation((25, 25), BILINEAR), 0),
        (lambda T: T.RandomCrop((65, 44), (1, 2, 2, 2), fill=50), 0),
    ],
)
def test_random_steps_held_to_one_amount_do_what_torchvisions_do(root, T, make, mean_difference):
    ours, theirs = on_both(root, T.Compose([T.Resize((61, 41)), make(T), T.PILToTensor()]), 1)

    assert (ours - theirs).abs().mean() <= mean_difference


@cases(
    lambda: training(size=12),
    lambda: v2.Compose([v2.ToImage(), v2.RandomCrop(16, (9, 0, 0, 3)), v2.RandomVerticalFlip(0.2)]),
    lambda: v1.Compose([v1.Resize((12, 12)), v1.RandAugment(2, 20, fill=255), v1.ToTensor()]),
    lambda: v2.Compose([v2.Resize((40, 40)), v2.TrivialAugmentWide(), v2.ToImage()]),
    lambda: v1.Compose([v1.Resize((12, 12)), v1.RandomAffine(40, (0.3, 0), (0.5, 1), (0, 30)), v1.ToTensor()]),
    lambda: v1.Compose([*validation(12).transforms, v1.RandomErasing(0.7, value=(3, 0, -3))]),
    lambda: v2.Compose([*validation(12).transforms, v2.RandomErasing(0.7, (0.3, 0.5), value="random")]),
)
def test_random_steps_have_torchvisions_distributions(root, make):
    assert_same_distribution(root, make())


def assert_same_distribution(root, transform, count=400):
    ours, theirs = on_both(root, transform, count)

    for power in (1, 2):
        a, b = (torch.nn.functional.adaptive_avg_pool2d(x**power, 3) for x in (ours, theirs))
        assert ((a.mean(0) - b.mean(0)).abs() <= 4 * ((a.var(0) + b.var(0)) / count).sqrt() + 1e-5).all()


@pytest.mark.parametrize(("T", "policy"), [(v1, v1.AutoAugmentPolicy.CIFAR10), (v2, v1.AutoAugmentPolicy.IMAGENET)])
def test_auto_augment_gives_only_pictures_that_torchvisions_gives(root, T, policy):
    augment, start = T.AutoAugment(policy, BILINEAR, fill=(9, 80, 200)), T.Resize((61, 41))
    folder = ImageFolder(root, T.Compose([start, augment, T.PILToTensor()]))
    images, _ = next(iter(DataLoader(folder, 300, sampler=[3] * 300, num_workers=1)))

    picture, possible = start(folder.loader(folder.samples[3][0])), set()
    name = "policies" if T is v1 else "_policies"
    for pair, *chances in itertools.product(getattr(augment, name), (-1, 1), (-1, 1)):
        setattr(
            augment, name, [[(operation, p, level) for (operation, _, level), p in zip(pair, chances, strict=True)]]
        )
        for seed in range(12):
            torch.manual_seed(seed)
            possible.add(np.asarray(augment(picture)).transpose(2, 0, 1).tobytes())
    assert {image.numpy().tobytes() for image in images} <= possible


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.5, "re_mode": "pixel"},
        {"auto_augment": "rand-n3-p0.9-tweights", "interpolation": "random", "use_prefetcher": True},
        {"color_jitter_prob": 0.8, "grayscale_prob": 0.3, "vflip": 0.5, "re_prob": 1, "re_mode": "rand", "re_count": 3},
    ],
)
def test_timms_training_transform_has_timms_distribution(root, options):
    from timm.data import create_transform

    assert_same_distribution(root, create_transform(16, is_training=True, **options))


def test_timms_fast_collate_gets_uint8(root):
    from timm.data import create_transform
    from timm.data.loader import fast_collate

    transform = create_transform(16, is_training=True, auto_augment="rand", use_prefetcher=True)
    loader = DataLoader(ImageFolder(root, transform), 8, collate_fn=fast_collate, num_workers=1)

    images, labels = next(iter(loader))

    assert "TimmRandAugment" in loader.explain()
    assert (images.dtype, images.shape, labels.tolist()) == (torch.uint8, (8, 3, 16, 16), [0] * 5 + [1] * 3)


def seed_torch_alike(worker):
    torch.manual_seed(0)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("start", [None, seed_torch_alike])
def test_no_draw_of_timms_repeats_across_workers_epochs_and_seeds(root, start, persistent):
    from timm.data import create_transform

    transform = create_transform(8, is_training=True, auto_augment="rand", re_prob=1, re_mode="pixel")
    folder, seen = ImageFolder(root, transform), []
    for rank in range(2):
        torch.manual_seed(rank)
        loader = DataLoader(
            folder, 4, sampler=[3] * 16, num_workers=2, worker_init_fn=start, persistent_workers=persistent
        )
        seen += [image.numpy().tobytes() for _ in range(2) for images, _ in loader for image in images]

    assert route(loader) == ("processes" if start else "threads")
    assert len(set(seen)) == 64


def test_without_workers_timms_crop_draws_from_pythons_generator(root):
    from timm.data import create_transform

    folder, runs = ImageFolder(root, create_transform(16, is_training=True, color_jitter=None)), []
    for kind in (DataLoader, torch.utils.data.DataLoader):
        random.seed(0)
        torch.manual_seed(0)
        runs.append(next(iter(kind(folder, 8)))[0])

    assert torch.equal(*runs)


class Mine(v1.CenterCrop):
    pass


def hooked():
    transform = v2.CenterCrop(8)
    transform.register_forward_hook(lambda module, given, result: result.rotate(90))
    return transform


def with_other_pairs():
    transform = v1.AutoAugment()
    del transform.policies[3:]
    return transform


def with_ignored_ratio():
    transform = v2.RandomResizedCrop(8)
    transform.ratio = (1, 1)
    return transform


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([v1.Lambda(lambda x: x), v1.ToTensor()], "Lambda"),
        ([Mine(8), v1.ToTensor()], "Mine"),
        ([hooked(), v1.ToTensor()], "CenterCrop"),
        ([with_ignored_ratio(), v1.ToTensor()], "changed"),
        ([v1.AugMix(), v1.ToTensor()], "AugMix"),
        ([with_other_pairs(), v1.ToTensor()], "other operations"),
        ([v1.RandomSolarize(0.5), v1.ToTensor()], "threshold"),
        ([v1.Resize(9, InterpolationMode.HAMMING), v1.ToTensor()], "hamming"),
        ([v1.ToTensor(), v1.Resize(9)], "floats"),
        ([v2.ToImage(), v2.Resize(9, NEAREST)], "antialiased"),
        ([v2.ToImage(), v2.Resize(9, antialias=False)], "antialiased"),
        ([v2.ToImage(), v2.ToDtype(torch.float16, True)], "float16"),
        ([v2.ToImage(), v2.RandomErasing(1, value="random")], "before"),
        ([v1.RandomCrop(30, 2, fill=0.5), v1.ToTensor()], "whole numbers"),
        ([v1.GaussianBlur(3), v1.ToTensor()], "num_workers=1"),
    ],
)
def test_other_transforms_are_left_to_torch_with_the_reason(root, steps, why):
    folder = ImageFolder(root, v1.Compose([v1.CenterCrop(30), *steps]))

    assert why in DataLoader(folder, 6).explain()
    assert_like_torch("torch", folder, 6, tolerance=0)


@pytest.mark.parametrize(
    "steps",
    [[], [v1.Normalize(0, 1)], [v1.ToTensor()] * 2, [v1.Grayscale(), v1.ToTensor(), v1.Normalize(MEAN, STD)]],
)
def test_transforms_that_fail_in_torchvision_are_left_to_fail(root, steps):
    assert route(DataLoader(ImageFolder(root, v1.Compose(steps)), 6)) == "torch"


def odd_files():
    pixels = photo(20, 36)
    picture = Image.fromarray(pixels)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        yield f"turned{orientation}.jpg", encoded(pixels, exif=exif)
    yield "turned-progressive.jpg", encoded(pixels, exif=exif, progressive=True)
    yield "turned.png", encoded(pixels, "PNG", exif=exif)
    yield "turned.tiff", encoded(pixels, "TIFF", exif=exif)
    yield "deep.png", encoded(pixels[..., 0].astype(np.uint16) * 2, "PNG")
    yield "float.tiff", encoded(pixels[..., 0].astype(np.float32) * 1.5, "TIFF")
    yield "alpha.png", encoded(np.dstack([pixels, pixels[..., 0]]), "PNG")
    yield "tga-inside.jpg", encoded(pixels, "TGA")
    yield "grey.jpg", encoded(picture.convert("L"))
    yield "cmyk.jpg", encoded(picture.convert("CMYK"))
    for mode in ("P", "1", "LA"):
        yield f"{mode}.png", encoded(picture.convert(mode), "PNG")


@pytest.mark.parametrize("steps", [[], [v1.RandomResizedCrop(16)]], ids=["whole", "cropped"])
def test_odd_files_load_as_torchvision_loads_them(tmp_path, kernels, monkeypatch, steps):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    whole = encoded(photo(64, 64))
    (tmp_path / "café").mkdir()
    for name, content in [*odd_files(), ("cut.jpg", whole[: len(whole) * 3 // 4]), ("endless.jpg", whole[:-2])]:
        assert Image.open(io.BytesIO(content))
        (tmp_path / "café" / name).write_bytes(content)
    folder = ImageFolder(tmp_path, v1.Compose([*steps, v1.PILToTensor()]))

    assert_like_torch("inline", folder, 32, collate_fn=list, tolerance=0)


def opens(path):
    try:
        return min(pil_loader(path).size) > 0
    except OSError:
        return False


def test_real_files_load_or_fail_as_in_torchvision(shared, root):
    paths = sorted((shared / "imagenet/images").glob("*.JPEG"))[:16] + sorted((shared / "images-jpeg").rglob("*.jpg"))
    good = list(filter(opens, paths))
    folder = ImageFolder(root, training())
    folder.samples = [(path, 0) for path in good]

    assert 16 < len(good) < len(paths)
    assert_like_torch("inline", folder, 16)
    for path in set(paths).difference(good):
        folder.samples = [(path, 0)] * 4
        with pytest.raises(OSError, match=re.escape(path.name)):
            list(DataLoader(folder, 4, num_workers=1))
