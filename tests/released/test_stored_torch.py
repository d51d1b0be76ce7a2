"""A bundle and a checkpoint of each version, as their releases wrote them, with torch 2.14."""

import shutil

import numpy as np
import pytest
import torch

from stoker.train import History, Run, load
from stoker.train.checkpoints import store as checkpoints
from stoker.train.serving.archive import VERSION
from tests.released import on_torch
from tests.released.values import STORED


@pytest.fixture(autouse=True)
def _own_generator():
    with torch.random.fork_rng(devices=[]):
        yield


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_stored_bundle_predicts_what_its_model_does(version):
    model, loader = on_torch.served()
    bundle = load(on_torch.bundle_of(version))

    found = bundle.predict(STORED / "data" / "homes.csv", root=STORED / "data" / "pictures")

    np.testing.assert_allclose(found, model(*loader.batch(0, 0)[0]).data, atol=1e-5)
    assert (bundle.classes, bundle.assets) == (["flat", "house"], {"notes.txt": b"An asset."})


@pytest.mark.parametrize("version", range(1, checkpoints.VERSION + 1))
def test_the_stored_checkpoint_resumes_to_the_weights_of_a_whole_run(tmp_path, monkeypatch, version):
    monkeypatch.setattr(History, "plot", lambda history, path: None)
    # The stored generators would replace those of this process.
    monkeypatch.setattr("stoker.train.checkpoints.random_state.restore", lambda state: None)
    shutil.copy(on_torch.checkpoint_of(version), Run(tmp_path).checkpoints / "last.safetensors")

    # From other first weights, only the checkpoint leads to the same end.
    (model, history), (expected, whole) = on_torch.train(tmp_path, 3, factor=0), on_torch.train(None, 3)

    np.testing.assert_allclose(history["val_loss"], whole["val_loss"], rtol=1e-5)
    torch.testing.assert_close(model.state_dict(), expected.state_dict())
