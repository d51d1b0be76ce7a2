"""torchvision's datasets that are held in memory, opened from real tiny files, beside torch's own loader."""

import bz2
import copy
import pickle
import struct
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker.torch import DataLoader
from tests.torch.twins import LOADERS, assert_close, route

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")

COUNT = 11
RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.integers(0, 256, (COUNT, *shape), dtype=np.uint8)


def digits():
    return RANDOM.integers(1, 10, COUNT, dtype=np.uint8)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def idx(values):
    code = 8 if values.dtype == np.uint8 else 12
    return struct.pack(f">{values.ndim + 1}i", code * 256 + values.ndim, *values.shape) + values.tobytes()


def write_files(root):
    from scipy.io import savemat

    for kind, labels in (datasets.CIFAR10, "labels"), (datasets.CIFAR100, "fine_labels"):
        entry = {"data": noise(3072), labels: digits().tolist()}
        write(root / kind.base_folder / kind.test_list[0][0], pickle.dumps(entry))
        write(root / kind.base_folder / kind.meta["filename"], pickle.dumps({kind.meta["key"]: list("0123456789")}))
    for prefix in "MNIST/raw/t10k", "FashionMNIST/raw/t10k", "KMNIST/raw/t10k", "EMNIST/raw/emnist-digits-test":
        write(root / f"{prefix}-images-idx3-ubyte", idx(noise(28, 28)))
        write(root / f"{prefix}-labels-idx1-ubyte", idx(digits()))
    write(root / "QMNIST/raw/qmnist-test-images-idx3-ubyte", idx(noise(28, 28)))
    write(root / "QMNIST/raw/qmnist-test-labels-idx2-int", idx(noise(8).astype(">i4")))
    lines = [
        f"{y} " + " ".join(f"{n}:{x / 128 - 1}" for n, x in enumerate(row))
        for row, y in zip(noise(256), digits(), strict=True)
    ]
    write(root / "usps.bz2", bz2.compress("\n".join(lines).encode()))
    np.savetxt(root / "semeion.data", np.hstack([noise(256) % 2, np.eye(10)[digits()]]))
    savemat(root / "train_32x32.mat", {"X": noise(32, 32, 3).transpose(1, 2, 3, 0), "y": digits()[:, None] + 1})
    for name, values in {"train_X": noise(3, 96, 96), "train_y": digits(), "unlabeled_X": noise(3, 96, 96)}.items():
        write(root / f"stl10_binary/{name}.bin", values.tobytes())


