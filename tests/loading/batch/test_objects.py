import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.loading.detection.scenes import BOXES, painted, scenes


def named():
    data = (
        scenes(further=True).with_columns(names=[["tom", "rex"], [], ["max"]]).cast(names=stoker.PerObject(dtype=str))
    )
    return data.transform(T.Resize((40, 100)))


@pytest.mark.parametrize("to", ["numpy", "torch", "jax"])
def test_objects_are_padded_like_sequences(to):
    batch = stoker.Loader(named(), 2, to=to).batch(0, 0)

    assert batch["boxes"].tolist() == [BOXES[0], [[0] * 4] * 2]
    np.testing.assert_array_equal(batch["masks"], [painted(0), 0 * painted(0)])
    assert batch["names"] == [["tom", "rex"], ["", ""]]
    assert {tuple(batch[f"{name}_length"].tolist()) for name in ("boxes", "masks", "keypoints", "names")} == {(2, 0)}


@pytest.mark.parametrize("pad", [stoker.Pad(length=5), stoker.Pad(-1, length=1, truncate=True)])
def test_a_length_for_the_boxes_holds_for_all_columns_of_their_objects(pad):
    for batch in stoker.Loader(named(), 1, collate={"boxes": pad}):
        shapes = [np.shape(batch[name])[1:] for name in ("boxes", "labels", "masks", "keypoints", "names")]
        assert shapes == [(pad.length, *rest) for rest in [(4,), (), (40, 100), (2, 3), ()]]
        assert batch["boxes_length"] == batch["labels_length"]


def test_free_form_values_of_objects_stay_lists():
    data = named().with_columns(notes=[[{"a": 1}, {}], [], [{}]]).cast(notes=stoker.PerObject(dtype=object))

    assert stoker.Loader(data, 2, collate={"boxes": stoker.Pad(length=5)}).batch(0, 0)["notes"] == [[{"a": 1}, {}], []]


def test_tensorflow_takes_batches_with_any_number_of_objects():
    fields = {name: name for name in ("boxes", "labels", "masks", "keypoints", "names", "boxes_length")}

    free, fixed = (
        stoker.tensorflow.as_dataset(stoker.Loader(named(), 1, fields=fields, collate=collate))
        for collate in (None, {"boxes": stoker.Pad(length=5)})
    )

    assert [batch["names"].numpy().tolist() for batch in free] == [[[b"tom", b"rex"]], [[]], [[b"max"]]]
    assert {tuple(batch["masks"].shape) for batch in fixed} == {(1, 5, 40, 100)}
    assert fixed.element_spec["labels"].shape.as_list() == [None, 5]
    with pytest.raises(ValueError, match="Name the columns"):
        stoker.tensorflow.as_dataset(stoker.Loader(named(), fields=stoker.Detection("yolo")))
