"""Checkpoints that are whole or absent.

Each is one safetensors file. Its metadata has `stoker_checkpoint` (the format's version), `state` (JSON, as
`encoding` writes it) and `sha256`, of the state and then of each array's name, type, shape and bytes in name order.
"""

import hashlib
import json
import os
import shutil
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stoker.core.errors import DataError, StokerError, reason, some
from stoker.core.extras import require
from stoker.core.file_check import open_file
from stoker.core.values import Array
from stoker.devices.ranks import is_first_rank
from stoker.storage.atomic import atomic_path
from stoker.train.checkpoints.encoding import decode, encode
from stoker.train.checkpoints.templates import is_immutable, restored

VERSION = 2


class Checkpoints:
    """A folder of named checkpoints. A kill at any moment leaves each as it was before the save, or after it.

    A part is an object with `state_dict` and `load_state_dict`, or plain values, arrays and tensors in any nesting.
    That includes JAX's arrays, keys and trees, such as an Optax state or Flax's `TrainState`.

    Args:
        folder: Where the checkpoints are. It is made at the first save.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Checkpoints(folder).save("last", epoch=3, betas=(0.9, 0.99))
    ...     Checkpoints(folder).load("last")
    {'epoch': 3, 'betas': (0.9, 0.99)}
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

    def path(self, name: str) -> Path:
        """The file of a checkpoint, which need not exist.

        Args:
            name: The checkpoint's name.
        """
        return self.folder / f"{name}.safetensors"

    def save(self, name: str, /, **parts: Any) -> None:
        """Write or replace a checkpoint. Call it on every rank; rank 0 writes.

        Args:
            name: The checkpoint's name, such as "last".
            parts: What to save, each under its keyword, such as `model=model, loader=loader, epoch=3`.
        """
        states = {key: part.state_dict() if hasattr(part, "state_dict") else part for key, part in parts.items()}
        if not is_first_rank():
            return
        arrays: dict[str, Array] = {}
        state = json.dumps({key: encode(part, key, arrays) for key, part in states.items()})
        metadata = {"stoker_checkpoint": str(VERSION), "state": state, "sha256": _checksum(state, arrays)}
        write_safetensors(self.path(name), arrays, metadata)

    def load(self, name: str, /, **parts: Any) -> dict[str, Any] | None:
        """Load the saved states into `parts`, and give all that was saved; None if there is no such checkpoint.

        Args:
            name: The checkpoint's name.
            parts: Objects with `load_state_dict`, under the keywords that they were saved with. A tree of JAX's
                cannot be loaded in place, so it is a template: the result has its like, with the saved values in its
                classes and on its devices.
        """
        path = self.path(name)
        if not path.exists():
            return None
        nodes, arrays = _read(path)
        _check_has(nodes, parts, path)
        templates = {key: part for key, part in parts.items() if not hasattr(part, "load_state_dict")}
        templates = templates if is_immutable(templates) else {}
        saved = {}
        for key, node in nodes.items():
            with _fitting(key, path):
                saved[key] = restored(templates[key], node, arrays, key) if key in templates else decode(node, arrays)
        load_parts(saved, {key: part for key, part in parts.items() if key not in templates}, path)
        return saved


def _check_has(saved: Mapping[str, Any], parts: Mapping[str, Any], path: Path) -> None:
    if missing := [key for key in parts if key not in saved]:
        raise DataError(f"the checkpoint {path} has no {some(missing)}. It has {some(saved)}.")


@contextmanager
def _fitting(key: str, path: Path) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise DataError(f"the checkpoint {path} does not fit this {key}: {reason(error)}") from error


def load_parts(saved: Mapping[str, Any], parts: Mapping[str, Any], path: Path) -> None:
    _check_has(saved, parts, path)
    for key, part in parts.items():
        if not hasattr(part, "load_state_dict"):
            raise TypeError(f"{key} has no load_state_dict. Take plain values from the dict that load returns.")
        with _fitting(key, path):
            load_into(part, saved[key])


def load_into(part: Any, state: Any) -> None:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(part, torch.nn.Module):
        # torch hangs its layers' versions on the dict. Without them a layer takes the state for an old one.
        state = OrderedDict(state)
        state._metadata = getattr(part.state_dict(), "_metadata", None)
    part.load_state_dict(state)


def write_safetensors(
    path: Path, arrays: Mapping[str, Any], metadata: dict[str, str], framework: str = "numpy"
) -> None:
    """Write atomically, and clear away what a killed writer left."""
    # safetensors makes drafts under names of its own, so they get a folder.
    drafts = path.with_name(f".{path.name}.drafts")
    try:
        with atomic_path(drafts / path.name) as draft:
            draft.touch()
            mode = draft.stat().st_mode
            require(f"safetensors.{framework}", "train").save_file(arrays, draft, metadata)
            draft.chmod(mode)
        os.replace(drafts / path.name, path)
    except (OSError, require("safetensors", "train").SafetensorError) as error:
        raise StokerError(f"cannot write {path}, so it is left as it was: {reason(error)}") from error
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    safetensors = require("safetensors", "train")
    advice = "Put back a copy of it, or delete it to start again."
    try:
        # safetensors would wait for ever on a pipe, and calls a file that it may not read missing.
        open_file(str(path)).close()
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            version = metadata.get("stoker_checkpoint")
            if version is None:
                raise DataError(f"{path} is not a stoker checkpoint, or is damaged. {advice}")
            if version not in map(str, range(1, VERSION + 1)):
                raise DataError(f"{path} has version {version}; this stoker reads up to {VERSION}. Upgrade stoker.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise DataError(f"cannot open the checkpoint {path}: {error.strerror or error}.") from None
    # The last two come of a type that NumPy lacks.
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise DataError(f"the checkpoint {path} is damaged ({error}). {advice}") from error
    state = metadata.get("state", "")
    if metadata.get("sha256") != _checksum(state, arrays):
        raise DataError(f"the checkpoint {path} is damaged (its checksum differs). {advice}")
    return json.loads(state), arrays


def _checksum(state: str, arrays: Mapping[str, Array]) -> str:
    hasher = hashlib.sha256(state.encode())
    for name, array in sorted(arrays.items()):
        hasher.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        hasher.update(array.reshape(-1).data)
    return hasher.hexdigest()
