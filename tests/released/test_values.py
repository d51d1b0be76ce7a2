"""A failure here means that users' splits, epochs or saved states would change. Mend the code, never the values."""

from fractions import Fraction

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.released import reference, values
from tests.released.values import BATCH_SIZE, EPOCH, LABELS, LENGTHS, SEED

RECORDED = values.recorded()
DRAWS = {name: found for name, found in RECORDED.items() if name.startswith("draws of")}
COUNT = len(LABELS)


def test_classes_splits_permutations_and_keys_are_the_recorded_ones():
    assert values.exact() == {name: found for name, found in RECORDED.items() if name not in DRAWS}


def test_random_steps_draw_as_recorded(kernels):
    found = values.draws()

    assert found.keys() == DRAWS.keys()
    for name, expected in DRAWS.items():
        np.testing.assert_allclose(found[name], expected, rtol=0, atol=0.5, err_msg=name)


def test_every_order_and_random_step_is_recorded():
    orders = {name for name in stoker.__all__ if hasattr(getattr(stoker, name), "plan")} - {"Order"}
    steps = {name for name in T.__all__ if name.startswith("Rand")}

    assert orders == {type(order).__name__ for order in values.ORDERS}
    assert {f"draws of {name}" for name in steps} <= DRAWS.keys()


def test_the_reference_gives_the_published_splitmix64_stream():
    stream = [reference.mix(1234567 + n * reference.GOLDEN) for n in (1, 2, 3)]

    assert stream == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "Sequential": list(range(COUNT)),
        "Shuffled": reference.shuffled(SEED, EPOCH, COUNT),
        "Shuffled 5": reference.shuffled(SEED, EPOCH, COUNT, block=5),
        "Shuffled, negative seed": reference.shuffled(-1, EPOCH, COUNT),
        "Balanced label": reference.weighted(SEED, EPOCH, [Fraction(1, LABELS.count(c)) for c in LABELS], COUNT),
        "Weighted length 30": reference.weighted(SEED, EPOCH, LENGTHS, 30),
        "ByLength length 2": reference.by_length(SEED, EPOCH, LENGTHS, BATCH_SIZE, pool=2),
        "keys of the first random step": [reference.sample_key(SEED, EPOCH, 0, position) for position in range(3)],
        "keys of the second random step": [reference.sample_key(SEED, EPOCH, 1, position) for position in range(3)],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recorded_epochs_equal_a_plain_computation(name, expected):
    assert [value for batch in RECORDED[name] for value in batch] == expected


def test_other_recorded_values_equal_a_plain_computation():
    flips = [reference.uniforms(reference.sample_key(SEED, EPOCH, 0, position), 1)[0] < 0.5 for position in range(6)]
    state = stoker.Loader(stoker.from_arrays(x=[3, -1, 4])).state_dict()

    assert RECORDED["Shuffled, start of 70,000"] == reference.shuffled(0, 0, 70_000)[:8]
    assert RECORDED["split"] == reference.split(0, [14, 7, 2])
    assert RECORDED["split, stratify"] == reference.split(0, [14, 7, 2], LABELS)
    assert RECORDED["folds"] == reference.split(SEED, [8, 8, 7])
    assert RECORDED["key of an epoch"] == reference.key(SEED, EPOCH, "purpose")
    assert [left > 128 for left, *_ in RECORDED["draws of RandomHorizontalFlip"]] == flips
    assert state["data"] == reference.fingerprint("x", [3, -1, 4])


def test_recorded_classes_are_in_text_order_and_whole_numbers_stay_as_they_are():
    assert RECORDED["classes of folders"][0] == ["2", "10"]
    assert RECORDED["classes of whole numbers"] == [None, [10, 9, -1, 100]]
    assert RECORDED["classes of words"] == [["10", "9", "B", "a b", "b", "é"], [4, 5, 2, 0, 1, 3]]
