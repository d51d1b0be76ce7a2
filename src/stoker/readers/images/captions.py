"""The `caption` column: the text file beside each picture."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stoker.columns.kinds import Plain
from stoker.core.errors import DataError, Refusal, counted, some
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.joining.names import composed, stem
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.storage.files.found import Files
from stoker.storage.files.listing import folder_of
from stoker.storage.remote.pool import concurrently

_USUAL = (".txt", ".caption")


def caption_suffixes(captions: bool | str) -> tuple[str, ...]:
    if isinstance(captions, bool):
        return _USUAL if captions else ()
    if not isinstance(captions, str) or not captions.startswith(".") or "/" in captions:
        raise TypeError(
            f'captions is True, False or the suffix of the text files, such as ".txt"; got {captions!r}. '
            "For captions in a table, use join or path=."
        )
    return (captions.lower(),)


def with_captions(node: Node, files: Files, rows: Indices, suffixes: tuple[str, ...], missing: str) -> Node:
    """Add `caption` to a node whose pictures are these rows of `files`."""
    pictures = files.names(rows)
    found = _texts_beside(files, pictures, suffixes)
    kept = np.flatnonzero([name is not None for name in found])
    if len(kept) < len(rows):
        lacking = [picture for picture, name in zip(pictures, found, strict=True) if name is None]
        cause = f"{counted(len(lacking), 'picture')} in {files.root} without a {' or '.join(suffixes)} file"
        if missing != "drop" or not len(kept):
            advice = (
                'Pass missing="drop" to leave them out' if len(kept) else 'For another suffix, pass captions=".tags"'
            )
            raise DataError(f"found {cause} of the same name: {some(lacking)}. {advice}.")
        node = Rows(node, kept, f"Left out {cause}.")
    texts = Files(files.root, [folder_of(list(filter(None, found)))], files.local_copy, place=files.place)
    return Beside(node, Leaf(Captions(texts)))


def _texts_beside(files: Files, pictures: list[str], suffixes: tuple[str, ...]) -> list[str | None]:
    """For `a.jpg`, that is `a.txt` or `a.jpg.txt`, in any letter case."""
    folders = list(dict.fromkeys(name[: name.rfind("/") + 1] for name in pictures))
    loose: dict[str, list[str]] = {}
    for folder, entries in zip(folders, concurrently(files.place.entries, folders), strict=True):
        for name in entries or ():
            if name.lower().endswith(suffixes):
                loose.setdefault(folder + _loosened(stem(name)), []).append(folder + name)
    stems = {stem(picture) for picture in pictures}.union(pictures)

    def beside(picture: str) -> str | None:
        start, own = picture.rfind("/") + 1, (picture, stem(picture))
        near = [name for base in own for name in loose.get(base[:start] + _loosened(base[start:]), ())]
        # A text that has the very name of another picture is that one's.
        near = [name for name in near if stem(name) in own] or [name for name in near if stem(name) not in stems]
        if len(near) > 1:
            raise Refusal(
                f"{files.place.locate(picture)} has several captions: {some(sorted(near))}. Remove all but one, "
                'or name their suffix, as in captions=".txt".'
            )
        return near[0] if near else None

    return list(map(beside, pictures))


def _loosened(name: str) -> str:
    return composed(name).lower()


class Captions:
    """A batch reads only its own files. All are read if the whole column is asked for."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.schema = {"caption": Plain((), "str")}

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        return {"caption": list(map(self._text, rows.tolist(), self.files.contents(rows)))}

    def stored(self, name: str) -> Array:
        return self._column

    def fingerprint(self) -> str:
        return self.files.names_digest()

    def stamp(self) -> str:
        return self.files.stamp()

    @cached_property
    def _column(self) -> Array:
        return np.array(self.read(np.arange(len(self)), ())["caption"], np.dtypes.StringDType())

    def _text(self, row: int, content: bytes) -> str:
        # It imports Arrow, which reading pictures does not need.
        from stoker.tables.text import as_utf8

        try:
            return str(as_utf8("", content, None), "utf-8").replace("\r\n", "\n").replace("\r", "\n").strip()
        except DataError:
            raise Refusal(f"{self.files.locate(row)} is not text in UTF-8. Save it in that encoding.") from None
