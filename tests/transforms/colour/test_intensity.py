"""Scaling by a sample's own statistics, against NumPy."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.transforms.columns import whole_batch

STEPS = [T.NormalizeIntensity, T.RescaleIntensity]


def dataset(values):
    return stoker.from_arrays(x=values).cast(x=stoker.Volume() if values[0].ndim == 4 else stoker.Image())


def expected(sample, percentiles, nonzero=False, per_channel=True):
    if per_channel:
        parts = [expected(channel, percentiles, nonzero, False) for channel in np.moveaxis(sample, -1, 0)]
        return np.stack(parts, -1)
    values = sample.astype(np.float64)
    counted = values[np.isfinite(values) & ((values != 0) | (not nonzero))]
    if percentiles is None:
        scaled = (values - counted.mean()) / counted.std()
    else:
        low, high = np.percentile(counted, percentiles)
        scaled = (values.clip(low, high) - low) / (high - low)
    return np.where(nonzero & (values == 0), 0, scaled)


def step_for(percentiles, **options):
    return T.RescaleIntensity(percentiles, **options) if percentiles else T.NormalizeIntensity(**options)


@pytest.mark.parametrize("shape", [(5, 6, 7, 2), (9, 8, 3), (9, 8, 1), (20, 70, 60, 1)])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("percentiles", [None, (0, 100), (2.5, 90)])
def test_each_sample_is_scaled_by_its_own_values(shape, dtype, percentiles):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 40, (3, *shape)) * (rng.random((3, *shape)) < 0.7) * np.arange(1, shape[-1] + 1)
    values = (values * np.reshape([1, 2, 1.5], (3, *(1,) * len(shape)))).astype(dtype)

    for options in ({}, {"nonzero": True}, {"per_channel": False}):
        data = dataset(values).transform(step_for(percentiles, **options))
        made = whole_batch(data)["x"]

        assert made.dtype == data.schema["x"].dtype == "float32"
        np.testing.assert_allclose(made, [expected(one, percentiles, **options) for one in values], atol=1e-5)
        assert np.array_equal(made[1], data[1]["x"])


def test_a_small_spread_on_a_large_level_survives():
    values = 1e9 + np.random.default_rng(0).normal(size=(1, 4, 9, 9, 1))

    made = dataset(values).transform(T.NormalizeIntensity())[0]["x"]

    np.testing.assert_allclose(made, expected(values[0], None), atol=1e-5)


@pytest.mark.parametrize("shape", [(6, 8, 8, 2), (8, 8, 3)])
@pytest.mark.parametrize("step", STEPS)
def test_a_crop_after_it_is_part_of_the_scaled_whole(step, shape):
    data = dataset(np.random.default_rng(0).integers(0, 250, (2, *shape), np.uint8))
    crop = T.CenterCrop(4)

    whole, after = (whole_batch(data.transform(step(), *steps))["x"] for steps in ([], [crop]))
    before = whole_batch(data.transform(crop, step()))["x"]

    assert np.array_equal(after, whole[..., 2:6, 2:6, :])
    assert np.array_equal(before, whole_batch(dataset(data.column("x")[..., 2:6, 2:6, :]).transform(step()))["x"])


@pytest.mark.parametrize("level", [0, 0.1, -1000])
@pytest.mark.parametrize("nonzero", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_a_constant_volume_becomes_zeros(step, nonzero, level):
    assert not dataset(np.full((1, 7, 9, 11, 1), level)).transform(step(nonzero=nonzero))[0]["x"].any()


def test_a_few_bright_voxels_above_equal_percentiles_stay_bright():
    values = np.zeros((1, 10, 10, 10, 1), np.float32)
    values[0, 3, 3, 3] = 500

    assert np.array_equal(dataset(values).transform(T.RescaleIntensity((1, 99)))[0]["x"], values[0] > 0)


@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(3, 4, 5, 2), (4, 5, 2)])
@pytest.mark.parametrize("percentiles", [None, (5, 95)])
def test_nan_is_refused_or_left_out(percentiles, shape, hole):
    values = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    values[1, 0, 1] = hole

    with pytest.raises(stoker.SampleError, match=r"(?s)Intensity failed on row 1.*Pass nan=0"):
        stoker.Loader(dataset(values).transform(step_for(percentiles)), 2, on_error="replace").batch(0, 0)
    made = dataset(values).transform(step_for(percentiles, nan=-7))[1]["x"]

    np.testing.assert_allclose(made, np.where(np.isfinite(values[1]), expected(values[1], percentiles), -7), atol=1e-5)


@pytest.mark.parametrize("percentiles", [(0.01, 0.99), (99, 1), (5, 5), (-1, 50), (1, 101), 99])
def test_percentiles_that_make_no_range_are_refused(percentiles):
    with pytest.raises(ValueError, match="percentiles"):
        T.RescaleIntensity(percentiles)
