"""Exporting another library's dataset: refusing its own transform, and opening pictures as it did."""

from collections.abc import Iterable
from dataclasses import replace
from inspect import isfunction
from types import MethodType
from typing import Any

from stoker.core.errors import StokerError
from stoker.core.protocols import describe
from stoker.core.values import evenly_spread
from stoker.readers.foreign.huggingface import is_huggingface
from stoker.readers.foreign.introspection import stored_item
from stoker.readers.foreign.source import Foreign
from stoker.readers.picture_modes import image_kind
from stoker.train.serving.recipe import Recipe

_ITEMS_SAMPLED = 32


def as_opened(recipe: Recipe, source: Foreign) -> Recipe:
    """Pillow turns a photo only when it is asked to, drops alpha when it converts, and opens the first page."""
    _check_untransformed(source.obj)
    if not recipe.pictures:
        return recipe
    dataset, columns = stored_item(source.obj, 0)[0], dict(recipe.columns)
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
            kind = image_kind(mode)
            columns[name] = replace(columns[name], kind=kind, mode="pillow" if mode == "RGB" and not turns else None)
        elif modes == {"P"}:
            columns[name] = replace(columns[name], mode="index")
    return replace(recipe, columns=columns, pixels={"exif": turns, "background": None, "pages": "first", "bands": None})


def _modes(source: Foreign, row: int) -> dict[str, Any]:
    try:
        parts = source.item(row)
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


def _check_untransformed(dataset: Any) -> None:
    """Raw pictures would go to the model without the crop that a torch dataset gave them."""
    if callable(transform := getattr(dataset, "transform", None)) and not isinstance(transform, MethodType):
        raise StokerError(
            f"cannot export {describe(transform)}, the transform of the {type(dataset).__name__}: it is Python code, "
            "and a bundle holds none. Leave it out, and apply built-in steps to the result of from_dataset."
        )
    # torch's ConcatDataset and Subset keep theirs under these names.
    for inner in getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else []):
        _check_untransformed(inner)
