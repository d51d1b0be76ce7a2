"""Where a loader's time goes, and why."""

import contextlib
import gc
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from stoker.core.arguments import whole
from stoker.core.errors import counted
from stoker.dataset.dataset import Dataset
from stoker.doctor.batch_arrays import rows_in, samples_in
from stoker.doctor.batches.generators import generators_kept, reachable
from stoker.doctor.pipelines import is_keras, is_tf_data, is_torch, name_of, pipeline_of, twin_of, where_it_loads
from stoker.doctor.report import Finding, Report
from stoker.doctor.report.summary import duration
from stoker.doctor.speed import tf_data
from stoker.doctor.speed.causes import REST, Causes, repeated_decoding
from stoker.doctor.speed.evidence import Evidence, Recorder
from stoker.doctor.speed.watched import Watched
from stoker.doctor.speed.worker_count import wrong_workers
from stoker.integrations.keras.internals import workers_of
from stoker.loading.batch.any_columns import batchable
from stoker.loading.loader import Loader
from stoker.storage.files.found import Files

_AS_BEFORE = "  # with your other arguments, such as shuffle"
_LOCAL_COPY = "data = stoker.read(folder, local_copy=True)  # or copy the folder to a local disk first"
_CACHE = "data = stoker.read(folder).transform(stoker.transforms.Resize(size)).cache()  # then add the random steps"


def profile(loader: Any, *, seconds: float = 5.0, batches: int = 64) -> Report:
    """Load some batches on the side, and report the time of each stage or line, and the causes of slowness.

    Args:
        loader: A stoker Dataset or Loader, a torch DataLoader, a Keras PyDataset, a tf.data pipeline, any other
            iterable, or a function that returns one. What `watch` returned also tells how long a step takes.
        seconds, batches: How long, and how many batches, to load. Loading stops at whichever comes first, but not
            before three batches.
    """
    batches = whole("batches", batches, 3)
    if not seconds > 0:
        raise ValueError(f"seconds must be more than 0; got {seconds!r}.")
    step = loader._step_seconds() if isinstance(loader, Watched) else None
    pipeline = pipeline_of(loader)
    with generators_kept(pipeline) as rewind, _no_full_collection():
        if isinstance(pipeline, Dataset | Loader):
            findings, stages, samples = _stoker(pipeline, batches, seconds, step)
        elif is_tf_data(pipeline):
            findings, stages, samples = tf_data.profiled(pipeline, batches, seconds)
        else:
            findings, stages, samples = _python(pipeline, batches, seconds, step, rewind)
    if not samples:
        message = "there were too few batches to profile. If this is a generator, pass the function that makes it."
        return Report([Finding("partly_checked", "note", message)])
    total, slowest = sum(stages.values()), max(stages, key=stages.__getitem__, default=REST)
    if total and slowest != REST:
        message = f"the slowest stage is {slowest}, with {stages[slowest] / total:.0%} of {duration(total)} a sample."
        findings.append(Finding("slowest_stage", "note", message))
    return Report(findings, subject=f"{counted(samples, 'sample')} of a {name_of(pipeline)}", stages=stages)


Profiled = tuple[list[Finding], dict[str, float], int]


