"""What calamine does not tell of a workbook: its extent before it is loaded, and cells that show
something else than they store."""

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

Place = tuple[int, int]  # a row and a column, from 0

_BUILT_IN_PERCENT = {"9", "10"}


@dataclass
class Survey:
    percentages: set[Place] = field(default_factory=set)
    errors: dict[Place, str] = field(default_factory=dict)
    uncomputed: set[Place] = field(default_factory=set)  # formulas with no stored result
    merges: list[tuple[Place, Place]] = field(default_factory=list)


def survey(package: zipfile.ZipFile, limits: Limits) -> dict[str, Survey]:
    """By sheet, for .xlsx and .ods."""
    limits.check_unpacked(unpacked_size(package))
    found: defaultdict[str, Survey] = defaultdict(Survey)
    if "content.xml" in package.namelist():
        _parse(package, "content.xml", _OpenDocument(limits, found))
    if "xl/workbook.xml" in package.namelist():
        styles = _percent_styles(package)
        relations = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
        targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
        for sheet in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(
            ".//{*}sheet"
        ):
            target = targets[{key.rpartition("}")[2]: v for key, v in sheet.items()}["id"]]
            member = target[1:] if target.startswith("/") else f"xl/{target}"
            _parse(package, member, _ExcelSheet(limits, found[sheet.get("name", "")], styles))
    return found


def _parse(package: zipfile.ZipFile, member: str, reader: "_ExcelSheet | _OpenDocument") -> None:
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


def _place(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column_number(letters[:4])


class _ExcelSheet:
    def __init__(self, limits: Limits, found: Survey, percent_styles: set[str]) -> None:
        self._limits, self._found, self._styles = limits, found, percent_styles
        self._place, self._extent = (-1, -1), (-1, -1)
        self._cell: dict[str, str] = {}
        self._is_in_value = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        name = name[name.find(":") + 1 :]
        self._is_in_value = name == "v"
        if name == "c":
            self._cell, reference = attributes, attributes.get("r")
            self._place = _place(reference) if reference else (self._place[0], self._place[1] + 1)
        elif name in ("v", "is"):
            (row, column), (last_row, last_column) = self._place, self._extent
            if row > last_row or column > last_column:
                self._extent = max(row, last_row), max(column, last_column)
                check_size(self._extent[0] - HEAD_ROWS, self._extent[1], self._limits)
            if name == "is" or self._cell.get("t") == "str":  # a formula may give an empty text
                self._found.uncomputed.discard(self._place)
        elif name == "f":
            self._found.uncomputed.add(self._place)
        elif name == "row":
            self._place = int(attributes.get("r", self._place[0] + 2)) - 1, -1
        elif name == "mergeCell":
            corners = attributes["ref"].split(":")
            self._found.merges.append((_place(corners[0]), _place(corners[-1])))

    def text(self, text: str) -> None:
        if self._is_in_value and not text.isspace():
            self._found.uncomputed.discard(self._place)
            if self._cell.get("t") == "e":
                self._found.errors[self._place] = text
            elif self._cell.get("s", "0") in self._styles:
                self._found.percentages.add(self._place)


class _OpenDocument:
    """One element may stand for a billion cells. Only empty ones at the end cost nothing."""

    def __init__(self, limits: Limits, found: dict[str, Survey]) -> None:
        self._limits, self._sheets, self._found = limits, found, Survey()
        self._row = self._column = self._width = self._size = 0  # the first two are ends
        self._rows = self._columns = 1  # how often the open row and the open cell repeat
        self._is_filled = self._is_error = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        own = {key.rpartition(":")[2]: value for key, value in attributes.items()}
        match name.rpartition(":")[2]:
            case "table":
                self._row, self._width, self._found = 0, 0, self._sheets[own.get("name", "")]
            case "table-row":
                self._rows, self._column = int(own.get("number-rows-repeated", 1)), 0
                self._row += self._rows
                self._is_filled = self._is_error = False
            case "table-cell" | "covered-table-cell":
                self._start_cell(own, "error" in attributes.values())
            case "s":
                self._count(int(own.get("c", 1)))

    def text(self, text: str) -> None:
        self._count(len(text))
        if self._is_error and not text.isspace():
            self._found.errors |= dict.fromkeys(self._places(), text)

    def _start_cell(self, own: dict[str, str], is_error: bool) -> None:
        self._columns = int(own.get("number-columns-repeated", 1))
        self._column += self._columns
        self._is_filled, self._is_error = bool(own.keys() & {"value-type", "formula"}), is_error
        if not self._is_filled:
            return
        self._width = max(self._width, self._column)
        check_size(self._row - HEAD_ROWS, self._width, self._limits)
        self._count(len(own.get("string-value", "")))
        if "value-type" not in own:
            self._found.uncomputed.update(self._places())
        down, across = (int(own.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns"))
        if down or across:
            self._found.merges += (((r, c), (r + down, c + across)) for r, c in self._places())

    def _places(self) -> Iterable[Place]:
        return product(
            range(self._row - self._rows, self._row),
            range(self._column - self._columns, self._column),
        )

    def _count(self, characters: int) -> None:
        if self._is_filled:
            self._size += characters * self._rows * self._columns
            self._limits.check_unpacked(self._size)
