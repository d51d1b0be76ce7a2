"""Running a bundle's exported torch program, with nothing unpickled. Importing this imports torch."""

import io
import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from stoker.core.errors import StokerError, some
from stoker.core.extras import require
from stoker.core.values import Array, Batch
from stoker.train.serving.signature import Runner, Signature

require("torch", "torch")

import torch  # noqa: E402

# It registers the operator that stands for recurrent layers.
import stoker.train.serving.recurrent  # noqa: E402, F401

FILE = "model.pt2"
_PLAIN_DATA = re.compile(
    r"archive_format|archive_version|byteorder|\.data/(version|serialization_id)|models/model\.json"
    r"|data/(weights/weight|constants/tensor)_[0-9]+|data/(weights|constants)/model_(weights|constants)_config\.json"
)
_OPERATORS = {"aten", "prims", "higher_order", "stoker", "torchvision"}


def open_program(files: Mapping[str, bytes], signature: Signature) -> Runner:
    with quietly():
        program = torch.export.load(_without_pickles(files[FILE]))
        # The program checks the conditions that it was traced under only if it has inputs to name them by.
        shapes = [[size or signature.most or 2 for size in form.shape] for form in signature.inputs.values()]
        program.example_inputs = (tuple(torch.empty(shape) for shape in shapes), {})
        module = program.module()

    def run(inputs: Batch) -> list[Array]:
        with torch.no_grad():
            tensors = [torch.from_numpy(np.require(inputs[name], requirements=("C", "W"))) for name in signature.inputs]
            return list(map(array_of, module(*tensors)))

    return run


def _without_pickles(content: bytes) -> io.BytesIO:
    """A new archive of only the graph and raw tensors, since `torch.export.load` unpickles whatever else it finds."""
    with zipfile.ZipFile(io.BytesIO(content)) as given, zipfile.ZipFile(buffer := io.BytesIO(), "w") as clean:
        for member in given.namelist():
            name = member.partition("/")[2]
            if not _PLAIN_DATA.fullmatch(name):
                continue
            data = given.read(member)
            if name.endswith("_config.json"):
                for tensor, stored in json.loads(data)["config"].items():
                    if stored["use_pickle"] or not re.fullmatch("(weight|tensor)_[0-9]+", stored["path_name"]):
                        raise StokerError(
                            f"{tensor} is no plain tensor. It would need pickle, which stoker never runs."
                        )
            if name == "models/model.json":
                used = set(re.findall(r'"torch\.ops\.(\w+)\.', data.decode()))
                if used - _OPERATORS:
                    raise StokerError(f"it uses operators of {some(sorted(used - _OPERATORS))}, which serving lacks.")
                if "torchvision" in used:
                    require("torchvision", "torch")
            clean.writestr(f"archive/{name}", data)
        clean.writestr("archive/data/sample_inputs/model.pt", b"")
    buffer.seek(0)
    return buffer


def array_of(tensor: Any) -> Array:
    if not isinstance(tensor, torch.Tensor):
        raise StokerError(f"the model must return tensors, in tuples or dicts if several; got {type(tensor).__name__}.")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


@contextmanager
def quietly() -> Iterator[None]:
    """The exporters warn of much that the check against the live model settles."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
