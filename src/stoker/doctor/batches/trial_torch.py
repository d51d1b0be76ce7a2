"""Trying a batch on a torch model, and leaving the model as it was."""

import contextlib
import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stoker.devices.nesting import map_tensors
from stoker.doctor.batch_arrays import leaves, shape_of, type_of
from stoker.doctor.batches.inputs_and_labels import Parts
from stoker.doctor.batches.label_range import Labels, is_embedding
from stoker.doctor.batches.mismatches import LayerCall, failed, wrong_width
from stoker.doctor.batches.values import pixel_faults
from stoker.doctor.pipelines import is_a
from stoker.doctor.report import Finding

_MOVE = "batch = stoker.torch.to_device(batch, next(model.parameters()).device)"
_BENDS = re.compile(r"Norm|LU|Tanh|Hardswish|Mish")


class _Refused(Exception):
    """Carries the finding."""


def faults(model: Any, first: list[Parts], labels: Labels, forward: Callable[[Any, Any], Any] | None) -> list[Finding]:
    torch, parts = sys.modules["torch"], first[0]
    if any(map(torch.nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        model = copy.deepcopy(model)
    findings = _devices(model, parts)
    splitting = (part for part in model.modules() if is_a(part, "torch", "DataParallel"))
    if parts.time_first and any(not getattr(part, "dim", 0) for part in splitting):
        why = "DataParallel splits axis 0 unless it is given dim=, so each GPU gets a part of every sequence."
        findings.append(parts.wrong_axis("error", why))
    # These would wait for the other ranks, or split the batch.
    while is_a(model, "torch", "DataParallel", "DistributedDataParallel") and forward is None:
        model = model.module
    model = getattr(model, "_orig_mod", model)
    device = next((weight.device for weight in model.parameters()), torch.device("cpu"))
    if device.type != "meta" and any(getattr(value, "is_meta", False) for value in leaves(parts.inputs)):
        return findings
    output = None

    def move(value: Any) -> Any:
        # The model may work in place, and a batch may be a view of all the user's data.
        return map_tensors(lambda part: (part.detach().clone() if torch.is_tensor(part) else part).to(device), value)

    with _observed(model, device) as calls:
        try:
            output = forward(model, move(parts.batch)) if forward else _call(model, parts, move)
        except _Refused as refusal:
            findings.append(refusal.args[0])
        except Exception as error:
            findings.append(_explained(error, calls, parts, not forward and not _is_plain(model, parts)))
    if not any(finding.kind == "batch_axis" for finding in findings):
        findings += _axes(calls, parts, output)
    entry = next((call for call in calls if _weight(call.layer) is not None), None)
    return findings + pixel_faults(first, entry) + _labels(labels, output, parts, calls)


def _needed(model: Any) -> list[str]:
    taken = inspect.signature(model.forward).parameters.values()
    return [p.name for p in taken if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _is_plain(model: Any, parts: Parts) -> bool:
    """Whether there is only one way to call the model."""
    return hasattr(parts.inputs, "dtype") and len(_needed(model)) < 2


def _call(model: Any, parts: Parts, move: Callable[[Any], Any]) -> Any:
    inputs, needed = parts.inputs, _needed(model)
    if isinstance(parts.batch, Mapping):
        # What is taken for the labels, such as a mask, is an input if the model cannot do without it.
        names = [name for name in inspect.signature(model.forward).parameters if name in parts.batch]
        named = {name: parts.batch[name] for name in names if name in inputs or name in needed}
        if named and named.keys() >= set(needed):
            return model(**move(named))
        picture = next((name for name in ("image", "volume") if name in inputs), None)
        return model(move(inputs[picture] if picture else next(iter(inputs.values())) if len(inputs) == 1 else inputs))
    if parts.lengths is not None and len(needed) == 2:
        return model(move(inputs), sys.modules["torch"].as_tensor(parts.lengths).clone())
    return model(*move(inputs)) if isinstance(inputs, tuple | list) and len(needed) != 1 else model(move(inputs))


@contextlib.contextmanager
def _observed(model: Any, device: Any) -> Iterator[list[LayerCall]]:
    torch, calls, hooks = sys.modules["torch"], [], []
    modes = [(part, part.training) for part in model.modules()]
    # Some layers count or observe even when they are not training, and an embedding with max_norm rewrites its rows.
    buffers = [(part, dict(part._buffers)) for part in model.modules()]
    changing = [*model.buffers(), *(part.weight for part in model.modules() if getattr(part, "max_norm", None))]
    saved = [(tensor, tensor.detach().clone()) for tensor in changing if not torch.nn.parameter.is_lazy(tensor)]
    open_calls: list[LayerCall] = []

    def observe(name: str, layer: Any) -> None:
        def before(_: Any, args: tuple[Any, ...]) -> None:
            call = LayerCall(f"{name or 'the model'} ({type(layer).__name__})", layer, args[0] if args else None)
            if isinstance(layer, torch.nn.Embedding):
                _check_tokens(call)
            calls.append(call)
            open_calls.append(call)

        def after(*_: Any) -> None:
            open_calls.pop().ended = True

        hooks.extend([layer.register_forward_pre_hook(before), layer.register_forward_hook(after)])

    try:
        for name, layer in model.named_modules():
            layer.training = False
            if not isinstance(layer, torch.jit.ScriptModule):
                observe(name, layer)
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield calls
    finally:
        for hook in hooks:
            hook.remove()
        for part, training in modes:
            part.training = training
        for tensor, values in saved:
            if tensor.shape == values.shape:
                tensor.data.copy_(values)
            else:
                tensor.data = values
        for part, named in buffers:
            for name, tensor in named.items():
                part._buffers[name] = tensor


def _check_tokens(call: LayerCall) -> None:
    """On a GPU this would fail in a way that ends all later work there."""
    tokens, rows = call.given, call.layer.num_embeddings
    if type_of(tokens).startswith("int") and not tokens.is_meta and tokens.numel():
        low, high = int(tokens.min()), int(tokens.max())
        if low < 0 or high >= rows:
            message = f"{call.name} has rows 0 to {rows - 1}, but is given numbers from {low} to {high}."
            fix = f"nn.Embedding({high + 1}, {call.layer.embedding_dim})"
            raise _Refused(Finding("label_range", "error", message, fix=fix))


def _weight(layer: Any) -> Any:
    """A weight of one of torch's own layers. The user's modules may do anything before they use theirs."""
    own = any(
        kind.__module__.startswith("torch.nn.modules") and kind.__name__ != "Module" for kind in type(layer).__mro__
    )
    return next(layer.parameters(recurse=False), None) if own else None


def _devices(model: Any, parts: Parts) -> list[Finding]:
    wanted = next((weight.device for weight in model.parameters()), None)
    found = {value.device for value in leaves(parts.inputs) if is_a(value, "torch", "Tensor")} - {wanted}
    if wanted is None or not found:
        return []
    message = f"the input is on {', '.join(sorted(map(str, found)))}, but the model is on {wanted}."
    if all(device.type == "cpu" for device in found):
        return [Finding("wrong_device", "note", f"{message} The training loop has to move it.", fix=_MOVE)]
    return [Finding("wrong_device", "error", message, fix=_MOVE)]


def _explained(error: Exception, calls: list[LayerCall], parts: Parts, guessed: bool) -> Finding:
    call = next((call for call in reversed(calls) if not call.ended), None)
    weight = None if call is None else _weight(call.layer)
    if call is None or weight is None or not shape_of(call.given):
        return failed(error, call.name if call else None, parts.shape, guessed)
    layer, shape = call.layer, shape_of(call.given)
    first = not any(_weight(other.layer) is not None for other in calls if other.ended)
    widths = {"in_features": -1, "input_size": -1, "in_channels": 1, "num_features": 1}
    for name, axis in widths.items():
        lone = len(shape) == weight.dim() - 1 and axis == 1
        if hasattr(layer, name) and len(shape) > 1 and shape[axis] != getattr(layer, name) and not lone:
            fix = f"{name}={shape[axis]}  # in {call.name}"
            return wrong_width(call.name, getattr(layer, name), shape, axis, first, fix)
    wanted = "int64" if hasattr(layer, "num_embeddings") else type_of(weight)
    if type_of(call.given) != wanted and hasattr(call.given, "dtype"):
        message = f"{call.name} takes {wanted}, but is given {type_of(call.given)}."
        scale = " / 255" if type_of(call.given) == "uint8" and wanted != "int64" else ""
        return Finding("wrong_type", "error", message, fix=f"x = x.to(torch.{wanted}){scale}")
    return failed(error, call.name, parts.shape, guessed)


def _axes(calls: list[LayerCall], parts: Parts, output: Any) -> list[Finding]:
    """A sequence layer takes either order without complaint, and then mixes the samples with each other."""
    for call in calls if parts.axis_known else ():
        shape, batch_first = shape_of(call.given), getattr(call.layer, "batch_first", None)
        if batch_first is not None and len(shape) == 3 and is_a(call.layer, "torch", "RNNBase", "MultiheadAttention"):
            axis = 0 if batch_first else 1
            if shape[axis] != parts.rows and shape[1 - axis] == parts.rows:
                message = (
                    f"{call.name} has batch_first={batch_first}, so it looks for samples on axis {axis}, "
                    f"but it is given shape {shape}, with the {parts.rows} samples on axis {1 - axis}."
                )
                return [Finding("batch_axis", "error", message, fix=f"batch_first={not batch_first}  # in {call.name}")]
    if parts.time_first and shape_of(parts.labels) == (parts.rows,) and shape_of(output)[:1] == parts.shape[:1]:
        return [parts.wrong_axis("error", f"The output has shape {shape_of(output)}, which the labels do not match.")]
    return []


def _labels(labels: Labels, output: Any, parts: Parts, calls: list[LayerCall]) -> list[Finding]:
    """Of several outputs, such as features and scores, one that suits the labels is enough."""
    outputs = [value for value in leaves(getattr(output, "logits", output)) if not is_embedding(value)]
    verdicts = [_against(labels, value, parts, calls) for value in outputs if labels.classes_in(value)]
    if not verdicts and outputs and all(map(labels.misfit_one_hot, outputs)):
        return [labels.one_hot_width(outputs[0], sure=_are_scores(labels, outputs[0], parts, calls))]
    return min(verdicts, key=len, default=[])


def _against(labels: Labels, output: Any, parts: Parts, calls: list[LayerCall]) -> list[Finding]:
    if labels.mark_pairs(output):
        return []
    sure = _are_scores(labels, output, parts, calls)
    findings = labels.out_of_range(labels.classes_in(output) or 0, sure=sure)
    if labels.type.startswith("float") and findings:
        # These may be amounts to predict, and not classes.
        return []
    if sure and labels.type not in ("int64", "uint8"):
        message = f"the labels are {labels.type}, but torch's cross-entropy takes class numbers as int64."
        findings.append(Finding("wrong_type", "warning", message, fix="y = y.long()"))
    return findings


def _are_scores(labels: Labels, output: Any, parts: Parts, calls: list[LayerCall]) -> bool:
    last = max((place for place, call in enumerate(calls) if _weight(call.layer) is not None), default=None)
    if last is None:
        return labels.are_scored_by(output, parts, "")
    layer, flat = calls[last].layer, len(shape_of(output)) == 2
    # A backbone ends in an activation or a normalisation, and a siamese network runs its last layer for each input.
    bent = any(_BENDS.search(type(call.layer).__name__) for call in calls[last:])
    twice = sum(call.layer is layer for call in calls) > 1
    names = f"{calls[0].name} {calls[last].name}" if flat else ""
    return labels.are_scored_by(output, parts, names, ends_linear=not bent and not (flat and twice))
