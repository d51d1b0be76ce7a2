"""Pairs and triplets, from `lookup`."""

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 20, 20, 3), np.uint8)


@pytest.fixture
def photos(tmp_path):
    for number, pixels in enumerate(PIXELS):
        (tmp_path / "ab"[number // 4]).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "ab"[number // 4] / f"{number}.png")
    return stoker.read_images(tmp_path)


def batch_of(data, **options):
    with stoker.Loader(data, len(data), **options) as loader:
        return loader.batch(0, 0)


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_each_sample_gets_the_picture_and_label_of_the_row_that_it_names(photos, executor):
    pairs = stoker.from_arrays(i=[7, 0, 7], j=[1.0, 2.0, 5.0])
    pairs = pairs.lookup(photos, rows="i", into="left").lookup(photos, rows="j", into="right")
    pairs = pairs.lookup(photos, rows="j", into="label", column="label")

    batch = batch_of(pairs, executor=executor, workers=1)

    np.testing.assert_array_equal([batch["left"], batch["right"]], PIXELS[[[7, 0, 7], [1, 2, 5]]])
    assert batch["label"].tolist() == pairs.column("label").tolist() == [0, 0, 1]
    assert pairs.classes == ["a", "b"]


@pytest.mark.parametrize("step", [T.RandomCrop(4), T.RandomApply([T.RandomCrop(4)], 1), T.ColorJitter(0.9)])
@pytest.mark.parametrize("is_after", [False, True])
def test_a_picture_that_is_looked_up_has_draws_of_its_own(photos, step, is_after):
    own = photos if is_after else photos.transform(step)
    data = own.with_columns(j=np.arange(8)).lookup(own, rows="j", into="b").lookup(own, rows="j", into="c")
    data = data.transform(step) if is_after else data

    batch = batch_of(data)

    assert len({batch[name].tobytes() for name in ("image", "b", "c")}) == 3
    np.testing.assert_array_equal(batch["image"], batch_of(photos.transform(step))["image"])
    np.testing.assert_array_equal(batch["c"], batch_of(data, fields="c"))
    assert (batch["c"] != batch_of(data, seed=1)["c"]).any()


def test_rows_can_be_drawn_anew_in_each_epoch(photos):
    def negative(sample, rng):
        return {"j": rng.integers(4) + 4 * (1 - sample["label"])}

    data = photos.map(negative, reads="label", random=True).lookup(photos, rows="j", into="negative")
    loader = stoker.Loader(data, 8)

    first, second = loader.batch(0, 0), loader.batch(1, 0)

    assert first["j"].tolist() != second["j"].tolist()
    np.testing.assert_array_equal(second["negative"], PIXELS[second["j"]])


def test_a_mask_is_looked_up_with_its_picture_and_moves_with_it():
    data = stoker.from_arrays(image=PIXELS, mask=PIXELS[..., 0]).cast(image=stoker.Image(), mask=stoker.Mask())
    other = data.transform(T.RandomCrop(12))
    data = data.with_columns(j=np.arange(8)[::-1])

    batch = batch_of(data.lookup(other, "j", {"image": "b", "mask": "b_mask"}).transform(T.RandomCrop(6)))

    np.testing.assert_array_equal([batch["mask"], batch["b_mask"]], [batch["image"][..., 0], batch["b"][..., 0]])
    with pytest.raises(stoker.DataError, match="Look them up together"):
        data.lookup(other, "j", "b_mask", column="mask")


@pytest.mark.parametrize(
    "rows, message",
    [([0, 8], "holds 8, which"), ([-1, 0], "holds -1"), ([0.5, 1], "0.5"), ([np.nan], "nan"), (["0.png"], "path=")],
)
def test_what_is_no_row_is_refused_at_once(photos, rows, message):
    with pytest.raises(stoker.DataError, match=message):
        stoker.from_arrays(j=rows).lookup(photos, rows="j", into="other")


def test_a_failure_names_the_file_that_was_looked_up(photos, tmp_path):
    (tmp_path / "b" / "6.png").write_bytes(b"no picture")
    data = photos.head(2).with_columns(j=[3, 6]).lookup(photos, rows="j", into="other")

    with pytest.raises(stoker.SampleError, match=r"6\.png \(row 6\), which lookup asked for with .*1\.png") as caught:
        batch_of(data)

    assert caught.value.index == 1


def test_a_split_cannot_follow_a_lookup_among_the_same_pictures(photos):
    with pytest.raises(stoker.DataError, match="Split first"):
        photos.with_columns(j=np.arange(8)[::-1]).lookup(photos, rows="j", into="other").split(0.5, 0.5)

    assert len(stoker.from_arrays(j=[0, 1, 2, 3]).lookup(photos, rows="j", into="other").split(0.5, 0.5)[0]) == 2


def test_classes_that_are_looked_up_can_order_batches(photos):
    data = stoker.from_arrays(j=[0, 7, 1, 6]).lookup(photos, "j", {"image": "image", "label": "label"})

    batches = stoker.Loader(data.transform(T.CenterCrop(4)), 2, order=stoker.ByClass())

    assert sorted(sorted(batch["j"].tolist()) for batch in batches) == [[0, 1], [6, 7]]


def test_later_transforms_know_what_a_picture_has_been_through(photos):
    data = stoker.from_arrays(j=[0]).lookup(photos.transform(T.Normalize(0.5, 0.5)), rows="j", into="other")

    with pytest.raises(stoker.DataError, match="Normalize"):
        data.transform(T.Normalize(0.5, 0.5))
