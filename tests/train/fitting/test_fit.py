import csv
import io
import math
import signal
import subprocess
import sys

import accelerate
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from PIL import Image
from sklearn.metrics import r2_score
from torch import nn
from torch.optim import lr_scheduler

import stoker
from stoker import transforms as T
from stoker.train import Checkpoints, EarlyStopping, History, fit
from stoker.train.fitting.measuring import Metric
from tests.train.fitting.fit_problem import loaders, network, table, untimed, weights

PLOT = History.plot

pytestmark = pytest.mark.usefixtures("quick_and_tidy_fit")


def train(model=None, data=None, *, lr=0.1, schedule=None, **options):
    model = network() if model is None else model
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)
    options = {"epochs": 3, "loss": None if "step" in options else nn.MSELoss(), **options}
    return model, fit(model, optimizer, *(data or loaders()), scheduler=schedule and schedule(optimizer), **options)


def scripted(losses, fail=lambda: None, **options):
    """One weight that counts the epochs, each of one step, and the validation loss that each count has."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)

    def step(model, batch):
        done = int(model.weight.item())
        if model.training and done == 3:
            fail()
        return -model.weight.sum() if model.training else torch.tensor(float(losses[done - 1]))

    return model, lambda: fit(model, optimizer, *loaders(64), epochs=len(losses), step=step, **options)


def test_importing_loads_no_framework():
    code = "from stoker.train import *; import sys; print({'torch', 'keras', 'accelerate', 'jax'} & set(sys.modules))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("remainder", ["keep", "fill"])
@pytest.mark.parametrize("precision", [None, "bf16"])
def test_it_gives_the_bits_of_a_plain_loop(remainder, precision):
    expected = network(dropout=0.3, norm=True)
    optimizer = torch.optim.SGD(expected.parameters(), lr=0.1, momentum=0.9)
    scheduler, loader, means = lr_scheduler.StepLR(optimizer, 1, 0.5), loaders()[0], []
    for _ in range(3):
        means.append(0)
        for x, y in loader:
            with torch.autocast("cpu", torch.bfloat16, enabled=bool(precision)):
                loss = nn.functional.mse_loss(expected(x)[:, 0], y)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(expected.parameters(), 0.5)
            optimizer.step()
            means[-1] += loss.item() * len(y) / 37
        scheduler.step()

    model, history = train(
        network(dropout=0.3, norm=True),
        loaders(remainder=remainder)[:1],
        schedule=lambda optimizer: lr_scheduler.StepLR(optimizer, 1, 0.5),
        clip_norm=0.5,
        precision=precision,
    )

    assert weights(model) == weights(expected)
    assert (history["loss"], history["lr"]) == (pytest.approx(means), [0.1, 0.05, 0.025])
    assert (model.training, model(torch.ones(1, 4)).dtype) == (False, torch.float32)


@pytest.mark.parametrize("remainder", ["keep", "fill"])
def test_validation_counts_each_sample_once(remainder):
    data = loaders(remainder=remainder)
    x, y = (data[1].dataset.column(name) for name in "xy")
    metrics = {"r2": r2_score, "bias": lambda outputs, targets: (outputs - targets).mean()}

    model, history = train(network(dropout=0.3), data, metrics=metrics)

    predicted = model(torch.tensor(x))[:, 0].detach().numpy()
    assert history.best["val_loss"] == pytest.approx(np.mean((predicted - y) ** 2), rel=1e-5)
    assert history.best["val_r2"] == pytest.approx(1 - np.mean((predicted - y) ** 2) / y.var(), rel=1e-5)
    assert history.best["val_bias"] == pytest.approx(np.mean(predicted - y), abs=1e-5)


def test_substitutes_do_not_count_even_in_a_batch_of_nothing_else():
    data = loaders(1, data=table().map(lambda row: {"y": row["y"] if row["y"] < 1 else 1 / 0}), on_error="replace")
    y = loaders()[1].dataset.column("y")

    _, history = train(data=data, lr=0.01, epochs=1, metrics={"sum": lambda outputs, targets: targets.sum()})

    assert (y >= 1).any()
    assert history["val_sum"] == pytest.approx([y[y < 1].sum()])


def test_a_class_weighted_loss_is_that_of_the_whole_set():
    data, loss = loaders(4, fields=("x", "label")), nn.CrossEntropyLoss(torch.tensor([5.0, 1.0, 0.5]))
    x, labels = (torch.tensor(data[1].dataset.column(name)) for name in ("x", "label"))

    model, history = train(network(outputs=3), data, loss=loss)

    assert history.best["val_loss"] == pytest.approx(loss(model(x), labels).item(), rel=1e-5)


def test_a_step_may_take_time_major_batches_and_give_lists():
    words = stoker.from_arrays(word=[np.arange(1, n + 2) for n in range(5)]).cast(word=stoker.Sequence())
    options = {"to": "torch", "remainder": "fill", "collate": {"word": stoker.Pad(time_major=True)}}
    data = [stoker.Loader(words, 3, fields=("word", "word_length"), **options) for _ in range(2)]

    def step(model, batch):
        return model.weight.square().sum(), batch[0].sum(0), batch[1].tolist()

    metrics = {"total": lambda totals, lengths: totals.sum(), "length": lambda totals, lengths: sum(lengths)}
    _, history = train(nn.Linear(1, 1), data, step=step, metrics=metrics)

    assert (history.best["val_total"], history.best["val_length"]) == (1 + 3 + 6 + 10 + 15, 15)


@pytest.mark.parametrize("fields", [(("x", "y"), "y"), ({"y": "y", "x": "x"}, "y")])
def test_several_inputs_are_spread_over_the_arguments(fields):
    class Copier(nn.Linear):
        def forward(self, x, y):
            return y + 0 * super().forward(x)[:, 0]

    assert train(Copier(4, 1), loaders(fields=fields))[1]["val_loss"] == [0, 0, 0]


def test_losses_3_1_2_2_leave_the_second_epochs_weights():
    model, run = scripted([3, 1, 2, 2], stopping=EarlyStopping(5))

    history = run()

    assert (model.weight.item(), history.best_epoch, history["val_loss"]) == (2, 2, [3, 1, 2, 2])


def fail_with(kind):
    def fail():
        if kind is SystemExit:
            return signal.raise_signal(signal.SIGTERM)
        raise kind

    return fail


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ZeroDivisionError, SystemExit])
def test_they_do_so_when_interrupted_and_again_when_resumed(tmp_path, kind):
    model, run = scripted([3, 1, 2, 2], fail_with(kind), stopping=EarlyStopping(5), run=tmp_path)
    with pytest.raises(kind):
        run()
    assert model.weight.item() == 2
    assert safetensors.torch.load_file(tmp_path / "model/model.safetensors")["weight"].item() == 2

    model, run = scripted([3, 1, 2, 2], stopping=EarlyStopping(5), run=tmp_path)
    history = run()

    last, best = (Checkpoints(tmp_path / "checkpoints").load(name)["model"] for name in ("last", "best"))
    assert (model.weight.item(), best["weight"].item(), last["weight"].item()) == (2, 2, 4)
    assert history["val_loss"] == [3, 1, 2, 2]


def test_it_stops_early_and_one_rule_serves_two_runs():
    stopping = EarlyStopping(2, min_delta=0.5)

    for _ in range(2):
        model, run = scripted([3, 1, 0.75, 2, 0], stopping=stopping)
        assert (run()["epoch"], model.weight.item()) == ([1, 2, 3, 4], 2)


def test_a_finished_run_is_not_trained_again_unless_asked(tmp_path, capsys):
    model, history = train(run=tmp_path)

    again, same = train(run=tmp_path)

    assert (weights(again), same) == (weights(model), history)
    assert "ended after epoch 3, so nothing is trained" in capsys.readouterr().err
    assert train(run=tmp_path, resume=False, lr=0.01, epochs=1)[1]["lr"] == [0.01]


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, threshold=0.9),
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 3]),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 7),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch)),
        lambda optimizer: lr_scheduler.SequentialLR(
            optimizer, [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, 4)], [3]
        ),
    ],
)
def test_more_epochs_go_on_from_the_last_weights_and_schedule(tmp_path, schedule):
    expected, whole = train(network(dropout=0.3), schedule=schedule, epochs=5)

    train(network(dropout=0.3), schedule=schedule, epochs=2, run=tmp_path)
    model, history = train(network(dropout=0.3), schedule=schedule, epochs=5, run=tmp_path)

    assert (weights(model), untimed(history)) == (weights(expected), untimed(whole))
    assert len(set(history["lr"])) > 1


def test_the_loss_scale_is_resumed_and_undone_before_clipping(tmp_path, monkeypatch):
    class WithScaler(accelerate.Accelerator):
        """Accelerate scales losses only on a GPU."""

        def __init__(self, **options):
            super().__init__(**options)
            self.scaler = torch.amp.GradScaler("cpu", init_scale=4, growth_interval=3)

    expected, _ = train(clip_norm=2)
    monkeypatch.setattr("stoker.train.fitting.job.Accelerator", WithScaler)

    train(clip_norm=2, epochs=1, run=tmp_path)
    model, _ = train(clip_norm=2, run=tmp_path)

    assert weights(model) == weights(expected)
    assert Checkpoints(tmp_path / "checkpoints").load("last")["scaler"]["scale"] == 4 * 2**5


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: {"data": loaders(split_seed=1)}, "training.data_or_split"),
        (lambda: {"data": (loaders()[0], loaders(split_seed=1)[1])}, "validation.data_or_split"),
        (lambda: {"data": loaders(seed=1)}, "was Shuffled.. with seed 0, now Shuffled.. with seed 1"),
        (lambda: {"model": network(norm=True)}, "model: was"),
        (
            lambda: {"data": loaders(data=table().transform(T.Standardize("x", mean=0, std=2)))},
            "steps: was None, now Standardize",
        ),
        (lambda: {"lr": 0.01}, "lr: was 0.1, now 0.01"),
        (lambda: {"model": network(dropout=0.5)}, "layers.3.p: was 0.0, now 0.5"),
        (lambda: {"loss": nn.L1Loss()}, "was MSELoss, now L1Loss"),
        (lambda: {"metrics": {"r2": r2_score}}, "metrics"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, change, named):
    train(run=tmp_path, epochs=1)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    with pytest.raises(stoker.DataError, match=f"(?s)from another run.*{named}.*resume=False"):
        train(run=tmp_path, **change())

    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files


def classify(run, std=2.0, rate=0.1, steps=9, weight=5.0, smoothing=0.0, size=8, **options):
    data, model = table().transform(T.Standardize("x", mean=0, std=std)), network(outputs=3)
    optimizer = torch.optim.SGD([{"params": model[0].parameters(), "lr": rate}, {"params": model[4].parameters()}])
    options["loss"] = nn.CrossEntropyLoss(torch.tensor([weight, 1, 1]), label_smoothing=smoothing)
    options["scheduler"] = lr_scheduler.CosineAnnealingLR(optimizer, steps)
    return fit(model, optimizer, *loaders(size, data=data, fields=("x", "label")), epochs=1, run=run, **options)


def test_a_changed_argument_is_named_and_a_changed_last_bit_is_not(tmp_path):
    history = classify(tmp_path)
    changes = {
        "Standardize.0..std": {"std": 3.0},
        "groups.0.initial_lr: was 0.1, now 0.2": {"rate": 0.2},
        "T_max: was 9, now 20": {"steps": 20},
        "weight.0: was 5.0, now 4.0": {"weight": 4.0},
        "label_smoothing": {"smoothing": 0.1},
        "now CosineAnnealingLR each step": {"schedule_every": "step"},
    }

    for named, change in changes.items():
        with pytest.raises(stoker.DataError, match=named):
            classify(tmp_path, **change)
    assert classify(tmp_path, std=2 + 1e-9) == history
    with pytest.warns(stoker.StokerWarning, match="global_batch_size: was 8, now 4, clip_norm: was None, now 1"):
        classify(tmp_path, size=4, clip_norm=1)


def test_the_same_objects_may_go_on_in_the_same_run(tmp_path):
    model, data = network(), loaders()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    options = {"loss": nn.MSELoss(), "scheduler": lr_scheduler.OneCycleLR(optimizer, 0.1, 15), "run": tmp_path}

    histories = [fit(model, optimizer, *data, epochs=epochs, **options) for epochs in (1, 3)]

    assert untimed(histories[1]) == untimed(train(schedule=lambda it: lr_scheduler.OneCycleLR(it, 0.1, 15))[1])


def test_a_second_job_in_the_folder_is_refused_and_deletes_nothing(tmp_path):
    def second_job():
        with pytest.raises(stoker.StokerError, match="another job is training"):
            train(run=tmp_path, resume=False)
        assert Checkpoints(tmp_path / "checkpoints").load("last")["steps"] == 3

    assert scripted([3, 1, 2, 2], second_job, run=tmp_path)[1]()["val_loss"] == [3, 1, 2, 2]


def test_a_full_disk_is_named_and_the_run_goes_on_afterwards(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_file(*arguments, save=safetensors.numpy.save_file):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            save(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    train(run=tmp_path, epochs=1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(stoker.StokerError, match="left as it was"):
        patch.setattr(safetensors.numpy, "save_file", save_file)
        train(run=tmp_path, verbose=False)

    assert weights(train(run=tmp_path)[0]) == weights(train()[0])


def test_layers_that_check_their_version_take_their_weights_back(tmp_path):
    class Versioned(nn.Linear):
        """As torchvision's MNASNet does."""

        _version = 2

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            assert metadata.get("version") == 2
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    assert [len(train(Versioned(4, 1), run=tmp_path, epochs=epochs)[1].rows) for epochs in (1, 2)] == [1, 2]


