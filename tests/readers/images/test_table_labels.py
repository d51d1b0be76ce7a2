import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from stoker import DataError, Loader, read_images, read_table
from stoker.core.errors import Refusal
from tests.samples import encoded, photo

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture
def write(tmp_path):
    """Writes a table whose rows all name one picture."""

    def write(name="t.csv", **columns):
        path, frame = tmp_path / name, pd.DataFrame(columns)
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[path.suffix[1:]](frame if "file" in frame else frame.assign(file="a.jpg"), path)
        return path

    return write


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(8, 8)))
    return lambda table, labels="kind", **options: read_images(
        table, path="file", root=tmp_path / "a.jpg", labels=labels, **options
    )


def labels(data):
    """As batches hold them, which is also as they are stored."""
    (batch,) = Loader(data, len(data), fields="label")
    np.testing.assert_array_equal(batch, data.column("label"), strict=True)
    return batch.tolist()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("values", [[4, 250, 999], [4.0, 250.0, 999.0], ["4", "250", "999"], ["004", "250", "999"]])
def test_whole_numbers_are_their_own_labels(write, read, suffix, values):
    data = read(write(f"t.{suffix}", kind=values))

    assert (labels(data), data.schema["label"].dtype) == ([4, 250, 999], "int64")
    assert (len(data.classes), data.classes[250]) == (1000, "250")


def test_only_classes_renumber_whole_numbers(write, read):
    data = read(write(kind=[4, 250, 999]), classes=[999, 4, 250])

    assert (labels(data), data.classes) == ([1, 2, 0], ["999", "4", "250"])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("values", [[-1, 1, 1], [0, 10**9], [2**63 - 1, 2**63 - 2], [2**64 - 1, 0], [3.2, 1.35, 2.0]])
def test_negative_and_huge_ids_and_measures_are_kept_without_classes(write, read, suffix, values):
    data = read(write(f"t.{suffix}", kind=values))

    assert (labels(data), data.classes) == (values, None)


def test_flags_and_vectors_keep_their_values_and_codes_are_names(write, read):
    flags, vectors = read(write(kind=[True, True])), read(write("t.parquet", kind=[[0.5, 2], [1, 0]]))

    assert (labels(flags), flags.classes, labels(vectors)) == ([1, 1], ["False", "True"], [[0.5, 2], [1, 0]])
    assert read(write("t.parquet", kind=["250.01", "250.1"])).classes == ["250.01", "250.1"]


@pytest.mark.parametrize("values", [[1, None], [1.5, None], ["a", None], ["a", " "], [True, None]])
def test_a_missing_label_is_no_class(write, read, values):
    with pytest.raises(DataError, match=r"no label at .*row 1"):
        read(write("t.parquet", kind=values))


@pytest.mark.parametrize("mark", ["NA", "#N/A", "NaN", "\\N"])
def test_a_mark_for_a_missing_label_is_a_class_only_if_named(write, read, mark):
    table = write(kind=["cat", "dog", mark])

    with pytest.raises(Refusal, match=r"line 4, which may be a missing label.*classes="):
        read(table)
    assert labels(read(table, classes=["cat", "dog", mark])) == [0, 1, 2]
    assert labels(read(read_table(table).filter(lambda row: row["kind"] != mark, reads="kind"))) == [0, 1]


@pytest.mark.parametrize("names", [["EU", "NA"], ["None", "mild"], ["nan", "zho"]])
def test_names_that_only_sound_missing_are_classes(write, read, names):
    assert read(write(kind=names)).classes == names


@pytest.mark.parametrize("classes", [[1.0, 0.5], ["1.10", "1.2"], ["true", "false"], ["TRUE", "FALSE"]])
def test_classes_may_be_spelt_as_the_file_spells_its_numbers_and_flags(write, read, classes):
    assert labels(read(write(kind=classes[::-1]), classes=classes)) == [1, 0]


def test_a_word_among_ids_does_not_renumber_them(write, read):
    path = write(kind=[4, 250] * 20 + ["unsure"])

    with pytest.raises(Refusal, match=r"line 42 has 'unsure'.*classes="):
        read(path)
    assert labels(read(path, classes=[4, 250, "unsure"]))[-3:] == [0, 1, 2]
    assert read(write(kind=[*range(10)] * 4 + ["X"])).classes == list("0123456789X")


@pytest.mark.parametrize(
    "pair",
    [("Cat", "cat"), ("cat", "cat "), ("big cat", "big  cat"), ("big cat", "big_cat"), ("\xc9t\xe9", "\xe9t\xe9")],
)
def test_two_spellings_are_refused_unless_both_are_named(write, read, pair):
    path = write("t.parquet", kind=[*pair, "dog"])

    with pytest.raises(Refusal, match="classes=") as error:
        read(path)

    assert all(repr(name) in str(error.value) for name in pair)
    assert labels(read(path, classes=["dog", *pair])) == [1, 2, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["A", "a", "b"],
        ["A", "A+", "A-"],
        ["dog", "hot", "hot dog"],
        ["bear", "polar bear", "sea lion", "lion"],
        ["red", "blue", "green", "blue green", "red blue", "sky blue", "brick red", "sea green"],
    ],
)
def test_names_that_only_look_alike_or_combined_are_classes(write, read, names):
    assert read(write(kind=names)).classes == sorted(names)


