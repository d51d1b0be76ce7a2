import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import DataError, Loader, SampleError, StokerWarning, from_arrays, read_images, read_table
from stoker.core.errors import Refusal
from tests.samples import write_classes

FILES = from_arrays(path=["10/1.dcm", "10/2.dcm", "11/1.dcm"])
TABLE = {"patient": [11, 10, 10], "scan id": [1, 2, 1], "ill": [True, False, False], "age": [70, 52, 51]}
PATTERN = "{patient}/{scan id}"


@pytest.mark.parametrize("on", [PATTERN, PATTERN + ".dcm", "{patient:04d}/{scan id}"])
@pytest.mark.parametrize("form", ["path", "frame", "dataset"])
def test_rows_meet_files_by_name(tmp_path, form, on):
    pd.DataFrame(TABLE).to_csv(tmp_path / "t.csv", index=False)
    table = {"path": tmp_path / "t.csv", "frame": pd.DataFrame(TABLE), "dataset": read_table(TABLE)}[form]

    data = FILES.join(table, on=on)

    assert data.column("age").tolist() == [51, 52, 70]
    assert data[2] == {"path": "11/1.dcm", "patient": 11, "scan id": 1, "ill": True, "age": 70}


def test_files_without_a_row_raise_or_are_left_out():
    table = read_table(TABLE).subset([0, 1])

    with pytest.raises(DataError, match=r"no row for 1 of 3 files: 10/1\.dcm"):
        FILES.join(table, on=PATTERN)
    data = FILES.join(table, on=PATTERN, missing="drop")

    assert data.column("age").tolist() == [52, 70]
    assert data.tree.root.notes() == ["Left out 1 samples that have no row in the table."]
    with pytest.raises(DataError, match="no row for 3 of 3 files"):
        FILES.join(table, on="age", missing="drop")


def test_rows_without_a_file_warn_unless_the_files_are_a_subset():
    with pytest.warns(StokerWarning, match=r"1 rows of the table name no file: '11/1' \(the table, row 0\)"):
        from_arrays(path=["10/1.dcm", "10/2.dcm"]).join(TABLE, on=PATTERN)

    assert FILES.subset([1]).join(TABLE, on=PATTERN).column("age").tolist() == [52]


def test_one_error_lists_the_missing_and_the_ambiguous():
    files = from_arrays(path=["day 1/A.JPG", "b.png", "d.jpg", "d.png"])

    with pytest.raises(
        DataError, match=r"(?s)2 of 4 files: d.jpg shares 'd' \(the table, row 3\).*'c' \(the table, row 2"
    ):
        files.join({"file": ["day 1/A.JPG", "b", "c", "d"], "n": range(4)}, on="file")


def test_several_rows_for_a_file_raise_or_are_gathered():
    files = from_arrays(path=["a.png", "b.png"])
    table = {"file": ["b", "a", "b"], "x": [1, 2, 3], "word": ["p", "q", "r"], "ids": [[1], [2, 3], []]}

    with pytest.raises(
        DataError, match=r"(?s)gather=True.*b.png could take 'b' \(the table, row 0\) or 'b' \(the table, row 2"
    ):
        files.join(table, on="file")
    data = files.join(table, on="file", gather=True)

    assert next(iter(Loader(data, 2, fields=("x", "x_length"))))[0].tolist() == [[2, 0], [1, 3]]
    assert data.column("word").tolist() == [["q"], ["p", "r"]]
    assert [ids.tolist() for ids in data[1]["ids"]] == [[1], []]


def test_a_file_takes_the_row_that_names_it_most_closely():
    files = from_arrays(path=["a.png", "b.png"])

    with pytest.warns(StokerWarning, match="1 rows of the table name no file: 'A'"):
        assert files.join({"path": ["A", "a.png", "B"], "n": [0, 1, 2]}, on="path").column("n").tolist() == [1, 2]


def test_every_spelling_of_a_files_path_counts_as_its_row():
    files = from_arrays(path=["\xe9.png"])
    table = {"file": ["\xe9", "\xe9.png", "e\u0301.png", "./\xe9.png"], "n": range(4)}

    assert files.join(table, on="file", gather=True)[0]["n"].tolist() == [0, 1, 2, 3]
    with pytest.raises(DataError, match="gather=True"):
        files.join(table, on="file")


