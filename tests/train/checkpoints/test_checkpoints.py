import hashlib
import json
import math
import os
import random
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import stoker
from stoker.devices import ranks
from stoker.train import Checkpoints, EarlyStopping, RandomState


def test_plain_values_come_back_with_their_types(tmp_path):
    state = {0: (1, [2.5, None]), "0": Counter({3: 2}), (1, 2): b"\0", "big": 2**80, "tuple": -math.inf, "é": True}

    Checkpoints(tmp_path).save("last", state=state)

    assert repr(Checkpoints(tmp_path).load("last")) == repr({"state": state})


@pytest.mark.parametrize("dtype", [bool, "uint8", "int64", "float16", "float64", "complex128", ml_dtypes.bfloat16])
def test_arrays_come_back_whatever_their_layout(tmp_path, dtype):
    grid = np.arange(6).reshape(2, 3).astype(dtype)
    arrays = [grid.T, grid[:, ::2], grid[:0], np.asarray(grid[1, 1]), grid[1, 2]]

    Checkpoints(tmp_path).save("last", arrays=arrays)

    for loaded, array in zip(Checkpoints(tmp_path).load("last")["arrays"], arrays, strict=True):
        assert (type(loaded), loaded.dtype, loaded.shape) == (type(array), array.dtype, array.shape)
        assert (loaded == array).all()


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float32, torch.bfloat16, torch.complex64])
def test_tensors_come_back_whatever_their_layout(tmp_path, dtype):
    grid = torch.arange(6).reshape(2, 3).to(dtype)
    tensors = {0: grid, "0": grid.T, "empty": grid[:0], "one": grid[1, 1], "sparse": grid.to_sparse()}

    Checkpoints(tmp_path).save("last", tensors=tensors)

    torch.testing.assert_close(Checkpoints(tmp_path).load("last")["tensors"], tensors, rtol=0, atol=0)


def test_the_file_is_as_documented(tmp_path):
    weight = np.arange(3, dtype=np.float32)
    Checkpoints(tmp_path).save("last", model={"weight": weight})

    with safetensors.safe_open(tmp_path / "last.safetensors", "np") as file:
        metadata = file.metadata()
        assert file.get_tensor("model/weight").tolist() == [0, 1, 2]
    hashed = metadata["state"].encode() + b'["model/weight", "float32", [3]]' + weight.tobytes()
    assert metadata["stoker_checkpoint"] == "2"
    assert metadata["sha256"] == hashlib.sha256(hashed).hexdigest()
    assert json.loads(metadata["state"]) == {
        "model": {"dict": [["weight", {"array": "model/weight", "dtype": "float32"}]]}
    }


def test_every_changed_byte_and_every_cut_is_refused(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("last", weight=np.arange(3.0), epoch=7)
    whole = checkpoints.path("last").read_bytes()

    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            checkpoints.path("last").write_bytes(damaged)
            with pytest.raises(stoker.DataError, match=r"last\.safetensors"):
                checkpoints.load("last")


def test_newer_and_foreign_files_are_told_apart(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "newer.safetensors", {"stoker_checkpoint": "3"})
    safetensors.numpy.save_file({"weight": np.ones(1)}, tmp_path / "foreign.safetensors")

    with pytest.raises(stoker.DataError, match=r"version 3.*Upgrade"):
        Checkpoints(tmp_path).load("newer")
    with pytest.raises(stoker.DataError, match="not a stoker checkpoint"):
        Checkpoints(tmp_path).load("foreign")
    assert Checkpoints(tmp_path).load("absent") is None


def test_a_save_that_fails_names_the_value_and_keeps_the_earlier_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("last", epoch=1)

    with pytest.raises(TypeError, match="cannot save options/scale, which is a function"):
        checkpoints.save("last", epoch=2, options={"scale": lambda x: x})

    assert checkpoints.load("last") == {"epoch": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["last.safetensors"]


def test_parts_that_do_not_fit_are_named(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("last", model=torch.nn.Linear(2, 1), stopping=EarlyStopping(3))

    with pytest.raises(stoker.DataError, match="does not fit this model"):
        checkpoints.load("last", model=torch.nn.Linear(3, 1))
    with pytest.raises(stoker.DataError, match="min of val_loss, not the max of val_r2"):
        checkpoints.load("last", stopping=EarlyStopping(monitor="val_r2", mode="max"))
    with pytest.raises(stoker.DataError, match=r"has no optimizer\. It has model, stopping"):
        checkpoints.load("last", optimizer=EarlyStopping())


def test_random_state_repeats_all_three_generators(tmp_path):
    def draw():
        return random.gauss(0, 1), np.random.normal(), torch.rand(()).item()

    draw()
    Checkpoints(tmp_path).save("last", random=RandomState())
    expected = draw()

    Checkpoints(tmp_path).load("last", random=RandomState())

    assert draw() == expected


def test_a_rank_left_in_the_shell_of_a_lone_script_loses_no_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "_GIVEN", set())
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "7")
    data = stoker.from_arrays(x=range(14))
    list(stoker.Loader(data, world_size=1))

    with pytest.raises(stoker.StokerError, match=r"(?s)RANK=2.*writing to rank 0.*unset"):
        Checkpoints(tmp_path).save("last", epoch=1)

    list(stoker.Loader(data, rank=2, world_size=7))
    Checkpoints(tmp_path).save("last", epoch=1)
    assert list(tmp_path.iterdir()) == []


def test_only_rank_0_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")

    Checkpoints(tmp_path).save("last", epoch=1)

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_folder_or_a_pipe_in_its_place_is_named(make, tmp_path):
    make(tmp_path / "last.safetensors")

    with pytest.raises(stoker.DataError, match=r"last\.safetensors: it is a folder, a pipe"):
        Checkpoints(tmp_path).load("last")
