"""Which of a file's arrays become columns, and which hold one row a sample where they are not all of one length."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from stoker.core.arguments import nearest
from stoker.core.errors import DataError, Refusal, some
from stoker.readers.ndarrays.columns import Column, Contents
from stoker.storage.files.split_names import by_split, role_of

_ANSWERS = re.compile(r"(?<![a-z])(y|labels?|targets?|masks?|gt)(?![a-z])", re.IGNORECASE)
_NAME_LIST = re.compile(r"classes|categories|vocab|(class|label|target|feature|column)[-_ ]?names", re.IGNORECASE)
# Fewer numbered groups are views, cameras or folds.
_MANY_ALIKE = 10


def choose(contents: Contents, wanted: Sequence[str] | None, by_row: bool) -> tuple[list[str], list[str]]:
    """The names of the columns, and notes on the arrays that were left out unasked."""
    names, notes = candidates(contents, wanted), []
    require(contents, [name for name in names if name in contents.refused])
    if wanted is None:
        notes = [f"Left out {name}: {why}." for name, why in (contents.unread | contents.aside).items() if why]
        if not names:
            raise DataError(" ".join([f"{contents.file.name} holds no arrays to read.", *notes[:8]]))
        _check_no_labels_lost(contents, names)
        if by_row:
            every, names = names, _sample_arrays(contents, names)
            rows, kept = row_count(contents, names), set(names)
            if others := _listed(contents, [name for name in every if name not in kept]):
                notes.append(f"Left out {others}: the samples are the {rows:,} rows of {some(names, 4)}.")
    require(contents, names)
    return names, notes + [contents.slow[name] for name in names if by_row and name in contents.slow]


def candidates(contents: Contents, wanted: Sequence[str] | None) -> list[str]:
    """The arrays that are wanted, each by its own name or by that of its group or record."""
    whole = [name for name in {**contents.columns, **contents.refused} if name not in contents.aside]
    if wanted is None:
        return whole
    named = (
        [name for name in whole if f"{name}/".startswith(f"{given}/")] or _aside(contents, given) for given in wanted
    )
    return list(dict.fromkeys(name for names in named for name in names))


def _aside(contents: Contents, given: str) -> list[str]:
    return [name for name, why in contents.aside.items() if why and name.startswith(f"{given}/")] or [given]


def require(contents: Contents, names: Sequence[str]) -> None:
    """Raise unless the file can give these columns."""
    for name in names:
        if name in contents.refused:
            raise Refusal(
                f"cannot read {name!r} in {contents.file.name}: {contents.refused[name]}, "
                "or name only other arrays in columns=."
            )
        why = contents.unread.get(name) or contents.blocked.get(name)
        if why:
            raise DataError(f"cannot read {name!r} in {contents.file.name}: {why}.")
        if name not in contents.columns:
            raise DataError(
                f"there is no {name!r} in {contents.file.name}; it holds {_listed(contents, list(contents.columns))}."
                f"{nearest(name, contents.columns)}"
            )


def require_alike(first: Contents, surveyed: Sequence[Contents], names: Sequence[str]) -> None:
    """Raise unless every file has the arrays that were chosen from the first."""
    for other in surveyed:
        if any(name not in other.columns and name not in other.unread for name in names):
            raise DataError(
                f"the files hold different arrays: {first.file.name} has {_listed(first, names)}, and "
                f"{other.file.name} has {_listed(other, list(other.columns)) or 'none'}. "
                "Read each by itself, or name arrays that they share in columns=."
            )


def row_count(contents: Contents, names: Sequence[str]) -> int:
    lengths = {contents.columns[name].shape[:1] for name in names}
    if len(lengths) > 1 or () in lengths:
        raise Refusal(
            f"columns need one row a sample, but {contents.file.name} holds {_listed(contents, names)}. "
            'Name arrays of one length in columns=, or pass sample="file" if the file is one sample.'
        )
    return lengths.pop()[0]


def _listed(contents: Contents, names: Sequence[str]) -> str:
    return some((f"{name} {contents.columns[name].shape}" for name in names), 12)


def _sample_arrays(contents: Contents, names: list[str]) -> list[str]:
    """The arrays of the length that holds the most values, if the others are clearly not about samples."""
    shapes = {name: contents.columns[name].shape for name in names}
    _check_not_one_each(contents, shapes)
    values: Counter[tuple[int, ...]] = Counter()
    # A long vocabulary, or the coordinates along an axis, may outweigh the samples.
    for shape in [shapes[name] for name in names if not _is_legend(contents, name)] or shapes.values():
        values[shape[:1]] += math.prod(shape) if shape else -1
    length = values.most_common(1)[0][0]
    if not length:
        return names
    main = max((name for name in names if shapes[name][:1] == length), key=lambda name: math.prod(shapes[name]))
    # netCDF names its axes, which says more than their lengths do.
    axis = contents.first_axes.get(main)
    along = [name for name in names if not axis or axis & contents.first_axes.get(name, axis)]
    kept = [name for name in along if shapes[name][:1] == length]
    others = [name for name in along if shapes[name] and shapes[name][:1] != length]
    others = [name for name in others if math.prod(shapes[name]) > 1 or _ANSWERS.search(name)]
    if others or (len(shapes[main]) > 1 and all(map(role_of, kept))):
        _check_one_split(contents, kept, others)
    if doubtful := [name for name in others if _may_be_samples(contents, name, main, kept)]:
        rivals = [name for name in others if shapes[name][0] == shapes[doubtful[0]][0]]
        raise Refusal(
            f"{contents.file.name} holds arrays of different lengths: {main} has {length[0]:,} rows, but "
            f"{some(f'{name} has {shapes[name][0]:,}' for name in doubtful)}. Name those that hold one row a sample, "
            f'as in columns={kept[:12]} or columns={rivals[:12]}, or pass sample="file" if the file is one sample.'
        )
    return kept


def _check_no_labels_lost(contents: Contents, names: list[str]) -> None:
    """Other arrays that cannot be read are left out, but not a file's only labels."""
    if not any(map(_ANSWERS.search, names)):
        for name in filter(_ANSWERS.search, contents.unread):
            raise Refusal(
                f"cannot read {name!r} in {contents.file.name}: {contents.unread[name]}. "
                f"To do without it, pass columns={names[:12]}."
            )


