"""Raw input becomes what the model was trained on. The model here gives its inputs back, so they can be seen."""

import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import stoker
from stoker import transforms as T
from stoker.cli import build
from stoker.train import export, load
from stoker.train.serving.archive import read_archive, write_archive
from stoker.train.serving.signature import Signature
from tests.readers.scans import write_scan
from tests.samples import photo

TRAINING = """zip,grade,rooms,area,price
007,1,2,50.5,10
7,2,4,?,20
010,x,6,70.5,30
"""
# zip as 007, 7, 010; grade as 1, 2, x; rooms; area. The categories are in numeric order, then as written.
EXPECTED = [[1, 0, 0, 1, 0, 0, 2, 50.5], [0, 1, 0, 0, 1, 0, 4, 60.5], [0, 0, 1, 0, 0, 1, 6, 70.5]]


class Echo(torch.nn.Module):
    def forward(self, *inputs):
        return torch.cat([part.reshape(part.shape[0], -1).double() for part in inputs], 1)


@pytest.fixture
def served(tmp_path):
    return lambda data, **options: load(export(Echo(), data, tmp_path / "out", **options))


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    (folder / "train.csv").write_text(TRAINING)
    data = stoker.read_table(folder / "train.csv", types={"grade": str}, missing_values=["?", -1])
    steps = T.OneHot(["zip", "grade"]), T.Impute(["rooms", "area", "price"]), T.Stack(["zip", "grade", "rooms", "area"])
    data = data.transform(*T.fit(data, *steps)).rename(features="x", price="label").subset([2, 0, 1])
    return load(export(Echo(), stoker.Loader(data, 2, fields=("x", "label")), folder))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (TRAINING, [0, 1, 2]),
        ("area,extra,rooms,grade,zip\n70.5,a,6,x,010\n50.5,b,2,1,007\n", [2, 0]),
        ("zip,grade,rooms,area\n007,1,2,50.5\n", [0]),
        ("zip,grade,rooms,area\n7,2,,\n", [1]),
        ("zip,grade,rooms,area\n7,2,-1,?\n007,1,2,50.5\n", [1, 0]),
        ("Houses for sale\n\nZIP;Grade;Rooms;Area\n007;1;2;50,5\n010;x;6;70,5\n", [0, 2]),
    ],
)
def test_a_table_is_typed_as_in_training(houses, tmp_path, text, rows):
    (tmp_path / "new.csv").write_text(text)

    assert houses.predict(tmp_path / "new.csv", batch_size=1).tolist() == [EXPECTED[row] for row in rows]


def test_frames_dicts_and_records_give_the_same(houses):
    columns = {"area": [None, 50.5], "rooms": [4.0, 2.0], "grade": [2, 1], "zip": ["7", "007"]}
    frame = pd.DataFrame(columns, index=[9, 3])

    for raw in (columns, frame, frame.astype({"zip": "category", "grade": float}), frame.to_dict("records")):
        assert houses.predict(raw).tolist() == [EXPECTED[1], EXPECTED[0]]
    assert houses.predict({"area": 70.5, "rooms": 6, "grade": "x", "zip": "010"}).tolist() == [EXPECTED[2]]
    assert houses.predict({"area": 70.5, "rooms": 2.5, "grade": "x", "zip": "010"})[0, 6] == 2.5
    assert list(houses.columns) == ["zip", "grade", "rooms", "area"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (pd.read_csv(io.StringIO(TRAINING)), "'zip' was text in training.*007 is not 7"),
        ({"zip": ["7"], "grade": ["1"], "room": [1], "area": [1]}, "lacks 'rooms'.*Did you mean 'room'"),
        ({"zip": ["7", "8"], "grade": [1, 1], "rooms": [1, 1], "area": [1, 1]}, r"(?s)row 1.*holds '8'"),
        ({"zip": ["7"], "grade": ["1"], "rooms": ["many"], "area": [1]}, "many"),
        (np.ones((2, 4)), "needs zip, grade, rooms, area by name"),
        ([], "empty"),
        (stoker.from_arrays(area=[1]).transform(T.Cast("area")), "takes raw data; this has been through Cast"),
    ],
)
def test_input_that_would_give_a_wrong_answer_is_refused(houses, raw, message):
    with pytest.raises(stoker.StokerError, match=message):
        houses.predict(raw)


