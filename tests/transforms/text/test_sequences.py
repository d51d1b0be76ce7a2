"""Vocabulary, Frame and SplitChannels. All results are exact."""

import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import stoker
from stoker import transforms as T
from tests.samples import assert_same
from tests.transforms.columns import whole_batch

CAPTIONS = ["A dog runs", "a cat and a dog", "the Cat sleeps on a mat"]


@pytest.mark.parametrize("level", ["word", "character"])
def test_tokens_are_scikit_learns_from_the_most_frequent(level):
    counter = CountVectorizer(analyzer=level[:4], token_pattern=r"\w+" if level == "word" else None)
    counts = np.asarray(counter.fit_transform(CAPTIONS).sum(axis=0))[0]

    step = T.Vocabulary("text", level, lower=True).fit(stoker.from_arrays(text=CAPTIONS))

    assert step.tokens == ("<pad>", "<unk>", *counter.get_feature_names_out()[np.argsort(-counts, kind="stable")])


def test_a_batch_has_start_end_unknown_and_padding():
    step = T.Vocabulary("text", into="ids", lower=True, min_count=2, start="<s>", end="</s>")
    step = step.fit(stoker.from_arrays(text=CAPTIONS))

    batch = whole_batch(stoker.from_arrays(text=["A DOG barks", None, "cat"]).transform(step))

    assert step.tokens == ("<pad>", "<unk>", "<s>", "</s>", "a", "cat", "dog")
    assert_same(batch["ids"], np.array([[2, 4, 6, 1, 3], [2, 3, 0, 0, 0], [2, 5, 3, 0, 0]]))
    assert (batch["ids_length"].tolist(), batch["text"][2], step.size) == ([5, 2, 3], "cat", 7)
    assert [step.decode(row) for row in batch["ids"]] == ["a dog <unk>", "", "cat"]


def test_max_size_counts_the_special_tokens():
    assert T.Vocabulary("text", max_size=3).fit(stoker.from_arrays(text=CAPTIONS)).tokens == ("<pad>", "<unk>", "a")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Don\'t," she said.', ['"', "Don't", ",", '"', "she", "said", "."]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया", "।"]),
        ("cafe\u0301\u00a0<unk>", ["café", "<unk>"]),
        ("café".encode(), ["café"]),
        (["New York", "!"], ["New York", "!"]),
    ],
)
def test_words_are_split_at_spaces_and_punctuation(text, tokens):
    data = stoker.from_arrays(text=[text])
    step = T.Vocabulary("text").fit(data)

    assert [step.tokens[number] for number in data.transform(step)[0]["text"]] == tokens


def test_without_an_unknown_token_a_new_one_names_its_row():
    step = T.Vocabulary("text", "character", tokens="ab", unknown=None)

    with pytest.raises(stoker.SampleError, match=r"(?s)row 1.*'c'"):
        whole_batch(stoker.from_arrays(text=["ab", "ac"]).transform(step))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Vocabulary("text", "characters"), "Did you mean 'character'"),
        (lambda: T.Vocabulary("text", start=True), "<end>"),
        (lambda: T.Vocabulary("text", tokens=["<unk>", "<pad>"]), "first"),
        (lambda: T.Frame("x", 0), "at least 1"),
        (lambda: T.SplitChannels("x", ["a", "b"]), "maps names"),
    ],
)
def test_a_wrong_argument_fails_where_it_is_written(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (T.Vocabulary("x", tokens="a"), "takes text"),
        (T.Vocabulary("x"), "not fitted"),
        (T.Frame("x", 5), "Check axis="),
        (T.Frame("x", 2, axis=2), "no axis 2"),
        (T.SplitChannels("x", {"a": 2}), "no channel 2"),
        (T.SplitChannels("y", {"a": 0}), "no column 'y'"),
    ],
)
def test_a_step_that_does_not_fit_the_column_fails_when_it_is_added(step, message):
    with pytest.raises(stoker.DataError, match=message):
        stoker.from_arrays(x=np.zeros((3, 9, 2))).transform(step)


def test_a_hugging_face_tokenizer_works_through_map_batch():
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def tokenize(batch):
        return {"ids": [encoding.ids for encoding in tokenizer.encode_batch(batch["text"])]}

    data = stoker.from_arrays(text=["Hello world", "Hello, world!"] * 4).map_batch(tokenize, reads="text")
    loader = stoker.Loader(data.cast(ids=stoker.Sequence()), 2, workers=2, fields=("ids", "ids_length"))

    expected = np.array([[101, 7592, 2088, 102, 0, 0], [101, 7592, 1010, 2088, 999, 102]]), np.array([4, 6])
    assert_same(list(loader), [expected] * 4)


@pytest.mark.parametrize(("length", "stride"), [(4, None), (4, 1), (3, 5), (11, 2)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_windows_equal_torchs_unfold(length, stride, axis):
    import torch

    signals = np.random.default_rng(0).random((2, 12, 11, 13), np.float32)
    data = stoker.from_arrays(x=signals).transform(T.Frame("x", length, stride, axis=axis))
    at = 1 + axis % 3

    expected = torch.from_numpy(signals).unfold(at, length, stride or length).movedim(at, 1).numpy()

    assert_same(whole_batch(data)["x"], expected)
    assert data.schema["x"].shape == expected.shape[1:]


@pytest.mark.parametrize(
    ("length", "stride", "windows"),
    [(3, 2, [[1, 2, 3], [3, 4, 0]]), (2, 2, [[1, 2], [3, 4]]), (5, 1, [[1, 2, 3, 4, 0]]), (1, 5, [[1]])],
)
def test_padding_completes_the_last_window_and_adds_no_empty_one(length, stride, windows):
    data = stoker.from_arrays(x=[[1, 2, 3, 4]]).transform(T.Frame("x", length, stride, pad=True))

    assert data[0]["x"].tolist() == windows


def test_signals_of_different_lengths_give_a_sequence_of_windows():
    batch = whole_batch(stoker.from_arrays(x=[[1, 2, 3, 4, 5], [6, 7]]).transform(T.Frame("x", 2)))

    assert batch["x"].tolist() == [[[1, 2], [3, 4]], [[6, 7], [0, 0]]]
    assert batch["x_length"].tolist() == [2, 1]


def test_channels_come_apart_along_any_axis():
    arrays = np.arange(120).reshape(2, 4, 3, 5)
    data = stoker.from_arrays(x=arrays).transform(T.SplitChannels("x", {"x": [2, 0], "last": -1}, axis=0))

    batch = whole_batch(data)

    assert_same((batch["x"], batch["last"]), (arrays[:, [2, 0]], arrays[:, 3]))
    assert [kind.shape for kind in data.schema.values()] == [(2, 3, 5), (3, 5)]


def test_a_pickled_vocabulary_is_the_same_whatever_it_has_encoded():
    step = T.Vocabulary("text").fit(stoker.from_arrays(text=CAPTIONS))
    early = pickle.dumps(step)

    step.encode("the cat, and others")

    assert pickle.dumps(step) == early
    assert pickle.loads(early).encode("a dog").tolist() == [step.tokens.index("a"), step.tokens.index("dog")]
