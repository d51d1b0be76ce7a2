"""Text as token numbers."""

import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from stoker.columns import kinds
from stoker.columns.action import Action
from stoker.columns.history import Training
from stoker.columns.schema import Schema
from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch, as_array, is_missing
from stoker.transforms.fitting import Learner, afresh, scanned, unfitted
from stoker.transforms.tabular.base import check_names, check_unused
from stoker.transforms.tabular.horizons import pooled, twin_of

# Words are told by what they lack, since `\w` would cut them at the vowel signs of Indic scripts.
_MARKS = r"!-/:-@\[-^`{-~\xa1\xab\xbb\xbf\u060c\u061f\u0964\u2010-\u2027\u3001\u3002\uff01\uff0c\uff1f"
_WORDS = re.compile(rf"</?\w+>|[^\s{_MARKS}]+(?:['\u2019][^\s{_MARKS}]+)*|\S")
_MOST_REMEMBERED, _LONGEST_WORD = 200_000, 32
_INT64 = struct.Struct("q")
_SENTENCES = "Each item of a list is taken for one token. For a row a sentence, use data.spread first."


@dataclass(frozen=True)
class Vocabulary(Learner):
    """Replace text with a sequence of int64 token numbers. A cell that is a list holds its tokens already.

    Lists of sentences raise an error: `spread` them first.

    Args:
        column: The column of text.
        level: "word" or "character". A punctuation mark is a word of its own.
        into: The name of a new column for the numbers. By default they replace the text.
        lower: Turn the text to lower case first.
        min_count: How often a token has to occur for `fit` to keep it.
        max_size: The most tokens that `fit` keeps, counting the special ones.
        padding: The token numbered 0, which batches are padded with, or None.
        unknown: The token for those that the vocabulary lacks. With None they raise.
        start, end: Tokens to put before and after each text.
        tokens: The tokens in the order of their numbers. By default `fit` lists the special ones, and goes on from the
            most frequent. Special ones that a given list lacks are put first.

    >>> import stoker
    >>> words = Vocabulary("text", end="<end>").fit(stoker.from_arrays(text=["a dog, a cat"]))
    >>> words.tokens, words.encode("A bird")
    (('<pad>', '<unk>', '<end>', 'a', ',', 'cat', 'dog'), array([1, 1, 2]))
    """

    column: str
    level: str = "word"
    _: KW_ONLY
    into: str | None = None
    lower: bool = False
    min_count: int = 1
    max_size: int | None = None
    padding: str | None = "<pad>"
    unknown: str | None = "<unk>"
    start: str | None = None
    end: str | None = None
    tokens: Sequence[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_names(column=self.column, into=self.into or self.column)
        one_of("level", self.level, ("word", "character"))
        special = self._special
        if not all(isinstance(token, str) for token in special) or len(set(special)) < len(special):
            raise ValueError(f'padding, unknown, start and end are different tokens, such as "<end>"; got {special}.')
        settle(self, min_count=whole("min_count", self.min_count, 1))
        if self.max_size is not None:
            settle(self, max_size=whole("max_size", self.max_size, len(special) + 1))
        if self.tokens is not None:
            given = list(self.tokens)
            if not all(isinstance(token, str) for token in given) or len(set(given)) < len(given):
                raise ValueError("tokens must be different pieces of text.")
            tokens = (*(token for token in special if token not in given), *map(str, given))
            if self.padding is not None and tokens[0] != self.padding:
                raise ValueError(f"batches are padded with 0, so {self.padding!r} must be the first of tokens.")
            settle(self, tokens=tokens)

    @property
    def size(self) -> int:
        """How many tokens there are, which is how many rows an embedding needs."""
        return len(self._numbers)

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `tokens` of a dataset, unless they were given.

        Args:
            train: The training split.
        """
        if self.tokens is not None:
            return self
        counts: Counter[str] = Counter()
        names = [name for name in pooled(train, [self.column])[self.column] if not train.schema.kind(name).tokens]
        runs: Counter[str] = Counter()
        for batch in scanned(self, train, names or [self.column], lambda name, texts: list(map(self._pieces, texts))):
            for pieces in chain.from_iterable(batch.values()):
                (counts if isinstance(pieces, list) else runs).update(pieces)
        for run, count in runs.items():
            for token in self._tokens_in(run):
                counts[token] += count
        if 2 * sum(count for token, count in counts.items() if _is_sentence(token)) > counts.total():
            raise Refusal(
                f"column {self.column!r} holds lists of sentences. {_SENTENCES} "
                "If they are tokens, list them in tokens=."
            )
        special = self._special
        common = [token for token, count in counts.items() if count >= self.min_count and token not in special]
        common.sort(key=lambda token: (-counts[token], token))
        return replace(self, tokens=(*special, *common)[: self.max_size])

    def encode(self, text: str | Sequence[str] | None) -> Array:
        """The numbers that the transform gives for one text.

        Args:
            text: A string, a list of tokens, or None for an empty text.
        """
        pieces, (start, end) = self._pieces(text), self._ends
        if not isinstance(pieces, list):
            return np.frombuffer(bytearray().join([start, *map(self._runs.__getitem__, pieces), end]), np.int64)
        if pieces and all(token not in self._numbers and _is_sentence(token) for token in pieces):
            raise DataError(f"column {self.column!r} holds a list of sentences, such as {pieces[0]!r}. {_SENTENCES}")
        return np.frombuffer(bytearray().join([start, self._packed(pieces), end]), np.int64)

    def __getstate__(self) -> dict[str, Any]:
        # The key of a cache must not depend on what has been encoded so far.
        return {name: value for name, value in vars(self).items() if name not in ("_numbers", "_ends", "_runs")}

    @cached_property
    def _ends(self) -> list[bytes]:
        return [self._packed([] if token is None else [token]) for token in (self.start, self.end)]

    @cached_property
    def _runs(self) -> "_Remembered":
        """Each run of characters between spaces is cut into tokens only once."""
        return _Remembered(self._packed_run)

    def _packed_run(self, run: str) -> bytes:
        numbers = self._numbers
        return _INT64.pack(numbers[run]) if run in numbers and run.isalnum() else self._packed(self._tokens_in(run))

    def _packed(self, tokens: list[str]) -> bytes:
        """The numbers of these tokens, as the bytes of int64."""
        numbers = self._numbers
        unknown = -1 if self.unknown is None else numbers[self.unknown]
        found = [numbers.get(token, unknown) for token in tokens]
        if self.unknown is None and -1 in found:
            raise DataError(
                f"column {self.column!r} has {tokens[found.index(-1)]!r}, which is not in the vocabulary. "
                'To allow it, pass unknown="<unk>".'
            )
        return b"".join(map(_INT64.pack, found))

    def decode(self, numbers: Iterable[int]) -> str:
        """The text of one sequence up to its end token, without padding or the start token.

        Args:
            numbers: One sequence of token numbers, as a list, array or tensor.
        """
        size, tokens = self.size, []
        for number in as_array(numbers).tolist():
            if not isinstance(number, int) or not 0 <= number < size:
                raise ValueError(f"decode takes one sequence of whole numbers below {size}; got {number!r} in it.")
            token = (self.tokens or ())[number]
            if token == self.end:
                break
            if token not in (self.padding, self.start):
                tokens.append(token)
        return (" " if self.level == "word" else "").join(tokens)

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        if self.tokens is None:
            raise unfitted(self)
        dtype, into = schema.kind(self.column).dtype, self.into or self.column
        if dtype not in ("str", "bytes", None) and not schema.stale:
            raise DataError(f"Vocabulary takes text, but column {self.column!r} holds {dtype}.")
        check_unused(self, schema, into, [self.column])

        def run(batch: Batch, keys: Keys) -> Batch:
            return {into: list(map(self.encode, batch[self.column]))}

        kind = kinds.Sequence((None,), "int64")
        settle(kind, tokens=self.tokens)
        return Action(run, (self.column,), {into: kind})

    def _suited(self, data: Training) -> Self:
        twin = twin_of(data, self.column)
        if twin and self.tokens and data.schema[twin].tokens not in ((), self.tokens):
            raise Refusal(
                f"{self.column!r} and {twin!r} are one series, and two vocabularies would number it in two ways. "
                "Give the second Vocabulary the tokens of the first, as tokens=first.tokens."
            )
        return self

    @property
    def _special(self) -> list[str]:
        return [token for token in (self.padding, self.unknown, self.start, self.end) if token is not None]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        if self.tokens is None:
            raise unfitted(self)
        return {token: number for number, token in enumerate(self.tokens)}

    def _pieces(self, text: Any) -> list[str] | tuple[str, ...] | str:
        """A list of tokens, if they were given. Otherwise the runs between spaces, or the characters."""
        if isinstance(text, list | tuple | np.ndarray):
            return [self._cleaned(token) for token in text]
        cleaned = "" if type(text) is not str and is_missing(text) else self._cleaned(text)
        return tuple(cleaned.split()) if self.level == "word" else cleaned

    def _tokens_in(self, run: str) -> list[str]:
        return [run] if self.level != "word" or run.isalnum() else _WORDS.findall(run)

    def _cleaned(self, text: Any) -> str:
        if not isinstance(text, str | bytes):
            raise DataError(f"Vocabulary takes text, but column {self.column!r} holds {text!r}.")
        text = unicodedata.normalize("NFC", text.decode() if isinstance(text, bytes) else text)
        return text.lower() if self.lower else text


class _Remembered(dict[str, bytes]):
    """What a function gives for the first short texts that it is asked about, which are mostly the common ones."""

    def __init__(self, make: Callable[[str], bytes]) -> None:
        self._make = make

    def __missing__(self, text: str) -> bytes:
        made = self._make(text)
        if len(self) < _MOST_REMEMBERED and len(text) <= _LONGEST_WORD:
            self[text] = made
        return made


def _is_sentence(token: str) -> bool:
    return token.strip().count(" ") >= 2
