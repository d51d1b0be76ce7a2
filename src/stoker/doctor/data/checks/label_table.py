"""Matching a label table to the files by name: files without rows, rows without files, and labels that disagree."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from stoker.core.errors import DataError, counted, some
from stoker.core.values import Indices, evenly_spread
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, Matches, match
from stoker.dataset.joining.row_names import row_names
from stoker.doctor.data.box_columns import box_columns
from stoker.doctor.data.labels import column_of, guessed_label, own_column
from stoker.doctor.data.part import Labelling, Part
from stoker.doctor.data.scanning.identity import differing_columns
from stoker.doctor.data.wording import quoted
from stoker.doctor.report import Finding, Severity
from stoker.tables.numbers import IDENTIFIER

#: Where more than this share of the files have several rows, that is how the table is meant.
_GATHERED = 0.2
_MOST_CANDIDATES = 12
_ROWS_PROBED = 500


def match_table(parts: list[Part], table: Part, on: str | None) -> list[Finding]:
    """Give each part its `labelling`, and the table its label."""
    if lacking := [part for part in parts if "path" not in part.schema]:
        columns = some(lacking[0].schema)
        raise DataError(f"a label table is matched to the column 'path', but the columns are {columns}.")
    files = [_Files(part) for part in parts]
    on = on or _guessed_key(table, files)
    if on is None:
        message = f"No column of {table.name} names any of the files, such as {files[0].paths[0]!r}."
        return [Finding("files_without_rows", "error", message, [table.name], "print(table, data.column('path')[:5])")]
    names, fields = row_names(table.raw.tree.root, on)
    table.label, table.settled = table.label or guessed_label(table, tuple(fields)), tuple(fields)
    matches = [each.match(names) for each in files]
    findings = [found for each, own in zip(files, matches, strict=True) for found in each.meet(table, on, names, own)]
    spare = np.flatnonzero(np.all([found.files == MISSING for found in matches], axis=0))
    if len(spare):
        message = (
            f"{table.saying(spare, 'names', 'row')} no file by {on!r}: {quoted(names[row] for row in spare.tolist())}."
        )
        fix = _joining(parts[0])
        findings.append(Finding("rows_without_files", "error", message, table.places(spare), fix))
    return findings


class _Files:
    """A part's distinct files."""

    def __init__(self, part: Part) -> None:
        numbers: dict[str, int] = {}
        rows = np.arange(part.length)
        self.part = part
        self.of_sample = np.array([numbers.setdefault(path, len(numbers)) for path in part.paths(rows)], np.int64)
        self.paths, self.firsts = list(numbers), np.unique(self.of_sample, return_index=True)[1]

    def match(self, names: list[str]) -> Matches:
        return match(names, self.paths, lambda: [self.part.file(row) or "" for row in self.firsts.tolist()])

    def meet(self, table: Part, on: str, names: list[str], found: Matches) -> Iterator[Finding]:
        part, used = self.part, np.flatnonzero(found.files >= 0)
        counts = np.bincount(found.files[used], minlength=len(self.paths))
        rows = np.full(len(self.paths), -1)
        rows[found.files[used[::-1]]] = used[::-1]
        firsts = rows[found.files]
        again = used[firsts[used] != used]
        differing = differing_columns(table, again, firsts[again])
        as_meant = bool(box_columns(table.raw)) or (counts > 1).sum() > max(1, _GATHERED * (counts > 0).sum())
        gathers = bool(as_meant or differing)
        clashing = [name for name in part.schema if name in table.schema and name != "path"]
        part.labelling = Labelling(table, on, used, rows[self.of_sample], firsts[used], gathers, clashing)
        if len(torn := np.flatnonzero(found.files == AMBIGUOUS)):
            rivals = np.unique([file for files in {id(f): f for f in found.rivals.values()}.values() for file in files])
            counts[rivals] = np.maximum(counts[rivals], 1)
            example = quoted(self.paths[file] for file in found.rivals[int(torn[0])])
            message = (
                f"{table.count(torn, 'row')} could mean several files{part.where}: {names[torn[0]]!r} fits {example}."
            )
            samples = np.flatnonzero(np.isin(self.of_sample, rivals))
            fix = part.leaving_out("ambiguous_rows", samples, {"table": "table", "on": repr(on)})
            yield Finding("ambiguous_rows", "error", message, part.places(samples), fix)
        if len(bare := self.firsts[counts == 0]):
            message = f"{part.saying(bare, 'has', 'file')} no row in {table.name}, by {on!r}."
            # Test files are often handed out without labels.
            unlabelled = part.role == "held out" and not len(used)
            severity: Severity = "note" if unlabelled else "warning" if as_meant and len(used) else "error"
            message += " That is right for pictures without objects." * (severity == "warning")
            fix = f"print({part.variable})" if not len(used) else _joining(part)
            yield Finding("files_without_rows", severity, message, part.places(bare), fix)
        if not as_meant and len(used):
            yield from _repeated(part, names, again, firsts, differing)
            yield from _disagreeing(part, table)
            yield from _order(part, table, rows)


