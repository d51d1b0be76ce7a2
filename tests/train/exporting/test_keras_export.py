"""Keras models are exported in one process, and served in another that has none of their code."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import stoker
from stoker.train.serving.archive import read_archive, write_archive
from tests.samples import photo

SERVING = """
import json, stoker, tensorflow as tf
load = stoker.train.load
found = {
    name: [load(name).predict("new.csv", batch_size=size).tolist() for size in (1, 4)]
    for name in ("plain", "custom", "lambda")
}
found["tagger"] = [row.tolist() for row in load("tagger").predict([[7], [1, 2, 3, 4, 5]])["tags"]]
found["words"] = load("words").predict(["cat", "owl", "dog"]).tolist()
server = tf.saved_model.load("plain/model.savedmodel").signatures["serving_default"]
batches = load("plain").batches("new.csv", batch_size=4)
found["saved_model"] = [row for batch in batches for row in server(**batch)["output_0"].numpy().tolist()]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    for number in range(5):
        Image.fromarray(photo(9, 9 + number, number)).save(folder / f"{number}.png")
    rows = [f"{n}.png,{n},{n * n},{('cat', 'dog')[n % 2]}" for n in range(5)]
    (folder / "train.csv").write_text("\n".join(["file,height,width,pet", *rows]))
    (folder / "new.csv").write_text("\n".join(["width,height,file", *(f"{n * n},{n},{n}.png" for n in range(5))]))
    options = {"cwd": folder, "env": os.environ | {"KERAS_BACKEND": "tensorflow"}, "timeout": 900, "check": True}
    subprocess.run([sys.executable, Path(__file__).with_name("keras_export.py")], **options)
    printed = subprocess.run([sys.executable, "-c", SERVING], stdout=subprocess.PIPE, **options).stdout
    return folder, json.loads((folder / "expected.json").read_text()), json.loads(printed)


@pytest.mark.parametrize(
    ("name", "file"), [("plain", "model.keras"), ("custom", "saved_model"), ("lambda", "saved_model")]
)
def test_raw_input_without_labels_gives_the_training_time_predictions(results, name, file):
    folder, expected, found = results

    np.testing.assert_allclose(found[name], [expected[name]] * 2, atol=1e-5)
    assert any(member.startswith(f"model/{file}") for member in read_archive(folder / name / "model.stoker"))
    assert stoker.train.load(folder / name).classes == ["cat", "dog"]


def test_a_subclassed_model_takes_sequences_of_new_lengths(results):
    _, expected, found = results

    for tags, wanted in zip(found["tagger"], expected["tagger"], strict=True):
        np.testing.assert_allclose(tags, wanted, atol=1e-6)
    assert "Custom>Doubled" in expected["registered"]


def test_text_reaches_a_model_that_takes_it(results):
    assert results[2]["words"] == [2, 0, 1]


def test_the_saved_model_and_the_onnx_file_run_in_their_own_runtimes(results):
    folder, expected, found = results
    session = onnxruntime.InferenceSession(folder / "plain/model.onnx")
    batches = stoker.train.load(folder / "plain").batches(folder / "new.csv", batch_size=4)

    np.testing.assert_allclose(np.concatenate([session.run(None, b)[0] for b in batches]), expected["plain"], atol=1e-5)
    np.testing.assert_allclose(found["saved_model"], expected["plain"], atol=1e-5)
    assert sorted(os.listdir(folder / "plain")) == ["model.onnx", "model.savedmodel", "model.stoker"]


@pytest.mark.parametrize("kind", ["__lambda__", "TorchModuleWrapper"])
def test_a_keras_file_that_holds_code_is_not_loaded(results, tmp_path, kind):
    folder = results[0]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("config.json", json.dumps({"class_name": kind}))
    members = read_archive(folder / "plain/model.stoker") | {"model/model.keras": buffer.getvalue()}
    write_archive(tmp_path / "model.stoker", members)

    with pytest.raises(stoker.StokerError, match="holds Python code"):
        stoker.train.load(tmp_path).predict(folder / "new.csv")
