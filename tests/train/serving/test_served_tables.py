"""A few rows of a table, in any form, give the values that they had among all of training's rows."""

import csv
import io
import json
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stoker
from stoker import read_table
from tests.train.serving.bundles import rows_of, server

TSV = "price\trate\tlabel\n1.200\t0,5\t0\n2.350.000\t1,250\t1\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="new.tsv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def written(rows, separator, **options):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def random_table(seed):
    """Columns whose first cells settle what their other cells leave open, and the arguments that they need."""
    draw = random.Random(seed)
    separator = draw.choice(",;\t|")
    marks = str.maketrans(".,", ",.") if draw.random() < 0.6 and separator != "," else {}
    day = draw.choice(["{0:02}/{1:02}/2024", "{1:02}/{0:02}/2024", "{0:02}.{1:02}.2024", "{1:02}-{0:02}-2024"])
    kinds = {
        "count": (["1,234,567"], lambda: f"{draw.randrange(500, 9999):,}"),
        "rate": (["0.5", ""], lambda: draw.choice([f"{draw.uniform(1, 9):.3f}", "3", "NA"])),
        "cost": (["$12.50"], lambda: f"${draw.randrange(500, 9999):,}"),
        "zip": (["00712"], lambda: draw.choice(["7", "10115", "1E5", "true"])),
        "kind": (["cat", "dog"], lambda: draw.choice(["NA", "None", "12", "kind", "a b", "x;y|z", ""])),
        "day": ([day.format(25, 3)], lambda: day.format(draw.randint(1, 12), draw.randint(1, 12))),
        "flag": (["true", ""], lambda: draw.choice(["true", "false"])),
        "tokens": (["[1, 2]", "[3]"], lambda: draw.choice(["[4]", "[]", "[5, 6, 7]", ""])),
        "vector": (["[0.5, 1.5]"], lambda: draw.choice(["[1, 2]", "[2.5, 0]", ""])),
    }
    names = draw.sample(list(kinds), draw.randint(2, 5))
    columns = {name: [*kinds[name][0], *(kinds[name][1]() for _ in range(8))][:8] for name in names}
    for name in {"count", "rate", "cost"} & {*names}:
        columns[name] = [cell.translate(marks) for cell in columns[name]]
    columns["label"] = [str(number % 2) for number in range(8)]
    types = {name: kind for name, kind in {"cost": float, "day": "datetime64[D]", "zip": str}.items() if name in names}
    return separator, columns, {"types": types}


@pytest.mark.parametrize("seed", range(24))
def test_each_row_alone_is_read_as_it_was_among_the_others(file, seed):
    separator, columns, options = random_table(seed)
    names, rows = list(columns), list(zip(*columns.values(), strict=True))
    top = [[["Sales by week"], [], names], [names], []][seed % 3]
    options |= {} if top else {"header": False, "names": names}
    data = read_table(file(written([*top, *rows], separator), "train.csv"), **options)
    serve, expected = server(data, *names[:-1]), rows_of(data, names[:-1])

    for row, wanted in zip(rows, expected, strict=True):
        assert serve(file(written([*top, row], separator), "new.csv")) == [wanted]
        assert serve(file(written([*[names[:-1]] * bool(top), row[:-1]], separator), "new.csv")) == [wanted]


@pytest.mark.parametrize("seed", range(6))
def test_typed_rows_give_the_same_in_every_form(tmp_path, seed):
    import datasets

    draw = random.Random(seed)
    cells = {"n": [1, 20, -1], "x": [0.25, 1.2, 3.0, None], "word": ["007", "7", "NA"], "flag": [True, False]}
    columns = {name: [*values, *draw.choices(values, k=8)][:8] for name, values in cells.items()}
    columns["tokens"] = [[draw.randrange(9) for _ in range(1 + row % 3)] for row in range(8)]
    data = read_table(columns, missing_values=[-1])
    serve, rows = server(data, *columns), draw.sample(range(8), draw.randint(1, 3))
    table = pa.table(columns).take(rows)
    frame, records = table.to_pandas(), table.to_pylist()
    frame.to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(records).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(records).to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.json")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    forms = [table, frame, records, table.to_pydict(), pl.from_arrow(table), datasets.Dataset(table)]

    for raw in (*forms, *tmp_path.glob("a.*"), read_table(table, missing_values=[-1])):
        assert serve(raw) == rows_of(data.subset(rows), columns), raw


def test_a_point_means_thousands_where_it_did_in_training(file):
    serve = server(read_table(file(TSV, "train.tsv")), "price", "rate")

    for raw in (
        file("price\trate\n1.200\t1,250\n"),
        {"price": "1.200", "rate": "1,250"},
        {"price": 1200, "rate": 1.25},
    ):
        assert serve(raw) == [["1200 int64", "1.25 float64"]]
    assert server(read_table(file(TSV, "train.tsv")), "price")(file("price\n1.200\n")) == [["1200 int64"]]


