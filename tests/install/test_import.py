"""What `import stoker` loads, and that the names it puts off behave as the others do."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import stoker

PROGRAM = """
import json, sys
import numpy
before = set(sys.modules)
import stoker
seen = {"imported": sorted(set(sys.modules) - before), "listed": dir(stoker)}
for name in dir(stoker):
    getattr(stoker, name)
print(json.dumps({**seen, "used": sorted(sys.modules)}))
"""

# What the standard library has on Linux but not on Windows.
NOT_ON_WINDOWS = """
import importlib, mmap, os, pkgutil, signal, socket, sys
import numpy, jinja2, pyarrow, rich, typer
import asyncio, concurrent.futures, logging, multiprocessing, random, selectors, subprocess, tarfile, tempfile
sys.modules.update(dict.fromkeys(["fcntl", "grp", "posix", "pwd", "termios"]))
for module, names in {
    os: "fork register_at_fork pread preadv pwrite posix_fadvise sched_getaffinity sysconf getuid killpg O_NOFOLLOW",
    signal: "SIGKILL SIGHUP SIGALRM SIGUSR1 pthread_sigmask",
    mmap: "PROT_READ MAP_SHARED MAP_PRIVATE MADV_RANDOM MADV_DONTNEED",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
import stoker
for package in ("cli", "doctor", "train", "transforms"):
    importlib.import_module(f"stoker.{package}")
for name in stoker.__all__:
    getattr(stoker, name)
print([batch["x"].tolist() for batch in stoker.Loader(stoker.from_arrays(x=numpy.arange(4)), 2)])
"""


def printed(program):
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True, timeout=300).stdout


@pytest.fixture(scope="module")
def seen():
    return json.loads(printed(PROGRAM))


def packages(modules):
    return {name.partition(".")[0] for name in modules if not name.startswith("_")} - sys.stdlib_module_names


def test_importing_loads_no_heavy_library(seen):
    assert packages(seen["imported"]) <= {"cython_runtime", "numpy", "platformdirs", "stoker"}


def test_importing_leaves_readers_and_steps_for_later(seen):
    later = tuple(f"stoker.{name}" for name in ("cli", "doctor", "readers", "train", "transforms"))

    assert [name for name in seen["imported"] if name.startswith(later)] == []


def test_dir_lists_the_public_names_and_none_of_them_loads_a_framework(seen):
    assert {*stoker.__all__, "doctor", "train"} <= set(seen["listed"])
    assert packages(seen["used"]).isdisjoint({"accelerate", "jax", "keras", "ray", "tensorflow", "torch"})


def test_type_checkers_are_shown_what_is_imported_later():
    tree = ast.parse(Path(stoker.__file__).read_text("utf-8"))
    [block] = [node for node in tree.body if isinstance(node, ast.If)]
    shown = {alias.name: line.module for line in block.body for alias in line.names}

    readers = {name: getattr(stoker, name).__module__ for name in stoker._FUNCTIONS}

    assert shown == readers | dict.fromkeys(stoker._MODULES, "stoker")


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'read_image'"):
        _ = stoker.read_image


def test_importing_and_loading_need_nothing_that_windows_lacks():
    assert json.loads(printed(NOT_ON_WINDOWS)) == [[0, 1], [2, 3]]
