"""Giving raw columns the kinds that they had in training."""

import numpy as np

from stoker.columns.kinds import Image, Kind, Plain, Volume
from stoker.core.errors import DataError, some
from stoker.dataset.dataset import Dataset
from stoker.train.serving.raw_pictures import reopened
from stoker.train.serving.recipe import Recipe


def with_kinds(data: Dataset, recipe: Recipe) -> Dataset:
    if lacking := [name for name in recipe.columns if name not in data.schema]:
        raise DataError(
            f"the input lacks {some(map(repr, lacking), 30)}, which the model needs; it has {some(data.schema, 30)}."
            + (f" Pass a table that has them, and names the files by {recipe.on or 'path'!r}." if recipe.reader else "")
        )
    data = data.select(*dict.fromkeys([*recipe.columns, *({"path"} & set(data.schema))]))
    for name, column in recipe.columns.items():
        if isinstance(column.kind, Image | Volume) and not isinstance(data.schema[name], Image | Volume):
            data = data.cast(**{name: type(column.kind)()})
        data = reopened(data, recipe, name)
        if _needs_cast(data, name, column.kind):
            data = data.cast(**{name: column.kind})
    return data


def _needs_cast(data: Dataset, name: str, trained: Kind) -> bool:
    given = data.schema[name]
    if given.dtype and trained.dtype and not trained.classes:
        was, now = (np.dtype(kind.dtype).kind for kind in (trained, given))
        # Steps divide whole pixels by 255 and floats by nothing, so neither can stand for the other.
        pixels = isinstance(trained, Image | Volume) and (was == "f") != (now == "f")
        if pixels or (was == "U") != (now == "U"):
            raise DataError(f"{name!r} was {trained.dtype} in training, and is {given.dtype} here. Pass raw values.")
        if was in "biu" and now == "f" and type(trained) is Plain and trained.shape == given.shape == ():
            # Fractions and gaps stay as they are, for steps such as Impute.
            values = data.tree.stored(name)
            if values is not None and values.dtype.kind == "f" and (values != np.trunc(values)).any():
                return False
    shape = given.shape or ()
    fits = trained.shape is None or (
        given.shape is not None
        and len(shape) == len(trained.shape)
        and all(size in (None, found) for size, found in zip(trained.shape, shape, strict=True))
    )
    same = type(given) is type(trained) and trained.dtype in (None, given.dtype) and given.classes == trained.classes
    # A list of words has no shape or type that a cast could change.
    words = trained.dtype in ("str", "bytes") and not trained.classes
    return not ((fits and same) or words)
