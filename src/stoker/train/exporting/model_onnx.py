"""Checking an ONNX file in ONNX Runtime."""

from pathlib import Path

from stoker.core.extras import require
from stoker.core.values import Array, Batch
from stoker.train.exporting.probing import Probes
from stoker.train.exporting.sizes import Size
from stoker.train.serving.signature import identifier


def check_onnx(path: Path, probes: Probes, sizes: list[Size]) -> None:
    """An ONNX file has no guards, so it must give the model's results at these other sizes too."""
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def run(inputs: Batch) -> list[Array]:
        named = {identifier(name): values for name, values in inputs.items()} | inputs
        return session.run(None, {given.name: named[given.name] for given in session.get_inputs()})

    probes.check(probes.signature, run)
    probes.check_sizes(run, sizes)
