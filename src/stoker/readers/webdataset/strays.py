"""Members of a tar file that are about the whole dataset, such as labels.csv, and so belong to no sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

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


def stray_keys(members: Iterable[tuple[str, str]]) -> set[str]:
    """Of members as key and suffix, the keys that are no sample. What may be the rest of a sample is not among them."""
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
