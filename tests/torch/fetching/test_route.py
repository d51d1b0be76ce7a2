"""Datasets that the drop-in does not recognise, beside torch's own loader."""

import gc
import multiprocessing
import pickle
import random
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from stoker.integrations.pillow import is_lazily
from stoker.torch import DataLoader, everywhere
from tests.torch.twins import LOADERS, MEAN, STD, Photos, Stream, assert_close, training

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")

PLACES = {"here": {}, "workers": {"num_workers": 2}, "persistent": {"num_workers": 1, "persistent_workers": True}}


def run(kind, dataset, *arguments, epochs=2, **options):
    """Every batch, kept to the end, and the next number of each generator."""
    for seed in torch.manual_seed, np.random.seed, random.seed:
        seed(1)
    loader = kind(dataset, *arguments, **options)
    return [[batch for _ in range(epochs) for batch in loader], torch.rand(1), np.random.rand(), random.random()]


def assert_same(make, *arguments, **options):
    assert_close(*(run(kind, make(), *arguments, **options) for kind in LOADERS), tolerance=0)


class Noisy(Photos):
    def __getitem__(self, index):
        info = data.get_worker_info()
        where = [info.id, info.seed % 1000, info.dataset is self] if info else []
        return *super().__getitem__(index), np.random.rand(), random.random(), where


@pytest.mark.parametrize("place", PLACES)
def test_batches_and_generators_are_torchs(photos, place):
    assert_same(lambda: Noisy(photos, training(size=160)), 4, True, **PLACES[place])


@pytest.mark.parametrize("place", ["here", "persistent"])
@pytest.mark.parametrize("size", [None, 4])
def test_streams_and_single_samples_are_torchs(photos, place, size):
    assert_same(lambda: Stream(Noisy(photos, training(v2, 160))), size, **PLACES[place])


def test_workers_that_start_afresh_are_sped_up_too(photos):
    dataset = Photos(photos, v1.Compose([v1.RandomResizedCrop(160), v1.functional.to_tensor]))
    expected = run(data.DataLoader, dataset, 4, epochs=1, num_workers=1)[0]
    torch.manual_seed(1)
    loader = DataLoader(dataset, 4, num_workers=1, multiprocessing_context="spawn")

    assert_close(batches := list(loader), expected, 0)
    # torch's own way of sending a tensor would have shared it.
    assert not batches[0][0].is_shared()
    assert "converting 9 images" in loader.explain()


class Views(Photos):
    """Its tensors are large enough to be written straight into the batch."""

    def __init__(self, paths, use):
        super().__init__(paths, training(size=160))
        self.use, self.kept = use, {}

    def __getitem__(self, index):
        return self.use(self, index, lambda: Photos.__getitem__(self, index)[0])


INTERLEAVED = v2.Compose([v2.Resize((160, 160)), v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(MEAN, STD)])
GREY = v1.Compose([v1.Grayscale(), v1.Resize((300, 300)), v1.ToTensor()])
USES = {
    "several": lambda self, index, view: [view(), view(), view()],
    "twice": lambda self, index, view: [view()] * 2,
    "edited": lambda self, index, view: view().add_(index),
    "turned": lambda self, index, view: view().mT,
    "other type": lambda self, index, view: view().view(torch.int32),
    "mixed types": lambda self, index, view: view().double() if index % 2 else view(),
    "dropped": lambda self, index, view: [view() for _ in range(1 + index % 3)][-1],
    "shuffled": lambda self, index, view: random.sample([view(), view()], 2),
    "as an array": lambda self, index, view: view().numpy(),
    "normalized": lambda self, index, view: v1.functional.normalize(view(), MEAN, STD),
    "cached": lambda self, index, view: self.kept[index] if index in self.kept else self.kept.setdefault(index, view()),
    "cached array": lambda self, index, view: self.kept.setdefault(index, view().numpy()[:]),
    "an earlier one": lambda self, index, view: (self.kept.get(index - 5), self.kept.setdefault(index, view()))[
        index < 5
    ],
    "interleaved": lambda self, index, view: INTERLEAVED(Image.open(self.paths[index])),
    "grey": lambda self, index, view: GREY(Image.open(self.paths[index])),
}


