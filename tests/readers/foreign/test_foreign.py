import io
import time

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from stoker import ByClass, DataError, Loader, SampleError, StokerError, from_arrays, from_dataset
from stoker import transforms as T
from tests.readers.contract import ReaderContract
from tests.samples import assert_same, write_classes


class Counted:
    """Pairs with no list of labels, which count how often they are read."""

    reads = 0

    def __len__(self):
        return 12

    def __getitem__(self, index):
        self.reads += 1
        return np.full(3, index), index % 3


class TestTensorDataset(ReaderContract):
    @pytest.fixture
    def case(self):
        x, y = torch.arange(21.0).reshape(7, 3), torch.arange(7)
        return from_dataset(TensorDataset(x, y), names=("x", "y")), {"x": x.numpy().copy(), "y": range(7)}


class TestArrays(ReaderContract):
    @pytest.fixture
    def case(self):
        columns = {
            "big_endian": np.arange(14, dtype=">f4").reshape(7, 2),
            "strided": np.arange(42).reshape(3, 14).T[::2],
            "text": list("abcdefg"),
            "ragged": [list(range(n + 1)) for n in range(7)],
            "tensor": torch.arange(7),
        }
        return from_arrays(**columns), columns


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: Subset(d, [6, 0, 1, 5]), lambda d: ConcatDataset([d, d])])
def test_an_image_folder_is_ordered_by_class_without_opening_pictures(tmp_path, wrap):
    opened = []
    folder = ImageFolder(write_classes(tmp_path, {"a": 4, "b": 3}), loader=lambda p: opened.append(p) or Image.open(p))
    loader = Loader(from_dataset(wrap(folder)).transform(T.Resize((8, 8))), 2, order=ByClass(), remainder="fill")

    assert len(loader) >= 2
    assert len(opened) == 1
    for batch in loader:
        assert batch["image"].shape == (2, 8, 8, 3)
        assert batch["label"].tolist() == [wrap(folder)[batch["index"][0]][1]] * 2
    assert from_dataset(folder).classes == ["a", "b"]


def test_without_a_list_of_labels_they_are_read_once_and_kept():
    source = Counted()
    data = from_dataset(source)

    for _ in range(3):
        assert data.subset(slice(6)).column("label").tolist() == [0, 1, 2] * 2
    assert source.reads == 1 + 12


def test_given_labels_need_no_reading():
    source = Counted()

    assert len(Loader(from_dataset(source, columns={"label": np.arange(12) % 3}), 4, order=ByClass())) == 3
    assert source.reads == 1


def test_a_list_of_targets_that_the_items_contradict_is_an_error():
    source = Counted()
    source.targets = [0] * 12

    with pytest.raises(SampleError, match="list of targets"):
        list(Loader(from_dataset(source), 4, order=ByClass()))


def test_a_dataset_with_a_shared_handle_and_buffer_gives_right_rows_on_threads():
    class Seeking:
        file, buffer = io.BytesIO(bytes(range(64))), np.zeros(1, np.uint8)

        def __len__(self):
            return 64

        def __getitem__(self, index):
            self.file.seek(index)
            time.sleep(0.0002)
            self.file.readinto(self.buffer)
            return self.buffer

    values = np.concatenate(list(Loader(from_dataset(Seeking()), 8, workers=4, fields="value")))

    assert_same(values.ravel(), np.arange(64, dtype=np.uint8))


def test_dicts_name_their_own_columns():
    assert from_dataset([{"a": 1, "b": "x"}, {"a": 2, "b": "y"}])[1] == {"a": 2, "b": "y"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_dataset(iter([1])), "stream"),
        (lambda: from_dataset([]), "empty"),
        (lambda: from_dataset([(1, 2, 3)]), "names="),
        (lambda: from_dataset([(1, 2, 3)], names=("a", "b")), "3 part"),
        (lambda: from_dataset([(1, 2)], names=("a",)), "2 part"),
        (lambda: from_arrays(a=[1, 2], b=[1]), "lengths differ"),
        (lambda: from_arrays(a=3), "array or a list"),
        (from_arrays, "no columns"),
    ],
)
def test_unusable_input_is_explained(build, message):
    with pytest.raises(DataError, match=message):
        build()


@pytest.mark.parametrize("first", [[[1, 2], [3]], (np.zeros(2), np.zeros(3)), [{"box": 1}]])
def test_a_part_may_be_any_nesting(first):
    data = from_dataset([{"x": 0, "notes": first}, {"x": 1, "notes": []}])

    batch = Loader(data, 2, collate={"notes": list}).batch(0, 0)

    assert [len(notes) for notes in batch["notes"]] == [len(first), 0]


def test_float_targets_may_be_rounded_or_missing_in_the_items():
    class Regression:
        targets = np.array([0, 0.1, np.nan])

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return np.zeros(2), np.float32(self.targets[index])

    np.testing.assert_equal(Loader(from_dataset(Regression()), 3).batch(0, 0)["label"], np.float32([0, 0.1, np.nan]))


def test_a_bad_file_is_named_through_subsets_and_unions(tmp_path):
    folder = ImageFolder(write_classes(tmp_path, {"a": 4, "b": 3}))
    (tmp_path / "b" / "001.jpg").write_bytes(b"")
    data = from_dataset(Subset(ConcatDataset([Subset(folder, [0, 1]), folder]), [0, 7]))

    with pytest.raises(SampleError) as caught:
        list(Loader(data, 2))
    assert caught.value.file == str(tmp_path / "b" / "001.jpg")


