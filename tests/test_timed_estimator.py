"""The estimator on a book with running loans."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from lendkern import KernelCreditClassifier
from lendkern.errors import InvalidInputError
from tests.timed_books import TIMED_SPEC, Shape, timed_book

EXPORT = timed_book(400, Shape(hazard=0.02))[0]
X, Y = EXPORT.drop(columns="status"), EXPORT["status"]
APPLICANTS = X.drop(columns=["granted", "ended"])
QUICK = {"method": "exact", "C": 1, "kernel": {"s": 0.1, "gamma": 0.5}}


def estimator(**params):
    timed = {name: value for name, value in TIMED_SPEC.items() if name != "target"}
    return KernelCreditClassifier(**QUICK | timed | params)


@pytest.fixture(scope="module")
def fitted():
    return clone(estimator()).fit(X, Y)


def test_the_bad_class_has_the_end_of_the_curve(fitted):
    curves = fitted.predict_cumulative_incidence(APPLICANTS, [6, 12, 120])
    assert fitted.classes_.tolist() == ["defaulted", "repaid"]
    assert curves.shape == (400, 3)
    assert (np.diff(curves) > 0).all()
    assert fitted.predict_proba(X)[:, 0] == pytest.approx(curves[:, 2])
    assert np.array_equal(fitted.predict_cumulative_incidence(X, 12), curves[:, 1])
    assert np.array_equal(fitted.predict(X) == "defaulted", curves[:, 2] > 0.5)


def test_only_the_dates_may_be_absent(fitted):
    with pytest.raises(ValueError, match="debt"):
        fitted.predict_proba(APPLICANTS.drop(columns="debt"))


CODES = Y.map({"repaid": 0, "defaulted": 1, "open": 2})
DATETIMES = X.assign(granted=pd.to_datetime(X["granted"]), ended=pd.to_datetime(X["ended"]))
LOST = Y.mask((Y == "defaulted") & (Y.index % 5 == 0), "lost")


@pytest.mark.parametrize(
    ("loans", "y", "params", "bad_class"),
    [
        (DATETIMES, CODES.to_numpy(), {"bad": None, "running": np.int64(2)}, 1),
        (X, LOST.astype("category"), {"bad": ("lost", "defaulted"), "good": "repaid"}, "defaulted"),
        (X, pl.Series(CODES.where(CODES < 2).tolist()), {"bad": 1, "running": [None]}, 1),
    ],
)
def test_other_forms_of_the_book_give_the_same_model(fitted, loans, y, params, bad_class):
    other = estimator(**params).fit(loans, y)
    pds = other.predict_proba(loans)[:, other.classes_.tolist().index(bad_class)]
    assert np.array_equal(pds, fitted.predict_proba(X)[:, 0])


def test_ends_alone_go_with_two_classes_weights_and_links():
    closed = X[Y != "open"].assign(customer=lambda frame: frame.index)
    ids = closed["customer"].tolist()
    links = pd.DataFrame({"a": ids[:60], "b": ids[60:120]})
    kernel = QUICK["kernel"] | {"link_gamma": 1}
    model = estimator(bad=None, running=None, id="customer", kernel=kernel)
    model.fit(closed, CODES[closed.index], 1 + closed.index % 2, links)
    linked = model.predict_cumulative_incidence(closed, 120, links)
    assert linked == pytest.approx(model.predict_proba(closed, links)[:, 1])
    assert linked != pytest.approx(model.predict_cumulative_incidence(closed, 120))


def test_a_file_and_a_dump_keep_the_curves(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    joblib.dump(fitted, tmp_path / "dump")
    expected = fitted.predict_cumulative_incidence(X, [3, 12])
    for copy in (KernelCreditClassifier.load(tmp_path / "model"), joblib.load(tmp_path / "dump")):
        assert np.array_equal(copy.predict_cumulative_incidence(APPLICANTS, [3, 12]), expected)
        assert copy.get_params() == fitted.get_params()


@pytest.mark.parametrize("months", [-1, 1.5, np.nan, [[1, 2]]])
def test_months_are_whole_numbers(fitted, months):
    with pytest.raises(InvalidInputError, match="whole number"):
        fitted.predict_cumulative_incidence(X, months)


def test_no_curve_goes_beyond_what_the_book_supports():
    young = timed_book(400, Shape(terms=(48,), history=18, peak=3, hazard=0.03))[0]
    model = estimator(window_months=12).fit(young.drop(columns="status"), young["status"])
    assert model.predict_cumulative_incidence(X, 12) == pytest.approx(model.predict_proba(X)[:, 0])
    with pytest.raises(InvalidInputError, match="supports no more than"):
        model.predict_cumulative_incidence(X, [12, 36])
    plain = KernelCreditClassifier(**QUICK).fit(APPLICANTS, Y == "defaulted")
    with pytest.raises(InvalidInputError, match="not timed"):
        plain.predict_cumulative_incidence(APPLICANTS, 12)