def test_a_frame_that_took_thousands_for_a_fraction_is_refused(file):
    serve = server(read_table(file("price\trooms\trate\n1.200\t2\t0,5\n900\t3\t1,5\n", "train.tsv")), "price", "rooms")
    new = file("price\trooms\n1.200\t2\n")

    with pytest.raises(stoker.DataError, match=r"'price' had whole numbers.* has 1\.2\."):
        serve(pd.read_csv(new, sep="\t"))
    assert serve(pd.read_csv(new, sep="\t", thousands=".", decimal=",")) == [["1200 int64", "2 int64"]]
    assert serve({"price": 1200.0, "rooms": 2.5}) == [["1200 int64", "2.5 float64"]]


def test_a_file_by_another_hand_is_read_by_what_it_shows_or_refused(file):
    serve = server(read_table(file(TSV, "train.tsv")), "price", "rate")

    assert serve(file("price,rate\n1200.0,1.125\n", "a.csv")) == [["1200 int64", "1.125 float64"]]
    assert serve(file("price;rate\n1.200;0,5\n", "a.csv")) == [["1200 int64", "0.5 float64"]]
    assert serve(file("price,rate\n1200,2\n", "a.csv")) == [["1200 int64", "2.0 float64"]]
    with pytest.raises(stoker.DataError, match=r"(?s)'1.125' in column 'rate'.*dataset that read_table gives"):
        serve(doubtful := file("price,rate\n1200,1.125\n", "a.csv"))
    assert serve(read_table(doubtful, decimal=".")) == [["1200 int64", "1.125 float64"]]


def test_a_dataset_that_was_read_otherwise_is_refused(file):
    serve = server(read_table(file(TSV, "train.tsv"), missing_values=[-1]), "price")

    assert serve(read_table(file("price\tn\n1200\t1\n"))) == serve(read_table(file("price\tn\n1.200\t1,5\n")))
    with pytest.raises(stoker.DataError, match='read with decimal=","'):
        serve(read_table(file("price\tn\n1.200\t1\n")))
    with pytest.raises(stoker.DataError, match=r"read with missing_values=\['-1'\]"):
        serve(read_table(file("price\tn\n-1\t1\n")))


def test_another_unit_is_never_taken_for_trainings(file):
    serve = server(read_table(file("a\tb\n5 kg\t1\n7 kg\t2\n", "train.tsv"), types={"a": float}), "a", "b")

    assert serve(file("a\tb\n6 kg\t3\n")) == serve(file("a\tb\n6\t3\n")) == [["6.0 float64", "3 int64"]]
    for row in ("6 lb\t3", "6\t50%"):
        with pytest.raises(stoker.StokerError, match="holds numbers, but"):
            serve(file(f"a\tb\n{row}\n"))


@pytest.mark.parametrize(
    ("training", "options", "new", "rows"),
    [
        ("a,b\n1,2\n3,4\n", {"names": ["b", "a"]}, "a,b\n3,4\n", [1]),
        ("Size (m),Age\n1,2\n3,4\n", {"names": ["size", "age"]}, "Age,Size (m)\n4,3\n", [1]),
        ("Size (m),Age\n1,2\n3,4\n", {"names": ["size", "age"]}, "size,age\n3,4\n", [1]),
        ("A,B\ncat,red\ndog,tan\n", {"names": ["a", "c"], "skip_rows": 1, "header": False}, "A,B\ndog,tan\n", [1]),
        (
            "X,Y\ncat,red\ndog,tan\n",
            {"names": ["a", "c"], "skip_rows": 1, "header": False},
            "cat,red\ndog,tan\n",
            [0, 1],
        ),
        ("450,500,550\n1,2,4\n7,3,9\n", {"header": True}, "450,500,550\n7,3,9\n", [1]),
        ("mass,size\nkg,m\n1,2\n3,4\n", {"header_rows": 2}, "mass,size\nkg,m\n3,4\n", [1]),
        ("mass,size\nkg,m\n1,2\n3,4\n", {"header_rows": 2}, "mass,size\n1,2\n3,4\n", [0, 1]),
        ("k,n\na,1\nb,2\nEnd of 2 rows,9\n", {"footer_rows": 1}, "k,n\nb,2\nEnd of 1 rows,5\n", [1]),
        ("k,n\na,1\nb,2\nEnd of 2 rows,9\n", {"footer_rows": 1}, "k,n\na,1\nb,2\n", [0, 1]),
        ("k,n\na,1\nb,2\na,3\n", {"footer_rows": 1}, "k,n\nb,2\na,1\n", [1, 0]),
        ("k,n\na,120\nb,35\nc,7\nTotal,162\n", {}, "k,n\nc,7\nTotal,7\n", [2]),
        ("k,n\na,120\nb,35\nTotal,155\n", {"footer_rows": 0}, "k,n\na,120\nb,35\nTotal,155\n", [0, 1, 2]),
        ('n\tt\n1\t"a\n2\tb"\n3\t"c"\n', {}, 'n\tt\n3\t"c"\n', [2]),
        ("n,t\n1,Lee\\, Bo\n2,a\\\\b\n", {}, "n,t\n2,a\\\\b\n", [1]),
        ('"k","t"\n"1","a","b"\n"2","c",NA\n', {}, '"k","t"\n"2","c",NA\n', [1]),
        ('"n","t"\n1,US\n2,NA\n', {}, '"n","t"\n2,NA\n', [1]),
        ("a,b,c\n1,2\n3,4\n5,6,7\n", {}, "a,b,c\n3,4\n", [1]),
        ("1,2,3\n4,,6\n", {"header": False}, "4,,6\n", [1]),
        ("a,b\nx,1\n,\ny,2\n", {"empty_rows": "keep"}, "a,b\nx,1\n,\n", [0, 1]),
        ("a,b\nx,1\n,\ny,2\n,\n,\n", {}, "a,b\nx,1\n,\ny,2\n", [0, 1]),
    ],
)
def test_the_layout_is_trainings_wherever_the_input_has_it(file, training, options, new, rows):
    data = read_table(file(training, "train.csv"), **options)

    assert server(data, *data.schema)(file(new, "new.csv")) == rows_of(data.subset(rows), data.schema)


