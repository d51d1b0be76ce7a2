"""Telling a batch's input from its labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker.doctor.batch_arrays import is_text, leaves, rows_in, shape_of, type_of
from stoker.doctor.report import Finding, Severity
from stoker.loading.batch.collate import ADDED

_LABELS = ("label", "labels", "target", "targets", "y", "mask")


@dataclass(frozen=True)
class Parts:
    batch: Any
    inputs: Any
    labels: Any
    rows: int
    lengths: Any = None
    #: Whether anything tells the samples' axis from that of time. If not, `rows` is the length of the first.
    axis_known: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the first input."""
        return next((shape_of(value) for value in leaves(self.inputs)), ())

    @property
    def time_first(self) -> bool:
        return len(self.shape) > 1 and self.shape[0] != self.rows and self.shape[1] == self.rows

    @property
    def has_text_input(self) -> bool:
        return any(map(is_text, leaves(self.inputs)))

    def wrong_axis(self, severity: Severity, why: str) -> Finding:
        message = f"the input has shape {self.shape}, with its {self.rows} samples on axis 1, not axis 0. {why}"
        fix = "x = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)  # or x = x.swapaxes(0, 1)"
        return Finding("batch_axis", severity, message, fix=fix)


def parts_of(batch: Any, batch_size: int | None, may_be_short: bool) -> Parts:
    """A tuple is (input, labels, ...). A dict's labels go by their usual names, and its other arrays are the input."""
    inputs, labels, lengths = batch, None, None
    if isinstance(batch, Mapping):
        name = next((name for name in _LABELS if name in batch), None)
        labels = None if name is None else batch[name]
        inputs = {key: value for key, value in batch.items() if key not in (name, *ADDED) and not is_text(value)}
    elif isinstance(batch, tuple | list) and batch and not is_text(batch):
        inputs, labels = batch[0], batch[1] if len(batch) > 1 else None
        if len(batch) == 3 and _are_lengths(labels, inputs):
            lengths, labels = batch[1:]
        elif len(batch) == 3 and _are_lengths(batch[2], inputs):
            lengths = batch[2]
    shapes = [shape_of(value) for value in leaves(batch)]
    all_time_first = all(len(shape) > 1 and shape[1] == batch_size and shape[0] != batch_size for shape in shapes)
    # A short last batch is not time-first because its width happens to equal the batch size.
    rows = rows_in(batch)
    if batch_size and shapes and all_time_first and (not may_be_short or shapes[0][0] > batch_size):
        rows = batch_size
    if len(shape_of(labels)) == 2 and shape_of(inputs)[1:2] == shape_of(labels)[:1] != shape_of(inputs)[:1]:
        rows = shape_of(labels)[0]
    # Flat arrays may count something else, such as the boxes in a batch of pictures.
    if batch_size and shapes and shapes[0][:1] == (batch_size,) and shape_of(labels) != shapes[0][1:2]:
        rows = batch_size
    axis_known = rows == batch_size or len({shape[:2] for shape in shapes}) > 1
    return Parts(batch, inputs, labels, rows, lengths, axis_known)


def _are_lengths(values: Any, padded: Any) -> bool:
    """The longest reaches the padded size."""
    shape = shape_of(padded)
    if len(shape_of(values)) != 1 or len(shape) < 2 or "int" not in type_of(values) or not len(values):
        return False
    return int(min(values)) > 0 and (int(max(values)), len(values)) in (shape[:2], shape[1::-1])
