import os
import sys
from pathlib import Path

import pytest

# Tests reach only loopback and the model hub.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    JAX_PLATFORMS="cpu",
    NO_ALBUMENTATIONS_UPDATE="1",
    NO_GCE_CHECK="true",
    OMP_NUM_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    TF_CPP_MIN_LOG_LEVEL="2",
)

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real public files."""
    if not SHARED.is_dir():
        pytest.skip("needs the real files in ../shared/data")
    return SHARED


@pytest.fixture(autouse=True)
def cache_home(tmp_path_factory, monkeypatch):
    """Each test has an empty cache of its own, outside its tmp_path."""
    home = tmp_path_factory.getbasetemp() / "caches" / os.urandom(8).hex()
    monkeypatch.setenv("STOKER_CACHE", str(home))
    return home


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU, and skips without one. `make gpu-check` runs these")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


def pytest_ignore_collect(collection_path):
    """Looking for doctests would import, and so run, the programs that tests start."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return collection_path.is_relative_to(Path(__file__).parent) or None
    return None


def pytest_generate_tests(metafunc):
    from stoker.kernels import native

    if "kernels" in metafunc.fixturenames:
        metafunc.parametrize("kernels", native.available(), indirect=True)


@pytest.fixture
def kernels(request, monkeypatch):
    """Runs a test once on each instruction set of this machine, and on the plain twins."""
    monkeypatch.setenv("STOKER_KERNELS", request.param)
    return request.param
