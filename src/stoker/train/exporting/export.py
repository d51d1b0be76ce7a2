"""export: a model and its preprocessing as one file, checked against the live model."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stoker.columns.pairs.grid import grid_of
from stoker.core.errors import DataError, StokerError, reason
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.labels import class_names
from stoker.devices.ranks import is_first_rank
from stoker.train.exporting.inputs import columns_of, other_fields, signature_for
from stoker.train.exporting.probing import Probes
from stoker.train.exporting.target import units_for
from stoker.train.exporting.tracing import trace
from stoker.train.fitting.folders import Run
from stoker.train.serving.archive import FILE_NAME, is_inside, write_archive
from stoker.train.serving.bundle import ASSETS, DESCRIPTION, MODEL
from stoker.train.serving.raw import with_kinds
from stoker.train.serving.recipe import Recipe
from stoker.train.serving.signature import as_input

PathLike = str | os.PathLike[str]


def export(
    model: Any,
    data: Any,
    path: PathLike | None = None,
    *,
    run: Run | PathLike | None = None,
    inputs: Any = None,
    target: str | None = None,
    classes: Sequence[object] | None = None,
    assets: PathLike | Iterable[PathLike] | Mapping[str, PathLike | bytes] = (),
    onnx: bool | PathLike = False,
    saved_model: bool | PathLike = False,
) -> Path:
    """Write a bundle that predicts from raw input without the training code, and return its path.

    The model is left as it is. Only rank 0 writes, and nothing is written unless every check passes.

    Args:
        model: A torch module or a Keras model.
        data: The validation loader or dataset. The transforms that make the model's inputs are taken from it.
        path: The file, or a folder for `model.stoker`, as a path without a suffix is. By default, the model folder of
            `run`, or of "runs".
        run: A `Run` or its folder, to write into in place of `path`.
        inputs: The columns that the model takes, nested as `fields` are. By default, the first part of `fields`.
            With a dict of fields or none: the columns named like the model's parameters, or else the only image,
            `features`, or the only column besides the label. A torch module gets a tuple as positional arguments and a
            dict as keywords; a Keras model gets either as its one argument.
        target: The column that the model predicts. The bundle then undoes its scaling, and predicts in that column's
            own units, or gives the category with the highest score. By default it gives the model's outputs.
        classes: The class names, if the label column does not know them.
        assets: Files and folders to carry along, or a dict from names to those or to bytes.
        onnx, saved_model: Also write the model in that format, beside the bundle or at the path given. From Keras, a
            space or other sign in an input's name becomes `_`.
    """
    file = _file(path, run)
    if not is_first_rank():
        return file
    members = _assets(assets)
    live = _live(model)
    dataset, signature, found = signature_for(data, inputs, live.parameters)
    wanted = columns_of(signature)
    for name in wanted:
        dataset.schema.kind(name)
    # A step that cannot be exported is refused before anything is run.
    trace(dataset.tree.root, wanted, [0])
    probes = Probes(dataset, signature)
    recipe = _checked_recipe(dataset, wanted, probes)
    files, signature = live.saved(probes.learn(live.caller(signature)), probes)
    names = found if classes is None else class_names(classes)
    about = {"model": live.about, "classes": names, "recipe": recipe.to_dict(), "signature": signature.to_dict()}
    if target is not None:
        units = units_for(dataset, target, probes.outputs, other_fields(data, wanted))
        about["target"] = {"column": target, "units": asdict(units)}
    members |= {MODEL + name: content for name, content in files.items()}
    members[DESCRIPTION] = json.dumps(about, indent=1).encode()

    with ExitStack() as stack:
        drafts = {}
        if saved_model:
            place = _beside(file, saved_model, ".savedmodel")
            if place.exists() and not (place / "saved_model.pb").exists() and (place.is_file() or os.listdir(place)):
                raise StokerError(f"{place} exists and is no SavedModel, so it is not replaced. Choose another path.")
            drafts[place] = _draft(stack, place)
            live.write_saved_model(drafts[place] / place.name, probes)
        if onnx:
            place = _beside(file, onnx, ".onnx")
            if place.is_dir():
                raise StokerError(f"onnx= takes the name of a file, and {place} is a folder.")
            drafts[place] = _draft(stack, place)
            live.write_onnx(drafts[place] / place.name, probes)
        write_archive(file, members)
        for place, draft in drafts.items():
            # A large ONNX model keeps its weights in a second file.
            for made in sorted(draft.iterdir(), reverse=True):
                if made.is_dir() and place.exists():
                    place.rename(draft / ".replaced")
                made.replace(place.with_name(made.name))
    return file


def _file(path: PathLike | None, run: Run | PathLike | None) -> Path:
    if path is None:
        return (run if isinstance(run, Run) else Run("runs" if run is None else run)).model / FILE_NAME
    if run is not None:
        raise ValueError("pass a path or run=, not both.")
    place = Path(path).expanduser().absolute()
    return place / FILE_NAME if place.is_dir() or not place.suffix else place


def _beside(bundle: Path, given: bool | PathLike, suffix: str) -> Path:
    place = bundle.with_suffix(suffix) if isinstance(given, bool) else Path(given).expanduser().absolute()
    if place == bundle:
        raise ValueError(f"the bundle and the {suffix} model cannot both be {place}.")
    return place


def _draft(stack: ExitStack, place: Path) -> Path:
    place.parent.mkdir(parents=True, exist_ok=True)
    return Path(stack.enter_context(TemporaryDirectory(".part", ".", place.parent, ignore_cleanup_errors=True)))


def _live(model: Any) -> Any:
    # A framework that the program has not imported has made no model. On torch, a Keras model is a module too.
    keras, torch = sys.modules.get("keras"), sys.modules.get("torch")
    if keras is not None and isinstance(model, keras.Model):
        from stoker.train.exporting.model_keras import KerasModel

        return KerasModel(model)
    if torch is not None and isinstance(model, torch.nn.Module):
        from stoker.train.exporting.model_torch import TorchModel

        return TorchModel(model)
    raise TypeError(f"export takes a torch module or a Keras model, and then the data; got {type(model).__name__}.")


def _checked_recipe(data: Dataset, wanted: frozenset[str], probes: Probes) -> Recipe:
    """The recipe, once it has made from raw rows exactly what the dataset makes."""
    traces = [trace(data.tree.root, wanted, [row]) for row in probes.rows]
    recipe = Recipe.from_dict(json.loads(json.dumps(traces[0].recipe.to_dict())))
    for traced, expected in zip(traces, probes.singles, strict=True):
        try:
            served = recipe.applied(with_kinds(Dataset(traced.raw), recipe))
            batch = probes.signature.loader(served, 1).batch(0, traced.number)
        except StokerError as error:
            raise StokerError(f"cannot export: the saved steps fail on the raw data. {reason(error)}") from error
        for name, values in expected.items():
            a, b = as_input(batch[name]), as_input(values)
            if not np.array_equal(a, b, equal_nan=b.dtype.kind == "f"):
                cause = "Does a function given to map change its input in place?"
                if (grid := max(grid_of(node.schema, name) for node in data.tree.root.walk())) > 1:
                    cause = (
                        f"Its crops start at multiples of {grid} for the sake of a smaller pair, which a bundle lacks. "
                        "Export with the same transforms on the pictures alone, read without paired=."
                    )
                raise StokerError(
                    f"cannot export: the saved steps give other values of {name!r} than the dataset does. {cause}"
                )
    return recipe


def _assets(assets: Any) -> dict[str, bytes]:
    if isinstance(assets, str | os.PathLike):
        assets = [assets]
    named = (
        assets.items()
        if isinstance(assets, Mapping)
        else [(os.path.basename(os.path.abspath(path)), path) for path in assets]
    )
    members: dict[str, bytes] = {}
    for name, source in named:
        path = None if isinstance(source, bytes) else Path(source).expanduser()
        parts = {name: path or source}
        if path is not None and path.is_dir():
            files = (file for file in sorted(path.rglob("*")) if file.is_file())
            parts = {f"{name}/{file.relative_to(path).as_posix()}": file for file in files}
        for part, content in parts.items():
            if not is_inside(part):
                raise ValueError(f'an asset needs a relative name, such as "plots/loss.png"; got {part!r}.')
            if ASSETS + part in members:
                raise ValueError(f"two assets are called {part!r}. Pass a dict that gives each a name.")
            try:
                members[ASSETS + part] = content if isinstance(content, bytes) else content.read_bytes()
            except OSError as error:
                raise DataError(f"cannot read the asset {content}: {error.strerror}.") from None
    return members
