"""A loader as a `tf.data.Dataset`."""

from collections.abc import Iterator
from typing import Any

from stoker.core.errors import StokerError
from stoker.core.extras import require
from stoker.integrations.keras.signature import conforming, generated, signature
from stoker.loading.loader import Loader, numpy_engine

__all__ = ["as_dataset"]


def as_dataset(loader: Loader) -> Any:
    """The loader's batches as a `tf.data.Dataset`. Each iteration is a loop over the loader, so a new epoch.

    Its `element_spec` has None for each size that may change, and its cardinality is `len(loader)`. For a
    loader that resumes in the middle of an epoch, the cardinality is unknown: the first iteration is shorter.
    Two batches are made at once, to learn the types and shapes.

    Args:
        loader: A `stoker.Loader` of NumPy batches. The elements are nested as its `fields` are, with tuples for lists.
    """
    engine = numpy_engine(loader, "as_dataset")
    tf = require("tensorflow", "tensorflow")
    fields, count, whole = engine.settings.fields, len(loader), not engine.cursor.next.position
    rows = None if engine.settings.remainder == "keep" else loader.batch_size
    specs = signature(engine, loader.batch(loader.epoch, 0), loader.batch(loader.epoch, -1), rows)

    def batches() -> Iterator[Any]:
        if whole and engine.cursor.next.position:
            raise StokerError(
                f"the loader resumes in the middle of an epoch, but this dataset promises {count:,} batches. "
                "Call as_dataset after loading the state."
            )
        for batch in loader:
            yield conforming(fields, specs, batch)

    dataset = generated(batches, specs, loader.world_size > 1)
    return dataset.apply(tf.data.experimental.assert_cardinality(count)) if whole else dataset
