"""Which samples are the same, within and across splits."""

import re

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Mask
from stoker.columns.pending import Pending
from stoker.core.errors import StokerError
from stoker.core.values import Array, Batch, Indices
from stoker.doctor.data.box_columns import box_columns
from stoker.doctor.data.checks.text import categories
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.digests import column_digests, combined, digest_of
from stoker.doctor.data.scanning.encoded import compared_pixels, content_of
from stoker.doctor.data.scanning.reading import decoding_of, files_in, visit
from stoker.doctor.data.scanning.scan import Scan
from stoker.storage.files.split_names import SPLIT_COLUMN
from stoker.tables.numbers import IDENTIFIER

#: More pictures than this with one glimpse share a blank border, and are told apart by their files' bytes.
_MOST_DECODED = 32
_FILE_NAME = re.compile(r".*\.(jpe?g|png|bmp|tiff?|webp|dcm|npy|nii(\.gz)?|wav|mp[34])", re.IGNORECASE)
#: Where rows with identifiers are this many times their distinct values, the other columns only describe the samples.
_DESCRIBED = 4
_ROWS_AT_ONCE = 64
_COUNTERS = ("__key__", "index", "")


def identifying_columns(part: Part) -> list[str]:
    """What a model would see of a sample: its pictures, or else all but its label, masks and identifiers."""
    if part.pictures:
        return list(part.pictures)
    names_files = any(_FILE_NAME.fullmatch(str(each)) for own in part.cheap.values() for each in own[:1])
    if (not part.heavy and (names_files or "path" in part.schema)) or box_columns(part.raw):
        # A label table. A file's name stands for its pixels, and tells rows apart.
        return [name for name in part.schema if name != part.label and not SPLIT_COLUMN.fullmatch(name)]
    ignored = {"path", part.label, *filter(SPLIT_COLUMN.fullmatch, part.schema), *part.schema.named(Mask)}
    return [name for name in part.schema if name not in ignored and not _is_identifier(part, name)]


def identities(scans: list[Scan], mirrored: bool = False) -> list[Array | None]:
    """For each scan, a digest of each of its `rows` that is equal for the same sample. None if nothing tells."""
    columns = [identifying_columns(scan.part) for scan in scans]
    shared = [name for name in columns[0] if all(name in own for own in columns)]
    if 2 * len(shared) > max(map(len, columns)):
        columns = [shared] * len(scans)
    if not all(columns):
        return [None] * len(scans)
    digests: list[Array] = [_digests(scan, names, mirrored) for scan, names in zip(scans, columns, strict=True)]
    if is_table_with_ids(scans[0].part) and _DESCRIBED * len(np.unique(digests[0])) <= len(digests[0]):
        return [None] * len(scans)
    return [*digests]


def is_table_with_ids(part: Part) -> bool:
    return not part.heavy and any(_is_identifier(part, name) for name in part.cheap)


def differing_columns(part: Part, rows: Indices, others: Indices) -> list[str]:
    """The columns in which any of these rows is not like its partner, apart from those that only name or number it."""

    def digests(name: str, rows: Indices) -> Array:
        if name in part.cheap:
            return column_digests(part.cheap[name][rows])
        pieces = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        batches = (part.raw.tree.read(piece, name) for piece in pieces)
        return np.array([digest_of(value) for batch in batches for value in realized(batch[name])], np.uint64)

    def differs(name: str) -> bool:
        try:
            return bool((digests(name, rows) != digests(name, others)).any())
        except StokerError:
            return True

    ignored = {"path", *part.pictures, *part.settled}
    names = (name for name in part.schema if name not in ignored and len(rows))
    return [name for name in names if differs(name) and (name == part.label or not _is_identifier(part, name))]


def confirm_glimpses(scans: list[Scan]) -> None:
    """Where pictures agree in the patch that the scan saw, replace its digest with one of the whole."""
    glimpsed = [(scan, name) for scan in scans for name, seen in scan.columns.items() if seen.glimpsed]
    if not glimpsed:
        return
    every = np.concatenate([scan.columns[name].digests[scan.rows] for scan, name in glimpsed])
    every.sort()
    repeated, extra = np.unique(every[1:][every[1:] == every[:-1]], return_counts=True)
    del every
    for scan, name in glimpsed:
        seen = scan.columns[name]
        rows = scan.rows[is_among(seen.digests[scan.rows], repeated)]
        crowded = extra[repeated.searchsorted(seen.digests[rows])] >= _MOST_DECODED
        _digest_whole(scan, name, rows[crowded], decoded=False)
        _digest_whole(scan, name, rows[~crowded], decoded=True)


def is_among(values: Array, ordered: Array) -> Array:
    """`np.isin` against sorted values, in a third of the memory."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def _digest_whole(scan: Scan, name: str, rows: Indices, decoded: bool) -> None:
    digests = scan.columns[name].digests

    def whole(item: str | bytes, pictures: Pending) -> object:
        content = content_of(item)
        return compared_pixels(content, decoding_of(pictures)) if decoded else content

    def task(piece: Indices, batch: Batch) -> int:
        items = files_in(batch[name])
        values = (whole(item, batch[name]) for item in items) if items else realized(batch[name])
        digests[piece] = [digest_of(value) for value in values]
        return 0

    for row in visit(scan.part.raw, [name], rows, task, "Comparing pictures"):
        digests[row] = digest_of([id(scan), row])


def _digests(scan: Scan, names: list[str], mirrored: bool) -> Array:
    total = None
    for name in names:
        if seen := scan.columns.get(name):
            own = (seen.mirrored if mirrored and seen.mirrored is not None else seen.digests)[scan.rows]
        elif name == "path":
            own = column_digests(np.array(scan.part.paths(scan.rows), object))
        else:
            own = column_digests(scan.part.cheap[name][scan.rows])
        total = own if total is None else combined(total, own)
    return np.asarray(total)


def _is_identifier(part: Part, name: str) -> bool:
    values = part.cheap.get(name)
    named = name in _COUNTERS or IDENTIFIER.fullmatch(name)
    return values is not None and bool(named) and len(categories(values)[0]) > 0.9 * len(values)
