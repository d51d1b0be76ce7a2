"""Opening a command's PATH with its reader, and the arguments that `--option` gives it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

import typer

from stoker.core.errors import DataError, Refusal, SplitsRefusal, StokerError, counted, warn
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.opening.calls import Call, literal
from stoker.readers.detect import format_of
from stoker.readers.format import Format
from stoker.readers.images.format import PICTURES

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


def format_for(path: str, options: dict[str, Any]) -> Format:
    return PICTURES if "path" in options else format_of(path, options)


def opened(call: Call) -> Dataset:
    """The call's dataset. For a folder of pictures and their masks, the call is changed to pair them."""
    try:
        call.check_options()
        return call.format.reader(call.where, **call.options)
    except Refusal as error:
        from stoker.doctor.data.opening.advice import pairing_in

        if "masks" in call.options or not (pair := pairing_in(error, call)):
            raise
    except (ValueError, TypeError) as error:
        if not call.options:
            raise
        raise DataError(str(error)) from error
    warn(f"{call.where} holds pictures and their masks. It was read as {pair[0]}, with the masks in {pair[1]}.")
    call.where, call.options = pair[0], call.options | {"masks": pair[1]}
    return opened(call)


def splits_of(error: SplitsRefusal, call: Call) -> dict[str, Call]:
    """Each split's call, training first."""
    from stoker.doctor.data.opening.layout import Site, left_over, masks_of_split, split_sites

    if others := left_over(call.where, error.sources.values(), call.format):
        warn(f"{call.where} has {counted(others, 'more file')} in none of its splits. Those were not read.")
    calls = {site.name: replace(call, where=site.where) for site in split_sites(error, Site(call.where))}
    for name, own in calls.items():
        if isinstance(masks := call.options.get("masks"), str):
            own.options = call.options | {"masks": masks_of_split(masks, name)}
    return calls


def one_split(format: Format, path: str, options: dict[str, Any]) -> Dataset:
    """The data at a path, or its first split if it holds several."""
    from stoker.doctor.data.opening.layout import layout_splits

    if not (splits := layout_splits(call := Call(format, path, options))):
        try:
            return opened(call)
        except SplitsRefusal as error:
            splits = splits_of(error, call)
    name, call = next(iter(splits.items()))
    if len(splits) > 1 or not format.splits:
        warn(f"{path} holds the splits {', '.join(splits)}. Only {name} was read.")
    return opened(call)
