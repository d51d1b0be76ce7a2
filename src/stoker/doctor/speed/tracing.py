"""Following one call line by line: where its time goes, and what it opens, lists, looks up and decodes."""

import numbers
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, TypeVar

from stoker.core.work import CURRENT
from stoker.doctor.speed.clocks import ThreadClock
from stoker.doctor.user_code import Line, is_users
from stoker.integrations.file_calls import Note, is_noted, noted

T = TypeVar("T")

# The interpreter is never this long between two events, so a longer gap was native code or sleep.
_NATIVE_GAP = 30e-6
_STALL = 200e-6
_DECODERS = re.compile(
    r"/(pydicom|nibabel|imageio|tifffile|SimpleITK|soundfile|skimage/io|torchvision/io|torchcodec|torchaudio/_backend)"
    r"[/.].*|/PIL/(\w+ImagePlugin|ImageFile)\.py:.*|/librosa/core/audio\.py:load|/keras/.*:load_img"
    r"|/tensorflow/.*:decode_(jpeg|png|image|gif|bmp|wav)"
)
_TABLES = re.compile(r"/(pandas|polars)/")
_STORAGE = re.compile(
    r"(^|_)(f?open|p?read\w*|imread|dcmread|fromfile|recv\w*|l?stat|listdir|scandir|urlopen|download)($|_)"
)
_STORAGE_LIBRARIES = re.compile(r"/(h5py|zarr|fsspec|botocore|urllib3?|http)/")
_NOT_DATA = (".py", ".pyc", ".so")


@dataclass
class Cost:
    """What one line cost, with the libraries that it calls. Times are by kind of work: "decode", "table" or ""."""

    python: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    native: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    #: Asleep on storage, how many times, and asleep on anything else.
    stalled: float = 0.0
    stalls: int = 0
    slept: float = 0.0
    #: How often the line ran, looked up one row of a table, and called a decoder.
    runs: int = 0
    rows: int = 0
    decodes: int = 0
    #: How often it was long between two events.
    gaps: int = 0
    opened: Counter[str] = field(default_factory=Counter)
    listed: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Cost") -> None:
        for name, value in vars(other).items():
            if isinstance(value, dict):
                for key, amount in value.items():
                    getattr(self, name)[key] += amount
            else:
                setattr(self, name, getattr(self, name) + value)

    def on(self, work: str) -> float:
        return self.python.get(work, 0.0) + self.native.get(work, 0.0)

    @property
    def seconds(self) -> float:
        return sum(self.python.values()) + sum(self.native.values()) + self.stalled + self.slept


