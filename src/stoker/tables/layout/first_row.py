"""Whether the first row of a table names its columns or is a sample."""

import re
from itertools import pairwise, zip_longest

from stoker.core.errors import Refusal, some
from stoker.tables.layout.forms import (
    COLUMN_NAME,
    FILE_NAME,
    Row,
    column_of,
    is_like,
    is_number,
    is_numeric,
    is_usual_name,
    is_word,
    is_year,
    most,
    numeric_columns,
)

_EXTENSION = re.compile(r"[^@]+\.([a-z][a-z0-9]{0,6})", re.IGNORECASE)
#: Files with these endings are lists, which seldom have a header.
_LISTS = (".txt", ".names", ".lst", ".list", ".labels")
#: A row of samples is this long and evenly spaced too seldom to ask about it.
_LONG_RUN = 5
_FIRST_COLUMNS = 16


def is_header(path: str, first: Row, body: list[Row]) -> bool:
    """What the rows below show, or a `Refusal` where they fit both. Words that show nothing are a header."""
    # The usual header shows itself at its first word above numbers, however many columns follow.
    if not any(map(is_number, first)) and any(
        is_word(cell) and is_numeric(body, n) for n, cell in enumerate(first[:_FIRST_COLUMNS])
    ):
        return True
    numeric = numeric_columns(body, len(first))
    numbers = [column for column in numeric if is_number(first[column])]
    named = sum(is_word(first[column]) for column in numeric)
    if named and named >= len(numbers):
        return True
    if not body:
        return not any(map(FILE_NAME.fullmatch, first)) and not all(map(is_number, first))
    # A row like the first is a repeated header, unless a lone column of labels repeats it by nature.
    rest = body if len(first) == 1 and not COLUMN_NAME.fullmatch(first[0]) else [row for row in body if row != first]
    columns = list(zip_longest(first, *rest, fillvalue=""))
    texts = [(first[n], [*filter(None, columns[n][1:])]) for n in sorted({*range(len(first))} - {*numeric}) if first[n]]
    if any(FILE_NAME.fullmatch(cell) or is_like(cell, below) or _is_listed_file(cell, below) for cell, below in texts):
        # A word among the numbers of the first sample, or a name that looks like its values.
        verdict = None if named else False
    elif named:
        verdict = True
    elif len(first) == len(texts) == 1 and not _recurs(*texts[0]):
        verdict = _heads_list(path, *texts[0])
    else:
        verdict = _by_numbers(first, body, numbers, texts) if numbers else _by_words(texts)
    if verdict is None:
        raise Refusal(
            f"the first row of {path} may name the columns or be a sample: {some(map(repr, first))[:200]}. "
            "Give read_table header=True if it names them, or header=False if it is a sample."
        )
    return verdict


def numbers_are_names(row: Row, body: list[Row]) -> bool | None:
    """Whether a row's numbers count its columns, as 0, 1, 2 and years do. None if a sample might look the same."""
    places = [n for n, cell in enumerate(row) if is_number(cell)]
    run = _values(row, places)
    steps = _steps(run)
    if not run or min(steps, default=1) <= 0:
        return False
    below = [column_of(body, n) for n in places]
    if all(is_year(row[n]) for n in places):
        if most(is_year(cell) for cells in below for cell in cells):
            return False
        return True if steps and max(steps) <= 10 else False if any(any(map(is_year, c)) for c in below) else None
    counts = all(row[places[0] :]) and [row[n] for n in places] == [str(n) for n in range(len(places))]
    if len(run) >= _LONG_RUN and len(steps) == 1:
        others = [_values(other, places) for other in body]
        if not any(len(_steps(sorted(other))) == 1 and len(set(other)) > 1 for other in others):
            return True
    # Whoever writes 0.5 and 1.0 in a column would have written 0.0 above them.
    unlike = [bool(cells) and not any(cell.lstrip("-").isdigit() for cell in cells) for cells in below]
    if counts:
        return True if any(unlike) or (not row[0] and len(places) == len(row) - 1) else None
    from_one = [row[n] for n in places] == [str(n + 1) for n in range(len(places))]
    # A table of counts has its categories beside the name of its index: `sex,1,2,3`.
    headed = places[0] > 0 and not all(_steps(_values(other, places)) == steps for other in body)
    return None if from_one and len(run) > 2 and (headed or all(unlike)) else False