KINDS = {
    **{name: (name, {"train": False}) for name in ("CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST", "QMNIST")},
    **{name: (name, {}) for name in ("USPS", "SVHN", "STL10")},
    "EMNIST": ("EMNIST", {"split": "digits", "train": False}),
    "QMNIST with all columns": ("QMNIST", {"train": False, "compat": False}),
    "SEMEION": ("SEMEION", {"download": False}),
    "STL10 unlabelled": ("STL10", {"split": "unlabeled"}),
    "STL10 with both": ("STL10", {"split": "train+unlabeled"}),
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Gives a fresh dataset by its name in KINDS, with these attributes."""
    pytest.importorskip("scipy", reason="torchvision reads SVHN with it")
    root, found = tmp_path_factory.mktemp("datasets"), {}
    write_files(root)
    for name, (kind, options) in KINDS.items():
        # These are not the files whose checksums torchvision knows.
        with mock.patch(f"{getattr(datasets, kind).__module__}.check_integrity", return_value=True, create=True):
            found[name] = getattr(datasets, kind)(root, **options)

    def dataset(name, transform=None, **edits):
        twin = copy.deepcopy(found[name])
        twin.transform = transform or steady()
        for attribute, edit in edits.items():
            setattr(twin, attribute, edit(getattr(twin, attribute)))
        return twin

    return dataset


def steady():
    return v1.Compose([v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))])


def augmenting(T=v1):
    floats = [v1.ToTensor()] if T is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    return T.Compose([T.RandomCrop(16, padding=4), T.RandomHorizontalFlip(), *floats, T.Normalize([0.49], [0.247])])


def assert_equals_torch(dataset, *arguments, engine=True, **options):
    runs = []
    for kind in LOADERS:
        torch.manual_seed(1)
        loader = kind(dataset, *arguments, **options)
        if kind is DataLoader:
            assert loader.explain().startswith("stoker's engine makes the pictures") == engine, loader.explain()
        runs.append([*loader, *loader, torch.get_rng_state()])
    assert_close(*runs, 0)


@pytest.mark.parametrize("name", KINDS)
def test_every_dataset_gives_torchs_batches_without_being_asked_for_samples(opened, name, monkeypatch):
    for T in v1, v2:
        assert_equals_torch(opened(name, augmenting(T)), 5, True)
    assert_equals_torch(opened(name), 4, True, num_workers=1)

    monkeypatch.setattr("PIL.Image.fromarray", None)
    assert list(DataLoader(opened(name, augmenting()), 2))


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("CIFAR10", {"data": lambda x: x[::-2], "targets": lambda y: np.array(y, np.int16)[::-2]}),
        ("CIFAR10", {"data": lambda x: x[..., 0], "targets": torch.tensor}),
        ("CIFAR10", {"targets": lambda y: np.eye(10, dtype=np.float32)[y]}),
        ("CIFAR10", {"targets": lambda y: {row: {"name": str(label)} for row, label in enumerate(y)}}),
        ("MNIST", {"data": lambda x: x.transpose(1, 2)[:7, 3:], "targets": lambda y: y.tolist()}),
        ("MNIST", {"targets": lambda y: y > 4}),
        ("MNIST", {"targets": lambda y: y[:, None] / -2}),
        ("QMNIST", {"targets": lambda y: y.tolist()}),
        ("SVHN", {"labels": lambda y: y.astype(np.uint8)}),
    ],
)
def test_edited_pixels_and_labels_mean_what_they_do_to_torchvision(opened, name, edits):
    assert_equals_torch(opened(name, augmenting(), **edits), 4, True)


class Indexed(datasets.CIFAR10):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("CIFAR10", {"data": list}),
        ("CIFAR10", {"data": lambda x: np.concatenate([x, x[..., :1]], 3)}),
        ("CIFAR10", {"data": lambda x: x[..., 0].astype(np.float32)}),
        ("CIFAR10", {"__class__": lambda _: Indexed}),
    ],
)
def test_other_data_and_other_code_run_as_they_are(opened, name, edits):
    assert_equals_torch(opened(name, **edits), 4, True, engine=False)


def test_samples_without_labels_reach_a_collate_fn(opened):
    assert_equals_torch(opened("STL10", labels=lambda _: None), 4, collate_fn=list, engine=False)


@pytest.mark.parametrize("workers", [0, 1])
def test_subsets_and_concatenations_of_several_datasets(opened, root, workers):
    random = augmenting() if not workers else v1.Compose([v1.CenterCrop(16), v1.ToTensor()])
    cifar, svhn = opened("CIFAR10", random), opened("SVHN", v1.Compose([v1.Resize(16), v1.ToTensor()]))
    parts = [data.Subset(cifar, torch.tensor([10, 0, -2])), svhn, datasets.ImageFolder(root, random), cifar]
    dataset = data.random_split(data.ConcatDataset(parts), [0.8, 0.2])[0]

    assert_equals_torch(dataset, 9, True, num_workers=workers)
    assert_equals_torch(opened("MNIST") + opened("KMNIST"), 9, sampler=np.arange(-22, 22), num_workers=workers)


def test_a_target_transform_draws_between_the_pictures_as_in_torch(opened):
    noisy = opened("MNIST", augmenting(), target_transform=lambda _: lambda label: label + torch.rand(label))

    assert_equals_torch(noisy, 8, True, collate_fn=list)


def test_the_users_code_runs_in_workers_on_torchvisions_samples(opened):
    def collate(samples):
        return samples, data.get_worker_info().id

    dataset = opened("CIFAR10", v2.ToImage(), target_transform=lambda _: str)

    assert route(DataLoader(dataset, 4, num_workers=2)) == "processes"
    assert_equals_torch(dataset, 4, num_workers=2, collate_fn=collate)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_edits_take_effect_when_they_would_in_torch(opened, options):
    def run(kind):
        dataset = opened("MNIST")
        loader, seen = kind(dataset, 2, **options), []
        for _ in range(2):
            for batch in loader:
                seen.append(batch)
                dataset.targets += 1
                dataset.data = dataset.data.flip(0)
                dataset.transform.transforms[1].mean = [len(seen)]
        return seen

    assert_close(run(DataLoader), run(data.DataLoader), 0)


def test_random_transforms_with_workers_follow_the_seed(opened):
    def run(seed):
        torch.manual_seed(seed)
        loader = DataLoader(opened("STL10", augmenting()), 4, sampler=[0] * 8, num_workers=2)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    assert torch.equal(run(1), run(1))
    assert len(torch.cat([run(1), run(2)]).unique(dim=0)) == 32


@pytest.mark.parametrize("workers", [0, 1])
def test_errors_are_of_torchs_types(opened, workers):
    for kind in LOADERS:
        with pytest.raises(IndexError):
            list(kind(opened("MNIST"), batch_sampler=[[0, COUNT]], num_workers=workers))
        with pytest.raises(ValueError, match=r"crop"):
            list(kind(opened("MNIST", v1.Compose([v1.RandomCrop(29), v1.ToTensor()])), 4, num_workers=workers))
        with pytest.raises(RuntimeError, match="broadcast shape"):
            colour = v1.Compose([v1.ToTensor(), v1.Normalize([0.5] * 3, [0.5] * 3)])
            list(kind(opened("MNIST", colour), 4, num_workers=workers))


def test_indices_may_be_of_any_whole_type(opened):
    batches = [torch.tensor([4, 2]), np.uint8([1, 3]), (np.int64(-1), 5)]

    assert_equals_torch(opened("CIFAR10"), batch_sampler=batches)
