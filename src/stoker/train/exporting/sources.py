"""What a source's columns hold, and which of its reader's options change their values."""

import re
from dataclasses import asdict, replace
from types import MethodType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stoker.columns.kinds import Image, Kind, Mask, Plain, Sequence, Volume
from stoker.core.errors import StokerError
from stoker.core.protocols import describe
from stoker.core.redaction import redacted
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Tabular
from stoker.kernels.codecs.options import DEFAULTS
from stoker.readers import npy
from stoker.readers.dicom.sources import Frames, Volumes
from stoker.readers.foreign import Foreign
from stoker.readers.foreign.huggingface import HuggingFace
from stoker.readers.images import ImageFiles
from stoker.readers.ndarrays.by_file import ByFile
from stoker.readers.ndarrays.source import ArraySource
from stoker.readers.nifti import Scans
from stoker.readers.tfrecord import TFRecords
from stoker.readers.webdataset import Tars
from stoker.tables.choices import Spelling
from stoker.train.exporting.foreign_pictures import as_opened
from stoker.train.serving.recipe import Column, Recipe

_ARRAY_OPTIONS = ("unpack", "times", "axes", "encoding")
_PIXEL_OPTIONS = ("exif", "background", "pages", "bands")
_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]")
_NUMERAL = r"^(\+[0-9.]+|-?0[0-9][0-9.]*|-?[0-9]*\.[0-9]*0|-?[0-9.]+[eE][-+]?[0-9]+|-?[0-9]{16,})$"


def recipe_of(leaf: Leaf, names: tuple[str, ...]) -> Recipe:
    """A recipe that reads these columns, and has no steps yet."""
    source, reader = leaf.source, reader_of(leaf.source, names)
    if isinstance(source, Foreign):
        _check_untransformed(source._obj)
    columns = {name: _spelt(Column(_any_size(leaf.schema[name]), reader is not None), leaf, name) for name in names}
    if isinstance(source, Foreign):
        return as_opened(Recipe(columns), source)
    if isinstance(source, HuggingFace):
        columns |= {n: replace(columns[n], mode="index") for n in names if source._modes.get(n) == "index"}
    if not isinstance(source, Tabular):
        return Recipe(columns, reader=reader, pixels=pixels_of(source))
    table, options = source.table, source.table.options
    for name in names:
        spelling = vars(table.spellings.get(name, Spelling()))
        columns[name] = replace(columns[name], **spelling, missing_values=list(options.missing_values))
    formats = {name: (dtype.metadata or {}).get("format") for name, dtype in (options.types or {}).items()}
    saved = {**vars(options), "columns": None, "types": {name: text for name, text in formats.items() if text}}
    del saved["version_1"], saved["trained"]
    choices = replace(table.choices, header=[list(map(redacted, row)) for row in table.choices.header])
    return Recipe(columns, table={"options": saved, "header": table.header, "choices": asdict(choices)})


def is_day_first(node: Node, name: str) -> bool | None:
    """Whether a raw column of dates was written as 31/01/2024 or as 01/31/2024; None if as neither."""
    leaf = next((one for one in node.walk() if isinstance(one, Leaf) and name in one.schema), None)
    if leaf is None:
        return None
    if isinstance(leaf.source, Tabular) and (form := leaf.source.table.spellings.get(name, Spelling()).dates):
        return {"%d": True, "%m": False}.get(form[:2])
    cells = leaf.stored(name) if leaf.schema[name].dtype == "str" else None
    for found in filter(None, (_DAY_AND_MONTH.match(cell or "") for cell in (() if cells is None else cells))):
        if max(int(found[1]), int(found[2])) > 12:
            return int(found[1]) > 12
    return None


def with_file_columns(recipe: Recipe, node: Beside) -> Recipe:
    """`read_dicom` keeps tags and spacing in memory beside the pixels, but they come from the files too."""
    first = node.parents[0]
    scans = first.source if isinstance(first, Leaf) else None
    if not isinstance(scans, Frames | Volumes):
        return recipe
    reader = reader_of(scans, ()) or {}
    reader["options"]["tags"] = [name for name in recipe.columns if name not in scans.columns()]
    return replace(recipe, reader=reader, columns={n: replace(c, in_files=True) for n, c in recipe.columns.items()})


def with_any_length(recipe: Recipe, name: str, axis: int) -> Recipe:
    """Let a raw column have any size on an axis where training's rows only happened to agree."""
    shape = recipe.columns[name].kind.shape if name in recipe.columns else None
    if not shape or axis >= len(shape):
        return recipe
    return _with_kind(recipe, name, replace(recipe.columns[name].kind, shape=(*shape[:axis], None, *shape[axis + 1 :])))