def _is_listed_file(cell: str, below: Row) -> bool:
    """Whether it shares its extension or its folder with some of the cells below, most of which have one."""
    if not any(mark in cell for mark in "./\\"):
        return False
    extensions = [found and found[1].lower() for found in map(_EXTENSION.fullmatch, [cell, *below])]
    folders = [found and found[0] for found in (re.match(r"[^/\\]*[/\\]", one) for one in [cell, *below])]
    return any(own and own in rest and most(rest) for own, *rest in (extensions, folders))


def _heads_list(path: str, cell: str, below: Row) -> bool | None:
    """Whether the first word of a lone column is its name."""
    if is_usual_name(cell) or re.fullmatch(r"(?i)(col(umn)?|field|feature|var|[vx])[-_ ]?[0-9]+", cell):
        return True
    marks = _marks(cell)
    is_coded = marks & {*"/\\."} or ("0" in marks and len(marks) > 1)
    if is_coded and most(_marks(other) == marks for other in below):
        # `pug_1` above `pug_2` and `boxer_1` is a sample, but `ICD-10` may stand above `A-15`.
        return False if any(is_like(cell, [other]) for other in below) else None
    words = [word.casefold() for word in [cell, *below]]
    alike = most(other[0].isupper() == cell[0].isupper() for other in below)
    in_order = len(below) >= _LONG_RUN and words == sorted(words)
    return None if alike and (in_order or path.lower().endswith(_LISTS)) else True


def _marks(cell: str) -> set[str]:
    """What a cell has beside letters and spaces, with 0 for any digit."""
    return {"0" if mark.isdigit() else mark for mark in cell if not (mark.isalpha() or mark.isspace())}


def _by_numbers(first: Row, body: list[Row], numbers: list[int], texts: list[tuple[str, Row]]) -> bool | None:
    """The row has numbers wherever the others do."""
    if any(_recurs(cell, below) for cell, below in texts):
        return False
    if _heads_index(first, body):
        return True
    usual = [cell for cell, _ in texts if COLUMN_NAME.fullmatch(cell)]
    verdict = numbers_are_names(first, body)
    if verdict is False:
        return None if any(" " not in cell for cell in usual) else False
    if usual:
        return True
    # `cat,0` above `dog,1` is how classes are listed, and `0,cat` above `1,dog` too.
    if texts and [first[n] for n in numbers] == ["0"] and not any(is_number(cell) for cell, _ in texts):
        return False
    return verdict


def _heads_index(first: Row, body: list[Row]) -> bool:
    """Whether the row's only empty cell stands above an index: names that all differ, or 0, 1, 2."""
    index = [row[0] for row in body]
    if first[0] or not all(first[1:]) or len(set(index)) < max(2, len(index)):
        return False
    return all(map(is_word, index)) or index == [str(number) for number in range(len(index))]


def _by_words(texts: list[tuple[str, Row]]) -> bool | None:
    """The row has words alone, and so have the others. `text,spam` may stand above the labels spam and ham."""
    others = [(cell, below) for cell, below in texts if not _recurs(cell, below)]
    if len(others) == len(texts) or any(COLUMN_NAME.fullmatch(cell) and cell.count(" ") < 2 for cell, _ in others):
        return True
    if len(texts) == 1:
        return None
    phrases = [" " in cell and most(" " in other for other in below) for cell, below in others]
    return False if all(phrases) or len(texts) > 2 * len(others) else None


def _recurs(cell: str, below: Row) -> bool:
    """Whether a cell is one of the few labels of its column."""
    return cell in below and (2 * len(set(below)) <= len(below) + 1 or len(set(below)) <= 2)


def _values(row: Row, places: list[int]) -> list[float]:
    try:
        return [float(row[n].replace(",", ".")) for n in places]
    except (ValueError, IndexError):
        return []


def _steps(values: list[float]) -> set[float]:
    return {round(after - before, 9) for before, after in pairwise(values)}
