"""The loop of `fit`.

The ranks add up their losses and their SIGTERMs at every batch, so all take each decision at the same step.
"""

import math
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import torch

from stoker.core.errors import StokerError
from stoker.loading.loader import Loader
from stoker.train import random_state
from stoker.train.history import History
from stoker.train.job import Job
from stoker.train.measuring import Measures
from stoker.train.reporting import Reporter
from stoker.train.resuming import State, Tally
from stoker.train.stepping import Learner, Outcome
from stoker.train.termination import Termination


class _Terminated(Exception):
    """Some rank has had SIGTERM, and the state has been saved."""


@dataclass
class Loop:
    job: Job
    learner: Learner
    state: State
    reporter: Reporter
    train: Loader
    validation: Loader | None
    metrics: Mapping[str, Callable[..., Any]]
    save_every: int | None
    termination: Termination = field(default_factory=Termination)

    def run(self, epochs: int, resume: bool | str) -> History:
        with self.state.exclusive():
            return self._run(epochs, resume)

    def _run(self, epochs: int, resume: bool | str) -> History:
        state, finished = self.state, False
        if state.start(resume) and state.checkpoints:
            last, done = state.checkpoints.path("last"), len(state.history.rows)
            over = f"this run ended after epoch {done}, so nothing is trained. To start again, pass resume=False"
            self.reporter.say(f"{last}: {over if self._is_over(epochs) else f'resuming in epoch {done + 1}'}.")
        with self.termination:
            try:
                self.reporter.write(state.history)
                while not self._is_over(epochs):
                    self._epoch(f"epoch {len(state.history.rows) + 1}/{epochs}")
                finished = True
            except _Terminated:
                self.termination.requested = True
                self.reporter.say(f"SIGTERM: {'saved' if state.checkpoints else 'stopped'} at step {state.steps:,}.")
            finally:
                state.restore_best()
                state.write_weights(finished)
                self.reporter.close(state.history)
            # No rank leaves before the files are there.
            self.job.sum(0)
        if state.history.best_epoch is not None:
            self.reporter.say(f"kept the weights of epoch {state.history.best_epoch}")
        return state.history

    def _is_over(self, epochs: int) -> bool:
        stopping = self.state.stopping
        return len(self.state.history.rows) >= epochs or (stopping is not None and stopping.should_stop)

    def _epoch(self, title: str) -> None:
        state, tally = self.state, self.state.tally
        # A run that was saved between an epoch's last step and its validation has only that left to do.
        if not tally.batches or self.train.state_dict()["position"]:
            self._train(title, tally)
        self.learner.share_buffers()
        row = {"epoch": len(state.history.rows) + 1, "loss": _mean(tally)}
        if self.validation is not None:
            row |= self._validate(self.validation, title)
        seconds, waited = self.job.sum(tally.seconds, tally.wait_seconds)
        row |= {"lr": tally.lr, "seconds": seconds / self.job.size, "wait_share": waited / seconds}
        state.end_epoch(row)
        self.learner.end_epoch(row[state.stopping.monitor if state.stopping else "loss"])
        state.save()
        self.job.on_first(lambda: self.reporter.end_epoch(state.history))

    def _train(self, title: str, tally: Tally) -> None:
        learner, state, epoch = self.learner, self.state, self.train.epoch
        learner.train_mode()
        tally.lr = tally.lr if tally.batches else float(learner.optimizer.param_groups[0]["lr"])
        with closing(self._batches(self.train, tally, title)) as batches:
            for batch, rows in batches:
                outcome = learner.forward(batch, rows)
                weight, terminated = self._add(outcome, tally, "training", epoch)
                if weight:
                    learner.update(outcome.loss, outcome.weight / weight)
                else:
                    learner.skip(outcome.loss)
                state.steps += 1
                # The loader's place counts an epoch's first batch only while its loop lives.
                if terminated or (self.save_every and state.steps % self.save_every == 0):
                    state.save()
                if terminated:
                    raise _Terminated

    def _validate(self, loader: Loader, title: str) -> dict[str, float]:
        # Every epoch is judged on the same batches. Nor does judging use up training's random numbers.
        loader.set_epoch(0)
        earlier, tally, measures = random_state.capture(), Tally(), Measures(self.metrics)
        self.learner.stepper.eval()
        terminated = False
        with torch.no_grad(), closing(self._batches(loader, tally, f"{title}, validation")) as batches:
            for batch, rows in batches:
                # A loader that is not sharded gives every rank all the samples.
                rows = rows if loader.world_size > 1 or self.job.rank == 0 else 0
                outcome = self.learner.forward(batch, rows)
                measures.add(outcome.pair, rows)
                if terminated := self._add(outcome, tally, "validation", 0)[1]:
                    break
        figures = {} if terminated else {"val_loss": _mean(tally)} | measures.compute(self.job)
        random_state.restore(earlier)
        if terminated:
            self.state.save()
            raise _Terminated
        return figures

    def _batches(self, loader: Loader, tally: Tally, title: str) -> Generator[tuple[Any, int], None, None]:
        """Batches without filler, and how many rows they have. One of filler alone comes whole, with 0."""
        batches: Any = loader._real_batches()
        with self.reporter.bar(title, len(loader), tally.batches) as show, closing(batches):
            mark = perf_counter()
            for item in batches:
                given = perf_counter()
                tally.wait_seconds += given - mark
                tally.seconds += given - mark
                yield item
                mark = perf_counter()
                tally.seconds += mark - given
                show(_mean(tally), tally.wait_seconds / tally.seconds)

    def _add(self, outcome: Outcome, tally: Tally, stage: str, epoch: int) -> tuple[float, bool]:
        """Count a batch. Gives its weight over all ranks, and whether any has had SIGTERM."""
        own = outcome.loss.item() * outcome.weight if outcome.weight else 0.0
        loss, weight, signals = self.job.sum(own, outcome.weight, self.termination.requested)
        if not math.isfinite(loss):
            raise StokerError(
                f"the {stage} loss is {loss} in epoch {len(self.state.history.rows) + 1}. Look for missing or huge "
                f"values in the {stage} loader's batch({epoch}, {tally.batches}), or lower the learning rate."
            )
        tally.batches += 1
        tally.loss += loss
        tally.weight += weight
        return weight, bool(signals)


def _mean(tally: Tally) -> float:
    return tally.loss / tally.weight if tally.weight else math.nan
