"""Whether batches suit a model."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from stoker.core.arguments import whole
from stoker.core.errors import counted, reason
from stoker.dataset.dataset import Dataset
from stoker.doctor.batch_arrays import samples_in
from stoker.doctor.batches import trial_keras, trial_torch
from stoker.doctor.batches.augmenting import augmentation_faults
from stoker.doctor.batches.generators import generators_kept
from stoker.doctor.batches.inputs_and_labels import Parts, parts_of
from stoker.doctor.batches.label_range import Labels
from stoker.doctor.batches.lengths import claimed_batches, claimed_samples, wrong_length
from stoker.doctor.batches.values import NUMBERS_FIX, pixel_faults, text_faults
from stoker.doctor.pipelines import is_a, is_keras, is_torch, name_of, pipeline_of, twin_of
from stoker.doctor.report import Finding, Report
from stoker.loading.loader import Loader

_KEPT = 3
# What torch, NumPy and TensorFlow say when they are asked for a tensor of text.
_TEXT_ERRORS = re.compile(
    r"dimensions 'str'|data type '(str|numpy\.str_)'|must be real number, not str|type numpy\.(object|str)_"
    r"|found (<U\d+|object)|could not convert string|Cast string to|Unsupported object type"
)


def check_batches(
    loader: Any,
    model: Any = None,
    *,
    forward: Callable[[Any, Any], Any] | None = None,
    samples: int | None = None,
    seconds: float = 10.0,
) -> Report:
    """Read an epoch on the side, try its first batch on a torch or Keras model, and report what does not fit.

    The model's weights, buffers and mode are left as they are.

    Labels past the output's width are an error if a Keras model is compiled with a categorical loss, if the output's
    rows are probabilities or their logarithms, or if the labels would fit when shifted. They pass if the rows have
    length 1, or the labels only mark pairs. They are a note if the output looks like an embedding:

    - the model ends in an activation or a normalisation, or reuses its last layer;
    - its name has a word such as `embed`, `encod`, `project` or `feature`;
    - 16 or 50 divides the width, or there are four times as many classes as the width;
    - or the output has the input's shape.

    One channel that runs from 0 to past 255 is taken for a scan, and not for unscaled pixels.

    Args:
        loader: A loader or any other iterable of batches, or a function that returns one.
        model: A torch module or a Keras model. Without one, only the batches themselves are checked.
        forward: `forward(model, batch)` gives the output, where that is not the model called on the batch's input.
        samples: How many samples an epoch should hold, if the loader cannot tell.
        seconds: When to stop reading. Lengths are checked only if the epoch ends before then.
    """
    pipeline = pipeline_of(loader)
    if isinstance(pipeline, Dataset):
        raise TypeError("check_batches takes batches. Pass the stoker.Loader that you train with.")
    trial = trial_keras if is_a(model, "keras", "Layer") else trial_torch
    if model is not None and trial is trial_torch and not is_a(model, "torch", "Module"):
        raise TypeError(f"model must be a torch module or a Keras model; got {type(model).__name__}.")
    if not seconds > 0:
        raise ValueError(f"seconds must be more than 0; got {seconds!r}.")
    samples = claimed_samples(pipeline) if samples is None else whole("samples", samples)
    with generators_kept(pipeline):
        with twin_of(pipeline) if isinstance(pipeline, Loader) else nullcontext(twin_of(pipeline)) as twin:
            epoch = _read(twin, seconds)
        findings = list(_epoch_faults(pipeline, epoch, samples))
        if epoch.first:
            texts = text_faults(epoch.first, model is not None and trial is trial_torch and forward is None)
            findings += texts
            if model is None:
                findings += pixel_faults(epoch.first)
                if epoch.first[0].time_first:
                    findings.append(epoch.first[0].wrong_axis("note", "That suits only a model that takes time first."))
            elif not any(finding.severity == "error" for finding in texts if epoch.first[0].has_text_input):
                findings += trial.faults(model, epoch.first, epoch.labels, forward)
            if epoch.error is None:
                findings += augmentation_faults(pipeline)
    return Report(findings, subject=f"{counted(epoch.batches, 'batch', 'batches')} of a {name_of(pipeline)}")


@dataclass
class _Epoch:
    first: list[Parts] = field(default_factory=list)
    labels: Labels = field(default_factory=Labels)
    batches: int = 0
    samples: int = 0
    ended: bool = False
    error: Exception | None = None


def _read(pipeline: Any, seconds: float) -> _Epoch:
    epoch, deadline = _Epoch(), perf_counter() + seconds
    size = getattr(pipeline, "batch_size", None)
    batched = is_torch(pipeline) or is_keras(pipeline) or isinstance(pipeline, Loader)
    iterator, claimed = iter(pipeline), claimed_batches(pipeline) or 0
    while epoch.batches < _KEPT or perf_counter() < deadline:
        try:
            batch = next(iterator)
        except StopIteration:
            epoch.ended = True
            break
        except Exception as error:
            epoch.error = error
            break
        parts = parts_of(batch, size if isinstance(size, int) else None, epoch.batches + 1 >= claimed)
        epoch.labels.add(parts, epoch.batches)
        epoch.first += [parts] if epoch.batches < _KEPT else []
        epoch.batches += 1
        epoch.samples += parts.rows if batched or parts.time_first else samples_in(batch)
    return epoch


def _epoch_faults(pipeline: Any, epoch: _Epoch, samples: int | None) -> Iterator[Finding]:
    if epoch.error is not None:
        message = f"batch {epoch.batches} could not be made: {reason(epoch.error).strip().splitlines()[-1].strip()}"
        if _TEXT_ERRORS.search(str(epoch.error)):
            message += ". A value is still text, as cells are when a CSV file is split by hand or holds a stray word."
            yield Finding("numbers_as_text", "error", message, fix=NUMBERS_FIX)
        else:
            yield Finding("failed_batch", "error", message, list(filter(None, [getattr(epoch.error, "file", None)])))
    elif not epoch.ended:
        message = (
            f"the epoch had not ended after {epoch.batches:,} batches, so its length and later labels are unchecked."
        )
        yield Finding("partly_checked", "note", message, fix="stoker.doctor.check_batches(loader, model, seconds=600)")
    else:
        faults = wrong_length(samples, epoch.samples, "samples", pipeline)
        faults = faults or wrong_length(claimed_batches(pipeline), epoch.batches, "batches")
        yield from faults
        if not faults and not epoch.batches:
            yield Finding("wrong_length", "error", "there are no batches. A generator is empty once it has been used.")
