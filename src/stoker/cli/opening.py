"""Opening a command's PATH with its reader, and the arguments that `--option` gives it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoker.core.counting import counted
from stoker.core.errors import DataError, SplitsRefusal, StokerError, warn
from stoker.dataset.dataset import Dataset

if TYPE_CHECKING:
    from stoker.readers.detect import Reader

ReaderOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        metavar="NAME=VALUE",
        help="An argument for the reader, such as pages=first. The value is a Python literal, or else text. "
        "Repeat it for several.",
    ),
]

_ARGUMENT = re.compile(r"\b[a-z_]+=")
_HINT = "On the command line, give the reader an argument as --option NAME=VALUE, in quotes if it has spaces."


def parsed(options: list[str] | None) -> dict[str, Any]:
    """The reader's arguments.

    >>> parsed(["pages=first", "bands=[3, 2, 1]", "mode=None"])
    {'pages': 'first', 'bands': [3, 2, 1], 'mode': None}
    """
    from stoker.doctor.data.calls import literal

    arguments = {}
    for name, equals, text in (option.partition("=") for option in options or ()):
        if not equals or not name.isidentifier():
            raise typer.BadParameter(f"write NAME=VALUE, as in pages=first; got {name!r}.", param_hint="--option")
        try:
            arguments[name] = literal(text)
        except ValueError:
            arguments[name] = text
    return arguments


def hint_for(message: str) -> str:
    """A line to add to an error that names an argument."""
    return f"\n{_HINT}" if _ARGUMENT.search(message) else ""


@contextmanager
def hinting() -> Iterator[None]:
    """Errors name the reader's arguments as Python spells them, so say how a command takes those."""
    try:
        yield
    except StokerError as error:
        error.args = (f"{error}{hint_for(str(error))}",)
        raise


def reader_of(path: str, options: dict[str, Any]) -> "Reader":
    from stoker.readers.detect import reader_for
    from stoker.readers.images import read_images

    return read_images if "path" in options else reader_for(path)


def opened(reader: "Reader", where: str | list[str], options: dict[str, Any]) -> Dataset:
    from stoker.doctor.data.calls import check_options

    try:
        check_options(reader, options)
        return reader(where, **options)
    except (ValueError, TypeError) as error:
        if not options:
            raise
        raise DataError(str(error)) from error


def splits_of(error: SplitsRefusal, reader: "Reader", path: str) -> dict[str, str | list[str]]:
    """Each split's source, training first."""
    from stoker.doctor.data.layout import Site, left_over, split_sites

    if others := left_over(path, error.sources.values(), reader):
        warn(f"{path} has {counted(others, 'more file')} in none of its splits. Those were not read.")
    return {site.name: site.where for site in split_sites(error, Site(path))}


def one_split(reader: "Reader", path: str, options: dict[str, Any]) -> Dataset:
    """The data at a path, or its first split if it holds several."""
    try:
        return opened(reader, path, options)
    except SplitsRefusal as error:
        splits = splits_of(error, reader, path)
    name, where = next(iter(splits.items()))
    warn(f"{path} holds the splits {', '.join(splits)}. Only {name} was read.")
    return opened(reader, where, options)
