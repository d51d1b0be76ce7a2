"""Which names are those of splits: of folders, files, sheets, arrays and a column's values."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

#: A split that is trained on, one that is held out, or data that has no splits to compare.
Role = Literal["training", "held out", "alone"]

#: The splits as `words_in` spells them, from the first that is learnt from to the last that is judged on.
SPLITS = ("train", "trainval", "val", "dev", "eval", "holdout", "heldout", "test")
SPLIT_COLUMN = re.compile("split|subset|set|usage|partition|phase", re.IGNORECASE)
# A word is bounded by what is no letter, or by a change of case. X and y may stand right before it.
_SPLIT = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?<=(?<![A-Za-z])[XYxy]))"
    r"(?i:(train(?:ing|[-_]?val(?:id)?)?|val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?|test(?:ing)?|h[eo]ld[-_ ]?out"
    r"|trn|tst)"
    r"(?:set|data|images)?)"
    r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)
_SPELLINGS = re.compile(r"(?<=train)ing|(?<=test)ing|(?<=val)(?:id|u).*|[-_ ]")
_SHORT = {"trn": "train", "tst": "test"}
_FILLING = re.compile(r"split|seg|images?|imgs?|data|set|files|[-_ .*\d]", re.IGNORECASE)
_STEMS = ("train", "val", "dev", "test", "hold", "held", *_SHORT)
_UNLABELLED = re.compile("unlabell?ed|pred(ict(ions?)?)?|inference|extra")


def may_name_a_split(text: str) -> bool:
    """A look that is quick enough for every name in a large tree."""
    return any(map(text.lower().__contains__, _STEMS))


def role_of(name: str) -> Role | None:
    words = words_in(name)
    return None if len(words) != 1 else "training" if words[0][0].startswith("train") else "held out"


def words_in(name: str) -> list[tuple[str, int, int]]:
    """Each split that a name mentions, in one spelling, with where its word starts and stops.

    >>> words_in("Validation/XTrain.npy"), words_in("contest")
    ([('val', 0, 10), ('train', 12, 17)], [])
    """
    words = ((_SPELLINGS.sub("", word[1].lower()), word.span()) for word in _SPLIT.finditer(name))
    return [(_SHORT.get(word, word), *span) for word, span in words]


def family(name: str) -> str:
    """What a name shares with those of its sibling splits.

    >>> family("pets_train2017") == family("pets-val"), family("train") == family("test tube")
    (True, False)
    """
    return _FILLING.sub("", _SPLIT.sub("", name)).lower().replace("/", "")


def unsplit(name: str) -> str:
    """A name without its split.

    >>> unsplit("y_train"), unsplit("val/label")
    ('y', 'label')
    """
    return _SPLIT.sub("", name).strip("-_ ./")


def split_folders(folders: list[str]) -> dict[str, Role]:
    """Training first. Among many folders, "train" and "test tube" are classes."""
    alike: dict[str, dict[str, Role]] = defaultdict(dict)
    for name in folders:
        if role := role_of(name):
            alike[family(name)][name] = role
    kin, roles = max(alike.items(), key=lambda item: len(item[1]), default=("", {}))
    if len(by_word(roles)) < 2 or "held out" not in roles.values() or (not kin and len(folders) > len(roles) ** 2):
        return {}
    return dict(sorted(roles.items(), key=lambda item: item[1] != "training"))


def splits_among(folders: list[str]) -> list[str]:
    """As `split_folders`, or all of them if each is named as some split is.

    >>> splits_among(["test_final", "train_v2"]), splits_among(["train", "unlabeled"]), splits_among(["bus", "train"])
    (['train_v2', 'test_final'], ['train', 'unlabeled'], [])
    >>> splits_among(["bullet_train", "test_tube"]), splits_among(["test tube", "train station"])
    ([], [])
    """
    named = list(by_word(folders).values())
    named += [[name] for name in folders if named and not role_of(name) and _UNLABELLED.fullmatch(family(name))]
    if len(named) > 1 and sum(map(len, named)) == len(folders) and not _are_things(folders):
        return [name for own in named for name in own]
    return list(split_folders(folders))


def _are_things(folders: list[str]) -> bool:
    """Whether the splits' words are parts of nouns: they stand in phrases, or now first in a name and now last."""
    longer = [name for name in folders if role_of(name) and len(family(name)) > 1]
    phrases = [name for name in longer if re.fullmatch("[A-Za-z]+( [A-Za-z]+)+", name)]
    return len(phrases) > 1 or len({words_in(name)[0][1] == 0 for name in longer}) > 1


def by_word(names: Iterable[str]) -> dict[tuple[str, Role], list[str]]:
    """The names that hold each split's word, training first."""
    groups: dict[tuple[str, Role], list[str]] = defaultdict(list)
    for name in names:
        if role := role_of(name):
            groups[_SPLIT.findall(name)[0].lower(), role].append(name)
    return dict(sorted(groups.items(), key=lambda item: item[0][1] != "training"))


def by_split(names: Iterable[str]) -> dict[tuple[str, Role], list[str]]:
    """As `by_word`, if some names are for training and some are held out."""
    groups = by_word(names)
    return groups if {role for _, role in groups} == {"training", "held out"} else {}
