"""Which of a tar file's members form a sample, and which suffixes form a column."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from stoker.core.values import Array
from stoker.storage.cache.index_store import Index
from stoker.storage.files.split_names import by_split, splits_among

_KEYS_LOOKED_AT = 1000
_USUAL_NAME = re.compile(
    r"_?((train|val|valid|test|data|dataset|class|image)[-_]?)?"
    r"(labels?|label_?map|class(es)?|categories|names|meta|metadata|annotations?|captions|manifest|index|info|stats"
    r"|config|splits?|list|data|dataset|train|val|valid|test|notes|readme|licen[cs]e)"
    r"([-_](train|val|valid|test))?(\.coco)?",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(
    r"(.*\.)?([ct]sv|jsonl?|txt|md|rst|ya?ml|toml|xml|xlsx?|parquet|names|log|pdf|html|py|sh)(\.gz)?"
)
_PICTURE = re.compile(r"(.*\.)?(jpe?g|png|webp|bmp|tiff?)")
_NUMBER = re.compile(r"\d+")
#: This many samples show how samples are named, and more documents than this are samples themselves.
_SEVERAL = 10


def holders(index: Index, suffixes: Collection[str]) -> Array:
    """Which of a file's samples have a member with one of these suffixes."""
    held = np.zeros(index.facts["samples"], bool)
    for suffix in suffixes:
        if (places := index.arrays.get(f"places:{suffix}")) is not None:
            held |= places[:, 0] >= 0
    return held


def keys_of(index: Index) -> list[str]:
    return index.arrays["keys"].tobytes().decode().split("\0")[:-1]


def columns_of(indexes: Sequence[Index], pictures: Collection[str]) -> dict[str, list[str]]:
    """Each column's suffixes. Pictures in several formats are one column where no sample has two of them.

    It is named for jpg, or else for the commonest.
    """
    counts = _counts(indexes)
    columns: dict[str, list[str]] = {}
    by_role: dict[str, list[list[str]]] = defaultdict(list)
    for suffix in sorted(counts, key=lambda suffix: (not suffix.endswith("jpg"), -counts[suffix], suffix)):
        alike = by_role[suffix.rpartition(".")[0]] if suffix in pictures else []
        apart = (own for own in alike if not any((holders(i, own) & holders(i, [suffix])).any() for i in indexes))
        if column := next(apart, None):
            column.append(suffix)
        else:
            columns[suffix] = [suffix]
            alike.append(columns[suffix])
    return dict(sorted(columns.items()))


def doubtful_name(indexes: Sequence[Index], columns: dict[str, list[str]]) -> str | None:
    """A member whose first dot looks like part of its name, as in `take 1.5.txt`, and not as in `0001.seg.png`."""
    dotted = [name for name in columns if is_dotted(name)]
    if not dotted:
        return None
    samples = sum(index.facts["samples"] for index in indexes)
    homes = {suffix: name for name, suffixes in columns.items() for suffix in suffixes}
    counts: Counter[str] = Counter()
    for suffix, count in _counts(indexes).items():
        counts[homes[suffix]] += count
    numbered = {name for name in dotted if not name[:1].isalpha()}
    # Such as cat.0.jpg to cat.9.jpg and the same for dog: few samples of many columns, and nothing else.
    if numbered == columns.keys() and (samples == 1 or samples < len(columns)):
        suspects = numbered
    else:
        suspects = {name for name in numbered if counts[name] == 1 and name.rpartition(".")[2] in homes}
    for index in indexes:
        # A true sample has a member with a plain suffix, or with one that most samples have.
        usual = [s for s in index.facts["suffixes"] if not is_dotted(s) or 2 * counts[homes[s]] > samples]
        anchored = holders(index, usual)
        for suffix in filter(is_dotted, index.facts["suffixes"]):
            doubted = holders(index, [suffix]) & (~anchored | (homes[suffix] in suspects))
            if doubted.any():
                return f"{keys_of(index)[doubted.argmax()]}.{suffix}"
    return None


def split_folders_in(keys: Array) -> list[str]:
    """Folders such as train/ and test/ that stand side by side in the members' names, training first."""
    children: dict[str, set[str]] = defaultdict(set)
    for key in keys[:: 1 + len(keys) // _KEYS_LOOKED_AT].tolist():
        parent = ""
        for folder in key.split("/")[:-1]:
            children[parent].add(folder)
            parent += f"{folder}/"
    for parent, folders in children.items():
        if by_split(splits := splits_among(sorted(folders))):
            return [f"{parent}{folder}/" for folder in splits]
    return []


def _counts(indexes: Sequence[Index]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for index in indexes:
        counts.update(index.facts["suffixes"])
    return counts


def is_dotted(suffix: str) -> bool:
    return "." in suffix.removesuffix(".gz")


def stray_keys(members: Iterable[tuple[str, str]]) -> set[str]:
    """Of members as key and suffix, the keys that are about the whole dataset, as that of labels.csv is.

    What may be the rest of a sample is not among them.
    """
    held: dict[str, set[str]] = defaultdict(set)
    for key, suffix in members:
        held[key].add(suffix)
    suffixes = set().union(*held.values())
    documents, pictures = set(filter(_DOCUMENT.fullmatch, suffixes)), set(filter(_PICTURE.fullmatch, suffixes))
    doubted = {key for key, own in held.items() if own.isdisjoint(pictures) and (own <= documents or _is_usual(key))}
    if not doubted:
        return set()
    certain = held.keys() - doubted
    samples = certain or {key for key in held if not _is_usual(key)}
    columns = set().union(*(held[key] for key in samples))
    patterns = set(map(_pattern, samples))
    all_numbered = len(samples) >= _SEVERAL and all("0" in pattern for pattern in patterns)

    usual, others = set(), set()
    for key in doubted - samples if samples else ():
        is_apart = held[key].isdisjoint(columns)
        if _is_usual(key):
            if is_apart or (certain and held[key] <= documents):
                usual.add(key)
        elif _pattern(key) not in patterns and (is_apart or (all_numbered and "0" not in _pattern(key))):
            others.add(key)
    if len(others) > min(_SEVERAL, len(samples) - 1):
        others = set()
    # Where each sample has a folder with a label.txt in it, those are about the samples.
    copies = Counter(map(_pattern, usual))
    usual = {key for key in usual if copies[_pattern(key)] <= max(1, len(samples) // 2)}
    return usual | others if certain or len(usual) < len(samples) else set()


def _is_usual(key: str) -> bool:
    return bool(_USUAL_NAME.fullmatch(key.rpartition("/")[2]))


def _pattern(key: str) -> str:
    """A name without its folder, and with 0 for each number."""
    return _NUMBER.sub("0", key.rpartition("/")[2])
