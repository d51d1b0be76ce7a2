"""Finding the model's columns in a table at serving: first as training's file was laid out, and then afresh."""

import os
import re
from dataclasses import replace
from typing import Any

from stoker.core.arguments import nearest
from stoker.core.errors import DataError, some
from stoker.tables.choices import Choices
from stoker.tables.opening import sheets_of
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet, renamed
from stoker.train.serving.recipe import LackingError, Recipe

_UNNAMED = re.compile("column_[0-9]+")
_LAYOUT = ("header", "names", "skip_rows", "separator", "sheet", "key", "header_rows", "footer_rows", "orient")


def options_of(recipe: Recipe) -> Options:
    return Options(**(recipe.table or {}).get("options", {}), version_1=recipe.version == 1)


def choices_of(recipe: Recipe) -> Choices:
    return Choices(**(recipe.table or {}).get("choices", {}))


def sheets_with(source: Any, recipe: Recipe, names: list[str]) -> tuple[list[Sheet], str | None]:
    """The sheets with just these columns, by the first way of reading that has them, and the files' folder."""
    failures = []
    for options in _ways(source, recipe, names):
        try:
            sheets, files = sheets_of(source, options, False)
            for sheet in sheets:
                found = _respelt(sheet, _names(sheet, recipe, names), names)
                sheet.cells = renamed(sheet.cells, found).select(names)
            return sheets, None if files is None else files.root
        except DataError as error:
            failures.append(error)
    # The first way's error may be about no more than a separator that this file does not use.
    raise failures[:2][-1]


def _ways(source: Any, recipe: Recipe, names: list[str]) -> list[Options]:
    given, choices = options_of(recipe), choices_of(recipe)
    unset: dict[str, Any] = dict.fromkeys(_LAYOUT)
    afresh = replace(given, **unset)
    # A stream can be read only once.
    if not isinstance(source, str | os.PathLike | list | tuple):
        return [afresh]
    if recipe.version < 3:
        return [afresh, replace(given, names=None)]
    # Rows are left out for what they hold, and never by count: the input may lack the title or the footer.
    afresh = replace(afresh, footer_rows=0 if given.footer_rows == 0 else None)
    alike = replace(afresh, **{"key": given.key, "orient": given.orient, **choices.options}, trained=choices)
    afresh = replace(afresh, trained=Choices(header=[(recipe.table or {}).get("header", names)]))
    if not choices.named:
        return [alike, afresh, replace(alike, header=False), replace(afresh, header=False)]
    turned = [replace(afresh, orient=orient) for orient in ("columns", "index") if ".json" in str(source).lower()]
    return [alike, afresh, *turned, *([replace(alike, skip_rows=given.skip_rows)] if given.skip_rows else [])]


def _names(sheet: Sheet, recipe: Recipe, names: list[str]) -> list[str]:
    """What training called the sheet's columns."""
    found, header = sheet.cells.column_names, (recipe.table or {}).get("header", [])
    if all(map(_UNNAMED.fullmatch, found)):
        by_place = options_of(recipe).names or (header and all(map(_UNNAMED.fullmatch, header)))
        return _by_position(sheet, header, names) if by_place else found
    renames = dict(zip(choices_of(recipe).replaced, header, strict=False))
    trained = [renames.get(name, name) for name in found]
    return trained if renames.keys() >= {*found} or not {*names} <= {*found} else found


def _by_position(sheet: Sheet, header: list[str], names: list[str]) -> list[str]:
    """Names for a file that has none. Without its label column, the others have moved."""
    needed = [name for name in header if name in names]
    for choice in (header, needed):
        if len(choice) == sheet.cells.num_columns:
            return choice
    raise DataError(
        f"{sheet.path} has {sheet.cells.num_columns} columns and no header. "
        f"It needs the {len(header)} of training, or only the model's {len(needed)}: {some(needed, 30)}."
    )


def _respelt(sheet: Sheet, found: list[str], names: list[str]) -> list[str]:
    """The header, with a needed name in place of the only one that differs from it by letter case."""
    found = list(found)
    for name in names:
        alike = [other for other in found if other.casefold() == name.casefold() and other not in names]
        if name not in found and len(alike) == 1:
            found[found.index(alike[0])] = name
    if lacking := [name for name in names if name not in found]:
        spare = [name for name in found if name not in names]
        raise LackingError(
            f"{sheet.path} lacks {some(map(repr, lacking), 30)}, which the model needs; "
            f"its columns are {some(found, 30)}.{nearest(lacking[0], spare)}"
        )
    return found