@pytest.mark.parametrize("on", ["{age", "{age:s}"])
def test_a_broken_pattern_is_named(on):
    with pytest.raises(DataError, match=r"from the pattern '\{age"):
        FILES.join(TABLE, on=on)


def test_repeated_rows_are_not_split_apart():
    with pytest.raises(DataError, match="repeat a sample"):
        FILES.subset([0, 1, 2, 2]).split(0.5, 0.5)


def test_pieces_of_one_file_share_its_row():
    assert FILES.subset([2, 2, 0]).join(TABLE, on=PATTERN).column("age").tolist() == [70, 70, 51]


def test_one_name_in_two_folders_is_two_files(tmp_path):
    write_classes(tmp_path, {"day": 1, "night": 1})
    data = stoker.concat(read_images(tmp_path / "day"), read_images(tmp_path / "night"))

    assert data.join({"file": ["night/000", "day/000"], "n": [1, 0]}, on="file").column("n").tolist() == [0, 1]
    with pytest.raises(DataError, match="Ambiguous"):
        data.join({"file": ["000"], "n": [1]}, on="file")


def test_no_column_is_replaced():
    with pytest.raises(DataError, match="both have 'age'"):
        FILES.with_columns(age=[1, 2, 3]).join(TABLE, on=PATTERN)


def test_a_stray_word_names_its_line_of_the_table(tmp_path):
    (tmp_path / "t.csv").write_text("file,cells\nc,many\nb,2\na,1\n")
    files = from_arrays(path=["a.png", "b.png", "c.png"])

    with pytest.raises(SampleError, match=r"t\.csv, line 2 has 'many'"):
        list(Loader(files.join(tmp_path / "t.csv", on="file"), 3))
    with pytest.raises(DataError, match=r"t\.csv, line 2 has 'many'"):
        files.join(tmp_path / "t.csv", on="file", gather=True)


@pytest.mark.parametrize("seed", range(3))
def test_kept_files_have_the_missing_values_of_a_left_merge(seed):
    rng = np.random.default_rng(seed)
    files = pd.DataFrame({"path": [f"{number}.png" for number in range(12)]})
    table = files.sample(7, random_state=seed).assign(
        count=rng.integers(-(2**53), 2**53, 7),
        small=rng.integers(0, 255, 7).astype(np.uint8),
        share=rng.random(7, np.float32),
        ill=rng.random(7) < 0.5,
        word=rng.choice(["a", "b c"], 7),
        day=pd.date_range("2024-02-27", periods=7),
    )
    expected = files.merge(table, how="left")

    data = from_arrays(path=files["path"].tolist()).join(table.reset_index(drop=True), on="path", missing="keep")

    (batch,) = Loader(data, 12)
    for name in ("count", "small", "share", "ill"):
        np.testing.assert_array_equal(batch[name], expected[name].astype(float))
    np.testing.assert_array_equal(data.column("day"), expected["day"].to_numpy())
    assert batch["word"] == [word if isinstance(word, str) else None for word in expected["word"]]


def test_kept_files_have_no_vector_and_an_empty_sequence():
    table = {"file": ["b", "c"], "vector": [[1, 2], [3, 4]], "tokens": [[5], [6, 7]]}

    (batch,) = Loader(from_arrays(path=["a.png", "b.png", "c.png"]).join(table, on="file", missing="keep"), 3)

    np.testing.assert_array_equal(batch["vector"], [[np.nan, np.nan], [1, 2], [3, 4]])
    assert (batch["tokens_length"].tolist(), batch["tokens"].dtype) == ([0, 1, 2], np.int64)


def test_kept_files_gather_no_objects():
    table = {"file": ["b", "d", "b"], "box": [[1, 2], [3, 4], [5, 6]], "kind": [7, 8, 9], "word": ["p", "q", "r"]}
    files = from_arrays(path=[f"{name}.png" for name in "abcde"])

    with pytest.raises(DataError, match='missing="keep"'):
        files.join(table, on="file", gather=True)
    data = files.join(table, on="file", missing="keep", gather=True)

    assert [sample["word"] for sample in data] == [[], ["p", "r"], [], ["q"], []]
    assert (data[0]["box"].shape, data[4]["kind"].shape, data[4]["kind"].dtype) == ((0, 2), (0,), np.int64)
    assert [lengths.tolist() for lengths in Loader(data, 2, fields="box_length")] == [[0, 2], [0, 1], [0]]


