"""Which rows of delimited text are the header, which are samples, and which are neither."""

import ast
import gzip
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stoker import DataError, read_table
from stoker.core.errors import Refusal
from stoker.tables.options import Options
from stoker.tables.parsing import parse_table
from tests.readers.test_table import columns, read, write_workbook

__all__ = ["read"]

SALES = "shop,units,price\nNorth,12,3.5\nSouth,30,4.25\nWest,7,10\n"
SOLD = {"shop": ["North", "South", "West"], "units": [12, 30, 7], "price": [3.5, 4.25, 10]}
MAILS = "win money now,spam\nsee you at lunch,ham\ncheap pills today,spam\ncall me later,ham\n"


def notes(data):
    return " ".join(data.tree.root.notes())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("text,spam\n" + MAILS, ["text", "spam"]),
        ("Email Text,spam\n" + MAILS, ["Email Text", "spam"]),
        ("name,cat\nTom,cat\nRex,dog\nKit,cat\nBo,dog\n", ["name", "cat"]),
        ("0,1,2,3,4\n5,3,9,1,1\n2,2,7,0,8\n", list("01234")),
        ("0,1,2\n0.5,1.0,2.0\n", list("012")),
        (",0,1\n0,5,3\n1,2,2\n", ["column_0", "0", "1"]),
        ("0,1,2,label\n5,3,9,cat\n2,2,7,dog\n", ["0", "1", "2", "label"]),
        ("0,1\ncat,5\ndog,3\n", None),
        ("name,0\nTom,5\nRex,7\n", ["name", "0"]),
        ("name,2020\nTom,5\nRex,7\n", ["name", "2020"]),
        ("land,2010,2015,2020\nPeru,1,7,2\n", ["land", "2010", "2015", "2020"]),
        ("400,402,404,406,408\n0.1,0.5,0.2,0.2,0.7\n", ["400", "402", "404", "406", "408"]),
        (
            "What did you like?,What was bad?\nThe food was good.,It was too loud.\n",
            ["What did you like?", "What was bad?"],
        ),
        ("q1,q2\nyes,no\nno,no\n", ["q1", "q2"]),
    ],
)
def test_a_header_that_resembles_its_rows_is_a_header(read, text, names):
    data = read(text)

    assert list(data.schema) == (names or ["0", "1"])
    assert len(data) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        MAILS,
        "ham\tGo until the end of the road\nspam\tFree entry in a weekly draw\nham\tOk lar\nham\tSee you\n",
        "img_1,cat\nimg_2,dog\nimg_3,bird\n",
        "2024-01-01,rain\n2024-01-02,sun\n",
        "000c1434d8d7,mild\n9f1639a390f0,severe\n",
        "I like it here.\tJe me plais ici.\nWe are very late!\tNous sommes en retard !\n",
        "p,x,s,n\ne,x,s,y\ne,b,s,w\np,x,y,w\np,x,s,y\n",
        "1,2,3\n4,5,6\n",
        "1,2,3,4,5\n6,7,8,9,10\n",
        "cat,0\ndog,1\nbird,2\n",
        "0,cat\n1,dog\n",
        "0,0,1\n1,0,1\n",
        "1999,5\n2000,7\n",
        "1990,1995\n1987,1991\n",
        "5.1,3.5,setosa\n7.0,3.2,versicolor\n",
    ],
)
def test_a_first_sample_is_no_header(read, text):
    assert len(read(text)) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2,3\n5,3,9,1\n2,2,7,0\n",
        "0,1\n1,0\n1,1\n",
        "0\n5\n7\n",
        "spam\nspam\nham\nham\nspam\n",
        "0,1,2,3,4\n5,6,7,8,9\n",
        "1,2,3\n0.5,0.1,0.2\n0.3,0.3,0.9\n",
        "sms,spam\n" + MAILS,
        "land,2020\nPeru,5\nChad,7\n",
        "a.jpg,3,4,many\nb.jpg,1,2,3\nc.jpg,4,5,6\n",
    ],
)
def test_a_first_row_that_may_be_either_is_refused_with_advice_that_works(read, text):
    with pytest.raises(Refusal, match="header=True if it names them, or header=False"):
        read(text)

    assert len(read(text, header=False)) == len(read(text, header=True)) + 1 == text.count("\n")