def with_declared_kind(recipe: Recipe, name: str, declared: Kind) -> Recipe:
    """Raw arrays that are cast as pictures or sequences may come in other sizes, and pictures as files."""
    untouched = name in recipe.columns and all("cast" in step and name not in step["cast"] for step in recipe.steps)
    if not untouched or declared.shape is not None:
        return recipe
    raw = recipe.columns[name].kind
    if isinstance(declared, Image) and type(raw) is Plain and raw.shape and len(raw.shape) in (2, 3):
        return _with_kind(recipe, name, Image((None, None, (*raw.shape, 1)[2]), raw.dtype))
    return with_any_length(recipe, name, 0) if isinstance(declared, Sequence) else recipe


def with_decoded_pictures(recipe: Recipe, name: str) -> Recipe:
    """Files' contents that are cast as pictures may come as files or as pixels too."""
    pixels = {option: getattr(DEFAULTS, option) for option in _PIXEL_OPTIONS}
    if recipe.pixels not in (None, pixels) or name not in recipe.columns:
        return recipe
    return _with_kind(replace(recipe, pixels=pixels), name, Image((None, None, 3), "uint8"))


def _check_untransformed(dataset: Any) -> None:
    """Raw pictures would go to the model without the crop that a torch dataset gave them."""
    if callable(transform := getattr(dataset, "transform", None)) and not isinstance(transform, MethodType):
        raise StokerError(
            f"cannot export {describe(transform)}, the transform of the {type(dataset).__name__}: it is Python code, "
            "and a bundle holds none. Leave it out, and apply built-in steps to the result of from_dataset."
        )
    # torch's ConcatDataset and Subset keep theirs under these names.
    for inner in getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else []):
        _check_untransformed(inner)


def _with_kind(recipe: Recipe, name: str, kind: Kind) -> Recipe:
    return replace(recipe, columns={**recipe.columns, name: replace(recipe.columns[name], kind=kind)})


def is_in_memory(node: Node) -> bool:
    return isinstance(node, Leaf) and type(node.source) is Arrays


def reader_of(source: Any, names: tuple[str, ...]) -> dict[str, Any] | None:
    options: dict[str, Any]
    match source:
        case ImageFiles():
            name, options = "read_images", {"mode": source.mode, "fast_decode": source.fast_decode, "labels": False}
        case Frames() | Volumes():
            name, options = "read_dicom", source.options()
        case Scans():
            name, options = "read_nifti", source.options()
        case ArraySource():
            name = "read_npy" if source.survey.__module__.startswith(npy.__name__) else "read_hdf5"
            images = [column for column in names if column in source.pictures.names]
            options = {"columns": names, "sample": "file" if isinstance(source, ByFile) else "row"}
            options |= {key: value for key, value in vars(source.survey).items() if key in _ARRAY_OPTIONS}
            options |= {"images": images, "channels": source.pictures.channels} if images else {}
        case _:
            return None
    return {"name": name, "options": options}


def pixels_of(source: Any) -> dict[str, Any] | None:
    has_pictures = any(isinstance(kind, Image | Volume) for kind in source.schema.values())
    if not has_pictures or not isinstance(source, ImageFiles | HuggingFace | TFRecords | Tars):
        return None
    options = source.options if isinstance(source, ImageFiles | HuggingFace) else source.decoding.pixels
    return {name: getattr(options, name) for name in _PIXEL_OPTIONS}


def _any_size(kind: Kind) -> Kind:
    """Training's pictures may happen to be of one size, which a later step may not need."""
    if not isinstance(kind, Image | Volume | Mask) or not kind.shape:
        return kind
    channels = () if isinstance(kind, Mask) else kind.shape[-1:]
    return replace(kind, shape=(*[None] * (len(kind.shape) - len(channels)), *channels))


def _spelt(column: Column, leaf: Leaf, name: str) -> Column:
    """The column with the `numerals` and `spaces` that its text shows."""
    kind = leaf.schema[name]
    if (kind.dtype, kind.shape) != ("str", ()):
        return column
    if (values := leaf.stored(name)) is None:
        return replace(column, spaces=True)
    cells = pa.array(set(values.tolist()), pa.large_string())
    numerals, spaces = (pc.any(pc.match_substring_regex(cells, found)).as_py() for found in (_NUMERAL, r"^\s|\s$"))
    return replace(column, numerals=bool(numerals), spaces=bool(spaces))
