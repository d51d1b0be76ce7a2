import ast
import re
import shutil
import uuid

import numpy as np
import pytest

from stoker.core.errors import Refusal
from stoker.storage.file_types import FileType
from stoker.storage.files.found import find_files
from stoker.storage.files.shard_files import find_shards

BLOBS = FileType("blob", (".bin",), lambda head: False)


@pytest.fixture(params=["disk", "url"])
def holding(request, tmp_path):
    """Writes files that hold their own names, and gives a function from a relative path to a source."""

    def write(names):
        root = tmp_path / ("run [1]" if request.param == "disk" else "run")
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(name)
        if request.param == "disk":
            return lambda inner="": f"{root}/{inner}"
        archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "run")
        return lambda inner="": f"zip://run/{inner}::{archive}"

    return write


def shards(source):
    files = find_shards(source, BLOBS)
    return [content.decode() for content in files.contents(np.arange(len(files)))]


@pytest.mark.parametrize("pattern", ["", "**/*.bin", "*"])
def test_part_10_follows_part_9(holding, pattern):
    expected = [f"{folder}part.{n}.bin" for folder in ("", "m=2/", "m=2/9/", "m=2/10/", "m=10/") for n in (0, 9, 10)]

    assert shards(holding(expected)(pattern)) == expected


def test_a_list_and_braces_keep_their_order_and_sort_each_folder(holding):
    at = holding(["b/9.bin", "b/10.bin", "10.bin", "9.bin"])

    assert shards([at("10.bin"), at("b"), at("9.bin")]) == ["10.bin", "b/9.bin", "b/10.bin", "9.bin"]
    assert shards(at("{10,9}.bin")) == ["10.bin", "9.bin"]


def test_files_that_were_in_order_and_hashed_names_keep_their_fingerprint(holding):
    rng = np.random.default_rng(0)
    ids = [uuid.UUID(bytes=rng.bytes(16)) for _ in range(20)]
    names = [f"hex/{each.hex}-0.bin" for each in ids] + [f"ids/{each}.bin" for each in ids]
    at = holding([*names, "a/09.bin", "a/10.bin", "a-b/x.bin", "a/z/1.bin", "x1.bin", "x-1.bin", "xA.bin"])

    assert find_shards(at(), BLOBS).fingerprint() == find_files(at(), BLOBS).fingerprint()


@pytest.mark.parametrize(
    "splits",
    [
        [["train.bin"], ["test.bin"]],
        [["val.bin"], ["test.bin"]],
        [["Training/0.bin", "Training/deep/1.bin"], ["Valid/0.bin"]],
        [["split=train/part-0.bin"], ["split=dev/part-0.bin"], ["split=test/part-0.bin"]],
        [["year=1/split=train/0.bin", "year=2/split=train/0.bin"], ["year=1/split=test/0.bin"]],
        [["data/train-00000-of-00002-ab.bin", "data/train-00001-of-00002-cd.bin"], ["data/test-00000-of-00001-ef.bin"]],
        [["X_train.bin", "y_train.bin"], ["X_test.bin", "y_test.bin"]],
        [["Xtrain.bin"], ["Xtest.bin"]],
        [["mnistTrain.bin"], ["mnistTest.bin"]],
        [["train2017/a.bin"], ["val2017/a.bin"]],
        [["train.bin"], ["trainval.bin"], ["val.bin"]],
        [["test_scores_train.bin"], ["test_scores_test.bin"]],
        [["data.bin"], ["data_test.bin"]],
        [["train/pets_train.bin"], ["holdout/pets_holdout.bin"]],
    ],
    ids=lambda splits: splits[0][0],
)
def test_a_folder_of_splits_is_refused_with_a_source_for_each(holding, splits):
    at = holding([name for split in splits for name in split])

    with pytest.raises(Refusal, match="look like splits") as caught:
        find_shards(at(), BLOBS)

    advice = re.search(r"at a time: (.*)\. To read", str(caught.value))[1]
    assert sorted(shards(ast.literal_eval(source)) for source in advice.split(" or ")) == sorted(splits)
    assert len(shards(at("*"))) == len(shards([at()])) == sum(map(len, splits))


@pytest.mark.parametrize(
    "names",
    [
        ["contest.bin", "train.bin"],
        ["test_scores_1.bin", "test_scores_2.bin"],
        ["test_scores.bin", "test_scores_old.bin"],
        ["train-0.bin", "train-1.bin"],
        ["dev1.bin", "dev2.bin"],
        ["LATEST.bin", "TRAINER.bin", "VALUES.bin", "interval.bin", "restraint.bin"],
        ["invalid.bin", "valid.bin"],
        ["bus.bin", "car.bin", "ship.bin", "test tube.bin", "train.bin"],
        ["label=bus/0.bin", "label=train/0.bin"],
    ],
    ids=lambda names: names[0],
)
def test_names_that_only_sound_like_splits_pass(holding, names):
    assert shards(holding(names)()) == names
