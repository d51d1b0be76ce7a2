"""Loader: the only thing with a cursor."""

import copy
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn, Self

from stoker.core.arguments import whole
from stoker.core.errors import DataError, SampleError, StokerError
from stoker.core.protocols import Order
from stoker.dataset.dataset import Dataset
from stoker.devices.convert import Target, target_for
from stoker.devices.rank_check import Agreement
from stoker.devices.ranks import check_job_exists
from stoker.integrations.accelerate.setup import note_length, watch_accelerate
from stoker.integrations.keras.call import check_not_given_to_keras
from stoker.integrations.lightning import BatchSamplerView, check_not_overfitting
from stoker.integrations.torch_loader import check_not_sharded_again, in_torch_worker
from stoker.loading.batch.collate import Collator
from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Maker
from stoker.loading.executors.choosing import pace_for, supplier_for
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.stalls import checked_timeout
from stoker.loading.executors.threads import Threads
from stoker.loading.loop import Loop
from stoker.loading.plan.cursor import Cursor, Place
from stoker.loading.plan.planner import Planner, epochs_differ
from stoker.loading.plan.schedule import Schedule
from stoker.loading.plan.state import State, order_name
from stoker.loading.settings import Settings
from stoker.loading.stats import Stats
from stoker.loading.torch_arguments import explaining_torchs_arguments
from stoker.orders.sequential import Sequential
from stoker.orders.shuffled import Shuffled