def test_keeping_changes_no_type_where_every_file_has_a_row():
    assert FILES.join(TABLE, on=PATTERN, missing="keep").schema == FILES.join(TABLE, on=PATTERN).schema


def test_an_id_is_not_rounded_to_make_room_for_a_missing_one():
    table = {"path": ["10/1.dcm"], "id": [2**53 + 1]}

    with pytest.raises(Refusal, match=r'types={"id": str}'):
        FILES.join(table, on="path", missing="keep")
    data = FILES.join(read_table(table, types={"id": str}), on="path", missing="keep")

    assert data.column("id").tolist() == [str(2**53 + 1), None, None]


def test_a_file_whose_rows_have_another_suffix_is_not_kept_as_empty():
    files = from_arrays(path=["a.jpg", "b.png"])

    with pytest.raises(Refusal, match=r"b\.png has no row, but the table names 'b\.jpg'"):
        files.join({"file": ["a.jpg", "b.jpg"], "n": [1, 2]}, on="file", missing="keep", gather=True)
    data = files.join({"file": ["a.jpg", "c.jpg"], "n": [1, 2]}, on="file", missing="keep", gather=True)

    assert [sample["n"].tolist() for sample in data] == [[1], []]
    with pytest.raises(DataError, match="no row for 2 of 2 files"):
        files.join({"file": ["c.jpg"], "n": [1]}, on="file", missing="keep")


@pytest.mark.parametrize(("first", "second"), [(4, 5), ("a", "b")])
def test_a_missing_name_matches_no_other(first, second):
    files = read_table(pd.DataFrame({"path": [first, second, None]}))
    table = pd.DataFrame({"id": [None, second, first], "y": [10, 20, 30]})

    with pytest.raises(DataError, match="1 of 3 files: one without a path"):
        files.join(table, on="id")
    assert files.join(table, on="id", missing="drop").column("y").tolist() == [30, 20]
    assert np.array_equal(files.join(table, on="id", missing="keep").column("y"), [30, 20, np.nan], equal_nan=True)
    assert files.head(2).join(table, on="id").column("y").tolist() == [30, 20]


class Next:
    def bind(self, schema):
        def choose(batch, keys, length):
            return [(batch["x"] + 1) % length]

        return stoker.Action(
            lambda batch, keys, others: {"next": others[0]["x"]}, ("x",), {"next": schema["x"]}, further=choose
        )


def test_a_join_leaves_no_rows_out_after_a_step_that_asks_for_further_ones():
    paired = stoker.from_arrays(path=["a", "b", "c"], x=[0, 1, 2]).transform(Next())
    labels = stoker.from_arrays(path=["a", "b", "c"], y=[5, 6, 7])

    for files, table in ((paired, labels.head(2)), (labels.head(2), paired)):
        with pytest.raises(stoker.DataError, match="join cannot follow Next"):
            files.join(table, "path", "drop")
    for whole in (
        paired.join(labels, "path"),
        labels.join(paired, "path"),
        paired.join(labels.head(2), "path", "keep"),
    ):
        assert [sample["next"] for sample in whole] == [1, 2, 0]


@pytest.mark.parametrize(("gather", "expected"), [(False, [10, 20, np.nan]), (True, [[10], [20], []])])
def test_the_steps_of_a_table_count_where_files_have_no_row_or_several(gather, expected):
    files, table = stoker.from_arrays(path=["a", "b", "c"]), stoker.from_arrays(path=["a", "b"], y=[1, 2])

    joined = files.join(table.map(lambda row: {"y": 10 * row["y"]}), "path", "keep", gather=gather)

    np.testing.assert_equal([sample["y"].tolist() for sample in joined], expected)
    with pytest.raises(stoker.DataError, match=r"random steps. Join first"):
        files.join(table.map(lambda row, rng: {"y": rng.random()}, random=True), "path", "keep", gather=gather)


def test_gathered_text_is_text_however_the_table_stores_it():
    words = np.array(["a", "b", "a"], object)
    table = stoker.from_arrays(path=["x", "y", "x"], word=words).cast(word=stoker.Plain((), "str"))

    data = stoker.from_arrays(path=["x", "y"]).join(table, "path", gather=True)

    assert data.schema["word"] == stoker.Plain((None,), "str")
    assert [sample["word"] for sample in data] == [["a", "a"], ["b"]]
