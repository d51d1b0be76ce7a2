"""Orders, splits and class names go by the labels that batches hold."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from stoker import Balanced, ByClass, DataError, Loader, Plain, StokerError, Weighted, from_arrays
from stoker import transforms as T

NAMES = ["ant", "bee", "cat", "dog"]
LABELS = np.arange(48) % 4


def animals():
    return from_arrays(label=LABELS, x=np.arange(48)).cast(label=Plain(classes=NAMES))


@pytest.fixture
def photos(tmp_path):
    for row, label in enumerate(LABELS[:24]):
        (tmp_path / NAMES[label]).mkdir(exist_ok=True)
        Image.new("RGB", (4, 4), (row, 0, 0)).save(tmp_path / NAMES[label] / f"{row}.png")
    return stoker.read_images(tmp_path)


def is_dog(sample):
    return {"label": int(sample["label"] == 3)}


def labels_of(data, size=48, **options):
    return list(Loader(data, size, fields="label", **options))


REGROUPED = {
    "map": lambda data: data.map(is_dog),
    "reads": lambda data: data.map(is_dog, reads="label"),
    "whole sample": lambda data: data.map(lambda s: {**s, **is_dog(s)}),
    "batch": lambda data: data.map_batch(lambda b: {"label": b["label"] // 3}),
    "tensor": lambda data: data.map(lambda s: {"label": torch.tensor(s["label"] // 3)}),
    "other column": lambda data: data.map(lambda s: {"label": int(s["x"] % 4 == 3)}),
    "two maps": lambda data: data.map(lambda s: {"big": s["label"] > 2}).map(lambda s: {"label": int(s["big"])}),
    "renamed": lambda data: data.rename(label="y").map(lambda s: {"y": s["y"] // 3}).rename(y="label"),
    "subset": lambda data: data.map(is_dog).subset(slice(None, None, -1)).select("label", "x"),
    "union": lambda data: stoker.concat(data.head(8).map(is_dog), data.subset(slice(8, None)).map(is_dog)),
    "cache": lambda data: data.map(is_dog).cache(version=1),
    "pickled": lambda data: pickle.loads(pickle.dumps(data.map(is_dog))),
}


@pytest.mark.parametrize("regroup", REGROUPED.values(), ids=REGROUPED)
def test_orders_splits_and_classes_follow_a_regrouping(regroup):
    data = regroup(animals())

    assert sorted(batch.tolist() for batch in labels_of(data, 36, order=ByClass())) == [[0] * 36, [1] * 12]
    assert labels_of(data, 1000, order=Balanced(samples=1000))[0].mean() == pytest.approx(0.5, abs=0.06)
    assert all(labels_of(held)[0].sum() == 2 for _, held in data.folds(6, stratify="label"))
    assert sorted(map(len, data.split(0.5, 0.5, group="label"))) == [12, 36]
    assert data.classes is None


def test_one_changed_label_among_many_is_followed():
    data = from_arrays(x=range(1000), label=np.zeros(1000, int)).map(lambda s: {**s, "label": int(s["x"] == 21)})

    assert sorted(map(len, labels_of(data, 1000, order=ByClass()))) == [1, 999]


def test_a_function_that_loads_samples_and_hands_the_label_on_is_tried_on_few_rows():
    loaded = []
    data = from_arrays(x=range(1000), label=np.arange(1000) % 2).map(lambda s: {**s, "y": loaded.append(s["x"]) or 1})

    assert len(Loader(data, 500, order=ByClass())) == 2
    assert len(loaded) < 10


def test_the_new_classes_can_be_named():
    data = animals().map(is_dog).cast(label=Plain(classes=["other", "dog"]))
    by_name = animals().map(lambda s: {"label": "dog" if s["label"] == 3 else "other"})

    assert data.classes == ["other", "dog"]
    assert labels_of(by_name.cast(label=Plain(classes=["other", "dog"])))[0].tolist() == list(LABELS // 3)
    with pytest.raises(DataError, match="has the classes ant"):
        animals().map(dict).cast(label=Plain(classes=NAMES[::-1]))


@pytest.mark.parametrize(
    "keep",
    [
        lambda data: data.map(lambda s: {"x": s["x"] / 2}),
        lambda data: data.map(dict),
        lambda data: data.map(lambda s: {"label": np.float32([s["label"]])}),
        lambda data: data.map(lambda s: {"label": np.eye(4)[s["label"]]}, reads="label"),
        lambda data: data.map_batch(lambda b: {"label": np.eye(4)[b["label"]] * 0.9 + 0.025}),
        lambda data: data.map(lambda s, rng: {**s, "x": rng.random()}, random=True),
        lambda data: data.map_batch(lambda b, rng: {"label": rng.dirichlet([1] * 4, len(b["x"]))}, random=True),
        lambda data: data.transform(T.OneHot("label").fit(data)),
    ],
)
def test_steps_that_keep_the_classes_change_neither_the_order_nor_the_state(keep):
    data = keep(animals())
    plain, stepped = (Loader(one, 5, order=ByClass()) for one in (animals(), data))

    assert [batch["index"].tolist() for batch in stepped] == [batch["index"].tolist() for batch in plain]
    assert stepped.state_dict() == plain.state_dict()
    assert not data.schema["label"].classes or data.classes == NAMES


def test_renumbered_classes_lose_their_names_and_corrected_labels_do_not():
    assert animals().map(lambda s: {"label": 3 - s["label"]}).classes is None
    assert animals().map(lambda s: {"label": 1 if s["x"] == 0 else s["label"]}).classes == NAMES


def test_a_state_does_not_resume_under_another_regrouping():
    state = Loader(animals(), 4, order=ByClass()).state_dict()

    with pytest.raises(DataError, match="other data"):
        Loader(animals().map(is_dog), 4, order=ByClass()).load_state_dict(state)


def test_weights_and_bins_that_steps_make_are_followed():
    data = from_arrays(x=np.arange(8.0), weight=np.ones(8))
    binned = data.transform(T.Bucketize("x", (4,)))

    drawn = Loader(data.map(lambda s: {"weight": float(s["x"] == 5)}), 8, order=Weighted("weight"), fields="x")
    assert drawn.batch(0, 0).tolist() == [5] * 8
    assert sorted(x.tolist() for x in Loader(binned, 4, order=ByClass(column="x"), fields="x")) == [[0] * 4, [1] * 4]


def test_no_picture_is_opened_for_a_map_of_labels_or_of_pictures_alone(photos, tmp_path):
    for path in tmp_path.rglob("*.png"):
        path.write_bytes(b"")
    seen = []
    data = photos.map(lambda s: {"image": seen.append(s["image"])})

    assert data.classes == NAMES
    assert len(Loader(data, 18, order=ByClass())) == 4
    assert len(Loader(photos.map(is_dog), 18, order=ByClass())) == 2
    assert not seen


def test_a_map_of_both_pictures_and_labels_is_followed_class_by_class(photos):
    data = photos.map(lambda s: {"image": s["image"] / 255, "label": s["label"] // 3})

    assert sorted(batch.tolist() for batch in labels_of(data, order=ByClass())) == [[0] * 18, [1] * 6]
    assert data.classes is None


@pytest.mark.parametrize(
    "relabel",
    [
        lambda data: data.map(lambda s: {"label": int(s["image"].max() > 11)}),
        lambda data: data.map(lambda s: {"label": 0 if s["image"].max() == 13 else s["label"]}),
        lambda data: data.map(lambda s, rng: {"label": rng.integers(4)}, random=True),
    ],
    ids=["from pixels", "one picture", "at random"],
)
def test_labels_that_cannot_be_foreseen_are_refused_and_the_advice_works(relabel, photos):
    with pytest.raises(StokerError, match=r'with_columns\(original=data.column\("label"\)\)'):
        labels_of(relabel(photos), order=ByClass(), on_error="replace")

    kept = relabel(photos.with_columns(original=photos.column("label")))
    assert len(labels_of(kept, order=ByClass(column="original"))) == 4


def test_steps_count_the_classes_that_a_map_leaves():
    data = from_arrays(image=np.zeros((4, 2, 2, 1), np.uint8), label=[0, 1, 2, 2])
    data = data.cast(image=stoker.Image(), label=Plain(classes=["ant", "bee", "cat"]))
    merged = data.map(lambda sample: {"label": min(sample["label"], 1)})
    assert merged.transform(T.OneHot("label").fit(merged))[3]["label"].tolist() == [0, 1]
    assert merged.transform(T.MixUp(num_classes=2))[3]["label"].tolist() == [0, 1]
    assert T.ClassWeights().fit(merged).weights == pytest.approx((4 / 2, 4 / 6))

    spaced = data.map(lambda sample: {"label": 2 * min(sample["label"], 1)})
    assert spaced.transform(T.OneHot("label").fit(spaced))[1]["label"].tolist() == [0, 0, 1]

    doubled = stoker.concat(data, data.map(lambda sample: {"label": sample["label"] + 3}))
    assert T.OneHot("label").fit(doubled).width == len(T.ClassWeights().fit(doubled).weights) == 6