@pytest.mark.parametrize("place", ["here", "persistent"])
@pytest.mark.parametrize("use", USES)
def test_a_batch_shares_memory_with_nothing_that_torchs_does_not(photos, use, place):
    def epochs(kind):
        torch.manual_seed(0)
        random.seed(0)
        loader, seen = kind(Views(photos * 2, USES[use]), 4, drop_last=True, **PLACES[place]), []
        for batch in (batch for _ in range(2) for batch in loader):
            for tensor in batch if isinstance(batch, list) else [batch]:
                seen.append(
                    [
                        tensor.clone(),
                        tensor.stride(),
                        tensor._is_view(),
                        tensor.neg_() if len(seen) % 3 else tensor.neg_().clone(),
                    ]
                )
        return seen

    assert_close(*map(epochs, LOADERS), tolerance=0)


@pytest.mark.parametrize("workers", [0, 1])
def test_samples_are_not_copied_into_their_batch(photos, workers, monkeypatch):
    loader = DataLoader(Views(photos, USES["several"]), 4, drop_last=True, num_workers=workers)
    stack, stacked = torch.stack, multiprocessing.Value("i")

    def counted(*arguments, **options):
        stacked.value += 1
        return stack(*arguments, **options)

    monkeypatch.setattr(torch, "stack", counted)

    # The first batch shows how many tensors a sample has.
    assert (len(list(loader)), stacked.value) == (2, 3)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_collate_fn_and_the_loop_get_what_they_would_from_torch(photos, workers):
    assert_same(lambda: Photos(photos, training(size=160)), 4, collate_fn=list, num_workers=workers)
    assert_same(lambda: Photos(photos, v1.RandomResizedCrop(9)), 4, collate_fn=list, num_workers=workers)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sample_outlasts_its_batch_which_failed(photos, workers):
    def use(self, index, view):
        if index == 2:
            self.kept[0] = view()
            raise ValueError
        return view(), self.kept.get(0, 0) * 1

    def rest(kind):
        torch.manual_seed(0)
        batches = iter(kind(Views(photos * 3, use), 4, num_workers=workers))
        with pytest.raises(ValueError):
            next(batches)
        return [[tensor.neg_().clone() for tensor in batch] for batch in batches]

    assert_close(*map(rest, LOADERS), tolerance=0)


@pytest.mark.parametrize("workers", [0, 1])
def test_errors_are_torchs_and_the_loop_goes_on(photos, tmp_path, workers):
    (tmp_path / "cut.jpg").write_bytes(photos[0].read_bytes()[:-300])
    (tmp_path / "empty.jpg").touch()
    paths = [photos[0], *(tmp_path / name for name in ("cut.jpg", "empty.jpg", "gone.jpg")), photos[1]]

    def outcomes(kind):
        torch.manual_seed(0)
        batches = iter(kind(Photos(paths, training()), num_workers=workers))
        for _ in paths:
            try:
                yield next(batches)
            except OSError as error:
                yield type(error), str(error).splitlines()[-1]
        # The errors' tracebacks would keep the workers until the next collection.
        assert list(batches) == []

    assert_close(*(list(outcomes(kind)) for kind in LOADERS), tolerance=0)


