"""Hugging Face datasets, built here. The library's own indexing gives the right values."""

import zipfile

import datasets
import numpy as np
import pytest
from datasets import Array2D, ClassLabel, Features, List, Value
from PIL import Image

import stoker
from stoker import ByClass, ByLength, DataError, Loader, SampleError, from_dataset
from stoker import transforms as T
from tests.readers.contract import ReaderContract
from tests.samples import assert_same, encoded, photo

COUNT = 12
FEATURES = Features(
    image=datasets.Image(),
    label=ClassLabel(names=["zebra", "ant", "owl"]),
    text=Value("string"),
    score=Value("float64"),
    tokens=List(Value("int32")),
    vector=List(Value("float32"), length=3),
    boxes=List(List(Value("float32"), length=4)),
    grid=Array2D((2, 3), "int16"),
    nested=List(List(Value("int64"))),
    words=List(Value("string")),
)


def row(n):
    return {
        "image": {"bytes": encoded(photo(24, 32, n)), "path": f"{n}.jpg"},
        "label": n % 3,
        "text": f"café {n}",
        "score": n / 3,
        "tokens": list(range(1, 1 + n * 5 % 7)),
        "vector": [n, n + 0.5, -n],
        "boxes": [[n, 1, 2, 3]] * (1 + n % 2),
        "grid": [[n, 1, 2], [3, 4, 5]],
        "nested": [[n, 1]] * (1 + n % 3),
        "words": ["a"] * (1 + n % 2),
    }


def table(rows=range(COUNT)):
    parts = [[row(n) for n in rows[start : start + 5]] for start in range(0, len(rows), 5)]
    return datasets.concatenate_datasets([datasets.Dataset.from_list(part, FEATURES) for part in parts])


def pictures(cells, **options):
    cells = [{"bytes": cell, "path": None} if isinstance(cell, bytes) else cell for cell in cells]
    return datasets.Dataset.from_dict({"image": cells}, Features(image=datasets.Image(**options)))


def on_disk(source, folder):
    source.save_to_disk(folder, num_shards=2)
    return datasets.load_from_disk(folder)


class TestHuggingFace(ReaderContract):
    @pytest.fixture(params=["mapped", "chosen"])
    def case(self, request, tmp_path):
        source = on_disk(table(), tmp_path) if request.param == "mapped" else table().shuffle(1).select(range(2, 11))
        return from_dataset(source), {name: [np.asarray(item[name]) for item in source] for name in FEATURES}


def test_features_give_kinds_and_classes():
    data = from_dataset(table())

    assert data.classes == ["zebra", "ant", "owl"]
    assert data.schema["image"] == stoker.Image((None, None, 3), "uint8")
    assert data.schema["tokens"] == stoker.Sequence((None,), "int32")
    assert data.schema["boxes"] == stoker.Sequence((None, 4), "float32")
    assert [data.schema[name].shape for name in ("vector", "grid")] == [(3,), (2, 3)]


def test_jpegs_go_through_the_native_decoder_and_lists_are_padded():
    data = from_dataset(table()).select("image", "tokens").transform(T.Resize((8, 8)))
    loader = Loader(data, 3, fields=("image", "tokens", "tokens_length"))

    (images, tokens, lengths), *_ = loader

    assert_same(images[1], np.asarray(table()[1]["image"].resize((8, 8), Image.Resampling.BILINEAR)))
    assert (tokens.tolist(), lengths.tolist()) == ([[0] * 5, [1, 2, 3, 4, 5], [1, 2, 3, 0, 0]], [0, 5, 3])
    assert loader.stats.decoded["native"] == COUNT


def test_orders_and_splits_decode_nothing():
    broken = [{"bytes": b"no picture", "path": None}] * COUNT
    source = table().remove_columns("image").add_column("image", broken).cast_column("image", datasets.Image())
    source = source.sort("score", reverse=True)
    data = from_dataset(source)

    assert data.column("text").tolist() == list(source["text"])
    assert [sorted(part.column("label")) for part in data.split(0.75, 0.25, stratify="label")][1] == [0, 1, 2]
    assert all(len(set(labels)) == 1 for labels in Loader(data, 4, order=ByClass(), fields="label"))
    lengths = sorted(map(len, source["tokens"]))
    by_length = Loader(data, 6, order=ByLength("tokens"), fields="tokens_length")
    assert sorted(sorted(batch.tolist()) for batch in by_length) == [lengths[:6], lengths[6:]]


@pytest.mark.parametrize("form", ["numpy", "torch"])
def test_a_format_chooses_columns_and_types(form):
    source = table().with_format(form, columns=["score", "tokens"])
    data = from_dataset(source)
    expected = {name: np.asarray(values[0]) for name, values in source[[1]].items()}
    source.reset_format()

    assert_same({name: np.asarray(value) for name, value in data[1].items()}, expected)


