"""A torch module as an exported program, and as ONNX. Importing this imports torch."""

import copy
import inspect
import io
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.errors import StokerError, reason
from stoker.core.extras import require
from stoker.core.values import Batch
from stoker.train.exporting.inputs import Parameters
from stoker.train.exporting.probing import Probes, check_onnx
from stoker.train.exporting.sizes import Size
from stoker.train.serving.signature import Signature, leaves, mapped

require("torch", "torch")

import torch  # noqa: E402

from stoker.train.exporting.torch_guards import refuse_unchecked, unguarded_sizes  # noqa: E402
from stoker.train.serving.recurrent import MaskedPacking, recurrent_layers, traceable  # noqa: E402
from stoker.train.serving.torch_program import FILE, array_of, open_program, quietly  # noqa: E402

_MOST_IN_A_BATCH = 4096


class TorchModel:
    """A private copy of the user's module: unwrapped, on the CPU, and in evaluation mode."""

    def __init__(self, model: torch.nn.Module) -> None:
        if isinstance(model, torch.jit.ScriptModule):
            raise StokerError("cannot export TorchScript. Pass the module that it was made from.")
        self._model = _private_copy(model)
        self.about = {"framework": "torch", "version": str(torch.__version__)}
        taken = inspect.signature(self._model.forward).parameters.values()
        positional = [one for one in taken if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        needed = max(1, sum(one.default is one.empty for one in positional))
        most = len(positional) + 99 * any(one.kind == one.VAR_POSITIONAL for one in taken)
        self.parameters = Parameters([one.name for one in taken], needed, most, "first")
        #: The sizes that the saved program's guards turn away.
        self._unguarded: list[Size] = []

    def caller(self, signature: Signature) -> Callable[[Batch], Any]:
        def call(inputs: Batch) -> Any:
            with torch.no_grad():
                tensors = {name: torch.tensor(values) for name, values in inputs.items()}
                return mapped(_called(self._model, signature, tensors), array_of)

        return call

    def saved(self, signature: Signature, probes: Probes) -> tuple[dict[str, bytes], Signature]:
        """Tracing Python is the most forgiving, but only bytecode tracing keeps `len(x)` from fixing the batch size."""
        size = signature.count(probes.example)
        failures: list[Exception] = []
        for form, strict in (
            (signature, False),
            (signature, True),
            (replace(signature, fewest=size, most=size), False),
        ):
            try:
                program = self._program(form, probes.example, strict)
                with quietly():
                    torch.export.save(program, buffer := io.BytesIO())
                files = {FILE: buffer.getvalue()}
                runner = open_program(files, form)
                try:
                    probes.check(form, runner)
                except Exception:
                    form = replace(form, fewest=max(2, form.fewest))
                    probes.check(form, runner)
                self._unguarded = unguarded_sizes(program, probes.sizes)
                # Batches stay below the first size at which the model takes another branch.
                larger = [size[0] - 1 for size in self._unguarded if 2 < size[0] <= _MOST_IN_A_BATCH]
                form = replace(form, most=form.most or min(larger, default=None))
                return files, probes.for_short_inputs(form, runner)
            except Exception as error:
                failures.append(error)
        advice = " If it needs one length, pad with stoker.Pad(length=...)." if signature.pads else ""
        first = failures[0]
        raise StokerError(f"cannot export the model with torch.export.{advice}\n  {reason(first)}") from first

    def write_onnx(self, path: Path, probes: Probes) -> None:
        for module in ("onnx", "onnxscript", "onnxruntime"):
            require(module, "onnx")
        signature = probes.signature
        flat, example = _Flat(self._model, signature), tuple(map(torch.tensor, probes.example.values()))
        axes = {
            name: {n: "batch" if n == form.axis else f"size_{i}_{n}" for n, size in enumerate(form.shape) if not size}
            for i, (name, form) in enumerate(signature.inputs.items())
        }
        outputs = ["output"] if signature.structure == 0 else [f"output_{n}" for n in range(len(signature.outputs))]
        ways: list[dict[str, Any]] = [
            {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "external_data": False, "verbose": False},
            {"dynamo": False, "dynamic_axes": axes},
        ]
        failures, sizes = [], probes.sizes
        # Only the older exporter knows packed sequences.
        for way in reversed(ways) if recurrent_layers(flat) else ways:
            try:
                for size in filterfalse(sizes.can_run, self._unguarded):
                    refuse_unchecked(flat, signature, sizes.shapes(size))
                with quietly():
                    torch.onnx.export(flat, example, str(path), input_names=list(axes), output_names=outputs, **way)
                return check_onnx(path, probes, [*filter(sizes.can_run, self._unguarded), *sizes.spread(large=False)])
            except Exception as error:
                failures.append(error)
        raise StokerError(f"cannot write the model as ONNX.\n  {reason(failures[0])}") from failures[0]

    def write_saved_model(self, path: Path, probes: Probes) -> None:
        raise StokerError("a SavedModel is written from a Keras model. For a torch module, use onnx=True.")

    def _program(self, signature: Signature, example: Batch, strict: bool) -> Any:
        arrays, axes = [], []
        for name, form in signature.inputs.items():
            free = [n for n, size in enumerate(form.shape) if not size and not (signature.most and n == form.axis)]
            axes.append(dict.fromkeys(free, torch.export.Dim.DYNAMIC))
            # A size of 1 would be taken for a constant.
            values = example[name]
            arrays.append(np.tile(values, [1 + (n in free and size == 1) for n, size in enumerate(values.shape)]))
        flat = _Flat(self._model, signature, masked=bool(recurrent_layers(self._model)))
        with quietly(), traceable(flat), torch.no_grad():
            tensors = tuple(map(torch.tensor, arrays))
            program = torch.export.export(flat, tensors, dynamic_shapes=(tuple(axes),), strict=strict)
            # They would be pickled, and are the user's data.
            program.example_inputs = None
            # These quote the user's source, and name its folders.
            for graph in (part.graph for part in program.graph_module.modules() if hasattr(part, "graph")):
                for node in graph.nodes:
                    node.meta.pop("stack_trace", None)
        return program


class _Flat(torch.nn.Module):
    """Takes and gives plain tensors, so that loading needs none of the user's container classes."""

    def __init__(self, model: torch.nn.Module, signature: Signature, masked: bool = False) -> None:
        super().__init__()
        self.model, self.signature, self.masked = model, signature, masked
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with MaskedPacking() if self.masked else nullcontext():
            named = dict(zip(self.signature.inputs, tensors, strict=True))
            return tuple(leaves(_called(self.model, self.signature, named)))


def _called(model: torch.nn.Module, signature: Signature, tensors: Batch) -> Any:
    for name, dtype in signature.rounded.items():
        if tensors[name].is_floating_point():
            # Under mixed precision the weights are wider than the pictures.
            rounded = tensors[name].to(getattr(torch, dtype))
            tensors[name] = rounded.to(next((w for w in model.parameters() if w.is_floating_point()), rounded).dtype)
    inputs = mapped(signature.nesting, lambda name: tensors[name])
    return (
        model(**inputs) if isinstance(inputs, dict) else model(*inputs) if isinstance(inputs, tuple) else model(inputs)
    )


def _private_copy(model: torch.nn.Module) -> torch.nn.Module:
    model = _unwrapped(model)
    # Tensors go straight to the CPU, where a plain deep copy would first double them on the GPU.
    copies: dict[int, Any] = {}
    for module in model.modules():
        for tensor in (*module.parameters(False), *module.buffers(False), *vars(module).values()):
            if isinstance(tensor, torch.Tensor) and id(tensor) not in copies:
                moved = tensor.detach().to("cpu", copy=True)
                copies[id(tensor)] = (
                    torch.nn.Parameter(moved, False) if isinstance(tensor, torch.nn.Parameter) else moved
                )
    try:
        with warnings.catch_warnings(action="ignore"):
            model = copy.deepcopy(model, copies)
    except Exception as error:
        raise StokerError(f"cannot export a model that cannot be copied: {reason(error)}") from error
    for module in list(model.modules()):
        # Accelerate's mixed precision replaces the method.
        if vars(module).pop("_original_forward", None):
            vars(module).pop("forward", None)
        for name, child in module._modules.items():
            module._modules[name] = None if child is None else _unwrapped(child)
    return model.eval()


def _unwrapped(model: Any) -> Any:
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if "_orig_mod" in model._modules else model
