"""How the pictures of another library's dataset were opened, so that serving opens files the same way."""

from collections.abc import Iterable
from dataclasses import replace
from inspect import isfunction
from typing import Any

from stoker.columns.kinds import Image
from stoker.core.errors import StokerError
from stoker.core.values import evenly_spread
from stoker.readers.foreign import Foreign
from stoker.readers.foreign.facts import stored_item
from stoker.readers.foreign.huggingface import is_huggingface
from stoker.train.serving.recipe import Recipe

_ITEMS_SAMPLED = 32


def as_opened(recipe: Recipe, source: Foreign) -> Recipe:
    """Pillow turns a photo only when it is asked to, drops alpha when it converts, and opens the first page."""
    if not recipe.pictures:
        return recipe
    dataset, columns = stored_item(source._obj, 0)[0], dict(recipe.columns)
    if is_huggingface(dataset) and dataset.format["type"] == "custom":
        raise StokerError(
            "cannot export the transform of the Hugging Face dataset: it is Python code, and a bundle holds none. "
            "Leave it out, and apply built-in steps to the result of from_dataset."
        )
    turns = _turns([dataset, *getattr(dataset, "__dict__", {}).values()])
    found = [_modes(source, row) for row in evenly_spread(len(source), _ITEMS_SAMPLED).tolist()]
    for name in recipe.pictures:
        modes = {item[name] for item in found if name in item}
        if modes in ({"RGB"}, {"L"}):
            (mode,) = modes
            kind = Image((None, None, len(mode)), "uint8")
            columns[name] = replace(columns[name], kind=kind, mode="pillow" if mode == "RGB" and not turns else None)
        elif modes == {"P"}:
            columns[name] = replace(columns[name], mode="index")
    return replace(recipe, columns=columns, pixels={"exif": turns, "background": None, "pages": "first", "bands": None})


def _modes(source: Foreign, row: int) -> dict[str, Any]:
    try:
        parts = source._parts(source._probing(lambda: source._obj[row], row))
    except Exception:
        return {}  # It fails in its batch, where on_error applies.
    return {name: getattr(part, "mode", None) for name, part in parts.items()}


def _turns(objects: list[Any]) -> bool:
    """Whether one of them is a Hugging Face dataset, which turns its photos, or has code that does."""
    classes = [cls for one in objects for cls in type(one).__mro__]
    methods = [method for cls in classes for method in vars(cls).values()]
    return any(cls.__module__ == "datasets.arrow_dataset" for cls in classes) or _transposes(objects + methods, set())


def _transposes(functions: Iterable[Any], seen: set[Any]) -> bool:
    """Whether one of them, or a global function that it names, calls `ImageOps.exif_transpose`."""
    for function in (one.__func__ if isinstance(one, staticmethod | classmethod) else one for one in functions):
        if isfunction(function) and function not in seen:
            seen.add(function)
            names = function.__code__.co_names
            if "exif_transpose" in names or _transposes(map(function.__globals__.get, names), seen):
                return True
    return False
