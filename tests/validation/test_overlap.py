"""Which row of a book is the loan of a decision."""

import numpy as np
import pytest

from lendkern.data.book import Book
from lendkern.data.schema import Feature, Schema
from lendkern.validation.overlap import LoanKeys, rows_of_decisions


def match(rows, decisions):
    """Rows and decisions are (customer, day, amount)."""
    ids, days, amounts = zip(*rows, strict=True)
    book = Book(
        Schema(features=(Feature(name="amount", kind="numeric"),)),
        np.array(amounts, float)[:, None],
        np.zeros(len(rows), bool),
        np.ones(len(rows)),
        np.array(ids, object),
        np.array(days, "M8[D]"),
    )
    ids, days, amounts = zip(*decisions, strict=True)
    keys = LoanKeys([0], np.array(amounts, float)[:, None], np.array(ids, object))
    return rows_of_decisions(book, keys, np.array(days, "M8[D]")).tolist()


@pytest.mark.parametrize(
    ("granted", "decision", "row"),
    [
        ("2024-03-10", ("a", "2024-03-02", 90), 0),
        ("2024-03-10", ("b", "2024-03-10", 100), -1),
        ("2024-03-10", ("a", "2024-03-25", 100), -1),
        ("2024-03-10", ("a", "2024-01-20", 90), -1),
        ("2024-03-10", ("a", "2024-01-20", 100), 0),
        ("2024-03-01", ("a", "2024-03-25", 90), 0),  # the book gives only months
        ("2024-03-01", ("a", "2024-02-25", 90), 0),
        ("2024-03-01", ("a", "2024-04-10", 100), -1),
        (None, ("a", "2024-03-10", 100), 0),
        (None, ("a", "2024-03-10", 90), -1),
    ],
)
def test_a_loan_is_granted_to_the_same_customer_soon_after_its_decision(granted, decision, row):
    assert match([("a", granted, 100)], [decision]) == [row]


def test_a_customers_loans_stay_different():
    rows = [("a", "2024-03-04", 100), ("a", "2024-03-18", 100)]
    decisions = [("a", day, 100) for day in ("2024-02-16", "2024-03-02", "2024-03-16")]
    assert match(rows, decisions) == [-1, 0, 1]


@pytest.mark.parametrize(("distinct", "expected"), [(200, [*range(20)]), (100, [-1] * 20)])
def test_without_ids_only_rare_values_tell(distinct, expected):
    rows = [(None, "2024-03-04", n % distinct) for n in range(200)]
    assert match(rows, rows[:20]) == expected
