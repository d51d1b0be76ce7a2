"""Samples copied into their columns."""

import numpy as np
import pytest
import torch

from stoker.core.sample_columns import SampleColumns

VALUES = np.arange(5 * 24, dtype=np.float32).reshape(5, 2, 3, 4)


def column_of(values, count=5):
    columns = SampleColumns(count)
    for slot, value in enumerate(values):
        columns.add(slot, [("x", value)])
    return columns["x"]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("hand_over", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x[1], lambda x: x[:, 1], lambda x: x[1, 2, 3, ...], lambda x: x.transpose(1, 2, 0)]
)
def test_a_buffer_that_is_written_over_gives_each_sample_its_own_values(dtype, hand_over, view):
    values, buffer = (VALUES % 7).astype(dtype), np.empty(VALUES.shape[1:], dtype)

    def samples():
        for value in values:
            buffer[...] = value
            yield hand_over(view(buffer))

    np.testing.assert_array_equal(column_of(samples()), np.stack([view(value) for value in values]), strict=True)


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        (torch.arange(6.0)[::2], np.float32([0, 2, 4])),
        (torch.tensor(7.0).expand(3), np.float32([7, 7, 7])),
        (torch.arange(3.0, requires_grad=True), np.float32([0, 1, 2])),
        (torch.arange(3, dtype=torch.int32), np.float64([0, 1, 2])),
        (np.ma.array([4, 5, 6], np.float32, mask=[0, 1, 0]), np.float32([4, np.nan, 6])),
        (np.array([4, 5, 6], ">f4"), np.float32([4, 5, 6])),
        ([4, 5, 6], np.float64([4, 5, 6])),
    ],
)
def test_a_value_of_as_many_bytes_but_another_form_is_not_taken_for_its_bytes(odd, expected, place):
    values, right = [torch.ones(3)] * 5, np.ones((5, 3), expected.dtype)
    values[place], right[place] = odd, expected

    np.testing.assert_array_equal(column_of(values), right, strict=True)


@pytest.mark.parametrize(
    "odd", [torch.ones(1, device="meta"), torch.ones(1).to_sparse(), torch.tensor([1j]).conj().imag]
)
def test_a_tensor_whose_bytes_are_not_its_values_is_never_read_by_address(odd):
    with pytest.raises((RuntimeError, TypeError)):
        column_of([torch.ones(1), odd], 2)


def test_rows_of_other_shapes_stay_apart():
    shapes = [(2, 3), (3, 2), (2, 3), (0,), (6,)]

    column = column_of(torch.full(shape, slot) for slot, shape in enumerate(shapes))

    assert [row.tolist() for row in column] == [np.full(shape, slot).tolist() for slot, shape in enumerate(shapes)]
