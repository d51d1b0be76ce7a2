"""The Keras examples share a file, so that one worker loads TensorFlow for them all."""

import csv
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import nibabel
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image

import stoker
from stoker.train import Checkpoints, RandomState

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = RandomState().state_dict()
    yield
    keras.backend.clear_session(free_memory=False)
    tf.random.set_seed(None)
    RandomState().load_state_dict(state)


def run(name, *arguments):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]([str(argument) for argument in arguments])


def weighted_loss(model, loader, weights):
    """The mean over all pixels of the true class's weight times its negative log-probability."""
    losses = []
    for inputs, masks, _ in loader:
        masks = masks.argmax(-1) if masks.ndim == inputs.ndim else masks.astype(int)
        chances = np.take_along_axis(model(inputs).numpy(), masks[..., None], -1)[..., 0]
        losses.append(np.take(weights, masks) * -np.log(chances.clip(1e-7)))
    return np.concatenate(losses).mean()


def test_flowers_are_learned_better_the_more_they_are_mixed(shared):
    accuracies = run("shuffle_levels", shared / "flowers" / "train", "--epochs", 8)

    one, two, five, shuffled = (np.mean(values[-3:]) for values in accuracies.values())
    assert max(one + 0.1, two) < min(five, shuffled)
    assert len(np.unique(np.asarray(Image.open("runs/shuffle_levels/output/accuracy.png")))) > 2


def test_tf_data_and_keras_get_the_same_order():
    direct, through = (run("shuffle_levels", "--epochs", 2, *option) for option in ([], ["--tf-data"]))

    assert direct == through
    assert len({tuple(values) for values in direct.values()}) == 4


def test_a_rare_class_of_pixels_is_weighted_and_the_loss_is_the_one_by_hand(capsys):
    model, held_out, scores = run("unet", "--epochs", 3)

    assert "class weights: 0.547, 5.769" in capsys.readouterr().out
    assert scores["loss"] == pytest.approx(weighted_loss(model, held_out, [150 / 274, 150 / 26]), rel=1e-4)
    assert scores["accuracy"] > 0.9


def test_the_u_net_finds_membranes(shared):
    images, masks = shared / "seg-membrane" / "image", shared / "seg-membrane" / "label"

    # The default's checkpoint is not in the way.
    run("unet", "--epochs", 1)
    model, held_out, scores = run("unet", images, masks, "--epochs", 6)

    training = [path for path in masks.iterdir() if path.name not in held_out.dataset.column("path")]
    share = np.mean([np.asarray(Image.open(path)) == 0 for path in training])
    assert scores["loss"] == pytest.approx(weighted_loss(model, held_out, [0.5 / share, 0.5 / (1 - share)]), rel=1e-4)
    assert scores["accuracy"] > 0.7


