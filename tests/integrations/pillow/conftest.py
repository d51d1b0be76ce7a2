import pytest

from stoker.integrations.pillow import formats, methods


@pytest.fixture(autouse=True)
def small_pictures_are_lazy_too(monkeypatch):
    """So that the tests can use files that decode quickly."""
    for name, fewest in {"L": 64 * 64, "RGB": 64 * 64, "PNG bytes": 200, "WebP pixels": 64 * 64}.items():
        monkeypatch.setitem(formats.FEWEST, name, fewest)
    for mode in ("L", "RGB"):
        monkeypatch.setitem(methods._FEWEST_TO_COPY, mode, 64 * 64)
