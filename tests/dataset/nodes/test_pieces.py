import json
import pickle

import h5py
import numpy as np
import pytest

import stoker
from stoker import DataError, Dataset, Loader, Plain, StokerWarning, from_arrays, read_table
from tests.readers.contract import ReaderContract

SIGNALS = [np.arange(2 * n).reshape(n, 2) + 100 * n for n in (9, 4, 8)]


class Recordings:
    """A source that gives slices, and fails if a whole recording is asked for."""

    def __init__(self):
        self.schema = {"signal": Plain((None, 2), "int64")}

    def __len__(self):
        return len(SIGNALS)

    def read(self, rows, names):
        raise AssertionError("read a whole recording")

    def shapes(self, name):
        return np.array([signal.shape for signal in SIGNALS])

    def read_slices(self, name, rows, axis, starts, length):
        assert name == "signal"
        return np.stack([SIGNALS[r].take(range(s, s + length), axis) for r, s in zip(rows, starts, strict=True)])


def slices(rows, length, stride):
    return [SIGNALS[row][at : at + length] for row in rows for at in range(0, len(SIGNALS[row]) - length + 1, stride)]


class TestContract(ReaderContract):
    @pytest.fixture(params=["sliced", "in memory", "spread"])
    def case(self, request):
        if request.param == "spread":
            expected = {"row": list(np.concatenate(SIGNALS)), "signal": [s for s in SIGNALS for _ in s]}
            return from_arrays(signal=SIGNALS).spread("signal", into="row"), expected
        data = Dataset(Recordings()) if request.param == "sliced" else from_arrays(signal=SIGNALS)
        data = data.with_columns(name=list("abc")).segments("signal", 4, stride=2, axis=0)
        return data, {"signal": slices(range(3), 4, 2), "name": list("aaabccc")}


def test_only_the_slice_is_read_through_other_methods():
    named = (
        Dataset(Recordings()).with_columns(path=["a.h5", "b.h5", "c.h5"]).rename(signal="x").cast(x=stoker.Sequence())
    )
    joined = named.join({"file": ["c", "b", "a"], "n": [2, 1, 0]}, on="file").cast(n=Plain(dtype="float32"))

    data = stoker.concat(joined.subset([2]), joined.subset([0, 1])).select("x", "n").segments("x", 4, axis=-2)

    (batch,) = Loader(data, 5, shuffle=True)
    np.testing.assert_array_equal(batch["x"], np.stack(slices([2, 0, 1], 4, 4))[batch["index"]])
    assert data.column("n").tolist() == [2, 2, 0, 0, 1]
    assert data.schema["x"] == Plain((4, 2), "int64")
    assert data.tree.root.notes() == ["Left out 1 last values of 'x' that fill no segment."]


def test_segments_follow_the_steps_before_them():
    doubled = from_arrays(x=np.arange(8).reshape(2, 4)).map(lambda sample: {"x": 2 * sample["x"]})

    with pytest.raises(DataError, match="sizes of 'x' are not known"):
        doubled.segments("x", 2)
    data = doubled.cast(x=Plain((4,))).segments("x", 2)

    assert [sample["x"].tolist() for sample in data] == [[0, 2], [4, 6], [8, 10], [12, 14]]


def test_a_sample_that_is_too_short_warns_and_a_wrong_axis_raises():
    data = from_arrays(x=SIGNALS, n=[1, 2, 3])

    with pytest.warns(StokerWarning, match="1 samples are shorter than 5 in 'x'.* row 1"):
        assert data.segments("x", 5, axis=0).column("x").tolist() == [s.tolist() for s in slices([0, 2], 5, 5)]
    with pytest.raises(DataError, match="at most 2 long on axis -1"):
        data.segments("x", 4)
    with pytest.raises(DataError, match="use windows"):
        data.segments("n", 4)


