"""Bundle: an exported model with its preprocessing, ready to predict from raw input."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.core.arguments import whole
from stoker.core.errors import DataError, StokerError, reason, some, warn
from stoker.core.values import Array
from stoker.dataset.dataset import Dataset
from stoker.train.serving.archive import FILE_NAME, damaged, read_archive
from stoker.train.serving.raw import read_raw
from stoker.train.serving.recipe import LackingError, Recipe
from stoker.train.serving.series import check_steps_back, is_one_series, windows_of
from stoker.train.serving.signature import Runner, Signature, mapped
from stoker.train.serving.units import Units

DESCRIPTION, ASSETS, MODEL = "bundle.json", "assets/", "model/"


def load(path: str | os.PathLike[str]) -> "Bundle":
    """Open a bundle that `export` wrote. Its members are checked against their checksums.

    Args:
        path: The bundle's file, or the folder that holds `model.stoker`.
    """
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    return Bundle(file, read_archive(file))


class Bundle:
    """A model and the transforms that make its inputs. The framework is imported at the first prediction.

    Get one from `load`: the constructor is not public.

    Attributes:
        path: The file that it was loaded from.
        classes: The class names in the order of their numbers, or None if they are not known.
        target: The column in whose own units it predicts, or None if it gives the model's outputs.
        assets: The content of each asset, by name.
    """

    def __init__(self, path: Path, members: Mapping[str, bytes]) -> None:
        self.path = path
        try:
            saved = json.loads(members[DESCRIPTION])
            self._recipe, self._signature = Recipe.from_dict(saved["recipe"]), Signature.from_dict(saved["signature"])
            self._about = dict(saved["model"])
            self.classes: list[str] | None = saved["classes"]
            target = saved.get("target")
            self.target: str | None = target and target["column"]
            self._units = target and Units(**target["units"])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged(path, reason(error)) from error
        self.assets = _under(ASSETS, members)
        self._files = _under(MODEL, members)

    def __repr__(self) -> str:
        classes = f", classes: {some(self.classes)}" if self.classes else ""
        return f"Bundle({self.path}, takes: {some(self.columns)}{classes})"

    @property
    def columns(self) -> dict[str, Kind]:
        """The raw columns that the model's inputs are made of."""
        return {name: column.kind for name, column in self._recipe.columns.items()}

    def predict(self, raw: Any, *, batch_size: int = 32, root: str | os.PathLike[str] | None = None) -> Any:
        """The model's output as NumPy arrays, with a row for each sample in the order given.

        With a `target`, it is in that column's own units. An output whose shape varies comes as a list.

        Args:
            raw: The input before any transform: a file, folder or list of files; a table or data frame; arrays, Pillow
                images or files' contents; a dict of columns; records; or a dataset. A dataset that was read with other
                options than training's is read again, or refused. Spaces around text are removed unless training's
                text had some. `fast_decode` does not apply to Pillow images.
            batch_size: The most samples to run at once.
            root: The folder of the files that a table names. By default, the table's own folder.
        """
        return predictions(self, self.read(raw, root=root), batch_size)

    def read(self, raw: Any, *, root: str | os.PathLike[str] | None = None) -> Dataset:
        """The samples that `predict` would run, after the transforms.

        Files have their `path`, and windows the group and the times that the input has.

        Args:
            raw: The input, in any form that `predict` takes.
            root: The folder of the files that a table names. By default, the table's own folder.
        """
        recipe = self._recipe
        try:
            rows = read_raw(raw, recipe, root)
        except LackingError:
            if (series := self._single_series(raw, root)) is None:
                raise
            rows, recipe = series, recipe.ungrouped()
        data = recipe.applied(rows)
        if (windows := windows_of(data)) and recipe.times and windows.size > 1:
            check_steps_back(windows)
            if not rows.tree.times(recipe.times[0]):
                warn(f"the input has no times in {recipe.times[0]!r}, so its rows are taken to be oldest first.")
        return data

    def _single_series(self, raw: Any, root: Any) -> Dataset | None:
        """The raw rows, if they lack only the group of training's windows, and do not need it."""
        windows = self._recipe.windows
        if windows.get("group") in self._recipe.columns.keys() - self._signature.inputs.keys():
            with suppress(DataError):
                rows = read_raw(raw, recipe := self._recipe.ungrouped(), root)
                return rows if is_one_series(rows, recipe.times, windows["length"] + windows["horizon"]) else None
        return None

    def batches(
        self, raw: Any, *, batch_size: int = 32, root: str | os.PathLike[str] | None = None
    ) -> Iterator[dict[str, Array]]:
        """Batches of the model's inputs by name, as its ONNX file and its SavedModel take them.

        Args:
            raw: The input, in any form that `predict` takes.
            batch_size: The most samples in a batch.
            root: The folder of the files that a table names. By default, the table's own folder.
        """
        loader = self._signature.loader(self.read(raw, root=root), whole("batch_size", batch_size, 1))
        return map(self._signature.conformed, loader)

    def inverse(self, outputs: Any) -> Any:
        """Outputs of the ONNX file or the SavedModel in the units of `target`, as `predict` gives them.

        Args:
            outputs: The array that the model gave for a batch.
        """
        return self._units(outputs) if self._units else outputs

    @cached_property
    def _runner(self) -> Runner:
        try:
            return open_model(self._about, self._files, self._signature)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            written = f"{self._about.get('framework')} {self._about.get('version')}"
            raise StokerError(
                f"cannot load the model in {self.path}, which {written} wrote: {reason(error)}\n"
                f"  If this is another version, install {written} or export the model again."
            ) from error


def window_names(bundle: Bundle, data: Dataset) -> dict[str, Array]:
    """The group and the newest times of each window that `bundle.read` has given, as the input has them."""
    if (windows := windows_of(data)) is None:
        return {}
    rows, newest = windows.parents[0], windows.rows_of(np.arange(len(data)), windows.size - 1, windows.size).ravel()
    names = [name for name in (windows.group, *windows.times, *bundle._recipe.times) if name and name in rows.schema]
    return {name: values for name in names if (values := rows.stored_at(name, newest)) is not None}


def predictions(bundle: Bundle, data: Dataset, batch_size: int | None) -> Any:
    """What `predict` gives, for the samples that `bundle.read` has given."""
    signature, runner = bundle._signature, bundle._runner
    batch_size = signature.usual_batch_size if batch_size is None else batch_size
    results, done = [], 0
    with signature.loader(data, whole("batch_size", batch_size, 1)) as loader:
        for batch in loader:
            try:
                results.append(signature.run(runner, batch))
            except Exception as error:
                first = data.tree.locate(done) or f"row {done}"
                raise DataError(f"cannot predict the batch that starts at {first}: {reason(error)}") from error
            done += len(results[-1][0])
    joined = [
        [bundle.inverse(row) for rows in parts for row in rows]
        if form.varies
        else bundle.inverse(np.concatenate(parts))
        for form, parts in zip(signature.outputs, zip(*results, strict=True), strict=True)
    ]
    return mapped(signature.structure, joined.__getitem__)


def open_model(about: Mapping[str, Any], files: Mapping[str, bytes], signature: Signature) -> Runner:
    if about["framework"] == "torch":
        from stoker.train.serving.torch_program import open_program

        return open_program(files, signature)
    from stoker.train.serving.keras_model import open_keras

    return open_keras(files, signature, about["backend"])


def _under(folder: str, members: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(folder): content for name, content in members.items() if name.startswith(folder)}