class Tracer:
    """Charges everything to the innermost line of the user's code. It follows the calling thread alone."""

    def __init__(self, clock: ThreadClock, own_files: frozenset[str]) -> None:
        self._clock, self._own_files = clock, own_files
        self._costs: dict[tuple[CodeType, int] | None, Cost] = defaultdict(Cost)
        self._cost = self._costs[None]
        self._callers: list[tuple[Cost, str, FrameType | None]] = []
        #: The kind of work under way, and the frame whose return ends it.
        self._work = ""
        self._work_frame: FrameType | None = None
        self._last = 0.0

    @property
    def costs(self) -> dict[Line | None, Cost]:
        return {at and Line(at[0].co_filename, at[1], at[0].co_qualname): cost for at, cost in self._costs.items()}

    def run(self, load: Callable[[], T]) -> T:
        tracing, profiling = sys.gettrace(), sys.getprofile()
        self._base = sys._getframe()
        with noted(self.note):
            self._last = perf_counter()
            try:
                sys.settrace(self._enter)
                sys.setprofile(self._event)
                return load()
            finally:
                sys.setprofile(None)
                sys.settrace(tracing)
                # cProfile gives an object that cannot be handed back.
                getattr(profiling, "enable", lambda: sys.setprofile(profiling))()

    def _is_own(self, code: CodeType) -> bool:
        return is_users(code.co_filename) or code.co_filename in self._own_files

    def _enter(self, frame: FrameType, event: str, arg: Any) -> Any:
        return self._line if self._is_own(frame.f_code) else None

    def _line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._charge(frame, "")
            self._cost = self._costs[frame.f_code, frame.f_lineno]
            self._cost.runs += 1
            self._last = perf_counter()
        return self._line

    def _event(self, frame: FrameType, event: str, arg: Any) -> None:
        self._charge(
            frame.f_back if event == "call" else frame, arg.__name__ if event in ("c_return", "c_exception") else ""
        )
        if event == "call":
            self._call(frame)
        elif event == "return":
            if self._is_own(frame.f_code) and self._callers:
                self._cost, self._work, self._work_frame = self._callers.pop()
            elif frame is self._work_frame:
                self._work, self._work_frame = "", None
        elif arg.__name__ in ("imread", "imdecode") and self._work_frame is None:
            self._work = "decode" if event == "c_call" else ""
            self._cost.decodes += event == "c_call"
        elif event == "c_call" and not frame.f_code.co_filename.startswith("<frozen importlib"):
            _note_unwrapped(arg, frame, self.note)
        self._last = perf_counter()

    def _call(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._is_own(code):
            self._callers.append((self._cost, self._work, self._work_frame))
            self._cost, self._work, self._work_frame = self._costs[code, frame.f_lineno], "", None
        elif code.co_name == "make_fid":
            # HDF5 opens its files natively.
            self.note("open", frame.f_locals.get("name"))
        elif not self._work and (work := _work_of(code)):
            self._work, self._work_frame = work, frame
            self._cost.decodes += work == "decode"
            self._cost.rows += work == "table" and _is_one_row(frame)

    def _charge(self, frame: FrameType | None, builtin: str) -> None:
        gap = perf_counter() - self._last
        if gap < _NATIVE_GAP:
            self._cost.python[self._work] += gap
            return
        computed, slept = self._clock.lap()
        self._cost.gaps += 1
        # The lap also covers the brief gaps since the last one, which were all computing.
        self._cost.native[self._work] += max(0.0, computed - (self._clock.wall - gap))
        slept = min(slept, gap)
        if slept > _STALL and self._is_at_storage(frame, builtin):
            self._cost.stalled += slept
            self._cost.stalls += 1
        elif slept > _STALL:
            self._cost.slept += slept

    def _is_at_storage(self, frame: FrameType | None, builtin: str) -> bool:
        work = CURRENT.get()
        in_reader = work is not None and work.stage in ("read", "plan") and not self._callers
        if in_reader or self._clock.faulted or _STORAGE.search(builtin):
            return True
        # The user's function that sleeps is named, but not those that call it: they may load much else.
        while frame is not None and frame is not self._base:
            code = frame.f_code
            if _STORAGE.search(code.co_name) or _STORAGE_LIBRARIES.search(_slashed(code)):
                return True
            if self._is_own(code):
                return False
            frame = frame.f_back
        return False

    def note(self, event: str, path: Any) -> None:
        name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None
        if name is not None and not name.endswith(_NOT_DATA) and not name.startswith(("/proc/", "/sys/", "/dev/")):
            (self._cost.opened if event == "open" else self._cost.listed)[name] += 1


def _slashed(code: CodeType) -> str:
    return code.co_filename.replace(os.sep, "/")


@lru_cache(maxsize=8192)
def _work_of(code: CodeType) -> str:
    name = f"{_slashed(code)}:{code.co_name}"
    return "decode" if _DECODERS.search(name) else "table" if _TABLES.search(name) else ""


def _is_one_row(frame: FrameType) -> bool:
    code = frame.f_code
    if code.co_name != "__getitem__":
        # `frame.values[index]` converts the whole table for one row.
        whole = code.co_name in ("values", "to_numpy") and code.co_filename.endswith("frame.py")
        return whole or code.co_name in ("iterrows", "row")
    key = frame.f_locals.get(code.co_varnames[1])
    key = key[0] if isinstance(key, tuple) and key else key
    # Text picks a column, except through loc and at. A Series is a search, as in `frame[frame.name == name]`.
    by_label = isinstance(key, str) and code.co_filename.endswith("indexing.py")
    return isinstance(key, numbers.Integral) or by_label or type(key).__name__ == "Series"


def _note_unwrapped(function: Any, caller: FrameType, note: Note) -> None:
    """A built-in is about to run. It may have been imported by name, as tarfile and IPython do with `open`."""
    if function.__name__ not in ("open", "listdir", "scandir") or function.__module__ not in ("io", "_io", os.name):
        return
    if is_noted(caller):
        return
    if function.__name__ != "open":
        note(function.__name__, "")
    elif not is_users(caller.f_code.co_filename):
        # A library's function that opens a file is given its path before any other text.
        note("open", next((value for value in caller.f_locals.values() if isinstance(value, str | os.PathLike)), None))
