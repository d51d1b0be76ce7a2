"""Columns of numbers and text: numbers as text, gaps, infinities, constants, and categories spelt in several ways."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker.core.errors import counted, some
from stoker.core.values import Array, Indices
from stoker.dataset.sources.tabular import Stray
from stoker.doctor.data.box_columns import are_objects, box_columns, without_objects
from stoker.doctor.data.checks.text import NUMERAL, are_numerals, variants
from stoker.doctor.data.labels import Labels, own_column, renumbering
from stoker.doctor.data.part import NAMED_IN_A_FIX, Part
from stoker.doctor.data.scanning.scan import INFINITE, NAN, NUMERALS, Scan, flags_of
from stoker.doctor.data.wording import keyword, quoted, verb
from stoker.doctor.report import Finding, Severity
from stoker.tables.numbers import IDENTIFIER

#: In fewer rows, a column may be constant by chance.
_LEAST_ROWS = 10
#: Text with more distinct values than this, and than a tenth of its rows, is not categories.
_FEW_CATEGORIES = 100

#: For each column, NAN, INFINITE and NUMERALS for each row.
Flags = dict[str, Array]


def check_columns(scan: Scan, after_steps: Flags | None) -> Iterator[Finding]:
    """With steps, gaps and text count only if they are still there `after_steps`."""
    part, flags, constant = scan.part, Flags(), []
    for name, seen in scan.columns.items():
        absent = (seen.codes > 0) & (seen.sizes[:, 0] == 0) if _is_single(scan, name) else False
        flags[name] = seen.flags | np.uint8(NAN) * absent
    numerals = [name for name in flags if len(scan.rows) and (flags[name][scan.rows] & NUMERALS).all()]
    # Boxes that span their picture's height all have one top, and need it.
    fixed = {*part.settled, *box_columns(part.raw)}
    for name, values in part.cheap.items():
        if classes := part.schema[name].classes:
            yield from _spellings(part, name, own_column(part, name))
        elif values.dtype.kind in "biuf":
            flags[name] = flags_of(values)
        else:
            column = own_column(part, name)
            codes, is_number = np.asarray(column.codes), are_numerals(column.names)
            flags[name] = np.uint8(NAN) * (codes < 0)
            numerals += [name] * bool(column.names and is_number.all())
            if _is_quantity(part, name) or any(isinstance(each, Stray) for each in column.names):
                yield from _words_among_numbers(part, name, column.names, codes, is_number, after_steps)
            yield from _spellings(part, name, column)
        judged = not classes and name in part.data.schema and name not in fixed
        # A held-out split must keep the columns that training has.
        judged = judged and (part.role != "held out" or name == part.label)
        if judged and len(values) >= _LEAST_ROWS and _is_constant(values):
            constant.append(name)
    if after_steps is not None:
        flags = after_steps
        numerals = [name for name in numerals if name in flags and (flags[name] & NUMERALS).any()]
    yield from _numerals(part, [name for name in numerals if _is_quantity(part, name)])
    if len(empty := np.flatnonzero(without_objects(part.raw))):
        # All that such a row tells is that its picture has no objects.
        flags = {name: each.copy() for name, each in flags.items()}
        for name in flags.keys() - part.pictures:
            flags[name][empty] &= ~np.uint8(NAN)
    for kind, flag in (("infinite", INFINITE), ("nan", NAN)):
        rows = {name: np.flatnonzero(each & flag) for name, each in flags.items() if (each & flag).any()}
        yield from _gaps(scan, kind, rows)
    yield from _constants(scan, constant)


def _is_quantity(part: Part, name: str) -> bool:
    """An identifier may well be digits kept as text."""
    return name == part.label or not IDENTIFIER.fullmatch(name.strip("_"))


def _is_constant(values: Array) -> bool:
    return values[0] is not None and bool(values[0] == values[-1]) and bool((values == values[:1]).all())


def _words_among_numbers(
    part: Part, name: str, names: list[Any], codes: Indices, is_number: Array, after_steps: Flags | None
) -> Iterator[Finding]:
    is_word = np.array([isinstance(each, str) for each in names], bool) & ~is_number
    rows = np.flatnonzero(np.append(is_word, False)[codes])
    numbers = int((codes >= 0).sum()) - len(rows)
    refused = any(isinstance(each, Stray) for each in names)
    mended = after_steps is not None and not refused and not (after_steps.get(name, np.zeros(1, int)) & NUMERALS).any()
    if not len(rows) or numbers <= len(rows) or mended:
        return
    words = [str(names[code]) for code in np.flatnonzero(is_word)]
    message = (
        f"Column {name!r}{part.where} holds {counted(numbers, 'number')}, and text in {counted(len(rows), 'row')}: "
        f"{quoted(words)}, first at {part.place(int(rows[0]))}."
    )
    data = part.variable
    values = f"[np.nan if x in {[*words, None]!r} else float(x) for x in {data}.column({name!r})]"
    if len(words) > NAMED_IN_A_FIX:
        values = f"[float(x) if re.fullmatch({NUMERAL.pattern!r}, str(x)) else np.nan for x in {data}.column({name!r})]"
    fix = "import re; " * (len(words) > NAMED_IN_A_FIX) + f"{data} = {data}.with_columns({keyword(name, values)})"
    yield Finding("numbers_as_text", "error" if refused else "warning", message, part.places(rows), fix)


def _numerals(part: Part, names: list[str]) -> Iterator[Finding]:
    if names:
        data = part.variable
        message = (
            f"{verb(len(names), 'Column', 'Columns')} {quoted(names)}{part.where} {verb(len(names), 'holds')} "
            "numbers as text, which cannot become a tensor."
        )
        fix = f"{data} = {data}.map(lambda s: {{k: np.asarray(v, float) for k, v in s.items()}}, reads={names!r})"
        yield Finding("numbers_as_text", "warning", message, part.places(np.arange(1)), fix)


def _spellings(part: Part, name: str, column: Labels) -> Iterator[Finding]:
    names, counts, is_label = column.names, column.counts, name == part.label
    if not is_label and (name in part.settled or len(names) > max(_FEW_CATEGORIES, part.length // 10)):
        return
    groups = variants(names, counts, bool(part.schema[name].classes))
    if not groups:
        return
    listed = (" and ".join(f"{names[n]!r} ({counts[n]:,})" for n in group[:3]) for group in groups[:3])
    more = f"; and {len(groups) - 3:,} more" * (len(groups) > 3)
    message = f"Column {name!r}{part.where} has values that differ only by case or spaces: {'; '.join(listed)}{more}."
    rarer = {n: group[0] for group in groups for n in group[1:]}
    data, usual = part.variable, {names[n]: names[first] for n, first in rarer.items()}
    if part.schema[name].classes:
        fix = _merging(part, name, usual)
    else:
        values = f"[{usual!r}.get(x, x) for x in {data}.column({name!r}).tolist()]"
        fix = f"{data} = {data}.with_columns({keyword(name, values)})"
    rows = np.flatnonzero(np.isin(np.asarray(column.codes), list(rarer)))
    # In character recognition, a and A are two classes.
    severity: Severity = "error" if is_label and any(len(each) > 1 for each in usual) else "warning"
    yield Finding("spelling", severity, message, part.places(rows), fix)


def _merging(part: Part, name: str, usual: dict[Any, Any]) -> str:
    """Code that merges classes, and keeps the held-out splits' numbers in step."""
    merged = f"[x for x in {part.variable}.schema[{name!r}].classes if x not in {list(usual)!r}]"
    others = (each for each in part.held_out if name in each.cheap and each.schema[name].classes)
    longer = "list(dict.fromkeys([*classes, *filter(None, names)]))"
    numberings = [(part, merged), *((each, longer) for each in others)]
    return "; ".join(renumbering(each, name, f"{usual!r}.get(x, x)", classes) for each, classes in numberings)


