"""Choosing how to watch a training loop's iterable."""

import sys
from collections.abc import Iterable, Iterator
from types import GeneratorType
from typing import TypeVar

from stoker.doctor.pipelines import is_a, is_keras, is_tf_data
from stoker.doctor.speed.watched import Watched, WatchedIterator

T = TypeVar("T")


def watch(loader: Iterable[T]) -> Watched[T]:
    """Measure how long a training loop waits for its batches.

    Loop over the result in place of the loader, or give it to Keras's `fit`. Then print its `report()`.
    Its `wait_share` and `best_speedup` cover all loops so far, with the workers' start but not the time between loops.

    Args:
        loader: What the loop iterates over: a stoker or torch loader, a Keras `PyDataset`, a tf.data pipeline, a
            generator or any other iterable. A `Feed` needs no watching: print `feed.loader.stats`.

    >>> batches = watch(range(3))
    >>> len(batches), list(batches), batches.batches
    (3, [0, 1, 2], 3)
    """
    if is_a(loader, "stoker", "Feed"):
        raise TypeError("a Feed counts its own waiting. Fit with it as it is, then print(feed.loader.stats).")
    if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
        raise TypeError(f"watch takes what the training loop iterates over; got {type(loader).__name__}.")
    fits = is_keras(loader) or is_tf_data(loader) or isinstance(loader, GeneratorType)
    if fits and "keras.src.trainers.data_adapters" in sys.modules:
        from stoker.doctor.speed.keras_watching import WatchedInput, WatchedInputIterator

        return WatchedInputIterator(loader) if isinstance(loader, Iterator) else WatchedInput(loader)
    return WatchedIterator(loader) if isinstance(loader, Iterator) else Watched(loader)
