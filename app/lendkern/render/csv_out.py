"""CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

CHUNK_CHARACTERS = 1 << 16
FORMULA = r"^([\t\r]|\s*[=+@-])"


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in chain([header], rows):
        writer.writerow([_inert(entry) if isinstance(entry, str) else entry for entry in row])
        if buffer.tell() > CHUNK_CHARACTERS:
            yield buffer.getvalue().encode()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue().encode()


def _inert(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text
