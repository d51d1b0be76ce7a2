"""The generators that the user's code is handed, and the search for those that it keeps."""

import copy
import pickle

import numpy as np
import pytest
import torch

import stoker
from stoker.integrations.generators.seeding import generators
from stoker.integrations.reachable import reachable

KEYS = np.uint64(
    [0, 1, 2**32 - 1, 2**32, 2**64 - 1, *np.random.default_rng(0).integers(2**64, size=50, dtype="uint64")]
)


@pytest.mark.parametrize("count", [1, 4, 5, len(KEYS)])
def test_each_generator_is_numpys_for_its_key(count):
    made = generators(KEYS[:count])

    for slot, key in enumerate(KEYS[:count].tolist()):
        assert made(slot).bit_generator.state == np.random.default_rng(key).bit_generator.state


@pytest.mark.parametrize("passed", [lambda rng: rng, copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_its_seed_sequence_acts_as_numpys(passed):
    def seen(rng):
        children, seed = rng.spawn(2) + passed(rng).spawn(1), rng.bit_generator.seed_seq
        return [child.random() for child in children], seed.entropy, seed.generate_state(3).tolist()

    assert seen(generators(KEYS)(9)) == seen(np.random.default_rng(int(KEYS[9])))


def test_a_generator_that_a_map_keeps_does_not_change_under_it():
    kept = []

    def keep(sample, rng):
        kept.append((rng, rng.bit_generator.state))
        return {}

    list(stoker.Loader(stoker.from_arrays(x=np.arange(32)).map(keep, random=True), 8, workers=0))

    assert len({state["state"]["state"] for _, state in kept}) == 32
    assert all(rng.bit_generator.state == state for rng, state in kept)


def test_the_search_of_each_epoch_passes_over_tensors_and_torchs_classes():
    data = torch.utils.data.Subset([torch.nn.Parameter(torch.ones(1)), *torch.ones(10_000, 1)], [0])

    assert len(list(reachable(data))) < 200
