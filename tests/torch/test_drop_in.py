"""The drop-in beside torch's own loader: arguments, order, generators, datasets and errors."""

import copy
import inspect
import itertools
import pickle
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, UnidentifiedImageError
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
from stoker.torch import DataLoader, threaded
from stoker.torch.pictures import Pictures
from tests.samples import encoded, photo, write_classes
from tests.torch.twins import LOADERS, assert_close, assert_like_torch, route, training, validation

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")

ROUTES = {
    "inline": {},
    "threads": {"num_workers": 2},
    "processes": {"num_workers": 1, "worker_init_fn": int},
}


def rows(count=23):
    return data.TensorDataset(torch.arange(count * 3.0).reshape(count, 3), torch.arange(count))


def numbered(root, transform):
    """Each sample's label is its index."""
    folder = ImageFolder(root, transform)
    folder.samples = [(path, row) for row, (path, _) in enumerate(folder.samples)]
    return folder


def labels(loader):
    return torch.cat([y for _, y in loader]).tolist()


def test_it_is_a_torch_loader_with_the_same_signature_and_attributes(root):
    ours, theirs = (kind(ImageFolder(root, training()), 4, num_workers=2) for kind in LOADERS)
    next(iter(ours))

    assert isinstance(ours, data.DataLoader)
    assert inspect.signature(DataLoader.__init__) == inspect.signature(data.DataLoader.__init__)
    assert {name for name in vars(ours) if name[0] != "_"} == {name for name in vars(theirs) if name[0] != "_"}
    assert (len(ours), len(iter(ours))) == (4, 4)
    assert route(pickle.loads(pickle.dumps(ours))) == route(copy.deepcopy(ours)) == "threads"


@pytest.mark.parametrize("name", ROUTES)
def test_batches_equal_torchs_on_every_route(root, name):
    assert_like_torch(name, ImageFolder(root, validation()), 5, True, **ROUTES[name])


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
@pytest.mark.parametrize("own_generator", [False, True])
def test_order_and_generators_are_torchs_over_epochs_while_the_model_draws_too(root, options, own_generator):
    def run(kind):
        torch.manual_seed(3)
        generator = torch.Generator().manual_seed(5) if own_generator else None
        loader = kind(numbered(root, training()), 4, True, drop_last=True, generator=generator, **options)
        next(iter(loader))
        seen = [(labels.tolist(), torch.rand(1).item()) for _ in range(2) for _, labels in loader]
        return seen, generator and generator.get_state().tolist()

    assert run(DataLoader) == run(data.DataLoader)


class Watched(data.Sampler):
    """Endless, random, and with batches of several sizes."""

    batch_size = (1, 2, 3)

    def __init__(self):
        self.starts = self.given = 0

    def __iter__(self):
        self.starts += 1
        return self._batches()

    def _batches(self):
        for self.given in itertools.count(1):
            yield torch.randint(13, (1 + self.given % 3,)).tolist()


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "prefetch_factor": 3}])
@pytest.mark.parametrize("pictures", [False, True])
def test_an_endless_sampler_is_asked_at_the_same_moments(root, options, pictures):
    def run(kind):
        torch.manual_seed(0)
        sampler = Watched()
        loader = kind(numbered(root, training()) if pictures else rows(), batch_sampler=sampler, **options)
        return [(y.tolist(), sampler.starts, sampler.given, torch.rand(1)) for _, y in itertools.islice(loader, 5)]

    assert run(DataLoader) == run(data.DataLoader)


class Stuttering:
    """Its own iterator, which says that it has ended and then goes on. It notes each call, and on which thread."""

    def __init__(self):
        self.calls = []

    def __iter__(self):
        self.calls.append("iter")
        return self

    def __next__(self):
        self.calls.append(threading.get_ident())
        if len(self.calls) in (4, 9) or len(self.calls) > 12:
            raise StopIteration
        return [len(self.calls)] * 4


@pytest.mark.parametrize("pictures", [False, True])
def test_a_sampler_that_is_its_own_iterator_gets_the_same_calls_on_the_same_thread(root, pictures):
    def run(kind):
        sampler, dataset = Stuttering(), numbered(root, training()) if pictures else rows()
        loader = kind(dataset, batch_sampler=sampler, num_workers=1, prefetch_factor=4)
        return [(y.tolist(), [*sampler.calls]) for _, y in loader], sampler.calls

    assert run(DataLoader) == run(data.DataLoader)


def test_an_iterator_that_is_shut_down_early_gives_no_more(root):
    batches = iter(DataLoader(ImageFolder(root, training()), 4, num_workers=1))
    next(batches)
    batches._shutdown_workers()

    assert list(batches) == []