class Asking(data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return is_lazily()


def test_pictures_are_lazy_only_while_the_loader_fetches_and_the_dataset_is_unchanged():
    dataset = Asking()

    assert [(lazy.item(), is_lazily()) for lazy in DataLoader(dataset)] == [(True, False)] * 2
    assert not any(data.DataLoader(dataset))
    assert (type(dataset), vars(dataset)) == (Asking, {})


class Nesting(data.IterableDataset):
    def __iter__(self):
        yield from data.DataLoader(range(5), 2)
        yield from DataLoader(range(5), 2)


def test_a_loader_inside_a_workers_dataset_gives_plain_batches():
    assert_same(Nesting, None, num_workers=1, persistent_workers=True)


def test_hugging_faces_set_transform_is_sped_up(photos):
    import datasets

    recipe = training(size=160)
    table = datasets.Dataset.from_dict({"image": list(map(str, photos))}).cast_column("image", datasets.Image())
    table.set_transform(lambda rows: {"pixels": [recipe(image.convert("RGB")) for image in rows["image"]]})
    loader = DataLoader(table, 4)

    assert_same(lambda: table, 4, True)
    assert len(list(loader)) == 3
    assert "converting 9 images" in loader.explain()


@pytest.mark.parametrize("workers", [0, 1])
def test_subclasses_and_rebuilt_loaders_stay_fast(photos, accelerator, workers):
    from lightning.pytorch.utilities.data import _update_dataloader

    class Endless(DataLoader):
        """As timm's MultiEpochsDataLoader, which starts one loop for all epochs."""

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.batches = super().__iter__()

        def __iter__(self):
            yield from self.batches

    dataset = Photos(photos, v1.Compose([v1.Resize((9, 9)), v1.ToTensor()]))
    first, second = (DataLoader(dataset, 4, num_workers=workers) for _ in range(2))
    rebuilt = [accelerator.prepare(first), _update_dataloader(second, second.sampler)]

    for loader in *rebuilt, Endless(dataset, 4, num_workers=workers):
        assert_close(list(loader), list(data.DataLoader(dataset, 4)), 0)
        assert "converting 9 images" in loader.explain()
    assert first.explain() == rebuilt[0].explain() == pickle.loads(pickle.dumps(first)).explain()


@pytest.mark.parametrize("recognised", [False, True])
def test_a_subclass_is_never_copied_since_its_del_may_end_the_workers(root, photos, recognised):
    class Tidy(DataLoader):
        def __del__(self):
            ended.append(id(self))

    ended = []
    dataset = ImageFolder(root, training()) if recognised else Photos(photos, training())
    loader = Tidy(dataset, 8, num_workers=1, worker_init_fn=int)

    assert (len(list(loader)), ended) == (2, [])


def test_the_profiler_still_sees_each_batch():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        next(iter(DataLoader(range(3))))

    assert any(event.name.startswith("enumerate(DataLoader)") for event in profile.events())


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("batches", [2, 9])
def test_stoker_run_reports_a_loader_once_and_keeps_no_worker_alive(place, batches, monkeypatch, capsys):
    for name, value in ("_printed", set()), ("_owed", {}), ("_begin", int):
        monkeypatch.setattr(everywhere, name, value)
    loop, before = partial(everywhere.loop, data.DataLoader.__iter__), set(multiprocessing.active_children())
    gc.disable()
    try:
        loader = data.DataLoader(data.Subset(range(9), range(batches)), **PLACES[place])
        next(loop(loader))
        assert not capsys.readouterr().err
        assert [len(list(loop(loader))) for _ in range(2)] == [batches] * 2
        next(loop(data.DataLoader(range(9), **PLACES[place])))
        del loader
        assert set(multiprocessing.active_children()) <= before
    finally:
        gc.enable()
    (report,) = capsys.readouterr().err.splitlines()
    assert report.startswith("stoker: range: stoker found no Pillow image files")


def test_torchvision_may_be_imported_late_and_torchs_loader_replaced(photos):
    program = """
import sys, torch, stoker.torch
from PIL import Image
torch.utils.data.DataLoader = stoker.torch.DataLoader
class Late(torch.utils.data.Dataset):
    def __getitem__(self, index):
        from torchvision.transforms import Compose, ToTensor
        return Compose([ToTensor()])(Image.open(sys.argv[1]))
assert "torchvision" not in sys.modules
loader = torch.utils.data.DataLoader(Late(), sampler=range(3))
first, *others = loader
print([torch.equal(first, other) for other in others], loader.explain())
"""
    printed = subprocess.run([sys.executable, "-c", program, photos[0]], capture_output=True, text=True, timeout=300)

    assert printed.stdout.startswith("[True, True]"), printed.stderr
    assert "converting 2 images" in printed.stdout
