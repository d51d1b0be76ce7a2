import pickle

import numpy as np
import pytest

import stoker
from stoker import Loader, concat, from_arrays
from stoker import transforms as T

TAKINGS = {
    "subset": lambda data: data.subset([7, -1, 7, 2]),
    "slice": lambda data: data.subset(slice(None, None, -3)),
    "mask": lambda data: data.subset(np.arange(len(data)) % 3 == 1),
    "head": lambda data: data.head(4),
    "filter": lambda data: data.filter(lambda sample: sample["x"] > 5),
    "split": lambda data: data.split(0.7, 0.3, stratify="label")[1],
    "split by time": lambda data: data.split(0.7, 0.3, by="x")[1],
    "training fold": lambda data: data.folds(3, group="path")[1][0],
    "validation fold": lambda data: data.folds(3)[2][1],
}


def copied(sample):
    return {"y": sample["x"]}


def table(count=20):
    rows = np.arange(count)
    return from_arrays(x=rows * 1.0, label=rows % 2, path=[f"{row}.png" for row in rows], items=np.ones((count, 4)))


@pytest.mark.parametrize("take", TAKINGS.values(), ids=TAKINGS)
@pytest.mark.parametrize("before", [lambda data: data, lambda data: data.subset(slice(None, 3, -1))], ids=["1", "2"])
def test_indices_number_the_rows_in_the_dataset_that_they_were_taken_from(take, before):
    data = before(table())

    part = take(data)

    assert part.indices.dtype == np.int64
    assert data.column("x")[part.indices].tolist() == [sample["x"] for sample in part]
    with pytest.raises(ValueError, match="read-only"):
        part.indices[0] = 0


def test_indices_last_through_all_that_keeps_the_rows(tmp_path):
    part = table().folds(4)[1][1]
    others = table().subset(slice(None, None, -1)).select("path", "x").rename(x="joined")
    part = part.with_columns(w=np.ones(5)).join(others, "path", missing="drop").cast(x=stoker.Plain(dtype="float32"))
    part = part.transform(T.Cast("w", "float32")).map(copied).cache(tmp_path, 1)
    part = pickle.loads(pickle.dumps(part.rename(y="row").select("row")))

    for batch in Loader(part, 2, shuffle=True, remainder="fill"):
        assert part.indices[batch["index"]].tolist() == batch["row"].tolist()


def test_indices_are_a_copy_of_the_rows_that_were_given():
    rows = np.array([3, 1])
    part = table().subset(rows)

    rows[0] = 0

    assert part.indices.tolist() == [3, 1]


@pytest.mark.parametrize(
    "changed",
    [
        lambda part: table(),
        lambda part: concat(part, part),
        lambda part: part.windows(2),
        lambda part: part.segments("items", 2),
        lambda part: part.spread("items", into="item"),
        lambda part: part.join(from_arrays(path=["3.png"], y=[1]), "path", missing="drop"),
    ],
)
def test_other_datasets_have_no_indices(changed):
    data = changed(table().head(10))

    assert not hasattr(data, "indices")
    with pytest.raises(AttributeError, match="subset, head, filter, split or folds"):
        data.indices  # noqa: B018