@pytest.mark.parametrize("names", [None, ["label", "a", "b", "c"]])
def test_a_file_without_a_header_may_leave_out_the_label(served, tmp_path, names):
    file = tmp_path / "rows.csv"
    file.write_text("0,1,2,3\n1,4,5,6\n0,7,8,9\n")
    data = stoker.read_table(file, names=names, header=False)
    bundle = served(data.transform(T.Stack(list(data.schema)[1:3])))

    for text in ("1,4,5,6\n", "4,5\n", *(["b,a\n5,4\n"] if names else [])):
        file.write_text(text)
        assert bundle.predict(file).tolist() == [[4, 5]]
    file.write_text("4,5,6\n")
    with pytest.raises(stoker.DataError, match="has 3 columns and no header"):
        bundle.predict(file)


@pytest.mark.parametrize("from_frame", [False, True])
def test_spaces_around_categories_are_kept_only_if_training_kept_them(served, tmp_path, from_frame):
    file = tmp_path / "people.csv"
    file.write_text("age,job\n30, clerk\n40, nurse\n")
    data = stoker.read_table(pd.read_csv(file) if from_frame else file)
    bundle = served(data.transform(T.OneHot("job", unseen="ignore").fit(data)), inputs="job")

    assert bundle.predict(file).tolist() == bundle.predict(pd.read_csv(file)).tolist() == [[1, 0], [0, 1]]


def test_a_real_table_gives_trainings_batches(served, shared, tmp_path):
    data = stoker.read_table(shared / "tables/titanic.csv")
    text = [name for name, kind in data.schema.items() if kind.dtype == "str"]
    numbers = [name for name in data.schema if name not in text]
    data = data.transform(*T.fit(data, T.Ordinal(text), T.Impute(numbers), T.Stack(numbers[1:] + text)))
    frame = pd.read_csv(shared / "tables/titanic.csv")

    bundle, expected = served(data), stoker.Loader(data, len(data), fields="features").batch(0, 0)

    np.testing.assert_array_equal(bundle.predict(frame[frame.columns[::-1]]), expected)
    for row in (0, 5, 61):
        frame[row : row + 1].to_csv(tmp_path / "one.csv", index=False)
        np.testing.assert_array_equal(bundle.predict(tmp_path / "one.csv")[0], expected[row])


@pytest.mark.parametrize("joined", [False, True])
def test_a_table_names_the_pictures_and_holds_other_inputs(served, tmp_path, joined):
    (tmp_path / "photos").mkdir()
    for name in "123":
        Image.new("RGB", (4, 4), (int(name), 0, 0)).save(tmp_path / f"photos/{name}.png")
    table = {"id": [1, 2, 3], "size": [[1.0, 1], [2, 2], [3, 3]], "label": [0, 1, 0]}
    if joined:
        data = stoker.read_images(tmp_path / "photos").join(table, on="{id}.png")
    else:
        data = stoker.read_images(table, path="id", root=tmp_path / "photos")
    bundle = served(stoker.Loader(data.transform(T.Resize(1)), fields=(("image", "size"), "label")))
    raw = {"size": [[9, 9], [8, 8], [7, 7]], "id": [3, 1, 3]}

    for given in (raw, pd.DataFrame(raw)):
        found = bundle.predict(given, root=tmp_path / "photos")
        assert found.tolist() == [[3, 0, 0, 9, 9], [1, 0, 0, 8, 8], [3, 0, 0, 7, 7]]
    with pytest.raises(stoker.DataError, match=r"lacks 'size'.*Pass a table"):
        bundle.predict(tmp_path / "photos")


def test_fast_decode_is_kept_and_masks_are_left_out(served, tmp_path):
    for folder, pixels, suffix in (("images", photo(256, 256), "jpg"), ("masks", np.zeros((256, 256), "u1"), "png")):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / f"a.{suffix}")
    fast, exact = (
        stoker.read_images(tmp_path / "images", tmp_path / "masks", fast_decode=fast).transform(
            T.Resize(32, columns=("image", "mask")), T.OneHot("mask", categories=[0, 1])
        )
        for fast in (True, False)
    )

    found = served(stoker.Loader(fast, fields=("image", "mask"))).predict(tmp_path / "images")

    assert found[0].tolist() == fast[0]["image"].ravel().tolist() != exact[0]["image"].ravel().tolist()