def test_a_models_own_train_method_runs_each_epoch():
    class Freezing(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)[1].eval()
            return self

    assert train(Freezing(*network(norm=True)))[0][1].num_batches_tracked == 0


@pytest.mark.parametrize("loss", [nn.L1Loss(), nn.functional.l1_loss])
def test_whole_numbers_are_not_broadcast_against_a_column(loss):
    data = loaders(12, fields=("x", "label"))
    x, counts = (data[1].dataset.column(name) for name in ("x", "label"))

    model, history = train(data=data, loss=loss)

    assert history.best["val_loss"] == pytest.approx(np.abs(model(torch.tensor(x)).data[:, 0].numpy() - counts).mean())


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param(lambda output, target: (output - target).square().mean(), id="takes the target's shape"),
        pytest.param(lambda output, target: nn.functional.mse_loss(output, target), id="calls torch's"),
        pytest.param(lambda output, target: (output - target[:, None]).square().mean(), id="widens the target"),
        pytest.param(lambda output, target: (output[:, 0] - target).square().mean(), id="narrows the output"),
        pytest.param(lambda output, target: (output.squeeze() - target).square(), id="takes either"),
        pytest.param(lambda o, t: ((o - t).square().mean() + (o.view(-1) - t).square().mean()) / 2, id="half right"),
    ],
)
@pytest.mark.parametrize("zeros", [False, True], ids=["random", "first outputs and targets all equal"])
def test_a_loss_of_the_users_own_compares_each_row_with_its_own_target(loss, zeros):
    def trained(loss):
        model, y = network(dropout=0.2), table().column("y") * (np.arange(50) >= 8 * zeros)
        model[4].weight.data *= not zeros
        return weights(
            train(model, [stoker.Loader(table().with_columns(y=y), 8, to="torch", fields=("x", "y"))], loss=loss)[0]
        )

    assert trained(loss) == pytest.approx(trained(nn.MSELoss()), abs=1e-4)


