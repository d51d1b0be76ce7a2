import signal

import pytest

from stoker.train import History


@pytest.fixture
def quick_and_tidy_fit(monkeypatch):
    """`fit` draws no plot, and leaves torch's generator and the handler of SIGTERM as they were."""
    import torch

    monkeypatch.setattr(History, "plot", lambda history, path: None)
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with torch.random.fork_rng(devices=[]):
        yield
    signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