@pytest.mark.parametrize(
    "footer",
    [
        *(f"{label},49,17.75" for label in ("Total", "TOTAL:", "Grand Total", "Total (all shops)", "Gesamtsumme")),
        *(f"{label},49,17.75" for label in ("All", "合計", "Итого", "Σ", "Everything we sold", "")),
        "All shops,49,17.75",
        "T O T A L,49,17.75",
        "All,16.33,5.92",
        "Sum,49,",
        "Total,49,5.92",
        "Total,,",
        "Total,49,$17.75",
        ",,\nTotal,49,17.75",
        "Average,16.33,5.92",
        "Total,49,17.75\nMean,16.3,5.9\nMax,30,10",
        "Total,49,17.75\n\nSource: the shops' own books",
        "\nFigures for May are provisional,,",
        "(3 rows)",
    ],
)
def test_rows_below_the_table_are_no_samples(read, footer):
    data = read(f"{SALES}{footer}\n")

    assert columns(data) == SOLD
    assert "Left out the" in notes(data)


@pytest.mark.parametrize(
    "text",
    [
        "shop,units,price\nTotal,49,17.75\nNorth,12,3.5\nSouth,30,4.25\nWest,7,10\n",
        "shop,units,price\nNorth,12,3.5\nSouth,30,4.25\nA Total,42,7.75\nWest,7,10\nB Total,7,10\nTotal,49,17.75\n",
        "shop;units;price\nNorth;12;3,5\nSouth;30;4,25\nWest;7;10\nSumme;49;17,75\n",
        *(SALES.replace("price\n", f"price\n{units}\n") for units in (",pcs,$", ",-,$", "unit,[1000 t],[EUR]")),
        *(SALES.replace("price\n", f"price\n{units}\n") for units in ("text,kg,m/s", ",boxes,dollars", "-,(n),°C")),
        SALES.replace("price\n", "price\n,-,-\n"),
        "shop,units,price\n" + SALES,
        SALES.replace("South", "# opened in May\nSouth"),
        SALES.replace("South", "shop,units,price\nSouth"),
        SALES.replace("South", "\ufeffshop,units,price\r\nSouth"),
        SALES.replace("price\n", "price\n,pcs,$\n").replace("South", "shop,units,price\n,pcs,$\nSouth"),
    ],
)
def test_subtotals_units_and_repeated_headers_are_no_samples(read, text):
    data = read(text)

    assert columns(data) == SOLD
    assert re.search("Left out the|are not samples", notes(data))


def test_a_worksheet_loses_its_units_and_its_totals(tmp_path):
    rows = [list(SOLD), [None, "pcs", "EUR"], *zip(*SOLD.values(), strict=True), ["Total", 49, 17.75]]

    assert columns(read_table(write_workbook(tmp_path / "t.xlsx", sales=rows))) == SOLD


def test_the_totals_of_a_long_table_stand_in_its_column_of_ids(read):
    values = np.random.default_rng(0).integers(0, 999, 5000)
    rows = "".join(f"{number + 1},{value}\n" for number, value in enumerate(values))

    for label in ("Total", "Kaikki"):
        assert columns(read(f"id,n\n{rows}{label},{values.sum()}\n")) == {"id": [*range(1, 5001)], "n": list(values)}


