"""The generators that the user's code is handed, and the search for those that it keeps."""

import copy
import pickle
import random

import albumentations as A
import cloudpickle
import numpy as np
import pytest
import scipy.stats
import torch

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of
from stoker.integrations.generators.seeding import generators
from stoker.integrations.reachable import reachable

KEYS = np.uint64(
    [0, 1, 2**32 - 1, 2**32, 2**64 - 1, *np.random.default_rng(0).integers(2**64, size=50, dtype="uint64")]
)


@pytest.mark.parametrize("count", [1, 4, 5, len(KEYS)])
def test_each_generator_is_numpys_for_its_key(count):
    made = generators(KEYS[:count])

    for slot, key in enumerate(KEYS[:count].tolist()):
        assert made[slot].bit_generator.state == np.random.default_rng(key).bit_generator.state


@pytest.mark.parametrize("passed", [lambda rng: rng, copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_its_seed_sequence_acts_as_numpys(passed):
    def seen(rng):
        children, seed = rng.spawn(2) + passed(rng).spawn(1), rng.bit_generator.seed_seq
        return [child.random() for child in children], seed.entropy, seed.generate_state(3).tolist()

    assert seen(generators(KEYS)[9]) == seen(np.random.default_rng(int(KEYS[9])))


def test_a_generator_that_a_map_keeps_does_not_change_under_it():
    kept = []

    def keep(sample, rng):
        kept.append((rng, rng.bit_generator.state))
        return {}

    list(stoker.Loader(stoker.from_arrays(x=np.arange(32)).map(keep, random=True), 8, workers=0))

    assert len({state["state"]["state"] for _, state in kept}) == 32
    assert all(rng.bit_generator.state == state for rng, state in kept)


KEPT = np.random.default_rng(0)


@pytest.mark.parametrize("draw", [lambda: np.random.rand(400), lambda: KEPT.random(400)])
def test_the_draws_of_quickly_seeded_generators_are_uniform_and_unrelated(draw):
    data = stoker.from_arrays(x=np.arange(2000)).map(lambda sample: {"u": draw()})

    # A twister gives 312 of these before it first renews its state.
    drawn = stoker.Loader(data, 2000, fields="u").batch(0, 0)

    assert len(np.unique(drawn)) == drawn.size
    assert min(scipy.stats.kstest(column, "uniform").pvalue for column in drawn.T[::8]) > 1e-4
    assert np.abs(np.corrcoef(drawn.T) - np.eye(400)).max() < 5.5 / np.sqrt(2000)
    assert np.abs(np.corrcoef(drawn[:400]) - np.eye(400)).max() < 5.5 / np.sqrt(400)


def test_a_sample_can_rewind_numpys_generator_and_leaves_no_normal_number_to_the_next():
    def twice(sample):
        state, first = np.random.get_state(), np.random.randn()
        np.random.set_state(state)
        return {"u": [first, np.random.randn(), state[3]]}

    drawn = stoker.Loader(stoker.from_arrays(x=np.arange(8)).map(twice), 8, fields="u").batch(0, 0)

    assert drawn[:, 0].tolist() == drawn[:, 1].tolist()
    assert not drawn[:, 2].any()


@pytest.mark.parametrize("passed", [lambda wrap: wrap, lambda wrap: pickle.loads(cloudpickle.dumps(wrap))])
def test_wrap_seeds_the_global_generators_as_it_did_when_it_was_released(passed):
    wrap = T.Wrap(lambda image: np.array([[[random.random(), np.random.rand(), torch.rand(1).item()]]]), takes="array")
    data = stoker.from_arrays(image=np.zeros((3, 1, 1, 3))).cast(image=stoker.Image())

    drawn = passed(wrap).bind(data.schema).run({"image": np.zeros((3, 1, 1, 3))}, KEYS[5:8])["image"]

    assert drawn.reshape(3, 3).tolist() == [
        [
            random.Random(key_of(key, "random")).random(),
            np.random.RandomState(divmod(key_of(key, "numpy"), 1 << 32)).rand(),
            torch.rand(1, generator=torch.Generator().manual_seed(key_of(key, "torch"))).item(),
        ]
        for key in KEYS[5:8].tolist()
    ]


def test_the_search_of_each_epoch_passes_over_tensors_and_torchs_classes():
    data = torch.utils.data.Subset([torch.nn.Parameter(torch.ones(1)), *torch.ones(10_000, 1)], [0])

    assert len(list(reachable(data))) < 200
    assert len(list(reachable(A.Compose([A.RandomCrop(8, 8)])))) < 300
