"""The `path` column of readers that give one sample a file."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from stoker.columns.kinds import Plain
from stoker.core.values import Array, Batch, Indices
from stoker.storage.files.found import Files, left_out


class Paths:
    """Each file's name relative to the folder. Readers put it beside their heavy columns."""

    in_memory = True

    def __init__(self, files: Files) -> None:
        self.files = files
        self.schema = {"path": Plain((), "str")}
        self.notes = left_out_notes(files)

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, (self.files,)

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        return {"path": self.files.names(rows)}

    def stored(self, name: str) -> Array:
        return self._column

    def locate(self, row: int) -> str:
        return self.files.locate(row)

    def fingerprint(self) -> str:
        return self.files.fingerprint()

    def stamp(self) -> str:
        return self.files.names_digest()

    @cached_property
    def _column(self) -> Array:
        return self.files.column()


def left_out_notes(files: Files) -> list[str]:
    """A source's note on the files of other formats, if there are any."""
    return [f"Left out {left_out(files)}."] if files.left_out else []