@pytest.mark.parametrize(
    "text",
    [
        "firm,staff\nShell,93\nBP,67\nTotal,101\n",
        "rank,firm,staff\n1,Shell,93\n2,BP,67\n3,Total,101\n",
        "name,n\na,1\nb,2\nc,3\n",
        "name,n,m\nAnn,10,1\nBob,20,2\nCy,30,3\nDee,60,6\n",
        "name,n\nAnn,3\nBob,9\nMax,9\n",
        "day,n,m\n2024-01-01,127,31\n2024-01-02,359,17\n2024-01-03,486,48\n",
        "text,label\nbad,0\ngood,1\nall good,1\n",
        "text,label\nfine,0\ngood,1\ntotal rubbish,1\n",
        "film,score\nUp,8\nJaws,7\nTotal Recall,6\n",
        "grade,price\nAverage,5\nGood,30\nPoor,10\nGood,35\nAverage,20\n",
        "sex,n\nTotal,9\nmen,4\nwomen,3\nTotal,7\n",
        "text,label\nfine,1\nnot so good,0\nthis one has no label yet,\n",
        "name,size\nAnn,L\nBob,38\nCy,40\n",
        "name,a,b\nAnn,unknown,unknown\nBob,1,2\nCy,3,4\n",
        "name,a,b\nAnn,NA,NA\nBob,1,2\nCy,3,4\n",
        ",a,b\n0,1.5,2.5\n1,,\n2,3.5,4.5\n",
        "word\nthe\nword\nof\n",
    ],
)
def test_samples_that_resemble_such_rows_stay(read, text):
    assert len(read(text)) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("a,b\n127,31\n359,17\n88,45\n574,93\n", [3, 4]),
        ("name,n\nAnn,127\nBob,359\nCy,486\n", [2, 3]),
        ("grade,price\nGood,30\nPoor,10\nAverage,20\n", [2, 3]),
        ("name,a,b\nAnn,many,few\nBob,1,2\nCy,3,4\n", [2, 3]),
        ("Details,Values\ndate,heat\n2024-01-13,1.5\n2024-01-14,2.5\n", [2, 3]),
        ("name,n\nAnn,1\nSecond half of the year\nBob,2\n", [3]),
        ("x\n1\n\n3\n4\n", [4, 3]),
        ("a,b,c\n1,2,3\n4,6\n7,8,9\n", [3]),
        ("a,b\n1,2\n3,4\n5", [3, 2]),
        ('id,text\n1,"So it begins\n2,on and on\n3,and ends"\n4,x\n5,y\n', [5, 3]),
        ('en\tfr\n"Yes\tOui\nNo"\tNon\nSo\tAlors\n', None),
        ('en\tfr\nYes\t"Oui\nNo\tNon"\nSo\tAlors\n', [3, 2]),
    ],
)
def test_rows_that_may_be_either_are_refused_with_advice_that_works(read, text, lengths):
    with pytest.raises(Refusal) as refusal:
        read(text)

    advice = re.findall(r"""\b(\w+)=("\w+"|'"'|\w+)""", str(refusal.value))
    found = [len(read(text, **{name: ast.literal_eval(value)})) for name, value in advice]
    assert found == (lengths or [3, 2])


def frames_with_levels():
    values = np.arange(12).reshape(3, 4) + 0.5
    for levels in ([["a", "b"], ["x", "y"]], [["a"], ["b", "c"], ["x", "y"]], [["a", "b"], [2020, 2021]]):
        for names in (None, [f"level{n}" for n in range(len(levels))]):
            for index in (pd.Index(["p", "q", "r"], name="row"), pd.RangeIndex(3, name="row"), pd.RangeIndex(3)):
                yield pd.DataFrame(values, index, pd.MultiIndex.from_product(levels, names=names))


@pytest.mark.parametrize("frame", list(frames_with_levels()))
def test_the_levels_that_pandas_writes_are_one_header(read, frame):
    data = columns(read(frame.to_csv()))

    assert next(iter(data.values())) == frame.index.tolist()
    assert dict(list(data.items())[1:]) == {".".join(map(str, name)): frame[name].tolist() for name in frame}
    assert frame.index.name in (None, next(iter(data)))


