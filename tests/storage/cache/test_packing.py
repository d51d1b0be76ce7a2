import numpy as np
import pytest

from stoker.storage.cache.packing import pack, pack_rows, unpack_rows
from tests.samples import assert_same

VALUES = np.random.default_rng(0).integers(0, 100, (5, 3, 7))
NUMBERS = {
    "flag": VALUES[:, 0, 0] > 50,
    "odd size": VALUES.astype("u1"),
    "turned": VALUES.transpose(0, 2, 1).astype("f2"),
    "empty": np.zeros((5, 0, 2)),
    "large": np.tile(VALUES, 100),
}


@pytest.mark.parametrize("others", [{}, {"text": ["", "a", "é" * 40, "bc", None]}])
def test_rows_that_are_packed_together_are_as_each_alone_and_come_back(others):
    batch = NUMBERS | others

    packed = pack_rows(batch, 5)
    found = unpack_rows(list(map(memoryview, packed)), None, lambda name: True)

    assert list(map(bytes, packed)) == [pack({name: batch[name][row] for name in batch}) for row in range(5)]
    assert_same({name: list(found[name]) for name in found}, {name: list(batch[name]) for name in batch})
