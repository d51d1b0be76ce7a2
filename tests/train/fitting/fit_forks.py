"""Runs `fit` in forked processes, which share one import of torch, and writes what happened as JSON.

Usage: python -m tests.train.fitting.fit_forks FOLDER
"""

import csv
import functools
import itertools
import json
import os
import signal
import sys
import traceback
import types
from pathlib import Path

import torch
from sklearn.metrics import r2_score
from torch import distributed, nn

import stoker.train.fitting.loop
from stoker.train import Checkpoints, EarlyStopping, History, fit
from tests.train.fitting.fit_problem import loaders, network, pretend_lag, table, untimed, weights

ROOT = Path(sys.argv[1])
JOBS = itertools.count()


def forked(work, ranks=1):
    """Each rank's result, or its exit code if it has none."""
    folder = ROOT / f"job{next(JOBS)}-{os.getpid()}"
    folder.mkdir()
    children = []
    for rank in range(ranks):
        children.append(os.fork() or child(work, folder, rank, ranks))
    codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]
    return [code or json.loads((folder / str(rank)).read_text()) for rank, code in enumerate(codes)]


def child(work, folder, rank, ranks):
    code = 1
    try:
        signal.alarm(600)
        if ranks > 1:
            places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
            os.environ.update({name: str(value) for name, value in places.items()})
            distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=ranks)
        (folder / str(rank)).write_text(json.dumps(work()))
        if ranks > 1:
            distributed.barrier()
        code = 0
    except SystemExit as exit:
        code = exit.code
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def with_all_state(run, size=8, hook=lambda model: None, norm=True, **options):
    """Dropout, running statistics, momentum, a schedule, and a best epoch that is not the last."""
    model = network(dropout=0.3, norm=norm)
    optimizer = torch.optim.Adam(model.parameters())

    def step(model, batch):
        hook(model)
        return nn.functional.mse_loss(model(batch[0])[:, 0], batch[1])

    history = fit(
        model,
        optimizer,
        *loaders(size),
        epochs=3,
        step=step,
        scheduler=torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=15),
        stopping=EarlyStopping(min_delta=100),
        run=run,
        verbose=False,
        **options,
    )
    last, best = (Checkpoints(run / "checkpoints").load(name) for name in ("last", "best"))
    with open(run / "output/history.csv") as file:
        written = [[row["epoch"], row["loss"]] for row in csv.DictReader(file)]
    return {
        "kept": weights(model),
        "last": [value.tolist() for value in last["model"].values()],
        "best": [value.tolist() for value in best["model"].values()],
        "history": untimed(history),
        "csv": written,
        "files": sorted(path.name for path in run.glob("[cm]*/**/*") if path.is_file() and path.name != ".lock"),
    }


def signal_at(moment, number, rank=0):
    """A function that sends the signal at its call number `moment`."""
    calls = itertools.count()

    def hook(*_):
        if next(calls) == moment and int(os.environ.get("RANK", 0)) == rank:
            os.kill(os.getpid(), number)

    return hook