def test_a_state_from_another_subset_is_refused():
    def loader(rows):
        return Loader(from_dataset(Subset(Counted(), rows)), 2)

    state = loader([0, 1, 2]).state_dict()

    loader(torch.arange(3)).load_state_dict(state)
    with pytest.raises(DataError, match="other data"):
        loader([3, 4, 5]).load_state_dict(state)


def test_an_image_folder_is_known_by_its_files_wherever_it_lies(tmp_path):
    def loader(name):
        return Loader(from_dataset(ImageFolder(tmp_path / name)))

    write_classes(tmp_path / "here", {"a": 2})
    state = loader("here").state_dict()
    (tmp_path / "here").rename(tmp_path / "there")

    loader("there").load_state_dict(state)
    (tmp_path / "there" / "a" / "000.jpg").rename(tmp_path / "there" / "a" / "other.jpg")
    with pytest.raises(DataError, match="other data"):
        loader("there").load_state_dict(state)


@pytest.mark.parametrize(("dataset", "indices"), [("name", ["a.png"] * 12), (object(), range(12)), ([1], {"a": 1})])
def test_attributes_that_only_look_like_a_subsets_are_left_alone(dataset, indices):
    source = Counted()
    source.dataset, source.indices = dataset, indices
    data = from_dataset(source).map(lambda sample: 1 // 0)

    assert Loader(data).state_dict()["samples"] == 12
    with pytest.raises(SampleError, match="row 0"):
        list(Loader(data))


class Batched(Counted):
    def __getitems__(self, indices):
        return [(np.full(3, index), index % 3) for index in indices]


class Doubled(Batched):
    def __getitem__(self, index):
        return np.full(3, 2 * index), index % 3


class Collated(Counted):
    def __getitems__(self, indices):
        return np.repeat(indices, 3).reshape(-1, 3), np.array(indices) % 3


@pytest.mark.parametrize("wrap", [lambda source: source, lambda source: Subset(source, range(12))])
@pytest.mark.parametrize(("kind", "factor", "reads"), [(Batched, 1, 1), (Doubled, 2, 0), (Collated, 1, 13)])
def test_getitems_is_used_where_it_gives_the_items(kind, factor, reads, wrap):
    source = kind()

    batches = list(Loader(from_dataset(wrap(source)), 2, fields="input"))

    assert np.concatenate(batches)[:, 0].tolist() == [factor * index for index in range(12)]
    assert source.reads == reads


def test_torchs_loader_takes_a_dataset_unless_its_random_steps_would_stand_still():
    data = from_arrays(x=range(4))
    noisy = data.map(lambda sample, rng: {"x": rng.random()}, random=True)

    assert [batch["x"].tolist() for batch in DataLoader(data, 2)] == [[0, 1], [2, 3]]
    assert from_dataset(noisy) is noisy
    for wrapped in (noisy, Subset(noisy, [0, 1])):
        with pytest.raises(DataError, match=r"every epoch.*stoker\.Loader"):
            list(DataLoader(wrapped, 2))


def test_a_key_that_only_later_items_have_is_not_lost():
    data = from_dataset([{"a": 1}, {"a": 2, "boxes": 5}, {"a": 3}])

    for rows in (data, data.map(lambda sample: {"b": sample.get("boxes", 0)})):
        with pytest.raises(SampleError, match=r"'boxes', which item 0 lacks.*select\('a'\)"):
            list(Loader(rows, 3, on_error="replace"))
    assert next(iter(Loader(data.select("a"), 3)))["a"].tolist() == [1, 2, 3]
    assert next(iter(Loader(data, 3, fields="a"))).tolist() == data.column("a").tolist() == [1, 2, 3]


def concatenated(root, first, second, **options):
    one, two = write_classes(root / "1", dict.fromkeys(first, 1)), write_classes(root / "2", dict.fromkeys(second, 1))
    return ConcatDataset([ImageFolder(one), Subset(ImageFolder(two, **options), [0, 1])])


@pytest.mark.parametrize("second", ["ac", "xy"])
def test_concatenated_folders_that_number_classes_differently_give_no_labels(tmp_path, second):
    both = concatenated(tmp_path, "abc", second)
    data = from_dataset(both).transform(T.Resize((4, 4)))

    for use in (lambda: data.column("label"), lambda: data[0], lambda: list(Loader(data, 5, on_error="replace"))):
        with pytest.raises(StokerError, match="One has a, b, c; another has"):
            use()
    assert len(next(iter(Loader(data, 5, fields="image")))) == 5
    assert from_dataset(both, columns={"label": [0, 1, 2, 0, 2]})[4]["label"] == 2


@pytest.mark.parametrize(("second", "renumber", "last"), [("ab", None, 1), ("ac", lambda label: 2 * label, 2)])
def test_concatenated_folders_that_agree_keep_their_labels(tmp_path, second, renumber, last):
    data = from_dataset(concatenated(tmp_path, "abc", second, target_transform=renumber))

    assert data.column("label").tolist() == [0, 1, 2, 0, last]


def test_given_labels_replace_a_list_of_targets_that_is_out_of_date():
    source = Counted()
    source.targets = [0] * 12

    with pytest.raises(SampleError, match="columns="):
        from_dataset(source)[2]
    assert from_dataset(source, columns={"label": np.arange(12) % 3})[2]["label"] == 2