def test_a_loss_that_compares_pairs_of_rows_on_purpose_is_left_to():
    def ranking(output, target):
        return (1 - (output - output.T) * (target[:, None] - target).sign()).relu().mean()

    expected = train(step=lambda model, batch: ranking(model(batch[0]), batch[1]))[0]

    assert weights(train(loss=ranking)[0]) == weights(expected)


@pytest.mark.parametrize(
    ("metric", "targets", "expected"),
    [
        pytest.param(lambda o, t: ((o.sigmoid() >= 0.5) == t).float().mean(), [0, 1, 1, 0], 0.75, id="from a half"),
        pytest.param(lambda o, t: ((o.sigmoid() > 0.3) == t).float().mean(), [0, 1, 1, 0], 0.75, id="a low threshold"),
        pytest.param(lambda o, t: ((o.sigmoid() > 0.9) == t).float().mean(), [0, 1, 1, 0], 0.75, id="a high one"),
        pytest.param(lambda o, t: ((o - t).abs() < 2).float().mean(), [1, 2, 3, -4], 1, id="a tolerance"),
    ],
)
def test_a_metric_with_a_threshold_compares_each_row_with_its_own_target(metric, targets, expected):
    outputs = torch.tensor([[0.5], [1.0], [3.0], [-3.0]])

    assert Metric(metric)(outputs, torch.tensor(targets)) == expected