def test_levels_above_text_beside_two_indexes_and_without_an_index(read):
    frame = pd.DataFrame({"k": list("ab"), "j": list("cd"), "v": [1, 2], "w": ["p", "q"]})
    both = frame.groupby(["k", "j"]).agg({"v": ["min", "max"]})

    assert columns(read(both.to_csv())) == {"k": ["a", "b"], "j": ["c", "d"], "v.min": [1, 2], "v.max": [1, 2]}
    assert columns(read(both.to_csv(index=False))) == {"min": [1, 2], "max": [1, 2]}
    words = frame.groupby("k").agg({"w": ["first", "last"]})
    assert columns(read(words.to_csv())) == {"k": ["a", "b"], "w.first": ["p", "q"], "w.last": ["p", "q"]}
    quotes = "Price,Close,High\nTicker,AAPL,AAPL\nDate,,\n2024-01-02,1.5,2.5\n"
    assert columns(read(quotes)) == {"Date": ["2024-01-02"], "Close": [1.5], "High": [2.5]}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_stray_quotes_in_a_tsv_swallow_no_rows(read, ending):
    texts = ["plain", '"So it begins', "on and on", 'and ends"', "last"]
    lines = ["id\ttext", *(f"{number}\t{text}" for number, text in enumerate(texts))]

    assert columns(read(ending.join(lines), "t.tsv")) == {"id": [0, 1, 2, 3, 4], "text": texts}


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("text", ["two\nlines", "Dear Ann,\nthanks, and\nbye, Bob", "def f():\n\treturn 1"])
def test_a_cell_of_several_lines_stays_one_cell(read, separator, text):
    values = {"id": [1, 2, 3], "text": ["a", text, "b"]}

    assert columns(read(pd.DataFrame(values).to_csv(sep=separator, index=False))) == values


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("values", [[1.5, np.nan, 3], [np.nan, 1.5, np.nan], ["a", None, "b\nc", None]])
def test_the_missing_values_of_a_lone_column_are_rows(read, values, ending):
    frame = pd.DataFrame({"x": values})

    np.testing.assert_equal(columns(read(frame.to_csv(index=False, lineterminator=ending))), {"x": values})
    assert len(read(frame.to_csv(index=False, header=False), header=False)) == len(values)


def test_a_frame_keeps_a_row_of_missing_values_and_a_spreadsheet_loses_its_spacing(read):
    values = {"a": [1, np.nan, 3], "b": [2.5, np.nan, 4]}

    np.testing.assert_equal(columns(read(pd.DataFrame(values).to_csv(index=False))), values)
    assert len(read("a,b\r\n1,2.5\r\n,\r\n3,4\r\n")) == len(read("a,b\n1.0,2.5\n\n3.0,4.0\n")) == 2
    assert len(read("a,b\r\n1,2.5\r\n,\r\n3,4\r\n", empty_rows="keep")) == 3
    assert len(read("x\r\r\n1\r\r\n2\r\r\n3\r\r\n")) == len(read("x\n1\n2\n3\n\n")) == 3
    polars = pl.DataFrame({"x": [1, None, 3, None]}).write_csv()
    np.testing.assert_equal(columns(read(polars, empty_rows="keep")), {"x": [1, np.nan, 3, np.nan]})


@pytest.mark.parametrize("text", ["a,b,c\n1,2,3\n4,5\n6\n", "n,note\n1,fine\n2\n3,\n", "name,n\nAnn,1\nBob\nCy,2\n"])
def test_rows_that_lack_their_last_cells_open(read, text):
    expected = pd.read_csv(io.StringIO(text))

    pd.testing.assert_frame_equal(pd.DataFrame(columns(read(text))), expected, check_dtype=False)


def test_footer_rows_may_have_any_width(read):
    text = SALES + "Made by Ann, Bob, Cy, and Dee\n"
    with pytest.raises(DataError, match="footer_rows="):
        read(text)

    assert columns(read(text, footer_rows=1)) == SOLD


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 300", "12 050"], [1300, 12050]),
        (["1 300.5", "7"], [1300.5, 7]),
        (["1\xa0300", "7"], [1300, 7]),
        (["1 300", "5 12", "7", "8", "9"], None),
        (['"0,05"', '"1,5"'], [0.05, 1.5]),
        (['"1,2"', '"1,2,3"', "4", "5"], ["1,2", "1,2,3", "4", "5"]),
        (["+4917012345678", "+14155550123"], None),
        (["(1)", "(2)"], None),
    ],
)
def test_digits_are_one_number_only_where_the_column_shows_it(read, cells, expected):
    assert columns(read("n,x\n" + "".join(f"7,{cell}\n" for cell in cells)))["x"] == (expected or cells)


