"""What inspection proposes for a raw export."""

from datetime import date

import polars as pl
import pytest

from lendkern.datasets.inspection import inspect_table
from lendkern.datasets.proposals import likely_meanings
from lendkern.readers.frames import table_from_frame

POLICY = "Does not meet the credit policy. Status:"
MEANINGS = {
    "bad": ["Charged Off", "Default", f"{POLICY}Charged Off", "CHGOFF", "Closed - written off"],
    "good": ["Fully Paid", f"{POLICY}Fully Paid", "paid_off", "P I F", "Completed", "Closed"],
    "running": ["Current", "Late (31-120 days)", "In Grace Period", "Issued", "PastDue"],
    "unknown": ["Cancelled", "Not paid", "Unpaid", "Non-performing", "No default", "Paid late"],
}


def roles(**columns):
    inspection = inspect_table(table_from_frame(pl.DataFrame(columns)), None)
    proposed = {c.likely_role: c.name for c in inspection.columns if c.likely_role}
    return proposed, inspection.likely_lag_months, {c.name: c.holds for c in inspection.columns}


def test_statuses_are_read_by_their_words():
    expected = {value: meaning for meaning, values in MEANINGS.items() for value in values}
    assert likely_meanings(expected) == expected


@pytest.mark.parametrize("values", [["own", "rent"], ["current", "savings"], ["0", "1"]])
def test_other_categories_are_no_statuses(values):
    assert likely_meanings(values) is None


def test_a_lenders_export_gets_its_roles_and_a_lag():
    months = ["Dec-2011", "Jan-2012", "Feb-2012"]
    proposed, lag, holds = roles(
        emp_length=["2 years", "5 years", "1 year"],
        history=["good", "bad", "good"],
        term=[" 36 months", " 60 months", " 36 months"],
        earliest_cr_line=months,
        next_pymnt_d=[None, None, "Mar-2012"],
        last_credit_pull_d=months,
        last_pymnt_d=months,
        issue_d=months,
        loan_status=["Fully Paid", "Charged Off", "Current"],
    )
    assert proposed == {
        "target": "loan_status",
        "date": "issue_d",
        "end": "last_pymnt_d",
        "term": "term",
    }
    assert lag == 4
    assert (holds["issue_d"], holds["term"], holds["history"]) == ("dates", "durations", None)


def test_dates_with_unknown_names_are_told_apart_by_their_gaps():
    day = date(2024, 1, 15)
    proposed, lag, _ = roles(a=[day, None], b=[day, day], term_days=[30, 90], LoanDuration=[6, 12])
    assert (proposed, lag) == ({"date": "b", "end": "a", "term": "LoanDuration"}, 0)
