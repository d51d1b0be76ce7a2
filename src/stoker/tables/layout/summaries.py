"""Rows that sum up the others. Their numbers decide, since a label alone may be a sample's name."""

import contextlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.tables.column_types.cell_bytes import Block, bytes_of, in_blocks
from stoker.tables.layout.forms import Row, is_like, is_numeral
from stoker.tables.numbers import are_numbers, decimal_mark, plainly_written, signs_mended
from stoker.tables.text_cells import stripped_rows

_TOTAL = (
    r"(grand|sub|sous|sub-)?tot(al(s|e|es|i|t|en)?|aal|aux|ais|alsumme)?|ttl|sums?|summary|(end|zwischen)?summen?|"
    r"(ins)?gesamt[a-z]*|somme|somma|summa|suma|soma|som|celkem|spolu|razem|ogółem|łącznie|összesen|yhteensä|kokku|"
    r"i ?alt|(genel )?toplam|ukupno|skupaj|jumlah|tổng|итого?|всего|сумма|разом|всього|усього|общо|σύνολο|"
    r"المجموع|مجموع|الإجمالي|סה.כ|कुल|รวม"
)
# Chinese and Japanese put no space around a word.
_UNSPACED = "[合总總総小累共][计計]|总和|總和|합계|총계|소계|∑"
_IN_LABEL = re.compile(rf"(?<![^\W_])({_TOTAL})(?![^\W_])|{_UNSPACED}", re.IGNORECASE)
# These are common words too, so they count only as a whole label.
_WHOLE = r"all( [a-z]+)?|overall|altogether|combined|everything|aggregate|ytd|alle|todos|tous|Σ|計|计|계"
_MEAN = r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|среднее|平均值?|평균"
_STATISTIC = r"min(imum)?|max(imum)?|median|count|n|std|stdev|sd"
_LABELS = {
    kind: re.compile(rf"[\W_]*({words})[\W_]*", re.IGNORECASE)
    for kind, words in (("sum", _WHOLE), ("mean", _MEAN), ("statistic", _STATISTIC))
}
_PLAIN_TOTAL = re.compile(rf"\W*(grand )?({_TOTAL}|{_UNSPACED})\W*", re.IGNORECASE)
_ANY_LABEL = re.compile("|".join((_TOTAL, _UNSPACED, _WHOLE, _MEAN)), re.IGNORECASE)
_MAY_BE_LABEL = re.compile(r"[a-zA-Z] *[a-zA-Z]|[nN\x80-\U0010ffff]")
_DECORATION = re.compile("[$€£¥₹%]")
_GROUPING = re.compile(r"[.,](?=[0-9]{3}\b|.*[.,])|[ \xa0]")
_UNITS = 10.0 ** -np.arange(13)

_JUDGED_COLUMNS = 32
_TAIL = 8
_SMALL_TABLE = 200
_HIGHEST_RATING = 5
# How unlikely it is, in bits, that a sample equals the sums by chance.
_DOUBTFUL, _CERTAIN = 8, 12


@dataclass(frozen=True)
class _Figures:
    """The columns of numbers, with NaN in the other cells."""

    values: Array
    #: Each column's last decimal place, and that of each cell.
    unit: Array
    units: Array

    def of(self, rows: Array) -> Array:
        """The values of these rows, with each column's side by side in memory, where NumPy sums them quickest."""
        return self.values.T.take(rows, axis=1).T


def summary_rows(table: pa.Table, decimal: str | None, locate: Callable[[int], str]) -> list[int]:
    """The rows of totals, subtotals and means. Only the table's ends are read, unless one of them looks like such."""
    if len(table) < 2:
        return []
    table = table.select(range(min(table.num_columns, _JUDGED_COLUMNS)))
    head, tail = stripped_rows(table.slice(0, 1)), stripped_rows(table.slice(max(0, len(table) - _TAIL - 1)))
    ends = [*head, *tail[-5:]]
    kinds = {cell: _kind(cell) for cell in set().union(*ends)}
    labels = sorted({n for row in ends for n, cell in enumerate(row) if kinds[cell] in ("sum", "mean")})
    if not labels and (_is_named_alike(tail) or not _towers(tail, len(table))):
        return []
    figures = _figures(table, decimal)
    if not figures.values.size:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        return _labelled(table, labels, figures, locate) or _unlabelled(table, tail, figures, locate)


