import pytest

from tests.samples import encoded, photo, write_classes


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """Thirteen JPEGs of many sizes, in classes whose names torchvision does not sort as numbers."""
    return write_classes(tmp_path_factory.mktemp("pictures"), {"10": 5, "2": 4, "9": 4})


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """The paths of nine JPEGs that are large enough to be opened lazily."""
    folder = tmp_path_factory.mktemp("photos")
    for number in range(9):
        (folder / f"{number}.jpg").write_bytes(encoded(photo(130 + 3 * number, 180 - 5 * number)))
    return sorted(folder.iterdir())


@pytest.fixture(autouse=True)
def _generator_is_restored():
    import torch

    with torch.random.fork_rng(devices=[]):
        yield


@pytest.fixture
def accelerator():
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, GradientState

    yield Accelerator(cpu=True)
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
