"""Making batches as tasks on a Ray cluster. Ray runs a task again if its worker or its node is lost."""

import contextlib
import pickle
import threading
import uuid
from contextvars import Context, copy_context
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from stoker.core.errors import SampleError, StokerError, reason
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.core.work import Cancelled, Crew
from stoker.devices.ranks import find_rank
from stoker.loading.batch.making import Made, Maker, when
from stoker.loading.executors.shipping.parcels import flattened, unflattened
from stoker.loading.executors.shipping.replies import answer, ask, loaded
from stoker.loading.executors.shipping.shipment import Shipment
from stoker.loading.executors.stalls import ASK, Stall, stall_in
from stoker.loading.plan.schedule import Job

_RETRIES = 5
_MOST_TASKS = 64
_DATASETS_KEPT = 4
_REPORT_SECONDS = 0.5
_GRACE_SECONDS = 5.0
#: In each of Ray's workers, the datasets that it has loaded, the latest last.
_MAKERS: dict[str, Maker] = {}


def cluster_cpus() -> int:
    """This rank's share of the cluster's CPUs."""
    return max(1, min(_MOST_TASKS, int(_ray().cluster_resources().get("CPU", 0)) // find_rank(None, None)[1]))


def _ray() -> Any:
    """Ask before each call: after `ray.shutdown()`, Ray would start a cluster of its own."""
    ray = require("ray", "ray")
    if not ray.is_initialized():
        raise StokerError('executor="ray" needs a cluster. Call ray.init(address=...) before the first batch.')
    return ray


class Cluster:
    """The dataset goes into Ray's object store once, where all the workers of a node share its arrays."""

    def __init__(self, maker: Maker) -> None:
        self._maker = maker
        self._shipped: tuple[str, str, list[Any]] | None = None
        self._shipment = Shipment(maker, shares_files=False)
        self._shipping = threading.Lock()

    def make(self, job: Job, crew: Crew | None = None) -> Made:
        with self._shipping:
            if self._shipment.is_stale(crew) or self._shipped is None:
                dataset = _ray().put(_joined(self._shipment.parcel()))
                # In a list, Ray does not fetch it for tasks whose worker has it already.
                self._shipped = uuid.uuid4().hex, _version(), [dataset]
            shipped = self._shipped
        return ask(partial(self._exchange, shipped, crew), job)

    def close(self) -> None:
        self._shipped = None
        self._maker.close()

    def _exchange(self, shipped: tuple[str, str, list[Any]], crew: Crew | None, job: Job) -> list[Any]:
        ray, key = _ray(), f"stoker-{uuid.uuid4().hex}"
        task = _task().remote(*shipped, job, key)
        token = ASK.set(partial(_reported, key))
        try:
            while not _ray().wait([task], timeout=0.2)[0]:
                if crew is not None and crew.stopped:
                    _cancel(task, key)
                    raise Cancelled
            reply = _ray().get(task)
        except ray.exceptions.RayError as error:
            raise SampleError(f"the cluster failed{when(job)}.\n  {reason(error)}") from error
        finally:
            ASK.reset(token)
        # The store's memory is read-only, and batches that were kept would fill it.
        parcel = unflattened(reply)
        copies = [self._maker.buffers.empty((len(part),), np.uint8) for part in parcel]
        for copy, part in zip(copies, parcel, strict=True):
            copy[:] = np.frombuffer(part, np.uint8)
        return copies


def _cancel(task: Any, key: str) -> None:
    """Let a task finish if it does so soon, and otherwise end its worker."""
    # Asking gently first would block a worker whose code keeps the GIL, and it would keep its CPU for good.
    if not _ray().wait([task], timeout=_GRACE_SECONDS)[0]:
        _ray().cancel(task, force=True)
        _board()._internal_kv_del(key)


def _board() -> Any:
    """The cluster's table of keys and values."""
    return import_module("ray.experimental.internal_kv")


def _reported(key: str) -> Stall | None:
    with contextlib.suppress(Exception):
        return pickle.loads(_board()._internal_kv_get(key))
    return None


def _report(key: str, context: Context, done: threading.Event) -> None:
    """A task cannot be asked where it is, so one that takes long keeps saying so."""
    if not done.wait(_REPORT_SECONDS):
        with contextlib.suppress(Exception):
            while not done.is_set():
                _board()._internal_kv_put(key, pickle.dumps(stall_in(context)))
                done.wait(_REPORT_SECONDS)
            _board()._internal_kv_del(key)


@cache
def _task() -> Any:
    return require("ray", "ray").remote(num_cpus=1, max_retries=_RETRIES, scheduling_strategy="SPREAD")(make_batch)


def make_batch(name: str, version: str, dataset: list[Any], job: Job, key: str) -> Array:
    def maker() -> Maker:
        if version != _version():
            raise StokerError(f"a node has stoker {_version()}, and the loader has {version}. Install the same on all.")
        known = name in _MAKERS
        _MAKERS[name] = _MAKERS.pop(name) if known else loaded(unflattened(require("ray", "ray").get(dataset[0])))
        if len(_MAKERS) > _DATASETS_KEPT:
            del _MAKERS[next(iter(_MAKERS))]
        return _MAKERS[name]

    context, done = copy_context(), threading.Event()
    threading.Thread(target=_report, args=(key, context, done), daemon=True).start()
    try:
        return _joined(context.run(answer, maker, job))
    finally:
        done.set()


def _joined(parcel: list[Any]) -> Array:
    return np.concatenate([np.frombuffer(piece, np.uint8) for piece in flattened(parcel)])


def _version() -> str:
    return import_module("stoker").__version__
