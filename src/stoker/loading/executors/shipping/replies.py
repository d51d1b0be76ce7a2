"""What a worker in another process answers to a job, and what the loader makes of that."""

import contextlib
import copy
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker.core.errors import SampleError, StokerError, reason
from stoker.core.work import Work
from stoker.loading.batch.making import Made, Maker, SubstitutesNeeded, candidates_for, when
from stoker.loading.executors.shipping.parcels import packed, unpacked
from stoker.loading.plan.schedule import Candidates, Job

_SHOWN: dict[Any, Any] = {}


class _Failure(NamedTuple):
    """An error with its cause and traceback, which pickling would lose."""

    error: BaseException
    cause: BaseException | None
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "_Failure":
        cause = error.__cause__
        trace = "".join(traceback.format_exception(cause or error)).rstrip()
        return cls(_portable(error), cause and _portable(cause), trace)

    def restored(self) -> BaseException:
        self.error.__cause__ = self.cause
        (self.cause or self.error).add_note(f"In the worker:\n{self.trace}")
        return self.error


class _Reply(NamedTuple):
    #: A `Made` without its errors, or the failure that ended it.
    outcome: Any
    replaced: list[_Failure]
    warned: list[tuple[str, type[Warning], str, int]]


def answer(maker: Callable[[], Maker], job: Job) -> list[Any]:
    """Make a job's batch, in a worker. Gives a parcel, whatever goes wrong."""
    outcome: Any
    replaced: list[_Failure] = []
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = maker().make(job)
            outcome.work.enter("send")
            outcome.work.buffers, outcome.work.positions = None, ()
            outcome.errors, replaced = [], list(map(_Failure.of, outcome.errors))
        except (Exception, SubstitutesNeeded) as error:
            outcome = _Failure.of(error)
    warned = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    try:
        return packed(_Reply(outcome, replaced, warned))
    except Exception as error:
        failure = SampleError(f"a worker cannot send what it made{when(job)}.\n  {reason(error)}", step="send")
        return packed(_Reply(_Failure.of(failure), [], []))


def loaded(parcel: list[Any]) -> Maker:
    try:
        return unpacked(parcel, in_worker=True)
    except Exception as error:
        raise StokerError(
            f"a worker cannot load the dataset: {reason(error)}.\n"
            "  Workers need the same libraries, and any module of yours that the dataset's functions come from."
        ) from error


def ask(exchange: Callable[[Job], list[Any]], job: Job) -> Made:
    """Have a worker make a job's batch. The plan stays here, since it may be large, or not pickle if it is lazy."""
    candidates: Candidates = {}
    while True:
        try:
            return _opened(exchange(job._replace(planned=candidates)))
        except SubstitutesNeeded as needed:
            slots = list(needed.args)
        candidates |= candidates_for(job, slots)


def _opened(parcel: list[Any]) -> Made:
    reply: _Reply = unpacked(parcel)
    for warning in reply.warned:
        warnings.warn_explicit(*warning, registry=_SHOWN)
    if isinstance(reply.outcome, _Failure):
        raise reply.outcome.restored()
    made, work = reply.outcome, Work(stage="collate")
    work.absorb(made.work)
    made.work, made.errors = work, [failure.restored() for failure in reply.replaced]
    return made


def _portable(error: BaseException) -> BaseException:
    """Many exceptions cannot be rebuilt from their arguments."""
    with contextlib.suppress(Exception):
        copy.copy(error)
        packed(error)
        return error
    return StokerError(reason(error))
