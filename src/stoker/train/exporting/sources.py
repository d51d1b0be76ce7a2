"""What a source's columns hold, and which of its reader's options change their values."""

import re
from dataclasses import asdict, replace

import pyarrow as pa
import pyarrow.compute as pc

from stoker.columns.kinds import Image, Kind, Mask, Plain, Sequence, Volume
from stoker.core.redaction import redacted
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.tabular import Tabular
from stoker.kernels.codecs.options import DEFAULTS
from stoker.readers.foreign.huggingface import HuggingFace
from stoker.readers.foreign.source import Foreign
from stoker.readers.saved_options import pixels_of, reader_of, saved_pixels
from stoker.tables.choices import Spelling
from stoker.train.exporting.foreign_datasets import as_opened
from stoker.train.serving.recipe import Column, Recipe

_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]")
_NUMERAL = r"^(\+[0-9.]+|-?0[0-9][0-9.]*|-?[0-9]*\.[0-9]*0|-?[0-9.]+[eE][-+]?[0-9]+|-?[0-9]{16,})$"


def recipe_of(leaf: Leaf, names: tuple[str, ...]) -> Recipe:
    """A recipe that reads these columns, and has no steps yet."""
    source, reader = leaf.source, reader_of(leaf.source, names)
    columns = {name: _spelt(Column(_any_size(leaf.schema[name]), reader is not None), leaf, name) for name in names}
    if isinstance(source, Foreign):
        return as_opened(Recipe(columns), source)
    if isinstance(source, HuggingFace):
        columns |= {n: replace(columns[n], mode="index") for n in names if source.modes.get(n) == "index"}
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
    leaf = next((one for one in node.all_of(Leaf) if name in one.schema), None)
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
    """A reader may keep columns in memory beside its source, such as DICOM's tags. They come from the files too."""
    first = node.parents[0]
    source = first.source if isinstance(first, Leaf) else None
    options_beside, reader = getattr(source, "options_beside", None), reader_of(source, ())
    if not options_beside or not reader:
        return recipe
    reader["options"] |= options_beside(list(recipe.columns))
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
    pixels = saved_pixels(DEFAULTS)
    if recipe.pixels not in (None, pixels) or name not in recipe.columns:
        return recipe
    return _with_kind(replace(recipe, pixels=pixels), name, Image((None, None, 3), "uint8"))


def _with_kind(recipe: Recipe, name: str, kind: Kind) -> Recipe:
    return replace(recipe, columns={**recipe.columns, name: replace(recipe.columns[name], kind=kind)})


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
