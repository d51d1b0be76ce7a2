"""How the pictures of another library's dataset were opened, so that serving opens files the same way."""

from dataclasses import replace
from typing import Any

import numpy as np

from stoker.core.schema import Image
from stoker.readers.foreign import Foreign
from stoker.readers.foreign_facts import stored_item
from stoker.readers.huggingface import is_huggingface
from stoker.train.recipe import Recipe


def as_opened(recipe: Recipe, source: Foreign) -> Recipe:
    """Pillow turns a photo only when it is asked to, drops alpha when it converts, and opens the first page."""
    pictures = [name for name, column in recipe.columns.items() if isinstance(column.kind, Image)]
    dataset = stored_item(source._obj, 0)[0]
    if not pictures or is_huggingface(dataset):
        return recipe
    loader = getattr(dataset, "loader", None)
    turns = _turns([loader, *(method for cls in type(dataset).__mro__ for method in vars(cls).values())], set())
    recipe = replace(recipe, pixels={"exif": turns, "background": None, "pages": "first", "bands": None})
    # torchvision's own datasets give all their pictures one mode.
    if all(str(getattr(code, "__module__", "")).startswith("torchvision.") for code in (dataset, loader or dataset)):
        for name, (first,) in source.read(np.array([0]), pictures).items():
            kind = Image((None, None, first.shape[-1]), first.dtype.name)
            recipe = replace(recipe, columns={**recipe.columns, name: replace(recipe.columns[name], kind=kind)})
    return recipe


def _turns(functions: list[Any], seen: set[Any]) -> bool:
    """Whether one of them, or a global function that it names, calls `ImageOps.exif_transpose`."""
    for function in (getattr(one, "__func__", one) for one in functions):
        if (code := getattr(function, "__code__", None)) and code not in seen:
            seen.add(code)
            if "exif_transpose" in code.co_names or _turns(list(map(function.__globals__.get, code.co_names)), seen):
                return True
    return False
