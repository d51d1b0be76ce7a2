"""Opening a path as parts. What the readers refuse becomes a finding."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stoker.core.counting import counted
from stoker.core.errors import DataError, some, warn
from stoker.core.split_names import role_of
from stoker.dataset.dataset import Dataset
from stoker.dataset.matching import pair_masks
from stoker.doctor.data.contents import Choice, are_whole_arrays, as_columns, choices_after, splits_within
from stoker.doctor.data.dividing import variable_for
from stoker.doctor.data.layout import Site, sites_of
from stoker.doctor.data.pairing import check_pairs
from stoker.doctor.data.part import Part, keyword, keywords, short
from stoker.doctor.data.refusals import refusal, unlike_shards
from stoker.doctor.data.remarks import caught_warnings, shell_path
from stoker.doctor.findings import Finding
from stoker.readers.arrays import from_arrays
from stoker.readers.detect import Reader, reader_for
from stoker.readers.dicom import read_dicom
from stoker.readers.hdf5 import HDF5, read_hdf5
from stoker.readers.images import PICTURES, read_images
from stoker.readers.nifti import NIFTI, read_nifti
from stoker.readers.npy import NPY, read_npy
from stoker.readers.table import TABLES, read_table
from stoker.readers.tfrecord import TFRECORDS, read_tfrecord
from stoker.readers.webdataset import TARS, read_webdataset
from stoker.storage.files import find_files

#: The formats whose files hold many samples, so that one bad file stops the reader.
_CONTAINERS = {read_table: TABLES, read_hdf5: HDF5, read_npy: NPY, read_tfrecord: TFRECORDS, read_webdataset: TARS}


@dataclass(eq=False)
class Opener:
    """Collects the parts, the code that reads them, and what could not be opened."""

    parts: list[Part] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    #: The DICOM tags to read as columns.
    tags: tuple[str, ...] = ()

    def open(self, path: str, masks: str | None, name: str | None = None) -> None:
        """With a `name`, the path is that one split."""
        for site in sites_of(path, masks, splits=name is None):
            self._open_site(replace(site, name=name, role=role_of(name) or "alone") if name else site)

    def table(self, path: str) -> Part | None:
        """A label table. Of several sheets, the first."""
        for _, options, data in self._within(Site(path), read_table):
            self.code.append(f"table = {_call(read_table, path, options)}")
            return Part(data, "table", short(os.path.abspath(path)), path=path)
        return None

    def _open_site(self, site: Site) -> None:
        try:
            reader = reader_for(site.where)
        except DataError as error:
            self._refused(error, site.where)
            return
        options: dict[str, Any] = {}
        if reader is read_dicom and (self.tags or site.role != "alone"):
            options["tags"] = self.tags or ("PatientID",)
        if site.masks and reader in (read_images, read_nifti):
            site, options = self._paired(site, reader)
        elif site.masks and not site.doubtful:
            raise DataError(f"masks go with pictures or NIfTI files, but {site.where} is read with {reader.__name__}.")
        if reader is read_images and not _has_class_folders(site.where):
            options["labels"] = False
        if reader in _CONTAINERS:
            self._open_containers(site, reader)
        elif (data := self._attempt(reader, site.where, options)) is not None:
            self._add(data, site, reader, options)

    def _paired(self, site: Site, reader: Reader) -> tuple[Site, dict[str, Any]]:
        """The site and the options that read every pair."""
        wanted = PICTURES if reader is read_images else NIFTI
        paired, options = site, dict[str, Any](masks=site.masks)
        try:
            images, masks = find_files(site.where, wanted), find_files(str(site.masks), wanted)
            findings = check_pairs(images, masks, site.doubtful)
        except DataError as error:
            if not site.doubtful:
                self._refused(error, str(site.masks))
            return site, {}
        if findings and reader is read_images:
            options["missing"] = "drop"
        elif findings:
            rows = pair_masks(images, masks, "drop")
            scans, labels = (
                [short(path) for path in files.paths(own)] for files, own in zip((images, masks), rows, strict=True)
            )
            paired, options = replace(site, where=scans), {"masks": labels}
        fix = f"paired = {_call(reader, paired.where, options)}"
        self.findings += [replace(finding, fix=fix) for finding in findings]
        return paired, options

    def _open_containers(self, site: Site, reader: Reader) -> None:
        """All the files as one dataset. Failing that, those of each folder that open and have the same columns."""
        files = find_files(site.where, _CONTAINERS[reader])
        paths = [short(path) for path in files.paths(np.arange(len(files)))]
        if len(paths) == 1:
            for own, options, data in self._within(replace(site, where=paths[0]), reader):
                self._add(data, own, reader, options)
            return
        whole_arrays = reader is read_npy and are_whole_arrays(paths)
        if whole_arrays and (columns := as_columns(paths)):
            self._add_columns(site, columns)
            return
        if whole_arrays or (whole := _together(reader, site.where)) is None:
            self._open_apart(site, reader, paths, files.root)
            return
        self._add(whole, site, reader, {})
        if reader is read_tfrecord and files.on_disk and (empty := [p for p in paths if not os.path.getsize(p)]):
            fix = f"{self.parts[-1].variable} = {_call(reader, [path for path in paths if path not in empty], {})}"
            message = f"{counted(len(empty), 'shard is', 'shards are')} empty."
            self.findings.append(Finding("empty_file", "warning", message, empty, fix))

    def _open_apart(self, site: Site, reader: Reader, paths: list[str], root: str) -> None:
        kinds: dict[object, dict[str, Dataset]] = {}
        described = [path for path in paths if path.lower().endswith(".json")]
        if 0 < len(described) < len(paths):
            message = f"Left out {some(described)}, which is not like the tables beside it."
            self.findings.append(
                Finding("reader_note", "note", message, described, f"stoker doctor {shell_path(described[0])}")
            )
            paths = [path for path in paths if path not in described]
        refused = len(self.findings)
        for path in paths:
            for own, options, data in self._within(Site(path), reader):
                if options or reader is read_npy:
                    name = f"{os.path.relpath(path, root)} {own.name}".strip()
                    self._add(data, Site(path, name), reader, options)
                else:
                    kinds.setdefault((os.path.dirname(path), *data.schema), {})[path] = data
        self.findings += unlike_shards(list(kinds.values()), lambda alike: _call(reader, alike, {}))
        for opened in kinds.values():
            whole = _together(reader, list(opened)) if len(opened) > 1 else None
            pieces = [(path, data) for path, data in opened.items()] if whole is None else [(list(opened), whole)]
            for where, data in pieces:
                name = os.path.relpath(where if isinstance(where, str) else os.path.commonpath(where), root)
                name = some(map(os.path.basename, where), 1) if name == "." else name
                only = len(kinds) == len(pieces) == 1
                self._add(data, replace(site, where=where) if only else Site(where, name), reader, {})
                if only:
                    fix = f"intact = {_call(reader, where, {})}"
                    self.findings[refused:] = [replace(finding, fix=fix) for finding in self.findings[refused:]]

    def _within(self, site: Site, reader: Reader) -> Iterator[tuple[Site, dict[str, Any], Dataset]]:
        """The datasets in one file, each with the options that read it."""
        path = str(site.where)
        choices: list[Choice] = splits_within(reader, path) if site.role == "alone" else []
        if not choices:
            try:
                yield site, {}, reader(path)
                return
            except DataError as error:
                if not (choices := choices_after(error, reader, path)):
                    self._refused(error, path)
        for own, options in choices:
            if (data := self._attempt(reader, path, options)) is not None:
                yield own if own.name else site, options, data

    def _attempt(self, reader: Reader, where: str | list[str], options: dict[str, Any]) -> Dataset | None:
        try:
            return reader(where, **options)
        except DataError as error:
            self._refused(error, where)
            return None

    def _refused(self, error: DataError, where: str | list[str]) -> None:
        self.findings.append(refusal(error, where if isinstance(where, str) else where[0]))

    def _add_columns(self, site: Site, columns: dict[str, str]) -> None:
        data = from_arrays(**{name: np.load(path, mmap_mode="r") for name, path in columns.items()})
        loads = (keyword(name, f"np.load({path!r}, mmap_mode='r')") for name, path in columns.items())
        variable = variable_for(site.name, site.role, self.parts)
        self.code.append(f"{variable} = stoker.from_arrays({', '.join(loads)})")
        self.parts.append(Part(data, variable, site.name, site.role, min(columns.values())))

    def _add(self, data: Dataset, site: Site, reader: Reader, options: dict[str, Any]) -> None:
        variable = variable_for(site.name, site.role, self.parts)
        path, shares_file = site.where if isinstance(site.where, str) else None, bool({"columns", "sheet"} & {*options})
        self.code.append(f"{variable} = {_call(reader, site.where, options)}")
        self.parts.append(Part(data, variable, site.name, site.role, path, options.get("tags", ()), shares_file))


def _together(reader: Reader, where: str | list[str]) -> Dataset | None:
    """The files as one dataset, unless the reader refuses them or doubts that they belong together."""
    messages: list[str] = []
    try:
        with caught_warnings(messages):
            data = reader(where)
    except DataError:
        return None
    if any("may not belong together" in message for message in messages):
        return None
    for message in messages:
        warn(message)
    return data


def _has_class_folders(where: str | list[str]) -> bool:
    files = find_files(where, PICTURES)
    inside = sum(count for prefix, count in zip(files.prefixes, files.counts.tolist(), strict=True) if prefix)
    return 2 * inside >= len(files)


def _call(reader: Reader, where: str | list[str], options: dict[str, Any]) -> str:
    return f"stoker.{reader.__name__}({where!r}{keywords({name: repr(value) for name, value in options.items()})})"
