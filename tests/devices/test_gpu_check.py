"""`make gpu-check`, rehearsed on the CPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stoker.devices.cpus import cpu_share

ROOT = Path(__file__).parents[2]


def output_of(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTEST"))}
    environment = inherited | {"CUDA_VISIBLE_DEVICES": "", **variables}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_rehearsal_runs_the_gpu_tests_and_prints_a_row_for_each_number_of_cores(tmp_path):
    # An offline machine that has torch seldom has these.
    for name in ("bs4", "fastcrc", "platformdirs", "python_calamine"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(__name__)")

    printed = output_of(sys.executable, "-m", "benchmarks.gpu_check", "--rehearse", PYTHONPATH=str(tmp_path))

    assert re.search(r"\d+ skipped, \d+ deselected", printed)
    assert "| Cores | No loading | stoker | drop-in | torch |" in printed
    rows = re.findall(r"^\| (\d+) \| [\d,]+ \|(?: [\d,]+ \([\d.]+%\) \|){3}$", printed, re.MULTILINE)
    assert list(map(int, rows)) == sorted({min(cores, cpu_share()) for cores in (1, 2, 4, 8, 10**6)})


@pytest.mark.parametrize(("python", "installs"), [(sys.executable, False), ("false", True)], ids=["has it", "lacks it"])
def test_it_installs_only_where_no_python_has_torch(tmp_path, python, installs):
    commands = output_of("make", "--dry-run", "gpu-check", f"PYTHON={python}", f"VENV={tmp_path}")

    assert ("pip install" in commands) == installs
    assert commands.endswith(f"{tmp_path / 'bin/python' if installs else python} -m benchmarks.gpu_check\n")
