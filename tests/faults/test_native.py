"""The native modules on too many threads and on hostile numbers. `make strain` repeats both under sanitizers."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import stoker
from stoker import Loader
from stoker import transforms as T
from stoker.kernels import native
from stoker.kernels.blur import blur
from stoker.kernels.colour import ADJUSTMENTS, adjust
from stoker.kernels.mix import mix
from stoker.kernels.warp import FILL_MODES, WARP_FILTERS, warp
from tests.faults.apart import AT_LENGTH, ROOT, apart
from tests.samples import assert_same, photo, write_classes

HOSTILE = [0, -0.0, 1, -1, 0.5, 1e-40, 255, 2**24, 2**31, -(2**31), 1e38, -1e38, np.inf, -np.inf, np.nan]


def crowded(folder, epochs):
    """Eight threads a core, in two loaders that share files, maps and a cache."""
    folder = Path(folder)
    files = stoker.read_images(write_classes(folder / "files", {"a": 40, "b": 24}))
    np.save(folder / "rows.npy", [photo(40, 50, seed) for seed in range(32)])
    rows = stoker.read_npy(folder / "rows.npy", images="array").rename(array="image")
    parts = [files.select("image"), files.select("image").cache(folder / "cache"), rows]
    steps = T.RandomResizedCrop(33), T.RandomRotation(30), T.ColorJitter(0.3, 0.3, 0.3, 0.1), T.GaussianBlur(5)
    data = stoker.concat(*parts).transform(*steps, T.Normalize())
    one, two = (Loader(data, size, shuffle=True, workers=8 * os.cpu_count()) for size in (80, 5))
    inline = [Loader(data, size, shuffle=True, workers=0) for size in (80, 5)]

    for _ in range(epochs):
        batches = iter(two)
        first = next(batches)
        assert_same([list(one), [first, *batches]], list(map(list, inline)))
    return native._module and native._module.__file__


def fuzzed(rounds):
    """Every instruction set gives the same bytes, and those of the twin where the numbers are ordinary."""
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        tame = seed % 3 > 0

        def numbers(*shape, rng=rng, tame=tame):
            values = rng.normal(size=shape) * 10.0 ** rng.integers(-1, 3)
            return values if tame else np.where(rng.random(shape) < 0.3, rng.choice(HOSTILE, shape), values)

        def pictures(channels, dtype="uint8", rng=rng):
            sizes = rng.choice([1, 2, 3, 15, 16, 17, 63, 64, 65, 129], (2, 2))
            return [rng.integers(0, 256, (*size, channels)).astype(dtype) for size in sizes]

        channels, dtype = rng.integers(1, 10), rng.choice(["uint8", "uint8", "uint16", "float32"])
        warping = pictures(channels, dtype), numbers(2, 2, 3), rng.choice([1, 15, 17, 65, 130], (2, 2))
        warping += rng.choice(WARP_FILTERS), rng.choice(FILL_MODES), np.arange(channels).astype(dtype)
        adjusting = pictures(rng.choice([1, 3])), rng.choice(ADJUSTMENTS, 2), rng.random(2) / 2 if tame else numbers(2)
        blurring = pictures(channels), 2 * rng.integers(0, 20, 2) + 1, abs(numbers(2)) + 0.01
        mixing, kept = rng.random((3, rng.choice([1, 63, 16385]), 1, 1), np.float32), rng.random()
        results = []
        for name in native.available()[: None if tame else -1]:
            with mock.patch.dict(os.environ, STOKER_KERNELS=name), np.errstate(all="ignore"):
                mix(mixed := list(mixing.copy()), kept)
                results.append([warp(*warping), adjust(*adjusting), blur(*blurring), mixed])
            assert_same(results[-1], results[0])
    return native._module and native._module.__file__


def test_eight_threads_a_core_give_the_inline_batches(tmp_path):
    crowded(tmp_path, 2)


def test_the_augmentation_kernels_agree_on_any_sizes_and_numbers():
    apart(fuzzed, 60)


def records_with_text(folder):
    import h5py

    rows = np.array([(f"row {n}", n) for n in range(8)], [("text", h5py.string_dtype()), ("n", "i4")])
    with h5py.File(Path(folder) / "a.h5", "w") as file:
        file["x"] = rows
    loader = Loader(stoker.read_hdf5(Path(folder) / "a.h5"), 1, fields="x/text", workers=8)
    for _ in range(200 if AT_LENGTH else 20):
        assert list(loader) == [[f"row {n}"] for n in range(8)]


def test_threads_may_open_and_close_one_hdf5_file_at_once(tmp_path):
    apart(records_with_text, tmp_path)


def test_a_bus_error_outside_stokers_maps_still_ends_the_process(tmp_path):
    program = """
import os, resource, numpy as np, stoker
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
np.save("ours.npy", np.ones((9, 9999))), np.save("theirs.npy", np.ones(9999))
data, theirs = stoker.read_npy("ours.npy"), np.load("theirs.npy", mmap_mode="r")
data[0], os.truncate("theirs.npy", 0), print(theirs.sum())
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=300)

    assert (run.returncode, run.stdout) == (-signal.SIGBUS, b"")


def test_a_new_map_is_guarded_after_the_signal_was_reset(tmp_path):
    program = """
import os, signal, numpy as np
from stoker.storage.maps import Map
np.ones(9999).tofile("a")
with open("a") as file:
    Map.of(file.fileno()), signal.signal(signal.SIGBUS, signal.getsignal(signal.SIGBUS))
    memory = Map.of(file.fileno())
os.truncate("a", 0), print(memory[-1], memory.broken)
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=300)

    assert (run.returncode, run.stdout) == (0, b"0 True\n")


def sanitized(name, flags):
    """The environment in which a copy of the package runs on modules built with these sanitizers. It needs GCC."""
    import nanobind

    folder = ROOT / "build" / name
    settings = {"CMAKE_CXX_COMPILER": "g++", "CMAKE_CXX_FLAGS": f"-O1 -g1 {flags} -fno-sanitize-recover=all"}
    settings |= {"Python_EXECUTABLE": sys.executable, "nanobind_DIR": nanobind.cmake_dir()}
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *(f"-D{n}={v}" for n, v in settings.items())], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    shutil.rmtree(folder / "site", ignore_errors=True)
    shutil.copytree(ROOT / "src" / "stoker", folder / "site" / "stoker")
    subprocess.run(["cmake", "--install", folder, "--prefix", folder / "site"], check=True)
    # An editable install's import hook would come before PYTHONPATH.
    unhook = "import sys\nsys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in f.__module__]\n"
    (folder / "site" / "sitecustomize.py").write_text(unhook)
    # The runtime has to come first, and needs the C++ library to be there when it starts.
    ask = (["g++", f"-print-file-name=lib{library}.so"] for library in (name, "stdc++"))
    preloaded = " ".join(subprocess.check_output(command, text=True).strip() for command in ask)
    options = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}
    return {"LD_PRELOAD": preloaded, "PYTHONPATH": str(folder / "site"), **options}


if AT_LENGTH:

    def test_the_thread_sanitizer_finds_no_race(tmp_path):
        env = sanitized("tsan", "-fsanitize=thread")

        for name in native.available()[:-1]:
            assert apart(crowded, tmp_path / name, 4, env={**env, "STOKER_KERNELS": name}).startswith(env["PYTHONPATH"])

    def test_the_address_sanitizer_finds_nothing(tmp_path):
        env = sanitized("asan", "-fsanitize=address,undefined,float-cast-overflow")

        assert apart(fuzzed, 1500, env=env).startswith(env["PYTHONPATH"])
        apart(crowded, tmp_path, 2, env=env)
