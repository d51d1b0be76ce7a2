"""A Keras model as a .keras file, a SavedModel or ONNX."""

import contextlib
import io
import json
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stoker.core.errors import StokerError, reason
from stoker.core.extras import require
from stoker.core.values import Batch
from stoker.train.exporting.inputs import Parameters
from stoker.train.exporting.probing import Probes, check_onnx
from stoker.train.serving.keras_model import KERAS_FILE, SAVED_MODEL, call_keras, open_keras, open_saved_model
from stoker.train.serving.signature import Runner, Signature, identifier, mapped


class KerasModel:
    def __init__(self, model: Any) -> None:
        self._keras, self._model = sys.modules["keras"], model
        self.about = {
            "framework": "keras",
            "version": self._keras.__version__,
            "backend": self._keras.backend.backend(),
        }
        inputs = getattr(model, "input", None) if isinstance(model, self._keras.Function) else None
        names = list(inputs) if isinstance(inputs, dict) else []
        first = self._keras.config.image_data_format() == "channels_first"
        self.parameters = Parameters(names, 1, 1, "first" if first else "last")

    def caller(self, signature: Signature) -> Callable[[Batch], Any]:
        return lambda inputs: call_keras(self._keras, self._model, signature, inputs)

    def saved(self, signature: Signature, probes: Probes) -> tuple[dict[str, bytes], Signature]:
        """A .keras file if Keras alone can rebuild the model, and else the graph that TensorFlow traces from it."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._model.save(folder / KERAS_FILE)
                files = {KERAS_FILE: _uncompiled(folder / KERAS_FILE)}
                with _unregistered(self._keras):
                    runner = open_keras(files, signature, self.about["backend"])
                    probes.check(signature, runner)
                    return files, probes.for_short_inputs(signature, runner)
            except Exception as error:
                if self.about["backend"] == "torch":
                    raise StokerError(
                        "cannot export a subclassed model, a custom layer or a Lambda on Keras's torch back end: "
                        "serving would need their code. Use built-in layers, or load the weights and export with "
                        f"KERAS_BACKEND=tensorflow.\n  {reason(error):.300}"
                    ) from error
            runner = self.write_saved_model(folder / SAVED_MODEL, probes)
            found = (path for path in (folder / SAVED_MODEL).rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}
            return files, probes.for_short_inputs(signature, runner)

    def write_saved_model(self, path: Path, probes: Probes) -> Runner:
        if self.about["backend"] == "torch":
            raise StokerError("a SavedModel needs Keras's TensorFlow or JAX back end. On torch's, use onnx=True.")
        tf = require("tensorflow", "tensorflow")
        try:
            self._export(path, "tf_saved_model", probes.signature)
            # Such a function lives on in this process only.
            if b"PyFunc" in (path / "saved_model.pb").read_bytes():
                raise StokerError("it calls Python through tf.py_function or tf.numpy_function.")
            runner = open_saved_model(tf, path, probes.signature)
            probes.check(probes.signature, runner)
            probes.check_sizes(runner, probes.sizes.spread(large=True))
            return runner
        except Exception as error:
            raise StokerError(f"cannot write the model as a SavedModel.\n  {reason(error)}") from error

    def write_onnx(self, path: Path, probes: Probes) -> None:
        require("tf2onnx" if self.about["backend"] == "tensorflow" else "onnx", "onnx")
        require("onnxruntime", "onnx")
        try:
            self._export(path, "onnx", probes.signature)
            check_onnx(path, probes, probes.sizes.spread(large=True))
        except Exception as error:
            raise StokerError(f"cannot write the model as ONNX.\n  {reason(error)}") from error

    def _export(self, path: Path, kind: str, signature: Signature) -> None:
        def spec(name: str) -> Any:
            form = signature.inputs[name]
            dtype = "string" if form.dtype == "object" else form.dtype
            return self._keras.InputSpec(dtype=dtype, shape=tuple(form.shape), name=identifier(name))

        with warnings.catch_warnings(action="ignore"):
            self._model.export(str(path), kind, verbose=False, input_signature=[mapped(signature.nesting, spec, list)])


def _uncompiled(path: Path) -> bytes:
    """The file without its loss and metrics, which may be the user's code."""
    with zipfile.ZipFile(path) as saved, zipfile.ZipFile(buffer := io.BytesIO(), "w") as bare:
        config = json.loads(saved.read("config.json"))
        config.pop("compile_config", None)
        for name in saved.namelist():
            bare.writestr(name, json.dumps(config) if name == "config.json" else saved.read(name))
    return buffer.getvalue()


@contextlib.contextmanager
def _unregistered(keras: Any) -> Iterator[None]:
    """Hide the user's registered classes, as a process without the training code lacks them."""
    registered = keras.saving.get_custom_objects()
    hidden = dict(registered)
    registered.clear()
    try:
        yield
    finally:
        registered.update(hidden)
