"""The user's code draws by the samples' keys, from any generator, and leaves the program's own draws alone."""

import copy
import inspect
import os
import pickle
import random
import sys
import threading
from functools import partial
from random import random as imported_by_name

import albumentations as A
import cloudpickle
import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image
from torchvision import transforms as v1

import stoker
from stoker import Loader, from_arrays, from_dataset
from stoker import transforms as T
from tests.samples import assert_same, photo

ROWS = 48
MODULE_RNG = np.random.default_rng(0)
GLOBAL = {
    "random": lambda: random.random() + random.gauss(0, 1) + random.randrange(9),
    "random, imported by name": lambda: imported_by_name(),
    "random, as a default": lambda draw=random.random, other=partial(random.random): draw() + other(),  # noqa: B008
    "numpy": lambda: np.random.rand() + np.random.randn(),
    "scipy": lambda: scipy.stats.norm.rvs(),
    "torch": lambda: torch.rand(1, dtype=torch.float64).item() + torch.dropout(torch.ones(9), 0.5, True).sum().item(),
    "torch.distributions": lambda: torch.distributions.Gamma(torch.ones(()).double(), 1.0).sample().item(),
}
OWN = {
    "Generator": (np.random.default_rng, lambda rng: rng.random()),
    "RandomState": (np.random.RandomState, lambda rng: rng.randn()),
    "Random": (random.Random, lambda rng: rng.uniform(0, 1)),
    "torch": (
        lambda seed: torch.Generator().manual_seed(seed),
        lambda rng: torch.rand(1, generator=rng, dtype=torch.float64).item(),
    ),
}


class Items:
    def __init__(self, make, rows=ROWS):
        self.make, self.rows = make, rows

    def __len__(self):
        return self.rows

    def __getitem__(self, row):
        return {"u": self.make(row)}


class Source(Items):
    schema = {"u": stoker.Plain()}  # noqa: RUF012

    def read(self, rows, names):
        return {"u": np.array([self.make(row) for row in rows])}


def mapped(make):
    return from_arrays(row=range(ROWS)).map(lambda sample: {"u": make(int(sample["row"]))})


def wrapped(make):
    images = from_arrays(u=np.arange(ROWS, dtype=float).reshape(-1, 1, 1, 1)).cast(u=stoker.Image())
    return images.transform(T.Wrap(lambda image: np.full((1, 1, 1), make(int(image.item()))), takes="array"))


BY_SAMPLE = {
    "map": mapped,
    "from_dataset": lambda make: from_dataset(Items(make)),
    "thread_safe": lambda make: from_dataset(Items(make), thread_safe=True),
    "Wrap": wrapped,
}
BY_BATCH = {
    "map_batch": lambda make: from_arrays(row=range(ROWS)).map_batch(lambda b: {"u": [make(row) for row in b["row"]]}),
    "source": lambda make: stoker.Dataset(Source(make)),
}


def drawn(data, batch_size=8, epoch=0, **options):
    with Loader(data, batch_size, fields="u", **options) as loader:
        loader.set_epoch(epoch)
        return np.concatenate(list(loader)).ravel().tolist()


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@pytest.fixture(autouse=True)
def _threads_interleave():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("draw", GLOBAL.values(), ids=GLOBAL)
@pytest.mark.parametrize("build", (BY_SAMPLE | BY_BATCH).values(), ids=BY_SAMPLE | BY_BATCH)
def test_the_batches_and_the_programs_own_draws_do_not_affect_each_other(build, draw):
    seed_all(1)
    alone = [draw() for _ in range(6 * 20)]

    seed_all(1)
    data = build(lambda row: draw())
    steps = [(batch, [draw() for _ in range(20)]) for batch in Loader(data, 8, fields="u", workers=3)]

    assert [number for _, numbers in steps for number in numbers] == alone
    first = np.concatenate([batch for batch, _ in steps]).ravel().tolist()
    assert first == drawn(data, workers=0)
    assert len({*first, *drawn(data, epoch=1), *drawn(data, seed=1)}) == 3 * ROWS