@pytest.mark.parametrize("separator", [" ", "|", ",", ";"])
def test_cells_that_are_made_of_labels_are_refused_with_both_readings(write, read, separator):
    cells = [cell.replace(" ", separator) for cell in ["rust", "scab", "rot", "rust scab", "scab rot"]]
    path = write("t.parquet", kind=cells)

    with pytest.raises(Refusal, match="classes=") as error:
        read(path)

    assert f"label_separator={separator!r}" in str(error.value)
    assert labels(read(path, label_separator=separator))[2:] == [[1, 0, 0], [0, 1, 1], [1, 0, 1]]
    assert labels(read(path, classes=cells)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", ["separated", "printed", "lists", "flags", "signs", "words", "names"])
def test_multi_hot_labels_are_scikit_learns(write, read, form, seed):
    from sklearn.preprocessing import MultiLabelBinarizer

    rng, names = np.random.default_rng(seed), ["leaf spot", "rot", "rust", "scab"]
    lists = [rng.choice(names, rng.integers(4), replace=False).tolist() for _ in range(30)]
    expected = MultiLabelBinarizer().fit_transform(lists)
    flags = dict(zip(names, expected.T, strict=True))
    padded = [[*own, None, None, None][:3] for own in lists]
    name, columns, options = {
        "separated": ("t.csv", {"kind": ["| ".join(own) for own in lists]}, {"label_separator": "|"}),
        "printed": ("t.csv", {"kind": lists}, {"label_separator": ","}),
        "lists": ("t.parquet", {"kind": lists}, {}),
        "flags": ("t.csv", flags, {"labels": names}),
        "signs": ("t.csv", {name: 2 * own - 1 for name, own in flags.items()}, {"labels": names}),
        "words": ("t.csv", {name: np.where(own, "Yes", "no") for name, own in flags.items()}, {"labels": names}),
        "names": ("t.csv", pd.DataFrame(padded, columns=list("xyz")), {"labels": ["x", "y", "z"]}),
    }[form]

    data = pickle.loads(pickle.dumps(read(write(name, **columns), **options)))

    assert (labels(data), data.classes, data.schema["label"].dtype) == (expected.tolist(), names, "float32")
    assert labels(read(write(name, **columns), classes=names[::-1], **options)) == expected[:, ::-1].tolist()


@pytest.mark.parametrize("separator", [" ", ","])
def test_several_ids_in_a_cell_are_not_one_number(write, read, separator):
    data = read(write(kind=[f"1{separator}2", f"3{separator}100", "0"]), label_separator=separator)

    assert [np.flatnonzero(row).tolist() for row in labels(data)] == [[1, 2], [3, 100], [0]]


def test_lists_of_numbers_need_their_classes(write, read):
    path = write("t.parquet", kind=[[2], [0, 1], []])

    with pytest.raises(Refusal, match=r"classes=range\("):
        read(path)
    assert labels(read(path, classes=range(3))) == [[0, 0, 1], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(("cell", "said"), [(None, "no value"), (-1, "-1"), (7, "7")])
def test_a_column_of_flags_holds_nothing_else(write, read, cell, said):
    with pytest.raises(Refusal, match=f"'b' has {said} at .*line 3"):
        read(write(a=[1, 0], b=[0, cell]), ["a", "b"])
    assert labels(read(write(a=[1, 0], b=[0, 0.25]), ["a", "b"])) == [[1, 0], [0, 0.25]]


@pytest.mark.parametrize("options", [{"labels": ["a"]}, {"label_separator": " "}])
def test_several_labels_need_a_table(tmp_path, options):
    with pytest.raises(TypeError, match="path="):
        read_images(tmp_path, **options)


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("train.csv", "test.csv"),
        ("train_labels.csv", "valid_labels.csv"),
        ("Training_set.xlsx", "Testing_set.xlsx"),
        ("train.parquet", "dev.csv"),
        ("train/_classes.csv", "valid/_classes.csv"),
        ("train/annotations/train.jsonl", "val/annotations/val.jsonl"),
    ],
)
def test_a_held_out_table_has_the_numbers_of_its_training_sibling(tmp_path, write, read, train, held_out):
    write(f"data/{train}", kind=["b", "c", "d"])
    write("data/train_log.csv", loss=[0.5])
    path = write(f"data/{held_out}", kind=["d", "a", "b"])
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "data")

    for source in (path, f"zip://{held_out}::{archive}", read_table(path).select("kind", "file")):
        assert (labels(read(source)), read(source).classes) == ([2, 3, 0], ["b", "c", "d", "a"])
    assert labels(read(read_table(path).rename(kind="sort"), "sort")) == [2, 3, 0]


