"""What a cell looks like, which is all that the layout of a table can be judged by."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, zip_longest

from stoker.tables.numbers import NO_NUMBER

Row = list[str]
#: How many of a table's rows its layout is judged by.
SAMPLED_ROWS = 200

FILE_NAME = re.compile(r".+\.(jpe?g|png|bmp|gif|tiff?|webp|dcm|nii|gz|np[yz]|h5|hdf5|wav|mp[34]|txt)", re.IGNORECASE)

COLUMN_NAME = re.compile(
    r"(.*[-_ ])?(id|label|class|category|target|name|filename|path|text|message|review|comment|sentence|tweet|"
    r"title|subject|body|content|description)s?",
    re.IGNORECASE,
)
#: These name columns too, but are also common values, so that one of them alone does not make a header.
_PLAIN_NAME = re.compile(
    r"(.*[-_ ])?(file|image|word|date|time|year|age|sex|gender|city|country|score|rating|grade|value|price|amount|"
    r"count|weight|height|width|size|type|sentiment|question|answer|note|url)s?",
    re.IGNORECASE,
)
_NUMERAL = re.compile(r"[-+\u2212]?[.,]?[0-9][0-9., \xa0]*([eE][-+]?[0-9]+)?")
_NUMBER = re.compile(_NUMERAL.pattern + r"|true|false|\[.*\]", re.IGNORECASE)
_FORMS = {
    "date": re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}([ T][0-9].*)?|[0-9]{1,2}:[0-9]{2}.*"),
    "address": re.compile(r"[a-z0-9]+://\S+|\S+@\S+\.\S+"),
    "hash": re.compile(r"(?=.*[0-9])(?=.*[a-f])[-0-9a-f]{8,}|#[0-9a-f]{6}", re.IGNORECASE),
    "prose": re.compile(r"(\S+\s+){2,}\S+[.!]|(\S+\s+){7,}\S*[^?:)\s]"),
}
_JUDGED_ROWS = 50
_NO_NUMBER = frozenset(NO_NUMBER)


def is_number(cell: str) -> bool:
    """Whether a cell is a number, a flag or a list, which no column is usually named by."""
    return _NUMBER.fullmatch(cell) is not None


def is_numeral(cell: str) -> bool:
    return _NUMERAL.fullmatch(cell) is not None


def has_value(cell: str) -> bool:
    """Whether it is neither empty nor a mark for a missing number."""
    return cell.lower() not in _NO_NUMBER


def is_word(cell: str) -> bool:
    return has_value(cell) and not is_number(cell)


def is_usual_name(cell: str) -> bool:
    last = cell.rpartition(".")[2]
    return cell.count(" ") < 2 and bool(COLUMN_NAME.fullmatch(last) or _PLAIN_NAME.fullmatch(last))


def is_date(cell: str) -> bool:
    return _FORMS["date"].fullmatch(cell) is not None


def is_year(cell: str) -> bool:
    return re.fullmatch("(19|20)[0-9][0-9]", cell) is not None


def column_of(rows: Sequence[Row], column: int) -> Row:
    """The filled cells of a column."""
    return [row[column] for row in rows if column < len(row) and row[column]]


def most(answers: Iterable[object]) -> bool:
    """Whether more than half are true."""
    truths = list(map(bool, answers))
    return 2 * sum(truths) > len(truths)


def numeric_columns(rows: Sequence[Row], width: int | None = None) -> list[int]:
    """Those among the first `width` whose values are mostly numbers."""
    judged = rows[:_JUDGED_ROWS]
    # Each different cell is looked at once: a number counts for its column, and a word against it.
    votes = {cell: _vote(cell) for cell in set().union(*(row[:width] for row in judged))} | {"": 0}
    columns = islice(zip_longest(*judged, fillvalue=""), width)
    return [n for n, cells in enumerate(columns) if sum(map(votes.__getitem__, cells)) > 0]


def is_numeric(rows: Sequence[Row], column: int) -> bool:
    """Whether it is one of the `numeric_columns`."""
    return sum(map(_vote, column_of(rows[:_JUDGED_ROWS], column))) > 0


def _vote(cell: str) -> int:
    return 1 if _NUMBER.fullmatch(cell) else -has_value(cell)


def is_like(cell: str, others: Row) -> bool:
    """Whether a cell has a telling form that most of the others share: a date, a sentence, `img_7` among `img_12`.

    >>> is_like("img_7", ["img_12", "img_3"]), is_like("image", ["img_12", "img_3"])
    (True, False)
    """
    form = _form(cell)
    forms = [] if form is None else list(map(_form, others[:_JUDGED_ROWS]))
    return 2 * forms.count(form) > len(forms)


@lru_cache(256)
def _form(cell: str) -> str | None:
    if FILE_NAME.fullmatch(cell):
        return "file"
    named = next((name for name, pattern in _FORMS.items() if pattern.fullmatch(cell)), None)
    return named or (re.sub("[0-9]+", "0", cell) if re.search("[0-9]", cell) else None)
