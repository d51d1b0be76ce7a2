"""What calamine does not tell of a workbook: the merged cells of an .ods file, and formulas without a result."""

import contextlib
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import takewhile
from typing import Any
from xml.etree import ElementTree

#: The row and column of the first and of the last cell, from 0.
Span = tuple[tuple[int, int], tuple[int, int]]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_ADDRESS = re.compile("([A-Z]{1,3})([1-9][0-9]{0,6})")
_MOST_ROWS = 1 << 20
# Another kind of workbook lacks these parts, and calamine has already read the values.
_NOT_THERE = (zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError)


def merged_in_ods(content: bytes, name: str, rows: list[list[Any]]) -> list[Span]:
    with contextlib.suppress(*_NOT_THERE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if b"-spanned" in (document := archive.read("content.xml")):
            tables = ElementTree.fromstring(document).iter(f"{_TABLE}table")
            spans = [
                span for table in tables if table.get(f"{_TABLE}name") == name for span in _spans(table, len(rows))
            ]
            if b"covered-table-cell" in document:
                return spans
            return [_up_to_the_next_value(span, rows) for span in spans if span[0][1] < len(rows[0])]
    return []


def _up_to_the_next_value(span: Span, rows: list[list[Any]]) -> Span:
    """pandas covers no cells, and writes where a span ends in place of its size."""
    (top, left), (bottom, right) = span
    down = len(list(takewhile(lambda row: row[left] == "", rows[top + 1 : bottom + 1])))
    across = len(list(takewhile(lambda cell: cell == "", rows[top][left + 1 : right + 1]))) if top == bottom else 0
    return (top, left), (top + down, left + across)


def _spans(table: ElementTree.Element, rows: int) -> Iterator[Span]:
    def count(element: ElementTree.Element, what: str) -> int:
        return min(_MOST_ROWS, max(1, int(element.get(f"{_TABLE}number-{what}", 1))))

    top = 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            for first in range(top, min(rows, top + count(row, "rows-repeated"))) if height * width > 1 else ():
                yield (first, left), (first + height - 1, left + width - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")


def uncalculated_formulas(content: bytes, name: str) -> dict[tuple[int, int], tuple[str, str]]:
    """The column's letters and the formula, by row and column, if no formula of an .xlsx sheet has a result.

    Libraries do not calculate. openpyxl stores nothing and XlsxWriter stores 0, and both ask whoever opens the file
    to calculate it.
    """
    with contextlib.suppress(*_NOT_THERE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        book = archive.read("xl/workbook.xml")
        if re.search(rb'fullCalcOnLoad="(1|true)"', book):
            page = archive.read(_member(archive, book, name))
            # It starts at the rarer letter, which is found many times sooner.
            return _formulas(page) if re.search(rb"f(?<=<f)[ >]", page) else {}
    return {}


def _member(archive: zipfile.ZipFile, book: bytes, name: str) -> str:
    relations = {
        sheet.get("name"): sheet.get(_RELATION) for sheet in ElementTree.fromstring(book).iterfind("*/{*}sheet")
    }
    listed = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in listed}
    return posixpath.join("/xl", targets[relations[name]]).lstrip("/")


def _formulas(page: bytes) -> dict[tuple[int, int], tuple[str, str]]:
    found = {}
    for _, row in ElementTree.iterparse(io.BytesIO(page)):
        if row.tag.endswith("}row"):
            for cell in row.iterfind("{*}c[{*}f]"):
                if cell.findtext("{*}v", "") not in ("", "0"):
                    return {}
                if address := _ADDRESS.fullmatch(cell.get("r", "")):
                    letters, line = address.groups()
                    column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))
                    found[int(line) - 1, column - 1] = letters, cell.findtext("{*}f", "").upper()
            row.clear()
    return found
