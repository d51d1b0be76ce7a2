"""Steps that are added twice, and numbers that are meant for another scale."""

import numpy as np
import pytest
from torchvision.transforms import v2

import stoker
from stoker import DataError
from stoker import transforms as T
from stoker.transforms.saving import as_released
from tests.transforms.columns import whole_batch

TABLE = stoker.from_arrays(x=[1.0, 2.0, 3.0, 6.0], y=[1, 1, 2, 4])
HALVES = T.Normalize(0.5, 0.5)
CELLS = [T.Standardize("x"), T.MinMax("x"), T.Bucketize("x", buckets=2), T.Ordinal("x"), T.OneHot("x")]


def white(dtype="uint8", level=255, kind=stoker.Image):
    shape = (2, 4, 4, 3) if kind is stoker.Image else (2, 2, 4, 4, 3)
    return stoker.from_arrays(image=np.full(shape, level, dtype), label=[0, 1]).cast(image=kind())


def level(data):
    return pytest.approx(data[0]["image"].flat[0], abs=1e-5)


BETWEEN = {
    "nothing": lambda data, name: data,
    "subset": lambda data, name: data.subset([1, 0]),
    "rename": lambda data, name: data.rename(**{name: "old"}).rename(old=name),
    "concat": lambda data, name: stoker.concat(data, data),
    "select": lambda data, name: data.select(name).with_columns(extra=np.arange(len(data))),
    "Cast": lambda data, name: data.transform(T.Cast(name, "float32")),
    "a map of another column": lambda data, name: data.map(lambda sample: {"extra": 1}),
    "a map that returns the sample": lambda data, name: data.map(lambda sample: {**sample, "extra": 1}),
}


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("step", CELLS, ids=lambda step: type(step).__name__)
def test_a_table_step_that_is_run_again_is_refused(step, between):
    fitted = step.fit(TABLE)
    data = BETWEEN[between](TABLE.transform(fitted), "x")

    for again in (lambda: data.transform(*T.from_json(T.to_json(fitted))), lambda: T.fit(data, step)):
        with pytest.raises(DataError, match=f"'x' has been through {type(step).__name__} already"):
            again()


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("kind", [stoker.Image, stoker.Volume])
@pytest.mark.parametrize("step", [HALVES, T.Normalize(scale=255), T.Normalize(127.5, 127.5, scale=1)], ids=str)
def test_normalize_that_is_run_again_is_refused(step, kind, between):
    data = BETWEEN[between](white(kind=kind).transform(step, T.RandomHorizontalFlip()), "image")

    with pytest.raises(DataError, match="has been through Normalize already"):
        data.transform(step)


def test_steps_by_chance_and_cached_steps_count(tmp_path):
    floats, by_chance = white("float32", 1), T.RandomApply([HALVES], 1)

    with pytest.raises(DataError, match="already"):
        floats.transform(by_chance, HALVES)
    with pytest.raises(DataError, match="already"):
        floats.transform(HALVES).cache(tmp_path).transform(by_chance)
    assert level(floats.transform(T.RandomChoice([HALVES, HALVES]))) == 1


def test_a_second_use_on_other_values_is_allowed():
    scale = T.Standardize("x", mean=1, std=2)
    once = TABLE.transform(scale)

    assert once.map(lambda sample: {"x": sample["x"] * 2 + 1}).transform(scale)[3]["x"] == 2.5
    assert once.with_columns(x=[9] * 4).transform(scale)[3]["x"] == 4
    assert once.rename(x="old", y="x").transform(scale)[3]["x"] == 1.5
    assert once.transform(T.Standardize("y", mean=1, std=2))[3]["y"] == 1.5
    assert once.transform(*T.fit(once, T.MinMax("x")))[3]["x"] == 1
    stacked = once.transform(T.Stack(["x", "y"], into="x"))
    assert whole_batch(stacked.transform(*T.fit(stacked, T.Standardize("x"))))["x"].std(0) == pytest.approx([1, 1])


def test_a_change_of_units_may_come_before_or_after_a_fitted_scale():
    halve = T.Standardize("x", mean=0, std=2)

    for steps, std in (((halve, T.Standardize("x")), 1), ((T.Standardize("x"), halve), 0.5)):
        fitted = T.fit(TABLE, *steps)
        for chain in (fitted, T.from_json(T.to_json(fitted))):
            assert whole_batch(TABLE.transform(*chain))["x"].std() == pytest.approx(std)


def test_buckets_are_not_put_in_other_buckets():
    with pytest.raises(DataError, match="already"):
        TABLE.transform(T.Bucketize("x", [2, 4]), T.Bucketize("x", [3, 5]))


def test_ordinal_may_renumber_with_categories_that_are_given():
    data = stoker.from_arrays(x=["a", "b"]).transform(T.Ordinal("x", categories=["a", "b"]))

    assert data.transform(T.Ordinal("x", categories=["b", "a"]))[0]["x"] == 1


