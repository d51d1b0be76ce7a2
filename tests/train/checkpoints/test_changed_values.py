"""A run is refused when its batches hold other values, and only then."""

import csv
import itertools
import os
import random
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch_geometric.data import Data

import stoker
from stoker import transforms as T
from stoker.train import History, fit
from stoker.train.checkpoints.batch_values import changed_values, record_values
from tests.samples import write_classes
from tests.train.fitting.fit_problem import loaders, network, table, untimed, weights

pytestmark = pytest.mark.usefixtures("quick_and_tidy_fit")


def train(run, data, epochs=1, loading=None, **options):
    model, (training, validation) = network(), loaders(data=data, **loading or {})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with training, validation:
        history = fit(
            model, optimizer, training, validation, epochs=epochs, loss=torch.nn.MSELoss(), run=run, **options
        )
    return weights(model), untimed(history)


def scaled(factor):
    return table().map(lambda row: {"y": row["y"] * factor})


def changes(was, now, **options):
    record = record_values(training=stoker.Loader(was, 8, shuffle=True, **options).engine)
    return changed_values(record, training=stoker.Loader(now, 5, shuffle=True, **options).engine)


@pytest.mark.parametrize("epochs", [1, 2], ids=["finished", "interrupted"])
@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_an_edited_map_is_refused_and_an_unchanged_one_resumes(tmp_path, executor, epochs):
    train(tmp_path, scaled(2))
    loading = {"executor": executor, "workers": 1}

    with pytest.raises(stoker.DataError, match=r"""(?s)training.values: 'y' holds other.*resume="new_data".*=False"""):
        train(tmp_path, scaled(3), epochs, loading)

    assert train(tmp_path, scaled(2), epochs) == train(None, scaled(2), epochs)


def test_new_data_accepts_the_edit_and_then_expects_it(tmp_path):
    train(tmp_path, scaled(2))

    result = train(tmp_path, scaled(3), 2, resume="new_data")

    assert train(tmp_path, scaled(3), 2) == result
    with pytest.raises(stoker.DataError, match="other values"):
        train(tmp_path, scaled(2), 2)


def test_an_edit_of_one_row_is_found_in_whichever_part_holds_it(tmp_path):
    train(tmp_path, scaled(1))

    for name, part in zip(("training", "validation"), table().split(37, 13), strict=True):
        chosen = part.column("y")[7]
        edited = table().map(lambda row, y=chosen: {"y": row["y"] + np.float32(0.01) * (row["y"] == y)})
        with pytest.raises(stoker.DataError, match=f"run.\n  {name}.values"):
            train(tmp_path, edited)


def test_mending_the_row_that_stopped_a_run_lets_it_go_on():
    assert changes(table().map(lambda row: {"y": row["y"] if row["y"] < 4 else 1 / 0}), scaled(1)) == []


def test_a_replaced_sample_that_reads_again_is_no_change_and_hides_none():
    damaged = table().map(lambda row: {"y": row["y"] if row["y"] < 4 else 1 / 0})

    assert (table().column("y") >= 4).any()
    assert changes(damaged, scaled(1), on_error="replace") == []
    assert changes(damaged, scaled(2), on_error="replace")


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (lambda x: x, lambda x: -x),
        (lambda x: x, lambda x: x[::-1]),
        (lambda x: x, lambda x: x * np.float32(1.001)),
        (lambda x: x, lambda x: x.reshape(2, 2)),
        (lambda x: x * 1e-9, lambda x: x * 2e-9),
        (lambda x: x * [1e9, 1, 1, 0.01], lambda x: x * [1e9, 1, 1, 0.02]),
        (lambda x: np.where(x > 1, np.nan, x), lambda x: np.where(x > 1, 0, x)),
        (lambda x: 10**12 + (x > 0), lambda x: 10**12 + (x > 1)),
        (lambda x: f"A {x[0]}", lambda x: f"a {x[0]}"),
        (lambda x: {"a": (x, 1)}, lambda x: {"a": (x, 2)}),
        (lambda x: Data(x=torch.tensor(x)[:, None]), lambda x: Data(x=torch.tensor(x)[:, None] + 1)),
    ],
)
def test_edits_are_found_in_values_of_any_form(was, now):
    before, after = (table().map(lambda row, make=make: {"new": make(row["x"])}) for make in (was, now))

    assert changes(before, before) == []
    assert "'new' holds other values" in changes(before, after)[0]


