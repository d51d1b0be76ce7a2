"""The pictures of one split of a VOC dataset, each with its XML file."""

import re
from collections import Counter, defaultdict
from itertools import groupby
from operator import itemgetter

from stoker.core.errors import DataError, Refusal, SplitsRefusal, counted, some
from stoker.readers.annotated.annotations import Flaws
from stoker.readers.annotated.label_files.folders import chosen, gathered, is_split, joined, no_split, split_word
from stoker.readers.annotated.label_files.reading import stems, text_of
from stoker.readers.annotated.voc.layout import Holder, Layout

#: A picture's folder and name, and those of its XML file. The last is None if it has none.
Pair = tuple[str, str, str, str | None]

_FLAGGED = re.compile(r"(.*?)\s+(-1|0|1)")


class Pairs:
    def __init__(self, layout: Layout, split: str | None, missing: str) -> None:
        self._layout, self._missing, self.flaws = layout, missing, Flaws()
        self.notes: list[str] = []
        self.pairs = self._all(layout.holders) if split is None else self._of_split(split)
        if not self.pairs:
            raise DataError(f"the split {split!r} of {layout.root} has no pictures.")
        #: The folder that holds the pictures, and their names.
        self.pictures = gathered([(at, [pair[1] for pair in run]) for at, run in groupby(self.pairs, itemgetter(0))])

    def _of_split(self, split: str) -> list[Pair]:
        layout, known = self._layout, self._layout.splits()
        names = [split] if split in known else chosen(split, filter(is_split, known))
        if not names:
            raise no_split(split, layout.root, known)
        listed: dict[str, list[Holder]] = defaultdict(list)
        for holder in layout.holders:
            for file in filter(None, map(layout.lists(holder).get, names)):
                listed[file].append(holder)
        whole = [holder for holder in layout.holders if holder.split in names and not layout.lists(holder)]
        pairs = [pair for file, holders in listed.items() for pair in self._listed(file, holders, split)]
        return pairs + (self._all(whole) if whole else [])

    def _all(self, holders: list[Holder]) -> list[Pair]:
        """A picture without a file may not have been labelled yet, so it is no example of a picture without objects."""
        splits = {holder.split: holder.folder for holder in holders if holder.split}
        if len(set(map(split_word, splits))) > 1:
            raise SplitsRefusal(
                f"{self._layout.root} holds the folders {some(splits)}, which look like splits, and would be mixed. "
                f"Choose one, as in split={self._layout.splits()[0]!r}.",
                dict(splits),
            )
        pairs: list[Pair] = []
        pictures, strays = dict[str, int](), list[str]()
        for holder in holders:
            own = self._pairs_of(holder)
            pairs += [pair for pair in own if pair[3]]
            pictures |= {pair[0]: len(own) for pair in own[:1]}
            strays += [
                joined(holder.folder, name) for name in sorted(set(holder.names).difference(map(itemgetter(3), own)))
            ]
        if not pairs:
            raise Refusal(
                f"no XML file in {self._layout.root}, such as {strays[0]}, has a picture of its name"
                + (f" in {self._layout.images}." if self._layout.images else ". Say where they are with images=.")
            )
        for file in strays:
            self.flaws.accept("picture", file, "there is no picture of its name.")
        if (unlabelled := sum(pictures.values()) - len(pairs)) > 0:
            self.notes.append(f"Left out {counted(unlabelled, 'picture')} without an XML file.")
        return pairs

    def _pairs_of(self, holder: Holder) -> list[Pair]:
        folder, pictures, own = self._layout.pictures_of(holder)
        if len(set(own) - {None}) < len(own) - own.count(None):
            name = Counter(filter(None, own)).most_common(1)[0][0]
            both = some(picture for picture, label in zip(pictures, own, strict=True) if label == name)
            raise Refusal(
                f"{joined(holder.folder, name)} has several pictures of its name in {folder}: {both}. Keep one."
            )
        return [(folder, picture, holder.folder, name) for picture, name in zip(pictures, own, strict=True)]

    def _listed(self, file: str, holders: list[Holder], split: str) -> list[Pair]:
        """In a list for one class, -1 marks a picture without it, and 0 one where it is only difficult."""
        known: dict[str, Pair] = {}
        for holder in holders:
            own, before = self._pairs_of(holder), "".join(f"{name}/" for name in holder.way[1])
            named = zip(stems([pair[3] or pair[1] for pair in own]), own, strict=True)
            known |= {before + stem: pair for stem, pair in named if pair[3] or before + stem not in known}
        bare = {name.rpartition("/")[2]: pair for name, pair in known.items()} if len(holders) == 1 else {}
        # CVAT writes no file for a picture without objects, and the answers to a test are often kept back.
        may_lack = split_word(split) == "test" or self._layout.folders.is_file(
            joined(holders[0].way[0], "labelmap.txt")
        )
        pairs, earlier = [], len(self.flaws)
        note = self.flaws.accept if self._missing == "drop" else self.flaws.refuse
        for number, line in enumerate(text_of(file).replace("\\", "/").splitlines(), 1):
            name, flag = line.strip(), "1"
            if name not in known and (flagged := _FLAGGED.fullmatch(name)):
                name, flag = flagged.groups()
            if not name or flag == "-1":
                continue
            last = name.rpartition("/")[2]
            pair = known.get(name) or bare.get(last) or bare.get(stems([last])[0])
            if pair and (pair[3] or may_lack):
                pairs.append(pair)
            else:
                lacking = "XML file" if pair else "picture. If they lie elsewhere, say where with images="
                message = f'{name[:200]!r} has no {lacking}. To leave out such lines, pass missing="drop".'
                note("other" if pair else "picture", f"{file}, line {number}", message)
        if lost := len(self.flaws) - earlier:
            self.notes.append(f"Left out {counted(lost, 'line')} of {file} without a picture or an XML file.")
        return list(dict.fromkeys(pairs))
