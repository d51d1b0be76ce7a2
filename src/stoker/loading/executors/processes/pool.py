"""Starting and ending worker processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

from stoker.core.errors import StokerError
from stoker.core.work import Cancelled, Crew
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.processes import wire
from stoker.loading.executors.shipping.parcels import flattened, unpacked
from stoker.loading.executors.stalls import Stall

# A fresh interpreter that does not run the user's script again, so that needs no `__main__` guard.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from stoker.loading.executors.processes.worker import serve; serve(*map(int, sys.argv[2:]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_LANES = 2
_SOCKET_BYTES = 4 << 20
_ANSWER_SECONDS = 3.0


class Worker:
    """A process, and the sockets on which it has no job."""

    def __init__(self, dataset: IO[bytes]) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(2 + _LANES)), strict=True)
        self._questions, self._lifeline = ours[:2]
        self.free: list[socket.socket] = list(ours[2:])
        self.alive = True
        handles = [line.fileno() for line in theirs]
        for line in (*ours, *theirs):
            line.setblocking(True)
            # Some systems refuse a size above their limit.
            with contextlib.suppress(OSError):
                line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        passing: dict[str, Any]
        if sys.platform == "win32":
            for line in theirs:
                line.set_inheritable(True)
            passing = {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}
        else:
            # In a group of its own, it is spared the terminal's Ctrl-C.
            passing = {"pass_fds": handles, "process_group": 0}
        paths = json.dumps([path for path in sys.path if isinstance(path, str)])
        command = [sys.executable, "-P", "-c", _PROGRAM, paths, *map(str, (os.getpid(), *handles))]
        self.process = subprocess.Popen(command, stdin=dataset, env={**_ONE_THREAD, **os.environ}, **passing)
        for line in theirs:
            line.close()

    def stall(self) -> Stall | None:
        """Where it is; None if it has not started, or native code keeps the GIL."""
        try:
            self._questions.settimeout(0)
            with contextlib.suppress(BlockingIOError):
                # An answer that came too late for an earlier question.
                self._questions.recv(_SOCKET_BYTES)
            self._questions.settimeout(_ANSWER_SECONDS)
            self._questions.sendall(b"?")
            return unpacked(wire.receive(self._questions))
        except (EOFError, OSError):
            return None

    def end(self) -> str:
        """Kill the process if it lives, and say how it ended."""
        self.alive = False
        self.process.kill()
        code = self.process.wait()
        self._questions.close()
        self._lifeline.close()
        with contextlib.suppress(IndexError):
            while True:
                self.free.pop().close()
        return f"exit status {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"


class Pool:
    """Workers that share one copy of the dataset. They end with the pool, or with this process."""

    def __init__(self, parcel: list[Any], pace: Pace) -> None:
        self.owner = os.getpid()
        self._pace = pace
        self._changed = threading.Condition()
        self._dataset = tempfile.TemporaryFile()  # noqa: SIM115
        self._workers: list[Worker] = []
        self.end = weakref.finalize(self, _end, self.owner, self._workers, self._dataset, self._changed)
        try:
            self._dataset.writelines(flattened(parcel))
            self._dataset.flush()
        except OSError as error:
            raise StokerError(
                f"cannot write the dataset for the workers in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to another folder."
            ) from error

    @contextlib.contextmanager
    def lane(self, crew: Crew | None) -> Iterator[tuple[Worker, socket.socket]]:
        """The least busy worker, and a socket to it."""
        with self._changed:
            while True:
                if not self.end.alive or (crew is not None and crew.stopped):
                    raise Cancelled
                self._workers[:] = [worker for worker in self._workers if worker.alive]
                while len(self._workers) < (1 if crew is None else self._pace.workers):
                    self._workers.append(Worker(self._dataset))
                worker = max(self._workers, key=lambda each: len(each.free))
                with contextlib.suppress(IndexError):
                    line = worker.free.pop()
                    break
                self._changed.wait(0.2)
        try:
            yield worker, line
        except BaseException:
            # Half an exchange may be left on the socket.
            worker.end()
            raise
        finally:
            with self._changed:
                worker.free.append(line)
                if not worker.alive:
                    worker.end()
                self._changed.notify()


def _end(owner: int, workers: list[Worker], dataset: IO[bytes], changed: threading.Condition) -> None:
    if os.getpid() == owner:
        with changed:
            for worker in workers:
                worker.end()
            with contextlib.suppress(OSError):
                dataset.close()
