"""Refusing to move an image and its mask where they would come apart."""

from collections.abc import Sequence

from stoker.columns.belonging import followers_of
from stoker.columns.kinds import Raster
from stoker.columns.objects.uncast import check_boxes_are_cast
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import Array, Indices
from stoker.kernels.geometry import same_shape
from stoker.transforms.kinds import PerPixel


class SizeCheck:
    """Compares the sizes that each sample of a batch has in several columns, as each column comes to know them."""

    def __init__(self, equal: bool) -> None:
        self._equal = equal
        self._seen: dict[tuple[int, int], list[list[int]]] = {}

    def add(self, is_mask: bool, sizes: Array, slots: Indices) -> None:
        for slot, size in zip(slots.tolist(), sizes.T.tolist(), strict=True):
            seen = self._seen.setdefault((slot, len(size)), [size])
            if size not in seen:
                # Messages give the mask's size second.
                pairs = [(other, size) if is_mask else (size, other) for other in seen]
                for pair in pairs if len(size) == 3 else pairs[:1]:
                    check_same_shape(*pair)
                if self._equal:
                    raise _unequal(*pairs[0])
                seen.append(size)


def check_movable(step: object, schema: Schema) -> None:
    """Refuse to move an image away from boxes that were never cast, or a mask from what was made of it."""
    # A step that was saved keeps doing what its model was trained with.
    if not getattr(step, "_saved", False):
        check_boxes_are_cast(describe(step), schema)
    if made := schema.named(PerPixel):
        raise DataError(
            f"{describe(step)} would move the picture and leave {made[0]!r} behind. "
            "Put the steps that move pixels before ClassWeights, OneHot, Stack and Frame. After SplitChannels, "
            f"declare its kind, as in cast({made[0]}=stoker.Mask())."
        )


def check_unfollowed(step: object, schema: Schema, names: Sequence[str]) -> None:
    """For a step that moves pixels and gives no record of it."""
    for name, owner in followers_of(schema, names).items():
        if not (isinstance(schema[name], Raster) and name in names):
            raise DataError(
                f"{describe(step)} would change {owner!r}, and cannot move {name!r} with it. "
                f"Drop that column with select, or if it may stay as it is, pass columns={owner!r}."
            )


def check_same_shape(first: Sequence[int], second: Sequence[int]) -> None:
    """Refuse two sizes that are not one shape at two scales.

    A volume's mask may lie on a grid of any other size, but the same sizes in another order mean other axes.
    """
    if len(first) == 3:
        if list(first) != list(second) and sorted(first) == sorted(second):
            raise Refusal(
                f"the volume and its mask differ in size ({_both(first, second)}), as if their axes were swapped. "
                "Transpose one of them in a map. If they do show the same place, resize each by itself, with columns=."
            )
    elif not same_shape(first, second):
        raise Refusal(
            f"the image and its mask differ in size and in shape ({_both(first, second)}), "
            "so one may be turned or cropped. If they do show the same area, resize each by itself first, "
            'as in T.Resize((height, width), columns="image") and T.Resize((height, width), columns="mask").'
        )


def _unequal(first: Sequence[int], second: Sequence[int]) -> Refusal:
    what, shown, depth = ("volume", "place", "depth, ") if len(first) == 3 else ("image", "area", "")
    return Refusal(
        f"the {what} and its mask differ in size ({_both(first, second)}). "
        f"If they show the same {shown}, begin with T.Resize(({depth}height, width))."
    )


def _both(*sizes: Sequence[int]) -> str:
    return " and ".join(str(tuple(size)) if len(size) == 3 else f"{size[1]}x{size[0]}" for size in sizes)
