"""The `height` and `width` columns, from the files' headers. They are kept, for as long as a file does not change."""

import numpy as np

from stoker.core.errors import DataError, Refusal, counted, warn
from stoker.core.progress import progress
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.kernels.codecs.page import turned_size
from stoker.kernels.codecs.picture_file import opened
from stoker.readers.images.files import ImageFiles
from stoker.readers.images.jpeg_size import jpeg_size
from stoker.storage.cache.index_store import Entry, Index
from stoker.storage.remote.failures import OutageError
from stoker.storage.remote.pool import concurrently

_FORMAT = 1
_AT_ONCE = 256


def with_sizes(node: Node, pictures: ImageFiles, rows: Indices) -> Node:
    """Add the columns to a node whose pictures are these rows of `pictures`."""
    pages = node.stored("page") if pictures.options.pages == "rows" else None
    pages = np.zeros_like(rows) if pages is None else pages
    _, firsts, places = np.unique(rows * (pages.max(initial=0) + 1) + pages, return_index=True, return_inverse=True)
    sizes = _sizes(pictures, rows[firsts], pages[firsts])
    if len(damaged := rows[firsts][sizes[:, 0] == 0]):
        example = pictures.files.locate(int(damaged[0]))
        warn(f"{counted(len(damaged), 'picture')} cannot be opened, such as {example}. Their height and width are 0.")
    height, width = sizes[places].T.copy()
    return Beside(node, Leaf(Arrays({"height": height, "width": width})))


def _sizes(pictures: ImageFiles, rows: Indices, pages: Indices) -> Array:
    files, names = pictures.files, pictures.files.names(rows)
    entry = Entry.of_folder(("sizes", files.root), (_FORMAT, pictures.mode, pictures.options))
    index = entry.load()
    known = {} if index is None else dict(zip(index.facts["keys"], index.arrays["rows"].tolist(), strict=True))
    keys = [f"{page}:{name}" for page, name in zip(pages.tolist(), names, strict=True)]
    # Each row is the file's size and tag, and then the picture's height and width.
    found = np.array([known.get(key, (0, 0, 0, 0)) for key in keys], np.uint64)
    versions = np.array([version or (0, 0) for version in files.place.versions(names)], np.uint64)
    new = np.flatnonzero((found[:, :2] != versions).any(axis=1) | (found[:, 2] == 0))
    if len(new):
        found[:, :2] = versions
        paths = files.paths(rows) if files.on_disk else None

        def size(at: int) -> tuple[int, int]:
            if paths and (jpeg := jpeg_size(paths[at])):
                return turned_size(jpeg[0], 1 if pictures.options.exif is False else jpeg[1])
            return _size(pictures, int(rows[at]), int(pages[at]))

        starts = range(0, len(new), _AT_ONCE)
        for start in progress(starts, f"Measuring the pictures in {files.root}", len(starts)):
            some = new[start : start + _AT_ONCE].tolist()
            found[some, 2:] = list(map(size, some)) if files.on_disk else concurrently(size, some)
        known.update(zip(keys, found.tolist(), strict=True))
        entry.save(Index({"keys": list(known)}, {"rows": np.array(list(known.values()), np.uint64)}))
    return found[:, 2:].astype(np.int64)


def _size(pictures: ImageFiles, row: int, number: int) -> tuple[int, int]:
    """Damage waits for its batch, where `on_error` applies."""
    options = pictures.options
    try:
        with opened(pictures.files.open(row), options, options.wants_stored_values(pictures.mode)) as pages:
            page = pages[number]()
    except Refusal as error:
        raise Refusal(f"cannot read {pictures.files.locate(row)}: {error}") from None
    except OutageError:
        raise
    except DataError:
        return 0, 0
    return turned_size(page.size, 1 if options.exif is False else page.orientation)
