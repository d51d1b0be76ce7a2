"""Watching the loop inside Keras's `fit`. This is imported only once the program has imported Keras."""

import weakref
from collections.abc import Iterator
from typing import Any, TypeVar

from stoker.core.errors import StokerError
from stoker.core.extras import require
from stoker.doctor.speed.watched import Loop, Watched, WatchedIterator
from stoker.integrations.keras.call import keras_call, keras_calls

T = TypeVar("T")

_adapters = require("keras.src.trainers.data_adapters", "keras")


class WatchedInput(Watched[T], _adapters.data_adapter.DataAdapter):  # type: ignore[misc,name-defined]
    """Stands between Keras and the adapter that it would have made, so waits are seen after all prefetching."""

    _made: tuple[Any, Any] | None = None
    _latest: "weakref.ref[Loop[Any]] | None" = None

    @property
    def num_batches(self) -> Any:
        return self._adapter().num_batches

    @property
    def batch_size(self) -> Any:
        return self.__wrapped__.batch_size  # type: ignore[attr-defined]

    def on_epoch_begin(self) -> None:
        self._adapter().on_epoch_begin()

    def on_epoch_end(self) -> None:
        # With steps_per_epoch one loop spans several epochs, and validation is not a step.
        if self._latest is not None and (loop := self._latest()) is not None:
            loop.given = None
        self._adapter().on_epoch_end()

    def get_numpy_iterator(self) -> Any:
        return _Passes(self, self._adapter().get_numpy_iterator())

    def get_jax_iterator(self, *args: Any, **options: Any) -> Any:
        return _Passes(self, self._adapter().get_jax_iterator(*args, **options))

    def get_torch_dataloader(self) -> Any:
        return _Passes(self, self._adapter().get_torch_dataloader())

    def get_tf_dataset(self) -> Any:
        model = keras_call().variables["self"]
        if type(model.distribute_strategy).__name__ != "_DefaultDistributionStrategy":
            raise StokerError("a loop under a tf.distribute strategy cannot be watched. Use stoker.doctor.profile.")
        return _Passes(self, self._adapter().get_tf_dataset(), model.steps_per_execution)

    def _adapter(self) -> Any:
        call = next(keras_calls(), None)
        if call is None:
            return self.__wrapped__
        # Keras applies these through its adapter, and would ignore them in silence.
        given = call.variables
        options = {name: given[name] for name in ("shuffle", "class_weight") if name in given and given["x"] is self}
        if self._made is None or self._made[0] != options:
            self._made = options, _adapters.get_data_adapter(self.__wrapped__, **options)
        return self._made[1]


class WatchedInputIterator(WatchedInput[T], WatchedIterator[T]):
    pass


class _Passes:
    """`group` is how many steps TensorFlow's trainer takes in one call."""

    def __init__(self, watched: WatchedInput[Any], batches: Any, group: int | None = None) -> None:
        self._watched, self._batches, self._group = watched, batches, group

    def __iter__(self) -> Iterator[Any]:
        # Keras ends a loop where it likes, and may join batches, so the count says nothing of the length.
        loop = Loop(self._watched, self._batches, whole=False)
        self._watched._latest = weakref.ref(loop)
        return loop if self._group is None else _Groups(loop, self._group)


class _Groups(Iterator[Any]):
    """The trainer takes StopIteration for the end of a short group, and needs its own error where there is none."""

    def __init__(self, loop: Iterator[Any], group: int) -> None:
        self._loop, self._group, self._count = loop, group, 0

    def __next__(self) -> Any:
        try:
            batch = next(self._loop)
        except StopIteration:
            short, self._count = self._count % self._group, 0
            if short:
                raise
            raise require("tensorflow", "tensorflow").errors.OutOfRangeError(None, None, "End of sequence") from None
        self._count += 1
        return batch