@pytest.mark.parametrize(
    ("names", "source"),
    [
        (
            ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet", "test-00000-of-00001.parquet"],
            "test-00000-of-00001.parquet",
        ),
        (["train/part-0.csv", "train/part-1.csv", "test/part-0.csv"], "test"),
        (["train_0.csv", "train_2.csv", "test_0.csv", "test_1.csv"], "test_*.csv"),
        (["train/x.csv", "train/y.csv", "test/x.csv", "test/z.csv"], "test"),
    ],
)
def test_every_shard_of_the_training_table_counts(tmp_path, write, read, names, source):
    for name, kinds in zip(names, [["c"], ["a", "b"], ["c"], ["c"]], strict=False):
        write(name, kind=kinds)

    assert set(labels(read(tmp_path / source))) == {2}


def test_a_held_out_sheet_or_key_has_the_numbers_of_the_training_one(tmp_path, read):
    kinds = {"Train": "abc", "Test": "ac", "Other": "ac"}
    splits = {name: [{"file": "a.jpg", "kind": kind * 3} for kind in own] for name, own in kinds.items()}
    (tmp_path / "all.json").write_text(json.dumps(splits))
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        for name, rows in splits.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, index=False)

    for name, expected in {"Test": [0, 2], "Other": [0, 1]}.items():
        assert labels(read(read_table(tmp_path / "all.json", key=name))) == expected
        assert labels(read(read_table(tmp_path / "all.xlsx", sheet=name))) == expected


@pytest.mark.parametrize("held_out", [["aa", "cc"], ["cc"]])
@pytest.mark.parametrize("folders", [("train", "test"), ("split=train", "split=test")])
def test_a_partition_column_has_the_numbers_of_training(tmp_path, read, folders, held_out):
    for folder, kinds in zip(folders, (["aa", "bb", "cc"], held_out), strict=True):
        pd.DataFrame({"file": "a.jpg", "kind": kinds}).to_parquet(tmp_path / folder, partition_cols=["kind"])

    assert labels(read(tmp_path / folders[1])) == [0, 2][-len(held_out) :]


def test_true_and_false_are_names_where_training_has_a_third(write, read):
    write("train.csv", kind=["true", "maybe", "false"])

    assert labels(read(write("val.csv", kind=["true", "false"]))) == [2, 0]


def test_a_separator_leaves_a_column_of_lists_as_it_is(write, read):
    data = read(write("t.parquet", kind=[["a", "b"], ["c"]]), label_separator=" ")

    assert (labels(data), data.classes) == ([[1, 1, 0], [0, 0, 1]], ["a", "b", "c"])


def test_the_sibling_decides_what_kind_the_labels_are(write, read):
    write("train.csv", ids=[0, 9], measure=[0.5, 2], letter=["7", "A"], tags=["a b", "c"])
    path = write("val.csv", ids=[3], measure=[2], letter=["7"], tags=["c"])

    assert (labels(read(path, "ids")), len(read(path, "ids").classes)) == ([3], 10)
    assert (read(path, "measure").schema["label"].dtype, read(path, "measure").classes) == ("float64", None)
    assert (labels(read(path, "letter")), labels(read(path, "tags", label_separator=" "))) == ([0], [[0, 0, 1]])


def test_a_sibling_that_cannot_be_read_is_not_passed_over(tmp_path, write, read):
    path = write("val.parquet", kind=["a", "c"])
    (tmp_path / "train_log.json").write_text("{")
    assert labels(read(path)) == [0, 1]

    (tmp_path / "train.parquet").write_bytes(path.read_bytes()[:50])
    with pytest.raises(Refusal, match=r"train\.parquet.*classes="):
        read(path)
    assert labels(read(path, classes=["a", "b", "c"])) == [0, 2]


def test_the_parts_of_one_table_share_its_numbers(write, read):
    table = read_table(write(kind=list("abcac"), split=["train"] * 3 + ["val"] * 2))

    parts = [read(table.subset(table.column("split") == name)) for name in ("train", "val")]

    assert [labels(part) for part in parts] == [[0, 1, 2], [0, 2]]
    assert labels(read(table.subset(table.column("kind") != "a"))) == [0, 1, 1]


def test_a_class_whose_pictures_are_missing_keeps_its_number(write, read):
    write("train.csv", kind=list("abc"), file=["a.jpg", "gone.jpg", "a.jpg"])
    path = write("val.csv", kind=["c", "a"])

    assert (labels(read(path.with_name("train.csv"), missing="drop")), labels(read(path))) == ([0, 2], [2, 0])


def test_a_held_out_table_without_some_classes_is_refused_only_if_that_moves_a_number(write, read):
    write("train.csv", kind=list("abc"))
    table = read_table(write("val.csv", kind=list("abcz")))

    assert labels(read(table.subset([0, 1, 2]))) == [0, 1, 2]
    with pytest.raises(Refusal, match=r"leaves out a, z.*classes=train\.classes"):
        read(table.subset([1, 2]))
    assert labels(read(table.subset([1, 2]), classes=["b", "c"])) == [0, 1]


def test_real_ids_of_a_thousand_classes_are_kept(shared):
    paths = sorted((shared / "imagenet/images").iterdir())
    table = {"file": [path.name for path in paths], "id": list(range(0, 1000, 2))}

    assert labels(read_images(table, path="file", root=shared / "imagenet/images", labels="id")) == table["id"]
