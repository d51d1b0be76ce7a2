"""Batches as Keras takes them: `(x, y, sample_weight)`, with filler cut off or weighted zero."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stoker.columns.fields import names_in
from stoker.columns.pad import Pad
from stoker.core.errors import DataError, Refusal, warn
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.integrations.keras.call import Call
from stoker.integrations.keras.internals import all_layers, compiled_metrics
from stoker.integrations.keras.narrowing import check_survives, input_types
from stoker.integrations.keras.signature import as_tensor, each
from stoker.integrations.keras.weights import Losses, along, keras
from stoker.integrations.loader_protocol import Engine

_COUNTS = ("Sum", "TruePositives", "TrueNegatives", "FalsePositives", "FalseNegatives")


def parts_of(engine: Engine) -> tuple[Any, ...]:
    """The loader's fields as `(x,)`, `(x, y)` or `(x, y, sample_weight)`."""
    fields, collate = engine.settings.fields, engine.settings.collate
    parts = tuple(fields) if isinstance(fields, tuple | list) else (fields,)
    if fields is None or len(parts) > 3:
        raise ValueError(
            "Keras takes fields=inputs, (inputs, targets) or (inputs, targets, weights), as in "
            f'Loader(..., fields=(("image", "text"), "label")); got {fields!r}.'
        )
    for name in names_in(fields):
        if isinstance(pad := (collate or {}).get(name), Pad) and pad.time_major:
            raise ValueError(f"Keras takes the samples along the first axis. Pad {name!r} without time_major.")
    return parts


def arrays_of(engine: Engine, batch: Any) -> tuple[Any, ...]:
    """The loader's batch as a tuple of nested arrays."""
    fields = engine.settings.fields
    return (
        each(as_tensor, tuple(fields), batch) if isinstance(fields, tuple | list) else (each(as_tensor, fields, batch),)
    )


def needs_whole_batches(model: Any) -> bool:
    """Whether batches are split among devices, or the model was built for one batch size."""
    # A Sequential model that is built by its first batch takes that batch's size, without needing it.
    inputs = () if isinstance(model, keras.Sequential) else getattr(model, "inputs", None) or ()
    spread = keras.distribution.distribution()
    # On torch, each rank of a data-parallel job keeps its batch to itself.
    alone = keras.config.backend() == "torch" and isinstance(spread, keras.distribution.DataParallel)
    return (
        (spread is not None and not alone)
        or any(tensor.shape[0] is not None for tensor in inputs)
        or any(getattr(layer, "stateful", False) for layer in all_layers(model))
    )


