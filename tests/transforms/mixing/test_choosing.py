import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.samples import assert_same, photo, write_classes
from tests.transforms.pictures import dataset, whole_batch

PICTURE = photo(6, 8)
MANY = dataset([PICTURE] * 2000, [PICTURE[..., 0]] * 2000, label=np.arange(2000) % 3)
ACROSS, DOWN = T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)

RECIPE = (
    T.RandomApply([T.RandomRotation(20, "bilinear", expand=True, fill_mode="reflect")], 0.6),
    T.RandomResizedCrop(24),
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomApply([T.Grayscale(3)])], 0.8),
    T.RandomChoice([T.RandAugment(), T.TrivialAugmentWide(), T.GaussianBlur(5), T.RandomErasing(1)]),
    T.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), 5, "bicubic", (1, 2, 3)),
    T.RandomHorizontalFlip(),
    T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD),
    T.RandomErasing(value="random"),
    T.RandomApply([T.RandomErasing(1, value=2)]),
    T.RandomChoice([T.MixUp(), T.CutMix()], [2, 1]),
)


def share_like(images, picture):
    return (images == picture).all(axis=(1, 2, 3)).mean()


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_all_the_steps_or_none_run_on_an_image_and_its_mask(p):
    batch = whole_batch(MANY, T.RandomApply([ACROSS, DOWN], p))

    turned = share_like(batch["image"], PICTURE[::-1, ::-1])
    assert turned == pytest.approx(p, abs=0.03 * (0 < p < 1))
    assert turned + share_like(batch["image"], PICTURE) == pytest.approx(1)
    assert_same(batch["mask"], batch["image"][..., 0])


def test_choices_follow_their_weights():
    images = whole_batch(MANY, T.RandomChoice([ACROSS, T.Grayscale(3), DOWN], [1, 0, 3]))["image"]

    shares = share_like(images, PICTURE[:, ::-1]), share_like(images, PICTURE[::-1])
    assert shares == pytest.approx((0.25, 0.75), abs=0.03)
    assert sum(shares) == pytest.approx(1)


def test_inner_steps_draw_apart_from_the_choice_and_from_each_other():
    images = whole_batch(MANY, T.RandomApply([T.RandomHorizontalFlip(), T.RandomVerticalFlip()]))["image"]

    for picture in (PICTURE[::-1], PICTURE[:, ::-1], PICTURE[::-1, ::-1]):
        assert share_like(images, picture) == pytest.approx(1 / 8, abs=0.025)


def test_a_batch_is_mixed_or_not_as_a_whole_and_its_labels_are_always_soft():
    data = MANY.select("image", "label").transform(T.RandomApply([T.MixUp(50, num_classes=3)]))

    labels = np.stack(list(stoker.Loader(data, 20, fields="label")))

    mixed = labels[:, 1:].max(axis=2) < 1
    assert (labels.shape, labels.dtype) == ((100, 20, 3), np.float32)
    assert_same(mixed.all(axis=1), mixed.any(axis=1))
    assert 0.35 < mixed.mean() < 0.65


def test_a_wrapped_function_runs_on_the_chosen_samples():
    from PIL import ImageOps

    images = whole_batch(MANY.select("image").subset(range(200)), T.RandomApply([T.Wrap(ImageOps.invert)]))["image"]

    assert 0.4 < share_like(images, 255 - PICTURE) < 0.6
    assert share_like(images, 255 - PICTURE) + share_like(images, PICTURE) == pytest.approx(1)


def test_branches_may_differ_in_size_but_not_in_type_or_channels():
    assert MANY.transform(T.RandomApply([T.Resize((6, 4))])).schema["image"].shape == (6, None, 3)
    with pytest.raises(stoker.DataError, match=r"Grayscale\(3\) keeps three channels"):
        MANY.transform(T.RandomApply([T.Grayscale()]))
    with pytest.raises(stoker.DataError, match=r"float32.*uint8.*by chance"):
        MANY.transform(T.RandomApply([T.Normalize()]))


def test_a_long_recipe_is_the_same_fused_unfused_cached_and_on_any_kernels(tmp_path, kernels, monkeypatch):
    files = stoker.read_images(write_classes(tmp_path, {"a": 20, "b": 15}))
    unfused = files
    for step in RECIPE:
        unfused = unfused.transform(step).map_batch(lambda batch: {"image": batch["image"]})

    def epoch(data, **options):
        return list(stoker.Loader(data, 16, shuffle=True, channels="first", **options))

    fused = epoch(files.transform(*RECIPE), workers=0)

    assert_same(epoch(files.transform(*RECIPE), workers=3), fused)
    assert_same(epoch(unfused), fused)
    assert_same(epoch(files.cache().transform(*RECIPE)), fused)
    last = stoker.Loader(files.transform(*RECIPE), 16, shuffle=True, fields="image")
    assert_same([images.transpose(0, 3, 1, 2) for images in last], [batch["image"] for batch in fused])
    monkeypatch.setenv("STOKER_KERNELS", "plain")
    assert_same(epoch(files.transform(*RECIPE)), fused)


def test_a_sample_does_not_depend_on_its_batch_until_it_is_mixed(tmp_path):
    data = stoker.read_images(write_classes(tmp_path, {"a": 12, "b": 9})).transform(*RECIPE[:-1])

    assert_same(whole_batch(data)["image"], np.stack([data[row]["image"] for row in range(len(data))]))


def test_parts_of_a_union_keep_their_own_erasing_and_mixing():
    data = dataset([photo(6, 8, seed) for seed in range(4)], label=np.eye(4, dtype=np.float32))
    mixed = data.transform(T.RandomErasing(1), T.MixUp())

    batch = whole_batch(stoker.concat(mixed, data))

    assert_same(batch["image"], np.concatenate([whole_batch(mixed)["image"], whole_batch(data)["image"]]))


def test_the_steps_load_back_from_json_equal():
    assert T.from_json(T.to_json(RECIPE)) == RECIPE
