"""The headers of all the files, read once and kept between runs."""

import io
import json
import zlib
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np

from stoker.core.errors import DataError, reason
from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices
from stoker.readers.dicom.decoding import why_undecodable
from stoker.readers.dicom.elements import Frame
from stoker.readers.dicom.header import Header, checksum, read_header
from stoker.readers.each_file import every_file
from stoker.storage.cache import index_store
from stoker.storage.files.found import Files
from stoker.storage.places import Version

_FORMAT = 7
#: The photometric interpretations that are grey or become RGB.
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


class Form(NamedTuple):
    height: int
    width: int
    colours: str
    samples: int
    dtype: str


class Index:
    """A line of JSON for each file: its header, null if it has no pixels, or why it cannot be read."""

    def __init__(self, files: Files, lines: list[str], stamp: str) -> None:
        self.files = files
        #: Of the files as they were when their headers were read.
        self.stamp = stamp
        self._lines = np.array(lines, np.dtypes.StringDType())
        #: How many frames each file has; none if it has no pixels or is damaged.
        self.frames = np.zeros(len(files), np.int64)
        self.damaged: dict[int, str] = {}
        #: For each intact file that would be misread, why.
        self.unfit: dict[int, str] = {}
        self._verified: dict[int, Version] = {}
        #: The forms that occur, each with its number, and each file's number among them.
        self._forms: dict[Form, int] = {}
        self._form_of = np.full(len(files), -1, np.int32)
        for file, entry in enumerate(map(json.loads, lines)):
            if isinstance(entry, str):
                self.damaged[file] = f"cannot read {files.locate(file)} as DICOM: {entry}."
            elif entry is not None:
                self.frames[file] = entry["count"]
                self._form_of[file] = self._forms.setdefault(_form(entry["layout"]), len(self._forms))
                if why := _why_unfit(entry):
                    self.unfit[file] = f"{files.name(file)}: {why}"

    def header(self, file: int) -> Header:
        if file in self.damaged:
            raise DataError(self.damaged[file])
        return _header(self._lines[file])

    def verify(self, file: int, stream: IO[bytes]) -> None:
        """Raise unless the open file has the header that was read."""
        header = self.header(file)
        # A file of many frames has a long header, and is opened for each of them.
        version = self.files.version(file) if header.count > 1 else None
        if version is not None:
            self.files.confirm([file])
        if version is None or self._verified.get(file) != version:
            if stream.seek(0, io.SEEK_END) != header.size or checksum(stream, header.offset) != header.checksum:
                raise self.files.changed(file)
            if version is not None:
                self._verified[file] = version

    def tag(self, keyword: str, files: Indices, frames: Indices) -> list[Any]:
        def value(file: int, frame: int) -> Any:
            header = self.header(file)
            return header.frame(frame).tags.get(keyword, header.tags[keyword])

        pairs = zip(files.tolist(), frames.tolist(), strict=True)
        return [None if file in self.damaged else value(file, frame) for file, frame in pairs]

    def sizes(self, files: Indices) -> Array:
        """The height and width of each file's frames."""
        if damaged := self.damaged.keys() & files.tolist():
            raise DataError(self.damaged[min(damaged)])
        return np.array([form[:2] for form in self._forms], np.int64)[self._form_of[files]]

    def forms(self, files: Indices) -> list[Form]:
        """Those that occur among these files."""
        present = set(np.unique(self._form_of[files]).tolist())
        return [form for form, number in self._forms.items() if number in present]


def _form(layout: dict[str, Any]) -> Form:
    kind = "f" if layout["pixel_keyword"] != "PixelData" else "i" if layout.get("pixel_representation") else "u"
    dtype = f"{kind}{min(8, 1 << (-(-layout['bits_allocated'] // 8) - 1).bit_length())}"
    colours = str(layout["photometric_interpretation"])
    return Form(layout["rows"], layout["columns"], colours, layout["samples_per_pixel"], dtype)


def _why_unfit(entry: dict[str, Any]) -> str | None:
    if entry["mosaic"]:
        return "it is a Siemens mosaic, a volume tiled in one image. Convert it with dcm2niix, for read_nifti."
    if entry["held"] > entry["count"]:
        return f"it holds {entry['held']:,} frames, but its header gives {entry['count']:,}. Mend its NumberOfFrames."
    if why := why_undecodable(entry["syntax"]):
        return why
    colours = entry["layout"]["photometric_interpretation"]
    if entry["layout"]["samples_per_pixel"] != 1 and colours not in _COLOURS:
        return f"its colours are {colours}, which would be taken for RGB."
    return None


def index_of(files: Files, keywords: tuple[str, ...], series: bool, kind: type[Index] = Index) -> Index:
    stamp = files.stamp()
    key = "dicom", redacted(files.root), files.names(np.arange(len(files))[:1]), sorted(keywords), series
    entry = index_store.Entry.of_folder(key, (_FORMAT, stamp))
    if kept := entry.load():
        return kind(files, zlib.decompress(kept.arrays["lines"].data).decode().split("\n"), stamp)
    lines = every_file(files, lambda file: _line(files, file, keywords, series), f"Reading headers in {files.root}")
    # The headers of a series are much alike, and so take little room.
    packed = zlib.compress("\n".join(lines).encode(), 1)
    entry.save(index_store.Index({}, {"lines": np.frombuffer(packed, np.uint8)}))
    return kind(files, lines, stamp)


@lru_cache(maxsize=16)
def _header(line: str) -> Header:
    """A file's line describes all its frames, and is asked for once for each."""
    entry = json.loads(line)
    return Header(**{**entry, "frames": [Frame(**frame) for frame in entry["frames"]]})


def _line(files: Files, file: int, keywords: tuple[str, ...], series: bool) -> str:
    with files.open(file) as stream:
        try:
            return json.dumps(read_header(stream, keywords, series), default=vars, separators=(",", ":"))
        except DataError:
            # The storage failed, which says nothing about the file and must not be kept.
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise DataError(f"cannot read {files.locate(file)}: {error.strerror}.") from error
            return json.dumps(str(error) if type(error) is ValueError else reason(error))
