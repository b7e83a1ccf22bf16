"""Read and write a version's loan book, which is kept for retraining, exports and erasure.

The file holds no ignored column, but for each loan's amount, rate and loss.
"""

from typing import Any, BinaryIO

import numpy as np

from lendkern.artifacts.archive import read_archive, write_archive
from lendkern.data.book import Book, Links
from lendkern.data.loan_money import LoanMoney
from lendkern.data.loan_times import LoanTimes
from lendkern.data.schema import OutcomeCount, ReadSummary, Schema, WarningMessage

FORMAT_VERSION = 3  # formats 1 and 2 lack only fields that have defaults


def write_book(book: Book, file: BinaryIO) -> None:
    content = {
        "columns": book.schema,
        "ids": None if book.ids is None else book.ids.tolist(),
        "audit": {name: entries.tolist() for name, entries in book.audit.items()},
        "reading": book.reading,
        "warnings": book.warnings,
        "outcomes": book.outcomes,
    }
    arrays: dict[str, Any] = {
        "X": book.X,
        "bad": book.bad,
        "weight": book.weight,
        "dates": book.dates,
        "held_out_pd": book.held_out_pd,
        "cross_fitted_pd": book.cross_fitted_pd,
    }
    for folder, part in (("links", book.links), ("times", book.times), ("money", book.money)):
        if part is not None:
            arrays |= {f"{folder}/{name}": array for name, array in vars(part).items()}
    members = {f"{name}.npy": array for name, array in arrays.items() if array is not None}
    write_archive(file, "book", FORMAT_VERSION, content, members)


def read_book(file: BinaryIO) -> Book:
    content, members = read_archive(file, "book", FORMAT_VERSION)
    arrays = {name.removesuffix(".npy"): array for name, array in members.items()}
    links, times, money = (
        {name.removeprefix(folder): a for name, a in arrays.items() if name.startswith(folder)}
        for folder in ("links/", "times/", "money/")
    )
    return Book(
        schema=Schema(**content["columns"]),
        X=arrays["X"],
        bad=arrays["bad"],
        weight=arrays["weight"],
        ids=None if content["ids"] is None else np.array(content["ids"], object),
        dates=arrays.get("dates"),
        held_out_pd=arrays.get("held_out_pd"),
        cross_fitted_pd=arrays.get("cross_fitted_pd"),
        links=Links(**links) if links else None,
        times=LoanTimes(**times) if times else None,
        money=LoanMoney(**money) if money else None,
        audit={name: np.array(entries, object) for name, entries in content["audit"].items()},
        reading=ReadSummary(**content["reading"]),
        warnings=tuple(WarningMessage(**warning) for warning in content["warnings"]),
        outcomes=tuple(OutcomeCount(**count) for count in content.get("outcomes", ())),
    )
