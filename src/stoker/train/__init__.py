"""A short training loop, and the parts it is made of. Importing this loads no framework."""

import importlib
from typing import Any

from stoker.train.checkpoints.random_state import RandomState
from stoker.train.checkpoints.store import Checkpoints
from stoker.train.checkpoints.termination import Termination
from stoker.train.exporting.export import export
from stoker.train.fitting.fit import fit
from stoker.train.fitting.folders import Run
from stoker.train.fitting.history import History
from stoker.train.fitting.stopping import EarlyStopping
from stoker.train.serving.bundle import Bundle, load

__all__ = [
    "Bundle",
    "Checkpoints",
    "EarlyStopping",
    "History",
    "RandomState",
    "Run",
    "Termination",
    "export",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    if name == "keras":
        return importlib.import_module("stoker.train.keras")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