def test_it_shards_only_by_its_sampler(root, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    folder = numbered(root, validation())
    sampler = data.DistributedSampler(folder, 2, 1)

    assert labels(DataLoader(folder, 4, num_workers=1)) == list(range(13))
    assert labels(DataLoader(folder, 4, sampler=sampler, num_workers=1)) == list(sampler)


@pytest.mark.parametrize("options", [*ROUTES.values(), {"num_workers": 1, "persistent_workers": True}])
def test_augmentation_follows_the_seed_and_differs_between_epochs_and_draws(root, options):
    def run(seed, epochs=2):
        torch.manual_seed(seed)
        loader = DataLoader(ImageFolder(root, training()), 4, sampler=[0] * 8, **options)
        return torch.cat([images for _ in range(epochs) for images, _ in loader])

    first = run(1)

    assert torch.equal(first, run(1))
    assert len(torch.cat([first, run(2, 1)]).unique(dim=0)) == 24


@pytest.mark.parametrize("name", ROUTES)
def test_subsets_and_concatenations_nest_and_keep_their_own_transforms(root, name):
    other = v2.Compose([v2.Resize((24, 24)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    first, second = numbered(root, validation()), ImageFolder(root, other)
    inner = data.Subset(first + data.Subset(second, torch.tensor([12, 0, -2])), np.array([15, 1, -2, 13, 1]))
    dataset = data.random_split(data.ConcatDataset([inner, second, first]), [0.7, 0.3])[0]

    assert_like_torch(name, dataset, 8, True, **ROUTES[name])


def test_random_transforms_of_several_parts_and_labels_draw_in_torchs_order(root):
    noisy = ImageFolder(root, training(), lambda label: label + torch.rand(1))
    steady = ImageFolder(root, validation(), lambda label: torch.tensor([float(label)]))

    assert_like_torch("inline", noisy + steady, 8, True, epochs=2)


def test_the_users_code_runs_in_a_worker_on_samples_of_torchvisions_types(root):
    def collate(samples):
        return samples, data.get_worker_info().id

    def start(worker):
        data.get_worker_info().dataset.transform.transforms[0].size = [12]

    folder = ImageFolder(root, v2.Compose([v2.Resize(20), v2.ToImage()]), lambda label: f"class {label}")

    assert_like_torch("processes", folder, 7, num_workers=2, collate_fn=collate, worker_init_fn=start)
    assert_like_torch("inline", folder, 7, collate_fn=tuple)


def test_lightnings_seeding_stays_on_threads_and_sets_ranks_apart(root):
    from lightning.fabric.utilities.seed import pl_worker_init_function

    def first(rank):
        torch.manual_seed(0)
        seeding = partial(pl_worker_init_function, rank=rank)
        loader = DataLoader(ImageFolder(root, training()), 4, num_workers=1, worker_init_fn=seeding)
        assert route(loader) == "threads"
        return next(iter(loader))[0]

    assert torch.equal(first(1), first(1))
    assert not torch.equal(first(0), first(1))


def test_spawned_workers_give_the_same_batches_as_forked_ones(root):
    def run(context):
        options = {**ROUTES["processes"], "multiprocessing_context": context}
        return list(DataLoader(ImageFolder(root, training()), 8, generator=torch.Generator().manual_seed(0), **options))

    assert_close(run("spawn"), run("fork"), 0)


def test_workers_really_use_the_engine(root, monkeypatch):
    monkeypatch.setattr(Pictures, "samples", lambda self, indices, seed: ["engine"])

    assert next(iter(DataLoader(ImageFolder(root, training()), 4, num_workers=1, collate_fn=list))) == ["engine"]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_edits_take_effect_when_they_would_in_torch(root, options):
    def run(kind):
        folder = ImageFolder(root, validation())
        loader, seen = kind(folder, 4, **options), []
        folder.samples = folder.samples[1:]
        for epoch in range(2):
            for number, batch in enumerate(loader):
                seen.append(batch)
                if number == 0:
                    folder.samples.reverse()
                    folder.transform.transforms[1].size = (8 + epoch, 9)
                if (epoch, number) == (1, 1):
                    folder.transform.transforms.append(torch.neg)
        return seen

    assert_close(run(DataLoader), run(data.DataLoader))


class Listed(ImageFolder):
    def find_classes(self, directory):
        return ["2"], {"2": 7}


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


class Batched(ImageFolder):
    def __getitems__(self, indices):
        return indices


class Shifted(data.Subset):
    def __getitems__(self, indices):
        return super().__getitems__([index - 1 for index in indices])


class Doubled(data.TensorDataset):
    def __getitem__(self, index):
        return 2 * self.tensors[0][index]


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(7))


def test_a_subclass_that_only_lists_differently_is_sped_up(root):
    assert_like_torch("inline", Listed(root, validation()), 4)


@pytest.mark.parametrize(
    ("make", "options", "why"),
    [
        (lambda root: WithPaths(root, training()), {}, "WithPaths overrides"),
        (lambda root: Batched(root, training()), {}, "Batched overrides"),
        (lambda root: Shifted(ImageFolder(root, training()), [0, 5, 9]), {}, "Shifted is neither"),
        (lambda root: ImageFolder(root, training(), loader=lambda p: Image.open(p).rotate(9)), {}, "a loader"),
        (lambda root: ImageFolder(root, training()) + WithPaths(root, training()), {"batch_size": 1}, "WithPaths"),
        (lambda root: ImageFolder(root, training()), {"batch_size": None}, "batch_size=None"),
        (lambda root: ImageFolder(root, training()), {"batch_size": 1}, "batches of 1 are made sooner"),
        (lambda root: Doubled(torch.arange(9)), {}, "Doubled overrides"),
        (lambda root: rows(), {"collate_fn": list}, "collate_fn"),
        (lambda root: data.TensorDataset(torch.ones(9, requires_grad=True)), {}, "gradient"),
        (lambda root: Stream(), {"num_workers": 2}, "IterableDataset"),
        (lambda root: list(range(9)), {}, "list is neither"),
        (lambda root: stoker.from_arrays(x=range(5)), {"collate_fn": len}, "stoker.Loader"),
    ],
)
def test_anything_else_is_left_to_torch_with_the_reason(root, make, options, why):
    options = {"batch_size": 4, **options}

    assert why in DataLoader(make(root), **options).explain()
    assert_like_torch("torch", make(root), **options)


def test_a_patched_torchvision_is_left_to_torch(root, monkeypatch):
    monkeypatch.setattr(datasets.folder, "pil_loader", lambda path: Image.open(path).rotate(90))

    assert_like_torch("torch", ImageFolder(root, validation()), 4)


@pytest.mark.parametrize("workers", [0, 1])
def test_tensor_datasets_give_torchs_batches(workers):
    table = data.TensorDataset(torch.rand(3, 23).T.bfloat16(), torch.arange(23) % 2 == 0, torch.rand(23, 2, 0))
    part = data.Subset(data.Subset(table, torch.arange(20, -3, -1)), range(2, 23))

    assert_like_torch("inline", part, 4, True, num_workers=workers, tolerance=0)


def test_large_tensors_are_gathered_on_threads():
    assert_like_torch("threads", data.TensorDataset(torch.rand(6, 1 << 16)), 4, True, num_workers=1)


def test_odd_indices_of_tensors_mean_what_they_do_in_torch():
    batches = [[True, True], [slice(0, 2), slice(3, 5)], [[0, 1], [2, 3]], torch.tensor([4, 2]), np.uint8([1])]

    assert_like_torch("inline", rows(), batch_sampler=batches)
    with pytest.raises(IndexError):
        list(DataLoader(rows(), batch_sampler=[[23]]))


@pytest.mark.parametrize("name", ROUTES)
def test_a_bad_file_raises_torchs_error_names_the_file_and_the_loop_can_go_on(tmp_path, name):
    folder = ImageFolder(write_classes(tmp_path, {"a": 20}), training())
    whole = encoded(photo(90, 90))
    (tmp_path / "a/001.jpg").write_bytes(whole[: len(whole) * 6 // 10])
    (tmp_path / "a/005.jpg").write_bytes(b"")
    (tmp_path / "a/009.jpg").unlink()
    folder.samples[13] = (folder.samples[13][0],)
    batches = iter(DataLoader(folder, 4, **ROUTES[name]))

    for kind, text in [
        (OSError, "(?s)truncated.*001.jpg"),
        (UnidentifiedImageError, "005.jpg"),
        (FileNotFoundError, "009.jpg"),
        (ValueError, "unpack"),
    ]:
        with pytest.raises(kind, match=text):
            next(batches)
    assert len(list(batches)) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_pictures_that_do_not_fit_raise_torchs_kinds_of_error(root, workers):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(DataLoader(ImageFolder(root, v1.ToTensor()), 4, num_workers=workers))
    with pytest.raises(ValueError, match=r"(?s)cannot crop.*000\.jpg"):
        list(DataLoader(ImageFolder(root, v1.Compose([v1.RandomCrop(41), v1.ToTensor()])), 4, num_workers=workers))


def test_a_timeout_raises_as_in_torch(root, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Pictures, "batch", lambda *arguments: release.wait(60))

    with pytest.raises(RuntimeError, match=r"timed out after 0\.01 seconds"):
        next(iter(DataLoader(ImageFolder(root, training()), 4, num_workers=1, timeout=0.01)))
    release.set()


def test_threads_end_with_an_abandoned_loop_and_kept_batches_never_change(root):
    before = set(threading.enumerate())
    loader = DataLoader(ImageFolder(root, training(size=224)), 4, sampler=itertools.cycle(range(13)), num_workers=2)
    batches = iter(loader)
    kept = next(batches)[0][1]
    copied = kept.clone()
    for _ in range(12):
        next(batches)
    started = set(threading.enumerate()) - before

    del batches
    for thread in started:
        thread.join(60)

    assert started and not any(thread.is_alive() for thread in started)
    assert torch.equal(kept, copied)


def test_a_loop_goes_on_after_the_main_thread_has_ended():
    program = """
import threading, torch
from stoker.torch import DataLoader
loader = DataLoader(torch.utils.data.TensorDataset(torch.arange(6.0).repeat(1 << 18, 1).T), 2, num_workers=1)
def train():
    threading.main_thread().join()
    print(loader.explain().endswith("on a thread."), [x[:, 0].tolist() for x, in loader], next(iter(loader))[0].ndim)
threading.Thread(target=train).start()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=300)

    assert run.stdout == "True [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]] 2\n"


def test_a_loop_goes_on_where_no_thread_can_be_started(root, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", mock.Mock(side_effect=RuntimeError("can't create new thread")))

    assert labels(DataLoader(numbered(root, training()), 4, num_workers=1)) == list(range(13))


def test_two_iterators_at_once_and_weighted_draws_are_torchs(root):
    def run(kind):
        torch.manual_seed(0)
        loader = kind(numbered(root, training()), 4, sampler=data.WeightedRandomSampler(range(13), 9), num_workers=1)
        return [(first[1].tolist(), second[1].tolist()) for first, second in zip(loader, loader, strict=True)]

    assert run(DataLoader) == run(data.DataLoader)


def test_mixup_in_a_collate_fn_gives_torchs_batches(root):
    mix = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])

    def collate(samples):
        return mix(*data.default_collate(samples))

    assert_like_torch("inline", ImageFolder(root, training(v2)), 4, True, collate_fn=collate, tolerance=1e-5)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="is about machines without an accelerator")
def test_pinning_warns_without_an_accelerator_and_otherwise_happens_on_the_loops_device(root, monkeypatch):
    loader = DataLoader(ImageFolder(root, training()), 13, num_workers=1, pin_memory=True)
    with pytest.warns(UserWarning, match="no accelerator is found"):
        assert not next(iter(loader))[0].is_pinned()

    chosen = {}
    devices = SimpleNamespace(current_device=lambda: 3, set_device=lambda n: chosen.update({threading.get_ident(): n}))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch, "get_device_module", lambda kind: devices)
    monkeypatch.setattr(threaded, "pin_memory", lambda *_: (chosen[threading.get_ident()], torch.get_num_threads()))
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert list(loader) == [(3, 1)]
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("name", ROUTES)
def test_accelerates_rebuilt_loader_keeps_the_engine(root, accelerator, name):
    folder = ImageFolder(root, validation())
    loader = DataLoader(folder, 5, **ROUTES[name])
    prepared = accelerator.prepare(loader)

    assert prepared.dataset is folder
    assert prepared.base_dataloader.worker_init_fn is loader.worker_init_fn is ROUTES[name].get("worker_init_fn")
    assert route(prepared) == route(accelerator.skip_first_batches(prepared, 1)) == name
    assert_close(list(prepared), list(data.DataLoader(folder, 5)))
    assert type(accelerator.prepare(data.DataLoader(folder)).base_dataloader) is data.DataLoader


@pytest.mark.parametrize("workers", [0, 1])
def test_a_getitem_that_changes_its_tensors_in_place_does_so_as_in_torch(workers):
    class Halving(data.TensorDataset):
        def __getitem__(self, row):
            return self.tensors[0][row].div_(2).clone()

    def epochs(kind):
        loader = kind(Halving(torch.full((8, 2), 8.0)), 4, num_workers=workers, multiprocessing_context=context)
        return [[batch.tolist() for batch in loader] for _ in range(2)]

    context = "fork" if workers else None
    assert epochs(DataLoader) == epochs(data.DataLoader)
