"""Runs the checks on one back end, which a process can choose only once, and writes their failures as JSON.

Usage: KERAS_BACKEND=jax python -m tests.keras.program RESULTS MODULE...
"""

import importlib
import json
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import stoker


def main(results, *modules):
    failures = {}
    # All are imported first, since devices can be set up only before a back end starts.
    for module in [importlib.import_module(f"tests.keras.{name}") for name in modules]:
        for name, check in vars(module).items():
            if name.startswith("check_"):
                with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
                    warnings.simplefilter("error", stoker.StokerWarning)
                    warnings.filterwarnings("error", "Your input ran out of data")
                    try:
                        check(Path(folder))
                        failures[name] = None
                    except BaseException:
                        failures[name] = traceback.format_exc()
    Path(results).write_text(json.dumps(failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
