import numpy as np
import pytest
import torch

import stoker
from stoker import transforms as T
from stoker.previewing import preview

# Row n is a plain picture of the grey 10 * n.
GREYS = stoker.from_arrays(image=np.broadcast_to(np.arange(0, 240, 10, "uint8")[:, None, None, None], (24, 8, 8, 3)))
GREYS = GREYS.cast(image=stoker.Image())


def rows_shown(sheet, batches):
    pixels = np.asarray(sheet)[..., 0]
    return (pixels[100 :: len(pixels) // batches, 90::180] // 10).tolist()


def test_a_loader_shows_what_its_next_epoch_begins_with_and_keeps_its_place():
    data = GREYS.transform(T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    loader = stoker.Loader(data, 12, shuffle=True, seed=3, to="torch", fields=("image", "index"))
    loader.set_epoch(2)
    state = loader.state_dict()

    sheet = stoker.preview(loader)

    assert loader.state_dict() == state
    assert rows_shown(sheet, 2) == [index[:8].tolist() for _, index in loader]
    assert sheet._repr_png_().startswith(b"\x89PNG")


def test_a_loader_is_shown_with_its_own_fields_and_layout(monkeypatch):
    data = GREYS.with_columns(label=[7] * 24, caption=[f"grey {row}" for row in range(24)])
    monkeypatch.setattr(preview, "draw_sheet", lambda rows, *_: rows)

    (heading, tiles), _ = stoker.preview(stoker.Loader(data, 12, to="torch", fields=("image", "caption")))

    assert heading.startswith("batch 0: (12, 3, 8, 8) uint8")
    assert [tile.label for tile in tiles[:2]] == ["grey 0", "grey 1"]


def test_a_dataset_is_shuffled_by_the_seed():
    first, second = (rows_shown(stoker.preview(GREYS, batches=3, seed=seed), 3) for seed in (None, 1))

    assert sorted(np.ravel(first)) == list(range(24))
    assert first != second


def test_tensors_of_a_torch_dataset_are_shown_when_their_column_is_named():
    items = [{"x": torch.full((3, 8, 8), 0.2)}] * 8

    with pytest.raises(stoker.DataError, match="column="):
        stoker.preview(stoker.from_dataset(items))
    assert np.asarray(stoker.preview(stoker.from_dataset(items), column="x"))[100, 90].tolist() == [51] * 3
    with pytest.raises(TypeError, match="from_dataset"):
        stoker.preview(items)
