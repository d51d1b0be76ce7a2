"""The main loop of a worker process."""

import contextlib
import mmap
import os
import selectors
import signal
import socket
import sys
import threading
import time
from contextvars import Context
from functools import cache, partial

from stoker.loading.executors.processes import wire
from stoker.loading.executors.shipping.parcels import packed, unflattened, unpacked
from stoker.loading.executors.shipping.replies import answer, loaded
from stoker.loading.executors.stalls import Stall, stall_in


def serve(parent: int, questions: int, lifeline: int, *lanes: int) -> None:
    """Answer jobs from these sockets until the loader is gone. Standard input is a file that holds the dataset."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=_follow, args=(parent, _opened(lifeline)), daemon=True).start()
    context = Context()
    threading.Thread(target=_tell, args=(_opened(questions), context), daemon=True).start()
    # Every worker maps the same pages, and gets its own copy only of those that it writes to.
    # On Windows, mmap takes descriptor 0 to mean no file, and then cannot map a length of 0.
    with open(os.dup(0), "rb") as dataset:
        maker = cache(partial(loaded, unflattened(mmap.mmap(dataset.fileno(), 0, access=mmap.ACCESS_COPY))))
    # A program that the user's code runs, such as ffmpeg, would take the dataset for keystrokes.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    with contextlib.suppress(Exception):
        maker()
    lines = selectors.DefaultSelector()
    for line in map(_opened, lanes):
        lines.register(line, selectors.EVENT_READ, line)
    with contextlib.suppress(EOFError, OSError):
        while True:
            waiting = [(unpacked(wire.receive(key.data)), key.data) for key, _ in lines.select()]
            for job, line in sorted(waiting, key=lambda pair: pair[0].number):
                line.sendall(wire.BEGUN)
                parcel = context.run(answer, maker, job)
                # A worker is ended without notice, which would lose what the user's code has printed.
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    with contextlib.suppress(OSError, ValueError):
                        stream.flush()
                wire.send(line, parcel)


def _opened(handle: int) -> socket.socket:
    line = socket.socket(fileno=handle)
    line.set_inheritable(False)
    line.setblocking(True)
    return line


def _tell(line: socket.socket, context: Context) -> None:
    """Say where the work is, whenever the loader asks."""
    with contextlib.suppress(OSError):
        while line.recv(1):
            wire.send(line, packed(stall_in(context) or Stall("The worker is still loading the dataset or the job.")))


def _follow(parent: int, lifeline: socket.socket) -> None:
    """The sockets stay open if the parent had forked, and are not looked at while the user's code hangs."""
    if sys.platform == "linux":
        import fcntl

        # Native code that hangs with the GIL would stop this thread too. The lifeline's closing sends a fatal SIGIO.
        signal_on_close = fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, signal_on_close)
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
