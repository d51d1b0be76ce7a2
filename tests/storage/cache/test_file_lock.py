import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker.storage.cache.file_lock import locked

fcntl = pytest.importorskip("fcntl")


def unsupported(descriptor, operation):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


@pytest.mark.parametrize("has_flock", [True, False])
@pytest.mark.filterwarnings("ignore:.*flock")
def test_holders_take_turns(tmp_path, monkeypatch, has_flock):
    if not has_flock:
        monkeypatch.setattr(fcntl, "flock", unsupported)
    counter = tmp_path / "counter"
    counter.write_text("0")

    def add(_):
        with locked(tmp_path / ".lock"):
            count = int(counter.read_text())
            time.sleep(0.002)
            counter.write_text(str(count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))

    assert counter.read_text() == "12"


def test_a_lock_in_a_shared_folder_can_be_taken_by_the_others(tmp_path):
    tmp_path.chmod(0o770)

    with locked(tmp_path / ".lock"):
        assert (tmp_path / ".lock").stat().st_mode & 0o777 == 0o660
