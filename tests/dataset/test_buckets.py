import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.dataset import buckets
from tests.samples import photo

SIZES = [(16, 16), (12, 24), (24, 12)]
SHAPES, BUCKETS = [(40, 90), (50, 48), (70, 20), (30, 45), (9, 9)] * 8, [1, 0, 2, 1, 0] * 8


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name in ("images", "masks"):
        (root / name).mkdir()
    for row, shape in enumerate(SHAPES):
        left = np.broadcast_to(np.arange(shape[1]) < shape[1] // 2, shape).astype("uint8")
        Image.fromarray(255 * left).save(root / f"images/{row:02}.png")
        Image.fromarray(left).save(root / f"masks/{row:02}.png")
    return root


@pytest.mark.parametrize("sizes", [True, False])
def test_every_batch_has_one_size_and_masks_follow(folder, sizes):
    data = stoker.read_images(folder / "images", folder / "masks", sizes=sizes).bucket(SIZES)

    batches = list(stoker.Loader(data, 6, order=stoker.ByClass(column="bucket")))

    assert data.column("bucket").tolist() == BUCKETS
    assert sorted(row for batch in batches for row in batch["index"]) == list(range(40))
    for batch in batches:
        assert {SIZES[BUCKETS[row]] for row in batch["index"]} == {batch["image"].shape[1:3]}
        grey = batch["image"][..., 0]
        assert (grey[batch["mask"] == 1] > 100).all() and (grey[batch["mask"] == 0] < 155).all()


def test_with_known_sizes_only_a_few_files_are_read(folder, monkeypatch):
    read, measured = [], buckets._measured
    monkeypatch.setattr(buckets, "_measured", lambda node, name: read.append(node.length) or measured(node, name))

    stoker.read_images(folder / "images", sizes=True).bucket(SIZES)

    assert sum(read) <= 16


def test_sizes_that_an_earlier_transform_has_outdated_are_not_used(folder):
    data = stoker.read_images(folder / "images", sizes=True).transform(T.Resize((40, 18))).bucket(SIZES)

    assert set(data.column("bucket")) == {2}


def test_a_dataset_without_images_and_a_second_call_are_refused():
    once = stoker.from_arrays(image=[photo(8, 8)]).cast(image=stoker.Image()).bucket(SIZES)

    with pytest.raises(stoker.DataError, match="'bucket' already"):
        once.bucket(SIZES)
    with pytest.raises(stoker.DataError, match="column of images"):
        stoker.from_arrays(x=[1]).bucket(SIZES)