@pytest.mark.parametrize("name", ["random", "numpy", "torch"])
@pytest.mark.parametrize("build", BY_SAMPLE.values(), ids=BY_SAMPLE)
def test_rare_draws_are_the_same_on_any_ranks_and_after_a_resume(build, name):
    data = build(lambda row: GLOBAL[name]() if row in (29, 42) else 0.0)
    whole = drawn(data, workers=0)

    halves = [np.reshape(drawn(data, 4, rank=rank, world_size=2, workers=2), (-1, 4)) for rank in range(2)]
    assert np.hstack(halves).ravel().tolist() == whole
    assert len(set(whole)) == 3
    stopped, resumed = Loader(data, 8, fields="u"), Loader(data, 8, fields="u")
    for _ in zip(range(3), stopped, strict=False):
        state = stopped.state_dict()
    resumed.load_state_dict(state)
    assert np.concatenate(list(resumed)).ravel().tolist() == whole[24:]


def test_a_collate_function_draws_by_its_batch():
    data, collate = from_arrays(u=range(ROWS)).map(dict), {"u": lambda values: np.random.rand(len(values))}

    inline = drawn(data, collate=collate, workers=0)

    assert drawn(data, collate=collate, workers=3) == inline
    assert len({*inline, *drawn(data, collate=collate, epoch=1)}) == 2 * ROWS


def test_two_steps_and_two_made_up_datasets_draw_apart():
    twice = mapped(lambda row: random.random()).map(lambda sample: {"u": sample["u"] - random.random()})
    train, held_out = (from_dataset(Items(lambda row: random.random(), rows)) for rows in (16, 8))

    assert 0 not in drawn(twice)
    assert not {*drawn(train)} & {*drawn(held_out)}


@pytest.mark.parametrize("draw", [lambda: 0.0, *(GLOBAL[name] for name in ("random", "numpy", "torch"))])
def test_samples_are_still_made_at_once(draw):
    both = threading.Barrier(2, timeout=30)

    def make(row):
        if row in (8, 16):
            both.wait()
        return draw()

    assert len(drawn(mapped(make), workers=2)) == ROWS
    assert not both.broken


@pytest.mark.parametrize("name", ["random", "numpy", "torch"])
def test_code_that_seeds_for_itself_gets_what_it_gets_without_stoker(name):
    def make(row):
        seed_all(row)
        states = random.getstate(), np.random.get_state(), torch.get_rng_state()
        first = GLOBAL[name]()
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        return first + GLOBAL[name]()

    plain = [make(row) for row in range(ROWS)]
    seed_all(99)
    own = GLOBAL[name]()
    seed_all(99)

    assert drawn(mapped(make), workers=3) == plain
    assert GLOBAL[name]() == own


def test_a_torchvision_dataset_under_dropout():
    augment = v1.Compose(
        [v1.RandomResizedCrop(8), v1.RandomChoice([v1.ColorJitter(1), v1.RandomInvert()]), v1.ToTensor()]
    )
    picture = Image.fromarray(photo(24, 24))
    data = from_dataset(Items(lambda row: augment(picture)))

    def losses(batches):
        torch.manual_seed(0)
        return [torch.nn.functional.dropout(batch).sum().item() for batch in batches]

    made_before = list(Loader(data, 4, fields="u", to="torch", workers=0))
    assert losses(Loader(data, 4, fields="u", to="torch")) == losses(made_before)


@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
@pytest.mark.parametrize("build", (BY_SAMPLE | BY_BATCH).values(), ids=BY_SAMPLE | BY_BATCH)
def test_a_generator_of_its_own_gives_no_draw_twice_and_is_left_as_it_was(build, make, draw):
    def keeping(rng):
        return build(lambda row: draw(rng))

    rng = make(0)
    data = keeping(rng)

    first = drawn(data, workers=3)

    assert drawn(keeping(make(0)), workers=0) == first
    ranks = [number for rank in range(2) for number in drawn(keeping(make(0)), epoch=1, rank=rank, world_size=2)]
    assert len({*first, *ranks, *drawn(keeping(make(1)))}) == 3 * ROWS
    copies = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng), rng]
    assert [draw(each) for each in copies] == [draw(make(0))] * 3