def killed(run, moment):
    """Dies in a step, with a file half written, or just before or after a file is put in place."""
    hook, replace, fsync = signal_at(moment, signal.SIGKILL), os.replace, os.fsync

    def half_written(descriptor):
        content = os.pread(descriptor, 1 << 20, 0)
        os.ftruncate(descriptor, len(content) // 2)
        hook()
        os.pwrite(descriptor, content, 0)
        fsync(descriptor)

    os.fsync, os.replace = half_written, lambda *paths: (replace(*paths), hook())
    return with_all_state(run, hook=hook, save_every=4)


def kills():
    outcomes = []
    for moment in itertools.count():
        run = ROOT / f"kill{moment}"
        if forked(functools.partial(killed, run, moment)) != [-signal.SIGKILL]:
            return outcomes
        outcomes += forked(functools.partial(with_all_state, run))


def terminated(moment, ranks=1, **options):
    run = ROOT / f"term{moment}of{ranks}"
    hook = signal_at(moment, signal.SIGTERM, ranks - 1)
    codes = forked(lambda: with_all_state(run, hook=hook, **options), ranks)
    steps = Checkpoints(run / "checkpoints").load("last")["steps"]
    return {"codes": codes, "steps": steps, "resumed": forked(lambda: with_all_state(run, **options), ranks)}


def variants(size):
    """Several fits in one process, at `size` rows a rank."""
    results = {}

    def record(name, model, data, **options):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
        history = fit(model, optimizer, *data, epochs=2, verbose=False, **options)
        results[name] = {"weights": weights(model), "history": [list(row.values()) for row in untimed(history)]}

    def ordered(outputs, targets):
        return (targets * torch.arange(len(targets))).sum()

    def first_layer_only(model, batch):
        return model[0](batch[0]).square().mean()

    def token_losses(model, batch):
        """Rows have different numbers of tokens, and some have none."""
        return model(batch[0]).square()[batch[0] > 0.5]

    def fails(row):
        return {"y": row["y"] if row["y"] <= 2 else 1 / 0}

    usual = {"loss": nn.MSELoss(), "metrics": {"r2": r2_score, "ordered": ordered}}
    record("plain", model := network(), data := loaders(size), **usual)
    record("the same model again", model, data, **usual)
    record("filled and clipped", network(), loaders(size, remainder="fill"), clip_norm=0.5, **usual)
    record("unsharded validation", network(), (loaders(size)[0], loaders(5, world_size=1)[1]), **usual)
    record("substitutes", network(), loaders(size, data=table().map(fails), on_error="replace", workers=0), **usual)
    record("unused parameters", network(), loaders(size), step=first_layer_only)
    record("a loss a token", network(outputs=4), loaders(size), step=token_losses)
    weighted = nn.CrossEntropyLoss(torch.tensor([5.0, 1.0, 0.5]), ignore_index=1)
    record("class weights", network(outputs=3), loaders(size, fields=("x", "label")), loss=weighted)
    return results


def reading_late(work):
    """Reads losses as on a GPU."""
    pretend_lag(setattr)
    return work()


def rank_by_rank():
    rank, seen, dropped, threads = distributed.get_rank(), [], [], set()
    model = network(norm=True)

    def step(model, batch):
        if model.training:
            seen.append(batch["index"].tolist())
            dropped.append(torch.rand(()).item())
        threads.add(torch.get_num_threads())
        return model(batch["x"]).square().mean()

    stoker.train.fitting.job.cpu_share, stoker.train.fitting.job.psutil.cpu_count = lambda: 4, lambda logical: 6
    run, optimizer = ROOT / f"rank{rank}", torch.optim.SGD(model.parameters(), lr=0.1)
    fit(model, optimizer, *loaders(10, fields=None), epochs=2, step=step, run=run, verbose=False)
    try:
        fit(model, optimizer, *loaders(10, fields=None, split_seed=1), epochs=2, step=step, run=run)
    except stoker.DataError as error:
        refusal = str(error)
    try:
        fit(model, optimizer, *loaders(10, fields=None), epochs=2, step=lambda m, b: m(b["x"]).abs().mean(), run=run)
    except stoker.DataError as error:
        edited = str(error)
    try:
        other, failing = network(), {"loss": nn.MSELoss(), "metrics": {"broken": lambda outputs, targets: 1 / 0}}
        fit(other, torch.optim.SGD(other.parameters()), *loaders(), epochs=1, **failing)
    except (ZeroDivisionError, stoker.StokerError) as error:
        failure = repr(error)
    return {
        "seen": seen,
        "dropped": dropped,
        "threads": [*threads, torch.get_num_threads()],
        "weights": weights(model),
        "files": [path.name for path in run.rglob("*") if path.is_file()],
        "refusal": refusal,
        "edited": edited,
        "failure": failure,
    }


def elastic(ranks, epochs):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
    fit(model, optimizer, *loaders(12 // ranks), epochs=epochs, loss=nn.MSELoss(), run=ROOT / "elastic", verbose=False)
    return weights(model)


def board():
    # TensorBoard's own switch for doing without TensorFlow, which is slow to import.
    sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = ROOT / "board"
    forked(lambda: with_all_state(run, hook=signal_at(16, signal.SIGKILL), tensorboard=True))
    with_all_state(run, tensorboard=True)
    events = EventAccumulator(str(run / "output/tensorboard")).Reload()
    return [[event.step, event.value] for event in events.Scalars("val_loss")]


def main():
    torch.set_num_threads(1)
    # Drawing takes longer than all the rest of a run, and is tested elsewhere.
    History.plot = lambda history, path: None
    results = {"whole": with_all_state(ROOT / "whole"), "kills": kills()}
    results["terminated"] = {moment: terminated(moment) for moment in (0, 3, 4, 5, 6, 7, 20)}
    results["one"], results["three"] = forked(lambda: variants(12))[0], forked(lambda: variants(4), 3)
    results["rank by rank"] = forked(rank_by_rank, 2)
    results["whole on three"] = forked(lambda: with_all_state(ROOT / "three", size=9), 3)
    results["terminated on three"] = terminated(3, 3, size=9)
    results["three, reading late"] = forked(lambda: reading_late(lambda: variants(4)), 3)
    results["terminated late"] = forked(lambda: reading_late(lambda: terminated(0, 3, size=9)))[0]
    forked(lambda: elastic(2, 1), 2)
    results["elastic"] = forked(lambda: elastic(3, 2), 3)
    results["board"] = forked(board)[0]
    (ROOT / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