def test_the_3d_u_net_weighs_each_voxel_from_either_form_of_mask(shared, tmp_path):
    folder = shared / "nifti-hippocampus"
    for path in sorted((folder / "images").iterdir())[:8]:
        scan, mask = (nibabel.load(folder / part / path.name).get_fdata() for part in ("images", "labels"))
        np.save(tmp_path / f"{path.name[:-7]}.npy", np.stack([scan, mask], axis=-1).astype(np.float32))

    model, held_out, numbered = run("unet_3d", tmp_path, "--epochs", 8)
    _, _, one_hot = run("unet_3d", tmp_path, "--epochs", 8, "--one-hot")

    # Resizing a mask takes the voxel under each new voxel's centre.
    counts = np.zeros(3)
    for path in tmp_path.glob("*.npy"):
        if path.name not in held_out.dataset.column("path"):
            mask = np.load(path)[..., 1].astype(int)
            nearest = np.ix_(*((2 * np.arange(24) + 1) * size // 48 for size in mask.shape))
            counts += np.bincount(mask[nearest].ravel())
    assert numbered["loss"] == pytest.approx(weighted_loss(model, held_out, counts.sum() / 3 / counts), rel=0.02)
    assert one_hot["loss"] == pytest.approx(numbered["loss"], rel=0.02)
    assert numbered["accuracy"] > 0.45


def test_the_3d_u_net_takes_nifti_files(shared):
    folder = shared / "nifti-hippocampus"

    _, held_out, scores = run("unet_3d", folder / "images", "--masks", folder / "labels", "--spacing", 2, "--epochs", 4)

    assert held_out.dataset[0]["spacing"].tolist() == [2, 2, 2]
    assert scores["loss"] < 0.9


def test_the_3d_u_net_has_a_default():
    assert run("unet_3d", "--epochs", 3)[2]["accuracy"] > 0.9


def test_the_3d_u_net_takes_masks_of_0_and_255(tmp_path, capsys):
    mask = np.zeros((24, 24, 24), np.float32)
    mask[:6] = 255
    for number in range(4):
        np.save(f"{number}.npy", np.stack([mask + number, mask], axis=-1))

    run("unet_3d", tmp_path, "--epochs", 1)

    assert "class weights: 0.667, 2.000\n" in capsys.readouterr().out


def test_features_that_are_missing_or_no_whole_number_of_tokens_are_named(capsys):
    Image.new("RGB", (8, 8)).save("a.png")
    table = pd.DataFrame({"file": ["a.png"], "features": [[0.5] * 300], "label": ["cat"]})
    table.to_parquet("table.parquet")
    table.rename(columns={"features": "Features"}).to_parquet("other.parquet")

    with pytest.raises(stoker.DataError, match="no column 'features'"):
        run("image_and_features", "other.parquet")
    with pytest.raises(SystemExit):
        run("image_and_features", "table.parquet")

    assert "300 features are not 8 embeddings" in capsys.readouterr().err


def test_pictures_features_and_labels_from_one_table_stay_aligned(shared, tmp_path):
    files = sorted(shutil.copytree(shared / "flowers" / "val", Path("photos")).glob("*/*.jpg"))
    labels = [path.parent.name for path in files]
    codes = np.unique(labels, return_inverse=True)[1]
    features = np.random.default_rng(0).normal(size=(len(files), 7576)) + 3 * (
        np.arange(7576) % 947 % 5 == codes[:, None]
    )
    table = pd.DataFrame({"file": map(str, files), "features": features.tolist(), "label": labels})
    table.to_parquet(tmp_path / "table.parquet")

    model, held_out = run("image_and_features", tmp_path / "table.parquet")

    rows = [table["file"].tolist().index(path) for path in held_out.dataset.column("file")]
    (images, tokens), one_hot = held_out.batch(0, 0)
    assert images.shape == (14, 32, 32, 3)
    np.testing.assert_array_equal(tokens.reshape(14, 7576), features[rows].astype(np.float32))
    np.testing.assert_array_equal(one_hot, np.eye(5)[codes[rows]])
    assert np.mean(model.predict(stoker.keras.Feed(held_out), verbose=0).argmax(1) == codes[rows]) > 0.9


def test_the_broadcast_is_the_same_in_the_loader_and_in_a_model_that_saves():
    _, plain = run("image_and_features")
    loaded = keras.saving.load_model("runs/image_and_features/model/model.keras")
    other, multiplied = run("image_and_features", "--in-loader")

    (images, tokens), labels = plain.batch(0, 0)
    looped = np.array([[token * text[0] for token in text] for text in tokens])
    np.testing.assert_array_equal(multiplied.batch(0, 0)[0][1], looped)
    np.testing.assert_allclose(loaded((images, tokens)), other((images, looped)), atol=1e-3)
    assert (loaded((images, tokens)).numpy().argmax(1) == labels.argmax(1)).mean() > 0.9


def test_a_subclassed_encoder_and_decoder_go_on_in_a_new_process(tmp_path):
    with open("pairs.csv", "w", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *((f"n{n}", f"{n:b}b") for n in range(100))])
    command = [sys.executable, EXAMPLES / "encoder_decoder.py", "pairs.csv", "--steps", "11", "--run", "resumed"]

    run("encoder_decoder", "pairs.csv", "--steps", 11, "--run", "whole")
    run("encoder_decoder", "pairs.csv", "--steps", 5, "--run", "resumed")
    subprocess.run(command, check=True, timeout=600, env=os.environ | {"KERAS_BACKEND": "tensorflow"})

    whole, resumed = (Checkpoints(tmp_path / name / "checkpoints").load("last") for name in ("whole", "resumed"))
    for part in ("encoder", "decoder", "optimizer"):
        np.testing.assert_equal(resumed[part]["values"], whole[part]["values"])
    assert (resumed["loader"], whole["loader"]["epoch"], whole["loader"]["position"]) == (whole["loader"], 2, 96)


def test_the_encoder_and_decoder_learn_their_default_task(capsys):
    run("encoder_decoder", "--steps", 30)

    # Guessing among the 15 tokens would give 2.7.
    assert float(capsys.readouterr().out.split("loss")[-1]) < 1.5

    # The default's checkpoint is not in the way, and digits are text too.
    Path("words.csv").write_text("source,target\none,1\ntwo,2\n")
    run("encoder_decoder", "words.csv", "--steps", 1)
    assert "step 1:" in capsys.readouterr().out