def test_metrics_compare_each_row_with_its_own_target_after_a_step_that_gives_a_column():
    def step(model, batch):
        output = model(batch[0])
        return nn.functional.mse_loss(output[:, 0], batch[1]), output, batch[1]

    metrics = {
        "plain": lambda outputs, targets: (outputs - targets).square().mean(),
        "numpy": lambda y_true, y_pred: np.mean((y_pred.numpy() - y_true.numpy()) ** 2),
        "widening": lambda outputs, targets: (outputs - targets[:, None]).square().mean(),
    }

    history = train(step=step, metrics=metrics)[1]

    assert [history[f"val_{name}"] for name in metrics] == [pytest.approx(history["val_loss"])] * 3


def test_the_schedules_of_transformers_count_batches():
    from transformers.optimization import get_linear_schedule_with_warmup

    history = train(schedule=lambda optimizer: get_linear_schedule_with_warmup(optimizer, 5, 15))[1]

    assert history["lr"] == pytest.approx([0, 0.1, 0.05])


# There are three epochs of five batches.
@pytest.mark.parametrize(
    ("make", "of_batches", "of_epochs"),
    [
        (lr_scheduler.LambdaLR, lambda step: min(1, step / 5), lambda epoch: min(1, epoch / 5)),
        (lr_scheduler.CosineAnnealingLR, 15, 30),
        (
            lambda optimizer, rest: lr_scheduler.SequentialLR(
                optimizer, [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, rest)], [2]
            ),
            13,
            1,
        ),
    ],
)
def test_another_schedule_that_seems_to_count_batches_must_say(make, of_batches, of_epochs):
    def rates(argument, **options):
        return train(schedule=lambda optimizer: make(optimizer, argument), **options)[1]["lr"]

    with pytest.raises(ValueError, match=r'may count batches.*schedule_every="step"'):
        rates(of_batches)

    assert rates(of_batches, schedule_every="step") != rates(of_batches, schedule_every="epoch")
    assert rates(of_epochs) == rates(of_epochs, schedule_every="epoch")