def _check_not_one_each(contents: Contents, shapes: dict[str, tuple[int, ...]]) -> None:
    """The rows of case_0/image to case_999/image are those of a picture, and no samples."""
    families = defaultdict(list)
    for name, shape in shapes.items():
        if len(shape) > 1:
            group, _, member = name.rpartition("/")
            families[re.sub("[0-9]+", "0", group), member].append(name)
    for own in families.values():
        if len(own) >= _MANY_ALIKE:
            raise Refusal(
                f"{contents.file.name} may hold one group for each sample: {some(own, 3)}. If so, wrap it "
                f"with from_dataset. If their rows are the samples, name those to read, as in columns={own[:2]}."
            )


def _is_legend(contents: Contents, name: str) -> bool:
    column = contents.columns[name]
    is_axis = f"/{name}" in contents.first_axes.get(name, ())
    return len(column.shape) == 1 and (is_axis or (column.dtype.kind == "T" and bool(_NAME_LIST.search(name))))


def _check_one_split(contents: Contents, kept: list[str], others: list[str]) -> None:
    names = [name for name in contents.columns if name in kept or name in others]
    splits = by_split(names)
    if not splits or (not all(map(role_of, kept)) and not any(map(role_of, others))):
        return
    rows = (f"{name} has {contents.columns[name].shape[0]:,}" for name in names)
    # Where the splits are lists of row numbers, the samples themselves are named for none.
    choices = list(splits.values()) if any(map(role_of, kept)) else [kept]
    raise Refusal(
        f"{contents.file.name} holds the arrays of several splits. Of rows, {some(rows, 12)}. "
        f"Name those to read: {' or '.join(f'columns={own}' for own in choices)}."
    )


def _may_be_samples(contents: Contents, name: str, main: str, kept: list[str]) -> bool:
    """Whether an array may be more samples, or their labels, rather than a table such as class names or a mean."""
    column, largest = contents.columns[name], contents.columns[main]
    if _NAME_LIST.search(name) and len(column.shape) == 1 and column.dtype.kind != "O":
        return _repeats(column)
    if _ANSWERS.search(name) and not any(map(_ANSWERS.search, kept)) and (column.dtype.kind != "T" or _repeats(column)):
        return True
    # A table of records stands by itself.
    if (column.fields and largest.fields and column.block.dtype != largest.block.dtype) or name in contents.texts:
        return False
    if column.dtype == largest.dtype and column.shape[1:] == largest.shape[1:] and column.shape[0] > 1:
        return True
    sides = {side for other in kept for side in contents.columns[other].shape[1:]}
    describes_a_sample = sides.issuperset(side for side in column.shape if side != 1)
    shorter, longer = sorted((column.shape[0], largest.shape[0]))
    # Where one array stands alone, a list of numbers is likely the labels of the other.
    is_lone_list = len(kept) == 1 and 1 in (len(column.shape), len(largest.shape)) and column.dtype.kind != "T"
    return not describes_a_sample and (2 * shorter > longer or is_lone_list)


def _repeats(column: Column) -> bool:
    """A list of classes names each once."""
    values = column.whole().ravel().tolist()
    return len(set(values)) < len(values)
