"""Faults planted in real tables and arrays."""

import csv

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.doctor import check_data, without
from tests.doctor.data.verdicts import kinds, names, one, pasted


@pytest.fixture
def housing(shared):
    return pd.read_csv(shared / "tables/housing.csv").dropna()[::20].reset_index(drop=True)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_gaps_infinities_constants_and_spellings_are_found(housing, tmp_path, suffix):
    housing.loc[[4, 9], "population"] = np.nan
    housing.loc[6, "median_income"] = np.inf
    housing["census year"] = 1990
    housing.loc[[1, 2], "ocean_proximity"] = ["near bay", "NEAR  BAY"]
    getattr(housing, f"to_{suffix}")(path := tmp_path / f"housing.{suffix}", index=False)

    report = check_data(path)

    assert kinds(report) == {"nan", "infinite", "constant", "spelling"}
    assert "'population' (2)" in one(report, "nan").message
    assert names(one(report, "infinite")) == {"housing.csv, line 8" if suffix == "csv" else "housing.parquet, row 6"}
    assert "'census year' is 1990" in one(report, "constant").message
    assert "'near bay' (1) and 'NEAR  BAY' (1)" in one(report, "spelling").message
    assert check_data(pasted(report)["data"]).findings == ()


def test_categories_that_merge_when_stripped_are_reported(housing, tmp_path):
    housing.loc[3, "ocean_proximity"] = "INLAND "
    housing.to_csv(tmp_path / "housing.csv", index=False)

    assert "'INLAND '" in one(check_data(tmp_path / "housing.csv"), "spelling").message


def test_a_spelling_that_widens_a_one_hot_encoding_is_found_behind_it(housing):
    housing.loc[3, "ocean_proximity"] = "Inland"
    data = stoker.read_table(housing)

    assert kinds(check_data(data.transform(T.OneHot("ocean_proximity").fit(data)))) == {"spelling"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda column: column.astype(str),
        lambda column: column.astype(str) + " km",
        lambda column: column.astype(str).mask(column.index % 10 == 0, "about " + column.index.astype(str)),
    ],
    ids=["strings", "units", "words"],
)
def test_numbers_stored_as_text_are_found(housing, tmp_path, spoil):
    housing["households"] = spoil(housing["households"])
    plain = housing["households"].str.fullmatch("[0-9.]+").all()
    housing.to_parquet(tmp_path / "h.parquet") if plain else housing.to_csv(tmp_path / "h.csv", index=False)

    report = check_data(tmp_path)

    assert "'households'" in one(report, "numbers_as_text").message
    if " km" not in housing["households"][1]:
        assert pasted(report)["data"][1]["households"] == float(housing["households"][1])


def test_identifiers_may_be_digits():
    data = stoker.from_arrays(user_id=["12", "13"], zip=["01234", "94110"], x=[1, 2])

    assert check_data(data).findings == ()


def test_duplicate_rows_are_found_whatever_their_identifiers(housing):
    housing["class"] = housing.index % 2
    housing = pd.concat([housing, housing[:1], housing[1:2].assign(**{"class": 0})], ignore_index=True)
    data, last = stoker.read_table(housing.assign(id=housing.index)), len(housing) - 1

    report = check_data(data)

    assert [file.rpartition(" ")[2] for file in one(report, "duplicates").files] == ["0", str(last - 1)]
    assert [file.rpartition(" ")[2] for file in one(report, "conflicting_labels").files] == ["1", str(last)]
    assert len(pasted(report, data=data)["data"]) == len(housing)
    assert len(pasted(report, one(report, "duplicates"), data=data)["trimmed"]) == len(housing) - 1


def test_files_named_for_splits_are_compared(housing, tmp_path):
    housing["patient"] = housing.index // 10
    housing[:705].to_csv(tmp_path / "train.csv", index=False)
    housing[703:].drop(columns="median_house_value").to_csv(tmp_path / "test.csv", index=False)

    report = check_data(tmp_path)

    assert names(one(report, "leak")) == {f"test.csv, line {n}" for n in (2, 3)} | {
        f"train.csv, line {n}" for n in (705, 706)
    }
    assert len(one(report, "group_leak").files) == 7
    assert len(pasted(report)["data"]) == 700