def test_generators_are_found_wherever_they_are_kept():
    class Slotted:
        __slots__ = ("rng",)

    class Keeper:
        shared = np.random.RandomState(1)

        def __init__(self):
            self.slotted, self.late, self.many = Slotted(), None, [random.Random(seed) for seed in range(300)]
            self.slotted.rng = np.random.default_rng(2)
            self.flip = A.Compose([A.GaussNoise(p=1)], seed=3)

        def __call__(self, row):
            self.late = self.late or np.random.default_rng(4)
            noise = self.flip(image=np.full((2, 2, 1), 0.5, np.float32))["image"].sum()
            return noise + sum(
                r.random() for r in (self.shared, self.slotted.rng, self.late, self.many[-1], MODULE_RNG)
            )

    data = from_dataset(Items(Keeper()))

    assert drawn(data, workers=2) == drawn(data, workers=0)


@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
def test_a_generator_that_is_made_for_each_row_keeps_its_numbers(make, draw):
    class Remaking(Items):
        def __getitem__(self, row):
            self.rng = make(row)
            return {"u": draw(self.rng)}

    data = from_dataset(Remaking(None))

    for epoch in range(2):
        assert drawn(data, workers=3, epoch=epoch) == [draw(make(row)) for row in range(ROWS)]


def test_the_methods_of_torchs_default_generator_act_on_the_samples_draws_alone():
    def seeding(row):
        torch.default_generator.manual_seed(row)
        return torch.rand(1, dtype=torch.float64).item()

    make, draw = OWN["torch"]
    before = torch.get_rng_state()

    assert drawn(mapped(seeding), workers=3) == [draw(make(row)) for row in range(ROWS)]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("name", "method"), [("RandomState", "seed"), ("Random", "seed"), ("torch", "manual_seed")])
def test_a_generator_that_is_seeded_for_each_row_keeps_its_numbers(name, method):
    make, draw = OWN[name]
    rng = make(0)

    def seeding(row):
        getattr(rng, method)(row)
        return draw(rng)

    assert drawn(mapped(seeding), workers=3) == [draw(make(row)) for row in range(ROWS)]


@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
def test_a_generator_that_the_first_call_makes_is_found_and_no_change_is_made_twice(make, draw):
    class Lazy:
        rng = None

        def __call__(self, batch):
            self.rng = self.rng or make(0)
            batch["u"] += [draw(self.rng) / 100 for _ in batch["u"]]
            return batch

    def data():
        return from_arrays(u=np.zeros(ROWS)).map_batch(Lazy())

    second_first = Loader(data(), 8, fields="u")
    second_first.batch(0, 1)

    assert drawn(data(), workers=3) == drawn(data(), workers=0) == np.concatenate(list(second_first)).tolist()


@pytest.mark.parametrize("seed", [None, 7])
def test_albumentations_in_a_dataset_repeats_from_run_to_run(seed):
    def data():
        augment = A.Compose([A.OneOf([A.GaussNoise(p=1), A.RandomGamma(p=1)], p=1), A.GaussNoise(p=1)], seed=seed)
        return from_dataset(Items(lambda row: augment(image=np.full((4, 4, 1), 0.5, np.float32))["image"].sum()))

    first = drawn(data(), workers=3)

    assert drawn(data(), workers=0) == drawn(pickle.loads(cloudpickle.dumps(data())), workers=0) == first
    assert len(set(first)) > ROWS * 0.9


@pytest.mark.parametrize("name", OWN)
def test_generators_with_one_seed_stay_in_step(name):
    make, draw = OWN[name]
    for_image, for_mask = make(3), make(3)

    assert drawn(mapped(lambda row: draw(for_image) - draw(for_mask)), workers=2) == [0] * ROWS


@pytest.mark.parametrize("name", OWN)
def test_the_program_may_draw_from_the_generator_that_the_dataset_keeps(name):
    make, draw = OWN[name]
    rng, plain = make(0), make(0)
    data = mapped(lambda row: draw(rng))

    steps = [(batch, draw(rng)) for batch in Loader(data, 8, fields="u", workers=3)]

    assert [number for _, number in steps] == [draw(plain) for _ in steps]
    copy_for_a_worker = pickle.loads(cloudpickle.dumps(data))
    assert np.concatenate([batch for batch, _ in steps]).tolist() == drawn(copy_for_a_worker, workers=0)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
