"""Giving jobs to worker processes, and to others when those die."""

import contextlib
import os
import selectors
import socket
import subprocess
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from stoker.core.errors import SampleError, StokerError
from stoker.core.locks import Lock
from stoker.core.work import Cancelled, Crew
from stoker.loading.batch.making import Made, Maker, when
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.processes import wire
from stoker.loading.executors.processes.pool import Pool, Worker
from stoker.loading.executors.shipping.parcels import packed
from stoker.loading.executors.shipping.replies import ask
from stoker.loading.executors.shipping.shipment import Shipment
from stoker.loading.executors.stalls import ASK
from stoker.loading.plan.schedule import Job

_DEATHS_OVER_ONE_BATCH = 3
_DEATHS_WHILE_WAITING = 10
# How long a worker may go on with a batch that nobody waits for. Replacing it costs its imports again.
_GRACE_SECONDS = 5.0


class _Died(Exception):
    def __init__(self, how: str, begun: bool) -> None:
        self.how, self.begun = how, begun


class Processes:
    """Makes batches in processes that start with the first job, and last from one epoch to the next."""

    def __init__(self, maker: Maker, pace: Pace) -> None:
        self._maker, self._pace = maker, pace
        self._pool: Pool | None = None
        self._shipment = Shipment(maker, shares_files=True)
        self._starting = Lock()

    def make(self, job: Job, crew: Crew | None = None) -> Made:
        with self._starting:
            if crew is not None and crew.stopped:
                raise Cancelled
            if self._shipment.is_stale(crew) or self._pool is None or self._pool.owner != os.getpid():
                # The old workers end once no batch uses them.
                self._pool = None
                self._pool = Pool(self._shipment.parcel(), self._pace)
            exchange = partial(self._exchange, self._pool, crew)
        deaths: list[_Died] = []
        while sum(died.begun for died in deaths) < _DEATHS_OVER_ONE_BATCH:
            try:
                return ask(exchange, job)
            except _Died as died:
                deaths.append(died.with_traceback(None))
            if len(deaths) == _DEATHS_WHILE_WAITING:
                raise StokerError(f"workers keep ending before they take up a batch ({deaths[-1].how}).")
        raise self._culprit(exchange, job, deaths[-1].how)

    def close(self) -> None:
        with self._starting:
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.end()
        self._maker.close()

    def _exchange(self, pool: Pool, crew: Crew | None, job: Job) -> list[Any]:
        with pool.lane(crew) as (worker, line):
            begun, token = False, ASK.set(worker.stall)
            try:
                wire.send(line, packed(job))
                _await(worker, line, crew)
                begun = bool(wire.filled(line, bytearray(wire.BEGUN)))
                _await(worker, line, crew)
                return wire.receive(line, lambda size: self._maker.buffers.empty((size,), np.uint8))
            except (EOFError, OSError):
                # Its sockets close a moment before its exit status is set.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.process.wait(2)
                raise _Died(worker.end(), begun) from None
            finally:
                ASK.reset(token)

    def _culprit(self, exchange: Any, job: Job, how: str) -> SampleError:
        for slot, row in enumerate(job.rows.tolist()):
            alone = job._replace(rows=np.array([row]), draw=job.draw.at(np.array([slot])), real=1, planned={})
            for _ in range(_DEATHS_WHILE_WAITING):
                try:
                    exchange(alone)
                    break
                except _Died as died:
                    if died.begun:
                        return self._maker.blame(row, job, "a worker", f"ends every process that reads it: {died.how}.")
        return SampleError(
            f"{_DEATHS_OVER_ONE_BATCH} workers died{when(job)}: {how}.\n"
            "  No sample does that alone. If memory ran out, use a smaller batch or fewer workers."
        )


def _await(worker: Worker, line: socket.socket, crew: Crew | None) -> None:
    deadline = None
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as readable:
        readable.register(line, selectors.EVENT_READ)
        while not readable.select(0.2):
            # A child that it has forked keeps its sockets open.
            if worker.process.poll() is not None:
                raise EOFError
            if crew is not None and crew.stopped:
                deadline = deadline or monotonic() + _GRACE_SECONDS
                if monotonic() > deadline:
                    raise Cancelled
