"""Holding SIGTERM back until the work has been saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Termination:
    """Inside the `with` block SIGTERM only sets `requested`, so that the loop can save and leave.

    After the block, the program's earlier handler is called, if it had one, and then `SystemExit(143)` is raised.
    Off the main thread, where Python takes no signals, SIGTERM is left as it is.
    """

    def __init__(self) -> None:
        #: A loop may set this itself, as when another rank has had the signal.
        self.requested = False
        self._earlier: Any = None

    def __enter__(self) -> Self:
        """Clear `requested`, and start to hold SIGTERM back."""
        self.requested = False
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
            self._earlier = signal.signal(signal.SIGTERM, self._note) or signal.SIG_DFL
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *rest: object) -> None:
        earlier, self._earlier = self._earlier, None
        if earlier is not None:
            signal.signal(signal.SIGTERM, earlier)
        if self.requested and kind is None:
            if callable(earlier):
                earlier(signal.SIGTERM, None)
            raise SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.requested = True