def test_digits_that_may_be_one_number_or_two_are_refused(read):
    text = "n,x\n1,1 300\n2,7\n"
    with pytest.raises(Refusal, match="line 2 has '1 300' in column 'x', which may be one number or several"):
        read(text)

    assert columns(read(text, types={"x": float}))["x"] == [1300, 7]
    assert columns(read(text, types={"x": str}))["x"] == ["1 300", "7"]
    assert columns(read('n,x\n1,"1,2"\n', decimal=","))["x"] == [1.2]


def test_garbled_text_is_refused_and_western_text_is_not(read):
    with pytest.raises(Refusal, match="its encoding="):
        read("a,b\n1,кошка\n".encode("cp1251"))

    for word in ("Größe", "äöüß", "Hämeenlinna", "————", "AÇÃO", "créée"):
        assert columns(read(f"a,b\n1,{word}\n".encode("cp1252")))["b"] == [word]


def test_times_keep_their_day_and_their_digits(read):
    text = "n,at\n1,2024-03-01T00:00:00.123456789+01:00\n"

    assert str(read(text, types={"at": "datetime64[D]"})[0]["at"]) == "2024-03-01"
    assert str(read(text, types={"at": "datetime64[ns]"})[0]["at"]) == "2024-02-29T23:00:00.123456789"
    with pytest.raises(Refusal, match="9999-12-31"):
        read("n,at\n1,9999-12-31\n", types={"at": "datetime64[ns]"})


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("t.csv", SALES + "Total,49,17.75\n", ["North", "South", "West", "Total"]),
        ("t.csv", "text,spam\n" + MAILS, ["text", *(line.partition(",")[0] for line in MAILS.splitlines())]),
        ("t.csv", "0,1\n1,0\n", [0, 1]),
        ("t.csv", 'x\n1\n""\n3\n', [1, 3]),
        ("t.csv", "x,n\n1 300,1\n7,2\n", [1300, 7]),
        ("t.json", '[{"x": " a"}, {"x": ""}]', ["a", None]),
        ("t.json", '{"x": {"p": 1, "q": 2}, "y": {"p": 3, "q": 4}}', ["x", "y"]),
    ],
)
def test_bundles_of_version_1_read_the_rows_that_they_did(tmp_path, name, text, first):
    (tmp_path / name).write_text(text)

    column = next(iter(parse_table(tmp_path / name, Options(version_1=True)).columns.values()))

    assert getattr(column, "array", column).tolist() == first