class Loader:
    """Delivers a dataset in batches. Each loop over it is one epoch.

    A batch is a pure function of the dataset, order, global batch size, seed, epoch and position.

    >>> import stoker
    >>> [x.tolist() for x in Loader(stoker.from_arrays(x=range(5)), 2, fields="x")]
    [[0, 1], [2, 3], [4]]

    Args:
        batch_size: Samples a batch on each rank.
        shuffle: Short for `order=Shuffled()`.
        remainder: "keep" a short batch, "fill" it with repeats that are not `valid`, or "drop" it.
        fields: Column names in the nesting that batches should have. By default a batch is a dict of
            all columns, `index` and `valid`. On several ranks, rows in order are padded only if this names `valid`.
        collate: For some columns, `Pad` or a function of the list of their values.
        to: "numpy", "torch" or "jax".
        device: The framework's device, a JAX sharding, or "auto".
        channels: "first" or "last". By default images are channels-first for torch only.
        dtype: The type of images and volumes that hold floats, such as "bfloat16".
        memory_format: "channels_last" lays torch's images and volumes out that way, in the same shape.
        workers: How many; 0 runs inline. By default, the fewest that keep the consumer from waiting.
        executor: Whether workers are "threads", "processes" or tasks on a "ray" cluster.
        on_error: "raise", or "replace" a failing sample with one that is not `valid`, until more than
            `max_errors` different samples have failed.
        timeout: If a loop waits this many seconds for a batch, raise a `SampleError` that says where it is.
        rank, world_size: Found from the running job by default. `world_size=1` turns sharding off.
        prefetch_bytes: The most memory in batches made ahead, beyond one.
    """

    @explaining_torchs_arguments
    def __init__(
        self,
        data: Dataset,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        order: Order | None = None,
        seed: int = 0,
        remainder: str = "keep",
        fields: Any = None,
        collate: Mapping[str, Callable[[list[Any]], Any]] | None = None,
        to: str = "numpy",
        device: Any = None,
        channels: str | None = None,
        dtype: Any = None,
        memory_format: Any = None,
        workers: int | None = None,
        executor: str = "threads",
        on_error: str = "raise",
        max_errors: int = 100,
        timeout: float | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch_bytes: int = 1 << 30,
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"Loader takes a stoker Dataset. Wrap the {type(data).__name__} in stoker.from_dataset.")
        if order is not None and shuffle:
            raise ValueError("pass shuffle=True or order=, not both. Every order but Sequential shuffles.")
        self._settings = Settings(
            batch_size=batch_size,
            order=order if order is not None else Shuffled() if shuffle else Sequential(),
            remainder=remainder,
            fields=fields,
            collate=collate,
            to=to,
            device=device,
            channels=channels,
            dtype=dtype,
            memory_format=memory_format,
            workers=workers,
            executor=executor,
            on_error=on_error,
            max_errors=max_errors,
            rank=rank,
            world_size=world_size,
            prefetch_bytes=prefetch_bytes,
        )
        self._data, self._seed = data, whole("seed", seed, None)
        self._timeout = checked_timeout(timeout, workers)
        self._cursor, self._agreement = Cursor(), Agreement()
        self._built_in_worker = in_torch_worker()
        watch_accelerate(self._cursor, epochs_differ(data, self._settings.order))
        self._failed: dict[int | None, SampleError] = {}
        self._warned_of_filler = False
        self._dropped: int | None = None
        self._running: weakref.WeakSet[Threads] = weakref.WeakSet()
        #: Waiting time and the time of each stage, so far.
        self.stats = Stats()
        # Wrong fields fail here, and not in the first loop.
        self._collator()

    def __iter__(self) -> Iterator[Any]:
        return Loop(self)

    def __len__(self) -> int:
        """The number of batches in a whole epoch, the same on every rank."""
        schedule = self._planner.schedule(self._seed, Place(self._cursor.delivered.epoch))
        if schedule.world_size > 1:
            note_length(self._cursor, len(schedule))
        return len(schedule)

    def __getitems__(self, indices: Any) -> NoReturn:
        """Explains itself to torch's DataLoader, which would batch and shard it again."""
        raise TypeError(
            "a stoker.Loader is not a dataset: it batches and shards by itself, so loop over it directly. "
            "The Hugging Face Trainer takes it with `class Trainer(stoker.torch.TrainerMixin, transformers.Trainer)`."
        )

    def batch(self, epoch: int, n: int) -> Any:
        """Rebuild batch `n` of an epoch. Nothing moves."""
        schedule = self._deliverable(Place(whole("epoch", epoch)))
        if not -len(schedule) <= whole("n", n, None) < len(schedule):
            raise IndexError(f"there is no batch {n} in an epoch of {len(schedule):,} batches.")
        made = self._maker.make(schedule.job(n % len(schedule)))
        return made.batch if made.arrive is None else made.arrive()

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next loop. A loaded position within that epoch is kept."""
        ahead = self._cursor.next
        self._cursor.move(ahead if ahead.epoch == whole("epoch", epoch) else Place(int(epoch)))

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as small JSON that is equal on all ranks."""
        return self._state().to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved state, with the state's seed."""
        self._planner.locate()
        saved, own = State.from_dict(state), self._state()
        saved.check_against(own)
        place = Place(saved.epoch, saved.position)
        if saved.position:
            if saved.position >= len(self._planner.schedule(saved.seed, Place(saved.epoch)).plan.indices):
                raise DataError(f"the loader's state is damaged: position {saved.position} is past the epoch's end.")
            rest = self._planner.schedule(saved.seed, place)
            if rest.plan.ends is not None and (saved.batch_size, saved.drops) != (own.batch_size, own.drops):
                raise DataError(
                    f"{own.order} plans whole batches, so in the middle of an epoch it resumes only with the global "
                    f"batch size ({saved.batch_size}, not {own.batch_size}) and the remainder that it was saved with."
                )
            place = place if len(rest) else Place(saved.epoch + 1)
        self._seed = saved.seed
        self._cursor.load(place)

    def close(self) -> None:
        """Stop the workers, ending any loop under way, and free spare memory. A new loop starts new ones."""
        for threads in list(self._running):
            threads.stop()
        if "_maker" in self.__dict__:
            self._maker.supplier.close()
        for twin in list(self._twins):
            twin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __format__(self, spec: str) -> str:
        check_not_given_to_keras(self)
        return super().__format__(spec)

    def __getstate__(self) -> dict[str, Any]:
        made_on_use = ("_maker", "_pace", "_order_name", "_planner", "_running", "_target", "_twins")
        return {name: value for name, value in self.__dict__.items() if name not in made_on_use}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _running=weakref.WeakSet())

    @property
    def dataset(self) -> Dataset:
        return self._data

    @property
    def batch_size(self) -> int:
        return self._settings.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the next loop."""
        return self._cursor.next.epoch

    @property
    def rank(self) -> int:
        return self._planner.locate()[0]

    @property
    def world_size(self) -> int:
        return self._planner.locate()[1]

    @property
    def batch_sampler(self) -> BatchSamplerView:
        """Only what Lightning looks for here."""
        return BatchSamplerView(self._settings.batch_size, self._cursor.announce)

    @property
    def sampler(self) -> NoReturn:
        """Explains itself to code that would build another loader from this one's parts."""
        check_not_overfitting(not isinstance(self._settings.order, Sequential))
        raise AttributeError(
            "a stoker.Loader has no sampler: it shuffles, shards and resumes by itself. "
            "In place of sampler.set_epoch, call loader.set_epoch or nothing. In place of skip_first_batches, "
            "call accelerator.register_for_checkpointing(loader) before save_state and load_state."
        )

    @property
    def device(self) -> Any:
        """Where batches are put."""
        return self._target.device

    @property
    def dropped(self) -> int:
        """How many samples `remainder="drop"` leaves out of the latest epoch, over all ranks."""
        return self._planner.schedule(self._seed, self._cursor.next).dropped if self._dropped is None else self._dropped

    @property
    def errors(self) -> list[SampleError]:
        """The first failure of each sample that this rank has replaced."""
        return list(self._failed.values())

    @cached_property
    def _twins(self) -> "weakref.WeakSet[Loader]":
        return weakref.WeakSet()

    @cached_property
    def _order_name(self) -> str:
        return order_name(self._settings.order)

    @cached_property
    def _planner(self) -> Planner:
        given = self._settings
        return Planner(self._data, given.order, given.batch_size, given.remainder, given.rank, given.world_size)

    @cached_property
    def _target(self) -> Target:
        given = self._settings
        return target_for(given.to, given.device, given.dtype, given.memory_format)

    @cached_property
    def _pace(self) -> Pace:
        given, inline = self._settings, self._data.tree.root.cheap and self._timeout is None
        return pace_for(given.executor, given.workers, inline, given.prefetch_bytes)

    @cached_property
    def _maker(self) -> Delivery:
        given, collator = self._settings, self._collator(self._target)
        class_column = getattr(given.order, "class_column", None)
        maker = Maker(self._data, collator, given.on_error == "replace", class_column, self._pace.threads + 3)
        return Delivery(supplier_for(given.executor, maker, self._pace), collator, self._target)

    def _collator(self, target: Target | None = None) -> Collator:
        given = self._settings
        return Collator(self._data.schema, given.fields, given.collate, given.channels_first, target)

    def _twin(self, **changes: Any) -> Self:
        """A loader with these settings changed, and a cursor and workers of its own. It shares the stats and errors."""
        twin = copy.copy(self)
        twin._settings, twin._cursor = dataclasses.replace(self._settings, **changes), Cursor()
        self._twins.add(twin)
        return twin

    def _padded_batches(self) -> Iterator[Any]:
        """A loop for a consumer that removes the padding itself."""
        return Loop(self, padded=True)

    def _real_batches(self) -> Iterator[tuple[Any, int]]:
        """A loop whose batches hold only real rows, each with their count. One that has none comes whole."""
        return Loop(self, trimmed=True)

    def _deliverable(self, place: Place, padded: bool = False, may_pad: bool = False) -> Schedule:
        """The batches from `place` on, unless delivering them would lose rows or count some twice."""
        given = self._settings
        if by_the_job := given.rank is None and given.world_size != 1:
            check_job_exists()
        check_not_sharded_again(self.world_size, by_the_job)
        schedule = self._planner.schedule(self._seed, place)
        if padded or given.pads or schedule.world_size == 1:
            return schedule
        unpadded = schedule.unpadded()
        if unpadded is None and may_pad:
            return schedule
        if unpadded is None or (unpadded.uneven and self._target.one_shape):
            raise StokerError(
                f"{schedule.world_size} ranks cannot share the last rows of {len(self._data):,} without padding, since "
                + ("one would have an empty batch" if unpadded is None else "a sharding needs equal shapes")
                + ', and padding would be counted like real rows. Add "valid" to fields, and leave out the rows where '
                'it is False. Or pass remainder="fill" or "drop", or world_size=1 to give each rank all the rows.'
            )
        return unpadded

    def _seek(self, epoch: int, n: int) -> None:
        """Make the next loop start at batch `n` of an epoch."""
        position = self._deliverable(Place(epoch), may_pad=True).starts.item(n) if n else 0
        self._cursor.move(Place(epoch, position))

    def _state(self) -> State:
        epoch, position = self._cursor.delivered
        # A position belongs to the job that reached it, which may have ended since.
        if not position:
            self._planner.locate()
        size, drops = self._planner.global_size, self._settings.remainder == "drop"
        fingerprint = self._planner.fingerprint()
        return State(self._seed, epoch, position, size, drops, self._order_name, len(self._data), fingerprint)
