"""The sdist, and the wheel that it gives where there is no compiler. `matrix.py` has the slow cases."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

import stoker

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("CHANGELOG.md", "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "native", "src")
JUNK = ("notes.txt", "data/cat.jpg", "runs/last.safetensors", "src/stoker/__pycache__/a.pyc", "src/stoker/kernels/a.so")

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


def files_in(folder):
    found = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    return {name for name in found if not name.endswith((".pyc", ".so", ".pyd"))}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Built from a copy of the sources with a developer's leftovers in it."""
    source, dist = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("dist")
    for name in (*SOURCES, ".gitignore"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    for name in JUNK:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).touch()
    command = [sys.executable, "-m", "build", "--no-isolation", "--skip-dependency-check", "--outdir", dist, source]
    subprocess.run(command, env={**os.environ, "CXX": "false"}, check=True, timeout=600)
    return dist


def test_the_sdist_holds_the_sources_and_nothing_else(dist):
    with tarfile.open(dist / f"stoker-{stoker.__version__}.tar.gz") as sdist:
        held = {member.name.partition("/")[2] for member in sdist if member.isfile()}

    folders = {f"{folder}/{name}" for folder in SOURCES[-2:] for name in files_in(ROOT / folder)}
    assert held == {"PKG-INFO", *SOURCES[:-2], *folders}


def test_the_wheel_holds_every_file_of_the_package(dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name and not name.endswith("/")}

    assert held == files_in(ROOT / "src")
    assert {"stoker/py.typed", "stoker/doctor/report/page.html"} <= held


def test_without_a_compiler_the_main_job_runs_and_says_that_it_is_slow(dist, tmp_path, monkeypatch):
    shutil.unpack_archive(next(dist.glob("*.whl")), tmp_path, "zip")
    monkeypatch.delenv("STOKER_KERNELS", raising=False)
    # An editable install hooks itself in through a .pth file. In an empty environment, none is read.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), sysconfig.get_path("purelib")]))
    job = [tmp_path / "empty/bin/python", Path(__file__).with_name("job.py"), "plain"]

    printed = subprocess.run(job, stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout

    assert f"from {tmp_path / 'stoker'}" in printed