@pytest.mark.parametrize(
    "text",
    [
        *(f"item,a,b\nRent,{cells}\nFood,5,6\nGas,7,8\n" for cells in ("$12,$30", "$1000,$2000", "(4.5),(3)", "5%,7%")),
        *(f"name,a,b\nAnn,{cell},{cell}\nBob,5,6\nCy,7,8\n" for cell in ("A", "n/d", "(missing)", "<5%")),
        "a,b\n(4.5),(3)\n5,6\n7,8\n",
        "name,size\n" + "".join(f"run {chr(97 + n)},{2**n}\n" for n in range(14)),
        "word,a,b\nthe,1,4.9\ntotal,1,282.9\n",
        "pooling,score\nmax,0.9\nmin,0.7\nmean,0.8\nsum,0.6\n",
        "film,year\nUp,2009\nJaws,1975\nSource Code,\n",
        "film,year\nUp,2009\nJaws,1975\nNotes on a Scandal,\n",
        "text,label\nok,\n* a bullet,\nfine,\n",
        'text,label\nok,1\n"two\nlines",0\na far longer text than those,\n',
        'text,label\nok,\n"two\nlines",\na far longer text than those,\nshort,\n',
        "text,label\r\r\nok,1\r\r\nbad,0\r\r\na far longer text than those,\r\r\n",
    ],
)
def test_samples_that_resemble_units_or_remarks_stay(read, text):
    assert len(read(text)) == len(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize("units", [",$000,(1000)", "Einheit,kg,[mg/dL]", "---,---,---"])
def test_scales_units_beside_a_word_and_underlining_are_no_samples(read, units):
    text = SALES.replace("price\n", f"price\n{units}\n")

    assert columns(read(text)) == columns(read(text.replace("\n", ",\n"))) == SOLD


@pytest.mark.parametrize("rows", ["good,4\nbad,2\nawful,1\ngreat,5\nAverage,3\n", "rice,1\ntea,1\nDim sum,2\n"])
def test_a_small_number_that_may_be_a_summary_by_chance_is_refused(read, rows):
    with pytest.raises(Refusal, match="footer_rows=0 to keep it"):
        read("text,n\n" + rows)

    assert len(read("text,n\n" + rows, footer_rows=0)) == rows.count("\n")


@pytest.mark.parametrize("index", [["a", "b"], [0, 1]])
@pytest.mark.parametrize("names", [[10, 20], [0.5, 0.1]])
def test_numbers_beside_the_corner_of_an_index_are_a_header(read, index, names):
    data = read(pd.DataFrame([[1, 2], [3, 7]], index, names).to_csv())

    assert columns(data) == {"column_0": index, str(names[0]): [1, 3], str(names[1]): [2, 7]}


def test_the_categories_of_a_table_of_counts_are_no_sample(read):
    with pytest.raises(Refusal, match="header=True"):
        read("sex,1,2,3\nf,94,76,144\nm,122,108,347\n")

    assert list(read("name,1,2,3\nAnn,94,76,144\nBob,122,108,347\n").schema) == ["name", "1", "2", "3"]
    assert len(read("a,1,2,3\nb,4,5,6\n")) == 2


def test_a_worksheet_has_the_names_of_levels_that_a_csv_file_has(tmp_path):
    frame = (
        pd.DataFrame({"k": list("ab"), "v": [1, 2], "n": [3, 4]}).groupby("k").agg({"v": ["min", "max"], "n": "sum"})
    )
    frame.to_excel(tmp_path / "t.xlsx")

    assert list(read_table(tmp_path / "t.xlsx").schema) == ["k", "v.min", "v.max", "n.sum"]


@pytest.mark.parametrize("row", [0, 1, 3])
@pytest.mark.parametrize(
    "values", [{"n": [1, 5, 2], "x": [2.0, 0.25, 3.5]}, {"n": [1, 5, 2], "ok": [True, False, True]}], ids=str
)
def test_a_row_of_nulls_that_a_frame_wrote_is_a_sample(read, values, row):
    values = {name: [*cells[:row], None, *cells[row:]] for name, cells in values.items()}
    frame = pd.DataFrame(values)

    for text in (
        pl.DataFrame(values).write_csv(),
        *(frame.to_csv(index=False, lineterminator=e) for e in ("\n", "\r\n")),
    ):
        np.testing.assert_equal(read(text).column("n"), frame["n"].to_numpy())


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nx,1\n,\ny,5\n,\n,\n",
        "a,b\r\nx,2.0\r\n,\r\ny,2.5\r\n,\r\n",
        "a,b\nx,2.50\n,\ny,3.00\n",
        "a,b\nx,TRUE\n,\ny,FALSE\n",
        "a,b\nx,12.0\ny,30.25\n,\nTotal,42.25\n",
        "a,b\n1.0,2.5\n3.0,4.0\n\n",
        "a,b\n1.5,2.5\n3.25,4.5\n,\n,\n",
        "id,b\r\n123456789012345678,x\r\n,\r\n223456789012345678,y\r\n",
        "x\na\nb\n\n",
        "x\r\na\r\n\r\nb\r\n",
        "x\na\n\nb",
        "file\na.jpg\n\nb.jpg\n",
    ],
)
def test_the_space_that_people_and_spreadsheets_leave_is_no_sample(read, text):
    assert len(read(text)) == 2