def test_an_edited_collate_function_is_found():
    def loader(factor):
        return stoker.Loader(table(), 8, collate={"x": lambda rows: torch.tensor(np.stack(rows) * factor).to_sparse()})

    record = record_values(training=loader(1).engine)

    assert [len(changed_values(record, training=loader(factor).engine)) for factor in (1, 2)] == [0, 1]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_last_bits_of_floats_may_differ(scale, dtype):
    def values(row):
        return (row["x"] * (1 if dtype == "float16" else scale)).astype(dtype)

    exact = table().map(lambda row: {"x": values(row)})
    assert changes(exact, table().map(lambda row: {"x": values(row) + 2 * np.spacing(values(row))})) == []


def test_random_steps_on_pictures_agree_across_ranks_workers_and_devices(tmp_path):
    for n in range(12):
        Image.fromarray(np.random.default_rng(n).integers(0, 255, (20, 24, 3), "uint8")).save(tmp_path / f"{n}.png")

    def loader(size, **options):
        steps = T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)
        return stoker.Loader(stoker.read_images(tmp_path).transform(*steps), size, shuffle=True, to="torch", **options)

    record = record_values(training=loader(6, workers=0).engine)

    assert changed_values(record, training=loader(2, rank=0, world_size=3, workers=2).engine) == []
    assert changed_values(record, training=loader(6, device="meta", memory_format="channels_last").engine) == []
    with Image.open(tmp_path / "7.png") as picture:
        picture.rotate(180).save(tmp_path / "7.png")
    assert "'image' holds other values" in changed_values(record, training=loader(6).engine)[0]


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(()).item(), random.Random().random])
def test_a_map_that_draws_without_a_key_resumes_and_its_other_columns_still_count(draw):
    def noisy(factor):
        return table().map(lambda row: {"x": row["x"] + draw(), "y": row["y"] * factor})

    assert changes(noisy(1), noisy(1), workers=0) == []
    assert "'y'" in changes(noisy(1), noisy(2), workers=0)[0]


def torchs_own():
    (generator := torch.Generator()).seed()
    return lambda: torch.rand((), generator=generator).item()


@pytest.mark.parametrize(
    "make",
    [
        lambda: random.Random().random,
        lambda: np.random.default_rng().random,
        lambda: np.random.default_rng(int.from_bytes(os.urandom(4))).random,
        lambda: np.random.RandomState().rand,
        lambda: lambda: np.random.default_rng().random(),
        torchs_own,
    ],
)
def test_so_does_one_whose_generator_is_seeded_anew_in_each_run(make):
    def noisy(factor):
        draw = make()
        return table().map(lambda row: {"x": row["x"] + draw(), "y": row["y"] * factor})

    assert changes(noisy(1), noisy(1)) == []
    assert "'y'" in changes(noisy(1), noisy(2))[0]


def test_an_edit_beside_a_draw_is_found_where_the_generator_is_seeded_alike():
    def noisy(factor):
        rng = np.random.default_rng(7)
        return table().map(lambda row: {"x": row["x"] * factor + rng.random()})

    assert [len(changes(noisy(1), noisy(factor))) for factor in (1, 2)] == [0, 1]


def test_a_rare_change_that_no_key_decides_is_no_edit():
    calls, once = itertools.count(), []
    data = table().map(lambda row: {"y": row["y"] + (next(calls) in once)})
    record = record_values(training=stoker.Loader(data, 8).engine)

    once.append(next(calls) + 20)

    assert changed_values(record, training=stoker.Loader(data, 8).engine) == []


