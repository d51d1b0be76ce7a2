"""Arrays that the program already holds."""

from typing import Any

from stoker.dataset.dataset import Dataset
from stoker.dataset.sources.arrays import Arrays


def from_arrays(**columns: Any) -> Dataset:
    """A dataset of arrays, tensors or lists, each with one row a sample.

    Arrays are not copied, so leave them unchanged while the dataset is in use.

    Args:
        **columns: Each column's values, under its name. All have the same length.

    >>> from_arrays(x=[[1.0, 2.0], [3.0, 4.0]], name=["a", "b"])
    Dataset of 2 samples
      x     Plain(shape=(2,), dtype='float64')
      name  Plain(dtype='str')
    """
    return Dataset(Arrays(columns))
