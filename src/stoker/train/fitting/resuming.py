"""The state of a run of `fit`: saving it, resuming from it, and keeping its best weights."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from stoker.core.errors import StokerError, some, warn
from stoker.loading.loader import Loader
from stoker.train.checkpoints.batch_values import Record, changed_values, record_values
from stoker.train.checkpoints.edited_code import code_of
from stoker.train.checkpoints.new_data import NEW_DATA, another_run, on_new_data
from stoker.train.checkpoints.random_state import RandomStateOn, set_apart
from stoker.train.checkpoints.store import Checkpoints, load_into, load_parts, write_safetensors
from stoker.train.fitting.folders import Run
from stoker.train.fitting.history import History
from stoker.train.fitting.job import Job
from stoker.train.fitting.settings import differences, settings_of
from stoker.train.fitting.stepping import Learner
from stoker.train.fitting.stopping import EarlyStopping
from stoker.train.fitting.tallying import Tally


class State:
    """Two files cannot be replaced at once, so "last" holds the best weights too, and "best" is written after it."""

    def __init__(
        self,
        job: Job,
        learner: Learner,
        train: Loader,
        validation: Loader | None,
        metrics: Mapping[str, Callable[..., Any]],
        stopping: EarlyStopping | None,
        run: Run | None,
    ) -> None:
        self.history, self.tally, self.steps, self.stopping = History(), Tally(), 0, stopping
        self._job, self._model, self._train, self._run = job, learner.model, train, run
        self._best: dict[str, Any] | None = None
        self.checkpoints = Checkpoints(run.checkpoints) if run else None
        self._settings = settings_of(learner, train, validation, list(metrics), stopping) if run else {}
        self._engines = {"training": train.engine} | ({} if validation is None else {"validation": validation.engine})
        #: Only rank 0, which writes, has these.
        self._values: dict[str, Record] = {}
        # These may change between two parts of a run, as when memory runs out.
        self._options = {
            "global_batch_size": train.batch_size * job.size,
            "clip_norm": learner.clip_norm,
            "precision": str(job.accelerator.mixed_precision),
        }
        self._code: dict[str, Any] = {}
        if run and validation is not None:
            self._code = {
                "hash": code_of(learner.stepper, metrics.values(), validation) if job.rank == 0 else None,
                # With others of these, the same code may give other scores.
                "setting": [job.size, job.device.type, self._options["precision"], validation.batch_size],
            }
        #: Whether the checkpoint holds the weights that were last validated, and other code did that.
        self.was_edited = False
        parts = {
            "model": learner.model,
            "loss": learner.stepper.loss,
            "step": learner.stepper.step,
            "optimizer": learner.optimizer,
            "scheduler": learner.scheduler,
            "stopping": stopping,
            "loader": train,
            "random": RandomStateOn(job.device),
        }
        self._parts = {name: part for name, part in parts.items() if hasattr(part, "state_dict")}
        self._scaler = learner.scaler

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other jobs out of the run's folder. The lock ends with this process, however that ends."""
        with ExitStack() as stack:
            self._job.on_first(lambda: self._lock(stack))
            yield

    def start(self, resume: bool | str, changes: Sequence[str] = ()) -> bool:
        """Load the last checkpoint if there is one, and say so. Only rank 0 needs to see the folder.

        `changes` are those that showed only once it had been loaded.
        """
        checkpoints = self.checkpoints
        saved = checkpoints and self._job.on_first(lambda: self._find(checkpoints, resume, changes))
        if not checkpoints or not saved:
            set_apart(self._job.rank)
            return False
        load_parts(saved, self._parts, checkpoints.path("last"))
        if saved["scaler"]:
            self._scaler.load_state_dict(saved["scaler"])
        self.history, self.tally, self.steps = History(**saved["history"]), Tally(**saved["tally"]), saved["steps"]
        self._best = saved["model"] if self._at_best else saved["best_model"]
        if self._at_best:
            self._write(checkpoints, ["best"], saved)
        if (was := saved.get("code")) and was["setting"] == self._code["setting"] and not self.tally.batches:
            self.was_edited = self._job.on_first(lambda: bool(was["hash"] != self._code["hash"]))
        return True

    def end_epoch(self, row: dict[str, float]) -> None:
        self.history.rows.append(row)
        self.tally = Tally()
        if self.stopping and self.stopping.update(row):
            self._best, self.history.best_epoch = _copied(self._model.state_dict()), self.stopping.best_epoch

    def save(self) -> None:
        # A NaN gradient shows in the loss only a step later.
        if any(weight.isnan().any() for weight in self._model.parameters()):
            raise StokerError(f"the weights are NaN after step {self.steps:,}, and are not saved.")
        checkpoints = self.checkpoints
        if not checkpoints:
            return
        saved = {name: part.state_dict() for name, part in self._parts.items()} | {
            "scaler": self._scaler.state_dict(),
            "best_model": None if self._at_best else self._best,
            "history": dataclasses.asdict(self.history),
            "tally": dataclasses.asdict(self.tally),
            "steps": self.steps,
            "settings": self._settings,
            "options": self._options,
            "values": self._values,
            "code": self._code,
        }
        self._write(checkpoints, ["last", "best"] if self._at_best else ["last"], saved)

    def restore_best(self) -> None:
        self._model.eval()
        if self._best is not None:
            load_into(self._model, self._best)

    def write_weights(self, finished: bool) -> None:
        """After a failure, weights that no epoch has vouched for are not worth keeping."""
        if self._run and self._job.rank == 0 and (finished or self._best is not None):
            weights = self._best or _copied(self._model.state_dict())
            tensors = {name: value.contiguous() for name, value in weights.items() if torch.is_tensor(value)}
            write_safetensors(self._run.model / "model.safetensors", tensors, {"format": "pt"}, "torch")

    @property
    def _at_best(self) -> bool:
        return not self.tally.batches and self.history.best_epoch == len(self.history.rows)

    def _lock(self, stack: ExitStack) -> None:
        if not self.checkpoints:
            return
        folder = self.checkpoints.folder
        # Some network file systems have no locks.
        with suppress(NotImplementedError, OSError):
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            except Timeout:
                raise StokerError(f"another job is training in {folder}. Give each run a folder of its own.") from None

    def _write(self, checkpoints: Checkpoints, names: list[str], saved: dict[str, Any]) -> None:
        for name in names:
            self._job.on_first(partial(checkpoints.save, name, **saved))

    def _find(self, checkpoints: Checkpoints, resume: bool | str, changes: Sequence[str]) -> dict[str, Any] | None:
        if not resume:
            for name in ("last", "best"):
                checkpoints.path(name).unlink(missing_ok=True)
        saved = checkpoints.load("last")
        saved = None if saved is None else self._as_this_runs(saved, checkpoints.path("last"), resume, changes)
        self._values = (saved or {}).get("values") or record_values(**self._engines)
        return saved

    def _as_this_runs(
        self, saved: dict[str, Any], path: Path, resume: bool | str, changes: Sequence[str]
    ) -> dict[str, Any]:
        """The checkpoint, unless it is from another run."""
        if not {"settings", "options", "tally"} <= saved.keys():
            raise another_run(path, ["It was not written by fit."], None)
        changes = changes or list(differences(saved["settings"], self._settings))
        if changes := changes or changed_values(saved.get("values", {}), **self._engines):
            only_data = all(change.startswith(("training.", "validation.")) for change in changes)
            if not (only_data and resume == NEW_DATA):
                epoch = len(saved["history"]["rows"]) + 1
                raise another_run(path, changes, epoch if only_data else None)
            saved = on_new_data(saved, self._train)
        if changes := list(differences(saved["options"], self._options)):
            warn(f"{path} was trained with other options, and is used anyway. {some(changes)}.")
        return saved


def _copied(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v.to("cpu", copy=True) if torch.is_tensor(v) else copy.deepcopy(v) for name, v in state.items()}
