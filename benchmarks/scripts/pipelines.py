"""The input side of training scripts, as people write theirs. Each gives a dataset and its loader's arguments."""

import random
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import Dataset
from torchvision import datasets, transforms
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as TF

import stoker
from benchmarks.peers import MEAN, STD
from benchmarks.scripts import inputs

BICUBIC = InterpolationMode.BICUBIC
TO_TENSOR = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
RECIPE = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *TO_TENSOR.transforms]
)
MANY, SOME, FEW = 1536, 768, 256

#: By name: the title, the ratio aimed at, and the function.
SCRIPTS = {}


def script(title, target):
    return lambda make: SCRIPTS.setdefault(make.__name__, (title, target, make))


class Photos(Dataset):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), int(self.paths[index].parent.name[-1])


@script("A hand-written `Dataset` with the training recipe", 3)
def own(scratch):
    return Photos(inputs.listed(scratch, MANY), RECIPE), {}


@script("The same without workers", 3)
def inline(scratch):
    return Photos(inputs.listed(scratch, SOME), RECIPE), {"num_workers": 0}


class Preset:
    def __init__(self):
        steps = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip(0.5), v2.PILToTensor()]
        self.steps = v2.Compose(
            [*steps, v2.ToDtype(torch.float, scale=True), v2.Normalize(MEAN, STD), v2.ToPureTensor()]
        )

    def __call__(self, image):
        return self.steps(image)


@script("A preset class around the recipe, in v2", 3)
def preset(scratch):
    return datasets.ImageFolder(inputs.photos(scratch, MANY), Preset()), {}


@script("A Hugging Face dataset with `set_transform`", 3)
def huggingface(scratch):
    import datasets as hub

    def prepare(rows):
        return {"pixel_values": [RECIPE(image.convert("RGB")) for image in rows["image"]], "labels": rows["label"]}

    files = [{"bytes": path.read_bytes(), "path": None} for path in inputs.listed(scratch, MANY)]
    table = hub.Dataset.from_dict({"image": files, "label": [0] * MANY}).cast_column("image", hub.Image())
    table.set_transform(prepare)
    return table, {}


def _timms():
    from timm.data import create_transform

    return create_transform(
        224, True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    )


@script("timm's training transform with RandAugment, in `ImageFolder`", 2)
def timm(scratch):
    return datasets.ImageFolder(inputs.photos(scratch, MANY), _timms()), {}


@script("The same in timm's own dataset", 2)
def timm_dataset(scratch):
    from timm.data import ImageDataset

    return ImageDataset(str(inputs.photos(scratch, MANY)), transform=_timms()), {}


@script("CIFAR-10", 8)
def cifar(scratch):
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), *TO_TENSOR.transforms]
    # The generated files do not have the real ones' checksums.
    with mock.patch("torchvision.datasets.cifar.check_integrity"):
        return datasets.CIFAR10(inputs.cifar(scratch), transform=transforms.Compose(steps)), {"batch_size": 128}


@script("MNIST, without workers", 8)
def mnist(scratch):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))])
    return datasets.MNIST(inputs.mnist(scratch), transform=steps), {"num_workers": 0}


class Sometimes:
    def __init__(self, p, change):
        self.p, self.change = p, change

    def __call__(self, image):
        return self.change(image) if random.random() < self.p else image


class MultiCrop:
    def __init__(self):
        def view(size, scale, blur, solarize):
            return transforms.Compose(
                [
                    transforms.RandomResizedCrop(size, scale, interpolation=BICUBIC),
                    transforms.RandomHorizontalFlip(),
                    transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                    transforms.RandomGrayscale(0.2),
                    Sometimes(blur, lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))),
                    Sometimes(solarize, ImageOps.solarize),
                    TO_TENSOR,
                ]
            )

        self.views = [view(224, (0.4, 1), 1, 0), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5, 0)] * 8]

    def __call__(self, image):
        return [view(image) for view in self.views]


@script("DINO's ten crops", 1.5)
def dino(scratch):
    return datasets.ImageFolder(inputs.photos(scratch, FEW), MultiCrop()), {"batch_size": 16}