@pytest.mark.parametrize(("seconds", "rows"), [(0, 200), (0.01, 64), (2, 6)])
def test_fewer_rows_are_recorded_where_they_are_slow(seconds, rows, monkeypatch):
    made = []
    monkeypatch.setattr("stoker.train.checkpoints.batch_values.monotonic", lambda: len(made) * seconds)
    data = stoker.from_arrays(x=np.arange(200)).map(lambda row: made.append(row) or row)

    record = record_values(training=stoker.Loader(data, 2, workers=0).engine)["training"]

    assert sum(len(batch["rows"]) for batch in record) == rows


def test_the_order_of_a_dicts_keys_is_no_change():
    was, now = (table().map(lambda row, keys=keys: {"new": {k: row[k] for k in keys}}) for keys in ("xy", "yx"))

    assert changes(was, now) == []


def test_pictures_that_were_moved_to_another_folder_are_the_same(tmp_path):
    first = write_classes(tmp_path / "first", {"a": 3, "b": 3}, (8, 8))
    second = shutil.copytree(first, tmp_path / "second")

    assert changes(stoker.read_images(first), stoker.read_images(second)) == []


def with_code(run, epochs=1, power=2, factor=1, seen=None, activation=torch.tanh, **options):
    class Network(torch.nn.Sequential):
        def forward(self, x):
            return self[4](activation(self[0](x)))[:, 0]

    def step(model, batch):
        if seen is not None:
            seen.append(model.training)
        output = model(batch[0])
        return ((output - batch[1]).abs() ** power).mean() + torch.rand(()), output, batch[1]

    model, metrics = Network(*network()), {"error": lambda outputs, targets: factor * (outputs - targets).abs().mean()}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    history = fit(model, optimizer, *loaders(), epochs=epochs, step=step, metrics=metrics, run=run, **options)
    return weights(model), untimed(history)


@pytest.mark.parametrize("epochs", [1, 2], ids=["finished", "interrupted"])
@pytest.mark.parametrize(
    ("edit", "score"), [({"power": 1}, "loss"), ({"activation": torch.relu}, "loss"), ({"factor": 2}, "error")]
)
def test_an_edited_step_model_or_metric_is_refused(tmp_path, edit, score, epochs):
    with_code(tmp_path)

    with pytest.raises(stoker.DataError, match=rf'(?s)validation.val_{score}: was .*same weights.*resume="new_data"'):
        with_code(tmp_path, epochs, **edit)

    result = with_code(tmp_path, 2, resume="new_data", **edit)
    assert with_code(tmp_path, 2, **edit) == result


def test_an_edit_of_rows_outside_the_sample_shows_in_the_scores(tmp_path, monkeypatch):
    monkeypatch.setattr("stoker.loading.plan.schedule.Schedule.sampled_batches", lambda schedule: ())
    train(tmp_path, scaled(2))

    with pytest.raises(stoker.DataError, match="val_loss: was"):
        train(tmp_path, scaled(3))


def test_an_edit_that_changes_no_score_resumes_and_unchanged_code_is_not_validated_again(tmp_path):
    with_code(tmp_path)

    assert with_code(tmp_path, 2, seen=(first := [])) == with_code(None, 2)
    with_code(tmp_path, 2, seen=(second := []))

    assert (first, second) == ([False] * 2 + [True] * 5 + [False] * 2, [])


def test_a_name_like_a_formula_is_text_in_the_history_and_resumes(tmp_path):
    options = {"metrics": {"=1+1": lambda outputs, targets: -1.5}}
    train(tmp_path, table(), **options)
    assert [row["val_=1+1"] for row in train(tmp_path, table(), 2, **options)[1]] == [-1.5, -1.5]

    History([{"=1+1": -1.5, "+a": "@b", "-c": 1, " =d": 2, "e-f": 3}]).write_csv(tmp_path / "history.csv")

    with open(tmp_path / "history.csv") as file:
        assert list(csv.reader(file)) == [["'=1+1", "'+a", "'-c", "' =d", "e-f"], ["-1.5", "'@b", "1", "2", "3"]]
