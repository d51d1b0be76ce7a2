"""Habits that a program brings from torch's loader."""

import inspect
import threading
from contextlib import nullcontext

import pytest
from torch.utils.data import DataLoader

from stoker import Loader, SampleError, StokerError, from_arrays, from_dataset
from stoker.loading.plan import cursor

NUMBERS = from_arrays(x=range(12))
WORKERS = [{"workers": 0}, {"workers": 2}, {"workers": 1, "executor": "processes"}]


def failing(rows, error=ValueError):
    class Numbers:
        def __len__(self):
            return 12

        def __getitem__(self, row):
            if row in rows:
                raise error(f"row {row}")
            return {"x": row}

    return Numbers()


def going_on(loop, errors):
    seen = []
    while len(seen) < 20:
        try:
            seen.append(next(loop)["x"].tolist())
        except StopIteration:
            break
        except errors:
            seen.append("failed")
    return seen


@pytest.mark.parametrize("options", WORKERS, ids=str)
@pytest.mark.parametrize("rows", [{5}, {1, 2, 11}], ids=str)
def test_after_an_error_the_rest_of_the_epoch_follows_as_in_torch(rows, options):
    with Loader(from_dataset(failing(rows)), 2, **options) as loader:
        assert going_on(iter(loader), SampleError) == going_on(iter(DataLoader(failing(rows), 2)), ValueError)
        assert (loader.epoch, loader.state_dict()["epoch"], loader.state_dict()["position"]) == (1, 1, 0)


def test_a_failed_batch_counts_only_if_the_caller_goes_on_and_no_thread_waits_for_that():
    loader, threads = Loader(from_dataset(failing({5})), 2, workers=2), threading.active_count()
    loop = iter(loader)
    with pytest.raises(SampleError):
        list(loop)

    assert (loader.state_dict()["position"], threading.active_count()) == (4, threads)
    assert (next(loop)["x"].tolist(), loader.state_dict()["position"]) == ([6, 7], 8)
    loop.close()
    assert (list(loop), threading.active_count()) == ([], threads)


def test_ctrl_c_loses_no_batch():
    rows = {5}
    loop = iter(Loader(from_dataset(failing(rows, KeyboardInterrupt)), 4, workers=0, fields="x"))
    next(loop)
    with pytest.raises(KeyboardInterrupt):
        next(loop)
    rows.clear()

    assert [x for batch in loop for x in batch] == list(range(4, 12))


@pytest.mark.filterwarnings("ignore:next.iter.loader.. only looks")
class TestPeeking:
    def test_training_on_peeks_at_a_shuffled_loader_is_refused(self):
        loader = Loader(NUMBERS, 2, shuffle=True)
        with pytest.raises(StokerError, match="keep one iterator"):
            [next(iter(loader)) for _ in range(40)]

    @pytest.mark.parametrize("every", [1, 5, 10, 25])
    def test_peeks_beside_another_loop_are_refused_only_if_they_keep_pace_with_it(self, every):
        beside, train = Loader(NUMBERS, 2, shuffle=True), Loader(from_arrays(x=range(3000)), 3)

        with pytest.raises(StokerError, match="keep one iterator") if every < 10 else nullcontext():
            assert len([next(iter(beside)) for n, _ in enumerate(train) if n % every == 0]) == 1000 // every

    def test_peeks_at_rows_in_order_are_what_torch_gives(self):
        loader = Loader(NUMBERS, 2, fields="x")

        assert [next(iter(loader)).tolist() for _ in range(40)] == [[0, 1]] * 40

    @pytest.mark.parametrize("between", ["an epoch", "a minute"])
    def test_peeks_now_and_then_are_not(self, between, monkeypatch):
        loader, train, now = Loader(NUMBERS, 2, shuffle=True, fields="x"), Loader(NUMBERS, 4), 0
        monkeypatch.setattr(cursor, "monotonic", lambda: now)
        for _ in range(40):
            assert next(iter(loader)).tolist() == loader.batch(0, 0).tolist()
            if between == "an epoch":
                list(train)
            else:
                now += 60


@pytest.mark.parametrize(
    ("argument", "ours"),
    [
        ("sampler", "order="),
        ("num_workers", "Pass workers="),
        ("drop_last", 'remainder="drop"'),
        ("collate_fn", "collate={"),
        ("pin_memory", 'device="auto"'),
    ],
)
def test_torchs_arguments_name_stokers(argument, ours):
    with pytest.raises(TypeError) as error:
        Loader(NUMBERS, 2, **{argument: None}, generator=None)

    assert ours in str(error.value)
    assert "seed=" in str(error.value)
    assert argument not in inspect.signature(Loader).parameters
