"""What the readers of TFRecord and tar files share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Mask
from stoker.columns.pending import Pending
from stoker.core.arguments import no_column, one_of
from stoker.core.errors import Refusal, warn
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.sources.masks import EncodedMasks, first_codings, read_with_fitted_masks
from stoker.kernels.codecs.options import AS_BANDS, PixelOptions
from stoker.kernels.encoded import Encoded
from stoker.readers.format import Format, Trained
from stoker.readers.lost_shards import check_none_lost
from stoker.readers.paths import left_out_notes
from stoker.readers.picture_modes import MODES, image_kind, reader_mode
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.shard_files import find_shards
from stoker.storage.files.shards import Shards


@dataclass(frozen=True)
class Decoding:
    """How pictures are decoded, which of them are masks, which columns stay bytes, and what a missing value does."""

    mode: str | None
    masks: tuple[str, ...]
    raw: tuple[str, ...]
    missing: str
    pixels: PixelOptions

    def __post_init__(self) -> None:
        one_of("mode", self.mode, MODES)
        one_of("pages", self.pixels.pages, (None, "first", *AS_BANDS))
        self.pixels.check_mode(self.mode)

    @classmethod
    def as_trained(cls, trained: Trained, missing: str, raw: tuple[str, ...] = ()) -> "Decoding":
        return cls(reader_mode(trained.mode), (), raw, missing, trained.pixels)

    def check(self, columns: Collection[str], also_named: Sequence[str] = ()) -> None:
        for name in (*self.masks, *self.raw, *also_named):
            if name not in columns:
                raise no_column(name, columns)

    def picture_kind(self, name: str) -> Kind:
        return Mask((None, None)) if name in self.masks else image_kind(self.mode)

    def pictures(self, name: str, contents: list[bytes]) -> Pending:
        if name in self.masks:
            return Pending.of(EncodedMasks(contents, options=self.pixels), len(contents), True)
        return Pending.of(Encoded(contents, self.mode, options=self.pixels), len(contents))


class ShardedSource:
    """Rows that run through several files in turn, each of which has an index. A subclass gives `_heavy`."""

    schema: dict[str, Kind]
    #: Each file's first row, and then the number of rows.
    _firsts: Indices
    #: The columns that are held in memory.
    _cheap: dict[str, Array]

    def __init__(self, files: Files, decoding: Decoding, is_plain: Callable[[bytes], bool]) -> None:
        self._files, self.decoding, self._shards = files, decoding, Shards(files, is_plain)
        self.pixel_options = decoding.pixels

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        return read_with_fitted_masks(self._read, self.schema, self._codings, rows, names)

    def stored(self, name: str) -> Array | None:
        return self._cheap.get(name)

    def locate(self, row: int) -> str:
        return self._files.locate(int(self._shards_of(row)))

    def shard_bounds(self) -> Indices:
        return np.unique(self._firsts)

    def _read(self, rows: Indices, names: Sequence[str]) -> Batch:
        heavy = [name for name in names if name not in self._cheap]
        batch = self._heavy(rows, heavy) if heavy else {}
        for name in self._cheap.keys() & names:
            values = self._cheap[name][rows]
            batch[name] = values.tolist() if values.dtype.kind == "T" else values
        return {name: batch[name] for name in names}

    def _heavy(self, rows: Indices, names: list[str]) -> Batch:
        """The columns that are read from the files."""
        raise NotImplementedError

    def _opened(self, notes: list[str]) -> None:
        """Call this once `_read` works."""
        self.notes = [*self._shards.notes(), *left_out_notes(self._files), *notes]
        self._codings = first_codings(self._read, self.schema, len(self))

    def _shards_of(self, rows: Indices | int) -> Any:
        return self._firsts.searchsorted(rows, side="right") - 1

    @property
    def _place(self) -> str:
        """For messages."""
        return self._files.locate(0) if len(self._files) == 1 else self._files.root


def shard_files(source: Where, format: Format, local_copy: bool) -> Files:
    """The shards in the order of their numbers. Raises if one seems to be missing."""
    files = find_shards(source, format, local_copy)
    check_none_lost(source, files, format)
    return files


def served_files(source: Where, format: Format, trained: Trained) -> Files:
    """The shards that a bundle is given. Version 1 took part 10 before part 2."""
    return (find_files if trained.version == 1 else find_shards)(source, format)


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def check_alike(
    files: Files, everywhere: Sequence[Collection[str]], anywhere: Sequence[Collection[str]], needed: Collection[str]
) -> None:
    """Look for a column that every sample of one file has, and no sample of another. Empty files have no columns.

    A sample cannot do without one that is `needed`. Another is delivered as missing, which is right but suspicious.
    """
    holders = {name: file for file, names in reversed(list(enumerate(everywhere))) for name in names}
    gaps = [(name, file) for file, names in enumerate(anywhere) if names for name in sorted(holders.keys() - names)]
    if gaps:
        name, file = max(gaps, key=lambda gap: gap[0] in needed)
        message = (
            f"the files in {files.root} may not belong together: every sample of {files.name(holders[name])} has "
            f"{name!r}, and none of {files.name(file)} does. Read each kind by itself"
        )
        if name in needed:
            raise Refusal(f'{message}, or pass missing="drop" to leave those samples out.')
        warn(f"{message}, if so.")