def _gaps(scan: Scan, kind: str, columns: dict[str, Indices]) -> Iterator[Finding]:
    if not columns:
        return
    part, rows = scan.part, np.unique(np.concatenate(list(columns.values())))
    listed = some((f"{name!r} ({len(own):,})" for name, own in columns.items()), 10)
    what = "an infinite value" if kind == "infinite" else "NaN or no value"
    message = f"{part.saying(rows, 'has', 'row')} {what}, in {listed}."
    among_objects = any(name in part.heavy and are_objects(part.raw, name) for name in columns)
    fix = part.leaving_out(kind, rows, sure=not among_objects)
    fix = (_filling(scan, columns) if kind == "nan" else None) or fix
    # Gaps are usual among a table's features, and a fault within an array or among the labels.
    usual = all(_is_feature(scan, name) for name in columns)
    severity: Severity = "warning" if kind == "nan" and usual else "error"
    yield Finding(kind, severity, message, part.places(rows), fix)


def _is_feature(scan: Scan, name: str) -> bool:
    part = scan.part
    is_one = name in scan.columns and (_is_single(scan, name) or part.schema[name].dtype == "str")
    return name != part.label and (name in part.cheap or is_one)


def _is_single(scan: Scan, name: str) -> bool:
    return scan.is_optional(name) and not are_objects(scan.part.raw, name)


