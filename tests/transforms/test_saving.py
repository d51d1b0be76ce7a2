"""Every built-in step saves to JSON and loads back equal."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.samples import assert_same, photo
from tests.transforms.columns import whole_batch

TABLE = stoker.from_arrays(
    x=[0.1, np.nan, 1 / 3, 7],
    step=np.arange(12.0).reshape(4, 3) ** 2,
    pet=["ému", None, "1", "ému"],
    flag=[True, False, True, True],
    label=[0, 1, 1, 2],
    text=['a "dog"', "\\ cat", "a", ""],
)
PHOTOS = stoker.from_arrays(image=np.stack([photo(20, 24, seed) for seed in range(4)]), label=[0, 1, 1, 2]).cast(
    image=stoker.Image()
)
BOXED = PHOTOS.head(1).with_columns(boxes=np.float32([[[2, 3, 20, 15], [9, 9, 12, 12]]])).cast(boxes=stoker.Boxes())
SCANS = stoker.from_arrays(volume=np.arange(480).reshape(4, 4, 5, 6), mask=np.arange(480).reshape(4, 4, 5, 6) % 3).cast(
    volume=stoker.Volume(), mask=stoker.Mask()
)

EXAMPLES = [
    (TABLE, T.Standardize(["x", "step"])),
    (TABLE, T.MinMax(["x", "step"], (-1, 1), clip=True)),
    (TABLE, T.Impute(["x", "pet"], "most_frequent")),
    (TABLE, T.Impute("pet", "constant", fill_value="none")),
    (TABLE, T.OneHot(["pet", "x", "flag"], unseen="other")),
    (TABLE, T.Ordinal("label")),
    (TABLE, T.Bucketize("step", buckets=3)),
    (TABLE, T.Cast("label", np.float16)),
    (TABLE, T.Stack(["x", "step"], into="inputs", allow_missing=True)),
    (TABLE, T.ClassWeights(ignore=-100)),
    (TABLE, T.Vocabulary("text", end="<end>", lower=True, max_size=6)),
    (TABLE, T.Frame("step", 2, pad=True)),
    (TABLE, T.SplitChannels("step", {"float": 0, "mapping": [2, 1]})),
    (SCANS, T.RandomPatch((5, 2, 3), classes=[2], fill=-1)),
    (SCANS.with_columns(spacing=[[2, 1, 1]] * 4), T.Resample((None, 0.5, np.float32(2)))),
    (SCANS, T.NormalizeIntensity(nonzero=True, nan=0)),
    (PHOTOS, T.RescaleIntensity((1, 99), per_channel=False)),
    (SCANS, T.RandomDepthFlip(0.9)),
    (SCANS, T.RandomCrop((2, 3, 4), padding=1)),
    (PHOTOS, T.CropToAspect([(8, 12), (12, 8)])),
    (PHOTOS, T.CenterCrop(8, columns="image")),
    (PHOTOS, T.RandomCrop(8, (1, 2), fill=(1, 2, 3))),
    (PHOTOS, T.RandomResizedCrop(8, (0.5, 1), interpolation=3)),
    (PHOTOS, T.Resize(8, "bicubic", max_size=9)),
    (PHOTOS, T.RandomHorizontalFlip(np.float32(0.3))),
    (PHOTOS, T.RandomVerticalFlip()),
    (PHOTOS, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD, scale=np.float32(250))),
    (PHOTOS, T.PadToSize(30, fill=9)),
    (PHOTOS, T.RandomAffine(10, (0.1, 0.2), (0.9, 1.1), 5, fill_mode="reflect")),
    (PHOTOS, T.RandomRotation((0, 90), center=(1, 2))),
    (PHOTOS, T.ColorJitter(0.4, (0.5, 1), 0, 0.1)),
    (PHOTOS, T.Grayscale(3)),
    (PHOTOS, T.GaussianBlur(3, 1.5)),
    (PHOTOS, T.RandAugment(3, 5)),
    (PHOTOS, T.RandAugment("rand-m9-mstd0.5-inc1", fill=(1, 2, 3))),
    (PHOTOS, T.AutoAugment("cifar10", 2)),
    (PHOTOS, T.RandomGrayscale(0.5)),
    (PHOTOS, T.RandomSolarize(np.uint8(100))),
    (PHOTOS, T.RandomRotate90(0)),
    (PHOTOS, T.Resize(scale=(0.5, 2), interpolation="lanczos")),
    (PHOTOS, T.RandomErasing(1, value="random_color", count=(1, 3))),
    (PHOTOS, T.TrivialAugmentWide(fill=(1, 2, 3))),
    (PHOTOS, T.RandomErasing(1, value="random")),
    (PHOTOS, T.Letterbox((30, 40), (1, 2, 3), auto=True, stride=4)),
    (PHOTOS, T.Mosaic(16, 0.5, center_range=(0.8, 1.2), scale=0.5, translate=0.1, output_size=16)),
    (PHOTOS, T.RandomPhotometricDistort(hue=0, p=0.8)),
    (PHOTOS.head(1), T.RandomShortestSize(range(8, 20, 4), 16)),
    (PHOTOS.head(1), T.RandomZoomOut((1, 2, 3), (1, 2))),
    (PHOTOS.head(1), T.ScaleJitter((16, 12))),
    (BOXED, T.RandomIoUCrop(sampler_options=[0, 0.1])),
    (BOXED, T.SanitizeBoundingBoxes(9, labels_getter=lambda sample: sample["labels"])),
    (PHOTOS, T.MixUp(0.2, num_classes=3)),
    (PHOTOS, T.CutMix(num_classes=3)),
    (PHOTOS, T.Views(a=[T.RandomCrop(8), T.ColorJitter(0.5)], same=[])),
    (PHOTOS, T.RandomApply([T.RandomChoice([T.Grayscale(3), T.ColorJitter(0.5)], p=[1, 2]), T.GaussianBlur(3)], 0.8)),
    (PHOTOS, T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(num_classes=3)])),
]


def saved(*steps):
    return json.dumps({"format": "stoker.steps", "version": 1, "steps": steps})


def test_the_examples_miss_no_step():
    steps = {name for name in T.__all__ if isinstance(getattr(T, name), type)}

    assert {type(step).__name__ for _, step in EXAMPLES} == steps - {"Wrap"}


@pytest.mark.parametrize(("data", "step"), EXAMPLES, ids=[type(step).__name__ for _, step in EXAMPLES])
def test_a_step_loads_back_equal_and_gives_the_same_batch(data, step, tmp_path):
    (fitted,) = T.fit(data, step)

    T.save([step, fitted], tmp_path / "steps.json")
    loaded = T.load(tmp_path / "steps.json")

    assert loaded == (step, fitted)
    assert hash(loaded) == hash((step, fitted))
    assert_same(whole_batch(data.transform(loaded[1])), whole_batch(data.transform(fitted)))
    assert data.transform(loaded[1]).tree.root.stamp() == data.transform(fitted).tree.root.stamp() is not None


def test_numbers_that_json_lacks_are_saved_as_valid_json():
    step = T.OneHot("x", categories=[-np.inf, 1, np.nan])

    json.loads(T.to_json(step), parse_constant=pytest.fail)

    assert T.from_json(T.to_json(step)) == (step,)


def test_version_one_keeps_loading():
    inner = {"step": "Resize", "arguments": {"size": [2, 3]}}
    text = saved(
        {"step": "Standardize", "arguments": {"columns": ["a"], "mean": {"mapping": {"a": 1}}, "std": 2}},
        {"step": "RandomApply", "arguments": {"transforms": [inner]}},
    )

    assert T.from_json(text) == (T.Standardize("a", mean=1, std=2), T.RandomApply([T.Resize((2, 3))]))


@dataclass(frozen=True)
class Resize(T.Resize):
    """A user's own step, under a built-in name."""


@pytest.mark.parametrize("step", [T.Wrap(abs), T.RandomApply([T.Wrap(abs)]), Resize(3), abs])
def test_code_is_not_saved_and_the_old_file_stays(step, tmp_path):
    (tmp_path / "steps.json").write_text("old")

    with pytest.raises(TypeError, match="only built-in steps"):
        T.save(step, tmp_path / "steps.json")

    assert (tmp_path / "steps.json").read_text() == "old"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((saved({"step": name}), "no built-in step") for name in ("os.system", "Wrap", "save", "__builtins__")),
        (saved({"step": "Resise"}), "Did you mean 'Resize'"),
        (saved({"step": "Resize", "arguments": {"size": -1}}), "Resize has wrong arguments"),
        (saved({"step": "Resize", "arguments": {"size": 1, "__class__": 1}}), "Resize has wrong arguments"),
        (saved(3), "expected"),
        (saved().replace("1", "2"), "version 2"),
        (saved()[:-3], "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("{}", "not of saved steps"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_file_that_is_not_saved_steps_says_why(text, message, tmp_path):
    (tmp_path / "steps.json").write_text(text)

    with pytest.raises(stoker.DataError, match=rf"steps\.json.*{message}"):
        T.load(tmp_path / "steps.json")