def test_a_column_of_splits_is_honoured(housing, tmp_path):
    housing["split"] = np.where(housing.index % 5, "train", "test")
    pd.concat([housing, housing[1:2].assign(split="test")]).to_csv(tmp_path / "all.csv", index=False)

    report = check_data(tmp_path / "all.csv")

    assert kinds(report) == {"leak"}
    assert len(pasted(report)["data"]) == (housing["split"] == "train").sum() - 1


def test_a_split_by_group_passes_and_one_by_row_does_not(housing):
    data = stoker.read_table(housing).with_columns(block=np.arange(len(housing)) // 10)
    train, val = data.split(0.8, 0.2)
    apart = data.split(0.8, 0.2, group="block")

    report = check_data(train, validation=val, group="block")

    assert kinds(report, "error") == {"group_leak"}
    assert not set(pasted(report, data=train, val=val)["data"].column("block")) & set(val.column("block"))
    assert check_data(apart[0], validation=apart[1], group="block").findings == ()


def test_faults_in_arrays_are_found(housing, tmp_path):
    features = housing.select_dtypes("number").to_numpy().copy()
    features[5, 1], features[8, 2], features[:, 4], features[20] = np.nan, -np.inf, 7, features[10]
    features[20, 4] = 7
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = features

    report = check_data(tmp_path / "x.h5")

    assert {kind: names(one(report, kind)) for kind in kinds(report)} == {
        "nan": {"x.h5, row 5"},
        "infinite": {"x.h5, row 8"},
        "duplicates": {"x.h5, row 10", "x.h5, row 20"},
        "constant": set(),
    }
    fixed = pasted(report)["data"]
    assert (len(fixed), fixed[0]["x"].shape) == (len(features) - 3, (8,))


def test_counts_read_as_strings_and_flips_before_the_split_are_named(shared):
    class Cells:
        """The counts come from the csv module, and a flipped copy of each picture is added before the split."""

        def __init__(self, numbers):
            with open(shared / "csv-bccd/counts.csv") as file:
                self.rows, self.numbers = list(csv.reader(file))[1:7], numbers

        def __len__(self):
            return len(self.numbers)

        def __getitem__(self, index):
            flipped, row = divmod(self.numbers[index], 6)
            pixels = np.asarray(Image.open(shared / "csv-bccd/JPEGImages" / self.rows[row][0]).reduce(8))
            return {"pixels": (pixels[:, ::-1] if flipped else pixels).transpose(2, 0, 1), "counts": self.rows[row][1:]}

    report = check_data(Cells(range(10)), validation=Cells([10, 11]))

    assert kinds(report) == {"numbers_as_text", "leak"}
    assert "2 of them as a mirror image" in one(report, "leak").message
    fixed = pasted(report, data=Cells(range(10)), val=Cells([10, 11]))["data"]
    assert (len(fixed), fixed[0]["counts"].tolist()) == (8, [19, 1, 0])


def test_wrong_calls_are_refused(housing):
    data = stoker.read_table(housing)

    with pytest.raises(stoker.DataError, match="Did you mean"):
        check_data(data, label_column="ocean_proximty")
    with pytest.raises(ValueError, match="needs a validation set"):
        check_data(data, group="ocean_proximity")
    with pytest.raises(ValueError, match="sample"):
        check_data(data, sample=0)
    with pytest.raises(ValueError, match="duplicates"):
        without(data, "duplicate")
    assert check_data(data.subset([])).findings == ()


def test_classes_declared_on_text_are_compared_by_their_numbers():
    def part(labels, classes, start):
        data = stoker.from_arrays(x=range(start, start + 2), label=labels)
        return data.cast(label=stoker.Plain(classes=classes))

    train, turned = part(["a", "b"], ["a", "b"], 0), part(["b", "a"], ["b", "a"], 2)

    assert check_data(train, validation=part(["b", "a"], ["a", "b"], 2)).findings == ()
    fixed = pasted(check_data(train, validation=turned), data=train, val=turned)["val"]
    assert [sample["label"] for sample in fixed] == [1, 0]
