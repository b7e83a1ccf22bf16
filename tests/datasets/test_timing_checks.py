"""Books whose pattern of endings shows that something was left out of the spec."""

import numpy as np
import pytest

from lendkern.data.spec import Spec
from lendkern.datasets.loans import make_book
from lendkern.errors import InvalidInputError
from lendkern.readers.formats import read_table
from lendkern.settings import Limits
from tests.timed_books import AS_OF, SHAPES, TIMED_SPEC, Shape, timed_book

EXPORT = timed_book(3000, Shape(history=24, peak=4, hazard=0.02, prepayment=0.02))[0]
NO_END = {"end": None, "features": {"ended": {"kind": "ignore"}}}


def book_of(export, **spec):
    spec = Spec(**TIMED_SPEC | spec)
    table = read_table(export.to_csv(index=False).encode(), [], spec.read, Limits())
    return make_book(table, spec)


def refusal_of(export, code, **spec):
    with pytest.raises(InvalidInputError) as refusal:
        book_of(export, **spec)
    assert refusal.value.code == code
    return refusal.value.detail


@pytest.mark.parametrize("loan", [{"term": "term"}, {}])
def test_open_loans_may_not_pass_for_repaid(loan):
    export = EXPORT.assign(ended=EXPORT.ended.fillna("2024-06-" + EXPORT.granted.str[8:]))
    flagged = export.assign(status=(export.status == "defaulted").astype(int))
    assert "running" in refusal_of(flagged, "running_needed", bad=1, running=None, loan=loan)
    refusal_of(export, "running_needed", good=["repaid", "open"], running="late", loan=loan)
    assert book_of(export, loan=loan).times.running.any()


def test_an_export_long_after_the_last_loan_needs_as_of():
    export = EXPORT[EXPORT.granted < "2024-01"]
    assert "2023-12-28" in refusal_of(export, "as_of_needed", **NO_END, as_of=None)
    assert str(book_of(export, **NO_END).reading.as_of) == AS_OF


@pytest.mark.parametrize("lag", [3, 6])
def test_a_forgotten_lag_is_named_and_an_explicit_zero_stands(lag):
    granted, ended = (EXPORT[c].fillna(AS_OF).to_numpy("M8[D]") for c in ("granted", "ended"))
    paid = np.maximum(granted.astype("M8[M]"), ended.astype("M8[M]") - np.timedelta64(lag, "M"))
    last_payment = paid.astype(str) + ("-" + EXPORT.granted.str[8:])
    export = EXPORT.assign(ended=EXPORT.ended.mask(EXPORT.status == "defaulted", last_payment))
    export = export[(EXPORT.status != "defaulted") | (paid > granted)]
    assert f"suggests {lag}." in refusal_of(export, "lag_needed")
    zero, lagged = (book_of(export, default_lag_months=months) for months in (0, lag))
    assert set((lagged.times.life - zero.times.life)[zero.bad]) == {lag}


@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_books_need_neither_as_of_nor_a_lag(shape):
    export = timed_book(2000, SHAPES[shape])[0]
    for spec in ({}, NO_END):
        assert len(book_of(export, **spec, as_of=None)) == len(export)
