import copy
import csv
import random
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import stoker
from stoker import transforms as T
from stoker.doctor.batches.checks import check_batches
from tests.doctor.speed.test_profiling import Items


def alarms(report):
    return {finding.kind: finding for finding in report.findings if finding.severity != "note"}


def check(*args, **options):
    return alarms(check_batches(*args, seconds=600, **options))


def convnet(classes=5):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, classes))


@pytest.fixture(scope="module")
def flowers(shared):
    return stoker.read_images(shared / "flowers/val").subset(range(40)).transform(T.Resize((24, 24)))


@pytest.fixture(scope="module")
def pixels(flowers):
    return stoker.Loader(flowers, 40, to="torch", fields="image").batch(0, 0), torch.arange(40) % 5


def normalized(x):
    return (x - torch.tensor(T.IMAGENET_MEAN)[:, None, None]) / torch.tensor(T.IMAGENET_STD)[:, None, None]


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda x, y: (x / 255, y), None, ""),
        (lambda x, y: (normalized(x / 255), y), None, ""),
        (lambda x, y: (x / 255, torch.where(y == 0, -100, y)), None, ""),
        (lambda x, y: (x / 255 / 255, y), "scaled_twice", "255 twice"),
        (lambda x, y: (normalized(x / 255 / 255), y), "scaled_twice", "255 twice"),
        (lambda x, y: (x.float(), y), "not_scaled", "0..1"),
        (lambda x, y: (normalized(x.float()), y), "not_scaled", "0..1"),
        (lambda x, y: (x, y), "wrong_type", "takes float32, but is given uint8"),
        (lambda x, y: (x.double() / 255, y), "wrong_type", "given float64"),
        (lambda x, y: (x / 255, y.int()), "wrong_type", "int64"),
        (lambda x, y: (x.movedim(1, -1) / 255, y), "channel_order", "channels last"),
        (lambda x, y: (x[:, :1] / 255, y), "feature_width", "takes 3 channels, but is given 1"),
        (lambda x, y: (x / 255, y + 1), "label_range", "from 1 to 5"),
        (lambda x, y: (x / 255, y.index_fill(0, torch.tensor(39), 9)), "label_range", "Batch 4"),
        (lambda x, y: (x / 255, torch.eye(6)[y]), "label_range", "one-hot"),
        (lambda x, y: ((x / 255).to("meta"), y), "wrong_device", "on meta, but the model is on cpu"),
    ],
)
def test_each_fault_in_real_pictures_is_found_and_nothing_else(pixels, spoil, kind, words):
    found = check(DataLoader(TensorDataset(*spoil(*pixels)), 8), convnet())

    assert set(found) == ({kind} if kind else set())
    assert not kind or (words in found[kind].message and found[kind].fix)


def test_a_model_on_another_device_is_only_noted_since_loops_move_their_batches(pixels):
    report = check_batches([(pixels[0] / 255, pixels[1])], convnet().to("meta"))

    assert [(finding.kind, finding.severity) for finding in report.findings] == [("wrong_device", "note")]


def test_a_model_that_scales_its_own_input_is_judged_after_it_has(pixels):
    class Scaling(nn.Sequential):
        def forward(self, x):
            return super().forward(x.div_(255))

    x = pixels[0].float()

    assert check([(x, pixels[1])], Scaling(convnet())) == {}
    assert torch.equal(x, pixels[0].float())
    assert set(check([(x / 255, pixels[1])], Scaling(convnet()))) == {"scaled_twice"}


@pytest.mark.parametrize("fields", [None, ("image", "label")])
def test_a_healthy_stoker_loader_passes_and_stays_where_it_is(flowers, fields):
    data = flowers.transform(T.RandomHorizontalFlip(), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    loader = stoker.Loader(data, 16, shuffle=True, to="torch", fields=fields)

    assert check_batches(loader, convnet(), seconds=600).findings == ()
    assert (loader.epoch, loader.stats.batches) == (0, 0)


def test_one_hot_encoding_that_changed_the_width(shared):
    frame = pd.read_csv(shared / "tables/adult-test.csv", header=None, nrows=64)[[0, 1, 4, 9]]
    encoded = pd.get_dummies(frame).astype("float32")
    rows = Items(lambda i: (torch.tensor(encoded.iloc[i].to_numpy()), i % 2))

    (finding,) = check(DataLoader(rows, 16), nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))).values()

    width = 2 + frame[1].nunique() + frame[9].nunique()
    assert f"takes 4 features, but is given {width}" in finding.message and "One-hot" in finding.message
    assert finding.fix.startswith(f"in_features={width}")


