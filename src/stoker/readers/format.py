"""The record in which a file format declares itself.

`stoker.read`, the command line, the doctor, export and serving know a format only by its record. So a new format is
its source, its reader and its record, a line in `registry.py`, and the reader's name in `stoker/__init__.py`.
A source whose reader has options that change values must be `Rereadable`, or a bundle would read with the defaults.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from stoker.columns.kinds import Kind
from stoker.core.extras import require
from stoker.dataset.dataset import Dataset
from stoker.kernels.codecs.options import Mode, PixelOptions
from stoker.storage.file_types import FileType
from stoker.storage.files.finding import Where
from stoker.storage.files.found import Files

Reader = Callable[..., Dataset]


@dataclass(frozen=True)
class Trained:
    """What a bundle knows of how its training data was read."""

    #: The reader's options, if training used this format.
    options: Mapping[str, Any]
    #: The columns that the model needs.
    kinds: Mapping[str, Kind]
    #: How pictures were decoded, whichever format held them.
    mode: Mode
    pixels: PixelOptions
    #: The bundle's version.
    version: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Format(FileType):
    """A format: its name, suffixes and first bytes, as a `FileType` has them, and all that follows."""

    #: The public function that opens it, as `reader(source, **options)`. Bundles store its name.
    reader: Reader
    #: The extra that installs the `libraries` which the reader needs.
    extra: str = ""
    libraries: tuple[str, ...] = ()

    #: For a format that is an arrangement of other formats' files, such as photos with their annotations: whether a
    #: path or URL is laid out so. It alone then recognises the format, and the doctor leaves the splits to the reader.
    layout: Callable[[str], bool] | None = None
    #: For such a format, each split that lies under a path, by its name: the source and the options that read it.
    splits: Callable[[str], Mapping[str, tuple[str, Mapping[str, Any]]]] | None = None
    #: Its files mostly describe the files beside them, so they are the data only where there is nothing else.
    describes_others: bool = False

    #: A file is a sample, or part of one. Otherwise it holds many, and the doctor may open each by itself.
    file_is_sample: bool = False
    #: Subfolders give labels, unless the reader gets `labels=False`.
    class_folders: bool = False
    #: The reader's `masks=` is where a mask lies for each file, and `missing="drop"` leaves out those without one.
    pairs_masks: bool = False
    #: The samples by the names that their masks have, from the files and the masks, where a sample is several files.
    named_as_masks: Callable[[Files, Files], Files] | None = None
    #: The reader tries a few files at opening, in an `early_check`, so `doctor.read_anyway` gets past its refusals.
    checks_early: bool = False
    #: The header fields that tell whose a sample is, for the reader's `tags=`. Splits must not share their values.
    group_tags: tuple[str, ...] = ()
    #: A file holds arrays by name: the reader takes `columns=`, and `sample=` as "row" or "file".
    named_arrays: bool = False
    #: Options that the doctor tries on a file which fails without them.
    last_resort: Mapping[str, Any] | None = None
    #: The reader passes over a file of no bytes, so the doctor reports it.
    skips_empty_files: bool = False

    #: What the reader calls a file's only column. A bundle of one input takes it for that input.
    column: str | None = None
    #: The reader's options that change a sample's values. A bundle takes them from a `Rereadable` source, and refuses
    #: a dataset that was read with others.
    value_options: tuple[str, ...] = ()
    #: How a bundle reads files, where calling the reader with training's options is not enough.
    serving_reader: Callable[[Where, Trained], Dataset] | None = None
    #: What stands for the reader in bundles of version 1.
    version_1_reader: Reader | None = None

    @property
    def reader_name(self) -> str:
        return self.reader.__name__

    @property
    def arguments(self) -> list[str]:
        """The names of the reader's options."""
        return list(inspect.signature(self.reader).parameters)[1:]

    def require(self) -> None:
        """Import the libraries, or say which extra installs them."""
        for library in self.libraries:
            require(library, self.extra)

    def read_as_trained(self, source: Where, trained: Trained) -> Dataset:
        """The files without their labels, with the values that they would have had in training."""
        if self.serving_reader:
            return self.serving_reader(source, trained)
        reader = self.version_1_reader if trained.version == 1 and self.version_1_reader else self.reader
        return reader(source, **trained.options)


@runtime_checkable
class Rereadable(Protocol):
    """A source whose reader a bundle keeps, to open other files as these were opened.

    A source that decodes pictures also has `pixel_options`, which a bundle keeps whatever its format.
    """

    @property
    def format(self) -> Format: ...

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        """The options, as JSON can hold them, with which the reader gives these columns of other files."""
        ...


class Later:
    """A function that is imported when it is first used, so that finding a format loads no reader's code.

    >>> join = Later("posixpath", "join")
    >>> join.__name__, join("a", "b")
    ('join', 'a/b')
    """

    def __init__(self, module: str, name: str) -> None:
        self._module, self.__name__ = module, name

    @property
    def __wrapped__(self) -> Any:
        return getattr(importlib.import_module(self._module), self.__name__)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)
