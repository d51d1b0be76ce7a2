import pickle

import datasets
import h5py
import numpy as np
import pytest
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision.datasets import ImageFolder

import stoker
from stoker import transforms as T

LEARNERS = [
    T.Standardize("x"),
    T.MinMax("x"),
    T.Impute("x"),
    T.Bucketize("x", buckets=2),
    T.ClassWeights("label"),
    T.Vocabulary("text"),
]


def table():
    rows = np.arange(20)
    return stoker.from_arrays(x=rows / 2, label=rows % 2, site=rows // 5, text=[f"word{row % 3}" for row in rows])


def refused():
    return pytest.raises(stoker.DataError, match="was fitted on the data before it was split")


@pytest.mark.parametrize("step", LEARNERS, ids=lambda step: type(step).__name__)
def test_a_step_fitted_on_the_whole_is_refused_whether_it_is_applied_before_the_split_or_after(step):
    data = table()
    fitted = step.fit(data)

    with refused():
        data.transform(fitted).split(0.5, 0.5)
    with refused():
        data.split(0.5, 0.5)[1].transform(fitted)


@pytest.mark.parametrize(
    "between",
    [
        lambda data: data.rename(label="y").with_columns(z=range(20)),
        lambda data: data.subset(slice(15)),
        lambda data: data.windows(1),
        lambda data: data.cache(),
        lambda data: stoker.concat(data, table()),
        lambda data: pickle.loads(pickle.dumps(data)),
    ],
)
def test_the_leak_is_seen_through_other_methods(between):
    data = table().transform(T.Cast("x"))
    data = between(data.transform(*T.fit(data.select("x"), T.Impute("x"), T.Standardize("x"))))

    with refused():
        data.folds(2)


def test_a_validation_part_taken_from_the_fitted_training_part_is_refused():
    train, _ = table().split(0.8, 0.2)

    with refused():
        train.transform(T.Standardize("x").fit(train)).split(0.5, 0.5)


def test_right_uses_are_quiet(recwarn):
    data, scale = table(), T.Standardize("x")
    on_the_whole = scale.fit(data)
    for train, validation in data.folds(2, group="site"):
        validation.transform(scale.fit(train))
        validation.transform(*T.fit(train, on_the_whole))
        validation.transform(T.from_json(T.to_json(on_the_whole))[0])
    data.transform(on_the_whole).subset([0, 1])
    table().transform(on_the_whole).split(0.5, 0.5)
    data.transform(T.Standardize("x", mean=1, std=2).fit(data)).split(0.5, 0.5)
    data.transform(*T.fit(data, T.OneHot("text"), T.Ordinal("site"), T.Stack(["x", "text"]))).split(0.5, 0.5)

    assert not [warning for warning in recwarn if warning.category is stoker.StokerWarning]


def test_a_union_that_holds_a_row_twice_is_split_only_by_group():
    data = stoker.from_arrays(row=np.arange(8))
    oversampled = stoker.concat(data, data.subset([6, 7]).map(lambda sample: {}))

    with pytest.raises(stoker.DataError, match="repeat a sample"):
        oversampled.split(0.5, 0.5)
    first, second = oversampled.split(0.5, 0.5, group="row")
    assert not set(first.column("row")) & set(second.column("row"))


def test_a_union_of_different_rows_is_split():
    data, other = (stoker.from_arrays(row=np.arange(8)) for _ in range(2))

    for union in (stoker.concat(*data.split(3, 5), other), stoker.concat(data, data, other).subset(slice(8, None))):
        assert [len(part) for part in union.split(0.5, 0.5)] == [8, 8]


def recordings(count=10):
    return stoker.from_arrays(signal=np.arange(count * 40).reshape(count, 40), who=np.arange(count), label=[0, 1] * 5)


def shared_by(parts, name):
    first, second = (set(np.ravel(part.column(name)).tolist()) for part in parts)
    return first & second


@pytest.mark.parametrize(
    "between",
    [
        lambda data: data,
        lambda data: data.subset(np.random.default_rng(0).permutation(40)).map(lambda sample: {}),
        lambda data: data.segments("signal", 5).select("who", "label"),
        lambda data: stoker.concat(data.subset(slice(0, None, 2)), data.subset(slice(1, None, 2))),
        lambda data: data.windows(2, stride=2),
    ],
)
def test_the_segments_of_a_recording_stay_in_one_part(between):
    data = between(recordings().segments("signal", 10))

    for parts in (data.split(0.8, 0.2), *data.folds(5)):
        assert not shared_by(parts, "who")
        assert len(parts[0]) == 4 * len(parts[1])


def test_segments_are_stratified_by_recording():
    parts = recordings().segments("signal", 10).split(0.8, 0.2, stratify="label")

    assert not shared_by(parts, "who")
    assert parts[1].column("label").sum() == 4


def test_one_segment_a_recording_is_split_as_the_recordings_are():
    data = recordings()

    assert data.segments("signal", 30).split(7, 3)[1].column("who").tolist() == list(data.split(7, 3)[1].column("who"))


def test_the_segments_of_one_recording_are_split_only_by_a_column_that_the_user_names():
    pieces = recordings().head(1).segments("signal", 5)

    with pytest.raises(stoker.DataError, match="pieces of 1 recording"):
        pieces.split(0.5, 0.5)
    assert list(map(len, pieces.with_columns(block=np.arange(8) // 2).split(0.5, 0.5, group="block"))) == [4, 4]


def test_the_windows_of_a_series_stay_in_one_part():
    data = stoker.from_arrays(x=range(60), who=np.arange(60) % 5).windows(3, stride=3, group="who")

    assert not any(shared_by(parts, "who") for parts in data.folds(5))


@pytest.mark.parametrize(
    "make",
    [
        lambda: table().windows(3),
        lambda: table().windows(2, horizon=1, stride=2),
        lambda: recordings().segments("signal", 10, stride=5),
        lambda: recordings().spread("signal", into="value"),
        lambda: recordings().subset([0, 0, 1, 1]),
        lambda: stoker.concat(*[table().head(5)] * 2),
    ],
)
def test_a_group_that_does_not_keep_shared_data_together_is_refused(make):
    data = make()

    with pytest.raises(stoker.DataError, match="rows that differ in 'turn' overlap"):
        data.with_columns(turn=np.arange(len(data)) % 2).split(0.5, 0.5, group="turn")


def test_two_sets_of_windows_or_segments_of_the_same_data_are_refused():
    rows, whole = table(), recordings()

    for twice in (
        stoker.concat(rows.windows(2, stride=2), rows.subset(slice(1, None)).windows(2, stride=2)),
        stoker.concat(whole.segments("signal", 10), whole.segments("signal", 20)),
    ):
        with pytest.raises(stoker.DataError, match="repeat a sample"):
            twice.split(0.5, 0.5)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    for root in ("one", "two"):
        for name in ("cat/0", "cat/1", "dog/0", "dog/1"):
            (tmp_path / root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (2, 2)).save(tmp_path / root / f"{name}.png")
        (tmp_path / root / "rows").mkdir()
        for name in "ab":
            (tmp_path / root / f"rows/{name}.csv").write_text("x\n1\n2\n")
            np.save(tmp_path / root / f"rows/{name}.npy", np.zeros((2, 3)))
    (tmp_path / "link").symlink_to("one")
    (tmp_path / "list.csv").write_text("file\none/dog/1.png\ntwo/cat/0.png\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


READERS = [
    lambda root: stoker.read_images(f"{root}/*/*.png"),
    lambda root: stoker.read_table(f"{root}/rows/*.csv"),
    lambda root: stoker.read_npy(f"{root}/rows/*.npy", sample="file"),
    lambda root: stoker.read_npy(f"{root}/rows/*.npy", sample="row"),
]


@pytest.mark.parametrize("read", READERS)
def test_a_folder_read_twice_is_refused_however_it_is_spelt_and_its_copy_is_not(read, folders):
    for again in ("one", folders / "one", "link", "two/../one"):
        with pytest.raises(stoker.DataError, match="repeat a sample"):
            stoker.concat(read("one"), read(again)).folds(2)

    assert stoker.concat(read("one"), read("two")).split(0.5, 0.5)
    assert stoker.concat(read("one").head(1), read("one").subset(slice(1, None))).split(0.5, 0.5)


def test_files_are_recognised_in_a_subfolder_and_in_a_table(folders):
    whole = stoker.read_images("one/*/*.png").select("image")

    for part in (stoker.read_images("one/dog"), stoker.read_images("list.csv", path="file")):
        with pytest.raises(stoker.DataError, match="repeat a sample"):
            stoker.concat(whole, part.select("image")).split(0.5, 0.5)
    with pytest.raises(stoker.DataError, match="repeat a sample"):
        stoker.concat(stoker.read_table("one/rows/*.csv"), stoker.read_table("one/rows/b.csv")).split(0.5, 0.5)


def test_a_folder_read_twice_is_split_by_path(folders):
    twice = stoker.concat(stoker.read_images("one/*/*.png"), stoker.read_images("one/*/*.png", mode="RGB"))

    assert not shared_by(twice.split(0.5, 0.5, group="path"), "path")


def test_two_datasets_of_one_file_are_not_the_same_samples(tmp_path):
    with h5py.File(tmp_path / "both.h5", "w") as file:
        file["a"], file["b"] = np.zeros((4, 2)), np.ones((4, 2))
    parts = [stoker.read_hdf5(tmp_path / "both.h5", columns=[name]).rename(**{name: "x"}) for name in "ab"]

    assert stoker.concat(*parts).split(0.5, 0.5)


def test_an_object_wrapped_twice_is_refused():
    items = [{"x": 1}, {"x": 2}]

    with pytest.raises(stoker.DataError, match="repeat a sample"):
        stoker.concat(stoker.from_dataset(items), stoker.from_dataset(items)).split(0.5, 0.5)
    assert stoker.concat(stoker.from_dataset(items), stoker.from_dataset(list(items))).split(0.5, 0.5)


def test_samples_that_another_library_has_repeated_are_refused(tmp_path):
    (tmp_path / "cat").mkdir()
    for number in range(4):
        Image.new("RGB", (2, 2)).save(tmp_path / "cat" / f"{number}.png")
    items, rows = [(row, row % 2) for row in range(4)], datasets.Dataset.from_dict({"x": range(4)})
    folders = ConcatDataset([ImageFolder(tmp_path), ImageFolder(tmp_path, transform=np.asarray)])
    for twice in (folders, ConcatDataset([items, items]), Subset(items, [0, 1, 1, 2]), rows.select([0, 1, 1, 2])):
        with pytest.raises(stoker.DataError, match="repeat a sample"):
            stoker.from_dataset(twice).split(0.5, 0.5)
    halves = ConcatDataset([Subset(items, [0, 3]), Subset(items, [2, 1])])
    for once in (halves, ConcatDataset([items, list(items)]), Subset(folders, [0, 5]), rows.shuffle(seed=0)):
        assert stoker.from_dataset(once).split(0.5, 0.5)


class Opposite:
    def bind(self, schema):
        def choose(batch, keys, length):
            return [length - 1 - batch["x"]]

        return stoker.Action(lambda batch, keys, others: others[0], ("x",), {"x": schema["x"]}, further=choose)


def test_torch_takes_no_subset_after_a_step_that_asks_for_further_rows():
    data = stoker.from_arrays(x=range(4))
    paired = data.transform(Opposite())

    for wrapped in (Subset(paired, [0, 1]), ConcatDataset([paired])):
        with pytest.raises(stoker.DataError, match="cannot follow Opposite"):
            stoker.from_dataset(wrapped)
    with pytest.raises(stoker.DataError, match="cannot follow Opposite"):
        list(DataLoader(Subset(paired, [0, 1])))
    assert next(iter(DataLoader(paired, 4)))["x"].tolist() == [3, 2, 1, 0]
    assert [sample["x"] for sample in stoker.from_dataset(Subset(data, [0, 1])).transform(Opposite())] == [1, 0]