@pytest.mark.parametrize("convert", [lambda cells: cells[0], lambda cells: torch.tensor(cells), np.array])
def test_counts_that_are_still_strings(shared, convert):
    with (shared / "csv-bccd/counts.csv").open() as file:
        rows = list(csv.reader(file))[1:17]

    found = check(DataLoader(Items(lambda i: (torch.ones(3), convert(rows[i][1:])), 16), 8), nn.Linear(3, 3))

    assert set(found) == {"numbers_as_text"}


def test_names_are_not_labels_but_words_that_repeat_are():
    def kinds(cells):
        return set(check([(torch.ones(8, 3), cells)], nn.Linear(3, 2)))

    assert kinds([f"{n:05}" for n in range(8)]) == kinds([f"{n}.jpg" for n in range(8)]) == set()
    assert kinds(["cat", "dog"] * 4) == {"wrong_type"}


def test_a_stray_word_is_named_and_file_names_are_left_alone():
    counts = ("1", " 2", "3", "4", "many", "6")

    assert "'many'" in check([(torch.ones(6, 3), counts)])["numbers_as_text"].message
    assert check([(torch.ones(6, 3), torch.ones(6), counts)], nn.Linear(3, 1)) == {}


class Tagger(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.embed, self.rnn, self.out = nn.Embedding(20, 4), nn.GRU(4, 4, batch_first=batch_first), nn.Linear(4, 2)

    def forward(self, tokens):
        return self.out(self.rnn(self.embed(tokens))[1][-1])


def sentences(batch_first, top=20):
    def collate(rows):
        lengths = torch.tensor([len(tokens) for tokens, _ in rows])
        return pad_sequence([tokens for tokens, _ in rows], batch_first), lengths, torch.tensor([y for _, y in rows])

    return DataLoader(Items(lambda i: (torch.arange(3 + i) * 7 % top, i % 2), 12), 4, collate_fn=collate)


def test_time_major_input_to_data_parallel():
    found = check(sentences(False), nn.DataParallel(Tagger(False)))

    assert set(found) == {"batch_axis"}
    assert "shape (6, 4), with its 4 samples on axis 1" in found["batch_axis"].message
    assert check(sentences(True), nn.DataParallel(Tagger(True))) == {}


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("taken", [False, True])
def test_a_recurrent_layer_that_would_silently_mix_samples(given, taken):
    assert set(check(sentences(given), Tagger(taken))) == (set() if given == taken else {"batch_axis"})


def test_time_major_language_models_are_judged_only_where_the_batch_size_is_known():
    def model(batch_first):
        return nn.Sequential(nn.Embedding(20, 4), nn.GRU(4, 20, batch_first=batch_first))

    rows = torch.arange(480).view(40, 12) % 20
    loader = DataLoader(rows, 16, collate_fn=lambda rows: (torch.stack(rows, 1),) * 2)

    assert check([(rows, rows)], model(False)) == check(loader, model(False)) == {}
    assert set(check(loader, model(True))) == {"batch_axis"}


def test_models_get_the_lengths_or_mask_that_they_need():
    class Packing(Tagger):
        def forward(self, tokens, mask):
            return super().forward(tokens[: int(mask.max())])

    tokens = torch.ones(6, 4, dtype=torch.long)

    for batches in (sentences(False), [{"tokens": tokens, "mask": tokens}]):
        assert check_batches(batches, Packing(False), seconds=600).findings == ()


def test_tokens_past_the_embedding():
    assert "rows 0 to 19" in check(sentences(True, top=30), Tagger(True))["label_range"].message


def test_forward_says_how_the_model_is_called():
    model, batches = nn.Bilinear(3, 2, 4), [(torch.ones(5, 3), torch.ones(5, 2))]

    assert set(check(batches, model)) == set()
    assert "forward=" in check_batches(batches, model).findings[0].fix
    assert check(batches, model, forward=lambda model, batch: model(*batch)) == {}


class Stream(IterableDataset):
    def __init__(self, twice):
        self.twice = twice

    def __len__(self):
        return 260

    def __iter__(self):
        records = iter(range(260))
        for record in records:
            yield record, next(records) if self.twice else record


def test_streams_that_yield_half_or_double():
    half = check(DataLoader(Stream(twice=True), 10))["wrong_length"].message
    double = check(DataLoader(Stream(twice=False), 10, num_workers=2))["wrong_length"].message

    assert "130 samples, where 260" in half and "advanced twice" in half
    assert "520 samples" in double and "2 workers" in double
    assert check(DataLoader(Stream(twice=False), 7)) == {}


def test_an_endless_generator_is_partly_checked():
    report = check_batches(iter(lambda: [np.ones((2, 3))], None), seconds=0.01)

    assert [finding.kind for finding in report.findings] == ["partly_checked"]


class Noise:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, image):
        return np.asarray(image) + self.rng.integers(0, 2, np.shape(image), np.uint8)


