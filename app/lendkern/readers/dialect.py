"""Lines of text as cells. polars splits them; this keeps each row's line and its number of cells.

A record is a row's text, which has several lines where a quoted cell does.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from lendkern.arrays import Ints, chunks
from lendkern.readers.layout import FOOT_ROWS, Cells, Line
from lendkern.readers.table import unreadable
from lendkern.values import parse_plain_number

LONGEST_RECORD = 1 << 22
HELD_BACK = 2 * FOOT_ROWS
_WHOLE = re.compile("-?[0-9]{1,18}").fullmatch
_OPEN_QUOTE = "a quotation mark is opened and not closed"


@dataclass(frozen=True)
class CellBlock:
    """Whole records. Without quotation marks each line is one, and they stay one text."""

    content: str | pl.Series
    line: int  # the first

    def __len__(self) -> int:
        return len(self.lines) - 1

    @cached_property
    def lines(self) -> Ints:
        """Each record's first line, and then the line after the block."""
        if isinstance(self.content, str):
            return self.line + np.arange(_count(self.content, "\n") + 1)
        heights = self.content.str.count_matches("\n", literal=True).to_numpy() + 1
        return np.cumsum(np.append(self.line, heights), dtype=np.int64)

    def records(self, count: int = -1) -> pl.Series:
        """The first `count`, or all."""
        if isinstance(self.content, str):
            return pl.Series(self.content.split("\n", count)[:-1], dtype=pl.String)
        return self.content if count < 0 else self.content[:count]

    def from_line(self, line: int) -> "CellBlock":
        if not (start := min(int(np.searchsorted(self.lines, line)), len(self))):
            return self
        own = self.content
        rest = own.split("\n", start)[-1] if isinstance(own, str) else own[start:]
        return CellBlock(rest, int(self.lines[start]))


