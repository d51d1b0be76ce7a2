"""Pad against torch's pad_sequence, exactly."""

import numpy as np
import pytest

import stoker
from stoker import Pad
from tests.samples import assert_same


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(("rest", "dtype"), [((), "int16"), ((2, 3), "float32")])
def test_a_batch_equals_torchs(side, time_major, rest, dtype):
    import torch

    rows = [np.random.default_rng(size).integers(1, 99, (size, *rest)).astype(dtype) for size in (3, 0, 5, 1)]
    pad = Pad(-7, side=side, time_major=time_major)

    (batch,) = stoker.Loader(stoker.from_arrays(x=rows), 4, collate={"x": pad})

    expected = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), not time_major, -7, side)
    assert_same(batch["x"], expected.numpy())
    assert batch["x"].flags.c_contiguous
    assert batch["x_length"].tolist() == [3, 0, 5, 1]


@pytest.mark.parametrize(
    ("pad", "padded", "lengths"),
    [
        (Pad(length=4), [[1, 2, 3, 0], [4, 0, 0, 0]], [3, 1]),
        (Pad(multiple=3), [[1, 2, 3], [4, 0, 0]], [3, 1]),
        (Pad(9, multiple=2, side="left"), [[9, 1, 2, 3], [9, 9, 9, 4]], [3, 1]),
        (Pad(length=2, truncate=True, side="left"), [[1, 2], [0, 4]], [2, 1]),
        (Pad(length=2, truncate=True, multiple=4), [[1, 2, 0, 0], [4, 0, 0, 0]], [2, 1]),
    ],
)
def test_length_multiple_and_truncation(pad, padded, lengths):
    assert pad([[1, 2, 3], [4]]).tolist() == padded
    assert pad.lengths([[1, 2, 3], [4]]).tolist() == lengths


def test_empty_sequences_keep_their_type_and_other_axes():
    assert_same(Pad(length=2)([[], np.empty((0, 3))], "int32"), np.zeros((2, 2, 3), np.int32))
    assert_same(Pad()([[], [1]]), np.array([[0], [1]]))


def test_ranks_split_samples_and_never_time():
    data = stoker.from_arrays(x=[[1], [2, 2], [3, 3, 3], [4]])
    options = {"collate": {"x": Pad(time_major=True)}, "fields": ("x", "x_length"), "rank": 1, "world_size": 2}

    ((x, lengths),) = stoker.Loader(data, 2, **options)

    assert (x.tolist(), lengths.tolist()) == ([[3, 4], [3, 0], [3, 0]], [3, 1])


@pytest.mark.parametrize(
    ("pad", "rows", "message"),
    [
        (Pad(length=2), [[1], [1, 2, 3]], "sequence 1 .* truncate=True"),
        (Pad(), [np.ones((2, 3)), np.ones((1, 1))], "first axis"),
        (Pad(), [["a", "b"], ["c"]], "Vocabulary"),
        (Pad(), ["text"], "Vocabulary"),
        (Pad(), [[1], None], "sequence 1"),
        (Pad(-100), [np.ones(1, np.uint8)], "uint8 cannot be padded"),
        (Pad(np.nan), [[1]], "cannot be padded"),
        (Pad(-1e9), [np.ones(1, np.float16)], "float16 cannot be padded"),
    ],
)
def test_what_cannot_be_padded_says_why(pad, rows, message):
    with pytest.raises(stoker.DataError, match=message):
        pad(rows)


@pytest.mark.parametrize(
    "options",
    [{"value": "<pad>"}, {"value": None}, {"side": "post"}, {"multiple": 0}, {"length": 0}, {"truncate": True}],
)
def test_a_wrong_argument_fails_where_it_is_written(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Pad(**options)
