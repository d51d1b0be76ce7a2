"""Hands every loop over a torch DataLoader to the drop-in, in each Python that `stoker run` or its program starts.

The class is changed in place and not replaced, so subclasses, pickles and `isinstance` see no difference. Nothing of
stoker or torch is imported before the program does so, since it may first have to set variables that torch reads.
"""

import atexit
import importlib.util
import os
import sys
from functools import partial
from typing import Any

_MODULE = "torch.utils.data.dataloader"


class _Finder:
    """Patches torch's module once the usual finders have loaded it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != _MODULE:
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, found), None)
        if spec is not None:
            spec.loader.exec_module = partial(_load, spec.loader.exec_module)
        return spec


def _load(execute: Any, module: Any) -> None:
    execute(module)
    torchs = module.DataLoader.__iter__

    def __iter__(loader: object) -> object:
        return importlib.import_module("stoker.torch.everywhere").loop(torchs, loader)

    # The program may start a Python of another environment.
    if importlib.util.find_spec("stoker"):
        module.DataLoader.__iter__ = __iter__


def _say_if_unused(marker: str, process: int) -> None:
    """The first loop of any of the program's processes removes the marker."""
    if os.getpid() == process and os.path.exists(marker):
        os.remove(marker)
        # Under `torchrun -m stoker run`, each rank has a marker of its own.
        if os.environ.get("LOCAL_RANK", "0") == "0":
            print("stoker: nothing was changed, since the program looped over no torch DataLoader.", file=sys.stderr)


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    if os.environ.pop("STOKER_RUN_FIRST", None):
        atexit.register(_say_if_unused, os.environ["STOKER_RUN"], os.getpid())
    _run_the_one_that_this_hides()
