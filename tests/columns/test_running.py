"""The runner gives an action what it needs and no more, in a dataset and inside another step."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.columns.deferred import Deferred
from tests.samples import write_classes


@dataclass(frozen=True)
class Add:
    """Adds the guides of each column to it, and records which columns it got."""

    guides: dict
    got: list = field(default_factory=list)

    def bind(self, schema):
        def run(batch, keys):
            self.got.append(set(batch))
            return {
                name: batch[name] + sum(batch[g] for g in own) for name, own in self.guides.items() if name in batch
            }

        writes = {name: schema[name] for name in self.guides}
        return stoker.Action(run, tuple(writes), writes, columnwise=True, guides=self.guides)


class CountImages:
    """Writes `label`, with the images as its guide."""

    def bind(self, schema):
        def run(batch, keys):
            assert isinstance(batch["image"], Deferred)
            return {"label": batch["label"] + 10}

        writes = {"label": stoker.Plain((), "int64")}
        return stoker.Action(run, ("label",), writes, columnwise=True, guides={"label": ("image",)})


def numbers():
    return stoker.from_arrays(a=[1], b=[10], c=[100], d=[1000])


def test_guides_are_followed_from_one_to_the_next_and_other_columns_stay_unread():
    step = Add({"a": ("b",), "b": ("c",), "d": ()})

    (batch,) = numbers().transform(step).scan("a")

    assert batch == {"a": [11]}
    assert step.got[-1] == {"a", "b", "c"}


def test_the_guides_of_all_steps_inside_another_are_read():
    steps = [Add({"b": ("d",)}), Add({"a": ("b",)}), Add({"a": ("c",)})]

    (batch,) = numbers().transform(T.RandomApply(steps, 1)).scan("a")

    assert batch == {"a": [1 + (10 + 1000) + 100]}


@pytest.mark.parametrize(
    "step",
    [
        CountImages(),
        T.RandomApply([CountImages()], 1),
        T.RandomApply([T.RandomHorizontalFlip(), CountImages(), T.ColorJitter(0.5), T.GaussianBlur(3)], 1),
        T.RandomChoice([CountImages(), T.RandomApply([CountImages(), T.ColorJitter(0.5)], 1)]),
    ],
)
def test_a_guide_that_is_not_wanted_is_never_decoded(step, tmp_path, monkeypatch):
    write_classes(tmp_path, {"a": 3, "b": 3})
    data = stoker.read_images(tmp_path)
    monkeypatch.setattr(type(data.tree.read([0])["image"]), "realize", lambda *_: pytest.fail("decoded"))

    (labels,) = stoker.Loader(data.transform(step), 6, fields="label", workers=0)

    assert labels.tolist() == [10, 10, 10, 11, 11, 11]


def test_leaving_out_unwanted_steps_moves_no_draws():
    class Noise:
        def __init__(self, name):
            self.name = name

        def bind(self, schema):
            writes = {self.name: stoker.Plain((), "uint64")}
            return stoker.Action(lambda _, keys: {self.name: keys}, (self.name,), writes, random=True, columnwise=True)

    zeros = np.zeros(8, np.uint64)
    data = stoker.from_arrays(x=zeros, y=zeros).transform(T.RandomApply([Noise("x"), Noise("y")]))

    (whole,), (alone,) = stoker.Loader(data, 8), stoker.Loader(data, 8, fields="y")

    assert alone.any()
    assert alone.tolist() == whole["y"].tolist() != whole["x"].tolist()


def test_a_column_of_the_wrong_length_is_refused_inside_another_step_too():
    class Short:
        def bind(self, schema):
            return stoker.Action(lambda batch, keys: {"a": batch["a"][:0]}, ("a",), {"a": schema["a"]})

    with pytest.raises(stoker.SampleError, match=r"(?s)Short failed on row 0.*one row for each of 1 samples; got 0"):
        numbers().transform(T.RandomApply([Short()], 1))[0]
