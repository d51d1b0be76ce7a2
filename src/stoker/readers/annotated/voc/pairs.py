"""The pictures of one split of a VOC dataset, each with its XML file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

from stoker.core.errors import DataError, Refusal, SplitsRefusal, counted, some, warn
from stoker.readers.annotated.annotations import Flaws
from stoker.readers.annotated.label_files.folders import chosen, gathered, joined, no_split, split_word
from stoker.readers.annotated.label_files.reading import stems, text_of
from stoker.readers.annotated.voc.layout import Holder, Layout

#: A picture's folder and name, and those of its XML file. The last is None if it has none.
Pair = tuple[str, str, str, str | None]
#: A line of a list: its number, its name, and what that leads to.
Line = tuple[int, str, Pair | None]

_FLAGGED = re.compile(r"(.*?)\s+(-1|0|1)")
_NO_FILE = 'XML file. If such pictures have no objects, pass missing="keep"'


class Pairs:
    def __init__(self, layout: Layout, split: str | None, missing: str) -> None:
        self.layout, self._missing, self.flaws = layout, missing, Flaws()
        self.notes: list[str] = []
        is_whole = split is None or (split == "train" and not layout.splits())
        self.pairs = self._all(layout.holders) if is_whole else self._of_split(str(split))
        if not self.pairs:
            raise DataError(f"the split {split!r} of {layout.root} has no pictures.")
        #: The folder that holds the pictures, and their names.
        self.pictures = gathered([(at, [pair[1] for pair in run]) for at, run in groupby(self.pairs, itemgetter(0))])

    def _of_split(self, split: str) -> list[Pair]:
        layout, known = self.layout, self.layout.splits()
        if not (names := [split] if split in known else chosen(split, layout.main_splits())):
            raise no_split(split, layout.root, known, " with XML files")
        listed: dict[str, list[Holder]] = defaultdict(list)
        whole = []
        for holder in layout.holders:
            files = list(filter(None, map(layout.lists(holder).get, names)))
            whole += [holder] * (holder.split in names and not files)
            for file in files:
                listed[file].append(holder)
        if loose := sum(len(holder.names) for holder in layout.holders if not (holder.split or layout.lists(holder))):
            self.notes.append(f"Left out {counted(loose, 'XML file')} in folders that belong to no split.")
        if not split_word(split):
            self._check_apart([holders[0] for holders in listed.values()])
        lines = {file: list(self._lines_of(file, holders)) for file, holders in listed.items()}
        # The answers to a test may be kept back. If only some are, the rest must not pass for pictures without objects.
        has_answers = any(pair and pair[3] for own in lines.values() for _, _, pair in own)
        may_lack = self._missing == "keep" or (split_word(split) == "test" and not has_answers)
        pairs = []
        for file, own in lines.items():
            # CVAT writes no file for a picture without objects.
            is_cvat = layout.folders.is_file(joined(listed[file][0].way[0], "labelmap.txt"))
            pairs += self._present(file, own, may_lack or is_cvat)
        return pairs + (self._all(whole) if whole else [])

    def _check_apart(self, holders: list[Holder]) -> None:
        splits = {holder.split: holder.folder for holder in holders if holder.split}
        if len(set(map(split_word, splits))) > 1:
            raise SplitsRefusal(
                f"{self.layout.root} holds the folders {some(splits)}, which look like splits, and would be mixed. "
                f"Choose one, as in split={self.layout.main_splits()[0]!r}.",
                dict(splits),
            )

    def _all(self, holders: list[Holder]) -> list[Pair]:
        """A picture without a file may not have been labelled yet, so it is no example of a picture without objects."""
        self._check_apart(holders)
        layout, found, strays = self.layout, dict[tuple[str, str], Pair](), list[str]()
        has_lists: dict[bool, str] = {}
        for holder in holders:
            own = self._pairs_of(holder)
            has_lists |= {bool(layout.lists(holder)): holder.folder} if own else {}
            for pair in own:
                if (other := found.setdefault(pair[:2], pair)) is not pair and pair[3]:
                    if other[3]:
                        raise _several(f"{joined(*pair[:2])} has an XML file in each of", other[2], pair[2])
                    found[pair[:2]] = pair
            spare = set(holder.names).difference(map(itemgetter(3), own))
            strays += [joined(holder.folder, name) for name in sorted(spare)]
        if len(has_lists) > 1:
            raise _several(f"{layout.root} holds several datasets, such as", *has_lists.values())
        others = [each for each in layout.with_siblings() if each not in holders] if self._missing == "keep" else []
        for pair in filter(itemgetter(3), chain.from_iterable(map(self._pairs_of, others))):
            # Splits may share one folder of pictures.
            if not found.get(pair[:2], pair)[3]:
                del found[pair[:2]]
        if not (pairs := [pair for pair in found.values() if pair[3] or self._missing == "keep"]):
            raise Refusal(
                f"no XML file in {layout.root}, such as {strays[0]}, has a picture of its name"
                + (f" in {layout.images}." if layout.images else ". Say where they are with images=.")
            )
        for file in strays:
            self.flaws.accept("picture", file, "there is no picture of its name.")
        if strays and self._missing == "raise":
            warn(f"Left out {counted(len(strays), 'XML file')} without a picture of its name, such as {strays[0]}.")
        if len(found) > len(pairs):
            self.notes.append(f"Left out {counted(len(found) - len(pairs), 'picture')} without an XML file.")
        return pairs

    def _pairs_of(self, holder: Holder) -> list[Pair]:
        folder, pictures, own = self.layout.pictures_of(holder)
        if len(set(own) - {None}) < len(own) - own.count(None):
            name = Counter(filter(None, own)).most_common(1)[0][0]
            both = some(picture for picture, label in zip(pictures, own, strict=True) if label == name)
            raise Refusal(
                f"{joined(holder.folder, name)} has several pictures of its name in {folder}: {both}. Keep one."
            )
        return [(folder, picture, holder.folder, name) for picture, name in zip(pictures, own, strict=True)]

    def _lines_of(self, file: str, holders: list[Holder]) -> Iterator[Line]:
        """In a list for one class, -1 marks a picture without it, and 0 one where it is only difficult."""
        known: dict[str, Pair] = {}
        for holder in holders:
            own, before = self._pairs_of(holder), "".join(f"{name}/" for name in holder.way[1])
            named = zip(stems([pair[3] or pair[1] for pair in own]), own, strict=True)
            known |= {before + stem: pair for stem, pair in named if pair[3] or before + stem not in known}
        bare = {name.rpartition("/")[2]: pair for name, pair in known.items()} if len(holders) == 1 else {}
        for number, line in enumerate(text_of(file).replace("\\", "/").splitlines(), 1):
            name, flag = line.strip(), "1"
            if name not in known and (flagged := _FLAGGED.fullmatch(name)):
                name, flag = flagged.groups()
            if not name or flag == "-1":
                continue
            last = name.rpartition("/")[2]
            yield number, name, known.get(name) or bare.get(last) or bare.get(stems([last])[0])

    def _present(self, file: str, lines: list[Line], may_lack: bool) -> list[Pair]:
        pairs, note = [], self.flaws.accept if self._missing == "drop" else self.flaws.refuse
        for number, name, pair in lines:
            if pair and (pair[3] or may_lack):
                pairs.append(pair)
            else:
                lacking = _NO_FILE if pair else "picture. If they lie elsewhere, say where with images="
                message = f'{name[:200]!r} has no {lacking}. To leave out such lines, pass missing="drop".'
                note("other" if pair else "picture", f"{file}, line {number}", message)
        if lost := len(lines) - len(pairs):
            self.notes.append(f"Left out {counted(lost, 'line')} of {file} without a picture or an XML file.")
        return pairs


def _several(what: str, first: str, second: str) -> Refusal:
    return Refusal(f"{what} {first} and {second}. Pass the folder to read.")