def test_the_loop_may_draw_from_a_generator_while_a_sample_is_using_it(make, draw, workers):
    rng, plain, alone = make(0), make(0), make(0)
    inside, drew = threading.Event(), threading.Event()

    def interrupted(row):
        first = draw(rng)
        if row == 1:
            inside.set()
            assert drew.wait(60)
        return first + draw(rng)

    steps = []
    for batch in Loader(mapped(interrupted), 1, fields="u", workers=workers):
        assert inside.wait(60)
        steps.append((batch.item(), draw(rng)))
        drew.set()

    assert [number for _, number in steps] == [draw(plain) for _ in range(ROWS)]
    assert [value for value, _ in steps] == drawn(mapped(lambda row: draw(alone) + draw(alone)), workers=0)


@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
def test_samples_that_draw_from_one_generator_are_made_at_once(make, draw):
    rng, both = make(0), threading.Barrier(2, timeout=30)

    def meeting(row):
        number = draw(rng)
        if row in (8, 16):
            both.wait()
        return number

    assert len(set(drawn(mapped(meeting), workers=2))) == ROWS
    assert not both.broken


def test_a_torch_generator_that_a_sample_rewinds_or_copies_gives_its_numbers_again():
    make, draw = OWN["torch"]
    rng = make(0)

    def four_times(row):
        state, copies = rng.get_state(), [rng.clone_state(), copy.deepcopy(rng)]
        return [draw(rng), draw(rng.set_state(state)), *map(draw, copies)]

    numbers = np.reshape(drawn(mapped(four_times), workers=3), (ROWS, 4))

    assert (numbers == numbers[:, :1]).all()
    assert len(set(numbers[:, 0])) == ROWS
    assert draw(rng) == draw(make(0))


def test_a_subclass_of_torchs_generator_draws_as_the_class_itself():
    class Named(torch.Generator):
        name = "noise"

    make, draw = OWN["torch"]
    rng, plain = Named().manual_seed(0), make(0)

    assert drawn(mapped(lambda row: draw(rng)), workers=3) == drawn(mapped(lambda row: draw(plain)))
    assert draw(rng) == draw(make(0))


def test_a_pickled_state_that_a_sample_gives_a_torch_generator_decides_its_numbers():
    make, draw = OWN["torch"]
    rng = make(0)

    def restoring(row):
        rng.__setstate__(make(row).__reduce__()[2])
        return draw(rng)

    assert drawn(mapped(restoring), workers=3) == [draw(make(row)) for row in range(ROWS)]
    assert draw(rng) == draw(make(0))


def test_a_torch_generator_that_is_only_read_shows_its_own_seed():
    make, draw = OWN["torch"]
    rng = make(7)

    assert drawn(mapped(lambda row: draw(make(rng.initial_seed() + row))), workers=2) == [
        draw(make(7 + row)) for row in range(ROWS)
    ]


def test_a_torch_generators_method_that_was_taken_beforehand_seeds_the_sample():
    make, draw = OWN["torch"]
    rng = make(0)
    # The native method, as a program holds it that took it before it built any dataset.
    native = inspect.unwrap(torch.Generator.manual_seed).__get__(rng)

    def seeding(row, seed=native):
        assert seed(row) is rng
        return draw(rng)

    assert drawn(mapped(seeding), workers=3) == [draw(make(row)) for row in range(ROWS)]
    assert rng.initial_seed() == 0


@pytest.mark.parametrize(("make", "draw"), OWN.values(), ids=OWN)
def test_a_generator_of_a_dataset_within_another_follows_the_outer_sample(make, draw):
    rng = make(0)
    inner = mapped(lambda row: draw(rng))
    nested = from_dataset(Items(lambda row: inner[row]["u"]))

    assert drawn(nested, workers=2) == drawn(nested, workers=0)
    assert draw(rng) == draw(make(0))


def test_a_generator_that_replaces_another_between_loops_is_found():
    items = Items(np.random.default_rng(0).normal)
    loader = Loader(from_dataset(items), 8, fields="u", workers=2)
    next(iter(loader))
    items.make = np.random.default_rng(1).normal

    assert np.concatenate(list(loader)).tolist() == drawn(from_dataset(Items(np.random.default_rng(1).normal)))