def _kind(cell: str) -> str | None:
    if len(cell) > 40 or not _MAY_BE_LABEL.search(cell) or is_numeral(cell):
        return None
    if (_IN_LABEL.search(cell) and len(cell.split()) <= 5) or _PLAIN_TOTAL.fullmatch(cell.replace(" ", "")):
        return "sum"
    return next((kind for kind, pattern in _LABELS.items() if pattern.fullmatch(cell)), None)


def _towers(tail: list[Row], count: int) -> bool:
    """Whether the last row is large enough to be a sum, which is far cheaper to see than whether it is one."""
    votes = []
    for cells in zip(*tail, strict=True):
        *above, last = map(_size, cells)
        sizes = [size for size in above if size]
        if last and sizes and min(sizes) > 0:
            votes.append(last >= 0.99 * sum(sizes))
        elif last and sizes and count <= _SMALL_TABLE:
            votes.append(True)
    return any(votes) and 3 * sum(votes) >= len(votes)


def _size(cell: str) -> float | None:
    """Roughly the number in a cell, whichever its decimal mark."""
    if (size := _float(cell)) is None and is_numeral(bare := _DECORATION.sub("", cell).strip()):
        return _float(_GROUPING.sub("", bare).replace(",", ".").replace("\u2212", "-"))
    return size


