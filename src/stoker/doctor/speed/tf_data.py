"""Looking inside a tf.data pipeline, whose functions run as graphs, or as Python on TensorFlow's threads."""

import inspect
import os
import statistics
from itertools import islice
from time import perf_counter, process_time
from typing import Any, NamedTuple

from stoker.devices.cpus import cpu_share
from stoker.doctor.batch_arrays import bytes_in, is_text, leaves
from stoker.doctor.report import Finding
from stoker.doctor.report.summary import duration
from stoker.doctor.speed.causes import Causes, repeated_decoding, slow_storage
from stoker.doctor.speed.clocks import process_idle
from stoker.doctor.speed.evidence import Recorder
from stoker.doctor.user_code import Line
from stoker.integrations.watching import tensorflows_python_calls

_CALLS_PYTHON = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}
_DECODES = {"DecodeJpeg", "DecodePng", "DecodeImage", "DecodeGif", "DecodeBmp", "DecodeAndCropJpeg", "DecodeWebP"}
_FILE_SOURCES = ("TFRecordDatasetV2", "TextLineDatasetV2", "FixedLengthRecordDatasetV2", "CsvDatasetV2")
_SAMPLES_A_MAP = 64
_LOCAL_COPY = "dataset = dataset.cache('/tmp/dataset')  # on a local disk, before any random step"
_CACHE = "dataset = dataset.map(decode_and_resize).cache()  # then shuffle, and add the random steps"


class Map(NamedTuple):
    node: Any
    line: Line
    operations: frozenset[str]
    #: How many samples one call handles.
    rows: int
    #: Whether a later stage keeps its results.
    cached: bool


def chain(dataset: Any) -> list[Any]:
    """The stages from the source on. Where several pipelines meet, the first stands for them."""
    inputs = dataset._inputs()
    return [*(chain(inputs[0]) if inputs else ()), dataset]


def maps(dataset: Any) -> list[Map]:
    stages, found = chain(dataset), []
    for place, node in enumerate(stages):
        if type(node).__name__ in ("_MapDataset", "_ParallelMapDataset"):
            function, graph = node._map_func._func, node._map_func.function.graph.as_graph_def()
            operations = {op.op for part in (graph.node, *(f.node_def for f in graph.library.function)) for op in part}
            code = getattr(inspect.unwrap(function), "__code__", None)
            name = type(function).__name__
            line = Line(code.co_filename, code.co_firstlineno, code.co_qualname) if code else Line("", 0, name)
            cached = any(type(later).__name__ == "CacheDataset" for later in stages[place:])
            found.append(Map(node, line, frozenset(operations), _rows(stages[:place]), cached))
    return found


def _rows(stages: list[Any]) -> int:
    rows = 1
    for node in stages:
        rows = 1 if type(node).__name__ == "_UnbatchDataset" else rows * int(getattr(node, "_batch_size", 1))
    return rows


def profiled(dataset: Any, batches: int, seconds: float) -> tuple[list[Finding], dict[str, float], int]:
    """Python functions are traced as the pipeline runs. Each graph function is then timed alone, on its own input."""
    recorder, deadline = Recorder(lambda result: 1), perf_counter() + seconds / 2
    recorder.new_loop()
    count = nbytes = 0
    # For each batch, how long the whole process slept. It is negative where threads worked side by side.
    sleeps: list[float] = []
    with tensorflows_python_calls(recorder.run):
        idle = None
        for batch in islice(dataset, batches):
            count, nbytes = count + 1, nbytes + bytes_in(batch)
            before, idle = idle, process_idle()
            sleeps += [] if before is None or idle is None else [idle - before]
            if count >= 3 and perf_counter() > deadline:
                break
    samples, all_maps = count * _rows(chain(dataset)), maps(dataset)
    if not samples:
        return [], {}, 0
    costs = [(step, _cost(step, samples)) for step in all_maps if not step.operations & _CALLS_PYTHON]
    stages = {f"map: {step.line.place}": cost for step, cost in costs}
    causes = Causes(recorder.evidence, unseen=sum(stages.values()))
    calling = [step for step in all_maps if step.operations & _CALLS_PYTHON]
    rows = max((step.rows for step in calling), default=1) / max(1, len(calling))
    stages |= {name: cost / rows for name, cost in causes.stages().items()}
    cached = any(type(node).__name__ == "CacheDataset" for node in chain(dataset))
    findings = [*causes.slow_storage(_LOCAL_COPY), *causes.repeated_access()]
    reads = type(chain(dataset)[0]).__name__ in _FILE_SOURCES or any("ReadFile" in step.operations for step in all_maps)
    # A thread that ends takes its waits for a core with it, which looks like one long sleep.
    if reads and len(sleeps) >= 2 and not recorder.evidence.traced.batches:
        slept = statistics.median_low(sleeps) * count / samples
        if slept * samples / count >= 0.02:
            findings += slow_storage(slept, sum(stages.values()), _LOCAL_COPY, [])
    findings += causes.python(True, "loader = stoker.Loader(data.map(function), batch_size, executor='processes')")
    findings += [] if cached else causes.decoding(_CACHE)
    for step, cost in costs:
        if step.operations & _DECODES and not step.cached:
            share = cost / (sum(stages.values()) or 1)
            findings += repeated_decoding(cost, share, _files(step), nbytes / samples, _CACHE, f" in {step.line.place}")
        # TensorFlow spreads a map by itself, unless the function has state.
        stateful = any(op.op_def.is_stateful for op in step.node._map_func.function.graph.get_operations())
        if type(step.node).__name__ == "_MapDataset" and stateful and cost >= 1e-3 and cpu_share() > 1:
            message = f"{step.line.place} takes {duration(cost)} a sample, and runs on one of {cpu_share()} cores."
            fix = "dataset = dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE)"
            findings.append(Finding("too_few_workers", "warning", message, fix=fix))
    return findings, stages, samples


def _files(step: Map) -> list[str]:
    """Some of the files that a map is given the names of."""
    inputs = step.node._input_dataset.take(8) if "ReadFile" in step.operations and step.rows == 1 else ()
    return [os.fsdecode(value.numpy()) for item in inputs for value in leaves(item)[:1] if is_text(value)]


def _cost(step: Map, samples: int) -> float:
    """The seconds of CPU that a map's function takes for a sample."""

    def drained(dataset: Any) -> tuple[float, int]:
        iterator = iter(dataset)
        start = process_time()
        count = sum(1 for _ in iterator)
        return process_time() - start, count

    inputs = step.node._input_dataset.take(max(1, min(samples, _SAMPLES_A_MAP) // step.rows)).cache()
    drained(inputs)
    (mapped, count), (bare, _) = drained(inputs.map(step.node._map_func._func)), drained(inputs)
    return max(0.0, mapped - bare) / max(1, count * step.rows)
