"""Whether an epoch's labels are among a model's classes."""

import re
from typing import Any

import numpy as np

from stoker.doctor.batch_arrays import numbers_of, shape_of, type_of
from stoker.doctor.batches.inputs_and_labels import Parts
from stoker.doctor.report import Finding

# What torch's losses leave out by default, and what masks mark borders with.
_IGNORED, _BORDER = -100, 255
_MOST_VALUES, _MOST_LISTED = 100_000, 12
_UNSURE = "That is fine for an embedding, and wrong for class scores."
_EMBEDS = re.compile(r"embed|encod|project|siamese|triplet|contrast|metric|feature|extract|backbone", re.IGNORECASE)


def is_embedding(output: Any) -> bool:
    """Rows of length 1 are no class scores, unless they are a confident softmax."""
    values = numbers_of(output)
    if values is None or values.ndim < 2 or _are_probabilities(output):
        return False
    return np.allclose(np.square(values, dtype=np.float64).sum(-1), 1, atol=1e-3)


def _are_probabilities(output: Any) -> bool:
    """Or their logarithms."""
    values = numbers_of(output)
    if values is None or values.ndim != 2:
        return False
    chances = np.exp(values.astype(np.float64)) if values.max() <= 0 else values
    return bool(chances.min() >= 0) and np.allclose(chances.sum(-1), 1, atol=1e-3)


class Labels:
    """The whole numbers seen as labels, each with the first batch that held it."""

    def __init__(self) -> None:
        self.seen: dict[int, int] = {}
        self.whole = self.one_hot = True
        self.shape: tuple[int, ...] = ()
        self.type = ""

    def add(self, parts: Parts, number: int) -> None:
        values = numbers_of(parts.labels)
        if not number:
            self.shape, self.type = shape_of(parts.labels), type_of(parts.labels)
        if values is None or not self.whole or len(self.seen) > _MOST_VALUES:
            self.whole = self.one_hot = False
            return
        distinct = np.unique(values).astype(np.float64)
        self.whole = bool(np.isfinite(distinct).all() and (distinct == distinct.round()).all())
        wide = values.ndim > 1 and values.shape[-1] > 1
        self.one_hot = self.one_hot and wide and set(distinct) <= {0, 1} and bool((values.sum(-1) == 1).all())
        for value in distinct.tolist() if self.whole else ():
            self.seen.setdefault(int(value), number)

    def classes_in(self, output: Any) -> int | None:
        """The number of classes that the output scores, if it has one axis more than the labels."""
        shape = shape_of(output)
        labels = self.shape[:-1] if len(self.shape) == len(shape) and self.shape[-1:] == (1,) else self.shape
        if len(shape) < 2 or not self.whole:
            return None
        classes = shape[-1] if shape[:-1] == labels else shape[1] if (shape[0], *shape[2:]) == labels else 0
        return classes if classes > 1 else None

    def are_scored_by(self, output: Any, parts: Parts, names: str, *, ends_linear: bool = True) -> bool:
        """Whether nothing suggests an embedding or a reconstruction. `names` are the model's and its last layer's."""
        if _are_probabilities(output):
            return True
        shape = shape_of(output)
        named = _EMBEDS.search(names) and "classif" not in names.lower()
        if named or not ends_linear or shape == parts.shape:
            return False
        # Embeddings have round widths, or a few dimensions for many classes.
        width, count = shape[-1], self.shape[-1] if self.one_hot else len(self.seen)
        return len(shape) != 2 or not (width % 16 == 0 or width % 50 == 0 or count >= 4 * width)

    def mark_pairs(self, output: Any) -> bool:
        """Contrastive losses take 0 and 1, or -1 and 1, for whether two samples are alike."""
        flags = self.seen.keys() <= {-1, 1} or (self.seen.keys() <= {0, 1} and self.type != "int32")
        return flags and self.shape[1:] in ((), (1,)) and shape_of(output)[-1] > 2

    def out_of_range(self, classes: int, ignored: int | None = _IGNORED, *, sure: bool = True) -> list[Finding]:
        """Unless it is `sure` that the output holds class scores, labels past its width are only noted."""
        strays = sorted(value for value in self.seen if not 0 <= value < classes and value != ignored)
        if not strays:
            return []
        kept = [value for value in self.seen if value != ignored]
        message = (
            f"labels run from {min(kept)} to {max(kept)}, but the model's {classes} classes are 0 to {classes - 1}. "
            f"Batch {self.seen[strays[0]]} is the first to hold {strays[0]}."
        )
        if self.seen.keys() == {0, _BORDER}:
            return [Finding("label_range", "error", message, fix="y = y // 255")]
        # With -1 for "no label", the other labels are the classes from first to last.
        if strays in ([_BORDER], [-1]) and (len(self.shape) > 1 or {0, classes - 1} <= self.seen.keys()):
            fix = f"torch.nn.CrossEntropyLoss(ignore_index={strays[0]})  # in Keras, ignore_class={strays[0]}"
            return [Finding("label_range", "note", f"{message} That is right only if the loss ignores it.", fix=fix)]
        low, span = min(kept), max(kept) - min(kept) + 1
        fix = f"y = y - {low}" if low > 0 else f"y = y + {-low}"
        if span > classes and len(kept) == classes <= _MOST_LISTED:
            fix = f"y = {sorted(kept)}.index(y)  # for each sample"
        elif span > classes:
            fix = f"num_classes = {max(kept) + 1}" if low >= 0 else f"{fix}  # and num_classes = {span}"
        if not sure and span != classes:
            message = f"labels run from {min(kept)} to {max(kept)}, and the model's output is {classes} wide."
            return [Finding("label_range", "note", f"{message} {_UNSURE}", fix=fix)]
        return [Finding("label_range", "error", message, fix=fix)]

    def misfit_one_hot(self, output: Any) -> bool:
        shape = shape_of(output)
        return self.one_hot and shape[:-1] == self.shape[:-1] and shape[-1] != self.shape[-1]

    def one_hot_width(self, output: Any, *, sure: bool) -> Finding:
        message = f"one-hot labels have shape {self.shape}, but the model's output has shape {shape_of(output)}."
        message += "" if sure else f" {_UNSURE}"
        return Finding("label_range", "error" if sure else "note", message, fix=f"num_classes = {self.shape[-1]}")
