"""Trying a batch on a Keras model, and leaving the model as it was."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stoker.core.nested import map_leaves
from stoker.doctor.batch_arrays import leaves, numbers_of, shape_of, type_of
from stoker.doctor.batches.inputs_and_labels import Parts
from stoker.doctor.batches.label_range import Labels, is_embedding
from stoker.doctor.batches.mismatches import LayerCall, failed, wrong_width
from stoker.doctor.batches.values import pixel_faults
from stoker.doctor.report import Finding
from stoker.integrations.keras.internals import all_layers
from stoker.integrations.watching import keras_inputs


def faults(model: Any, first: list[Parts], labels: Labels, forward: Callable[[Any, Any], Any] | None) -> list[Finding]:
    parts = first[0]
    inputs = _inputs(model, parts.inputs)
    if parts.time_first:
        return [parts.wrong_axis("error", "Keras takes samples on axis 0.")]
    findings = [] if forward else list(_against_declared(model, inputs))
    if any(finding.severity == "error" for finding in findings):
        return findings + pixel_faults(first)
    if not model.built or not (model.weights or all(layer.built for layer in all_layers(model))):
        # Calling it would make its weights.
        try:
            model = type(model).from_config(model.get_config())
        except (NotImplementedError, TypeError, ValueError):
            message = "the model is not built and cannot be copied, so no batch was tried on it."
            return [Finding("partly_checked", "note", message, fix="model(next(iter(loader))[0])  # builds it")]
    output = None
    with _observed(model) as calls:
        try:
            output = forward(model, parts.batch) if forward else model(inputs, training=False)
        except Exception as error:
            findings.append(_explained(error, calls, parts, not forward and not hasattr(inputs, "dtype")))
    entries = (LayerCall(_name(layer), layer, given) for layer, given in calls if layer.weights and not _scales(layer))
    findings += pixel_faults(first, next(entries, None))
    if shape_of(output) and hasattr(output, "dtype"):
        scores = _are_scores(labels, output, parts, model, calls)
        findings += _labels(labels, output, getattr(model, "loss", None), scores)
    return findings


def _plain(value: Any) -> Any:
    numbers = numbers_of(value)
    return value if numbers is None else numbers


def _inputs(model: Any, inputs: Any) -> Any:
    """Arrays that any back end takes, and from a dict those that the model names."""
    inputs = map_leaves(_plain, inputs)
    if not isinstance(inputs, Mapping):
        return inputs
    names = [tensor.name for tensor in _declared(model)]
    if names and all(name in inputs for name in names):
        by_name = isinstance(model.input, Mapping) or len(names) > 1
        return {name: inputs[name] for name in names} if by_name else inputs[names[0]]
    if "image" in inputs and len(names) < 2:
        return inputs["image"]
    return next(iter(inputs.values())) if len(inputs) == 1 else inputs


def _declared(model: Any) -> list[Any]:
    with contextlib.suppress(AttributeError, ValueError):
        return list(model.inputs or ())
    return []


def _against_declared(model: Any, inputs: Any) -> Iterator[Finding]:
    declared = _declared(model)
    given = leaves(inputs)
    if isinstance(inputs, Mapping):
        given = [inputs[tensor.name] for tensor in declared if tensor.name in inputs]
    for tensor, value in zip(declared, given, strict=True) if len(declared) == len(given) else ():
        wanted, shape, name = tuple(tensor.shape), shape_of(value), f"the model's input {tuple(tensor.shape)}"
        fix = f"keras.Input(shape={shape[1:]})"
        if len(wanted) == len(shape) > 1 and wanted[-1] not in (None, shape[-1]):
            first = len(shape) > 3 and wanted[1] == shape[-1] and wanted[1] in (1, 3, 4)
            yield wrong_width(name, wanted[1 if first else -1], shape, 1 if first else -1, True, fix)
        elif len(wanted) == len(shape) and any(a not in (None, b) for a, b in zip(wanted[1:], shape[1:], strict=True)):
            yield Finding("feature_width", "error", f"{name} is given shape {shape}.", fix=fix)
        numbers = numbers_of(value)
        if "int" in type_of(tensor) and numbers is not None and numbers.dtype.kind == "f" and (numbers % 1).any():
            message = f"{name} is {type_of(tensor)}, so the fractions of the {type_of(value)} batch are cut off."
            yield Finding("wrong_type", "warning", message, fix=f"keras.Input(shape={shape[1:]}, dtype='float32')")


@contextlib.contextmanager
def _observed(model: Any) -> Iterator[list[tuple[Any, Any]]]:
    """Gives each innermost layer that is reached, with its input."""
    keras = sys.modules["keras"]
    layers = [layer for layer in all_layers(model) if not hasattr(layer, "layers")]
    # These hold seeds and the state of recurrent layers.
    saved = [(variable, keras.ops.copy(variable.value)) for variable in model.non_trainable_variables]
    try:
        with keras_inputs(layers) as calls:
            yield calls
    finally:
        for variable, value in saved:
            variable.assign(value)


def _scales(layer: Any) -> bool:
    return type(layer).__name__ == "Normalization" or type(layer).__name__.startswith("Random")


def _name(layer: Any) -> str:
    return f"{layer.name} ({type(layer).__name__})"


def _explained(error: Exception, calls: list[tuple[Any, Any]], parts: Parts, guessed: bool) -> Finding:
    if not calls:
        return failed(error, None, parts.shape, guessed)
    layer, shape = calls[-1][0], shape_of(calls[-1][1])
    first = not any(earlier.weights for earlier, _ in calls[:-1])
    for axis, wanted in (getattr(layer.input_spec, "axes", None) or {}).items():
        if len(shape) > 1 and shape[axis] != wanted:
            return wrong_width(_name(layer), wanted, shape, axis, first, f"model.build({(None, *parts.shape[1:])})")
    return failed(error, _name(layer), parts.shape, False)


def _are_scores(labels: Labels, output: Any, parts: Parts, model: Any, calls: list[tuple[Any, Any]]) -> bool:
    """As far as the model tells, without its loss."""
    if not calls:
        return labels.are_scored_by(output, parts, model.name)
    last = next((layer for layer, _ in reversed(calls) if layer.weights), calls[-1][0])
    activation = getattr(getattr(last, "activation", None), "__name__", "")
    linear = activation in ("linear", "softmax", "log_softmax", "sigmoid")
    names = f"{model.name} {last.name}" if len(shape_of(output)) == 2 else ""
    return labels.are_scored_by(output, parts, names, ends_linear=linear)


def _labels(labels: Labels, output: Any, loss: Any, scores: bool) -> list[Finding]:
    name = (loss if isinstance(loss, str) else getattr(loss, "name", getattr(loss, "__name__", ""))).lower()
    classes = labels.classes_in(output)
    if "binary" in name and "crossentropy" in name:
        return labels.out_of_range(2) if labels.whole else []
    if "sparse" in name and labels.one_hot and labels.shape == shape_of(output):
        message = f"the labels are one-hot, with shape {labels.shape}, but {name} takes class numbers."
        return [Finding("wrong_type", "error", message, fix="model.compile(loss='categorical_crossentropy')")]
    classifies = "sparse" in name or name.startswith("categorical")
    if not classifies and (is_embedding(output) or labels.mark_pairs(output)):
        return []
    if classes is None:
        return [labels.one_hot_width(output, sure=classifies or scores)] if labels.misfit_one_hot(output) else []
    if name.startswith("categorical"):
        message = f"the labels are class numbers, with shape {labels.shape}, but {name} takes them one-hot."
        return [Finding("wrong_type", "error", message, fix="model.compile(loss='sparse_categorical_crossentropy')")]
    if "sparse" in name or (not name and "int" in labels.type):
        return labels.out_of_range(classes, getattr(loss, "ignore_class", None), sure=classifies or scores)
    return []
