"""Columns that belong together stay together, whichever steps meet."""

import io

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from tests.transforms.columns import whole_batch


def pictures(channels=3, **columns):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 6, channels), np.uint8)
    return stoker.from_arrays(image=pixels, **columns).cast(image=stoker.Image())


@pytest.mark.parametrize(
    "mixer", [T.MixUp(num_classes=2), T.CutMix(num_classes=2), T.RandomApply([T.MixUp(num_classes=2)])]
)
def test_class_weights_are_mixed_with_their_labels(mixer):
    data = pictures(label=[0, 1, 1, 0]).transform(T.ClassWeights(weights=[1, 9]), mixer)

    for epoch in range(6):
        batch = stoker.Loader(data, 4, workers=0).batch(epoch, 0)
        np.testing.assert_allclose(batch["weight"], batch["label"] @ [1, 9], rtol=1e-6)


def test_class_numbers_in_an_array_are_not_averaged():
    data = pictures(label=[[0], [5], [2], [1]])

    with pytest.raises(stoker.StokerError, match="no class"):
        whole_batch(data.transform(T.MixUp()))
    mixed = whole_batch(data.cast(label=stoker.Plain(())).transform(T.MixUp(num_classes=6)))
    assert mixed["label"][0].tolist() == [1, 0, 0, 0, 0, 0]


def test_images_are_not_mixed_away_from_one_hot_masks():
    data = pictures(mask=np.zeros((4, 6, 6), np.uint8)).cast(mask=stoker.Mask())

    with pytest.raises(stoker.DataError, match="unlike their images"):
        data.transform(T.OneHot("mask", categories=[0, 1]), T.CutMix(labels=()))


def test_a_channel_split_from_an_image_is_not_left_behind():
    data = pictures(4).transform(T.SplitChannels("image", {"image": [0, 1, 2], "mask": 3}))

    with pytest.raises(stoker.DataError, match=r"cast\(mask="):
        data.transform(T.RandomHorizontalFlip())
    flipped = data.cast(mask=stoker.Mask()).transform(T.RandomHorizontalFlip(1))
    np.testing.assert_array_equal(flipped[0]["mask"], pictures(4)[0]["image"][:, ::-1, 3])


def test_a_cast_to_a_mask_keeps_what_was_erased():
    file = io.BytesIO()
    Image.new("L", (16, 16), 3).save(file, "PNG")
    data = stoker.from_arrays(x=[file.getvalue()]).cast(x=stoker.Image()).transform(T.RandomErasing(1, value=7))

    assert np.unique(data.cast(x=stoker.Mask())[0]["x"]).tolist() == [3, 7]


@pytest.mark.parametrize("step", [T.RandomPatch, T.PadToSize])
@pytest.mark.parametrize("fill", [{"fill": -1}, {"fill": 0.5}, {"mask_fill": 256}])
def test_a_volume_is_not_padded_with_what_its_type_cannot_hold(step, fill):
    ones = np.ones((1, 2, 2, 2), np.uint8)
    data = stoker.from_arrays(volume=ones, mask=ones).cast(volume=stoker.Volume(), mask=stoker.Mask())

    with pytest.raises(stoker.SampleError, match="does not fit pixels of type uint8"):
        data.transform(step((3, 2, 2), **fill))[0]


def test_a_volume_and_its_mask_are_cropped_by_the_same_chance():
    voxels = np.arange(8 * 27, dtype=np.uint8).reshape(8, 3, 3, 3)
    data = stoker.from_arrays(volume=voxels, mask=voxels).cast(volume=stoker.Volume(), mask=stoker.Mask())

    samples = list(data.transform(T.RandomApply([T.RandomCrop((2, 2, 2))])))

    assert {sample["mask"].shape for sample in samples} == {(2, 2, 2), (3, 3, 3)}
    assert all(np.array_equal(sample["volume"][..., 0], sample["mask"]) for sample in samples)


def test_a_column_that_a_step_removed_does_not_come_back_when_asked_for_alone():
    data = stoker.from_arrays(x=[1, 2]).map(lambda sample: {}).transform(T.Stack("x"))

    with pytest.raises(stoker.StokerError, match="no column 'x'"):
        whole_batch(data, fields=("x",))


def test_no_columns_does_not_mean_all():
    with pytest.raises(stoker.DataError, match="columns= is empty"):
        pictures().transform(T.RandomHorizontalFlip(columns=[]))
