"""Every `check_` function of this folder's modules, on Keras's back ends."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EVERYWHERE = ["killing", "feeding", "resuming", "comparing"]
MODULES = {"tensorflow": [*EVERYWHERE, "mirroring"], "jax": EVERYWHERE, "torch": [*EVERYWHERE, "steering", "weighing"]}
CHECKS = [
    (back_end, name)
    for back_end, modules in MODULES.items()
    for module in modules
    for name in re.findall(r"^def (check_\w+)", (HERE / f"{module}.py").read_text(), re.M)
]


@cache
def run_on(back_end, root):
    folder = root / f"keras-on-{back_end}"
    folder.mkdir()
    settings = {
        "KERAS_BACKEND": back_end,
        "KERAS_HOME": str(folder),
        # Each new model, and each killed run, would compile the same steps again.
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "OMP_NUM_THREADS": "1",
        "XLA_FLAGS": "--xla_backend_optimization_level=0 --xla_force_host_platform_device_count=2",
    }
    command = [sys.executable, "-m", "tests.keras.program", folder / "results.json", *MODULES[back_end]]
    done = subprocess.run(
        command, cwd=HERE.parents[1], env=os.environ | settings, capture_output=True, text=True, timeout=1200
    )
    return done, folder / "results.json"


@pytest.mark.parametrize(("back_end", "check"), CHECKS)
def test_it_holds(back_end, check, tmp_path_factory):
    done, results = run_on(back_end, tmp_path_factory.getbasetemp())
    assert done.returncode == 0, done.stderr[-4000:]
    if failure := json.loads(results.read_text())[check]:
        pytest.fail(failure, pytrace=False)
