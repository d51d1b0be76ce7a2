import pickle

import numpy as np
import pytest

from stoker import ByClass, Loader, SampleError, StokerWarning, Weighted, from_arrays, read_images
from stoker import transforms as T
from stoker.core.errors import Refusal
from tests.samples import assert_same, write_classes

DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10]),
    "empty": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "text": lambda path: path.write_text("<html>Not found</html>"),
}


@pytest.fixture(params=DAMAGE)
def damaged(request, tmp_path):
    """Eight pictures, of which row 5 is bad."""
    data = read_images(write_classes(tmp_path, {"a": 4, "b": 4})).transform(T.RandomResizedCrop(8))
    DAMAGE[request.param](tmp_path / "b" / "001.jpg")
    return data


def fussy(sample):
    return {"y": 1 // int(sample["x"])}


@pytest.mark.parametrize("workers", [0, 3])
def test_the_error_names_the_file_the_row_and_the_step(damaged, tmp_path, workers):
    batches = iter(Loader(damaged, 4, workers=workers))
    next(batches)

    with pytest.raises(SampleError, match=r"b/001\.jpg \(row 5\) in batch 1 of epoch 0") as caught:
        next(batches)

    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.index) == (str(tmp_path / "b" / "001.jpg"), 5)
    assert error.step in ("read", "decode")


def test_replace_keeps_the_slot_and_lists_the_failure_once(damaged):
    loader = Loader(damaged, 4, on_error="replace")

    epochs = [list(loader) for _ in range(3)]

    assert all(
        [batch["valid"].tolist() for batch in batches] == [[True] * 4, [True, False, True, True]] for batches in epochs
    )
    assert [error.index for error in loader.errors] == [5]
    assert loader.stats.samples == 21
    last = epochs[0][1]
    assert last["path"][1] == damaged.column("path")[last["index"][1]] != "b/001.jpg"
    assert_same(last["image"][2], damaged[6]["image"])


def test_substitutes_keep_the_class_and_do_not_depend_on_workers_or_ranks(damaged):
    for seed in range(5):
        options = {"order": ByClass(), "seed": seed, "on_error": "replace"}
        alone = list(Loader(damaged, 4, workers=0, **options))
        halves = zip(*(Loader(damaged, 2, rank=r, world_size=2, workers=2, **options) for r in (0, 1)), strict=True)

        assert all(len(set(batch["label"])) == 1 for batch in alone)
        assert_same([np.concatenate([a["image"], b["image"]]) for a, b in halves], [batch["image"] for batch in alone])


def test_a_row_that_the_order_leaves_out_is_no_substitute():
    data = from_arrays(x=range(20), weight=[1, 1] + [0] * 18).map(fussy)

    (batch,) = Loader(data, 20, order=Weighted("weight"), on_error="replace")

    assert (batch["x"].tolist(), batch["valid"].all()) == ([1] * 20, False)


def test_a_substitute_without_valid_warns():
    with pytest.warns(StokerWarning, match="loader.errors"):
        list(Loader(from_arrays(x=[1, 0]).map(fussy), 2, on_error="replace", fields="y"))


def test_replace_gives_up_past_max_errors():
    data = from_arrays(x=[0, 1] * 3).map(fussy)

    assert len(list(Loader(data, 2, on_error="replace", max_errors=3))) == 3
    with pytest.raises(SampleError, match="max_errors=2"):
        list(Loader(data, 2, on_error="replace", max_errors=2))


def test_a_class_with_no_good_sample_cannot_be_replaced():
    data = from_arrays(x=[0, 0, 1], label=[0, 0, 1]).map(fussy)

    with pytest.raises(SampleError, match="No sample of its class"):
        list(Loader(data, 2, order=ByClass(), on_error="replace"))


def test_the_users_exception_is_the_cause():
    with pytest.raises(SampleError, match=r"map\(fussy\) failed on row 37") as caught:
        list(Loader(from_arrays(x=np.arange(64) - 37).map(fussy), 64, workers=4))

    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_stop_iteration_in_a_function_does_not_end_the_epoch_quietly():
    with pytest.raises(SampleError, match="StopIteration"):
        list(Loader(from_arrays(x=[1]).map(lambda s: next(iter([]))), workers=0))


@pytest.mark.parametrize("on_error", ["raise", "replace"])
def test_a_failure_of_the_whole_batch_blames_no_row(on_error):
    data = from_arrays(x=range(4)).map_batch(lambda batch: {"y": batch["x"].reshape(1)})

    with pytest.raises(SampleError, match=r"map_batch\(<lambda>\) failed in batch 0") as caught:
        list(Loader(data, 4, on_error=on_error))
    assert caught.value.index is None


def test_replace_never_hides_a_refusal():
    def refusing(sample):
        if sample["x"] == 2:
            raise Refusal("this has two meanings.")
        return {}

    with pytest.raises(SampleError, match="two meanings"):
        list(Loader(from_arrays(x=range(4)).map(refusing), 4, on_error="replace"))