def test_a_transform_gets_whole_batches_and_labels_need_none():
    sizes = []

    def transform(batch):
        sizes.append(len(batch["label"]))
        return {"image": [picture.convert("L") for picture in batch["image"]], "label": batch["label"]}

    data = from_dataset(table().shuffle(0).with_transform(transform))
    sizes.clear()
    batches = list(Loader(data, 4, order=ByClass()))

    assert sizes == [4, 4, 4]
    assert data.classes == ["zebra", "ant", "owl"]
    first = table().shuffle(0)[int(batches[0]["index"][0])]
    assert_same(batches[0]["image"][0, ..., 0], np.asarray(first["image"].convert("L")))


def test_grey_pictures_stay_grey_unless_they_are_among_coloured_ones():
    grey, colour = encoded(photo(8, 8)[..., 0]), encoded(photo(8, 8))

    def channels(source):
        return Loader(from_dataset(source), 2, fields="image").batch(0, 0).shape[-1]

    assert channels(pictures([grey, grey])) == 1
    assert channels(pictures([grey, grey, colour]).select([1, 0])) == 3
    assert channels(pictures([grey, grey], mode="RGB")) == 3
    assert channels(pictures([grey, colour], mode="L")) == 1


def test_a_palette_picture_holds_its_numbers_as_the_library_gives_them():
    mask = Image.fromarray(np.uint8([[0, 1], [20, 255]]))
    mask.putpalette(photo(16, 16).tobytes())
    data = from_dataset(pictures([encoded(mask, "PNG")]))

    assert data[0]["image"][..., 0].tolist() == [[0, 1], [20, 255]]
    assert data.cast(image=stoker.Mask())[0]["image"].tolist() == [[0, 1], [20, 255]]


def test_pictures_may_be_files_or_lie_in_an_archive_and_a_bad_one_is_named(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(photo(8, 8), "PNG"))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "a.png", "a.png")
    data = from_dataset(pictures([f"{tmp_path}/a.png", f"zip://a.png::{tmp_path}/all.zip", f"{tmp_path}/b.png", None]))

    assert_same([data[0]["image"], data[1]["image"]], [photo(8, 8)] * 2)
    with pytest.raises(SampleError, match=r"b\.png \(row 2\)"):
        data[2]
    with pytest.raises(SampleError, match="no picture"):
        data[3]


def test_missing_and_nested_values():
    columns = {"count": [1, None], "text": [None, "a"], "ids": [None, [1]], "ragged": [[[1], [2, 3]], []]}
    data = from_dataset(datasets.Dataset.from_dict({**columns, "answer": [{"start": [1]}, {"start": []}]}))

    np.testing.assert_equal(data.column("count"), [1, np.nan])
    first = data[0]
    assert (first["text"], first["ids"].shape, first["ragged"]) == (None, (0,), [[1], [2, 3]])
    assert first["answer"] == {"start": [1]}


def test_a_state_follows_the_rows_and_not_the_folder(tmp_path):
    def loader(source):
        return Loader(from_dataset(source.select_columns(["image", "text"])), 2)

    state = loader(table().shuffle(0)).state_dict()

    loader(on_disk(table().shuffle(0), tmp_path)).load_state_dict(state)
    with pytest.raises(DataError, match="other data"):
        loader(table().shuffle(1)).load_state_dict(state)


def test_other_containers_are_explained():
    with pytest.raises(DataError, match=r"splits train, test\. Pass one"):
        from_dataset(datasets.DatasetDict(train=table(), test=table()))
    with pytest.raises(DataError, match="without streaming=True"):
        from_dataset(table().to_iterable_dataset())
    with pytest.raises(DataError, match="empty"):
        from_dataset(table().select([]))


def test_large_whole_numbers_with_gaps_stay_exact_numbers():
    source = datasets.Dataset.from_dict({"id": [2**60 + 1, None, 7]})

    assert [sample["id"] for sample in from_dataset(source)] == [2**60 + 1, None, 7]


def test_pictures_with_and_without_transparency_share_a_batch():
    pictures = [Image.new("L", (1, 1), 5), Image.new("RGBA", (1, 1), (1, 2, 3, 255))]
    source = datasets.Dataset.from_dict({"image": pictures}, Features(image=datasets.Image()))

    assert Loader(from_dataset(source), 2, fields="image").batch(0, 0).tolist() == [[[[5, 5, 5]]], [[[1, 2, 3]]]]


def test_a_missing_array_in_a_list_is_nan_or_refused():
    def frames(dtype):
        features = datasets.Features(frames=datasets.List(datasets.Array2D((1, 2), dtype)))
        return from_dataset(datasets.Dataset.from_dict({"frames": [[[[7, 8]], None], [None]]}, features))

    np.testing.assert_equal(frames("float32")[0]["frames"], [[[7, 8]], [[np.nan, np.nan]]])
    np.testing.assert_equal(frames("float32")[1]["frames"], [[[np.nan, np.nan]]])
    with pytest.raises(stoker.StokerError, match="missing value in a list of whole numbers"):
        frames("int64")[0]
