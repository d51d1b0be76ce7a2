"""Turning a batch's columns into the arrays that are delivered."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred, Stacked, realized_together
from stoker.columns.fields import arranger, names_in
from stoker.columns.kinds import Image, Kind, Plain, Volume
from stoker.columns.objects.outlines import Outlines, Padded
from stoker.columns.pad import Pad, Unpaddable
from stoker.columns.pending import Pending
from stoker.columns.rendering import Tone
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import no_column
from stoker.core.errors import DataError, Refusal
from stoker.core.nested import is_graph, parts_of
from stoker.core.values import Array, Batch, in_one_type, stacked
from stoker.dataset.nodes.node import Draw, Node, Read
from stoker.devices.target import Pixels, Target
from stoker.integrations.generators.users_code import UsersCode
from stoker.loading.batch.objects import is_text, padded_text
from stoker.loading.batch.structures import Unlike, gathered, is_structure
from stoker.loading.plan.schedule import Job
from stoker.loading.settings import Settings

_LENGTH = "_length"
_MADE = (np.ndarray, list)
_BY_BUCKET = 'Pass order=stoker.ByClass(column="bucket"), so that each batch has images of one size.'
ADDED = ("index", "valid")


class Mismatch(DataError):
    """The value in `slot` does not stack with the others."""

    def __init__(self, column: str, slot: int, detail: str) -> None:
        super().__init__(detail)
        self.column, self.slot = column, slot


class Collator:
    """Knows which columns a loader needs, and gives them their final form."""

    def __init__(self, schema: Schema, settings: Settings) -> None:
        fields, collate = settings.fields, settings.collate
        self._schema, self._channels_first = schema, settings.channels_first
        if collate is not None and not (isinstance(collate, Mapping) and all(map(callable, collate.values()))):
            raise TypeError('collate maps columns to functions, as in collate={"caption": stoker.Pad()}.')
        # A table may have thousands of columns of plain numbers, which need nothing.
        kinds = {name: kind for name, kind in schema.items() if type(kind) is not Plain or kind.dtype == "object"}
        self._custom: dict[str, Callable[..., Any]] = {n: kind.collate for n, kind in kinds.items() if kind.collate}
        self._custom |= {name: Pad() for name, kind in kinds.items() if is_text(kind)} | dict(collate or {})
        self.users = {name: UsersCode(fn) for name, fn in self._custom.items() if not isinstance(fn, Pad)}
        self._measured = {
            name + _LENGTH: name
            for name, function in self._custom.items()
            if isinstance(schema.kind(name).collate, Pad) or isinstance(function, Pad)
        }
        self.pictures = tuple([name for name, kind in kinds.items() if isinstance(kind, Image | Volume)])
        #: The columns whose samples do not lie along the first axis.
        self.batch_axes = {name: 1 for name, pad in self._custom.items() if isinstance(pad, Pad) and pad.time_major}
        #: Columns of free-form JSON and the like, which come as lists of what was stored.
        self.documents = {name for name, kind in kinds.items() if kind.dtype == "object" and name not in self._custom}
        turning = kinds.items() if self._channels_first else ()
        self._turned = {name for name, kind in turning if type(kind).channels_first is not Kind.channels_first}
        # The fused pass writes channels first at no cost. A volume that the user's code made is checked before that.
        self._fused_layout = self._turned.difference(schema.named(Volume) if schema.stale and self.pictures else ())
        self._normalises = self._turns = False
        self._late: set[str] = set()
        self._ignores_buckets = "bucket" in schema and settings.class_column != "bucket"
        self._names = None if fields is None else list(dict.fromkeys(names_in(fields)))
        self._fields = fields
        added = [name for name in (*ADDED, *self._measured) if self._names is None or name in self._names]
        self.lengths = {name: self._measured[name] for name in added if name in self._measured}
        self._adds_index, self.adds_valid = "index" in added, "valid" in added
        self._added = [name for name in added if name in ADDED]
        _refuse_clashes(self._added, schema)
        #: The dataset's columns that are delivered, and those that have to be read; None stands for all.
        self._columns = self._names and [name for name in self._names if name not in added]
        measuring = [*self.lengths.values(), *(name for name in self.lengths if name in schema)]
        self.wanted = None if self._columns is None else frozenset([*self._columns, *measuring])
        for name in self.wanted or ():
            schema.kind(name)

    def reader(self, node: Node) -> Read:
        """What reads the columns that batches are made of."""
        return node.reader(self.wanted)

    def arranger(self) -> Callable[[Batch], Any] | None:
        """What gives delivered columns the form of `fields`."""
        return None if self._fields is None else arranger(self._fields)

    def leave_to(self, target: Target) -> None:
        """Leave the last touches of images to a device that gives them itself."""
        self._normalises, self._turns = target.normalises, target.turns
        if self._normalises or self._turns:
            self._late = set(self._schema.named(Image)) - set(self._custom)

    def realize(self, batch: Batch) -> Batch:
        """Make the pixels of the delivered columns, in their final layout."""
        return self._realize(batch, batch if self._columns is None else self._columns)

    def _realize(self, batch: Batch, names: Iterable[str]) -> Batch:
        if self._schema.open:
            _refuse_clashes(self._added, batch)
        deferred = {}
        for name in names:
            values = batch.get(name)
            if values is None:
                raise no_column(name, [*batch, *self._schema])
            if isinstance(values, Outlines) and self._custom.get(name) == Pad():
                batch[name] = values.padded()
            elif type(values) not in _MADE and isinstance(values, Deferred):
                deferred[name] = values
            elif name in self._turned:
                batch[name] = self._laid_out(name, values)
        if deferred:
            batch.update(self._pixels(deferred))
        return batch

    def collate(self, batch: Batch, job: Job, replaced: list[int]) -> tuple[Batch, int]:
        """The columns that are delivered, and their size in bytes."""
        made: Batch = {}
        size, custom = 0, self._custom
        for name in batch if self._columns is None else self._columns:
            values = batch[name]
            if isinstance(values, np.ndarray) and name not in custom:
                made[name] = np.ascontiguousarray(values)
                size += values.nbytes
                continue
            if isinstance(values, Padded):
                made[name] = values.block
            elif name in custom:
                made[name] = self._apply(name, list(values), job.draw)
            else:
                made[name] = values if isinstance(values, Pixels) else self._stack(name, values)
            if isinstance(made[name], np.ndarray):
                size += made[name].nbytes
            elif name not in self.documents:
                whole = name not in self._custom and not isinstance(made[name], list)
                size += _bytes_in(made[name]) if whole else _loose_bytes(values)
        if self._adds_index:
            made["index"] = job.rows.copy()
            size += job.rows.nbytes
        if self.adds_valid:
            made["valid"] = valid_rows(job, replaced)
            size += len(job.rows)
        for name, column in self.lengths.items():
            function = self._custom[column]
            made[name] = (function if isinstance(function, Pad) else Pad()).lengths(batch[column])
            if name in batch and not np.array_equal(batch[name], made[name]):
                _refuse_clashes([name], batch)
        return made, size

    def _pixels(self, columns: dict[str, Any]) -> Batch:
        if not self._late and self._turned == self._fused_layout:
            return realized_together(columns, self._turned)
        late = {n: images for n, images in columns.items() if n in self._late and isinstance(images, Pending | Stacked)}
        tones = {}
        for name, images in late.items():
            columns[name], tones[name] = images.untoned() if self._normalises else (images, None)
        first = {name for name in columns if name in self._fused_layout and not (name in late and self._turns)}
        made = realized_together(columns, first)
        for name, values in made.items():
            if name in late:
                made[name] = self._for_the_device(late[name], values, tones[name], name in first)
            elif name in self._turned and name not in first:
                made[name] = self._laid_out(name, values)
        return made

    def _laid_out(self, name: str, values: Any) -> Any:
        work.enter("collate")
        if self._schema.stale and name in self.pictures:
            _check_channels_last(name, self._schema[name], np.shape(values[0]))
        return self._schema[name].channels_first(values)

    def _for_the_device(self, images: Pending | Stacked, array: Any, tone: Tone | None, first: bool) -> Any:
        """Pixels as they are before normalising, and in the layout that is cheapest to finish from."""
        if isinstance(array, list):
            return array if tone is None and first == self._channels_first else images.realize(self._channels_first)
        if tone is None:
            return Pixels(array, None, first == self._channels_first)
        work.enter("Normalize")
        scale, bias = tone(array.dtype, array.shape[-3 if first else -1])
        shape = (-1, 1, 1) if first else (-1,)
        # Normalising narrows it anyway, and MPS has no float64.
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return Pixels(array, (scale.reshape(shape), bias.reshape(shape)), first == self._channels_first)

    def _apply(self, name: str, values: list[Any], draw: Draw) -> Any:
        function = self._custom[name]
        if not isinstance(function, Pad):
            keys = partial(draw.keys, f"collate {name}")
            return self.users[name].run(lambda: function(list(values)), keys, draw.epoch, values)
        try:
            if is_text(self._schema.kind(name), values):
                return padded_text(function, values)
            return function(values, self._schema.kind(name).dtype)
        except Unpaddable as error:
            raise Mismatch(name, error.slot, error.detail) from None

    def _stack(self, name: str, values: list[Any]) -> Any:
        if type(values) is list and values and type(values[0]) is str:
            return values
        if name not in self.documents and is_structure(next((value for value in values if value is not None), None)):
            try:
                return gathered(values)
            except Unlike as error:
                detail = f"{error}\n  To get a list, pass collate={{{name!r}: list}}."
                raise Mismatch(name, error.slot, detail) from None
        if not all(isinstance(value, np.ndarray) for value in values):
            return stacked(values, f"column {name!r}")
        is_image = isinstance(self._schema.get(name), Image)
        forms = [(value.shape, value.dtype if is_image else None) for value in values]
        usual = Counter(forms).most_common(1)[0][0]
        for slot, form in enumerate(forms):
            if form != usual:
                raise Mismatch(name, slot, self._difference(name, values[slot], values[forms.index(usual)]))
        return np.stack(in_one_type(values, f"column {name!r}"))

    def _difference(self, name: str, odd: Array, usual: Array) -> str:
        if odd.shape == usual.shape:
            return f"is {odd.dtype}; the others are {usual.dtype}."
        if isinstance(self._schema.get(name), Image) and odd.ndim == usual.ndim == 3:
            (h, w), (height, width) = (a.shape[1:] if self._channels_first else a.shape[:2] for a in (odd, usual))
            if (h, w) != (height, width):
                advice = _BY_BUCKET if self._ignores_buckets else f"Add T.Resize(({height}, {width})), or a crop."
                return f"is {w}x{h}; the others are {width}x{height}.\n  {advice}"
        return (
            f"has shape {odd.shape}; the others have {usual.shape}.\n"
            f"  To pad a sequence, declare it with cast({name}=stoker.Sequence()). "
            f"To get a list, pass collate={{{name!r}: list}}."
        )


def valid_rows(job: Job, replaced: list[int]) -> Array:
    """Which of a job's rows are neither padding nor substitutes."""
    valid = np.empty(len(job.rows), bool)
    valid.fill(True)
    if replaced or job.real < len(valid):
        valid[job.real :] = valid[replaced] = False
    return valid