@pytest.mark.parametrize("step", [T.MinMax("x"), T.Impute("x"), T.Bucketize("x", buckets=2)], ids=str)
def test_a_step_that_was_fitted_on_another_scale_is_refused(step):
    scale = T.Standardize("x").fit(TABLE)

    with pytest.raises(DataError, match=r"without the Standardize.*T\.fit\(train"):
        TABLE.transform(scale, step.fit(TABLE))
    assert TABLE.transform(*T.fit(TABLE, scale, step))[3]["x"] > 0


@pytest.mark.parametrize(
    ("mean", "std"), [(127.5, 127.5), ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)), ((104, 117, 124), 1), (0, 255)]
)
@pytest.mark.parametrize("kind", [stoker.Image, stoker.Volume])
def test_numbers_for_pixels_up_to_255_need_a_scale(kind, mean, std):
    expected = np.ravel((255 - np.array(mean)) / std)[0]

    with pytest.raises(DataError, match="pass scale=1"):
        white(kind=kind).transform(T.Normalize(mean, std))
    assert level(white(kind=kind).transform(T.Normalize(mean, std, scale=1))) == expected
    assert level(white("float32", kind=kind).transform(T.Normalize(mean, std))) == expected


def test_after_a_map_the_pixels_themselves_decide_and_no_substitute_hides_it():
    step = T.Normalize(127.5, 127.5)

    assert level(white().map(lambda sample: {"image": sample["image"].astype("float32")}).transform(step)) == 1
    with pytest.raises(stoker.SampleError, match=r"pass scale=255\.$"):
        whole_batch(white().map(lambda sample: sample).transform(step), on_error="replace")


def test_a_mean_of_deep_pixels_as_they_are_stored_goes_with_no_other_scale():
    deep = white("uint16", 4095)

    with pytest.raises(DataError, match="pass scale=1"):
        deep.transform(T.Normalize(2047.5, 2047.5, scale=4095))
    assert level(deep.transform(T.Normalize(2047.5, 2047.5, scale=1))) == 1
    assert level(deep.transform(T.Normalize(400, 9.5, scale=10))) == 1


TORCHVISIONS = T.Wrap(
    v2.Compose([v2.ToImage(), v2.ToDtype(v2.ConvertImageDtype().dtype, True), v2.Normalize([0.5], [0.5])])
)


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        ((HALVES, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)), "scaled already"),
        ((T.Standardize("image", mean=120, std=60), HALVES), "scaled already"),
        ((TORCHVISIONS, HALVES), "scaled already"),
        ((T.Normalize(), T.Normalize(127.5, 127.5)), "scaled already"),
        ((T.Cast("image"), HALVES), "pass scale=255"),
        ((T.Normalize(), T.Standardize("image", mean=127.5, std=127.5)), "scale=1"),
        ((T.Standardize("image", mean=0.5, std=0.5),), r"T\.Normalize\(mean, std\)"),
        ((HALVES, T.RandomErasing(value=128)), "value=128"),
        ((T.Normalize(), T.RandomRotation(9, fill=255)), "fill=255"),
        ((HALVES, T.RandomApply([T.PadToSize(9, fill=(124, 116, 104))])), "fill="),
    ],
)
def test_numbers_that_do_not_belong_to_the_pixels_range_are_refused(steps, advice):
    with pytest.raises(DataError, match=advice):
        white().transform(*steps)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((T.Normalize(), T.Normalize()), 1),
        ((T.Normalize(), T.Normalize(0.5, 0.25)), 2),
        ((T.Normalize(0, 1 / 255), T.Normalize(127.5, 127.5)), 1),
        ((HALVES, T.Normalize(-1, 2), HALVES), 1),
        ((HALVES, T.Normalize(0.5, 0.25, scale=1)), 2),
        ((T.Cast("image"), T.Normalize(0.5, 0.25, scale=255)), 2),
        ((T.Standardize("image", mean=0, std=255), HALVES), 1),
        ((T.Standardize("image", mean=127.5, std=127.5),), 1),
        ((T.PadToSize(9, fill=255), HALVES, T.PadToSize(11, fill=-1)), -1),
        ((T.Normalize(127.5, 127.5, scale=255),), 1 / 127.5 - 1),
    ],
)
def test_chains_whose_ranges_fit_are_allowed(steps, expected):
    assert level(white().transform(*steps)) == expected


def test_normalize_may_follow_a_map_that_undoes_it_and_may_act_on_another_column():
    data = white().transform(HALVES)
    pair = data.with_columns(other=np.zeros((2, 4, 4, 3), np.uint8)).cast(other=stoker.Image())

    assert level(data.map(lambda sample: {"image": sample["image"] / 4}).transform(HALVES)) == -0.5
    assert pair.transform(T.Normalize(0.5, 0.5, columns="other"))[0]["other"].flat[0] == -1


def test_the_steps_of_a_first_bundle_give_what_they_gave():
    assert level(white().transform(as_released(T.Normalize(127.5, 127.5)))) == 1 / 127.5 - 1
    assert level(white(level=0).transform(as_released(HALVES), as_released(HALVES))) == -3
