"""Opening data that a reader refuses, by following the advice in the refusal."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

from stoker.core.classes import class_order
from stoker.core.errors import DataError, Refusal, SplitsRefusal
from stoker.core.redaction import redacted_within
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.opening.calls import Call, literal, spelt
from stoker.doctor.data.opening.layout import left_over
from stoker.doctor.data.opening.refusals import refusal
from stoker.doctor.data.part import MOST_LISTED
from stoker.doctor.data.wording import short
from stoker.doctor.report import Finding
from stoker.readers.caught_warnings import caught_warnings
from stoker.readers.format import Format
from stoker.storage.files.found import find_files

_TEXT = r""""[^"]*"|'[^']*'"""
_ARGUMENT = re.compile(rf"\b([a-z_]+)=({_TEXT}|\[(?:{_TEXT}|[^]])*\]|\{{[^}}]*\}}|True|False|None|\d+)")
_SOURCE = re.compile(rf"(?:by reading|with the pattern|with a glob:) ({_TEXT})")
_PAIRING = re.compile(rf"Pair them\b.*?\(({_TEXT}), masks=({_TEXT})\)")
_SPELLINGS = "which may be one class or two"
_LOOSE = "beside its class folders"
#: These belong to a call with another source.
_NOT_FOLLOWED = ("masks", "path", "labels")
#: Advice that passes over what a sample lacks. Any other says how to read data that is sound.
_OVERLOOKING = {"pad_rows", "missing"}
_MOST_REFUSALS = 8


def opened_as_advised(call: Call, several_splits: bool) -> tuple[Dataset, Call, list[Finding]]:
    """The dataset, the call that opens it, and a finding without a fix for each refusal on the way.

    Raises the refusal that no advice gets past, and one that `divides` the files, unless `several_splits` may be
    read together.
    """
    followed: list[tuple[DataError, Call, Call]] = []
    outcome = _outcome(call)
    while isinstance(outcome, DataError):
        error = outcome
        if len(followed) == _MOST_REFUSALS or (not several_splits and divides(error, call)):
            raise error
        for advised in _advised(call, error):
            # An argument that its message only mentions may not suit the reader at all.
            with contextlib.suppress(ValueError, TypeError):
                if str(outcome := _outcome(advised)) != str(error):
                    break
        else:
            raise error
        followed.append((error, call, advised))
        call = advised
    # The check of the labels says more about spellings than the refusal does.
    return outcome, call, [_finding(*each, outcome) for each in followed if _SPELLINGS not in str(each[0])]


def advised_options(call: Call, message: str) -> list[dict[str, Any]]:
    """Each argument that a message spells out, and that the call lacks. Those that keep every row come first."""
    found = []
    for name, text in _ARGUMENT.findall(message):
        if name in call.format.arguments and name not in (*call.options, *_NOT_FOLLOWED) and text != "[...]":
            with contextlib.suppress(ValueError):
                found.append({name: literal(text)})
    return sorted(found, key=lambda options: "keep" not in options.values())


def advised_pairing(call: Call) -> tuple[str, str] | None:
    """Where the pictures and their masks lie, if the reader refuses a folder for holding both."""
    with caught_warnings([]):
        outcome = _outcome(call)
    return pairing_in(outcome, call) if isinstance(outcome, Refusal) else None


def pairing_in(error: Refusal, call: Call) -> tuple[str, str] | None:
    """The pictures and masks that a refusal names, if they are all the files."""
    found = _PAIRING.search(str(error))
    pair = found and (_source(found[1], call), _source(found[2], call))
    return pair if pair and not left_over(call.where, pair, call.format) else None


def divides(error: DataError, call: Call) -> bool:
    """Whether the error names splits that hold every file. Otherwise, checking those alone would miss some."""
    return isinstance(error, SplitsRefusal) and not left_over(call.where, error.sources.values(), call.format)


def _source(quoted: str, call: Call) -> str:
    """A source that a message names. Messages hold no secrets, so it gets those of the call's own URL."""
    source, where = short(literal(quoted)), call.where
    if not isinstance(where, str) or redacted_within(where) == where:
        return source
    if login := re.search("://[^/]*@", where):
        source = source.replace("://***@", login[0], 1)
    query = where.partition("?")[2]
    return f"{source.partition('?')[0].removesuffix('::')}?{query}" if query else source


def _outcome(call: Call) -> Dataset | DataError:
    try:
        return call.open()
    except DataError as error:
        return error


def _advised(call: Call, error: DataError) -> Iterator[Call]:
    message = str(error)
    # A damaged file in a DICOM series is no refusal, but the other files can be checked all the same.
    if not isinstance(error, Refusal) and "irregular=" not in message:
        return
    if source := _SOURCE.search(message):
        yield replace(call, where=_source(source[1], call))
    advised = advised_options(call, message)
    if _SPELLINGS in message:
        files = find_files(call.where, call.format)
        folders = {prefix.partition("/")[0] for prefix in compress(files.prefixes, files.counts)}
        advised = [{"classes": class_order(folders - {""})}]
    yield from (replace(call, options=call.options | options) for options in advised)


def _finding(error: DataError, refused: Call, advised: Call, data: Dataset) -> Finding:
    where = refused.where if isinstance(refused.where, str) else refused.where[0]
    added = {name: value for name, value in advised.options.items() if name not in refused.options}
    finding = refusal(error, where)
    how = f"with {spelt(added)[0]}" if added else f"as {advised.where!r}"
    unread = _unread_files(data) if "irregular" in added else []
    files = unread or (_loose_files(where, refused.format) if _LOOSE in str(error) else finding.files)
    finding = replace(finding, message=f"{finding.message} It was checked {how}.", files=files[:MOST_LISTED])
    return finding if unread or _OVERLOOKING & {*added} else replace(finding, kind="reader_warning", severity="warning")


def _loose_files(where: str, format: Format) -> list[str]:
    files = find_files(where, format)
    names = files.names()
    return [short(os.path.join(files.root, name)) for name in names if "/" not in name]


def _unread_files(data: Dataset) -> list[str]:
    sources = (source for source in data.tree.sources() if hasattr(source, "unread_files"))
    return [short(file) for source in sources for file in source.unread_files()]