@contextlib.contextmanager
def _no_full_collection() -> Iterator[None]:
    """With a framework imported, one takes longer than most batches, and would be charged to whatever line it met."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 1 << 30)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _python(pipeline: Any, batches: int, seconds: float, step: float | None, rewind: Callable[[], None]) -> Profiled:
    workers, setting, processes = 0, "", False
    gil_fix = "loader = stoker.Loader(stoker.from_dataset(dataset), batch_size, executor='processes')" + _AS_BEFORE
    if is_torch(pipeline):
        evidence = where_it_loads(pipeline, partial(_record_torch, batches=batches, seconds=seconds), batches)
        workers, processes = pipeline.num_workers, bool(pipeline.num_workers)
        setting = "DataLoader(dataset, batch_size, num_workers={}, persistent_workers=True)" + _AS_BEFORE
    else:
        recorder = Recorder(rows_in if is_keras(pipeline) else samples_in)
        evidence = _record(pipeline, recorder, batches, seconds, None if isinstance(pipeline, Iterator) else rewind)
    if is_keras(pipeline):
        workers, processes = workers_of(pipeline)
        setting, gil_fix = "dataset.workers = {}", "dataset.workers, dataset.use_multiprocessing = os.cpu_count(), True"
    causes = Causes(evidence)
    findings = [
        *causes.slow_storage(_LOCAL_COPY),
        *causes.repeated_access(),
        *causes.decoding(_CACHE),
        *causes.python(not processes, gil_fix),
    ]
    # stoker's drop-in decides for itself how to use its workers.
    if setting and not type(pipeline).__module__.startswith("stoker."):
        findings += wrong_workers(evidence.timed, workers, step, setting)
    return findings, causes.stages(), evidence.traced.samples


def _record_torch(loader: Any, batches: int, seconds: float) -> Evidence:
    # The lines of a library's dataset, such as ImageFolder, stand in for the user's.
    dataset = loader.dataset
    while type(dataset).__name__ == "Subset":
        dataset = dataset.dataset
    code = getattr(inspect.unwrap(getattr(dataset, "__getitem__", len)), "__code__", None)
    recorder = Recorder(rows_in if loader.batch_sampler is not None else samples_in, [code.co_filename] if code else [])
    return _record(loader, recorder, batches, seconds, lambda: None)


def _record(
    pipeline: Any, recorder: Recorder, batches: int, seconds: float, again: Callable[[], None] | None
) -> Evidence:
    for _ in recorder.loops(pipeline, batches, seconds, again):
        pass
    return recorder.evidence


def _loader_for(data: Dataset) -> Loader:
    """A loader that takes any dataset, whatever its shapes and however many of its files are broken."""
    data, collate = batchable(data)
    return Loader(data, 16, shuffle=True, collate=collate, on_error="replace", max_errors=len(data), world_size=1)


def _stoker(given: Dataset | Loader, batches: int, seconds: float, step: float | None) -> Profiled:
    loader = given if isinstance(given, Loader) else _loader_for(given)
    tree, settings, recorder = loader.dataset.tree, loader.engine.settings, Recorder(rows_in)
    # Stages are taken from the batches that were not traced.
    spent: dict[str, float] = {}
    before: Counter[str] = Counter()
    with twin_of(loader, inline=True) as twin:
        for _ in recorder.loops(twin, batches, seconds, partial(twin.set_epoch, twin.epoch)):
            for stage, total in twin.stats.stage_seconds.items() if recorder.timed else ():
                spent[stage] = spent.get(stage, 0.0) + total - before[stage]
            before = Counter(twin.stats.stage_seconds)
    timed, causes = recorder.evidence.timed, Causes(recorder.evidence)
    if not timed.samples:
        return [], {}, 0
    # Stages are timed by the wall clock, which also runs while other programs have the cores.
    scale = min(1.0, (timed.computed + timed.slept) / (sum(spent.values()) or 1)) if timed.computed else 1.0
    stages = {stage: total * scale / timed.samples for stage, total in spent.items() if total > 0}
    rows = range(0, len(loader.dataset), max(1, len(loader.dataset) // 16))
    files = list(dict.fromkeys(filter(None, map(tree.locate, rows))))
    findings = causes.repeated_access()
    if not any(isinstance(held.value, Files) and held.value.local_copy for held in reachable(*tree.sources())):
        findings += causes.slow_storage(_LOCAL_COPY, files)
    threads = settings.executor == "threads"
    findings += causes.python(threads, "loader = stoker.Loader(data, batch_size, executor='processes')" + _AS_BEFORE)
    if isinstance(given, Loader):
        decoding = sum(total for stage, total in stages.items() if stage.startswith("decode"))
        if decoding and not tree.has_cache():
            share, made = decoding / sum(stages.values()), timed.nbytes / timed.samples
            findings += repeated_decoding(decoding, share, files if len(files) == len(rows) else [], made, _CACHE)
        else:
            findings += causes.decoding(_CACHE)
        if settings.workers is not None and settings.executor != "ray" and not tree.cheap:
            setting = "stoker.Loader(data, batch_size, workers={})" + _AS_BEFORE
            findings += wrong_workers(timed, settings.workers, step, setting)
    return findings, stages, timed.samples
