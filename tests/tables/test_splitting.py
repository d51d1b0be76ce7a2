"""Rows that span lines, are padded or are uneven are split in bulk, into what Python's csv module would."""

import csv
import io
import random
import threading

import numpy as np
import pytest

from stoker import read_table
from stoker.tables.dialects import grid, quoting, splitting
from stoker.tables.threads import in_threads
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


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("seed", range(5))
def test_rows_of_any_width_are_split_as_the_csv_module_splits_them(in_bulk, seed, end):
    rng = random.Random(seed)
    pieces = ["ab", ",", '"', "é", "\0", end]
    widths = rng.choices([3, 3, 3, 0, 1, 2, 5], k=200)
    rows = [["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(width)] for width in widths]
    written = io.StringIO(newline="")
    csv.writer(written, lineterminator=end).writerows([*rows, "xyz"])
    content = np.frombuffer(written.getvalue().removesuffix(end).encode(), np.uint8)

    found = grid.grid_of(content, ",", '"', 3, "\r" in end)

    filled_up = [(*row, "", "", "")[:3] for row in [*rows, "xyz"]]
    assert list(zip(*(column.to_pylist() for column in found.columns), strict=True)) == filled_up
    uneven = {number: next(csv.reader([row])) for number, row in found.uneven.items()}
    assert uneven == {number: row for number, row in enumerate(rows) if len(row) not in (0, 3)}


@pytest.mark.parametrize("step", [2, 50, 64, 100])
def test_words_at_fixed_intervals_do_not_make_a_tall_column_text(tmp_path, step):
    cells = ["unknown" if n % (2 * step) == 1 else n for n in range(12_800)]
    (path := tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{cell},1\n" for cell in cells))

    assert read_table(path)[2]["x"] == 2


@pytest.mark.parametrize(("gap", "signed"), [("", True), ("nan", True), ("NA", False), (" 2.5", False)])
def test_a_negative_nan_keeps_the_bits_that_saved_fingerprints_hold(tmp_path, gap, signed):
    (path := tmp_path / "a.csv").write_text(f"n,x\n1,1.5\n2,-nan\n3,{gap}\n4,0.25\n")

    value = read_table(path).column("x")[1]

    assert np.isnan(value)
    assert np.signbit(value) == signed


def test_other_scripts_are_trimmed_and_wide_digits_stay_numbers(tmp_path):
    rows = ["город,time,n", "Тверь\xa0,18.00.00,\uff11", "\u3000東京,19.30.00,\uff12", "Århus,20.00.00,\uff19"]
    (path := tmp_path / "a.csv").write_text("\n".join(rows), "utf-8")

    assert values_of(read_table(path)) == {
        "город": ["Тверь", "東京", "Århus"],
        "time": ["18.00.00", "19.30.00", "20.00.00"],
        "n": [1, 2, 9],
    }


def test_a_remark_far_below_keeps_the_rows_and_lines_of_a_tall_table(tmp_path):
    rows = [f"{n},a{n}" for n in range(20_000)]
    (path := tmp_path / "a.csv").write_text("\n".join(["n,x", *rows[:5], "n,x", *rows[5:], "", "Source: a survey"]))

    data = read_table(path)

    assert values_of(data) == {"n": list(range(20_000)), "x": [f"a{n}" for n in range(20_000)]}
    assert data.tree.root.source.locate(5).endswith("line 8")


def test_threads_raise_the_error_of_the_first_piece_that_fails(monkeypatch):
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 2)
    later_failed, begun = threading.Event(), []

    def fail(number):
        begun.append(number)
        later_failed.set() if number else later_failed.wait(10)
        raise ValueError(f"piece {number}")

    with pytest.raises(ValueError, match="piece 0"):
        in_threads(fail, range(50))
    assert sorted(begun) == [0, 1]