class Dialect:
    def __init__(self, separator: str) -> None:
        if separator in '"\r\n':
            raise unreadable(f"{separator!r} cannot be a separator")
        self.separator, self._mark = separator, f"\\x{{{ord(separator):x}}}"
        mark, lead = self._mark, "" if separator == " " else " *"
        quoted = rf'"(?:[^"]|"")*(?:"(?:[^"{mark}\n][^{mark}\n]*)?|\z)'
        cell = rf'{lead}(?:{quoted}|[^ "{mark}\n][^{mark}\n]*)?'
        self._record = rf"{cell}(?:{mark}{cell})*(?:\n|\z)"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
        self._rfc_4180 = rf"^{cell}(?:{mark}{cell})*$"

    def blocks(self, pieces: Iterator[str]) -> Iterator[tuple[CellBlock, bool]]:
        """Each with whether it is the last.

        A piece's last few records wait for the next, since they may be totals, or end in a quote.
        """
        piece, line, rest = next(pieces, None), 1, ""
        while piece is not None:
            text, piece = rest + piece, next(pieces, None)
            done, held = self._cut(text, 0 if piece is None else HELD_BACK)
            block, rest = CellBlock(done, line), "\n".join(held)
            line = int(block.lines[-1])
            if held and max(map(len, held)) > LONGEST_RECORD:
                start = line + sum(
                    r.count("\n") + 1 for r in held[: held.index(max(held, key=len))]
                )
                raise unreadable(f"{_OPEN_QUOTE}, or a line has no end", start)
            if len(block) or piece is None:
                yield block, piece is None

    def head(self, block: CellBlock, count: int) -> list[Line]:
        pairs = zip(block.lines[:count].tolist(), block.records(count), strict=False)
        return [(line, self._split(record, line)) for line, record in pairs]

    def cells(self, block: CellBlock, width: int) -> Cells:
        text, lines = block.content, block.lines[:-1]
        if isinstance(text, str) and _count(text, self.separator) == len(block) * (width - 1) > 0:
            with suppress(pl.exceptions.PolarsError):  # if no row is too long, none is too short
                return Cells(self._frame(text, width, False), lines, np.full(len(lines), width))
        bare = records = block.records()
        if not isinstance(text, str):
            records = self._standardised(records, lines, width)
            bare = records.str.replace_all('"[^"]*"', "")
        widths = bare.str.count_matches(self.separator, literal=True).cast(pl.Int64).to_numpy() + 1
        if len(wide := np.flatnonzero(widths > width)):
            spare = records[wide].str.extract(rf'((?:{self._mark}(?:" *"| *))*)$')
            closing = spare.str.count_matches(self._mark).to_numpy()
            widths[wide] = np.maximum(widths[wide] - closing, width)
        text = records.replace("", '""').str.join("\n").item() + "\n"
        return Cells(self._frame(text, width, True).head(len(lines)), lines, widths)

    def _frame(self, text: str, width: int, is_ragged: bool) -> pl.DataFrame:
        """A column of whole numbers is read as such, where that loses nothing of its spelling."""
        separator, texts = self.separator, dict.fromkeys(map(str, range(width)), pl.String)
        if not separator.isascii():  # polars takes one byte
            separator = "\x1f"
        text = f"{self.separator.join(texts)}\n{text}"
        data, frame = text.replace(self.separator, separator).encode(), None
        read = partial(pl.read_csv, data, separator=separator, truncate_ragged_lines=is_ragged)
        if not _has_padded_number(data, separator):
            with suppress(pl.exceptions.PolarsError):
                first = read(schema=texts, n_rows=20).to_dict(as_series=False)
                whole = [n for n, own in first.items() if all(map(_WHOLE, filter(None, own)))]
                frame = read(schema=texts | dict.fromkeys(whole, pl.Int64))
        frame = read(schema=texts) if frame is None else frame
        if not text.isascii() or any(pad in text for pad in ' \t"' if pad != separator):
            return frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        return frame

    def _cut(self, text: str, held: int) -> tuple[str | pl.Series, list[str]]:
        """The records but for the last `held`; and those, followed by what ends no line."""
        if self.separator == " ":
            spaced = pl.Series([text]).str.replace_all(r"[ \t]{2,}|\t", " ")
            text = spaced.str.replace_all(r"(?m)^ | $", "").item()
        if not held and not text.endswith("\n"):
            text += "\n"
        if '"' in text:
            records = pl.Series(pl.Series([text]).str.extract_all(self._record)[0])
            done = max(len(records) - held, 0)
            rest = [record.removesuffix("\n") for record in records[done:]]
            return records[:done].str.strip_suffix("\n"), rest + [""] * text.endswith("\n")
        first, *rest = text.rsplit("\n", held + 1)
        return (f"{first}\n", rest) if len(rest) > held else ("", [first, *rest])

    def _split(self, record: str, line: int) -> list[str]:
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
        try:
            return next(read([record], strict="\n" in record)) if record else []
        except csv.Error as error:
            raise unreadable(f"{_OPEN_QUOTE} ({error})", line) from error

    def _standardised(self, records: pl.Series, lines: Ints, width: int) -> pl.Series:
        """Quote anew the records that have a stray quotation mark, or a space before one."""
        for place in records.str.contains("\n", literal=True).arg_true():
            if self._are_rows(records[place].split("\n"), width):
                raise unreadable(_OPEN_QUOTE, int(lines[place]))
        odd = (~records.str.contains(self._rfc_4180)).arg_true()
        rows = map(self._split, records[odd], lines[odd].tolist())
        quoted = [
            self.separator.join('"{}"'.format(cell.replace('"', '""')) for cell in row)
            for row in rows
        ]
        return records.clone().scatter(odd, quoted) if quoted else records

    def _are_rows(self, parts: list[str], width: int) -> bool:
        """Whether each line of a record is a whole row, with numbers in the same places."""
        rows = [part.split(self.separator) for part in parts]
        return all(len(row) == width for row in rows) and any(
            all(parse_plain_number(cell) is not None for cell in column)
            for column in zip(*rows, strict=True)
        )


def _count(text: str, character: str) -> int:
    if not character.isascii():
        return text.count(character)
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(character)))


def _has_padded_number(data: bytes, separator: str) -> bool:
    """Whether a cell may start as 007, +7 or -0 do."""
    every = np.frombuffer(data + b"\n\n", np.uint8)
    for part in chunks(len(data), 1 << 17):  # which stay in the processor's cache
        own = every[part.start : part.stop + 3]
        lead, one, two, three = own[:-3], own[1:-2], own[2:-1], own[3:]
        found = (one == ord("+")) | (one == ord("0")) & (two - ord("0") < 10)
        found |= (one == ord("-")) & (two == ord("0")) & (three != ord("."))
        if (found & ((lead <= ord('"')) | (lead == ord(separator)))).any():
            return True
    return False
