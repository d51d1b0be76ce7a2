"""A bundle's preprocessing without its model, which takes seconds to export."""

import json
from dataclasses import replace

from stoker.train.exporting.tracing import trace
from stoker.train.serving.raw import read_raw
from stoker.train.serving.recipe import Recipe


def recipe_for(data, names):
    return Recipe.from_dict(json.loads(json.dumps(trace(data.tree.root, frozenset(names), [0]).recipe.to_dict())))


def rows_of(data, names):
    """Each sample's values and their types, as text, in which NaN equals NaN."""
    values = ([sample[name] for name in names] for sample in map(data.__getitem__, range(len(data))))
    return [
        [f"{getattr(v, 'tolist', lambda v=v: v)()!r} {getattr(v, 'dtype', '')}".strip() for v in row] for row in values
    ]


def server(data, *names, version=None):
    """A function from raw input to the rows that the model would get."""
    recipe = recipe_for(data, names)
    recipe = replace(recipe, version=version or recipe.version)
    return lambda raw, root=None: rows_of(recipe.applied(read_raw(raw, recipe, root)), names)
