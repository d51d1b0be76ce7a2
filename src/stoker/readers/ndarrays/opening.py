"""From a reader's arguments to its dataset."""

import codecs
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.values import evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.readers.format import Format
from stoker.readers.lost_shards import check_none_lost
from stoker.readers.ndarrays.by_file import ByFile
from stoker.readers.ndarrays.by_row import ByRow
from stoker.readers.ndarrays.columns import Survey
from stoker.readers.ndarrays.pictures import Pictures
from stoker.readers.paths import Paths
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.shard_files import find_shards
from stoker.storage.files.split_folders import find_samples
from stoker.storage.files.split_names import by_split

Names = str | Sequence[str] | None

_NAMES_LOOKED_AT = 256


def find_arrays(source: Where, wanted: FileType, sample: str | None, local_copy: bool) -> Files:
    files = (find_shards if sample == "row" else find_samples)(source, wanted, local_copy)
    if sample != "row" and len(files) > 1 and _named_for_splits(files):
        # Only for its refusal, since samples keep the order of their names as text.
        find_shards(source, wanted)
    check_none_lost(source, files, wanted)
    return files


def _named_for_splits(files: Files) -> bool:
    """As train.npz and test.npz are."""
    rows = evenly_spread(len(files), _NAMES_LOOKED_AT)
    return bool(by_split(name.rpartition("/")[2] for name in files.names(rows)))


def open_arrays(
    files: Files,
    survey: Survey,
    columns: Names,
    sample: str,
    images: Names,
    channels: str | None,
    by_file: type[ByFile] = ByFile,
) -> Dataset:
    one_of("sample", sample, ("row", "file"))
    one_of("channels", channels, ("first", "last", None))
    if channels is not None and not images:
        raise ValueError("channels says how the columns in images= are stored. Name them there.")
    wanted = None if columns is None else names_of("columns", columns)
    pictures = Pictures(names_of("images", images) if images else (), channels)
    if sample == "row":
        return Dataset(ByRow(files, survey, wanted, pictures))
    source = by_file(files, survey, wanted, pictures)
    if "path" in source.schema:
        raise DataError(f"the files in {files.root} hold an array named 'path'. Leave it out with columns=.")
    return Dataset(Beside(Leaf(source), Leaf(Paths(files))))


def version_1_arrays(format: Format, source: Where, options: dict[str, Any]) -> Dataset:
    """As stoker 0.1 read them, for the bundles that it exported."""
    if options.get("sample") != "file":
        # A list keeps the files in the order of their names' characters, with part 10 before part 2.
        files = find_files(source, format)
        source = files.paths(np.arange(len(files)))
    return format.reader(source, **options | {"encoding": "utf-8:backslashreplace"})


def check_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding.partition(":")[0])
    except LookupError:
        raise ValueError(f'encoding names a codec, such as "latin-1"; got {encoding!r}.') from None


def names_of(argument: str, given: str | Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} takes the names of arrays; got {given!r}.")
    return tuple(name.strip("/") for name in names)