def test_a_nan_loss_names_its_batch():
    x = np.ones((50, 4), "float32")
    x[7] = math.nan
    data = [stoker.Loader(table().with_columns(x=x), 3, to="torch", fields=("x", "y")), loaders()[1]]

    with pytest.raises(stoker.StokerError, match=r"training loss is nan in epoch 1.*batch\(0, 2\)"):
        train(data=data)
    with pytest.raises(stoker.StokerError, match=r"validation loss is nan in epoch 1.*batch\(0, 2\)"):
        train(data=data[::-1])


def test_nan_weights_never_reach_a_checkpoint(tmp_path):
    with pytest.raises(stoker.StokerError, match="weights are NaN after step 1"):
        train(step=lambda model, batch: (0 * model(batch[0])).sqrt().mean(), run=tmp_path, save_every=1)

    assert list(tmp_path.rglob("*.safetensors")) == []
    with pytest.raises(stoker.StokerError, match="weights are NaN after step 1"):
        train(data=loaders(64)[:1], step=lambda model, batch: (0 * model(batch[0])).sqrt().mean(), epochs=1)


def test_it_writes_its_history_plot_and_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(History, "plot", PLOT)
    model = nn.Sequential(nn.LazyLinear(4), tied := nn.Linear(4, 4), tied, nn.Linear(4, 1))

    _, history = train(model, lr=0.01, run=tmp_path)

    with open(tmp_path / "output/history.csv") as file:
        assert [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)] == history.rows
    assert list(history.best) == ["epoch", "loss", "val_loss", "lr", "seconds", "wait_share"]
    with Image.open(tmp_path / "output/loss.png") as plot:
        assert {(31, 119, 180), (255, 127, 14)} <= {colour for _, colour in plot.convert("RGB").getcolors(1 << 20)}
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "model/model.safetensors"), model.state_dict())