def test_dicom_keeps_its_values_and_tags(served, tmp_path):
    write_scan(tmp_path / "a.dcm", np.array([[0, 1]], "u2"), RescaleSlope=1, RescaleIntercept=0, PatientWeight=60)
    write_scan(tmp_path / "b.dcm", np.array([[5, 9]], "u2"), RescaleSlope=2, RescaleIntercept=-10, PatientWeight=70)
    data = stoker.read_dicom(tmp_path / "a.dcm", values="modality", tags="PatientWeight")

    assert served(data, inputs=("image", "PatientWeight")).predict(tmp_path / "b.dcm").tolist() == [[0, 8, 70]]


def test_array_files_are_cut_into_the_same_segments(served, tmp_path):
    (tmp_path / "train").mkdir()
    np.save(tmp_path / "train/a.npy", np.arange(12.0))
    np.save(tmp_path / "new.npy", np.arange(7.0))
    bundle = served(stoker.read_npy(tmp_path / "train").segments("array", 3).cache())

    assert bundle.predict(tmp_path / "new.npy").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_model_trained_on_arrays_takes_picture_files_and_array_files(served, tmp_path):
    bundle = served(
        stoker.from_arrays(digit=np.zeros((3, 8, 8), "u1")).cast(digit=stoker.Image()).transform(T.Resize(1))
    )
    Image.new("L", (20, 20), 9).save(tmp_path / "nine.png")
    np.save(tmp_path / "two.npy", np.full((2, 5, 5), 2))

    assert bundle.predict(tmp_path / "nine.png").tolist() == [[9]]
    assert bundle.predict(tmp_path / "two.npy").tolist() == [[2], [2]]


def test_dates_keep_their_format(served, tmp_path):
    data = stoker.read_table({"day": ["01/02/2024", "13/02/2024"]}, types={"day": "%d/%m/%Y"})
    bundle = served(data.transform(T.Ordinal("day").fit(data)))

    assert bundle.predict({"day": "01/02/2024"}).tolist() == [[0]]


def test_windows_need_no_horizon(served):
    data = stoker.from_arrays(x=range(12), shop=["a", "b"] * 6).windows(2, horizon=1, group="shop")
    bundle = served(stoker.Loader(data, fields=("x", "x_next")))

    assert bundle.predict({"x": [1, 7, 2, 8, 3], "shop": list("cdcdc")}).tolist() == [[1, 2], [2, 3], [7, 8]]


def test_text_is_numbered_and_padded_as_in_training(served):
    part = stoker.from_arrays(text=["a b b", "b c"], pet=["dog", "ant"]).cast(pet=stoker.Plain(classes=["dog", "ant"]))
    data = stoker.concat(part, part)
    data = data.transform(T.Vocabulary("text").fit(data))
    pad = {"text": stoker.Pad(-1, length=3, side="left", truncate=True)}
    a, b, _ = data[0]["text"].tolist()

    bundle = served(stoker.Loader(data, fields=("text", "pet"), collate=pad))

    assert bundle.predict(["b a", "a a b b"]).tolist() == [[-1, b, a], [a, a, b]]
    assert bundle.classes == ["dog", "ant"]


def brighten(sample):
    return {"image": sample["image"] + 1}


def meddle(sample):
    sample["image"] += 1
    return {"label": 0}


PICTURES = stoker.from_arrays(image=np.ones((3, 4, 4, 3), "u1"), label=[0, 1, 0]).cast(image=stoker.Image())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PICTURES.transform(T.RandomHorizontalFlip()), "RandomHorizontalFlip.*random"),
        (PICTURES.map(brighten).transform(T.Resize(2)), r"map\(brighten\).*Python code"),
        (PICTURES.map(brighten).cache(version=1), r"map\(brighten\).*Python code"),
        (PICTURES.transform(T.Wrap(lambda image: image)), "Wrap.*Python code"),
        (PICTURES.map(meddle), "other values of 'image'"),
        (stoker.Loader(PICTURES, collate={"image": np.stack}), "stack, which collates"),
        (stoker.concat(PICTURES, PICTURES.transform(T.Grayscale(3))), "prepared differently"),
        (stoker.from_arrays(x=[1, 2]).with_columns(x=[0.1, 0.2]), "with_columns, which replaces 'x'"),
        (stoker.from_arrays(a=[1], b=[2], c=[3]), "cannot tell which of 'a', 'b', 'c'"),
        (stoker.Loader(stoker.from_arrays(a=[1], b=[2], c=[3]), fields=("a", "b", "c")), "cannot tell which"),
    ],
)
def test_what_a_bundle_cannot_hold_is_refused_by_name(served, data, message):
    with pytest.raises(stoker.StokerError, match=message):
        served(data)