def test_a_null_in_a_lone_column_of_text_is_not_dropped(read):
    values = {"text": ["good", None, "bad", "fine"]}
    text = pl.DataFrame(values).write_csv()
    with pytest.raises(Refusal, match='empty_rows="keep"'):
        read(text)

    assert columns(read(text, empty_rows="keep")) == values
    assert len(read(text, empty_rows="drop")) == len(read(text, "t.txt")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "cat.webm\ndog.webm\nowl.mkv\n",
        "a.svs,tumour\nb.svs,normal\nc.svs,other\n",
        "cats/tom\ncats/kit\ndogs/rex\n",
        "pug_1\npug_2\nboxer_1\nbeagle_12\n",
    ],
)
def test_a_list_of_files_keeps_its_first(read, text):
    assert len(read(text)) == text.count("\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "pear\napple\nplum\n"),
        ("t.csv", "ant\nbee\ncat\ndog\neel\nfox\n"),
        ("t.csv", "cats/tom\ndogs/rex\nowls/bo\n"),
        ("t.csv", "pug_1\nboxer_1\nbeagle_12\n"),
    ],
)
def test_a_list_that_may_have_no_header_is_refused(read, name, text):
    with pytest.raises(Refusal, match="header=False"):
        read(text, name)

    assert len(read(text, name, header=False)) == len(read("name\n" + text, name)) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "fruit\npear\napple\n",
        "user.name\njohn.doe\nann.lee\n",
        "Animal\nant\nbee\ncat\ndog\neel\n",
        "col_1\npug_1\nboxer_2\n",
        "field,meaning\nname,text\nid,label\ncolour,blue\n",
        "a,a,b\nAnn,Rome,x\nBob,Oslo,y\n",
        "name,,city,\nAnn,Lee,Rome,x\nBob,Ray,Oslo,y\n",
        "en,de\nname,Name\ndog,Hund\n",
        "key,value\nname,Ann\nage,3\nheight,4\nlegs,2\n",
    ],
)
def test_a_header_above_words_like_it_is_the_only_one(read, text):
    assert len(read(text)) == text.count("\n") - 1


@pytest.mark.parametrize("groups", ["Input,Output", "Details,Values", "Data,Data"])
@pytest.mark.parametrize("labels", [[1, 0, 1], ["pos", "neg", "pos"]])
def test_names_of_groups_above_the_header_are_passed_over(read, tmp_path, groups, labels):
    values = {"text": ["good one", "bad one", "fine"], "label": labels}
    rows = [groups.split(","), list(values), *zip(*values.values(), strict=True)]

    assert columns(read(f"{groups}\n{pd.DataFrame(values).to_csv(index=False)}")) == values
    assert columns(read_table(write_workbook(tmp_path / "t.xlsx", texts=rows))) == values


def test_merged_groups_above_unusual_names_are_refused(read):
    text = "Who,,Where,\npupil,tutor,town,street\nAnn,Lee,Rome,Corso\nBob,Ray,Oslo,Torget\n"
    with pytest.raises(Refusal, match="header_rows=2"):
        read(text)

    assert list(read(text, header_rows=2).schema) == ["pupil", "tutor", "town", "street"]


def test_a_few_zero_bytes_do_not_make_a_table_binary(read):
    assert columns(read(b"x,y\nin\0side,left\n\0\0\0,right\nend,left\n"))["x"] == ["in\0side", None, "end"]
    with pytest.raises(DataError, match="encoding="):
        read(SALES.encode("utf-16-le"))


def test_every_stream_of_a_compressed_file_is_read(read):
    assert columns(read(gzip.compress(SALES[:25].encode()) + gzip.compress(SALES[25:].encode()), "t.csv.gz")) == SOLD