def test_rows_that_share_values_are_not_split_by_row():
    data = from_arrays(x=SIGNALS)

    assert len(data.segments("x", 2, axis=0).split(0.5, 0.5)) == 2
    for shared in (data.segments("x", 2, stride=1, axis=0), data.spread("x", into="row")):
        with pytest.raises(DataError, match="group="):
            shared.split(0.5, 0.5)


def test_a_sample_a_caption_is_padded_and_keeps_all_of_its_images_captions(tmp_path):
    captions = [[list(range(1, 2 + (image + n) % 4)) for n in range(5)] for image in range(3)]
    (tmp_path / "captions.json").write_text(json.dumps(captions))
    with h5py.File(tmp_path / "images.h5", "w") as file:
        file["image"] = np.arange(3, dtype=np.uint8).repeat(12).reshape(3, 2, 2, 3)
    images = stoker.read_hdf5(tmp_path / "images.h5")
    listed = images.with_columns(captions=read_table(tmp_path / "captions.json").column("value"))

    data = listed.spread("captions", into="caption").cast(caption=stoker.Sequence())

    (batch,) = Loader(pickle.loads(pickle.dumps(data)), 15, shuffle=True)
    for slot, row in enumerate(batch["index"].tolist()):
        caption = captions[row // 5][row % 5]
        assert batch["image"][slot].max() == row // 5
        assert batch["caption"][slot].tolist() == caption + [0] * (4 - len(caption))
        assert batch["caption_length"][slot] == len(caption)
        assert batch["captions"][slot] == captions[row // 5]


def test_text_is_spread_and_an_empty_list_warns():
    table = read_table({"all": [["a", "b"], [], ["c"]]})

    with pytest.warns(StokerWarning, match="1 samples have an empty list"):
        data = table.spread("all", into="one")

    assert list(data) == [{"all": ["a", "b"], "one": "a"}, {"all": ["a", "b"], "one": "b"}, {"all": ["c"], "one": "c"}]
    assert data.column("one").tolist() == ["a", "b", "c"]


def test_recordings_in_hdf5_give_their_slices_and_their_labels(tmp_path):
    recordings = np.random.default_rng(0).random((2, 48_000, 16), np.float32)
    for name, recording in zip("ab", recordings, strict=True):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["x"] = recording
    files = stoker.read_hdf5(tmp_path, sample="file").join({"file": ["b", "a"], "label": [1, 0]}, on="file")

    ((pieces, labels),) = Loader(files.segments("x", 3200, axis=0), 30, fields=("x", "label"))

    np.testing.assert_array_equal(pieces, recordings.reshape(30, 3200, 16), strict=True)
    assert labels.tolist() == [0] * 15 + [1] * 15


def test_a_state_from_as_many_other_segments_is_refused():
    data = from_arrays(x=np.zeros((3, 8)))
    state = Loader(data.segments("x", 4)).state_dict()

    with pytest.raises(DataError, match="has as many"):
        Loader(data.segments("x", 5, stride=3)).load_state_dict(state)


@pytest.mark.parametrize("room", [0, 40_000, 1 << 28])
def test_segments_after_a_step_make_each_signal_once_an_epoch_if_there_is_room(room, monkeypatch):
    monkeypatch.setattr("stoker.dataset.nodes.step_memo._WAITING_BYTES", room)
    x, made = np.arange(12_000, dtype="float32").reshape(6, -1), []
    data = stoker.from_arrays(x=x, y=np.arange(6))
    takers = data.tree.sources()[0]._takers
    monkeypatch.setitem(takers, "x", lambda rows: made.extend(rows) or x[rows])
    segments = data.transform(stoker.transforms.Cast("x", "float64")).segments("x", 100)
    loader = stoker.Loader(segments, 8, shuffle=True, workers=0)

    for _ in range(2):
        made.clear()
        for batch in loader:
            assert np.array_equal(batch["x"], x.reshape(-1, 100)[batch["index"]])
            assert np.array_equal(batch["y"], batch["index"] // 20)
        assert (len(made) == 6) == (room > x.size * 8)
        x += 1
