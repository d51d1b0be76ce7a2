"""A loader as Keras's `fit`, `evaluate` and `predict` take it, on any back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import StokerError, warn
from stoker.core.extras import require
from stoker.dataset.dataset import Dataset
from stoker.integrations.keras.call import (
    ONLY_IN_KERAS,
    Call,
    changed,
    keeping_jax_state,
    keras_call,
    not_a_feed,
)
from stoker.integrations.keras.internals import compiled_loss, restart
from stoker.integrations.keras.shaping import Shaper, arrays_of, needs_whole_batches, parts_of
from stoker.integrations.keras.signature import conforming, generated, reshaped, signature
from stoker.integrations.keras.weights import Losses
from stoker.loading.detached_loops import Delivered, DetachedLoops, rows_per_sample, shared_out
from stoker.loading.engine import Engine
from stoker.loading.loader import Loader, numpy_engine
from stoker.loading.plan.cursor import Place
from stoker.loading.plan.schedule import Schedule
from stoker.loading.plan.state import order_name
from stoker.orders.sequential import Sequential

__all__ = ["Feed"]

_keras = require("keras", "keras")
# A PyDataset would be shuffled by `fit`, and its shapes guessed from its first two batches.
_adapters = require("keras.src.trainers.data_adapters", "keras")
#: Each loader's epoch and draw in its latest `predict`. A script may wrap a loader anew for each call.
_PREDICTED: WeakKeyDictionary[Loader, tuple[int, int]] = WeakKeyDictionary()
_ROWS_COMPARED = 64


@dataclass
class FitProgress:
    """What a `Feed` and a checkpoint tell each other about the epoch of `fit` that is under way."""

    #: The engine whose workers make the feed's batches.
    engine: Engine
    #: How many batches the epoch has, or has left after a resume.
    steps: int = 0
    #: The loader's place after each batch that `fit` has asked for, which may be more than it has used.
    places: list[Place] = field(default_factory=list)
    #: Set by a checkpoint that has placed the loader: how many steps of the next epoch are done.
    done: int | None = None


class Feed(_adapters.data_adapter.DataAdapter):  # type: ignore[misc,name-defined]
    """A loader for `Model.fit`, `evaluate`, `predict` and `validation_data`, in the loader's own order.

    `fit` goes on from the loader's place, or from `initial_epoch`, and gives padding samples a weight of zero. With
    `steps_per_epoch`, Keras's epochs are cut from one epoch of the loader after another. `evaluate` and
    `predict` take the loader's next epoch without using it up, and leave padding samples out. Each further `predict`
    has the same samples with new draws of the random transforms, unless those change the targets.

    A weight for each sample applies to all its pixels or steps, in every output. A mask may have a last axis of
    size 1, or none.

    Args:
        loader: A `stoker.Loader` of NumPy batches, whose `fields` are `inputs`, `(inputs, targets)` or
            `(inputs, targets, weights)`. It stays at hand as `feed.loader`.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader, self._engine = loader, numpy_engine(loader, "Feed")
        parts_of(self._engine)
        self._loops = DetachedLoops(self._engine)
        #: Epochs that have begun. A callback may begin another, so an iterator takes the latest when first asked.
        self._begun: list[tuple[Shaper, Callable[[], Iterator[Delivered]]]] = []
        self.progress = FitProgress(self._loops.twin)
        self._losses: WeakKeyDictionary[Any, Losses] = WeakKeyDictionary()

    def __len__(self) -> int:
        """The number of batches in a whole epoch of the loader."""
        return len(self.loader)

    def __iter__(self) -> NoReturn:
        raise StokerError(ONLY_IN_KERAS)

    @property
    def batch_size(self) -> int:
        return self.loader.batch_size

    @property
    def num_batches(self) -> int:
        call = keras_call()
        # `fit` would look at its validation data only after an epoch.
        validation = call.variables["validation_data"] if call.method == "fit" else None
        if isinstance(validation, Loader | Dataset):
            raise not_a_feed(validation)
        if isinstance(validation, Feed) and "epoch" not in call.variables:
            validation._scored(validation._shaper(call, "evaluate"), call.variables["validation_steps"])
        return len(self)

    def on_epoch_begin(self) -> None:
        call = keras_call()
        shaper, iterator = self._shaper(call, call.method), call.variables["epoch_iterator"]
        if iterator.data_adapter is not self:
            raise StokerError(ONLY_IN_KERAS)
        if call.peeking:
            self._begun.append((shaper, lambda: iter([self._peek()])))
            # A peek must not go on with the iterator of the validation before.
            restart(iterator)
            return
        count = self._begin_training(call, shaper) if call.method == "fit" else self._begin_scoring(call, shaper)
        # Keras would open the next epoch's iterator before that has begun.
        restart(iterator, count)

    def get_numpy_iterator(self) -> Iterator[Any]:
        return self._batches()

    def get_jax_iterator(self, super_batch: int | None = None) -> Iterator[Any]:
        # On JAX, Keras peeks without beginning an epoch.
        if keras_call().peeking:
            self.on_epoch_begin()
        batches = keeping_jax_state(self._batches())
        return _adapters.data_adapter_utils.super_batch_iterator(batches, super_batch) if super_batch else batches

    def get_torch_dataloader(self) -> Iterator[Any]:
        return map(partial(_keras.tree.map_structure, _keras.ops.convert_to_tensor), self._batches())

    def get_tf_dataset(self) -> Any:
        call = keras_call()
        # Once it has trained, `fit` asks only for its validation data.
        shaper = self._shaper(call, "evaluate" if "epoch" in call.variables else call.method)
        specs = made = self._signature()
        example = self.example(shaper)
        if shaper.weighs:
            made = (specs[0], *reshaped(specs, example, bool(shaper.losses.each)))
        return generated(partial(self._batches, specs), made, self.loader.world_size > 1)

    def _signature(self) -> tuple[Any, ...]:
        found = signature(self._engine, self._loops.sample(0).batch, self._loops.sample(-1).batch, None)
        return tuple(found) if isinstance(self._engine.settings.fields, tuple | list) else (found,)

    def _batches(self, specs: Any = None) -> Iterator[Any]:
        if not self._begun:
            raise changed("asks for batches without beginning an epoch")
        shaper, source = self._begun.pop()
        for n, given in enumerate(source()):
            batch = arrays_of(self._engine, given.batch)
            if n == 0:
                shaper.check_text(batch)
            if specs is not None:
                batch = conforming(shaper.parts, specs, batch)
            if (shaped := shaper.shaped(batch, given.valid, given.real)) is not None:
                yield shaped

    def example(self, shaper: Shaper | None = None) -> Any:
        """A batch as Keras gets it, by default in `fit`."""
        shaper, given = shaper or self._shaper(keras_call(), "fit"), self._peek()
        batch = arrays_of(self._engine, given.batch)
        shaper.check_text(batch)
        return shaper.shaped(batch, given.valid, given.real)

    def _peek(self) -> Delivered:
        """The first batch. Only its shapes are used, so all its rows pass for valid."""
        given = self._loops.sample(0)
        return given._replace(valid=np.ones_like(given.valid), real=len(given.valid))

    def _shaper(self, call: Call, method: str) -> Shaper:
        model = call.variables["self"]
        cuts = method != "fit" and not needs_whole_batches(model)
        if cuts and method == "evaluate":
            cuts = shared_out(self._loops.schedule(Place(self.loader.epoch))) is not None
        shaper = Shaper.of(self._engine, call, method, cuts)
        if shaper.weighs:
            shaper.losses = self._losses_of(model)
        return shaper

    def _losses_of(self, model: Any) -> Losses:
        compiled = compiled_loss(model)
        if compiled is not None and compiled not in self._losses:
            given = self._peek()
            inputs, targets, *weights = arrays_of(self._engine, given.batch)
            # On TensorFlow, Keras builds a model for the sizes of the signature.
            free = self._signature()[0] if _keras.config.backend() == "tensorflow" and not model.built else None
            self._losses[compiled] = Losses.of(model, inputs, targets, (weights or [given.valid])[0], free)
        return Losses() if compiled is None else self._losses[compiled]

    def _begin_training(self, call: Call, shaper: Shaper) -> int:
        loader, epoch, steps = self.loader, call.variables["epoch"], call.variables["steps_per_epoch"]
        progress = self.progress
        done, progress.done = progress.done, None
        if epoch and epoch == call.variables["initial_epoch"] and done is None:
            if steps:
                self._engine.cursor.move(self._loops.after(epoch * steps))
            else:
                loader.set_epoch(epoch)
        start = self._engine.cursor.next
        progress.steps = _capped(steps - (done or 0) if steps else len(self._loops.schedule(start)))
        progress.places, self._begun = [], [(shaper, partial(self._train, start, progress.steps))]
        return progress.steps

    def _train(self, start: Place, count: int) -> Iterator[Delivered]:
        for given in islice(self._loops.onwards(start), count):
            self.progress.places.append(given.after)
            self._engine.cursor.move(given.after)
            yield given

    def _begin_scoring(self, call: Call, shaper: Shaper) -> int:
        draw = self._next_draw() if shaper.method == "predict" else 0
        schedule, count = self._scored(shaper, call.variables["steps"], draw)
        if shaper.method == "predict":
            if not isinstance(order := self._engine.settings.order, Sequential):
                warn(f"predictions come in the order {order_name(order)}, and not in the dataset's.")
            if schedule.dropped:
                warn(f'remainder="drop" leaves {schedule.dropped:,} samples without a prediction.')
        self._begun.append((shaper, lambda: islice(self._loops.batches(schedule), count)))
        return count

    def _scored(self, shaper: Shaper, steps: int | None, draw: int = 0) -> tuple[Schedule, int]:
        """The batches to evaluate or predict, and how many of them are taken."""
        loader, evaluates = self.loader, shaper.method == "evaluate"
        schedule = self._loops.schedule(Place(loader.epoch), draw)
        # Ranks take equal numbers of steps. Each predicts the rows that its next loop over the loader gives.
        if shaper.cuts and loader.world_size > 1 and (evaluates or not self._engine.settings.pads):
            schedule = shared_out(schedule) or schedule
        count = _capped(min(steps or len(schedule), len(schedule)))
        if evaluates and not shaper.cuts:
            # Keras divides the loss by the number of rows, filler included.
            shaper.scale = rows_per_sample(schedule, count)
            if shaper.scale > 1:
                shaper.check_weights_keep_rows_out()
        return schedule, count

    def _next_draw(self) -> int:
        """Each `predict` of an epoch draws anew, unless the next loop would then give other targets."""
        epoch, draw = _PREDICTED.get(self.loader, (None, 0))
        draw = draw + 1 if epoch == self.loader.epoch and not self._draws_targets else 0
        _PREDICTED[self.loader] = self.loader.epoch, draw
        return draw

    @cached_property
    def _draws_targets(self) -> bool:
        """Whether random steps change the first batches' targets, as a crop does a mask."""
        batches = min(len(self), -(-_ROWS_COMPARED // self.batch_size)) if len(parts_of(self._engine)) > 1 else 0
        for n in range(batches):
            both = [self._loops.sample(n, draw) for draw in (0, 1)]
            real = both[0].valid & both[1].valid
            targets = [_keras.tree.flatten(arrays_of(self._engine, given.batch)[1]) for given in both]
            if any(digest(one[real]) != digest(other[real]) for one, other in zip(*targets, strict=True)):
                return True
        return False


def _capped(steps: int) -> int:
    """Within Keras's limit for debugging."""
    return min(steps, _keras.config.max_steps_per_epoch() or steps)