def reseed(worker):
    torch.utils.data.get_worker_info().dataset.noise.rng = np.random.default_rng(torch.initial_seed())


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.noise = Noise()

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return self.noise(np.full(16, index))


def test_a_transform_that_keeps_its_own_generator(flowers):
    inline, in_workers = check(DataLoader(Noisy(), 8)), check(DataLoader(Noisy(), 8, shuffle=True, num_workers=2))
    noise = Noise()

    assert set(inline) == {"own_generator"} and "Noise.rng" in inline["own_generator"].message
    assert set(in_workers) == {"own_generator", "repeated_augmentation"}
    assert check(DataLoader(Noisy(), 8, num_workers=2, worker_init_fn=reseed)) == {}
    # stoker's loader seeds it for each sample.
    assert check(stoker.Loader(flowers.transform(T.Wrap(noise)), 8)) == {}
    assert check(stoker.Loader(flowers.map(lambda x: {"image": noise(x["image"])}), 8)) == {}
    assert noise.rng.random() == np.random.default_rng(0).random()
    assert check(stoker.Loader(flowers.map(lambda x, rng: {"draw": rng.random()}, random=True), 8)) == {}


def test_augmentation_that_repeats():
    def seeded(index):
        np.random.seed(index)
        return np.random.rand(4)

    def drawing(index):
        return np.random.rand(4) + random.random()

    assert "np.random.seed(index)" in check(DataLoader(Items(seeded), 8, shuffle=True))["repeated_augmentation"].message
    fixed = DataLoader(Items(lambda i: np.random.rand(4)), 8, num_workers=1, worker_init_fn=np.random.seed)
    assert set(check(fixed)) == {"repeated_augmentation"}
    assert check(DataLoader(Items(drawing), 8, num_workers=1)) == {}
    assert check(DataLoader(Items(drawing), 8)) == {}
    assert check(DataLoader(Items(float), 8, shuffle=True)) == {}


def test_the_line_to_paste_makes_augmentation_differ():
    def drawing(line):
        def item(index):
            names = {"np": np, "torch": torch, "rng": np.random.default_rng(index)}
            exec(line, names)
            return names["rng"].random(4)

        return DataLoader(Items(item), 8, shuffle=True, num_workers=1)

    assert check(drawing(check(drawing(""))["repeated_augmentation"].fix)) == {}


def test_fixed_noise_for_validation_and_draws_that_decide_nothing_raise_no_alarm():
    own = random.Random(0)

    assert check(DataLoader(Items(lambda i: np.random.default_rng(i).random(4)), 8)) == {}
    assert check(DataLoader(Items(lambda i: i + (random.random() < 1)), 8)) == {}
    assert check(DataLoader(Items(lambda i: i + (own.random() < 1)), 8, num_workers=1)) == {}


class Heads(nn.Module):
    def __init__(self, *widths, finish=lambda x: x):
        super().__init__()
        self.heads, self.finish = nn.ModuleList(nn.Linear(6, width) for width in widths), finish

    def forward(self, x):
        return [self.finish(head(x)) for head in self.heads]


@pytest.mark.parametrize(
    ("widths", "finish", "labels", "fix"),
    [
        ([32], abs, range(0, 200, 5), None),
        ([10], nn.functional.normalize, range(40), None),
        ([6], abs, range(10), None),
        ([3, 10], abs, range(10), None),
        ([3], abs, range(-1, 3), None),
        ([32], abs, range(1, 33), "y = y - 1"),
        ([2], abs, [-1, 1], "y = [-1, 1].index(y)  # for each sample"),
        ([3], abs, range(10), "num_classes = 10"),
    ],
)
def test_embeddings_reconstructions_and_unlabelled_rows_are_not_labels_out_of_range(widths, finish, labels, fix):
    found = check([(torch.ones(len(labels), 6), torch.tensor(labels))], Heads(*widths, finish=finish))

    assert [finding.fix for finding in found.values()] == ([fix] if fix else [])


