"""Which of a file's arrays become columns."""

from collections.abc import Sequence

from stoker.core.arguments import nearest
from stoker.core.errors import DataError, Refusal, some
from stoker.readers.ndarrays.columns import Contents
from stoker.readers.ndarrays.lengths import check_no_labels_lost, sample_arrays


def choose(contents: Contents, wanted: Sequence[str] | None, by_row: bool) -> tuple[list[str], list[str]]:
    """The names of the columns, and notes on the arrays that were left out unasked."""
    names, notes = candidates(contents, wanted), []
    require(contents, [name for name in names if name in contents.refused])
    if wanted is None:
        notes = [f"Left out {name}: {why}." for name, why in (contents.unread | contents.aside).items() if why]
        if not names:
            raise DataError(" ".join([f"{contents.file.name} holds no arrays to read.", *notes[:8]]))
        check_no_labels_lost(contents, names)
        if by_row:
            every, names = names, sample_arrays(contents, names)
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
