"""Where a COCO dataset keeps its JSON files and its pictures."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import msgspec

from stoker.core.errors import DataError, Refusal, SplitsRefusal, some
from stoker.readers.annotated.coco.names import plain_name, shortened
from stoker.readers.annotated.label_files.folders import (
    Folders,
    folder_at,
    is_picture_name,
    joined,
    name_of,
    split_word,
)
from stoker.storage.files.finding import PathLike, place_at
from stoker.storage.files.split_names import splits_among
from stoker.storage.remote.failures import NotFoundError, if_readable
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, parted, split_path

_PICTURE_FOLDERS = ("images", "data", "jpegimages", "image", "imgs", "img")
_JSON_FOLDER = re.compile("annot.*|annos?|labels?|jsons?", re.IGNORECASE)
#: A folder with more has one for each picture.
_MOST_FILES = 48
_WINDOWS, _WINDOW_BYTES = 16, 32 << 10
_NAME = re.compile(r'"(file_name|coco_url)"\s*:\s*("(?:[^"\\]|\\.)*")')
_NAMES_TRIED, _DEEPEST = 8, 32


class Glance(NamedTuple):
    """What a few pieces of a JSON file show. Parsing it could take minutes."""

    path: str
    has_objects: bool
    has_keypoints: bool
    #: Some of its pictures' names, and whether those are all.
    names: list[str]
    is_whole: bool


def is_coco(path: str) -> bool:
    """Whether a file has COCO's boxes, or a folder has such a file and is not just pictures that it strayed among."""
    with if_readable():
        layout = Layout(path)
        if layout.is_file:
            return layout.source.lower().endswith(".json") and any(each.has_objects for each in _glances(layout.source))
        # A folder of tables may have many large JSON files.
        if not any(
            inner or is_picture_name(name) for name, inner in (layout.folders.entries(layout.source) or {}).items()
        ):
            return False
        return any(layout.describes(each) for own in layout.splits().values() for each in own if each.has_objects)
    return False


def splits_of(path: str) -> dict[str, tuple[str, dict[str, str]]]:
    splits = {} if (layout := Layout(path)).is_file else layout.splits()
    return {name: (_best(own, False)[0].path, {}) for name, own in splits.items()} if len(splits) > 1 else {}


