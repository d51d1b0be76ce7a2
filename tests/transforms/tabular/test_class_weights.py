"""ClassWeights against scikit-learn and losses worked by hand, to a relative 1e-6."""

import tracemalloc

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

import stoker
from stoker import transforms as T
from tests.transforms.columns import whole_batch


def labels(shape):
    return np.random.default_rng(0).choice(3, shape, p=(0.7, 0.2, 0.1))


@pytest.mark.parametrize("shape", [(90,), (90, 1), (9, 6, 7), (5, 4, 6, 7)])
@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32"])
@pytest.mark.parametrize("one_hot", [None, True])
def test_weights_equal_scikit_learns_at_any_rank(shape, dtype, one_hot):
    numbers = labels(shape)
    data = stoker.from_arrays(y=(np.eye(3)[numbers] if one_hot else numbers).astype(dtype))

    step = T.ClassWeights("y", one_hot=one_hot).fit(data)

    weighted = data.transform(step)
    weight = whole_batch(weighted)["weight"]
    assert (weight.dtype, weight.shape, weighted.schema["weight"].shape) == (np.float32, shape, shape[1:])
    np.testing.assert_allclose(step.weights, compute_class_weight("balanced", classes=np.arange(3), y=numbers.ravel()))
    np.testing.assert_allclose(weight.ravel(), compute_sample_weight("balanced", numbers.ravel()), 1e-6)


def test_a_class_that_training_lacks_weighs_nothing_and_warns():
    with pytest.warns(stoker.StokerWarning, match="class 1"):
        step = T.ClassWeights().fit(stoker.from_arrays(label=[0] * 6 + [2] * 2))

    assert step.weights == pytest.approx((2 / 3, 0, 2))


def test_a_last_class_that_training_lacks_keeps_its_place():
    data = stoker.from_arrays(label=[0, 1]).cast(label=stoker.Plain(classes=("cat", "dog", "owl")))

    with pytest.warns(stoker.StokerWarning, match="owl"):
        assert T.ClassWeights().fit(data).weights == (1, 1, 0)


@pytest.mark.parametrize(("ignore", "dtype"), [(255, "uint8"), (-100, "int64"), (-1, "float32")])
def test_the_weights_and_the_map_give_torchs_loss_with_an_ignored_value(ignore, dtype):
    import torch

    masks = labels((4, 8, 8))
    masks[:, :2] = ignore
    data = stoker.from_arrays(mask=masks.astype(dtype)).cast(mask=stoker.Mask())
    step = T.ClassWeights("mask", ignore=ignore).fit(data)
    logits = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))

    weight = whole_batch(data.transform(step))["weight"]

    loss = torch.nn.CrossEntropyLoss(torch.tensor(step.weights), ignore_index=ignore)(logits, torch.tensor(masks))
    each = -np.take_along_axis(logits.log_softmax(1).numpy(), masks.clip(0, 2)[:, None], 1)[:, 0]
    np.testing.assert_allclose((each * weight).sum() / weight.sum(), loss, 1e-6)
    np.testing.assert_allclose(weight[:, 2:].ravel(), compute_sample_weight("balanced", masks[:, 2:].ravel()), 1e-6)


@pytest.mark.parametrize("one_hot", [False, True])
def test_an_ignored_class_is_not_counted(one_hot):
    numbers = np.array([0, 0, 0, 1, 2, 2, 2])
    data = stoker.from_arrays(label=np.eye(3)[numbers] if one_hot else numbers)

    assert T.ClassWeights(ignore=0, one_hot=one_hot).fit(data).weights == pytest.approx((0, 2, 2 / 3))


def test_one_hot_is_known_after_the_step_and_otherwise_has_to_be_said():
    data = stoker.from_arrays(label=["a", "b", "b", "b"])

    assert T.fit(data, T.OneHot("label"), T.ClassWeights())[1].weights == pytest.approx((2, 2 / 3))
    with pytest.raises(stoker.DataError, match="one_hot=True"):
        T.ClassWeights().fit(stoker.from_arrays(label=np.eye(3)[labels(20)]))
    with pytest.raises(stoker.SampleError, match=r"T\.Ordinal"):
        T.ClassWeights().fit(data)


@pytest.mark.parametrize("wrong", [2, -1, 0.5, np.nan, 2**32])
def test_a_value_that_is_no_class_names_its_row(wrong):
    with pytest.raises(stoker.SampleError, match="row 1"):
        whole_batch(stoker.from_arrays(label=[0, wrong]).transform(T.ClassWeights(weights=(1, 2))))


def test_the_padding_of_tagged_sequences_weighs_nothing():
    data = stoker.from_arrays(tags=[[0, 0, 1], [0]]).cast(tags=stoker.Sequence())

    weight = whole_batch(data.transform(T.ClassWeights("tags").fit(data)))["weight"]

    np.testing.assert_allclose(weight, [[2 / 3, 2 / 3, 2], [2 / 3, 0, 0]], 1e-6)


@pytest.mark.parametrize("step", [T.ClassWeights("mask", weights=(1, 2, 3)), T.OneHot("mask", categories=range(3))])
@pytest.mark.parametrize("move", [T.RandomHorizontalFlip(), T.RandomPatch(2)])
def test_a_mask_is_not_moved_away_from_what_was_made_of_it(step, move):
    data = stoker.from_arrays(image=np.zeros((2, 4, 4)), mask=labels((2, 4, 4)))

    with pytest.raises(stoker.DataError, match="behind"):
        data.cast(image=stoker.Image(), mask=stoker.Mask()).transform(step, move)


def test_counting_takes_bounded_memory():
    masks = np.broadcast_to(labels((64, 64, 64)).astype(np.int32), (300, 64, 64, 64))
    tracemalloc.start()
    try:
        step = T.ClassWeights("mask").fit(stoker.from_arrays(mask=masks))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < masks.nbytes / 3
    np.testing.assert_allclose(step.weights, masks[0].size / 3 / np.bincount(masks[0].ravel()))
