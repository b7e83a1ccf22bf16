"""Cells that show something else than they store."""

import io
import re
import zipfile

import openpyxl
import pytest

from lendkern.errors import InvalidInputError
from tests.books import book_from, cells, table_of

ROWS = [["branch", "income", "rate", "bad"], *(["N", 100 + n, 0.105, n % 2] for n in range(6))]


def saved(change):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    change(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewritten(content, member, change):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(name, change(text) if name == member else text)
            assert name != member or change(text) != text
    return file.getvalue()


def test_an_error_is_its_text_as_in_csv():
    content = saved(lambda sheet: sheet.cell(3, 2, "#DIV/0!"))
    with pytest.raises(InvalidInputError, match=r"row 3.*'#DIV/0!' is not a number"):
        book_from(content)


def test_a_formula_needs_its_stored_result():
    content = saved(lambda sheet: sheet.cell(3, 2, "=B2+7"))
    with pytest.raises(
        InvalidInputError, match=r"row 3.*income has a formula with no stored result"
    ):
        book_from(content)
    assert len(book_from(content, features={"income": {"kind": "ignore"}})) == 6
    computed = rewritten(
        content, "xl/worksheets/sheet1.xml", lambda xml: re.sub("<v ?/>|<v></v>", "<v>107</v>", xml)
    )
    assert cells(table_of(computed))["income"][1] == 107


def test_a_merge_holds_down_a_column_and_is_refused_across():
    assert cells(table_of(saved(lambda sheet: sheet.merge_cells("A2:A5"))))["branch"] == ["N"] * 6
    with pytest.raises(InvalidInputError, match=r"row 4.*rate is merged"):
        book_from(saved(lambda sheet: sheet.merge_cells("B4:C4")))


@pytest.mark.parametrize("shown", ["0.00%", "0.0%"])
def test_a_percentage_is_found_whatever_the_order_of_attributes(shown):
    def as_percent(sheet):
        for cell in sheet["C"][1:]:
            cell.number_format = shown

    def reorder(xml):
        return re.sub(r'<(xf|numFmt) (numFmtId="\d+") ([^>]*?) ?(/?)>', r"<\1 \3 \2\4>", xml)

    content = rewritten(saved(as_percent), "xl/styles.xml", reorder)
    assert cells(table_of(content))["rate"] == [10.5] * 6
