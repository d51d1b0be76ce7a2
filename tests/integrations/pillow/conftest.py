import pytest

from stoker.integrations.pillow import files, methods


@pytest.fixture(autouse=True)
def small_pictures_are_lazy_too(monkeypatch):
    """So that the tests can use files that decode quickly."""
    for mode in ("L", "RGB"):
        monkeypatch.setitem(files.FEWEST_PIXELS, mode, 64 * 64)
        monkeypatch.setitem(methods._FEWEST_TO_COPY, mode, 64 * 64)
