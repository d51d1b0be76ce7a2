"""Lists of numbers and long texts are read from where the index says that they lie."""

import gzip
import shutil

import numpy as np
import pytest

from stoker import Loader, read_tfrecord
from stoker.readers.tfrecord import source
from tests.readers.tfrecord.by_hand import records


def read_back(folder, shards):
    for number, rows in enumerate(shards):
        (folder / f"{number}.tfrecord").write_bytes(records(rows))
    data = read_tfrecord(folder, missing="keep")
    (batch,) = Loader(data, len(data), collate=dict.fromkeys(data.schema, list), shuffle=True)
    order = np.argsort(batch["row"])
    return {name: [np.asarray(batch[name][at]).tolist() for at in order] for name in data.schema}


@pytest.mark.parametrize("bits", [7, 14, 21, 28, 29, 35, 56, 57, 63, 64])
def test_integers_of_every_length_come_without_parsing(tmp_path, monkeypatch, bits):
    edges = [side for shift in range(min(bits, 63)) for side in (2**shift, 2 ** (shift + 1) - 1)]
    edges += [0, -1, -(2**63)] if bits == 64 else [0]
    rng = np.random.default_rng(bits)
    rows = [
        {"row": [row], "ids": rng.permutation(edges)[: row * 20].tolist(), "pair": [row, edges[-2]], "text": b"a" * 200}
        for row in range(8)
    ]
    monkeypatch.setattr(source, "parse", None)

    found = read_back(tmp_path, [rows[:3], rows[3:]])

    assert found["ids"] == [row["ids"] for row in rows]
    assert found["pair"] == [row["pair"] for row in rows]
    assert found["text"] == ["a" * 200] * 8


@pytest.mark.parametrize("odd", [{}, {"ids": []}, {"ids": [9]}, {"ids": (9, 300, 8)}])
@pytest.mark.parametrize("cut", [2, 3])
def test_a_list_may_be_absent_single_or_unpacked_in_some_records_or_a_whole_shard(tmp_path, odd, cut):
    rows = [{"row": [row], **own} for row, own in enumerate([{"ids": [1, 2]}, {"ids": [3, 4, 500]}, odd, odd])]

    assert read_back(tmp_path, [rows[:cut], rows[cut:]])["ids"] == [list(row.get("ids", ())) for row in rows]


def test_an_inflated_copy_that_is_gone_is_made_again(tmp_path, cache_home):
    (tmp_path / "a.tfrecord.gz").write_bytes(gzip.compress(records([{"x": [3, 4]}])))
    data = read_tfrecord(tmp_path / "a.tfrecord.gz")
    assert data[0]["x"].tolist() == [3, 4]

    shutil.rmtree(cache_home / "inflated")

    assert data[0]["x"].tolist() == [3, 4]
