"""Steps, written outside the package, that ask for further rows of the dataset."""

from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.columns.deferred import Deferred, realized
from stoker.train.exporting.tracing import trace
from tests.samples import assert_same

COUNT = 24


@dataclass(frozen=True)
class Mosaic:
    """Lays three other images of the same size around each. `ids` tells which."""

    deferred: bool = False

    def bind(self, schema):
        def run(batch, keys, others):
            assert all(isinstance(other["image"], Deferred) == self.deferred for other in others)
            a, b, c, d = (realized(part["image"]) for part in (batch, *others))
            image = np.concatenate([np.concatenate([a, b], 2), np.concatenate([c, d], 2)], 1)
            return {"image": image, "ids": np.stack([part["ids"][:, 0] for part in (batch, *others)], 1)}

        writes = {"image": stoker.Image((None, None, 3), "uint8"), "ids": stoker.Plain((4,), "int64")}
        return stoker.Action(run, ("image", "ids"), writes, further=3, deferred=self.deferred)


@dataclass(frozen=True)
class Partner:
    """Puts the `x` of another row in the column `into`: of the row that the column `by` names, or else of any."""

    into: str = "other"
    by: str | None = None

    def bind(self, schema):
        return stoker.Action(
            lambda batch, keys, others: {self.into: others[0]["x"]},
            (self.by or "x",),
            {self.into: schema["x"]},
            further=(lambda batch, keys, length: [batch[self.by]]) if self.by else 1,
            further_reads=("x",),
        )


class Jitter:
    """Adds less than one to `x`."""

    def bind(self, schema):
        def run(batch, keys):
            return {"x": batch["x"] + (keys % 999_983 + 1) / 1e6}

        return stoker.Action(run, ("x",), {"x": schema["x"]}, random=True)


def numbers(count=COUNT):
    rows = np.arange(count)
    return stoker.from_arrays(x=rows.astype(float), other=np.full(count, -1.0), next=(rows + 1) % count, label=rows % 2)


@pytest.fixture
def images(tmp_path):
    """Image i is filled with 10 * i."""
    for row in range(COUNT):
        Image.new("RGB", (6, 6), (10 * row,) * 3).save(tmp_path / f"{row:02}.png")
    return stoker.read_images(tmp_path).with_columns(ids=np.arange(COUNT)[:, None].repeat(4, 1)).select("image", "ids")


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0] if name != "valid"}


@pytest.mark.parametrize("deferred", [False, True])
def test_further_rows_come_through_the_earlier_steps(images, deferred):
    batch = joined(stoker.Loader(images.transform(T.Resize((2, 2)), Mosaic(deferred)), 5))

    assert batch["image"].shape == (COUNT, 4, 4, 3)
    assert batch["ids"][:, 0].tolist() == list(range(COUNT))
    assert (batch["image"][:, ::2, ::2, 0].reshape(COUNT, 4) == 10 * batch["ids"]).all()


