"""`fit` where losses are read late: on a GPU if there is one, and on the CPU with its events pretended."""

import signal

import numpy as np
import pytest
import torch
from torch import nn

import stoker
from stoker.train import Checkpoints, fit
from tests.train.fitting.fit_problem import loaders, network, pretend_lag, table, weights

CLASSES = {"weight": torch.tensor([5.0, 1.0, 0.5]), "ignore_index": 1}

pytestmark = pytest.mark.usefixtures("quick_and_tidy_fit")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    pytest.importorskip("accelerate")
    if request.param == "cpu":
        pretend_lag(monkeypatch.setattr)
    return request.param


def train(model, data, **options):
    options = {"epochs": 2, "loss": None if "step" in options else nn.MSELoss(), "verbose": False, **options}
    return fit(model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), *data, **options)


def test_it_gives_the_weights_and_losses_of_a_plain_loop(device):
    expected, loss, means = network(outputs=3).to(device), nn.CrossEntropyLoss(**CLASSES).to(device), []
    optimizer = torch.optim.SGD(expected.parameters(), lr=0.1, momentum=0.9)
    loader = loaders(fields=("x", "label"), device=device)[0]
    for _ in range(2):
        seen = []
        for x, labels in loader:
            optimizer.zero_grad()
            (mean := loss(expected(x), labels)).backward()
            optimizer.step()
            seen.append((mean.item(), sum([5, 0, 0.5][label] for label in labels.tolist())))
        means.append(sum(mean * weight for mean, weight in seen) / sum(weight for _, weight in seen))

    history = train(model := network(outputs=3), loaders(fields=("x", "label"), device=device)[:1], loss=loss)

    assert (weights(model), history["loss"]) == (pytest.approx(weights(expected), abs=1e-5), pytest.approx(means))


def test_no_loss_is_waited_for_until_two_more_steps_have_been_queued(monkeypatch):
    event, read = pretend_lag(monkeypatch.setattr), []
    model = network(outputs=3)
    model.register_forward_hook(lambda *_: read.append(event.synchronize.call_count))
    for name in ("item", "__float__", "__bool__"):
        monkeypatch.setattr(torch.Tensor, name, lambda tensor: len(read) not in range(1, 5) or pytest.fail("waited"))
    monkeypatch.setattr("stoker.train.fitting.resuming.State.save", lambda state: None)

    train(model, loaders(fields=("x", "label"))[:1], loss=nn.CrossEntropyLoss(**CLASSES), epochs=1)

    assert (read, event.synchronize.call_count) == ([0, 0, 0, 1, 2], 5)


@pytest.mark.gpu
def test_no_step_empties_the_gpus_queue():
    pytest.importorskip("accelerate")
    model, steps = network(outputs=3), []

    def watch(*_):
        steps.append(len(steps))
        torch.cuda.set_sync_debug_mode("error" if 1 <= steps[-1] < 4 else "default")

    model.register_forward_hook(watch)
    try:
        train(model, loaders(fields=("x", "label"), device="cuda")[:1], loss=nn.CrossEntropyLoss(**CLASSES), epochs=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert steps == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("row", "batch"), [(7, 2), (49, 16)])
def test_a_nan_loss_still_names_its_batch_and_no_later_step_is_saved(tmp_path, device, row, batch):
    x = np.zeros((50, 4), "float32")
    x[row] = np.nan
    loader = stoker.Loader(table().with_columns(x=x), 3, to="torch", device=device, fields=("x", "y"))

    with pytest.raises(stoker.StokerError, match=rf"training loss is nan in epoch 1.*batch\(0, {batch}\)"):
        train(network(), [loader], run=tmp_path, save_every=2)

    assert Checkpoints(tmp_path / "checkpoints").load("last")["steps"] == batch


# An epoch has five steps and then two batches of validation.
@pytest.mark.parametrize(("moment", "steps"), [(0, 3), (4, 5), (6, 5), (13, 10)])
def test_sigterm_saves_within_two_steps_and_the_run_goes_on_with_the_same_dropout(tmp_path, device, moment, steps):
    calls = iter(range(100))

    def run(folder, hook=lambda *_: None):
        (model := network(dropout=0.3)).register_forward_hook(hook)
        history = train(model, loaders(device=device), run=folder)
        return weights(model) + history["loss"] + history["val_loss"]

    with pytest.raises(SystemExit, match="143"):
        run(tmp_path, lambda *_: signal.raise_signal(signal.SIGTERM) if next(calls) == moment else None)

    assert Checkpoints(tmp_path / "checkpoints").load("last")["steps"] == steps
    assert run(tmp_path) == pytest.approx(run(None), abs=1e-5)