class Segments(Photos):
    def __getitem__(self, index):
        image, mask = map(Image.open, self.paths[index])
        image = image.convert("RGB")
        side = random.randint(256, 512)
        image, mask = TF.resize(image, side), TF.resize(mask, side, InterpolationMode.NEAREST)
        if random.random() < 0.5:
            image, mask = TF.hflip(image), TF.hflip(mask)
        box = transforms.RandomCrop.get_params(image, (256, 256))
        image, mask = TF.crop(image, *box), TF.crop(mask, *box)
        return TF.normalize(TF.to_tensor(image), MEAN, STD), torch.as_tensor(np.array(mask), dtype=torch.int64)


@script("An image and its mask through `transforms.functional`", 1.5)
def pair(scratch):
    return Segments(inputs.masked(scratch, SOME), None), {"batch_size": 16}


@script("CLIP's preprocessing", 0.95)
def clip(scratch):
    class Captioned(Photos):
        def __getitem__(self, index):
            return self.transform(Image.open(self.paths[index])), torch.arange(77)

    steps = [transforms.Resize(224, BICUBIC), transforms.CenterCrop(224), lambda image: image.convert("RGB"), TO_TENSOR]
    return Captioned(inputs.listed(scratch, SOME), transforms.Compose(steps)), {}


@script("Super-resolution pairs", 0.95)
def srgan(scratch):
    sharp = transforms.Compose([transforms.RandomCrop(96, pad_if_needed=True), transforms.ToTensor()])
    blurred = transforms.Compose([transforms.ToPILImage(), transforms.Resize(24, BICUBIC), transforms.ToTensor()])
    return Photos(inputs.listed(scratch, MANY), lambda image: (blurred(crop := sharp(image)), crop)), {}


@script("Detection: large images of many sizes, in lists", 0.95)
def detection(scratch):
    def prepare(image):
        image = TF.resize(
            TF.hflip(image) if random.random() < 0.5 else image, random.randrange(480, 801, 32), max_size=1333
        )
        return TO_TENSOR(image), {"boxes": torch.rand(7, 4), "labels": torch.arange(7)}

    options = {"batch_size": 2, "collate_fn": lambda samples: tuple(zip(*samples, strict=True))}
    return Photos(inputs.listed(scratch, FEW), prepare), options


class Notebook(Photos):
    def __init__(self, paths, read):
        import albumentations as A
        from albumentations.pytorch import ToTensorV2

        steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Normalize(), ToTensorV2()]
        super().__init__(paths, A.Compose(steps))
        self.read = read

    def __getitem__(self, index):
        import cv2

        image = cv2.cvtColor(self.read(str(self.paths[index])), cv2.COLOR_BGR2RGB)
        return self.transform(image=image)["image"], 0


@script("`cv2.imread` and Albumentations", 0.95)
def opencv(scratch):
    import cv2

    return Notebook(inputs.listed(scratch, MANY), cv2.imread), {}


@script("The same with `stoker.imread`", 0.95)
def imread(scratch):
    import cv2

    paths = inputs.listed(scratch, MANY)
    return Notebook(paths, lambda path: stoker.imread(path, "BGR")), {"theirs": Notebook(paths, cv2.imread)}


class Rows(Dataset):
    def __init__(self, count, row):
        self.count, self.row = count, row

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.row(index)


@script("Tokens in dictionaries", 0.95)
def tokens(scratch):
    ids = np.random.default_rng(0).integers(0, 30_000, (16_000, 128))
    rows = Rows(len(ids), lambda row: {"ids": torch.tensor(ids[row]), "mask": torch.ones(128), "label": row % 2})
    return rows, {"batch_size": 16}


@script("Rows of a NumPy array, without workers", 0.95)
def table(scratch):
    values = np.random.default_rng(0).random((100_000, 16), np.float32)
    return Rows(len(values), lambda row: (values[row], row % 2)), {"num_workers": 0}


@script("Patches of volumes", 0.95)
def volumes(scratch):
    np.save(scratch / "scan.npy", np.random.default_rng(0).random((1, 128, 128, 128), np.float32))

    def patch(row):
        start = random.randrange(32)
        return {"image": np.flip(np.load(scratch / "scan.npy")[:, start : start + 96, :96, :96], 1) * 2 - 1}

    return Rows(256, patch), {"batch_size": 2}
