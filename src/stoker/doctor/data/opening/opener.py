"""Opening a path as parts. What the readers refuse becomes a finding."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal, SplitsRefusal, counted, some, warn
from stoker.core.redaction import redacted
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.opening.advice import advised_pairing, divides, opened_as_advised
from stoker.doctor.data.opening.calls import Call
from stoker.doctor.data.opening.layout import Site, layout_splits, sites_of, split_sites
from stoker.doctor.data.opening.refusals import check_pairs, refusal, unlike_shards
from stoker.doctor.data.opening.split_column import variable_for
from stoker.doctor.data.opening.within_files import are_whole_arrays, as_columns, choices_after, splits_within
from stoker.doctor.data.part import Part
from stoker.doctor.data.wording import keyword, shell_path, short
from stoker.doctor.report import Finding
from stoker.readers.arrays import from_arrays
from stoker.readers.caught_warnings import caught_warnings
from stoker.readers.detect import format_of
from stoker.readers.format import Format
from stoker.readers.npy.format import NPY
from stoker.readers.registry import format_read_by
from stoker.readers.sharded import as_names
from stoker.readers.table import TABLES
from stoker.storage.files.found import find_files
from stoker.storage.files.split_names import role_of
from stoker.storage.urls import is_url

_RIVALS = re.compile(r"either may be the data\. Choose with (\w+)")


@dataclass(eq=False)
class Opener:
    """Collects the parts, the code that reads them, and what could not be opened."""

    #: The user's arguments for the data's reader.
    options: dict[str, Any]
    parts: list[Part] = field(default_factory=list)
    #: Lines of code, or a variable and the call that gives it.
    code: list[str | tuple[str, Call]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    #: Findings that a reader's call mends, each with the variable that its fix gives that call.
    mended: list[tuple[Finding, str, Call]] = field(default_factory=list)
    #: The header fields to read as columns.
    tags: tuple[str, ...] = ()

    def open(self, path: str, masks: str | None, name: str | None = None) -> None:
        """With a `name`, the path is that one split."""
        for site in sites_of(path, masks, splits=name is None):
            self._open_site(replace(site, name=name, role=role_of(name) or "alone") if name else site)

    def table(self, path: str) -> Part | None:
        """A label table. Of several sheets, the first."""
        for _, call, data in self._within(Site(path), Call(TABLES, path)):
            self.code.append(("table", call))
            return Part(data, "table", short(path if is_url(path) else os.path.abspath(path)), path=path)
        return None

    def setup(self) -> list[str]:
        return [line if isinstance(line, str) else f"{line[0]} = {line[1].code()}" for line in self.code]

    def mended_findings(self) -> list[Finding]:
        return [replace(finding, fix=f"{variable} = {call.code()}") for finding, variable, call in self.mended]

    def _open_site(self, site: Site) -> None:
        try:
            format = self._format(site)
        except DataError as error:
            self.findings.append(refusal(error, site.where))
            return
        self._call(format, site.where).check_options()
        if site.masks and not site.doubtful and not format.pairs_masks:
            reader = format.reader_name
            raise DataError(f"masks go with pictures or NIfTI files, but {site.where} is read with {reader}.")
        if not site.name and (splits := layout_splits(self._call(format, site.where))):
            for name, call in splits.items():
                own = Site(call.where, name, role_of(name) or "alone")
                if opened := self._attempt(call, own):
                    self._add(own, *opened)
            return
        try:
            (self._open_files if format.file_is_sample or format.layout else self._open_containers)(site, format)
        except SplitsRefusal as error:
            for split in split_sites(error, site):
                self._open_site(split)

    def _format(self, site: Site) -> Format:
        """Of two formats that may each be the data, the one with more files."""
        try:
            return format_of(site.where, self.options | ({"masks": site.masks} if site.masks else {}))
        except Refusal as error:
            if not (first := _RIVALS.search(str(error))):
                raise
            self.findings.append(replace(refusal(error, str(site.where)), kind="reader_warning", severity="warning"))
            return format_read_by(first[1])

    def _open_files(self, site: Site, format: Format) -> None:
        """Files that are a sample each."""
        call, unpaired = Call(format, site.where), list[Finding]()
        if format.group_tags and (self.tags or site.role != "alone"):
            call.options["tags"] = self.tags or format.group_tags
        if not site.masks and format.pairs_masks and (pair := advised_pairing(self._call(format, site.where))):
            site, call.where = replace(site, where=pair[0], masks=pair[1], doubtful=True), pair[0]
        if site.masks and format.pairs_masks:
            unpaired = self._pair(site, call)
        if format.class_folders and not _has_class_folders(site.where, format):
            call.options["labels"] = False
        call.options |= self.options
        if opened := self._attempt(call, site):
            self.mended += [(finding, "paired", opened[0]) for finding in unpaired]
            self._add(site, *opened)

    def _pair(self, site: Site, call: Call) -> list[Finding]:
        """Give the call the masks, if they pair. The findings are about the files that are left over."""
        format = call.format
        try:
            images, masks = find_files(site.where, format), find_files(str(site.masks), format)
            samples = format.named_as_masks(images, masks) if format.named_as_masks else images
            findings = check_pairs(samples, masks, site.doubtful)
        except DataError as error:
            if not site.doubtful:
                self.findings.append(refusal(error, str(site.masks)))
            return []
        call.options |= {"masks": site.masks} | ({"missing": "drop"} if findings else {})
        return findings

    def _open_containers(self, site: Site, format: Format) -> None:
        """All the files as one dataset. Failing that, those of each folder that open and have the same columns."""
        files = find_files(site.where, format)
        paths = [short(path) for path in files.paths(np.arange(len(files)))]
        if len(paths) == 1:
            for opened in self._within(replace(site, where=paths[0]), self._call(format, paths[0])):
                self._add(*opened)
            return
        whole_arrays = format is NPY and not self.options and are_whole_arrays(paths)
        if whole_arrays and (columns := as_columns(paths)):
            self._add_columns(site, columns)
            return
        if whole_arrays or (whole := self._together(self._call(format, site.where), site)) is None:
            self._open_apart(site, format, paths, files.root)
            return
        self._add(site, self._call(format, site.where), whole)
        if format.skips_empty_files and files.on_disk and (empty := [p for p in paths if not os.path.getsize(p)]):
            filled = self._call(format, [path for path in paths if path not in empty])
            message = f"{counted(len(empty), 'shard is', 'shards are')} empty."
            self.mended.append((Finding("empty_file", "warning", message, empty), self.parts[-1].variable, filled))

    def _open_apart(self, site: Site, format: Format, paths: list[str], root: str) -> None:
        kinds: dict[object, dict[str, Dataset]] = {}
        described = [path for path in paths if path.lower().endswith(".json")]
        if 0 < len(described) < len(paths):
            message = f"Left out {some(described)}, which is not like the tables beside it."
            fix = f"stoker doctor {shell_path(described[0])}"
            self.findings.append(Finding("reader_note", "note", message, described, fix))
            paths = [path for path in paths if path not in described]
        refused = len(self.findings)
        for path in paths:
            for own, call, data in self._within(Site(path), self._call(format, path)):
                if call.options != self.options or format is NPY:
                    self._add(Site(path, f"{os.path.relpath(path, root)} {own.name}".strip()), call, data)
                else:
                    kinds.setdefault((os.path.dirname(path), *data.schema), {})[path] = data
        self.findings += unlike_shards(list(kinds.values()), lambda alike: self._call(format, alike).code())
        for opened in kinds.values():
            whole = self._together(self._call(format, list(opened)), site) if len(opened) > 1 else None
            pieces = [*opened.items()] if whole is None else [(list(opened), whole)]
            for where, data in pieces:
                name = os.path.relpath(where if isinstance(where, str) else os.path.commonpath(where), root)
                name = some(map(os.path.basename, where), 1) if name == "." else name
                only, call = len(kinds) == len(pieces) == 1, self._call(format, where)
                self._add(replace(site, where=where) if only else Site(where, name), call, data)
                if only:
                    fix = f"intact = {call.code()}"
                    self.findings[refused:] = [replace(finding, fix=fix) for finding in self.findings[refused:]]

    def _together(self, call: Call, site: Site) -> Dataset | None:
        """The files as one dataset, unless the reader refuses them or doubts that they belong together."""
        messages: list[str] = []
        try:
            with caught_warnings(messages):
                data = call.open()
        except DataError as error:
            if not site.name and divides(error, call):
                raise
            # Such shards are not listed, so they would not be opened one by one.
            if "damaged at their start" in str(error):
                self.findings.append(refusal(error, call.where))
            return None
        if any("may not belong together" in message for message in messages):
            return None
        for message in messages:
            warn(message)
        return data

    def _within(self, site: Site, call: Call) -> Iterator[tuple[Site, Call, Dataset]]:
        """The datasets in one file, each with the call that reads it."""
        path, format = str(site.where), call.format
        choices = splits_within(format, path) if site.role == "alone" and "columns" not in call.options else []
        if not choices:
            try:
                yield site, call, call.open()
                return
            except DataError as error:
                choices = choices_after(error, format, path) or [(site, {})]
        for own, options in choices:
            if opened := self._attempt(replace(call, options=options | call.options), site):
                yield own if own.name else site, *opened

    def _attempt(self, call: Call, site: Site) -> tuple[Call, Dataset] | None:
        """Several splits raise, unless the site is one already."""
        try:
            data, call, findings = opened_as_advised(call, several_splits=bool(site.name))
        except DataError as error:
            if not site.name and divides(error, call):
                raise
            self.findings.append(refusal(error, call.where))
            return None
        self.mended += [(finding, "readable", call) for finding in findings]
        return call, data

    def _call(self, format: Format, where: str | list[str]) -> Call:
        return Call(format, where, dict(self.options))

    def _add_columns(self, site: Site, columns: dict[str, str]) -> None:
        data = from_arrays(**{name: np.load(path, mmap_mode="r") for name, path in columns.items()})
        loads = (keyword(name, f"np.load({path!r}, mmap_mode='r')") for name, path in columns.items())
        variable = variable_for(site.name, site.role, self.parts)
        self.code.append(f"{variable} = stoker.from_arrays({', '.join(loads)})")
        self.parts.append(Part(data, variable, site.name, site.role, min(columns.values())))

    def _add(self, site: Site, call: Call, data: Dataset) -> None:
        variable, path, name = variable_for(site.name, site.role, self.parts), site.where, redacted(site.name)
        tags = as_names(call.options.get("tags", ()))
        shares_file = "sheet" in call.options or ("columns" in call.options and site.role != "alone")
        self.code.append((variable, call))
        self.parts.append(
            Part(data, variable, name, site.role, path if isinstance(path, str) else None, tags, shares_file, call)
        )


def _has_class_folders(where: str | list[str], format: Format) -> bool:
    files = find_files(where, format)
    inside = sum(count for prefix, count in zip(files.prefixes, files.counts.tolist(), strict=True) if prefix)
    return 2 * inside >= len(files)
