"""Fuzz the unfiltering of PNGs: `python -m tests.kernels.codecs.fuzz_png SECONDS`. It needs clang's sanitizers."""

import subprocess
import sys
from pathlib import Path

from tests.kernels.programs import NATIVE

SOURCES = ["-std=c++17", "-I", NATIVE, NATIVE / "png" / "fuzz.cpp", NATIVE / "png" / "unfilter.cpp"]
FLAGS = ["-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def fuzz(folder, *limits):
    """Build the target in `folder`, and run it to libFuzzer's `limits`."""
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "fuzz_png"
    subprocess.run(["clang++", *FLAGS, *SOURCES, "-o", program], check=True)
    # Long inputs from the start, since the main loop needs 16 rows of some width.
    checks = ["-timeout=20", "-rss_limit_mb=0", "-max_len=12000", "-len_control=0"]
    return subprocess.run([program, *checks, *limits], cwd=folder, stderr=subprocess.PIPE, text=True)


if __name__ == "__main__":
    result = fuzz(Path("build/fuzz").resolve(), f"-max_total_time={sys.argv[1]}")
    print(result.stderr[-6000:])
    sys.exit(result.returncode)
