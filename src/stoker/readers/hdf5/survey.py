"""Finding an HDF5 file's datasets, and the quickest right way to read each."""

import math
import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.readers.format import Format
from stoker.readers.hdf5.alike import Alike
from stoker.readers.hdf5.chunks import Chunked, can_undo
from stoker.readers.hdf5.conventions import Scales, attributes_of, interpret
from stoker.readers.hdf5.format import HDF5
from stoker.readers.hdf5.matlab import arrange
from stoker.readers.hdf5.through_h5py import ThroughH5py, opened
from stoker.readers.hdf5.walk import members
from stoker.readers.ndarrays.columns import Block, Contents
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans

_MANY_ROWS_A_CHUNK = 8


@dataclass(frozen=True)
class Hdf5Survey:
    """The arguments of `read_hdf5` that bear on what a file's columns are."""

    format: ClassVar[Format] = HDF5

    unpack: bool
    times: bool
    axes: str | None
    encoding: str
    wanted: tuple[str, ...] | None
    images: tuple[str, ...]
    by_row: bool

    def options(self) -> dict[str, Any]:
        return {"unpack": self.unpack, "times": self.times, "axes": self.axes, "encoding": self.encoding}

    def __call__(self, file: Spans) -> Contents:
        contents, alike = Contents(file, self.encoding), Alike(file, self)
        if blocks := alike.blocks():
            for name, block in blocks.items():
                columns = contents.add(name, block)
                if isinstance(block, Chunked) and block.filters:
                    _advise(contents, columns, name, block.shape, block.sides[0])
        else:
            self._ask_h5py(contents)
            alike.remember(contents)
        return contents

    def _ask_h5py(self, contents: Contents) -> None:
        h5py, file = require("h5py", "hdf5"), contents.file
        with opened(file) as root:
            if root.mode != "r":
                raise DataError(f"{file.name} is open for writing, so it may be incomplete. Close it first.")
            described, scales = {}, Scales()
            for name, item in [("", root), *members(h5py, root, self.wanted or ())]:
                if item is None:
                    contents.unread[name] = "it is a link to something that is missing"
                    continue
                if h5py.h5a.get_num_attrs(item.id):
                    described[name] = attributes_of(item, scales)
                if isinstance(item, h5py.Group):
                    continue
                try:
                    _add(h5py, contents, root, name, item)
                except (TypeError, ValueError) as error:
                    contents.unread[name] = f"h5py cannot read its type ({error})"
        if self.unpack:
            interpret(contents, described, self.times, self.images)
        arrange(contents, described, self.axes, self.wanted, self.images, self.by_row)


def _add(h5py: Any, contents: Contents, root: Any, name: str, dataset: Any) -> None:
    if dataset.shape is None:
        contents.unread[name] = "it is empty"
        return
    options = dataset.id.get_create_plist()
    layout = options.get_layout()
    is_virtual = layout == h5py.h5d.VIRTUAL
    filters = [options.get_filter(position) for position in range(options.get_nfilters())]
    is_here = dataset.id.fileno == root.id.fileno and not is_virtual and not options.get_external_count()
    linked = [] if is_here else _linked_files(root, dataset)
    chain = tuple(f[0] for f in filters) if layout == h5py.h5d.CHUNKED else None
    block = None if linked or is_virtual else _direct(h5py, contents.file, root, name, dataset, chain)
    names = contents.add(name, block or ThroughH5py(contents.file, name, dataset.shape, dataset.dtype))
    contents.linked += filter(os.path.exists, linked)
    # HDF5 would give the fill value for all that is in a missing file.
    problems = [f"its values are in {path}, which is missing" for path in linked if not os.path.exists(path)]
    problems += _missing_sources(h5py, dataset) if is_virtual and not problems else ()
    problems += filter(None, (_missing_codec(h5py, number, label) for number, _, _, label in filters))
    if problems:
        contents.blocked.update(dict.fromkeys(names, problems[0]))
    if filters:
        _advise(contents, names, name, dataset.shape, dataset.chunks[0])


def _advise(contents: Contents, columns: list[str], name: str, shape: tuple[int, ...], rows: int) -> None:
    if len(shape) > 2 and min(rows, shape[0]) >= _MANY_ROWS_A_CHUNK:
        advice = (
            f"{name} is compressed {rows:,} rows at a time, so shuffled reads are slow. "
            "Use cache(), or Shuffled(block=...)."
        )
        contents.slow.update(dict.fromkeys(columns, advice))


def _direct(
    h5py: Any, file: Spans, root: Any, name: str, dataset: Any, filters: tuple[int, ...] | None
) -> Block | None:
    """A way round h5py, if the stored bytes are just those of a NumPy array. Only chunks have `filters`."""
    dtype = dataset.dtype
    if dtype.hasobject or dtype.shape or 0 in dataset.shape:
        return None
    if dataset.id.get_type() != h5py.h5t.py_create(dtype, logical=True):
        return None
    if filters is not None:
        # Older libraries lack the chunk walk, or leave a user block out of its offsets.
        walks = hasattr(dataset.id, "chunk_iter")
        sound = h5py.version.hdf5_version_tuple >= (1, 14, 4) or not root.userblock_size
        # HDF5 misplaces the chunks of an extensible array that grows along a later axis. Old headers have none.
        most = dataset.maxshape
        grows_later = most.count(None) == 1 and most[0] is not None
        sound &= not grows_later or h5py.h5o.get_info(dataset.id).hdr.version == 1
        return Chunked.of(file, name, dataset, filters) if walks and sound and can_undo(filters) else None
    written = dataset.id.get_storage_size() == math.prod(dataset.shape) * dtype.itemsize
    offset = dataset.id.get_offset() if written else None
    return None if offset is None else Flat(file, offset, dataset.shape, dtype)


def _linked_files(root: Any, dataset: Any) -> list[str]:
    """The other files that hold the dataset's values."""
    home = dataset.file.filename
    paths = [] if dataset.id.fileno == root.id.fileno else [home]
    paths += [os.path.abspath(name) for name, _, _ in dataset.external or ()]
    names = {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else set()
    # A name with % is a pattern.
    return sorted(paths + [_source_path(home, name) for name in names if "%" not in name])


def _source_path(home: str, name: str) -> str:
    """The first of the places in which HDF5 looks for a virtual dataset's source."""
    places = [os.path.join(os.path.dirname(home), part) for part in (name, os.path.basename(name))] + [name]
    return next(filter(os.path.exists, places), places[0])


def _missing_sources(h5py: Any, dataset: Any) -> Iterator[str]:
    """HDF5 would give the fill value for a source that its file lacks, too."""
    for name, inner in sorted({(source.file_name, source.dset_name) for source in dataset.virtual_sources()}):
        if "%" not in name + inner:
            with (
                nullcontext(dataset.file)
                if name == "."
                else h5py.File(_source_path(dataset.file.filename, name)) as file
            ):
                if file.get(inner) is None:
                    yield f"its values are in {inner!r} of {file.filename}, which is missing"


def _missing_codec(h5py: Any, number: int, label: bytes) -> str | None:
    if h5py.h5z.filter_avail(number):
        return None
    what = f"it is compressed with {label.decode(errors='replace').partition(';')[0] or 'a codec'} (filter {number})"
    try:
        require("hdf5plugin", "hdf5")
    except ModuleNotFoundError as error:
        return f"{what}, and {error}"
    return None if h5py.h5z.filter_avail(number) else f"{what}, which neither h5py nor hdf5plugin has"