def test_they_are_drawn_evenly_from_the_dataset_and_anew_for_each_epoch_seed_and_step():
    data = numbers(4000).transform(Partner(), Partner("second"))
    loader = stoker.Loader(data, 8)

    first, second, reseeded = joined(loader), joined(loader), joined(stoker.Loader(data, 8, seed=1))

    assert np.bincount(first["other"].astype(int) // 1000) == pytest.approx([1000] * 4, abs=120)
    for rival in (first["x"], first["second"], second["other"], reseeded["other"]):
        assert (first["other"] == rival).mean() < 0.005


def test_a_further_row_has_random_draws_of_its_own():
    data = numbers().with_columns(next=np.zeros(COUNT, int)).transform(Jitter(), Partner(by="next"))

    batch = joined(stoker.Loader(data, 5))

    assert (batch["other"].astype(int) == 0).all()
    assert len({*batch["other"], batch["x"][0]}) == COUNT + 1


PIPELINES = {
    "plain": (Jitter(), Partner("x"), Jitter(), Partner()),
    "nested": (Jitter(), T.RandomApply([Jitter(), Partner("x"), T.RandomChoice([Partner(), Jitter()])], 0.8)),
}


@pytest.mark.parametrize("steps", PIPELINES.values(), ids=PIPELINES)
def test_the_result_is_the_same_however_it_is_loaded(steps):
    data = numbers().transform(*steps)

    def loader(size, **options):
        return stoker.Loader(data, size, shuffle=True, seed=3, **options)

    expected = joined(loader(COUNT, workers=0))
    ranks = [loader(2, rank=rank, world_size=3) for rank in range(3)]
    stopped, resumed = loader(4), loader(4)
    batches = iter(stopped)
    before = [next(batches), next(batches)]
    resumed.load_state_dict(stopped.state_dict())

    assert_same(joined(loader(1)), expected)
    assert_same(joined(loader(5, workers=3)), expected)
    assert_same(joined(loader(6, workers=1, executor="processes")), expected)
    assert_same(joined([*before, *resumed]), expected)
    assert sorted(np.concatenate([joined(rank)["other"] for rank in ranks])) == sorted(expected["other"])
    assert_same(np.concatenate(list(loader(7, fields="other"))), expected["other"])


def test_inside_random_apply_they_pass_the_steps_before_it_there_and_are_read_only_where_needed():
    read = []
    data = numbers(400).map_batch(lambda batch: read.extend(batch["x"]) or {}, reads="x").select("x", "other", "next")
    shift = T.MinMax("x", (1000, 1001), low=0, high=1)
    data = data.transform(T.Cast(["x", "other"]), T.RandomApply([shift, Partner(by="next")], 0.25))
    data[0]
    read.clear()

    batch = joined(stoker.Loader(data, 16, workers=0))

    applied = batch["x"] >= 1000
    assert 70 < applied.sum() < 130
    assert (batch["other"] == np.where(applied, 1000 + batch["next"], -1)).all()
    assert len(read) == 400 + applied.sum()


@pytest.mark.parametrize(
    "step", [Mosaic(), Mosaic(deferred=True), T.RandomApply([T.Resize((2, 2)), Mosaic(deferred=True)], 1)]
)
def test_a_failure_names_the_further_row_and_its_file(images, tmp_path, step):
    data = stoker.concat(images.head(2).transform(step), images.transform(step))
    row, further = next((row, ids[1]) for row in range(2, COUNT) if (ids := data[row]["ids"])[1] > max(1, ids[0]))
    (tmp_path / f"{further:02}.png").write_bytes(b"damaged")

    with pytest.raises(stoker.SampleError) as caught:
        data[row]

    assert (caught.value.index, caught.value.file) == (further + 2, str(tmp_path / f"{further:02}.png"))
    assert f"(row {further + 2}), which Mosaic asked for with {tmp_path}/{row - 2:02}.png (row {row})" in str(
        caught.value
    )


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_loader_names_the_further_row_too(images, tmp_path, executor):
    data = images.transform(T.Resize((2, 2)), Mosaic(deferred=True))
    further = max(data[0]["ids"])
    (tmp_path / f"{further:02}.png").write_bytes(b"damaged")

    with pytest.raises(stoker.SampleError, match=r"Mosaic asked for with .*00.png \(row 0\) in batch 0") as caught:
        next(iter(stoker.Loader(data, 4, workers=1, executor=executor)))

    assert (caught.value.index, caught.value.file) == (further, str(tmp_path / f"{further:02}.png"))


def test_a_fault_of_the_step_itself_names_the_sample():
    data = numbers().with_columns(next=np.arange(COUNT) + 1).transform(Partner(by="next"))

    with pytest.raises(stoker.SampleError, match=r"(?s)Partner failed on row 23.*row 24, and the dataset has 24 rows"):
        list(stoker.Loader(data, 8))


@pytest.mark.filterwarnings("ignore::stoker.StokerWarning")
@pytest.mark.parametrize("deferred", [False, True])
def test_a_sample_with_a_damaged_further_row_is_replaced(images, tmp_path, deferred):
    data = images.transform(Mosaic(deferred))
    sound = joined(stoker.Loader(data, 8))["ids"]
    damaged = sound[0, 1]
    (tmp_path / f"{damaged:02}.png").write_bytes(b"damaged")

    ids, again = (joined(stoker.Loader(data, size, on_error="replace"))["ids"] for size in (8, 3))

    untouched = (sound != damaged).all(axis=1)
    assert damaged not in ids
    assert ids[untouched].tolist() == sound[untouched].tolist()
    assert ids.tolist() == again.tolist()


@pytest.mark.parametrize("step", [Partner(by="next"), T.RandomApply([Partner()])])
@pytest.mark.parametrize(
    ("method", "arguments"),
    [("subset", [[0]]), ("head", [2]), ("filter", [bool]), ("split", [0.5, 0.5]), ("folds", [])],
)
def test_rows_cannot_be_left_out_afterwards(step, method, arguments):
    data = stoker.concat(numbers(), numbers().transform(step)).rename(x="y")

    with pytest.raises(stoker.DataError, match=f"{method} cannot follow .* Call {method} first"):
        getattr(data, method)(*arguments)


def test_a_part_of_a_split_or_of_a_concat_gets_only_its_own_rows():
    parts = numbers(200).split(0.5, 0.5)

    batch = joined(stoker.Loader(stoker.concat(*(part.transform(Partner()) for part in parts)), 16))

    assert set(batch["other"][:100]) <= set(parts[0].column("x"))
    assert set(batch["other"][100:]) <= set(parts[1].column("x"))


def test_one_sample_a_scan_and_a_fit_see_what_a_loader_gives():
    data = numbers().transform(Jitter(), Partner())

    expected = joined(stoker.Loader(data, 5))["other"]

    assert [sample["other"] for sample in data] == joined(data.scan("other"))["other"].tolist() == expected.tolist()
    assert T.fit(data, T.Standardize("other"))[0].mean["other"] == pytest.approx(expected.mean())


def test_an_order_follows_a_column_that_the_step_leaves_alone():
    plain, paired = (
        stoker.Loader(data, 8, order=stoker.Balanced()) for data in (numbers(), numbers().transform(Partner()))
    )

    assert joined(paired)["x"].tolist() == joined(plain)["x"].tolist()


def test_a_cache_keeps_rows_that_a_column_names_and_refuses_random_ones():
    cached = numbers().transform(Partner(by="next")).cache(version=1)

    for _ in range(2):
        assert joined(stoker.Loader(cached, 5, shuffle=True))["other"].sum() == sum(range(COUNT))
    assert [sample["other"] for sample in cached] == [*range(1, COUNT), 0]
    with pytest.raises(stoker.DataError, match="after a random step"):
        numbers().transform(Partner()).cache(version=1)


def test_export_refuses_it_only_if_the_model_takes_what_it_makes():
    root = numbers().transform(Partner(by="next")).tree.root

    assert list(trace(root, frozenset(["x"]), [0]).recipe.columns) == ["x"]
    with pytest.raises(stoker.StokerError, match=r"cannot export Partner.*asks for further rows"):
        trace(root, frozenset(["other"]), [0])