def test_a_sample_repeats_unless_another_loader_asks_for_it():
    data = mapped(lambda row: torch.rand(1).item())
    torchs = torch.utils.data.DataLoader(data.head(2), 2)

    assert data[3]["u"] == drawn(data)[3]
    assert len({*next(iter(torchs))["u"].tolist(), *next(iter(torchs))["u"].tolist()}) == 4
    nested = from_dataset(Items(lambda row: data[row]["u"]))
    assert len({*drawn(nested), *drawn(nested, epoch=1)}) == 2 * ROWS
    assert_same(drawn(nested, workers=2), drawn(nested, workers=0))


def test_an_augmenting_dataset_on_two_processes_repeats_no_draw_and_keeps_its_workers():
    augment, rng = A.Compose([A.GaussNoise(p=1)]), np.random.RandomState(0)
    grey = np.full((4, 4, 1), 0.5, np.float32)
    data = from_dataset(Items(lambda row: [augment(image=grey)["image"].sum(), rng.rand(), os.getpid()]))

    with Loader(data, 4, fields="u", executor="processes", workers=2) as loader:
        epochs = np.concatenate([batch for _ in range(3) for batch in loader])

    inline = np.reshape([drawn(data, epoch=epoch, workers=0) for epoch in range(3)], (-1, 3))
    assert epochs[:, :2].tolist() == inline[:, :2].tolist()
    assert len(set(epochs[:, 1])) == 3 * ROWS
    assert len(set(epochs[:, 2])) <= 2


def test_the_generators_still_work_as_their_libraries_say():
    drawn(mapped(lambda row: GLOBAL["torch"]() + GLOBAL["numpy"]()))
    seed_all(5)

    assert random.random() == random.Random(5).random()
    assert np.random.randn(3).tolist() == np.random.RandomState(5).randn(3).tolist()
    assert np.random.get_state()[0] == "MT19937"
    assert torch.equal(torch.rand(3), torch.rand(3, generator=torch.Generator().manual_seed(5)))
    assert pickle.loads(pickle.dumps(torch.manual_seed)) is torch.manual_seed
    assert torch.jit._builtins._find_builtin(torch.manual_seed) == "aten::manual_seed"
    assert 1 <= torch.compile(lambda x: x + random.random(), backend="eager", fullgraph=True)(torch.ones(())) < 2


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_a_torch_generator_that_a_dataset_keeps_still_works_as_torch_says():
    rng = torch.Generator().manual_seed(0)
    data = mapped(lambda row: torch.rand((), generator=rng).item())
    drawn(data)
    expected = torch.manual_seed(5) and torch.rand(3)

    def seeded(x):
        return x + torch.rand(3, generator=rng.manual_seed(5))

    assert torch.equal(seeded(0), expected)
    assert torch.equal(torch.compile(seeded, backend="eager")(torch.zeros(3)), expected)
    for pickler in (pickle, cloudpickle):
        assert torch.equal(torch.rand(3, generator=pickle.loads(pickler.dumps(rng.manual_seed))(5)), expected)


@pytest.mark.filterwarnings("ignore:Dynamo")
@pytest.mark.parametrize("seeds", [False, True])
def test_a_compiled_function_draws_from_a_torch_generator_as_the_plain_one_does(seeds):
    rng = torch.Generator().manual_seed(0)

    def noisy(x):
        return x + torch.rand((), generator=rng.manual_seed(5) if seeds else rng)

    def numbers(function):
        return drawn(from_dataset(Items(lambda row, rng=rng: function(torch.zeros(())).item(), 6)), 2, workers=0)

    torch.compiler.reset()

    assert numbers(torch.compile(noisy, backend="eager")) == numbers(noisy)


def test_scipy_still_spawns_from_a_generator_that_a_dataset_keeps():
    def points(rng):
        return scipy.stats.qmc.Sobol(2, seed=rng).random(2).tolist()

    rng = np.random.default_rng(5)
    data = mapped(lambda row: points(rng)[0][0])

    assert drawn(data, workers=2) == drawn(data, workers=0)
    assert points(rng) == points(np.random.default_rng(5))
