"""What several shapes have in common."""

from collections.abc import Iterable, Sequence


def common_shape(shapes: Iterable[Sequence[int | None]]) -> tuple[int | None, ...]:
    """The size of each axis on which all the shapes agree, and None for the others.

    >>> common_shape([(2, 5, 3), (2, 7, 3)])
    (2, None, 3)
    """
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))
