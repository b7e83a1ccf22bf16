"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from xml.etree import ElementTree
from xml.parsers import expat

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from lendkern.errors import InvalidInput, LendkernError, excerpt
from lendkern.model.schema import Reading
from lendkern.model.spec import ReadOptions
from lendkern.settings import Limits
from lendkern.tables.layout import HEAD_ROWS, Line, matches, table_from_lines
from lendkern.tables.table import Table, check_size
from lendkern.zips import ZIP_ERRORS, unpacked_size

_BUILT_IN_PERCENT = {"9", "10"}
_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"([^>]*[^/>])?>')


def read_workbook(
    data: bytes, expect: Collection[str], options: ReadOptions, limits: Limits
) -> Table:
    try:
        package = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        percentages = {} if package is None else _survey(package, limits)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(workbook, expect, options.sheet)
        lines = _lines(sheet, percentages.get(sheet.name, set()))
        return table_from_lines(lines, expect, limits, Reading(format="excel", sheet=sheet.name))
    except LendkernError:
        raise
    except (
        *ZIP_ERRORS,
        CalamineError,
        ElementTree.ParseError,
        expat.ExpatError,
        LookupError,
        ValueError,
    ) as error:
        detail = f"The file is no workbook, or is damaged or locked: {excerpt(error, 200)}."
        raise InvalidInput("unreadable_file", detail) from error


def _choose_sheet(
    workbook: CalamineWorkbook, expect: Collection[str], wanted: str | None
) -> CalamineSheet:
    if wanted is not None:
        names = [name for name in workbook.sheet_names if name.casefold() == wanted.casefold()]
    else:
        names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.height]
    if not sheets:
        listed = excerpt(", ".join(workbook.sheet_names), 300)
        raise InvalidInput("no_rows", f"That sheet is missing or has no rows. Sheets: {listed}.")
    if not expect:
        return max(sheets, key=lambda sheet: sheet.height)
    found = [max(matches(r, expect) for r in islice(s.iter_rows(), HEAD_ROWS)) for s in sheets]
    best = [sheet for sheet, count in zip(sheets, found, strict=True) if count == max(found)]
    if len(best) > 1 and max(found):
        raise InvalidInput(
            "ambiguous_sheet",
            f"The sheets {excerpt(', '.join(s.name for s in best), 300)} all have the expected "
            "columns. Choose one with the option read.sheet (--sheet).",
        )
    return best[0]


def _lines(sheet: CalamineSheet, percentages: set[tuple[int, int]]) -> Iterator[Line]:
    """A cell shown as 10.5% holds 0.105; it is read as shown, as it would be from CSV."""
    for number, entries in enumerate(sheet.to_python(skip_empty_area=False), 1):
        if percentages:
            entries = [
                float(f"{entry * 100:.15g}")
                if isinstance(entry, int | float) and (number, column) in percentages
                else entry
                for column, entry in enumerate(entries)
            ]
        yield number, entries


def _survey(package: zipfile.ZipFile, limits: Limits) -> dict[str, set[tuple[int, int]]]:
    """Check a workbook's extent before it is loaded, and find each .xlsx sheet's percent cells."""
    limits.check_unpacked(unpacked_size(package))
    if "content.xml" in package.namelist():
        _OpenDocumentExtent(limits).check(package)
    if "xl/workbook.xml" not in package.namelist():
        return {}
    styles = _percent_styles(package)
    relations = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    found: dict[str, set[tuple[int, int]]] = {}
    for sheet in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = targets[{key.rpartition("}")[2]: v for key, v in sheet.items()}["id"]]
        content = package.read(target[1:] if target.startswith("/") else f"xl/{target}")
        percent = found[sheet.get("name", "")] = set()
        rows, letters = 0, set()
        for entry in _CELL.finditer(content):
            rows = max(rows, int(entry[2]))
            limits.check_rows(rows - HEAD_ROWS)
            letters.add(entry[1])
            if (
                styles
                and (style := re.search(rb' s="(\d+)"', entry[3] or b""))
                and int(style[1]) in styles
            ):
                percent.add((int(entry[2]), _column_number(entry[1])))
        check_size(rows - HEAD_ROWS, max(map(_column_number, letters), default=0), limits)
    return found


def _percent_styles(package: zipfile.ZipFile) -> set[int]:
    if "xl/styles.xml" not in package.namelist():
        return set()
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENT | {
        entry.get("numFmtId")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|\\.', "", entry.get("formatCode", ""))  # a quoted % is only text
    }
    entries = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {index for index, entry in entries if entry.get("numFmtId") in formats}


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


class _OpenDocumentExtent:
    """One element may stand for a billion cells. Only empty ones at the end cost nothing."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._row = self._column = self._width = self._text = 0
        self._rows = self._columns = 1  # how often the open row and the open cell repeat
        self._is_filled = False

    def check(self, package: zipfile.ZipFile) -> None:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._fill(len(text))
        with package.open("content.xml") as content:
            parser.ParseFile(content)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        own = {key.rpartition(" ")[2]: value for key, value in attributes.items()}
        match name.rpartition(" ")[2]:
            case "table":
                self._row = self._width = 0
            case "table-row":
                self._rows, self._column = int(own.get("number-rows-repeated", 1)), 0
                self._row += self._rows
                self._is_filled = False
            case "table-cell" | "covered-table-cell":
                self._columns = int(own.get("number-columns-repeated", 1))
                self._column += self._columns
                self._is_filled = "value-type" in own
                if self._is_filled:
                    self._width = max(self._width, self._column)
                    check_size(self._row - HEAD_ROWS, self._width, self._limits)
                    self._fill(len(own.get("string-value", "")))
            case "s":
                self._fill(int(own.get("c", 1)))

    def _fill(self, characters: int) -> None:
        if self._is_filled:
            self._text += characters * self._rows * self._columns
            self._limits.check_unpacked(self._text)