def test_an_empty_cell_moves_no_column_of_a_file_without_a_header(file):
    data = read_table(file("0,1,2\n1,,6\n", "train.csv"), header=False)

    assert server(data, "column_1", "column_2")(file("1,,6\n", "new.csv")) == [["nan float64", "6 int64"]]


def test_a_row_whose_inputs_are_all_missing_is_still_a_sample(file):
    data = read_table(file("a,b,label\nx,1,0\n,,1\ny,2,0\n", "train.csv"))

    assert server(data, "a", "b")(file("a,b\nx,1\n,\ny,2\n", "new.csv")) == rows_of(data, "ab")


def test_joined_tables_keep_a_spelling_each(file):
    first = read_table(file("id\ta\nx\t-1\ny\t1.200\nz\t0.5\n", "a.tsv"))
    second = read_table(file("b\tn\n-1\t1\n1.200\t2\n0,5\t3\n", "b.tsv"), missing_values=[-1])
    data = stoker.Dataset(stoker.dataset.nodes.columns.Beside(first.tree.root, second.tree.root))

    assert server(data, "a", "b")(file("a\tb\n-1\t-1\n1.200\t1.200\n")) == rows_of(data.head(2), "ab")


def test_parts_that_disagree_settle_nothing(file):
    parts = [read_table(file(f"x\tn\n0{mark}5\t1\n", f"{n}.tsv")) for n, mark in enumerate(".,")]
    serve = server(stoker.concat(*parts), "x")

    assert serve(file("x\tn\n0,5\t1\n")) == [["0.5 float64"]]
    with pytest.raises(stoker.DataError, match="thousands or a fraction"):
        serve(file("x\tn\n1.200\t1\n"))


@pytest.mark.parametrize("count", [14, 20, 21, 30])
def test_the_last_window_of_each_series_ends_at_its_newest_row(count):
    data = stoker.from_arrays(x=range(80), shop=["a"] * 40 + ["b"] * 40).windows(14, 1, stride=7, group="shop")
    raw = {"x": [*range(count), *range(15)], "shop": ["c"] * count + ["d"] * 15}

    def windows(starts):
        return [[f"{list(range(start, start + 14))} int64"] for start in starts]

    assert server(data, "x")(raw) == windows([*sorted(range(count - 14, -1, -7)), 1])
    assert server(data, "x", version=2)(raw) == windows([*range(0, count - 13, 7), 0])


@pytest.mark.parametrize("types", [{}, {"date": "datetime64[D]"}])
@pytest.mark.parametrize(("day", "expected"), [("{0}/{1}/2024", "[2, 1]"), ("{1}/{0}/2024", "[1, 2]")])
def test_windows_read_dates_in_trainings_order_of_day_and_month(types, day, expected):
    dates = [day.format(number, "01") for number in (12, 13, 14)]
    for order in (dates, dates[::-1]):
        serve = server(read_table({"date": order, "x": [1, 2, 3]}, types=types).windows(2), "x")

        assert serve({"date": ["01/02/2024", "02/01/2024"], "x": [1, 2]}) == [[f"{expected} int64"]]