def test_any_damage_is_an_error_or_changes_nothing(houses, tmp_path):
    content, members, file = houses.path.read_bytes(), read_archive(houses.path), tmp_path / "b.stoker"
    places = [*range(60), *range(60, len(content), 211), *range(len(content) - 200, len(content))]
    refused = 0
    for place in places:
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]):
            file.write_bytes(damaged)
            try:
                assert read_archive(file) == members
            except stoker.DataError as error:
                refused += str(file) in str(error)

    assert refused > 1.5 * len(places)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4, and this stoker reads up to version 3. Upgrade"),
        ({"format": "other"}, "is not a bundle"),
        ({"sha256": {"bundle.json": "0"}}, "bundle.json does not match its checksum"),
        ({"sha256": {"model/../../a": "0"}}, "would lie outside"),
        ({"sha256": {}}, "is damaged"),
    ],
)
def test_a_newer_or_edited_bundle_is_refused(houses, tmp_path, change, message):
    with zipfile.ZipFile(houses.path) as old, zipfile.ZipFile(tmp_path / "model.stoker", "w") as new:
        new.writestr("manifest.json", json.dumps(json.loads(old.read("manifest.json")) | change))
        new.writestr("bundle.json", old.read("bundle.json"))

    with pytest.raises(stoker.DataError, match=message):
        load(tmp_path)


def test_a_model_that_the_framework_cannot_read_names_its_writer(houses, tmp_path):
    write_archive(tmp_path / "model.stoker", read_archive(houses.path) | {"model/model.pt2": b"later format"})

    with pytest.raises(stoker.StokerError, match=r"cannot load the model in .*, which torch 2\.\S+ wrote"):
        load(tmp_path).predict({"area": 70.5, "rooms": 6, "grade": "x", "zip": "010"})


@pytest.mark.parametrize(("option", "expected"), [([], [100]), (["--batch-size=32"], [32, 32, 32, 4])])
def test_the_command_runs_small_rows_in_large_batches_unless_told_a_size(tmp_path, monkeypatch, option, expected):
    (tmp_path / "new.csv").write_text("x\n" + "0.5\n" * 100)
    path = stoker.train.export(torch.nn.Identity(), stoker.read_table(tmp_path / "new.csv"), tmp_path, inputs="x")
    sizes, run = [], Signature.run
    monkeypatch.setattr(Signature, "run", lambda *given: sizes.append(len(given[2]["x"])) or run(*given))

    CliRunner().invoke(build("predict"), ["predict", str(path), str(tmp_path / "new.csv"), *option])

    assert sizes == expected


def test_the_command_writes_csv_whose_text_is_no_formula(served, tmp_path):
    bundle = served(stoker.from_arrays(x=[[1.0, 2, 3]]), classes=["=1+1", "@b", "-1"])
    (tmp_path / "new.csv").write_text('x\n"[3, -2, 1]"\n"[0, 0, 0.1]"\n"[0, nan, 0]"\n')
    arguments, where = ["predict", str(bundle.path), str(tmp_path / "new.csv")], f"{tmp_path}/new.csv, line"

    printed = CliRunner().invoke(build(), arguments).stdout
    CliRunner().invoke(build(), [*arguments, "--json", "--out", str(tmp_path / "out.json")])

    assert list(csv.reader(io.StringIO(printed))) == [
        ["input", "class", "output[=1+1]", "output[@b]", "output[-1]"],
        [f"{where} 2", "'=1+1", "3.0", "-2.0", "1.0"],
        [f"{where} 3", "-1", "0.0", "0.0", "0.1"],
        [f"{where} 4", "", "0.0", "", "0.0"],
    ]
    first, _, last = json.loads((tmp_path / "out.json").read_text())["predictions"]
    assert (first["class"], first["output"], last["output"]) == ("=1+1", [3, -2, 1], [0, None, 0])
    table = (tmp_path / "new.csv").read_bytes()
    assert CliRunner().invoke(build(), [*arguments, "--out", str(tmp_path / "new.csv")]).exit_code != 0
    assert (tmp_path / "new.csv").read_bytes() == table