def test_a_terminal_shows_the_wait_for_data(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")

    train(epochs=1)

    assert "5/5" in terminal.getvalue()
    assert ", waiting for data " in terminal.getvalue()


def test_frozen_batch_normalisation_stays_frozen():
    model = network(norm=True)
    model[1].eval()

    assert train(model)[0][1].num_batches_tracked == 0
    assert train(model)[0][1].num_batches_tracked > 0


def test_accelerates_state_is_left_as_it_was():
    earlier = dict(accelerate.state.AcceleratorState._shared_state)

    train(precision="bf16", epochs=1)

    assert accelerate.state.AcceleratorState._shared_state == earlier


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"loss": None}, "pass either loss="),
        (lambda: {"loss": nn.MSELoss(reduction="sum")}, "needs a mean loss"),
        (lambda: {"data": [[1, 2]]}, "stoker.from_dataset"),
        (lambda: {"data": loaders(to="numpy")}, 'to="torch"'),
        (lambda: {"data": loaders(fields=None)}, r"must be \(inputs, target\)"),
        (lambda: {"data": loaders(remainder="drop")}, "count each sample once"),
        (lambda: {"data": (loaders()[0], stoker.Loader(table(), order=stoker.Balanced(), to="torch"))}, "once"),
        (lambda: {"data": loaders(rank=0, world_size=2)}, "start the ranks with torchrun"),
        (lambda: {"stopping": EarlyStopping(1, monitor="valid_loss")}, "Did you mean 'val_loss'"),
        (lambda: {"schedule": lambda it: lr_scheduler.ReduceLROnPlateau(it, "max")}, 'needs mode="min"'),
        (lambda: {"step": lambda model, batch: model(batch[0]).sum(), "metrics": {"a": max}}, "only a loss"),
        (lambda: {"step": lambda model, b: (model(b[0]).sum(), b[0].T, b[1]), "metrics": {"a": max}}, "first axis"),
        (lambda: {"model": network(norm=True), "data": loaders(12)}, 'needs two rows.*remainder="drop"'),
        (lambda: {"tensorboard": True}, "somewhere to write"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises((TypeError, ValueError, stoker.StokerError), match=message):
        train(**options(), lr=0.001)


def test_an_optimizer_of_another_model_is_refused():
    with pytest.raises(ValueError, match="not the model's"):
        fit(network(), torch.optim.SGD(network().parameters()), loaders()[0], epochs=1, loss=nn.MSELoss())


def test_a_run_goes_on_with_changed_labels_as_its_error_advises(tmp_path):
    def run(data, epochs, **options):
        model = network()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        return model, fit(model, optimizer, *loaders(data=data), epochs=epochs, loss=nn.MSELoss(), **options)

    first, earlier = run(table(), 1, run=tmp_path)
    shifted = table().with_columns(y=table().column("y") + 50)
    with pytest.raises(stoker.DataError, match=r'(?s)mended.*go on in epoch 2 .* resume="new_data"'):
        run(shifted, 2, run=tmp_path)

    model, history = run(shifted, 2, run=tmp_path, resume="new_data")

    training, optimizer = loaders(data=shifted)[0], torch.optim.SGD(first.parameters(), lr=0.01)
    training.set_epoch(1)
    for x, y in training:
        optimizer.zero_grad()
        nn.MSELoss()(first(x)[:, 0], y).backward()
        optimizer.step()
    assert weights(model) == pytest.approx(weights(first), abs=1e-4)
    assert history["val_loss"][0] == earlier["val_loss"][0] < history["val_loss"][1]
    assert history.best_epoch == run(shifted, 2, run=tmp_path)[1].best_epoch == 2


def test_new_data_does_not_excuse_another_model(tmp_path):
    train(run=tmp_path, epochs=1)

    with pytest.raises(stoker.DataError, match="from another run") as caught:
        train(run=tmp_path, model=network(dropout=0.5), resume="new_data")

    assert "new_data" not in str(caught.value).replace(str(tmp_path), "")
