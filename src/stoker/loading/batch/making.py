"""Making one batch, and dealing with samples that fail."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from stoker.core.buffers import Buffers
from stoker.core.classes import codes_of
from stoker.core.errors import SampleError, is_refusal, reason
from stoker.core.keys import permutation, uniforms
from stoker.core.values import Batch, Indices
from stoker.core.work import CURRENT, Crew, Work, checkpoint
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.node import Draw
from stoker.dataset.sample import name_row, sample_error
from stoker.loading.batch.collate import Collator, Mismatch
from stoker.loading.executors.stalls import stall_of
from stoker.loading.plan.checking import Guarded, Numbers
from stoker.loading.plan.schedule import Candidates, Job

_SUBSTITUTES_TRIED = 64


class SubstitutesNeeded(BaseException):
    """Samples have to be replaced, and the job came without rows to try. The arguments are their slots."""


@dataclass(slots=True)
class Made:
    batch: Any
    nbytes: int
    #: How many rows are neither filler nor substitutes, and whether any are.
    real: int
    padded: bool
    errors: list[SampleError]
    work: Work
    #: Gives the batch in place of `batch`, on the consumer's thread, if it is on its way to a device.
    arrive: Callable[[], Any] | None = None


class Maker:
    """A pure function from a job to its columns. It pickles, to be run in other processes.

    Readers and steps handle whole batches and need not say which row failed: after a failure, the
    rows are tried one at a time.
    """

    def __init__(self, data: Dataset, collator: Collator, replace: bool, class_column: str | None, keep: int) -> None:
        self._data, self._node = data, data.tree.groups(class_column).node if class_column else data.tree.root
        self._read = collator.reader(self._node)
        self.collator, self._keep = collator, keep
        self._replace, self._class_column = replace, class_column
        self.buffers = Buffers(keep)

    def __reduce__(self) -> tuple[Any, ...]:
        return Maker, (self._data, self.collator, self._replace, self._class_column, self._keep)

    def close(self) -> None:
        self.buffers.clear()

    def make(self, job: Job, crew: Crew | None = None) -> Made:
        work = Work(crew, self.buffers, "read", (self._node, job))
        token = CURRENT.set(work)
        errors: list[SampleError] = []
        replaced: list[int] = []
        try:
            try:
                columns = self.collator.realize(self._read(job.rows, job.draw))
            except Exception as error:
                job, errors, replaced = self._recover(job, work, error)
                columns = self._columns(job.rows, job.draw)
            work.enter("collate")
            batch, nbytes = self.collator.collate(columns, job, replaced)
        except Mismatch as error:
            row = int(job.rows[error.slot])
            message = f"cannot stack {error.column!r}{when(job)}.\n  {name_row(self._node, row)} {error}"
            raise SampleError(message, index=row, file=self._node.locate(row), step="collate") from None
        except SampleError:
            raise
        except Exception as error:
            raise _batch_error(job, work.stage, error) from error
        except KeyboardInterrupt as interrupt:
            if work.sample and (stall := stall_of(work)):
                interrupt.add_note(f"stoker: {stall.text}")
            raise
        finally:
            work.task = None
            CURRENT.reset(token)
        real = job.real - sum(slot < job.real for slot in replaced) if replaced else job.real
        return Made(batch, nbytes, real, real < len(job.rows), errors, work)

    def blame(self, row: int, job: Job, step: str, what: str) -> SampleError:
        """An error for what happened to one of a job's rows."""
        message = f"{step} failed{when(job)}.\n  {name_row(self._node, row)} {what}"
        return SampleError(message, index=row, file=self._node.locate(row), step=step)

    def _columns(self, rows: Indices, draw: Draw) -> Batch:
        return self.collator.realize(self._read(rows, draw))

    def _recover(self, job: Job, work: Work, cause: Exception) -> tuple[Job, list[SampleError], list[int]]:
        """Raise the first row's failure, or give the job with substitutes for all that fail."""
        stage = work.stage
        rows, errors, replaced = job.rows.copy(), [], []
        for slot, row in enumerate(rows.tolist()):
            error = self._failure(row, slot, job, work)
            # A function of whole batches may fail on a lone row for a reason of its own.
            if error is not None and (self._replace or type(error.__cause__) is type(cause)):
                if not self._replace or is_refusal(error):
                    raise error from error.__cause__
                errors.append(error)
                replaced.append(slot)
        if not self._replace:
            raise _batch_error(job, stage, cause) from cause
        candidates = self._of_same_class(job, replaced) if self._class_column else candidates_for(job, replaced)
        for slot, error in zip(replaced, errors, strict=True):
            rows[slot] = self._substitute(candidates[slot], slot, job, work, error)
        return job._replace(rows=rows), errors, replaced

    def _failure(self, row: int, slot: int, job: Job, work: Work) -> SampleError | None:
        checkpoint()
        make = partial(self._columns, np.array([row]), job.draw.at(np.array([slot])))
        try:
            make()
        except Exception as error:
            return sample_error(self._node, row, work.stage, error, when(job), again=make)
        return None

    def _substitute(self, candidates: list[int], slot: int, job: Job, work: Work, error: SampleError) -> int:
        for candidate in candidates:
            if candidate != job.rows[slot] and self._failure(candidate, slot, job, work) is None:
                return candidate
        among = "of its class " if self._class_column else ""
        message = f"{error}\n  No sample {among}that was tried could take its place."
        raise SampleError(message, index=error.index, file=error.file, step=error.step) from error.__cause__

    def _of_same_class(self, job: Job, slots: list[int]) -> Candidates:
        return {slot: _picked(np.flatnonzero(self._codes == self._codes[job.rows[slot]]), job, slot) for slot in slots}

    @cached_property
    def _codes(self) -> Indices:
        return codes_of(self._data.tree.groups(str(self._class_column)).values, str(self._class_column))


def candidates_for(job: Job, slots: list[int]) -> Candidates:
    """The rows of the epoch to try in place of those in these slots."""
    if isinstance(job.planned, dict):
        if not all(slot in job.planned for slot in slots):
            raise SubstitutesNeeded(*slots)
        return job.planned
    # Rows that the order leaves out, as Weighted does those of weight zero, may be held out on purpose.
    members = job.planned if isinstance(job.planned, Guarded) else np.flatnonzero(np.bincount(job.planned))
    return {slot: _picked(members, job, slot) for slot in slots}


def _picked(members: Numbers, job: Job, slot: int) -> list[int]:
    key, count = int(job.draw.keys("substitute")[slot]), len(members)
    few = count <= _SUBSTITUTES_TRIED
    picks = permutation(key, count) if few else (uniforms(key, _SUBSTITUTES_TRIED) * count).astype(np.int64)
    return members.take(picks).tolist()


def when(job: Job) -> str:
    return f" in batch {job.number} of epoch {job.draw.epoch}"


def _batch_error(job: Job, stage: str, cause: Exception) -> SampleError:
    return SampleError(f"{stage} failed{when(job)}.\n  {reason(cause)}", step=stage)