class Layout:
    def __init__(self, source: PathLike) -> None:
        self.source, self.folders = folder_at(source), Folders()
        is_named = is_url(self.source) and name_of(self.source).lower().endswith(".json")
        self.is_file = is_named or self.folders.is_file(self.source)

    def file(self, keypoints: bool) -> str:
        """The one JSON file that the source stands for."""
        if self.is_file:
            return self.source
        if not self.folders.is_folder(self.source):
            if is_url(self.source) and place_at(split_path(self.source)[0]).versions([name_of(self.source)])[0]:
                return self.source
            raise NotFoundError(f"there is no file or folder at {self.source}.")
        splits = {name: _best(own, keypoints) for name, own in self.splits().items()}
        paths = [each.path for own in splits.values() for each in own]
        if not paths:
            raise DataError(
                f"there is no COCO file in {self.source}, or in its folder annotations. Pass the JSON file."
            )
        if len(splits) > 1:
            raise SplitsRefusal(
                f"{self.source} holds the splits {some(splits)}. Read each by its file: {some(paths)}.",
                {name: own[0].path for name, own in splits.items()},
            )
        if len(paths) > 1:
            raise Refusal(f"{self.source} holds several COCO files. Pass the one to read: {some(paths)}.")
        return paths[0]

    def splits(self) -> dict[str, list[Glance]]:
        """The COCO files of each split, training first. Those that name no split are under ""."""
        root, found = self.source, dict[str, list[Glance]]()
        # An archive is often unpacked into a folder of its own.
        if not (own := self._files_of(root)) and len(inner := self.folders.subfolders(root)) == 1:
            own = self._files_of(root := joined(root, inner[0]))
        for each in own:
            found.setdefault(_split_of(name_of(each.path)), []).append(each)
        for name in [] if own else splits_among(self.folders.subfolders(root)):
            if inside := self._files_of(joined(root, name)):
                found[name] = inside
        if labelled := {name: own for name, own in found.items() if any(each.has_objects for each in own)}:
            found = labelled
        return dict(sorted(found.items(), key=lambda item: split_word(item[0]) != "train"))

    def describes(self, glance: Glance) -> bool:
        """Whether a file is about the pictures that its folder is for. Class folders stay what they are."""
        with suppress(Refusal):
            folder, dropped = self.pictures(glance.path, glance.names, strictly=True)
            names = shortened(glance.names, dropped)
            tops = {name.partition("/")[0] for name in names if "/" in name}
            if folder == self.source and not all(split_word(top) or top.lower() in _PICTURE_FOLDERS for top in tops):
                return False
            if not folder.startswith(parted(self.source)[0]):
                return False
            held = self.folders.entries(folder) if glance.is_whole and folder == self.source else None
            return 2 * len(names) >= sum(map(is_picture_name, held or ()))
        return False

    def pictures(
        self, file: str, names: Sequence[str], images: str | None = None, strictly: bool = False
    ) -> tuple[str, int]:
        """The folder that has the pictures, and how many leading folders their names lose there.

        Many tools write the path that a picture had on another machine.
        """
        tried = list(names[:: len(names) // _NAMES_TRIED + 1])
        named, usual, others = ([images], [], []) if images else self._candidates(file)
        depths = range(min(max((name.count("/") for name in tried), default=0), _DEEPEST) + 1)

        def count(folder: str, dropped: int) -> int:
            return sum(map(bool, place_at(folder).versions(shortened(tried, dropped))))

        for dropped, folder in product(depths, dict.fromkeys([*named, *usual])):
            if there := count(folder, dropped):
                return folder, dropped if there == len(tried) else max(depths, key=partial(count, folder))
        found = [] if strictly else [folder for folder in others if any(place_at(folder).versions(tried))]
        # Only a few of the pictures may have been downloaded.
        if len(found := found or ([] if strictly else list(filter(self.folders.is_folder, named)))) == 1:
            return found[0], 0
        where = f"in several folders: {some(found)}" if found else f"in none of {some([*named, *usual], 4)}"
        raise Refusal(
            f"{file} lists pictures, such as {some(tried, 1)}, that are {where}. Pass their folder as images=."
        )

    def _candidates(self, file: str) -> tuple[list[str], list[str], list[str]]:
        """The folders that are named as the file is, the usual ones, and the others that are of no other split."""
        beside, name = split_path(file)
        stem, split = name.lower().removesuffix(".json"), _split_of(name)
        bases = [split_path(beside)[0], beside] if _JSON_FOLDER.fullmatch(name_of(beside)) else [beside]
        usual = [each for base in bases for each in (*self.folders.inner(base, *_PICTURE_FOLDERS), base)]
        if self.folders.entries(beside) is None:
            # A web server need not list its folders.
            usual = [joined(base, name) for base in bases for name in ("images", "data", "")]
            return [joined(holder, name[:-5].rpartition("_")[2]) for holder in usual], usual, []
        if split and len(bases) == 1 and any(map(is_picture_name, self.folders.entries(beside) or ())):
            usual = [beside, *usual[:-1]]
        inner = [(name, joined(holder, name)) for holder in usual for name in self.folders.subfolders(holder)]
        named = [folder for name, folder in inner if re.search(rf"(^|[-_. ]){re.escape(name.lower())}$", stem)]
        named = [folder for folder in named if not _JSON_FOLDER.fullmatch(name_of(folder))]
        years = set(re.findall(r"\d{4}", stem))
        alike = [folder for name, folder in inner if split and split_word(name) == split]
        alike = [folder for folder in alike if set(re.findall(r"\d{4}", name_of(folder))) <= years or not years]
        named = named or (alike if len(alike) == 1 else [])
        others = [folder for name, folder in inner if not split or split_word(name) in (None, split)]
        return (
            named,
            [each for folder in named for each in self.folders.inner(folder, *_PICTURE_FOLDERS)] + usual,
            others[:64],
        )

    def _files_of(self, folder: str) -> list[Glance]:
        inner = [joined(folder, name) for name in self.folders.subfolders(folder) if _JSON_FOLDER.fullmatch(name)]
        paths: list[str] = []
        for holder in [*inner[:4], folder]:
            names = sorted(self.folders.files(holder, ".json"))
            names = names if len(names) <= _MOST_FILES else [name for name in names if "coco" in name.lower()][:4]
            paths += [joined(holder, name) for name in names]
        return [glance for path in paths for glance in _glances(path)]


def _split_of(name: str) -> str:
    return split_word(name.replace("test-dev", "test")) or ""


def _best(files: list[Glance], keypoints: bool) -> list[Glance]:
    """COCO has files of instances, keypoints and captions for one folder of pictures."""
    files = [each for each in files if each.has_objects] or files
    return [each for each in files if each.has_keypoints == keypoints] or files


def _glances(path: str) -> Iterator[Glance]:
    """One, if the file may be COCO's."""
    root, name = split_path(path)
    place = place_at(root, {name: path})
    with if_readable():
        version = place.version(name)
        is_whole = version.size <= _WINDOWS * _WINDOW_BYTES

        def window(number: int) -> bytes:
            with place.open(name, version) as file:
                file.seek(0 if is_whole else (version.size - _WINDOW_BYTES) * number // (_WINDOWS - 1) & ~3)
                return file.read(version.size if is_whole else _WINDOW_BYTES + 3)

        encoding = json.detect_encoding(first := window(0))
        if not first[:4096].decode(encoding, "replace").lstrip().startswith("{"):
            return
        rest = range(1, 1 if is_whole else _WINDOWS)
        pieces = [first, *(concurrently(window, rest) if is_url(path) else map(window, rest))]
        text = b"".join(pieces).decode(encoding, "replace")
        if '"segments_info"' not in text and re.search(r'"(images|categories)"\s*:\s*\[', text):
            has_objects = (
                '"category_id"' in text and '"image_id"' in text and ('"bbox"' in text or '"segmentation"' in text)
            )
            found = _NAME.findall(text)
            names = []
            for spelt in [spelt for key, spelt in found if key == "file_name"] or [spelt for _, spelt in found]:
                with suppress(msgspec.DecodeError):
                    names.append(plain_name(msgspec.json.decode(spelt)).replace("\0", ""))
            if has_objects or (names and '"caption"' not in text):
                yield Glance(
                    path, has_objects, bool(re.search(r'"keypoints"\s*:\s*\[\s*[^\s\]]', text)), names, is_whole
                )
