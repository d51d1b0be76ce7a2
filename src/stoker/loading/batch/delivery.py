"""Taking a batch from NumPy columns to the framework, device and form that the consumer asked for."""

from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np

from stoker.core.errors import SampleError
from stoker.core.nested import UNCHANGING
from stoker.core.values import Batch
from stoker.core.work import Crew
from stoker.devices.target import Target
from stoker.loading.batch.collate import Collator
from stoker.loading.batch.making import Made, when
from stoker.loading.plan.schedule import Job


class Supplier(Protocol):
    """Makes a job's columns, here or in another process."""

    def make(self, job: Job, crew: Crew | None = None) -> Made: ...

    def close(self) -> None: ...


class Delivery:
    """`make` gives the finished batch, or one that `Made.arrive` finishes on the consumer's thread."""

    def __init__(self, supplier: Supplier, collator: Collator, target: Target) -> None:
        self.supplier, self.target = supplier, target
        self._arrange, self._on_host, self._batch_axes = collator.arranger(), collator.lengths, collator.batch_axes
        self._pictures = collator.pictures if target.dtype or target.turns or target.normalises else ()
        self._documents, self.adds_valid = collator.documents, collator.adds_valid
        self._converts = type(target) is not Target
        self._special = {*self._on_host, *self._batch_axes}

    def make(self, job: Job, crew: Crew | None = None) -> Made:
        made, target = self.supplier.make(job, crew), self.target
        if self._converts:
            self._send(made.batch, job)
        if target.waits:
            made.work.enter("to the device")
            made.arrive = partial(self._receive, made.batch, target.mark())
        else:
            made.batch = self._finish(made.batch)
        made.work.enter("collate")
        return made

    def _send(self, columns: Batch, job: Job) -> None:
        target, convert, special = self.target, self.target.convert, self._special
        for name, values in columns.items():
            try:
                if type(values) is np.ndarray and convert is not None and name not in special:
                    columns[name] = convert(values)
                elif name in self._on_host:
                    columns[name] = target.on_host(values)
                elif not self._stays(name, values):
                    columns[name] = target.send(values, self._batch_axes.get(name, 0))
            except TypeError as error:
                raise SampleError(f"cannot deliver {name!r}{when(job)}: {error}", step="collate") from error
        if target.put_together is not None:
            names = [name for name, values in columns.items() if type(values) is np.ndarray and name not in special]
            columns.update(zip(names, target.put_together([columns[name] for name in names]), strict=True))

    def _receive(self, columns: Batch, mark: Any) -> Any:
        crossing = {name: part for name, part in columns.items() if not self._stays(name, part)}
        return self._finish({**columns, **self.target.receive(crossing, mark)})

    def _stays(self, name: str, values: Any) -> bool:
        """Lengths, text and documents never go to the device."""
        if type(values) is list:
            is_text = bool(values) and isinstance(values[0], str | bytes)
            return is_text or name in self._documents or _are_plain_lists(values)
        return name in self._on_host

    def _finish(self, columns: Batch) -> Any:
        for name in self._pictures:
            if name in columns:
                columns[name] = self.target.finish(columns[name])
        return columns if self._arrange is None else self._arrange(columns)


def _are_plain_lists(values: list[Any]) -> bool:
    """Whether each sample has a list without arrays, such as its words."""
    return set(map(type, values)) == {list} and UNCHANGING.issuperset(map(type, chain.from_iterable(values)))
