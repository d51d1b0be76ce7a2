"""Where a COCO dataset keeps its JSON files and its pictures."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product

from stoker.core.errors import DataError, Refusal, SplitsRefusal, some, warn
from stoker.readers.annotated.coco.glance import Glance, glances
from stoker.readers.annotated.coco.names import shortened
from stoker.readers.annotated.label_files.folders import (
    Folders,
    chosen,
    folder_at,
    is_picture_name,
    joined,
    name_of,
    no_split,
    split_word,
)
from stoker.storage.files.finding import PathLike, place_at
from stoker.storage.files.split_names import splits_among
from stoker.storage.remote.failures import NotFoundError, if_readable
from stoker.storage.urls import is_url, parted, split_path

_PICTURE_FOLDERS = ("images", "data", "jpegimages", "image", "imgs", "img")
_JSON_FOLDER = re.compile("annot.*|annos?|labels?|jsons?", re.IGNORECASE)
#: A folder with more has one for each picture.
_MOST_FILES = 48
_NAMES_TRIED, _DEEPEST = 8, 32


def is_coco(path: str) -> bool:
    """Whether a file has COCO's boxes, or a folder has such a file and is not just pictures that it strayed among."""
    with if_readable():
        layout = Layout(path)
        if layout.is_file:
            return layout.source.lower().endswith(".json") and any(each.has_objects for each in glances(layout.source))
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

    def file(self, split: str | None, keypoints: bool) -> str:
        """The one JSON file that the source stands for."""
        source = self.source
        if not self.is_file and self.folders.is_folder(source):
            splits = {name: [each.path for each in _best(own, keypoints)] for name, own in self.splits().items()}
        elif self.is_file or (is_url(source) and place_at(split_path(source)[0]).versions([name_of(source)])[0]):
            splits = {_split_of(name_of(source)): [source]}
        else:
            raise NotFoundError(f"there is no file or folder at {source}.")
        if not splits:
            raise DataError(f"there is no COCO file in {source}, or in its folder annotations. Pass the JSON file.")
        paths = [path for own in splits.values() for path in own]
        if split is not None:
            # A file that names no split is of its folder's, or else all there is to train on.
            named = {name or split_word(name_of(split_path(own[0])[0])) or "train": own for name, own in splits.items()}
            paths = [path for name in chosen(split, named) for path in named[name]] or [
                path for path in paths if name_of(path).removesuffix(".json").endswith(f"_{split}")
            ]
            if not paths:
                raise no_split(split, source, named)
        elif len(splits) > 1:
            ways = " or ".join(f'split="{name}"' for name in splits if name)
            raise SplitsRefusal(
                f"{source} holds the splits {some(filter(None, splits))}. Pass {ways}, or one of its files: "
                f"{some(paths)}.",
                {name: own[0] for name, own in splits.items()},
            )
        if len(paths) > 1:
            raise Refusal(f"{source} holds several COCO files. Pass the one to read: {some(paths)}.")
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
        if any(each.has_objects for own in found.values() for each in own):
            # A split may have lost its objects. COCO's lists of test images never had any.
            for name, own in list(found.items()):
                if not any(each.has_objects or (name and "image_info" not in name_of(each.path)) for each in own):
                    del found[name]
        return dict(sorted(found.items(), key=lambda item: split_word(item[0]) != "train"))

    def describes(self, glance: Glance) -> bool:
        """Whether a file is about the pictures that its folder is for. Class folders stay what they are."""
        with suppress(Refusal):
            # The list of pictures may lie between the pieces that were looked at.
            names = glance.names or [name for each in glances(glance.path, wholly=True) for name in each.names]
            folder, dropped = self.pictures(glance.path, names, strictly=True)
            names = shortened(names, dropped)
            tops = {name.partition("/")[0] for name in names if "/" in name}
            if folder == self.source and not all(split_word(top) or top.lower() in _PICTURE_FOLDERS for top in tops):
                warn(f"{self.source} is read as class folders. For the objects in {glance.path}, use read_coco.")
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
        bases = [beside]
        # Unpacked one by one, COCO's archives give annotations_trainval2017/annotations and val2017/val2017.
        while _JSON_FOLDER.fullmatch(name_of(bases[0])) and len(bases) < 3:
            bases.insert(0, split_path(bases[0])[0])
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
        within = [each for own in named for each in self.folders.inner(own, *_PICTURE_FOLDERS, name_of(own).lower())]
        return named, within + usual, others[:64]

    def _files_of(self, folder: str) -> list[Glance]:
        inner = [joined(folder, name) for name in self.folders.subfolders(folder) if _JSON_FOLDER.fullmatch(name)]
        inner = [own for each in inner[:4] for own in (each, *self.folders.inner(each, "annotations"))]
        paths: list[str] = []
        for holder in [*inner, folder]:
            names = sorted(self.folders.files(holder, ".json"))
            names = names if len(names) <= _MOST_FILES else [name for name in names if "coco" in name.lower()][:4]
            paths += [joined(holder, name) for name in names]
        return [glance for path in paths for glance in glances(path)]


def _split_of(name: str) -> str:
    return split_word(name.replace("test-dev", "test")) or ""


def _best(files: list[Glance], keypoints: bool) -> list[Glance]:
    """COCO has files of instances, keypoints and captions for one folder of pictures."""
    files = [each for each in files if each.has_objects] or files
    return [each for each in files if each.has_keypoints == keypoints] or files
