"""The loop of `fit`.

The ranks add up their losses and their SIGTERMs at every batch, so all take each decision at the same step.
"""

from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import torch

from stoker.core.errors import StokerError
from stoker.loading.loader import Loader
from stoker.train.checkpoints import random_state
from stoker.train.checkpoints.edited_code import changed_scores
from stoker.train.checkpoints.termination import Termination
from stoker.train.fitting.history import History
from stoker.train.fitting.job import Job
from stoker.train.fitting.measuring import Measures, Metric
from stoker.train.fitting.reporting import Reporter
from stoker.train.fitting.resuming import State
from stoker.train.fitting.stepping import Learner
from stoker.train.fitting.tallying import Ledger, Tally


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
    metrics: Mapping[str, Metric]
    save_every: int | None
    termination: Termination = field(default_factory=Termination)

    def run(self, epochs: int, resume: bool | str) -> History:
        state, finished = self.state, False
        if self._start(resume) and state.checkpoints:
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

    def _start(self, resume: bool | str) -> bool:
        state = self.state
        resumed = state.start(resume)
        if state.was_edited and self.validation is not None:
            validate = partial(self._validate, self.validation, "the saved weights")
            if changes := changed_scores(state.history.rows[-1], validate):
                state.start(resume, changes)
        return resumed

    def _is_over(self, epochs: int) -> bool:
        stopping = self.state.stopping
        return len(self.state.history.rows) >= epochs or (stopping is not None and stopping.should_stop)

    def _epoch(self, title: str) -> None:
        state, tally = self.state, self.state.tally
        # A run that was saved between an epoch's last step and its validation has only that left to do.
        if not tally.batches or self.train.state_dict()["position"]:
            self._train(title, tally)
        self.learner.share_buffers()
        row = {"epoch": len(state.history.rows) + 1, "loss": tally.mean}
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
        ledger = self._ledger(tally, "training", epoch)
        learner.train_mode()
        tally.lr = tally.lr if tally.batches else float(learner.optimizer.param_groups[0]["lr"])
        with closing(self._batches(self.train, tally, title)) as batches:
            for batch, rows in batches:
                outcome = learner.forward(batch, rows)
                if (share := ledger.add(outcome, self.termination.requested)) is None:
                    learner.skip(outcome.loss)
                else:
                    learner.update(outcome.loss, share)
                state.steps += 1
                # The loader's place counts an epoch's first batch only while its loop lives.
                if ledger.terminated or (self.save_every and state.steps % self.save_every == 0):
                    self._save(ledger)
        ledger.settle()
        if ledger.terminated:
            self._save(ledger)

    def _save(self, ledger: Ledger) -> None:
        ledger.settle()
        self.state.save()
        if ledger.terminated:
            raise _Terminated

    def _validate(self, loader: Loader, title: str) -> dict[str, float]:
        # Every epoch is judged on the same batches. Nor does judging use up training's random numbers.
        loader.set_epoch(0)
        tally, measures = Tally(), Measures(self.metrics)
        ledger, batches = self._ledger(tally, "validation", 0), self._batches(loader, tally, f"{title}, validation")
        self.learner.stepper.eval()
        with random_state.kept(self.job.device):
            with torch.no_grad(), closing(batches):
                for batch, rows in batches:
                    # A loader that is not sharded gives every rank all the samples.
                    rows = rows if loader.world_size > 1 or self.job.rank == 0 else 0
                    outcome = self.learner.forward(batch, rows)
                    measures.add(outcome.pair, rows)
                    ledger.add(outcome, self.termination.requested)
                    if ledger.terminated:
                        break
            ledger.settle()
            figures = {} if ledger.terminated else {"val_loss": tally.mean} | measures.compute(self.job)
        if ledger.terminated:
            self._save(ledger)
        return figures

    def _batches(self, loader: Loader, tally: Tally, title: str) -> Generator[tuple[Any, int], None, None]:
        """Batches without filler, and how many rows they have. One of filler alone comes whole, with 0."""
        batches = loader.engine.loop("cut")
        with self.reporter.bar(title, len(loader), tally.batches) as show, closing(batches):
            mark = perf_counter()
            for item in batches:
                given = perf_counter()
                tally.wait_seconds += given - mark
                tally.seconds += given - mark
                yield item
                mark = perf_counter()
                tally.seconds += mark - given
                show(tally.mean, tally.wait_seconds / tally.seconds)

    def _ledger(self, tally: Tally, stage: str, epoch: int) -> Ledger:
        def not_finite(loss: float, batch: int) -> StokerError:
            return StokerError(
                f"the {stage} loss is {loss} in epoch {len(self.state.history.rows) + 1}. Look for missing or huge "
                f"values in the {stage} loader's batch({epoch}, {batch}), or lower the learning rate."
            )

        return Ledger(self.job, tally, not_finite)
