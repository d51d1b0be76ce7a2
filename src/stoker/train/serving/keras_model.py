"""Opening and running a bundle's Keras model: a .keras file, or a SavedModel."""

import contextlib
import io
import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.errors import StokerError
from stoker.core.extras import require
from stoker.core.values import Array, Batch
from stoker.train.serving.signature import Runner, Signature, leaves, mapped

KERAS_FILE, SAVED_MODEL = "model.keras", "saved_model"
#: These hold marshalled bytecode and a pickle.
_CODE = ("__lambda__", "TorchModuleWrapper")


def open_keras(files: Mapping[str, bytes], signature: Signature, backend: str) -> Runner:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        if KERAS_FILE not in files:
            return open_saved_model(require("tensorflow", "tensorflow"), Path(folder, SAVED_MODEL), signature)
        # Keras's safe mode refuses these too, but a program can turn that off for the whole process.
        with zipfile.ZipFile(io.BytesIO(files[KERAS_FILE])) as archive:
            config = json.dumps(json.loads(archive.read("config.json")))
        if any(f'"{name}"' in config for name in _CODE):
            raise StokerError("it holds Python code, which stoker never runs from a file.")
        keras = _imported(backend)
        model = keras.saving.load_model(Path(folder, KERAS_FILE), compile=False, safe_mode=True)
    return lambda inputs: list(leaves(call_keras(keras, model, signature, inputs)))


def _imported(backend: str) -> Any:
    """Keras, on the back end of training unless the program has chosen one."""
    if "KERAS_BACKEND" in os.environ:
        return require("keras", "keras")
    os.environ["KERAS_BACKEND"] = backend
    try:
        return require("keras", "keras")
    finally:
        del os.environ["KERAS_BACKEND"]


def call_keras(keras: Any, model: Any, signature: Signature, inputs: Batch) -> Any:
    def tensor(name: str) -> Any:
        values = inputs[name]
        return keras.ops.convert_to_tensor(values, "string" if values.dtype == object else None)

    with sys.modules["torch"].no_grad() if keras.backend.backend() == "torch" else contextlib.nullcontext():
        outputs = model(mapped(signature.nesting, tensor, list), training=False)
    return mapped(outputs, lambda output: _array(keras.ops.convert_to_numpy(output)))


def open_saved_model(tf: Any, path: Path, signature: Signature) -> Runner:
    loaded = tf.saved_model.load(str(path))

    def run(inputs: Batch) -> list[Array]:
        outputs = loaded.serve(mapped(signature.nesting, lambda name: tf.constant(inputs[name]), list))
        return [_array(output) for output in leaves(outputs)]

    return run


def _array(values: Any) -> Array:
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