def _float(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _figures(table: pa.Table, decimal: str | None) -> _Figures:
    columns = table.columns
    decimal = decimal or decimal_mark(columns) or "."
    columns = list(filter(_has_figures, columns))
    values, units = list[Array](), list[Array]()
    for run in in_blocks(len(columns), len(table)):
        plain, floats = _numerals(Block.of(columns[run]), decimal)
        block = floats.to_numpy(zero_copy_only=False).reshape(-1, len(table))
        for numbers, places in zip(block, _places(plain).reshape(block.shape), strict=True):
            known = numbers[np.isfinite(numbers)]
            # A serial number may run on into the last row, and says nothing of it.
            serial = len(known) == len(numbers) > 2 and known[0] in (0, 1) and (np.diff(known) == 1).all()
            # In 1, 2, 4, 8, each is nearly the sum of those before it.
            doubling = len(known) > 3 and (known[1:] / 2 == known[:-1]).all()
            if known.any() and not doubling and not (serial and not values and table.num_columns > 2):
                values.append(np.where(np.isfinite(numbers), numbers, np.nan))
                units.append(_UNITS.take(places, mode="clip"))
    each = np.array(units).T
    return _Figures(np.array(values).T, each.min(axis=0, initial=1), each)


def _has_figures(column: pa.ChunkedArray) -> bool:
    parts = (column[:1], column[:_SMALL_TABLE])
    return any(_size(cell.strip()) is not None for part in parts for cell in set(part.to_pylist()))


def _numerals(block: Block, decimal: str) -> tuple[pa.Array, pa.Array]:
    """The numbers as Arrow parses them, and parsed. The other cells are null."""
    if not block.text.tobytes().translate(None, b"0123456789-" + b"." * (decimal == ".")):
        with contextlib.suppress(pa.ArrowInvalid):
            return (plain := block.with_nulls(block.filled)), plain.cast(pa.float64())
    cells = signs_mended(block.cells)
    if not (written := bytes_of(cells)).isascii() or b"$" in written or b"%" in written:
        cells = pc.replace_substring_regex(cells, _DECORATION.pattern, "")
    cells = pc.utf8_trim_whitespace(cells)
    plain = plainly_written(pc.if_else(are_numbers(cells, decimal), cells, None), decimal)
    return plain, plain.cast(pa.float64())


def _places(numerals: pa.Array) -> Array:
    """How many digits each has after its point, not counting the zeros at the end."""
    if b"." not in (written := bytes_of(numerals)):
        return np.zeros(len(numerals), np.int64)
    if b"e" in written or b"E" in written:
        numerals = pc.replace_substring_regex(numerals, "[eE].*", "")
    digits = pc.ascii_rtrim(numerals, "0").fill_null("")
    points = np.asarray(pc.find_substring(digits, "."))
    return np.where(points < 0, 0, np.asarray(pc.binary_length(digits)) - points - 1)


def _labelled(table: pa.Table, labels: list[int], figures: _Figures, locate: Callable[[int], str]) -> list[int]:
    """The rows that are labelled as summaries and have the numbers of one."""
    marked = _marked(table, labels)
    rows, samples = np.arange(len(table)), np.ones(len(table), bool)
    samples[list(marked)] = False
    # Min, Max and the like count only where they follow a sum or a mean, at the very end.
    footer = int(np.flatnonzero(samples).max(initial=-1)) + 1
    found, start = list[int](), 0
    plain = any(map(_PLAIN_TOTAL.fullmatch, marked.values()))
    for row, label in marked.items():
        if _kind(label) == "statistic":
            is_summary = bool(found) and found[-1] >= footer
        else:
            # A subtotal covers the rows since the last one. A total covers all, and may stand above them.
            groups = [rows[start:row][samples[start:row]]]
            groups += [rows[samples]] if row == 0 or row >= max(footer, len(table) - _TAIL) else []
            is_summary = any(len(group) and _sums_up(figures, row, group, label, plain) for group in groups)
        if is_summary:
            found.append(row)
            start = row + 1
        else:
            samples[row] = True
    # A label that other rows share is a category, as in a column that rates things Good, Average or Poor.
    shared = {label for row, label in marked.items() if samples[row]}
    found = [row for row in found if marked[row] not in shared]
    if not footer:
        # Every row has such a name, as in a comparison of the ways to pool: max, mean, sum.
        return []
    if found == [len(table) - 1] and _may_be_chance(figures, marked[found[0]]):
        raise _doubt(locate(found[0]), "means" if _kind(marked[found[0]]) == "mean" else "sums")
    # In the midst of a table, a lone match is chance. So is a first row that equals the mean, or one other row.
    at_top = found[:1] == [0] and _kind(marked[0]) == "sum" and len(table) > 2
    return found if at_top or (found and found[-1] >= footer) else []


def _may_be_chance(figures: _Figures, label: str) -> bool:
    """Whether the last row may be a rating or a class number, beside a text such as `Average` or `total rubbish`."""
    is_mean = _kind(label) == "mean"
    small = np.nanmax(np.abs(figures.values) / figures.units[-1]) <= _HIGHEST_RATING and figures.values.shape[1] == 1
    phrase = _IN_LABEL.search(label) and not _PLAIN_TOTAL.fullmatch(label.replace(" ", ""))
    return bool((is_mean and len(figures.values) < 4) or (small and (is_mean or phrase)))


def _marked(table: pa.Table, labels: list[int]) -> dict[int, str]:
    marked = {}
    for column in labels:
        coded = pc.dictionary_encode(table.column(column)).combine_chunks()
        words = coded.dictionary
        if len(words) > _SMALL_TABLE:
            fitting = np.asarray(pc.match_substring_regex(words, _ANY_LABEL.pattern, ignore_case=True))
        else:
            # Arrow would compile the pattern anew, which takes longer than this.
            fitting = np.array([bool(_ANY_LABEL.search(word)) for word in words.to_pylist()])
        rows = np.flatnonzero(fitting.take(coded.indices.to_numpy()))
        rows = np.union1d(rows, np.arange(max(0, len(table) - _TAIL), len(table)))
        for row, cell in zip(rows.tolist(), coded.take(rows).to_pylist(), strict=True):
            if _kind(cell.strip()):
                marked[row] = cell.strip()
    return dict(sorted(marked.items()))


def _sums_up(figures: _Figures, row: int, group: Array, label: str, plain: bool) -> bool:
    """`plain` says that the table has a row called Total and nothing else, so that less evidence will do."""
    values, claimed, kind = figures.of(group), figures.values[row], _kind(label)
    counts = np.isfinite(values).sum(axis=0)
    telling = np.isfinite(claimed) & (counts > 0) & ((claimed != 0) | (np.nansum(np.abs(values), axis=0) > 0))
    if not telling.any():
        # Formulas that were never worked out.
        return kind == "sum" and row == len(figures.values) - 1 and bool(_PLAIN_TOTAL.fullmatch(label))
    means = np.nansum(values, axis=0) / np.maximum(counts, 1)
    are_means = (np.abs(means - claimed) <= np.minimum(0.51 * figures.units[row], 0.02 * np.abs(means))) & telling
    varied = (np.abs(values - means) > 0.5 * figures.unit).any(axis=0)
    averages = bool((are_means & varied).any() and 2 * are_means.sum() > telling.sum())
    # pandas calls the margin of a table of means All.
    if kind == "mean" or (averages and label.lower() in ("all", "overall")):
        return averages
    are_sums = _are_sums(figures, row, group) & telling
    # Among zeros and a single one, any other one is the sum.
    if not plain and not (are_sums & (np.count_nonzero(np.nan_to_num(values), axis=0) > 1)).any():
        return False
    if len(group) == 1:
        return bool((are_sums == telling).all())
    # Beside the sums may stand a mean price or a ratio.
    return bool(are_sums.any() and (2 * (are_sums | are_means).sum() >= telling.sum()))


def _are_sums(figures: _Figures, row: int, group: Array) -> Array:
    terms, claimed = np.nan_to_num(figures.of(group)), figures.values[row]
    sums, sizes = terms.sum(axis=0), np.abs(terms).sum(axis=0)
    # Each figure may have been rounded after the sum was taken.
    rounding = 0.5 * (figures.unit * math.sqrt(len(group)) + figures.units[row])
    allowed = np.minimum(rounding, 0.005 * np.abs(sums)) + 1e-12 * sizes
    # Beside a huge value the others vanish, and its repeat would pass for their sum.
    swamped = (terms == claimed).any(axis=0) & (np.count_nonzero(terms, axis=0) > 1)
    return np.asarray(
        (np.abs(sums - claimed) <= allowed) & (allowed <= 0.01 * np.abs(sums) + 1e-6) & ~swamped & np.isfinite(sizes)
    )


def _unlabelled(table: pa.Table, tail: list[Row], figures: _Figures, locate: Callable[[int], str]) -> list[int]:
    """The last row, if its label is no known word but its numbers are the sums beyond any chance."""
    last, texts = len(table) - 1, _last_texts(tail)
    if _is_named_alike(tail):
        return []
    are_sums = _are_sums(figures, last, np.arange(last))
    if 2 * are_sums.sum() < np.isfinite(figures.values[last]).sum():
        return []
    # Columns that are multiples of each other agree by one chance.
    bits = sum({_surprise(figures.values[:last, n], figures.unit[n]) for n in np.flatnonzero(are_sums)})
    if bits and any(not cell or cell.endswith(":") for cell, _ in texts):
        bits += _DOUBTFUL - 2
    if bits >= _CERTAIN and texts:
        return [last]
    if bits >= (_DOUBTFUL if texts else _CERTAIN):
        raise _doubt(locate(last), "sums")
    return []


def _last_texts(tail: list[Row]) -> list[tuple[str, Row]]:
    """The last row's cells that are no numbers, each with those above it."""
    columns = zip(*tail, strict=True)
    return [(cell, above) for *above, cell in columns if _size(cell) is None and (cell or all(above))]


def _is_named_alike(tail: list[Row]) -> bool:
    return any(cell and (cell in above or is_like(cell, above)) for cell, above in _last_texts(tail))


def _surprise(values: Array, unit: float) -> float:
    """How many bits of luck a sample needs to equal the sum of these: more for more digits, and for more terms."""
    terms = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(terms) < 2:
        return 0
    steps = np.maximum(np.round(np.minimum(terms / unit, 2.0**53)), 1).astype(np.int64)
    return round(math.log2(steps.sum(dtype=float) / np.gcd.reduce(steps)) + 2 * (len(terms) - 2), 6)


def _doubt(place: str, what: str) -> Refusal:
    return Refusal(
        f"{place} holds the {what} of the rows above it, so it may be a summary or a sample. "
        "Give read_table footer_rows=1 to leave it out, or footer_rows=0 to keep it."
    )