def _refuse_clashes(added: list[str], columns: Mapping[str, Any]) -> None:
    for name in added:
        if name in columns:
            raise DataError(f'batches add {name!r}, and a column has that name. Use rename({name}="{name}_").')


def _loose_bytes(values: Any) -> int:
    """The size of a column that is not delivered as one array. Text and other objects count as nothing."""
    return 0 if isinstance(values[0], str) else sum(map(_bytes_in, values))


def _bytes_in(value: Any) -> int:
    if type(value) is np.ndarray:
        return value.nbytes
    if type(value) is list and value and type(value[0]) is str:
        return 0
    parts = value.to_dict() if is_graph(value) else parts_of(value)
    if parts is not None:
        return sum(map(_bytes_in, parts.values()))
    try:
        return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)
    except RuntimeError:
        # A sparse tensor does not say.
        return 0


def _check_channels_last(name: str, kind: Kind, shape: tuple[int, ...]) -> None:
    has_channels = len(shape) == (4 if isinstance(kind, Volume) else 3)
    if has_channels and shape[0] in (1, 3) and min(shape[-2:]) > 4 and shape[-1:] != (kind.shape or ())[-1:]:
        raise Refusal(
            f"{name!r} has shape {shape} after map, which looks channels-first, but its last axis would be taken for "
            'the channels and moved first. Return it channels-last, or pass channels="last" to deliver it as it is. '
            f"If it has {shape[-1]} channels, say so: cast({name}=stoker.{type(kind).__name__}({shape}))."
        )
