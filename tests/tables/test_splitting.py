"""Rows that span lines, are padded or are uneven are split in bulk, into what Python's csv module would."""

import csv
import io
import random

import pytest

from stoker import read_table
from stoker.tables.dialects import grid, quoting, splitting
from tests.tables.table_values import values_of


@pytest.fixture
def in_bulk(monkeypatch):
    """With blocks so small that their ends fall everywhere."""
    monkeypatch.delattr(splitting.Splitter, "_numbered")
    monkeypatch.setattr(quoting, "_CACHED_BYTES", 37)
    monkeypatch.setattr(grid, "_PIECE_BYTES_A_COLUMN", 1)
    monkeypatch.setattr(grid, "_PIECE_BYTES", 200)
    monkeypatch.setattr(grid, "_SEARCHED_BYTES", 7)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("seed", range(10))
def test_cells_of_several_lines_keep_their_text_and_their_line(tmp_path, in_bulk, seed, end):
    rng = random.Random(seed)
    pieces = ["ab", " ", ",", ", ", '"', "é", end, end * 2]
    texts = [f"So, {''.join(rng.choices(pieces, k=rng.randrange(8)))}." for _ in range(60)]
    written = io.StringIO(newline="")
    csv.writer(written, lineterminator=end).writerows([("n", "text"), *enumerate(texts)])
    (path := tmp_path / "a.csv").write_bytes(written.getvalue().encode())

    data = read_table(path)

    assert values_of(data) == {"n": list(range(60)), "text": texts}
    for row in range(60):
        line = 2 + row + "".join(texts[:row]).count("\n")
        assert data.tree.root.source.locate(row).endswith(f"line {line}")


def test_padding_and_short_rows_need_no_parser_in_python(tmp_path, in_bulk):
    rows = [f'{n},  "Lee, {n}", {n}.5' if n % 7 else f'{n}, " Bo"' for n in range(1, 50)]
    (path := tmp_path / "a.csv").write_text("\n".join(["n, who, x", *rows, "", "Source: a survey"]))

    assert values_of(read_table(path, pad_rows=True, strip=False)) == {
        "n": list(range(1, 50)),
        "who": [f"Lee, {n}" if n % 7 else " Bo" for n in range(1, 50)],
        "x": [n + 0.5 if n % 7 else None for n in range(1, 50)],
    }
