"""Tables as R's write.table and write.csv save them."""

import pytest

from stoker import DataError
from tests.readers.test_table import columns, read

__all__ = ["read"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x" "g"\n"1" 1.5 "a b"\n"2" 2 NA\n', {"column_0": [1, 2], "x": [1.5, 2], "g": ["a b", None]}),
        ('"a" "b"\n"1" "x, y" "p"\n"2" "z, w" "q"\n', {"column_0": [1, 2], "a": ["x, y", "z, w"], "b": ["p", "q"]}),
        ('"a" "b"\n"x" "p"\n"z" "q"\n', {"a": ["x", "z"], "b": ["p", "q"]}),
        ('"x"\n"1" 4\n"2" 5\n', {"column_0": [1, 2], "x": [4, 5]}),
        ('"x","y"\n"1",2,3\n"2",4,5\n', {"column_0": [1, 2], "x": [2, 4], "y": [3, 5]}),
        ("x\ty\nACTB\t1\t2\nTP53\t3\t4\n", {"column_0": ["ACTB", "TP53"], "x": [1, 3], "y": [2, 4]}),
        ("x y\n1 0.5 2\n2 1.5 3\n", {"column_0": [1, 2], "x": [0.5, 1.5], "y": [2, 3]}),
        # These only resemble a header that is one name short.
        ("Made\ttoday\nid\ta\tb\n1\t2\t3\n2\t3\t4\n", {"id": [1, 2], "a": [2, 3], "b": [3, 4]}),
        ("a\tb\n1\t2\t\n3\t4\t\n", {"a": [1, 3], "b": [2, 4]}),
        ("token ids\n1 2 3\n4 5 6\n", {"token ids": ["1 2 3", "4 5 6"]}),
        ('"n"\n1 300\n2 050\n', {"n": [1300, 2050]}),
    ],
)
def test_row_names_are_a_column(read, text, expected):
    assert columns(read(text)) == expected


def test_an_unquoted_comma_is_no_row_name(read):
    with pytest.raises(DataError, match="line 2 has 3 cells"):
        read("name,age\nSmith, J,30\nLee, K,40\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"","land"\n"1",NA\n"2","DE"\n', [None, "DE"]),
        ('"land";"n"\n"NA";1,5\nNA;2\n"DE";NA\n', ["NA", None, "DE"]),
        ('"land"\n"DE"\nNA\n"FR"\n', ["DE", None, "FR"]),
        ('"land","n"\nNA,1\nDE,2\n', ["NA", "DE"]),
    ],
)
def test_na_without_quotes_is_missing_where_all_text_has_them(read, text, expected):
    assert columns(read(text))["land"] == expected


def test_a_backslash_escapes_a_quote_only_where_nothing_else_fits(read):
    assert columns(read('n,t\n1,"He said \\"no, thanks\\""\n2,ok\n'))["t"] == ['He said "no, thanks"', "ok"]
    assert columns(read('n,t\n1,"C:\\"\n2,"x"\n'))["t"] == ["C:\\", "x"]
