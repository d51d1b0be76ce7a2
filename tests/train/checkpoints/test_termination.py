import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker.train import Termination


@pytest.fixture
def handled():
    """What the program's own handler has seen."""
    seen = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append("handler"))
    yield seen
    signal.signal(signal.SIGTERM, earlier)


def test_sigterm_waits_for_the_end_of_the_block(handled):
    with pytest.raises(SystemExit) as exit, Termination() as termination:
        signal.raise_signal(signal.SIGTERM)
        handled.append(termination.requested)

    assert (handled, exit.value.code) == ([True, "handler"], 143)


def test_an_error_is_not_hidden_and_the_handler_is_put_back(handled):
    with pytest.raises(OSError, match="disk full"), Termination():
        signal.raise_signal(signal.SIGTERM)
        raise OSError("disk full")
    signal.raise_signal(signal.SIGTERM)

    assert handled == ["handler"]


def test_it_can_be_used_off_the_main_thread():
    def work():
        with Termination() as termination:
            return termination.requested

    with ThreadPoolExecutor() as pool:
        assert pool.submit(work).result() is False
