"""The model here hands its input on, and that is the prepared target, so a bundle has to give back the raw one."""

import csv
import io

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import stoker
from stoker import cli
from stoker import transforms as T

PRICE, AREA = np.linspace(1e5, 9e5, 12), np.arange(12.0) ** 2
PETS = ["dog", "cat", "=eel"] * 4
RAW = stoker.from_arrays(price=PRICE, area=AREA, pet=PETS, rooms=[4, 250, 999] * 4)


def exported(folder, data, target, model=None, inputs=None, **options):
    model = model or torch.nn.Identity()
    return stoker.train.load(
        stoker.train.export(model, data, folder, inputs=inputs or target, target=target, **options)
    )


def fitted(*steps, data=RAW):
    return data.transform(*T.fit(data, *steps))


@pytest.mark.parametrize(
    ("data", "target", "expected"),
    [
        (
            fitted(T.Impute("price"), T.MinMax("price", (-1, 1)), T.Standardize("price"), T.Cast("price")),
            "price",
            PRICE,
        ),
        (fitted(T.Standardize("price")).rename(price="y").subset([3, 1, 2]), "y", PRICE),
        (
            fitted(T.Standardize("price"), T.Stack(["price", "area"]), T.MinMax("features")),
            "features",
            np.c_[PRICE, AREA],
        ),
        (fitted(T.OneHot("pet")), "pet", PETS),
        (fitted(T.Ordinal("rooms")), "rooms", [4, 250, 999] * 4),
    ],
)
def test_the_targets_transforms_are_undone(tmp_path, data, target, expected):
    predicted = exported(tmp_path, data, target).predict(RAW)

    assert (
        predicted == pytest.approx(np.array(expected), rel=1e-6, abs=1e-4)
        if target != "pet"
        else list(predicted) == PETS
    )


@pytest.mark.parametrize("target", ["price", "price_next"])
def test_a_horizon_has_the_units_of_its_series(tmp_path, target):
    windows = fitted(T.Standardize(["area", "price"])).select("price").windows(2, horizon=2)

    predicted = exported(tmp_path, windows, target, inputs="price").predict({"price": PRICE[:2]})

    np.testing.assert_allclose(predicted, [PRICE[:2]], rtol=1e-6)


def test_the_onnx_file_and_the_command_give_the_same_units(tmp_path):
    import onnxruntime

    bundle = exported(tmp_path, fitted(T.OneHot("pet")), "pet", torch.nn.Softmax(1), onnx=True)
    (tmp_path / "new.csv").write_text("pet,x\n=eel,1\ncat,2\n")

    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, next(bundle.batches(RAW)))
    printed = CliRunner().invoke(cli.build(), ["predict", str(bundle.path), str(tmp_path / "new.csv")]).stdout

    assert bundle.inverse(scores).tolist() == PETS
    assert [row["pet"] for row in csv.DictReader(io.StringIO(printed))] == ["'=eel", "cat"]


def test_class_numbers_give_their_names_and_counts_stay_numbers(tmp_path):
    scores = stoker.from_arrays(x=np.eye(3, dtype="float32"), one=np.float32([[0.5], [1], [2]]), label=[0, 1, 2])
    named, counts = (scores.cast(label=stoker.Plain((), "int64", classes=list(names))) for names in ("abc", "012"))

    assert exported(tmp_path, named, "label", inputs="x").predict(scores).tolist() == ["a", "b", "c"]
    assert exported(tmp_path, counts, "label", inputs="one").predict(scores).tolist() == [[0.5], [1], [2]]


class Applying(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_whole_numbers_are_classes_if_the_model_scores_each(tmp_path):
    data = stoker.from_arrays(x=np.float32([[0, 1], [5, 2], [-1, 3]]), y=[1, 0, 1], sold=[True, False, True])
    counts = data.with_columns(rooms=[1, 7, 2])

    assert exported(tmp_path, data, "y", inputs="x").predict(data).tolist() == [1, 0, 1]
    for model in (None, Applying(lambda x: x[:, 1] > x[:, 0])):
        sold = exported(tmp_path, data, "sold", model, "x").predict(data)
        assert (sold.dtype, sold.tolist()) == (bool, [True, False, True])
    assert exported(tmp_path, counts, "rooms", Applying(lambda x: x[:, 0]), "x").predict(data).tolist() == [0, 5, -1]
    with pytest.raises(stoker.StokerError, match="from 1 to 7"):
        exported(tmp_path, counts, "rooms", inputs="x")


def test_features_with_their_own_scales_need_the_targets_shape_or_size(tmp_path):
    windows = fitted(T.Standardize(["price", "area"]), T.Stack(["price", "area"])).windows(2, horizon=2)

    flat = exported(tmp_path, windows, "features", torch.nn.Flatten()).predict(RAW.head(2))

    np.testing.assert_allclose(flat, [[PRICE[0], AREA[0], PRICE[1], AREA[1]]], rtol=1e-6, atol=1e-4)
    with pytest.raises(stoker.StokerError, match=r"its shape, \(2, 2\)"):
        exported(tmp_path, windows, "features", Applying(lambda x: x[:, :, 0]))


def test_the_target_has_the_units_of_the_one_in_the_loaders_fields(tmp_path):
    data = fitted(T.Standardize(["price", "area"]), T.Stack("price", into="x", keep=True))
    loader = stoker.Loader(data.with_columns(price_weight=AREA), 4, fields=("price", "x", "price_weight"))

    assert exported(tmp_path, loader, "price").target == "price"
    with pytest.raises(stoker.StokerError, match="fields name 'x'"):
        exported(tmp_path, loader, "area", inputs="price")


def test_a_map_may_hand_the_target_on_or_make_it_of_unscaled_columns(tmp_path):
    made = fitted(T.Standardize("y"), T.Standardize("area"), data=RAW.map(lambda row: {"y": row["area"] + 7}))
    data = made.map(lambda row: {"y": np.float64(row["y"])[None]})

    np.testing.assert_allclose(exported(tmp_path, data, "y", inputs="area").predict(RAW), AREA + 7, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "target", "message"),
    [
        (RAW.map(lambda row: {"price": np.log(row["price"])}), "price", "no Python code to undo"),
        (fitted(T.Standardize("price")).map(lambda row: {"y": row["price"]}), "y", "units are unknown"),
        (fitted(T.Bucketize("price", [5e5])), "price", "Bucketize on 'price' cannot be undone"),
        (fitted(T.Ordinal("pet")), "pet", "a score for each of 3 categories"),
        (fitted(T.Ordinal("pet"), T.Standardize("pet")), "pet", "holds categories"),
        (fitted(T.Stack(["price", "rooms"]), T.MinMax("features")), "features", "must have its shape"),
        (stoker.concat(fitted(T.Standardize("price")), fitted(T.MinMax("price"))), "price", "parts of concat"),
        (RAW.with_columns(price=np.log1p(PRICE)), "price", "with_columns changes 'price'"),
        (RAW.with_columns(sold=PRICE > 5e5), "sold", "logit > 0"),
        (fitted(T.Ordinal("sold"), data=RAW.with_columns(sold=["no", "yes"] * 6)), "sold", "logit > 0"),
        (RAW, "prize", "no column 'prize'"),
    ],
)
def test_what_cannot_be_undone_is_refused_and_nothing_is_written(tmp_path, data, target, message):
    with pytest.raises(stoker.StokerError, match=message):
        exported(tmp_path, data, target, inputs="area")

    assert not list(tmp_path.iterdir())
