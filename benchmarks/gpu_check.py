"""`make gpu-check`: every GPU test and then the table of `benchmarks.gpu`, offline and within eight minutes.

A Python that lacks stoker gets this checkout, built into a temporary folder with the tools that it has.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS, BUILD_SECONDS, TEST_SECONDS = 465, 180, 150
# For the table's imports, and for its last workers to end.
SPARE_SECONDS = 45


def check(scratch, deadline, more):
    """Whether all went well. The table is printed even if a test fails."""

    def run(most, module, *arguments):
        seconds = min(most, deadline - time.monotonic())
        try:
            return not subprocess.run([sys.executable, "-m", module, *arguments], cwd=ROOT, timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            print(f"\n{module} was stopped after {seconds:.0f} seconds.", flush=True)
            return False

    if not getattr(importlib.util.find_spec("stoker"), "origin", None):
        print(f"Building stoker for {sys.executable}.", flush=True)
        offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
        if not run(BUILD_SECONDS, "pip", "install", "--quiet", *offline, "--target", scratch, ROOT):
            print("That takes pip, scikit-build-core, nanobind and CMake. Or install stoker first.")
            return False
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")]))
    # Collecting the other files would import frameworks that this machine may lack. Nor are its plugins needed.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    files = [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if "mark.gpu" in path.read_text("utf-8")]
    tested = run(TEST_SECONDS, "pytest", "-q", "-m", "gpu", "--continue-on-collection-errors", *files)
    left = deadline - time.monotonic() - SPARE_SECONDS
    return run(SECONDS, "benchmarks.gpu", f"--seconds={left}", *more) and tested


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to benchmarks.gpu.")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the time to stay within")
    given, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if check(folder, time.monotonic() + given.seconds, others) else 1)
