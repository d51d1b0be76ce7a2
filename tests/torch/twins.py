"""Running torch's loader and the drop-in side by side."""

import torch
from PIL import Image
from torchvision import transforms as v1

from stoker.torch import DataLoader

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LOADERS = (DataLoader, torch.utils.data.DataLoader)


def training(T=v1, size=24):
    return T.Compose([T.RandomResizedCrop(size), T.RandomHorizontalFlip(), v1.ToTensor(), T.Normalize(MEAN, STD)])


def validation(size=24):
    return v1.Compose([v1.Resize(size + 4), v1.CenterCrop(size), v1.ToTensor(), v1.Normalize(MEAN, STD)])


class Photos(torch.utils.data.Dataset):
    """A dataset as people write them, which the drop-in cannot recognise."""

    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, photos):
        self.photos = photos

    def __iter__(self):
        return map(self.photos.__getitem__, range(len(self.photos)))


def route(loader):
    text = loader.explain()
    if not text.startswith("stoker's engine"):
        return "torch"
    return "processes" if "worker processes" in text else "inline" if "in this process" in text else "threads"


def assert_close(ours, theirs, tolerance=1e-6):
    assert type(ours) is type(theirs)
    if isinstance(theirs, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_close(mine, other, tolerance)
    elif isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
    elif isinstance(theirs, dict):
        assert_close(list(ours.items()), list(theirs.items()), tolerance)
    else:
        assert ours == theirs


def assert_like_torch(expected_route, dataset, *arguments, epochs=1, tolerance=1e-6, **options):
    """The same batches as from torch's loader, and the same global generator after them."""
    runs = []
    for kind in LOADERS:
        torch.manual_seed(1)
        loader = kind(dataset, *arguments, **options)
        if kind is DataLoader:
            assert route(loader) == expected_route, loader.explain()
        runs.append(([batch for _ in range(epochs) for batch in loader], torch.get_rng_state()))
    assert runs[1][0]
    assert_close(runs[0][0], runs[1][0], tolerance)
    assert torch.equal(runs[0][1], runs[1][1])