@dataclass
class Shaper:
    """Shapes the batches of one call of `fit`, `evaluate` or `predict`."""

    engine: Engine
    model: Any
    method: str
    #: Rows that are not valid are cut off, which is exact for the loss and all metrics. Otherwise they weigh 0.
    cuts: bool
    class_weight: Any = None
    losses: Losses = Losses()  # noqa: RUF009
    #: What the weight of a real row is multiplied by.
    scale: float = 1
    _warned: bool = False

    @classmethod
    def of(cls, engine: Engine, call: Call, method: str, cuts: bool) -> "Shaper":
        # The arguments of `fit` do not apply to its validation data.
        given = method == call.method != "predict"
        for name in ("y", "sample_weight"):
            if given and call.variables[name] is not None:
                raise ValueError(f"a Feed brings its own {name}. Name its column in the Loader's fields.")
        class_weight = call.variables["class_weight"] if given and method == "fit" else None
        if class_weight is not None and len(parts_of(engine)) != 2:
            raise ValueError("class_weight needs fields=(inputs, targets), without weights.")
        return cls(engine, call.variables["self"], method, cuts, class_weight)

    @cached_property
    def parts(self) -> tuple[Any, ...]:
        return parts_of(self.engine)

    @cached_property
    def weighs(self) -> bool:
        """Whether batches have weights, be they the loader's, the classes' or zeros for filler."""
        weighted = len(self.parts) == 3 or self.class_weight is not None or self._masks
        return weighted and self.method != "predict"

    @cached_property
    def _masks(self) -> bool:
        return len(self.parts) > 1 and self.engine.may_pad and not self.cuts

    def shaped(self, batch: tuple[Any, ...], valid: Array, real: int) -> tuple[Any, ...] | None:
        """None if cutting leaves no row. The first `real` rows come before the filler."""
        scale = self.scale
        is_whole = np.count_nonzero(valid) == len(valid)
        if self.cuts and not is_whole:
            # A substitute keeps its row among predictions, or all later ones would belong to other samples.
            kept = np.arange(real) if self.method == "predict" else np.flatnonzero(valid)
            if not len(kept):
                self._check_may_skip()
                return None
            batch, valid = each(lambda _, values: values[kept], self.parts, batch), valid[kept]
        if not is_whole and not valid.all():
            self._note_invalid_rows()
            # The rest of a batch stands in for the samples that failed.
            scale *= real / max(valid.sum(), 1) if self.method == "evaluate" else 1
        self._check_values(batch)
        if not self.weighs:
            return batch
        factors = valid * np.float32(scale) if self._masks else None
        return batch[0], *self.losses.aligned(batch[1], self._weights(batch, len(valid)), factors)

    def check_weights_keep_rows_out(self) -> None:
        """Refuse an evaluation whose scores would count rows that are not valid."""
        unweighted, weighted = compiled_metrics(self.model)
        if len(self.parts) == 1:
            why = None if "valid" in names_in(self.parts) else 'the scores. Add "valid" to fields, and mask with it'
        elif unweighted:
            why = "metrics=. Compile with weighted_metrics= in its place"
        else:
            sums = [
                metric.name for metric in keras.tree.flatten(weighted) if type(metric).__name__ in _COUNTS
            ] + self.losses.not_means
            why = f"{sums[0]!r}, which is no mean over rows. Compute it in a loop over the loader" if sums else None
        if why:
            raise Refusal(
                "evaluation has padding or substitutes that cannot be cut off, since the model, its devices or the "
                f"ranks need whole batches. Keras would count them in {why}. "
                'Or choose a batch size that divides the rows, or remainder="drop".'
            )

    def check_text(self, batch: tuple[Any, ...]) -> None:
        """Refuse text where Keras would fail on it without naming the column."""

        def refuse(column: str, values: Array) -> None:
            if values.dtype == object:
                raise DataError(f"column {column!r} holds text. Make numbers of it with T.Ordinal or T.OneHot.")

        # Layers such as TextVectorization take text on TensorFlow.
        first = int(keras.config.backend() == "tensorflow")
        each(refuse, self.parts[first:], batch[first:])

    def _check_may_skip(self) -> None:
        if self.method == "evaluate" and self.engine.world_size > 1:
            raise Refusal("every sample of a batch failed, so this rank would miss a step. See loader.errors.")

    def _note_invalid_rows(self) -> None:
        if self._warned:
            return
        self._warned = True
        if self.method == "evaluate":
            self.check_weights_keep_rows_out()
        elif self.method == "predict":
            warn(
                "some predictions are of filler, or of substitutes for the samples in loader.errors. "
                'To find them, loop over the loader with "valid" in its fields.'
            )
        elif not self.weighs and "valid" not in names_in(self.parts):
            warn('a batch holds filler or substitutes, and no targets to weigh. Add "valid" to fields.')

    def _check_values(self, batch: tuple[Any, ...]) -> None:
        declared = input_types(self.model, batch[0])
        used = 1 if self.method == "predict" else 3
        each(
            lambda name, values: check_survives(name, values, declared.get(id(values))), self.parts[:used], batch[:used]
        )

    def _weights(self, batch: tuple[Any, ...], rows: int) -> Any:
        if len(batch) == 3:
            return batch[2]
        targets, ones = batch[1], np.ones(rows, np.float32)
        if self.class_weight is not None:
            # Keras would take a row of labels for one one-hot label.
            if not isinstance(targets, np.ndarray) or targets.ndim > 2 or self.losses.within_rows:
                raise ValueError(
                    "class_weight needs one label a sample. For masks, sequences or several outputs, "
                    'add T.ClassWeights(column).fit(train) and its "weight" as the third of the fields.'
                )
            adapters = require("keras.src.trainers.data_adapters.data_adapter_utils", "keras")
            return adapters.class_weight_to_sample_weights(targets, self.class_weight)
        if self.losses.each:
            return ones
        # Keras multiplies losses by weights from the last axis back, so one weight a row needs the targets' rank.
        weights = keras.tree.map_structure(lambda values: along(ones, values), targets)
        flat = keras.tree.flatten(weights)
        return flat[0] if len({values.ndim for values in flat}) == 1 else weights