class Twins(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower = nn.Linear(6, 12)

    def forward(self, first, second):
        return self.tower(first), self.tower(second)


def named(name, last):
    return nn.Sequential(OrderedDict([("body", nn.Linear(6, 12)), (name, last)]))


PEOPLE = torch.arange(120) % 30


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (Twins(), PEOPLE),
        (Twins(), PEOPLE % 2 * 2 - 1),
        (Twins(), (PEOPLE % 2).float()),
        (nn.Linear(6, 12), PEOPLE % 2 * 2 - 1),
        (nn.Linear(6, 2), PEOPLE % 10),
        (nn.Linear(6, 100), torch.arange(120)),
        (nn.Linear(6, 64), torch.eye(30)[PEOPLE]),
        (named("projection", nn.Linear(12, 12)), PEOPLE),
        (named("neck", nn.BatchNorm1d(12)), PEOPLE),
        (named("last", nn.ReLU()), PEOPLE),
        (named("last", nn.ReLU()), (PEOPLE % 5).int()),
    ],
)
def test_metric_learning_and_feature_extractors_raise_no_alarm(model, labels):
    x = torch.linspace(-1, 1, 720).view(120, 6)

    assert check([((x, -x) if isinstance(model, Twins) else x, labels)], model) == {}


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (named("fc", nn.Linear(12, 10)), PEOPLE),
        (named("feature_classifier", nn.Linear(12, 10)), PEOPLE),
        (nn.Sequential(nn.Linear(6, 16), nn.LogSoftmax(1)), PEOPLE),
        (nn.Sequential(nn.Linear(6, 2), nn.Softmax(1)), PEOPLE),
        (nn.Sequential(nn.Linear(6, 30), nn.ReLU()), PEOPLE + 1),
    ],
)
def test_classifiers_with_too_few_classes_are_not_taken_for_embeddings(model, labels):
    assert check([(torch.linspace(-1, 1, 720).view(120, 6), labels)], model)["label_range"].severity == "error"


def test_scans_spectra_and_densities_are_not_pixels_but_flattened_and_grey_pictures_are(pixels):
    grey = pixels[0][:, :1].float()
    flat = nn.Sequential(nn.Flatten(), nn.Linear(24 * 24, 2))

    assert check([grey * 4], flat) == check([grey / 25500 - 13.8], flat) == {}
    assert check([{"image": grey / 255, "density": grey / 255**2}]) == {}
    assert set(check([grey], flat)) == set(check([grey[:, 0]], flat)) == {"not_scaled"}
    assert set(check([grey[:, 0] / 255**2], flat)) == {"scaled_twice"}


def test_the_model_and_the_generators_are_left_as_they_were(pixels):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.rows, self.lazy = convnet(), nn.Embedding(2, 9, max_norm=0.1), None
            self.register_buffer("calls", torch.zeros(()))
            self.register_buffer("replaced", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            self.replaced = self.rows(torch.tensor(0)).sum() + torch.rand(())
            return self.net(x)

    model, lazy = Counting(), nn.LazyLinear(2)
    model.net[2].eval()
    before, generator = copy.deepcopy(model), torch.get_rng_state()

    for x in (pixels[0] / 255, pixels[0]):
        check(DataLoader(TensorDataset(x, pixels[1]), 8, shuffle=True), model)
    assert check([torch.ones(2, 3)], lazy) == {}

    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [part.training for part in model.modules()] == [part.training for part in before.modules()]
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())
    assert lazy.has_uninitialized_params() and torch.equal(torch.get_rng_state(), generator)


def test_masks_of_0_and_255_are_out_of_range_but_a_border_of_255_may_be_ignored(pixels):
    model, x = nn.Conv2d(3, 3, 1), pixels[0][:4] / 255
    mask = torch.arange(24).remainder(3).expand(4, 24, 24)

    assert check([(x, mask)], model) == check([(x, mask.where(mask < 2, 255))], model) == {}
    assert check([(x, (mask > 0) * 255)], model)["label_range"].fix == "y = y // 255"


def test_boxes_are_not_taken_for_samples(pixels):
    def collate(rows):
        return torch.stack([x for (x,) in rows]), [{"labels": torch.ones(3)} for _ in rows]

    loader = DataLoader(TensorDataset(pixels[0] / 255), 8, collate_fn=collate)

    assert check_batches(loader, seconds=600).findings == ()
