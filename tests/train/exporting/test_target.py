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
        (fitted(T.Stack(["price", "rooms"]), T.MinMax("features")), "features", "expected 2 features"),
        (stoker.concat(fitted(T.Standardize("price")), fitted(T.MinMax("price"))), "price", "parts of concat"),
        (RAW, "prize", "no column 'prize'"),
    ],
)
def test_what_cannot_be_undone_is_refused_and_nothing_is_written(tmp_path, data, target, message):
    with pytest.raises(stoker.StokerError, match=message):
        exported(tmp_path, data, target, inputs="area")

    assert not list(tmp_path.iterdir())
