"""A scan of a workbook's XML for what calamine does not report.

It checks each sheet's size before loading, and finds cells that show something other than what they
store.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from xml.etree import ElementTree
from xml.parsers import expat

from lendkern.readers.layout import HEAD_ROWS
from lendkern.readers.table import check_size
from lendkern.settings import Limits
from lendkern.zips import unpacked_size

CellPosition = tuple[int, int]  # a row and a column, from 0

_BUILT_IN_PERCENT = {"9", "10"}


@dataclass
class SheetMetadata:
    """The cells of one sheet that show something other than what they store."""

    percentages: set[CellPosition] = field(default_factory=set)
    errors: dict[CellPosition, str] = field(default_factory=dict)
    uncomputed: set[CellPosition] = field(default_factory=set)  # formulas with no stored result
    merges: list[tuple[CellPosition, CellPosition]] = field(default_factory=list)


def scan_workbook(package: zipfile.ZipFile, limits: Limits) -> dict[str, SheetMetadata]:
    """Scan an .xlsx or .ods file within the size limits, and return the metadata by sheet name."""
    limits.check_unpacked(unpacked_size(package))
    sheets: defaultdict[str, SheetMetadata] = defaultdict(SheetMetadata)
    if "content.xml" in package.namelist():
        _parse(package, "content.xml", _OpenDocumentHandler(limits, sheets))
    if "xl/workbook.xml" in package.namelist():
        styles = _percent_styles(package)
        relations = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
        targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
        for sheet in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(
            ".//{*}sheet"
        ):
            target = targets[{key.rpartition("}")[2]: v for key, v in sheet.items()}["id"]]
            member = target[1:] if target.startswith("/") else f"xl/{target}"
            _parse(
                package, member, _ExcelSheetHandler(limits, sheets[sheet.get("name", "")], styles)
            )
    return sheets


def _parse(
    package: zipfile.ZipFile, member: str, reader: "_ExcelSheetHandler | _OpenDocumentHandler"
) -> None:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = reader.start, reader.text
    with package.open(member) as content:
        parser.ParseFile(content)


def _percent_styles(package: zipfile.ZipFile) -> set[str]:
    if "xl/styles.xml" not in package.namelist():
        return set()
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENT | {
        entry.get("numFmtId")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|\\.', "", entry.get("formatCode", ""))  # a quoted % is only text
    }
    entries = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index) for index, entry in entries if entry.get("numFmtId") in formats}


@lru_cache(maxsize=16384)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _parse_reference(reference: str) -> CellPosition:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column_number(letters[:4])


class _ExcelSheetHandler:
    """Collects the metadata of one .xlsx sheet from expat's events."""

    def __init__(self, limits: Limits, metadata: SheetMetadata, percent_styles: set[str]) -> None:
        self._limits, self._metadata, self._styles = limits, metadata, percent_styles
        self._position, self._extent = (-1, -1), (-1, -1)
        self._cell: dict[str, str] = {}
        self._is_in_value = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        name = name[name.find(":") + 1 :]
        self._is_in_value = name == "v"
        if name == "c":
            self._cell, reference = attributes, attributes.get("r")
            self._position = (
                _parse_reference(reference)
                if reference
                else (self._position[0], self._position[1] + 1)
            )
        elif name in ("v", "is"):
            (row, column), (last_row, last_column) = self._position, self._extent
            if row > last_row or column > last_column:
                self._extent = max(row, last_row), max(column, last_column)
                check_size(self._extent[0] - HEAD_ROWS, self._extent[1], self._limits)
            if name == "is" or self._cell.get("t") == "str":  # a formula may give an empty text
                self._metadata.uncomputed.discard(self._position)
        elif name == "f":
            self._metadata.uncomputed.add(self._position)
        elif name == "row":
            self._position = int(attributes.get("r", self._position[0] + 2)) - 1, -1
        elif name == "mergeCell":
            corners = attributes["ref"].split(":")
            self._metadata.merges.append(
                (_parse_reference(corners[0]), _parse_reference(corners[-1]))
            )

    def text(self, text: str) -> None:
        if self._is_in_value and not text.isspace():
            self._metadata.uncomputed.discard(self._position)
            if self._cell.get("t") == "e":
                self._metadata.errors[self._position] = text
            elif self._cell.get("s", "0") in self._styles:
                self._metadata.percentages.add(self._position)


class _OpenDocumentHandler:
    """Collects the metadata of an .ods file's sheets from expat's events.

    One element may repeat for a billion cells. Only empty ones at the end cost nothing.
    """

    def __init__(self, limits: Limits, sheets: dict[str, SheetMetadata]) -> None:
        self._limits, self._sheets, self._metadata = limits, sheets, SheetMetadata()
        self._row = self._column = self._width = self._size = 0  # row and column are exclusive
        self._rows = self._columns = 1  # how often the open row and the open cell repeat
        self._is_filled = self._is_error = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        unprefixed = {key.rpartition(":")[2]: value for key, value in attributes.items()}
        match name.rpartition(":")[2]:
            case "table":
                self._row, self._width, self._metadata = (
                    0,
                    0,
                    self._sheets[unprefixed.get("name", "")],
                )
            case "table-row":
                self._rows, self._column = int(unprefixed.get("number-rows-repeated", 1)), 0
                self._row += self._rows
                self._is_filled = self._is_error = False
            case "table-cell" | "covered-table-cell":
                self._start_cell(unprefixed, "error" in attributes.values())
            case "s":
                self._count(int(unprefixed.get("c", 1)))

    def text(self, text: str) -> None:
        self._count(len(text))
        if self._is_error and not text.isspace():
            self._metadata.errors |= dict.fromkeys(self._positions(), text)

    def _start_cell(self, unprefixed: dict[str, str], is_error: bool) -> None:
        self._columns = int(unprefixed.get("number-columns-repeated", 1))
        self._column += self._columns
        self._is_filled, self._is_error = (
            bool(unprefixed.keys() & {"value-type", "formula"}),
            is_error,
        )
        if not self._is_filled:
            return
        self._width = max(self._width, self._column)
        check_size(self._row - HEAD_ROWS, self._width, self._limits)
        self._count(len(unprefixed.get("string-value", "")))
        if "value-type" not in unprefixed:
            self._metadata.uncomputed.update(self._positions())
        down, across = (
            int(unprefixed.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns")
        )
        if down or across:
            self._metadata.merges += (
                ((r, c), (r + down, c + across)) for r, c in self._positions()
            )

    def _positions(self) -> Iterable[CellPosition]:
        return product(
            range(self._row - self._rows, self._row),
            range(self._column - self._columns, self._column),
        )

    def _count(self, characters: int) -> None:
        if self._is_filled:
            self._size += characters * self._rows * self._columns
            self._limits.check_unpacked(self._size)
