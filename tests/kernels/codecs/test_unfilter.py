"""The unfiltering of PNGs under the sanitizers, on another processor, and with bad arguments."""

import shutil
import subprocess

import pytest

from tests.kernels.codecs.fuzz_png import SOURCES, fuzz


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_a_short_seeded_fuzz_run_finds_nothing(tmp_path):
    result = fuzz(tmp_path, "-seed=1", "-runs=3000")

    assert result.returncode == 0, result.stderr[-5000:]
    assert "Done 3000 runs" in result.stderr


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")), reason="needs ARM's compiler and qemu"
)
def test_neon_equals_the_bytewise_twin(tmp_path):
    flags = ["-O3", "-static", "-DSTOKER_WITHOUT_FUZZER"]
    subprocess.run(["aarch64-linux-gnu-g++", *flags, *SOURCES, "-o", tmp_path / "program"], check=True)

    assert subprocess.run(["qemu-aarch64", tmp_path / "program"]).returncode == 0


@pytest.mark.parametrize(
    ("stride", "pixel_bytes", "bottom", "right"),
    [(0, 1, 1, 0), (5, 1, 1, 1), (4, 0, 1, 1), (4, 5, 1, 1), (4, 1, 4, 1), (4, 1, 1, 4)],
)
def test_what_does_not_fit_the_memory_is_refused(stride, pixel_bytes, bottom, right):
    native = pytest.importorskip("stoker.kernels._png")

    with pytest.raises(ValueError, match=r"bad scanlines|does not fit"):
        native.unfilter(bytearray(12), stride, pixel_bytes, 0, bottom, right)