def are_folders_keys(part: Part) -> bool:
    """Whether the class folders are values of the table, as patients' numbers are, and so no classes."""
    folders = set(part.schema["label"].classes or ()) if "label" in part.schema else set()
    columns = part.labelling.table.cheap.items() if part.labelling and folders else ()
    return any(IDENTIFIER.fullmatch(name) and folders <= set(map(str, own.tolist())) for name, own in columns)


def _joining(part: Part) -> str:
    return f"labelled = {part.labelling.join(part.variable)}" if part.labelling else ""


def _repeated(part: Part, names: list[str], again: Indices, firsts: Indices, differing: list[str]) -> Iterator[Finding]:
    """Only rows that add nothing are left out. Of those that differ, nothing tells which is right, or if both are."""
    if not len(again) or part.labelling is None:
        return
    table, row = part.labelling.table, int(again[0])
    message = (
        f"{table.saying(again, 'names', 'row')} a file that an earlier row names: "
        f"{names[row]!r} at {table.place(int(firsts[row]))} and {table.place(row)}."
    )
    files = table.places(np.union1d(firsts[again], again))
    if not differing:
        keys = f"[np.array(table.column(name).tolist(), str) for name in {list(table.settled)!r}]"
        fix = f"table = table.subset(np.sort(np.unique(np.rec.fromarrays({keys}), return_index=True)[1]))"
        yield Finding("repeated_rows", "error", message, files, fix)
        return
    message += f" They differ in {quoted(differing)}. If a file has one right row, correct the table; else gather them."
    if table.label in differing:
        yield Finding("conflicting_labels", "error", message, files, _joining(part))
    else:
        yield Finding("repeated_rows", "warning", message, files, _joining(part))


def _disagreeing(part: Part, table: Part) -> Iterator[Finding]:
    """The dataset has labels of its own, from folders or by position, that are not the table's."""
    own = table.label if table.label in part.cheap else "label"
    if table.label is None or own not in part.cheap or part.labelling is None:
        return
    ours, theirs = own_column(part, str(own)), column_of(part, table.label)
    numbers = {str(name): number for number, name in enumerate(theirs.names)}
    renumbered = np.array([numbers.get(str(name), -1) for name in ours.names] + [-1])
    if (renumbered[:-1] < 0).any() or theirs.codes is None:
        return
    mine, right = renumbered[np.asarray(ours.codes)], np.asarray(theirs.codes)
    if len(rows := np.flatnonzero((mine != right) & (right >= 0) & (mine >= 0))):
        row = int(rows[0])
        message = (
            f"{part.saying(rows, 'has')} a {own!r} that is not the table's for that file: "
            f"{part.place(row)} is {theirs.names[mine[row]]!r}, and its row says {theirs.names[right[row]]!r}. "
            "Labels that are matched by position go wrong in this way."
        )
        yield Finding("wrong_labels", "error", message, part.places(rows), _joining(part))


def _order(part: Part, table: Part, rows: Indices) -> Iterator[Finding]:
    if len(rows) != table.length or (rows < 0).any() or table.label in part.cheap:
        return
    if moved := int((rows != np.arange(len(rows))).sum()):
        message = (
            f"The rows of {table.name} are not in the order of the sorted files. "
            f"Code that matches them by position gives {counted(moved, 'file')} another file's row."
        )
        yield Finding("row_order", "note", message, [table.name], _joining(part))


def _guessed_key(table: Part, files: list[_Files]) -> str | None:
    """The column, or the pair of columns as folder and file, that names the most files."""
    columns = [name for name, kind in table.schema.items() if kind.shape == () and kind.dtype != "bool"]
    columns = [name for name in columns if name in table.cheap or name == "path"]
    columns.sort(key=lambda name: table.schema[name].dtype != "str")
    probed = Part(table.data.tree.taken(evenly_spread(table.length, _ROWS_PROBED)))

    def best(keys: list[str]) -> tuple[tuple[int, int], str | None]:
        top: tuple[tuple[int, int], str | None] = ((0, 0), None)
        for key in keys:
            found = [each.match(row_names(probed.raw.tree.root, key)[0]).files for each in files]
            named = sum(len(np.unique(own[own >= 0])) for own in found)
            ambiguous = sum(int((own == AMBIGUOUS).sum()) for own in found)
            top = max(top, ((named, ambiguous), key), key=lambda entry: entry[0])
            if named > 0.9 * probed.length:
                break
        return top

    single = best(columns[:_MOST_CANDIDATES])
    if not single[0][1] and single[1] is not None:
        return single[1]
    plain = [name for name in columns if not set(name) & set("{}:!")][:6]
    pairs = best([f"{{{folder}}}/{{{file}}}" for folder, file in permutations(plain, 2)])
    return max(single, pairs, key=lambda entry: entry[0][0])[1]
