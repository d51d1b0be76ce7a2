from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from examples import cross_validation

pytestmark = pytest.mark.usefixtures("workplace")

COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 40), colour).save(path)


def test_generated_shapes_are_learned_out_of_fold_and_submitted_in_the_samples_order():
    out_of_fold = cross_validation.main([])

    (path,) = Path("runs").rglob("submission.csv")
    submission, sample = pd.read_csv(path), pd.read_csv(path.with_name("sample_submission.csv"))
    assert (out_of_fold.argmax(1) == np.arange(4).repeat(20)).mean() > 0.9
    assert submission["id"].tolist() == sample["id"].tolist() != sorted(sample["id"])
    assert (submission["id"].str.split("/").str[0] == submission["label"]).mean() > 0.8


def test_each_picture_is_predicted_by_the_one_model_that_has_not_seen_it_and_ids_keep_their_zeros(monkeypatch):
    for number in range(15):
        name = list(COLOURS)[number // 5]
        paint(Path(f"data/train/{name}/{number:02}.png"), tuple(level * (number + 1) // 15 for level in COLOURS[name]))
    answers = {"010": "red", "002": "green", "100": "blue", "007": "red"}
    for name, colour in answers.items():
        paint(Path(f"data/test/{name}.png"), COLOURS[colour])
    Path("data/sample_submission.csv").write_text("id,label\n" + "".join(f"{name},blue\n" for name in answers))

    def trained(data, epochs):
        """A model that scores each class by its colour, unless it has seen the picture."""
        seen = torch.tensor(np.array([sample["image"][0, 0] for sample in data]))
        return lambda images: images[:, :, 0, 0].flip(1) * ~(images[:, None, :, 0, 0] == seen).all(2).any(1, True)

    monkeypatch.setattr(cross_validation, "trained", trained)
    out_of_fold = cross_validation.main(["data"])

    bright = np.exp(np.arange(1, 16) / 15 / 0.2)
    np.testing.assert_allclose(out_of_fold[np.arange(15), np.arange(15) // 5], bright / (bright + 2), rtol=1e-4)
    written = pd.read_csv("runs/cross_validation/output/submission.csv", dtype=str)
    assert list(zip(written["id"], written["label"], strict=True)) == list(answers.items())