def _filling(scan: Scan, columns: dict[str, Indices]) -> str | None:
    """A fix that keeps every row that it can: columns without any value go, and a table's other features are filled.

    Rows go only for gaps in a label, a box or an array. Other gaps, as among dates, are left to the user.
    """
    part, data = scan.part, scan.part.variable
    read = {name: part.length if name in part.cheap else len(scan.rows) for name in columns}
    empty = [name for name, rows in columns.items() if len(rows) == read[name] and name not in part.pictures]
    code = f"{data}.select(*(name for name in {data}.schema if name not in {empty!r}))" if empty else data
    features = [n for n in columns if n not in (*empty, *box_columns(part.raw), *part.settled) and _is_feature(scan, n)]
    # Held-out data is filled with the training split's values.
    fitted, unfilled = "data" if part.role == "held out" else data, set(features)
    for kind, strategy in (("f", "median"), ("T", "most_frequent")):
        if names := [name for name in features if name in part.cheap and part.dtype_kind(name) == kind]:
            code += f".transform(stoker.transforms.Impute({names!r}, {strategy!r}).fit({fitted}))"
            unfilled -= {*names}
    if unfilled:
        return f"{data} = {code}; " * (code != data) + part.leaving_out("nan", part.faulty["nan"], sure=False)
    if code == data:
        return None
    return f"{data} = {code}" if {*empty, *features} == {*columns} else f"{data} = stoker.doctor.without({code}, 'nan')"


def _constants(scan: Scan, names: list[str]) -> Iterator[Finding]:
    part, data = scan.part, scan.part.variable
    if names:
        listed = some((f"{name!r} is {quoted(part.cheap[name][:1].tolist())}" for name in names), 10)
        # Without its only class, a table of boxes would no longer say what they hold.
        spare = [name for name in names if name != part.label]
        fix = f"{data} = {data}.select(*(name for name in {data}.schema if name not in {spare!r}))"
        fix = fix if spare else f"print({data})"
        # Beside pictures or raw bytes, a constant such as their height is a description and no feature.
        severity: Severity = "note" if part.heavy and part.label not in names else "warning"
        yield Finding("constant", severity, f"In every row{part.where}, {listed}.", (), fix)
    if part.role == "held out" or len(scan.rows) < _LEAST_ROWS:
        return
    for name, seen in scan.columns.items():
        if seen.bounds is None or np.ptp(seen.sizes[scan.rows, 0]):
            continue
        if places := np.flatnonzero(seen.bounds[0] == seen.bounds[1]).tolist():
            message = (
                f"{name!r}{part.where} has the same value in all {len(scan.rows):,} rows that were read, "
                f"at {verb(len(places), 'position', 'positions')} {some(places)} of {seen.bounds.shape[1]}."
            )
            rest = f"np.delete(b[{name!r}], {places}, 1)"
            fix = f"{data} = {data}.map_batch(lambda b: {{{name!r}: {rest}}}, reads={name!r})"
            yield Finding("constant", "warning", message, (), fix)
